"""Branch and bound for top-k rules with one consequent item, after OPUS (Webb, JAIR 1995).

It enumerates antecedents, and keeps only the itemsets whose rule could enter the top k. So it
reaches the low counts at which large baskets, or dense data, give too many frequent itemsets.
The cover of an antecedent is its tid-list.
"""

from bisect import bisect_left
from itertools import product
from math import comb, inf
from typing import NamedTuple

import numpy as np

from linkmine.data.baskets import Baskets
from linkmine.rules._generation.enumeration import MAX_RULE_LENGTH, Criteria
from linkmine.rules._generation.fisher import compute_bonferroni_factors, compute_p_value
from linkmine.rules._generation.table import METRICS
from linkmine.rules._mining.counting import count_level, find_distinct_sets
from linkmine.rules._mining.itemset_table import ItemsetTable, ResultLimitError, grow_buffer
from linkmine.rules._mining.miner import Miner
from linkmine.rules.constraints import NOT_ANTECEDENT, NOT_CONSEQUENT, REQUIRED
from linkmine.runtime.arrays import (
    ByteArray,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    as_readonly,
)
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import parallel_map
from linkmine.sparse.build import find_entry

_SUPPORT, _CONFIDENCE, _LIFT, _LEVERAGE = range(4)  # as in METRICS
_TOLERANCE = 1 - 1e-9  # rounding must not drop a rule that ties with the threshold
_STEPS_PER_ITEMSET = 5000  # the budget of visited basket entries, per unit of ``limit``
_STEPS_PER_CALL = 1 << 26
_MAX_TABLE_COUNT = 64  # from this count up, significance puts no bound on the cover size


class _Bounds(NamedTuple):
    """The conditions for a rule to enter the top k."""

    min_count: int
    metric: int
    min_value: float
    min_confidence: float
    min_lift: float
    min_length: int
    required_count: int


class _SignificanceBounds(NamedTuple):
    """Lookup tables that prune rules which cannot be significant."""

    max_p_values: Float64Array
    """By rule length, the largest p-value with which it or a longer rule could pass."""
    min_sizes: Int64Array
    """The result of `_compute_min_sizes`."""


class _Database(NamedTuple):
    """The baskets in CSR form, and each item's support count, frequency rank and flags."""

    indptr: OffsetArray
    indices: IndexArray
    item_counts: Int64Array
    ranks: Int64Array
    flags: ByteArray


def run_opus(
    miner: Miner,
    criteria: Criteria,
    min_count: int,
    metric: str,
    min_value: float,
    max_p: float,
    max_size: int,
) -> ItemsetTable:
    """Return the itemsets that could give a rule of ``min_value`` or better, and their subsets.

    Antecedents have up to ``max_size`` items. Raises `ResultLimitError` past ``miner.limit``
    itemsets, or past the budget of steps that it implies.
    """
    baskets, constraints = miner.baskets, miner.constraints
    assert isinstance(baskets, Baskets)
    by_basket, item_counts = baskets.contents, as_readonly(baskets.item_counts.astype(np.int64))
    by_item = by_basket.transpose(threads=miner.threads)
    # An antecedent grows by rarer items only, so each is visited once.
    order = np.argsort(-item_counts, kind="stable")
    ranks = np.argsort(order)
    max_size = min(
        max_size, constraints.max_length - 1, constraints.max_antecedent, MAX_RULE_LENGTH - 1
    )
    factors = compute_bonferroni_factors(constraints, baskets.n_items)[: max_size + 2].clip(1)
    max_p_values = np.maximum.accumulate(max_p / factors[::-1] if max_p < 1 else factors**0)[::-1]
    min_sizes = _compute_min_sizes(max_p_values, baskets.n_baskets)
    thresholds = float(min_value), float(criteria.min_confidence), float(criteria.min_lift)
    sizes = constraints.min_length, len(constraints.required)
    significance = _SignificanceBounds(as_readonly(max_p_values), min_sizes)
    bounds = _Bounds(min_count, METRICS.index(metric), *thresholds, *sizes)
    database = _Database(*by_basket.pattern, item_counts, ranks, constraints.flags)
    usage: list[tuple[int, int]] = []  # itemsets and steps, shared by the threads

    def search_item(item: int) -> IndexArray:
        cover = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
        batches, next_child = [], 0
        while next_child >= 0:
            sets, step_count, next_child = _search_root(
                item, as_readonly(cover), next_child, database, bounds, significance, miner.limit
            )
            batches.append(sets.reshape(-1, max_size + 1))
            usage.append((len(batches[-1]), step_count))
            if len(batches[-1]) or step_count > 1 << 20:
                set_count, step_count = np.sum(usage, axis=0)
                if set_count > miner.limit or step_count > _STEPS_PER_ITEMSET * miner.limit:
                    raise ResultLimitError
            else:
                usage.pop()
        return np.concatenate(batches)

    is_root = (item_counts >= min_count) & (constraints.flags & NOT_ANTECEDENT == 0)
    found = parallel_map(search_item, order[is_root[order]].tolist(), threads=miner.threads)
    return _count_with_subsets(miner, np.concatenate([np.empty((0, max_size + 1), "u4"), *found]))


