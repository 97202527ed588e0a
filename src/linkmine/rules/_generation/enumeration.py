"""Rule generation: the splits of each itemset into two sides, with confidence-based pruning."""

from typing import NamedTuple

import numpy as np

from linkmine.rules._mining.itemset_hash_table import ItemsetHashTable, get_count, prefetch_slot
from linkmine.rules._mining.itemset_table import ItemsetTable, ResultLimitError
from linkmine.rules._mining.miner import Miner
from linkmine.rules.constraints import NOT_ANTECEDENT, NOT_CONSEQUENT, REQUIRED
from linkmine.runtime.arrays import ByteArray, IndexArray, Int64Array, UInt64Array
from linkmine.runtime.intrinsics import count_trailing_zeros, popcount
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import parallel_map, split_by_entries

MAX_RULE_LENGTH = 31  # the subsets of a longer itemset would not fit in the hash table

ITEMSET_ROW, CONSEQUENT_MASK, ANTECEDENT_COUNT, CONSEQUENT_COUNT = range(4)
"""The columns of a rule matrix. Bit ``i`` of a mask stands for item ``i`` of the itemset."""


class Criteria(NamedTuple):
    """The thresholds that a rule must meet."""

    min_confidence: float = 0.0
    min_lift: float = 0.0
    sign: int = 0
    """1 for a lift above 1, -1 for a lift below 1, 0 for any."""
    redundant: bool = True


class _RuleFilter(NamedTuple):
    """`Constraints` and `Criteria` in the form that kernels take."""

    flags: ByteArray
    required_count: int
    min_length: int
    max_antecedent: int
    max_consequent: int
    basket_count: int
    criteria: Criteria


class _Itemset(NamedTuple):
    """One itemset to split."""

    row: int
    length: int
    support: int
    set_hash: np.uint64
    keys: UInt64Array
    """The Zobrist key of each of its items."""
    forced_mask: int
    """The items that must be in the consequent."""
    free_mask: int
    """The items that may be on either side."""


def generate_rules(
    miner: Miner,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    criteria: Criteria,
    limit: int,
) -> IndexArray:
    """Return the rule matrix of ``itemsets``, which must be downward closed."""
    constraints = miner.constraints
    rule_filter = _RuleFilter(
        constraints.flags,
        len(constraints.required),
        constraints.min_length,
        constraints.max_antecedent,
        constraints.max_consequent,
        miner.baskets.n_baskets,
        criteria,
    )
    rule_counts: list[int] = []  # shared by the threads

    def generate_chunk(chunk: tuple[int, int]) -> list[IndexArray]:
        row, stop = chunk
        batches = []
        capacity = int(itemsets.indptr[stop] - itemsets.indptr[row]) + 1
        while row < stop:
            rules = np.empty((capacity, 4), np.uint32)
            row, rule_count = _fill_rules(row, stop, itemsets, hash_table, rule_filter, rules)
            batches.append(rules[:rule_count])
            rule_counts.append(rule_count)
            if sum(rule_counts) > limit or (row < stop and not rule_count and capacity > limit):
                raise ResultLimitError
            capacity *= 2
        return batches

    chunks = split_by_entries(itemsets.indptr, cost=64)
    results = parallel_map(generate_chunk, chunks, threads=miner.threads)
    batches = [batch for result in results for batch in result]
    return np.concatenate([np.empty((0, 4), np.uint32), *batches])


@kernel
def _fill_rules(
    start: int,
    stop: int,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    rule_filter: _RuleFilter,
    rules: IndexArray,
) -> tuple[int, int]:
    """Fill ``rules`` from as many itemsets as fit. Return the next row and the number of rules."""
    item_keys = np.empty(MAX_RULE_LENGTH + 1, np.uint64)
    stack = np.empty((len(item_keys) * len(item_keys), 5), np.int64)
    scratch = (item_keys, stack)
    return _split_itemsets(start, stop, itemsets, hash_table, rule_filter, scratch, rules)


@inlined
def _split_itemsets(
    start: int,
    stop: int,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    rule_filter: _RuleFilter,
    scratch: tuple[UInt64Array, Int64Array],
    rules: IndexArray,
) -> tuple[int, int]:
    """Run the loop of `_fill_rules`, without reference counting."""
    indptr, indices, counts = itemsets
    keys, hashes, slots = hash_table
    item_keys, stack = scratch
    flags = rule_filter.flags
    rule_count = 0
    for row in range(start, stop):
        ahead = min(row + 2, stop - 1)
        for entry in range(np.uint64(indptr[ahead]), np.uint64(indptr[ahead + 1])):
            prefetch_slot(slots, hashes[ahead] - keys[indices[entry]])
        length = indptr[row + 1] - indptr[row]
        forced = free = required_count = 0
        for position in range(length):
            item = indices[np.uint64(indptr[row] + position)]
            item_keys[position] = keys[item]
            required_count += flags[item] & REQUIRED
            forced |= (flags[item] & NOT_ANTECEDENT != 0) << position
            free |= (flags[item] & (NOT_ANTECEDENT | NOT_CONSEQUENT) == 0) << position
        if length >= rule_filter.min_length and required_count == rule_filter.required_count:
            itemset = _Itemset(row, length, counts[row], hashes[row], item_keys, forced, free)
            new_count = _split_itemset(itemset, slots, rule_filter, stack, rules, rule_count)
            if new_count < 0:
                return row, rule_count
            rule_count = new_count
    return stop, rule_count


