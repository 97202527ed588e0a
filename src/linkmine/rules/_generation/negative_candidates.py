"""Candidate itemsets for negative rules, whose support may be as low as 0."""

from dataclasses import replace

import numpy as np

from linkmine.data.baskets import BasketSource
from linkmine.data.ids.encoder import encode_ids
from linkmine.rules._mining.counting import count_level, find_distinct_sets
from linkmine.rules._mining.itemset_table import ItemsetTable, ResultLimitError
from linkmine.rules._mining.miner import Miner
from linkmine.rules.constraints import REQUIRED
from linkmine.runtime.arrays import IndexArray


def find_negative_candidates(miner: Miner, min_count: int) -> ItemsetTable:
    """Return the frequent itemsets, and their one-item extensions with a high expected count.

    A rule's deficit cannot exceed its expected count under independence. So the result has the
    itemset, and all subsets, of every rule with a deficit of more than ``min_count - 1`` baskets.
    """
    baskets, constraints = miner.baskets, miner.constraints
    flags = np.where(constraints.flags & REQUIRED, 0, constraints.flags).astype(np.uint8)
    relaxed = replace(constraints, max_length=max(constraints.max_length - 1, 1), flags=flags)
    frequent = replace(miner, constraints=relaxed).mine_with_subsets(min_count)
    singletons, singleton_counts = frequent.get_level(1)
    order = np.argsort(-singleton_counts, kind="stable")
    items, item_counts = singletons[order, 0], singleton_counts[order]
    attributes = _encode_attributes(baskets)
    levels, budget = [(singletons, singleton_counts)], miner.limit - frequent.row_count
    max_length = min(int(frequent.lengths.max(initial=0)), constraints.max_length - 1)
    for length in range(1, max_length + 1):
        sets, counts = frequent.get_level(length)
        # Each itemset is extended by this many of the most frequent items.
        fanouts = np.searchsorted(-item_counts, -((min_count - 1) * baskets.n_baskets // counts))
        budget -= int(fanouts.sum())
        if budget < 0:
            raise ResultLimitError
        rows = np.repeat(np.arange(len(sets)), fanouts)
        added = items[np.arange(len(rows)) - (np.cumsum(fanouts) - fanouts)[rows]]
        extended = np.sort(np.column_stack([sets[rows], added]), axis=1)
        groups = np.sort(attributes[extended], axis=1)
        extended = extended[(groups[:, 1:] != groups[:, :-1]).all(axis=1)]
        extended = find_distinct_sets(np.concatenate([extended, frequent.get_level(length + 1)[0]]))
        levels.append((extended, count_level(baskets, extended, miner.threads)))
    return ItemsetTable.from_levels(levels)


def _encode_attributes(baskets: BasketSource) -> IndexArray:
    """Return each item's attribute code. Values of one attribute are trivially exclusive."""
    if baskets.layout != "attributes":
        return np.arange(baskets.n_items, dtype=np.uint32)
    return encode_ids(baskets.items.str.split("=").list.first())[1][0]
