"""Top-k rule mining, by lowering the minimum support until the result is exact.

The top-k threshold, ``min_value``, is the metric of the k-th best rule so far. It never decreases.
"""

from contextlib import suppress
from dataclasses import dataclass
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np
import polars as pl

from linkmine.data.baskets import Baskets
from linkmine.rules._generation.enumeration import (
    ITEMSET_ROW,
    MAX_RULE_LENGTH,
    Criteria,
    generate_rules,
)
from linkmine.rules._generation.fisher import compute_bonferroni_factors, compute_rule_p_values
from linkmine.rules._generation.negative_candidates import find_negative_candidates
from linkmine.rules._generation.opus import run_opus
from linkmine.rules._generation.table import build_rule_table, compute_metrics
from linkmine.rules._mining.itemset_hash_table import build_hash_table
from linkmine.rules._mining.itemset_table import ItemsetTable, ResultLimitError
from linkmine.rules._mining.miner import Miner
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.progress import Progress

_MAX_BACKOFFS = 3
_RULES_PER_ITEMSET = 4  # the limit on rules, as a multiple of the limit on itemsets


class TopRules(NamedTuple):
    """The best rules, the ``min_count`` reached, and whether it makes the result exact."""

    table: pl.DataFrame
    min_count: int
    exhaustive: bool


@dataclass(frozen=True)
class TopKSearch:
    """A search for the best ``k`` rules. If ``criteria.sign`` is -1, a lower metric is better."""

    miner: Miner
    criteria: Criteria
    k: int
    metric: str
    max_p: float

    def run(self, min_count: int) -> TopRules:
        """Halve the support threshold, not below ``min_count``, until the result is exact.

        Past the limit on itemsets, switch to branch and bound if it applies, or else back off.
        """
        reached = self.miner.max_item_support + 1
        best = self._find_best(reached, -np.inf)  # an empty table with the right schema
        target = min_count
        infeasible = backoff_count = 0
        with Progress("Searching for rules") as progress:
            while reached > target and reached - infeasible > 1 and backoff_count <= _MAX_BACKOFFS:
                trial = max(reached // 2, target, isqrt(reached * infeasible), infeasible + 1)
                try:
                    best = self._find_best(trial, self._get_min_value(best))
                    reached = trial
                    target = max(self._compute_count_bound(best), min_count)
                except ResultLimitError:
                    if not backoff_count and self._supports_opus:
                        with suppress(ResultLimitError):
                            return self._run_branch_and_bound(best, reached, min_count)
                    infeasible = trial
                    backoff_count += 1
                progress.update(1 - np.log(reached) / np.log(self.miner.baskets.n_baskets + 2))
        return TopRules(best, reached, exhaustive=reached <= target)

    def _run_branch_and_bound(self, best: pl.DataFrame, reached: int, min_count: int) -> TopRules:
        """Search short antecedents first, which is cheap and raises the bounds for longer ones."""
        min_value = self._get_min_value(best)
        target = max(self._compute_count_bound(best), min_count)
        for trial, max_size in (reached // 2, 1), (0, 1), (0, 2):
            with suppress(ResultLimitError):
                best = self._find_best(max(trial, target), min_value, max_size)
                min_value = max(min_value, self._get_min_value(best))
                target = max(target, self._compute_count_bound(best))
        best = self._find_best(target, min_value, MAX_RULE_LENGTH)
        return TopRules(best, target, exhaustive=True)

    @property
    def _supports_opus(self) -> bool:
        is_supported = self.criteria.sign > 0 and self.miner.constraints.max_consequent == 1
        return is_supported and isinstance(self.miner.baskets, Baskets)

    def _get_min_value(self, best: pl.DataFrame) -> float:
        """Return the top-k threshold, multiplied by ``criteria.sign``."""
        if best.height < self.k:
            return -np.inf
        return float(self.criteria.sign * best[self.metric][-1])

    def _compute_count_bound(self, best: pl.DataFrame) -> int:
        """Return a support count below which no rule can enter the top k."""
        if best.height < self.k:
            return 1
        last = best.row(-1, named=True)
        if self.metric == "leverage":  # bounded by the support, or if negative the expected support
            return max(ceil(abs(last["leverage"]) * self.miner.baskets.n_baskets * (1 - 1e-12)), 1)
        is_saturated = self.metric != "lift" and last["confidence"] == 1
        return int(last["count"]) if self.metric == "support" or is_saturated else 1

    def _find_best(
        self, min_count: int, min_value: float, max_size: int | None = None
    ) -> pl.DataFrame:
        """Return the top k at ``min_count``. With ``max_size``, OPUS finds their itemsets."""
        miner, sign = self.miner, self.criteria.sign
        baskets, threads = miner.baskets, miner.threads
        if max_size is not None:
            itemsets = run_opus(
                miner, self.criteria, min_count, self.metric, min_value, self.max_p, max_size
            )
        elif sign > 0:
            itemsets = miner.mine_with_subsets(min_count)
        else:
            itemsets = find_negative_candidates(miner, min_count)
        hash_table = build_hash_table(itemsets, baskets.n_items)
        criteria, limit = self._tighten_criteria(min_value), _RULES_PER_ITEMSET * miner.limit
        rules = generate_rules(miner, itemsets, hash_table, criteria, limit)
        factors = compute_bonferroni_factors(miner.constraints, baskets.n_items)[itemsets.lengths]

        def run_tests(rules: IndexArray) -> tuple[Float64Array, Float64Array]:
            independence, productivity = compute_rule_p_values(
                rules, itemsets, hash_table, baskets.n_baskets, sign, threads
            )
            return independence, np.minimum(productivity * factors[rules[:, ITEMSET_ROW]], 1)

        values = sign * compute_metrics(rules, itemsets, baskets.n_baskets, threads)[self.metric]
        rules = rules[values >= min_value]
        if self.max_p < 1:
            _, adjusted = run_tests(rules)
            rules = rules[adjusted <= self.max_p]
        rules = self._select_top_k(rules, itemsets)
        p_values, adjusted = run_tests(rules)
        table = build_rule_table(rules, itemsets, baskets, threads)
        return table.with_columns(p_value=p_values, p_adjusted=adjusted)

    def _tighten_criteria(self, min_value: float) -> Criteria:
        """Let a top-k threshold on lift or confidence prune rule generation."""
        if min_value > 0 and self.metric == "lift":
            return self.criteria._replace(min_lift=min_value)
        if min_value > 0 and self.metric == "confidence":
            return self.criteria._replace(min_confidence=min_value)
        return self.criteria

    def _select_top_k(self, rules: IndexArray, itemsets: ItemsetTable) -> IndexArray:
        """Return the best ``k`` rules, sorted by the metric, then count, then confidence."""
        sign = self.criteria.sign
        values = compute_metrics(rules, itemsets, self.miner.baskets.n_baskets, self.miner.threads)
        keys = {
            "value": sign * values[self.metric],
            "count": values["count"],
            "confidence": sign * values["confidence"],
        }
        ranked = pl.LazyFrame(keys).with_row_index()
        ranked = ranked.sort(*keys, descending=True, maintain_order=True)
        rows = ranked.head(min(self.k, len(rules))).collect()["index"]
        return rules.take(rows.to_numpy(), axis=0)
