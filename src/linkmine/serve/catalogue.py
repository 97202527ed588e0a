"""Reading the catalogue: a table of item attributes and stock, encoded for fast filtering."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from linkmine.io.features import read_item_columns
from linkmine.io.table.nulls import NULL_MARKERS, list_certain_null_markers
from linkmine.io.table.numbers import parse_formatted_numbers
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Column, Table
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, pluralize

type ColumnType = Literal["boolean", "category", "empty", "number"]

_MIN_NUMERIC_FRACTION = 0.9
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# Column names and stock words are compared in lower case, without punctuation or spaces.
_STOCK_NAME = re.compile(
    r"(is|units|qty|quantity)?(in)?stock(level|status|count|qty|quantity)?"
    r"|(variant)?inventory(level|count|qty|quantity)?"
    r"|(is|qty|quantity)?(available|onhand)|availability"
)
_NEGATED_STOCK_NAME = re.compile(r"(is)?(outofstock|soldout)")
_STOCK_WORDS = {
    **_BOOLEANS,
    **dict.fromkeys(("t", "y", "instock", "lowstock", "available"), 1.0),
    **dict.fromkeys(("f", "n", "outofstock", "soldout", "unavailable", "discontinued"), 0.0),
    **dict.fromkeys(("preorder", "backorder", "onbackorder"), 0.0),
}


class CatalogueOptions(TableOptions, total=False):
    """How a catalogue is read: the options of every table, and the roles of two columns.

    Attributes
    ----------
    item, stock
        The columns of item ids and of stock. By default they are found by name.
    """

    item: Column | None
    stock: Column | None


@dataclass(frozen=True)
class CatalogueColumn:
    """A dictionary-encoded column. A row has one entry for each of its values, or none if null."""

    type: ColumnType
    values: pl.Series
    """The distinct values, as text."""
    numbers: Float64Array
    """Each of ``values`` as a number, or NaN."""
    entry_rows: Int64Array
    entry_values: Int64Array
    indptr: Int64Array
    """The offset of each row's entries."""

    @cached_property
    def value_codes(self) -> dict[str, int]:
        """The index of each of ``values`` that is not a number."""
        codes = np.flatnonzero(np.isnan(self.numbers))
        return dict(zip(self.values.gather(codes).to_list(), codes.tolist(), strict=True))

    def match_rows(self, value_mask: BoolArray) -> BoolArray:
        """Return a mask of the rows that have one of the values in ``value_mask``."""
        row_mask = np.zeros(len(self.indptr) - 1, np.bool_)
        row_mask[self.entry_rows[value_mask[self.entry_values]]] = True
        return row_mask


@dataclass(frozen=True)
class Catalogue:
    """The rows of a catalogue. An item may have several, such as one for each size."""

    origin: str
    id_name: str
    ids: pl.Series
    is_in_stock: BoolArray
    stock_names: list[str]
    columns: dict[str, CatalogueColumn]
    """By case-folded name."""
    is_text: bool

    def describe(self) -> str:
        """Return a sentence on the role and the type of each column."""
        stock = " and ".join(map(format_value, self.stock_names))
        types = (f"{column.type} in {format_value(name)}" for name, column in self.columns.items())
        parts = [
            f"ids in {format_value(self.id_name)}",
            f"stock in {stock}" if stock else f"no stock column (see {format_option('stock')})",
            *types,
        ]
        return f"{self.origin} has {pluralize(len(self.ids), 'row')}: {', '.join(parts[:30])}."


def read_catalogue(
    source: Any, options: CatalogueOptions, previous: Catalogue | None = None
) -> Catalogue:
    """Read a catalogue. It must have the columns of ``previous``, whose types it keeps."""
    table_options = cast(
        TableOptions, {k: v for k, v in options.items() if k not in ("item", "stock")}
    )
    table, id_column, ids, cells = read_item_columns(source, options.get("item"), table_options)
    names = [
        name.strip().casefold() if table.has_header else str(index + 1)
        for index, name in enumerate(table.columns)
    ]
    previous_types = {} if previous is None else {k: c.type for k, c in previous.columns.items()}
    columns = {
        names[index]: _encode_column(table, index, series, previous_types.get(names[index]))
        for index, series in cells.items()
        if _is_filterable(series.dtype)
    }
    if missing := [name for name in previous_types if name not in columns]:
        raise InputError(
            f"{table.origin} no longer has the column {format_value(missing[0])}. "
            "To remove a column, restart the server"
        )
    if (stock := options.get("stock")) is None:
        stock_names = [name for name in columns if _is_stock_name(name)]
    else:
        stock_names = [names[table.find_column(stock, "stock")]]
        if stock_names[0] not in columns:
            raise InputError(f"{table.origin}: the column {format_value(stock)} holds no stock")
    stock_columns = {name: columns[name] for name in stock_names}
    is_in_stock = _find_stocked_rows(stock_columns, len(ids), table.origin)
    return Catalogue(
        table.origin, names[id_column], ids, is_in_stock, stock_names, columns, table.is_text
    )


