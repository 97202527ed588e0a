"""The two-stage recommender, and its scorer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.objectives import (
    OBJECTIVES,
    find_last_events,
    has_calendar_times,
    is_order_informative,
    measure_repeat_fraction,
)
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.content import add_feature_ids, load_features, note_coverage
from linkmine.recommend.models.feature_space import FeatureSpace
from linkmine.recommend.models.two_stage import features as ft
from linkmine.recommend.models.two_stage.candidate_index import (
    MAX_CANDIDATES,
    CandidateIndex,
    IndexOptions,
    ItemContent,
)
from linkmine.recommend.models.two_stage.examples import (
    QUERY_BATCH_SIZE,
    hold_out_last,
    hold_out_period,
    iter_examples,
)
from linkmine.recommend.models.two_stage.forest import (
    Forest,
    RankingExamples,
    convert_booster,
    train_booster,
)
from linkmine.runtime.arrays import Float32Array, IndexArray
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import split_by_size
from linkmine.sparse.csr import CSRMatrix

MAX_EXAMPLE_COUNT = 450_000
MAX_HOLDOUT_COUNT = 3
_MAX_PERIOD_COUNT = 5
_MIN_QUERY_COUNT = 50
_MIN_REPEAT_FRACTION = 0.02
_NO_REQUIRED_ITEMS = CSRMatrix.empty(QUERY_BATCH_SIZE, 0).pattern


@saved_as("two_stage", "index", "forest")
@dataclass(frozen=True)
class TwoStageScorer(Scorer):
    """Scores candidates from 1 to 2 by the ranker, and other items below 1 by retrieval.

    So a list that filters leave short of candidates continues in the order of retrieval.
    """

    index: CandidateIndex
    forest: Forest

    @property
    def n_items(self) -> int:
        return self.index.log.item_count

    def build_queries(self, users: IndexArray) -> ft.Queries:
        log, rows = self.index.log, users.astype(np.int64)
        return self.index.build_queries(log, rows, log.indptr[rows + 1], rows)

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        for start, stop in split_by_size(len(users), QUERY_BATCH_SIZE):
            queries, scores = self.build_queries(users[start:stop]), out[start:stop]
            candidates = ft.retrieve_candidates(
                self.index.arrays, queries, _NO_REQUIRED_ITEMS, scores
            )
            margins = self.forest.predict(candidates.features, candidates.counts)
            ft.merge_scores(candidates, margins, scores)


@dataclass(frozen=True)
class _FoldInScorer(TwoStageScorer):
    """Scores the users of ``histories``, which continue the training user ``user``."""

    histories: EventLog
    user: int

    def build_queries(self, users: IndexArray) -> ft.Queries:
        log, rows = self.histories, users.astype(np.int64)
        owners = np.full(len(rows), self.user)
        return self.index.build_queries(log, rows, log.indptr[rows + 1], owners)


@dataclass(eq=False, repr=False)
class TwoStage(Model[TwoStageScorer]):
    """Two-stage recommendation: candidate retrieval, then learning to rank by LambdaMART.

    Sequential and collaborative item-item models retrieve the candidates. Gradient-boosted trees
    reorder them by those scores, embeddings, trend, the user's own events, and any attributes.
    The trees learn from held-out events, and the first stage is then refitted on all events.

    Parameters
    ----------
    item_features, text_model
        As for `Content`, but optional.
    objective
        ``next-period``, ``next-item`` or ``next-basket``, which also lists the user's own items.
    candidates
        The number of unseen items that are reordered, and of own items if repeats are predicted.
    trees
        The number of boosted trees.
    """

    item_features: Any = None
    text_model: str | None = None
    objective: str = hyperparameter("next-period", choices=OBJECTIVES)
    candidates: int = hyperparameter(112, 1, MAX_CANDIDATES)
    trees: int = hyperparameter(150, 1, 10_000)

    learns_from = "likes"
    uses_order = True
    capabilities = Capability.EXPLANATION | Capability.ITEM_FEATURES

    @property
    def recommends_repeats(self) -> bool:
        return self.objective == "next-basket" or super().recommends_repeats

    def _update_item_features(self, item_features: Any, threads: int) -> None:
        self.item_features = load_features(item_features, "item", self.name)

    def _add_cold_entities(self, data: Interactions) -> Interactions:
        if self.item_features is None:
            if self._get_kept_content() is None:
                return data
            index = IdIndex(data.items)
            index.extend(self.items)
            return data.with_ids(items=index.ids.rechunk())
        self.item_features = load_features(self.item_features, "item", self.name)
        return add_feature_ids(data, items=self.item_features)

    def _get_kept_content(self) -> ItemContent | None:
        """Return the fitted attributes of a loaded model, for an update that passes none."""
        return self._fitted.scorer.index.get_content() if self._is_updated else None

    def _fit(self, context: FitContext) -> TwoStageScorer:
        log, threads, content = self._select_events(context), context.threads, None
        if self.item_features is not None:
            items = context.data.items
            _, rows = FeatureSpace.fit(self.item_features, items, self.text_model, threads)
            note_coverage(context, rows, log.item_counts, "item")
            content = ItemContent.fit(rows, self.seed, threads)
        elif kept := self._get_kept_content():
            codes = IdIndex(context.data.items).find(self.items)
            content = kept.relabel(codes, log.item_count, threads)
        options = self._choose_options(context)
        examples = self._collect_examples(context, content, options)
        query_count, forest = len(examples.group_sizes), Forest.from_trees([])
        if query_count >= _MIN_QUERY_COUNT:
            rounds = context.iter_epochs(self.trees)
            forest = convert_booster(
                train_booster(examples, self.trees, rounds, self.seed % 2**31, threads)
            )
            context.notes.append(f"The ranker learned from {query_count:,} held-out queries.")
        else:
            context.notes.append(
                f"Held-out events give {pluralize(query_count, 'query', 'queries')} and the ranker "
                f"needs {_MIN_QUERY_COUNT}, so the candidates keep the order of retrieval."
            )
        del examples
        index = CandidateIndex.fit(log, content, options)
        return TwoStageScorer(index, forest)

    def _select_events(self, context: FitContext) -> EventLog:
        """Keep low ratings only for the next item, which they predict as well as high ones."""
        return context.event_log if self.objective == "next-item" else context.positive_log

    def _choose_options(self, context: FitContext) -> IndexOptions:
        log, is_next_item = self._select_events(context), self.objective == "next-item"
        repeat_fraction = measure_repeat_fraction(log, find_last_events(log, "next-item"))
        is_sequential = (
            log.has_times
            or self.objective != "next-period"
            or is_order_informative(log, context.data.items)
        )
        is_temporal = not is_next_item and has_calendar_times(log) and bool(hold_out_period(log))
        has_revisits = is_next_item and repeat_fraction >= _MIN_REPEAT_FRACTION
        return IndexOptions(
            is_sequential=is_sequential,
            predicts_next_item=is_next_item,
            is_temporal=is_temporal,
            includes_repeats=self.recommends_repeats or has_revisits,
            candidate_count=self.candidates,
            typical_value=float(np.median(log.values)),
            seed=self.seed,
            threads=context.threads,
        )

    def _collect_examples(
        self, context: FitContext, content: ItemContent | None, options: IndexOptions
    ) -> RankingExamples:
        """Hold out ever earlier events, until there are enough examples."""
        log, rng = self._select_events(context), context.rng
        if not options.is_sequential:  # so that the held-out events are a random sample
            order = np.lexsort((rng.random(len(log.items)), log.users))
            log = replace(log, items=log.items[order], values=log.values[order])
        empty = np.empty((0, ft.FEATURE_COUNT), np.float32), np.empty(0, np.bool_), np.empty(0, int)
        batches, example_count = [RankingExamples(*empty)], 0
        for _ in range(_MAX_PERIOD_COUNT if options.is_temporal else MAX_HOLDOUT_COUNT):
            holdout = (
                hold_out_period(log)
                if options.is_temporal
                else hold_out_last(log, self.objective, rng)
            )
            if holdout is None or not len(holdout.users) or 2 * example_count > MAX_EXAMPLE_COUNT:
                break
            earlier = log.select(~holdout.is_held_out)
            index = CandidateIndex.fit(earlier, content, options)
            threshold = context.scale.positive_threshold
            for batch in iter_examples(index, log, holdout, threshold, rng, context.threads):
                batches.append(batch)
                if (example_count := example_count + len(batch.features)) >= MAX_EXAMPLE_COUNT:
                    break
            log = earlier
        return RankingExamples(*map(np.concatenate, zip(*batches, strict=True)))

    def _fold_in_sequences(self, log: EventLog, user: int) -> Scorer:
        scorer = self._fitted.scorer
        if self.objective != "next-item":
            log = self._fitted.state.scale.select_positive_events(log)
        return _FoldInScorer(scorer.index, scorer.forest, log, user)

    def _explain(self, query: ExplanationQuery) -> Contributions:
        """Split the retrieval score by history item. A repeat is explained by the item itself."""
        scorer = query.scorer
        assert isinstance(scorer, TwoStageScorer)
        index, sources = scorer.index, query.history.indices
        items, rows = ft.weigh_history(index.arrays, scorer.build_queries(np.array([query.user])))
        is_source = np.isin(items, sources) & (np.arange(len(items)) < index.source_count)
        weights = np.zeros((len(sources), ft.MATRIX_COUNT))
        profiles = rows[is_source, None, : ft.PROFILE_COUNT] * index.retrieval_weights
        weights[sources.searchsorted(items[is_source])] = profiles.sum(axis=2)
        matrix_rows = np.add.outer(sources, np.arange(ft.MATRIX_COUNT) * scorer.n_items)
        pairs = np.broadcast_arrays(matrix_rows.astype(np.uint32), query.items[:, None, None])
        entries = index.matrices.find(*(codes.flatten() for codes in pairs), threads=1)
        terms = index.matrices.gather_weights(entries).reshape(pairs[0].shape) * weights
        is_repeat = np.equal.outer(query.items, sources)
        values = np.where(is_repeat.any(axis=1, keepdims=True), is_repeat, terms.sum(axis=2))
        return Contributions(sources, values)
