"""The readings of a table as ratings or events."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from linkmine.io.schema import lexicon, row_lists
from linkmine.io.schema.constraints import (
    CONVENTION,
    MAX_PLAIN_COLUMNS,
    STRONG_DEPENDENCY,
    are_two_modes,
    find_pinned,
    find_time,
    is_count,
    is_qualified_plainly,
    list_free_columns,
    list_id_pairs,
    rank_pairs,
    sum_scores,
    weigh_as_item,
    weigh_item_in_group,
    weigh_name,
    weigh_undecided_kind,
)
from linkmine.io.schema.event_types import find_event_column, list_status_columns
from linkmine.io.schema.profile import (
    ColumnProfile,
    TableProfile,
    combine_codes,
    count_distinct,
    counts_within_groups,
    measure_overlap,
)
from linkmine.io.schema.schema import Evidence, Pins, Schema
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

INTERACTION_LAYOUTS = ("long", "lines", "wide", "baskets")
INTERACTION_ROLES = ("user", "item", "value", "time", "event")
_STARS = tuple(word for word in lexicon.RATING if word not in ("score", "note", "grade"))
_VALUES = lexicon.RATING + lexicon.AMOUNT + lexicon.VALUE


def list_interaction_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    """Yield the readings of each layout that the sample allows."""
    layout = pins.get("layout")
    pinned = [role for role in INTERACTION_ROLES if find_pinned(profile, pins, role)]
    if layout in ("lines", "wide") and pinned:
        raise InputError(
            f"{format_option(pinned[0])} goes only with {format_option('layout', 'long')}"
        )
    layouts = [layout or "long"] if layout or pinned else _list_layouts(profile)
    for name in layouts:
        if name == "long":
            for reading in _list_long_readings(profile, pins):
                # Among several layouts the user decides, so only the best columns are offered.
                yield reading if len(layouts) == 1 else replace(reading, evidence=[])
                if len(layouts) > 1:
                    break
            continue
        first, *rest = (column.index for column in profile.columns)
        is_two_mode = name == "lines" and not row_lists.keys_cover_members(profile)
        score = 5 * (name == "wide") + 4.4 * (is_two_mode and profile.columns[0].is_row_counter)
        kind = Evidence(score * (len(layouts) == 1), f"each row is a user, in layout {name}")
        yield Schema("ratings", name, {"key": [first], "items": rest}, [], kind)


def _list_layouts(profile: TableProfile) -> list[str]:
    table, columns = profile.table, profile.columns
    if len(columns) == 2 and (
        columns[1].type == "list" or columns[1].name.words[-1:] in (("items",), ("products",))
    ):
        return ["lines"]
    is_keyed_text = len(columns) == 2 and columns[0].is_unique and columns[1].type == "text"
    if is_keyed_text and (separator := row_lists.find_list_separator(columns[1])):
        return ["long", "lines"] if separator == "," else ["lines"]  # titles hold commas too
    plain = [
        c for c in columns[1:] if c.name.match(lexicon.ITEM + _VALUES) == 1 > len(c.name.digits)
    ]
    is_tuples = not (table.is_text or table.has_header) and len(columns) <= MAX_PLAIN_COLUMNS
    if is_tuples or len(plain) > len(columns) // 50 or not profile.rows or len(columns) < 2:
        return ["long"]
    if not table.has_header and row_lists.has_length_prefix(profile):
        return ["baskets"]
    rows = [row for row in profile.lists if row]
    if (
        not table.has_header
        and row_lists.is_ragged(profile)
        and columns[0].cardinality < columns[0].filled_count
    ):
        members = {cell for row in rows for cell in row[1:]}
        if not members.isdisjoint(columns[0].counts):  # so the first cells are items too
            return ["baskets"]
    if sum(bool(column.name.words) for column in columns) <= 2 and row_lists.are_keyed_lists(
        profile
    ):
        tails, lengths = {cell for row in rows for cell in row[2:]}, set(map(len, rows))
        if not any(map(str.isdigit, tails)):
            is_shared = not tails.isdisjoint(columns[1].counts)
            if len(lengths) > 1 and (is_shared or len(lengths) > 2):
                return ["lines"]
            if is_shared or len(lengths) > 1:
                return ["long", "lines"]
        elif row_lists.is_ragged(profile, 0.9):
            is_scale = len(tails) <= 11 and any(len(set(row[1:])) < len(row) - 1 for row in rows)
            return ["lines", "wide"] if is_scale else ["lines"]
        elif row_lists.has_fixed_length_lists(profile):
            return ["long", "lines"]
    return _list_grid_layouts(profile)


def _list_grid_layouts(profile: TableProfile) -> list[str]:
    table, (key, *cells) = profile.table, profile.columns
    text_count = sum(np.count_nonzero(np.isnan(column.numbers)) for column in cells)
    if len(cells) < 2 or text_count > len(profile.rows) // 4:  # a few are errors in a grid
        return ["long"]
    has_gaps = sum(column.filled_fraction < 1 for column in profile.columns) > 1
    is_keyed = table.has_header and key.is_unique
    if has_gaps and is_keyed:
        return ["wide"]
    if any(column.is_timestamp for column in cells) or any(
        column.name.match_entity(lexicon.USER) for column in cells
    ):
        return ["long"]
    is_small = all(not (np.abs(column.levels) > 10).any() for column in cells)
    if len(cells) >= MAX_PLAIN_COLUMNS and (is_small or not table.has_header):
        return ["long", "wide"] if table.has_header else ["long", "lines", "wide"]
    return ["long", "wide"] if has_gaps or (is_keyed and is_small) else ["long"]


def _list_long_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    free = list_free_columns(profile, pins, *INTERACTION_ROLES, "ignore")
    rules = {"user": partial(_weigh_as_user, profile), "item": partial(weigh_as_item, profile)}
    pairs = list_id_pairs(profile, pins, free, rules)
    default_order = [
        c for c in free if c.type not in ("date", "real") and not (c.is_timestamp and len(free) > 2)
    ]
    default_order = [column for column in default_order if not profile.is_index(column)]
    default_order = default_order if len(default_order) > 1 else free
    if not profile.has_names and len(default_order) > 2 and len(profile.rows) >= 50:
        default_order = _drop_false_ids(default_order)
    weigh = partial(_weigh_pair, profile, default_order=default_order)
    readings: list[Schema] = []
    # The window is wide, because a pair gains from leaving the column of values free.
    for user, item, evidence in rank_pairs(
        pairs, weigh, max_gain=2 if profile.has_names else 20, window=7
    ):
        indices = {
            role: [column.index for column in find_pinned(profile, pins, role) or [default]]
            for role, default in (("user", user), ("item", item))
        }
        others = [column for column in free if column not in (user, item)]
        reading = Schema("ratings", "long", indices, evidence)
        reading, others = _assign_times(reading, profile, pins, others, user, item)
        readings += _list_value_readings(reading, profile, pins, others, user, item)
    required = [role for role in ("value", "time", "event") if pins.get(role) is True]
    for role in required + ["time"] * ("time_format" in pins and pins.get("time") is not False):
        if not (readings := [reading for reading in readings if reading.indices[role]]):
            raise InputError(
                f"{profile.table.origin}: name the column of {role}s with {format_option(role)}"
            )
    yield from sorted(readings, key=lambda reading: -reading.score)


def _drop_false_ids(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Drop a row counter or a rating scale from the two leading columns, if ids follow it."""
    first, second = columns[:2]
    pair_count = count_distinct(combine_codes(first.codes, second.codes))
    for column in first, second:
        rest = [other for other in columns if other is not column]
        is_scale = pair_count < 0.95 * len(column.cells) and _is_rating_scale(column)
        are_ids = all(other.cardinality > 10 and not other.is_unique for other in rest[:2])
        if are_ids and (is_scale or column.is_row_counter):
            return rest
    return columns


