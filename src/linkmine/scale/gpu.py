"""The GPU engine, on CuPy. Vectors and matrices stay on the device between iterations."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import cupy
import cupyx
import numpy as np

from linkmine.linalg.top_k import INVALID_INDEX, TopK
from linkmine.runtime.arrays import Float32Array, Float64Array, split_range
from linkmine.runtime.errors import InputError
from linkmine.runtime.parallel import parallel_map, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.scale import gpu_kernels as kernels
from linkmine.scale.engine import Engine, IterationStats, LinearOperator, Vector
from linkmine.sparse.csr import CSRMatrix

_STAGING_BYTES = 1 << 23
_MAX_THREADS = 1 << 18
_ENTRIES_PER_BLOCK = 1 << 30  # with a last row of under 2**31, offsets then fit 32 bits
_MAX_SHORT_ROW_LENGTH = 256
_MIN_VECTORS = 6
_SCORES_PER_BATCH = 1 << 30
_MAX_ARGMAX_PASSES = 32
_GROUP_SIZE = 64
_device_matrices: WeakKeyDictionary[CSRMatrix, _DeviceMatrix] = WeakKeyDictionary()


class GpuEngine(Engine):
    """Runs on CuPy's current device."""

    name = "gpu"
    is_in_memory = False
    xp = cupy
    chunk_size = 1 << 24

    def __init__(self, threads: int | None) -> None:
        super().__init__(threads)
        try:
            cupy.cuda.runtime.memGetInfo()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise InputError(f"the gpu engine found no usable GPU: {error}") from None

    def check_memory(self, n_bytes: float, purpose: str) -> None:
        """Raise `InputError` if the device has fewer than ``n_bytes`` free."""
        if n_bytes > (free := _get_free_bytes()):
            raise InputError(
                f"{purpose} would need {n_bytes / 1e9:,.1f} GB on the GPU, which has "
                f"{free / 1e9:,.1f} GB free. Use the disk or the dask engine"
            )

    def create_operator(
        self, matrix: CSRMatrix, get_transpose: Callable[[], CSRMatrix]
    ) -> LinearOperator:
        """Upload ``matrix`` unless it is cached. The device copy lives as long as ``matrix``."""
        csr_bytes = 4 * matrix.n_rows + matrix.n_entries * (4 if matrix.weights is None else 12)
        n_bytes = 8 * _MIN_VECTORS * matrix.n_rows + csr_bytes * (matrix not in _device_matrices)
        purpose = f"a graph of {matrix.n_rows:,} nodes and {matrix.n_entries:,} edges"
        self.check_memory(n_bytes, purpose)
        if matrix not in _device_matrices:
            _device_matrices[matrix] = _DeviceMatrix(self, matrix)
        return _device_matrices[matrix]

    def get_vector_budget(self, length: int) -> float:
        return 0.9 * _get_free_bytes() / 8 / length

    def zeros(self, n_rows: int, width: int) -> Vector:
        return cupy.zeros((n_rows, width), np.float32)

    def to_device(self, array: Any) -> Vector:
        host = np.ascontiguousarray(array)
        self._transfer(host, device := cupy.empty(host.shape, host.dtype), to_device=True)
        return device

    def to_host(self, vector: Vector) -> Any:
        host = np.empty(vector.shape, vector.dtype)
        self._transfer(host, cupy.ascontiguousarray(vector), to_device=False)
        return host

    def _transfer(self, host: Any, device: Vector, *, to_device: bool) -> None:
        """Copy through pinned memory on all threads, because one thread cannot saturate the bus."""
        host_view, device_view = host.reshape(-1), device.reshape(-1)

        def transfer_chunk(chunk: slice) -> None:
            staging = cupyx.empty_pinned(chunk.stop - chunk.start, host.dtype)
            with device_view.device:
                if to_device:
                    staging[:] = host_view[chunk]
                    device_view[chunk].set(staging)
                    cupy.cuda.get_current_stream().synchronize()
                else:
                    host_view[chunk] = device_view[chunk].get(out=staging)

        cupy.cuda.get_current_stream().synchronize()  # other threads may have other streams
        chunks = split_range(host.size, _STAGING_BYTES // host.itemsize)
        parallel_map(transfer_chunk, chunks, threads=self.threads)

    def dot_rows(self, rows: Vector, vector: Vector) -> Float64Array:
        parts = cupy.empty((len(rows), n_threads := _choose_thread_count(len(vector))))
        kernels.dot_rows(n_threads, rows, vector, np.int64(len(rows)), np.int64(n_threads), parts)
        return self.to_host(parts.sum(axis=1))  # type: ignore[no-any-return]

    def combine_rows(self, rows: Vector, factors: Float64Array, out: Vector) -> None:
        kernels.combine_rows(len(out), rows, self.to_device(factors), np.int64(len(factors)), out)

    def compute_residual(
        self, base: Vector, scale: Vector, scaled_iterate: Vector, product: Vector, residual: Vector
    ) -> IterationStats:
        stats = cupy.empty((3, n_threads := _choose_thread_count(len(product))))
        kernels.compute_residual(
            n_threads, base, scale, scaled_iterate, product, residual, np.int64(n_threads), stats
        )
        return IterationStats(float(stats[0].sum()), float(stats[1].max()), float(stats[2].sum()))

    def compute_gram(self, matrix: Vector) -> Float64Array:
        return self.to_host(matrix.T @ matrix).astype(float)  # type: ignore[no-any-return]

    def multiply(self, left: Vector, right: Float64Array, out: Vector) -> Vector:
        return cupy.matmul(left[:, : len(right)], self.to_device(right.astype(np.float32)), out=out)

    def search_top_k(
        self, queries: Float32Array, candidates: Float32Array, k: int, excluded: CSRMatrix
    ) -> TopK:
        """Find each query's top ``k`` products outside ``excluded``. Lower indices win ties."""
        n_scores = int(min(_SCORES_PER_BATCH, _get_free_bytes() / 100))
        batch_size = min(n_scores // len(candidates) + 1, len(queries) or 1)
        n_bytes = candidates.nbytes + 24 * batch_size * len(candidates)
        self.check_memory(n_bytes, f"scoring {len(candidates):,} items")
        padding = [(0, -len(candidates) % _GROUP_SIZE), (0, 0)]
        device_candidates = self.to_device(np.pad(candidates, padding))
        shape = len(queries), k
        result = TopK(np.empty(shape, np.uint32), np.empty(shape, np.float32))
        with Progress("Scoring") as progress:
            for start, stop in split_by_size(len(queries), batch_size):
                scores = self.to_device(queries[start:stop]) @ device_candidates.T
                scores[:, len(candidates) :] = -np.inf
                batch = excluded.slice_rows(start, stop)
                scores[self.to_device(batch.row_indices()), self.to_device(batch.indices)] = -np.inf
                top = _select_top_k_by_groups(scores, k)
                result.indices[start:stop], result.scores[start:stop] = map(self.to_host, top)
                progress.update(stop / len(queries))
        result.indices[result.scores == -np.inf] = INVALID_INDEX
        return result


def _select_top_k_by_groups(scores: Vector, k: int) -> tuple[Vector, Vector]:
    """Select in one pass over ``scores``: the top k lie in the k groups with the largest maxima."""
    if 2 * k * _GROUP_SIZE > scores.shape[1]:
        return _select_top_k(scores, k)
    maxima = cupy.empty(scores.size // _GROUP_SIZE, np.float32)
    rows = cupy.arange(len(scores))[:, None]
    kernels.compute_group_maxima(8 * len(maxima), scores.reshape(-1), np.int64(_GROUP_SIZE), maxima)
    top_groups = cupy.sort(_select_top_k(maxima.reshape(len(scores), -1), k)[0], axis=1)
    columns = _GROUP_SIZE * top_groups[:, :, None] + cupy.arange(_GROUP_SIZE)
    columns = columns.reshape(len(scores), -1)
    positions, values = _select_top_k(scores[rows, columns], k)
    return columns[rows, positions], values


def _select_top_k(scores: Vector, k: int) -> tuple[Vector, Vector]:
    rows = cupy.arange(len(scores))
    if k > _MAX_ARGMAX_PASSES:
        columns = cupy.argsort(-scores, axis=1, kind="stable")[:, :k]
        return columns, scores[rows[:, None], columns]
    columns = cupy.empty((len(scores), k), np.int64)
    values = cupy.empty((len(scores), k), np.float32)
    for rank in range(k):  # a few passes cost less than CuPy's partition, which sorts
        columns[:, rank] = top = scores.argmax(axis=1)
        values[:, rank] = scores[rows, top]
        scores[rows, top] = -np.inf
    return columns, values


class _Segments:
    """Ranges of entries, each processed by ``n_lanes`` lanes of a warp.

    Segment ``i`` is ``bounds[i * stride]:bounds[i * stride + 1]``. Segments longer than
    ``max_length`` are skipped.
    """

    def __init__(
        self, engine: GpuEngine, bounds: Any, stride: int, n_lanes: int, max_length: int = 1 << 62
    ) -> None:
        self.count = (bounds.size - 2) // stride + 1
        self._n_threads = n_lanes * self.count
        self._layout = (
            engine.to_device(bounds.astype(np.uint32).ravel()),
            *map(np.int64, (stride, n_lanes, max_length, self.count)),
        )

    def gather(self, indices: Vector, weights: Vector, values: Vector, out: Vector) -> Vector:
        kernels.gather_segments(self._n_threads, *self._layout, indices, weights, values, out)
        return out

    def scatter(self, indices: Vector, weights: Vector, values: Vector, out: Vector) -> None:
        kernels.scatter_segments(self._n_threads, *self._layout, indices, weights, values, out)


class _RowBlock:
    """A range of rows. A short row gets four lanes, and a long row gets one warp per segment."""

    def __init__(self, engine: GpuEngine, rows: CSRMatrix) -> None:
        long_rows = np.flatnonzero(rows.degrees() > _MAX_SHORT_ROW_LENGTH)
        segment_length = 8 * _MAX_SHORT_ROW_LENGTH
        segment_counts = -(-rows.degrees()[long_rows] // segment_length)
        segment_indptr = np.cumulative_sum(segment_counts, include_initial=True)
        segment_rows = np.repeat(long_rows, segment_counts)
        positions = np.arange(len(segment_rows)) - np.repeat(segment_indptr[:-1], segment_counts)
        starts = rows.indptr[segment_rows] + segment_length * positions
        stops = np.minimum(starts + segment_length, rows.indptr[segment_rows + 1])
        self._short_rows = _Segments(
            engine, rows.indptr, stride=1, n_lanes=4, max_length=_MAX_SHORT_ROW_LENGTH
        )
        bounds = np.column_stack([starts, stops])
        self._long_segments = _Segments(engine, bounds, stride=2, n_lanes=32)
        self._segments_by_row = _Segments(engine, segment_indptr, stride=1, n_lanes=32)
        self._long_rows = engine.to_device(long_rows)
        self._segment_rows = engine.to_device(segment_rows)
        no_weights = cupy.empty(0)
        segment_indices = engine.to_device(np.arange(len(segment_rows), dtype=np.uint32))
        self._segment_entries = segment_indices, no_weights
        weights = no_weights if rows.weights is None else engine.to_device(rows.weights)
        self._entries = engine.to_device(rows.indices), weights

    def matvec(self, values: Vector, out: Vector) -> None:
        self._short_rows.gather(*self._entries, values, out)
        if len(self._long_rows):
            parts = cupy.empty(len(self._segment_rows))
            self._long_segments.gather(*self._entries, values, parts)
            sums = cupy.empty(len(self._long_rows))
            out[self._long_rows] = self._segments_by_row.gather(*self._segment_entries, parts, sums)

    def rmatvec(self, values: Vector, out: Vector) -> None:
        self._short_rows.scatter(*self._entries, values, out)
        segment_values = values if len(values) == 1 else values[self._segment_rows]
        self._long_segments.scatter(*self._entries, segment_values, out)


class _DeviceMatrix:
    def __init__(self, engine: GpuEngine, matrix: CSRMatrix) -> None:
        offsets = np.arange(_ENTRIES_PER_BLOCK, matrix.n_entries, _ENTRIES_PER_BLOCK)
        bounds = sorted({0, *matrix.indptr.searchsorted(offsets).tolist(), matrix.n_rows})
        self._n_columns = matrix.n_columns
        self._blocks = [
            (slice(*span), _RowBlock(engine, matrix.slice_rows(*span))) for span in pairwise(bounds)
        ]

    def matvec(self, values: Vector, out: Vector) -> None:
        for rows, block in self._blocks:
            block.matvec(values, out[rows])

    def rmatvec(self, values: Vector, out: Vector) -> Vector:
        out.fill(0)
        for rows, block in self._blocks:
            block.rmatvec(values if len(values) == 1 else values[rows], out)
        return out

    def sum_columns(self) -> Vector:
        return self.rmatvec(cupy.ones(1), cupy.empty(self._n_columns))


def _choose_thread_count(length: int) -> int:
    return min(-(-length // kernels.THREADS_PER_BLOCK) * kernels.THREADS_PER_BLOCK, _MAX_THREADS)


def _get_free_bytes() -> float:
    """Return the free device memory, after releasing the idle blocks of CuPy's pool."""
    cupy.get_default_memory_pool().free_all_blocks()
    return float(cupy.cuda.runtime.memGetInfo()[0])
