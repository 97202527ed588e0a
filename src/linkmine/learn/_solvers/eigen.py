"""The lowest eigenpairs of the normalised Laplacian, by Chebyshev-filtered subspace iteration.

Unlike single-vector Lanczos, a block method finds every copy of a repeated eigenvalue.
"""

from dataclasses import replace
from math import acosh, log
from typing import Any, NamedTuple

import numpy as np

from linkmine.linalg.gemm import compute_gram, limit_blas_threads, multiply
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, OffsetArray, as_float32
from linkmine.runtime.errors import ConvergenceError
from linkmine.runtime.jit import kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, run_interruptible, split_by_entries
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import fill_normal
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    VectorCount,
    aligned_zeros,
    get_vector_count,
    load,
    round_up_to_simd_width,
    store,
)
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr

_MAX_DENSE_NODES = 150
_FILTER_GAIN = 100  # of the lowest vector over the block's last; a larger gain loses precision
_MIN_RESOLVABLE_EIGENVALUE = 1e-4  # float32 cannot separate eigenvalues that are all below this
_RESIDUAL_TOLERANCE = 2e-3  # relative to the block's largest eigenvalue
_MAX_ITERATIONS = 200
_CONVERGENCE_MESSAGE = f"the eigenvectors did not converge in {_MAX_ITERATIONS} iterations"