def _weigh_as_user(profile: TableProfile, column: ColumnProfile) -> Iterator[Evidence]:
    title, name = column.title, column.name
    for concept, score in (lexicon.USER, 7), (lexicon.SESSION, 4.5), (lexicon.ORDER, 2.5):
        yield from weigh_name(column, concept, score)
    if name.match_entity(lexicon.USER):
        yield Evidence(1.2 * name.is_key, f"{title} is named as a key")
        yield Evidence(-1.2 * name.mentions(("email",)), f"{title} is an address rather than a key")
    elif column.probe and all("@" in cell[1:] for cell in column.probe):
        yield Evidence(4, f"{title} holds email addresses")
    elif name.match_entity(lexicon.ITEM + lexicon.STORE):
        yield Evidence(-3, f"{title} is named as another entity")
    has_sessions = any(other.name.match_entity(lexicon.SESSION) for other in profile.columns)
    if has_sessions and column.filled_fraction < 0.8:
        yield Evidence(-5, f"{title} is often missing, and there are sessions")
    if column.is_unique and len(profile.columns) > 2:
        yield Evidence(
            -2.5 * profile.confidence**4 - column.name.is_row_label, f"{title} is a row key"
        )
    if not name.match_entity(lexicon.USER) and is_count(column):
        yield Evidence(-2, f"{title} is distributed like a count")


