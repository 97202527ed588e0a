"""Interest measures of rules, and the conversion of a rule matrix to a result table."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.baskets import BasketSource
from linkmine.rules._generation.enumeration import (
    ANTECEDENT_COUNT,
    CONSEQUENT_COUNT,
    CONSEQUENT_MASK,
    ITEMSET_ROW,
)
from linkmine.rules._mining.itemset_table import ItemsetTable
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.intrinsics import count_trailing_zeros, popcount
from linkmine.runtime.jit import kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, split_evenly

METRICS = ("support", "confidence", "lift", "leverage", "conviction")


class _RuleSide(NamedTuple):
    """The antecedents, or the consequents, in CSR form."""

    indptr: OffsetArray
    values: NDArray[Any]


def compute_metrics(
    rules: IndexArray, itemsets: ItemsetTable, basket_count: int, threads: int | None
) -> dict[str, NDArray[Any]]:
    """Return the columns ``count`` and `METRICS`."""
    counts = np.empty(len(rules), np.int64)
    values = np.empty((len(METRICS), len(rules)))
    arguments = (rules, itemsets.counts, basket_count, counts, values)
    run_chunks(_fill_metrics, split_evenly(len(rules), cost=20), *arguments, threads=threads)
    return {"count": counts, **dict(zip(METRICS, values, strict=True))}


def build_rule_table(
    rules: IndexArray, itemsets: ItemsetTable, baskets: BasketSource, threads: int | None
) -> pl.DataFrame:
    """Return the two sides of each rule as lists of item ids, and its metrics."""
    check_memory(100 * len(rules), "The rules")
    item_values = baskets.list_builder.physical_ids
    indptrs = np.zeros((2, len(rules) + 1), np.int64)
    _fill_indptrs(rules, itemsets.indptr, indptrs)
    x, y = (_RuleSide(indptr, np.empty(indptr[-1], item_values.dtype)) for indptr in indptrs)
    chunks = split_evenly(len(rules), cost=20)
    run_chunks(_fill_sides, chunks, rules, itemsets, item_values, x, y, threads=threads)
    sides = {
        "antecedent": baskets.list_builder.build_column(*x),
        "consequent": baskets.list_builder.build_column(*y),
    }
    return pl.DataFrame(sides | compute_metrics(rules, itemsets, baskets.n_baskets, threads))


@kernel
def _fill_metrics(
    start: int,
    stop: int,
    rules: IndexArray,
    itemset_counts: Int64Array,
    n: int,
    counts: Int64Array,
    values: Float64Array,
) -> None:
    """Compute `METRICS` over ``n`` baskets, with one rounding each, so that ties stay exact."""
    for rule in range(np.uint64(start), np.uint64(stop)):
        count = itemset_counts[rules[rule, ITEMSET_ROW]]
        counts[rule] = count
        x_count = np.int64(rules[rule, ANTECEDENT_COUNT])
        y_count = np.int64(rules[rule, CONSEQUENT_COUNT])
        values[0, rule] = count / n
        values[1, rule] = count / x_count
        values[2, rule] = count * n / (x_count * y_count)
        values[3, rule] = (count * n - x_count * y_count) / (n * n)
        # A consequent in every basket gives 0 / 0. It is independent of any antecedent, so 1.
        values[4, rule] = 1.0 if y_count == n else x_count * (n - y_count) / (n * (x_count - count))


@kernel
def _fill_indptrs(rules: IndexArray, itemset_indptr: OffsetArray, indptrs: OffsetArray) -> None:
    """Write the CSR offsets of the antecedents to row 0, and of the consequents to row 1."""
    x_total = y_total = 0
    for rule in range(len(rules)):
        row = rules[rule, ITEMSET_ROW]
        y_size = popcount(rules[rule, CONSEQUENT_MASK])
        x_total += itemset_indptr[row + 1] - itemset_indptr[row] - y_size
        y_total += y_size
        indptrs[0, rule + 1] = x_total
        indptrs[1, rule + 1] = y_total


@kernel
def _fill_sides(
    start: int,
    stop: int,
    rules: IndexArray,
    itemsets: ItemsetTable,
    item_values: NDArray[Any],
    antecedents: _RuleSide,
    consequents: _RuleSide,
) -> None:
    """Copy each rule's items to its two sides, as ``item_values[code]``."""
    indptr, indices, _ = itemsets
    x_indptr, x_values = antecedents
    y_indptr, y_values = consequents
    for rule in range(start, stop):
        first = indptr[rules[rule, ITEMSET_ROW]]
        y_mask = np.int64(rules[rule, CONSEQUENT_MASK])
        x_mask = ~y_mask
        for entry in range(np.uint64(x_indptr[rule]), np.uint64(x_indptr[rule + 1])):
            position = count_trailing_zeros(np.uint64(x_mask))
            x_values[entry] = item_values[indices[np.uint64(first + position)]]
            x_mask &= x_mask - 1
        for entry in range(np.uint64(y_indptr[rule]), np.uint64(y_indptr[rule + 1])):
            position = count_trailing_zeros(np.uint64(y_mask))
            y_values[entry] = item_values[indices[np.uint64(first + position)]]
            y_mask &= y_mask - 1
