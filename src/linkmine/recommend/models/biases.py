"""The baseline predictor for ratings: a global mean plus user and item biases."""

from dataclasses import dataclass

from linkmine.recommend._core.baseline import DEFAULT_SHRINKAGE, Baseline
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class Biases(Model[FactorScorer]):
    """Baseline predictor: the mean rating plus the user's bias plus the item's.

    Parameters
    ----------
    shrinkage
        The L2 penalty on a bias: as if each user and item had this many more zero residuals.
    iterations
        The number of alternating passes over the items and the users.
    """

    shrinkage: float = hyperparameter(DEFAULT_SHRINKAGE, 0.0, step=2)
    iterations: int = hyperparameter(10, 1, 10_000)

    learns_from = "ratings"
    capabilities = Capability.NONE

    def _fit(self, context: FitContext) -> FactorScorer:
        context.baseline = Baseline.fit(context.matrix, self.shrinkage, self.iterations)
        return context.baseline.to_factor_scorer()

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        baseline = self._baseline.fold_in_user(history, self._get_fitted_param("shrinkage"))
        return self._fitted.scorer.with_user([baseline.mean + baseline.user_biases[0], 1])
