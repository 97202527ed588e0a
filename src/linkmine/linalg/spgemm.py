"""Sparse-sparse (SpGEMM) and sparse-dense matrix products.

They are computed row by row in a dense accumulator, so a top-k product is never stored in full.
"""

from typing import Any, NamedTuple

import numpy as np

from linkmine.linalg.gemm import copy_transposed
from linkmine.linalg.top_k import allocate_heaps, select_top_positive
from linkmine.runtime.arrays import (
    Float32Array,
    Float64Array,
    IndexArray,
    OffsetArray,
    UInt64Array,
    as_readonly,
)
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    VectorCount,
    aligned_zeros,
    full,
    get_vector_count,
    load,
    round_up_to_simd_width,
    store,
)
from linkmine.sparse.csr import CSRMatrix, SparsityPattern

type CSRArrays = tuple[OffsetArray, IndexArray, Float64Array | None]
"""The ``indptr``, ``indices`` and ``weights`` of a `CSRMatrix`."""

# No sum is ever -0.0, so it is the accumulator's sentinel for a column without a product.
_UNREACHED = np.float32(-0.0)
_UNREACHED_BITS = -(2**31)  # -0.0 == 0.0, so the sentinel is compared by its bits
_WORK_PER_ROW = 40


class SimilarityNormalizer(NamedTuple):
    """Converts a product ``p`` to a similarity, given a size for each row and each column.

    The similarity is ``p / (row * column + shrinkage)``, as for cosine, or if ``union`` is true ``p
    / (row + column - p + shrinkage)``, as for Jaccard.
    """

    rows: Float32Array
    columns: Float32Array
    shrinkage: np.float32
    union: bool


class _Operands(NamedTuple):
    """The structure of a top-k product. The optional weights are separate kernel arguments."""

    left: SparsityPattern
    right: SparsityPattern
    excluded: SparsityPattern
    n_columns: int
    cumulative_work: OffsetArray


def get_csr_arrays(matrix: CSRMatrix) -> CSRArrays:
    """Return the arrays of ``matrix``, to pass to a kernel."""
    return matrix.indptr, matrix.indices, matrix.weights


def multiply_top_k(
    left: CSRMatrix,
    right: CSRMatrix,
    k: int,
    excluded: CSRMatrix,
    normalizer: SimilarityNormalizer | None = None,
    *,
    threads: int | None,
) -> UInt64Array:
    """Find the ``k`` largest positive entries in each row of ``left @ right`` outside ``excluded``.

    Return them as packed keys, for `TopK.from_heaps` or `heaps_to_csr`.
    """
    heaps = allocate_heaps(left.n_rows, k)
    work = _compute_cumulative_work(left.indptr, left.indices, right.indptr)
    chunks = split_by_entries(work + _WORK_PER_ROW * np.arange(len(work)), cost=2)
    operands = _Operands(left.pattern, right.pattern, excluded.pattern, right.n_columns, work)
    arguments = operands, left.weights, right.weights, normalizer, heaps
    run_chunks(_multiply_top_k_rows, chunks, *arguments, threads=threads)
    return heaps


@kernel
def _compute_cumulative_work(
    left_indptr: OffsetArray, left_indices: IndexArray, right_indptr: OffsetArray
) -> OffsetArray:
    """Return the number of scalar products that precede each row of the result."""
    work = np.zeros(len(left_indptr), np.int64)
    total = 0
    for row in range(1, len(left_indptr)):
        for inner in left_indices[left_indptr[row - 1] : left_indptr[row]]:
            total += right_indptr[np.int64(inner) + 1] - right_indptr[inner]
        work[row] = total
    return work


@kernel
def _multiply_top_k_rows(
    start: int,
    stop: int,
    operands: _Operands,
    left_weights: Float64Array | None,
    right_weights: Float64Array | None,
    normalizer: SimilarityNormalizer | None,
    heaps: UInt64Array,
) -> None:
    """Compute rows ``start:stop`` of the product, and write each row's top k to ``heaps``."""
    left, right, excluded, n_columns, work = operands
    left_indptr, left_indices = left
    right_indptr, right_indices = right
    excluded_indptr, excluded_indices = excluded
    sums = np.full(n_columns, _UNREACHED)
    reached = np.empty(n_columns + 1, np.uint32)
    scores = np.empty(n_columns, np.float32)
    keys = np.empty(n_columns, np.uint64)
    all_columns = np.arange(n_columns, dtype=np.uint32)
    for row in range(start, stop):
        row_excluded = excluded_indices[excluded_indptr[row] : excluded_indptr[row + 1]]
        _fill_columns(sums, row_excluded, np.float32(0))  # not the sentinel, so never tracked
        is_dense = work[row + 1] - work[row] > n_columns  # tracking would cost more than a scan
        n_reached = 0
        for entry in range(left_indptr[row], left_indptr[row + 1]):
            _prefetch_rows(left_indices, entry, right_indptr, right_indices, right_weights)
            scale = get_weight(left_weights, entry)
            inner = np.int64(left_indices[entry])
            span = right_indptr[inner], right_indptr[inner + 1]
            if is_dense:
                _add_scaled_row(scale, span, right_indices, right_weights, sums)
            else:
                n_reached = _add_and_track_row(
                    scale, span, right_indices, right_weights, sums, reached, n_reached
                )
        _fill_columns(sums, row_excluded, _UNREACHED)
        if is_dense:
            candidates = all_columns[:]
            for column in range(np.uint64(n_columns)):
                scores[column] = _extract_score(sums, column, normalizer, row)
        else:
            candidates = reached[:n_reached]
            for position, candidate in enumerate(candidates):
                scores[position] = _extract_score(sums, candidate, normalizer, row)
        count = select_top_positive(scores[: len(candidates)], candidates, heaps.shape[1], keys)
        for position in range(count):
            heaps[row, position] = keys[position]


