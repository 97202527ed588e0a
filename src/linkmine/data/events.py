"""User-item events in input order, before duplicates are merged."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array, split_range
from linkmine.runtime.messages import pluralize


@dataclass(frozen=True)
class Events:
    """Event ``i`` pairs ``users[user_codes[i]]`` with ``items[item_codes[i]]``. No id is unused."""

    origin: str
    users: pl.Series
    items: pl.Series
    user_codes: IndexArray
    item_codes: IndexArray
    values: Float64Array | None = None
    """Finite ratings if ``explicit``, else positive implicit feedback weights."""
    times: Float64Array | None = None
    """Unix seconds, or the source's raw numbers if they are not dates."""
    explicit: bool = False
    notes: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)
    """The column of each role, or False if the role was disabled."""
    schema: dict[str, Any] | None = None
    event_counts: dict[str, int] = field(default_factory=dict)
    """The number of rows of each event type."""
    type_codes: IndexArray | None = None
    """The index of each event's type in ``type_names``, if the source has event types."""
    type_names: tuple[str, ...] = ()
    """In lower case. A type stays even if all its events are dropped."""
    returns: pl.DataFrame | None = None
    """In an update, the ``user``, ``item`` and ``value`` of returns in excess of its purchases."""

    def __len__(self) -> int:
        return len(self.user_codes)

    def encode_pairs(self) -> Int64Array:
        """Return, for each event, a dense code of its user and item."""
        return np.unique_inverse(self.user_codes.astype(np.int64) << 32 | self.item_codes)[1]

    def to_polars(self) -> pl.DataFrame:
        """Return one row per event: ``user``, ``item`` and, if present, ``value`` and ``time``."""
        return self.build_frame(self.user_codes, self.item_codes, self.values, self.times)

    def build_frame(
        self, users: IndexArray, items: IndexArray, values: Any, times: Any
    ) -> pl.DataFrame:
        """Decode the codes ``users`` and ``items``. ``values`` and ``times`` may be None."""
        columns = {"user": self.users.gather(users), "item": self.items.gather(items)}
        columns |= {"value": values, "time": times}
        return pl.DataFrame({name: cells for name, cells in columns.items() if cells is not None})

    def select(self, keep: BoolArray | Int64Array) -> Events:
        """Return the events at the mask or indices ``keep``, and drop ids that become unused."""
        allocator = get_allocator()
        users, user_codes = _drop_unused_ids(self.users, allocator.take(self.user_codes, keep))
        items, item_codes = _drop_unused_ids(self.items, allocator.take(self.item_codes, keep))
        return replace(
            self,
            users=users,
            items=items,
            user_codes=user_codes,
            item_codes=item_codes,
            values=None if self.values is None else allocator.take(self.values, keep),
            times=None if self.times is None else allocator.take(self.times, keep),
            type_codes=None if self.type_codes is None else allocator.take(self.type_codes, keep),
        )

    def select_and_note(self, keep: BoolArray | None = None) -> Events:
        """Select matrix entries (default: all), and add a note on the dropped users and items."""
        kept = self.select(np.ones(len(self), np.bool_) if keep is None else keep)
        dropped_users = len(self.users) - len(kept.users)
        dropped_items = len(self.items) - len(kept.items)
        if dropped_users or dropped_items:
            dropped = f"{pluralize(dropped_users, 'user')} and {pluralize(dropped_items, 'item')}"
            kept.notes.append(f"Dropped {dropped} without any entry.")
        return kept


def _drop_unused_ids(ids: pl.Series, codes: IndexArray) -> tuple[pl.Series, IndexArray]:
    """Return the ids that occur in ``codes``, and ``codes`` renumbered to match."""
    is_used = np.zeros(len(ids), np.bool_)
    for chunk in split_range(len(codes)):
        is_used[codes[chunk]] = True
    new_codes = np.cumsum(is_used, dtype=np.uint32) - np.uint32(1)
    return ids.filter(is_used), get_allocator().take(new_codes, codes)
