"""What logged events mean to a model: at once as recent history, and later as an update."""

from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from functools import lru_cache
from math import copysign, nan
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.feedback_type import resolve_feedback
from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import Id, ids_from_text
from linkmine.data.interactions import Interactions
from linkmine.io.interactions.feedback import apply_event_weights, normalise_event_weights
from linkmine.io.schema.event_types import find_default_weight
from linkmine.io.source import PathLike
from linkmine.recommend.base import Model
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.messages import format_value, format_values, pluralize
from linkmine.serve.errors import RequestError
from linkmine.serve.event_store import EventStore, LoggedEvent
from linkmine.serve.schemas import Event

_MIN_AMOUNT, _MAX_AMOUNT = 1e-15, 1e15
_find_default_weight = lru_cache(256)(find_default_weight)


class EventInterpreter:
    """Converts events to ratings or amounts, as the training data of one model was converted."""

    def __init__(self, model: Model[Any]) -> None:
        fitted = model._ranker._fitted
        self._state, self._scale = fitted.state, fitted.state.scale
        self._log_positions = fitted.metadata.log_positions
        cells = fitted.metadata.schema.get("cells", {})
        self._weights = normalise_event_weights(cells.get("event_weights"))
        self._event_scale: float | None = cells.get("event_scale")  # None without event types
        self._default_amount = 1.0 if self._event_scale else self._scale.typical_value

    def get_learnt_position(self, log: EventStore) -> int:
        """Return the position of the last event of ``log`` that the model has learnt, or 0."""
        return self._log_positions.get(log.id, 0)

    def parse_event(self, event: Event, field: str) -> LoggedEvent:
        """Validate ``event``, whose path in the request is ``field``. Its ids may be unknown."""
        user = str(self._state.user_index.normalise_id(event.user))
        item = str(self._state.item_index.normalise_id(event.item))
        if not (user and item):
            raise RequestError(f"{field}.{'item' if user else 'user'}", "the id is empty")
        event_type = None if event.type is None else event.type.strip().casefold()
        if (weight := self._find_weight(event_type)) is None:
            examples = format_values(dict.fromkeys([*self._weights, "view", "purchase", "return"]))
            raise RequestError(
                f"{field}.type",
                f"the model has no weight for {format_value(event.type)}. Use a type such as "
                f"{examples}, or train it with --event-weight",
            )
        scale, value = self._scale, event.value
        if not scale.explicit and value is not None:
            if value == 0:
                raise RequestError(f"{field}.value", "an amount must not be 0")
            weight = -abs(weight) if value < 0 else weight
        logged = LoggedEvent(user, item, event_type, value, weight)
        if self.compute_value(logged) is None and scale.explicit:
            raise RequestError(
                f"{field}.value",
                f"the model learns from ratings, so value must be from {scale.lowest:g} to "
                f"{scale.highest:g}, not {format_value(value)}",
            )
        return logged

    def compute_value(self, event: LoggedEvent) -> float | None:
        """Return the rating or the signed amount of ``event``, or None if it has neither."""
        weight, scale, value = self._find_weight(event.type), self._scale, event.value
        weight = event.weight if weight is None else weight  # only an earlier model knew the type
        if scale.explicit:
            if weight < 0:
                return scale.lowest
            return value if value is not None and scale.lowest <= value <= scale.highest else None
        amount = weight * (self._default_amount if value is None else value)
        return copysign(_clip_amount(abs(amount)), min(weight, amount)) if amount else None

    def get_default_weight(self, event_type: str | None) -> float:
        """Return the built-in weight of ``event_type``, or NaN if it has none or is overridden."""
        if event_type is None or event_type in self._weights:
            return nan
        return _find_default_weight(event_type) or nan

    def read_recent_history(self, log: EventStore, user: Id) -> tuple[dict[Id, float], list[int]]:
        """Return the unlearnt ``{item: value}`` of ``user``, latest last, and the rejected codes.

        An item is rejected if its latest event is negative, learnt or not, or if its unlearnt
        amounts sum to 0 or less. Items that the model does not know are left out.
        """
        item_index, is_explicit = self._state.item_index, self._scale.explicit
        key = str(self._state.user_index.normalise_id(user))
        values: dict[int, float] = {}
        for event in log.read_recent_events(key, self.get_learnt_position(log)):
            code, value = item_index.get_code(event.item), self.compute_value(event)
            if code >= 0 and value is not None:
                earlier_value = values.pop(code, 0.0)
                values[code] = value if is_explicit else earlier_value + value
        rejected = set(map(item_index.get_code, log.read_rejected_items(key))) - {-1}
        if not is_explicit:
            rejected |= {code for code, amount in values.items() if amount <= 0}
            values = {code: _clip_amount(v) for code, v in values.items() if code not in rejected}
        ids = item_index.id_list
        return {ids[code]: value for code, value in values.items()}, list(rejected)

    def _find_weight(self, event_type: str | None) -> float | None:
        if event_type is None:
            return 1.0
        if event_type in self._weights:
            return self._weights[event_type]
        if (default := _find_default_weight(event_type)) is None:
            return None
        # Training data without types counted every row alike.
        return default / self._event_scale if self._event_scale else copysign(1, default)


