"""Reading a text source as rows, a block at a time."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

import numpy as np

from linkmine.data.notes import LossNote
from linkmine.io.csv.formula_escaping import is_escaped_formula
from linkmine.io.csv.tokenizer import (
    WHITESPACE,
    Dialect,
    QuoteError,
    Rows,
    TokenizedBlock,
    tokenize_rows,
)
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.progress import Progress

BLOCK_SIZE = 1 << 19  # characters; with its fields, a block stays in one core's cache
MAX_LINE_LENGTH = 1 << 25
_FENCE = "```"
_FENCE_LINE = re.compile(rf"(?m)^{_FENCE}\w*[ \t]*$")


def read_rows(
    source: Source,
    dialect: Dialect,
    first_line: int,
    notes: list[str],
    *,
    check_quotes: bool = False,
    comment_count: int = 0,
) -> Iterator[Rows]:
    """Yield the rows from ``first_line`` on, and add a note if comment lines were skipped.

    ``comment_count`` is the number of comment lines between the header and ``first_line``.
    """
    line, total_comments = first_line, comment_count
    with source.open_text() as stream, Progress(f"Reading {source.name}") as progress:
        for _ in range(first_line - 1):
            read_block(source, stream, 0)
        while text := read_block(source, stream, BLOCK_SIZE):
            rows, next_line, block_comments = _tokenize_block(source, stream, text, dialect, line)
            if check_quotes and next_line - line > len(rows) + block_comments and '"' in text:
                _check_multiline_fields(source, rows, dialect.separator)
            line, total_comments = next_line, total_comments + block_comments
            if len(rows):
                may_be_escaped = "'" in text and dialect.separator != WHITESPACE
                yield _unescape_formulas(rows) if may_be_escaped else rows
            progress.update(source.get_fraction_read())
    if total_comments:
        notes.append(
            LossNote(
                f"Skipped {pluralize(total_comments, 'comment line')} among the data. "
                f"To read such lines as data, set {format_option('comment')} to nothing."
            )
        )


def read_block(source: Source, stream: TextIO, size: int) -> str:
    """Read ``size`` characters and the rest of that line. A Markdown fence becomes whitespace."""
    text, rest = stream.read(size), stream.readline(MAX_LINE_LENGTH)
    if len(rest) == MAX_LINE_LENGTH:
        raise InputError(
            f"{source.name} has a line that exceeds the limit of {MAX_LINE_LENGTH:,} characters"
        )
    block = source.check_text(text + rest)
    is_pasted = source.head.removeprefix(BOM_UTF8).lstrip().startswith(_FENCE.encode())
    return _FENCE_LINE.sub(" ", block) if is_pasted else block


def _tokenize_block(
    source: Source, stream: TextIO, text: str, dialect: Dialect, line: int
) -> TokenizedBlock:
    """Tokenize a block, extending it while it ends inside a quoted field."""
    while True:
        try:
            return tokenize_rows(text, dialect, line)
        except QuoteError as error:
            may_close = error.unclosed and len(text) < MAX_LINE_LENGTH // 2
            if not may_close or not (continuation := read_block(source, stream, len(text))):
                raise InputError(
                    f"{source.name}, line {error.line}: a quoted field {error}. "
                    f"If quotes are ordinary characters here, pass {format_option('quotes', False)}"
                ) from None
            text += continuation


def _check_multiline_fields(source: Source, rows: Rows, separator: str) -> None:
    """Raise if two unpaired quotes appear to enclose complete rows."""
    fields = rows.fields.to_series()
    is_suspect = fields.str.contains("\n") & fields.str.contains(separator, literal=True)
    for index in is_suspect.arg_true():
        row = int(np.searchsorted(rows.indptr, index, "right")) - 1
        before, after = index - rows.indptr[row], rows.indptr[row + 1] - index - 1
        counts = [line.count(separator) for line in fields[index].split("\n")]
        is_evident = separator == "\t" or (len(counts) > 2 and before + after > 1)
        if is_evident and counts == [after, *[before + after] * (len(counts) - 2), before]:
            raise InputError(
                f"{source.name}, line {rows.lines[row]}: a quoted field spans {len(counts)} lines "
                f"that each look like a row. Pass {format_option('quotes', False)} if quotes are "
                f"ordinary characters here, and else {format_option('quotes', True)}"
            )


def _unescape_formulas(rows: Rows) -> Rows:
    candidates = np.flatnonzero(rows.fields.starts_with("'"))
    escaped = candidates[is_escaped_formula(rows.fields[candidates].to_series()).to_numpy()]
    return replace(rows, fields=rows.fields.drop_first_byte(escaped))
