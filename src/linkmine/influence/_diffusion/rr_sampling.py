"""Seed selection by maximum coverage of RR sets, with the sample size that IMM's bound requires.

IMM (Tang and others, SIGMOD 2015) requires the optimal seeds to cover a certain number of RR sets.
Here sampling continues until the greedy seeds do. Where the sets are huge, the first seeds are
fixed early as sentinels, and later sets stop when they hit one, as in HIST (Guo and others,
SIGMOD 2020).
"""

from dataclasses import dataclass
from functools import partial
from math import e, lgamma, log, sqrt

import numpy as np

from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.influence._diffusion.rr_sets import RRSetCollection
from linkmine.influence.submodular.constraints import Constraints
from linkmine.influence.submodular.lazy_greedy import Selection, select_greedily
from linkmine.influence.submodular.objectives import CoverageState
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.progress import Progress, suppress_progress
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix

DEFAULT_EPSILON = 0.1
_MAX_WORK = 3e8  # at the default epsilon
_MIN_WORK_FOR_SENTINELS = 1e7
_SENTINEL_Z_SCORE = 5  # standard deviations above the last seed's gain
_MAX_SETS = 2**32 - 64
# ln(1 / delta), for a failure probability of 2.5% over up to 40 evaluations of the upper bound.
_LOG_INVERSE_DELTA = log(40 / 0.025)


@dataclass(frozen=True)
class IMMResult:
    """The selected seeds, and a 97.5% upper confidence bound on the optimal spread."""

    seeds: list[int]
    upper_bound: float
    set_count: int
    work: int
    is_complete: bool
    """Whether there were as many RR sets as ``epsilon`` requires."""
    coverage_counts: Int64Array
    """How many RR sets of the last collection contain each node."""


def run_imm(
    model: DiffusionModel,
    constraints: Constraints,
    epsilon: float,
    max_bytes: float,
    engine: Engine,
) -> IMMResult:
    """Alternate sampling and selection until the coverage suffices or a resource limit is met."""
    node_count = model.graph.n_nodes
    work_budget = _MAX_WORK * max(DEFAULT_EPSILON / epsilon, 1) ** 2
    sentinels, discarded_work = list[int](), 0
    rr_sets = RRSetCollection(model, constraints.chosen, engine)
    target_count = initial_count = _compute_required_coverage(node_count, 1, epsilon)
    with Progress("Sampling") as progress:
        while True:
            space, scheduler = constraints.space.remove_selected(sentinels), rr_sets.scheduler
            max_work = min(work_budget, max(_MIN_WORK_FOR_SENTINELS, 8 * scheduler.work))
            rr_sets.grow(target_count, max_work, max_bytes)
            index, set_count, work = rr_sets.build_index(), scheduler.sample_count, scheduler.work
            is_likely_last = set_count >= target_count > initial_count
            with suppress_progress():
                bound_space = constraints.space if is_likely_last else None
                selection = select_greedily(partial(CoverageState, index), space, bound_space)
            coverage = rr_sets.stopped_count + selection.value
            seed_count = len(sentinels) + len(selection.items)
            required = _compute_required_coverage(node_count, seed_count, epsilon)
            work_fraction = (discarded_work + work) / (discarded_work + work_budget)
            progress.update(max(coverage / required, work_fraction))
            if coverage >= required or work >= work_budget or set_count >= _MAX_SETS:
                break
            exceeds_budget = work * required > work_budget * coverage
            if work >= _MIN_WORK_FOR_SENTINELS and (
                new_sentinels := _select_sentinels(selection, rr_sets, index, exceeds_budget)
            ):
                sentinels += new_sentinels
                discarded_work += work
                work_budget -= work
                rr_sets = RRSetCollection(model, constraints.prepend_chosen(sentinels), engine)
            elif rr_sets.byte_count >= max_bytes:
                break
            # The selection overfits a small sample, so request 10% more than it suggests.
            target_count = min(int(1.1 * set_count * required / max(coverage, 1)) + 1, _MAX_SETS)
            del index

    if not is_likely_last:
        selection = select_greedily(partial(CoverageState, index), space, constraints.space)
    max_coverage = rr_sets.stopped_count + selection.bound
    return IMMResult(
        seeds=sentinels + selection.items,
        upper_bound=_compute_chernoff_bound(max_coverage, set_count) * model.total_weight,
        set_count=set_count,
        work=discarded_work + work,
        is_complete=coverage >= required,
        coverage_counts=index.degrees(),
    )


def _compute_chernoff_bound(coverage: float, set_count: int) -> float:
    """Bound the probability of covering an RR set, given the number covered in a sample."""
    half_log = _LOG_INVERSE_DELTA / 2
    return min((sqrt(coverage + half_log) + sqrt(half_log)) ** 2 / set_count, 1)


def _compute_required_coverage(node_count: int, k: int, epsilon: float) -> int:
    """Return IMM's lambda* / n, for a failure probability of 1 / max(n, 1000)."""
    ratio, log_term = 1 - 1 / e, log(2 * max(node_count, 1000))
    log_binomial = lgamma(node_count + 1) - lgamma(k + 1) - lgamma(node_count - k + 1)
    alpha, beta = sqrt(log_term), sqrt(ratio * (log_binomial + log_term))
    return int(2 * (ratio * alpha + beta) ** 2 / epsilon**2)


def _select_sentinels(
    selection: Selection, rr_sets: RRSetCollection, index: CSRMatrix, exceeds_budget: bool
) -> list[int]:
    """Return the first seeds that more samples would not displace, if their sets hold most members.

    If the required sample ``exceeds_budget``, the first seed is accepted without the z-test.
    """
    gains, state = np.array(selection.gains), CoverageState(index)
    is_significant = gains - gains[-1:] > _SENTINEL_Z_SCORE * np.sqrt(gains)
    is_significant[:1] |= exceeds_budget and len(gains) > 1
    sentinels = selection.items[: int(np.logical_and.accumulate(is_significant).sum())]
    for node in sentinels:
        state.add(node)
    return sentinels if 2 * rr_sets.count_members(state.max_benefits) > rr_sets.member_count else []
