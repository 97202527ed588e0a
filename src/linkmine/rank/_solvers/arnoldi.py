"""The leading eigenvector of a non-negative operator, by Arnoldi's method with thick restarts.

The iteration never leaves the Krylov space of its start vector. If the leading eigenvalue is
repeated it therefore finds the vector that power iteration would, in far fewer steps. ARPACK
restarts from random vectors and may return any vector of the eigenspace, even one with negative
entries.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.rank._convergence import ConvergenceMonitor, SolverOptions
from linkmine.runtime.arrays import Float64Array
from linkmine.scale.engine import Engine, Vector

type LinearMap = Callable[[Vector, Vector], object]
"""Writes the product of the operator and its first argument into its second."""

_INITIAL_BASIS_SIZE = 12
_MAX_BASIS_SIZE = 96
_MAX_BASIS_ELEMENTS = 1 << 24  # limits growth beyond the initial size
_MIN_BASIS_SIZE = 3  # under a tight memory budget
_ITERATIONS_PER_DOUBLING = 100
_ROUNDING_TOLERANCE = 1e-14


class Eigenpair(NamedTuple):
    """An eigenvalue, its non-negative vector of norm about 1, and the estimated L1 error."""

    value: float
    vector: Vector
    iterations: int
    error: float


def compute_leading_eigenpair(
    matvec: LinearMap, start: Vector, options: SolverOptions, method: str, *, symmetric: bool
) -> Eigenpair:
    """Iterate until the vector's relative L1 error, estimated as residual over gap, meets tol."""
    basis = _KrylovBasis(start, options.engine)
    with ConvergenceMonitor(method, options) as convergence:
        while True:
            orthogonal_norm = basis.extend(matvec)
            values, vectors = _compute_ritz_pairs(basis.get_projection(), symmetric)
            value = float(values[0].real)
            ritz_vector = vectors[:, 0]
            has_gap = len(values) > 1 and not options.eigenvalue_only
            gap = abs(values[0] - values[1]) if has_gap else value
            residual = orthogonal_norm * abs(ritz_vector[-1])
            error = float(residual / max(gap, _ROUNDING_TOLERANCE * value))
            residual_tol = options.tol if options.eigenvalue_only else _ROUNDING_TOLERANCE
            is_converged = residual <= residual_tol * value
            if is_converged or (error <= options.tol and values[0].imag == 0):
                vector = basis.combine(ritz_vector.real)
                # The residual lies along the next basis vector, whose L1 norm may be far larger.
                total = float(vector.sum())
                if not is_converged:
                    error *= max(1.0, basis.compute_newest_l1_norm() / abs(total))
                if is_converged or error <= options.tol:
                    vector *= np.sign(total)
                    options.engine.xp.maximum(vector, 0, out=vector)
                    return Eigenpair(value, vector, convergence.iterations + 1, error)
            convergence.record_iteration(error if values[0].imag == 0 else max(error, 1.0))
            # A small basis is cheapest, until slow convergence indicates clustered eigenvalues.
            doublings = min(convergence.iterations // _ITERATIONS_PER_DOUBLING, 3)
            if len(values) >= min(_INITIAL_BASIS_SIZE << doublings, basis.capacity):
                n_kept = max(len(values) // 3, 1)
                basis.restart(_compute_real_basis(values[:n_kept], vectors[:, :n_kept]))


def _compute_ritz_pairs(
    projection: Float64Array, symmetric: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return eigenvalues and vectors by descending real part, so the Perron root is first."""
    if symmetric:
        values, vectors = np.linalg.eigh(projection, UPLO="U")
        return values[::-1], vectors[:, ::-1]
    pairs = np.linalg.eig(projection)
    order = np.argsort(-pairs.eigenvalues.real, kind="stable")
    return pairs.eigenvalues[order], pairs.eigenvectors[:, order]


def _compute_real_basis(values: NDArray[Any], vectors: NDArray[Any]) -> Float64Array:
    """Return orthonormal real columns that span these vectors and their conjugates."""
    parts = [vectors[:, values.imag >= 0].real, vectors[:, values.imag > 0].imag]
    return np.linalg.qr(np.hstack(parts))[0]


class _KrylovBasis:
    """Orthonormal rows V and a small matrix H with ``A V[:size].T = V[:size + 1].T H``."""

    def __init__(self, start: Vector, engine: Engine) -> None:
        size_limit = max(_MAX_BASIS_ELEMENTS // len(start), _INITIAL_BASIS_SIZE)
        memory_limit = max(0.75 * engine.get_vector_budget(len(start)) - 2, _MIN_BASIS_SIZE)
        self.capacity = int(min(size_limit, _MAX_BASIS_SIZE, memory_limit))
        self._rows = engine.xp.empty((min(self.capacity, _INITIAL_BASIS_SIZE) + 1, len(start)))
        self._reduced_matrix = np.zeros((self.capacity + 1, self.capacity))
        self._size, self._engine = 0, engine
        self._rows[0] = start
        self._rows[0] /= float(np.sqrt(self._dot_rows(0, 0)[0]))

    def get_projection(self) -> Float64Array:
        return self._reduced_matrix[: self._size, : self._size]

    def compute_newest_l1_norm(self) -> float:
        row = self._rows[self._size]
        return sum(float(abs(row[chunk]).sum()) for chunk in self._engine.split_range(len(row)))

    def combine(self, coefficients: Float64Array, first: int = 0, out: Vector = None) -> Vector:
        out = self._engine.xp.empty(self._rows.shape[1]) if out is None else out
        self._engine.combine_rows(self._rows[first:], np.array(coefficients, order="C"), out)
        return out

    def extend(self, matvec: LinearMap) -> float:
        """Append the operator times the newest row; return its norm orthogonal to the basis."""
        self._size = size = self._size + 1
        if size == len(self._rows):
            self._rows = self._engine.xp.concatenate([self._rows, self._rows])
        new_row, column = self._rows[size], self._reduced_matrix[: size + 1, size - 1]
        matvec(self._rows[size - 1], new_row)
        # Gram-Schmidt. A pass that cancels most of the vector leaves rounding errors that the next
        # must remove. Nearly all that cancels lies along the last two rows, so these go first.
        norm = 1.0
        for first in (max(size - 2, 0), 0, 0, 0):
            products = self._dot_rows(first, size)
            projections = products[:-1]
            sq_norm = float(products[-1])
            if sq_norm == 0:
                return 0.0
            column[first:size] += norm * projections
            remaining_sq_norm = sq_norm - float(projections @ projections)
            remaining_norm = np.sqrt(max(remaining_sq_norm, _ROUNDING_TOLERANCE * sq_norm))
            products[-1] = -1.0
            self.combine(products / -remaining_norm, first, out=new_row)
            norm *= remaining_norm
            if first == 0 and remaining_sq_norm > 0.5 * sq_norm:
                break
        column[size] = norm
        return norm

    def restart(self, span: Float64Array) -> None:
        """Shrink to the span of these eigenvectors of the projection, plus the newest row."""
        n_kept = span.shape[1]
        last_row = self._reduced_matrix[self._size, : self._size]
        reduced_matrix = np.vstack([span.T @ self.get_projection(), last_row]) @ span
        for row, vector in enumerate([self.combine(coefficients) for coefficients in span.T]):
            self._rows[row] = vector
        self._rows[n_kept] = self._rows[self._size]
        self._reduced_matrix[:] = 0
        self._reduced_matrix[: n_kept + 1, :n_kept] = reduced_matrix
        self._size = n_kept

    def _dot_rows(self, first: int, row: int) -> Float64Array:
        return self._engine.dot_rows(self._rows[first : row + 1], self._rows[row])
