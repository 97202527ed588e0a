"""Kernels that retrieve each query's candidates and compute the ranker's features for them.

A history is reduced to its distinct items, the latest first. Each has a weight under each of
`PROFILE_COUNT` weightings. The order of the features is part of the saved-file format.
"""

from typing import NamedTuple

import numpy as np

from linkmine.linalg.top_k import select_top_positive, unpack_index
from linkmine.recommend._core.event_log import Occurrences
from linkmine.runtime.arrays import (
    Float32Array,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    UInt64Array,
)
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel, subroutine
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    blend,
    compare_less,
    full,
    get_vector_count,
    load,
    store,
)
from linkmine.sparse.csr import SparsityPattern

PROFILE_COUNT = 8
LAST, FAST_DECAY, MEDIUM_DECAY, SLOW_DECAY, FLAT, LAST_BASKET, TIME_DECAY, STRONG = range(8)
MATRIX_COUNT = 6
REGRESSION, FORWARD, BACKWARD, WINDOW, COLLABORATIVE, CONTENT = range(6)
EMBEDDING_OFFSETS = (0, 128, 256, 288)
"""The columns of the transition, collaborative and content embeddings."""
STATISTIC_COUNT = 10
LOG_COUNT, STAGE, INTERVAL, REPEAT_RATE, DEMAND = range(5)

_MAX_EVENTS = 2000
_MAX_DISTINCT = 500
_MAX_EMBEDDED = 24
_MAX_SOURCES = (_MAX_DISTINCT, 20, 20, 60, _MAX_DISTINCT, 60)  # by matrix
_EMBEDDING_FEATURE_COUNT = PROFILE_COUNT + 3
_ANCHOR_COUNT = 3
_MAX_OCCURRENCES = 300
_WIDTH = get_vector_count(SIMD_WIDTH)

# After its profile, a history item's row holds what the user did with it.
_EVENT_COUNT, _DECAYED_COUNT, _AGE, _IDLE_TIME, _TENURE, _VALUE_SUM, _MAX_VALUE, _RECENT_COUNT = (
    range(PROFILE_COUNT, SIMD_WIDTH)
)

# The first feature of each group.
_MATRIX_FEATURES = 0
_NEIGHBOUR_FEATURES = _MATRIX_FEATURES + MATRIX_COUNT * PROFILE_COUNT
_RETRIEVAL_FEATURES = _NEIGHBOUR_FEATURES + 6
_EMBEDDING_FEATURES = _RETRIEVAL_FEATURES + 2
_ITEM_FEATURES = _EMBEDDING_FEATURES + 3 * _EMBEDDING_FEATURE_COUNT
_TREND_FEATURES = _ITEM_FEATURES + STATISTIC_COUNT + 4
_REPEAT_FEATURES = _TREND_FEATURES + 6
_USER_FEATURES = _REPEAT_FEATURES + 13
_RELATIVE_FEATURES = _USER_FEATURES + 5
_RELATIVE_SOURCES = (
    *(m * PROFILE_COUNT + p for m in (REGRESSION, WINDOW) for p in (FAST_DECAY, SLOW_DECAY)),
    *(COLLABORATIVE * PROFILE_COUNT + p for p in (MEDIUM_DECAY, FLAT, TIME_DECAY)),
    *range(_NEIGHBOUR_FEATURES, _RETRIEVAL_FEATURES + 1),
    *(
        _EMBEDDING_FEATURES + _EMBEDDING_FEATURE_COUNT * e + p
        for e in (0, 1)
        for p in (SLOW_DECAY, 10)
    ),
    _REPEAT_FEATURES + 1,
    _REPEAT_FEATURES + 12,
)
FEATURE_COUNT = _RELATIVE_FEATURES + len(_RELATIVE_SOURCES)


class IndexArrays(NamedTuple):
    """What the kernels read of a `CandidateIndex`, which describes the fields."""

    matrices: SparsityPattern
    matrix_values: Float64Array
    retrieval_weights: Float32Array
    item_scales: Float32Array
    tie_breakers: Float32Array
    embeddings: Float32Array
    statistics: Float32Array
    user_indptr: OffsetArray
    event_users: IndexArray
    event_items: IndexArray
    occurrences: Occurrences
    time_span: float
    """0 if the data has no times."""
    typical_value: float
    candidate_count: int
    repeat_count: int
    source_count: int


