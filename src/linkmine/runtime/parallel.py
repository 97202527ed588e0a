"""Deterministic data parallelism: chunk boundaries depend only on the data.

Results are returned in chunk order, so a reduction over them is bit-identical for any thread count.
The calling thread processes chunks too, and handles Ctrl-C between them.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from linkmine.runtime.arrays import OffsetArray
from linkmine.runtime.progress import Progress
from linkmine.runtime.thread_pool import Task
from linkmine.runtime.validation import check_int

type Chunks = Sequence[tuple[int, int]]

MAX_THREADS = 256
# Work is in approximate nanoseconds. The bounds amortise dispatch and keep Ctrl-C responsive.
_MIN_WORK_PER_CHUNK = 1 << 18
_MAX_WORK_PER_CHUNK = 1 << 23
_TARGET_CHUNK_COUNT = 64
_MIN_INTERRUPTIBLE_ENTRIES = 1 << 15  # searching a path graph of this size can take a second


def resolve_thread_count(threads: int | None) -> int:
    """Validate a ``threads`` argument. None means every core that this process may use."""
    if threads is None:
        return min(os.process_cpu_count() or 1, MAX_THREADS)
    return check_int("threads", threads, 1, MAX_THREADS)


def split_evenly(length: int, cost: int = 1) -> Chunks:
    """Split ``range(length)`` into equal chunks. ``cost`` is the work per element."""
    chunk_count = _choose_chunk_count(length * cost)
    return list(pairwise(length * chunk // chunk_count for chunk in range(chunk_count + 1)))


def split_by_size(length: int, size: int) -> Chunks:
    """Split ``range(length)`` into chunks of ``size``. The last may be shorter."""
    return list(pairwise([*range(0, length, size), length]))


def split_by_entries(indptr: OffsetArray, cost: int = 1) -> Chunks:
    """Split CSR rows into chunks of equal entry count. ``cost`` is the work per entry."""
    row_count, entry_count = len(indptr) - 1, int(indptr[-1])
    chunk_count = _choose_chunk_count((entry_count + row_count) * cost)
    if chunk_count == 1:
        return [(0, row_count)]
    boundaries = np.searchsorted(indptr, np.arange(1, chunk_count) * entry_count // chunk_count)
    return list(pairwise(sorted({0, *boundaries.tolist(), row_count})))


def _choose_chunk_count(work: int) -> int:
    max_count = min(max(work // _MIN_WORK_PER_CHUNK, 1), _TARGET_CHUNK_COUNT)
    power_of_two = 1 << (max_count.bit_length() - 1)  # divides evenly among common core counts
    return max(power_of_two, work // _MAX_WORK_PER_CHUNK)


def run_chunks[*Arguments, Outcome](
    kernel: Callable[[int, int, *Arguments], Outcome],
    chunks: Chunks,
    *arguments: *Arguments,
    threads: int | None,
) -> list[Outcome]:
    """Call ``kernel(start, stop, *arguments)`` for each chunk."""
    if len(chunks) == 1:  # fast path: call overhead dominates on small inputs
        return [kernel(*chunks[0], *arguments)]
    return parallel_map(lambda chunk: kernel(*chunk, *arguments), chunks, threads=threads)


def iter_with_progress[Outcome](
    run_batch: Callable[[Chunks], Iterable[Outcome]], chunks: Chunks, batch_size: int, task: str
) -> Iterator[Outcome]:
    """Yield the outcome of each chunk, and report progress after every ``batch_size`` chunks."""
    with Progress(task) as progress:
        for start, stop in split_by_size(len(chunks), batch_size):
            yield from run_batch(chunks[start:stop])
            progress.update(stop / len(chunks))


def parallel_map[Item, Outcome](
    task: Callable[[Item], Outcome], items: Sequence[Item], *, threads: int | None
) -> list[Outcome]:
    """Map a task that releases the GIL over items, keeping their order."""
    if len(items) == 1:
        return [task(items[0])]
    results: list[Any] = [None] * len(items)
    unclaimed = iter(range(len(items)))

    def process_items() -> None:
        try:
            for index in unclaimed:
                results[index] = task(items[index])
        finally:
            for _ in unclaimed:  # after an error or Ctrl-C, drain the queue to stop the workers
                pass

    thread_count = min(resolve_thread_count(threads), len(items))
    workers = [Task(process_items) for _ in range(thread_count - 1)]
    try:
        process_items()
    finally:
        started = [worker for worker in workers if not worker.cancel()]
    for worker in started:
        worker.get_result()
    return results


def run_with_polling[Outcome](work: Callable[[], Outcome], poll: Callable[[], None]) -> Outcome:
    """Run ``work`` on another thread, so that long kernels do not delay Ctrl-C.

    ``poll`` is called periodically. After an interruption the caller must signal the kernels to
    stop.
    """
    task = Task(work)
    task.wait(poll)
    return task.get_result()


def run_interruptible[Outcome](
    task: Callable[..., Outcome], *arguments: object, n_entries: int
) -> Outcome:
    """Call a ``task`` that cannot be split into chunks.

    If ``n_entries`` is large it runs on another thread, where it continues after Ctrl-C.
    """
    if n_entries < _MIN_INTERRUPTIBLE_ENTRIES:
        return task(*arguments)
    return run_with_polling(partial(task, *arguments), lambda: None)


def read_ahead[Item](items: Iterator[Item], *, threads: int | None) -> Iterator[Item]:
    """Yield ``items`` while another thread prefetches the next. An item of None ends the stream."""
    if resolve_thread_count(threads) == 1:
        yield from items
        return
    item = next(items, None)
    while item is not None:
        next_item = Task(partial(next, items, None))
        try:
            yield item
        except GeneratorExit:
            next_item.wait()  # the caller is about to close the file that it reads
            raise
        item = next_item.get_result()
