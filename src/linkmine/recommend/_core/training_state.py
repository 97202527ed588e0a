"""The training data that every fitted model keeps: ids, seen pairs, value scale and fallbacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl

from linkmine.data.duplicates import reduce_max_by_pair
from linkmine.data.events import Events
from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import (
    BoolArray,
    Float64Array,
    IndexArray,
    as_readonly,
    split_range,
    subsample,
)
from linkmine.sparse.csr import CSRMatrix

_MAX_REPEAT_COUNT = 10_000  # beyond it, further values hardly change a pair's mean


def _infer_positive_threshold(ratings: Float64Array) -> float:
    """Return the lowest rating that reaches the middle of the scale, or the mean if lower."""
    # Quantiles exclude an outlier such as -99, unless the other ratings are all equal.
    lowest, highest = np.quantile(subsample(ratings, 20_000), [0.001, 0.999], method="nearest")
    if lowest == highest:
        lowest, highest = ratings.min(), ratings.max()
    middle = min((lowest + highest) / 2, ratings.mean())
    chunks = (ratings[rows] for rows in split_range(len(ratings)))
    return float(min(np.where(chunk >= middle, chunk, highest).min() for chunk in chunks))


@saved_as("value_scale", "lowest", "highest", "positive_threshold", "typical_value", "explicit")
@dataclass(frozen=True)
class ValueScale:
    """The range of the values.

    ``typical_value`` is the mean rating or the median amount. For implicit feedback,
    ``positive_threshold`` is 0.
    """

    lowest: float
    highest: float
    positive_threshold: float
    typical_value: float
    explicit: bool

    @classmethod
    def from_interactions(cls, data: Interactions) -> ValueScale:
        values = data.by_user.weights
        if values is None:
            return cls(1.0, 1.0, 0.0, 1.0, explicit=False)
        bounds = float(values.min()), float(values.max())
        if data.explicit:
            return cls(
                *bounds, _infer_positive_threshold(values), float(values.mean()), explicit=True
            )
        return cls(*bounds, 0.0, float(np.median(subsample(values))), explicit=False)

    @property
    def default_value(self) -> float:
        """The value of a positive event that a query lists without one."""
        return self.highest if self.explicit else self.typical_value

    def select_positive_events(self, log: EventLog) -> EventLog:
        """Drop the events of ``log`` that are negative ratings."""
        return log.select(log.values >= self.positive_threshold)

    def select_positives(self, matrix: CSRMatrix) -> CSRMatrix:
        """Keep the positive ratings, or scale amounts logarithmically so that the median is 1."""
        if matrix.weights is None or (self.lowest == self.highest and not self.explicit):
            return matrix.unweighted()
        if self.explicit:
            return matrix.unweighted().select(matrix.weights >= self.positive_threshold)
        return replace(matrix, weights=np.log2(1 + matrix.weights / self.typical_value))


@saved_as("pair_times", "times")
@dataclass(frozen=True)
class PairTimes:
    """The latest time of each pair seen, for time decay and for the repeat rule ``last``."""

    times: Annotated[Float64Array, "pairs"]


@saved_as("merge_state", "values")
@dataclass(frozen=True)
class MergeState:
    """For the repeat rule: each pair's count for ``mean``, or its first time for ``first``."""

    values: Annotated[Float64Array, "pairs"]

    @classmethod
    def compute(cls, data: Interactions) -> MergeState | None:
        times = data.events.times
        if data.events.values is not None and data.repeats == "mean":
            return cls(np.bincount(data.pair_of_each_event()).astype(np.float64))
        if data.events.values is not None and data.repeats == "first" and times is not None:
            return cls(reduce_max_by_pair(times, data.pair_of_each_event(), data.n_pairs, -1))
        return None


