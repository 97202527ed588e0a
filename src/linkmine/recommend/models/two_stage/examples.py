"""Training examples for the ranker. The first stage never sees the events that label them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.objectives import MIN_TEMPORAL_USER_COUNT, find_last_events
from linkmine.recommend.models.two_stage.candidate_index import CandidateIndex
from linkmine.recommend.models.two_stage.features import retrieve_candidates
from linkmine.recommend.models.two_stage.forest import RankingExamples
from linkmine.runtime.arrays import BoolArray, Int64Array
from linkmine.runtime.parallel import run_chunks, split_by_size
from linkmine.sparse.csr import CSRMatrix

QUERY_BATCH_SIZE = 32
_MAX_QUERY_COUNT = 30_000  # in one holdout
_PERIOD_FRACTION = 0.1  # of the events, after a cut in time
_MIN_NEGATIVE_COUNT = 30  # expected in one query
_NEGATIVES_PER_HOLDOUT = 60_000


class Holdout(NamedTuple):
    """Query ``q`` follows the events of ``users[q]`` before ``stops[q]``, and is labelled after."""

    is_held_out: BoolArray
    users: Int64Array
    stops: Int64Array
    label_stops: Int64Array


def hold_out_period(log: EventLog) -> Holdout | None:
    """Hold out the latest events of all users. Return None if few users are on both sides."""
    holdout = _hold_out_suffixes(log, log.times > np.quantile(log.times, 1 - _PERIOD_FRACTION))
    return holdout if len(holdout.users) >= MIN_TEMPORAL_USER_COUNT else None


def hold_out_last(log: EventLog, objective: str, rng: np.random.Generator) -> Holdout:
    """Hold out the end of each history, in a sample of the users if there are many."""
    is_eligible = log.lengths > 1
    user_count = max(int(is_eligible.sum()), 1)
    is_sampled = (is_eligible & (rng.random(len(is_eligible)) * user_count < _MAX_QUERY_COUNT))[
        log.users
    ]
    if objective != "next-item":
        return _hold_out_suffixes(log, find_last_events(log, objective) & is_sampled)
    # With few users, each of a user's last events is a query.
    depths = (log.lengths // 8).clip(1, max(_MAX_QUERY_COUNT // user_count, 1))
    is_held_out = (log.ages < depths[log.users]) & is_sampled
    stops = np.flatnonzero(is_held_out)
    return Holdout(is_held_out, log.users[stops].astype(np.int64), stops, stops + 1)


def _hold_out_suffixes(log: EventLog, is_held_out: BoolArray) -> Holdout:
    """Make a query of each user who has events before the held-out ones."""
    counts = np.bincount(log.users[is_held_out], minlength=len(log.lengths))
    users = np.flatnonzero((counts > 0) & (counts < log.lengths))
    users = users[:: len(users) // (2 * _MAX_QUERY_COUNT) + 1]
    return Holdout(is_held_out, users, log.indptr[users + 1] - counts[users], log.indptr[users + 1])


def iter_examples(
    index: CandidateIndex,
    log: EventLog,
    holdout: Holdout,
    positive_threshold: float,
    rng: np.random.Generator,
    threads: int,
) -> Iterator[RankingExamples]:
    """Yield the queries, in random order, whose candidates include a relevant item."""
    order, seed = rng.permutation(len(holdout.users)), int(rng.integers(2**62))
    users, stops, label_stops = (array[order] for array in holdout[1:])
    lengths = label_stops - stops
    rows = np.repeat(np.arange(len(users), dtype=np.uint32), lengths)
    events = np.arange(len(rows)) + (label_stops - lengths.cumsum())[rows]
    is_positive = log.values[events] >= positive_threshold
    entries = rows[is_positive], log.items[events[is_positive]], None
    labels = CSRMatrix.from_entries(*entries, (len(users), log.item_count), threads=threads)

    # Few queries can afford all their negatives.
    negative_count = max(_MIN_NEGATIVE_COUNT, _NEGATIVES_PER_HOLDOUT / len(users))

    def sample_examples(start: int, stop: int) -> RankingExamples:
        chunk, relevant = slice(start, stop), labels.slice_rows(start, stop)
        queries = index.build_queries(log, users[chunk], stops[chunk], users[chunk])
        scores = np.zeros((stop - start, log.item_count), np.float32)
        items, counts, features = retrieve_candidates(
            index.arrays, queries, relevant.pattern, scores
        )
        is_valid = np.arange(items.shape[1]) < counts[:, None]
        query_rows = np.repeat(np.arange(len(items), dtype=np.uint32), items.shape[1])
        is_relevant = relevant.find(query_rows, items.ravel(), threads=1).reshape(items.shape) >= 0
        is_relevant &= is_valid
        draws = np.random.default_rng([seed, start]).random(items.shape) * index.candidate_count
        is_kept = is_valid & (is_relevant | (draws < negative_count))
        is_kept &= is_relevant.any(axis=1, keepdims=True)
        sizes = is_kept.sum(axis=1)
        kept_features = features.transpose(0, 2, 1)[is_kept]
        return RankingExamples(kept_features, is_relevant[is_kept], sizes[sizes > 0])

    chunks = split_by_size(len(users), QUERY_BATCH_SIZE)
    for first, last in split_by_size(len(chunks), 64):
        yield from run_chunks(sample_examples, chunks[first:last], threads=threads)
