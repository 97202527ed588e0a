"""The compound key of a basket, where order numbers restart in each store or on each day."""

import numpy as np

from linkmine.io.schema import lexicon
from linkmine.io.schema.constraints import is_qualified_plainly
from linkmine.io.schema.profile import (
    ColumnProfile,
    combine_codes,
    count_distinct,
    is_contiguous,
    measure_dependency,
)
from linkmine.io.table.times import strip_clock_times
from linkmine.runtime.arrays import Int64Array


def encode_days(column: ColumnProfile) -> Int64Array:
    """Return a code for each row's date, without its time of day, or -1."""
    days: dict[str, int] = {}
    codes = [days.setdefault(day, len(days)) for day in strip_clock_times(list(column.counts))]
    return np.array([*codes, -1])[column.codes]


def list_order_keys(order: ColumnProfile, others: list[ColumnProfile]) -> list[list[ColumnProfile]]:
    """Complete the key of a basket, which has one store and one date. Two results are a tie."""
    dates = [
        c for c in others if c.filled_count and (c.type == "date" or c.name.match(lexicon.DATE))
    ]
    if order.name.match_entity(lexicon.USER):  # a customer's purchases, or those on one day
        varying = [d for d in dates if measure_dependency(order.codes, encode_days(d)) < 0]
        return [[order, date] for date in varying[:1]] + [[order]]
    stores = [column for column in others if column.name.match_entity(lexicon.STORE)]
    dates = [date for date in dates if is_qualified_plainly(date)] or [
        date for date in dates if set(date.name.words) & set(lexicon.ATTRIBUTE) <= {"day"}
    ]
    key, codes, is_tie = [order], order.codes, False

    def extend_key(column: ColumnProfile, values: Int64Array) -> None:
        nonlocal codes
        key.insert(-1, column)
        codes = np.unique_inverse(combine_codes(codes, values))[1]

    for store in stores:
        if _has_violations(codes, store.codes):
            is_tie |= is_contiguous(codes)  # as likely one order from several sellers
            extend_key(store, store.codes)
    is_session = order.name.match_entity(lexicon.SESSION)  # which may run past midnight
    if dates and not is_session and all(_has_violations(codes, encode_days(d)) for d in dates):
        days = encode_days(dates[0])
        daily = combine_codes(codes, days)
        # Numbers that restart each day are far fewer than the baskets. Otherwise lines are dated.
        if not is_contiguous(codes) or count_distinct(daily) < len(codes):
            restarts = _is_clustered(daily, days) or count_distinct(daily) > 3 * count_distinct(
                codes
            )
            is_tie |= is_contiguous(codes) or not restarts
            extend_key(dates[0], days)
    # A store of unknown name is a column of few values with which the key's rows become adjacent.
    if len(codes) >= 20 and not is_contiguous(codes):
        unnamed = (c for c in others[:64] if c.type in ("text", "integer", "date") and c not in key)
        for column in sorted(unnamed, key=lambda column: column.cardinality):
            if _is_clustered(combine_codes(codes, column.codes), column.codes):
                return [[*key[:-1], column, order]]
    return [key, [order]] if is_tie else [key]


def _has_violations(keys: Int64Array, values: Int64Array) -> bool:
    """Return whether more than 2% of the keys have several values."""
    keys, values = keys[values >= 0], values[values >= 0]
    return count_distinct(combine_codes(keys, values)) > 1.02 * count_distinct(keys)


def _is_clustered(combined: Int64Array, part: Int64Array) -> bool:
    """Return whether a compound key has adjacent rows, and is not just its ``part``."""
    has_groups = count_distinct(combined) < 0.85 * len(combined)
    return is_contiguous(combined) and has_groups and measure_dependency(part, combined) < 0
