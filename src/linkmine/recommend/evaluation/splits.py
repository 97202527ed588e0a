"""Train-test splits and k-fold cross-validation of interactions."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from linkmine.data.interactions import Interactions, as_interactions
from linkmine.io.table.times import format_time, read_times
from linkmine.recommend._core.event_log import EventLog, sort_events
from linkmine.recommend._core.objectives import find_last_events
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option
from linkmine.runtime.validation import check_choice, check_float, check_int, check_seed

_METHODS = ("time", "random", "last")
_MAX_FOLDS = 100


@dataclass(frozen=True)
class Split:
    """A train-test split, which unpacks as ``train, test``. ``note`` describes the method."""

    train: Interactions
    test: Interactions
    method: str
    note: str

    def __iter__(self) -> Iterator[Interactions]:
        return iter((self.train, self.test))


def split(
    data: Interactions,
    method: str | None = None,
    *,
    share: float = 0.2,
    at: str | float | date | None = None,
    seed: int = 0,
) -> Split:
    """Split interactions into a training set and a test set.

    Parameters
    ----------
    method
        ``time``, the default if the times differ: a global temporal split. ``random``: a random
        split of the user-item pairs, so a pair's events stay together. ``last``: leave-last-out
        for each user, which is common in papers but leaks other users' later events into training.
    share
        The fraction to hold out.
    at
        The start time of the test set. It overrides ``share``.
    """
    check_float("share", share, 1e-9, 1 - 1e-9)
    times = (data := as_interactions(data)).events.times
    if method is None:
        is_temporal = at is not None or (times is not None and times.min() < times.max())
        method = "time" if is_temporal else "random"
    check_choice("the split", method, _METHODS)
    if at is not None and method != "time":
        raise InputError(f"{format_option('at')} is for a split in time, not a {method} one")
    if method == "random":
        is_test = _draw_pair_ranks(data, seed) < max(round(share * data.n_pairs), 1)
        return _build_split(
            data, is_test, method, f"A random {100 * share:.3g}% of the pairs was held out."
        )
    if times is None:
        raise InputError(f"a {method} split needs times, and {data.info['origin']} has none")
    if method == "last":
        note = (
            "Each user's last item was held out. "
            "This leaks: the training holds what other users did later."
        )
        return _build_split(data, _find_last_pair_events(data, times), method, note)
    cutoff = (
        _find_cutoff_time(times, share) if at is None else float(read_times(pl.Series([at]))[0])
    )
    if not times.min() < cutoff <= times.max():
        raise InputError(
            f"a cut at {format_time(cutoff)} leaves one side empty: the times run from "
            f"{format_time(times.min())} to {format_time(times.max())}"
        )
    return _build_split(
        data, times >= cutoff, method, f"Everything from {format_time(cutoff)} on was held out."
    )


def folds(data: Interactions, k: int = 5, *, seed: int = 0) -> Iterator[Split]:
    """Yield the splits of ``k``-fold cross-validation over the user-item pairs."""
    check_int("folds", k, 2, _MAX_FOLDS)
    event_folds = _draw_pair_ranks(data := as_interactions(data), seed) % k
    note = f"Each of {k} random folds of the pairs was held out in turn."
    return (_build_split(data, event_folds == fold, "folds", note) for fold in range(k))


def split_histories(data: Interactions, log: EventLog, objective: str) -> Split | None:
    """Hold out the end of each history in ``log``, which is of ``data``. None if none is left."""
    is_test = np.empty(len(log.items), np.bool_)
    is_test[sort_events(data.events)] = find_last_events(log, objective)
    part = {"next-item": "event", "next-basket": "basket"}.get(objective, "fifth of events")
    note = f"Each user's last {part} was held out{'' if log.has_times else ', in row order'}."
    return _build_split(data, is_test, "last", note) if is_test.any() else None


def _build_split(data: Interactions, is_test: BoolArray, method: str, note: str) -> Split:
    if is_test.all() or not is_test.any():
        raise InputError(f"{data.info['origin']} has too few interactions to split: {data}")
    return Split(data.select(~is_test), data.select(is_test), method, note)


def _draw_pair_ranks(data: Interactions, seed: int) -> Int64Array:
    """Return, for each event, the rank of its pair in a random permutation."""
    rng = np.random.default_rng(check_seed(seed))
    return rng.permutation(data.n_pairs)[data.pair_of_each_event()]


def _find_cutoff_time(times: Float64Array, test_fraction: float) -> float:
    """Return the ``1 - test_fraction`` quantile, or the next time if that is the minimum."""
    cutoff = float(np.quantile(times, 1 - test_fraction, method="higher"))
    return (
        cutoff
        if cutoff > times.min()
        else float(times.min(where=times > cutoff, initial=times.max()))
    )


def _find_last_pair_events(data: Interactions, times: Float64Array) -> BoolArray:
    """Return a mask of the events of each user's latest pair, for users with several pairs."""
    pairs, users = data.pair_of_each_event(), data.events.user_codes
    last_events = np.lexsort((times, users))[np.cumsum(np.bincount(users)) - 1]
    is_last: BoolArray = pairs == pairs[last_events][users]
    return is_last & (data.by_user.degrees() > 1)[users]
