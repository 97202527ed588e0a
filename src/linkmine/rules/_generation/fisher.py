"""Fisher's exact test of rules, corrected for multiple testing (Webb, Mach. Learn., 2007, 2008)."""

from math import comb, exp, lgamma
from typing import NamedTuple

import numpy as np

from linkmine.rules._generation.enumeration import (
    ANTECEDENT_COUNT,
    CONSEQUENT_COUNT,
    CONSEQUENT_MASK,
    ITEMSET_ROW,
    MAX_RULE_LENGTH,
)
from linkmine.rules._mining.itemset_hash_table import ItemsetHashTable, get_count
from linkmine.rules._mining.itemset_table import ItemsetTable
from linkmine.rules.constraints import Constraints
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array
from linkmine.runtime.jit import inlined, kernel, subroutine
from linkmine.runtime.parallel import run_chunks, split_evenly


class ContingencyTables(NamedTuple):
    """The 2x2 tables of rules X => Y: the joint counts, the two margins and the total."""

    counts: Int64Array
    x_counts: Int64Array
    y_counts: Int64Array
    total: int


class _RuleTests(NamedTuple):
    """A rule matrix, the number of baskets, and the direction of the tests."""

    rules: IndexArray
    total: int
    sign: int


def compute_rule_p_values(
    rules: IndexArray,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    basket_count: int,
    sign: int,
    threads: int | None,
) -> tuple[Float64Array, Float64Array]:
    """Return each rule's p-value for independence, and its p-value for productivity.

    The second is the maximum of the first and of one test for each antecedent item: whether it
    changes the consequent's frequency, given the rest of the antecedent. Without those tests, a
    strong rule would stay significant with an irrelevant item added.
    """
    independence, productivity = np.empty((2, len(rules)))
    tests = _RuleTests(rules, basket_count, sign)
    arguments = (tests, itemsets, hash_table, independence, productivity)
    run_chunks(_test_rules, split_evenly(len(rules), cost=1000), *arguments, threads=threads)
    return independence, productivity


def compute_p_values(
    tables: ContingencyTables, signs: Int64Array, threads: int | None
) -> Float64Array:
    """Apply `compute_p_value` to each table."""
    p_values = np.empty(len(signs))
    chunks = split_evenly(len(signs), cost=300)
    run_chunks(_test_tables, chunks, tables, signs, p_values, threads=threads)
    return p_values


def compute_bonferroni_factors(constraints: Constraints, max_length: int) -> Float64Array:
    """Return the layered Bonferroni factor of each rule length.

    The significance level is split equally among the lengths, then among their possible rules.
    """
    item_count = int(constraints.is_allowed.sum())
    max_length = min(constraints.max_length, max_length, MAX_RULE_LENGTH)
    lengths = range(max(constraints.min_length, 2), max_length + 1)
    factors = np.ones(MAX_RULE_LENGTH + 1)
    for length in lengths:
        consequent_sizes = range(
            max(length - constraints.max_antecedent, 1),
            min(constraints.max_consequent, length - 1) + 1,
        )
        split_count = sum(comb(length, size) for size in consequent_sizes)
        factors[length] = min(len(lengths) * comb(item_count, length) * split_count, 1e300)
    return factors


@kernel
def _test_rules(
    start: int,
    stop: int,
    tests: _RuleTests,
    itemsets: ItemsetTable,
    hash_table: ItemsetHashTable,
    independence: Float64Array,
    productivity: Float64Array,
) -> None:
    """Write the two p-values of `compute_rule_p_values`."""
    rules, total, sign = tests
    indptr, indices, counts = itemsets
    keys, hashes, slots = hash_table
    for rule in range(start, stop):
        row = rules[rule, ITEMSET_ROW]
        y_mask = rules[rule, CONSEQUENT_MASK]
        items = indices[indptr[row] : indptr[row + 1]]
        count = counts[row]
        x_count = int(np.int64(rules[rule, ANTECEDENT_COUNT]))
        y_count = int(np.int64(rules[rule, CONSEQUENT_COUNT]))
        independence[rule] = compute_p_value(count, x_count, y_count, total, sign)
        productivity[rule] = independence[rule]
        x_hash = np.uint64(0)
        x_size = 0
        for position in range(len(items)):
            if not y_mask >> position & 1:
                x_hash += keys[items[position]]
                x_size += 1
        for position in range(len(items) if x_size > 1 else 0):
            if not y_mask >> position & 1:
                parent_x_count = get_count(slots, x_hash - keys[items[position]])
                parent_count = get_count(slots, hashes[row] - keys[items[position]])
                p_value = compute_p_value(count, x_count, parent_count, parent_x_count, sign)
                productivity[rule] = max(productivity[rule], p_value)


@kernel
def _test_tables(
    start: int, stop: int, tables: ContingencyTables, signs: Int64Array, p_values: Float64Array
) -> None:
    """Write the p-value of each table."""
    counts, x_counts, y_counts, total = tables
    for i in range(start, stop):
        p_values[i] = compute_p_value(counts[i], x_counts[i], y_counts[i], total, signs[i])


@subroutine
def compute_p_value(count: int, x_count: int, y_count: int, total: int, sign: int) -> float:
    """Return the one-sided P(overlap >= ``count``), or P(overlap <= ``count``) if ``sign`` < 0."""
    if sign < 0:
        count = x_count - count
        y_count = total - y_count
    if count * total >= x_count * y_count:
        return _sum_upper_tail(count, x_count, y_count, total)
    return 1 - _sum_upper_tail(x_count - count + 1, x_count, total - y_count, total)


@inlined
def _sum_upper_tail(count: int, x_count: int, y_count: int, total: int) -> float:
    """Sum the hypergeometric terms from ``count``, at or above the mean, where they decrease."""
    if count > min(x_count, y_count):
        return 0.0
    term = exp(
        _log_binomial(y_count, count)
        + _log_binomial(total - y_count, x_count - count)
        - _log_binomial(total, x_count)
    )
    tail = 0.0
    while term > 1e-17 * tail:
        tail += term
        neither_count = total - x_count - y_count + count
        term *= (x_count - count) * (y_count - count) / ((count + 1) * (neither_count + 1))
        count += 1
    return min(tail, 1.0)


@inlined
def _log_binomial(n: int, k: int) -> float:
    """Return ``log(C(n, k))``."""
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
