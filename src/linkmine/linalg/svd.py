"""Randomised truncated SVD of a sparse matrix, by subspace iteration.

It multiplies the matrix by whole blocks of vectors, which for hundreds of vectors is many times
faster than ARPACK. If singular values are clustered, the last vectors mix with the next ones, and
approximate the matrix almost as well.
"""

import numpy as np

from linkmine.linalg.gemm import compute_gram, limit_blas_threads, multiply
from linkmine.linalg.spgemm import multiply_dense
from linkmine.runtime.arrays import Float32Array, Float64Array
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import fill_normal
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.sparse.csr import CSRMatrix

_MIN_OVERSAMPLING = 16
_EIGENVALUE_TOLERANCE = 1e-6  # relative to the largest; smaller ones are float32 rounding noise


def compute_randomized_svd(
    matrix: CSRMatrix,
    rank: int,
    iterations: int,
    generator: np.random.Generator,
    *,
    progress: Progress | None = None,
    threads: int | None,
) -> tuple[Float64Array, Float32Array]:
    """Return the ``rank`` largest singular values, and the right vectors as padded columns.

    Beyond the numerical rank of ``matrix``, both are zero.
    """
    transposed = matrix.transpose(threads=threads)
    block_size = round_up_to_simd_width(rank + max(_MIN_OVERSAMPLING, rank // 4))
    right = aligned_zeros(matrix.n_columns, block_size)
    right_buffer = aligned_zeros(matrix.n_columns, block_size)
    left = aligned_zeros(matrix.n_rows, block_size)
    left_basis = aligned_zeros(matrix.n_rows, block_size)
    fill_normal(right, 1, generator, threads=threads)
    for iteration in range(iterations):
        _orthonormalise(multiply_dense(matrix, right, left, threads=threads), left_basis, threads)
        product = multiply_dense(transposed, left_basis, right_buffer, threads=threads)
        singular_values = _orthonormalise(product, right, threads)
        if progress is not None:
            progress.update((iteration + 1) / iterations)
    vectors = aligned_zeros(matrix.n_columns, round_up_to_simd_width(rank))
    vectors[:, :rank] = right[:, :rank]
    return singular_values[:rank], vectors


def _orthonormalise(block: Float32Array, out: Float32Array, threads: int | None) -> Float64Array:
    """Write the left singular vectors of ``block`` to ``out``, and return its singular values."""
    with limit_blas_threads():
        eigenvalues, eigenvectors = np.linalg.eigh(compute_gram(block, threads=threads))
    eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]
    is_nonzero = eigenvalues > _EIGENVALUE_TOLERANCE * eigenvalues[0]
    singular_values: Float64Array = np.sqrt(np.where(is_nonzero, eigenvalues, 0))
    scales = np.divide(
        1, singular_values, where=singular_values > 0, out=np.zeros(len(singular_values))
    )
    multiply(block, eigenvectors * scales, out, threads=threads)
    return singular_values
