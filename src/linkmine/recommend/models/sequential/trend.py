"""A non-personalised forecast of demand."""

from dataclasses import dataclass

import numpy as np

from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.sequential.durations import resolve_duration
from linkmine.runtime.arrays import Float64Array

_LONG_TERM_FACTOR = 4


@dataclass(kw_only=True, eq=False, repr=False)
class Trend(Model[FactorScorer]):
    """Trending items: score an item by its recent rate of events, and by the rise of that rate.

    Unlike `Popularity`, it counts repeated events. Without times, it uses the order of the rows.

    Parameters
    ----------
    half_life
        The half-life of an event's weight, in days. The default is a fiftieth of the log's span.
    momentum
        The exponent of the ratio of the recent rate to the rate at four times ``half_life``.
    """

    half_life: float | None = hyperparameter(None, 1e-9, step=3)
    momentum: float = hyperparameter(0.5, 0.0, 4.0, step=2)

    learns_from = "likes"
    uses_order = True
    capabilities = Capability.NONE

    def _fit(self, context: FitContext) -> FactorScorer:
        log = context.positive_log
        half_life = resolve_duration(context, "half_life", self.half_life, log.time_range[1] / 50)
        scores = forecast_demand(log, half_life, self.momentum)
        return FactorScorer.from_rank_one_terms((1, scores), shape=context.shape)

    def _fold_in_sequences(self, log: EventLog, user: int) -> FactorScorer:
        scorer = self._fitted.scorer
        return scorer.with_users(scorer.users[np.zeros(log.shape[0], np.int64)])


def forecast_demand(log: EventLog, half_life: float, momentum: float) -> Float64Array:
    """Return each item's decayed event count, times its recent rise to the power ``momentum``."""
    ages = (log.time_range[0] - log.times).clip(0) / half_life
    recent, long_term = (
        np.bincount(log.items, np.exp2(-(ages / factor).clip(max=60)), log.item_count)
        for factor in (1, _LONG_TERM_FACTOR)
    )
    expected = long_term * recent.sum() / long_term.sum()
    rise: Float64Array = (recent + 1) / (expected + 1)
    return recent * rise**momentum
