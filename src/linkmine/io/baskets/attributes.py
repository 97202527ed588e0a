"""Attribute tables as baskets: each cell becomes an item ``attribute=value``."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from linkmine.data.entries import BasketEntries
from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.mapping import ids_from_column
from linkmine.data.ids.unicode_normalization import normalise_equivalent_ids
from linkmine.data.notes import LossNote
from linkmine.io.schema.names import is_id_name
from linkmine.io.schema.schema import Schema
from linkmine.io.table.numbers import NUMBER_PATTERN, NumberReader
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_values, pluralize
from linkmine.runtime.validation import check_choice, check_int

_MAX_CATEGORIES = 10  # a column with more distinct numbers than this is binned
_MIN_ROWS_FOR_ID_DETECTION = 20
_GROUPED_NUMBER = r"^[-+]?\d{1,3}([.,\s]\d{3})+([.,]\d+)?$"
_MISSING = ["?", ""]
_MISSING_NUMBERS = ["na", "n/a", "nan", "null", "none", "-"]


@dataclass(frozen=True)
class Binning:
    """The discretisation of numeric attributes: equal-frequency or equal-width bins."""

    bins: int
    method: str

    def __post_init__(self) -> None:
        check_choice("binning", self.method, ("frequency", "width"))
        check_int("bins", self.bins, 2, 1000)


class _Attribute(NamedTuple):
    """Row ``rows[i]`` holds ``items[codes[i]]``."""

    name: str
    items: list[str]
    rows: Int64Array
    codes: IndexArray
    is_binned: bool


def read_attribute_entries(table: Table, schema: Schema, binning: Binning) -> BasketEntries:
    """Read the whole table as baskets, since the bins depend on all values of a column."""
    all_rows = _concatenate_batches(table)
    attributes = {
        column: _read_attribute(table, all_rows, column, binning)
        for column in schema.indices["items"]
    }
    used = [attribute for attribute in attributes.values() if attribute is not None]
    if not used:
        raise InputError(f"{table.origin}: no item column remains")
    names = pl.Series([name for attribute in used for name in attribute.items], dtype=pl.String)
    items, (merged,) = encode_ids(normalise_equivalent_ids(names))
    offsets = accumulate((len(attribute.items) for attribute in used), initial=0)
    pairs = zip(used, offsets, strict=False)
    codes = np.concatenate([merged[offset:][attribute.codes] for attribute, offset in pairs])
    rows = np.concatenate([attribute.rows for attribute in used])
    is_nonempty = np.bincount(rows, minlength=len(all_rows)) > 0
    candidates = (*schema.indices["key"], *attributes)
    id_columns = [table.format_column(c) for c in candidates if attributes.get(c) is None]
    binned = [attribute.name for attribute in used if attribute.is_binned]
    valued = (attribute for attribute in used if attribute.items != [attribute.name])
    missing_count = sum(len(all_rows) - len(attribute.rows) for attribute in valued)
    empty_count = int((~is_nonempty).sum())
    notes = {
        "Each row is a basket of attribute=value items.": True,
        LossNote(f"Left out as ids: {', '.join(id_columns)}."): id_columns,
        f"Cut into {binning.bins} bins of equal {binning.method}: {format_values(binned)}.": binned,
        f"{pluralize(missing_count, 'missing value')} gave no item.": missing_count,
        LossNote(f"Skipped {pluralize(empty_count, 'row')} without any value."): empty_count,
    }
    table.notes += [note for note, applies in notes.items() if applies]
    baskets = (np.cumsum(is_nonempty) - 1).astype(np.uint32)[rows]
    first_values = [name for attribute in used for name in attribute.items[:1]]
    row_numbers = pl.Series(np.flatnonzero(is_nonempty) + 1)
    return BasketEntries(
        table.origin, "attributes", row_numbers, items, baskets, codes, table.notes, first_values
    )


def _concatenate_batches(table: Table) -> Batch:
    batches = list(table.batches)
    if not batches:
        raise InputError(f"{table.origin} has no rows of data")
    columns = [
        pl.concat([batch.get_series(c) for batch in batches]) for c in range(len(table.columns))
    ]
    all_rows = Batch(columns, np.concatenate([batch.row_numbers for batch in batches]))
    table.check_no_totals(all_rows)
    return all_rows


def _read_attribute(
    table: Table, all_rows: Batch, column: int, binning: Binning
) -> _Attribute | None:
    """Convert one column to items, or return None if it holds ids."""
    cells, present_rows = _drop_missing(all_rows.get_series(column))
    numbers = _parse_numeric_column(table, all_rows, column, cells, present_rows)
    name = table.columns[column] if table.has_header else f"column {column + 1}"
    if _is_id_column(name, cells, numbers, len(all_rows)):
        return None
    values, codes = (
        _encode_categories(cells) if numbers is None else _bin_numbers(numbers[0], binning)
    )
    is_flag = isinstance(cells.dtype, pl.Enum) and len(values) == 1  # as ARFF's {t} is
    items = [name] if is_flag else [f"{name}={value}" for value in values]
    is_binned = numbers is not None and any(".." in value for value in values)
    rows = present_rows if numbers is None else numbers[1]
    return _Attribute(name, items, rows, codes, is_binned)


def _drop_missing(cells: pl.Series) -> tuple[pl.Series, Int64Array]:
    """Return the non-missing cells and their row indices."""
    missing = cells.is_null()
    if cells.dtype == pl.String:
        missing |= cells.is_in(_MISSING)
    elif cells.dtype.is_float():
        missing |= cells.is_nan()
    present_rows = np.flatnonzero(~missing.fill_null(True).to_numpy())
    return cells.gather(present_rows), present_rows


def _parse_numeric_column(
    table: Table, all_rows: Batch, column: int, cells: pl.Series, present_rows: Int64Array
) -> tuple[Float64Array, Int64Array] | None:
    """Return a column's numbers and their rows, or None if it holds text or codes like 007."""
    if cells.dtype == pl.String and table.is_text:
        is_present = ~cells.str.to_lowercase().is_in(_MISSING_NUMBERS)
        cells, present_rows = cells.filter(is_present), present_rows[is_present.to_numpy()]
        is_numeric = cells.str.contains(NUMBER_PATTERN)
        # A few non-numeric cells among many distinct numbers are reported as errors.
        resembles_number = is_numeric | cells.str.contains(_GROUPED_NUMBER)
        is_mostly_numeric = (
            resembles_number.sum() >= 0.9 * len(cells) and cells.n_unique() > _MAX_CATEGORIES
        )
        is_numeric_column = len(cells) and (is_numeric.all() or is_mostly_numeric)
        if not is_numeric_column or cells.str.contains(r"^0\d").any():
            return None
    elif not cells.dtype.is_numeric():
        return None
    hint = f". Correct it, or exclude the column with {format_option('ignore')}"
    reader = NumberReader(table, column, hint)
    numbers = reader.read(all_rows.take(present_rows))
    reader.finish()
    return numbers, present_rows


