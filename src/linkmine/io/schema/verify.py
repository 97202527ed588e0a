"""Checks on all rows of what the first rows suggested about the header."""

import re

import numpy as np
import polars as pl

from linkmine.io.schema.names import is_familiar, match_endpoints, parse_name
from linkmine.io.schema.schema import AmbiguousSchemaError
from linkmine.io.table.table import Table
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.messages import format_option, format_values

_WORDS = re.compile(r"[^\W\d_][^\W\d]+(?:[ .-][^\W\d]+)*[ _]?[12]?")
_MIN_ROWS = 4


def check_first_row_is_data(
    table: Table, ids: pl.Series, *columns: IndexArray, are_shared: bool
) -> None:
    """Raise if a headerless table starts with words that no other row has, where that is rare.

    ``columns`` hold codes of text ids, which are of one set if ``are_shared``.
    """
    if (
        table.has_header
        or not table.is_text
        or ids.dtype != pl.String
        or len(columns[0]) < _MIN_ROWS
    ):
        return
    first = [str(cell) for cell in table.sample[0] if cell]
    if not all(map(_WORDS.fullmatch, first)):
        return
    # The first row's ids have the first codes, so one comparison shows whether they recur.
    if any(codes[1:].min() < 1 + are_shared for codes in columns):
        return
    shared = np.bincount(np.concatenate(columns)) if are_shared else None
    counts = [(np.bincount(codes) if shared is None else shared)[codes] for codes in columns]
    if np.count_nonzero(np.max(counts, axis=0) == 1) <= 1 + len(columns[0]) // 4:
        raise _build_error(table, first)


def check_header_is_no_edge(table: Table) -> None:
    """Raise if a header's words could be nodes: unrelated nouns, above words that link alike."""
    if not (table.has_header and table.is_text) or len(table.columns) != 2:
        return
    rows = [[str(cell) for cell in row[:2]] for row in table.sample if len(row) > 1]
    cells = [cell for row in rows for cell in row]
    is_one_mode = not {row[0] for row in rows}.isdisjoint(row[1] for row in rows)
    names = [parse_name(name) for name in table.columns]
    are_plain_words = all(word.isalpha() and word.islower() for word in [*table.columns, *cells])
    if (
        is_one_mode
        and are_plain_words
        and not match_endpoints(*names).match
        and any(is_familiar(c) and len(c) > 3 for c in cells)
    ):
        raise _build_error(table, table.columns)


def _build_error(table: Table, cells: list[str]) -> AmbiguousSchemaError:
    return AmbiguousSchemaError(
        f"{table.origin}: the first row ({format_values(cells)}) could be a header or an edge. "
        f"Choose with {format_option('header', True)} or {format_option('header', False)}"
    )
