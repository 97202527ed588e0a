"""Sensor placement for outbreak detection (Leskovec and others, KDD 2007)."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from linkmine.data.scenarios import Scenarios
from linkmine.influence.submodular.constraints import resolve_constraints
from linkmine.influence.submodular.maximization import build_selection_info, maximise_objective
from linkmine.influence.submodular.objectives import FacilityLocationState
from linkmine.io.scenarios import read_scenarios
from linkmine.results.result import Result
from linkmine.runtime.messages import pluralize
from linkmine.sparse.csr import CSRMatrix

_DEFAULT_K = 5


def sensors(
    scenarios: Any,
    k: int | None = None,
    *,
    costs: Mapping[Any, float] | None = None,
    budget: float | None = None,
    barred: Iterable[object] = (),
    chosen: Iterable[object] = (),
    swap: bool = True,
) -> Result:
    """Sensor placement for outbreak detection: the locations that minimise the mean impact.

    The impact of a scenario is the minimum over the selected locations that detect it.

    Parameters
    ----------
    scenarios
        The result of `linkmine.read_scenarios`, or a file or table that it reads without options.
    k
        The number of sensors: by default 5, or as many as ``budget`` allows. Sensors with no gain
        are omitted.
    costs, budget, barred, chosen
        As for `seeds`.
    swap
        Whether to improve the greedy selection by local search with swaps.

    Returns
    -------
    Result
        Each ``location``, its marginal ``gain``, and the mean ``impact`` so far. ``info`` has the
        final ``impact``, ``greedy_impact``, ``impact_before``, the fraction of scenarios
        ``detected``, and a ``lower_bound`` on the impact of any feasible selection.
    """
    data = scenarios if isinstance(scenarios, Scenarios) else read_scenarios(scenarios)
    constraints = resolve_constraints(data.locations, k, costs, budget, barred, chosen, _DEFAULT_K)
    savings = data.savings()
    create_state = partial(FacilityLocationState, savings)
    initial_state = create_state()
    for location in constraints.chosen:
        initial_state.add(int(location))
    initial_impact = float(data.undetected.mean() - initial_state.max_benefits.sum())
    greedy, selection = maximise_objective(create_state, constraints, swap=swap)
    sensor_count = sum(gain > 0 for gain in selection.gains)
    locations, gains = selection.items[:sensor_count], selection.gains[:sensor_count]
    all_locations = np.append(constraints.chosen, locations).astype(np.int64)
    detected = len(np.unique(data.impacts.take(all_locations).indices)) / len(data.undetected)
    impact, greedy_impact = initial_impact - selection.value, initial_impact - greedy.value
    min_impact = float(data.undetected.mean() - _sum_column_maxima(savings))
    lower_bound = min(max(initial_impact - selection.bound, min_impact), impact)
    notes = [
        *constraints.notes,
        f"With {pluralize(sensor_count, 'sensor')} the mean impact falls from "
        f"{initial_impact:,.2f} to {impact:,.2f}, and {detected:.0%} of the scenarios are "
        f"detected. The lower bound for any selection is {lower_bound:,.2f}.",
    ]
    if selection is not greedy:
        notes.append(f"Swaps improved on the greedy selection, which gave {greedy_impact:,.2f}.")
    if sensor_count < len(selection.items):
        notes.append("No further sensor would lower the impact.")
    info = {
        "method": "sensors",
        **build_selection_info(constraints, selection),
        "impact": impact,
        "greedy_impact": greedy_impact,
        "impact_before": initial_impact,
        "lower_bound": lower_bound,
        "detected": detected,
        "input": data.info,
        "notes": notes,
    }
    table = constraints.build_table(locations, gains, impact=initial_impact - np.cumsum(gains))
    return Result(table, info)


def _sum_column_maxima(matrix: CSRMatrix) -> float:
    maxima = np.zeros(matrix.n_columns)
    np.maximum.at(maxima, matrix.indices, matrix.values())
    return float(maxima.sum())