@inlined
def get_weight(weights: Float64Array | Float32Array | None, entry: int | np.uint64) -> np.float32:
    """Return an entry's weight, which is 1 if there are none."""
    if weights is None:
        return np.float32(1)
    return np.float32(weights[np.uint64(entry)])


@inlined
def _prefetch_rows(
    left_indices: IndexArray,
    position: int,
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array | None,
) -> None:
    """Prefetch upcoming rows of the right matrix, which are too short for hardware prefetching."""
    prefetch(indptr, left_indices[np.uint64(min(position + 6, len(left_indices) - 1))])
    row = np.int64(left_indices[np.uint64(min(position + 2, len(left_indices) - 1))])
    for entry in range(indptr[row], min(indptr[row + 1], indptr[row] + 128), 8):
        prefetch(indices, entry)
        if weights is not None:
            prefetch(weights, entry)


@inlined
def _fill_columns(sums: Float32Array, columns: IndexArray, value: np.float32) -> None:
    """Set ``sums[columns] = value``."""
    for column in columns:
        sums[column] = value


@inlined
def _add_scaled_row(
    scale: np.float32,
    span: tuple[int, int],
    indices: IndexArray,
    weights: Float64Array | None,
    sums: Float32Array,
) -> None:
    """Add ``scale`` times the entries in ``span`` to the accumulator ``sums``."""
    for entry in range(np.uint64(span[0]), np.uint64(span[1])):
        sums[indices[entry]] += scale * get_weight(weights, entry)


@inlined
def _add_and_track_row(
    scale: np.float32,
    span: tuple[int, int],
    indices: IndexArray,
    weights: Float64Array | None,
    sums: Float32Array,
    reached: IndexArray,
    n_reached: int,
) -> int:
    """Do `_add_scaled_row`, append new columns to ``reached``, and return its new length."""
    for entry in range(np.uint64(span[0]), np.uint64(span[1])):
        column = indices[entry]
        previous = np.float32(sums[column])
        reached[np.uint64(n_reached)] = column
        n_reached += previous.view(np.int32) == _UNREACHED_BITS
        # Adding 0 turns a product of -0.0 into 0.0, so that the sentinel is always overwritten.
        sums[column] = previous + (scale * get_weight(weights, entry) + np.float32(0))
    return n_reached


@inlined
def _extract_score(
    sums: Float32Array, column: Any, normalizer: SimilarityNormalizer | None, row: int
) -> np.float32:
    """Return a column's normalised score, and reset its accumulator element."""
    score = np.float32(sums[column])
    sums[column] = _UNREACHED
    if normalizer is not None:
        row_size = normalizer.rows[row]
        column_size = normalizer.columns[column]
        size = row_size + column_size - score if normalizer.union else row_size * column_size
        denominator = size + normalizer.shrinkage
        score = score / denominator if score else score
    return score


def accumulate_product(left: CSRMatrix, right: CSRMatrix, out: Float32Array) -> None:
    """Add ``left @ right`` to the dense matrix ``out``."""
    _accumulate_product(*get_csr_arrays(left), *get_csr_arrays(right), out)


@kernel
def _accumulate_product(
    left_indptr: OffsetArray,
    left_indices: IndexArray,
    left_weights: Float64Array | None,
    right_indptr: OffsetArray,
    right_indices: IndexArray,
    right_weights: Float64Array | None,
    out: Float32Array,
) -> None:
    """Add the product of two CSR matrices to ``out``."""
    for row in range(len(left_indptr) - 1):
        for entry in range(left_indptr[row], left_indptr[row + 1]):
            scale = get_weight(left_weights, entry)
            inner = np.int64(left_indices[entry])
            span = right_indptr[inner], right_indptr[inner + 1]
            _add_scaled_row(scale, span, right_indices, right_weights, out[row])


def multiply_dense(
    left: CSRMatrix, right: Float32Array, out: Float32Array | None = None, *, threads: int | None
) -> Float32Array:
    """Return ``left @ right``, in ``out`` if given. The rows of ``right`` must be SIMD-padded."""
    n_columns = right.shape[1]
    out = aligned_zeros(left.n_rows, n_columns) if out is None else out
    width = get_vector_count(next(size for size in (256, 64, SIMD_WIDTH) if n_columns % size == 0))
    chunks = split_by_entries(left.indptr, cost=n_columns // SIMD_WIDTH)
    arguments = left.pattern, left.weights, as_readonly(right), out, width
    run_chunks(_multiply_dense_rows, chunks, *arguments, threads=threads)
    return out


@kernel
def _multiply_dense_rows(
    start: int,
    stop: int,
    left: SparsityPattern,
    weights: Float64Array | None,
    right: Float32Array,
    out: Float32Array,
    width: VectorCount,
) -> None:
    """Set ``out[start:stop]`` to those rows of ``left @ right``, ``width`` vectors at a time."""
    indptr, indices = left
    for column in range(0, right.shape[1], SIMD_WIDTH * len(width)):
        for row in range(start, stop):
            total = full(0.0, width)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total += load(right, (indices[entry], column), width) * get_weight(weights, entry)
            store(out, (row, column), total)


def multiply_transposed(left: Float32Array, right: CSRMatrix, out: Float32Array) -> None:
    """Write ``left @ right.T`` to the first columns of ``out``, on the calling thread."""
    left_transposed = aligned_zeros(left.shape[1], round_up_to_simd_width(len(left)))
    copy_transposed(left, left_transposed)
    copy_transposed(multiply_dense(right, left_transposed, threads=1)[:, : len(left)], out)
