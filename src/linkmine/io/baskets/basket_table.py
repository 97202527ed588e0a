"""Reading a table's rows as baskets."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.entries import BasketEntries, build_basket_entries, generate_basket_ids
from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.mapping import ids_from_column, ids_from_text
from linkmine.data.ids.string_views import Cells, StringViews, as_series
from linkmine.data.notes import LossNote
from linkmine.io.baskets.attributes import Binning, read_attribute_entries
from linkmine.io.schema.schema import Schema
from linkmine.io.table.nulls import find_null_ids, retype_ids
from linkmine.io.table.numbers import ABSENT, PRESENT
from linkmine.io.table.reversals import ReversalReader
from linkmine.io.table.table import Batch, Table, is_missing
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.parallel import read_ahead


def read_basket_table(
    table: Table, schema: Schema, binning: Binning, *, threads: int | None
) -> BasketEntries:
    """Read a whole table in the layout of ``schema``."""
    if schema.layout == "attributes":
        return read_attribute_entries(table, schema, binning)
    if schema.layout == "onehot":
        return _read_one_hot_entries(table, schema.indices["items"])
    if schema.layout == "long":
        return _read_long_entries(table, schema, threads)
    table.notes.append("Each row is a basket" + table.describe_unused(schema.indices["items"]))
    lists = (split_row_items(batch, schema) for batch in table.batches)
    return build_basket_entries(
        lists, table.origin, table.notes, from_text=table.is_text, threads=threads
    )


def iter_order_lines(
    table: Table, schema: Schema
) -> Iterator[tuple[Cells, Cells, Int64Array, Float64Array | None]]:
    """Yield each batch's orders, items, item count for each row, and any signed quantities."""
    keys, (item,) = schema.indices["order"], schema.indices["item"]
    separator = schema.settings.get("list_separator")
    table.notes.append(
        f"Each {' and '.join(map(table.format_column, keys))} is a basket "
        f"of the items in {table.format_column(item)}"
        + f", split at {format_value(separator)}" * bool(separator)
        + table.describe_unused(list(chain(*schema.indices.values())))
    )
    reversals, empty_count = ReversalReader(table, schema, keys[-1]), 0
    for batch in table.batches:
        items, lengths = split_row_items(batch, schema)
        orders, quantities = table.join_ids(batch, keys), reversals.read_quantities(batch)
        if not lengths.all():
            filled = np.flatnonzero(lengths)
            empty_count += len(lengths) - len(filled)
            orders, lengths = orders[filled], lengths[filled]
            quantities = None if quantities is None else quantities[filled]
        yield orders, items, lengths, quantities
    if empty_count:
        table.notes.append(LossNote(f"Skipped {pluralize(empty_count, 'row')} without an item."))


def _read_long_entries(table: Table, schema: Schema, threads: int | None) -> BasketEntries:
    orders, items = (IdEncoder(1, from_text=table.is_text, threads=threads) for _ in range(2))
    lengths, quantities = [np.empty(0, np.int64)], []
    for lines in read_ahead(iter_order_lines(table, schema), threads=threads):
        orders.add(lines[0])
        items.add(lines[1])
        lengths.append(lines[2])
        if lines[3] is not None:
            quantities.append(lines[3].astype(np.float32))
    (ids, (baskets,)), (names, (codes,)) = orders.finish(), items.finish()
    counts = np.concatenate(lengths)
    baskets, keep = np.repeat(baskets, counts), None
    if any(part.min(initial=1) <= 0 for part in quantities):
        signed = np.repeat(np.concatenate(quantities), counts)
        keep = find_purchases(baskets, codes, signed)
        skipped = pluralize(int(np.count_nonzero(signed <= 0)), "line")
        cancelled_count = int(np.count_nonzero(~keep & (signed > 0)))
        table.notes.append(
            LossNote(
                f"Skipped {skipped} of returns, cancellations or zero quantity"
                + f", and {cancelled_count:,} that they cancel" * bool(cancelled_count)
                + f", among {pluralize(len(signed), 'line')}."
            )
        )
    columns = [(ids, baskets), (names, codes)]
    for index, role in enumerate(("order", "item")):
        role_ids, role_codes = columns[index]
        if (is_null := find_null_ids(table, role_ids, role_codes)) is not None:
            skipped = pluralize(int(is_null[role_codes].sum()), "row")
            table.notes.append(LossNote(f"Skipped {skipped} whose {role} is null."))
            keep = ~is_null[role_codes] & (True if keep is None else keep)
            role_ids, new_codes = retype_ids(table, schema.indices[role][-1], role_ids, is_null)
            columns[index] = role_ids, new_codes[role_codes]
    (ids, baskets), (names, codes) = columns
    if keep is not None:
        used, inverse = np.unique(baskets[keep], return_inverse=True)
        ids, baskets, codes = ids.gather(used), inverse.astype(np.uint32), codes[keep]
    return BasketEntries(table.origin, "long", ids, names, baskets, codes, table.notes)


