"""Adaptive batching of samples whose cost is unknown until some have been drawn."""

from collections.abc import Callable
from itertools import pairwise
from math import inf
from typing import Protocol

from linkmine.runtime.parallel import Chunks

_WORK_PER_CHUNK = 1 << 20  # a unit of work is one node or live edge, a few nanoseconds
_MAX_CHUNKS_PER_BATCH = 32
_MIN_PARALLEL_WORK = 20_000


class HasWork(Protocol):
    """The result of one chunk of samples."""

    @property
    def work(self) -> int: ...


class BatchScheduler:
    """Draws numbered samples in batches, with chunks sized by the mean work per sample so far.

    Work is counted, not timed, so the chunks are the same on every run and for any thread count.
    """

    def __init__(self) -> None:
        self.sample_count = self.work = 0

    def draw_batch[Chunk: HasWork](
        self, draw: Callable[[Chunks], list[Chunk]], max_samples: int, work_budget: float = inf
    ) -> list[Chunk]:
        """Draw up to ``max_samples`` in total, adding at most about ``work_budget`` to `work`."""
        start = self.sample_count
        work_per_sample = max(self.work / max(start, 1), 1)
        max_size = int(min(work_budget, _MAX_CHUNKS_PER_BATCH * _WORK_PER_CHUNK) / work_per_sample)
        size = min(max_samples - start, 16 * start + 2, max(max_size, 2))
        work = int(size * work_per_sample)
        is_serial = start > 0 and work < _MIN_PARALLEL_WORK
        chunk_count = 1 if is_serial else min(2 + 2 * (work // _WORK_PER_CHUNK), size)
        bounds = [start + size * index // chunk_count for index in range(chunk_count + 1)]
        chunks = draw(list(pairwise(bounds)))
        self.sample_count += size
        self.work += sum(chunk.work for chunk in chunks)
        return chunks