def _is_filterable(dtype: pl.DataType) -> bool:
    """Exclude records, binary data and embeddings."""
    if isinstance(dtype, pl.List | pl.Array):
        return not (dtype.inner.is_nested() or dtype.inner.is_float())
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Object, pl.Duration)


def _encode_column(
    table: Table, index: int, cells: pl.Series, previous_type: ColumnType | None
) -> CatalogueColumn:
    """Split lists and ``a|b`` cells into values, and resolve their type."""
    lists = (
        cells.cast(pl.List(pl.String))
        if cells.dtype.is_nested()
        else cells.cast(pl.String).str.split("|")
    )
    entries = (
        lists.to_frame("value")
        .with_row_index("row")
        .explode("value", empty_as_null=True)
        .with_columns(pl.col("value").str.strip_chars())
        .filter(~pl.col("value").is_in(["", *list_certain_null_markers(table)]))
    )
    values = entries["value"].unique().sort()
    entry_values = entries["value"].rank("dense").to_numpy().astype(np.int64) - 1
    entry_rows = entries["row"].to_numpy().astype(np.int64)
    counts = np.bincount(entry_values, minlength=len(values))
    column_type, numbers = _resolve_type(table, values, counts, previous_type)
    if previous_type not in (None, "empty", column_type):
        raise InputError(
            f"{table.origin}: {table.format_column(index)} had the type {previous_type}, and now "
            f"has the type {column_type}. To change a type, restart the server"
        )
    indptr = entry_rows.searchsorted(np.arange(len(cells) + 1))
    return CatalogueColumn(column_type, values, numbers, entry_rows, entry_values, indptr)


def _resolve_type(
    table: Table, values: pl.Series, counts: Int64Array, previous_type: ColumnType | None
) -> tuple[ColumnType, Float64Array]:
    """Return the type of a column with ``counts`` entries of ``values``, and their numbers."""
    no_numbers = np.full(len(values), np.nan)
    counts = np.where(values.is_in(NULL_MARKERS).to_numpy(), 0, counts)
    if previous_type == "category" or not counts.any():
        return previous_type or "empty", no_numbers
    flags = _translate_words(values.str.to_lowercase(), _BOOLEANS)
    if not counts[np.isnan(flags)].any():
        return "boolean", flags
    numbers = _parse_numbers(values, table.decimal or ("," if table.separator == ";" else "."))
    if counts[~np.isnan(numbers)].sum() < _MIN_NUMERIC_FRACTION * counts.sum():
        return "category", no_numbers
    # As floats, codes would lose their leading zeros or their last digits.
    if previous_type != "number" and values.str.contains(r"^(0\d+|\d{16,})$").any():
        return "category", no_numbers
    return "number", numbers


def _parse_numbers(values: pl.Series, decimal: str) -> Float64Array:
    return parse_formatted_numbers(values, decimal).to_numpy()


def _translate_words(words: pl.Series, numbers: Mapping[str, float]) -> Float64Array:
    return words.replace_strict(numbers, default=np.nan, return_dtype=pl.Float64).to_numpy()


def _remove_punctuation(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _is_stock_name(name: str) -> bool:
    patterns = _STOCK_NAME, _NEGATED_STOCK_NAME
    return any(pattern.fullmatch(_remove_punctuation(name)) for pattern in patterns)


def _find_stocked_rows(
    columns: Mapping[str, CatalogueColumn], row_count: int, origin: str
) -> BoolArray:
    """Return a mask of the rows that one of ``columns`` marks as in stock, and none as out."""
    is_in_stock = np.full(row_count, not columns)
    is_out_of_stock = np.zeros(row_count, np.bool_)
    for name, column in columns.items():
        words = column.values.str.to_lowercase().str.replace_all(r"[\W_]", "")
        levels = np.fmax(_parse_numbers(column.values, "."), _translate_words(words, _STOCK_WORDS))
        invalid = column.values.filter(
            np.isnan(levels) & ~column.values.is_in(NULL_MARKERS).to_numpy()
        )
        if len(invalid):
            raise InputError(
                f"{origin}: the stock in {format_value(name)} must be a number, true, false, "
                f"'in stock' or 'out of stock', not {format_value(invalid[0])}. To use another "
                f"column, pass {format_option('stock')}"
            )
        is_positive, is_zero = levels > 0, levels <= 0
        if _NEGATED_STOCK_NAME.fullmatch(_remove_punctuation(name)):
            is_positive, is_zero = is_zero, is_positive
        is_in_stock |= column.match_rows(is_positive)
        is_out_of_stock |= column.match_rows(is_zero)
    is_in_stock[is_out_of_stock] = False
    return is_in_stock
