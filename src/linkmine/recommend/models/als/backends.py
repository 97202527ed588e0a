"""The ALS half-epoch on each engine: local threads, Dask workers or a GPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from linkmine.recommend._core.decay import ALS_MAX_IDLE_AGE
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.models.als.solver import Loss, solve_half_epoch
from linkmine.runtime.arrays import Float32Array
from linkmine.scale.engine import DeviceEngine, DistributedEngine
from linkmine.scale.partitions import PartitionTransform
from linkmine.sparse.csr import CSRMatrix

if TYPE_CHECKING:
    from linkmine.scale.gpu import GpuEngine

type HalfEpochSolver = Callable[..., None]
"""Takes the free vectors, the fixed ones, a `Loss` and a `QuadraticPenalty`. Updates the first."""

_CG_STEPS = 3


def create_solvers(
    context: FitContext, recode: PartitionTransform, factor_count: int
) -> list[HalfEpochSolver]:
    """Load the matrix on the engine, and return the solvers for the users and for the items.

    ``recode`` converts stored pairs to the fitted ones, independently of each other. So Dask's
    workers can apply it to their rows of a saved file, and no process needs all the pairs.
    """
    data, engine = context.data, context.engine
    if isinstance(engine, DistributedEngine) and context.decay is None:
        sides = data.by_user, data.by_item()
        return [_create_distributed_solver(matrix, engine, recode) for matrix in sides]
    by_user = recode(data.by_user)
    if context.decay is not None:
        times, users = context.get_times(by_user), by_user.row_indices()
        weights = context.decay.compute_group_weights(times, users, ALS_MAX_IDLE_AGE)
        by_user = replace(by_user, weights=by_user.values() * weights)
    if isinstance(engine, DeviceEngine):
        from linkmine.recommend.models.als.gpu import create_gpu_solvers

        gpu = cast("GpuEngine", engine)
        return list(create_gpu_solvers(by_user, context.counts, factor_count, _CG_STEPS, gpu))
    sides = by_user, by_user.transpose(threads=context.threads)
    if isinstance(engine, DistributedEngine):
        return [_create_distributed_solver(matrix, engine) for matrix in sides]
    return [_create_local_solver(matrix, context.threads) for matrix in sides]


def _create_local_solver(matrix: CSRMatrix, threads: int) -> HalfEpochSolver:
    return lambda vectors, fixed, loss, penalty: solve_half_epoch(
        vectors, matrix, fixed, loss, _CG_STEPS, penalty, threads=threads
    )


def _create_distributed_solver(
    matrix: CSRMatrix, engine: DistributedEngine, recode: PartitionTransform | None = None
) -> HalfEpochSolver:
    shards = engine.create_shards(matrix, recode)
    return lambda vectors, fixed, loss, _: shards.map_rows(
        partial(_solve_partition, loss), fixed, vectors, vectors
    )


def _solve_partition(
    loss: Loss, partition: CSRMatrix, vectors: Float32Array, fixed: Float32Array
) -> Float32Array:
    # Deserialised arrays may be read-only or unaligned, which would compile another kernel.
    vectors, fixed = vectors.copy(), np.require(fixed, requirements=["A", "W"])
    loss = Loss._make(field.copy() for field in loss)
    solve_half_epoch(vectors, partition, fixed, loss, _CG_STEPS, threads=1)
    return vectors
