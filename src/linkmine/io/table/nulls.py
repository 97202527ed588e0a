"""Distinguishing null markers from ids with the same text."""

import numpy as np
import polars as pl

from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.mapping import ids_from_text
from linkmine.data.labels import is_code_like
from linkmine.io.table.table import Table
from linkmine.runtime.arrays import BoolArray, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

_NEVER_IDS = ("", "NULL", "\\N", "#N/A", "N/A", "n/a", "<NA>", "(null)", "(not set)")
NULL_MARKERS = (*_NEVER_IDS[1:], "NA", "NaN", "nan", "null", "None", "NaT", "?", "-")
"""What exports write for a missing value."""


def list_null_markers(table: Table) -> list[str]:
    """Return the cells that mean a missing number in ``table``."""
    return list(NULL_MARKERS if table.null_markers is None else table.null_markers)


def list_certain_null_markers(table: Table) -> list[str]:
    """Return the cells that mean a missing value in any column of ``table``, even one of codes."""
    if table.null_markers is not None:
        return list(table.null_markers)
    return [] if table.is_positional else list(_NEVER_IDS[1:])


def allows_empty_cells(table: Table, column: int) -> bool:
    """Return whether empty cells in ``column`` are nulls. A single one is more likely damage."""
    if table.null_markers is not None and "" in table.null_markers:
        return True
    if table.is_positional or not table.has_header:
        return False
    rows = table.sample_rows()
    return sum(column < len(row) and row[column] in ("", None) for row in rows) > 1


def find_null_ids(table: Table, ids: pl.Series, *code_columns: IndexArray) -> BoolArray | None:
    """Return a mask of the ``ids`` that mean a missing value, or None if there are none.

    ``NA`` and its like are null among numbered ids, and ids among codes of their own form.
    """
    if ids.dtype != pl.String:
        return None
    is_marker = ids.is_in(["", *list_null_markers(table)]).to_numpy()
    if not is_marker.any():
        return None
    if table.null_markers is not None:
        return is_marker
    others, is_null = ids.filter(~is_marker), is_marker.copy()
    are_numbered = len(others) > 0 and (
        others.str.contains(r"^(0|-?[1-9]\d*)(\.0)?$").all()
        or (len(others) >= 10 and others.str.contains(r"\d").all())
    )
    for code in np.flatnonzero(is_marker).tolist():
        marker = ids[code]
        if marker == "" or (not table.is_positional and (marker in _NEVER_IDS or are_numbered)):
            continue
        is_null[code] = False
        is_frequent = any(np.count_nonzero(codes == code) > 1 for codes in code_columns)
        if is_frequent and not table.is_positional and not is_code_like(marker, others):
            raise InputError(
                f"{table.origin}: {format_value(marker)} could be an id or a missing value. Pass "
                f"{format_option('nulls', marker)} to skip it, or nulls='' (--nulls '') to keep it"
            )
        table.notes.append(f"{format_value(marker)} was read as an id.")
    return is_null if is_null.any() else None


def retype_ids(
    table: Table, column: int, ids: pl.Series, is_null: BoolArray
) -> tuple[pl.Series, IndexArray]:
    """Return ``ids`` without the nulls, as integers if only nulls made them text, and new codes."""
    kept = ids.filter(~is_null)
    if table.is_text or not any(isinstance(cell, str) for cell in table.sample_column(column)):
        kept = ids_from_text(kept)
    codes = np.zeros(len(ids), np.uint32)
    kept, (codes[~is_null],) = encode_ids(kept)
    return kept, codes
