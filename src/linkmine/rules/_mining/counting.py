"""Support counting for known itemsets, by bitset intersection over blocks of baskets."""

from typing import NamedTuple

import numpy as np

from linkmine.data.baskets import BasketSource
from linkmine.runtime.arrays import IndexArray, Int64Array, OffsetArray, UInt64Array, as_readonly
from linkmine.runtime.intrinsics import INTERSECT_LANES, intersect_bitsets
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.progress import Progress

_MAX_WORDS_PER_BLOCK = 1 << 21
_MAX_WORDS_PER_ITEM = 512


class _Candidates(NamedTuple):
    """Itemsets in CSR form, whose ``indices`` are rows of the bitset matrix."""

    indptr: OffsetArray
    indices: IndexArray
    max_length: int


def count_itemsets(
    baskets: BasketSource, indptr: OffsetArray, indices: IndexArray, threads: int | None
) -> Int64Array:
    """Return the support count of each CSR row. Adjacent rows reuse their common prefix."""
    counts = np.zeros(len(indptr) - 1, np.int64)
    is_used = np.zeros(baskets.n_items, np.bool_)
    is_used[indices] = True
    slots = (np.cumsum(is_used) * is_used).astype(np.uint32)  # unused items all map to slot 0
    slot_count = int(is_used.sum()) + 1
    word_count = min(
        _MAX_WORDS_PER_BLOCK // slot_count, _MAX_WORDS_PER_ITEM, baskets.n_baskets // 64
    )
    shifts = np.zeros((word_count // INTERSECT_LANES + 1) * INTERSECT_LANES, np.uint64)
    max_length = int(np.diff(indptr).max(initial=0))
    candidates = _Candidates(as_readonly(indptr), slots[indices], max_length)
    chunks = split_evenly(len(counts), cost=4 + len(shifts) // 4)
    done_count = 0
    with Progress("Counting") as progress:
        for block in baskets.iter_blocks() if len(counts) else ():
            for start in range(0, block.n_rows, 64 * len(shifts)):
                stop = min(start + 64 * len(shifts), block.n_rows)
                bitsets = np.zeros((slot_count, len(shifts)), np.uint64)
                _fill_bitsets(block.indptr[start : stop + 1], block.indices, slots, bitsets)
                arguments = (candidates, bitsets, shifts, counts)
                run_chunks(_count_in_block, chunks, *arguments, threads=threads)
                done_count += stop - start
                progress.update(done_count / baskets.n_baskets)
    return counts


def count_level(baskets: BasketSource, sets: IndexArray, threads: int | None) -> Int64Array:
    """Return the support count of each row of the matrix ``sets``."""
    return count_itemsets(baskets, np.arange(len(sets) + 1) * sets.shape[1], sets.ravel(), threads)


def find_distinct_sets(sets: IndexArray) -> IndexArray:
    """Sort the rows, so that adjacent sets share a prefix, and drop duplicates."""
    sets = sets[np.lexsort(sets.T[::-1])]
    is_new = np.ones(len(sets), np.bool_)
    is_new[1:] = (sets[1:] != sets[:-1]).any(axis=1)
    return sets[is_new]


@kernel
def _fill_bitsets(
    indptr: OffsetArray, indices: IndexArray, slots: IndexArray, bitsets: UInt64Array
) -> None:
    """Set bit ``row`` of ``bitsets[slots[item]]`` for each item of each basket."""
    for row in range(len(indptr) - 1):
        for item in indices[indptr[row] : indptr[row + 1]]:
            bitsets[slots[item], row >> 6] |= np.uint64(1) << np.uint64(row & 63)


@kernel
def _count_in_block(
    start: int,
    stop: int,
    candidates: _Candidates,
    bitsets: UInt64Array,
    shifts: UInt64Array,
    counts: Int64Array,
) -> None:
    """Add each candidate's support in one block of baskets to ``counts``."""
    indptr, indices, max_length = candidates
    # Row d is the intersection of the first d items of the previous candidate.
    prefixes = np.full((max_length + 1, len(shifts)), ~np.uint64(0))
    for row in range(start, stop):
        first = indptr[row]
        length = indptr[row + 1] - first
        shared = 0
        if row > start:
            previous = indptr[row - 1]
            max_shared = min(length - 1, first - previous)
            while shared < max_shared and indices[first + shared] == indices[previous + shared]:
                shared += 1
        count = 0
        for depth in range(shared, length):
            slot = indices[first + depth]
            count = intersect_bitsets(prefixes, depth, bitsets, slot, prefixes, depth + 1, shifts)
        counts[row] += count