def _compute_min_sizes(max_p_values: Float64Array, basket_count: int) -> Int64Array:
    """Tabulate, by length and count, the minimum cover size at which a rule can be significant.

    With an overlap of up to ``count`` among ``size``, Fisher's p is at least 1 / C(size, count).
    """
    sizes = np.zeros((len(max_p_values), _MAX_TABLE_COUNT + 1), np.int64)
    for length, count in product(range(len(sizes)), range(_MAX_TABLE_COUNT)):
        sizes[length, count] = bisect_left(
            range(basket_count + 1),
            _TOLERANCE / float(max_p_values[length]),
            key=lambda size, count=count: comb(size, min(count, size // 2)),  # type: ignore[misc]
        )
    return sizes


def _count_with_subsets(miner: Miner, padded: IndexArray) -> ItemsetTable:
    """Count sets that are padded with ``n_items``, and all their subsets."""
    padded = np.sort(padded, axis=1)
    lengths = (padded < miner.baskets.n_items).sum(axis=1)
    levels, subsets = [], [padded[:0]]
    for length in range(padded.shape[1], 0, -1):
        sets = find_distinct_sets(np.concatenate([padded[lengths == length, :length], *subsets]))
        levels.append((sets, count_level(miner.baskets, sets, miner.threads)))
        subsets = [np.delete(sets, column, axis=1) for column in range(length)]
    return ItemsetTable.from_levels(levels[::-1])


@kernel
def _search_root(
    root: int,
    root_cover: IndexArray,
    first_child: int,
    database: _Database,
    bounds: _Bounds,
    significance: _SignificanceBounds,
    max_set_count: int,
) -> tuple[IndexArray, int, int]:
    """Search the antecedents whose most frequent item is ``root``, depth first.

    Row ``d`` of each table belongs to the antecedent's first ``d + 1`` items. Returns the padded
    sets, the steps taken, and the ``first_child`` of the root with which to resume, or -1.
    """
    indptr, indices, item_counts, ranks, flags = database
    max_p_values, min_sizes = significance
    item_count = len(item_counts)
    total = len(indptr) - 1
    max_size = len(max_p_values) - 2
    counts = np.zeros((max_size, item_count), np.int64)
    present = np.empty((max_size, item_count + 1), np.uint32)  # the items with a count
    covers = np.empty((max_size, len(root_cover)), np.uint32)
    state = np.zeros((6, max_size), np.int64)
    antecedent = state[0]
    cover_sizes = state[1]
    present_sizes = state[2]
    cursors = state[3]
    # Over the possible consequents of a longer rule: the maximum count in the cover, and the
    # minimum count in all baskets.
    max_counts = state[4]
    min_y_counts = state[5]
    sets = np.empty(64, np.uint32)
    output_size = step_count = depth = 0
    for index in range(len(root_cover)):
        covers[0, index] = root_cover[index]
    antecedent[0] = root
    cover_sizes[0] = len(root_cover)
    cursors[0] = -1
    while depth >= 0 and output_size <= max_set_count * (max_size + 1):
        size = cover_sizes[depth]
        if cursors[depth] < 0:  # a new antecedent
            present_size = 0
            missing_count = bounds.required_count
            for basket in covers[depth, :size]:
                step_count += indptr[basket + 1] - indptr[basket] + 1
                for item in indices[indptr[basket] : indptr[basket + 1]]:
                    present[depth, present_size] = item
                    present_size += counts[depth, item] == 0
                    counts[depth, item] += 1
            for index in range(depth + 1):
                missing_count -= flags[antecedent[index]] & REQUIRED
            present_sizes[depth] = present_size
            max_counts[depth] = 0
            min_y_counts[depth] = total
            parent_size = cover_sizes[depth - 1] if depth else total
            for item in present[depth, :present_size]:
                count = counts[depth, item]
                y_count = item_counts[item]
                if count < bounds.min_count or flags[item] & NOT_CONSEQUENT:
                    continue
                if not _meets_bounds(count, count, y_count, total, bounds):
                    continue
                # A rule with confidence 1 makes every longer one redundant.
                if (
                    depth + 1 < max_size
                    and count < size
                    and size >= min_sizes[depth + 3, min(count, _MAX_TABLE_COUNT)]
                ):
                    max_counts[depth] = max(max_counts[depth], count)
                    min_y_counts[depth] = min(min_y_counts[depth], y_count)
                parent_count = counts[depth - 1, item] if depth else y_count
                if (
                    count * parent_size > parent_count * size
                    and (depth > 0 or first_child == 0)
                    and depth + 2 >= bounds.min_length
                    and missing_count == flags[item] & REQUIRED
                    and _meets_bounds(count, size, y_count, total, bounds)
                    and not _contains(antecedent, depth + 1, item)
                    and compute_p_value(count, size, parent_count, parent_size, 1) * _TOLERANCE
                    <= max_p_values[depth + 2]
                ):
                    if output_size + max_size + 1 > len(sets):
                        sets = grow_buffer(sets, output_size, max_size + 1)
                    for index in range(max_size):
                        sets[output_size + index] = (
                            antecedent[index] if index <= depth else item_count
                        )
                    sets[output_size + max_size] = item
                    output_size += max_size + 1
            cursors[depth] = (0 if depth else first_child) if max_counts[depth] else present_size
        if cursors[depth] >= present_sizes[depth]:
            for item in present[depth, : present_sizes[depth]]:
                counts[depth, item] = 0
            depth -= 1
            continue
        if not depth and step_count > _STEPS_PER_CALL and cursors[0] > first_child:
            return sets[:output_size], step_count, cursors[0]
        child = present[depth, cursors[depth]]
        cursors[depth] += 1
        child_size = counts[depth, child]
        # The antecedent without its previous item is a parent of the child too.
        sibling_size = counts[depth - 1, child] if depth else item_counts[child]
        parent_size = min(size, sibling_size)
        count = min(max_counts[depth], child_size)
        if ranks[child] <= ranks[antecedent[depth]] or flags[child] & NOT_ANTECEDENT:
            continue
        if not bounds.min_count <= child_size < parent_size:
            continue
        table_count = min(count, _MAX_TABLE_COUNT)
        min_y_count = max(min_y_counts[depth], count)
        may_be_rule = _meets_bounds(count, child_size, min_y_count, total, bounds)
        may_grow = depth + 2 < max_size and child_size >= min_sizes[depth + 4, table_count]
        if not (may_be_rule or may_grow) or parent_size < min_sizes[depth + 3, table_count]:
            continue
        cover_size = 0
        for basket in covers[depth, :size]:
            if find_entry(indices, indptr[basket], indptr[basket + 1], child) >= 0:
                covers[depth + 1, cover_size] = basket
                cover_size += 1
        step_count += 8 * size
        depth += 1
        antecedent[depth] = child
        cover_sizes[depth] = cover_size
        cursors[depth] = -1
    return sets[:output_size], step_count, -1


@inlined
def _meets_bounds(count: int, x_count: int, y_count: int, total: int, bounds: _Bounds) -> bool:
    """Return whether a rule with this contingency table meets the thresholds of ``bounds``."""
    confidence = count / x_count
    prior = y_count / total
    if bounds.metric == _SUPPORT:
        value = count / total
    elif bounds.metric == _CONFIDENCE:
        value = confidence
    elif bounds.metric == _LIFT:
        value = confidence / prior
    elif bounds.metric == _LEVERAGE:
        value = (count * total - x_count * y_count) / total / total
    else:
        value = inf if count == x_count else (1 - prior) / (1 - confidence)
    return (
        value >= _TOLERANCE * bounds.min_value
        and confidence >= _TOLERANCE * bounds.min_confidence
        and confidence / prior >= _TOLERANCE * bounds.min_lift
    )


@inlined
def _contains(values: Int64Array, length: int, value: int) -> bool:
    """Return whether ``value`` is in ``values[:length]``."""
    for index in range(length):  # noqa: SIM110
        if values[index] == value:
            return True
    return False
