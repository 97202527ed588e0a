"""Association rules that match the output of Weka's ``Apriori`` associator."""

from math import isnan

import numpy as np
import polars as pl

from linkmine.data.baskets import BasketSource
from linkmine.results.result import Result
from linkmine.rules._generation.enumeration import ANTECEDENT_COUNT, CONSEQUENT_COUNT, Criteria
from linkmine.rules._generation.table import build_rule_table, compute_metrics
from linkmine.rules._mining.miner import Miner, resolve_limit
from linkmine.rules.constraints import (
    NOT_ANTECEDENT,
    NOT_CONSEQUENT,
    Constraints,
    ItemsetLimits,
    check_count,
)
from linkmine.rules.mine import check_thresholds, find_rules
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_choice, check_float

_DEFAULT_MIN_METRICS = {"confidence": 0.9, "lift": 1.1, "leverage": 0.1, "conviction": 1.1}
_SUPPORT_TOLERANCE = 1e-6  # as in Weka


def weka(
    baskets: BasketSource,
    n: int = 10,
    metric: str = "confidence",
    min_metric: float | None = None,
    *,
    delta: float = 0.05,
    min_support: float = 0.1,
    max_support: float = 1.0,
    drop_first: bool = False,
    limit: int | None = None,
    threads: int | None = None,
) -> Result:
    """Weka's Apriori: lower the support in steps until ``n`` rules pass, and return the best.

    Parameters
    ----------
    baskets, limit, threads
        As for `mine`.
    n, metric, min_metric
        Weka's ``-N``, ``-T`` and ``-C``. The metric is ``confidence``, ``lift``, ``leverage`` or
        ``conviction``, and its threshold by default 0.9, 1.1, 0.1 or 1.1. Count breaks ties.
    delta, min_support, max_support
        ``-D``, ``-M`` and ``-U``. As in Weka, a support is rounded to the nearest count.
    drop_first
        ``-Z``: exclude each attribute's first declared value.

    Returns
    -------
    Result
        The columns of `mine`, and ``weka_conviction``, which adds 1 to the number of exceptions and
        is used when ``metric`` is ``conviction``. ``info`` has the final ``support``, the
        number of ``cycles``, and ``itemsets_by_size``.
    """
    check_choice("metric", metric, list(_DEFAULT_MIN_METRICS))
    check_float("delta", delta, 1e-4, 1)
    check_float("min_support", min_support, 0, 1)
    check_float("max_support", max_support, min_support, 1)
    n = check_count("n", n)
    min_value = _DEFAULT_MIN_METRICS[metric] if min_metric is None else min_metric
    if isnan(min_value):
        raise InputError("min_metric must be a number, not nan")
    constraints = _build_constraints(baskets, max_support, drop_first)
    miner = Miner(baskets, constraints, resolve_limit(limit), threads)
    thresholds = check_thresholds(
        min_value if metric == "confidence" else 0, min_value if metric == "lift" else 0
    )
    column = "weka_conviction" if metric == "conviction" else metric

    basket_count = baskets.n_baskets
    support_floor = max(min_support, 1 / basket_count)
    support, cycle_count = max_support, 0
    while True:
        cycle_count += 1
        support = max(support - delta, support_floor)
        threshold = max(_round_to_count(support, basket_count), 1)
        rules, itemsets = find_rules(miner, threshold, Criteria(*thresholds), "request fewer rules")
        values = compute_metrics(rules, itemsets, basket_count, threads)
        values["weka_conviction"] = _compute_weka_conviction(rules, values["count"], basket_count)
        passing = np.flatnonzero(values[column] >= min_value)
        if len(passing) >= n or support < support_floor + _SUPPORT_TOLERANCE:
            break

    best = passing[np.lexsort((-values["count"][passing], -values[column][passing]))[:n]]
    table = build_rule_table(rules[best], itemsets, baskets, threads)
    table = table.with_columns(weka_conviction=values["weka_conviction"][best])
    sizes = np.bincount(itemsets.lengths)[1:].tolist()
    notes = [
        f"Weka's procedure: support {support:.4g} ({pluralize(threshold, 'basket')}) after "
        f"{pluralize(cycle_count, 'cycle')}, with {metric} at least {min_value:g}. "
        f"Itemsets by size: {' / '.join(map(str, sizes)) or 'none'}."
    ]
    if table.is_empty():
        notes.append(miner.describe_max_support(include_pairs=True))
    info = {
        "method": "weka",
        "metric": metric,
        "support": round(support, 12),
        "min_count": threshold,
        "cycles": cycle_count,
        "itemsets_by_size": sizes,
        "n_baskets": basket_count,
        "input": baskets.info,
        "notes": notes,
    }
    return Result(table, info, [column])


def _build_constraints(baskets: BasketSource, max_support: float, drop_first: bool) -> Constraints:
    """Exclude items above ``max_support`` and, if ``drop_first``, each attribute's first value."""
    constraints = Constraints.from_limits(baskets, {}, ItemsetLimits)
    is_excluded = baskets.item_counts > _round_to_count(max_support, baskets.n_baskets)
    if drop_first:
        is_excluded |= baskets.items.cast(pl.String).is_in(baskets.first_values).to_numpy()
    constraints.flags[is_excluded] = NOT_ANTECEDENT | NOT_CONSEQUENT
    return constraints


def _round_to_count(support: float, basket_count: int) -> int:
    return int(support * basket_count + 0.5)  # round half up; the built-in rounds half to even


def _compute_weka_conviction(
    rules: IndexArray, counts: Int64Array, basket_count: int
) -> Float64Array:
    x_counts = rules[:, ANTECEDENT_COUNT].astype(np.int64)
    y_counts = rules[:, CONSEQUENT_COUNT].astype(np.int64)
    denominators = basket_count * (x_counts - counts + 1)
    convictions: Float64Array = x_counts * (basket_count - y_counts) / denominators
    return convictions
