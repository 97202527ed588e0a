"""Measuring the ranking and rating metrics of fitted models on one train-test split."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.ids.mapping import find_indices
from linkmine.data.interactions import Interactions
from linkmine.linalg.top_k import INVALID_INDEX
from linkmine.recommend import metrics
from linkmine.recommend._core.id_lookup import find_codes
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend._core.training_state import ValueScale
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.bootstrap import SEGMENTS, Bootstrap, MetricAccumulator
from linkmine.recommend.evaluation.splits import Split
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array
from linkmine.runtime.parallel import split_by_size
from linkmine.sparse.csr import CSRMatrix

_LIST_ENTRY_BATCH_SIZE = 1 << 21


class ListCounts(NamedTuple):
    """How another system's lists cover the ranked users."""

    missing_users: int
    missing_cold_users: int
    duplicate_items: int
    seen_items: int
    short_lists: int


class Evaluator:
    """The test queries of one split, including those of cold-start users.

    Parameters
    ----------
    include_seen
        Whether test pairs that the training also holds are relevant, and may be listed.
    returning_only
        Whether to rank only the users of the training split. It applies before ``max_users``.
    target_events
        Names in `Events.type_names`. Only pairs with such an event are then relevant or seen.

    Attributes
    ----------
    counts
        Of ``test_pairs``, ``repeated_pairs``, ``cold_item_pairs``, ``cold_user_pairs``,
        ``test_users``, ``cold_users``, ``ranked_users`` and ``warm_ranked_users``.
    """

    def __init__(
        self,
        split: Split,
        bootstrap: Bootstrap,
        *,
        k: int,
        relevance_threshold: float | None,
        max_users: int | None,
        seed: int,
        include_seen: bool = False,
        returning_only: bool = False,
        target_events: Collection[str] = (),
    ) -> None:
        self._train, self._test = train, test = split.train, split.test
        self._k, self._group_count = k, bootstrap.group_count
        self._include_seen, self._has_targets = bool(include_seen), bool(target_events)
        if relevance_threshold is None:
            relevance_threshold = ValueScale.from_interactions(train).positive_threshold
        self.relevance_threshold = relevance_threshold
        seen, held_out = (_select_target_pairs(data, target_events) for data in split)
        rows, self._groups = held_out.row_indices(), bootstrap.get_groups(test.users)
        train_users = _find_signed_indices(train.users, test.users)
        self._is_returning = train_users >= 0
        users = train_users[rows]
        items = _find_signed_indices(train.items, test.items)[held_out.indices]
        is_known = (users >= 0) & (items >= 0)
        known_pairs = users[is_known].astype(np.uint32), items[is_known].astype(np.uint32)
        is_repeat = np.zeros(len(rows), np.bool_)
        is_repeat[is_known] = seen.find(*known_pairs, threads=None) >= 0
        is_tested = ~is_repeat | self._include_seen

        values = held_out.values()
        self._pair_users, self._pair_items = rows[is_tested], held_out.indices[is_tested]
        # Only ratings are predicted, and they have no event types.
        times = test.times if test.explicit else None
        self._pair_times = None if times is None else times[is_tested]
        self._ratings = values[is_tested]

        is_relevant = is_tested & (values >= relevance_threshold) if test.explicit else is_tested
        relevant_counts = np.bincount(rows[is_relevant], minlength=test.n_users)
        ranked = np.flatnonzero((relevant_counts > 0) & (self._is_returning | (not returning_only)))
        if max_users is not None and len(ranked) > max_users:
            ranked = np.sort(np.random.default_rng(seed).choice(ranked, max_users, replace=False))
        self._ranked, self._ranked_users = ranked, test.users.gather(ranked)
        self._relevant = held_out.unweighted().select(is_relevant).take(ranked)
        self._seen, self._ranked_train_users = seen, train_users[ranked]
        is_test_user = held_out.degrees() > 0
        self.counts = Counter(
            test_pairs=int(is_tested.sum()),
            repeated_pairs=int(is_repeat.sum()),
            cold_item_pairs=int((items < 0).sum()),
            cold_user_pairs=int((users < 0).sum()),
            test_users=int(is_test_user.sum()),
            cold_users=int((is_test_user & ~self._is_returning).sum()),
            ranked_users=len(ranked),
            warm_ranked_users=int(self._is_returning[ranked].sum()),
        )

    def measure_ranking(
        self, model: Model[Any], result: MetricAccumulator, threads: int | None
    ) -> None:
        """Rank all items for each user who has a relevant one, and add to ``result``."""
        if not len(self._ranked):
            return
        predictor = Predictor.for_ranking(model, threads)
        users, items = (
            find_codes(predictor.state.user_index, self._ranked_users),
            predictor.state.items,
        )
        train_items = _find_signed_indices(self._train.items, items) if self._has_targets else None

        def compute_lists(start: int, stop: int) -> IndexArray:
            batch = predictor.select_users(users[start:stop])
            if train_items is not None:
                rows, columns = start + batch.seen.row_indices(), train_items[batch.seen.indices]
                batch = replace(
                    batch, seen=batch.seen.select(self._find_seen(rows, columns, threads))
                )
            return predictor.recommend(batch, self._k, self._include_seen).top.indices

        self._add_lists(compute_lists, items, len(items), result, threads)

    def measure_lists(
        self, lists: pl.DataFrame, result: MetricAccumulator, threads: int | None
    ) -> ListCounts:
        """Score another system's ``user`` and ``item`` rows, best first, and add to ``result``.

        Duplicates and seen items are removed before the lists are cut to ``k``.
        """
        listed = lists["item"].unique(maintain_order=True)
        # An item's code is its first match: in the training, in the test, or else among the listed.
        sources = [self._train.items, self._test.items, listed]
        items = pl.concat([ids.cast(pl.String) for ids in sources])
        train_codes, test_codes = (_find_signed_indices(ids, listed) for ids in sources[:2])
        codes = np.select(
            [train_codes >= 0, test_codes >= 0],
            [train_codes, self._train.n_items + test_codes],
            np.arange(len(items) - len(listed), len(items)),
        )
        entries = pl.DataFrame(
            {
                "row": _find_signed_indices(self._ranked_users, lists["user"]),
                "item": lists["item"].replace_strict(listed, pl.Series(codes)),
            }
        ).filter(pl.col("row") >= 0)
        distinct = entries.unique(keep="first", maintain_order=True)
        eligible = distinct
        if not self._include_seen:
            is_seen = self._find_seen(
                distinct["row"].to_numpy(), distinct["item"].to_numpy(), threads
            )
            eligible = distinct.filter(~is_seen)
        top = eligible.with_columns(rank=pl.int_range(pl.len()).over("row"))
        rows, columns, ranks = top.filter(pl.col("rank") < self._k).to_numpy().T
        indices = np.full((len(self._ranked), ranks.max(initial=0) + 1), INVALID_INDEX, np.uint32)
        indices[rows, ranks] = columns
        self._add_lists(
            lambda start, stop: indices[start:stop], items, self._train.n_items, result, threads
        )
        is_missing = np.bincount(entries["row"], minlength=len(self._ranked)) == 0
        is_short = np.bincount(rows, minlength=len(self._ranked)) < self._k
        return ListCounts(
            missing_users=int(is_missing.sum()),
            missing_cold_users=int((is_missing & ~self._is_returning[self._ranked]).sum()),
            duplicate_items=entries.height - distinct.height,
            seen_items=distinct.height - eligible.height,
            short_lists=int((is_short & ~is_missing).sum()),
        )

    def measure_ratings(
        self, model: Model[Any], result: MetricAccumulator, threads: int | None
    ) -> None:
        """Predict each held-out rating, and add the errors to ``result``."""
        if not len(self._ratings):
            return
        predictor = Predictor.for_rating(model, threads)
        users = find_codes(predictor.state.user_index, self._test.users)[self._pair_users]
        items = find_codes(predictor.state.item_index, self._test.items)[self._pair_items]
        errors = predictor.predict(users, items, self._pair_times)[0] - self._ratings
        self._add_metrics({"rmse": errors**2, "mae": np.abs(errors)}, self._pair_users, result)

    def _find_seen(self, rows: NDArray[Any], items: Int64Array, threads: int | None) -> BoolArray:
        """Return whether each ranked user in ``rows`` has seen the training item in ``items``."""
        users = self._ranked_train_users[rows]
        pairs = users.clip(0).astype(np.uint32), items.astype(np.uint32)
        is_seen: BoolArray = (users >= 0) & (self._seen.find(*pairs, threads=threads) >= 0)
        return is_seen

    def _add_lists(
        self,
        compute_lists: Callable[[int, int], IndexArray],
        items: pl.Series,
        catalogue_size: int,
        result: MetricAccumulator,
        threads: int | None,
    ) -> None:
        """Add the ranking metrics of ``compute_lists(start, stop)``, a slice of the ranked users.

        Its rows are indices into ``items``. Coverage is of the first ``catalogue_size`` of them.
        """
        # The appended code is for the empty entries of short lists.
        test_codes = np.append(_find_signed_indices(self._test.items, items), -1).astype(np.uint32)
        is_recommended = np.zeros((len(SEGMENTS), len(test_codes)), np.bool_)
        segments = (~self._is_returning[self._ranked]).astype(np.int64)
        relevant_counts = self._relevant.degrees()
        batch_size = max(_LIST_ENTRY_BATCH_SIZE // self._k, 1)
        for start, stop in split_by_size(len(self._ranked), batch_size):
            lists = np.minimum(compute_lists(start, stop), len(items))
            is_recommended[segments[start:stop, None], lists] = True
            rows = np.repeat(np.arange(start, stop, dtype=np.uint32), lists.shape[1])
            hits = self._relevant.find(rows, test_codes[lists.ravel()], threads=threads) >= 0
            values_by_metric = metrics.compute_ranking_metrics(
                hits.reshape(lists.shape), relevant_counts[start:stop], self._k
            )
            self._add_metrics(values_by_metric, self._ranked[start:stop], result)
        is_recommended = is_recommended[:, :catalogue_size]
        result.coverages.append(float(is_recommended.any(axis=0).mean()))
        for index in np.unique(segments):
            result.segments[SEGMENTS[index]].coverages.append(float(is_recommended[index].mean()))

    def _add_metrics(
        self,
        values_by_metric: dict[str, Float64Array],
        users: NDArray[Any],
        result: MetricAccumulator,
    ) -> None:
        """Add one value of each metric for each of the test ``users``, also to their segments."""
        groups, is_returning = self._groups[users], self._is_returning[users]
        for metric, values in values_by_metric.items():
            result.add(metric, values, groups, self._group_count)
            for segment, mask in zip(SEGMENTS, (is_returning, ~is_returning), strict=True):
                if mask.any():
                    result.segments[segment].add(
                        metric, values[mask], groups[mask], self._group_count
                    )


def _select_target_pairs(data: Interactions, target_events: Collection[str]) -> CSRMatrix:
    """Return the pairs that have an event of one of ``target_events``, or all if that is empty."""
    if not target_events:
        return data.by_user
    is_target_type = np.array([name in target_events for name in data.events.type_names])
    pairs = data.pair_of_each_event()[is_target_type[data.events.type_codes]]
    return data.by_user.select(np.bincount(pairs, minlength=data.n_pairs) > 0)


def _find_signed_indices(ids: pl.Series, queries: pl.Series) -> Int64Array:
    """Return the index in ``ids`` of each of ``queries``, or -1."""
    return find_indices(ids, queries).cast(pl.Int64).fill_null(-1).to_numpy()
