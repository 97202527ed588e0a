"""Session-based next-item recommendation. A session takes the role of a user."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from linkmine.linalg.spgemm import multiply_top_k
from linkmine.linalg.top_k import TopK, heaps_to_csr
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import (
    Contributions,
    ExplanationQuery,
    attribute_sparse_product,
)
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import Scorer, SparseProductScorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.similarity import MAX_NEIGHBOURS
from linkmine.runtime.arrays import Float32Array, IndexArray
from linkmine.sparse.csr import CSRMatrix


@dataclass(kw_only=True, eq=False, repr=False)
class Markov(Model[SparseProductScorer]):
    """First-order Markov chain: score an item by its transition probability from the last click."""

    learns_from = "likes"
    uses_order = True

    def _fit(self, context: FitContext) -> SparseProductScorer:
        clicks, item_count = context.positive_log, context.shape[1]
        sources, targets = clicks.get_item_pairs(1)
        ones, shape = np.ones(len(sources)), (item_count, item_count)
        counts = CSRMatrix.from_entries(sources, targets, ones, shape, threads=context.threads)
        probabilities = counts.values() / counts.row_sums(counts.values())[counts.row_indices()]
        return SparseProductScorer(
            clicks.compute_recency_weights(0), replace(counts, weights=probabilities)
        )

    def _fold_in_sequences(self, log: EventLog, user: int) -> SparseProductScorer:
        clicks = self._fitted.state.scale.select_positive_events(log)
        return replace(self._fitted.scorer, left=clicks.compute_recency_weights(0))

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        return self._fitted.scorer.find_nearest_items(items, n, threads=threads)

    def _explain(self, query: ExplanationQuery) -> Contributions:
        return attribute_sparse_product(query.scorer, query)


@saved_as("session_knn", "queries", "by_item", "sessions", "k")
@dataclass(frozen=True)
class SessionKNNScorer(Scorer):
    """Scores the items of the ``k`` sessions nearest to each query, found at query time."""

    queries: Annotated[CSRMatrix, "users", "items"]
    by_item: Annotated[CSRMatrix, "items", "users"]
    sessions: Annotated[CSRMatrix, "users", "items"]
    k: int

    @property
    def n_items(self) -> int:
        return self.sessions.n_columns

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        self._find_neighbours(users, 1).fill_rows(np.arange(len(users), dtype=np.uint32), out)

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        rows = np.arange(len(users), dtype=np.uint32)
        return self._find_neighbours(users, threads).top_k(rows, n, excluded, threads=threads)

    def check(self) -> None:
        if not 1 <= self.k <= MAX_NEIGHBOURS:
            raise ValueError("the number of neighbours is out of range")

    def _find_neighbours(self, users: IndexArray, threads: int | None) -> SparseProductScorer:
        excluded = CSRMatrix.empty(len(users), self.sessions.n_rows)
        heaps = multiply_top_k(
            self.queries.take(users), self.by_item, self.k, excluded, threads=threads
        )
        return SparseProductScorer(
            heaps_to_csr(heaps, excluded.n_columns, threads=threads), self.sessions
        )


@dataclass(kw_only=True, eq=False, repr=False)
class SessionKNN(Model[SessionKNNScorer]):
    """Session-based k-nearest neighbours: recommend the items of the most similar sessions.

    Recent clicks and rare items have the largest weights.

    Parameters
    ----------
    neighbours
        The number of neighbouring sessions.
    recent
        Only this many of an item's latest sessions are candidates, which bounds the query time.
    decay
        The weight of a click relative to the next one.
    """

    neighbours: int = hyperparameter(100, 1, MAX_NEIGHBOURS, step=3)
    recent: int = hyperparameter(1000, 1, 10**9)
    decay: float = hyperparameter(0.7, 0.0, 1.0)

    learns_from = "likes"
    uses_order = True

    def _fit(self, context: FitContext) -> SessionKNNScorer:
        clicks = context.positive_log
        sessions = context.positives.unweighted()
        by_item = sessions.transpose(threads=context.threads)
        idf = np.log1p(sessions.n_rows / by_item.degrees().clip(1))
        latest_first = np.lexsort((-clicks.end_times[by_item.indices], by_item.row_indices()))
        is_recent = np.empty(by_item.n_entries, np.bool_)
        is_recent[latest_first] = (
            np.arange(len(is_recent)) - by_item.indptr[by_item.row_indices()] < self.recent
        )
        by_item = by_item.select(is_recent)
        weights = idf[by_item.row_indices()] / np.sqrt(sessions.degrees()[by_item.indices])
        k = min(self.neighbours, sessions.n_rows)
        return SessionKNNScorer(
            clicks.compute_recency_weights(self.decay),
            replace(by_item, weights=weights),
            sessions,
            k,
        )

    def _fold_in_sequences(self, log: EventLog, user: int) -> SessionKNNScorer:
        clicks = self._fitted.state.scale.select_positive_events(log)
        return replace(
            self._fitted.scorer,
            queries=clicks.compute_recency_weights(self._get_fitted_param("decay")),
        )
