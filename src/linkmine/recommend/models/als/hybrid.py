"""ALS with attribute-to-feature mapping for cold start (after Gantner and others, 2010)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from linkmine.data.features import Features
from linkmine.data.interactions import Interactions
from linkmine.io.features import read_features
from linkmine.linalg.spgemm import multiply_dense
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.fit_result import FitResult
from linkmine.recommend._core.interaction_store import (
    InteractionStore,
    ItemEmbeddings,
    UpdateBatch,
    Updater,
)
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.als.conjugate_gradient import solve_batched_cg
from linkmine.recommend.models.als.incremental import ITEMS, ALSUpdater
from linkmine.recommend.models.als.model import ALS
from linkmine.recommend.models.content import add_feature_ids, load_features, note_coverage
from linkmine.recommend.models.feature_space import FeatureSpace
from linkmine.runtime.arrays import Float32Array, as_float32
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.dynamic_csr import ensure_capacity

_CG_STEPS = 30
_RIDGE_PENALTY = 3.0


@saved_as("feature_regression", "space", "weights", "mean", "priors")
@dataclass(frozen=True)
class FeatureRegression:
    """A ridge regression from attributes to vectors."""

    space: FeatureSpace
    weights: Annotated[Float32Array, "terms", "width"]
    mean: Annotated[Float32Array, "width"]
    priors: Annotated[Float32Array, "entities", "width"]
    """The vectors predicted for the model's ids."""

    local_dimensions = ("attributes", "terms", "entities")

    def predict(self, features: Features, ids: pl.Series, threads: int) -> Float32Array:
        """Return a vector for each of ``ids``, which is zero if it has no known attribute."""
        return self.predict_rows(self.space.transform(features, ids, threads), threads)

    def predict_rows(self, rows: CSRMatrix, threads: int) -> Float32Array:
        vectors = multiply_dense(rows, self.weights, threads=threads) + self.mean
        vectors[rows.degrees() == 0] = 0
        return vectors


@saved_as("hybrid_factors", "item_regression", "user_regression")
@dataclass(frozen=True)
class HybridScorer(FactorScorer):
    """Factors, with the regressions that predict those of cold-start items and users."""

    item_regression: FeatureRegression | None = None
    user_regression: FeatureRegression | None = None

    def check(self) -> None:
        super().check()
        for regression, vectors in (
            (self.item_regression, self.items),
            (self.user_regression, self.users),
        ):
            if regression and len(regression.priors) != len(vectors):
                raise ValueError("the regression's priors have the wrong shape")
            space = regression and regression.space
            if space and not space.attributes.dtype == space.terms.dtype == pl.String:
                raise ValueError("the regression's attributes and terms must be strings")


@dataclass(eq=False, repr=False)
class Hybrid(ALS):
    """Hybrid recommender: `ALS` with a regression from attributes to vectors, for cold start.

    The regression supplies the vectors of users and items with few or no events.

    Parameters
    ----------
    item_features, user_features
        `Features`, or what `linkmine.read_features` takes. Those without events are added.
    text_model
        As for `Content`.
    prior
        The weight of the predicted vector, as a number of events.
    """

    item_features: Any = None
    user_features: Any = None
    text_model: str | None = None
    prior: float = hyperparameter(1.0, 1e-6, step=3)

    capabilities = ALS.capabilities | Capability.ATTRIBUTE_FOLD_IN | Capability.ITEM_FEATURES

    def _add_cold_entities(self, data: Interactions) -> Interactions:
        if self.user_features is not None:
            self.user_features = load_features(self.user_features, "user", self.name)
        if self.item_features is not None or self.user_features is None:
            self.item_features = load_features(self.item_features, "item", self.name)
        return add_feature_ids(data, self.user_features, self.item_features)

    def _fit(self, context: FitContext) -> HybridScorer:
        scorer, data, threads = super()._fit(context), context.data, context.threads
        matrix = context.matrix
        sides = (
            ("item", self.item_features, data.items, scorer.items, matrix.unweighted().column_sums),
            ("user", self.user_features, data.users, scorer.users, matrix.degrees()),
        )
        regressions: list[FeatureRegression | None] = []
        for role, features, ids, vectors, counts in sides:
            if features is None:
                regressions.append(None)
                continue
            space, rows = FeatureSpace.fit(features, ids, self.text_model, threads)
            note_coverage(context, rows, counts, role)
            weights, mean = _fit_ridge(rows, vectors, counts, threads)
            regression = FeatureRegression(space, weights, mean, vectors[:0])
            priors = regression.predict_rows(rows, threads)
            regressions.append(replace(regression, priors=priors))
            vectors[:] = _shrink_to_prior(vectors, priors, counts, self.prior)
            if role == "user":
                context.is_warm |= rows.degrees() > 0
        return HybridScorer(scorer.users, scorer.items, scorer.factor_count, *regressions)

    def _fold_in_attributes(
        self, history: CSRMatrix, attributes: Mapping[str, Any]
    ) -> FactorScorer | None:
        scorer = self._fitted.scorer
        assert isinstance(scorer, HybridScorer)
        if (regression := scorer.user_regression) is None:
            raise InputError(
                f"attributes need a model fitted with {format_option('user_features')}"
            )
        features = read_features({0: dict(attributes)}, of="user", id="id")
        regression.space.check_attributes(features)
        vectors = regression.predict(features, features.ids, 1)
        if not vectors.any():
            return None
        if history.n_entries:
            solved, weight = self._fold_in_user(history).users[:1], self._get_fitted_param("prior")
            vectors = _shrink_to_prior(solved, vectors, history.degrees(), weight)
        return scorer.with_user(vectors[0])

    def _create_updater(self, store: InteractionStore) -> Updater:
        return _HybridUpdater(self._fitted, store)

    def _update_item_features(self, item_features: Any, threads: int) -> ItemEmbeddings:
        scorer = self._fitted.scorer
        features = load_features(item_features, "item", self.name)
        assert isinstance(scorer, HybridScorer)
        if (regression := scorer.item_regression) is None:
            raise InputError(f"this model was fitted without {format_option('item_features')}")
        return ItemEmbeddings(features.ids, regression.predict(features, features.ids, threads))


