"""The truncated singular value decomposition (Cremonesi, Koren and Turrin, RecSys 2010)."""

from dataclasses import dataclass
from math import isqrt

from linkmine.linalg.spgemm import multiply_dense
from linkmine.linalg.svd import compute_randomized_svd
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.factor_scorer import MAX_FACTORS, FactorScorer
from linkmine.recommend._core.fit_context import FeedbackOptions, FitContext
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.factorization.base import FactorModel
from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class SVD(FactorModel[FactorScorer]):
    """Truncated SVD: project each user's row onto the leading right singular vectors.

    The matrix holds 1 for a positive interaction or, with ratings, the residual after the biases.
    Missing entries are 0.
    The model that Surprise calls SVD is `SGD`.

    Parameters
    ----------
    factors
        The number of singular vectors. The default grows with the data.
    iterations
        The number of subspace iterations.
    implicit
        True to treat ratings as implicit feedback, and only rank.
    """

    factors: int | None = hyperparameter(None, 1, MAX_FACTORS, step=2)
    iterations: int = hyperparameter(6, 1, 10_000)
    implicit: bool | None = hyperparameter(None, choices=(True, False))

    learns_from = "either"

    def _get_feedback_options(self) -> FeedbackOptions:
        return FeedbackOptions(self.implicit)

    def _fit(self, context: FitContext) -> FactorScorer:
        baseline, feedback = context.baseline if context.predicts_ratings else None, context.matrix
        k = context.resolve_param(
            "factors", self.factors, min(max(isqrt(feedback.n_entries) // 20, 2), 128)
        )
        matrix = baseline.compute_residuals(feedback) if baseline else feedback.unweighted()
        values, right_vectors = compute_randomized_svd(
            matrix,
            k,
            self.iterations,
            context.rng,
            progress=context.progress,
            threads=context.threads,
        )
        context.statistics["singular_values"] = values.tolist()
        items = aligned_zeros(
            len(right_vectors), round_up_to_simd_width(k + 2 * context.predicts_ratings)
        )
        items[:, :k] = right_vectors[:, :k]
        if baseline:
            items[:, k], items[:, k + 1] = 1, baseline.item_biases
        return FactorScorer(_project_rows(matrix, items, k, baseline, context.threads), items, k)

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        scorer = self._fitted.scorer
        baseline = self._baseline.fold_in_user(history) if self.predicts_ratings else None
        row = baseline.compute_residuals(history) if baseline else history.unweighted()
        return scorer.with_user(
            _project_rows(row, scorer.items, scorer.factor_count, baseline, 1)[0]
        )


def _project_rows(
    rows: CSRMatrix, items: Float32Array, k: int, baseline: Baseline | None, threads: int
) -> Float32Array:
    users = multiply_dense(rows, items, threads=threads)
    if baseline:
        users[:, k], users[:, k + 1] = baseline.mean + baseline.user_biases, 1
    return users
