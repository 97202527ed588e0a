"""Reading a long table's rows as ratings or events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.feedback_type import find_invalid_value, is_rating_scale, resolve_feedback
from linkmine.data.ids.encoder import IdEncoder, encode_ids
from linkmine.data.ids.unicode_normalization import describe_similar_ids
from linkmine.data.notes import LossNote
from linkmine.io.interactions import feedback
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import find_named, parse_name
from linkmine.io.schema.schema import Schema
from linkmine.io.table.nulls import allows_empty_cells, find_null_ids, list_null_markers, retype_ids
from linkmine.io.table.numbers import NumberReader
from linkmine.io.table.reversals import ReversalReader
from linkmine.io.table.table import Batch, Table, is_missing
from linkmine.io.table.times import TimeReader, read_clock_times
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.parallel import read_ahead

_VALUE_ADVICE = f". To read no values, pass {format_option('value', False)}"
_TIME_ADVICE = f". To read no times, pass {format_option('time', False)}"
_ROLE_NOUNS = {
    "user": "users",
    "item": "items",
    "value": "values",
    "time": "times",
    "clock": "times of day",
    "sequence": "their order",
    "event": "event types",
    "status": "cancellations",
}


@dataclass(frozen=True)
class RowOptions:
    """What the cells of a long table mean. None is inferred."""

    explicit: bool | None = None
    time_format: str | None = None
    event_weights: Mapping[str, float] | None = None
    unrated: float | bool | None = None
    learned: Mapping[str, Any] = field(default_factory=dict)
    """The recorded ``cells`` of an earlier table, such as ``date_order`` and ``event_weights``."""
    is_update: bool = False

    def merge_event_weights(self) -> dict[str, float]:
        """Return the earlier table's event weights, overridden by the given ones."""
        earlier = feedback.normalise_event_weights(self.learned.get("event_weights"))
        return earlier | feedback.normalise_event_weights(self.event_weights)


def add_role_note(table: Table, schema: Schema) -> None:
    """Say which column has each role."""
    parts = (
        f"{noun} in {' and '.join(map(table.format_column, schema.indices[role]))}"
        for role, noun in _ROLE_NOUNS.items()
        if schema.indices.get(role)
    )
    used = [column for columns in schema.indices.values() for column in columns]
    table.notes.append(f"Found {', '.join(parts)}" + table.describe_unused(used))


class EventTimes:
    """Reads the ``time`` and ``clock`` columns of a schema, batch by batch."""

    def __init__(self, table: Table, schema: Schema, options: RowOptions) -> None:
        self._table, self._clock = table, schema.get_index("clock")
        column = schema.indices["time"][0]
        self._dates = TimeReader(table, column, options.time_format, _TIME_ADVICE)
        self._dates.date_order = options.learned.get("date_order")
        self._dates.is_serial = options.learned.get("serial_dates")
        self._clock_times = [np.empty(0)]

    def add(self, batch: Batch) -> None:
        self._dates.add(batch)
        if self._clock is not None:
            seconds = read_clock_times(self._table, batch, self._clock)
            self._clock_times.append(get_allocator().spill(seconds))

    def finish(self) -> tuple[Float64Array, dict[str, Any]]:
        """Return the times, and what a later table should be read with."""
        times = self._dates.finish()
        if self._clock is not None:
            times += get_allocator().concatenate(self._clock_times)
        return times, {"date_order": self._dates.date_order, "serial_dates": self._dates.is_serial}


def prefer_event_types(
    table: Table, schema: Schema, options: RowOptions, *, is_value_pinned: bool
) -> tuple[Schema, RowOptions]:
    """Make the ``event`` or ``event_weights`` that the user gave apply despite a rating column."""
    if options.explicit and options.event_weights:
        raise InputError(
            "event_weights= (--event-weight) applies to events, and "
            f"{table.origin} is read as ratings, with {format_option('explicit', True)}"
        )
    value = schema.get_index("value")
    if options.explicit is not None or value is None or not _is_named_rating(table, value):
        return schema, options
    if not is_value_pinned:
        return schema.assign("value", []), options
    return schema, replace(options, explicit=False) if options.event_weights else options