def compute_lowest_eigenpairs(
    adjacency: CSRMatrix, degrees: Float64Array, count: int, seed: int, threads: int
) -> tuple[Float64Array, Float64Array]:
    """Return the ``count`` lowest eigenvalues in ascending order, and eigenvectors as columns."""
    node_count = adjacency.n_rows
    block_size = round_up_to_simd_width(count + max(count // 4, 5))
    scales = np.where(degrees > 0, degrees, 1) ** -0.5
    check_memory(32 * block_size * node_count, f"{count:,} eigenvectors of {node_count:,} nodes")
    weights = (
        adjacency.values() * scales[adjacency.indices] * np.repeat(scales, adjacency.degrees())
    )
    normalised, diagonal = replace(adjacency, weights=weights), (degrees > 0).astype(float)
    if node_count <= max(_MAX_DENSE_NODES, 3 * block_size):
        matrix = np.diag(diagonal)
        matrix[adjacency.row_indices(), adjacency.indices] = -weights
        with limit_blas_threads():
            values, vectors = np.linalg.eigh(matrix)
    else:
        rng = np.random.default_rng(seed)
        operator = _BlockOperator(normalised, diagonal, block_size, threads)
        values, vectors = _run_filtered_iteration(operator, count, rng) or run_interruptible(
            _run_inverse_iteration, normalised, diagonal, count, rng, n_entries=adjacency.n_entries
        )
    return values[:count].clip(0, 2), np.asarray(vectors[:, :count], float)


class _Laplacian(NamedTuple):
    """The matrix ``diag(diagonal) - W``, with ``W`` in CSR form."""

    indptr: OffsetArray
    indices: IndexArray
    weights: Float32Array
    diagonal: Float32Array


class _BlockOperator:
    """Multiplies blocks of vectors by the Laplacian."""

    def __init__(
        self, adjacency: CSRMatrix, diagonal: Float64Array, block_size: int, threads: int
    ) -> None:
        weights = as_float32(adjacency.values())
        self._matrix = _Laplacian(*adjacency.pattern, weights, as_float32(diagonal))
        self._chunks = split_by_entries(adjacency.indptr, cost=block_size // SIMD_WIDTH)
        width = next(width for width in (64, 48, 32, SIMD_WIDTH) if block_size % width == 0)
        self._width = get_vector_count(width)
        self.threads, self.block_shape = threads, (adjacency.n_rows, block_size)

    def apply(
        self, block: Float32Array, shift: float, alpha: float, beta: float, out: Float32Array
    ) -> None:
        """Set ``out`` to ``alpha * (L - shift * I) @ block + beta * out``."""
        coefficients = np.float32(shift), np.float32(alpha), np.float32(beta)
        arguments = self._matrix, block, coefficients, out, self._width
        run_chunks(_multiply_shifted, self._chunks, *arguments, threads=self.threads)


@kernel
def _multiply_shifted(
    start: int,
    stop: int,
    matrix: _Laplacian,
    block: Float32Array,
    coefficients: tuple[np.float32, np.float32, np.float32],
    out: Float32Array,
    width: VectorCount,
) -> None:
    """Compute rows ``start`` to ``stop`` of `_BlockOperator.apply`."""
    indptr, indices, weights, diagonal = matrix
    shift, alpha, beta = coefficients
    for column in range(0, block.shape[1], SIMD_WIDTH * len(width)):
        for node in range(start, stop):
            total = load(block, (node, column), width) * (diagonal[node] - shift)
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                total -= load(block, (indices[edge], column), width) * weights[edge]
            store(out, (node, column), total * alpha + load(out, (node, column), width) * beta)


def _run_filtered_iteration(
    operator: _BlockOperator, count: int, rng: np.random.Generator
) -> tuple[Float64Array, Float32Array] | None:
    """Damp the spectrum above the block's last eigenvalue, orthonormalise, and apply Rayleigh-Ritz.

    Returns None if the eigenvalues are too small to resolve in float32.
    """
    block, scratch, product = (aligned_zeros(*operator.block_shape) for _ in range(3))
    cutoff, threads = 0.5, operator.threads
    fill_normal(block, 1, rng, threads=threads)
    with Progress("Finding eigenvectors") as progress:
        for _ in range(_MAX_ITERATIONS):
            centre, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
            for degree in range(max(int(acosh(_FILTER_GAIN) / acosh(centre / radius)), 1)):
                # The Chebyshev recurrence.
                alpha, beta = (2 / radius, -1) if degree else (1 / radius, 0)
                operator.apply(block, centre, alpha, beta, scratch)
                block, scratch = scratch, block
            with limit_blas_threads():
                gram_values, gram_vectors = np.linalg.eigh(compute_gram(block, threads=threads))
            whitening = gram_vectors / np.sqrt(gram_values.clip(1e-7 * gram_values[-1]))
            multiply(block, whitening, scratch, threads=threads)
            operator.apply(scratch, shift=0, alpha=1, beta=0, out=product)
            joint_gram = compute_gram(np.hstack([scratch, product]), threads=threads)
            values, basis, residuals = _solve_rayleigh_ritz(joint_gram)
            multiply(scratch, basis, block, threads=threads)
            if values[-1] < _MIN_RESOLVABLE_EIGENVALUE:
                return None
            error = residuals[:count].max() / values[-1]
            if error <= _RESIDUAL_TOLERANCE:
                return values, block
            cutoff = min(max(values[-1], 1.05 * values[count - 1]), 1.9)
            progress.update(log(error) / log(_RESIDUAL_TOLERANCE))
    raise ConvergenceError(_CONVERGENCE_MESSAGE)


def _solve_rayleigh_ritz(
    joint_gram: Float64Array,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the Ritz values, basis and residual norms, from the Gram matrix of ``[X, L @ X]``."""
    size = len(joint_gram) // 2
    with limit_blas_threads():
        gram_values, gram_vectors = np.linalg.eigh(joint_gram[:size, :size])
        whitening = gram_vectors / np.sqrt(gram_values.clip(1e-6))
        values, rotation = np.linalg.eigh(whitening.T @ joint_gram[size:, :size] @ whitening)
        basis = whitening @ rotation
        squared_norms = np.einsum("ij,ij->j", basis, joint_gram[size:, size:] @ basis)
    return values, basis, np.sqrt((squared_norms - values**2).clip(0))


def _run_inverse_iteration(
    adjacency: CSRMatrix, diagonal: Float64Array, count: int, rng: np.random.Generator
) -> tuple[Float64Array, Float64Array]:
    """Iterate with a sparse LU, which is cheap on the thin or barely connected graphs here."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    matrix: Any = (diags_array(diagonal) - to_scipy_csr(adjacency)).tocsc()
    factors = splu((matrix + diags_array(np.full(adjacency.n_rows, 1e-13))).tocsc())
    block = rng.standard_normal((adjacency.n_rows, 2 * count + 4))
    previous_values = np.zeros(count)
    with limit_blas_threads():
        for _ in range(_MAX_ITERATIONS):
            block = np.linalg.qr(factors.solve(block))[0]
            values, rotation = np.linalg.eigh(block.T @ (matrix @ block))
            if np.abs(values[:count] - previous_values).max() <= 1e-5 * values[count] + 1e-15:
                return values, block @ rotation
            previous_values = values[:count]
    raise ConvergenceError(_CONVERGENCE_MESSAGE)
