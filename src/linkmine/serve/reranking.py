"""Boosts and diversity caps. Both are exact: they consider every eligible item."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray
from linkmine.serve.catalogue import CatalogueColumn
from linkmine.serve.filters import CatalogueIndex

_DEPTH_GROWTH_FACTOR = 4


class Ranking(NamedTuple):
    """Item codes, best first. Fallbacks follow the scored items."""

    items: IndexArray
    scores: NDArray[np.floating[Any]]
    is_fallback: BoolArray

    def take(self, selection: Any) -> Ranking:
        """Return the entries at a slice, a mask or indices."""
        return Ranking(self.items[selection], self.scores[selection], self.is_fallback[selection])


type Ranker = Callable[[BoolArray, int], Ranking]
"""Takes a mask of eligible items and a length, and returns at most that many of the best."""

EMPTY_RANKING = Ranking(np.empty(0, np.uint32), np.empty(0, np.float32), np.empty(0, np.bool_))


def concatenate_rankings(rankings: Sequence[Ranking]) -> Ranking:
    """Join ``rankings`` in that order."""
    return Ranking(*map(np.concatenate, zip(EMPTY_RANKING, *rankings, strict=True)))


def create_prefix_ranker(fetch_prefix: Callable[[int], Ranking]) -> Ranker:
    """Return a ranker that filters ever longer prefixes of one ranking, until it has enough."""
    prefix, depth = EMPTY_RANKING, 0

    def rank(is_eligible: BoolArray, length: int) -> Ranking:
        nonlocal prefix, depth
        eligible_count = int(np.count_nonzero(is_eligible))
        length = min(length, eligible_count)
        while len(matches := np.flatnonzero(is_eligible[prefix.items])) < length:
            if len(prefix.items) < depth:  # the ranking has no further items
                break
            expected_depth = length * len(is_eligible) // eligible_count
            depth = max(_DEPTH_GROWTH_FACTOR * depth, 2 * expected_depth)
            prefix = fetch_prefix(depth)
        return prefix.take(matches[:length])

    return rank


def create_boosted_ranker(
    rank: Ranker, boosts: Sequence[tuple[BoolArray, float]], popularity: Float64Array
) -> Ranker:
    """Return a ranker that applies each factor of ``boosts`` to the items in its mask.

    A factor multiplies a positive score and divides a negative one, so above 1 it always promotes.
    Fallbacks stay last, in order of boosted ``popularity``. Items with one factor keep their order,
    so merging the best of each such partition gives the best overall.
    """

    def rank_boosted(is_eligible: BoolArray, length: int) -> Ranking:
        partitions = _partition_by_factor(is_eligible, boosts)
        rankings = [rank(mask, length) for mask in partitions.values()]
        factors = np.repeat(list(partitions), [len(ranking.items) for ranking in rankings])
        items, scores, is_fallback = concatenate_rankings(rankings)
        scores = np.where(scores > 0, scores * factors, scores / factors)
        keys = np.where(is_fallback, popularity[items] * factors, scores)
        order = np.lexsort((-factors, -keys, is_fallback))
        return Ranking(items, scores, is_fallback).take(order[:length])

    return rank_boosted


def _partition_by_factor(
    is_eligible: BoolArray, boosts: Sequence[tuple[BoolArray, float]]
) -> dict[float, BoolArray]:
    """Return a mask of the eligible items for each product of factors that occurs."""
    partitions = {1.0: is_eligible}
    for is_boosted, factor in boosts:
        refined: dict[float, BoolArray] = {}
        for product, mask in partitions.items():
            for key, part in (product, mask & ~is_boosted), (product * factor, mask & is_boosted):
                if part.any():
                    refined[key] = refined[key] | part if key in refined else part
        partitions = refined
    return partitions


def create_capped_ranker(
    rank: Ranker, index: CatalogueIndex, caps: Sequence[tuple[CatalogueColumn, int]]
) -> Ranker:
    """Return a ranker that skips an item if one of its values has reached its column's cap."""

    def rank_capped(is_eligible: BoolArray, length: int) -> Ranking:
        counters = [(column, cap, Counter[int]()) for column, cap in caps]

        def try_count_item(item: int) -> bool:
            item_values = []
            for column, cap, counter in counters:
                codes = index.get_value_codes(column, item)
                if any(counter[code] >= cap for code in codes):
                    return False
                item_values.append((counter, codes))
            for counter, codes in item_values:
                counter.update(codes)
            return True

        rankings, depth = [], _DEPTH_GROWTH_FACTOR * length
        while True:
            candidates, selected = rank(is_eligible, depth), list[int]()
            for position, item in enumerate(candidates.items.tolist()):
                if len(selected) < length and try_count_item(item):
                    selected.append(position)
            rankings.append(candidates.take(selected))
            length -= len(selected)
            if not length or len(candidates.items) < depth:
                return concatenate_rankings(rankings)
            is_eligible = is_eligible.copy()
            is_eligible[candidates.items] = False
            for column, cap, counter in counters:
                full_codes = [code for code, count in counter.items() if count >= cap]
                is_eligible &= ~index.match_value_codes(column, full_codes)

    return rank_capped
