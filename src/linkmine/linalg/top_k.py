"""Top-k selection for each row. Ties are broken in favour of the lower column index.

A score and its column are packed into one 64-bit key whose integer order is the ranking order. Each
row's current top k form a min-heap of those keys.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linkmine.runtime.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    UInt64Array,
)
from linkmine.runtime.intrinsics import count_trailing_zeros
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.simd import SIMD_WIDTH, compare_greater_equal, get_vector_count, load
from linkmine.sparse.csr import CSRMatrix

INVALID_INDEX = np.uint32(2**32 - 1)
_BYTES_PER_ENTRY = 48  # in a heap, and in the table or matrix that it becomes
_SCORE_SHIFT = np.uint64(32)
_WIDTH = get_vector_count(SIMD_WIDTH)
_EMPTY_KEY = np.uint64(0x0080_0000) << _SCORE_SHIFT  # the lowest finite score: -inf is never kept


@dataclass(frozen=True)
class TopK:
    """Each row's top columns by decreasing score. A short row is padded with `INVALID_INDEX`."""

    indices: IndexArray
    scores: Float32Array

    @classmethod
    def from_heaps(cls, heaps: UInt64Array, *, threads: int | None = 1) -> Self:
        """Sort and unpack ``heaps``, which are overwritten."""
        result = cls(np.empty(heaps.shape, np.uint32), np.empty(heaps.shape, np.float32))

        def unpack_chunk(start: int, stop: int) -> None:
            heaps[start:stop].sort(axis=1)
            _unpack_sorted(heaps[start:stop], result.indices[start:stop], result.scores[start:stop])

        run_chunks(unpack_chunk, split_evenly(len(heaps), cost=8 * heaps.shape[1]), threads=threads)
        return result

    @property
    def valid_mask(self) -> BoolArray:
        return self.indices != INVALID_INDEX  # type: ignore[no-any-return]

    def drop_nonpositive(self) -> TopK:
        """Replace the indices whose score is not positive with `INVALID_INDEX`."""
        return TopK(np.where(self.scores > 0, self.indices, INVALID_INDEX), self.scores)


def heaps_to_csr(heaps: UInt64Array, n_columns: int, *, threads: int | None) -> CSRMatrix:
    """Convert ``heaps``, which are overwritten, to a sparse matrix of their positive scores."""
    chunks = split_evenly(len(heaps), cost=8 * heaps.shape[1])
    counts = run_chunks(_repack_by_column, chunks, heaps, threads=threads)
    indptr = np.cumulative_sum(np.concatenate(counts), include_initial=True)
    indices, scores = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1])

    def unpack_chunk(start: int, stop: int) -> None:
        heaps[start:stop].sort(axis=1)
        _unpack_by_column(start, stop, heaps, indptr, indices, scores)

    run_chunks(unpack_chunk, chunks, threads=threads)
    return CSRMatrix(indptr, indices, scores, n_columns)


@kernel
def _repack_by_column(start: int, stop: int, heaps: UInt64Array) -> Int64Array:
    """Repack the positive entries to sort by column, ahead of the others, and count them."""
    counts = np.zeros(stop - start, np.int64)
    for row in range(start, stop):
        for position in range(heaps.shape[1]):
            key = heaps[row, position]
            repacked = np.uint64(unpack_index(key)) << _SCORE_SHIFT | key >> _SCORE_SHIFT
            is_positive = _unpack_score(key) > 0
            heaps[row, position] = repacked if is_positive else ~np.uint64(0)
            counts[row - start] += is_positive
    return counts


@kernel
def _unpack_by_column(
    start: int,
    stop: int,
    heaps: UInt64Array,
    indptr: OffsetArray,
    indices: IndexArray,
    scores: Float64Array,
) -> None:
    """Write the sorted keys from `_repack_by_column` to the CSR rows ``start:stop``."""
    for row in range(start, stop):
        row_indices = indices[indptr[row] : indptr[row + 1]]
        row_scores = scores[indptr[row] :]
        for position in range(len(row_indices)):
            key = heaps[row, position]
            row_indices[position] = key >> _SCORE_SHIFT
            row_scores[position] = _unpack_score(key << _SCORE_SHIFT)


def allocate_heaps(n_rows: int, k: int) -> UInt64Array:
    """Return an empty heap for each row."""
    check_memory(n_rows * k * _BYTES_PER_ENTRY, f"the top {k:,} for each of {n_rows:,} rows")
    return np.full((n_rows, k), _EMPTY_KEY)


@inlined
def get_threshold(heap: UInt64Array) -> np.float32:
    """Return the minimum score that can enter ``heap``."""
    return _unpack_score(heap[0])


@inlined
def heap_push(heap: UInt64Array, score: np.float32, column: Any) -> None:
    """Replace the minimum of ``heap`` with (``score``, ``column``) if that ranks higher."""
    key = _pack_key(score, column)
    if key <= heap[0]:
        return
    position = 0
    last = len(heap) - 1
    while 2 * position < last:
        child = 2 * position + 1
        child += heap[np.uint64(min(child + 1, last))] < heap[np.uint64(child)]
        if heap[np.uint64(child)] >= key:
            break
        heap[np.uint64(position)] = heap[np.uint64(child)]
        position = child
    heap[np.uint64(position)] = key