class Queries(NamedTuple):
    """Query ``q`` is asked at ``query_times[q]``, after the events ``starts[q]:stops[q]``."""

    items: IndexArray
    values: Float64Array
    times: Float64Array
    starts: Int64Array
    stops: Int64Array
    query_times: Float64Array
    users: IndexArray
    """The training user whose events are not those of a neighbour."""


class Candidates(NamedTuple):
    """The first ``counts[q]`` entries of ``items[q]`` and of each ``features[q, f]`` are set."""

    items: IndexArray
    counts: Int64Array
    features: Float32Array


class _History(NamedTuple):
    """The distinct items of one query, and a padded row of weights and statistics for each."""

    items: IndexArray
    rows: Float32Array


@kernel
def retrieve_candidates(
    index: IndexArrays, queries: Queries, required: SparsityPattern, scores: Float32Array
) -> Candidates:
    """Write retrieval scores to the zeroed rows ``scores``, and describe the best candidates.

    A query with a non-empty row of ``required`` gets no candidates unless they include one of it.
    """
    query_count = len(queries.starts)
    item_count = len(index.item_scales)
    width = -(-(index.candidate_count + index.repeat_count) // SIMD_WIDTH) * SIMD_WIDTH
    items = np.zeros((query_count, width), np.uint32)
    counts = np.zeros(query_count, np.int64)
    features = np.zeros((query_count, FEATURE_COUNT, width), np.float32)
    history_rows = np.zeros(item_count, np.uint16)  # 1 + the item's row in the history, or 0
    slots = np.zeros(item_count, np.uint16)  # 1 + the item's position among the candidates, or 0
    all_items = np.arange(item_count).astype(np.uint32)
    unseen_scores = np.empty(item_count, np.float32)
    keys = np.empty(max(item_count, _MAX_DISTINCT), np.uint64)
    for query in range(query_count):
        history = _summarise_history(index, queries, query, history_rows)
        _score_items(index, history, scores[query])
        for item in range(np.uint64(item_count)):
            unseen_scores[item] = scores[query, item]
        for item in queries.items[queries.starts[query] : queries.stops[query]]:
            unseen_scores[item] = 0
        count = _append_top(unseen_scores, all_items, index.candidate_count, keys, items[query], 0)
        if index.repeat_count:
            repeat_scores = np.empty(len(history.items), np.float32)
            for row, item in enumerate(history.items):
                recency = history.rows[row, _DECAYED_COUNT] + history.rows[row, SLOW_DECAY]
                repeat_scores[row] = recency * index.item_scales[item]
            count = _append_top(
                repeat_scores, history.items, index.repeat_count, keys, items[query], count
            )
        candidates = items[query, :count]
        for position, item in enumerate(candidates):
            slots[item] = position + 1
        expected = required.indices[required.indptr[query] : required.indptr[query + 1]]
        is_useful = len(expected) == 0
        for item in expected:
            is_useful |= slots[item] > 0
        if is_useful and len(history.items) and count:
            out = features[query]
            counts[query] = count
            _add_matrix_features(index, history, slots, out)
            _add_neighbour_features(index, queries, query, history, (history_rows, slots), out)
            _add_embedding_features(index, history, candidates, out)
            _add_item_features(index, history, candidates, scores[query], out)
            _add_trend_features(index, queries.query_times[query], candidates, out)
            _add_user_features(
                index, queries.query_times[query], history, candidates, history_rows, out
            )
            _add_relative_features(count, out)
        for item in candidates:
            slots[item] = 0
        for item in history.items:
            history_rows[item] = 0
    return Candidates(items, counts, features)


@kernel
def merge_scores(candidates: Candidates, margins: Float32Array, scores: Float32Array) -> None:
    """Map retrieval ``scores`` below 1, and the ranker's ``margins`` of the candidates above 1."""
    for query in range(len(scores)):
        for item in range(np.uint64(scores.shape[1])):
            scores[query, item] /= scores[query, item] + np.float32(100)
        for position, code in enumerate(candidates.items[query, : candidates.counts[query]]):
            # Retrieval orders the candidates that the trees do not tell apart.
            margin = margins[query, position] + 0.01 * np.log(scores[query, code])
            scores[query, code] = 1 + 1 / (1 + np.exp(-margin))


@kernel
def weigh_history(index: IndexArrays, queries: Queries) -> tuple[IndexArray, Float32Array]:
    """Return the distinct items of the first query, each with a padded row of weights."""
    history = _summarise_history(index, queries, 0, np.zeros(len(index.item_scales), np.uint16))
    return history.items, history.rows


@subroutine
def _summarise_history(
    index: IndexArrays, queries: Queries, query: int, history_rows: np.ndarray
) -> _History:
    """Merge a query's latest events by item, and record each item's row in ``history_rows``."""
    last = queries.stops[query] - 1
    event_count = min(last + 1 - queries.starts[query], _MAX_EVENTS)
    items = np.empty(min(event_count, _MAX_DISTINCT), np.uint32)
    rows = np.zeros((len(items), SIMD_WIDTH), np.float32)
    inverse_span = 1 / index.time_span if index.time_span else 0.0
    count = 0
    fast = medium = slow = 1.0
    for age in range(event_count):
        item = queries.items[last - age]
        value = queries.values[last - age]
        elapsed = max(queries.query_times[query] - queries.times[last - age], 0) * inverse_span
        lag = max(queries.times[last] - queries.times[last - age], 0) * inverse_span
        if not history_rows[item] and count < len(items):
            items[count] = item
            rows[count, FLAT] = 1
            rows[count, _AGE] = age + 1
            rows[count, _IDLE_TIME] = elapsed
            count += 1
            history_rows[item] = count
        if history_rows[item]:
            row = history_rows[item] - 1
            rows[row, LAST] += age == 0
            rows[row, FAST_DECAY] += fast
            rows[row, MEDIUM_DECAY] += medium
            rows[row, SLOW_DECAY] += slow
            rows[row, LAST_BASKET] += inverse_span > 0 and lag == 0
            rows[row, TIME_DECAY] += (inverse_span > 0) / (1 + 20 * lag) ** 2
            rows[row, STRONG] += slow * (value > index.typical_value)
            rows[row, _EVENT_COUNT] += 1
            rows[row, _DECAYED_COUNT] += 1 / (1 + 2 * elapsed) ** 2
            rows[row, _RECENT_COUNT] += (inverse_span > 0) / (1 + 20 * elapsed) ** 2
            rows[row, _TENURE] = elapsed
            rows[row, _VALUE_SUM] += value
            rows[row, _MAX_VALUE] = max(rows[row, _MAX_VALUE], value)
        # Denormal weights would slow every later product.
        fast *= 0.5 * (fast > 1e-4)
        medium *= 0.8 * (medium > 1e-4)
        slow *= 0.95 * (slow > 1e-4)
    return _History(items[:count], rows[:count])


@inlined
def _score_items(index: IndexArrays, history: _History, scores: Float32Array) -> None:
    """Sum the weighted matrix rows of the history into the zeroed ``scores``, which end up > 0."""
    indptr, indices = index.matrices
    values = index.matrix_values
    item_scales = index.item_scales
    tie_breakers = index.tie_breakers
    for matrix in range(MATRIX_COUNT):
        for source in range(min(len(history.items), index.source_count, _MAX_SOURCES[matrix])):
            weight = np.float32(0)
            for profile in range(PROFILE_COUNT):
                weight += index.retrieval_weights[matrix, profile] * history.rows[source, profile]
            if weight > 0:
                row = matrix * len(item_scales) + history.items[source]
                for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    scores[indices[entry]] += weight * np.float32(values[entry])
    for item in range(np.uint64(len(item_scales))):
        scores[item] = scores[item] * item_scales[item] + tie_breakers[item]


@subroutine
def _append_top(
    scores: Float32Array, items: IndexArray, k: int, keys: UInt64Array, out: IndexArray, count: int
) -> int:
    """Write the ``k`` best ``items`` to ``out`` after its first ``count``. Return the new count."""
    for position in range(select_top_positive(scores, items, k, keys)):
        out[count] = unpack_index(keys[position])
        count += 1
    return count


@subroutine
def _add_matrix_features(
    index: IndexArrays, history: _History, slots: np.ndarray, out: Float32Array
) -> None:
    """Score the candidates by each matrix under each profile."""
    indptr, indices = index.matrices
    values = index.matrix_values
    sums = np.empty((out.shape[1] + 1, SIMD_WIDTH), np.float32)
    matches = np.empty(out.shape[1] + 1, np.uint64)
    for matrix in range(MATRIX_COUNT):
        sums[:] = 0
        for source in range(min(len(history.items), index.source_count, _MAX_SOURCES[matrix])):
            row = matrix * len(slots) + history.items[source]
            match_count = 0
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):  # branchless
                matches[np.uint64(match_count)] = entry
                match_count += slots[indices[entry]] > 0
            weights = load(history.rows, source, _WIDTH)
            for position in range(match_count):
                slot = np.int64(slots[indices[matches[position]]])
                value = np.float32(values[matches[position]])
                store(sums, slot, load(sums, slot, _WIDTH) + weights * value)
        for profile in range(PROFILE_COUNT):
            for position in range(out.shape[1]):
                feature = _MATRIX_FEATURES + matrix * PROFILE_COUNT + profile
                out[feature, position] = sums[position + 1, profile]


