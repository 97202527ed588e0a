"""One interface to Eclat and Apriori, and diagnostics for results that are too large or empty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.data.baskets import Baskets, BasketSource
from linkmine.rules._mining.apriori import run_apriori
from linkmine.rules._mining.counting import count_itemsets
from linkmine.rules._mining.eclat import run_eclat
from linkmine.rules._mining.itemset_table import FREQUENT, ItemsetTable, Query, ResultLimitError
from linkmine.rules._mining.records import expand_records
from linkmine.rules.constraints import Constraints, check_count
from linkmine.runtime.arrays import IndexArray, as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import get_memory_limit
from linkmine.runtime.messages import format_option, format_value, pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.validation import check_choice
from linkmine.scale.engine import Engine

_DEFAULT_LIMIT = 50_000_000
_MAX_LIMIT = 2**31 - 1
_BYTES_PER_ROW = 400


def resolve_limit(limit: int | None) -> int:
    """Validate ``limit``. The default leaves most of the available memory free."""
    if limit is None:
        return min(_DEFAULT_LIMIT, get_memory_limit() // _BYTES_PER_ROW)
    return min(check_count("limit", limit), _MAX_LIMIT)


@dataclass(frozen=True)
class Miner:
    """Baskets, the constraints on their itemsets, and the options of the search."""

    baskets: BasketSource
    constraints: Constraints
    limit: int
    threads: int | None
    method: str | None = None
    engine: Engine | None = None

    def __post_init__(self) -> None:
        resolve_thread_count(self.threads)
        if self.method is not None:
            check_choice("method", self.method, ("eclat", "apriori"))
        if self.engine and not self.engine.is_in_memory and self.uses_apriori:
            raise InputError("only method='eclat', on baskets in memory, runs on a cluster")
        if self.method == "eclat" and not isinstance(self.baskets, Baskets):
            raise InputError("streamed baskets can only be mined by method='apriori'")

    @property
    def uses_apriori(self) -> bool:
        return self.method == "apriori" or not isinstance(self.baskets, Baskets)

    @property
    def max_item_support(self) -> int:
        """The highest support count of an allowed item."""
        return int(self.baskets.item_counts[self.constraints.is_allowed].max(initial=0))

    def mine_itemsets(self, kind: int, min_count: int, item_values: NDArray[Any]) -> ItemsetTable:
        """Mine the itemsets that meet the constraints, with items as ``item_values[code]``."""
        constraints = self.constraints
        query = self._build_query(kind, min_count)
        if not self.uses_apriori:
            return expand_records(self._mine_records(query), query, 0, item_values, self.threads)
        itemsets = run_apriori(self.baskets, constraints.is_allowed, query, self.threads)
        is_required = np.isin(itemsets.indices, constraints.required)
        cumulative = np.cumulative_sum(is_required, include_initial=True)
        has_required = np.diff(cumulative[itemsets.indptr]) == len(constraints.required)
        itemsets = itemsets.select_rows(has_required & (itemsets.lengths >= constraints.min_length))
        return itemsets._replace(indices=item_values[itemsets.indices])

    def check_size(self, kind: int, min_count: int) -> None:
        """Raise `ResultLimitError` if `mine_itemsets` would, without expanding the records."""
        query = self._build_query(kind, min_count)
        if self.uses_apriori:
            run_apriori(self.baskets, self.constraints.is_allowed, query, self.threads)
        else:
            self._mine_records(query)

    def mine_with_subsets(self, min_count: int) -> ItemsetTable:
        """Mine the frequent itemsets that can generate rules, and all of their subsets."""
        required = self.constraints.required
        query = self._build_query(FREQUENT, min_count)._replace(min_length=1)
        if self.uses_apriori:
            return run_apriori(self.baskets, self.constraints.is_allowed, query, self.threads)
        # Only the baskets with the required items are mined. Each itemset is expanded with every
        # subset of those items, and then recounted in all the baskets.
        records = self._mine_records(query._replace(limit=self.limit >> min(len(required), 62)))
        codes = as_readonly(np.arange(self.baskets.n_items, dtype=np.uint32))
        itemsets = expand_records(records, query, len(required), codes, self.threads)
        if not len(required):
            return itemsets
        counts = count_itemsets(self.baskets, itemsets.indptr, itemsets.indices, self.threads)
        return itemsets._replace(counts=counts)

    def _build_query(self, kind: int, min_count: int) -> Query:
        constraints = self.constraints
        return Query(kind, min_count, constraints.min_length, constraints.max_length, self.limit)

    def _mine_records(self, query: Query) -> list[IndexArray]:
        assert isinstance(self.baskets, Baskets)
        matrix, required = self.baskets.contents, self.constraints.required
        if len(required):
            required_counts = matrix.select(np.isin(matrix.indices, required)).degrees()
            matrix = matrix.take(np.flatnonzero(required_counts == len(required)))
        engine = self.engine or Engine(self.threads)
        return run_eclat(matrix, self.constraints.is_allowed, required, query, engine)

    def bisect_min_count(self, infeasible: int, try_mining: Callable[[int], object]) -> int:
        """Find, to within 5%, the lowest count above ``infeasible`` that stays within the limit."""
        feasible = self.max_item_support + 1
        while feasible - infeasible > max(1, feasible // 20):
            middle = max(isqrt(infeasible * feasible), feasible // 4, infeasible + 1)
            middle = min(middle, feasible - 1)
            try:
                try_mining(middle)
                feasible = middle
            except ResultLimitError:
                infeasible = middle
        return feasible

    def build_limit_error(
        self, noun: str, min_count: int, try_mining: Callable[[int], object], remedy: str
    ) -> InputError:
        """Build the error for more than ``limit`` results, with a ``min_count`` that would fit."""
        feasible = self.bisect_min_count(min_count, try_mining)
        if feasible <= self.max_item_support:
            support = self._format_support(feasible)
            advice = f"A min_count of {feasible} ({support} of the baskets) would fit. Or"
        else:
            advice = "Every min_count exceeds the limit or gives no results, so"
        return InputError(
            f"there are more than {self.limit:,} {noun} at a count of {min_count:,}. {advice} "
            f"{remedy}, set {format_option('max_length')}, or raise {format_option('limit')}"
        )

    def _format_support(self, count: int) -> str:
        return f"{100 * count / self.baskets.n_baskets:.3g}%"

    def describe_threshold(self, min_count: int) -> str:
        """Return ``min_count`` as a phrase for a note."""
        total = pluralize(self.baskets.n_baskets, "basket")
        return f"in at least {min_count:,} of {total} ({self._format_support(min_count)})"

    def describe_max_support(self, *, include_pairs: bool = False) -> str:
        """Return a note on the highest support, for a search that found nothing."""
        count = self.max_item_support
        if not count:
            return "No basket contains an allowed item."
        code = int(np.argmax(self.baskets.item_counts * self.constraints.is_allowed))
        note = (
            f"The highest support is {self._format_support(count)}: "
            f"{pluralize(count, 'basket')} with {format_value(self.baskets.items[code])}."
        )
        if not include_pairs:
            return note
        try:
            count = self._find_max_pair_support()
        except ResultLimitError:
            return note
        support = self._format_support(count)
        return f"{note} For a pair of items it is {support}: {pluralize(count, 'basket')}."

    def _find_max_pair_support(self) -> int:
        """Halve ``min_count`` until a pair of allowed items is frequent."""
        flags = np.where(self.constraints.is_allowed, 0, self.constraints.flags).astype(np.uint8)
        any_pair = Constraints(
            min_length=2, max_length=2, max_antecedent=1, max_consequent=1, flags=flags
        )
        miner, min_count = replace(self, constraints=any_pair), self.max_item_support
        while min_count:
            pairs = miner.mine_itemsets(FREQUENT, min_count, self.baskets.list_builder.physical_ids)
            if pairs.row_count:
                return int(pairs.counts.max())
            min_count //= 2
        return 0
