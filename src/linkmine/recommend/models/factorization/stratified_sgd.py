"""Stratified SGD, which is parallel and deterministic (Gemulla and others, KDD 2011).

Users and items are each partitioned into groups, which divides the matrix into a grid of blocks.
A stratum is a set of blocks that share no row and no column. They update disjoint vectors, so they
run concurrently without locks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

from linkmine.linalg.spgemm import get_weight
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import parallel_map
from linkmine.runtime.random import draw_stream_key, random_below
from linkmine.sparse.csr import CSRMatrix

_MIN_ENTRIES_PER_BLOCK = 1 << 14
_MIN_ITEMS_PER_GROUP = 32
_MAX_GROUPS = 64


@dataclass(frozen=True)
class Block:
    """One block: its shuffled entries, and the items of its column group.

    A row of ``entries`` is the user, the item and the bits of the float32 value.
    """

    entries: IndexArray
    items: IndexArray


class _UserRange(NamedTuple):
    """One row of the grid, and the random stream that shuffles it."""

    start: int
    stop: int
    key: np.uint64


class BlockGrid:
    """A matrix partitioned into a square grid of blocks, with random item groups."""

    def __init__(self, matrix: CSRMatrix, rng: np.random.Generator, threads: int) -> None:
        max_group_count = min(
            isqrt(matrix.n_entries // _MIN_ENTRIES_PER_BLOCK),
            matrix.n_columns // _MIN_ITEMS_PER_GROUP,
            _MAX_GROUPS,
        )
        self._group_count = group_count = 1 << max(max_group_count.bit_length() - 1, 0)
        self._rng, self._threads = rng, threads
        # Stratify the random assignment by popularity, so that the blocks have similar sizes.
        by_popularity = np.argsort(-matrix.unweighted().column_sums, kind="stable")
        assignments = rng.permuted(
            np.tile(np.arange(group_count), (matrix.n_columns // group_count + 1, 1)), axis=1
        )
        item_groups = np.empty(matrix.n_columns, np.uint32)
        item_groups[by_popularity] = assignments.ravel()[: matrix.n_columns]
        group_items = [
            np.flatnonzero(item_groups == group).astype(np.uint32) for group in range(group_count)
        ]
        boundaries = np.searchsorted(
            matrix.indptr, np.arange(group_count + 1) * matrix.n_entries // group_count
        )
        user_ranges = [
            _UserRange(start, stop, draw_stream_key(rng))
            for start, stop in pairwise(boundaries.tolist())
        ]

        def build_blocks(users: _UserRange) -> list[Block]:
            entries, bounds = _partition_entries(
                users, matrix.indptr, matrix.indices, matrix.weights, item_groups, group_count
            )
            return list(map(Block, np.split(entries, bounds[1:-1]), group_items, strict=True))

        self._blocks = parallel_map(build_blocks, user_ranges, threads=threads)

    def run_epoch(self, update_block: Callable[[Block, np.uint64], float]) -> float:
        """Run one epoch, with the strata in random order, and return the sum of the losses.

        ``update_block`` gets each block and a random stream key, and returns the block's loss.
        """
        total_loss = 0.0
        columns = self._rng.permutation(self._group_count)
        for shift in self._rng.permutation(self._group_count):
            keys = self._rng.integers(2**64, size=self._group_count, dtype=np.uint64)
            stratum = [row[columns[index - shift]] for index, row in enumerate(self._blocks)]
            tasks = list(zip(stratum, keys, strict=True))
            total_loss += sum(
                parallel_map(lambda task: update_block(*task), tasks, threads=self._threads)
            )
        return total_loss


@kernel
def _partition_entries(
    users: _UserRange,
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array | None,
    item_groups: IndexArray,
    group_count: int,
) -> tuple[IndexArray, Int64Array]:
    """Counting-sort the entries of ``users`` by item group. Also return the groups' bounds.

    Each group is shuffled as it is filled, by the inside-out Fisher-Yates algorithm.
    """
    start, stop, key = users
    bounds = np.zeros(group_count + 1, np.int64)
    for item in indices[indptr[start] : indptr[stop]]:
        bounds[item_groups[item] + 1] += 1
    for group in range(group_count):
        bounds[group + 1] += bounds[group]
    entries = np.empty((bounds[-1], 3), np.uint32)
    sizes = np.zeros(group_count, np.uint64)
    for user in range(start, stop):
        for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            group = item_groups[indices[entry]]
            last = np.uint64(bounds[group]) + sizes[group]
            sizes[group] += np.uint64(1)
            index = np.uint64(bounds[group]) + random_below(key, entry, sizes[group])
            for field in range(3):
                entries[last, field] = entries[index, field]
            entries[index, 0] = user
            entries[index, 1] = indices[entry]
            entries[index, 2] = np.float32(get_weight(weights, entry)).view(np.uint32)
    return entries, bounds