def read_event_table(
    table: Table, schema: Schema, options: RowOptions, *, threads: int | None
) -> tuple[Events, dict[str, Any]]:
    """Read all rows. Also return what they showed about the meaning of the cells."""
    value, event, sequence = map(schema.get_index, ("value", "event", "sequence"))
    by_name = None if value is None else _is_named_rating(table, value)
    explicit = by_name if options.explicit is None else options.explicit
    if explicit:  # a rating says all that an event type or a status could
        schema, event = schema.assign("event", []).assign("status", []), None
    add_role_note(table, schema)
    users, items = (IdEncoder(1, from_text=table.is_text, threads=threads) for _ in range(2))
    types = IdEncoder(1, from_text=False, threads=threads)
    numbers = None if value is None else _open_values(table, value, event is not None)
    times = EventTimes(table, schema, options) if schema.indices["time"] else None
    orders = find_named(table, lexicon.ORDER) or [0]
    reversals = ReversalReader(table, schema, orders[0])
    batches = read_ahead(table.batches, threads=threads)
    if table.has_header and not explicit:  # a log has guests, but a rating has a rater
        batches = _skip_missing_ids(table, batches, schema.indices["user"][-1])
    has_itemless_rows = event is not None or allows_empty_cells(table, schema.indices["item"][-1])
    if has_itemless_rows:  # such as page views and shipping fees
        batches = _skip_missing_ids(table, batches, schema.indices["item"][-1], "an item")
    values, steps, reversed_rows, allocator = [np.empty(0)], [np.empty(0)], [], get_allocator()
    for batch in batches:
        table.check_no_totals(batch)
        users.add(table.join_ids(batch, schema.indices["user"]))
        items.add(table.join_ids(batch, schema.indices["item"]))
        if sequence is not None:
            steps.append(batch.get_series(sequence).cast(pl.Float64, strict=False).to_numpy())
        if numbers is not None:
            values.append(allocator.spill(_read_values(table, batch, numbers, explicit)))
        if event is not None:
            types.add(table.read_ids(batch, event))
        if (is_reversed := reversals.find_reversed(batch)) is not None:
            reversed_rows.append(is_reversed)
        if times is not None:
            times.add(batch)
    if numbers is not None:
        numbers.finish()
    events = encode_events(table, users, items)
    seconds, learned = (None, {}) if times is None else times.finish()
    events = replace(
        events, values=None if numbers is None else allocator.concatenate(values), times=seconds
    )
    if not len(events):
        raise InputError(f"{table.origin} holds no ratings or events")
    if event is not None:
        title = f"{table.origin}: {table.format_column(event)}"
        events, learned["event_scale"] = _weigh_events(events, types, options, title)
        by_name = False
    is_dropped = np.zeros(0, np.bool_)
    if any(part.any() for part in reversed_rows):
        # A row with a negative amount is a return, which still has a purchase to cancel.
        is_purchase = True if events.values is None else events.values >= 0
        is_dropped = np.concatenate(reversed_rows) & is_purchase
    if sequence is not None:  # each user's rows are permuted among themselves
        order = np.empty(len(events), np.int64)
        by_step = np.lexsort((np.concatenate(steps), events.user_codes))
        order[np.argsort(events.user_codes, kind="stable")] = by_step
        events = events.select(order)
        is_dropped = is_dropped[order] if len(is_dropped) else is_dropped
    events = feedback.drop_events(events, is_dropped, "with a cancelled or refunded status")
    events = _drop_null_ids(events, table, schema)
    if events.values is not None and value is not None:
        if np.isnan(events.values.sum()):
            reason = f"without a value in {table.format_column(value)}"
            events = feedback.drop_events(events, np.isnan(events.values), reason)
        if explicit is not False and not table.is_positional:
            title = f"{table.origin}: {table.format_column(value)}"
            events, learned["unrated"] = _drop_unrated_numbers(events, options, explicit, title)
    return resolve_feedback(events, options.explicit, by_name, is_update=options.is_update), learned


def _is_named_rating(table: Table, column: int) -> bool | None:
    name = parse_name(table.columns[column])
    if name.match(lexicon.RATING):
        return True
    return False if name.match(lexicon.AMOUNT) or name.mentions(lexicon.QUANTITY) else None


