"""Reading saved rules and itemsets."""

from typing import Any

import polars as pl

from linkmine.io.locations import list_sources
from linkmine.io.source import Source
from linkmine.io.table.header_detection import NoRowsError
from linkmine.io.table.reader import read_table, resolve_table_format
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize

_LIST_COLUMNS = ("antecedent", "consequent", "items")
_REQUIRED_COLUMNS = ("antecedent", "consequent", "confidence", "lift")


def read(path: Any, *, encoding: str | None = None, query: str | None = None) -> Result:
    """Read rules or itemsets from files that `Result.write` wrote. No code is evaluated.

    ``path`` and ``query`` are as ``data`` and ``query`` of `linkmine.read_graph`.
    """
    if not (sources := list_sources(path, {"encoding": encoding, "query": query})):
        raise InputError(f"path must name files or a database, not a {type(path).__name__}")
    origin = sources[0].name
    if len(sources) > 1:
        origin += f" and {pluralize(len(sources) - 1, 'more file')}"
    if not (frames := [frame for frame in map(_read_frame, sources) if frame is not None]):
        info = {"method": "read", "notes": [f"{origin} holds no rows."]}
        return Result(pl.DataFrame(schema=_REQUIRED_COLUMNS), info)
    if len({"items" in frame.columns for frame in frames}) > 1:
        raise InputError(f"{origin} hold both rules and itemsets: read them separately")
    with sources[0].translate_errors("rules", pl.exceptions.PolarsError):
        rows = pl.concat(frames, how="diagonal_relaxed")
    noun = "itemset" if "items" in rows.columns else "rule"
    note = f"Read {pluralize(rows.height, noun)} from {origin}."
    return Result(rows, {"method": "read", "notes": [note]})


def _read_frame(source: Source) -> pl.DataFrame | None:
    """Return the typed rows of one file, or None if it is text or JSON without rows."""
    if source.head.strip() == b"[]":
        return None
    try:
        table = read_table(source, resolve_table_format(source), {"header": True})
    except NoRowsError:
        return None
    names = [name.strip().lower() for name in table.columns]
    if not set(names) & set(_LIST_COLUMNS):
        raise InputError(
            f"{source.name} has no column 'antecedent' or 'items', so it holds no rules"
        )
    batches = list(table.batches)
    columns = {}
    with source.translate_errors("rules", pl.exceptions.PolarsError):
        for position, name in enumerate(names):
            parts = [batch.get_series(position) for batch in batches]
            columns[name] = _parse_column(name, pl.concat(parts) if parts else pl.Series())
    rows = pl.DataFrame(columns)
    if "conviction" in names and "confidence" in names:  # JSON has no infinity
        conviction = pl.col("conviction").cast(pl.Float64, strict=False)
        rows = rows.with_columns(conviction.fill_null(float("inf")))
    return rows


def _parse_column(name: str, cells: pl.Series) -> pl.Series:
    """Restore the type of a column that was written as text."""
    if cells.dtype != pl.String:
        return cells
    if name in _LIST_COLUMNS:
        is_text = cells.str.contains('"', literal=True).any()
        return cells.str.json_decode(pl.List(pl.String if is_text else pl.Int64))
    if name == "holds":
        return cells.str.to_lowercase() == "true"
    dtype = pl.Int64 if "count" in name else pl.Float64
    numbers = cells.str.replace(",", ".", literal=True).cast(dtype, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else cells


def get_rule_table(rules: Result) -> pl.DataFrame:
    """Return ``rules.table``, after validating its `_REQUIRED_COLUMNS`."""
    if not isinstance(rules, Result) or not set(_REQUIRED_COLUMNS) <= set(rules.table.columns):
        raise InputError(
            f"expected rules, as from rules.top, with the columns {', '.join(_REQUIRED_COLUMNS)}"
        )
    for name in _REQUIRED_COLUMNS:
        column = rules.table[name]
        is_item_list = column.dtype == pl.List and (column.list.len() > 0).all()
        is_valid = is_item_list if name in _LIST_COLUMNS else column.dtype.is_numeric()
        if not column.is_empty() and (column.has_nulls() or not is_valid):
            raise InputError(f"a rule's {name} is missing or malformed")
    return rules.table
