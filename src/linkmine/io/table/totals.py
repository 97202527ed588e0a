"""Skipping the rows of totals and subtotals that reports add to a table."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from linkmine.data.notes import LossNote
from linkmine.io.schema.lexicon import TOTAL_PATTERN, TOTAL_STEMS
from linkmine.io.table.numbers import parse_sample_numbers, resembles_number
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.messages import pluralize

_LABEL = re.compile(TOTAL_PATTERN)
_LABEL_COLUMNS = _MAX_FOOTER_ROWS = 3
_FOOTER_CONTEXT_ROWS = 20
_ROUNDING_TOLERANCE = 1e-3
_ANCHORED_LABEL = f"^(?:{TOTAL_PATTERN})$"


def _get_label(row: Sequence[object]) -> str | None:
    first = next((str(cell) for cell in row[:_LABEL_COLUMNS] if cell not in ("", None)), "")
    return first if len(first) < 100 and _LABEL.fullmatch(first) else None


def _has_labels(rows: Sequence[Sequence[object]]) -> bool:
    """Search all rows at once, which is far quicker than `_get_label` on each."""
    cells = [cell for row in rows for cell in row[:_LABEL_COLUMNS] if type(cell) is str]
    text = "\n".join(cells).lower()
    return any(word in text for word in TOTAL_STEMS) and any(map(_get_label, rows))


def skip_totals(table: Table) -> Table:
    """Return ``table`` without the rows that are labelled as totals and are not like its data."""
    if len(table.columns) < 3 or table.is_positional:
        return table

    @cache
    def list_data_columns() -> list[list[str]]:
        rows = [row for row in table.sample_rows() if not _get_label(row)]
        return [list(column) for column in zip(*map(_format_cells, rows), strict=False)]

    def is_total(row: Sequence[object], is_sum: Callable[[int], bool] | None) -> bool:
        """``is_sum`` tests a column of the last row, and is None for any other row."""
        if (label := _get_label(row)) is None:
            return False
        cells = _format_cells(row)
        columns = list(zip(cells, list_data_columns(), strict=False))
        if not any(map(resembles_number, cells)) or any(label in data for _, data in columns):
            return False
        is_empty = [cell.lower() in ("", "all") and all(data) for cell, data in columns]
        has_words = any(
            cell.lower() not in ("", "all", label.lower()) and not resembles_number(cell)
            for cell in cells
        )
        # A row that has both leading ids and lacks only an attribute is data.
        if any(is_empty[:2] if has_words else is_empty):
            return True
        is_plain = " " not in label.lower().removeprefix("grand ")
        numeric = (c for c, (cell, _) in enumerate(columns) if resembles_number(cell))
        return is_sum is not None and is_plain and any(map(is_sum, numeric))

    def filter_rows(rows: Sequence[Sequence[object]]) -> list[Sequence[object]]:
        if not _has_labels(rows):
            return list(rows)

        def is_sum(column: int) -> bool:
            cells = [*list_data_columns()[column], str(rows[-1][column])]
            return _ends_with_sum(cells, is_complete=False)

        return [
            r for i, r in enumerate(rows, 1) if not is_total(r, is_sum if i == len(rows) else None)
        ]

    def filter_batches() -> Iterator[Batch]:
        has_subtotals = table.has_header and _has_labels(table.sample_rows()[:-1])
        total_count, footer, following = 0, list[int](), next(table.batches, None)
        previous, batch_count = list[Batch](), 0
        while (batch := following) is not None:
            following, batch_count = next(table.batches, None), batch_count + 1
            last = len(batch) - 1 if following is None else -1
            rows = _find_labelled_rows(batch) if has_subtotals else [last] * (last >= 0)
            # Summing every batch would slow all reading, so longer tables get a lower bound.
            is_sum = partial(_is_column_sum, [*previous, batch], is_complete=batch_count <= 2)
            totals = [r for r in rows if is_total(batch.get_row(r), is_sum if r == last else None)]
            total_count += len(totals)
            if following is None and table.has_header:
                footer = _find_footer(batch, totals)
            skipped, previous = [*totals, *footer], [batch]
            if len(skipped) < len(batch):
                yield batch.take(np.delete(np.arange(len(batch)), skipped)) if skipped else batch
        if total_count:
            table.notes.append(f"Skipped {pluralize(total_count, 'row')} of totals.")
        if footer:
            table.notes.append(LossNote(f"Skipped {pluralize(len(footer), 'row')} of a footer."))

    return replace(
        table,
        sample=filter_rows(table.sample),
        load_sample=lambda: filter_rows(table.sample_rows()),
        batches=filter_batches(),
    )


def _format_cells(cells: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


def _ends_with_sum(cells: list[str], *, is_complete: bool) -> bool:
    """Return whether the last cell is the sum of the others, or exceeds it if they are a sample."""
    numbers = parse_sample_numbers(cells, cells[-1:])
    terms = numbers[:-1][~np.isnan(numbers[:-1])]
    if np.count_nonzero(terms) < 2:
        return False
    tolerance = _ROUNDING_TOLERANCE if (terms % 1).any() else 0
    is_close = math.isclose(numbers[-1], terms.sum(), rel_tol=tolerance)
    return is_close or (not is_complete and bool(numbers[-1] > np.abs(terms).sum()))


def _is_column_sum(batches: list[Batch], column: int, *, is_complete: bool) -> bool:
    """Return whether the last row holds the sum of ``column`` over the rows without a label."""
    cells: list[object] = []
    for batch in batches:
        labelled = [row for row in _find_labelled_rows(batch) if _get_label(batch.get_row(row))]
        unlabelled = np.delete(np.arange(len(batch)), labelled)
        cells += batch.columns[column][unlabelled].to_list()
    cells.append(batches[-1].get_row(len(batches[-1]) - 1)[column])
    return _ends_with_sum(_format_cells(cells), is_complete=is_complete)


def _find_labelled_rows(batch: Batch) -> list[int]:
    is_labelled = np.zeros(len(batch), np.bool_)
    for cells in map(batch.get_series, range(_LABEL_COLUMNS)):
        if cells.dtype == pl.String:
            is_labelled |= cells.str.contains(_ANCHORED_LABEL).fill_null(False).to_numpy()
    return np.flatnonzero(is_labelled).tolist()


def _find_footer(batch: Batch, totals: list[int]) -> list[int]:
    """Find the last few rows if they follow an empty line, are mostly empty, and hold prose."""
    for start in range(max(len(batch) - _MAX_FOOTER_ROWS, 1), len(batch)):
        if batch.row_numbers[start] > batch.row_numbers[start - 1] + 1:
            indices = [row for row in range(start, len(batch)) if row not in totals]
            footer = [_format_cells(batch.get_row(row)) for row in indices]
            data_indices = range(max(start - _FOOTER_CONTEXT_ROWS, 0), start)
            data = [_format_cells(batch.get_row(row)) for row in data_indices]
            is_sparse = all(3 * sum(map(bool, row)) <= sum(map(bool, data[-1])) for row in footer)
            columns = list(zip(*data, strict=True))
            if is_sparse and any(any(map(_is_prose, row, columns, strict=True)) for row in footer):
                return indices
    return []


def _is_prose(cell: str, column: Sequence[str]) -> bool:
    """Return whether ``cell`` is text that differs in form from every value of ``column``."""
    if not cell or resembles_number(cell):
        return False
    return (
        (any(column) and all(resembles_number(value) for value in column if value))
        or len(cell.split()) > max(1, *(len(value.split()) for value in column))
        or (":" in cell and not any(":" in value for value in column))
    )
