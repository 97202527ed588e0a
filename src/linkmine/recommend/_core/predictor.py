"""The query interface on codes, which `Model`, evaluation and serving share.

A code is an index into the users or items of a `TrainingState`, and `INVALID_INDEX` stands for an
unknown id. `id_lookup` converts external ids to codes.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from linkmine.linalg.top_k import INVALID_INDEX, TopK
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import Explanation, iter_explanations
from linkmine.recommend._core.group_aggregation import aggregate_group
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.top_n import TopNLists, UserBatch, compute_top_n
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.validation import check_int
from linkmine.sparse.csr import CSRMatrix

if TYPE_CHECKING:
    from linkmine.recommend.base import Model


class Predictor:
    """Answers queries on one fitted model, until that model is next updated."""

    def __init__(self, model: Model[Any], threads: int) -> None:
        self._model, self._threads = model, threads
        self._scorer: Scorer = model._fitted.scorer
        self.state = model._fitted.state
        self.uses_order = model.uses_order

    @classmethod
    def for_ranking(cls, model: Model[Any], threads: int | None) -> Self:
        """Query the component of ``model`` that ranks items."""
        return cls(model._ranker, model._resolve_threads(threads))

    @classmethod
    def for_rating(cls, model: Model[Any], threads: int | None) -> Self:
        """Query the component of ``model`` that predicts pairs, whose codes may differ."""
        return cls(model._rater, model._resolve_threads(threads))

    def select_users(self, users: IndexArray | None) -> UserBatch:
        """Return a batch of ``users``, or of all training users for None."""
        state = self.state
        if users is None:
            users = np.arange(len(state.users), dtype=np.uint32)
            return UserBatch(users, state.is_warm, state.materialise().seen, self._scorer)
        is_known = users != INVALID_INDEX
        seen = state.get_seen(users[is_known])
        seen = seen if is_known.all() else seen.scatter_rows(is_known)
        is_warm = is_known & state.is_warm.take(users, mode="clip")
        return UserBatch(users, is_warm, seen, self._scorer)

    def merge_group(self, members: UserBatch, strategy: str) -> UserBatch:
        """Return a batch of one pseudo-user, whose scores aggregate those of ``members``."""
        return aggregate_group(members, strategy, are_ratings=self.state.baseline is not None)

    def fold_in_user(
        self,
        items: IndexArray | Int64Array,
        values: Float64Array | None = None,
        attributes: Mapping[str, Any] | None = None,
        user: int = int(INVALID_INDEX),
    ) -> UserBatch:
        """Return a batch of one user, who interacted with the known ``items`` in that order.

        ``values`` are ratings or amounts. By default every item counts as positive. The items
        follow the training history of ``user``, if that is a known code.
        """
        model, scale, item_count = self._model, self.state.scale, len(self.state.items)
        if values is None:
            values = np.full(len(items), scale.default_value)
        all_items, all_values = items.astype(np.uint32), values
        if user != INVALID_INDEX:
            row = self.state.get_seen(np.array([user], np.uint32))
            merged = values
            if model._fitted.metadata.repeats == "sum" and row.weights is not None:
                rows = np.zeros(len(items), np.uint32)
                entries = row.find(rows, all_items, threads=1)
                merged = values + row.gather_weights(entries)
            all_items, all_values = (
                np.append(all_items, row.indices),
                np.append(merged, row.values()),
            )
        distinct, first_indices = np.unique(all_items, return_index=True)
        seen = CSRMatrix.from_row(distinct, all_values[first_indices], item_count)
        history = self.state.select_feedback(seen)
        scorer, notes = None, []
        if attributes:
            if Capability.ATTRIBUTE_FOLD_IN not in model.capabilities:
                raise InputError(f"{model.name} takes no attributes. Hybrid does")
            if (scorer := model._fold_in_attributes(history, attributes)) is None:
                notes.append("No known user has any of these attributes' values.")
        if scorer is None and history.n_entries:
            if not self.uses_order:
                scorer = model._fold_in_user(history)
            else:
                is_logged = user != INVALID_INDEX and self.state.event_log is not None
                log = self.state.query_log.continue_user(user if is_logged else None, items, values)
                scorer = model._fold_in_sequences(log, user)
        if scorer is None:
            notes.append("The history says nothing, so popular items stand in, marked as fallback.")
        is_warm = np.array([scorer is not None])
        return UserBatch(np.zeros(1, np.uint32), is_warm, seen, scorer or self._scorer, notes)

    def recommend(
        self,
        batch: UserBatch,
        n: int,
        include_seen: bool | None = None,
        blocked: IndexArray | None = None,
    ) -> TopNLists:
        """Return the top ``n`` items outside ``blocked`` for each user of ``batch``.

        By default, seen items are included if the model recommends repeats.
        """
        include_seen = self._model.recommends_repeats if include_seen is None else include_seen
        n = _check_list_length(n, len(self.state.items))
        return compute_top_n(self.state, batch, n, include_seen, blocked, self._threads)

    def recommend_next(self, sessions: EventLog, n: int, include_seen: bool) -> TopK:
        """Return the top ``n`` items after the events of each user of ``sessions``."""
        seen = sessions.sum_by_pair(np.ones(len(sessions.items)), self._threads)
        if self.uses_order and seen.n_entries:
            codes = np.arange(seen.n_rows, dtype=np.uint32)
            scorer = self._model._fold_in_sequences(sessions, int(INVALID_INDEX))
            batch = UserBatch(codes, seen.degrees() > 0, seen, scorer)
            return self.recommend(batch, n, include_seen).top
        histories = np.split(seen.indices, seen.indptr[1:-1])
        rows = [self.recommend(self.fold_in_user(row), n, include_seen).top for row in histories]
        return TopK(
            np.vstack([row.indices for row in rows]), np.vstack([row.scores for row in rows])
        )

    def explain(self, lists: TopNLists, max_count: int) -> Iterator[Explanation]:
        """Yield up to ``max_count`` contributing items for each entry of ``lists``."""
        explainer = (
            self._model._explain if Capability.EXPLANATION in self._model.capabilities else None
        )
        return iter_explanations(self.state, lists, max_count, explainer)

    def predict(
        self, users: IndexArray, items: IndexArray, times: Float64Array | None = None
    ) -> tuple[Float64Array, BoolArray]:
        """Return the prediction for each pair, and a mask of those that are fallbacks."""
        state, baseline = self.state, self.state.baseline
        is_known = (users != INVALID_INDEX) & (items != INVALID_INDEX)
        is_known &= state.is_warm.take(users, mode="clip")
        if baseline is None:
            predictions = _take_or_zero(state.popularity, items)
        else:
            biases = _take_or_zero(baseline.user_biases, users) + _take_or_zero(
                baseline.item_biases, items
            )
            predictions = baseline.mean + biases
        times = None if times is None else times[is_known]
        predictions[is_known] = self._scorer.predict_pairs(
            users[is_known], items[is_known], times, threads=self._threads
        )
        if baseline is not None:
            predictions.clip(state.scale.lowest, state.scale.highest, out=predictions)
        return predictions, ~is_known

    def find_similar_items(self, items: IndexArray, n: int) -> TopK:
        """Return up to ``n`` items with a positive similarity to each of the known ``items``."""
        n = _check_list_length(n, len(self.state.items))
        return self._model._find_similar_items(items, n, self._threads).drop_nonpositive()

    def find_audience(self, items: IndexArray, n: int, include_seen: bool) -> TopK:
        """Return the top ``n`` warm users for each of the known ``items``."""
        state = self.state
        n = _check_list_length(n, len(state.users))
        excluded = (
            CSRMatrix.empty(len(items), len(state.users))
            if include_seen
            else state.binary_matrices[1].take(items)
        )
        users = np.flatnonzero(state.is_warm).astype(np.uint32)
        return self._scorer.top_k_users(items, users, n, excluded, threads=self._threads)


def _check_list_length(n: int, candidate_count: int) -> int:
    """Validate ``n``, and cap it at ``candidate_count``."""
    return min(check_int("n", n, 1, 2**63), candidate_count)


def _take_or_zero(values: Float64Array, codes: IndexArray) -> Float64Array:
    """Return ``values[codes]``, with 0 for `INVALID_INDEX`."""
    return np.append(values, 0).take(codes, mode="clip")
