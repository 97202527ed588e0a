"""CELF: lazy greedy influence maximisation by simulation (Leskovec and others, KDD 2007)."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np

from linkmine.data.graph import Graph
from linkmine.influence._diffusion.live_edge_objective import SpreadState
from linkmine.influence._diffusion.model import DiffusionModel, Options
from linkmine.influence._diffusion.monte_carlo import Simulator
from linkmine.influence._diffusion.spread_estimation import evaluate_seeds
from linkmine.influence.submodular.constraints import resolve_constraints
from linkmine.influence.submodular.maximization import build_selection_info, maximise_objective
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.validation import check_int

_MAX_WORK = 1e11
_PILOT_NODES = 16
_PILOT_RUNS = 4


def celf(
    graph: Graph,
    k: int | None = None,
    model: str = "cascade",
    *,
    runs: int = 1000,
    costs: Mapping[Any, float] | None = None,
    budget: float | None = None,
    barred: Iterable[object] = (),
    chosen: Iterable[object] = (),
    **options: Unpack[Options],
) -> Result:
    """Influence maximisation by CELF, on ``runs`` live-edge samples. `seeds` is much faster.

    The other parameters and the result are those of `seeds`. ``info["certified"]`` is a lower bound
    on the approximation ratio within those samples, and the spread is estimated from new ones.
    """
    diffusion = DiffusionModel(graph, model, **options)
    constraints = resolve_constraints(graph.ids, k, costs, budget, barred, chosen)
    simulator = Simulator(diffusion)
    candidates = constraints.space.candidates
    runs = check_int("runs", runs, 2, 10**8)
    pilot_seeds = diffusion.rng.choice(candidates, (_PILOT_NODES, 1)).astype(np.uint32)
    pilots = (simulator.simulate(seed, _PILOT_RUNS, initial_count=1) for seed in pilot_seeds)
    work_per_run = np.mean([pilot.work for pilot in pilots]) / _PILOT_RUNS
    if work_per_run * runs * len(candidates) > _MAX_WORK:
        raise InputError(
            f"CELF would simulate {len(candidates):,} nodes {runs:,} times each, which would take "
            "many minutes here. Use reverse-reachable sampling, or fewer runs"
        )
    create_state = partial(SpreadState, simulator, runs, diffusion.threads)
    selection, _ = maximise_objective(create_state, constraints, swap=False)
    stats = build_selection_info(constraints, selection)
    note = (
        f"On its samples, the gain is at least {int(100 * selection.certified_ratio)}% of optimal."
    )
    result, _ = evaluate_seeds(diffusion, constraints, selection.items, "celf")
    info = {
        **result.info,
        **{key: stats[key] for key in ("certified", "guarantee", "evaluations")},
        "worlds": runs,
        "notes": [*result.info["notes"], note],
    }
    return Result(result.table, info)
