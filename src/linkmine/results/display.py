"""Formatting of table previews for terminals, notebooks and the report."""

from collections.abc import Mapping
from html import escape
from typing import Any

import polars as pl

from linkmine.runtime.messages import escape_control_characters, pluralize

_MAX_CELL_WIDTH = 60


def format_cell(value: object, digits: int = 6) -> str:
    """Format a float to ``digits`` significant digits, a list with commas, and None as empty."""
    if isinstance(value, float):
        return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:#.{digits}g}"
    if isinstance(value, list):
        return ", ".join(map(format_cell, value))
    return "" if value is None else escape_control_characters(str(value))


def format_table(rows: pl.DataFrame, total_count: int) -> str:
    """Align ``rows`` in columns, with a footer if they are fewer than ``total_count``."""
    from rich.cells import cell_len

    columns = []
    for column in rows:
        cells = [_truncate_cell(format_cell(value)) for value in [column.name, *column.to_list()]]
        width = max(map(cell_len, cells))
        paddings = [" " * (width - cell_len(cell)) for cell in cells]
        parts = (paddings, cells) if column.dtype.is_numeric() else (cells, paddings)
        columns.append([left + right for left, right in zip(*parts, strict=True)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([*lines, *_describe_omitted_rows(rows, total_count)])


def format_text(rows: pl.DataFrame, total_count: int, info: Mapping[str, Any]) -> str:
    """Format a result's notes and ``rows`` as plain text."""
    notes = map(escape_control_characters, info["notes"])
    return "\n".join([*notes, format_table(rows, total_count)])


def format_html(rows: pl.DataFrame, total_count: int, info: Mapping[str, Any]) -> str:
    """Format a result's notes and ``rows`` as HTML, for a notebook."""

    def format_row(tag: str, values: Any) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(format_cell(v))}</{tag}>' for v in values)}</tr>"

    body = format_row("th", rows.columns)
    body += "".join(format_row("td", values) for values in rows.iter_rows())
    notes = escape(" ".join(info["notes"]))
    footer = "".join(_describe_omitted_rows(rows, total_count))
    return f"<p>{notes}</p><table>{body}</table><p>{footer}</p>"


def _truncate_cell(text: str) -> str:
    return text if len(text) <= _MAX_CELL_WIDTH else f"{text[: _MAX_CELL_WIDTH - 3]}..."


def _describe_omitted_rows(rows: pl.DataFrame, total_count: int) -> list[str]:
    omitted_count = total_count - rows.height
    return [f"and {pluralize(omitted_count, 'more row')}"] if omitted_count > 0 else []
