"""The Dask engine. Workers hold the matrix partitions, and the calling process holds the vectors.

Partitions are the results of loader tasks, so Dask recomputes them if a worker dies. Data that is
scattered for one step is lost with its worker, and that step is retried.
"""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import KilledWorker, wait

from linkmine.linalg.spmv import matvec, rmatvec
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError, LinkmineError
from linkmine.runtime.parallel import split_by_size
from linkmine.scale.engine import DiskEngine, LinearOperator, Runner
from linkmine.scale.partitions import PartitionTransform, RowPartition, partition_rows
from linkmine.sparse.csr import CSRMatrix

_MAX_ATTEMPTS = 4
_WORKER_TIMEOUT = 20
_ADAPTIVE_WORKER_TIMEOUT = 600  # a job queue or a cloud takes minutes to start one
_TASKS_PER_THREAD = 2
# An expression, because a linkmine function cannot be unpickled where linkmine is missing.
_VERSION_EXPRESSION = (
    'str(__import__("importlib.util").util.find_spec("linkmine")'
    ' and __import__("linkmine").__version__)'
)


class ClusterError(LinkmineError, OSError):
    """The Dask cluster failed repeatedly, or has no workers."""


class DaskEngine(DiskEngine):
    """Runs on a Dask cluster. `total_threads` is the total thread count of its workers."""

    name = "dask"

    def __init__(self, client: Any, threads: int | None) -> None:
        super().__init__(threads)
        self._client = client
        is_adaptive = getattr(client.cluster, "_adaptive", None) is not None
        self._worker_timeout = _ADAPTIVE_WORKER_TIMEOUT if is_adaptive else _WORKER_TIMEOUT
        self._wait_for_workers()
        self.total_threads = max(sum(client.nthreads().values()), 1)
        versions = client.run(eval, _VERSION_EXPRESSION, {}, on_error="ignore").values()
        if other_versions := set(versions) - {local_version := version("linkmine")}:
            raise InputError(
                f"every worker needs linkmine {local_version}, and one has {other_versions.pop()}"
            )

    def create_operator(
        self, matrix: CSRMatrix, get_transpose: Callable[[], CSRMatrix]
    ) -> LinearOperator:
        return self.create_shards(matrix)

    def create_shards(
        self, matrix: CSRMatrix, recode: PartitionTransform | None = None
    ) -> DaskShardedMatrix:
        """Partition the rows among the workers, which apply ``recode`` after loading them."""
        return DaskShardedMatrix(self, partition_rows(matrix, self.total_threads, recode))

    def create_runner(self, task: Callable[[Any], Any]) -> Runner:
        future = self.submit_loader(_Opaque(task))

        def run_items(items: Sequence[Any]) -> list[Any]:
            batch_size = -(-len(items) // (_TASKS_PER_THREAD * self.total_threads)) or 1
            bounds = split_by_size(len(items), batch_size)
            calls = [(future, _Opaque(items[start:stop])) for start, stop in bounds]
            results = self.run_step(_run_batch, calls)
            return list(chain.from_iterable(results))

        return run_items

    def submit_loader(self, loader: RowPartition | _Opaque) -> Any:
        """Return a future for the partition, or the wrapped value, that ``loader`` provides."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(_run_loader, _Opaque(loader), key=f"linkmine-{uuid4()}")

    def run_step(
        self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], shared: Any = None
    ) -> list[Any]:
        """Call ``function`` with each tuple in ``calls``, and retry if a worker fails.

        ``shared`` is broadcast once to each worker, and appended to the arguments.
        """
        for _ in range(_MAX_ATTEMPTS):
            try:
                return self._try_step(function, calls, shared)
            except (CancelledError, KilledWorker, OSError) as error:
                if isinstance(error, LinkmineError):
                    raise
                last_error = error
                self._wait_for_workers()
        raise ClusterError(f"the cluster failed {_MAX_ATTEMPTS} times at one step: {last_error!r}")

    def _try_step(
        self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], shared: Any
    ) -> list[Any]:
        client = self._client
        scatter = partial(client.scatter, direct=True, hash=False, timeout=_WORKER_TIMEOUT)
        broadcast = [] if shared is None else scatter([shared], broadcast=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [client.submit(function, *call, *broadcast, pure=False) for call in calls]
        try:
            while not self._are_done(futures):
                self._wait_for_workers()
            return client.gather(futures, direct=True)  # type: ignore[no-any-return]
        finally:
            # The traceback of a timeout would otherwise keep the futures and their data alive.
            for future in [*futures, *broadcast]:
                future.release()

    def _are_done(self, futures: list[Any]) -> bool:
        with suppress(TimeoutError), self._client.as_current():
            wait(futures, timeout=1)
            return True
        return False

    def _wait_for_workers(self) -> None:
        if self._client.status != "running":
            raise ClusterError("the connection to the Dask scheduler was lost")
        if self._client.nthreads():
            return
        # An adaptive cluster starts a worker only for a pending task.
        probe = self._client.submit(int, pure=False)
        try:
            probe.result(self._worker_timeout)
        except TimeoutError:
            raise ClusterError(
                f"the Dask cluster has had no worker for {self._worker_timeout} s"
            ) from None
        finally:
            probe.release()


class DaskShardedMatrix:
    """A sparse matrix with one row partition for each worker thread."""

    def __init__(self, engine: DaskEngine, partitions: list[RowPartition]) -> None:
        self._engine = engine
        self._n_columns = partitions[0].n_columns
        self._row_slices = [slice(partition.start, partition.stop) for partition in partitions]
        self._futures = [engine.submit_loader(partition) for partition in partitions]

    def map_rows(
        self, function: Callable[..., Any], shared: Any, out: Any, initial: Any = None
    ) -> None:
        """Set each partition's rows of ``out`` to ``function(partition, [initial,] shared)``."""
        calls = [
            (future,) if initial is None else (future, initial[rows])
            for future, rows in zip(self._futures, self._row_slices, strict=True)
        ]
        parts = self._engine.run_step(function, calls, shared)
        for rows, part in zip(self._row_slices, parts, strict=True):
            out[rows] = part

    def matvec(self, values: Float64Array, out: Float64Array) -> None:
        self.map_rows(_matvec_partition, values, out)

    def rmatvec(self, values: Float64Array, out: Float64Array) -> Float64Array:
        value_parts = (values if len(values) == 1 else values[rows] for rows in self._row_slices)
        calls = list(zip(self._futures, value_parts, strict=True))
        parts = self._engine.run_step(_rmatvec_partition, calls)
        out.fill(0)
        while parts:
            out += parts.pop()
        return out

    def sum_columns(self) -> Float64Array:
        return self.rmatvec(np.ones(1), np.empty(self._n_columns))


class _Opaque:
    """Hides a value from Dask, which would traverse lists and dataclasses to look for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_loader(wrapper: _Opaque) -> Any:
    loader = wrapper.value
    return loader.load() if isinstance(loader, RowPartition) else loader


def _run_batch(task: _Opaque, items: _Opaque) -> list[Any]:
    return [task.value(item) for item in items.value]


def _matvec_partition(partition: CSRMatrix, values: Float64Array) -> Float64Array:
    return matvec(partition, np.require(values, requirements=["A", "W"]), 1)


def _rmatvec_partition(partition: CSRMatrix, values: Float64Array) -> Float64Array:
    out = np.empty(partition.n_columns)
    return rmatvec(partition, np.require(values, requirements=["A", "W"]), out)
