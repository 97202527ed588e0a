"""Evidence that rows are lists of any length, rather than records with fixed columns."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from linkmine.io.schema.profile import ColumnProfile, TableProfile
from linkmine.io.table.numbers import is_number, is_numeral
from linkmine.io.table.times import looks_like_dates, looks_like_times


def is_ragged(profile: TableProfile, max_mode_fraction: float = 0.75) -> bool:
    """Return whether rows vary in length by more than a few damaged records would."""
    lengths = Counter(map(len, profile.lists))
    return len(lengths) > 2 and max(lengths.values()) <= max_mode_fraction * len(profile.lists)


def has_length_prefix(profile: TableProfile) -> bool:
    """Return whether each row starts with the number of cells that follow."""
    rows = profile.lists
    is_counted = all(row[:1] == [str(len(row) - 1)] for row in rows)
    return is_counted and len(rows) > 2 and len(set(map(len, rows))) > 1


def are_keyed_lists(profile: TableProfile) -> bool:
    """Return whether each row could be a distinct key, then ids: no gaps, fractions or times."""
    rows = [row for row in profile.lists if row]
    tails = {cell for row in rows for cell in row[2:]}
    if not tails or len({row[0] for row in rows}) < len(rows):
        return False
    if any(not cell.isdigit() and is_number(cell) for cell in tails):
        return False
    filled = (
        "".join("x" if cell not in ("", None) else " " for cell in r) for r in profile.rows[:100]
    )
    last_cells: list[object] = [row[-1] for row in rows[:100] if len(row) > 2]
    has_times = looks_like_times(last_cells) and len(set(last_cells)) > 1
    return not (
        any(" " in row.strip() for row in filled) or has_times or looks_like_dates(last_cells)
    )


def has_fixed_length_lists(profile: TableProfile) -> bool:
    """Return whether keys count up, each beside the same number of ids that range alike."""
    if len(profile.rows) < 20 or len(set(map(len, profile.lists))) > 1 or len(profile.columns) < 3:
        return False
    key, first, second = profile.columns[:3]
    if not (key.is_row_counter and first.type == second.type == "integer"):
        return False
    is_varied = second.cardinality > max(11, min(len(profile.rows), 100) / 3)
    return is_varied and bool(
        first.levels.max() / 2 <= second.levels.max() <= 2 * first.levels.max()
    )


def keys_cover_members(profile: TableProfile) -> bool:
    """Return whether the keys and the members of keyed lists are drawn from one set of ids."""
    rows = [row for row in profile.lists if row]
    keys, members = {row[0] for row in rows}, {cell for row in rows for cell in row[1:]}
    if not all(map(is_numeral, keys | members)):
        return bool(keys & members)
    last_key, last_member = (max(map(int, ids), default=0) for ids in (keys, members))
    return abs(last_key - last_member) <= 0.1 * last_key + 2


def are_ascending_integers(profile: TableProfile) -> bool:
    """Return whether each row is a sorted set of integers, as in FIMI files."""
    return all(
        all(map(is_numeral, row)) and all(int(a) < int(b) for a, b in pairwise(row))
        for row in profile.lists[:100]
    )


def find_list_separator(column: ColumnProfile) -> str | None:
    """Return the delimiter of cells that hold several items, such as ``milk, bread``."""
    cells = [cell for cell in column.cells[:200] if cell]
    if column.type == "list" or not cells:
        return None
    if all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells):
        return ","
    is_plural = column.name.words[-1:] in (("items",), ("products",))
    are_numbers = all(is_numeral(part) for cell in cells for part in cell.split())
    for separator in ",;|" + " " * (is_plural or are_numbers):
        parts = [part.strip() for cell in cells for part in cell.split(separator)]
        recur = len(set(parts)) <= (0.6 * len(parts) if separator == " " else len(parts) - 1)
        if np.mean([separator in cell for cell in cells]) > 1 / 3 and recur:
            return separator
    return None


def has_row_labels(profile: TableProfile) -> bool:
    """Return whether rows start with labels such as ``T1``, of a pattern that no other cell has."""
    first = profile.columns[0]
    others = {re.sub(r"\d+", "0", cell) for row in profile.lists[:100] for cell in row[1:]}
    return first.is_unique and first.cardinality > 2 and first.shape not in {"", *others}
