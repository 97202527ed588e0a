"""Inferring whether values are explicit feedback (ratings) or implicit feedback (amounts)."""

from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.notes import LossNote
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float64Array, subsample
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize

_MAX_RATING, _MAX_AMOUNT = 1e9, 1e15
_MAX_SMALL_SCALE, _MAX_SCALE = 10, 100
_EXPLICIT_OPTION, _IMPLICIT_OPTION = format_option("explicit", True), "explicit=False (--implicit)"


def find_invalid_value(values: Float64Array, explicit: bool | None) -> tuple[int, str] | None:
    """Return the index of the first invalid value and the reason, or None if all are valid."""
    noun, limit = ("a rating", _MAX_RATING) if explicit else ("a value", _MAX_AMOUNT)
    if (is_valid := np.abs(values) <= limit).all():
        return None
    index = int(is_valid.argmin())
    return index, f"{noun} must be finite and within ±{limit:.0e}, not {values[index]:g}"


def is_rating_scale(values: Float64Array) -> bool:
    """Test whether ``values`` are on a bounded scale, unlike counts, which have a mode at 1."""
    values = subsample(values)
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2 or np.abs(levels).max() > _MAX_SCALE or set(levels[-3:]) == {0, 1}:
        return False
    if np.abs(levels).max() > _MAX_SMALL_SCALE:  # percentages: no long tail, and repeated levels
        min_median = levels[0] + (levels[-1] - levels[0]) / 3
        return bool(np.median(values) >= min_median and len(values) >= 5 * len(levels))
    if levels[0] < 0 or (levels % 1).any():
        return True
    one_count, high_count = counts[levels == 1].sum(), counts[levels > (1 + levels[-1]) / 2].sum()
    return not (one_count == counts[levels > 0].max() and one_count > 1.5 * high_count)


def resolve_feedback(
    events: Events, explicit: bool | None, by_name: bool | None = None, *, is_update: bool = False
) -> Events:
    """Set the feedback type of ``events``, and add a note. Negative amounts cancel positive ones.

    The precedence is ``explicit``, then ``by_name`` (inferred from the column name), then the
    distribution of the values. With ``is_update``, excess negative amounts are kept as ``returns``.
    """
    if not len(events):
        raise InputError(f"{events.origin} holds no ratings or events")
    if events.values is None:
        if explicit:
            raise InputError(
                f"{events.origin}: {_EXPLICIT_OPTION} needs ratings, and no values were read. "
                f"Name their column with {format_option('value')}"
            )
        return events
    if explicit is None:
        explicit = is_rating_scale(events.values) if by_name is None else by_name
        inferred, alternative, option = (
            ("ratings", "amounts", _IMPLICIT_OPTION)
            if explicit
            else ("amounts", "ratings", _EXPLICIT_OPTION)
        )
        evidence = "their distribution" if by_name is None else "their name"
        events.notes.append(
            f"By {evidence}, the values are {inferred}. For {alternative}, pass {option}."
        )
    else:
        meaning = "ratings" if explicit else "amounts"
        events.notes.append(f"With explicit={explicit}, the values are {meaning}.")
    if explicit or events.values.min() > 0:
        return replace(events, explicit=explicit)
    amounts, values = events.values, _subtract_returns(events, events.values)
    if is_update:
        events = replace(events, returns=_sum_excess_returns(events))
    if not (is_positive := values > 0).any() and not is_update:
        raise InputError(
            f"{events.origin} has no amount above 0. For ratings, pass {_EXPLICIT_OPTION}"
        )
    dropped = pluralize(int(np.count_nonzero(amounts <= 0)), "event")
    cancelled_count = int(np.count_nonzero(~is_positive & (amounts > 0)))
    events.notes.append(
        LossNote(
            f"Passed over {dropped} with an amount of 0 or less"
            + f", and {cancelled_count:,} that they cancel" * bool(cancelled_count)
            + "."
        )
    )
    return replace(events, values=values).select(is_positive)


def _sum_excess_returns(events: Events) -> pl.DataFrame | None:
    """Return the pairs whose amounts sum to less than 0, with the magnitude of that sum."""
    sums = events.to_polars().group_by("user", "item", maintain_order=True).agg(-pl.sum("value"))
    excess = sums.filter(pl.col("value") > 1e-9)
    return excess if excess.height else None


def _subtract_returns(events: Events, values: Float64Array) -> Float64Array:
    """Subtract each pair's negative amounts from its positive ones, starting at the latest."""
    has_returns = np.zeros(len(events.users), np.bool_)
    has_returns[events.user_codes[values < 0]] = True
    if not len(rows := np.flatnonzero(has_returns[events.user_codes])[::-1]):
        return values
    frame = pl.DataFrame(
        {
            "row": rows,
            "pair": events.user_codes[rows].astype(np.int64) << 32 | events.item_codes[rows],
            "value": values[rows],
            "time": rows if events.times is None else events.times[rows],
        }
    ).sort("time", descending=True, maintain_order=True)
    purchased, returned = pl.col("value").clip(0), (-pl.col("value")).clip(0)
    remaining = (purchased.cum_sum() - returned.sum()).over("pair")
    # The tolerance removes rounding residue, as in 0.1 + 0.2 - 0.3.
    net_amount = (
        pl.when(remaining > 1e-9 * purchased)
        .then(pl.min_horizontal(purchased, remaining))
        .otherwise(0)
    )
    result = get_allocator().concatenate([values])
    result[frame["row"].to_numpy()] = frame.select(net_amount).to_series().to_numpy()
    return result