def _clip_amount(amount: float) -> float:
    return min(max(amount, _MIN_AMOUNT), _MAX_AMOUNT)


def learn_events(
    model: Model[Any], log: PathLike, *, since: datetime | None = None, threads: int | None = None
) -> None:
    """Update ``model`` with the events in a server's ``log`` that it has not yet learnt.

    The model records its position in the log, and `Model.save` writes both atomically. So no event
    counts twice, however often this runs and wherever it is interrupted.

    Parameters
    ----------
    since
        Events that arrived before this time are marked as learnt, and skipped. Pass it for a model
        whose training data already holds them. Without a time zone, it is in UTC.
    """
    interpreter = EventInterpreter(model)
    with closing(EventStore(log, create=False)) as event_store:
        position = interpreter.get_learnt_position(event_store)
        rows = event_store.read_events(position)
    start_time = -np.inf if since is None else since.replace(tzinfo=since.tzinfo or UTC).timestamp()
    usable = [
        (event, value, time)
        for _, time, event in rows
        if time >= start_time and (value := interpreter.compute_value(event)) is not None
    ]
    notes = [f"Learnt {pluralize(len(usable), 'new event')} from {log}."]
    if skipped_count := len(rows) - len(usable):
        notes.append(
            f"Skipped {pluralize(skipped_count, 'event')} from before the start time, or without "
            "a weight or a rating for this model."
        )
    if usable:
        model.update(_build_interactions(model, interpreter, usable), threads=threads)
        notes += model.info["notes"]
    model._record_log_position(event_store.id, rows[-1][0] if rows else position)
    model.info["notes"] = notes


def _build_interactions(
    model: Model[Any], interpreter: EventInterpreter, rows: list[tuple[LoggedEvent, float, float]]
) -> Interactions:
    """Build an update from each event with its value and its time."""
    fitted = model._ranker._fitted
    state, explicit = fitted.state, fitted.state.scale.explicit
    logged, values, times = zip(*rows, strict=True)
    users, user_codes = _encode_ids(state.user_index, (event.user for event in logged))
    items, item_codes = _encode_ids(state.item_index, (event.item for event in logged))
    # The events follow the training data, even if its times are not Unix seconds.
    pair_times = state.materialise().pair_times
    seconds = np.maximum(times, -np.inf if pair_times is None else pair_times.times.max())
    # An origin that names no file is never skipped as a repeated input.
    events = Events("the log", users, items, user_codes, item_codes, np.array(values), seconds)
    if not explicit:  # the values are already weighted, and this applies the veto of a dislike
        defaults = np.array([interpreter.get_default_weight(event.type) for event in logged])
        codes = np.arange(len(rows), dtype=np.uint32)
        events = apply_event_weights(events, codes, np.ones(len(rows)), defaults)
    events = resolve_feedback(events, explicit, is_update=True)
    return Interactions.assemble(events, fitted.metadata.repeats)


def _encode_ids(index: IdIndex, ids: Iterable[str]) -> tuple[pl.Series, IndexArray]:
    """Return the distinct ``ids``, as integers if those of ``index`` are, and the code of each."""
    text = pl.Series([str(index.normalise_id(key)) for key in ids], dtype=pl.String)
    distinct, (codes,) = encode_ids(text if index.ids.dtype == pl.String else ids_from_text(text))
    return distinct, codes
