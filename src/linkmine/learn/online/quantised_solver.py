"""The harmonic solution at one centre of a quantised graph, under incremental updates.

With similarities S, counts V and ``W = V S V``, the class scores are ``inverse(A) @ W_ul @ y`` for
``A = L_uu + gamma V_uu``. One centre's scores need only one row of that inverse, for any number of
classes. Conjugate gradients find it in a few iterations, preconditioned by a stale inverse.
"""

from typing import NamedTuple

import numpy as np

from linkmine.learn.online.k_centre import UNLABELLED, OnlineKCentre
from linkmine.linalg.gemm import limit_blas_threads
from linkmine.runtime.arrays import Float32Array, Float64Array, Int64Array
from linkmine.runtime.errors import ConvergenceError
from linkmine.runtime.jit import inlined, summing_kernel

_BASELINE_ITERATIONS = 2  # further iterations count as the cost of a stale preconditioner
_MAX_ITERATIONS = 500
_MIN_RELATIVE_GAMMA = 1e-10  # times a centre's degree: a smaller gamma is lost to rounding
_RIDGE = 1e-6  # keeps the inverse positive definite in float32


class GraphScales(NamedTuple):
    """The parameters of the similarity graph, as in `OnlineHarmonic`."""

    width: float
    reach: float
    gamma: float


class _SolverState(NamedTuple):
    similarities: Float32Array
    degrees: Float64Array
    """``similarities @ counts``."""
    inverse: Float32Array
    """Of an earlier ``A``, scaled to a unit diagonal by ``scaling``."""
    scaling: Float64Array


class QuantisedSolver:
    """Solves on the centres of ``summary``. It must be notified of every change to them."""

    def __init__(self, summary: OnlineKCentre, scales: GraphScales) -> None:
        self._summary, self._scales = summary, scales
        capacity, size = summary.max_size + 1, summary.size
        similarities, degrees = np.zeros((capacity, capacity), np.float32), np.zeros(capacity)
        inverse, scaling = np.zeros((capacity, capacity), np.float32), np.zeros(capacity)
        self._state = _SolverState(similarities, degrees, inverse, scaling)
        similarities[:size, :size] = self._compute_similarities(summary.sq_distances[:size, :size])
        np.fill_diagonal(similarities, 0)  # a self-loop cancels out of the Laplacian
        degrees[:size] = np.einsum("ij,j->i", similarities[:size, :size], summary.counts[:size])
        self._excess_iterations = np.inf

    def _compute_similarities(self, sq_distances: Float64Array) -> Float64Array:
        width, reach, _ = self._scales
        return np.exp(sq_distances / (-2 * width * width)) * (sq_distances <= reach * reach)

    def increment_count(self, centre: int) -> None:
        """Update the degrees after the count of ``centre`` rose by 1."""
        degrees = self._state.degrees
        degrees += self._state.similarities[centre]

    def add_centre(self, centre: int) -> None:
        """Extend the matrices after ``centre`` was appended."""
        similarities, degrees, inverse, scaling = self._state
        row = self._compute_similarities(self._summary.sq_distances[centre, :centre])
        similarities[centre, :centre] = similarities[:centre, centre] = row
        degrees[centre] = similarities[centre, :centre] @ self._summary.counts[:centre]
        inverse[centre, centre] = 1
        scaling[centre] = (degrees[centre] + self._scales.gamma) ** -0.5
        self.increment_count(centre)

    def compute_scores(self, centre: int, class_count: int, tol: float) -> Float64Array:
        """Return the class scores of an unlabelled centre, each within ``tol``."""
        summary, scores = self._summary, np.zeros(class_count)
        codes, gamma = summary.codes[: summary.size], self._scales.gamma
        for _ in range(2):
            if self._excess_iterations > summary.size:  # about the cost of an inversion
                self._update_preconditioner()
            iterations = _solve_row(centre, summary.counts, codes, gamma, self._state, tol, scores)
            if iterations < _MAX_ITERATIONS:
                self._excess_iterations += max(iterations - _BASELINE_ITERATIONS, 0)
                return scores
            self._excess_iterations = np.inf
        raise ConvergenceError(f"the online solution did not reach tol={tol:g}. Raise tol or gamma")

    def _update_preconditioner(self) -> None:
        similarities, degrees, inverse, scaling = self._state
        size = self._summary.size
        counts, codes = self._summary.counts[:size], self._summary.codes[:size]
        scaling[:size] = (counts * (degrees[:size] + self._scales.gamma)) ** -0.5
        factors = scaling[:size] * counts * (codes == UNLABELLED)
        matrix = similarities[:size, :size] * -factors * factors[:, None]
        np.fill_diagonal(matrix, 1 + _RIDGE)
        with limit_blas_threads():
            exact = np.linalg.inv(matrix)
        inverse[:size, :size] = np.where(np.abs(exact) > 1e-30, exact, 0)  # subnormals are slow
        self._excess_iterations = 0


@summing_kernel
def _solve_row(
    centre: int,
    counts: Float64Array,
    codes: Int64Array,
    gamma: float,
    state: _SolverState,
    tol: float,
    scores: Float64Array,
) -> int:
    """Set ``scores`` by preconditioned conjugate gradients, and return the iteration count.

    The scores are accumulated in place of the solution. The residual's L1 norm bounds their error.
    """
    similarities, degrees, inverse, scaling = state
    size = len(codes)
    residual = np.zeros(size)
    direction = np.zeros(size)
    product = np.zeros(size)
    scaled = np.zeros(size)
    residual[centre] = 1
    r_dot_z = np.inf
    for code in range(len(scores)):
        scores[code] = 0
    for iteration in range(1, _MAX_ITERATIONS):
        for row in range(size):
            scaled[row] = residual[row] * scaling[row]
        _multiply_symmetric(inverse, scaled, product)
        old_r_dot_z = r_dot_z
        r_dot_z = 0.0
        for row in range(size):
            r_dot_z += scaled[row] * product[row]
        for row in range(size):
            z = product[row] * scaling[row] * (codes[row] == UNLABELLED)
            direction[row] = z + r_dot_z / old_r_dot_z * direction[row]
            scaled[row] = direction[row] * counts[row]
        _multiply_symmetric(similarities, scaled, product)
        p_dot_ap = 0.0
        for row in range(size):
            diagonal = degrees[row] + max(gamma, _MIN_RELATIVE_GAMMA * degrees[row])
            product[row] = counts[row] * (diagonal * direction[row] - product[row])
            p_dot_ap += direction[row] * product[row]
        error = 0.0
        for row in range(size):
            if codes[row] == UNLABELLED:
                residual[row] -= r_dot_z / p_dot_ap * product[row]
                error += abs(residual[row])
            else:
                scores[codes[row]] -= r_dot_z / p_dot_ap * product[row]
        if error <= tol:
            return iteration
    return _MAX_ITERATIONS


@inlined
def _multiply_symmetric(matrix: Float32Array, vector: Float64Array, out: Float64Array) -> None:
    """Set ``out`` to ``matrix @ vector`` as a sum of rows, skipping the zeros of ``vector``."""
    for column in range(len(out)):
        out[column] = 0
    for row, factor in enumerate(vector):
        if factor != 0:
            for column in range(len(out)):
                out[column] += factor * matrix[row, column]
