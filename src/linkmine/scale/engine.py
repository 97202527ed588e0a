"""Execution engines. An algorithm runs its steps through an `Engine`, with one loop for all."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from linkmine.linalg import gemm
from linkmine.linalg.gemv import combine_rows, dot_rows
from linkmine.linalg.spmv import matvec, rmatvec
from linkmine.linalg.top_k import TopK
from linkmine.runtime.arrays import Float32Array, Float64Array, split_range
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import (
    Chunks,
    parallel_map,
    resolve_thread_count,
    run_chunks,
    split_evenly,
)
from linkmine.runtime.simd import aligned_zeros
from linkmine.scale.partitions import PartitionTransform
from linkmine.sparse.csr import CSRMatrix

type Vector = Any
"""An array on the engine's device: a NumPy or a CuPy array."""

type Runner = Callable[[Sequence[Any]], list[Any]]
"""Maps one task over items, and returns the results in order."""


class IterationStats(NamedTuple):
    """The L1 and maximum norms of one iteration's residual, and the sum of the new iterate."""

    total_change: float
    largest_change: float
    total: float

    @classmethod
    def combine(cls, parts: Sequence[tuple[float, float, float]]) -> IterationStats:
        """Combine the statistics of several chunks."""
        changes, maxima, totals = zip(*parts, strict=True)
        return cls(sum(changes), max(maxima), sum(totals))


class LinearOperator(Protocol):
    """An adjacency matrix whose rows are edge targets and whose columns are edge sources."""

    def matvec(self, values: Vector, out: Vector) -> object:
        """Set ``out`` to ``A @ values``."""

    def rmatvec(self, values: Vector, out: Vector) -> object:
        """Set ``out`` to ``A.T @ values``."""

    def sum_columns(self) -> Vector:
        """Return a new vector of the total weight in each column."""


class ShardedMatrix(Protocol):
    """A sparse matrix whose row partitions are held by the workers of a cluster."""

    def map_rows(
        self, function: Callable[..., Any], shared: Any, out: Any, initial: Any = None
    ) -> None:
        """Set each partition's rows of ``out`` to ``function(partition, [initial,] shared)``."""


@runtime_checkable
class DistributedEngine(Protocol):
    """An engine that can partition a matrix among workers."""

    def create_shards(
        self, matrix: CSRMatrix, recode: PartitionTransform | None = None
    ) -> ShardedMatrix:
        """Load the partitions of ``matrix`` on the workers, each transformed by ``recode``."""


@runtime_checkable
class DeviceEngine(Protocol):
    """An engine with an accelerator, which has its own maximum inner product search."""

    def search_top_k(
        self, queries: Float32Array, candidates: Float32Array, k: int, excluded: CSRMatrix
    ) -> TopK:
        """Find each query's ``k`` largest inner products outside its row of ``excluded``."""


class Engine:
    """The default engine: local threads, with all data in memory."""

    name = "memory"
    is_in_memory = True
    """Whether algorithms may read the whole matrix at random, on local threads."""
    xp: Any = np
    chunk_size = 1 << 16
    """The number of elements that an array expression should process at a time."""

    def __init__(self, threads: int | None) -> None:
        self.threads = self.total_threads = resolve_thread_count(threads)

    def create_operator(
        self, matrix: CSRMatrix, get_transpose: Callable[[], CSRMatrix]
    ) -> LinearOperator:
        """Wrap ``matrix`` for products. Only an in-memory engine calls ``get_transpose``."""
        return _InMemoryOperator(matrix, get_transpose, self.threads)

    def create_runner(self, task: Callable[[Any], Any]) -> Runner:
        """Return a `Runner` for ``task``, which must be picklable."""
        return partial(parallel_map, task, threads=self.threads)

    def get_vector_budget(self, length: int) -> float:
        """Return the maximum number of vectors of ``length`` that a solver should allocate."""
        return np.inf

    def zeros(self, n_rows: int, width: int) -> Vector:
        """Return a float32 zero matrix on the device."""
        return aligned_zeros(n_rows, width)

    def to_device(self, array: Any) -> Vector:
        """Transfer a NumPy array to the device."""
        return array

    def to_host(self, vector: Vector) -> Any:
        """Transfer a device array to NumPy."""
        return vector

    def split_range(self, length: int) -> list[slice]:
        """Split ``range(length)`` into slices, to bound the temporaries of array expressions."""
        return split_range(length, self.chunk_size)

    def dot_rows(self, rows: Vector, vector: Vector) -> Float64Array:
        """Return ``rows @ vector``."""
        parts = run_chunks(dot_rows, _split_vector(len(vector)), rows, vector, threads=self.threads)
        return sum(parts[1:], parts[0])

    def combine_rows(self, rows: Vector, factors: Float64Array, out: Vector) -> None:
        """Set ``out``, which may be the last row used, to ``factors @ rows[:len(factors)]``."""
        run_chunks(combine_rows, _split_vector(len(out)), rows, factors, out, threads=self.threads)

    def compute_residual(
        self, base: Vector, scale: Vector, scaled_iterate: Vector, product: Vector, residual: Vector
    ) -> IterationStats:
        """Add ``base`` to ``product``, and set ``residual = product - scaled_iterate / scale``.

        Where ``scale`` is 0, the residual is 0 and the element is left out of the total. A ``base``
        or ``scale`` of length 1 is broadcast.
        """
        arrays = base, scale, scaled_iterate, product, residual
        chunks = _split_vector(len(product))
        parts = run_chunks(_compute_residual, chunks, *arrays, threads=self.threads)
        return IterationStats.combine(parts)

    def compute_gram(self, matrix: Vector) -> Float64Array:
        """Return ``matrix.T @ matrix``."""
        return gemm.compute_gram(matrix, threads=self.threads)

    def multiply(self, left: Vector, right: Float64Array, out: Vector) -> Vector:
        """Return ``left[:, :len(right)] @ right``, in ``out``."""
        return gemm.multiply(left, right, out, threads=self.threads)


