"""The container of user-item interactions: explicit ratings or implicit feedback."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from linkmine.data.baskets import Baskets
from linkmine.data.columns import Column
from linkmine.data.duplicates import MERGE_RULES, merge_values, reduce_max_by_pair, sum_by_pair
from linkmine.data.entries import BasketEntries
from linkmine.data.events import Events
from linkmine.data.feedback_type import resolve_feedback
from linkmine.data.interop import events_from_matrix
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_choice
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array


class Interactions:
    """Immutable user-item interactions (ratings or implicit feedback), with the input's ids.

    Create them with `linkmine.read_interactions`, `from_table` or `from_scipy`.

    Attributes
    ----------
    users, items
        The ids. Integers are in ascending order, and strings in order of first appearance.
    explicit
        True for explicit feedback (ratings), which can be negative. False for implicit feedback,
        such as purchases.
    by_user
        The user-item matrix in CSR form. Its weights are the ratings or amounts, if there are any.
    events
        The unmerged input rows, so that a temporal split can separate the events of one pair.
    repeats
        How a repeated pair's values are merged: ``last``, ``first``, ``sum``, ``mean`` or ``max``.
    info
        Input metadata: ``origin``, ``records``, ``repeats_merged``, ``columns``, ``schema``,
        ``notes``, and ``event_counts`` if there are event types.
    """

    def __init__(
        self,
        events: Events,
        by_user: CSRMatrix,
        repeats: str,
        info: dict[str, Any],
        *,
        by_item: CSRMatrix | None = None,
        threads: int | None = None,
    ) -> None:
        self.events = events
        self.users, self.items = events.users.alias("user"), events.items.alias("item")
        self.explicit = events.explicit
        self.by_user = by_user
        self.repeats = repeats
        self.info = info
        self._by_item = by_item
        self._threads = threads

    @classmethod
    def assemble(
        cls, events: Events, repeats: str | None = None, *, threads: int | None = None
    ) -> Self:
        """Sort ``events`` by user, and merge duplicate pairs by the rule ``repeats``."""
        if repeats is not None:
            check_choice("repeats", repeats, list(MERGE_RULES))
        repeats = repeats or ("last" if events.explicit else "sum")
        codes = (events.user_codes, events.item_codes)
        shape = (len(events.users), len(events.items))
        by_user = CSRMatrix.from_entries(*codes, None, shape, threads=threads)
        duplicate_count, notes = len(events) - by_user.n_entries, list(events.notes)
        if events.values is not None or (duplicate_count and repeats == "sum"):
            pairs = by_user.find(*codes, threads=threads)
            if events.values is None:
                values = sum_by_pair(1.0, pairs, by_user.n_entries)
            else:
                values = merge_values(
                    events.values, pairs, by_user.n_entries, repeats, events.times
                )
            by_user = replace(by_user, weights=values)
        if duplicate_count:
            rule = MERGE_RULES[repeats]
            if events.values is None:
                rule = "by counting them" if repeats == "sum" else "and count once"
            notes.append(f"Repeats of a user and an item ({duplicate_count:,}) were merged {rule}.")
        info = {
            "origin": events.origin,
            "records": len(events),
            "repeats_merged": duplicate_count,
            "columns": events.columns,
            "schema": events.schema,
            "notes": notes,
        } | ({"event_counts": events.event_counts} if events.event_counts else {})
        return cls(events, by_user, repeats, info, threads=threads)

    @classmethod
    def from_table(
        cls,
        table: Any,
        user: Column | None = None,
        item: Column | None = None,
        value: Column | bool | None = None,
        time: Column | bool | None = None,
        *,
        explicit: bool | None = None,
        repeats: str | None = None,
        layout: str | None = None,
        time_format: str | None = None,
        like: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> Interactions:
        """Read a table of ratings or events. Arguments that are None are inferred.

        Parameters
        ----------
        table
            A Polars, pandas or Arrow table; records; or ``(user, item[, value[, time]])`` tuples.
        user, item, value, time
            Columns, by name or 1-based index. False means no values, or no times.
        explicit
            True if the values are ratings, and False if they are amounts such as plays.
        repeats
            How to merge a repeated pair: ``last`` (the default for ratings), ``first``, ``sum``
            (the default for events), ``mean`` or ``max``.
        layout
            ``long``: one user-item pair per row. ``lines``: a user, then all their items.
            ``wide``: a row for each user and a column for each item.
        time_format
            The ``strptime`` format of the dates, such as ``"%d/%m/%Y %H:%M"``.
        like
            The ``info["schema"]`` of earlier data, to reuse that schema; or its
            ``info["columns"]``, to reuse only its choice of columns.
        threads
            Defaults to every available core. The result does not depend on it.

        Examples
        --------
        >>> Interactions.from_table([("ann", "Heat", 5), ("ann", "Up", 3.5), ("bo", "Up", 4)])
        <Interactions: 3 ratings of 2 items by 2 users>
        """
        from linkmine.io.interactions.reader import read_interactions

        if isinstance(table, str | os.PathLike):
            raise InputError(
                "from_table takes a table, tuples or records; read_interactions takes files"
            )
        columns: dict[str, Any] = {"user": user, "item": item, "value": value, "time": time}
        return read_interactions(
            table,
            **columns,
            explicit=explicit,
            repeats=repeats,
            layout=layout,
            time_format=time_format,
            like=like,
            threads=threads,
        )

    @classmethod
    def from_scipy(
        cls,
        matrix: Any,
        users: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
        explicit: bool | None = None,
    ) -> Self:
        """Convert a user-item matrix: its stored entries if sparse, its nonzero ones if dense.

        ``users`` and ``items`` are the ids of its rows and columns, by default their indices.
        Empty rows and columns are dropped.
        """
        return cls.assemble(events_from_matrix(matrix, users, items, explicit))

    @classmethod
    def from_baskets(cls, baskets: Baskets) -> Self:
        """Treat each non-empty basket as a user. `fit` applies this conversion automatically."""
        contents, origin = baskets.contents, baskets.info["origin"]
        notes = [*baskets.info["notes"], "Each basket is treated as a user."]
        codes = contents.row_indices(), contents.indices
        events = Events(origin, baskets.ids, baskets.items, *codes, notes=notes)
        return cls.assemble(resolve_feedback(events.select_and_note(), None))

    @property
    def n_users(self) -> int:
        return len(self.users)

    @property
    def n_items(self) -> int:
        return len(self.items)

    @property
    def n_pairs(self) -> int:
        """The number of distinct user-item pairs."""
        return self.by_user.n_entries

    @cached_property
    def times(self) -> Float64Array | None:
        """The latest time of each pair in `by_user`, if the source has times."""
        if self.events.times is None:
            return None
        return reduce_max_by_pair(self.events.times, self.pair_of_each_event(), self.n_pairs)

    def by_item(self) -> CSRMatrix:
        """Return the transpose of `by_user`. It is computed unless a saved file provided it."""
        return self._by_item or self.by_user.transpose(threads=self._threads)

    def pair_of_each_event(self) -> Int64Array:
        """Return the index of each of the `events` among the entries of `by_user`."""
        events = self.events
        return self.by_user.find(events.user_codes, events.item_codes, threads=self._threads)

    def select(self, keep: BoolArray) -> Interactions:
        """Return the `events` where the mask ``keep`` is True, and drop unused users and items."""
        keep = np.asarray(keep)
        if keep.dtype != np.bool_ or keep.shape != (len(self.events),):
            raise InputError(
                f"keep must be a boolean mask of shape ({len(self.events)},), with a value for "
                f"each event, not {keep.dtype} of shape {keep.shape}"
            )
        return self.assemble(self.events.select(keep), self.repeats, threads=self._threads)

    def with_ids(self, users: pl.Series | None = None, items: pl.Series | None = None) -> Self:
        """Return the same events with extended ``users`` or ``items``. New ids must come last."""
        users = self.users if users is None else users
        items = self.items if items is None else items
        for name, present, extended in ("users", self.users, users), ("items", self.items, items):
            if not extended.head(len(present)).equals(present.cast(extended.dtype, strict=False)):
                raise InputError(f"{name} must start with the {len(present):,} present {name}")
        return type(self)(
            replace(self.events, users=users, items=items),
            self.by_user.resize(len(users), len(items)),
            self.repeats,
            self.info,
            by_item=self._by_item and self._by_item.resize(len(items), len(users)),
            threads=self._threads,
        )

    def to_polars(self) -> pl.DataFrame:
        """Return one row per pair: ``user``, ``item`` and, if present, ``value`` and ``time``."""
        matrix = self.by_user
        return self.events.build_frame(
            matrix.row_indices(), matrix.indices, matrix.weights, self.times
        )

    def to_baskets(self) -> Baskets:
        """Return each user's items as a basket, ignoring the values."""
        codes = self.by_user.row_indices(), self.by_user.indices
        notes = ["Each user is a basket."]
        entries = BasketEntries(self.info["origin"], "long", self.users, self.items, *codes, notes)
        return Baskets.assemble(entries, threads=self._threads)

    def to_pandas(self) -> pd.DataFrame:
        """Return `to_polars` as a pandas table."""
        check_packages("to_pandas", "pandas", "pyarrow")
        return self.to_polars().to_pandas()

    def to_scipy(self) -> csr_array[np.float64]:
        """Return the matrix whose entry (i, j) is the value of ``users[i]`` for ``items[j]``."""
        return to_scipy_csr(self.by_user)

    def __str__(self) -> str:
        pairs = pluralize(self.n_pairs, "rating" if self.explicit else "interaction")
        return f"{pairs} of {pluralize(self.n_items, 'item')} by {pluralize(self.n_users, 'user')}"

    def __repr__(self) -> str:
        return f"<Interactions: {self}>"


def as_interactions(data: object) -> Interactions:
    """Return ``data`` as `Interactions`, converting `Baskets`. Other types raise `InputError`."""
    if isinstance(data, Baskets):
        return Interactions.from_baskets(data)
    if not isinstance(data, Interactions):
        raise InputError(
            f"expected Interactions, not {type(data).__name__}: "
            "make them with read_interactions or Interactions.from_table"
        )
    return data
