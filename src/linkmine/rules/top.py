"""Top-k association rules, which need no support threshold."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from linkmine.data.baskets import Baskets, BasketSource
from linkmine.results.result import Result
from linkmine.rules._generation.enumeration import Criteria
from linkmine.rules._generation.table import METRICS
from linkmine.rules._generation.top_k_search import TopKSearch, TopRules
from linkmine.rules._mining.miner import Miner, resolve_limit
from linkmine.rules.constraints import (
    Constraints,
    RuleLimits,
    as_id_list,
    check_baskets,
    check_count,
    resolve_min_count,
)
from linkmine.rules.holdout_validation import SIGNIFICANCE_LEVEL, check
from linkmine.rules.mine import check_thresholds
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, pluralize

_DEFAULT_LIMIT = 3_000_000  # itemsets in one round of the search
_DEFAULT_MAX_LENGTH = 4


def top(
    baskets: BasketSource,
    n: int = 50,
    metric: str = "leverage",
    *,
    negative: bool = False,
    max_p: float | None = None,
    holdout: float | BasketSource | None = None,
    min_count: int | None = None,
    min_support: float | None = None,
    min_confidence: float = 0,
    min_lift: float = 0,
    limit: int = _DEFAULT_LIMIT,
    threads: int | None = None,
    **limits: Unpack[RuleLimits],
) -> Result:
    """Top-k association rule mining: find the ``n`` best non-redundant rules with lift above 1.

    A rule is redundant if a proper subset of its antecedent has as high a confidence. The search
    lowers its support threshold until no rarer rule could enter the top ``n``, so the result is
    exact. If that exceeds ``limit``, it raises `InputError` with a ``min_count`` that fits.

    Parameters
    ----------
    baskets, threads
        As for `itemsets`.
    n, metric
        The number of rules, and the measure to rank by: ``leverage``, ``lift``, ``confidence``,
        ``conviction`` or ``support``. Ties go to the higher count, then the higher confidence.
    negative
        Find negatively correlated rules instead: those of lowest leverage, with one consequent
        item. Such a rule's count may be 0.
    max_p
        Drop rules whose ``p_adjusted`` is higher. For lift, confidence and conviction, which favour
        spurious rare rules, the default is 0.05. For the other metrics none are dropped.
    holdout
        Baskets to `check` the rules on, or the final fraction of ``baskets`` to hold out for that.
    min_count, min_support, min_confidence, min_lift
        Optional thresholds, as for `mine`.
    limit
        The maximum number of itemsets at one threshold. The work budget is proportional to it.
    **limits
        As for `mine`, except that by default ``max_length`` is 4 and ``max_consequent`` is 1.

    Returns
    -------
    Result
        The columns of `mine`, best first; ``p_value``, from Fisher's one-sided exact test; and
        ``p_adjusted``. That is the largest p-value of the tests that each antecedent item is
        productive, with a Bonferroni correction for the number of possible rules.

    Examples
    --------
    >>> baskets = Baskets.from_lists([["tea", "milk"]] * 30 + [["tea"]] * 10 + [["jam"]] * 60)
    >>> top(baskets, 1).table.select("antecedent", "consequent", "leverage").rows()
    [(['milk'], ['tea'], 0.18)]
    """
    if metric not in METRICS:
        raise InputError(f"cannot rank rules by {format_value(metric)}: use {', '.join(METRICS)}")
    if max_p is None:
        max_p = 1.0 if metric in ("leverage", "support") else SIGNIFICANCE_LEVEL
    if not 0 < max_p <= 1:
        raise InputError(f"max_p must be above 0 and at most 1, not {max_p}")
    constraints = Constraints.from_limits(baskets, _apply_default_lengths(limits), RuleLimits)
    if negative and (
        metric != "leverage" or constraints.max_consequent > 1 or min_count or min_support
    ):
        raise InputError(
            "negative=True needs metric='leverage' and max_consequent=1, "
            "and takes neither min_count nor min_support"
        )
    baskets, holdout = _split_holdout(baskets, holdout)
    miner = Miner(baskets, constraints, resolve_limit(limit), threads)
    thresholds = check_thresholds(min_confidence, min_lift)
    criteria = Criteria(*thresholds, sign=-1 if negative else 1, redundant=False)
    search = TopKSearch(miner, criteria, check_count("n", n), metric, max_p)
    top_rules = search.run(resolve_min_count(min_count, min_support, baskets.n_baskets) or 1)
    if top_rules.table.is_empty() and not top_rules.exhaustive:
        raise InputError(
            f"there are more than {miner.limit:,} itemsets at any count that gives a rule. "
            f"Lower {format_option('max_length')}, exclude items, or raise {format_option('limit')}"
        )
    if negative and not top_rules.exhaustive and top_rules.min_count <= 2:
        # One huge basket hides only the rules with a deficit of at most one basket.
        is_exact = -pl.col("leverage") * baskets.n_baskets > 1 + 1e-9
        top_rules = TopRules(top_rules.table.filter(is_exact), top_rules.min_count, exhaustive=True)
    if not top_rules.exhaustive:
        option = format_option("min_count", top_rules.min_count)
        remedy = "Request fewer rules" if negative else f"Pass {option}"
        raise InputError(
            f"the search exceeds its limit of {miner.limit:,} itemsets below a count of "
            f"{top_rules.min_count:,}, where better rules may exist. {remedy}, lower "
            f"{format_option('max_length')}, or raise {format_option('limit')}"
        )
    result = _build_result(search, top_rules)
    return result if holdout is None else check(result, holdout, threads=threads)


def search_top_rules(
    baskets: Baskets, n: int, max_length: int, threads: int | None
) -> pl.DataFrame:
    """Return the rules of `top` or, past its limit, the best from the lowest count that fits."""
    limits = _apply_default_lengths({"max_length": max_length})
    constraints = Constraints.from_limits(baskets, limits, RuleLimits)
    miner = Miner(baskets, constraints, _DEFAULT_LIMIT, threads)
    return TopKSearch(miner, Criteria(sign=1, redundant=False), n, "leverage", 1.0).run(1).table


def _split_holdout(
    baskets: BasketSource, holdout: float | BasketSource | None
) -> tuple[BasketSource, BasketSource | None]:
    """Return the baskets to search, and any to check the rules on."""
    if isinstance(holdout, int | float | np.floating):
        if not isinstance(baskets, Baskets):
            raise InputError("streamed baskets cannot be split: pass other baskets as holdout")
        return baskets.split(float(holdout))
    if holdout is not None:
        check_baskets(holdout)
    return baskets, holdout


def _build_result(search: TopKSearch, top_rules: TopRules) -> Result:
    baskets, max_p = search.miner.baskets, search.max_p
    significant_count = int((top_rules.table["p_adjusted"] <= SIGNIFICANCE_LEVEL).sum())
    if top_rules.table.is_empty():
        option = format_option("max_p")
        p_clause = f" with p_adjusted up to {max_p:g} (see {option})" if max_p < 1 else ""
        notes = [
            f"No rule within the constraints is better than chance{p_clause}.",
            search.miner.describe_max_support(include_pairs=True),
        ]
    else:
        notes = [
            _describe_scope(search, top_rules),
            f"Significant at {SIGNIFICANCE_LEVEL:g} after correcting for the search: "
            f"{significant_count:,}.",
        ]
    info = {
        "method": "top rules",
        "metric": search.metric,
        "min_count": top_rules.min_count,
        "exhaustive": top_rules.exhaustive,
        "significant": significant_count,
        "n_baskets": baskets.n_baskets,
        "input": baskets.info,
        "notes": notes,
    }
    return Result(top_rules.table, info, [search.metric], descending=search.criteria.sign > 0)


def _describe_scope(search: TopKSearch, top_rules: TopRules) -> str:
    """Return a note on the search space over which the rules are optimal."""
    miner = search.miner
    kind = "non-redundant rule" if search.criteria.sign > 0 else "non-redundant negative rule"
    scope = (
        f"The best {pluralize(top_rules.table.height, kind)} by {search.metric} "
        f"in {pluralize(miner.baskets.n_baskets, 'basket')}"
    )
    if miner.constraints.max_length < miner.baskets.n_items:
        scope += f", of up to {miner.constraints.max_length} items"
    return f"{scope}. No rarer rule could rank as high."


def _apply_default_lengths(limits: RuleLimits) -> dict[str, Any]:
    """Default to short rules, unless the constraints in ``limits`` require longer ones."""
    options: dict[str, Any] = dict(limits)
    for name in ("antecedent", "consequent", "include"):
        options[name] = [] if options.get(name) is None else as_id_list(options[name])
    antecedent_size = max(len(options["antecedent"]), 1)
    consequent_size = max(len(options["consequent"]), 1)
    options.setdefault("max_consequent", consequent_size)
    if "max_antecedent" not in options:
        min_length = max(options.get("min_length") or 0, len(options["include"]))
        rule_length = antecedent_size + consequent_size
        options.setdefault("max_length", max(min_length, rule_length, _DEFAULT_MAX_LENGTH))
    return options
