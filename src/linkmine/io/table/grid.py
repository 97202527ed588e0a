"""Reading a table whose cells form a matrix, with a label for each row and column."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from linkmine.data.ids.encoder import as_string_views, interleave_columns
from linkmine.data.ids.mapping import check_distinct, ids_from_text
from linkmine.io.table.nulls import list_null_markers
from linkmine.io.table.numbers import NumberReader
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.errors import InputError


class Grid(NamedTuple):
    """Filled cell ``i`` is at ``rows[i]`` and ``columns[i]``, and holds ``values[i]``."""

    row_ids: pl.Series
    rows: Int64Array
    columns: Int64Array
    values: Float64Array


def read_grid(table: Table, key: int | None, columns: list[int]) -> Grid:
    """Read the filled cells of ``columns``. Rows are labelled by ``key``, or numbered from 0."""
    # All cells are parsed as one column, since a grid can be very wide.
    numbers = NumberReader(replace(table, columns=["value"], sample=[], load_sample=None), 0)
    labels, offsets, values, row_count = [], [np.empty(0, np.int64)], [np.empty(0)], 0
    for batch in table.batches:
        table.check_no_totals(batch)
        if key is not None:
            labels.append(table.read_id_series(batch, key))
        cells = [batch.columns[column] for column in columns]
        if any(isinstance(part, pl.Series) and part.dtype.is_nested() for part in cells):
            raise InputError(f"{table.origin}: a grid holds numbers, not lists or records")
        spans = as_string_views(interleave_columns(cells))
        filled = np.flatnonzero(spans.get_lengths())
        markers = [spans[filled].find(marker) for marker in list_null_markers(table)]
        filled = np.delete(filled, np.concatenate([np.empty(0, np.int64), *markers]))
        lines = np.asarray(batch.row_numbers)[filled // len(columns)]
        values.append(numbers.read(Batch([spans[filled]], lines, batch.origin)))
        offsets.append(row_count * len(columns) + filled)
        row_count += len(batch)
    numbers.finish()
    ids = pl.concat(labels) if labels else pl.int_range(row_count, eager=True)
    if key is not None:
        ids = ids_from_text(ids) if table.is_text else ids
        check_distinct(ids, f"{table.origin}, {table.format_column(key)}")
    return Grid(ids, *np.divmod(np.concatenate(offsets), len(columns)), np.concatenate(values))
