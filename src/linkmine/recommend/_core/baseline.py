"""The baseline predictor: the global mean rating plus a user bias and an item bias."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray, split_range
from linkmine.runtime.jit import kernel
from linkmine.sparse.csr import CSRMatrix

DEFAULT_SHRINKAGE = 5.0


@saved_as("baseline", "mean", "standard_deviation", "users", "items")
@dataclass(frozen=True)
class Baseline:
    """Predicts ``mean + user_biases[u] + item_biases[i]``."""

    mean: float
    standard_deviation: float
    user_biases: Annotated[Float64Array, "users"]
    item_biases: Annotated[Float64Array, "items"]

    @classmethod
    def fit(
        cls, ratings: CSRMatrix, shrinkage: float = DEFAULT_SHRINKAGE, iterations: int = 3
    ) -> Baseline:
        """Fit item and user biases alternately, with the L2 penalty ``shrinkage``."""
        values = ratings.values()
        mean = float(values.mean())
        user_biases, item_sums = np.zeros(ratings.n_rows), ratings.column_sums.copy()
        item_counts = ratings.unweighted().column_sums
        for _ in range(iterations):
            item_biases = (item_sums - mean * item_counts) / np.maximum(item_counts + shrinkage, 1)
            item_sums = _fit_user_biases(
                ratings.indptr, ratings.indices, values, item_biases + mean, shrinkage, user_biases
            )
        sum_of_squares = sum(
            np.square(values[chunk] - mean).sum() for chunk in split_range(len(values))
        )
        return cls(
            mean, float(sum_of_squares / len(values)) ** 0.5 or 1.0, user_biases, item_biases
        )

    def predict(self, users: Any, items: Any) -> Float64Array:
        """Predict ratings for the codes ``users`` and ``items``, which are broadcast together."""
        return self.mean + self.user_biases[users] + self.item_biases[items]  # type: ignore[no-any-return]

    def compute_residuals(self, ratings: CSRMatrix) -> CSRMatrix:
        """Return ``ratings`` minus their predictions."""
        predictions = self.predict(ratings.row_indices(), ratings.indices)
        return replace(ratings, weights=ratings.values() - predictions)

    def standardise(self, ratings: CSRMatrix) -> CSRMatrix:
        """Convert ``ratings`` to z-scores, so that no hyperparameter depends on their scale."""
        return replace(ratings, weights=(ratings.values() - self.mean) / self.standard_deviation)

    def fold_in_user(self, history: CSRMatrix, shrinkage: float = DEFAULT_SHRINKAGE) -> Baseline:
        """Fold in a new user: return a baseline whose only user has the ratings ``history``."""
        residuals = history.values() - self.mean - self.item_biases[history.indices]
        return replace(
            self, user_biases=np.array([residuals.sum() / max(len(residuals) + shrinkage, 1)])
        )

    def to_factor_scorer(self) -> FactorScorer:
        """Return a factor model with the same predictions."""
        shape = len(self.user_biases), len(self.item_biases)
        return FactorScorer.from_rank_one_terms(
            (self.mean + self.user_biases, 1), (1, self.item_biases), shape=shape
        )


@kernel
def _fit_user_biases(
    indptr: OffsetArray,
    indices: IndexArray,
    ratings: Float64Array,
    item_baselines: Float64Array,
    shrinkage: float,
    biases: Float64Array,
) -> Float64Array:
    """Fill the user ``biases``. Return each item's sum of ratings minus those biases."""
    item_sums = np.zeros(len(item_baselines))
    for user in range(len(biases)):
        start = np.uint64(indptr[user])
        stop = np.uint64(indptr[user + 1])
        residual_sum = 0.0
        for entry in range(start, stop):
            residual_sum += ratings[entry] - item_baselines[indices[entry]]
        bias = residual_sum / max(stop - start + shrinkage, 1.0)
        biases[user] = bias
        for entry in range(start, stop):
            item_sums[indices[entry]] += ratings[entry] - bias
    return item_sums