@inlined
def _pack_key(score: np.float32, column: Any) -> np.uint64:
    """Pack ``score`` into the high 32 bits and the complement of ``column`` into the low 32."""
    bits = np.float32(score + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
    # Flipping all bits of a negative float, or the sign bit of any other, preserves their order.
    sortable_bits = np.uint32(bits ^ (bits >> 31 | -(2**31)))
    return np.uint64(sortable_bits) << _SCORE_SHIFT | np.uint64(np.uint32(~np.uint32(column)))


@inlined
def unpack_index(key: np.uint64) -> np.uint32:
    """Return the column index of a heap key."""
    return np.uint32(~np.uint32(key))


@inlined
def _unpack_score(key: np.uint64) -> np.float32:
    """Return the score of a heap key."""
    sortable_bits = np.int32(key >> _SCORE_SHIFT)
    return np.int32(sortable_bits ^ (~sortable_bits >> 31 | -(2**31))).view(np.float32)


@kernel
def _unpack_sorted(sorted_keys: UInt64Array, indices: IndexArray, scores: Float32Array) -> None:
    """Unpack rows of ascending keys into ``indices`` and ``scores``, in descending order."""
    for row in range(len(sorted_keys)):
        for rank, key in enumerate(sorted_keys[row, ::-1]):
            indices[row, rank] = unpack_index(key)
            scores[row, rank] = _unpack_score(key)


@kernel
def push_rows(scores: Float32Array, n_columns: int, heaps: UInt64Array) -> None:
    """Push the first ``n_columns`` scores of each padded row onto that row's heap."""
    for row in range(len(heaps)):
        _push_row(scores[row], n_columns, heaps[row])


@inlined
def _push_row(scores: Float32Array, n_columns: int, heap: UInt64Array) -> None:
    """Push the scores that pass a SIMD comparison with the heap's threshold."""
    for start in range(0, n_columns, SIMD_WIDTH):
        hits = compare_greater_equal(load(scores, start, _WIDTH), get_threshold(heap))
        while hits:
            column = start + count_trailing_zeros(hits)
            hits &= hits - np.uint64(1)
            if column < n_columns:
                heap_push(heap, scores[column], column)


@kernel
def push_positive_rows(scores: Float32Array, heaps: UInt64Array) -> None:
    """Fill each row's empty heap with its top positive scores. Keys are not in heap order."""
    columns = np.empty(scores.shape[1], np.uint32)
    keys = np.empty(scores.shape[1], np.uint64)
    for column in range(len(columns)):
        columns[column] = column
    for row in range(len(heaps)):
        for position in range(select_top_positive(scores[row], columns, heaps.shape[1], keys)):
            heaps[row, position] = keys[position]


@inlined
def select_top_positive(
    scores: Float32Array, columns: IndexArray, k: int, keys: UInt64Array
) -> int:
    """Write the keys of the top ``k`` positive scores to ``keys``, unordered. Return their count.

    When all scores are available at once, this is faster than a heap, because its loops are
    branchless.
    """
    threshold = _estimate_threshold(scores, k)
    n_candidates = 0
    for position in range(len(scores)):
        keys[np.uint64(n_candidates)] = position
        n_candidates += scores[position] >= threshold
    for position in range(n_candidates):
        keys[position] = _pack_key(scores[keys[position]], columns[keys[position]])
    start = 0
    stop = n_candidates
    while start < k < stop:  # Hoare's quickselect, with Lomuto's partition
        middle = np.uint64((start + stop) // 2)
        pivot = keys[middle]
        keys[middle] = keys[np.uint64(stop - 1)]
        split = start
        for position in range(np.uint64(start), np.uint64(stop - 1)):
            key = keys[position]
            keys[position] = keys[np.uint64(split)]
            keys[np.uint64(split)] = key
            split += key > pivot
        keys[np.uint64(stop - 1)] = keys[np.uint64(split)]
        keys[np.uint64(split)] = pivot
        if split < k:
            start = split + 1
        else:
            stop = split
    return min(n_candidates, k)


@inlined
def _estimate_threshold(scores: Float32Array, k: int) -> np.float32:
    """Find a positive threshold that a small multiple of ``k`` scores reach, by bisecting bits.

    The counting loop is vectorised, so it costs far less than partitioning.
    """
    bits = scores.view(np.int32)
    low = np.int32(1)
    high = np.int32(0)
    n_above = np.int32(len(bits))
    for value in bits:
        high = max(high, value)
    step = 1 << 24  # a factor of 4: the k-th score is usually within a few of these of the maximum
    while n_above > 2 * k + 32 and low < high:
        middle = np.int32(max(high - step, low + (high - low + 1) // 2))
        count = np.int32(0)
        for position in range(len(bits)):
            count = np.int32(count + (bits[position] >= middle))
        if count >= k:
            low = middle
            n_above = count
        else:
            high = np.int32(middle - 1)
            step = 2 * step
        if high - low < 1 << 14:  # the remaining scores are nearly tied
            break
    return np.int32(low).view(np.float32)
