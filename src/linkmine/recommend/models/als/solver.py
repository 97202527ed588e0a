"""One ALS half-epoch: solving for the user vectors with the item vectors fixed, or the reverse.

Each row takes a few warm-started steps of preconditioned conjugate gradients (CG). The vectors are
kept in the eigenbasis of the Gram matrix that all rows share. That matrix is then diagonal, so a
step costs one pass over the row's entries, and the Jacobi preconditioner is effective.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from linkmine.linalg.spgemm import get_weight
from linkmine.recommend._core.baseline import DEFAULT_SHRINKAGE
from linkmine.recommend._core.factor_scorer import build_column_values
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, OffsetArray, as_float32
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.runtime.simd import VectorCount, dot, get_vector_count, load, prefetch_row, store
from linkmine.sparse.csr import CSRMatrix

_PREFETCH_DISTANCE = 8
# On the squared residual. It is loose because the next half-epoch changes the system.
RELATIVE_TOLERANCE = np.float32(0.1)
EPSILON = np.float32(1e-20)  # the absolute tolerance, and the floor of divisors


class Loss(NamedTuple):
    """Row ``x`` minimises ``diagonal @ x**2 + sum(weight * (x @ y)**2 - 2 * target * x @ y)``.

    The sum is over the fixed vectors ``y`` of the row's entries. An entry's weight and target are
    each ``base + slope * value``. Dimensions where ``free_mask`` is 0 are not updated.
    """

    diagonal: Float32Array
    degree_penalty: Float32Array
    """A penalty that is multiplied by ``sqrt(row_degree)`` and added to ``diagonal``."""
    free_mask: Float32Array
    weight_base: np.float32
    weight_slope: np.float32
    target_base: np.float32
    target_slope: np.float32


def build_explicit_losses(factor_count: int, penalty: float) -> tuple[Loss, Loss]:
    """Return the user and item losses for standardised explicit ratings, with bias terms."""
    degree_penalty, squared_error = (
        build_column_values(factor_count, penalty, 0, 0),
        as_float32([1, 0, 0, 1]),
    )
    return (
        Loss(
            build_column_values(factor_count, 0, DEFAULT_SHRINKAGE, 0),
            degree_penalty,
            build_column_values(factor_count, 1, 1, 0),
            *squared_error,
        ),
        Loss(
            build_column_values(factor_count, 0, 0, DEFAULT_SHRINKAGE),
            degree_penalty,
            build_column_values(factor_count, 1, 0, 1),
            *squared_error,
        ),
    )


def build_implicit_loss(eigenvalues: Float64Array, hyperparameters: Mapping[str, Any]) -> Loss:
    """Return the implicit-feedback loss. ``eigenvalues`` are those of the fixed Gram matrix."""
    k, alpha = len(eigenvalues), hyperparameters["alpha"]
    diagonal = build_column_values(k, hyperparameters["regularization"])
    diagonal[:k] += eigenvalues
    # With time decay, an entry whose value tends to 0 must become equivalent to no entry.
    target = (0, 1 + alpha) if hyperparameters.get("half_life") else (1, alpha)
    return Loss(
        diagonal,
        build_column_values(k, 0),
        build_column_values(k, 1),
        *as_float32([0, alpha, *target]),
    )


class QuadraticPenalty(NamedTuple):
    """The penalty on each row's update ``d``: ``coefficient * d @ d + 2 * gradient @ d``."""

    coefficient: Float32Array
    gradient: Float32Array


class _HalfEpoch(NamedTuple):
    """The arguments of `_solve_rows` that cannot be None."""

    indptr: OffsetArray
    indices: IndexArray
    fixed: Float32Array
    unknown: Float32Array
    max_steps: int


def solve_half_epoch(
    unknown: Float32Array,
    matrix: CSRMatrix,
    fixed: Float32Array,
    loss: Loss,
    max_steps: int,
    penalty: QuadraticPenalty | None = None,
    *,
    threads: int,
) -> None:
    """Update ``unknown`` in place by at most ``max_steps`` CG steps per row.

    ``matrix`` has a row for each vector of ``unknown`` and a column for each of ``fixed``.
    """
    width = get_vector_count(unknown.shape[1])
    chunks = split_by_entries(matrix.indptr, cost=(1 + max_steps) * len(width))
    problem = _HalfEpoch(matrix.indptr, matrix.indices, fixed, unknown, max_steps)
    run_chunks(_solve_rows, chunks, problem, matrix.weights, loss, penalty, width, threads=threads)


@kernel
def _solve_rows(
    start: int,
    stop: int,
    problem: _HalfEpoch,
    values: Float64Array | None,
    loss: Loss,
    penalty: QuadraticPenalty | None,
    width: VectorCount,
) -> None:
    """Run Jacobi-preconditioned CG on the normal equations of rows ``start`` to ``stop``."""
    indptr, indices, fixed, unknown, max_steps = problem
    for row in range(start, stop):
        row_start = np.uint64(indptr[row])
        row_stop = np.uint64(indptr[row + 1])
        vector = load(unknown, row, width)
        diagonal = load(loss.diagonal, 0, width)
        diagonal += load(loss.degree_penalty, 0, width) * np.sqrt(np.float32(row_stop - row_start))
        residual = diagonal * vector * -1.0
        if penalty is not None:
            residual -= load(penalty.gradient, row, width)
            diagonal += penalty.coefficient[row]
        hessian_diagonal = diagonal + EPSILON
        for entry in range(row_start, row_stop):
            upcoming = min(entry + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))
            prefetch_row(fixed, indices[upcoming], width)
            other = load(fixed, indices[entry], width)
            value = get_weight(values, entry)
            weight = loss.weight_base + loss.weight_slope * value
            target = loss.target_base + loss.target_slope * value
            residual += other * (target - weight * dot(vector, other))
            hessian_diagonal += other * other * weight

        preconditioner = load(loss.free_mask, 0, width) / hessian_diagonal
        direction = residual * preconditioner
        r_dot_z = dot(residual, direction)
        tolerance = max(r_dot_z * RELATIVE_TOLERANCE, EPSILON)
        for _ in range(max_steps):
            if not r_dot_z > tolerance:
                break
            hessian_product = diagonal * direction
            for entry in range(row_start, row_stop):
                other = load(fixed, indices[entry], width)
                weight = loss.weight_base + loss.weight_slope * get_weight(values, entry)
                hessian_product += other * (weight * dot(direction, other))
            step_size = r_dot_z / max(dot(direction, hessian_product), EPSILON)
            vector += direction * step_size
            residual -= hessian_product * step_size
            previous_r_dot_z = r_dot_z
            r_dot_z = dot(residual, residual * preconditioner)
            direction = residual * preconditioner + direction * (r_dot_z / previous_r_dot_z)
        store(unknown, row, vector)
