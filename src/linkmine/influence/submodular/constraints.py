"""Validation of cardinality, budget and membership constraints, and their mapping to indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import resolve_codes, scatter_by_id
from linkmine.influence.submodular.lazy_greedy import SearchSpace
from linkmine.runtime.arrays import IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_values, pluralize
from linkmine.runtime.validation import check_float, check_int

_DEFAULT_SEED_COUNT = 50


@dataclass(frozen=True)
class Constraints:
    """The constraints on a selection, as indices into ``ids``, whose name is used in messages."""

    ids: pl.Series
    space: SearchSpace
    chosen: IndexArray
    notes: list[str]

    def prepend_chosen(self, items: list[int]) -> IndexArray:
        return np.append(self.chosen, items).astype(np.uint32)

    def replace_candidates(self, candidates: Int64Array) -> Constraints:
        return replace(self, space=replace(self.space, candidates=candidates))

    def build_table(self, items: list[int], gains: Any, **extra_columns: Any) -> pl.DataFrame:
        """List the selected items in order, with their costs if there is a budget."""
        columns = {
            self.ids.name: self.ids.gather(items),
            "gain": pl.Series(gains, dtype=pl.Float64),
            **extra_columns,
        }
        if self.space.costs is not None:
            columns["cost"] = self.space.get_costs(items)
        return pl.DataFrame(columns)


def resolve_constraints(
    ids: pl.Series,
    k: int | None,
    costs: Mapping[Any, float] | None = None,
    budget: float | None = None,
    barred: Iterable[object] = (),
    chosen: Iterable[object] = (),
    default_k: int = _DEFAULT_SEED_COUNT,
) -> Constraints:
    """Validate the public parameters. Without ``k`` or a budget, select up to ``default_k``."""
    if (costs is None) != (budget is None):
        raise InputError(f"pass both {format_option('costs')} and {format_option('budget')}")
    excluded = np.unique(resolve_codes(ids, barred, "barred"))
    initial = np.unique(resolve_codes(ids, chosen, "chosen"))
    if len(overlap := ids.gather(np.intersect1d(excluded, initial))):
        raise InputError(f"these ids are both barred and chosen: {format_values(overlap)}")
    is_candidate = np.ones(len(ids), np.bool_)
    is_candidate[excluded] = is_candidate[initial] = False
    item_costs, max_cost = None, np.inf
    noun, notes = ids.name, []
    if costs is not None:
        if not isinstance(costs, Mapping):
            raise InputError("costs must be a mapping from ids to numbers, such as a dict")
        max_cost = check_float("budget", budget, 0.0, 1e300)
        item_costs = scatter_by_id(ids, costs, "cost", positive=True)
        if missing_count := int((is_candidate & (item_costs == 0)).sum()):
            notes.append(f"Excluded {pluralize(missing_count, noun)} without a cost.")
        is_candidate &= (item_costs > 0) & (item_costs <= max_cost)
        if not is_candidate.any():
            raise InputError(f"no {noun} has a cost within the budget of {max_cost:g}")
    candidates = np.flatnonzero(is_candidate)
    if k is None:
        k = default_k if costs is None else len(candidates)
    elif (k := check_int("k", k, 1)) > len(candidates) and costs is None:
        available = pluralize(len(candidates), noun)
        raise InputError(f"k is {k:,}, but there are only {available} to select from")
    if not len(candidates):
        raise InputError(f"there is no {noun} left to select")
    space = SearchSpace(candidates, min(k, len(candidates)), item_costs, max_cost)
    return Constraints(ids, space, initial, notes)
