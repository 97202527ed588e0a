"""Exponential time decay, robust to late outliers and to inactive users."""

from dataclasses import dataclass

import numpy as np

from linkmine.data.duplicates import reduce_max_by_pair
from linkmine.io.table.times import convert_to_days
from linkmine.runtime.arrays import Float64Array, IndexArray, subsample

ALS_MAX_IDLE_AGE = 8.0
"""In half-lives. An inactive user barely affects the item vectors, but keeps a vector."""
_MIN_WEIGHT_FRACTION = 0.1  # of the total weight that a log of steady volume has
_MAX_LATE_FRACTION = 0.01  # of the events, after the reference time
_MAX_AGE = 30.0  # in half-lives, so that no weight underflows in single precision


@dataclass(frozen=True)
class Decay:
    """Weights that are 1 from ``reference_time`` on, and halve with each ``half_life`` before it.

    Both are in the unit of the times.
    """

    half_life: float
    reference_time: float

    @classmethod
    def fit(cls, times: Float64Array, half_life_days: float) -> Decay:
        """Set ``reference_time`` to the latest time of sufficient event volume, usually the last.

        That skips outliers: a mistyped year, or the few long sessions in a column of step numbers.
        """
        low, median, high = np.quantile(subsample(times, 20_000), [0.1, 0.5, 0.9])
        half_life = half_life_days / float(convert_to_days(np.ones(1), median)[0])
        rate = 0.8 * len(times) / max(high - low, half_life)
        min_weight = _MIN_WEIGHT_FRACTION * rate * half_life
        decay = cls(half_life, float(times.max()))
        if decay.compute_weights(times).sum() >= min_weight:
            return decay
        ordered = np.sort(times)
        exponents = (ordered - median) / half_life
        total_weights = np.exp2(np.logaddexp2.accumulate(exponents) - exponents)
        earliest = len(times) - 1 - int(_MAX_LATE_FRACTION * len(times))
        index = np.flatnonzero(total_weights >= min_weight).max(initial=earliest)
        return cls(half_life, float(ordered[index]))

    def compute_weights(self, times: Float64Array) -> Float64Array:
        """Return the weight of an event at each of ``times``."""
        return np.exp2(-self._compute_ages(times))

    def compute_group_weights(
        self, times: Float64Array, groups: IndexArray, max_idle_age: float
    ) -> Float64Array:
        """Return weights as if each group's latest event were at most ``max_idle_age`` old.

        The ratios within a group, such as one user's history, stay as they are.
        """
        ages = self._compute_ages(times)
        idle_ages = reduce_max_by_pair(
            ages, groups.astype(np.int64), int(groups.max(initial=0)) + 1, -1
        )
        ages -= (idle_ages - max_idle_age).clip(0)[groups]
        return np.exp2(-ages.clip(max=_MAX_AGE), out=ages)

    def _compute_ages(self, times: Float64Array) -> Float64Array:
        return np.maximum(self.reference_time - times, 0) / self.half_life
