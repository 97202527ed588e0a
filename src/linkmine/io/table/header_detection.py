"""Detection of title rows and the header in the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from operator import not_

import numpy as np

from linkmine.data.ids.string_views import StringViews
from linkmine.io.csv.dialect import Row
from linkmine.io.schema.names import FULL_MATCH, is_familiar, match_endpoints, parse_name
from linkmine.io.table.numbers import ABSENT, PRESENT, is_number, is_numeral, resembles_number
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Batch, make_names_unique
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, pluralize

_MAX_TITLE_ROWS = 20
_MAX_COLUMN_COUNT = 1_000_000


class NoRowsError(InputError):
    """A table has a header but no data rows."""


@dataclass(frozen=True)
class Layout:
    """The first rows of a table, classified as titles, header and data."""

    titles: list[Row]
    header: Row | None
    data: list[Row]

    @cached_property
    def width(self) -> int:
        """The number of columns: the header's width, or else the modal width of the rows."""
        if self.header is not None:
            modal_width = _compute_mode([row.trimmed_width for row in self.data])
            return max(self.header.trimmed_width, modal_width)
        return _compute_mode([len(row.cells) for row in self.data])

    def get_column_names(self) -> list[str]:
        """Return a name for each column, empty where there is none."""
        names = list(self.header.cells[: self.width]) if self.header else []
        return make_names_unique(names + [""] * (self.width - len(names)))

    def drop_repeated_headers(self, batches: Iterator[Batch], notes: list[str]) -> Iterator[Batch]:
        """Drop the repeated header rows that result from concatenating files."""
        repeat_count = 0
        names = self.header.cells if self.header else ()
        for batch in batches:
            copies = None
            for cells, name in zip(batch.columns, names, strict=False):
                if isinstance(cells, StringViews) and copies is None:
                    copies = cells.find(name)
                elif isinstance(cells, StringViews) and copies is not None and len(copies):
                    copies = copies[cells[copies].find(name)]
            if copies is not None and len(copies):
                repeat_count += len(copies)
                batch = batch.take(np.delete(np.arange(len(batch)), copies))
            if len(batch):
                yield batch
        if repeat_count:
            notes.append(f"Skipped {pluralize(repeat_count, 'repeat')} of the header.")

    def __str__(self) -> str:
        header = "a header" if self.header else "no header"
        titles = pluralize(len(self.titles), "title row")
        return f"{header}, after {titles}" if self.titles else header


def detect_layout(
    rows: list[Row], options: TableOptions, origin: str, *, categorical: bool
) -> Layout:
    """Classify the first non-empty rows. A row is a title only if it cannot be data."""
    if not rows:
        raise InputError(f"{origin} has no rows of data")
    if not categorical and max(len(row.cells) for row in rows[:2]) > _MAX_COLUMN_COUNT:
        raise InputError(f"{origin} has more than the limit of {_MAX_COLUMN_COUNT:,} columns")
    profile = _BodyProfile(rows, categorical)
    candidates = rows[: 1 if options.get("skip_rows") is not None else _MAX_TITLE_ROWS]
    start = _find_header(candidates, rows, profile)
    header = options.get("header")
    if header is None:
        header = start is not None
    if start is None and categorical:
        start = _count_list_titles(candidates, rows, profile)
    elif start is None:
        start = _count_titles(candidates, profile)
    layout = Layout(rows[:start], rows[start] if header else None, rows[start + header :])
    if all(header and row.cells == rows[start].cells for row in layout.data):
        header_text = format_value(" ".join(rows[start].cells))
        raise NoRowsError(
            f"{origin} has a header ({header_text}) but no rows of data. "
            f"If that row is data, pass {format_option('header', False)}"
        )
    return layout


