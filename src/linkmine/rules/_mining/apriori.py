"""Apriori (Agrawal and Srikant, VLDB 1994): level-wise mining, with one pass for each length.

Only the itemsets and one block of baskets are in memory at a time.
"""

import numpy as np

from linkmine.data.baskets import BasketSource
from linkmine.rules._mining.counting import count_level
from linkmine.rules._mining.itemset_hash_table import ItemsetHashTable, build_hash_table, find_row
from linkmine.rules._mining.itemset_table import (
    CLOSED,
    FREQUENT,
    ItemsetTable,
    Level,
    Query,
    ResultLimitError,
    grow_buffer,
)
from linkmine.runtime.arrays import BoolArray, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.progress import Progress

_MAX_PAIR_COUNTERS = 1 << 25


def run_apriori(
    baskets: BasketSource, is_allowed: BoolArray, query: Query, threads: int | None
) -> ItemsetTable:
    """Mine the itemsets of ``query`` over the allowed items, ignoring ``query.min_length``."""
    # Deciding whether an itemset is closed or maximal takes the next level.
    max_length = query.max_length if query.kind == FREQUENT else query.max_length + 1
    items = np.flatnonzero(is_allowed & (baskets.item_counts >= query.min_count)).astype(np.uint32)
    levels = [(items[:, None], baskets.item_counts[items])]
    while len(levels) < max_length and len(levels[-1][0]) > len(levels):
        budget = query.limit - sum(len(sets) for sets, _ in levels)
        if len(levels) == 1:
            levels.append(_find_frequent_pairs(baskets, items, query.min_count, budget))
            continue
        candidates = _generate_candidates(levels[-1], baskets.n_items, budget)
        counts = count_level(baskets, candidates, threads)
        is_frequent = counts >= query.min_count
        levels.append((candidates[is_frequent], counts[is_frequent]))
    itemsets = ItemsetTable.from_levels(levels)
    if itemsets.row_count > query.limit:
        raise ResultLimitError
    if query.kind == FREQUENT:
        return itemsets
    mask = itemsets.lengths <= query.max_length
    hash_table = build_hash_table(itemsets, baskets.n_items)
    chunks = split_evenly(itemsets.row_count, cost=50)
    run_chunks(_drop_subsumed, chunks, itemsets, hash_table, query.kind == CLOSED, mask, threads=1)
    return itemsets.select_rows(mask)


def _find_frequent_pairs(
    baskets: BasketSource, items: IndexArray, min_count: int, budget: int
) -> Level:
    """Count all pairs of ``items`` in a triangular matrix, one band of rows in each pass."""
    positions = np.full(baskets.n_items, -1)
    positions[items] = np.arange(len(items))
    pairs, counts, start = [], [], 0
    with Progress("Counting pairs") as progress:
        while start < len(items):
            width = len(items) - start
            band = np.zeros((min(max(_MAX_PAIR_COUNTERS // width, 1), width), width), np.uint32)
            for block in baskets.iter_blocks():
                arguments = (block.indptr, block.indices, positions - start, band)
                run_chunks(_count_pairs, block.chunks, *arguments, threads=1)
                progress.update(start / len(items))
            frequent = np.argwhere(band >= min_count)
            budget -= len(frequent)
            if budget < 0:
                raise ResultLimitError
            pairs.append(items[start + frequent])
            counts.append(band[frequent[:, 0], frequent[:, 1]].astype(np.int64))
            start += len(band)
    return np.concatenate(pairs), np.concatenate(counts)


@kernel
def _count_pairs(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    positions: Int64Array,
    band: IndexArray,
) -> None:
    """Add each basket's pairs to ``band``, skipping the items with a negative position."""
    basket = np.empty(band.shape[1], np.uint32)
    for row in range(start, stop):
        length = 0
        for item in indices[indptr[row] : indptr[row + 1]]:
            if positions[item] >= 0:
                basket[length] = positions[item]
                length += 1
        for i in range(length):
            if basket[i] >= len(band):
                break
            for j in range(i + 1, length):
                band[basket[i], basket[j]] += 1


def _generate_candidates(level: Level, item_count: int, budget: int) -> IndexArray:
    """Return the candidates of the next level, in lexicographic order."""
    sets = np.ascontiguousarray(level[0])
    hash_table = build_hash_table(ItemsetTable.from_levels([level]), item_count)
    chunks = []
    for start, stop in split_evenly(len(sets), cost=2000):
        chunks.append(_join_and_prune(start, stop, sets, hash_table, budget).reshape(-1, 2))
        budget -= len(chunks[-1])
        if budget < 0:
            raise ResultLimitError
    rows, items = np.concatenate(chunks).T
    return np.column_stack([sets[rows], items])


@kernel
def _join_and_prune(
    start: int, stop: int, sets: IndexArray, hash_table: ItemsetHashTable, budget: int
) -> IndexArray:
    """Join itemsets that differ in their last item, and prune joins with an infrequent subset.

    Returns flattened (row, added item) pairs. A hash collision only adds a candidate to count.
    """
    keys, hashes, slots = hash_table
    candidates = np.empty(64, np.uint32)
    size = 0
    last = sets.shape[1] - 1
    for row in range(start, stop):
        prefix_hash = hashes[row] - keys[sets[row, last]]
        for other in range(row + 1, len(sets)):
            item = sets[other, last]
            if hashes[other] - keys[item] != prefix_hash or item <= sets[row, last]:
                break
            if size > 2 * budget:
                break
            for omitted in range(last):
                if find_row(slots, hashes[row] + keys[item] - keys[sets[row, omitted]]) < 0:
                    break
            else:
                if size + 2 > len(candidates):
                    candidates = grow_buffer(candidates, size, 2)
                candidates[size] = row
                candidates[size + 1] = item
                size += 2
    return candidates[:size]


@kernel
def _drop_subsumed(
    start: int,
    stop: int,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    closed: bool,
    mask: BoolArray,
) -> None:
    """Clear ``mask`` for each row's immediate subsets; if ``closed``, only those of equal count."""
    indptr, indices, counts = itemsets
    keys, hashes, slots = hash_table
    for row in range(start, stop):
        if indptr[row + 1] - indptr[row] > 1:
            for item in indices[indptr[row] : indptr[row + 1]]:
                subset = find_row(slots, hashes[row] - keys[item])
                mask[subset] &= closed and counts[subset] != counts[row]
