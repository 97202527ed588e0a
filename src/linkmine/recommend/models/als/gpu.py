"""One ALS half-epoch on the GPU, parallel over entries so that long rows cause no imbalance."""

from typing import Any

import numpy as np

from linkmine.recommend.models.als.conjugate_gradient import solve_batched_cg
from linkmine.recommend.models.als.solver import EPSILON, RELATIVE_TOLERANCE, Loss
from linkmine.runtime.errors import InputError
from linkmine.runtime.simd import round_up_to_simd_width
from linkmine.scale import gpu_kernels as kernels
from linkmine.scale.engine import Vector
from linkmine.scale.gpu import GpuEngine
from linkmine.sparse.csr import CSRMatrix

_BYTES_PER_PAIR, _BYTES_PER_FACTOR = 56, 40  # for users and items, with CG scratch space


class GpuSolver:
    """The conjugate gradient solver of `solve_half_epoch`, over COO entries sorted by row."""

    def __init__(
        self, engine: GpuEngine, pairs: tuple[Vector, ...], degrees: Any, max_steps: int
    ) -> None:
        self._engine, self._max_steps = engine, max_steps
        self._rows, self._columns, self._values = pairs
        self._sqrt_degrees = engine.to_device(np.sqrt(degrees, dtype=np.float32))[:, None]
        self._row_range = engine.xp.arange(len(degrees), dtype=np.uint32)

    def __call__(self, unknown: Vector, fixed: Vector, loss: Loss, _: None) -> None:
        """Update ``unknown`` in place. The last argument, a penalty, is not supported."""
        to_device, pairs = self._engine.to_device, (self._rows, self._columns)
        weights = loss.weight_base + loss.weight_slope * self._values
        targets = loss.target_base + loss.target_slope * self._values
        diagonal = to_device(loss.diagonal) + to_device(loss.degree_penalty) * self._sqrt_degrees
        errors = targets - weights * self._dot_pairs(unknown, fixed, *pairs)
        residual = self._accumulate_rows(errors, fixed, -diagonal * unknown)
        preconditioner = to_device(loss.free_mask) / self._accumulate_rows(
            weights, fixed * fixed, diagonal + EPSILON
        )

        def multiply_hessian(direction: Vector) -> Vector:
            coefficients = weights * self._dot_pairs(direction, fixed, *pairs)
            return self._accumulate_rows(coefficients, fixed, diagonal * direction)

        solve_batched_cg(
            unknown,
            residual,
            multiply_hessian,
            self._dot_rows,
            step_count=self._max_steps,
            relative_tolerance=RELATIVE_TOLERANCE,
            absolute_tolerance=EPSILON,
            preconditioner=preconditioner,
        )

    def _dot_rows(self, left: Vector, right: Vector) -> Vector:
        return self._dot_pairs(left, right, self._row_range, self._row_range)[:, None]

    def _dot_pairs(self, left: Vector, right: Vector, rows: Vector, columns: Vector) -> Vector:
        out, width = self._engine.xp.empty(len(rows), np.float32), np.int64(left.shape[1])
        kernels.dot_row_pairs(8 * len(out), left, rows, right, columns, width, out)
        return out

    def _accumulate_rows(self, weights: Vector, vectors: Vector, out: Vector) -> Vector:
        """Add ``matrix @ vectors`` to ``out``, where the matrix entries are ``weights``."""
        thread_count = -(-len(weights) // kernels.ENTRIES_PER_THREAD) * out.shape[1]
        pairs = self._rows, self._columns, weights
        kernels.accumulate_weighted_rows(thread_count, *pairs, vectors, np.int64(out.shape[1]), out)
        return out


def create_gpu_solvers(
    by_user: CSRMatrix,
    degrees: tuple[Any, Any],
    factor_count: int,
    max_steps: int,
    engine: GpuEngine,
) -> list[GpuSolver]:
    """Return the user and item solvers. The pairs are uploaded once and sorted on the device."""
    pair_count, xp = by_user.n_entries, engine.xp
    if pair_count >= 2**31:
        raise InputError(f"ALS on the GPU takes under {2**31:,} pairs. Use the dask engine")
    element_count = round_up_to_simd_width(factor_count + 2) * (by_user.n_rows + by_user.n_columns)
    engine.check_memory(
        _BYTES_PER_PAIR * pair_count + _BYTES_PER_FACTOR * element_count,
        f"ALS on {pair_count:,} pairs",
    )
    row_ends, items = engine.to_device(by_user.indptr[1:]), engine.to_device(by_user.indices)
    users = xp.searchsorted(row_ends, xp.arange(pair_count), side="right").astype(np.uint32)
    values = xp.ones(pair_count) if by_user.weights is None else engine.to_device(by_user.weights)
    values, order = values.astype(np.float32), xp.argsort(items, kind="stable")
    sides = (users, items, values), (items[order], users[order], values[order])
    return [
        GpuSolver(engine, pairs, side_degrees, max_steps)
        for pairs, side_degrees in zip(sides, degrees, strict=True)
    ]