@inlined
def _split_itemset(
    itemset: _Itemset,
    slots: UInt64Array,
    rule_filter: _RuleFilter,
    stack: Int64Array,
    rules: IndexArray,
    rule_count: int,
) -> int:
    """Append the rules X => Y of one itemset. Return the new count, or -1 if ``rules`` is full.

    Y grows depth first from the forced items. Confidence is anti-monotone in Y, so an item that
    fails is not tried in any descendant. A frame of ``stack`` holds the mask of Y, its size, the
    support count of X, the mask of candidate items, and the hash of Y.
    """
    row, length, count, set_hash, keys, y_mask, candidates = itemset
    criteria = rule_filter.criteria
    y_size = popcount(y_mask)
    y_hash = _hash_subset(y_mask, keys)
    max_y_size = min(rule_filter.max_consequent, length - 1)
    x_count = get_count(slots, set_hash - y_hash) if y_size else 0
    if y_size > max_y_size or (y_size and not _is_confident(count, x_count, criteria)):
        return rule_count
    stack_size = 0
    while True:
        if x_count and length - y_size <= rule_filter.max_antecedent:
            y_count = get_count(slots, y_hash)
            x_mask = ((1 << length) - 1) ^ y_mask
            if _has_lift(count, x_count, y_count, rule_filter.basket_count, criteria) and (
                criteria.redundant
                or not _is_redundant(x_mask, y_hash, count, x_count, keys, slots, criteria)
            ):
                if rule_count == len(rules):
                    return -1
                rule = rules[np.uint64(rule_count)]
                rule[ITEMSET_ROW] = row
                rule[CONSEQUENT_MASK] = y_mask
                rule[ANTECEDENT_COUNT] = x_count
                rule[CONSEQUENT_COUNT] = y_count
                rule_count += 1
        confident_mask = 0
        while candidates and y_size < max_y_size:
            position = count_trailing_zeros(np.uint64(candidates))
            child_hash = y_hash + keys[np.uint64(position)]
            frame = stack[np.uint64(stack_size)]
            x_count = get_count(slots, set_hash - child_hash)
            frame[0] = y_mask | 1 << position
            frame[1] = y_size + 1
            frame[2] = x_count
            frame[3] = confident_mask
            frame[4] = np.int64(child_hash)
            is_confident = _is_confident(count, x_count, criteria)  # a branch would mispredict
            stack_size += is_confident
            confident_mask |= is_confident << position
            candidates &= candidates - 1
        if stack_size == 0:
            return rule_count
        stack_size -= 1
        frame = stack[np.uint64(stack_size)]
        y_mask = frame[0]
        y_size = frame[1]
        x_count = frame[2]
        candidates = frame[3]
        y_hash = np.uint64(frame[4])


@inlined
def _is_confident(count: int, x_count: int, criteria: Criteria) -> bool:
    """Test confidence by dividing counts: 3 / 4 reaches 0.75, where 0.3 / 0.4 does not."""
    return count / max(x_count, 1) >= criteria.min_confidence


@inlined
def _has_lift(
    count: int, x_count: int, y_count: int, basket_count: int, criteria: Criteria
) -> bool:
    """Return whether the lift meets ``criteria.sign`` and ``criteria.min_lift``."""
    observed = count * basket_count
    expected = x_count * y_count
    if criteria.sign and criteria.sign * (observed - expected) <= 0:
        return False
    return criteria.min_lift == 0 or observed / expected >= criteria.min_lift


@inlined
def _is_redundant(
    x_mask: int,
    y_hash: np.uint64,
    count: int,
    x_count: int,
    keys: UInt64Array,
    slots: UInt64Array,
    criteria: Criteria,
) -> bool:
    """Return whether a proper subset of X has as high a confidence; as low, for negative rules."""
    subset = (x_mask - 1) & x_mask  # this step enumerates every proper submask
    while subset:
        subset_hash = _hash_subset(subset, keys)
        joint_count = get_count(slots, subset_hash + y_hash)
        margin = joint_count * x_count - count * get_count(slots, subset_hash)
        if (margin <= 0) if criteria.sign < 0 else (margin >= 0):
            return True
        subset = (subset - 1) & x_mask
    return False


@inlined
def _hash_subset(mask: int, keys: UInt64Array) -> np.uint64:
    """Sum the Zobrist keys that ``mask`` selects."""
    set_hash = np.uint64(0)
    while mask:
        set_hash += keys[count_trailing_zeros(np.uint64(mask))]
        mask &= mask - 1
    return set_hash
