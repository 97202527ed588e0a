"""A spectral filter on the user-item graph, applied at query time, in the manner of ChebyCF.

With ``X`` the binary matrix, and ``U`` and ``W`` diagonal weights of the users and the items, the
graph operator is ``M = W X'UX``, whose eigenvalues are in ``[0, 1]``. The filter is the symmetric
``K = p(M) W + FF'``: a polynomial, plus an ideal low-pass filter made of leading eigenvectors.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.polynomial.chebyshev import chebfit, chebpts1

from linkmine.linalg.gemm import copy_transposed, multiply
from linkmine.linalg.spgemm import accumulate_product, multiply_dense
from linkmine.linalg.svd import compute_randomized_svd
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.item_weights import LinearScorer
from linkmine.recommend.models.sparse_ease import SparseEASEOptions, compute_sparse_ease_weights
from linkmine.runtime.arrays import Float32Array, IndexArray, as_float32
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import Chunks, run_chunks, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import SIMD_WIDTH, aligned_zeros
from linkmine.sparse.csr import CSRMatrix

_USER_NORMALIZATION = 0.6
_ITEM_COUNT_OFFSET = 10  # or small components of rare items would take the leading eigenvectors
_SVD_ITERATIONS = 4
_MAX_DEFAULT_FACTORS = 512
_MAX_DEFAULT_FACTOR_ENTRIES = 100_000_000  # over the users and the items
_SVD_BYTES_PER_ENTRY = 14


@saved_as(
    "chebyshev",
    "histories",
    *("by_user", "by_item", "user_weights", "item_weights", "order", "coefficients"),
    *("item_factors", "input_scales", "output_scales", "sparse_weights"),
)
@dataclass(frozen=True)
class ChebyshevScorer(LinearScorer):
    """Scores ``histories @ (diag(input_scales) K diag(output_scales) + sparse_weights)``."""

    by_user: Annotated[CSRMatrix, "users", "items"]
    by_item: Annotated[CSRMatrix, "items", "users"]
    user_weights: Annotated[Float32Array, "users"]
    item_weights: Annotated[Float32Array, "items"]
    order: int
    coefficients: Annotated[Float32Array, "terms"]
    """Of ``p``, in the Chebyshev polynomials of ``2M - I``."""
    item_factors: Annotated[Float32Array, "items", "width"]
    input_scales: Annotated[Float32Array, "items"]
    output_scales: Annotated[Float32Array, "items"]
    sparse_weights: Annotated[CSRMatrix, "items", "items"]

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        for start, stop in self._split_users(len(users)):
            rows = self.histories.take(users[start:stop])
            responses = self._apply_filter(rows, self.input_scales, self.output_scales)
            copy_transposed(responses[:, : stop - start], out[start:stop])
            accumulate_product(rows, self.sparse_weights, out[start:stop])

    def score_pairs(
        self, users: IndexArray, items: IndexArray, *, threads: int | None
    ) -> Float32Array:
        """Filter a signal for each distinct user or for each distinct item, whichever are fewer."""
        targets, columns = np.unique(items, return_inverse=True)
        if len(targets) >= len(np.unique(users)):
            return super().score_pairs(users, items, threads=threads)
        scores = np.empty(len(users), np.float32)

        def score_block(start: int, stop: int) -> None:
            weights = self.compute_weight_columns(targets[start:stop])
            block = multiply_dense(self.histories, weights, threads=1)
            pairs = np.flatnonzero((columns >= start) & (columns < stop))
            scores[pairs] = block[users[pairs], columns[pairs] - start]

        run_chunks(score_block, split_by_size(len(targets), SIMD_WIDTH), threads=threads)
        return scores

    def compute_weight_columns(self, items: IndexArray) -> Float32Array:
        """Return the item-item matrix's columns for up to `SIMD_WIDTH` ``items``, padded."""
        one_hot = aligned_zeros(self.n_items, SIMD_WIDTH)
        one_hot[items, np.arange(len(items))] = 1
        signals = CSRMatrix.one_hot(items, self.n_items)
        weights = self._apply_filter(signals, self.output_scales, self.input_scales)
        weights += multiply_dense(self.sparse_weights, one_hot, threads=1)
        return weights

    def check(self) -> None:
        if self.order < 1 or len(self.coefficients) != self.order + 1:
            raise ValueError(f"the Chebyshev coefficients do not match order={self.order}")

    def _split_users(self, user_count: int) -> Chunks:
        """Use one SIMD vector for each node, which keeps the signals in the cache."""
        return split_by_size(user_count, SIMD_WIDTH)

    def _apply_filter(
        self, signals: CSRMatrix, input_scales: Float32Array, output_scales: Float32Array
    ) -> Float32Array:
        """Return ``diag(output_scales) K diag(input_scales) signals'`` for binary ``signals``."""
        entries, values = (signals.indices, signals.row_indices()), input_scales[signals.indices]
        weighted_values = values * self.item_weights[signals.indices]
        current, previous, result = aligned_zeros(3, self.n_items, SIMD_WIDTH)
        user_signals = aligned_zeros(self.by_user.n_rows, SIMD_WIDTH)
        current[entries] = self.coefficients[-1] * weighted_values
        for degree in reversed(range(self.order)):  # Clenshaw's recurrence
            multiply_dense(self.by_user, current, user_signals, threads=1)
            user_signals *= self.user_weights[:, None]
            multiply_dense(self.by_item, user_signals, result, threads=1)
            result *= 2 * self.item_weights[:, None]
            result -= current
            if degree:
                result *= 2
            result -= previous
            result[entries] += self.coefficients[degree] * weighted_values
            current, previous, result = result, current, previous
        scaled = replace(signals, weights=values.astype(np.float64))
        projections = aligned_zeros(SIMD_WIDTH, self.item_factors.shape[1])
        multiply_dense(scaled, self.item_factors, projections, threads=1)
        current += multiply(self.item_factors, projections.T, result, threads=1)
        current *= output_scales[:, None]
        return current  # type: ignore[no-any-return]