def _weigh_pair(
    profile: TableProfile,
    user: ColumnProfile,
    item: ColumnProfile,
    default_order: list[ColumnProfile],
) -> Iterator[Evidence]:
    if not profile.has_names and [user, item] == default_order[:2]:
        is_plain = len(profile.columns) <= MAX_PLAIN_COLUMNS
        score = 20 if is_plain else CONVENTION + 2
        yield Evidence(score, "users and items are the first two columns")
        if not is_plain:
            yield from weigh_item_in_group(profile, user, item)
        return
    yield from weigh_item_in_group(profile, user, item)
    if (
        profile.measure_dependency(item, user) >= 10 * STRONG_DEPENDENCY
        and len(profile.columns) > 3
    ):
        yield Evidence(-4, f"{user.title} is an attribute of {item.title}")
    if user.index < item.index:
        yield Evidence(0.6, "users come before items")
    if user.is_contiguous:
        yield Evidence(1.1 * profile.confidence, f"the rows of each {user.title} are adjacent")


def _assign_times(
    reading: Schema,
    profile: TableProfile,
    pins: Pins,
    others: list[ColumnProfile],
    user: ColumnProfile,
    item: ColumnProfile,
) -> tuple[Schema, list[ColumnProfile]]:
    """Assign ``time``, ``clock`` and ``sequence``. Also return the columns that are left."""
    owners = [item] if user.name.match_entity(lexicon.SESSION + lexicon.ORDER) else [user, item]
    time, evidence = next(iter(find_pinned(profile, pins, "time")), None), list[Evidence]()
    if time is None and (found := find_time(profile, others, owners, "time_format" in pins)):
        time, evidence = found
    elif time is None and not profile.table.has_header:
        numeric = [column for column in others if column.type in ("integer", "real")]
        is_fourth = len(profile.columns) == len(numeric) + 2 == MAX_PLAIN_COLUMNS
        time = next((c for c in numeric if c.is_timestamp), numeric[-1] if is_fourth else None)
    others = [column for column in others if column is not time]
    if pins.get("time") is False:
        return reading.assign("time", []), others
    reading = reading.assign("time", [time.index] if time else [], *evidence)
    if time is not None and not any(":" in cell.removesuffix(" 00:00:00") for cell in time.probe):
        clocks = [
            c.index
            for c in others
            if c.type == "clock" and not c.name.mentions(("duration", "length"))
        ]
        reading = reading.assign(
            "clock", [c for c in clocks if abs(c - time.index) == 1 or len(clocks) == 1][:1]
        )
    steps = [c for c in others if c.name.match(lexicon.SEQUENCE) == 1 and c.has_numbers]
    return reading.assign("sequence", [column.index for column in steps[:1]]), others