def _open_values(table: Table, column: int, has_events: bool) -> NumberReader:
    nulls = [] if table.is_positional else [*list_null_markers(table), *feedback.UNRATED_WORDS]
    nulls += [""] * (has_events or allows_empty_cells(table, column))
    return NumberReader(table, column, _VALUE_ADVICE, flags=True, nulls=nulls)


def _read_values(
    table: Table, batch: Batch, numbers: NumberReader, explicit: bool | None
) -> Float64Array:
    values = numbers.read(batch)
    has_nulls = not table.is_positional and np.isnan(values).any()
    checked = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf) if has_nulls else values
    if (bad := find_invalid_value(checked, explicit)) is not None:
        raise table.make_error(batch, *bad)
    return values


def _skip_missing_ids(
    table: Table, batches: Iterator[Batch], column: int, noun: str = "a user"
) -> Iterator[Batch]:
    skipped_count = 0
    for batch in batches:
        cells = batch.columns[column]
        if isinstance(cells, pl.Series) and cells.dtype.is_float():
            cells = cells.fill_nan(None)
        missing = is_missing(cells)
        skipped_count += int(missing.sum())
        if not missing.all():
            yield batch.take(np.flatnonzero(~missing)) if missing.any() else batch
    if skipped_count:
        table.notes.append(
            LossNote(f"Passed over {pluralize(skipped_count, 'row')} without {noun}.")
        )


def encode_events(table: Table, users: IdEncoder, items: IdEncoder) -> Events:
    """Finish both encoders."""
    (user_ids, (user_codes,)), (item_ids, (item_codes,)) = users.finish(), items.finish()
    table.notes += describe_similar_ids(user_ids) + describe_similar_ids(item_ids)
    return Events(table.origin, user_ids, item_ids, user_codes, item_codes, notes=table.notes)


def _drop_null_ids(events: Events, table: Table, schema: Schema) -> Events:
    for role in "user", "item":
        ids, codes = getattr(events, f"{role}s"), getattr(events, f"{role}_codes")
        if (is_null := find_null_ids(table, ids, codes)) is not None:
            ids, new_codes = retype_ids(table, schema.indices[role][-1], ids, is_null)
            changes: dict[str, Any] = {f"{role}s": ids, f"{role}_codes": new_codes[codes]}
            if is_null.all():
                raise InputError(f"{table.origin}: every {role} is null")
            events = replace(events, **changes)
            events = feedback.drop_events(events, is_null[codes], f"whose {role} is null")
    return events


def _weigh_events(
    events: Events, encoder: IdEncoder, options: RowOptions, title: str
) -> tuple[Events, float]:
    """Apply the event weights. Also return the scale that makes the least default weight 1."""
    raw_names, (codes,) = encoder.finish()
    names, (merged,) = encode_ids(feedback.normalise_event_types(raw_names))
    types, codes = names.to_list(), merged[codes]
    weights, defaults = feedback.resolve_event_weights(types, options.merge_event_weights(), title)
    uses_defaults = not np.isnan(defaults).all()
    notes = feedback.check_event_weight_keys(types, options.event_weights, uses_defaults, title)
    events.notes.extend(notes)
    positive = defaults[defaults > 0]
    scale = options.learned.get("event_scale") or (
        1.0 if options.event_weights or not len(positive) else float(positive.min())
    )
    weights = np.where(np.isnan(defaults), weights, weights / scale)
    counts = np.bincount(codes)
    events.notes.append(feedback.describe_event_weights(types, weights, counts))
    events = replace(events, event_counts=dict(zip(types, counts.tolist(), strict=True)))
    events = replace(events, type_codes=get_allocator().spill(codes), type_names=tuple(types))
    if events.values is not None:  # a view has no quantity
        amounts = np.where(np.nan_to_num(events.values) == 0, 1, events.values)
        events = replace(events, values=amounts)
    return feedback.apply_event_weights(events, codes, weights, defaults), scale


def _drop_unrated_numbers(
    events: Events, options: RowOptions, explicit: bool | None, title: str
) -> tuple[Events, float | bool]:
    marker, values = options.unrated, events.values
    assert values is not None
    if marker is None and len(values) and (explicit or is_rating_scale(values)):
        marker = feedback.find_unrated_marker(values, title)
    if marker is None or marker is False:
        return events, False
    reason = f"where {marker:g} means not rated"
    return feedback.drop_events(events, values == marker, reason), marker
