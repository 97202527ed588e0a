"""What a recommender predicts, and the events that are held out to learn or measure that."""

from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.recommend._core.event_log import EventLog
from linkmine.runtime.arrays import BoolArray

OBJECTIVES = ("next-period", "next-item", "next-basket")
MIN_TEMPORAL_USER_COUNT = 200
"""On both sides of a cut in time. With fewer, noise dominates."""
_MAX_TESTED_EVENTS = 1_000_000
_PERIOD_FRACTION = 0.2  # of a user's events, where no cut in time is possible


def has_calendar_times(log: EventLog) -> bool:
    """Tell times that users share from step numbers, which restart for each user."""
    if not log.has_times:
        return False
    first_times = log.times[log.indptr[:-1][log.lengths > 0]]
    return bool(np.mean(first_times == first_times.min()) <= 0.9)


def find_last_events(log: EventLog, objective: str) -> BoolArray:
    """Mark each user's last event, basket or fifth of events, unless that is all of them.

    A basket is the events with one time.
    """
    lengths = log.lengths[log.users]
    if objective == "next-basket":
        is_last = log.times == log.end_times[log.users]
    else:
        is_last = log.ages < (1 if objective == "next-item" else _PERIOD_FRACTION * lengths)
    last_counts = np.bincount(log.users[is_last], minlength=len(log.lengths))
    return is_last & (last_counts[log.users] < lengths)  # type: ignore[no-any-return]


def measure_repeat_fraction(log: EventLog, is_held_out: BoolArray) -> float:
    """Return the fraction of returning users' held-out pairs that also occur before."""
    previous = log.previous_events
    is_repeat = (previous >= 0) & ~is_held_out[previous]
    is_returning = ~is_held_out[log.indptr[log.users]]
    is_counted = is_held_out & is_returning & (is_repeat | (previous < 0))
    return float(is_repeat[is_counted].mean()) if is_counted.any() else 0.0


def is_order_informative(log: EventLog, item_ids: pl.Series) -> bool:
    """Return whether consecutive items recur together far more than after shuffling each history.

    A file that is sorted by item has that property too, and does not count.
    """
    log = log.select(log.users % (len(log.items) // _MAX_TESTED_EVENTS + 1) == 0)
    order = np.lexsort((np.random.default_rng(0).random(len(log.items)), log.users))
    collision_counts = []
    for candidate in log, replace(log, items=log.items[order]):
        low, high = np.sort(candidate.get_item_pairs(1), axis=0).astype(np.int64)
        counts = np.unique_counts((low * log.item_count + high)[low < high]).counts
        collision_counts.append(float(counts @ (counts - 1)) / 2)
    observed, expected = collision_counts
    if observed <= 1.2 * expected + 10 * expected**0.5 + 10:
        return False
    earlier, later = log.get_item_pairs(1)
    ranks = item_ids.rank().to_numpy()
    return 0.1 < float(np.mean(ranks[earlier] < ranks[later])) < 0.9
