"""Typed columns from the Python values that JSON and database drivers yield."""

import datetime
import json
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import polars as pl

from linkmine.data.ids.mapping import ids_from_objects

MAX_EXACT_INTEGER = 2**53
"""From this magnitude on, a 64-bit float does not tell neighbouring integers apart."""

_MAX_SPARSE_CELLS = 1_000_000
_MAX_CELLS_PER_VALUE = 200
_NATIVE_TYPES = {str, float, bool, bytes, datetime.date, datetime.time, datetime.timedelta}


def build_column(values: Sequence[Any]) -> pl.Series:
    """Return a column of one type. Values that no common type holds exactly become text."""
    types = set(map(type, values)) - {type(None)}
    if not types or (len(types) == 1 and types <= _NATIVE_TYPES):
        return pl.Series(values)
    if Decimal in types:
        return build_column([_convert_decimal(value) for value in values])
    if types == {datetime.datetime} and len({v.tzinfo is None for v in values if v}) == 1:
        return pl.Series([v.astimezone(datetime.UTC) if v and v.tzinfo else v for v in values])
    if types == {list}:
        elements = build_column(list(chain.from_iterable(filter(None, values))))
        iterator = iter(elements.to_list())
        lists = [None if value is None else list(islice(iterator, len(value))) for value in values]
        return pl.Series(lists, dtype=pl.List(elements.dtype))
    if types == {dict} and any(values) and not is_sparse(values):
        return build_frame([value or {} for value in values]).to_struct()
    if types <= {int, float}:
        magnitude = max(abs(value) for value in values if type(value) is int)
        if types == {int} and magnitude < 2**63:
            return pl.Series(values, dtype=pl.Int64)
        if magnitude < MAX_EXACT_INTEGER:
            return pl.Series(values, dtype=pl.Float64, strict=False)
    return ids_from_objects(map(_format_compound, values))


def is_sparse(records: Sequence[dict[str, Any] | None]) -> bool:
    """Return whether a column for each key would be large and nearly empty, as for id keys."""
    keys = list(chain.from_iterable(filter(None, records)))
    return len(set(keys)) * len(records) > max(_MAX_SPARSE_CELLS, _MAX_CELLS_PER_VALUE * len(keys))


def build_frame(records: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """Return a column for each key, in order of first appearance."""
    names = dict.fromkeys(chain.from_iterable(records))
    return pl.DataFrame({name: build_column([r.get(name) for r in records]) for name in names})


def concatenate_columns(chunks: Sequence[pl.Series]) -> pl.Series:
    """Join the columns that `build_column` made of consecutive rows."""
    dtypes = {chunk.dtype for chunk in chunks if chunk.dtype != pl.Null}
    if len(dtypes) != 1:
        return build_column([value for chunk in chunks for value in chunk.to_list()])
    (dtype,) = dtypes
    return pl.concat([chunk.cast(dtype) for chunk in chunks], rechunk=True)


def _convert_decimal(value: object) -> object:
    """Polars' decimal type has no NaN and at most 38 digits."""
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.is_finite() and value == int(value) else float(value)


def _format_compound(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.hex() if isinstance(value, bytes) else value