@saved_as(
    "training_state",
    "users",
    "items",
    "seen",
    "is_warm",
    "popularity",
    "scale",
    "baseline",
    "pair_times",
    "merge_state",
    "event_log",
)
@dataclass(frozen=True)
class TrainingState:
    """``is_warm`` marks the users that the model can score. Rating models have a ``baseline``."""

    users: Annotated[pl.Series, "users"]
    items: Annotated[pl.Series, "items"]
    seen: Annotated[CSRMatrix, "users", "items"]
    is_warm: Annotated[BoolArray, "users"]
    popularity: Annotated[Float64Array, "items"]
    """The fraction of users with a positive interaction with each item."""
    scale: ValueScale
    baseline: Baseline | None
    pair_times: PairTimes | None
    merge_state: MergeState | None = field(default=None, kw_only=True)
    event_log: EventLog | None = field(default=None, kw_only=True)
    """Only for sequential models."""

    def __post_init__(self) -> None:
        if self.event_log and self.event_log.shape != (len(self.users), len(self.items)):
            raise ValueError("event_log has the wrong shape")
        if self.pair_times is not None and len(self.pair_times.times) != self.seen.n_entries:
            raise ValueError("pair_times has the wrong shape")
        if self.merge_state is not None and len(self.merge_state.values) != self.seen.n_entries:
            raise ValueError("merge_state has the wrong shape")

    def get_seen(self, users: IndexArray) -> CSRMatrix:
        """Return the rows of ``users``, with their ratings or amounts."""
        return self.seen.take(users)

    def materialise(self) -> TrainingState:
        """Return a state whose ``seen``, ``pair_times`` and ``merge_state`` can be read."""
        return self

    @property
    def has_times(self) -> bool:
        return self.pair_times is not None

    @cached_property
    def binary_matrices(self) -> tuple[CSRMatrix, CSRMatrix]:
        """The unweighted user-item matrix, and its transpose."""
        by_user = self.materialise().seen.unweighted()
        return by_user, by_user.transpose(threads=None)

    @cached_property
    def query_log(self) -> EventLog:
        """The log that a query continues. A file saved without one has a placeholder event."""
        arrays = np.zeros(1, np.uint32), np.ones(1), np.zeros(1)
        return self.event_log or EventLog(np.arange(2), *arrays, len(self.items), has_times=False)

    @cached_property
    def user_index(self) -> IdIndex:
        return IdIndex(self.users)

    @cached_property
    def item_index(self) -> IdIndex:
        return IdIndex(self.items)

    @cached_property
    def popularity_order(self) -> IndexArray:
        """All items, from the most popular to the least."""
        return as_readonly(np.argsort(-self.popularity, kind="stable").astype(np.uint32))

    def select_feedback(self, rows: CSRMatrix) -> CSRMatrix:
        """Return ``rows`` as the model was fitted on them: all ratings, or only the positives."""
        return rows if self.baseline is not None else self.scale.select_positives(rows)

    def to_interactions(self, input_info: Mapping[str, Any], repeats: str) -> Interactions:
        """Return events that ``repeats`` merges into these pairs, with ids in a reader's order."""
        state = self.materialise()
        seen, merge_state = state.seen, state.merge_state
        pairs = np.arange(seen.n_entries)
        times = state.pair_times.times if state.pair_times else None
        if merge_state is not None and repeats == "mean":
            pairs = np.repeat(pairs, merge_state.values.astype(np.int64).clip(1, _MAX_REPEAT_COUNT))
            times = None if times is None else times[pairs]
        elif merge_state is not None and times is not None:
            pairs, times = np.tile(pairs, 2), np.append(merge_state.values, times)
        values = None if seen.weights is None else seen.weights[pairs]
        codes = seen.row_indices()[pairs], seen.indices[pairs]
        events = Events(input_info["origin"], self.users, self.items, *codes, values, times)
        return self.assemble_interactions(events, input_info, repeats)

    def assemble_interactions(
        self, events: Events, input_info: Mapping[str, Any], repeats: str | None
    ) -> Interactions:
        """Give ``events`` the metadata of the training data, and put ids in a reader's order."""
        users, user_codes = _sort_integer_ids(events.users, events.user_codes)
        items, item_codes = _sort_integer_ids(events.items, events.item_codes)
        events = replace(
            Events(
                events.origin, users, items, user_codes, item_codes, events.values, events.times
            ),
            explicit=self.scale.explicit,
            columns=input_info["columns"],
            schema=input_info.get("schema"),
        )
        return Interactions.assemble(events, repeats)


def _sort_integer_ids(ids: pl.Series, codes: IndexArray) -> tuple[pl.Series, IndexArray]:
    if not ids.dtype.is_integer() or ids.is_sorted():
        return ids, codes
    return ids.sort(), ids.arg_sort().arg_sort().to_numpy().astype(np.uint32)[codes]
