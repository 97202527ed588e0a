"""Reading columns of a table into a typed data frame, without loss."""

from collections.abc import Collection, Iterable, Sequence

import polars as pl

from linkmine.data.columns import concat_relaxed
from linkmine.data.ids.string_views import Cells, as_series
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import mentions
from linkmine.io.table.nulls import list_null_markers
from linkmine.io.table.numbers import parse_formatted_numbers
from linkmine.io.table.table import Table, make_names_unique
from linkmine.runtime.errors import InputError

# Leading zeros, long ids, codes such as 1E5, and units.
_NOT_A_MEASURE = r"^[-+]?(0\d|\d{16})|^\+|^\d+E\d+$|[^-+\d.,' eE]"
_COMMA_LIST = r"^[^.]*,(\d\d?|\d{4,})$"


def list_frame_names(table: Table, columns: Iterable[int]) -> list[str]:
    """Return a distinct name for each of ``columns``."""
    return make_names_unique(table.columns[c] or f"column {c + 1}" for c in columns)


def read_frame(
    table: Table, *, infer_types: bool, id_columns: Collection[int] = ()
) -> pl.DataFrame:
    """Read all rows and columns. With ``infer_types``, text that holds numbers becomes numeric.

    ``id_columns`` become integers only if every cell prints back as written, and never floats.
    """
    parts = [batch.columns for batch in table.batches]
    if not parts:
        raise InputError(f"{table.origin} has no rows of data")
    columns = range(len(table.columns))
    return build_frame(table, columns, parts, infer_types=infer_types, id_columns=id_columns)


def build_frame(
    table: Table,
    columns: Sequence[int],
    parts: Sequence[Sequence[Cells]],
    *,
    infer_types: bool = True,
    id_columns: Collection[int] = (),
) -> pl.DataFrame:
    """Join ``parts``, which hold the cells of ``columns`` for each batch."""
    joined = {}
    names = list_frame_names(table, columns)
    for column, name, chunks in zip(columns, names, zip(*parts, strict=True), strict=True):
        cells = concat_relaxed(map(as_series, chunks))
        if table.is_text and infer_types and cells.dtype == pl.String:
            is_id = column in id_columns
            cells = _infer_id_type(table, cells) if is_id else _infer_type(table, cells, name)
        joined[name] = cells
    return pl.DataFrame(joined)


def _replace_nulls(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    return text.set(text.is_in(list(markers)).fill_null(False), None)


def _parse_exact_integers(cells: pl.Series) -> pl.Series | None:
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).eq_missing(cells).all() else None


def _infer_id_type(table: Table, text: pl.Series) -> pl.Series:
    # A default marker such as NA may be an id.
    cells = _replace_nulls(text, table.null_markers or ())
    return cells if (integers := _parse_exact_integers(cells)) is None else integers


def _infer_type(table: Table, text: pl.Series, name: str) -> pl.Series:
    cells = _replace_nulls(text, list_null_markers(table))
    if not cells.count():
        return text
    if cells.drop_nulls().head(20).str.to_lowercase().is_in(["true", "false"]).all():
        flags = cells.str.to_lowercase()
        return flags == "true" if flags.is_in(["true", "false"]).all() else text
    if (integers := _parse_exact_integers(cells)) is not None:
        return integers
    is_measure = mentions(name, lexicon.COST + lexicon.AMOUNT + lexicon.WEIGHT)
    may_be_list = table.separator == "," and table.decimal is None and not is_measure
    if cells.str.contains(_NOT_A_MEASURE + f"|{_COMMA_LIST}" * may_be_list).any():
        return text
    is_ambiguous = table.separator == ";" or cells.str.contains(",", literal=True).any()
    try:
        numbers = parse_formatted_numbers(cells, table.decimal or (None if is_ambiguous else "."))
    except InputError:
        return text
    # 1 and 1.0 are one value, but 1.1 and 1.10 may be two versions.
    value_count = 0 if is_measure else cells.str.replace(r"[.,]0{1,2}$", "").n_unique()
    is_lossless = numbers.is_finite().sum() == cells.count() and numbers.n_unique() >= value_count
    return numbers if is_lossless else text