def find_purchases(
    baskets: IndexArray, items: IndexArray, quantities: NDArray[np.floating[Any]]
) -> BoolArray:
    """Return a mask of the positive lines that no negative line of the same order cancels."""
    keep: BoolArray = quantities > 0
    has_return = np.zeros(int(baskets.max()) + 1, np.bool_)
    has_return[baskets[quantities < 0]] = True
    rows = np.flatnonzero(has_return[baskets])
    pairs = np.unique_inverse(baskets[rows].astype(np.int64) << 32 | items[rows])[1]
    keep[rows] &= np.bincount(pairs, quantities[rows])[pairs] > 1e-6
    return keep


def split_row_items(batch: Batch, schema: Schema) -> tuple[Cells, Int64Array]:
    """Return the filled cells of the item columns row by row, and how many each row has."""
    columns = schema.indices.get("item") or schema.indices["items"]
    cells = batch.columns[columns[0]]
    if separator := schema.settings.get("list_separator"):
        cells = _split_cells(as_series(cells), separator)
    elif len(columns) > 1:
        listed = [ids_from_column(batch.get_series(c)).alias(str(c)) for c in columns]
        cells = pl.select(pl.concat_list(listed)).to_series()
    if isinstance(cells, pl.Series) and isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.cast(pl.List(cells.dtype.inner))
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        cells = ids_from_column(lists.filter(pl.Series(lengths > 0)).explode())
    else:
        cells = cells if isinstance(cells, StringViews) else ids_from_column(cells)
        lengths = np.ones(len(cells), np.int64)
    if padding := schema.settings.get("padding"):
        cells = as_series(cells).replace(padding, None)
    if (missing := is_missing(cells)).any():
        gaps = np.repeat(np.arange(len(lengths)), lengths)[missing]
        cells = cells[np.flatnonzero(~missing)]
        lengths = lengths - np.bincount(gaps, minlength=len(lengths))
    return cells, lengths


def _split_cells(cells: pl.Series, separator: str) -> pl.Series:
    """Split ``a, b``, ``{a, b}`` or ``['a', 'b']``. Nothing is evaluated."""
    inside = cells.str.replace(r"(?s)^[\[{](.*)[\]}]$", "${1}")
    parts = inside.str.extract_all(rf"""'[^']*'|"[^"]*"|[^\s{separator}][^{separator}]*""")
    unquoted = pl.element().str.strip_chars().str.replace(r"""^(?:'(.*)'|"(.*)")$""", "${1}${2}")
    return parts.list.eval(unquoted)


def _read_one_hot_entries(table: Table, columns: list[int]) -> BasketEntries:
    table.notes.append(
        "Each row is a basket, with a column for each item" + table.describe_unused(columns)
    )
    baskets, sizes, n_rows = [np.empty(0, np.int64)], [], 0
    for batch in table.batches:
        table.check_no_totals(batch)
        for column in columns:
            baskets.append(n_rows + np.flatnonzero(_is_present(table, batch, column)))
            sizes.append(len(baskets[-1]))
        n_rows += len(batch)
    codes = np.repeat(np.resize(np.arange(len(columns), dtype=np.uint32), len(sizes)), sizes)
    names = ids_from_text(pl.Series([table.columns[c] or str(c + 1) for c in columns]))
    rows = np.concatenate(baskets).astype(np.uint32)
    return BasketEntries(
        table.origin, "onehot", generate_basket_ids(n_rows), names, rows, codes, table.notes
    )


def _is_present(table: Table, batch: Batch, column: int) -> BoolArray:
    cells = batch.columns[column]
    if isinstance(cells, StringViews) and (integers := cells.to_integers()) is not None:
        amounts = pl.Series(integers)
    elif (series := as_series(cells)).dtype.is_numeric() or series.dtype == pl.Boolean:
        amounts = series.cast(pl.Float64).fill_nan(0).fill_null(0)
    else:
        words = ids_from_column(series).cast(pl.String).str.to_lowercase().fill_null("0")
        known = dict.fromkeys(PRESENT, "1") | dict.fromkeys(ABSENT, "0")
        numerals = words.replace(known).str.replace(",", ".", literal=True)
        amounts = numerals.cast(pl.Float64, strict=False)
    if (wrong := (amounts < 0).fill_null(True)).any():
        row = wrong.arg_true()[0]
        found = f"{table.format_column(column)} holds {format_value(batch.get_series(column)[row])}"
        raise table.make_error(batch, row, f"{found}, not a boolean or a non-negative amount")
    return (amounts > 0).to_numpy()