def choose_filter_rank(user_count: int, item_count: int) -> int:
    """Return the default of `ChebyshevFilter.factors`."""
    max_count = _MAX_DEFAULT_FACTOR_ENTRIES // (user_count + item_count)
    return max(min(min(user_count, item_count) // 40, _MAX_DEFAULT_FACTORS, max_count), 1)


@dataclass(kw_only=True, eq=False, repr=False)
class ChebyshevFilter(Model[ChebyshevScorer]):
    """Graph spectral filtering by Chebyshev interpolation, plus the scores of `SparseEASE`.

    The history is filtered over the normalised user-item graph by a polynomial, and by an ideal
    low-pass filter. No dense item-item matrix is formed. In exchange, scoring 16 users takes
    ``2 * order`` passes over the events.

    Parameters
    ----------
    item_normalization
        An item-item weight is multiplied by about the ratio of its source's count to its
        target's, to this power. A higher value favours rare items.
    cutoff
        The polynomial interpolates ``e / (e + cutoff)`` over the graph's eigenvalues ``e``, scaled
        to 1 at the largest. A lower value passes finer structure.
    factors
        How many eigenvectors the ideal filter passes. The default grows with the data, up to 512.
    ideal_weight, ease_weight
        The weights of the ideal filter and of `SparseEASE`, relative to the polynomial.
    order
        The degree of the polynomial.
    """

    item_normalization: float = hyperparameter(0.1, 0.0, 1.0, step=2)
    cutoff: float = hyperparameter(0.1, 0.001, 1000.0, step=4)
    factors: int | None = hyperparameter(None, 1, 4096, step=2)
    ideal_weight: float = hyperparameter(0.6, 0.0, 1000.0, step=2)
    ease_weight: float = hyperparameter(0.4, 0.0, 1000.0)
    order: int = hyperparameter(2, 1, 64)

    learns_from = "likes"

    def _fit(self, context: FitContext) -> ChebyshevScorer:
        by_user, threads = context.matrix.unweighted(), context.threads
        rank = context.resolve_param("factors", self.factors, choose_filter_rank(*context.shape))
        rank = min(rank, *context.shape)
        check_memory(_SVD_BYTES_PER_ENTRY * rank * sum(context.shape), f"{rank:,} factors")
        with Progress("Regressing items") as progress:
            options = SparseEASEOptions(item_normalization=self.item_normalization)
            sparse = compute_sparse_ease_weights(by_user, options, progress, threads=threads)
        user_counts, item_counts = (counts.clip(1) for counts in context.counts)
        user_weights = user_counts**-_USER_NORMALIZATION
        item_weights = 1 / (item_counts + _ITEM_COUNT_OFFSET)
        entry_weights = user_weights[by_user.row_indices()] * item_weights[by_user.indices]
        singular_values, item_factors = compute_randomized_svd(
            replace(by_user, weights=np.sqrt(entry_weights)),
            rank,
            _SVD_ITERATIONS,
            context.rng,
            progress=context.progress,
            threads=threads,
        )
        item_factors *= as_float32(np.sqrt(self.ideal_weight * item_weights))[:, None]
        nodes = chebpts1(self.order + 1)
        eigenvalues = (nodes + 1) / 2
        gains = (1 + self.cutoff) * eigenvalues / (eigenvalues + self.cutoff)
        popularity = item_counts ** (0.5 - self.item_normalization)
        return ChebyshevScorer(
            histories=by_user,
            by_user=by_user,
            by_item=by_user.transpose(threads=threads),
            user_weights=as_float32(user_weights / (singular_values[0] or 1) ** 2),
            item_weights=as_float32(item_weights),
            order=self.order,
            coefficients=as_float32(chebfit(nodes, gains, self.order)),
            item_factors=item_factors,
            input_scales=as_float32(item_weights**-0.5 / popularity),
            output_scales=as_float32(item_weights**-0.5 * popularity),
            sparse_weights=replace(sparse, weights=self.ease_weight * sparse.values()),
        )

    def _fold_in_user(self, history: CSRMatrix) -> ChebyshevScorer:
        return replace(self._fitted.scorer, histories=history.unweighted())

    def _explain(self, query: ExplanationQuery) -> Contributions:
        sources, scorer = query.history.indices, self._fitted.scorer
        blocks = [
            scorer.compute_weight_columns(query.items[start:stop])[sources, : stop - start].T
            for start, stop in split_by_size(len(query.items), SIMD_WIDTH)
        ]
        return Contributions(sources, np.concatenate(blocks))

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        one_hot = CSRMatrix.one_hot(items, len(self.items))
        return self._fold_in_user(one_hot).rank_for_histories(n, threads)
