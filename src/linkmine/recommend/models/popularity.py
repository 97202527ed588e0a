"""The non-personalised baseline for ranking."""

from dataclasses import dataclass
from functools import partial

from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.fit_context import FeedbackOptions, FitContext
from linkmine.recommend._core.interaction_store import InteractionStore, UpdateBatch, Updater
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class Popularity(Model[FactorScorer]):
    """Most-popular baseline: score an item by the fraction of users who like it.

    Parameters
    ----------
    half_life
        The half-life of an interaction's weight, in days. By default there is no time decay.
    """

    half_life: float | None = hyperparameter(None, 1e-6, step=4)

    learns_from = "likes"
    capabilities = Capability.PARTIAL_FIT

    def _get_feedback_options(self) -> FeedbackOptions:
        return FeedbackOptions(half_life=self.half_life)

    def _fit(self, context: FitContext) -> FactorScorer:
        return FactorScorer.from_rank_one_terms((1, context.popularity), shape=context.shape)

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        return self._fitted.scorer

    def _create_updater(self, store: InteractionStore) -> Updater | None:
        # The threshold for a positive rating depends on all the ratings.
        return None if self.learned_from_ratings else partial(_rebuild_scorer, store)


def _rebuild_scorer(store: InteractionStore, batch: UpdateBatch, threads: int) -> FactorScorer:
    return FactorScorer.from_rank_one_terms((1, store.get_state().popularity), shape=store.shape)
