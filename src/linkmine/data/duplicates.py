"""Merging the values of rows that repeat a pair: a user and an item, or an edge's endpoints."""

import numpy as np

from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float64Array, Int64Array, split_range

MERGE_RULES = {
    "last": "by keeping the last value",
    "first": "by keeping the first value",
    "sum": "by adding their values",
    "mean": "by averaging their values",
    "max": "by keeping the largest value",
}


def merge_values(
    values: Float64Array,
    pairs: Int64Array,
    pair_count: int,
    rule: str,
    times: Float64Array | None = None,
) -> Float64Array:
    """Reduce ``values`` by their index in ``pairs``, according to ``rule``.

    ``first`` and ``last`` order by ``times``, then by row.
    """
    if rule in ("min", "max"):
        return reduce_max_by_pair(values, pairs, pair_count, 1 if rule == "max" else -1)
    if rule in ("first", "last"):
        times = times if len(pairs) > pair_count else None
        return _select_first_or_last(values, times, pairs, pair_count, last=rule == "last")
    sums = sum_by_pair(values, pairs, pair_count)
    if rule == "sum":
        return sums
    return np.divide(sums, sum_by_pair(1.0, pairs, pair_count), out=sums)


def reduce_max_by_pair(
    values: Float64Array, pairs: Int64Array, pair_count: int, sign: int = 1
) -> Float64Array:
    """Return each pair's maximum value, or its minimum if ``sign`` is -1."""
    (extrema := get_allocator().empty(pair_count, float)).fill(-sign * np.inf)
    (np.maximum if sign > 0 else np.minimum).at(extrema, pairs, values)
    return extrema


def sum_by_pair(values: Float64Array | float, pairs: Int64Array, pair_count: int) -> Float64Array:
    """Return the sum of ``values`` for each pair. A scalar is broadcast to every row."""
    np.add.at(sums := get_allocator().zeros(pair_count, float), pairs, values)
    return sums


def _select_first_or_last(
    values: Float64Array,
    times: Float64Array | None,
    pairs: Int64Array,
    pair_count: int,
    *,
    last: bool,
) -> Float64Array:
    """Return each pair's first or last value by ``times``. Row order breaks ties."""
    merged = get_allocator().empty(pair_count, float)
    sign = 1 if last else -1
    extreme_times = None if times is None else reduce_max_by_pair(times, pairs, pair_count, sign)
    for chunk in split_range(len(pairs))[::sign]:
        chunk_pairs, chunk_values = pairs[chunk], values[chunk]
        if times is not None and extreme_times is not None:
            is_extreme = times[chunk] == extreme_times[chunk_pairs]
            chunk_pairs, chunk_values = chunk_pairs[is_extreme], chunk_values[is_extreme]
        # For a repeated index, NumPy assigns the last value.
        merged[chunk_pairs[::sign]] = chunk_values[::sign]
    return merged
