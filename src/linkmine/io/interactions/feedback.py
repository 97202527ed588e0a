"""What the rows of a log mean: event weights, returns, and sentinels for "not rated"."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.notes import LossNote
from linkmine.io.schema.event_types import STRONGEST_WEIGHT, find_default_weight
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array, subsample
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, format_values, pluralize

UNRATED_WORDS = ("unrated", "not rated", "no rating", "nr")
_SENTINELS = (-1, -9, -99, -999, 99, 999)


def normalise_event_weights(weights: Mapping[str, float] | None) -> dict[str, float]:
    """Return ``weights`` under case-folded names, or raise for one that is not a number."""
    for name, weight in (weights or {}).items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not is_number or not abs(weight) < 1e9:
            raise InputError(
                f"the event weight of {format_value(name)} must be a number, "
                f"not {format_value(weight)}"
            )
    return {str(name).strip().casefold(): float(weight) for name, weight in (weights or {}).items()}


def check_event_weight_keys(
    types: list[str], overrides: Mapping[str, float] | None, uses_defaults: bool, title: str
) -> list[str]:
    """Return a note on the keys of ``overrides`` that are not in ``types``, or raise for a typo.

    A key is taken for a typo if it has no known meaning, while some type uses its default weight.
    """
    absent = sorted(normalise_event_weights(overrides).keys() - map(str.casefold, types))
    if not absent:
        return []
    problem = f"event_weights= (--event-weight) names {format_values(absent)}, which no row has"
    if uses_defaults and any(find_default_weight(name) is None for name in absent):
        raise InputError(f"{title} has the event types {format_values(types)}, but {problem}")
    return [f"{problem}."]


def resolve_event_weights(
    types: list[str], overrides: Mapping[str, float] | None, title: str
) -> tuple[Float64Array, Float64Array]:
    """Return the weight of each of ``types``, and its default weight or NaN if overridden."""
    pinned = normalise_event_weights(overrides)
    defaults = np.array(
        [None if name.casefold() in pinned else find_default_weight(name) for name in types], float
    )
    pairs = zip(types, defaults, strict=True)
    weights = np.array([pinned.get(name.casefold(), weight) for name, weight in pairs], float)
    if unknown := [name for name, weight in zip(types, weights, strict=True) if np.isnan(weight)]:
        raise InputError(
            f"{title} has event types of unknown meaning: {format_values(unknown)}. Set each in "
            f"event_weights= (--event-weight {format_value(f'{unknown[0]}=1')}), below 0 for a "
            f"dislike or a return, or weight all rows equally with {format_option('event', False)}"
        )
    return weights, defaults


def apply_event_weights(
    events: Events, codes: IndexArray, weights: Float64Array, defaults: Float64Array
) -> Events:
    """Multiply each event's amount by the weight of its type, ``weights[codes]``.

    By default, a dislike or a return that no like or purchase outweighs also cancels the pair's
    views and carts.
    """
    values = weights[codes]
    if events.values is not None:
        values = values * np.where(values < 0, np.abs(events.values), events.values)
    if (defaults == -STRONGEST_WEIGHT).any():
        pairs = events.encode_pairs()
        strong = np.where(np.abs(defaults[codes]) == STRONGEST_WEIGHT, values, 0)
        is_vetoed = (np.bincount(pairs, strong < 0) > 0) & (np.bincount(pairs, strong) <= 0)
        values = np.where(is_vetoed[pairs], np.minimum(values, 0), values)
    return replace(events, values=values)


def describe_event_weights(types: list[str], weights: Float64Array, counts: Int64Array) -> str:
    """Return a note with each type's row count and weight."""
    order = np.argsort(-counts, kind="stable")[:12]
    parts = (f"{counts[i]:,} of {format_value(types[i])} at {weights[i]:.3g}" for i in order)
    advice = "To change that, pass event_weights= (--event-weight)"
    return f"Events are weighted by type: {', '.join(parts)}. {advice}."


def find_unrated_marker(ratings: Float64Array, title: str) -> float | None:
    """Return the number that stands for "not rated", if one lies apart from a positive scale."""
    levels, counts = np.unique(subsample(ratings), return_counts=True)
    for marker in _SENTINELS:
        scale = levels[levels != marker]
        if not 0 < len(scale) < len(levels):
            continue
        if (scale[0] > 0 and scale[-1] >= 3) if marker < 0 else np.abs(scale).max() <= 10:
            return marker
    if len(levels) < 4 or levels[0] != 0 or not 5 <= levels[-1] <= 10 or counts[0] < 20:
        return None
    # Real ratings of 0 are not far commoner than those of 1.
    ratio, fraction = counts[0] / max(counts[levels <= 1][1:].sum(), 1), counts[0] / counts.sum()
    if ratio > 10 and fraction > 0.4:
        return 0
    if ratio > 5 and fraction > 0.02:
        raise InputError(
            f"{title} is 0 in {fraction:.0%} of the rows, which could be the lowest "
            f"rating or mean not rated. Pass {format_option('unrated', 0)} to skip them, or "
            "unrated=False (--unrated none) to keep them"
        )
    return None


def drop_events(events: Events, is_dropped: BoolArray, reason: str) -> Events:
    """Drop the marked events, and count them in a note."""
    if not is_dropped.any():
        return events
    events.notes.append(LossNote(f"Skipped {pluralize(int(is_dropped.sum()), 'row')} {reason}."))
    return events.select(~is_dropped)


def normalise_event_types(cells: pl.Series) -> pl.Series:
    """Return event types as lower-case text."""
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()
