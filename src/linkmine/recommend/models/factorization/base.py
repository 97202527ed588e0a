"""The base class of latent factor models, and helpers for their biased vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.baseline import DEFAULT_SHRINKAGE
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery, attribute_ridge
from linkmine.recommend._core.factor_scorer import FactorScorer, draw_vectors, solve_ridge
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import round_significant
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class FactorModel[ScorerType: FactorScorer](Model[ScorerType]):
    """A latent factor model: a score is an inner product, and item similarity is the cosine."""

    has_item_bias: ClassVar[bool] = False
    """Whether a bias column follows the factors even with implicit feedback."""

    @classmethod
    def from_state_dict(cls, values: Mapping[str, Any], prefix: str) -> Self:
        model = super().from_state_dict(values, prefix)
        scorer = model._fitted.scorer
        bias_count = 2 if model.predicts_ratings else cls.has_item_bias
        if not 0 < scorer.factor_count <= scorer.items.shape[1] - bias_count:
            raise ValueError(f"factor_count {scorer.factor_count} does not fit the vectors' width")
        return model

    @property
    def user_factors(self) -> Float32Array:
        """A row for each of `user_biases`, without biases."""
        return self._fitted.scorer.users[:, : self._fitted.scorer.factor_count].copy()

    @property
    def item_factors(self) -> Float32Array:
        """A row for each of `item_biases`, without biases."""
        return self._fitted.scorer.items[:, : self._fitted.scorer.factor_count].copy()

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        return self._fitted.scorer.find_nearest_items(items, n, threads=threads)

    def _explain(self, query: ExplanationQuery) -> Contributions:
        """Attribute the scores that a least-squares fit to the user's history would give."""
        scorer, history, baseline = self._fitted.scorer, query.history, self._fitted.state.baseline
        k = scorer.factor_count
        design, recommended = scorer.items[history.indices, :k], scorer.items[query.items, :k]
        if baseline is None:
            penalty, confidences = self._build_implicit_system(history)
            values = attribute_ridge(design, recommended, 1 + confidences, penalty, confidences)
        else:
            targets = baseline.fold_in_user(history).compute_residuals(history).values()
            penalty = np.square(design).sum() / k * np.eye(k)
            values = attribute_ridge(design, recommended, targets, penalty)
        return Contributions(history.indices, values)

    def _get_implicit_loss_params(self, gram: Float64Array) -> tuple[float, float]:
        """Return the regularization and alpha of an implicit ALS loss that suits these factors."""
        return 0.1 * gram.diagonal().mean(), 0

    def _build_implicit_system(self, history: CSRMatrix) -> tuple[Float64Array, Float64Array]:
        """Return ``Y'Y + λI`` for item factors ``Y``, and each positive's confidence minus 1."""
        scorer = self._fitted.scorer
        gram = scorer.item_gram[: scorer.factor_count, : scorer.factor_count]
        regularization, alpha = self._get_implicit_loss_params(gram)
        return gram + regularization * np.eye(len(gram)), alpha * history.values()

    def _fold_in_ratings(self, history: CSRMatrix, penalty: float) -> FactorScorer:
        """Solve for a new user's factors and bias, with the item vectors fixed."""
        scorer, baseline = self._fitted.scorer, self._baseline
        k, rated = scorer.factor_count, scorer.items[history.indices]
        penalty *= history.n_entries**0.5
        targets = baseline.standardise(history).values() - rated[:, k + 1]
        penalties = np.append(np.full(k, penalty), DEFAULT_SHRINKAGE)
        vector = baseline.standard_deviation * np.append(
            solve_ridge(rated[:, : k + 1], targets, penalties), 1
        )
        vector[k] += baseline.mean
        return scorer.with_user(vector)


def compute_default_penalty(context: FitContext, noise_fraction: float) -> float:
    """Return an L2 penalty for standardised ratings, per square root of a vector's count."""
    users, items = context.mean_sqrt_counts
    return round_significant(noise_fraction * (users + items) / (users * items) ** 0.5)


def initialise_biased_vectors(
    context: FitContext, k: int, standard_deviation: float
) -> tuple[Float32Array, Float32Array]:
    """Return random user and item vectors for standardised ratings, with the baseline's biases."""
    baseline, threads = context.baseline, context.threads
    users, items = (
        draw_vectors(size, k, standard_deviation, context.rng, biases=(1, 1), threads=threads)
        for size in context.shape
    )
    users[:, k] = baseline.user_biases / baseline.standard_deviation
    items[:, k + 1] = baseline.item_biases / baseline.standard_deviation
    return users, items


def rescale_to_ratings(
    context: FitContext, users: Float32Array, items: Float32Array, k: int
) -> FactorScorer:
    """Convert vectors that predict standardised ratings, in place, to the original scale."""
    users *= np.float32(context.baseline.standard_deviation)
    users[:, k] += context.baseline.mean
    return FactorScorer(users, items, k)
