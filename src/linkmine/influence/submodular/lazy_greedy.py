"""Lazy greedy selection (Minoux, 1978), an online bound on the optimum, and local search."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from math import e, inf
from typing import Protocol

import numpy as np

from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.progress import Progress

_BUDGET_TOLERANCE = 1e-12
_MAX_SIZE_FOR_PAIR_SWAPS = 12
_MAX_SWAP_WORK = 100_000  # a trial adds each selected item again, and evaluates all candidates


class SubmodularState(Protocol):
    """A growing set of items under a monotone submodular function."""

    is_quick_in_bulk: bool
    """Whether to recompute all gains in one call when many are stale."""

    def gains(self, items: Int64Array) -> Float64Array:
        """Return the marginal gain of each item."""

    def add(self, item: int) -> None:
        """Add an item to the set."""


type StateFactory = Callable[[], SubmodularState]


@dataclass(frozen=True)
class SearchSpace:
    """The feasible selections: at most ``k`` of ``candidates``, of which earlier ones win ties.

    With a ``budget``, ``costs`` holds a positive cost for each item.
    """

    candidates: Int64Array
    k: int
    costs: Float64Array | None = None
    budget: float = inf

    @property
    def approximation_ratio(self) -> float:
        """The worst-case guarantee of `select_greedily` (Nemhauser 1978; Leskovec 2007)."""
        if self.costs is None:
            return 1 - 1 / e
        return (1 - 1 / e) / 2 if self.k >= len(self.candidates) else 0.0

    def get_costs(self, items: Sequence[int] | Int64Array) -> Float64Array:
        """Return the cost of each item, or zeros if there is no budget."""
        if self.costs is None:
            return np.zeros(len(items))
        return self.costs[np.asarray(items, np.int64)]

    def remove_selected(self, items: Sequence[int]) -> SearchSpace:
        """Return the search space that remains after selecting ``items``."""
        budget = self.budget - self.get_costs(items).sum()
        candidates = self.candidates[~np.isin(self.candidates, items)]
        return replace(self, candidates=candidates, k=self.k - len(items), budget=budget)


@dataclass
class Selection:
    """Items in order of selection. No feasible selection gains more than ``bound``."""

    items: list[int] = field(default_factory=list)
    gains: list[float] = field(default_factory=list)
    bound: float = inf
    evaluation_count: int = 0

    @property
    def value(self) -> float:
        return float(sum(self.gains))

    @property
    def certified_ratio(self) -> float:
        return min(self.value / self.bound, 1.0) if self.bound else 1.0


def select_greedily(
    create_state: StateFactory, space: SearchSpace, bound_space: SearchSpace | None = None
) -> Selection:
    """Select by marginal gain and, under a budget, also by gain per cost. Return the better result.

    With ``bound_space``, also compute the online bound on any selection from that space.
    """
    selections = [_LazyGreedy(create_state(), space, per_cost=False).run(bound_space)]
    if space.costs is not None:
        selections.append(_LazyGreedy(create_state(), space, per_cost=True).run(bound_space))
    best = max(selections, key=lambda selection: selection.value)
    best.bound = min(selection.bound for selection in selections)
    best.evaluation_count = sum(selection.evaluation_count for selection in selections)
    return best


class _LazyGreedy:
    """One greedy pass. A stale gain is an upper bound, so only the top one needs re-evaluation."""

    def __init__(self, state: SubmodularState, space: SearchSpace, *, per_cost: bool) -> None:
        self._state, self._space, self._items = state, space, space.candidates
        self._costs = space.get_costs(self._items)
        self._divisors = self._costs if per_cost else np.ones(len(self._items))
        self._gains = np.array(state.gains(self._items), np.float64)
        self._evaluation_steps = np.zeros(len(self._items), np.int64)
        self._selection = Selection(evaluation_count=len(self._items))

    def run(self, bound_space: SearchSpace | None) -> Selection:
        """Select until a constraint is reached or, under a budget, until every gain is 0."""
        selection, indices = self._selection, self._iter_best_indices()
        with Progress("Selecting") as progress:
            while True:
                step = len(selection.items)
                index = next(indices, None) if step < self._space.k else None
                is_checkpoint = index is None or step.bit_count() <= 1  # 0, 1, 2, 4, 8...
                if bound_space is not None and is_checkpoint:
                    bound = selection.value + self._compute_online_bound(bound_space)
                    selection.bound = min(selection.bound, bound)
                if index is None:
                    return selection
                selection.items.append(int(self._items[index]))
                selection.gains.append(float(self._gains[index]))
                self._state.add(selection.items[-1])
                self._gains[index] = 0
                progress.update(step / self._space.k)

    def _iter_best_indices(self) -> Iterator[int]:
        """Yield the index of the best feasible candidate. The caller adds it before resuming."""
        budget = self._space.budget * (1 + _BUDGET_TOLERANCE)
        min_cost = self._costs.min(initial=inf)
        is_selected, stale_count = np.zeros(len(self._items), np.bool_), 0
        max_stale_count = 256 + len(is_selected) // 256  # beyond this, a bulk update is cheaper
        queue = _PriorityQueue(self._gains / self._divisors)
        while budget >= min_cost and (entry := queue.pop()):
            key, index = entry
            if is_selected[index] or self._costs[index] > budget:
                continue
            if key and self._evaluation_steps[index] < len(self._selection.items):
                self._update_gains(slice(index, index + 1))
            new_key = -float(self._gains[index] / self._divisors[index])
            if new_key > key:
                queue.push(new_key, index)
                stale_count += 1
                if self._state.is_quick_in_bulk and stale_count > max_stale_count:
                    self._update_gains(np.flatnonzero(self._gains))
                    queue, stale_count = _PriorityQueue(self._gains / self._divisors), 0
            elif new_key == 0 and self._space.costs is not None:
                return
            else:
                budget -= self._costs[index]
                is_selected[index] = True
                stale_count = 0
                yield index

    def _update_gains(self, indices: Int64Array | slice) -> None:
        items = self._items[indices]
        # The minimum stops rounding errors from raising a gain.
        self._gains[indices] = np.minimum(self._state.gains(items), self._gains[indices])
        self._evaluation_steps[indices] = len(self._selection.items)
        self._selection.evaluation_count += len(items)

    def _compute_online_bound(self, space: SearchSpace) -> float:
        """Bound the gain of any selection from ``space``, by treating the gains as additive."""
        bound = self._solve_fractional_knapsack(np.ones(len(self._items)), space.k)
        if space.costs is None:
            return bound
        return min(bound, self._solve_fractional_knapsack(self._costs, space.budget))

    def _solve_fractional_knapsack(self, sizes: Float64Array, capacity: float) -> float:
        """Return the optimal total gain, updating the stale gains that it depends on."""
        count = int(min(capacity / sizes.min(initial=inf) + 1, len(sizes)))
        while count:
            ratios = self._gains / sizes
            top = np.argpartition(-ratios, count - 1)[:count]
            top = top[np.argsort(-ratios[top])]
            fractions = ((capacity - sizes[top].cumsum()) / sizes[top] + 1).clip(0, 1)
            is_old = self._evaluation_steps[top] < len(self._selection.items)
            is_stale = (self._gains[top] > 0) & is_old
            if not is_stale[fractions > 0].any():
                return float((self._gains[top] * fractions).sum())
            self._update_gains(top[is_stale])
            count = min(2 * count, len(sizes))  # doubling, because each iteration scans all items
        return 0.0


class _PriorityQueue:
    """A min-queue of ``(key, index)``, whose initial keys are the negated scores."""

    def __init__(self, scores: Float64Array) -> None:
        self._initial_entries, self._heap = _iter_sorted(scores), list[tuple[float, int]]()
        self._next_initial = next(self._initial_entries, None)

    def push(self, key: float, index: int) -> None:
        heapq.heappush(self._heap, (key, index))

    def pop(self) -> tuple[float, int] | None:
        if self._heap and not (self._next_initial and self._next_initial < self._heap[0]):
            return heapq.heappop(self._heap)
        entry, self._next_initial = self._next_initial, next(self._initial_entries, None)
        return entry


def _iter_sorted(scores: Float64Array) -> Iterator[tuple[float, int]]:
    """Yield ``(-score, index)`` in ascending order, sorting lazily in growing batches."""
    upper, count = inf, 1024
    while upper > -inf:
        lower = -np.partition(-scores, count)[count] if count < len(scores) else -inf
        indices = np.flatnonzero((scores >= lower) & (scores < upper))
        for index in indices[np.argsort(-scores[indices], kind="stable")]:
            yield -float(scores[index]), int(index)
        upper, count = lower, 16 * count


def improve_by_swaps(
    create_state: StateFactory, space: SearchSpace, initial: Selection
) -> Selection:
    """Local search: remove one item, or else two, and refill greedily, while the value improves."""
    best, remaining_trials = initial, _MAX_SWAP_WORK // (len(initial.items) + 20)
    while remaining_trials > 0:
        for trial in islice(_iter_swaps(create_state, space, best.items), remaining_trials):
            remaining_trials -= 1
            if trial.value > best.value * (1 + 1e-9):
                best = trial
                break
        else:
            break
    if best is initial:
        return initial
    reordered = select_greedily(create_state, SearchSpace(np.sort(best.items), len(best.items)))
    return replace(reordered, bound=initial.bound)


def _iter_swaps(
    create_state: StateFactory, space: SearchSpace, items: list[int]
) -> Iterator[Selection]:
    for size in (1, 2) if len(items) <= _MAX_SIZE_FOR_PAIR_SWAPS else (1,):
        for removed in combinations(items, size):
            kept = [item for item in items if item not in removed]
            state = create_state()
            gains = []
            for item in kept:
                gains.append(float(state.gains(np.array([item]))[0]))
                state.add(item)
            rest = space.remove_selected(kept)
            rest = replace(rest, candidates=rest.candidates[~np.isin(rest.candidates, removed)])
            refill = _LazyGreedy(state, rest, per_cost=False).run(None)
            yield Selection(kept + refill.items, gains + refill.gains)