def _list_value_readings(
    reading: Schema,
    profile: TableProfile,
    pins: Pins,
    others: list[ColumnProfile],
    user: ColumnProfile,
    item: ColumnProfile,
) -> Iterator[Schema]:
    event = next(iter(find_pinned(profile, pins, "event")), None)
    if event is None and pins.get("event") is not False:
        event = find_event_column(others)
    reading = reading.assign("status", list_status_columns(others))
    reading = reading.assign("event", [event.index] if event else [])
    pinned = find_pinned(profile, pins, "value")
    choices: list[tuple[ColumnProfile | None, list[Evidence]]] = [(next(iter(pinned), None), [])]
    if not pinned and pins.get("value") is not False:
        for column in others:
            evidence = list(_weigh_as_value(profile, column, user, item, event is not None))
            if column is not event and sum_scores(evidence) > 0:
                choices.append((column, evidence))
        if pins.get("value") or pins.get("explicit"):
            choices = choices[1:] or choices
    for value, evidence in choices:
        kind = _weigh_kind(profile, reading, user, item, value)
        indices = [] if value is None else [value.index]
        yield replace(reading.assign("value", indices, *evidence), kind_evidence=kind)


def _weigh_as_value(
    profile: TableProfile,
    column: ColumnProfile,
    user: ColumnProfile,
    item: ColumnProfile,
    has_events: bool,
) -> Iterator[Evidence]:
    title, name = column.title, column.name
    rating = name.match(lexicon.RATING) * (column.has_numbers or bool(name.match(_STARS)))
    is_pinned = profile.table.is_positional and column.type == "empty"
    if (
        name.is_key
        or not (column.has_numbers or rating or is_pinned)
        or column.type in ("date", "clock")
    ):
        return
    is_plain = is_qualified_plainly(column) and not name.mentions(lexicon.RATING)
    is_amount = is_plain and (name.match(lexicon.AMOUNT) or name.mentions(lexicon.QUANTITY))
    if rating and not name.mentions(lexicon.ATTRIBUTE):
        is_stars = bool(name.match(_STARS))
        yield Evidence(3 + 1.5 * rating * (1 + is_stars), f"{title} is named as a rating")
    elif is_amount and not (
        name.subject[-1:] in (("count",), ("counts",)) and name.mentions(("review",))
    ):
        score = 1.2 + 1.2 * name.mentions(lexicon.QUANTITY) + 1.1 * (len(name.subject) == 1)
        yield Evidence(score, f"{title} is named as an amount")
    elif name.match(lexicon.VALUE) == 1 or name.words == ("label",):
        is_verdict = column.cardinality == 2 and name.match(
            ("like", "liked", "recommend", "recommended")
        )
        yield Evidence(4.6 if is_verdict else 1.2, f"{title} is named as a value")
    elif (
        name.is_measure
        or name.match(lexicon.ROW + lexicon.SEQUENCE + lexicon.STORE + _VALUES)
        or (column.is_row_counter and (profile.table.has_header or column.index < user.index))
    ):
        return
    elif _holds_votes(column):
        yield Evidence(3, f"{title} holds votes")
    elif not profile.has_names and not has_events:
        is_third = profile.columns[:3] == [user, item, column]
        is_scale = column.index < 2 and len(profile.rows) >= 50 and _is_rating_scale(column)
        yield Evidence(3 if is_third or is_scale else 0.5, f"{title} is beside the users and items")
    elif (
        _is_rating_scale(column)
        and column.levels.max() in (5, 10)
        and not counts_within_groups(column, user)
    ):
        yield Evidence(1.5, f"{title} holds a rating scale")
    elif not any(
        c.name.match_entity(lexicon.USER + lexicon.ITEM + lexicon.ORDER) for c in (user, item)
    ):
        is_alone = len(profile.columns) <= MAX_PLAIN_COLUMNS and not has_events
        if is_alone and column.type != "empty" and name.words:
            yield Evidence(1.2, f"{title} is the only kind of number left")
    is_named = name.match(_VALUES) == 1
    is_conventional = not profile.has_names and np.abs(column.levels).max(initial=0) <= 100
    for owner in item, user:
        dependency = profile.measure_dependency(owner, column)
        has_halves = bool((2 * column.levels % 1 == 0).all())
        is_tentative = (name.match(_VALUES) and not is_named) or (rating and not has_halves)
        if (
            dependency >= (1 if is_tentative else STRONG_DEPENDENCY)
            and not profile.table.is_positional
        ):
            is_doubtful = is_conventional and dependency >= 10 * STRONG_DEPENDENCY
            is_level = has_halves and (is_named or is_conventional)
            score = (-3.7 if rating else -2.5 * is_doubtful) if is_level else -9
            yield Evidence(score, f"{title} is constant for each {owner.title}")
            return


