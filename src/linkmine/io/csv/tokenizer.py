"""CSV tokenizer: splits text into rows and fields.

Polars' CSV reader is not used here. Its result is undefined for an unpaired quote (``12" pan``), it
supports neither ragged rows nor whitespace delimiters, and it reports no line numbers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkmine.data.ids.string_views import PADDING, StringViews, pack_range
from linkmine.runtime.arrays import ByteArray, Int64Array, OffsetArray, UInt64Array
from linkmine.runtime.intrinsics import count_trailing_zeros, load_word, match_byte
from linkmine.runtime.jit import inlined, kernel

WHITESPACE = " "
"""The separator that matches any run of spaces and tabs."""

_LINE_FEED, _TAB, _SPACE, _QUOTE = b'\n\t "'
_UNIT_SEPARATOR = "\x1f"
_SUCCESS, _UNCLOSED_QUOTE, _TEXT_AFTER_QUOTE = range(3)


class Dialect(NamedTuple):
    """The syntax of a delimited text file."""

    separator: str
    quotes: bool = True
    comment_prefixes: str = "#%"
    """Up to two ASCII characters, either of which starts a comment line."""
    bare_comments: bool = False
    """Whether the prefix needs no whitespace after it. If not, ``#tag`` and ``%20`` are ids."""


class QuoteError(ValueError):
    """A quoted field, in the row that starts on ``line``, is unclosed or followed by text."""

    def __init__(self, line: int, unclosed: bool) -> None:
        super().__init__("is never closed" if unclosed else "is followed by more text")
        self.line = line
        self.unclosed = unclosed


@dataclass(frozen=True)
class Rows:
    """Non-empty rows of any length. Row ``i`` is ``fields[indptr[i]:indptr[i + 1]]``."""

    fields: StringViews
    indptr: OffsetArray
    lines: Int64Array

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> Rows:
        start, stop, _ = rows.indices(len(self))
        indptr = self.indptr[start : stop + 1]
        return Rows(self.fields[indptr[0] : indptr[-1]], indptr - indptr[0], self.lines[rows])

    def lengths(self) -> Int64Array:
        return self.indptr[1:] - self.indptr[:-1]

    def get_column_indices(self) -> Int64Array:
        """Return each field's index within its row."""
        return np.arange(len(self.fields)) - np.repeat(self.indptr[:-1], self.lengths())

    def get_column(self, column: int) -> StringViews:
        """Return one field of each row, empty where the row is too short."""
        indices = np.minimum(self.indptr[:-1] + column, len(self.fields) - 1)
        ranges = self.fields.ranges[indices] * (self.lengths() > column)
        return StringViews(self.fields.text, ranges)

    def get_rest_of_line(self, column: int) -> StringViews:
        """Return each row's text from the field at ``column`` to the end of the row."""
        return self.get_column(column).extend_to(self.fields[self.indptr[1:] - 1])

    def get_columns(self, width: int) -> list[StringViews]:
        """Return the first ``width`` columns."""
        if len(self.fields) == width * len(self) and (self.lengths() == width).all():
            return [self.fields[column::width] for column in range(width)]
        return [self.get_column(column) for column in range(width)]

    def drop_empty_fields(self) -> Rows:
        is_nonempty = self.fields.get_lengths() > 0
        if is_nonempty.all():
            return self
        new_indices = np.cumulative_sum(is_nonempty, dtype=np.int64, include_initial=True)
        return Rows(self.fields[is_nonempty], new_indices[self.indptr], self.lines)


class TokenizedBlock(NamedTuple):
    """The rows of a block of text, the number of the next line, and the comment line count."""

    rows: Rows
    next_line: int
    comment_count: int


class _Syntax(NamedTuple):
    """A `Dialect` with its characters as byte values."""

    delimiter: int
    quotes: bool
    comment_prefix: int
    second_comment_prefix: int
    bare_comments: bool


class _RowBuffers(NamedTuple):
    """The arrays of `Rows`, allocated for the maximum numbers of fields and rows."""

    ranges: UInt64Array
    indptr: OffsetArray
    lines: Int64Array


def tokenize_rows(text: str, dialect: Dialect, first_line: int) -> TokenizedBlock:
    """Tokenize complete lines as in RFC 4180, but skip empty rows and trim each field."""
    delimiter = dialect.separator
    if delimiter == WHITESPACE:
        text = text.replace("\t", " ")
    elif len(delimiter.encode()) > 1:
        text, delimiter = text.replace(delimiter, _UNIT_SEPARATOR), _UNIT_SEPARATOR
    buffer = bytearray(text, "utf-8")
    buffer += b"\n" + PADDING
    content = np.frombuffer(buffer, np.uint8)
    end = len(content) - len(PADDING) - text.endswith("\n")
    line_count = int(np.count_nonzero(content[:end] == _LINE_FEED))
    ranges = np.empty(line_count + np.count_nonzero(content == ord(delimiter)), np.uint64)
    indptr, lines = np.zeros(line_count + 1, np.int64), np.empty(line_count, np.int64)
    prefixes = (dialect.comment_prefixes or "\0").encode()
    syntax = _Syntax(
        ord(delimiter), dialect.quotes, prefixes[0], prefixes[-1], dialect.bare_comments
    )
    output = _RowBuffers(ranges, indptr, lines)
    status, row_count, comment_count = _scan_rows(content, end, syntax, first_line, output)
    if status != _SUCCESS:
        raise QuoteError(int(lines[row_count]), status == _UNCLOSED_QUOTE)
    fields = StringViews(content, ranges[: indptr[row_count]])
    rows = Rows(fields, indptr[: row_count + 1], lines[:row_count])
    return TokenizedBlock(rows, first_line + line_count, comment_count)


