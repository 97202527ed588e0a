"""Base classes for the models that multiply a history by an item-item matrix."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from linkmine.linalg.top_k import INVALID_INDEX, TopK
from linkmine.recommend._core.explanations import (
    Contributions,
    ExplanationQuery,
    attribute_sparse_product,
)
from linkmine.recommend._core.scorer import Scorer, SparseProductScorer
from linkmine.recommend.base import Model
from linkmine.runtime.arrays import IndexArray
from linkmine.sparse.csr import CSRMatrix


@dataclass(frozen=True)
class LinearScorer(Scorer):
    """Scores the binary ``histories`` times an item-item matrix, which may be implicit."""

    histories: Annotated[CSRMatrix, "users", "items"]

    @property
    def n_items(self) -> int:
        return self.histories.n_columns

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        """Truncate a list at its first zero score, an item disconnected from the user."""
        top = super().top_k(users, n, excluded, threads=threads)
        top.indices[np.logical_or.accumulate(top.scores == 0, axis=1)] = INVALID_INDEX
        return top

    def rank_for_histories(self, n: int, threads: int) -> TopK:
        """Find the top ``n`` items outside each row of ``histories``."""
        rows = np.arange(self.histories.n_rows, dtype=np.uint32)
        return self.top_k(rows, n, self.histories, threads=threads)


@dataclass(kw_only=True, eq=False, repr=False)
class ItemWeightModel(Model[SparseProductScorer]):
    """Scores the binary matrix of the positives times the sparse weights that `_fit` computes."""

    learns_from = "likes"

    def _fold_in_user(self, history: CSRMatrix) -> SparseProductScorer:
        return replace(self._fitted.scorer, left=history.unweighted())

    def _explain(self, query: ExplanationQuery) -> Contributions:
        return attribute_sparse_product(query.scorer, query)

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        return self._fitted.scorer.find_nearest_items(items, n, threads=threads)
