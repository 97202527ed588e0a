"""Maximisation of any monotone submodular function."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any

import numpy as np

from linkmine.data.ids.mapping import parse_declared_ids
from linkmine.influence.submodular.constraints import Constraints, resolve_constraints
from linkmine.influence.submodular.lazy_greedy import (
    Selection,
    StateFactory,
    SubmodularState,
    improve_by_swaps,
    select_greedily,
)
from linkmine.influence.submodular.objectives import Objective
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_DEFAULT_K = 10


def lazy_greedy(
    objective: Objective | Callable[[list[Any]], float],
    k: int | None = None,
    *,
    items: Iterable[object] | None = None,
    costs: Mapping[Any, float] | None = None,
    budget: float | None = None,
    barred: Iterable[object] = (),
    chosen: Iterable[object] = (),
    swap: bool = False,
) -> Result:
    """Submodular maximisation by the lazy greedy algorithm. Earlier items win ties.

    Parameters
    ----------
    objective
        `Coverage`, `FacilityLocation`, or a function of a list of ``items``. It must be monotone
        (no item lowers it) and submodular (no item adds more to a set than to a subset of it).
    k
        The number of items to select: by default 10, or as many as ``budget`` allows.
    costs, budget
        ``{item: cost}``, and the maximum total cost. An item without a cost cannot be selected.
    barred, chosen
        Items to exclude, and items that are already in the set.
    swap
        Whether to improve the greedy selection by local search with swaps.

    Returns
    -------
    Result
        ``item``, its marginal ``gain``, and the cumulative ``value``. In ``info``, ``bound`` is an
        upper bound on the gain of any feasible selection, ``certified`` is the value divided by
        that bound, and ``guarantee`` is the worst-case approximation ratio.

    Examples
    --------
    >>> words = ["tea", "team", "milk", "jam"]
    >>> lazy_greedy(lambda selected: len(set("".join(selected))), 2, items=words).table.rows()
    [('team', 4.0, 4.0), ('milk', 3.0, 7.0)]
    """
    if isinstance(objective, Objective) == (items is not None):
        raise InputError("items is required if objective is a function, and not allowed otherwise")
    if not isinstance(objective, Objective):
        objective = _FunctionObjective(objective, [] if items is None else list(items))
    ids = objective.items.alias("item")
    constraints = resolve_constraints(ids, k, costs, budget, barred, chosen, _DEFAULT_K)
    greedy, selection = maximise_objective(objective.start, constraints, swap=swap)
    stats = build_selection_info(constraints, selection)
    ratio = selection.certified_ratio
    note = f"The selection gains {selection.value:g}, at least {ratio:.1%} of optimal."
    notes = [*constraints.notes, note]
    info = {"method": "lazy_greedy", **stats, "greedy_value": greedy.value, "notes": notes}
    values = np.cumsum(selection.gains)
    return Result(constraints.build_table(selection.items, selection.gains, value=values), info)


def maximise_objective(
    create_state: StateFactory, constraints: Constraints, *, swap: bool, with_bound: bool = True
) -> tuple[Selection, Selection]:
    """Return the greedy selection, and the selection after any swaps."""

    def create_initial_state() -> SubmodularState:
        state = create_state()
        for item in constraints.chosen:
            state.add(int(item))
        return state

    space = constraints.space
    greedy = select_greedily(create_initial_state, space, space if with_bound else None)
    if space.approximation_ratio:
        greedy.bound = min(greedy.bound, greedy.value / space.approximation_ratio)
    return greedy, improve_by_swaps(create_initial_state, space, greedy) if swap else greedy


def build_selection_info(constraints: Constraints, selection: Selection) -> dict[str, Any]:
    """Return the ``info`` entries that describe the quality of a selection."""
    return {
        "value": selection.value,
        "bound": selection.bound,
        "certified": selection.certified_ratio,
        "guarantee": constraints.space.approximation_ratio,
        "evaluations": selection.evaluation_count,
    }


class _FunctionObjective(Objective):
    def __init__(self, function: Callable[[list[Any]], float], items: list[Any]) -> None:
        self._function, self._objects = function, items
        self.items = parse_declared_ids(items, len(items), "items")

    def start(self) -> SubmodularState:
        return _FunctionState(self._function, self._objects)


class _FunctionState:
    """Computes gains by calling a set function, and checks that it is monotone and submodular."""

    is_quick_in_bulk = False

    def __init__(self, function: Callable[[list[Any]], float], objects: list[Any]) -> None:
        self._function, self._objects, self._selected = function, objects, list[Any]()
        self._value = float(function([]))
        self._gains = np.full(len(objects), np.inf)

    def gains(self, items: Int64Array) -> Float64Array:
        gains = np.array([max(self._evaluate_with(item) - self._value, 0) for item in items], float)
        has_increased = gains > self._gains[items] + 1e-9 * (abs(self._value) + gains)
        if has_increased.any():
            name = format_value(self._objects[items[has_increased.argmax()]])
            raise InputError(
                f"the gain of {name} increases as the set grows, so the objective is not submodular"
            )
        self._gains[items] = gains
        return gains

    def add(self, item: int) -> None:
        self._value = self._evaluate_with(item)
        self._selected.append(self._objects[item])

    def _evaluate_with(self, item: int) -> float:
        value = float(self._function([*self._selected, self._objects[item]]))
        if not isfinite(value) or value < self._value - 1e-9 * abs(self._value):
            raise InputError(
                f"adding {format_value(self._objects[item])} changes the objective "
                f"from {self._value:g} to {value:g}, so it is not monotone"
            )
        return value
