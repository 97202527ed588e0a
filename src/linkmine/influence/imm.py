"""Influence maximisation by reverse-reachable sampling (IMM), validated by simulation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from linkmine.data.graph import Graph
from linkmine.influence._diffusion.live_edge_objective import SpreadState, estimate_state_bytes
from linkmine.influence._diffusion.model import DiffusionModel, Options
from linkmine.influence._diffusion.monte_carlo import Simulator
from linkmine.influence._diffusion.rr_sampling import DEFAULT_EPSILON, IMMResult, run_imm
from linkmine.influence._diffusion.spread_estimation import (
    DEFAULT_MAX_WORK,
    MAX_RUNS,
    SpreadEstimate,
    evaluate_seeds,
)
from linkmine.influence.submodular.constraints import Constraints, resolve_constraints
from linkmine.influence.submodular.maximization import maximise_objective
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.messages import format_option
from linkmine.runtime.validation import check_float
from linkmine.scale.factory import create_engine

_SHORTLIST_SIZE_PER_SEED = 4  # for each of three scores
_MIN_WORLDS = 64
_INITIAL_RUNS = 200
_DEFAULT_GIGABYTES = 1.0


def seeds(
    graph: Graph,
    k: int | None = None,
    model: str = "cascade",
    *,
    costs: Mapping[Any, float] | None = None,
    budget: float | None = None,
    barred: Iterable[object] = (),
    chosen: Iterable[object] = (),
    epsilon: float = DEFAULT_EPSILON,
    memory: float = _DEFAULT_GIGABYTES,
    engine: Any = None,
    **options: Unpack[Options],
) -> Result:
    """Influence maximisation by reverse-reachable sampling: the seed set of largest spread.

    Parameters
    ----------
    k
        The number of seeds: by default 50, or as many as ``budget`` allows.
    model
        ``cascade`` or ``threshold``, as for `spread`.
    costs, budget
        ``{node: cost}``, and the maximum total cost. A node without a cost cannot be selected.
    barred, chosen
        Nodes to exclude, and nodes that are already seeds, which do not count towards ``k``.
    epsilon
        As in IMM, whose approximation ratio is 1 - 1/e - epsilon. Halving it quadruples the time.
    memory
        The memory limit of the samples, in gigabytes.
    engine
        ``dask``, a scheduler address or a client, to draw the samples on a cluster.
    **options
        ``probability``, ``reverse``, ``targets``, ``seed`` and ``threads``: see `Options`.

    Returns
    -------
    Result
        Each ``node`` in order of selection, its marginal ``gain`` and the cumulative ``spread``,
        all from independent simulations. ``info`` has the ``mean``, ``stderr`` and ``interval`` of
        the total spread, and ``certified``: a 95% lower bound on the approximation ratio.

    Examples
    --------
    >>> edges = [("A", n) for n in "1234"] + [("B", n) for n in "123"] + [("C", "5"), ("C", "6")]
    >>> seeds(Graph.from_edges(edges), 3, probability=1).table.rows()
    [('A', 5.0, 5.0), ('C', 3.0, 8.0), ('B', 1.0, 9.0)]
    """
    diffusion = DiffusionModel(graph, model, **options)
    constraints = resolve_constraints(graph.ids, k, costs, budget, barred, chosen)
    return select_seeds(diffusion, constraints, epsilon, memory, engine)


def select_seeds(
    model: DiffusionModel,
    constraints: Constraints,
    epsilon: float = DEFAULT_EPSILON,
    memory: float = _DEFAULT_GIGABYTES,
    engine: Any = None,
) -> Result:
    """Run `seeds` for a validated model and constraints."""
    engine = create_engine(engine, model.threads, "sampling", ["dask"])
    epsilon = check_float("epsilon", epsilon, 1e-3, 1.0)
    max_bytes = 1e9 * check_float("memory", memory, 1e-3, 1e6)
    by_degree = sort_by_score(constraints.space.candidates, model.out_edges.degrees())
    constraints = constraints.replace_candidates(by_degree)  # higher degrees win ties
    imm = run_imm(model, constraints, epsilon, max_bytes, engine)
    max_work = max(DEFAULT_MAX_WORK, imm.work / 6)
    validator = _SimulationValidator(model, constraints, max_work, max_bytes)
    selected, notes = imm.seeds, []
    if not imm.is_complete:
        notes.append(
            f"Sampling reached its work limit or {format_option('memory')} "
            "before it could guarantee epsilon."
        )
        selected = validator.select_better(selected, validator.select_from_shortlist(imm))
    if constraints.space.costs is None:
        baseline = by_degree[: constraints.space.k].tolist()
        if validator.select_better(selected, baseline) is baseline:
            selected = validator.run_celf(np.array(baseline)) or baseline
            notes.append("The nodes of highest degree did at least as well, so they were selected.")
    result, estimate = evaluate_seeds(model, constraints, selected, "seeds", max_work)
    upper_bound = max(imm.upper_bound, estimate.mean)
    certified = max(estimate.mean - estimate.margin, 0) / upper_bound
    ratio_note = f"That is at least {int(100 * certified)}% of the optimum, with 95% confidence."
    info = {
        **result.info,
        "certified": certified,
        "upper_bound": upper_bound,
        "samples": imm.set_count,
        "epsilon": epsilon,
        "notes": [*result.info["notes"], ratio_note, *notes],
    }
    return Result(result.table, info)


def sort_by_score(candidates: Int64Array, scores: Any) -> Int64Array:
    """Sort ``candidates`` by descending ``scores[candidate]``. The sort is stable."""
    return candidates.take(np.argsort(-np.asarray(scores)[candidates], kind="stable"))


@dataclass(frozen=True)
class _SimulationValidator:
    """Checks seed sets by forward simulation, which is cheap where RR sampling is expensive."""

    model: DiffusionModel
    constraints: Constraints
    max_work: float
    max_bytes: float

    def select_better(self, incumbent: list[int], challenger: list[int] | None) -> list[int]:
        """Return the seeds of larger spread in paired runs, adding runs if they are close."""
        if challenger is None or set(incumbent) == set(challenger):
            return incumbent
        simulator = Simulator(self.model)
        for runs in (_INITIAL_RUNS, MAX_RUNS):
            first = self._simulate_spreads(simulator, incumbent, runs)
            second = self._simulate_spreads(simulator, challenger, runs)
            difference = SpreadEstimate.from_runs(first[: len(second)] - second[: len(first)])
            if abs(difference.mean) > 2 * difference.margin or difference.sample_size < runs:
                break
        # With few runs, the challenger must be significantly better.
        margin = difference.margin if difference.sample_size < _INITIAL_RUNS else 0
        return incumbent if difference.mean + margin >= 0 else challenger

    def select_from_shortlist(self, imm: IMMResult) -> list[int] | None:
        """Run CELF on IMM's seeds and the top nodes by degree, coverage and one-hop spread."""
        candidates = self.constraints.space.candidates
        size = _SHORTLIST_SIZE_PER_SEED * len(imm.seeds)
        shortlists = (
            sort_by_score(candidates, scores)[:size]
            for scores in (imm.coverage_counts, self.model.compute_one_hop_spread())
        )
        return self.run_celf(np.concatenate([imm.seeds, candidates[:size], *shortlists]))

    def run_celf(self, nodes: Int64Array) -> list[int] | None:
        """Run CELF on ``nodes``, or return None if the limits allow fewer than `_MIN_WORLDS`."""
        model, candidates = self.model, self.constraints.space.candidates
        nodes = candidates[np.isin(candidates, nodes)]
        simulator, pilot_seed = Simulator(model), nodes[:1].astype(np.uint32)
        pilot = simulator.simulate(
            pilot_seed, _MIN_WORLDS, initial_count=1, max_work=DEFAULT_MAX_WORK, min_runs=2
        )
        work_per_world = len(nodes) * pilot.work / len(pilot.spreads)
        min_bytes = estimate_state_bytes(_MIN_WORLDS, model.graph.n_nodes)
        max_worlds = self.max_bytes * _MIN_WORLDS / min_bytes
        world_count = int(min(2 * self.max_work / work_per_world, max_worlds, MAX_RUNS))
        if world_count < _MIN_WORLDS:
            return None
        create_state = partial(SpreadState, simulator, world_count, model.threads)
        constraints = self.constraints.replace_candidates(nodes)
        return maximise_objective(create_state, constraints, swap=False, with_bound=False)[0].items

    def _simulate_spreads(self, simulator: Simulator, nodes: list[int], runs: int) -> Float64Array:
        all_seeds = self.constraints.prepend_chosen(nodes)
        return simulator.simulate(
            all_seeds, runs, initial_count=len(all_seeds), max_work=self.max_work, min_runs=4
        ).spreads
