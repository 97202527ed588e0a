"""Alternating least squares, for ratings and for events (Hu, Koren and Volinsky, ICDM 2008)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from linkmine.linalg.gemm import limit_blas_threads
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.factor_scorer import (
    MAX_FACTORS,
    FactorScorer,
    draw_vectors,
    has_signal,
    solve_ridge,
)
from linkmine.recommend._core.fit_context import FeedbackOptions, FitContext
from linkmine.recommend._core.interaction_store import InteractionStore, Updater
from linkmine.recommend.hyperparameters import hyperparameter, round_significant
from linkmine.recommend.models.als.backends import HalfEpochSolver, create_solvers
from linkmine.recommend.models.als.incremental import ALSUpdater
from linkmine.recommend.models.als.solver import (
    Loss,
    QuadraticPenalty,
    build_explicit_losses,
    build_implicit_loss,
)
from linkmine.recommend.models.factorization.base import (
    FactorModel,
    compute_default_penalty,
    initialise_biased_vectors,
    rescale_to_ratings,
)
from linkmine.runtime.arrays import Float32Array, Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.simd import aligned_zeros
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix

type UserPenalty = Callable[[Float32Array], QuadraticPenalty]
"""Returns a quadratic model of a further penalty, around the current user vectors."""


@dataclass(kw_only=True, eq=False, repr=False)
class ALS(FactorModel[FactorScorer]):
    """Collaborative filtering by matrix factorisation with alternating least squares.

    With implicit feedback, every pair counts: an observed one is fitted to 1 with confidence
    ``1 + alpha * r``, and any other to 0 with confidence 1. There ``r`` is 1, or
    ``log2(1 + amount / median amount)``. With ratings, the rated pairs are fitted, with biases.

    Parameters
    ----------
    factors
        The number of latent factors. The default grows with the data.
    regularization
        The L2 penalty on each vector, which with ratings is multiplied by the square root of its
        number of ratings. The default follows the users' and items' counts.
    alpha
        The confidence weight of an observed pair. The default grows with the sparsity.
    iterations
        The number of epochs, each of which solves for the users and then the items.
    half_life
        The half-life of an interaction's weight, in days. By default there is no time decay.
    implicit
        True to treat ratings as implicit feedback, and only rank.
    """

    factors: int | None = hyperparameter(None, 1, MAX_FACTORS, step=2)
    regularization: float | None = hyperparameter(None, 0.0, step=1.5)
    alpha: float | None = hyperparameter(None, 0.0, 1e6, step=2)
    iterations: int = hyperparameter(10, 1, 100_000)
    half_life: float | None = hyperparameter(None, 1e-6, step=4)
    implicit: bool | None = hyperparameter(None, choices=(True, False))

    learns_from = "either"
    engines: ClassVar[tuple[str, ...]] = ("dask", "gpu")
    capabilities = Capability.EXPLANATION | Capability.PARTIAL_FIT

    def _get_feedback_options(self) -> FeedbackOptions:
        return FeedbackOptions(self.implicit, self.half_life)

    def _fit(self, context: FitContext) -> FactorScorer:
        if context.predicts_ratings and self.half_life:
            raise InputError("half_life is for likes: pass implicit=True")
        fit = self._fit_explicit if context.predicts_ratings else self._fit_implicit
        return fit(context, self._create_user_penalty(context))

    def _create_user_penalty(self, context: FitContext) -> UserPenalty | None:
        """Return a further regulariser of the user vectors, if the model has one."""
        return None

    def _fit_explicit(self, context: FitContext, user_penalty: UserPenalty | None) -> FactorScorer:
        k = context.resolve_param("factors", self.factors, 30)
        default = compute_default_penalty(context, 0.55)
        regularization = context.resolve_param("regularization", self.regularization, default)
        initial, engine = initialise_biased_vectors(context, k, 0.1), context.engine
        solvers = create_solvers(context, context.baseline.standardise, k)
        users, items = (_FactorMatrix(*side, engine) for side in zip(initial, solvers, strict=True))
        user_loss, item_loss = build_explicit_losses(k, regularization)
        for _ in context.iter_epochs(self.iterations):
            users.solve(items, user_loss, user_penalty(users.vectors) if user_penalty else None)
            items.solve(users, item_loss, None)
        return rescale_to_ratings(
            context, engine.to_host(users.vectors), engine.to_host(items.vectors), k
        )

    def _fit_implicit(self, context: FitContext, user_penalty: UserPenalty | None) -> FactorScorer:
        (user_count, item_count), engine = context.shape, context.engine
        positive_count = int(context.counts[0].sum())
        k = context.resolve_param("factors", self.factors, choose_factor_count(positive_count))
        density = positive_count / (user_count * item_count)
        default = round_significant(min(0.3 / density**0.5, 40))
        alpha = context.resolve_param("alpha", self.alpha, default)
        default = round_significant(0.45 * (1 + alpha) * context.compute_decayed_noise_level())
        context.resolve_param("regularization", self.regularization, default)
        item_vectors = draw_vectors(item_count, k, 0.1, context.rng, threads=context.threads)
        initial = aligned_zeros(user_count, item_vectors.shape[1]), item_vectors
        solvers = create_solvers(context, context.scale.select_positives, k)
        users, items = (_FactorMatrix(*side, engine) for side in zip(initial, solvers, strict=True))
        eigenvalues = None
        with limit_blas_threads():
            for _ in context.iter_epochs(self.iterations):
                for free, fixed in ((users, items), (items, users)):
                    gram = engine.compute_gram(fixed.vectors)[:k, :k]
                    if not np.isfinite(gram).all():
                        raise context.create_divergence_error("Raise regularization or lower alpha")
                    eigenvalues, fixed_transform, free_transform = _diagonalise_gram(
                        gram, None if user_penalty else eigenvalues
                    )
                    fixed.transform(fixed_transform)
                    free.transform(free_transform)
                    loss = build_implicit_loss(eigenvalues, context.hyperparameters)
                    term = user_penalty(users.vectors) if user_penalty and free is users else None
                    free.solve(fixed, loss, term)
        scorer = FactorScorer(engine.to_host(users.vectors), engine.to_host(items.vectors), k)
        if context.decay is not None:
            context.is_warm &= has_signal(scorer.users)
        return scorer

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        if self.predicts_ratings:
            return self._fold_in_ratings(history, self._get_fitted_param("regularization"))
        scorer, (penalty, confidences) = self._fitted.scorer, self._build_implicit_system(history)
        design = scorer.items[history.indices, : scorer.factor_count]
        return scorer.with_user(solve_ridge(design, 1 + confidences, penalty, confidences))

    def _get_implicit_loss_params(self, gram: Float64Array) -> tuple[float, float]:
        return self._get_fitted_param("regularization"), self._get_fitted_param("alpha")

    def _create_updater(self, store: InteractionStore) -> Updater:
        return ALSUpdater(self._fitted, store)


def choose_factor_count(positive_count: int) -> int:
    """Return the default ``factors`` for implicit feedback."""
    return 64 if positive_count < 500_000 else 128


class _FactorMatrix:
    """The user or the item vectors on an engine, with the solver for their half-epoch."""

    def __init__(self, vectors: Float32Array, solver: HalfEpochSolver, engine: Engine) -> None:
        self.vectors = engine.to_device(vectors)
        self._buffer = engine.zeros(*vectors.shape)
        self._engine, self._solver = engine, solver

    def solve(self, fixed: _FactorMatrix, loss: Loss, penalty: QuadraticPenalty | None) -> None:
        """Approximately minimise ``loss`` over these vectors, given ``fixed``."""
        self._solver(self.vectors, fixed.vectors, loss, penalty)

    def transform(self, matrix: Float64Array) -> None:
        """Multiply the vectors by ``matrix``."""
        padded = np.pad(matrix, [(0, 0), (0, self.vectors.shape[1] - len(matrix))])
        product = self._engine.multiply(self.vectors, padded, self._buffer)
        self._buffer, self.vectors = self.vectors, product


def _diagonalise_gram(
    fixed_gram: Float64Array, free_diagonal: Float64Array | None
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Find a change of basis for each side that keeps every score and diagonalises ``fixed_gram``.

    Given the diagonal Gram matrix of the free side, it also makes the two equal. That basis has the
    smallest L2 penalty, and plain alternation would take many epochs to approach it.
    Return the new diagonal, and the transforms of the fixed and of the free side.
    """
    if free_diagonal is None or not free_diagonal.max() > 0:
        eigenvalues, eigenvectors = np.linalg.eigh(fixed_gram)
        return eigenvalues.clip(0), eigenvectors, eigenvectors
    scales = np.sqrt(free_diagonal.clip(1e-4 * free_diagonal.max()))[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(scales * fixed_gram * scales.T)
    balanced = np.sqrt(eigenvalues.clip(1e-8 * eigenvalues.max() + 1e-30))
    return (
        eigenvalues.clip(0) / balanced,
        scales * eigenvectors / np.sqrt(balanced),
        eigenvectors * np.sqrt(balanced) / scales,
    )
