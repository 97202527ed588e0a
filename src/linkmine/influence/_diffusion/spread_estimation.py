"""Spread estimates with confidence intervals, from samples that had no part in seed selection."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import numpy as np

from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.influence._diffusion.monte_carlo import Simulator
from linkmine.influence._diffusion.rr_sets import RRSetCollection
from linkmine.influence.submodular.constraints import Constraints
from linkmine.influence.submodular.objectives import CoverageState
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.confidence_intervals import get_t_quantile
from linkmine.runtime.messages import pluralize
from linkmine.scale.engine import Engine

MAX_RUNS = 10_000
DEFAULT_MAX_WORK = 4e6
_MIN_SIZE_FOR_NORMAL_INTERVAL = 200
_MIN_RELIABLE_RUNS = 200
_MAX_RELATIVE_MARGIN = 0.02
_MAX_RR_SETS = 1_000_000
_MAX_RR_BYTES = 2e8


@dataclass(frozen=True)
class SpreadEstimate:
    """A mean over ``sample_size`` Monte Carlo ``runs`` or reverse-reachable ``sets``."""

    mean: float
    stderr: float
    sample_size: int
    unit: str = "runs"

    @classmethod
    def from_runs(cls, spreads: Float64Array) -> Self:
        stderr = spreads.std(ddof=1) / np.sqrt(len(spreads))
        return cls(float(spreads.mean()), float(stderr), len(spreads))

    @property
    def margin(self) -> float:
        """The half-width of the 95% confidence interval."""
        if self.sample_size >= _MIN_SIZE_FOR_NORMAL_INTERVAL:
            return 1.96 * self.stderr
        return get_t_quantile(self.sample_size) * self.stderr

    @property
    def info(self) -> dict[str, Any]:
        return {
            "mean": self.mean,
            "stderr": self.stderr,
            "interval": (self.mean - self.margin, self.mean + self.margin),
            self.unit: self.sample_size,
        }

    def format_note(self, seed_count: int, model: DiffusionModel) -> str:
        quantity = "nodes" if model.node_weights is None else "in target weight"
        return (
            f"From {pluralize(seed_count, 'seed')}, influence reaches {self.mean:,.2f} of "
            f"{model.total_weight:,.10g} {quantity}, with a margin of error of {self.margin:,.2f} "
            f"(95% confidence, {self.sample_size:,} {self.unit})."
        )


def evaluate_seeds(
    model: DiffusionModel,
    constraints: Constraints,
    seeds: list[int],
    method: str,
    max_work: float = DEFAULT_MAX_WORK,
) -> tuple[Result, SpreadEstimate]:
    """Estimate each seed's marginal gain in turn, after ``constraints.chosen``, and the spread."""
    all_seeds = constraints.prepend_chosen(seeds)
    simulation = Simulator(model).simulate(
        all_seeds, MAX_RUNS, initial_count=len(constraints.chosen), max_work=max_work
    )
    estimate, gains = SpreadEstimate.from_runs(simulation.spreads), simulation.gains
    if estimate.sample_size < _MIN_RELIABLE_RUNS:  # all may have missed a rare outcome
        rr_estimate, rr_gains = _estimate_from_rr_sets(model, constraints, seeds, max_work)
        if rr_estimate.margin <= max(estimate.margin, _MAX_RELATIVE_MARGIN * rr_estimate.mean):
            estimate, gains = rr_estimate, rr_gains
    initial_spread, gains = gains[0], gains[1:]
    if constraints.space.costs is None:
        gains = _fit_isotonic_regression(gains)
    note = estimate.format_note(len(all_seeds), model)
    info = {
        "method": method,
        **model.info,
        **estimate.info,
        "spread_before": float(initial_spread),
        "notes": [*model.list_notes(), *constraints.notes, note],
    }
    table = constraints.build_table(seeds, gains, spread=initial_spread + gains.cumsum())
    return Result(table, info), estimate


def _estimate_from_rr_sets(
    model: DiffusionModel, constraints: Constraints, seeds: list[int], max_work: float
) -> tuple[SpreadEstimate, Float64Array]:
    """Estimate the spread and gains from new RR sets, which are more precise for large cascades."""
    rr_sets = RRSetCollection(model, constraints.chosen, Engine(model.threads))
    rr_sets.grow(_MAX_RR_SETS, 4 * max_work, _MAX_RR_BYTES)
    state = CoverageState(rr_sets.build_index())
    counts = [float(rr_sets.stopped_count)]
    for seed in seeds:
        counts += state.gains(np.array([seed])).tolist()
        state.add(seed)
    total_weight, set_count = model.total_weight, rr_sets.scheduler.sample_count
    fraction = (sum(counts) + 2) / (set_count + 4)  # never 0 or 1 (Agresti and Coull)
    stderr = total_weight * sqrt(fraction * (1 - fraction) / set_count)
    estimate = SpreadEstimate(total_weight * sum(counts) / set_count, stderr, set_count, "sets")
    return estimate, total_weight * np.array(counts) / set_count


def _fit_isotonic_regression(gains: Float64Array) -> Float64Array:
    """Make noisy estimates of greedy gains non-increasing, by pooling adjacent violators."""
    # Importing scipy.optimize for its isotonic_regression would slow a small command by about 20%.
    blocks: list[tuple[float, int]] = []
    for mean in gains.tolist():
        size = 1
        while blocks and blocks[-1][0] < mean:
            previous_mean, previous_size = blocks.pop()
            mean = (previous_mean * previous_size + mean * size) / (previous_size + size)
            size += previous_size
        blocks.append((mean, size))
    return np.array([mean for mean, size in blocks for _ in range(size)], np.float64)