@subroutine
def _add_neighbour_features(
    index: IndexArrays,
    queries: Queries,
    query: int,
    history: _History,
    item_maps: tuple[np.ndarray, np.ndarray],
    out: Float32Array,
) -> None:
    """Let other users' events on the last items vote, by how alike their context is to the query.

    Unlike a sum over matrix rows, this responds to a combination of items.
    """
    history_rows, slots = item_maps
    occurrences = index.occurrences
    items = index.event_items
    context = np.zeros(len(history.items) + 1, np.float32)
    for row in range(len(history.items)):
        context[row + 1] = np.sqrt(history.rows[row, MEDIUM_DECAY])
    votes = np.zeros((out.shape[1] + 1, 6), np.float32)  # row 0 takes other items
    for anchor in range(min(len(history.items), _ANCHOR_COUNT)):
        first = occurrences.indptr[history.items[anchor]]
        end = occurrences.indptr[history.items[anchor] + 1]
        stop = _find_later(occurrences.times, first, end, queries.query_times[query])
        stop = min(max(stop, first + _MAX_OCCURRENCES), end)
        start = max(first, stop - _MAX_OCCURRENCES)
        scale = 0.6**anchor / np.sqrt(stop - start + 1)
        for occurrence in range(start, stop):
            upcoming = occurrences.events[min(occurrence + 4, stop - 1)]
            prefetch(items, upcoming)
            prefetch(index.event_users, upcoming)
            event = occurrences.events[occurrence]
            user = index.event_users[event]
            low = max(index.user_indptr[user], event - 10)
            high = min(index.user_indptr[user + 1], event + 11)
            similarity = -context[anchor + 1]
            for other in range(np.uint64(low), np.uint64(min(high, event + 6))):
                similarity += context[history_rows[items[other]]]
            if similarity < 0.1 or user == queries.users[query]:
                continue
            vote = np.float32(scale * similarity**2)
            sharp_vote = np.float32(vote * similarity**3)
            weight = np.float32(1)
            for other in range(np.uint64(event + 1), np.uint64(high)):
                slot = slots[items[other]]
                votes[slot, 0] += vote * weight
                votes[slot, 1] += sharp_vote * weight
                votes[slot, 2] += vote
                votes[slot, 3] = max(votes[slot, 3], similarity * weight)
                weight *= np.float32(0.6)
            if anchor == 0 and event + 1 < high:
                votes[slots[items[event + 1]], 4] += vote
            weight = np.float32(1)
            for earlier in range(event - 1, max(low, event - 5) - 1, -1):
                votes[slots[items[earlier]], 5] += vote * weight
                weight *= np.float32(0.6)
    for position in range(out.shape[1]):
        for feature in range(votes.shape[1]):
            out[_NEIGHBOUR_FEATURES + feature, position] = votes[position + 1, feature]