@kernel
def _scan_rows(
    text: ByteArray, end: int, syntax: _Syntax, line: int, output: _RowBuffers
) -> tuple[int, int, int]:
    """Fill ``output``, and return the status, the row count and the comment line count.

    ``text[end - 1]`` is a line feed, which is the sentinel for every inner loop.
    """
    delimiter = syntax.delimiter
    ranges, indptr, lines = output
    offset = 0
    row_count = 0
    field_count = 0
    comment_count = 0
    while offset < end:
        lines[np.uint64(row_count)] = line
        offset = _skip_whitespace(text, offset, delimiter)
        if _is_comment(text, offset, syntax):
            offset = _find_field_end(text, offset, _LINE_FEED) + 1
            line += 1
            comment_count += 1
            continue
        row_start = field_count
        length_bits = 0  # the OR of the field lengths, so 0 only in an empty row
        while True:
            if syntax.quotes and _get_byte(text, offset) == _QUOTE:
                start = offset + 1
                stop, offset, line_feed_count = _unquote_field(text, start, end)
                if offset == end:
                    return _UNCLOSED_QUOTE, row_count, comment_count
                line += line_feed_count
                if delimiter != _SPACE:
                    offset = _skip_whitespace(text, offset, delimiter)
                if _get_byte(text, offset) != delimiter and _get_byte(text, offset) != _LINE_FEED:
                    return _TEXT_AFTER_QUOTE, row_count, comment_count
                while start < stop and _is_whitespace(_get_byte(text, start)):
                    start += 1
            else:
                start = offset
                offset = _find_field_end(text, offset, delimiter)
                stop = offset
            while start < stop and _is_whitespace(_get_byte(text, stop - 1)):
                stop -= 1
            ranges[np.uint64(field_count)] = pack_range(start, stop - start)
            field_count += 1
            length_bits |= stop - start
            if _get_byte(text, offset) == _LINE_FEED:
                break
            offset = _skip_whitespace(text, offset + 1, delimiter)
            if delimiter == _SPACE and _get_byte(text, offset) == _LINE_FEED:
                break
        offset += 1
        line += 1
        if length_bits:
            row_count += 1
            indptr[np.uint64(row_count)] = field_count
        else:
            field_count = row_start
    return _SUCCESS, row_count, comment_count


@inlined
def _get_byte(text: ByteArray, offset: int) -> int:
    """Index with an unsigned offset, which avoids Numba's check for negative indices."""
    byte: int = text[np.uint64(offset)]
    return byte


@inlined
def _is_whitespace(byte: int) -> bool:
    """Return whether ``byte`` is a space or a tab."""
    return (byte == _SPACE) | (byte == _TAB)


@inlined
def _skip_whitespace(text: ByteArray, offset: int, delimiter: int) -> int:
    """Return the offset after any spaces, and after any tabs unless they are the delimiter."""
    while _get_byte(text, offset) == _SPACE or (
        _get_byte(text, offset) == _TAB and delimiter != _TAB
    ):
        offset += 1
    return offset


@inlined
def _find_field_end(text: ByteArray, offset: int, delimiter: int) -> int:
    """Return the offset of the next delimiter or line feed, scanning eight bytes at a time."""
    while True:
        word = load_word(text, offset)
        matches = match_byte(word, delimiter) | match_byte(word, _LINE_FEED)
        if matches:
            return offset + (count_trailing_zeros(matches) >> 3)
        offset += 8


@inlined
def _is_comment(text: ByteArray, start: int, syntax: _Syntax) -> bool:
    """Return whether a comment begins at ``start``."""
    offset = start
    byte = _get_byte(text, offset)
    while byte == syntax.comment_prefix or byte == syntax.second_comment_prefix:
        offset += 1
        byte = _get_byte(text, offset)
    return offset > start and (syntax.bare_comments or _is_whitespace(byte) or byte == _LINE_FEED)


@inlined
def _unquote_field(text: ByteArray, start: int, end: int) -> tuple[int, int, int]:
    """Unescape the doubled quotes of a field in place.

    Return the field's new end, the offset after its closing quote, and its line feed count.
    """
    stop = start
    offset = start
    line_feed_count = 0
    while offset < end:
        if _get_byte(text, offset) == _QUOTE:
            offset += 1
            if _get_byte(text, offset) != _QUOTE:
                break
        line_feed_count += _get_byte(text, offset) == _LINE_FEED
        text[np.uint64(stop)] = _get_byte(text, offset)
        stop += 1
        offset += 1
    return stop, offset, line_feed_count
