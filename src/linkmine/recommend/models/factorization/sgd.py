"""Biased matrix factorisation by stochastic gradient descent (Koren, Bell and Volinsky, 2009)."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from linkmine.recommend._core.factor_scorer import MAX_FACTORS, FactorScorer, build_column_values
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.factorization.base import (
    FactorModel,
    compute_default_penalty,
    initialise_biased_vectors,
    rescale_to_ratings,
)
from linkmine.recommend.models.factorization.stratified_sgd import Block, BlockGrid
from linkmine.runtime.arrays import Float32Array, IndexArray, as_float32
from linkmine.runtime.jit import kernel
from linkmine.runtime.simd import VectorCount, dot, get_vector_count, load, prefetch_row, store
from linkmine.sparse.csr import CSRMatrix

_PREFETCH_DISTANCE = 6
_BIAS_PENALTY = 1.0


class _StepSizes(NamedTuple):
    """``rates`` and ``decays`` have a row for users and one for items, a value per column."""

    rates: Float32Array
    decays: Float32Array
    user_scales: Float32Array
    """The fraction of each user's penalty that one rating applies."""
    item_scales: Float32Array


@dataclass(kw_only=True, eq=False, repr=False)
class SGD(FactorModel[FactorScorer]):
    """Biased matrix factorisation, trained by stochastic gradient descent.

    It predicts ``mean + user bias + item bias + user vector @ item vector``. Ratings are
    standardised first, so no hyperparameter depends on their scale.

    Parameters
    ----------
    factors
        The number of latent factors.
    regularization
        The L2 penalty on a vector, per square root of its number of ratings. The default is near 1.
    learning_rate
        The initial learning rate, which decays linearly to 0.
    iterations
        The number of epochs.
    """

    factors: int = hyperparameter(62, 1, MAX_FACTORS, step=2)
    regularization: float | None = hyperparameter(None, 0.0, step=1.5)
    learning_rate: float = hyperparameter(0.05, 0.0, 1e6)
    iterations: int = hyperparameter(20, 1, 100_000)

    learns_from = "ratings"

    def _fit(self, context: FitContext) -> FactorScorer:
        k, ratings = self.factors, context.baseline.standardise(context.matrix)
        penalty = context.resolve_param(
            "regularization", self.regularization, compute_default_penalty(context, 0.45)
        )
        users, items = initialise_biased_vectors(context, k, 0.03)
        strata = BlockGrid(ratings, context.rng, context.threads)
        width = get_vector_count(k + 2)
        user_scales = as_float32(ratings.degrees() ** -0.5)
        item_scales = as_float32(ratings.unweighted().column_sums ** -0.5)
        trainable = np.array([build_column_values(k, 1, 1, 0), build_column_values(k, 1, 0, 1)])
        penalties = np.array(
            [
                build_column_values(k, penalty, _BIAS_PENALTY, 0),
                build_column_values(k, penalty, 0, _BIAS_PENALTY),
            ]
        )
        for epoch in context.iter_epochs(self.iterations):
            rate = np.float32(self.learning_rate * (1 - epoch / self.iterations))
            decays = np.minimum(penalties * rate, 1)  # no step shrinks a vector past zero
            steps = _StepSizes(trainable * rate, decays, user_scales, item_scales)

            def train_cell(cell: Block, _: np.uint64, steps: _StepSizes = steps) -> float:
                return _run_sgd(cell.entries, users, items, steps, width)

            error = sqrt(strata.run_epoch(train_cell) / ratings.n_entries)
            if not error < 10:  # predicting the mean gives 1
                raise context.create_divergence_error(
                    f"Lower learning_rate from {self.learning_rate:g}"
                )
        context.statistics["training_rmse"] = error * context.baseline.standard_deviation
        return rescale_to_ratings(context, users, items, k)

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        return self._fold_in_ratings(history, self._get_fitted_param("regularization"))


@kernel
def _run_sgd(
    entries: IndexArray,
    users: Float32Array,
    items: Float32Array,
    steps: _StepSizes,
    width: VectorCount,
) -> float:
    """Take a step for each (user, item, rating bits), and return the sum of squared errors."""
    rates, decays, user_scales, item_scales = steps
    total = 0.0
    for index in range(np.uint64(len(entries))):
        ahead = min(index + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(entries) - 1))
        prefetch_row(users, entries[ahead, 0], width)
        prefetch_row(items, entries[ahead, 1], width)
        user = entries[index, 0]
        item = entries[index, 1]
        p = load(users, user, width)
        q = load(items, item, width)
        error = np.uint32(entries[index, 2]).view(np.float32) - dot(p, q)
        user_decay = load(decays, 0, width) * user_scales[user]
        item_decay = load(decays, 1, width) * item_scales[item]
        store(users, user, p - p * user_decay + q * (load(rates, 0, width) * error))
        store(items, item, q - q * item_decay + p * (load(rates, 1, width) * error))
        total += np.float64(error * error)
    return total