@inlined
def _find_later(times: Float64Array, start: int, stop: int, time: float) -> int:
    """Return the first index in ``start:stop`` whose time exceeds ``time``, or ``stop``."""
    while start < stop:
        middle = (start + stop) >> 1
        is_later = times[np.uint64(middle)] > time
        stop = middle if is_later else stop
        start = start if is_later else middle + 1
    return start


@subroutine
def _add_embedding_features(
    index: IndexArrays, history: _History, candidates: IndexArray, out: Float32Array
) -> None:
    """In each embedding, compare the candidates with the history's means and its latest items."""
    embeddings = index.embeddings
    dimensions = np.uint64(embeddings.shape[1])
    vectors = _embed_history(index, history)
    latest_count = min(len(history.items), _MAX_EMBEDDED)
    transposed = np.empty((embeddings.shape[1], SIMD_WIDTH), np.float32)
    cosines = np.empty((len(vectors), SIMD_WIDTH), np.float32)
    for start in range(0, len(candidates), SIMD_WIDTH):
        for lane in range(SIMD_WIDTH):  # the last candidate pads the lanes
            item = candidates[min(start + lane, len(candidates) - 1)]
            upcoming = np.int64(candidates[min(start + lane + 3, len(candidates) - 1)])
            for offset in range(0, embeddings.shape[1], SIMD_WIDTH):
                prefetch(embeddings, upcoming * embeddings.shape[1] + offset)
            for column in range(dimensions):
                transposed[column, np.uint64(lane)] = embeddings[item, column]
        for embedding in range(len(EMBEDDING_OFFSETS) - 1):
            columns = EMBEDDING_OFFSETS[embedding], EMBEDDING_OFFSETS[embedding + 1]
            if columns[1] > embeddings.shape[1]:
                break
            _multiply_block(vectors, transposed, columns, cosines)
            first = _EMBEDDING_FEATURES + _EMBEDDING_FEATURE_COUNT * embedding
            for profile in range(PROFILE_COUNT):
                store(out, (first + profile, start), load(cosines, profile, _WIDTH))
            maxima = full(0.0, _WIDTH)
            sharp_sums = full(0.0, _WIDTH)
            for source in range(latest_count):
                cosine = load(cosines, PROFILE_COUNT + source, _WIDTH)
                maxima = blend(compare_less(maxima, cosine), cosine, maxima)
                cosine = blend(compare_less(cosine, np.float32(0.01)), full(0.0, _WIDTH), cosine)
                sharp_sums += cosine * cosine * cosine * cosine * history.rows[source, SLOW_DECAY]
                if source < 5:
                    store(out, (first + PROFILE_COUNT, start), maxima)
            store(out, (first + PROFILE_COUNT + 1, start), maxima)
            store(out, (first + PROFILE_COUNT + 2, start), sharp_sums)