def _holds_votes(column: ColumnProfile) -> bool:
    return column.type == "integer" and {-1, 1} <= set(column.levels) <= {-1, 0, 1}


def _is_rating_scale(column: ColumnProfile) -> bool:
    """Return whether values are whole or half stars up to 5 or 10, and are not mostly 1."""
    levels = column.levels
    is_scale = column.cardinality > 2 and bool(np.isin(levels, np.arange(1, 21) / 2).all())
    return is_scale and bool(4 <= levels.max() <= 2.5 * np.median(column.numbers))


def _is_history(user: ColumnProfile, time: ColumnProfile) -> bool:
    """Tell the events of users from the lines of orders, which share their time."""
    pair_count = count_distinct(combine_codes(user.codes, time.codes))
    return len(user.codes) >= 50 and pair_count > 0.7 * len(user.codes) > user.cardinality


def _weigh_kind(
    profile: TableProfile,
    reading: Schema,
    user: ColumnProfile,
    item: ColumnProfile,
    value: ColumnProfile | None,
) -> Evidence:
    has_user = bool(user.name.match_entity(lexicon.USER + lexicon.SESSION))
    has_item = bool(item.name.match_entity(lexicon.ITEM))
    has_stars = value is not None and bool(value.name.match(_STARS))
    if has_user and has_item:
        is_log = reading.indices["event"] and any(
            c.name.match_entity(lexicon.ORDER) and c.filled_fraction < 0.9 for c in profile.columns
        )
        score = 6.5 + 1.5 * bool(has_stars or is_log)
        return Evidence(score, f"{user.title} and {item.title} are named as users and items")
    is_two_mode, time = are_two_modes(user, item), reading.get_index("time")
    is_scale = (
        value is not None and _is_rating_scale(value) and not counts_within_groups(value, user)
    )
    shares_names = item.type == "text" and measure_overlap(user, item) > 0.05
    has_votes = value is not None and _holds_votes(value)
    if has_user and (has_stars or is_scale or has_votes) and not (user.is_unique or shares_names):
        return Evidence(5.2, f"{user.title} is named as users, and a column holds ratings")
    if has_stars or reading.indices["event"]:
        return Evidence(4.2, "a column holds ratings or event types")
    if value is not None and is_scale:
        if profile.has_names and len(profile.rows) >= 50 and not measure_overlap(user, item) > 0.5:
            return Evidence(4.9, f"{value.title} holds a rating scale")
        has_halves = len(profile.rows) >= 100 and value.cardinality > 5 and value.levels.max() <= 5
        is_conventional = is_two_mode and len(profile.rows) >= 20 and value.levels.max() in (5, 10)
        if time is not None or has_halves or is_conventional:
            return Evidence(4.2, f"{value.title} holds a rating scale")
    is_timed = time is not None and is_two_mode and not item.name.is_measure
    if is_timed and _is_history(user, profile.all_columns[time or 0]):
        return Evidence(3.1, f"each {user.title} has a timed history")
    is_wide = len(profile.columns) > MAX_PLAIN_COLUMNS
    has_repeats = len(profile.rows) >= 20 and not user.is_unique
    if has_user and has_repeats and not (is_wide or measure_overlap(user, item)):
        return Evidence(2.2, f"{user.title} is named as users, and {item.title} holds none")
    if is_wide and (has_user or has_item) and not user.is_unique:
        return Evidence(3, "users repeat")
    return weigh_undecided_kind(profile, user, item)
