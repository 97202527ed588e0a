"""Preconditioned conjugate gradients on a grounded Laplacian, for 16 right-hand sides at a time."""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from linkmine.learn._solvers.preconditioner import (
    GroundedLaplacian,
    Hierarchy,
    apply_coarse_levels,
    build_hierarchy,
)
from linkmine.learn.laplacian import AffinityGraph
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import ConvergenceError
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    SimdVector,
    aligned_zeros_float64,
    blend,
    compare_less,
    full_float64,
    get_vector_count,
    load,
    prefetch_row,
    reduce_min,
    store,
)
from linkmine.sparse.csr import CSRMatrix

_WIDTH = get_vector_count(SIMD_WIDTH)
_MAX_ITERATIONS = 20_000
_NODE_PREFETCH_DISTANCE = 12
_EDGE_PREFETCH_DISTANCE = np.uint64(24)
_CALIBRATION_THRESHOLD = 30  # times the tolerance


class _CGState(NamedTuple):
    """A row for each node, and a SIMD lane for each right-hand side.

    In the usual notation the first four are ``x``, ``r``, ``p`` and ``A @ p``, and ``z`` is the
    preconditioned residual.
    """

    solution: Float64Array
    residual: Float64Array
    direction: Float64Array
    product: Float64Array
    coarse_residual: Float64Array
    coarse_correction: Float64Array
    r_dot_z: Float64Array


def compute_grounding(affinity: AffinityGraph) -> Float64Array:
    """Ground the first node of each component.

    For a right-hand side that sums to 0 in each component, this only fixes the additive constant.
    """
    grounding = np.zeros(len(affinity.degrees))
    # Components are numbered by their first nodes, so the running maximum rises at exactly those.
    running_max = np.maximum.accumulate(affinity.components)
    first_nodes = running_max.searchsorted(np.arange(running_max[-1] + 1))
    grounding[first_nodes] = np.bincount(affinity.components, affinity.degrees)
    grounding[first_nodes] += grounding[first_nodes] == 0
    return grounding


class LaplacianSolver:
    """Solves ``(L + diag(grounding)) x = b``, where ``L`` is the Laplacian of ``adjacency``.

    ``adjacency`` must be symmetric, and every component needs a positive grounding weight.
    """

    def __init__(self, adjacency: CSRMatrix, grounding: Float64Array, threads: int) -> None:
        self._matrix = GroundedLaplacian(*adjacency.pattern, adjacency.values(), grounding)
        self._hierarchy = build_hierarchy(self._matrix, adjacency.row_sums(self._matrix.weights))
        self._threads = threads
        self.iteration_count = 0

    def solve(self, rhs: Float64Array, tol: float, task: str) -> Float64Array:
        """Solve for each column of ``rhs``, to an estimated error of ``tol`` times the maximum."""
        solutions = np.empty_like(rhs)
        with Progress(task) as progress:
            for start, stop in split_by_size(rhs.shape[1], SIMD_WIDTH):
                for error, iterate in self._iter_solutions(rhs[:, start:stop], tol, task):
                    solved = start + (stop - start) * log(min(max(error, tol), 1)) / log(tol)
                    progress.update(solved / rhs.shape[1])
                    solution = iterate
                solutions[:, start:stop] = solution[:, : stop - start]
        return solutions

    def _iter_solutions(
        self, rhs: Float64Array, tol: float, task: str
    ) -> Iterator[tuple[float, Float64Array]]:
        """Yield the estimated error and the solution after each iteration."""
        matrix, hierarchy, node_count = self._matrix, self._hierarchy, len(rhs)
        coarse_count = len(hierarchy.parents) + len(hierarchy.coarsest_inverse) + 1 - node_count
        fine = aligned_zeros_float64(4, node_count, SIMD_WIDTH)
        coarse = aligned_zeros_float64(2, coarse_count, SIMD_WIDTH)
        state = _CGState._make([*fine, *coarse, np.zeros(SIMD_WIDTH)])
        state.residual[:, : rhs.shape[1]] = rhs
        chunks, p_dot_ap = split_by_entries(matrix.indptr, cost=2), np.zeros(SIMD_WIDTH)
        checkpoint, error_scale = None, 1.0
        for _ in range(_MAX_ITERATIONS):
            z_norm = _run_cg_step(p_dot_ap, hierarchy, state)
            if checkpoint is None and z_norm <= _CALIBRATION_THRESHOLD * tol:
                checkpoint = z_norm, state.solution.copy()
            elif checkpoint is not None and z_norm * error_scale <= tol:
                # On long, thin graphs z is far smaller than the error, so measure their ratio.
                checkpoint_z_norm, checkpoint_solution = checkpoint
                change = _compute_relative_change(checkpoint_solution, state.solution)
                error_scale = max(change / checkpoint_z_norm, 1.0)
            error = z_norm * error_scale
            yield error, state.solution
            if error <= tol:
                return
            self.iteration_count += 1
            arguments = matrix, state.direction, state.product
            partial_sums = run_chunks(_multiply_rows, chunks, *arguments, threads=self._threads)
            p_dot_ap = sum(partial_sums[1:], partial_sums[0])
        raise ConvergenceError(
            f"{task} stopped after {_MAX_ITERATIONS:,} iterations with an error of about "
            f"{error:.1e}, short of tol={tol:g}. The edge weights may differ too much in magnitude"
        )


