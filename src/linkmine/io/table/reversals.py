"""Reading which rows are returns, refunds or cancellations."""

import numpy as np
import polars as pl

from linkmine.data.ids.string_views import StringViews
from linkmine.io.schema.event_types import (
    find_default_weight,
    is_reversal,
    is_reversal_flag,
    is_reversed_quantity,
)
from linkmine.io.schema.names import mentions
from linkmine.io.schema.schema import Schema
from linkmine.io.table.nulls import NULL_MARKERS
from linkmine.io.table.numbers import ABSENT, parse_formatted_numbers
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.arrays import BoolArray, Float64Array

_FALSE = [*ABSENT, *map(str.lower, NULL_MARKERS), "", "nein", "non", "not returned"]


class ReversalReader:
    """Reads the ``status``, ``event`` and ``quantity`` columns of a schema, batch by batch."""

    def __init__(self, table: Table, schema: Schema, group: int) -> None:
        """``group`` is a column whose rows share a status that only the first of them shows."""
        self._table, self._schema, self._group = table, schema, group
        self._reversed_groups: set[str] = set()

    def find_reversed(self, batch: Batch) -> BoolArray | None:
        """Return a mask of the rows with a reversal status, or None if no column has one."""
        if not (columns := self._schema.indices.get("status")):
            return None
        is_reversed = np.zeros(len(batch), np.bool_)
        for column in columns:
            if is_reversed_quantity(self._table.columns[column]):
                undone = np.abs(self._read_signed(batch, column, 0))
                is_reversed |= (undone > 0) & (undone >= self._read_amounts(batch))
                continue
            cells = batch.get_series(column).cast(pl.String).fill_null("").str.to_lowercase()
            if is_reversal_flag(self._table.columns[column]):
                column_mask = ~cells.is_in(_FALSE)
            else:
                column_mask = cells.is_in(list(filter(is_reversal, cells.unique())))
            if column_mask.any() or self._reversed_groups:
                column_mask |= self._find_continued(batch, column_mask, cells == "", column)
            is_reversed |= column_mask.to_numpy()
        return is_reversed

    def _find_continued(
        self, batch: Batch, is_reversed: pl.Series, is_empty: pl.Series, column: int
    ) -> pl.Series:
        """Return a mask of a reversed order's later lines, which some exports leave empty."""
        name = self._table.columns[column]
        if is_reversal_flag(name) and not mentions(name, ("at", "date")):
            return is_reversed
        groups = batch.get_series(self._group).cast(pl.String)
        self._reversed_groups.update(groups.filter(is_reversed).drop_nulls())
        return is_empty & groups.is_in(list(self._reversed_groups)).fill_null(False)

    def read_quantities(self, batch: Batch) -> Float64Array | None:
        """Return quantities that are negative for returns and 0 for cancelled rows, if known."""
        quantity, event = map(self._schema.get_index, ("quantity", "event"))
        is_reversed = self.find_reversed(batch)
        if quantity is None and event is None and is_reversed is None:
            return None
        values = self._read_amounts(batch)
        if event is not None:
            types = batch.get_series(event).cast(pl.String).fill_null("")
            negative = [name for name in types.unique() if (find_default_weight(name) or 0) < 0]
            values = np.where(types.is_in(negative).to_numpy(), -np.abs(values), values)
        if is_reversed is None:
            return values
        return np.where(is_reversed, np.minimum(values, 0), values)

    def _read_amounts(self, batch: Batch) -> Float64Array:
        columns = self._schema.indices.get("quantity") or self._schema.indices.get("value")
        return self._read_signed(batch, columns[0], 1) if columns else np.ones(len(batch))

    def _read_signed(self, batch: Batch, column: int, default: float) -> Float64Array:
        cells = batch.columns[column]
        if isinstance(cells, StringViews) and (integers := cells.to_integers()) is not None:
            return integers.astype(np.float64)
        series = batch.get_series(column)
        if series.dtype == pl.String:  # accountants write -5 as (5) or 5-
            series = series.str.replace(r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)$", "-${1}${2}${3}")
        numbers = parse_formatted_numbers(series, self._table.decimal or ".")
        return numbers.fill_nan(None).fill_null(default).to_numpy()
