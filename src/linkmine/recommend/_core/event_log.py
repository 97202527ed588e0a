"""Each user's events in order, which sequential models learn from, query with and keep."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from linkmine.data.events import Events
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import (
    BoolArray,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    as_readonly,
    subsample,
)
from linkmine.sparse.csr import CSRMatrix, expand_indptr

_MIN_WEIGHT = 1e-3


class Occurrences(NamedTuple):
    """The events of each item in time order: their indices in the log, and their times."""

    indptr: OffsetArray
    events: Int64Array
    times: Float64Array


@saved_as("event_log", "indptr", "items", "values", "times", "item_count", "has_times")
@dataclass(frozen=True)
class EventLog:
    """Events sorted by user, then by time, then by input order.

    Those of user ``u`` are at ``indptr[u]:indptr[u + 1]``.
    """

    indptr: Annotated[OffsetArray, "offsets"]
    items: Annotated[IndexArray, "events"]
    values: Annotated[Float64Array, "events"]
    times: Annotated[Float64Array, "events"]
    """The input's row indices, unless ``has_times``."""
    item_count: int
    has_times: bool

    local_dimensions = ("events",)

    def __post_init__(self) -> None:
        for name in "indptr", "items", "values", "times":
            object.__setattr__(self, name, as_readonly(getattr(self, name)))

    @classmethod
    def from_events(cls, events: Events) -> Self:
        times = np.arange(len(events), dtype=float) if events.times is None else events.times
        order = sort_events(events)
        counts = np.bincount(events.user_codes, minlength=len(events.users))
        return cls(
            np.cumulative_sum(counts, include_initial=True),
            events.item_codes[order],
            np.ones(len(order)) if events.values is None else events.values[order],
            times[order],
            len(events.items),
            events.times is not None,
        )

    def check(self) -> None:
        """Raise ``ValueError`` unless a loaded log is safe for kernels."""
        if (self.indptr[0], self.indptr[-1]) != (0, len(self.items)) or (self.lengths < 0).any():
            raise ValueError("the offsets of the event log are out of order")
        if self.items.max() >= self.item_count or not np.isfinite(self.times + self.values).all():
            raise ValueError("an event of the log is out of range")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.item_count

    @cached_property
    def lengths(self) -> Int64Array:
        return np.diff(self.indptr)

    @cached_property
    def users(self) -> IndexArray:
        """The user of each event."""
        return as_readonly(expand_indptr(self.indptr))

    @cached_property
    def ages(self) -> Int64Array:
        """The number of the user's events that follow each event."""
        return self.indptr[1:][self.users] - 1 - np.arange(len(self.items))

    @cached_property
    def end_times(self) -> Float64Array:
        """The time of each user's last event. It is arbitrary for a user without events."""
        return self.times.take(self.indptr[1:] - 1, mode="clip")

    @cached_property
    def item_counts(self) -> Float64Array:
        """The number of events of each item."""
        return np.bincount(self.items, minlength=self.item_count).astype(np.float64)

    @cached_property
    def occurrences(self) -> Occurrences:
        order = np.lexsort((self.times, self.items))
        indptr = np.cumulative_sum(self.item_counts.astype(np.int64), include_initial=True)
        return Occurrences(indptr, order, self.times[order])

    @cached_property
    def time_range(self) -> tuple[float, float]:
        """The present time, and the positive duration that the log covers. Both ignore outliers."""
        low, high = np.quantile(subsample(self.times), [0.005, 0.995], method="nearest")
        span = float(high - low) or 1.0
        return float(self.times.max(where=self.times <= high + span / 10, initial=high)), span

    @cached_property
    def previous_events(self) -> Int64Array:
        """The index of the same user's previous event on the same item, or -1."""
        keys = self.users.astype(np.int64) * self.item_count + self.items
        order = np.argsort(keys, kind="stable")
        previous = np.full(len(keys), -1)
        previous[order[1:]] = np.where(keys[order[1:]] == keys[order[:-1]], order[:-1], -1)
        return previous

    def select(self, mask: BoolArray) -> EventLog:
        """Return the events for which ``mask`` is true, with the same user and item codes."""
        if mask.all():
            return self
        indptr = np.cumulative_sum(mask, dtype=np.int64, include_initial=True)[self.indptr]
        arrays = self.items[mask], self.values[mask], self.times[mask]
        return EventLog(indptr, *arrays, self.item_count, self.has_times)

    def continue_user(
        self, user: int | None, items: IndexArray | Int64Array, values: Float64Array
    ) -> EventLog:
        """Return a log of one user: any events of ``user``, then ``items`` at the present time."""
        known = slice(0) if user is None else slice(self.indptr[user], self.indptr[user + 1])
        now = self.times[known].max(initial=self.time_range[0])
        times = np.append(self.times[known], np.full(len(items), now))
        return replace(
            self,
            indptr=np.array([0, len(times)]),
            items=np.append(self.items[known], items.astype(np.uint32)),
            values=np.append(self.values[known], values),
            times=times,
        )

    def get_item_pairs(self, gap: int) -> tuple[IndexArray, IndexArray]:
        """Return the earlier and later items of all events ``gap`` apart in one user's history."""
        is_same_user = self.users[:-gap] == self.users[gap:]
        return self.items[:-gap][is_same_user], self.items[gap:][is_same_user]

    def sum_by_pair(self, weights: Float64Array, threads: int) -> CSRMatrix:
        """Return the user-item matrix of the sums of the events' non-negligible ``weights``."""
        is_kept = weights >= _MIN_WEIGHT
        entries = self.users[is_kept], self.items[is_kept], weights[is_kept]
        return CSRMatrix.from_entries(*entries, self.shape, threads=threads)

    def compute_recency_weights(self, decay: float) -> CSRMatrix:
        """Weight each item's last occurrence by ``decay ** age``, and L1-normalise the rows."""
        weights = np.float64(decay) ** self.ages
        weights[self.previous_events[self.previous_events >= 0]] = 0
        rows = self.sum_by_pair(weights, 1)
        totals = rows.row_sums(rows.values())
        return replace(rows, weights=rows.values() / totals[rows.row_indices()])


def sort_events(events: Events) -> Int64Array:
    """Return the indices of ``events`` in the order of an `EventLog`."""
    if events.times is None:
        return np.argsort(events.user_codes, kind="stable")
    return np.lexsort((events.times, events.user_codes))