class _HybridUpdater(ALSUpdater):
    """Shrinks the solved vectors towards those predicted from attributes, as the fit does."""

    def __init__(self, fitted: FitResult[Any], store: InteractionStore) -> None:
        super().__init__(fitted, store)
        scorer: HybridScorer = fitted.scorer
        self._priors = [
            scorer.items[:0].copy() if regression is None else regression.priors.copy()
            for regression in (scorer.user_regression, scorer.item_regression)
        ]

    def __call__(self, batch: UpdateBatch, threads: int) -> FactorScorer:
        shape = self._store.shape
        self._priors = list(map(ensure_capacity, self._priors, shape, strict=True))
        if batch.embedded_items is not None:
            codes, vectors = batch.embedded_items
            self._priors[ITEMS][codes] = vectors
        scorer = super().__call__(batch, threads)
        assert isinstance(scorer, HybridScorer)
        regressions = scorer.user_regression, scorer.item_regression
        users, items = (
            regression and replace(regression, priors=priors[:size])
            for regression, priors, size in zip(regressions, self._priors, shape, strict=True)
        )
        return replace(scorer, user_regression=users, item_regression=items)

    def _apply_prior(self, side: int, rows: Any, solved: Float32Array) -> Float32Array:
        counts = (self._store.by_item if side == ITEMS else self._store.by_user).lengths[rows]
        weight = self._hyperparameters["prior"]
        return _shrink_to_prior(solved, self._priors[side][rows], counts, weight)


def _shrink_to_prior(
    solved: Float32Array, priors: Float32Array, counts: Any, weight: float
) -> Float32Array:
    """Average ``solved``, weighted by ``counts``, with the nonzero ``priors``."""
    fractions = as_float32(weight / (weight + counts) * priors.any(axis=1))
    return solved + fractions[:, None] * (priors - solved)


def _fit_ridge(
    rows: CSRMatrix, vectors: Float32Array, counts: Any, threads: int
) -> tuple[Float32Array, Float32Array]:
    """Return the weights and the intercept of a ridge regression of ``vectors`` on ``rows``.

    A vector's sample weight grows with its number of events, ``counts``.
    """
    sample_weights = counts / (counts + 5) * (rows.degrees() > 0)
    total_weight = max(sample_weights.sum(), 1e-30)
    mean = as_float32(np.einsum("i,ij->j", sample_weights, vectors) / total_weight)
    weighted = replace(rows, weights=rows.values() * sample_weights[rows.row_indices()])
    by_term = weighted.transpose(threads=threads)

    def multiply_normal_matrix(direction: Float32Array) -> Float32Array:
        predictions = multiply_dense(rows, direction, threads=threads)
        product = multiply_dense(by_term, predictions, threads=threads)
        product += np.float32(_RIDGE_PENALTY) * direction
        return product

    residual = multiply_dense(by_term, vectors - mean, threads=threads)
    weights = np.zeros_like(residual)
    solve_batched_cg(
        weights,
        residual,
        multiply_normal_matrix,
        lambda left, right: np.einsum("ij,ij->j", left, right, dtype=float),
        step_count=_CG_STEPS,
        relative_tolerance=1e-8,
        absolute_tolerance=1e-30,
    )
    return weights, mean
