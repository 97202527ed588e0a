"""The inputs of one fit, and the statistics that models derive their defaults from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkmine.data.interactions import Interactions
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.decay import ALS_MAX_IDLE_AGE, Decay
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.training_state import MergeState, PairTimes, TrainingState, ValueScale
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.errors import ConvergenceError, InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.progress import Progress
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix


class FeedbackOptions(NamedTuple):
    """The hyperparameters that determine how a model interprets its training data."""

    implicit: bool | None = None
    """Whether to treat ratings as implicit feedback. None follows the data."""
    half_life: float | None = None
    """Of the time decay, in days."""


@dataclass
class FitContext:
    """One fit, for rating prediction if ``predicts_ratings`` and otherwise for ranking."""

    data: Interactions
    scale: ValueScale
    predicts_ratings: bool
    rng: np.random.Generator
    progress: Progress
    engine: Engine
    hyperparameters: dict[str, Any]
    half_life: float | None
    notes: list[str] = field(default_factory=list)
    statistics: dict[str, Any] = field(default_factory=dict)
    """Further entries for ``info``."""

    @property
    def threads(self) -> int:
        return self.engine.threads

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.n_users, self.data.n_items

    @cached_property
    def positives(self) -> CSRMatrix:
        """The positive interactions, weighted by their strength if the data has amounts."""
        return self.scale.select_positives(self.data.by_user)

    @cached_property
    def event_log(self) -> EventLog:
        return EventLog.from_events(self.data.events)

    @cached_property
    def positive_log(self) -> EventLog:
        """The events of the pairs in `positives`."""
        log = self.event_log
        if self.positives.n_entries == self.data.n_pairs:
            return log
        return log.select(self.positives.find(log.users, log.items, threads=self.threads) >= 0)

    @property
    def matrix(self) -> CSRMatrix:
        """The user-item matrix to fit: the ratings or the positive interactions."""
        return self.data.by_user if self.predicts_ratings else self.positives

    @cached_property
    def positive_counts(self) -> tuple[Int64Array, Float64Array]:
        """The number of positives of each user and item, without building their matrix."""
        pairs, threshold = self.data.by_user, self.scale.positive_threshold
        if not self.scale.explicit:
            return pairs.degrees(), pairs.unweighted().column_sums
        return _count_positives(
            threshold, pairs.indptr, pairs.indices, pairs.values(), pairs.n_columns
        )

    @cached_property
    def counts(self) -> tuple[Int64Array, Float64Array]:
        """The number of entries of `matrix` for each user and each item."""
        if not self.predicts_ratings:
            return self.positive_counts
        return self.data.by_user.degrees(), self.data.by_user.unweighted().column_sums

    @cached_property
    def is_warm(self) -> BoolArray:
        """Marks the users that the model can score."""
        return self.counts[0] > 0

    @cached_property
    def popularity(self) -> Float64Array:
        """The fraction of users with a positive interaction with each item, after any decay."""
        if self.decay is None:
            return self.positive_counts[1] / self.data.n_users
        weights = self.decay.compute_weights(self.get_times(self.positives))
        return replace(self.positives, weights=weights).column_sums / self.data.n_users

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.fit(self.matrix)

    @cached_property
    def decay(self) -> Decay | None:
        """The time decay, if ``half_life`` is set."""
        if self.half_life is None:
            return None
        if (times := self.data.times) is None:
            raise InputError(f"half_life needs times, and {self.data.info['origin']} has none")
        return Decay.fit(times, self.half_life)

    @cached_property
    def mean_sqrt_counts(self) -> tuple[float, float]:
        """The square root of the user's count and of the item's, averaged over the entries."""
        users, items = (float(np.average(np.sqrt(side), weights=side)) for side in self.counts)
        return users, items

    @property
    def noise_level(self) -> float:
        """The approximate largest singular value of random noise with the pattern of `matrix`."""
        return sum(self.mean_sqrt_counts)

    def compute_decayed_noise_level(self) -> float:
        """Return `noise_level` for the positives with the decay weights that ALS gives them."""
        if self.decay is None:
            return self.noise_level
        users, items = self.positives.row_indices(), self.positives.indices
        times = self.get_times(self.positives)
        weights = self.decay.compute_group_weights(times, users, ALS_MAX_IDLE_AGE)
        # The median, so that a few recent heavy users do not set the penalty for everyone.
        medians = (
            np.quantile(
                np.bincount(codes, weights**2),
                0.5,
                method="inverted_cdf",
                weights=np.bincount(codes, weights),
            )
            for codes in (users, items)
        )
        return sum(float(median) ** 0.5 for median in medians)

    def resolve_param[Value](self, name: str, value: Value | None, default: Value) -> Value:
        """Return ``value``, or ``default`` if it is None, and record it as a hyperparameter."""
        self.hyperparameters[name] = resolved = default if value is None else value
        return resolved

    def iter_epochs(self, epoch_count: int) -> Iterator[int]:
        """Yield ``range(epoch_count)``, and report progress after each."""
        for epoch in range(epoch_count):
            yield epoch
            self.progress.update((epoch + 1) / epoch_count)

    def create_divergence_error(self, remedy: str) -> ConvergenceError:
        """Return the error for a fit that has diverged."""
        return ConvergenceError(f"{self.progress.task} diverged. {remedy}")

    def get_times(self, pairs: CSRMatrix) -> Float64Array:
        """Return the latest time of each entry of ``pairs``."""
        times = self.data.times
        assert times is not None, "decay has checked that the data has times"
        return times[
            self.data.by_user.find(pairs.row_indices(), pairs.indices, threads=self.threads)
        ]

    def build_state(self, *, needs_times: bool, needs_order: bool) -> TrainingState:
        """Return the training state, with times if the model or the repeat rule needs them."""
        data = self.data
        merges_by_time = data.events.values is not None and data.repeats in ("first", "last")
        times = data.times if merges_by_time or needs_times else None
        return TrainingState(
            data.users,
            data.items,
            data.by_user,
            self.is_warm,
            self.popularity,
            self.scale,
            self.baseline if self.predicts_ratings else None,
            None if times is None else PairTimes(times),
            merge_state=MergeState.compute(data),
            event_log=self.event_log if needs_order else None,
        )


@kernel
def _count_positives(
    threshold: float,
    indptr: OffsetArray,
    indices: IndexArray,
    ratings: Float64Array,
    item_count: int,
) -> tuple[Int64Array, Float64Array]:
    """Count each user's and each item's ratings of at least ``threshold``."""
    user_counts = np.zeros(len(indptr) - 1, np.int64)
    item_counts = np.zeros(item_count)
    for user in range(len(user_counts)):
        for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            user_counts[user] += ratings[entry] >= threshold
            item_counts[indices[entry]] += ratings[entry] >= threshold
    return user_counts, item_counts
