"""Files with one basket per line: CSV, and the FIMI and SPMF formats."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from linkmine.data.ids.string_views import StringViews
from linkmine.io.csv.tokenizer import Rows
from linkmine.io.schema.schema import Schema
from linkmine.io.source import Source
from linkmine.io.table.table import Table
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError

_SPMF = re.compile(rb"(\xef\xbb\xbf)?@(CONVERTED_FROM|ITEM=)")
_SPMF_NAME = re.compile(r"@ITEM=(\d+)=(.*\S)")


def read_spmf_preamble(source: Source) -> tuple[int, dict[str, str]]:
    """Return the number of leading SPMF ``@`` lines, and the item names that they declare."""
    if not _SPMF.match(source.head):
        return 0, {}
    with source.open_text() as stream:
        lines = list(takewhile(lambda line: line.startswith("@") or line.isspace(), stream))
    return len(lines), {match[1]: match[2] for match in map(_SPMF_NAME.match, lines) if match}


def iter_basket_lines(
    table: Table, schema: Schema, names: dict[str, str]
) -> Iterator[tuple[StringViews, Int64Array]]:
    """Yield batches of concatenated items, with the item count of each line."""
    assert table.read_lists is not None
    columns = schema.indices["items"]
    excluded = [column for column in range(len(table.columns)) if column not in columns]
    table.notes.append("Each line is a basket" + table.describe_unused(columns))
    # Trailing columns that are empty in the sample may hold items in later rows.
    excluded = [column for column in excluded if column < columns[-1] or table.columns[column]]
    for rows in table.read_lists(table.notes):
        rows = _clear_fields(rows, excluded, schema.settings.get("padding", "")).drop_empty_fields()
        items = rows.fields
        if names:
            items = StringViews.from_series(items.to_series().replace(names))
        yield items, rows.lengths()


def _clear_fields(rows: Rows, columns: list[int], padding: str) -> Rows:
    """Clear the fields that are in ``columns`` or equal to ``padding``."""
    if not columns and not padding:
        return rows
    keep = ~np.isin(rows.get_column_indices(), columns)
    keep[rows.fields.find(padding)] = False
    return Rows(StringViews(rows.fields.text, rows.fields.ranges * keep), rows.indptr, rows.lines)


def check_spmf_type(table: Table) -> None:
    """Raise for SPMF's sequence and utility files, which do not hold baskets."""
    rows = [[str(cell) for cell in row] for row in table.sample]
    if all(row[-2:] == ["-1", "-2"] for row in rows) or all(
        re.fullmatch(r"[\d ]+:\d+:[\d ]+", " ".join(row)) and len(row) > 1 for row in rows
    ):
        raise InputError(
            f"{table.origin} holds SPMF's sequences or utilities, which are not baskets"
        )
