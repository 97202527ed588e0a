"""Construction of CSR arrays from coordinate entries, and binary search within a row."""

from typing import NamedTuple

import numpy as np

from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import (
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    UInt64Array,
    as_readonly,
)
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import parallel_map, run_chunks, split_by_entries, split_evenly

_ENTRIES_PER_BUCKET = 1 << 15  # a bucket sorts within the per-core cache
_MAX_BUCKETS = 1 << 11  # more concurrent write streams than this thrash the TLB


class _Buckets(NamedTuple):
    """One chunk's output: bucket ``row >> shift`` continues at ``keys[cursors[bucket]]``."""

    shift: int
    cursors: UInt64Array
    keys: UInt64Array


def sort_into_rows(
    rows: IndexArray,
    columns: IndexArray,
    weights: Float64Array | None,
    n_rows: int,
    threads: int | None,
) -> tuple[OffsetArray, IndexArray, Float64Array | None]:
    """Convert coordinate entries to ``(indptr, indices, weights)``, summing duplicates.

    Entries are radix-partitioned into buckets of adjacent rows, as 64-bit (row, column) keys. Each
    bucket is then small enough for NumPy's vectorised sort to work in cache.
    """
    allocator = get_allocator()
    target_bucket_count = min(len(rows) // _ENTRIES_PER_BUCKET + 1, _MAX_BUCKETS)
    shift = (n_rows // target_bucket_count).bit_length()
    entries = as_readonly(rows), as_readonly(columns), as_readonly(weights)
    n_buckets = (n_rows >> shift) + 1
    keys, bucket_weights, bounds = _partition_into_buckets(*entries, shift, n_buckets, threads)
    indptr = allocator.zeros(n_rows + 1, np.int64)
    degrees = indptr[1:]

    def merge_buckets(buckets: tuple[int, int]) -> tuple[IndexArray, Float64Array | None]:
        start, stop = bounds[buckets[0]], bounds[buckets[1]]
        unsorted_keys = keys[start:stop]
        sorted_keys = unsorted_keys if bucket_weights is None else unsorted_keys.copy()
        for bucket in range(*buckets):
            sorted_keys[bounds[bucket] - start : bounds[bucket + 1] - start].sort()
        indices = np.empty(len(sorted_keys), np.uint32)
        indices = indices[: _deduplicate_keys(sorted_keys, degrees, indices)]
        if bucket_weights is None:
            return allocator.spill(indices), None
        first_row = buckets[0] << shift
        row_starts = np.cumulative_sum(
            degrees[first_row : buckets[1] << shift], include_initial=True
        )
        sums = np.zeros(len(indices))
        _sum_weights(
            unsorted_keys, bucket_weights[start:stop], first_row, row_starts, indices, sums
        )
        return allocator.spill(indices), allocator.spill(sums)

    parts = parallel_map(merge_buckets, split_by_entries(bounds, cost=4), threads=threads)
    keys, bucket_weights = keys[:0].copy(), None  # free both before concatenating
    np.cumsum(indptr, out=indptr)
    weight_parts = [sums for _, sums in parts if sums is not None]
    all_indices = allocator.concatenate([indices for indices, _ in parts])
    return indptr, all_indices, allocator.concatenate(weight_parts) if weight_parts else None


def compute_bin_offsets(sizes: Int64Array) -> tuple[OffsetArray, UInt64Array]:
    """Return the bins' bounds and each chunk's write cursors, from ``sizes[chunk, bin]``."""
    bounds = get_allocator().zeros(sizes.shape[1] + 1, np.int64)
    starts = get_allocator().empty(sizes.shape, np.uint64)
    _compute_bin_offsets(sizes, bounds, starts)
    return bounds, starts


@kernel
def _compute_bin_offsets(sizes: Int64Array, bounds: OffsetArray, starts: UInt64Array) -> None:
    """Write the exclusive prefix sum of ``sizes``, ordered by bin and then by chunk."""
    position = 0
    for bin_index in range(sizes.shape[1]):
        for chunk in range(len(sizes)):
            starts[chunk, bin_index] = position
            position += sizes[chunk, bin_index]
        bounds[bin_index + 1] = position


def _partition_into_buckets(
    rows: IndexArray,
    columns: IndexArray,
    weights: Float64Array | None,
    shift: int,
    n_buckets: int,
    threads: int | None,
) -> tuple[UInt64Array, Float64Array | None, OffsetArray]:
    """Partition entries stably by ``row >> shift``. Return keys, weights and bucket bounds."""
    chunks = split_evenly(len(rows), cost=2)
    sizes = np.array(run_chunks(_count_buckets, chunks, rows, shift, n_buckets, threads=threads))
    bounds, cursors = compute_bin_offsets(sizes)
    keys = get_allocator().empty(len(rows), np.uint64)
    bucket_weights = None if weights is None else get_allocator().empty(len(rows), float)

    def fill_chunk(chunk: int) -> None:
        start, stop = chunks[chunk]
        buckets = _Buckets(shift, cursors[chunk], keys)
        _fill_buckets(start, stop, rows, columns, weights, buckets, bucket_weights)

    parallel_map(fill_chunk, range(len(chunks)), threads=threads)
    return keys, bucket_weights, bounds


@kernel
def _count_buckets(
    start: int, stop: int, rows: IndexArray, shift: int, n_buckets: int
) -> Int64Array:
    """Count the chunk's entries in each bucket."""
    sizes = np.zeros(n_buckets, np.int64)
    for row in rows[start:stop]:
        sizes[np.uint64(row) >> np.uint64(shift)] += 1
    return sizes


@kernel
def _fill_buckets(
    start: int,
    stop: int,
    rows: IndexArray,
    columns: IndexArray,
    weights: Float64Array | None,
    buckets: _Buckets,
    bucket_weights: Float64Array | None,
) -> None:
    """Append the key and weight of each entry in the chunk to its bucket."""
    shift, cursors, keys = buckets
    for entry in range(np.uint64(start), np.uint64(stop)):
        row = np.uint64(rows[entry])
        bucket = row >> np.uint64(shift)
        position = cursors[bucket]
        cursors[bucket] = position + np.uint64(1)
        keys[position] = row << np.uint64(32) | columns[entry]
        if weights is not None and bucket_weights is not None:
            bucket_weights[position] = weights[entry]


@kernel
def _deduplicate_keys(sorted_keys: UInt64Array, degrees: Int64Array, indices: IndexArray) -> int:
    """Write each distinct key's column to ``indices``, set ``degrees``, and return the count."""
    distinct_count = 0
    row_start = 0
    previous_key = ~np.uint64(0)
    for key in sorted_keys:
        row = key >> np.uint64(32)
        row_start = row_start if row == previous_key >> np.uint64(32) else distinct_count
        indices[np.uint64(distinct_count)] = np.uint32(key)
        distinct_count += key != previous_key
        degrees[row] = distinct_count - row_start
        previous_key = key
    return distinct_count


@kernel
def _sum_weights(
    keys: UInt64Array,
    weights: Float64Array,
    first_row: int,
    row_starts: OffsetArray,
    indices: IndexArray,
    sums: Float64Array,
) -> None:
    """Add each key's weight to its merged entry, found by binary search in its row."""
    for entry in range(len(keys)):
        row = np.int64(keys[entry] >> np.uint64(32)) - first_row
        column = np.uint32(keys[entry])
        sums[_bisect(indices, row_starts[row], row_starts[row + 1], column)] += weights[entry]


@inlined
def find_entry(indices: IndexArray, start: int, stop: int, column: int | np.uint32) -> int:
    """Return the position of ``column`` in the sorted ``indices[start:stop]``, or -1."""
    position = _bisect(indices, start, stop, column)
    return position if start < stop and indices[np.uint64(position)] == column else -1


@inlined
def _bisect(indices: IndexArray, start: int, stop: int, column: int | np.uint32) -> int:
    """Return the last position in the range whose value is at most ``column``, else ``start``."""
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (indices[np.uint64(start + half)] <= column)  # branchless
        length -= half
    return start
