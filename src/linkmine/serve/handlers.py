"""Request handlers: run a validated request on a loaded model, and return the response's JSON."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, batched
from typing import Any, NamedTuple

import numpy as np

from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import Id, ids_from_objects
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core import id_lookup
from linkmine.recommend._core.top_n import TopNLists, UserBatch
from linkmine.runtime.arrays import BoolArray, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.serve import reranking
from linkmine.serve.errors import RequestError
from linkmine.serve.event_store import EventStore, KeyConflictError
from linkmine.serve.metrics import Metrics
from linkmine.serve.reloader import LoadedModel, log
from linkmine.serve.reranking import Ranker, Ranking
from linkmine.serve.schemas import (
    BatchRequest,
    EventsRequest,
    ListOptions,
    ListRequest,
    PairsRequest,
    SimilarRequest,
)
from linkmine.sparse.csr import CSRMatrix

type Json = dict[str, Any]

_MAX_QUERY_BATCH_SIZE = 32  # each query holds a mask of the items


@dataclass(frozen=True)
class RequestContext:
    """What one request runs on. A reload never changes it."""

    loaded: LoadedModel
    event_store: EventStore | None
    metrics: Metrics


class _UserQuery(NamedTuple):
    """A request that needs only the fitted scores of one user, at ``position`` in its batch."""

    position: int
    user: int
    is_eligible: BoolArray
    include_seen: bool | None
    notes: list[str]


def handle_recommend(context: RequestContext, request: ListRequest) -> Json:
    """Return the top-N recommendations for a known user, a new user or a group."""
    loaded, notes = context.loaded, list[str]()
    batch, rejected_items = _resolve_subject(context, request, notes)
    is_eligible = _find_eligible_items(loaded, request, notes)
    is_eligible[rejected_items] = False
    _exclude_seen_items(loaded, is_eligible, batch, 0, request.include_seen)

    def rank_items(mask: BoolArray, length: int) -> Ranking:
        return _rank_eligible_items(loaded, batch, [mask], length)[0]

    rank: Ranker = rank_items
    if request.group and (request.boosts or request.max_per):
        # A group's scores are normalised over the mask, which therefore must not change.
        rank = reranking.create_prefix_ranker(lambda depth: rank_items(is_eligible, depth))
    ranking = _add_reranking(loaded, rank, request)(is_eligible, request.n)
    response = _build_list(context, ranking, request.n, notes, is_warm=batch.is_warm[0])
    if request.reasons:
        top = TopK(ranking.items[None], ranking.scores[None].astype(np.float32))
        lists = TopNLists(batch, top, ranking.is_fallback[None], [])
        explanations = loaded.ranker.explain(lists, request.reasons)
        for item, explanation in zip(response["items"], explanations, strict=True):
            item["because"] = [
                _build_entry(loaded, code, share=fraction)
                for code, fraction in zip(*explanation, strict=True)
            ]
    return response


def handle_recommend_many(
    context: RequestContext, requests: Sequence[ListRequest]
) -> list[Json | RequestError]:
    """Return the result or the error of `handle_recommend` for each request, in fewer queries."""
    loaded, results = context.loaded, dict[int, Json | RequestError]()
    for chunk in batched(enumerate(requests), _MAX_QUERY_BATCH_SIZE, strict=False):
        queries_by_length = defaultdict[int, list[_UserQuery]](list)
        for position, request in chunk:
            try:
                if query := _create_user_query(context, request, position):
                    queries_by_length[request.n].append(query)
                else:
                    results[position] = handle_recommend(context, request)
            except RequestError as error:
                results[position] = error
        for length, queries in queries_by_length.items():
            batch = loaded.ranker.select_users(np.array([q.user for q in queries], np.uint32))
            for row, query in enumerate(queries):
                _exclude_seen_items(loaded, query.is_eligible, batch, row, query.include_seen)
            rankings = _rank_eligible_items(loaded, batch, [q.is_eligible for q in queries], length)
            for query, ranking in zip(queries, rankings, strict=True):
                results[query.position] = _build_list(context, ranking, length, query.notes)
    return [results[position] for position in range(len(requests))]


def handle_batch(context: RequestContext, batch: BatchRequest) -> Json:
    """Answer each request of ``batch``, from one model and one catalogue."""
    results = handle_recommend_many(context, batch.requests)
    for index, result in enumerate(results):
        if isinstance(result, RequestError):
            raise RequestError(f"requests.{index}.{result.field}", str(result), result.status)
    return {"results": results}


def handle_similar(context: RequestContext, request: SimilarRequest) -> Json:
    """Return the items most similar to an item. Popular items complete a restricted list."""
    loaded, state, notes = context.loaded, context.loaded.ranker.state, list[str]()
    try:
        query = id_lookup.find_items(state, request.item)
    except InputError as error:
        raise RequestError("item", str(error), 404) from None
    is_restricted = any(x is not None for x in (loaded.catalogue, request.allow, request.block))
    is_eligible = _find_eligible_items(loaded, request, notes)
    is_eligible[query] = False

    def fetch_prefix(depth: int) -> Ranking:
        top = loaded.ranker.find_similar_items(query, depth)
        ranking = Ranking(top.indices[0], top.scores[0], np.zeros(top.indices.shape[1], np.bool_))
        ranking = ranking.take(top.valid_mask[0])
        if len(ranking.items) == depth or not is_restricted:
            return ranking
        is_listed = np.zeros(len(is_eligible), np.bool_)
        is_listed[ranking.items] = True
        popular = state.popularity_order[~is_listed[state.popularity_order]]
        fallbacks = Ranking(popular, np.zeros(len(popular)), np.ones(len(popular), np.bool_))
        return reranking.concatenate_rankings([ranking, fallbacks])

    rank = _add_reranking(loaded, reranking.create_prefix_ranker(fetch_prefix), request)
    response = _build_list(context, rank(is_eligible, request.n), request.n, notes)
    if not is_restricted:
        for item in response["items"]:
            del item["fallback"]
    return response


def handle_predict(context: RequestContext, request: PairsRequest) -> Json:
    """Return each pair with its prediction."""
    rater, pairs = context.loaded.rater, request.pairs
    try:
        users = _find_pair_codes(rater.state.user_index, [pair["user"] for pair in pairs], "user")
        items = _find_pair_codes(rater.state.item_index, [pair["item"] for pair in pairs], "item")
    except InputError as error:
        raise RequestError("pairs", str(error)) from None
    values, is_fallback = rater.predict(users, items)
    predictions = [
        {**pair, "prediction": value, "fallback": fallback}
        for pair, value, fallback in zip(pairs, values.tolist(), is_fallback.tolist(), strict=True)
    ]
    return {"predictions": predictions}


def handle_events(context: RequestContext, request: EventsRequest, request_key: str | None) -> Json:
    """Commit the events to the log. ``request_key`` identifies those that have no ``id``."""
    interpreter, event_store = context.loaded.event_interpreter, context.event_store
    assert event_store is not None, "the route exists only with a log"
    events, keys = [], []
    for index, event in enumerate(request.events):
        events.append(interpreter.parse_event(event, f"events.{index}"))
        derived_key = None if request_key is None else f"{request_key}#{index}"
        keys.append(derived_key if event.id is None else str(event.id))
    try:
        stored_count = event_store.append(
            events, keys, interpreter.get_learnt_position(event_store)
        )
    except KeyConflictError as error:
        raise RequestError(f"events.{error.index}.id", str(error), 409) from None
    except sqlite3.Error as error:
        log.warning("Cannot write to the event log: %s.", error)
        raise RequestError("events", f"cannot write to the event log: {error}", 503) from None
    duplicate_count = len(events) - stored_count
    context.metrics.events.labels("stored").inc(stored_count)
    context.metrics.events.labels("duplicate").inc(duplicate_count)
    return {"stored": stored_count, "duplicates": duplicate_count}


def _create_user_query(
    context: RequestContext, request: ListRequest, position: int
) -> _UserQuery | None:
    """Return the query, or None if ``request`` needs a fold-in, a reranking or reasons."""
    loaded, state, notes = context.loaded, context.loaded.ranker.state, list[str]()
    if request.user is None or request.history or request.attributes is not None:
        return None
    if request.boosts or request.max_per or request.reasons:
        return None
    if (user := state.user_index.get_code(request.user)) < 0 or not state.is_warm[user]:
        return None
    is_eligible = _find_eligible_items(loaded, request, notes)
    if (event_store := context.event_store) is not None:
        logged, rejected = loaded.event_interpreter.read_recent_history(event_store, request.user)
        if logged:
            return None
        if rejected:
            is_eligible[rejected] = False
    return _UserQuery(position, user, is_eligible, request.include_seen, notes)


def _exclude_seen_items(
    loaded: LoadedModel, mask: BoolArray, batch: UserBatch, row: int, include_seen: bool | None
) -> None:
    if not (loaded.model._ranker.recommends_repeats if include_seen is None else include_seen):
        mask[batch.seen.indices[batch.seen.indptr[row] : batch.seen.indptr[row + 1]]] = False


def _rank_eligible_items(
    loaded: LoadedModel, batch: UserBatch, masks: Sequence[BoolArray], length: int
) -> list[Ranking]:
    """Return the best items for each user of ``batch``, among those in that user's mask."""
    rows = [(~mask).nonzero()[0] for mask in masks]
    indptr = np.array([0, *accumulate(map(len, rows))])
    indices = np.concatenate(rows, dtype=np.uint32, casting="unsafe")
    # As seen items, the exclusions can differ by user, and are not sorted again as `blocked` is.
    batch = replace(batch, seen=CSRMatrix(indptr, indices, None, len(loaded.items)))
    lists = loaded.ranker.recommend(batch, length, False)
    top, is_fallback = lists.top, lists.is_fallback
    return [
        Ranking(top.indices[row, :count], top.scores[row, :count], is_fallback[row, :count])
        for row, count in enumerate(map(sum, top.valid_mask.tolist()))
    ]


