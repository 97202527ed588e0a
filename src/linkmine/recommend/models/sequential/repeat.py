"""Repeat-purchase recommendation: the user's own items, by frequency, recency and interval."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.objectives import has_calendar_times
from linkmine.recommend._core.scorer import SparseProductScorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.sequential.durations import convert_from_days, resolve_duration
from linkmine.runtime.arrays import Float64Array
from linkmine.sparse.csr import CSRMatrix

_PRIOR_COUNT = 5  # the weight of the mean of all items, in events


@saved_as("repeat_purchase", "intervals", "present_time")
@dataclass(frozen=True)
class RepeatScorer(SparseProductScorer):
    """``left`` scores each user's items, and the diagonal ``right`` scales each item."""

    intervals: Annotated[Float64Array, "items"]
    present_time: float
    """The time that ages are measured at. If it precedes a user's last event, that is used."""

    def check(self) -> None:
        if not (self.intervals > 0).all():
            raise ValueError("an item's interval is not positive")


@dataclass(kw_only=True, eq=False, repr=False)
class RepeatPurchase(Model[RepeatScorer]):
    """Buy-it-again recommendation: rank the user's own items, which other models leave out.

    The score is the user's time-decayed count of the item, times the root of the item's repurchase
    rate, and lowered while the item's usual interval has not passed. Popular items fill the list.

    Parameters
    ----------
    half_life
        The half-life of a purchase's weight, in days. The default is a quarter of the log's span.
    interval_weight
        The exponent of the fraction of the usual interval that has passed. With 0 it is ignored.
    """

    half_life: float | None = hyperparameter(None, 1e-9, step=3)
    interval_weight: float = hyperparameter(0.2, 0.0, 10.0, step=4)

    learns_from = "likes"
    uses_order = True

    @property
    def recommends_repeats(self) -> bool:
        return True

    def _fit(self, context: FitContext) -> RepeatScorer:
        log, item_count = context.positive_log, context.shape[1]
        now, span = log.time_range
        half_life = resolve_duration(context, "half_life", self.half_life, span / 4)
        rates, intervals = measure_repeats(log)
        scales = CSRMatrix.one_hot(np.arange(item_count, dtype=np.uint32), item_count)
        now = now if has_calendar_times(log) else float(log.times.min())
        scorer = RepeatScorer(scales, replace(scales, weights=np.sqrt(rates)), intervals, now)
        return _score_histories(scorer, log, half_life, self.interval_weight, context.threads)

    def _fold_in_sequences(self, log: EventLog, user: int) -> RepeatScorer:
        state = self._fitted.state
        return _score_histories(
            self._fitted.scorer,
            state.scale.select_positive_events(log),
            convert_from_days(self._get_fitted_param("half_life"), state.query_log),
            self._get_fitted_param("interval_weight"),
            threads=1,
        )

    def _explain(self, query: ExplanationQuery) -> Contributions:
        sources = query.history.indices
        return Contributions(sources, np.equal.outer(query.items, sources) * 1.0)


def measure_repeats(log: EventLog) -> tuple[Float64Array, Float64Array]:
    """Return each item's fraction of events that are repeats, and its geometric mean interval.

    Both are shrunk towards the mean of all items.
    """
    gaps = np.where(log.previous_events >= 0, log.times - log.times[log.previous_events], 0)
    items, log_gaps = log.items[gaps > 0], np.log(gaps[gaps > 0])
    counts = np.bincount(items, minlength=log.item_count)
    mean_rate = (len(items) + 1) / (len(log.items) + 1)
    mean_log_gap = log_gaps.mean() if len(items) else 0.0
    rates = (counts + _PRIOR_COUNT * mean_rate) / (log.item_counts + _PRIOR_COUNT)
    sums = np.bincount(items, log_gaps, log.item_count) + _PRIOR_COUNT * mean_log_gap
    return rates, np.exp(sums / (counts + _PRIOR_COUNT))


def _score_histories(
    scorer: RepeatScorer, log: EventLog, half_life: float, interval_weight: float, threads: int
) -> RepeatScorer:
    """Return ``scorer`` for the users of ``log``."""
    end_times = log.end_times[log.users]
    # Relative to the user's last event, so that no score of an inactive user underflows.
    weights = np.exp2(-((end_times - log.times) / half_life).clip(max=40))
    pairs = CSRMatrix.from_entries(log.users, log.items, weights, log.shape, threads=threads)
    elapsed = np.full(pairs.n_entries, np.inf)
    entries = pairs.find(log.users, log.items, threads=threads)
    np.minimum.at(elapsed, entries, end_times.clip(scorer.present_time) - log.times)
    due_fractions = (elapsed / scorer.intervals[pairs.indices]).clip(0.1, 1)
    scores = pairs.values() * due_fractions**interval_weight
    return replace(scorer, left=replace(pairs, weights=scores))
