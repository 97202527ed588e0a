"""Filling in the order-level cells, which some exports write on its first line only."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from linkmine.io.schema import lexicon
from linkmine.io.schema.names import find_named, parse_name
from linkmine.io.table.table import Batch, Table, is_missing


def _is_empty(row: Sequence[object], column: int) -> bool:
    return column >= len(row) or row[column] in ("", None)


def fill_continuation_rows(table: Table) -> Table:
    """Repeat an order's cells on its later lines, if the first column names it only once."""
    if not table.has_header or not parse_name(table.columns[0]).mentions(lexicon.ORDER):
        return table
    continued = [row for row in table.sample if _is_empty(row, 0)]
    orders = [str(row[0]) for row in table.sample if not _is_empty(row, 0)]
    are_distinct = 1 < len(orders) == len(set(orders))
    if len(continued) < 2 or _is_empty(table.sample[0], 0) or not are_distinct:
        return table
    columns = [c for c in range(len(table.columns)) if all(_is_empty(row, c) for row in continued)]
    table.notes.append(f"A row without {table.format_column(0)} continues the one above.")

    def fill_rows(rows: Sequence[Sequence[object]]) -> list[Sequence[object]]:
        filled: list[Sequence[object]] = []
        for row in rows:
            if filled and _is_empty(row, 0):
                above = dict(enumerate(filled[-1]))
                row = [above.get(c) if c in columns else cell for c, cell in enumerate(row)]
            filled.append(row)
        return filled

    fill_batch = _make_batch_filler(0, columns)
    return replace(
        table,
        sample=fill_rows(table.sample),
        load_sample=lambda: fill_rows(table.sample_rows()),
        batches=map(fill_batch, table.batches),
    )


def make_order_filler(table: Table, columns: Collection[int]) -> Callable[[Batch], Batch]:
    """Return a function that fills down the order-level ``columns`` of consecutive batches.

    This is for exports that repeat the order's id on every line, and its other cells on none.
    """
    names = [re.sub(r"[\W_]", "", name.casefold()) for name in table.columns]
    line_columns = {c for c, name in enumerate(names) if name.startswith("lineitem")}
    keys = [0] * bool(line_columns) + find_named(table, lexicon.ORDER)
    rows = table.sample
    for key in keys if table.has_header else ():
        if any(_is_empty(row, key) for row in rows):
            continue
        continued = [row for above, row in pairwise(rows) if row[key] == above[key]]
        order_columns = {
            c for c in range(len(names)) if all(_is_empty(row, c) for row in continued)
        } - {key, *line_columns}
        order_count = len(rows) - len(continued)
        has_evidence = len(continued) > 1 and any(
            len(table.sample_column(c)) == order_count for c in order_columns
        )
        if (line_columns or has_evidence) and (filled := sorted(order_columns & {*columns})):
            return _make_batch_filler(key, filled)
    return lambda batch: batch


def _make_batch_filler(key: int, columns: list[int]) -> Callable[[Batch], Batch]:
    """Fill empty cells from an order's first row. Rows continue it if ``key`` is empty or equal."""
    last_cells: dict[int, pl.Series] = {}
    last_key = ""

    def fill_batch(batch: Batch) -> Batch:
        nonlocal last_key
        if not len(batch):
            return batch
        keys = batch.get_series(key).cast(pl.String).fill_null("")
        is_first = (keys != "") & (keys != keys.shift(fill_value=last_key))
        last_key = keys[-1]
        # Index 0 is the first row of the previous batch's last order.
        rows = (pl.int_range(1, len(batch) + 1, eager=True) * is_first).cum_max()
        cells = list(batch.columns)
        for column in columns:
            series = batch.get_series(column)
            previous = last_cells.get(column, series.clear(1)).cast(series.dtype, strict=False)
            above = pl.concat([previous, series]).gather(rows)
            cells[column] = series.zip_with(pl.Series(~is_missing(series)), above)
            last_cells[column] = above.tail(1)
        return replace(batch, columns=cells)

    return fill_batch