def _resolve_subject(
    context: RequestContext, request: ListRequest, notes: list[str]
) -> tuple[UserBatch, list[int]]:
    """Return the batch of one user or group, and the codes of the items that the user rejected."""
    loaded, user, rejected_items = context.loaded, request.user, list[int]()
    ranker = loaded.ranker
    if request.group:
        return id_lookup.resolve_group(ranker, request.group, request.strategy, notes)[1], []
    history: Any = request.history
    if user is not None:
        history = history or None
        if context.event_store is not None:
            logged, rejected_items = loaded.event_interpreter.read_recent_history(
                context.event_store, user
            )
            history = _append_history(loaded, logged, history) if logged else history
    try:
        _, batch = id_lookup.resolve_users(ranker, user, history, request.attributes, notes)
    except InputError as error:
        is_history_error = history and (
            not request.attributes or isinstance(error, id_lookup.HistoryError)
        )
        raise RequestError("history" if is_history_error else "attributes", str(error)) from None
    return batch, rejected_items


def _append_history(
    loaded: LoadedModel, logged: dict[Id, float], history: list[Id] | dict[str, float] | None
) -> dict[Id, float]:
    """Return the ``logged`` items followed by the request's ``history``, with each item once."""
    state, merged = loaded.ranker.state, dict(logged)
    for item in history or ():
        key = state.item_index.normalise_id(item)
        logged_value = merged.pop(key, state.scale.default_value)
        merged[key] = history[str(item)] if isinstance(history, dict) else logged_value
    return merged