class _BodyProfile:
    """Statistics of the second half of the sampled rows, which holds no title rows."""

    def __init__(self, rows: list[Row], categorical: bool) -> None:
        self.categorical = categorical
        second_half = rows[len(rows) // 2 :]
        body = second_half[-20:]
        self.trimmed_width = _compute_mode([row.trimmed_width for row in body])
        self.left_margin = min(len(list(takewhile(not_, row.cells))) for row in second_half)
        self.numeric_columns = [c for c in range(self.trimmed_width) if _is_numeric_column(body, c)]

    def find_non_numeric_cells(self, row: Row) -> list[str]:
        """Return the row's non-numeric cells in numeric columns."""
        cells = (row.cells[column] for column in self.numeric_columns if column < len(row.cells))
        return [cell for cell in cells if cell and not resembles_number(cell)]


def _is_numeric_column(rows: list[Row], column: int) -> bool:
    cells = [row.cells[column] for row in rows if column < len(row.cells) and row.cells[column]]
    return bool(cells) and all(map(is_number, cells))


def _iter_cells(rows: list[Row]) -> Iterator[str]:
    return (cell for row in rows for cell in row.cells)


def _compute_mode(values: list[int]) -> int:
    """Return the most common value. Ties go to the first occurrence."""
    return Counter(values).most_common(1)[0][0] if values else 0


def _find_header(candidates: list[Row], rows: list[Row], profile: _BodyProfile) -> int | None:
    """Return the index of the header: the candidate below titles with the most known names."""
    best_index, best_score = None, -1
    for index, row in enumerate(candidates):
        follows_titles = _are_titles(candidates[:index], rows[index:], profile)
        if follows_titles and _is_header(row, rows[index + 1 :], profile):
            score = sum(map(is_familiar, row.cells))
            is_repeat = best_index is not None and row.cells == candidates[best_index].cells
            if score >= best_score and not is_repeat:
                best_index, best_score = index, score
        elif all(is_number(cell) for cell in row.cells if cell):
            break
    return best_index


def _are_titles(above: list[Row], table: list[Row], profile: _BodyProfile) -> bool:
    """Return whether ``above`` are titles: separated from ``table``, or invalid as its rows."""
    cells, header = list(filter(None, _iter_cells(above))), table[0]
    if not above:
        return True
    if profile.categorical and not set(cells).isdisjoint(_iter_cells(table)):
        return False  # a short row of items is a basket
    is_separated = _has_gap(above[-1], header) and len(set(cells)) == len(cells)
    return is_separated or all(
        row.nonempty_count < header.nonempty_count or profile.find_non_numeric_cells(row)
        for row in above
    )


def _has_gap(row: Row, below: Row) -> bool:
    """Return whether an empty line follows ``row``, whose quoted cells may span lines."""
    return below.line > row.line + 1 + sum(cell.count("\n") for cell in row.cells)


def _count_titles(candidates: list[Row], profile: _BodyProfile) -> int:
    """Count the leading rows of headerless data that are prose or an isolated single cell."""
    for index, (row, below) in enumerate(pairwise(candidates)):
        is_prose = (
            profile.find_non_numeric_cells(row) and row.trimmed_width != profile.trimmed_width
        )
        is_isolated = (
            row.nonempty_count == 1 < profile.trimmed_width - profile.left_margin
            and _has_gap(row, below)
        )
        if not (is_prose or is_isolated):
            return index
    return len(candidates) - 1


def _count_list_titles(candidates: list[Row], rows: list[Row], profile: _BodyProfile) -> int:
    """Count the leading rows of headerless baskets that are prose or isolated single cells."""
    gaps = [index for index, pair in enumerate(pairwise(rows), 1) if _has_gap(*pair)]
    are_rare = 0 < len(gaps) <= max(len(rows) // 5, 1)
    if are_rare and gaps[0] < len(candidates) and 2 * gaps[0] < len(rows):
        above = rows[: gaps[0]]
        are_single_cells = all(row.nonempty_count == 1 for row in above)
        if are_single_cells and _are_titles(above, rows[gaps[0] :], profile):
            return gaps[0]
    is_numeric = all(is_number(cell) for cell in _iter_cells(rows[len(rows) // 2 :]) if cell)
    prose = takewhile(lambda row: not any(map(is_number, row.cells)), candidates[:-1])
    return len(list(prose)) if is_numeric else 0


def _is_header(row: Row, below: list[Row], profile: _BodyProfile) -> bool:
    cells = [cell for cell in row.cells if cell]
    if len(cells) < min(2, profile.trimmed_width - profile.left_margin):
        return False
    if cells == [str(number) for number in range(len(cells))]:  # pandas' names for unnamed columns
        is_above_words = (
            profile.categorical and below and not any(map(is_number, _iter_cells(below)))
        )
        if (not row.cells[0] and not profile.left_margin) or is_above_words:
            return True
    if _is_matrix_header(row, below):
        return True
    if (
        not row.cells[0]
        and row.nonempty_count == row.trimmed_width - 1 == profile.trimmed_width - 1
        and not any(map(is_number, cells))
        and len(below) > 1
        and all(is_numeral(other.cells[0]) for other in below)
    ):
        return True  # pandas leaves its index without a name
    known_names = [cell for cell in cells if is_familiar(cell)]
    if profile.categorical:  # a row of letters or common words can be a basket
        known_names = [cell for cell in known_names if len(cell) > 1]
        max_width = max((other.trimmed_width for other in below), default=0)
        if len(known_names) < len(cells) and not 0 < max_width <= row.trimmed_width:
            return False
        if _is_categorical_header(row, below):
            return True
    has_known_names = (
        len(known_names) >= min(2, len(cells))
        or any(parse_name(cell).subject[-1:] == ("weight",) for cell in cells[2:])
        or (len(cells) > 1 and _names_endpoints(*cells[:2]))
    )
    non_numeric = profile.find_non_numeric_cells(row)
    if any(map(is_number, cells)):  # as in "from,to,2020", but not in "user1,user2,5"
        has_known_names = has_known_names and not re.search(r"\d", "".join(known_names))
        non_numeric = []
    if not has_known_names and not non_numeric:
        return _differs_in_form(row, below)
    if any(cell in known_names for cell in non_numeric):
        return row.trimmed_width >= profile.trimmed_width or len(known_names) == len(cells)
    data_cells = {cell for other in below if other.cells != row.cells for cell in other.cells}
    if non_numeric:
        # The last columns may be mostly empty.
        matches_a_row = has_known_names or any(
            len(other.cells) == row.trimmed_width for other in below
        )
        is_as_wide = row.trimmed_width == profile.trimmed_width or (
            matches_a_row and row.trimmed_width > profile.trimmed_width
        )
        is_matrix = not row.cells[0] and {other.cells[0] for other in below} <= set(cells)
        return is_as_wide and (is_matrix or data_cells.isdisjoint(cells))
    # "user1,user2" names the columns above "ann,bo" and is data above "user3,user4".
    return set(map(_mask_digits, data_cells)).isdisjoint(map(_mask_digits, known_names))


def _is_matrix_header(row: Row, below: list[Row]) -> bool:
    """Return whether the cells after the corner are the labels of the numeric rows below."""
    corner, *labels = row.cells
    return (
        not is_number(corner)
        and len(below) > 1 + bool(corner)
        and [cell for other in below for cell in other.cells[:1]] == labels[: len(below)]
        and all(other.trimmed_width <= row.trimmed_width for other in below)
        and all(is_number(cell) for other in below[:3] for cell in other.cells[1:])
        and len(below[0].cells) == len(row.cells)
    )


def _names_endpoints(first: str, second: str) -> bool:
    """Return whether two cells name edge endpoints, as ``source_page`` and ``target_page`` do."""
    names = parse_name(first), parse_name(second)
    is_directed = names[0].mentions(("source", "src", "from"))
    return is_directed and match_endpoints(*names).match == FULL_MATCH


def _differs_in_form(row: Row, below: list[Row]) -> bool:
    """Return whether ``row`` has unique words above codes or dates, or differs in letter case."""
    if any(name and (len(name) < 2 or is_number(name)) for name in row.cells):
        return False
    rows = [other.cells for other in below if other.cells != row.cells]
    if len(rows) < 3 or any(len(cells) != len(row.cells) for cells in rows):
        return False
    columns = [(name, cells) for name, *cells in zip(row.cells, *rows, strict=True) if name]
    seen = {cell for cells in rows for cell in cells}
    if any(name in seen for name, _ in columns):
        return False
    return all(name[0].isupper() and "".join(cells).islower() for name, cells in columns) or any(
        not re.search(r"\d", name) and all(re.search(r"\d", cell) for cell in cells)
        for name, cells in columns
        if len(rows) >= 10 or not any(re.search(r"\d", name) for name, _ in columns)
    )


def _is_categorical_header(row: Row, below: list[Row]) -> bool:
    """Return whether ``row`` has unique words above mostly low-cardinality columns."""
    names = [cell for cell in row.cells if cell]
    values = [other.cells for other in below if other.cells != row.cells]
    seen = {cell for cells in values for cell in cells}
    if len(set(names) - seen) < len(names) or row.trimmed_width - len(names) > 1:
        return False
    if not values or any(len(cells) < row.trimmed_width for cells in values):
        return False
    columns = [{cells[column].lower() for cells in values} for column in range(row.trimmed_width)]
    flags = {"", *PRESENT, *ABSENT}
    flag_count = sum(column != {""} and column <= flags for column in columns)
    is_boolean = flag_count >= max(2, row.trimmed_width - 1)
    category_count = sum(len(column) <= len(values) / 2 for column in columns)
    is_low_cardinality = category_count >= row.trimmed_width / 2
    # A ragged list that a spreadsheet has padded also has few values in its last columns.
    is_padded = sum(not cells[row.trimmed_width - 1] for cells in values) > len(values) / 2
    return is_boolean or (
        is_low_cardinality and not is_padded and not any(map(is_number, names)) and len(values) >= 5
    )


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def apply_comment_header(comment: Sequence[str], layout: Layout, *, is_delimited: bool) -> Layout:
    """Use the last comment above the data as the header, if it names every column.

    Unless ``is_delimited`` shows that the comment is not prose, the names must be in the lexicon.
    """
    names = [word for word in comment if word]
    are_names = all(map(is_familiar, names)) or (is_delimited and not any(map(is_number, names)))
    if layout.header is None and len(names) == layout.width and are_names:
        return Layout(layout.titles, Row(0, names), layout.data)
    return layout


def has_row_names(rows: list[Row], *, is_quoted: bool) -> bool:
    """Return whether the first row is a header without a field for row names, as R writes it."""
    header, *data = rows
    if not data or data[0].line != header.line + 1 or header.nonempty_count < len(header.cells):
        return False
    width = len(header.cells)
    if any(row.trimmed_width > width + 1 or len(row.cells) <= width for row in data):
        return False
    names = [row.cells[0] for row in data]
    if is_quoted or set(names) <= set(header.cells):
        return len(set(names)) == len(names) and len(header.cells) > 1
    is_counter = names == [str(number) for number in range(1, len(names) + 1)]
    is_evident = len(names) >= 10 or not is_number(data[0].cells[1])
    has_names = width > 1 and not any(map(is_number, header.cells))
    has_item_list = header.cells[-1].lower() in ("items", "products")
    return is_counter and is_evident and has_names and not has_item_list


def find_list_column(layout: Layout) -> int | None:
    """Return the first column of a word list that follows fixed numeric columns, if any."""
    extents = {row.trimmed_width for row in layout.data}
    if layout.header is not None or len(extents) < 3:
        return None
    numeric = [
        c for c in range(min(extents)) if all(is_number(row.cells[c]) for row in layout.data)
    ]
    start = numeric[-1] + 1 if len(numeric) > 1 else 0
    has_words = not any(is_number(cell) for row in layout.data for cell in row.cells[start:])
    return start if start > 2 and has_words else None
