"""Ridge regressions of each binary vector on a few others: a sparse approximate Gram inverse.

Each regression has its own small Gram matrix, which is built exactly from the vectors. Memory is
therefore proportional to the number of coefficients.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, UInt64Array, as_float32
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import SIMD_WIDTH, blend, full, get_vector_count, load, store
from linkmine.sparse.csr import CSRMatrix, SparsityPattern

_WORD_BITS = 64
_WIDTH = get_vector_count(SIMD_WIDTH)
_CHUNKS_PER_PROGRESS_UPDATE = 64


class _Problem(NamedTuple):
    """The arguments of `solve_sparse_ridge`, for its kernel."""

    vectors: SparsityPattern
    sample_weights: Float32Array
    penalties: Float32Array
    predictors: SparsityPattern


def solve_sparse_ridge(
    vectors: CSRMatrix,
    sample_weights: Float64Array,
    penalties: Float64Array,
    products: CSRMatrix,
    progress: Progress | None = None,
    *,
    threads: int | None,
) -> CSRMatrix:
    """Regress each row of ``vectors`` on other rows, and return the coefficients.

    Row ``i`` of ``products`` lists the predictors of vector ``i``, with their inner products with
    it under ``sample_weights``. The result has the same pattern. ``penalties[j]`` is the L2 penalty
    on each coefficient of predictor ``j``.
    """
    problem = _Problem(
        vectors.pattern, as_float32(sample_weights), as_float32(penalties), products.pattern
    )
    word_count = int(products.degrees().max(initial=0)) // _WORD_BITS + 1
    entry_work = vectors.degrees()[products.indices] + _WORD_BITS * word_count // 2
    work = np.cumulative_sum(entry_work, include_initial=True)[products.indptr]
    chunks, coefficients = split_by_entries(work, cost=4 * word_count), products.values().copy()
    for start, stop in split_by_size(len(chunks), _CHUNKS_PER_PROGRESS_UPDATE):
        run_chunks(_solve_rows, chunks[start:stop], problem, coefficients, threads=threads)
        if progress is not None:
            progress.update(stop / len(chunks))
    return replace(products, weights=coefficients)


@kernel
def _solve_rows(start: int, stop: int, problem: _Problem, coefficients: Float64Array) -> None:
    """Solve the regressions ``start:stop``. ``coefficients`` holds the inner products on entry."""
    indptr, indices = problem.predictors
    max_count = 0
    for row in range(start, stop):
        max_count = max(max_count, indptr[row + 1] - indptr[row])
    word_count = (max_count + _WORD_BITS - 1) // _WORD_BITS
    masks = np.zeros((word_count, len(problem.sample_weights)), np.uint64)
    gram = np.empty((max_count, word_count * _WORD_BITS), np.float32)
    for row in range(start, stop):
        predictors = indices[indptr[row] : indptr[row + 1]]
        _toggle_masks(problem.vectors, predictors, masks)
        for word in range((len(predictors) + _WORD_BITS - 1) // _WORD_BITS):
            _fill_gram_columns(problem, predictors, masks[word], word * _WORD_BITS, gram)
        _toggle_masks(problem.vectors, predictors, masks)
        for position, predictor in enumerate(predictors):
            gram[position, position] += problem.penalties[predictor]
        _solve_in_place(gram, coefficients[indptr[row] : indptr[row + 1]])


@inlined
def _toggle_masks(vectors: SparsityPattern, predictors: IndexArray, masks: UInt64Array) -> None:
    """Flip bit ``i`` of the mask of each sample that vector ``predictors[i]`` contains."""
    indptr, indices = vectors
    for position, predictor in enumerate(predictors):
        words = masks[position // _WORD_BITS]
        bit = np.uint64(1) << np.uint64(position % _WORD_BITS)
        for entry in range(np.uint64(indptr[predictor]), np.uint64(indptr[predictor + 1])):
            words[indices[entry]] ^= bit


@inlined
def _fill_gram_columns(
    problem: _Problem, predictors: IndexArray, masks: UInt64Array, column: int, gram: Float32Array
) -> None:
    """Compute the 64 columns of ``gram`` from ``column`` on, whose bits are in ``masks``."""
    indptr, indices = problem.vectors
    zeros = full(0.0, _WIDTH)
    for position, predictor in enumerate(predictors):
        first = second = third = fourth = zeros
        for entry in range(np.uint64(indptr[predictor]), np.uint64(indptr[predictor + 1])):
            mask = masks[indices[entry]]
            weight = full(problem.sample_weights[indices[entry]], _WIDTH)
            first = blend(mask, first + weight, first)
            second = blend(mask >> np.uint64(SIMD_WIDTH), second + weight, second)
            third = blend(mask >> np.uint64(2 * SIMD_WIDTH), third + weight, third)
            fourth = blend(mask >> np.uint64(3 * SIMD_WIDTH), fourth + weight, fourth)
        store(gram, (position, column), first)
        store(gram, (position, column + SIMD_WIDTH), second)
        store(gram, (position, column + 2 * SIMD_WIDTH), third)
        store(gram, (position, column + 3 * SIMD_WIDTH), fourth)


@inlined
def _solve_in_place(gram: Float32Array, values: Float64Array) -> None:
    """Replace ``values`` with ``inv(gram) @ values``, by symmetric Gaussian elimination.

    ``gram`` is positive definite, has SIMD-padded rows, and is overwritten.
    """
    size = len(values)
    for pivot in range(size):
        reciprocal = np.float32(1) / gram[pivot, pivot]
        for row in range(pivot + 1, size):
            factor = gram[pivot, row] * reciprocal
            values[row] -= factor * values[pivot]
            for column in range(row - row % SIMD_WIDTH, size, SIMD_WIDTH):
                change = load(gram, (pivot, column), _WIDTH) * factor
                store(gram, (row, column), load(gram, (row, column), _WIDTH) - change)
    for pivot in range(size - 1, -1, -1):
        solution = values[pivot] / gram[pivot, pivot]
        values[pivot] = solution
        for row in range(pivot):
            values[row] -= gram[row, pivot] * solution