@subroutine
def _embed_history(index: IndexArrays, history: _History) -> Float32Array:
    """Return the mean embedding under each profile, then those of the latest items, zero-padded."""
    embeddings = index.embeddings
    row_count = PROFILE_COUNT + min(len(history.items), _MAX_EMBEDDED)
    vectors = np.zeros((-(-row_count // 4) * 4, embeddings.shape[1]), np.float32)
    source_count = min(len(history.items), index.source_count)
    for row in range(row_count):
        total_weight = np.float32(1e-9)
        for source in range(source_count if row < PROFILE_COUNT else 0):
            total_weight += history.rows[source, row]
        for source in range(source_count):
            if row < PROFILE_COUNT:
                weight = history.rows[source, row] / total_weight
            else:
                weight = np.float32(source == row - PROFILE_COUNT)
            item = np.int64(history.items[source])
            for column in range(0, embeddings.shape[1] if weight else 0, SIMD_WIDTH):
                term = load(embeddings, (item, column), _WIDTH) * weight
                store(vectors, (row, column), load(vectors, (row, column), _WIDTH) + term)
    return vectors


@inlined
def _multiply_block(
    left: Float32Array, right: Float32Array, span: tuple[int, int], out: Float32Array
) -> None:
    """Set ``out`` to ``left[:, span] @ right[span]``, four rows at a time."""
    for row in range(0, len(left), 4):
        first = second = third = fourth = full(0.0, _WIDTH)
        for inner in range(np.uint64(span[0]), np.uint64(span[1])):
            lanes = load(right, inner, _WIDTH)
            first += lanes * left[np.uint64(row), inner]
            second += lanes * left[np.uint64(row + 1), inner]
            third += lanes * left[np.uint64(row + 2), inner]
            fourth += lanes * left[np.uint64(row + 3), inner]
        store(out, row, first)
        store(out, row + 1, second)
        store(out, row + 2, third)
        store(out, row + 3, fourth)


@inlined
def _add_item_features(
    index: IndexArrays,
    history: _History,
    candidates: IndexArray,
    scores: Float32Array,
    out: Float32Array,
) -> None:
    """Add retrieval scores and ranks, item statistics, and two of those relative to the history."""
    statistics = index.statistics
    for position, item in enumerate(candidates):
        out[_RETRIEVAL_FEATURES, position] = scores[item]
        for statistic in range(STATISTIC_COUNT):
            out[_ITEM_FEATURES + statistic, position] = statistics[item, statistic]
    for item in candidates:
        score = scores[item]
        for lane in range(np.uint64(len(candidates))):
            out[_RETRIEVAL_FEATURES + 1, lane] += np.float32(score > out[_RETRIEVAL_FEATURES, lane])
    recent = history.items[:5]
    for statistic in (LOG_COUNT, STAGE):
        mean = np.float32(0)
        for item in recent:
            mean += statistics[item, statistic] / len(recent)
        feature = _ITEM_FEATURES + STATISTIC_COUNT + 2 * statistic
        for position, item in enumerate(candidates):
            out[feature, position] = statistics[item, statistic] - statistics[recent[0], statistic]
            out[feature + 1, position] = statistics[item, statistic] - mean


@inlined
def _add_trend_features(
    index: IndexArrays, time: float, candidates: IndexArray, out: Float32Array
) -> None:
    """Describe each candidate's events up to ``time``: three trailing counts, a ratio, two ages."""
    indptr, _, times = index.occurrences
    span = index.time_span
    for position, item in enumerate(candidates if span else candidates[:0]):
        first = indptr[item]
        stop = _find_later(times, first, indptr[item + 1], time)
        start = first
        for window, fraction in enumerate((0.12, 0.025, 0.005)):
            start = _find_later(times, start, stop, time - fraction * span)
            out[_TREND_FEATURES + window, position] = stop - start
        recent_count = out[_TREND_FEATURES + 1, position]
        out[_TREND_FEATURES + 3, position] = recent_count / (out[_TREND_FEATURES, position] + 3)
        out[_TREND_FEATURES + 4, position] = (time - times[stop - 1]) / span if stop > first else 2
        out[_TREND_FEATURES + 5, position] = (time - times[first]) / span if stop > first else -1


@inlined
def _add_user_features(
    index: IndexArrays,
    time: float,
    history: _History,
    candidates: IndexArray,
    history_rows: np.ndarray,
    out: Float32Array,
) -> None:
    """Describe the user, and the user's events on each candidate."""
    rows = history.rows
    event_count = np.float32(0)
    basket_size = np.float32(0)
    for row in range(len(rows)):
        event_count += rows[row, _EVENT_COUNT]
        basket_size += rows[row, LAST_BASKET]
    for position, item in enumerate(candidates):
        out[_USER_FEATURES, position] = len(rows)
        out[_USER_FEATURES + 1, position] = event_count / len(rows)
        out[_USER_FEATURES + 2, position] = basket_size
        out[_USER_FEATURES + 3, position] = rows[0, _IDLE_TIME]
        out[_USER_FEATURES + 4, position] = index.statistics[history.items[0], LOG_COUNT]
        if history_rows[item]:
            row = history_rows[item] - 1
            for statistic in range(SIMD_WIDTH - PROFILE_COUNT):
                out[_REPEAT_FEATURES + statistic, position] = rows[row, PROFILE_COUNT + statistic]
            idle_time = rows[row, _IDLE_TIME]
            interval = (rows[row, _TENURE] - idle_time) / max(rows[row, _EVENT_COUNT] - 1, 1)
            out[_REPEAT_FEATURES + 8, position] = idle_time / (interval + 1e-3)
            out[_REPEAT_FEATURES + 9, position] = idle_time / index.statistics[item, INTERVAL]
            out[_REPEAT_FEATURES + 10, position] = rows[row, TIME_DECAY]
            # The item's current demand, against its mean demand while the user has known it.
            start = index.occurrences.indptr[item]
            stop = index.occurrences.indptr[item + 1]
            tenure = rows[row, _TENURE] + 0.025
            first = _find_later(
                index.occurrences.times, start, stop, time - tenure * index.time_span
            )
            rise = (out[_TREND_FEATURES + 1, position] + 0.5) / (
                0.025 * (stop - first) / tenure + 0.5
            )
            out[_REPEAT_FEATURES + 11, position] = rise
            out[_REPEAT_FEATURES + 12, position] = np.sqrt(rise) * rows[row, _DECAYED_COUNT]


@inlined
def _add_relative_features(count: int, out: Float32Array) -> None:
    """Divide some features by their maximum over the candidates."""
    for offset in range(len(_RELATIVE_SOURCES)):
        source = np.uint64(_RELATIVE_SOURCES[offset])
        feature = np.uint64(_RELATIVE_FEATURES + offset)
        maximum = np.float32(1e-12)
        for lane in range(np.uint64(count)):
            maximum = max(maximum, out[source, lane])
        for lane in range(np.uint64(count)):
            out[feature, lane] = out[source, lane] / maximum
