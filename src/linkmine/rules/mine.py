"""All association rules above given thresholds."""

from typing import Literal, Unpack

from linkmine.data.baskets import BasketSource
from linkmine.results.result import Result
from linkmine.rules._generation.enumeration import Criteria, generate_rules
from linkmine.rules._generation.table import build_rule_table
from linkmine.rules._mining.itemset_hash_table import build_hash_table
from linkmine.rules._mining.itemset_table import ItemsetTable, ResultLimitError
from linkmine.rules._mining.miner import Miner, resolve_limit
from linkmine.rules.constraints import Constraints, RuleLimits, resolve_min_count
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.validation import check_float


def mine(
    baskets: BasketSource,
    min_count: int | None = None,
    min_confidence: float | None = None,
    *,
    min_support: float | None = None,
    min_lift: float = 0,
    negative: bool = False,
    redundant: bool = True,
    method: Literal["eclat", "apriori"] | None = None,
    limit: int | None = None,
    threads: int | None = None,
    **limits: Unpack[RuleLimits],
) -> Result:
    """Association rule mining: list every rule, antecedent => consequent, above the thresholds.

    For top-k rules, which need no threshold, use `top`.

    Parameters
    ----------
    baskets, method, limit, threads
        As for `itemsets`. ``limit`` applies to the rules and to their itemsets.
    min_count, min_support
        The minimum support of both sides together, as a number or as a fraction of the baskets.
        Exactly one is required.
    min_confidence
        The minimum fraction of the baskets with the antecedent that also contain the consequent.
        The default is 0.5, or 0 for negative rules.
    min_lift
        The minimum ratio of the confidence to the consequent's support.
    negative
        Keep only negatively correlated rules, with a lift below 1.
    redundant
        False drops a rule if a proper subset of its antecedent has as high a confidence.
    **limits
        ``min_length``, ``max_length``, ``max_antecedent`` and ``max_consequent`` count items.
        ``antecedent``, ``consequent`` and ``include`` name items that must all be on that side or
        on either; ``not_antecedent``, ``not_consequent`` and ``exclude`` name items that must not.

    Returns
    -------
    Result
        Columns ``antecedent``, ``consequent``, ``count``, ``support``, ``confidence``, ``lift``,
        ``leverage`` and ``conviction``. Conviction is infinite at confidence 1, except that it is 1
        if every basket contains the consequent. `Result.top` sorts by leverage.

    Examples
    --------
    >>> from linkmine import Baskets
    >>> baskets = Baskets.from_lists([["tea", "milk"], ["tea"], ["tea", "milk"], ["jam"]])
    >>> mine(baskets, 2, 0.9).table.select("antecedent", "consequent", "lift").rows()
    [(['milk'], ['tea'], 1.3333333333333333)]
    """
    constraints = Constraints.from_limits(baskets, limits, RuleLimits)
    miner = Miner(baskets, constraints, resolve_limit(limit), threads, method)
    threshold = resolve_min_count(min_count, min_support, baskets.n_baskets)
    if threshold is None:
        raise InputError(
            f"listing all rules needs {format_option('min_count')} or "
            f"{format_option('min_support')}; rules.top needs neither"
        )
    if min_confidence is None:
        min_confidence = 0 if negative else 0.5
    thresholds = check_thresholds(min_confidence, min_lift)
    criteria = Criteria(*thresholds, sign=-1 if negative else 0, redundant=bool(redundant))
    rules, itemsets = find_rules(miner, threshold, criteria, "raise min_confidence")
    kind = "rule" if redundant else "non-redundant rule"
    if negative:
        kind = f"negatively correlated {kind}"
    lift_clause = f" and lift at least {min_lift:g}" if min_lift else ""
    notes = [
        f"{pluralize(len(rules), kind)} {miner.describe_threshold(threshold)}, "
        f"with confidence at least {min_confidence:g}{lift_clause}."
    ]
    if not len(rules):
        notes.append(miner.describe_max_support(include_pairs=True))
    info = {
        "method": "rules",
        "min_count": threshold,
        "min_confidence": min_confidence,
        "n_baskets": baskets.n_baskets,
        "highest_support": miner.max_item_support / baskets.n_baskets,
        "input": baskets.info,
        "notes": notes,
    }
    table = build_rule_table(rules, itemsets, baskets, threads)
    return Result(table, info, ["leverage"], descending=not negative)


def check_thresholds(min_confidence: float, min_lift: float) -> tuple[float, float]:
    """Validate the two thresholds, and return them as floats. ``min_lift`` may be infinite."""
    min_confidence = check_float("min_confidence", min_confidence, 0, 1)
    if not min_lift >= 0:
        raise InputError(f"min_lift must be at least 0, not {min_lift}")
    return min_confidence, float(min_lift)


def find_rules(
    miner: Miner, min_count: int, criteria: Criteria, remedy: str
) -> tuple[IndexArray, ItemsetTable]:
    """Return the rule matrix and its itemsets. Past the limit, raise an error with ``remedy``."""

    def try_mining(threshold: int) -> tuple[IndexArray, ItemsetTable]:
        itemsets = miner.mine_with_subsets(threshold)
        hash_table = build_hash_table(itemsets, miner.baskets.n_items)
        return generate_rules(miner, itemsets, hash_table, criteria, miner.limit), itemsets

    try:
        return try_mining(min_count)
    except ResultLimitError:
        raise miner.build_limit_error("rules or itemsets", min_count, try_mining, remedy) from None
