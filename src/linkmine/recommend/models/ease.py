"""EASE: a ridge regression of each item on all the others, in closed form (Steck, WWW 2019).

For the binary matrix ``X`` and ``P = inv(X'X + λI)``, the weights are ``B = I - P / diag(P)``
and the scores ``XB``. With fewer users than items it is enough to invert the smaller
``Q = inv(XX' + λI)``, because ``XP = QX``.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from linkmine.linalg.gemm import allocate_padded_square, invert_in_place, multiply, round_up_to_tile
from linkmine.linalg.spgemm import accumulate_product, multiply_dense, multiply_transposed
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter, round_significant
from linkmine.recommend.models.item_weights import LinearScorer
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, OffsetArray, as_float32
from linkmine.runtime.jit import kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.runtime.simd import aligned_zeros
from linkmine.sparse.csr import CSRMatrix


@saved_as("primal_ease", "histories", "weights")
@dataclass(frozen=True)
class PrimalEASEScorer(LinearScorer):
    """Scores ``histories @ B``."""

    weights: Annotated[Float32Array, "width", "width"]

    scores_per_block = 1 << 23  # many users then share each strip of the weights while it is cached

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        multiply_dense(self.histories.take(users), self.weights, out, threads=1)

    def with_histories(self, histories: CSRMatrix, penalty: float) -> LinearScorer:
        """Return a scorer of other ``histories``."""
        return replace(self, histories=histories)

    def check(self) -> None:
        if len(self.weights) != round_up_to_tile(self.n_items):
            raise ValueError("the EASE weights have the wrong shape")


@saved_as("dual_ease", "histories", "dual_weights", "by_item", "history_weights", "diagonal")
@dataclass(frozen=True)
class DualEASEScorer(LinearScorer):
    """Scores ``histories * history_weights - dual_weights @ X / diag(P)``.

    For the training users, ``dual_weights`` is ``Q``.
    """

    dual_weights: Annotated[Float32Array, "width", "width"]
    by_item: Annotated[CSRMatrix, "items", "users"]
    """``-X' / diag(P)``."""
    history_weights: Annotated[Float64Array, "items"]
    diagonal: Annotated[Float64Array, "items"]

    scores_per_block = 1 << 21

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        multiply_transposed(self.dual_weights[users], self.by_item, out)
        rows = self.histories.take(users)
        out[rows.row_indices(), rows.indices] += self.history_weights[rows.indices]

    def with_histories(self, histories: CSRMatrix, penalty: float) -> LinearScorer:
        """Return a scorer of other rows ``h``, for which ``hP = (h - hX'QX) / λ``."""
        overlaps = aligned_zeros(histories.n_rows, len(self.dual_weights))
        accumulate_product(histories, self.by_item.unweighted(), overlaps)
        dual_weights = multiply(overlaps, self.dual_weights, threads=1) / np.float32(-penalty)
        return replace(
            self,
            histories=histories,
            dual_weights=dual_weights,
            history_weights=1 - 1 / (penalty * self.diagonal),
        )

    def check(self) -> None:
        if len(self.dual_weights) != round_up_to_tile(self.histories.n_rows):
            raise ValueError("the EASE weights have the wrong shape")


@dataclass(kw_only=True, eq=False, repr=False)
class EASE(Model[PrimalEASEScorer | DualEASEScorer]):
    """EASE: a linear item-item model, fitted by ridge regression in closed form.

    It inverts a dense matrix over the users or the items, whichever are fewer: 4 bytes times the
    square of that number, in time that grows with its cube.

    Parameters
    ----------
    regularization
        The L2 penalty on the weights. The default grows with the users' and items' counts.
    """

    regularization: float | None = hyperparameter(None, 0.01, step=2)

    learns_from = "likes"

    def _fit(self, context: FitContext) -> PrimalEASEScorer | DualEASEScorer:
        by_user, threads = context.matrix.unweighted(), context.threads
        by_item = by_user.transpose(threads=threads)
        penalty = context.resolve_param(
            "regularization", self.regularization, round_significant(12 * context.noise_level)
        )
        is_primal = by_item.n_rows <= by_user.n_rows
        left, right = (by_item, by_user) if is_primal else (by_user, by_item)
        size = left.n_rows
        check_memory(5 * size**2, f"EASE on {size:,} {'items' if is_primal else 'users'}")
        inverse = allocate_padded_square(size)

        def count_cooccurrences(start: int, stop: int) -> None:
            accumulate_product(left.slice_rows(start, stop), right, inverse[start:stop])

        run_chunks(count_cooccurrences, split_by_entries(left.indptr, cost=64), threads=threads)
        np.fill_diagonal(inverse[:size, :size], left.degrees() + penalty)
        invert_in_place(inverse, context.progress, threads=threads)
        if is_primal:
            diagonal = inverse.diagonal().astype(np.float64)
        else:
            quadratic_forms = np.empty(by_item.n_rows)
            chunks = split_by_entries(by_item.indptr, cost=64)
            arrays = by_item.indptr, by_item.indices, inverse, quadratic_forms
            run_chunks(_compute_quadratic_forms, chunks, *arrays, threads=threads)
            diagonal = (1 - quadratic_forms) / penalty
        if not (diagonal > 0).all():
            raise context.create_divergence_error("Raise regularization")
        if is_primal:
            inverse *= as_float32(-1 / diagonal)
            np.fill_diagonal(inverse, 0)
            return PrimalEASEScorer(by_user, inverse)
        scaled = replace(by_item, weights=-1 / diagonal[by_item.row_indices()])
        return DualEASEScorer(by_user, inverse, scaled, np.ones(len(diagonal)), diagonal)

    def _fold_in_user(self, history: CSRMatrix) -> LinearScorer:
        return self._fitted.scorer.with_histories(
            history.unweighted(), self._get_fitted_param("regularization")
        )

    def _explain(self, query: ExplanationQuery) -> Contributions:
        sources = query.history.indices
        rows = np.arange(query.history.n_entries, dtype=np.uint32)
        scorer = self._fold_in_user(CSRMatrix.one_hot(sources, len(self.items)))
        pairs = np.tile(rows, len(query.items)), np.repeat(query.items, len(rows))
        return Contributions(
            sources, scorer.score_pairs(*pairs, threads=1).reshape(len(query.items), -1)
        )

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        """Return the largest weights in the rows of ``items``."""
        one_hot = CSRMatrix.one_hot(items, len(self.items))
        return self._fold_in_user(one_hot).rank_for_histories(n, threads)


@kernel
def _compute_quadratic_forms(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    matrix: Float32Array,
    sums: Float64Array,
) -> None:
    """Compute ``x @ matrix @ x`` for each binary CSR row ``x``. ``matrix`` is symmetric."""
    for row in range(start, stop):
        columns = indices[indptr[row] : indptr[row + 1]]
        total = 0.0
        for position, first in enumerate(columns):
            total += matrix[first, first]
            for second in columns[:position]:
                total += 2.0 * matrix[first, second]
        sums[row] = total
