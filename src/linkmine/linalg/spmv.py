"""Sparse matrix-vector products (SpMV), the only matrix operation of the iterative solvers."""

from dataclasses import replace

import numpy as np

from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks
from linkmine.sparse.csr import CSRMatrix

_TAIL_MASKS = np.tri(4)  # row n has n + 1 ones
_PREFETCH_DISTANCE = np.uint64(32)


def matvec(
    matrix: CSRMatrix, values: Float64Array, threads: int | None, out: Float64Array | None = None
) -> Float64Array:
    """Return ``matrix @ values``, in ``out`` if given."""
    out = np.empty(matrix.n_rows) if out is None else out
    arrays = (matrix.indptr, matrix.indices, matrix.weights)
    run_chunks(_matvec_rows, matrix.chunks, *arrays, values, out, threads=threads)
    return out


def rmatvec(matrix: CSRMatrix, values: Float64Array, out: Float64Array) -> Float64Array:
    """Return ``matrix.T @ values``, in ``out``. A ``values`` of length 1 is broadcast."""
    out.fill(0)
    arrays = (matrix.indptr, matrix.indices, matrix.weights)
    run_chunks(_rmatvec_rows, matrix.chunks, *arrays, values, out, threads=1)  # threads would race
    return out


def rescale_weights(matrix: CSRMatrix) -> tuple[CSRMatrix, float]:
    """Divide extreme weights by their maximum to avoid overflow. Also return the divisor."""
    max_weight = 1.0 if matrix.weights is None else float(matrix.weights.max(initial=0))
    if matrix.weights is None or max_weight == 0 or 1e-30 < max_weight < 1e30:
        return matrix, 1.0
    return replace(matrix, weights=matrix.weights / max_weight), max_weight


@kernel
def _matvec_rows(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array | None,
    values: Float64Array,
    out: Float64Array,
) -> None:
    """Set ``out[start:stop]`` to the dot products of those rows with ``values``."""
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = dot_sparse_row(indptr[row], indptr[row + np.uint64(1)], indices, weights, values)


@kernel
def _rmatvec_rows(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array | None,
    values: Float64Array,
    out: Float64Array,
) -> None:
    """Add rows ``start:stop``, each scaled by its element of ``values``, to ``out``."""
    last = np.uint64(max(indptr[stop] - 1, 0))
    for row in range(start, stop):
        value = values[row * (len(values) > 1)]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(out, indices[min(entry + _PREFETCH_DISTANCE, last)])
            out[indices[entry]] += value if weights is None else value * weights[entry]


@inlined
def dot_sparse_row(
    start: int, stop: int, indices: IndexArray, weights: Float64Array | None, values: Float64Array
) -> float:
    """Sum ``values[indices[start:stop]]``, times ``weights[start:stop]`` unless that is None."""
    if start == stop:
        return 0.0
    total = 0.0
    last = stop - 1
    while start + 4 < stop:  # unrolled, to shorten the dependency chain of the additions
        first = _get_term(start, indices, weights, values)
        second = _get_term(start + 1, indices, weights, values)
        third = _get_term(start + 2, indices, weights, values)
        fourth = _get_term(start + 3, indices, weights, values)
        total += (first + second) + (third + fourth)
        start += 4
    # One to four terms remain. Masking is faster than a loop of unpredictable length.
    head = _get_term(start, indices, weights, values)
    tail = 0.0
    for offset in range(1, 4):
        term = _get_term(min(start + offset, last), indices, weights, values)
        tail += term * _TAIL_MASKS[last - start, offset]
    return total + (head + tail)


@inlined
def _get_term(
    entry: int, indices: IndexArray, weights: Float64Array | None, values: Float64Array
) -> float:
    """Return one entry's term of the dot product."""
    value: float = values[indices[np.uint64(entry)]]
    return value if weights is None else value * weights[np.uint64(entry)]
