"""Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih, ICML 2008)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linkmine.recommend._core.factor_scorer import FactorScorer, build_column_values, solve_ridge
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.factorization.base import (
    FactorModel,
    initialise_biased_vectors,
    rescale_to_ratings,
)
from linkmine.recommend.models.factorization.gibbs import FactorSampler
from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.parallel import parallel_map
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.sparse.csr import CSRMatrix

# The factors slowly rotate during sampling, so they are averaged only within segments of the chain,
# and the segments' predictions are then averaged.
_SEGMENT_COUNT = 4
_BURN_IN_FRACTION = 0.1


@saved_as(
    "posterior", "item_means", "implicit_factors", "centres", "precisions", "noise_precisions"
)
@dataclass(frozen=True)
class PosteriorScorer(FactorScorer):
    """The concatenated mean factors of all segments, and each one's parameters for fold-in."""

    item_means: Annotated[Float32Array, "segments", "items", "segment_width"]
    implicit_factors: Annotated[Float32Array, "segments", "items", "segment_width"]
    centres: Annotated[Float32Array, "segments", "segment_width"]
    precisions: Annotated[Float32Array, "segments", "segment_width"]
    noise_precisions: Annotated[Float32Array, "segments", "items"]

    def check(self) -> None:
        super().check()
        k, remainder = divmod(self.factor_count, _SEGMENT_COUNT)
        shapes = (*self.centres.shape, self.items.shape[1])
        if remainder or shapes != (
            _SEGMENT_COUNT,
            round_up_to_simd_width(k + 2),
            round_up_to_simd_width(self.factor_count + 2),
        ):
            raise ValueError("the posterior's segments have the wrong shape")


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianMF(FactorModel[PosteriorScorer]):
    """Bayesian matrix factorisation: average the predictions of samples from the posterior.

    There is no penalty to tune: the priors are sampled too. A user's prior mean follows from which
    items they rated, and an item's from who rated it. Each has its own noise precision.

    Parameters
    ----------
    factors
        The number of latent factors in each sample. The default grows with the data.
    iterations
        The number of Gibbs sweeps, of which the first tenth is discarded. Default: 200, and
        fewer past 2M ratings.
    """

    factors: int | None = hyperparameter(None, 1, 254, step=2)
    iterations: int | None = hyperparameter(None, _SEGMENT_COUNT, 1_000_000)

    learns_from = "ratings"

    def _fit(self, context: FitContext) -> PosteriorScorer:
        threads, rng = context.threads, context.rng
        by_user = context.baseline.standardise(context.matrix)
        by_item = by_user.transpose(threads=threads)
        default_factors, default_sweeps = choose_sampler_size(by_user.n_entries)
        k = context.resolve_param("factors", self.factors, default_factors)
        sweep_count = context.resolve_param("iterations", self.iterations, default_sweeps)
        user_vectors, item_vectors = initialise_biased_vectors(context, k, 0.1)
        users = FactorSampler(user_vectors, build_column_values(k, 1, 1, 0), by_user, by_item, rng)
        items = FactorSampler(item_vectors, build_column_values(k, 1, 0, 1), by_item, by_user, rng)
        precision = 1.5
        burn_in = min(int(_BURN_IN_FRACTION * sweep_count), sweep_count - _SEGMENT_COUNT)
        segments = (np.arange(sweep_count) - burn_in) * _SEGMENT_COUNT // (sweep_count - burn_in)
        means: list[Float32Array] = []
        for sweep in context.iter_epochs(sweep_count):
            users.draw_vectors(items, precision, threads)
            error = items.draw_vectors(users, precision, threads)
            precision = rng.gamma((1 + by_user.n_entries) / 2, 2 / (1 + error))
            parallel_map(FactorSampler.draw_prior, [users, items], threads=threads)
            samples = [
                users.vectors,
                items.vectors,
                users.implicit_factors,
                users.centre,
                users.precision,
            ]
            samples.append(np.float32(precision) * items.noise_precisions)
            means = means or [
                np.zeros((_SEGMENT_COUNT, *sample.shape), np.float32) for sample in samples
            ]
            if sweep >= burn_in:
                for total, sample in zip(means, samples, strict=True):
                    total[segments[sweep]] += sample
        for total in means:
            total.T[...] /= np.bincount(segments[burn_in:])
        user_means, *rest = means
        user_vectors = _concatenate_segments(user_means, k, 1 / _SEGMENT_COUNT)
        item_vectors = _concatenate_segments(rest[0], k, 1)
        factors = rescale_to_ratings(context, user_vectors, item_vectors, _SEGMENT_COUNT * k)
        return PosteriorScorer(factors.users, factors.items, factors.factor_count, *rest)

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        scorer, baseline, rated = self._fitted.scorer, self._baseline, history.indices
        k = scorer.factor_count // _SEGMENT_COUNT
        ratings = baseline.standardise(history).values()
        means = scorer.centres + scorer.implicit_factors[:, rated].sum(axis=1) / np.sqrt(len(rated))
        for segment, mean in enumerate(means):
            mean[k + 1] = 1
            items = scorer.item_means[segment, rated]
            weights = scorer.noise_precisions[segment, rated]
            residuals, prior = ratings - items @ mean, scorer.precisions[segment, : k + 1]
            mean[: k + 1] += solve_ridge(items[:, : k + 1], weights * residuals, prior, weights)
        vector = (
            baseline.standard_deviation
            * _concatenate_segments(means[:, None], k, 1 / _SEGMENT_COUNT)[0]
        )
        vector[scorer.factor_count] += baseline.mean
        return scorer.with_user(vector)


def choose_sampler_size(rating_count: int) -> tuple[int, int]:
    """Return the default factors, which with two biases fill whole SIMD vectors, and sweeps."""
    return 14 if rating_count < 500_000 else 30, min(max(400_000_000 // rating_count, 60), 200)


def _concatenate_segments(means: Float32Array, k: int, scale: float) -> Float32Array:
    """Concatenate the segments' scaled factors, and append the mean of their biases."""
    vectors = aligned_zeros(means.shape[1], round_up_to_simd_width(len(means) * k + 2))
    vectors[:, : len(means) * k] = scale * np.concatenate(means[:, :, :k], axis=1)
    vectors[:, len(means) * k : len(means) * k + 2] = means[:, :, k : k + 2].mean(axis=0)
    return vectors