class DiskEngine(Engine):
    """The out-of-core engine. It reads the matrix sequentially from its file, with few vectors."""

    name = "disk"
    is_in_memory = False
    _VECTOR_BUDGET_BYTES = 4.8e9

    def create_operator(
        self, matrix: CSRMatrix, get_transpose: Callable[[], CSRMatrix]
    ) -> LinearOperator:
        return _StreamingOperator(matrix, self.threads)

    def get_vector_budget(self, length: int) -> float:
        return self._VECTOR_BUDGET_BYTES / 8 / length


class _StreamingOperator:
    """A `LinearOperator` that reads only the rows, and never builds the transpose."""

    def __init__(self, matrix: CSRMatrix, threads: int) -> None:
        self._matrix = matrix
        self._threads = threads

    def matvec(self, values: Float64Array, out: Float64Array) -> Float64Array:
        return matvec(self._matrix, values, self._threads, out)

    def rmatvec(self, values: Float64Array, out: Float64Array) -> Float64Array:
        return rmatvec(self._matrix, values, out)

    def sum_columns(self) -> Float64Array:
        return self.rmatvec(np.ones(1), np.empty(self._matrix.n_columns))


class _InMemoryOperator(_StreamingOperator):
    """A `LinearOperator` that caches the transpose, so that `rmatvec` runs in parallel."""

    def __init__(
        self, matrix: CSRMatrix, get_transpose: Callable[[], CSRMatrix], threads: int
    ) -> None:
        super().__init__(matrix, threads)
        self._get_transpose = cache(get_transpose)

    def rmatvec(self, values: Float64Array, out: Float64Array) -> Float64Array:
        return matvec(self._get_transpose(), values, self._threads, out)

    def sum_columns(self) -> Float64Array:
        return self._matrix.column_sums.copy()


@lru_cache(16)
def _split_vector(length: int) -> Chunks:
    return split_evenly(length, cost=2)


@kernel
def _compute_residual(
    start: int,
    stop: int,
    base: Float64Array,
    scale: Float64Array,
    scaled_iterate: Float64Array,
    product: Float64Array,
    residual: Float32Array,
) -> tuple[float, float, float]:
    """Apply `Engine.compute_residual` to one chunk, and return its `IterationStats` fields."""
    total_change = largest_change = total = 0.0
    base_stride = np.uint64(len(base) > 1)
    scale_stride = np.uint64(len(scale) > 1)
    for node in range(np.uint64(start), np.uint64(stop)):
        value = product[node] + base[node * base_stride]
        node_scale = scale[node * scale_stride]
        difference = value - scaled_iterate[node] / node_scale if node_scale else 0.0
        product[node] = value
        residual[node] = difference
        total_change = total_change + abs(difference)
        largest_change = max(largest_change, abs(difference))
        total += value if node_scale else 0.0
    return total_change, largest_change, total
