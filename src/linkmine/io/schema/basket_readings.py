"""The readings of a table as baskets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from linkmine.io.schema import lexicon, row_lists
from linkmine.io.schema.constraints import (
    STRONG_DEPENDENCY,
    find_pinned,
    is_count,
    is_qualified_plainly,
    list_free_columns,
    list_id_pairs,
    rank_pairs,
    weigh_as_item,
    weigh_item_in_group,
    weigh_name,
    weigh_undecided_kind,
)
from linkmine.io.schema.event_types import find_event_column, list_status_columns
from linkmine.io.schema.names import is_id_name
from linkmine.io.schema.order_keys import encode_days, list_order_keys
from linkmine.io.schema.profile import (
    ColumnProfile,
    TableProfile,
    combine_codes,
    count_distinct,
    counts_within_groups,
    measure_dependency,
    measure_overlap,
    permute_codes,
)
from linkmine.io.schema.schema import Evidence, Pins, Schema
from linkmine.io.table.numbers import ABSENT, PRESENT
from linkmine.runtime.errors import InputError

BASKET_LAYOUTS = ("long", "lines", "onehot", "attributes")
_ROW_PER_BASKET = 1.5  # the score that a long reading has to beat
_OWNERS = lexicon.USER + lexicon.ORDER + lexicon.SESSION


def list_basket_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    """Yield the readings with a basket in each row, and those with an item in each row."""
    free = list_free_columns(profile, pins, "order", "item", "ignore")
    free = [column for column in free if not profile.is_index(column)]
    keys = find_pinned(profile, pins, "order")
    layout = pins.get("layout")
    lists = [c for c in find_pinned(profile, pins, "item") or free if c.type == "list"]
    if lists and layout in (None, "lines"):
        column = max(lists, key=lambda column: column.name.match(lexicon.ITEM))
        yield _build_reading("lines", [column], Evidence(7, f"{column.title} holds lists"))
        return
    layouts = [layout or "long"] if layout or pins.get("item") is not None else None
    layouts = layouts or _list_layouts(profile, keys, free)
    for name in layouts:
        if name != "long":
            yield _build_row_reading(profile, name, keys, free)
        elif "lines" in layouts:  # both fit, so the user decides
            best = max(_list_long_readings(profile, pins, free), key=lambda reading: reading.score)
            yield replace(
                best, evidence=[Evidence(_ROW_PER_BASKET, "each row can be a line of an order")]
            )
        else:
            yield from _list_long_readings(profile, pins, free)


def _build_reading(layout: str, items: list[ColumnProfile], kind_evidence: Evidence) -> Schema:
    indices = {"items": [column.index for column in items]}
    evidence = [Evidence(_ROW_PER_BASKET, "each row can be a basket")]
    return Schema("baskets", layout, indices, evidence, kind_evidence)


def _list_layouts(
    profile: TableProfile, keys: list[ColumnProfile], free: list[ColumnProfile]
) -> list[str]:
    if profile.table.has_header:
        is_item = [bool(column.name.match_entity(lexicon.ITEM)) for column in free]
        is_long = sum(is_item) == 1 and len(free) <= 3 and any(c.name.match(_OWNERS) for c in free)
        flags = _list_item_columns(profile, "onehot", keys, free)
        if len(flags) > 1 and not is_long and _is_one_hot(flags, allow_counts=not any(is_item)):
            return ["onehot"]
        if _find_slots(profile, free) or len(keys + free) < 2:
            return ["lines"]
        is_order_export = any(c.name.match_entity(lexicon.ORDER) and c.is_contiguous for c in free)
        lacks_items = is_order_export and any(column.type == "empty" for column in free)
        return ["long"] if len(keys + free) == 2 or keys or lacks_items else ["long", "attributes"]
    lengths = set(map(len, profile.lists))
    if keys and len(free) == 1:
        return ["long"]
    if len(lengths) != 1 or len(free) < 2:
        return ["lines"]
    first, is_pair = free[0], len(free) == 2
    if not is_pair:
        if _is_one_hot(free, allow_counts=False):
            return ["onehot"]
        has_repeats = np.mean([len(set(row)) < len(row) for row in profile.lists]) > 0.5
        is_group = first.type != "real" and 20 < first.cardinality < 0.7 * len(first.cells)
        if has_repeats or any(column.type in ("real", "date") for column in free):
            return ["attributes", "long"] if first.is_contiguous or is_group else ["attributes"]
        if row_lists.are_ascending_integers(profile):
            return ["lines"]
    is_shared = first.type != "integer" and measure_overlap(first, free[1]) > 0
    is_numbered = all(any(map(str.isdigit, cell)) for cell in first.probe)
    if is_pair and is_numbered and not is_shared:
        return ["long"]
    if first.is_contiguous and not is_shared and (is_pair or (is_numbered and len(free) <= 6)):
        return ["lines", "long"]
    return ["lines"]


def _build_row_reading(
    profile: TableProfile, layout: str, keys: list[ColumnProfile], free: list[ColumnProfile]
) -> Schema:
    items = _list_item_columns(profile, layout, keys, free)
    if not items:
        raise InputError(f"{profile.table.origin}: no column is left to hold items")
    has_header, settings, extra = profile.table.has_header, dict[str, str | None](), []
    if layout == "onehot":
        is_square = len(items) == len(profile.rows)
        has_classes = any(column.name.words in (("label",), ("class",)) for column in items)
        kind = Evidence(
            6.2 * (len(items) > 2 and not is_square and not has_classes),
            "the cells are flags or counts",
        )
    elif layout == "attributes":
        are_categories = len(profile.rows) >= 20 and sum(c.cardinality for c in items) <= 20
        is_keyed = free[0] not in items and free[0].name.is_key
        kind = Evidence(
            2.6 if len(free) > 4 or are_categories or is_keyed else 1, "the columns are attributes"
        )
        if is_keyed and free[0].type == "text":
            extra = [Evidence(1.5, f"{free[0].title} names each row")]
    else:
        if len(profile.table.columns) == 1 or (len(items) == 1 and (has_header or keys)):
            settings["list_separator"] = row_lists.find_list_separator(items[0])
        if has_header and any(row.count("NA") > 1 for row in profile.lists):
            settings["padding"] = "NA"
        lengths = set(map(len, profile.lists))
        is_named = bool(settings.get("list_separator")) or items[0].name.mentions(lexicon.ITEM)
        is_listed = len(lengths) > 2 or min(lengths, default=0) > 4
        is_sorted = is_listed and (
            row_lists.are_ascending_integers(profile) or row_lists.has_length_prefix(profile)
        )
        if len(lengths) == 1 and not has_header and not _have_common_values(items):
            is_listed = is_sorted
        kind = Evidence(7 if is_named else 2.9 * is_listed + 1.3 * is_sorted, "the rows are lists")
    reading = replace(_build_reading(layout, items, kind), settings=settings)
    return reading.assign("key", [c.index for c in keys or free if c not in items], *extra)


def _have_common_values(columns: list[ColumnProfile]) -> bool:
    """Tell positions in a list, which share their values, from the fields of a record."""
    overlaps = [measure_overlap(*pair) > 0 for pair in pairwise(columns[:16])]
    return 2 * sum(overlaps) >= len(overlaps)


def _list_item_columns(
    profile: TableProfile, layout: str, keys: list[ColumnProfile], free: list[ColumnProfile]
) -> list[ColumnProfile]:
    """Leave out the columns that only describe a basket."""
    if layout == "lines" and (slots := _find_slots(profile, free)):
        return slots
    if not keys and len(free) > 1 and _is_row_key(profile, free[0], layout):
        free = free[1:]
    if layout != "onehot":
        return free
    described = lexicon.TIME + _OWNERS + ("year", "month", "day")
    return [c for c in free if not c.name.mentions(described) or _is_one_hot([c], False)]


def _is_row_key(profile: TableProfile, column: ColumnProfile, layout: str) -> bool:
    if layout == "lines" and row_lists.has_length_prefix(profile):
        return True
    if not column.is_unique or column.type == "real":
        return False
    if profile.table.has_header and is_id_name(profile.table.columns[column.index]):
        return True
    if layout == "onehot":
        return column.type == "text" and not _is_one_hot([column], allow_counts=False)
    is_code = layout == "lines" or column.type == "text" or column.is_row_counter
    return is_code and row_lists.has_row_labels(profile)


def _is_one_hot(columns: list[ColumnProfile], allow_counts: bool) -> bool:
    flags = {*PRESENT, *ABSENT}
    # A rare other cell is an error for the reader to report, and makes no other layout.
    others = (sum(n for cell, n in c.counts.items() if cell.lower() not in flags) for c in columns)
    if all(other_count <= len(columns[0].cells) // 50 for other_count in others):
        return True
    if not allow_counts or len(columns) < 3 or not all((c.levels >= 0).all() for c in columns):
        return False
    positive_count = sum(np.count_nonzero(column.numbers) for column in columns)
    return bool(positive_count <= len(columns) * len(columns[0].cells) / 2)


def _find_slots(profile: TableProfile, free: list[ColumnProfile]) -> list[ColumnProfile]:
    """Find columns that only position items: ``Item 1``, ``Item 2``, or ``Items`` and beyond."""
    table = profile.table
    if not table.has_header or not free:
        return []
    if unnamed := [column for column in free if not table.columns[column.index]]:
        return [column for column in free if column.index >= unnamed[0].index - 1]
    overlong_count = sum(any(row[len(table.columns) :]) for row in table.sample)
    if overlong_count > len(table.sample) / 5 and profile.columns[0].is_unique:
        return free[-1:]
    numbered: dict[tuple[str, ...], list[ColumnProfile]] = {}
    for column in free:
        if table.columns[column.index][-1:].isdigit():
            numbered.setdefault(column.name.words, []).append(column)
    slots = max(numbered.values(), key=len, default=[])
    rows = [
        [c.cells[row] for c in slots if c.codes[row] >= 0]
        for row in range(min(len(profile.rows), 100))
    ]
    if len(slots) < 2 or np.mean([len(set(row)) < len(row) for row in rows]) > 0.2:
        return []  # answers to questions repeat within a row, and items do not
    values = [value for column in slots for value in column.counts]
    is_shared = len(free) - len(slots) <= 1 and len(set(values)) < len(values)
    return slots if is_shared or slots[0].name.mentions(lexicon.ITEM) else []


def _list_long_readings(
    profile: TableProfile, pins: Pins, free: list[ColumnProfile]
) -> Iterator[Schema]:
    rules = {
        "order": partial(_weigh_as_order, profile),
        "item": partial(_weigh_as_product, profile),
    }
    pairs = list_id_pairs(profile, pins, free, rules)
    pinned_keys = find_pinned(profile, pins, "order")
    for order, item, evidence in rank_pairs(
        pairs, partial(_weigh_pair, profile), max_gain=8.5, window=1
    ):
        others = [column for column in free if column not in (order, item)]
        separator = (
            row_lists.find_list_separator(item)
            if order.is_unique and len(pinned_keys) < 2
            else None
        )
        reading = Schema(
            "baskets",
            "long",
            {"item": [item.index], "quantity": _find_quantity(profile, item, others)},
            evidence,
            _weigh_kind(profile, order, item, others, separator),
            {"list_separator": separator},
        )
        if (event := find_event_column(others, require_known=True)) is not None:
            reading = reading.assign("event", [event.index])
        reading = reading.assign("status", list_status_columns(others))
        for keys in [pinned_keys] if pinned_keys else list_order_keys(order, others):
            yield reading.assign("order", [column.index for column in keys])


def _weigh_as_order(profile: TableProfile, column: ColumnProfile) -> Iterator[Evidence]:
    title = column.title
    for concept, score in (lexicon.ORDER, 5), (lexicon.SESSION, 3.5), (lexicon.USER, 1.5):
        yield from weigh_name(column, concept, score)
    if len(profile.columns) == 2:  # people are the items of a gathering
        yield from weigh_name(column, ("event", "meeting"), 3.5)
    if column.shape == "#0":
        yield Evidence(3, f"{title} holds numbers such as #1001")
    if column.name.match_entity(lexicon.ITEM + lexicon.STORE):
        yield Evidence(-3, f"{title} is named as another entity")
    if column.is_unique:
        yield Evidence(-4 * profile.confidence**2, f"{title} never repeats")
    elif column.is_contiguous:
        yield Evidence(2.5 * profile.confidence, f"the rows of each {title} are adjacent")
    if column.filled_fraction < 0.95:
        yield Evidence(-3, f"{title} has missing values")
    if len(profile.rows) > 20 and _has_line_numbers(column, profile.columns[:32]):
        yield Evidence(5, f"another column numbers the lines of each {title}")
    dates = (other for other in profile.columns[:64] if other.type == "date")
    if any(measure_dependency(column.codes, encode_days(d)) >= STRONG_DEPENDENCY for d in dates):
        yield Evidence(1.5, f"each {title} has one date")
    if not column.name.match_entity(lexicon.ORDER) and any(
        other.is_contiguous
        and other.type in ("integer", "text")
        and other.cardinality > 1.1 * column.cardinality
        and profile.measure_dependency(other, column) >= STRONG_DEPENDENCY
        for other in profile.columns[:64]
    ):
        yield Evidence(-2, f"{title} is an attribute of a finer grouping")


def _has_line_numbers(order: ColumnProfile, others: list[ColumnProfile]) -> bool:
    return order.type in ("integer", "text") and any(
        counts_within_groups(column, order) or _completes_key(column, order) for column in others
    )


def _completes_key(column: ColumnProfile, order: ColumnProfile) -> bool:
    """Tell line numbers in a sample of shuffled rows, where only chance would repeat them."""
    if order.is_contiguous or not is_count(column):
        return False
    row_count = len(order.codes)
    return count_distinct(combine_codes(order.codes, column.codes)) == row_count and (
        count_distinct(combine_codes(order.codes, permute_codes(column.codes))) < row_count - 20
    )


def _weigh_as_product(profile: TableProfile, column: ColumnProfile) -> Iterator[Evidence]:
    yield from weigh_as_item(profile, column)
    if column.name.match(("sku", "upc", "ean", "barcode")):
        yield Evidence(-2.1, f"{column.title} holds codes, and a rule reads better with titles")
    if column.type == "text":
        yield Evidence(0.05, f"{column.title} holds text")


def _weigh_pair(
    profile: TableProfile, order: ColumnProfile, item: ColumnProfile
) -> Iterator[Evidence]:
    yield from weigh_item_in_group(profile, order, item)
    if len(profile.columns) == 2 and order.index < item.index:
        yield Evidence(1.5, "the order is the first of two columns")
    if order.is_unique and item.type == "text" and row_lists.find_list_separator(item):
        yield Evidence(6, f"{item.title} holds lists")
    elif len(profile.rows) >= 100 and (order.is_unique or item.is_unique):
        yield Evidence(-3.5, "each row has its own order or item, as in a table of attributes")
    repeat_count = len(profile.rows) - order.cardinality
    duplicate_count = len(profile.rows) - count_distinct(combine_codes(order.codes, item.codes))
    if duplicate_count > 0.3 * repeat_count and len(profile.columns) > 2:
        yield Evidence(-3 * profile.confidence, f"{item.title} often repeats in an {order.title}")
    elif repeat_count and not item.is_unique:
        expected_count = len(profile.rows) - count_distinct(
            combine_codes(order.codes, permute_codes(item.codes))
        )
        is_coincidental = duplicate_count > expected_count / 2 > 1 and not order.is_contiguous
        if not is_coincidental:
            yield Evidence(
                profile.confidence, f"{item.title} recurs, but not within one {order.title}"
            )


def _weigh_kind(
    profile: TableProfile,
    order: ColumnProfile,
    item: ColumnProfile,
    others: list[ColumnProfile],
    separator: str | None,
) -> Evidence:
    if separator or order.name.match_entity(lexicon.ORDER) or order.shape == "#0":
        return Evidence(7, f"{order.title} is named as an order, or has a list of items")
    if order.is_unique and not others and len(profile.rows) >= 20 >= 2 * item.cardinality:
        return Evidence(2.6 * (item.type == "text"), f"{item.title} is a category of each row")
    if order.is_contiguous and not order.name.match_entity(lexicon.USER + lexicon.SESSION):
        dates = (encode_days(column) for column in others if column.type == "date")
        if any(measure_dependency(order.codes, days) >= STRONG_DEPENDENCY for days in dates) or (
            len(profile.rows) > 20 and _has_line_numbers(order, others[:16])
        ):
            return Evidence(4.6, f"each {order.title} has one date or numbered lines")
    is_two_mode = len(profile.rows) >= 20 and not (order.is_unique or measure_overlap(order, item))
    if is_two_mode and not order.name.match_entity(lexicon.USER + lexicon.SESSION):
        prices = (c for c in others[:16] if c.type == "real" and _are_cents(c))
        if any(profile.measure_dependency(item, c) >= 10 * STRONG_DEPENDENCY for c in prices):
            return Evidence(4.6, f"each {item.title} has one price")
        if item.name.match_entity(lexicon.ITEM) and len(others) <= 2:
            return Evidence(2.2, f"{item.title} is named as items")
    if len(others) > 2:
        return Evidence(1.9 + 0.9 * order.is_contiguous, "the table groups items")
    return weigh_undecided_kind(profile, order, item)


def _are_cents(column: ColumnProfile) -> bool:
    """Tell prices, which have few decimals, from coordinates and other measurements."""
    return bool(np.allclose(column.levels, column.levels.round(4), rtol=0, atol=1e-9))


def _find_quantity(
    profile: TableProfile, item: ColumnProfile, others: list[ColumnProfile]
) -> list[int]:
    """Find the column whose sign tells a purchase from a return."""
    numeric = [column for column in others if column.numeric_fraction > 0.5]
    named = [c for c in numeric if c.name.mentions(lexicon.QUANTITY) and is_qualified_plainly(c)]
    signed = [
        column
        for column in numeric
        if 0 < np.mean(column.numbers < 0) < 0.4
        and (
            column.name.match((*lexicon.PRICE, "amount", "count"))
            or (is_count(column) and not column.name.is_measure)
        )
    ]
    named = [c for c in named if profile.measure_dependency(item, c) < 0 or c.levels.min() != 0]
    return [column.index for column in sorted(named, key=lambda c: len(c.name.subject)) + signed][
        :1
    ]
