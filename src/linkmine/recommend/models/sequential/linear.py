"""A linear item-item model for next-item recommendation."""

from dataclasses import dataclass, replace

import numpy as np

from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import (
    Contributions,
    ExplanationQuery,
    attribute_sparse_product,
)
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import SparseProductScorer
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.sequential.durations import convert_from_days, resolve_duration
from linkmine.recommend.models.sequential.transitions import compute_decays, fit_transition_weights
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class LinearSequential(Model[SparseProductScorer]):
    """Sequential recommendation by a sparse ridge regression from recent items to the next one.

    Parameters
    ----------
    decay
        The weight of an event relative to the user's next one.
    gap_half_life
        In days. A longer pause between two events lowers that weight further, by at most half. The
        default is the median pause.
    regularization
        The L2 penalty on the weights.
    neighbours
        The number of items that predict each item.
    """

    decay: float = hyperparameter(0.75, 0.01, 1.0, step=1.2)
    gap_half_life: float | None = hyperparameter(None, 1e-9, step=8)
    regularization: float = hyperparameter(200.0, 1.0, step=3)
    neighbours: int = hyperparameter(150, 1, 1000)

    learns_from = "likes"
    uses_order = True

    def _fit(self, context: FitContext) -> SparseProductScorer:
        log, threads = context.positive_log, context.threads
        default = _measure_median_gap(log)
        half_life = resolve_duration(context, "gap_half_life", self.gap_half_life, default)
        decays = compute_decays(log, self.decay, half_life)
        weights = fit_transition_weights(log, decays, self.regularization, self.neighbours, threads)
        return SparseProductScorer(_compute_states(log, decays, threads), weights)

    def _fold_in_sequences(self, log: EventLog, user: int) -> SparseProductScorer:
        state = self._fitted.state
        log = state.scale.select_positive_events(log)
        half_life = convert_from_days(self._get_fitted_param("gap_half_life"), state.query_log)
        decays = compute_decays(log, self._get_fitted_param("decay"), half_life)
        return replace(self._fitted.scorer, left=_compute_states(log, decays, 1))

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        return self._fitted.scorer.find_nearest_items(items, n, threads=threads)

    def _explain(self, query: ExplanationQuery) -> Contributions:
        return attribute_sparse_product(query.scorer, query)


def _measure_median_gap(log: EventLog) -> float:
    """Return the median positive time between two consecutive events of a user, or 1."""
    gaps = np.diff(log.times)[log.ages[:-1] > 0]
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _compute_states(log: EventLog, decays: Float64Array, threads: int) -> CSRMatrix:
    """Weight each event by the product of the decays from it to the user's last event."""
    cumulative = np.cumulative_sum(np.log(np.where(decays, decays, 1)), include_initial=True)
    weights = np.exp(cumulative[log.indptr[1:]][log.users] - cumulative[:-1])
    return log.sum_by_pair(weights, threads)
