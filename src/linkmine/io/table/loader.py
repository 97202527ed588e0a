"""Opening any input as one `Table`: files, data frames, records or tuples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import ids_from_objects
from linkmine.data.ids.string_views import StringViews
from linkmine.io.csv.tokenizer import Rows
from linkmine.io.locations import list_sources
from linkmine.io.source import Source
from linkmine.io.table.columnar import parse_partitions
from linkmine.io.table.continuation import fill_continuation_rows
from linkmine.io.table.options import TableOptions, check_options
from linkmine.io.table.predicate import filter_table
from linkmine.io.table.reader import read_table, resolve_table_format
from linkmine.io.table.table import Batch, Table, is_frame, table_from_frame
from linkmine.io.table.totals import skip_totals
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize

type HeaderTest = Callable[[Table], bool]
"""Tells whether a table that was opened with ``header=True`` does have a header."""


def open_table(
    data: Any,
    format: str | None,
    options: TableOptions,
    names: Iterable[str] = (),
    *,
    categorical: bool = False,
    is_header: HeaderTest | None = None,
) -> Table:
    """Open files, or wrap a data frame, records or tuples, and apply the row filters.

    A first row is a header if it alone holds one of ``names``, or if it passes ``is_header``.
    """
    check_options(options)
    if (sources := list_sources(data, options)) is None:
        return apply_row_options(build_table(data), options)
    names = {name.casefold() for name in names}

    def has_header(table: Table) -> bool:
        cells = {str(cell).casefold() for row in table.sample for cell in row}
        is_named = not names.isdisjoint(set(map(str.casefold, table.columns)) - cells)
        return is_named or (is_header is not None and is_header(table))

    def open_source(source: Source) -> Table:
        source_format = resolve_table_format(source, format)
        table = read_table(source, source_format, options, categorical=categorical)
        is_open = table.is_text and not table.has_header and options.get("header") is None
        # A header that is longer than the rows below may have been taken for a title.
        for skip_rows in dict.fromkeys((options.get("skip_rows") or 0, options.get("skip_rows"))):
            if is_open and (is_header or (names and skip_rows == options.get("skip_rows"))):
                forced: TableOptions = {**options, "header": True, "skip_rows": skip_rows}
                try:
                    headed = read_table(source, source_format, forced, categorical=categorical)
                except InputError:
                    continue
                if has_header(headed):
                    return apply_row_options(headed, {**options, "where": None})
        return apply_row_options(table, {**options, "where": None})

    return _filter_rows(_concatenate_tables(sources, open_source), options)


def apply_row_options(table: Table, options: TableOptions) -> Table:
    """Apply ``nulls`` and ``where``, skip totals, and fill continuation rows."""
    nulls = options.get("nulls")
    table.null_markers = [nulls] if isinstance(nulls, str) else nulls
    return _filter_rows(fill_continuation_rows(skip_totals(table)), options)


def _filter_rows(table: Table, options: TableOptions) -> Table:
    return filter_table(table, where) if (where := options.get("where")) else table


def _list_partition_keys(sources: list[Source]) -> list[str]:
    """List the keys of ``key=value`` directories whose values differ between ``sources``."""
    partitions = [parse_partitions(source.name) for source in sources]
    return [key for key in partitions[0] if len({values.get(key) for values in partitions}) > 1]


def _open_partition(
    open_source: Callable[[Source], Table], keys: list[str], source: Source
) -> Table:
    """Open a text table with a column for each of ``keys`` that its header lacks."""
    table, partition = open_source(source), parse_partitions(source.name)
    names = {name.casefold() for name in table.columns}
    added = {key: partition.get(key) or "" for key in keys if key.casefold() not in names}
    if not (added and table.is_text and table.has_header):
        return table
    width = len(table.columns)

    def extend_rows(rows: Iterable[Sequence[object]]) -> list[Sequence[object]]:
        return [[*row[:width], *[""] * (width - len(row)), *added.values()] for row in rows]

    def extend_batch(batch: Batch) -> Batch:
        cells = (pl.repeat(value, len(batch), eager=True) for value in added.values())
        return Batch([*batch.columns, *map(StringViews.from_series, cells)], batch.row_numbers)

    return replace(
        table,
        columns=[*table.columns, *added],
        sample=extend_rows(table.sample),
        batches=map(extend_batch, table.batches),
        load_sample=lambda: extend_rows(table.sample_rows()),
    )


def _concatenate_tables(sources: list[Source], open_source: Callable[[Source], Table]) -> Table:
    """Read tables one after another, with their columns matched by name."""
    if len(sources) == 1:
        return open_source(sources[0])
    open_source = partial(_open_partition, open_source, _list_partition_keys(sources))
    first = open_source(sources[0])
    names = [name.casefold() for name in first.columns]

    def match_columns(table: Table) -> Sequence[int]:
        table_names = [name.casefold() for name in table.columns]
        is_permuted = table_names != names and sorted(table_names) == sorted(names)
        if first.has_header and table.has_header and is_permuted:
            return [table_names.index(name) for name in names]
        if table_names == names or (len(table_names) == len(names) and not table.has_header):
            return range(len(names))
        raise InputError(
            f"{table.origin} has the columns {format_values(table.columns)}, "
            f"but {first.origin} has {format_values(first.columns)}"
        )

    def iter_tables() -> Iterator[Table]:
        yield first
        for table in map(open_source, sources[1:]):
            yield table
            first.notes += [note for note in table.notes if note not in first.notes]

    def iter_batches() -> Iterator[Batch]:
        for table in iter_tables():
            columns = match_columns(table)
            for batch in table.batches:
                yield Batch([batch.columns[c] for c in columns], batch.row_numbers, table.origin)

    def read_lists(notes: list[str]) -> Iterator[Rows]:
        for table in iter_tables():
            if table.read_lists is None:
                raise InputError(f"{table.origin} is not text, unlike {first.origin}")
            yield from table.read_lists(notes)

    def load_sample() -> list[Sequence[object]]:
        rows = list(first.sample_rows())
        for index in sorted({1, len(sources) // 2, len(sources) - 1}):
            table = open_source(sources[index])
            if [name.casefold() for name in table.columns] == names or not first.has_header:
                rows += table.sample_rows()
        return rows

    return replace(
        first,
        origin=f"{first.origin} and {pluralize(len(sources) - 1, 'more file')}",
        batches=iter_batches(),
        load_sample=load_sample,
        read_lists=first.read_lists and read_lists,
    )


def build_table(data: Any) -> Table:
    """Make a table of a data frame, records, or rows of a user, an item, a value and a time."""
    if is_frame(data):
        index: Any = getattr(data, "index", None)  # where pandas' pivot and groupby leave the ids
        if hasattr(index, "names") and (any(index.names) or index.inferred_type == "string"):
            data = data.reset_index(allow_duplicates=True)
        return table_from_frame(data)
    is_listed = isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping)
    if not is_listed or hasattr(data, "tocoo"):
        raise InputError(
            "from_table takes a table, tuples or records; "
            "read_interactions takes files, and from_scipy matrices"
        )
    if isinstance(data, np.ndarray) and data.dtype != object and data.ndim == 2:
        return table_from_frame(pl.DataFrame(data, orient="row"), "the array", is_positional=True)
    rows = list(data)
    if not rows:
        raise InputError("there are no ratings or events")
    if are_records := all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {str(name): [row.get(name) for row in rows] for name in names}
    else:
        _check_tuples(rows)
        columns = {f"column_{c}": list(cells) for c, cells in enumerate(zip(*rows, strict=True))}
    frame = pl.DataFrame({name: _build_column(cells) for name, cells in columns.items()})
    return table_from_frame(frame, "the list", is_positional=not are_records)


def _check_tuples(rows: list[Any]) -> None:
    for number, row in enumerate(rows, 1):
        is_tuple = isinstance(row, tuple | list | np.ndarray)
        if not is_tuple or not 2 <= len(row) == len(rows[0]) <= 4:
            raise InputError(
                f"row {number} is {format_value(row)}, but the rows must be (user, item), (user, "
                "item, value) or (user, item, value, time), and all of one length"
            )


def _build_column(cells: list[Any]) -> pl.Series:
    """Make a column whose role is not yet known. Mixed types become text, so none is lost."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) == 1 and types <= {float, bool, list}:
        return pl.Series(cells, strict=False)
    return ids_from_objects(cells)