def _find_eligible_items(loaded: LoadedModel, options: ListOptions, notes: list[str]) -> BoolArray:
    """Return a new mask of the items that are in stock, match the filter and are not blocked."""
    if loaded.catalogue is not None:
        is_eligible = loaded.catalogue.match_filter(options.filter or {}, "filter").copy()
    else:
        for field in "filter", "boosts", "max_per":
            if getattr(options, field):
                raise RequestError(field, f"{field} needs a catalogue: serve with --catalogue")
        is_eligible = np.ones(len(loaded.items), np.bool_)
    blocked = id_lookup.find_blocked_items(loaded.ranker.state, options.allow, options.block, notes)
    if blocked is not None:
        is_eligible[blocked] = False
    return is_eligible


def _add_reranking(loaded: LoadedModel, rank: Ranker, options: ListOptions) -> Ranker:
    """Wrap ``rank`` in the boosts of ``options``, and then in its diversity caps."""
    if (index := loaded.catalogue) is None:
        return rank
    if options.boosts:
        boosts = [
            (index.match_filter(boost.filter, f"boosts.{position}.filter"), boost.factor)
            for position, boost in enumerate(options.boosts)
        ]
        rank = reranking.create_boosted_ranker(rank, boosts, loaded.ranker.state.popularity)
    if options.max_per:
        caps = [
            (index.get_column(name, f"max_per.{name}"), cap)
            for name, cap in options.max_per.items()
        ]
        rank = reranking.create_capped_ranker(rank, index, caps)
    return rank


def _find_pair_codes(index: IdIndex, ids: list[Id], role: str) -> IndexArray:
    if "" in ids:
        raise InputError(f"row {ids.index('') + 1}: there is no id in '{role}'")
    return id_lookup.find_codes(index, ids_from_objects(ids))


def _build_list(
    context: RequestContext, ranking: Ranking, n: int, notes: list[str], *, is_warm: bool = True
) -> Json:
    """Return the response for a list of requested length ``n``, and count it in the metrics."""
    codes, scores, fallback_flags = (array.tolist() for array in ranking)
    context.metrics.lists.inc()
    if len(codes) < n:
        context.metrics.short_lists.inc()
    if any(fallback_flags):
        context.metrics.fallback_lists.inc()
        if is_warm:  # a cold user has a note already
            notes = [*notes, "Popular items complete 1 list, marked as fallback."]
    items = [
        _build_entry(context.loaded, code, score=score, fallback=fallback)
        for code, score, fallback in zip(codes, scores, fallback_flags, strict=True)
    ]
    return {"items": items, "notes": notes}


def _build_entry(loaded: LoadedModel, code: int, **fields: object) -> Json:
    title = {} if loaded.titles is None else {"title": loaded.titles[code]}
    return {"item": loaded.items[code], **title, **fields}
