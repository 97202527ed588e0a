"""Item-based and user-based k-nearest-neighbour collaborative filtering."""

from dataclasses import dataclass, replace

import numpy as np

from linkmine.linalg.top_k import TopK, heaps_to_csr
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.explanations import (
    Contributions,
    ExplanationQuery,
    attribute_sparse_product,
)
from linkmine.recommend._core.fit_context import FeedbackOptions, FitContext
from linkmine.recommend._core.scorer import Scorer, SparseProductScorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter, round_significant
from linkmine.recommend.models.similarity import (
    MAX_NEIGHBOURS,
    find_similar_rows,
    find_similar_to_query,
)
from linkmine.runtime.arrays import Float32Array, IndexArray, as_float32
from linkmine.runtime.errors import InputError
from linkmine.sparse.csr import CSRMatrix


@saved_as("weighted_mean", "baseline", "sums", "weights", "damping")
@dataclass(frozen=True)
class WeightedMeanScorer(Scorer):
    """Scores a baseline plus ``sums / (weights + damping)``: a mean of neighbours' residuals."""

    baseline: Baseline
    sums: SparseProductScorer
    weights: SparseProductScorer
    damping: float

    @property
    def n_items(self) -> int:
        return self.sums.n_items

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        weights = np.full(out.shape, max(self.damping, 1e-30), np.float32)
        self.sums.fill_rows(users, out)
        self.weights.fill_rows(users, weights)
        out /= weights
        out += as_float32(self.baseline.mean + self.baseline.user_biases[users, None])
        out[:, : self.n_items] += as_float32(self.baseline.item_biases)


@dataclass(kw_only=True, eq=False, repr=False)
class _KNNModel(Model[SparseProductScorer | WeightedMeanScorer]):
    neighbours: int | None = hyperparameter(None, 1, MAX_NEIGHBOURS, step=3)
    similarity: str | None = hyperparameter(None, choices=("cosine", "pearson", "jaccard"))
    shrinkage: float | None = hyperparameter(None, 0.0, step=4)
    damping: float = hyperparameter(0.3, 0.0)
    half_life: float | None = hyperparameter(None, 1e-6, step=4)
    implicit: bool | None = hyperparameter(None, choices=(True, False))

    learns_from = "either"

    def _get_feedback_options(self) -> FeedbackOptions:
        return FeedbackOptions(self.implicit, self.half_life)

    def _prepare_vectors(
        self, matrix: CSRMatrix, baseline: Baseline | None, similarity: str
    ) -> CSRMatrix:
        """Return the matrix whose rows or columns ``similarity`` compares."""
        if similarity == "pearson" and baseline is None:
            raise InputError("similarity='pearson' needs ratings: use 'cosine' or 'jaccard'")
        if baseline is None or similarity == "jaccard":
            return matrix.unweighted()
        vectors = baseline.compute_residuals(matrix) if similarity == "pearson" else matrix
        return replace(vectors, weights=vectors.values() / baseline.standard_deviation)

    def _compute_similarities(self, context: FitContext, *, by_items: bool) -> CSRMatrix:
        """Return a row of the nearest neighbours of each item, or of each user."""
        if context.predicts_ratings:
            baseline, defaults = context.baseline, ("pearson", 200, 50.0)
        else:
            shrinkage = round_significant(context.noise_level * (1.5 if by_items else 0.1))
            baseline, defaults = None, ("cosine", 100, shrinkage)
        similarity = context.resolve_param("similarity", self.similarity, defaults[0])
        k = context.resolve_param("neighbours", self.neighbours, defaults[1])
        shrinkage = context.resolve_param("shrinkage", self.shrinkage, defaults[2])
        by_user = self._prepare_vectors(context.matrix, baseline, similarity)
        threads, jaccard = context.threads, similarity == "jaccard"
        by_item = by_user.transpose(threads=threads)
        rows, columns = (by_item, by_user) if by_items else (by_user, by_item)
        k = min(k, rows.n_rows)
        nearest = find_similar_rows(rows, columns, k, shrinkage, jaccard=jaccard, threads=threads)
        return heaps_to_csr(nearest, rows.n_rows, threads=threads)

    def _weigh_feedback(
        self, context: FitContext, *, by_items: bool
    ) -> tuple[CSRMatrix, CSRMatrix]:
        """Return each entry's weighted residual, and its weight: the time decay, or 1.

        A score sums over one user's entries or one item's, which are aged from the latest of them.
        User-based ranking compares across items, so it ages all entries from one time.
        """
        matrix, weights = context.matrix, context.matrix.unweighted()
        if context.decay is not None:
            groups = (
                matrix.row_indices()
                if by_items
                else matrix.indices * np.uint32(context.predicts_ratings)
            )
            decayed = context.decay.compute_group_weights(context.get_times(matrix), groups, 0)
            weights = replace(matrix, weights=decayed)
        if not context.predicts_ratings:
            return weights, weights
        residuals = context.baseline.compute_residuals(context.matrix).values()
        return replace(weights, weights=residuals * weights.values()), weights

    def _build_scorer(
        self, context: FitContext, sums: SparseProductScorer, weights: SparseProductScorer
    ) -> SparseProductScorer | WeightedMeanScorer:
        if not context.predicts_ratings:
            return sums
        return WeightedMeanScorer(context.baseline, sums, weights, self.damping)


