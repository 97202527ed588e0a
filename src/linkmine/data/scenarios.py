"""Outbreak scenarios for sensor placement, with the impact at each detection."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.duplicates import merge_values
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.messages import pluralize
from linkmine.sparse.csr import CSRMatrix


@dataclass(frozen=True, repr=False)
class Scenarios:
    """Equally likely outbreak scenarios. Create them with `linkmine.read_scenarios`.

    Attributes
    ----------
    impacts
        A sparse matrix with a row for each of the `locations`: the scenarios that it detects, and
        their impact at the time of detection.
    undetected
        Each scenario's impact if it is never detected.
    """

    locations: pl.Series
    impacts: CSRMatrix
    undetected: Float64Array
    info: dict[str, Any]

    def savings(self) -> CSRMatrix:
        """Return the reduction in mean impact for each entry of ``impacts``."""
        reductions = self.undetected[self.impacts.indices] - self.impacts.values()
        return replace(self.impacts, weights=reductions.clip(0) / len(self.undetected))

    def __str__(self) -> str:
        scenarios = pluralize(len(self.undetected), "scenario")
        return f"{scenarios} and {pluralize(len(self.locations), 'location')}"

    def __repr__(self) -> str:
        return f"<Scenarios: {self}>"


def merge_detections(
    locations: IndexArray, scenarios: IndexArray, values: Float64Array, shape: tuple[int, int]
) -> CSRMatrix:
    """Build the location-by-scenario matrix, keeping the minimum value of a duplicate pair."""
    pairs = CSRMatrix.from_entries(locations, scenarios, None, shape, threads=None)
    indices = pairs.find(locations, scenarios, threads=None)
    return replace(pairs, weights=merge_values(values, indices, pairs.n_entries, "min"))


def compute_cascade_impacts(times: CSRMatrix, objective: str) -> tuple[CSRMatrix, Float64Array]:
    """Compute ``impacts`` and ``undetected`` from each location's infection time per cascade."""
    rows = pl.DataFrame({"cascade": times.indices, "time": times.values()})
    time = pl.col("time")
    if objective == "population":
        infected_counts = rows.select(time.rank("min").over("cascade") - 1).to_series()
        impacts = replace(times, weights=infected_counts.cast(pl.Float64).to_numpy())
        return impacts, times.unweighted().column_sums
    if objective == "time":
        delays = rows.select(time - time.min().over("cascade")).to_series().to_numpy()
        return replace(times, weights=delays), np.full(times.n_columns, delays.max())
    return replace(times, weights=np.zeros(times.n_entries)), np.ones(times.n_columns)
