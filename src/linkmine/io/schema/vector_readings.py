"""The readings of a table as vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linkmine.data.labels import LABEL_NAMES, is_missing_label
from linkmine.io.schema import lexicon
from linkmine.io.schema.constraints import UNDECIDED_KIND, find_pinned, list_free_columns
from linkmine.io.schema.names import is_id_name, match_endpoints
from linkmine.io.schema.profile import ColumnProfile, TableProfile
from linkmine.io.schema.schema import Evidence, Pins, Schema
from linkmine.io.table.numbers import is_number

ID_NAMES = ("id", "node", "index", "name", "key", "row", "item", "file", "filename", "unnamed")


def names_ids(name: str) -> bool:
    """Return whether a column is called something like ``id``, ``node`` or ``name``."""
    return is_id_name(name) or name.strip().lower().removesuffix(": 0") in ID_NAMES


def holds_lists(cells: list[Any]) -> bool:
    """Return whether cells are lists of numbers, or text such as ``[0.1, 2]``."""
    first = cells[0] if cells else None
    if isinstance(first, str) and first.startswith("[") and first.endswith("]"):
        first = first[1:-1].replace(",", " ").split()
    return isinstance(first, list) and bool(first) and is_number(first[0])


def list_vector_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    """Yield a reading for each plausible column of ids and of classes."""
    table = profile.table
    free = list_free_columns(profile, pins, "id", "labels", "ignore")
    has_labels = pins.get("labels") is not False
    labels = find_pinned(profile, pins, "labels") or _find_named_labels(profile, free) * has_labels
    free = [c for c in free if c not in labels and any(c.cells)]
    pinned = find_pinned(profile, pins, "id")
    is_decided = pinned or pins.get("id") is False
    for key, evidence in [(pinned, [])] if is_decided else _list_keys(profile, free):
        rest = [c for c in free if c not in key and not profile.is_index(c)]
        lists = [c for c in rest if holds_lists(c.probe)]
        numeric = [c for c in rest if c not in lists and _is_numeric(c)]
        words = [c for c in rest if c not in lists and c not in numeric]
        known = labels or [c for c in words if len(words) == 1 and not c.is_unique] * has_labels
        measures = lists or [c for c in numeric if not names_ids(table.columns[c.index])]
        for classes in [known] if known or not has_labels else _list_classes(profile, measures):
            values = [column for column in measures if column not in classes]
            has_other_columns = any(c not in values and c not in classes for c in rest)
            is_named = table.has_header and bool(key or classes)
            kind = _weigh_kind(profile, values, has_other_columns, is_named, bool(classes))
            roles = {"id": key, "labels": classes, "values": values}
            indices = {
                role: [column.index for column in role_columns]
                for role, role_columns in roles.items()
            }
            yield Schema("vectors", "lists" if lists else "columns", indices, evidence, kind)


def _is_numeric(column: ColumnProfile) -> bool:
    """Return whether most cells are numbers. The reader reports any other, so no column is lost."""
    if set(column.counts) <= {"True", "False"} or column.type in ("integer", "real"):
        return True
    filled_count = sum(n for cell, n in column.counts.items() if not is_missing_label(cell))
    return 2 * int(np.count_nonzero(~np.isnan(column.numbers))) >= filled_count


def _find_named_labels(profile: TableProfile, free: list[ColumnProfile]) -> list[ColumnProfile]:
    """Find the one such column. Beside ``x``, ``y`` is a coordinate; ``topic 1`` has siblings."""
    names = {profile.table.columns[column.index].strip().lower(): column for column in free}
    is_axis = "x" in names or ("y" in names and names["y"].type == "real")
    exact = [names[name] for name in LABEL_NAMES if name in names and (name != "y" or not is_axis)]
    partial = [column for column in free if column.name.mentions(lexicon.CLASS)]
    return exact[:1] or partial * (len(partial) == 1)


def _list_classes(profile: TableProfile, free: list[ColumnProfile]) -> list[list[ColumnProfile]]:
    """List the choices for classes: a first or last column of a few integers, or none.

    Beside three or more columns of measurements it holds classes if it groups the rows, or is a
    named last column after fractions. Otherwise it could be a dimension too.
    """
    if len(free) < 4 or len(profile.rows) < 20:
        return [[]]
    max_class_count = min(20, len(profile.rows) / 5)
    for column, others in (free[-1], free[:-1]), (free[0], free[1:]):
        name = column.name
        is_discrete = column.type == "integer" and 1 < column.cardinality <= max_class_count
        if not is_discrete or name.is_measure or name.match(lexicon.AMOUNT) or name.digits:
            continue
        if column is free[-1] and name.words and all(c.type == "real" for c in others):
            return [[column]]
        are_measurements = all(c.cardinality > max_class_count for c in others)
        if are_measurements and len(free) == len(profile.columns):
            return [[column]] if column.is_contiguous else [[column], []]
    return [[]]


def _list_keys(
    profile: TableProfile, free: list[ColumnProfile]
) -> list[tuple[list[ColumnProfile], list[Evidence]]]:
    unique = [
        column
        for column in free[:4] + free[4:][-4:]
        if column.is_unique and (column.type != "date" or column is free[0])
    ]
    for is_key, reason in (
        (lambda c: (profile.table.columns[c.index],) == profile.table.index_names, "is the index"),
        (
            lambda c: names_ids(profile.table.columns[c.index]) and not profile.is_index(c),
            "is named as ids",
        ),
        (lambda c: profile.is_index(c), "is an index"),
        (lambda c: not _is_numeric(c) and not holds_lists(c.probe), "holds distinct words"),
        (
            lambda c: c is free[0] and len(free) > 2 and c.is_row_counter and c.cardinality >= 8,
            "counts the rows",
        ),
    ):
        if keys := list(filter(is_key, unique)):
            return [(keys[:1], [Evidence(2, f"{keys[0].title} {reason}")])]
    # Distinct integers among measurements are ids or a dimension.
    integers = [column for column in free if column.type == "integer"]
    if len(integers) == 1 < len(free) - 1 and integers[0] in unique:
        (column,) = integers
        if column.cardinality >= 20 or column.levels.min() >= 1000:
            is_measure = column.name.is_measure or column.name.match(lexicon.AMOUNT + lexicon.COST)
            is_serial = np.ptp(column.levels) < 2 * column.cardinality or column.is_sorted
            is_code = column is free[0] and len(set(map(len, column.counts))) == 1
            score = (
                -2 if is_measure else 2 * bool(column.cardinality >= 20 and (is_serial or is_code))
            )
            return [
                ([column], [Evidence(score, f"{column.title} holds distinct integers")]),
                ([], []),
            ]
    return [([], [])]


def _weigh_kind(
    profile: TableProfile,
    values: list[ColumnProfile],
    has_other_columns: bool,
    is_named: bool,
    has_labels: bool,
) -> Evidence:
    if values and holds_lists(values[0].probe):
        return Evidence(8 if "." in values[0].probe[0] else 2, f"{values[0].title} holds vectors")
    is_square = len(values) == len(profile.rows) < 100
    if len(values) < 2 or is_square or any(column.filled_fraction < 0.9 for column in values):
        return Evidence(0, "")
    first, second = values[:2]
    is_real = "real" in (first.type, second.type)
    is_pair = bool(match_endpoints(first.name, second.name).match) and first.type == second.type
    if len(values) == 2 and first.type != second.type and has_labels:  # or an id, a name, a price
        return Evidence(UNDECIDED_KIND, "two columns hold numbers")
    if is_real and not has_other_columns:
        return Evidence(4.5 + 4 * is_pair, "the leading columns hold fractions")
    if len(values) > 4 and not has_other_columns:
        return Evidence(3.3 + 2 * has_labels, "all of many columns hold numbers")
    is_plausible = is_real or len(values) > (2 if is_named else 4)
    return Evidence(2 * is_plausible, "several columns hold numbers")
