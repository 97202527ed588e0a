"""Holdout validation of association rules."""

import numpy as np
import polars as pl

from linkmine.data.baskets import BasketSource
from linkmine.data.ids.mapping import find_indices, ids_from_column
from linkmine.results.result import Result
from linkmine.rules._generation.fisher import ContingencyTables, compute_p_values
from linkmine.rules._mining.counting import count_itemsets
from linkmine.rules.constraints import check_baskets
from linkmine.rules.serialization import get_rule_table
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.messages import pluralize

SIGNIFICANCE_LEVEL = 0.05


def check(rules: Result, baskets: BasketSource, *, threads: int | None = None) -> Result:
    """Holdout validation: count and test each rule in other baskets, such as later ones.

    Returns
    -------
    Result
        The rules with ``held_count``, ``held_confidence`` and ``held_lift``, the last two null
        where a side never occurs; ``held_p``, Fisher's one-sided test in the rule's own direction,
        with Holm's correction for the number of rules; and ``holds``: whether that is at most 0.05.
    """
    check_baskets(baskets)
    table, basket_count = get_rule_table(rules), baskets.n_baskets
    unions = table.select(pl.concat_list("antecedent", "consequent")).to_series()
    x_counts, y_counts, counts = (
        _count_id_lists(sets, baskets, threads)
        for sets in (table["antecedent"], table["consequent"], unions)
    )
    signs = np.where(table["lift"].to_numpy() < 1, -1, 1)
    tables = ContingencyTables(counts, x_counts, y_counts, basket_count)
    adjusted = _adjust_holm(compute_p_values(tables, signs, threads))
    lifts = pl.Series(counts * basket_count) / pl.Series(x_counts * y_counts)
    table = table.with_columns(
        held_count=counts,
        held_confidence=(pl.Series(counts) / pl.Series(x_counts)).fill_nan(None),
        held_lift=lifts.fill_nan(None),
        held_p=adjusted,
        holds=adjusted <= SIGNIFICANCE_LEVEL,
    )
    significant_count = int(table["holds"].sum())
    total = pluralize(basket_count, "other basket")
    note = f"{significant_count:,} of {table.height:,} hold in {total}."
    info = {
        **rules.info,
        "holding": significant_count,
        "held_baskets": basket_count,
        "notes": [*rules.info["notes"], note],
    }
    return Result(table, info, rules.order, descending=rules.descending)


def _adjust_holm(p_values: Float64Array) -> Float64Array:
    """Return the p-values adjusted by Holm's step-down method."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def _count_id_lists(sets: pl.Series, baskets: BasketSource, threads: int | None) -> Int64Array:
    """Return the support count of each list of item ids, or 0 if it has an unknown id."""
    if sets.is_empty() or not baskets.n_items:
        return np.zeros(len(sets), np.int64)
    codes = find_indices(baskets.items, ids_from_column(sets.explode()))
    indptr = np.cumulative_sum(sets.list.len().to_numpy(), dtype=np.int64, include_initial=True)
    is_known = ~np.logical_or.reduceat(codes.is_null().to_numpy(), indptr[:-1])
    indices = codes.fill_null(0).to_numpy().astype(np.uint32)
    counts: Int64Array = count_itemsets(baskets, indptr, indices, threads) * is_known
    return counts