def _is_id_column(
    name: str, cells: pl.Series, numbers: tuple[Float64Array, Int64Array] | None, row_count: int
) -> bool:
    if len(cells) < row_count or cells.n_unique() < row_count:
        return False
    is_counter = numbers is not None and np.array_equal(numbers[0][:-1] + 1, numbers[0][1:])
    return is_id_name(name) or (
        row_count >= _MIN_ROWS_FOR_ID_DETECTION and (numbers is None or is_counter)
    )


def _encode_categories(cells: pl.Series) -> tuple[list[str], IndexArray]:
    """Encode values in their declared order, or else in order of first occurrence."""
    if isinstance(cells.dtype, pl.Enum):
        return cells.dtype.categories.to_list(), cells.to_physical().to_numpy().astype(np.uint32)
    if cells.dtype.is_nested():
        raise InputError(
            f"the column {cells.name!r} holds lists or records: exclude it with ignore="
        )
    values, (codes,) = encode_ids(ids_from_column(cells).cast(pl.String))
    return values.to_list(), codes


def _bin_numbers(numbers: Float64Array, binning: Binning) -> tuple[list[str], IndexArray]:
    """Discretise numbers, labelling each bin by its range. Equal values are in the same bin."""
    distinct, inverse = np.unique(numbers, return_inverse=True)
    bins = np.arange(len(distinct))
    if len(distinct) > max(_MAX_CATEGORIES, binning.bins):
        fractions = np.arange(1, binning.bins) / binning.bins
        finite = distinct[np.isfinite(distinct)]
        if binning.method == "width":
            upper_edges = finite[0] + fractions * (finite[-1] - finite[0])
        else:
            quantiles = np.quantile(numbers, fractions, method="inverted_cdf")
            upper_edges = np.minimum(quantiles, distinct[-2])
        bins = np.unique(np.searchsorted(upper_edges, distinct), return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    stops = np.append(starts[1:], len(distinct))[: len(starts)]
    ranges = zip(distinct[starts], distinct[stops - 1], strict=True)
    labels = [f"{low:.15g}" if low == high else f"{low:.15g}..{high:.15g}" for low, high in ranges]
    return labels, bins[inverse].astype(np.uint32)