@dataclass(kw_only=True, eq=False, repr=False)
class ItemKNN(_KNNModel):
    """Item-based k-nearest-neighbour collaborative filtering.

    With implicit feedback, an item scores the sum of its similarities to the user's items. With
    ratings, the prediction is the biases plus the similarity-weighted mean of the user's residuals
    on the item's neighbours. Only positive similarities count.

    Parameters
    ----------
    neighbours
        The number of neighbours kept. Default: 200 with ratings, else 100.
    similarity
        ``cosine`` (the default for events), ``jaccard``, or ``pearson`` (the default for ratings),
        which is the cosine of the residuals after biases. Whole vectors are compared, so a single
        shared rating does not make two items equal.
    shrinkage
        Added to a similarity's denominator, which discounts those with little support.
    damping
        Added to the sum of similarities in a predicted rating, which shrinks it to the biases.
    half_life
        The half-life of an interaction's weight, in days. By default there is no time decay.
    implicit
        True to treat ratings as implicit feedback, and only rank.
    """

    def _fit(self, context: FitContext) -> SparseProductScorer | WeightedMeanScorer:
        similarities = self._compute_similarities(context, by_items=True)
        if context.predicts_ratings:  # predict an item from its neighbours, not the reverse
            similarities = similarities.transpose(threads=context.threads)
        sums, weights = (
            SparseProductScorer(side, similarities)
            for side in self._weigh_feedback(context, by_items=True)
        )
        return self._build_scorer(context, sums, weights)

    def _fold_in_user(self, history: CSRMatrix) -> Scorer:
        scorer = self._fitted.scorer
        if isinstance(scorer, SparseProductScorer):
            return replace(scorer, left=history.unweighted())
        baseline = scorer.baseline.fold_in_user(history)
        sums = replace(scorer.sums, left=baseline.compute_residuals(history))
        return WeightedMeanScorer(
            baseline, sums, replace(sums, left=history.unweighted()), scorer.damping
        )

    def _explain(self, query: ExplanationQuery) -> Contributions:
        product = (
            query.scorer.sums if isinstance(query.scorer, WeightedMeanScorer) else query.scorer
        )
        return attribute_sparse_product(product, query)

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        scorer = self._fitted.scorer
        if isinstance(scorer, WeightedMeanScorer):
            scorer = replace(scorer.sums, right=scorer.sums.right.transpose(threads=threads))
        return scorer.find_nearest_items(items, n, threads=threads)


@dataclass(kw_only=True, eq=False, repr=False)
class UserKNN(_KNNModel):
    """User-based k-nearest-neighbour collaborative filtering: `ItemKNN` with the roles swapped."""

    def _fit(self, context: FitContext) -> SparseProductScorer | WeightedMeanScorer:
        similarities = self._compute_similarities(context, by_items=False)
        sums, weights = (
            SparseProductScorer(similarities, side)
            for side in self._weigh_feedback(context, by_items=False)
        )
        return self._build_scorer(context, sums, weights)

    def _fold_in_user(self, history: CSRMatrix) -> Scorer:
        scorer, similarity = self._fitted.scorer, self._get_fitted_param("similarity")
        if isinstance(scorer, SparseProductScorer):
            candidates, query = scorer.right.unweighted(), history.unweighted()
        else:
            baseline, seen = scorer.baseline.fold_in_user(history), scorer.sums.right
            residuals = seen.values() / np.maximum(scorer.weights.right.values(), 1e-300)
            ratings = replace(
                seen, weights=residuals + scorer.baseline.predict(seen.row_indices(), seen.indices)
            )
            candidates = self._prepare_vectors(ratings, scorer.baseline, similarity)
            query = self._prepare_vectors(history, baseline, similarity)
        k = min(self._get_fitted_param("neighbours"), candidates.n_rows)
        shrinkage = self._get_fitted_param("shrinkage")
        by_item, jaccard = candidates.transpose(threads=1), similarity == "jaccard"
        heaps = find_similar_to_query(query, candidates, by_item, k, shrinkage, jaccard=jaccard)
        nearest = heaps_to_csr(heaps, candidates.n_rows, threads=1)
        if isinstance(scorer, SparseProductScorer):
            return replace(scorer, left=nearest)
        sums, weights = (replace(side, left=nearest) for side in (scorer.sums, scorer.weights))
        return WeightedMeanScorer(baseline, sums, weights, scorer.damping)
