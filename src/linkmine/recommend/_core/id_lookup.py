"""Converting the external ids of a query to the codes that `Predictor` takes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import as_ids
from linkmine.data.shapes import check_ordered
from linkmine.linalg.top_k import INVALID_INDEX
from linkmine.recommend._core.group_aggregation import parse_strategy
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend._core.top_n import UserBatch
from linkmine.recommend._core.training_state import TrainingState
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize
from linkmine.runtime.validation import check_float


class HistoryError(InputError):
    """A value in the history of a new user is invalid."""


def resolve_users(
    predictor: Predictor,
    users: Any,
    history: Any,
    attributes: Mapping[str, Any] | None,
    notes: list[str],
) -> tuple[pl.Series, UserBatch]:
    """Return the ids and the batch of ``users``, or of one user who ends with ``history``.

    Without ``users``, that user is new and has a null id.
    """
    if history is not None or attributes is not None:
        ids, user = _create_null_id(predictor.state), INVALID_INDEX
        if users is not None:
            ids, codes = match_ids(predictor.state.user_index, as_ids(users, "user"))
            if len(ids) != 1:
                raise InputError(f"a history continues one user, and users has {len(ids):,} ids")
            if (user := codes[0]) == INVALID_INDEX:
                notes.append(f"User {format_value(ids[0])} is unknown, so only the history counts.")
        items, values = _parse_history(predictor, [] if history is None else history, notes)
        batch = predictor.fold_in_user(items, values, attributes, int(user))
        notes += batch.notes
        return ids, batch
    ids, batch = _find_users(predictor, users)
    if batch.is_warm.all():
        return ids, batch
    if unknown_count := batch.unknown_count:
        notes.append(
            f"Popular items stand in for {pluralize(unknown_count, 'unknown user')}, marked as "
            f"fallback: {_format_examples(ids, batch.codes == INVALID_INDEX)}."
        )
    if cold_count := len(ids) - unknown_count - int(batch.is_warm.sum()):
        notes.append(
            f"Popular items stand in for {pluralize(cold_count, 'user')} who liked nothing."
        )
    return ids, batch


def resolve_group(
    predictor: Predictor, users: Any, strategy: str, notes: list[str]
) -> tuple[pl.Series, UserBatch]:
    """Return a null id, and the batch of one pseudo-user that stands for the group ``users``."""
    strategy = parse_strategy(strategy)
    ids, members = _find_users(predictor, users)
    if users is None or not len(ids):
        raise InputError("a group needs at least one user")
    if not members.is_warm.all():
        cold_ids = ids.filter(~members.is_warm)
        notes.append(
            f"The model has no preferences for {pluralize(len(cold_ids), 'member')}: "
            f"{format_values(cold_ids, 3)}."
        )
    return _create_null_id(predictor.state), predictor.merge_group(members, strategy)


def find_items(state: TrainingState, items: Any) -> IndexArray:
    """Return the codes of one item, several, or all for None. Raise if any is unknown."""
    if items is None:
        return np.arange(len(state.items), dtype=np.uint32)
    codes = state.item_index.find(ids := as_ids(items, "item"))
    if unknown_count := int(np.sum(codes < 0)):
        raise InputError(
            f"{pluralize(unknown_count, 'unknown item id')}: {_format_examples(ids, codes < 0)}"
        )
    return codes.astype(np.uint32)


def find_blocked_items(
    state: TrainingState, allow: Any, block: Any, notes: list[str]
) -> IndexArray | None:
    """Return the codes of the items outside ``allow`` or in ``block``, or None without either."""
    if allow is None and block is None:
        return None
    is_blocked = np.full(len(state.items), allow is not None)
    for items, role in (allow, "allowed"), (block, "blocked"):
        if items is not None:
            codes = _find_optional_items(state, items, f"{role} item", notes)
            is_blocked[codes[codes >= 0]] = role == "blocked"
    return np.flatnonzero(is_blocked).astype(np.uint32)


def find_codes(index: IdIndex, ids: pl.Series) -> IndexArray:
    """Return the code of each of ``ids``, or `INVALID_INDEX`."""
    return index.find(ids).astype(np.uint32)  # -1 wraps to INVALID_INDEX


def match_ids(index: IdIndex, ids: pl.Series) -> tuple[pl.Series, IndexArray]:
    """Return ``ids``, cast to the type of ``index`` if that is lossless, and their codes."""
    codes = find_codes(index, ids)
    if ids.dtype != index.ids.dtype:
        if len(codes) == 1 and codes[0] != INVALID_INDEX:
            return index.ids.slice(int(codes[0]), 1), codes
        converted = ids.cast(index.ids.dtype, strict=False)
        ids = converted if converted.cast(ids.dtype).eq_missing(ids).all() else ids
    return ids.alias(index.ids.name), codes


def _find_users(predictor: Predictor, users: Any) -> tuple[pl.Series, UserBatch]:
    if users is None:
        return predictor.state.users, predictor.select_users(None)
    ids, codes = match_ids(predictor.state.user_index, as_ids(users, "user"))
    return ids, predictor.select_users(codes)


def _parse_history(
    predictor: Predictor, history: Any, notes: list[str]
) -> tuple[Int64Array, Float64Array | None]:
    """Return the codes of the known items in ``history``, and their values if it is a mapping."""
    if (
        hasattr(history, "iloc")
        and history.ndim == 1
        and (history.index.name or history.dtype.kind == "f")
    ):
        raise InputError(
            "a pandas Series could be items or their values: pass its to_list() or to_dict()"
        )
    if predictor.uses_order and isinstance(history, set | frozenset) and len(history) > 1:
        check_ordered(history, "the history of a session model")
    history = list(history) if isinstance(history, Iterator) else history
    state, scale = predictor.state, predictor.state.scale
    if isinstance(history, Mapping):
        ids = as_ids(history.keys(), "item")
        bounds = (scale.lowest, scale.highest) if scale.explicit else (1e-15, 1e15)
        try:
            values = [
                check_float(f"the value of {format_value(item)}", value, *bounds)
                for item, value in history.items()
            ]
        except InputError as error:
            raise HistoryError(error) from None
        codes = _find_optional_items(state, ids, "item", notes)
        return codes[codes >= 0], np.array(values)[codes >= 0]
    codes = _find_optional_items(state, as_ids(history, "item"), "item", notes)
    # A tuple can be a compound id, so only unknown tuples are diagnosed as (item, value) pairs.
    is_unknown = len(codes) > 0 and (codes < 0).all()
    if is_unknown and isinstance(history, Iterable) and isinstance(next(iter(history)), tuple):
        raise InputError("history takes items or {item: value}, not pairs: pass dict(history)")
    return codes[codes >= 0], None


def _find_optional_items(
    state: TrainingState, items: Any, noun: str, notes: list[str]
) -> Int64Array:
    """Return the codes of ``items``, with -1 and a note for unknown ones."""
    codes = state.item_index.find(ids := as_ids(items, "item"))
    if unknown_count := int(np.sum(codes < 0)):
        examples = _format_examples(ids, codes < 0)
        notes.append(f"Passed over {pluralize(unknown_count, f'unknown {noun}')}: {examples}.")
    return codes


def _format_examples(ids: pl.Series, mask: BoolArray) -> str:
    return format_values([ids[index] for index in np.flatnonzero(mask)[:4].tolist()], 3)


def _create_null_id(state: TrainingState) -> pl.Series:
    return pl.Series("user", [None], state.users.dtype)