@kernel
def _compute_relative_change(before: Float64Array, after: Float64Array) -> float:
    """Return ``max|after - before| / max|after|``."""
    max_change = full_float64(0, _WIDTH)
    max_value = max_change
    for node in range(len(after)):
        value = load(after, node, _WIDTH)
        max_change = _update_max_abs(max_change, value - load(before, node, _WIDTH))
        max_value = _update_max_abs(max_value, value)
    return _divide_maxima(max_change, max_value)


@kernel
def _multiply_rows(
    start: int, stop: int, matrix: GroundedLaplacian, direction: Float64Array, product: Float64Array
) -> Float64Array:
    """Set a range of rows of ``product`` to ``A @ p``, and return their part of ``p @ A @ p``."""
    indptr, indices, weights, grounding = matrix
    p_dot_ap = np.empty(SIMD_WIDTH)
    total = full_float64(0, _WIDTH)
    last_edge = np.uint64(len(indices) - 1)
    for node in range(start, stop):
        p = load(direction, node, _WIDTH)
        ap = p * grounding[node]
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            prefetch_row(direction, indices[min(edge + _EDGE_PREFETCH_DISTANCE, last_edge)], _WIDTH)
            # Subtract first, or the rounding error of a heavy edge would swamp a light one.
            ap += (p - load(direction, indices[edge], _WIDTH)) * weights[edge]
        store(product, node, ap)
        total += p * ap
    store(p_dot_ap, 0, total)
    return p_dot_ap


@kernel
def _run_cg_step(p_dot_ap: Float64Array, hierarchy: Hierarchy, state: _CGState) -> float:
    """Update ``x``, ``r`` and ``p``, fused with the preconditioner. Return ``max|z| / max|x|``."""
    solution, residual, direction, product, coarse_residual, coarse_correction, r_dot_z = state
    parents = hierarchy.parents
    inverse_diagonal = hierarchy.inverse_diagonal
    node_count = len(solution)
    middle_count = len(parents) - node_count
    zeros = full_float64(0, _WIDTH)
    old_r_dot_z = load(r_dot_z, 0, _WIDTH)
    denominator = load(p_dot_ap, 0, _WIDTH)
    alpha = blend(compare_less(zeros, denominator), old_r_dot_z / denominator, zeros)

    # Update r and restrict it. r @ z is a sum over the levels, so z need not be stored.
    new_r_dot_z = zeros
    for node in range(len(coarse_residual)):
        store(coarse_residual, node, zeros)
    for node in range(node_count):
        r = load(residual, node, _WIDTH) - alpha * load(product, node, _WIDTH)
        store(residual, node, r)
        next_node = min(node + _NODE_PREFETCH_DISTANCE, node_count - 1)
        prefetch_row(coarse_residual, parents[next_node] - node_count, _WIDTH)
        parent = np.uint64(parents[node] - node_count)
        store(coarse_residual, parent, load(coarse_residual, parent, _WIDTH) + r)
        new_r_dot_z += r * inverse_diagonal[node] * r
    apply_coarse_levels(hierarchy, node_count, coarse_residual, coarse_correction)
    for node in range(middle_count):
        r = load(coarse_residual, node, _WIDTH)
        new_r_dot_z += r * inverse_diagonal[node_count + node] * r
    for node in range(middle_count, len(coarse_residual)):
        new_r_dot_z += load(coarse_residual, node, _WIDTH) * load(coarse_correction, node, _WIDTH)
    beta = blend(compare_less(zeros, old_r_dot_z), new_r_dot_z / old_r_dot_z, zeros)
    store(r_dot_z, 0, new_r_dot_z)

    # Prolong the coarse correction to z, and update x and p.
    max_x = zeros
    max_z = zeros
    for node in range(node_count):
        next_node = min(node + _NODE_PREFETCH_DISTANCE, node_count - 1)
        prefetch_row(coarse_correction, parents[next_node] - node_count, _WIDTH)
        p = load(direction, node, _WIDTH)
        x = load(solution, node, _WIDTH) + alpha * p
        jacobi = load(residual, node, _WIDTH) * inverse_diagonal[node]
        z = jacobi + load(coarse_correction, np.uint64(parents[node] - node_count), _WIDTH)
        store(solution, node, x)
        store(direction, node, z + beta * p)
        max_x = _update_max_abs(max_x, x)
        max_z = _update_max_abs(max_z, z)
    return _divide_maxima(max_z, max_x)


@inlined
def _divide_maxima(numerators: SimdVector, denominators: SimdVector) -> float:
    """Return the ratio of the largest lanes, or 0 if every numerator is 0."""
    numerator = reduce_min(numerators * -1.0)
    return abs(numerator / reduce_min(denominators * -1.0)) if numerator else 0.0


@inlined
def _update_max_abs(maxima: SimdVector, values: SimdVector) -> SimdVector:
    """Return ``max(maxima, abs(values))`` in each lane."""
    magnitudes = blend(compare_less(values, 0), values * -1.0, values)
    return blend(compare_less(maxima, magnitudes), magnitudes, maxima)
