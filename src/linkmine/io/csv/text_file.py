"""A delimited text file, with the dialect and layout detected from its first lines."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from linkmine.io.csv.blocks import read_block, read_rows
from linkmine.io.csv.dialect import (
    Row,
    build_dialect,
    describe_separator,
    detect_dialect,
    tokenize_sample,
)
from linkmine.io.csv.tokenizer import WHITESPACE, Rows
from linkmine.io.source import Source
from linkmine.io.table.header_detection import (
    Layout,
    apply_comment_header,
    detect_layout,
    find_list_column,
    has_row_names,
)
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import SAMPLE_BLOCKS, SAMPLE_ROWS, Batch, Table, count_sample_rows
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize

_EXCEL_SEPARATOR_LINE = re.compile(r'\s*"?sep=(.)"?(?=\n)', re.IGNORECASE)
_MAX_RECORD_WIDTH = 16
_MAX_SAMPLE_SIZE = 1 << 18  # characters; bounds the sample if lines are long


class TextFile:
    """Detect the dialect of a text file, then read it as a table or as ragged rows.

    ``categorical`` is for files that may hold one item list per line, or categorical columns.

    Attributes
    ----------
    rows
        The first records that are neither empty nor comments.
    preamble
        The comment lines above the first record.
    """

    def __init__(self, source: Source, options: TableOptions, *, categorical: bool = False) -> None:
        self.source = source
        self._categorical = categorical
        self._options = options
        self._is_fully_sampled = True
        first_line = 1 + (options.get("skip_rows") or _count_metadata_lines(source))
        comment_prefixes = tuple(build_dialect(options).comment_prefixes)
        lines = self._read_first_lines(first_line, comment_prefixes)
        top = "".join(lines)
        if hint := _EXCEL_SEPARATOR_LINE.match(top):
            options = {**options, "separator": options.get("separator") or hint[1]}
            top = "\n" * hint[0].count("\n") + top[hint.end() :]
        self.dialect, self.rows = detect_dialect(
            top, first_line, options, source.name, ragged=categorical
        )
        if not self.rows:
            raise InputError(f"{source.name} has no rows of data")
        self._is_quoted = all(lines[row.line - first_line].startswith('"') for row in self.rows[:2])
        above = map(str.strip, lines[: self.rows[0].line - first_line])
        self.preamble = [line for line in above if line.startswith(comment_prefixes)]
        self._prefixed_lines = [
            line_number
            for line_number, line in enumerate(lines, first_line)
            if line.lstrip().startswith(comment_prefixes)
        ]

    def _read_first_lines(self, first_line: int, comment_prefixes: tuple[str, ...]) -> list[str]:
        """Read from ``first_line`` until enough lines are neither empty nor likely comments."""
        lines, record_count, size = [], 0, 0
        with self.source.open_text() as stream:
            all_lines = iter(lambda: read_block(self.source, stream, 0), "")
            for line_number, line in enumerate(all_lines, 1):
                if line_number < first_line:
                    continue
                lines.append(line)
                is_record = record_count or not line.startswith(comment_prefixes)
                if not line.isspace() and (is_record or len(lines) > 10_000):
                    record_count, size = record_count + 1, size + len(line)
                if record_count == SAMPLE_ROWS or (size > _MAX_SAMPLE_SIZE and record_count > 10):
                    self._is_fully_sampled = False
                    break
        return lines

    def detect_layout(self, skip: int = 0) -> Layout:
        """Detect the title rows and the header, ignoring the first ``skip`` records."""
        rows, header = self.rows[skip:], self._options.get("header")
        if header is not False and rows and has_row_names(rows, is_quoted=self._is_quoted):
            return Layout([], Row(rows[0].line, ["", *rows[0].cells]), rows[1:])
        layout = detect_layout(rows, self._options, self.source.name, categorical=self._categorical)
        if self.preamble and header is None:
            # Zeek's and W3C's logs label the comment that names the fields.
            fields = (line[8:] for line in self.preamble if line.lower().startswith("#fields"))
            comment, separator = next(fields, self.preamble[-1]), self.dialect.separator
            uncommented = self.dialect._replace(comment_prefixes="")
            last = tokenize_sample(comment.lstrip("#% \t"), uncommented)
            is_delimited = separator == "\t" or (separator != WHITESPACE and comment[1:2] != " ")
            cells = last[0].cells if last else []
            layout = apply_comment_header(cells, layout, is_delimited=is_delimited)
        return layout

    def to_table(self, skip: int = 0) -> Table:
        """Return the file as a table."""
        layout = self.detect_layout(skip)
        comments = f" and {pluralize(len(self.preamble), 'comment line')}" if self.preamble else ""
        notes = [f"Read as a table separated by {self.separator_name}, with {layout}{comments}."]
        names, batches = layout.get_column_names(), self._iter_batches(layout, notes)
        if not self._categorical and (start := find_list_column(layout)) is not None:
            names = [""] * (start + 1)
            batches = (
                Batch([*rows.get_columns(start), rows.get_rest_of_line(start)], rows.lines)
                for rows in self._read_rows(layout.data[0].line, notes)
            )
        return Table(
            self.source.name,
            names,
            [row.cells for row in layout.data],
            layout.drop_repeated_headers(batches, notes),
            has_header=layout.header is not None,
            is_text=True,
            row_noun="line",
            decimal=self._options.get("decimal"),
            separator=self.dialect.separator,
            notes=notes,
            load_sample=partial(self._load_sample, layout),
            read_lists=partial(self._read_rows, layout.data[0].line),
        )

    def _load_sample(self, layout: Layout) -> list[Sequence[object]]:
        """Tokenize the start of the data, and evenly spaced blocks of the rest."""
        if self._is_fully_sampled:
            return [row.cells for row in layout.data]
        row_size = sum(len(",".join(row.cells)) + 1 for row in layout.data) / len(layout.data)
        # Without a header, long rows are lists or vectors, which a few rows identify.
        widths = {row.trimmed_width for row in layout.data}
        has_lists = layout.header is None and max(widths) > _MAX_RECORD_WIDTH
        row_count = SAMPLE_ROWS if has_lists else count_sample_rows(layout.width)
        size = int(row_size * row_count / SAMPLE_BLOCKS) + 1
        # Compressed text is not seekable. Only lists need their last rows, for the last key.
        prefix_size = 1 << (23 if layout.header is None and len(widths) > 2 else 20)
        prefix_size = max(prefix_size, 2 * SAMPLE_BLOCKS * size)
        blocks = self.source.sample_text(SAMPLE_BLOCKS - 1, size, prefix_size)
        with self.source.open_text() as stream:
            skipped = range(1, layout.data[0].line)
            preamble = "".join(read_block(self.source, stream, 0) for _ in skipped)
            head = read_block(self.source, stream, size if blocks else size * SAMPLE_BLOCKS)
        rows = tokenize_sample(head, self.dialect)
        for block in blocks:
            if block[:size] not in preamble and block[:200] not in preamble[-size:] + head:
                # A block may start inside a quoted field, which gives rows of other widths.
                is_checked = '"' in block and self.dialect.quotes and layout.header is not None
                block_rows = tokenize_sample(block, self.dialect)
                rows += [r for r in block_rows if not is_checked or len(r.cells) == layout.width]
        header = layout.header.cells if layout.header else None
        return [row.cells for row in rows if row.cells != header]

    def _read_rows(self, first_line: int, notes: list[str]) -> Iterator[Rows]:
        check_quotes = self._options.get("quotes") is None
        earlier_lines = (row.line for row in self.rows if row.line < first_line)
        previous_line = max(earlier_lines, default=first_line)
        return read_rows(
            self.source,
            self.dialect,
            first_line,
            notes,
            check_quotes=check_quotes,
            comment_count=sum(previous_line < line < first_line for line in self._prefixed_lines),
        )

    def iter_rows(self, notes: list[str]) -> Iterator[Rows]:
        """Iterate over ragged rows: by default all of them, except a header set in the options."""
        first = self.rows[1:] if self._options.get("header") else self.rows
        if not first:
            raise InputError(f"{self.source.name} has no rows of data")
        return self._read_rows(first[0].line, notes)

    @property
    def separator_name(self) -> str:
        return describe_separator(self.dialect.separator)

    def _iter_batches(self, layout: Layout, notes: list[str]) -> Iterator[Batch]:
        width = layout.width
        # With a header, a short row has trailing empty cells. Without one, it is ambiguous.
        full_widths = (row.trimmed_width for row in layout.data if len(row.cells) == width)
        min_width = 0 if layout.header else max(full_widths)
        for rows in self._read_rows(layout.data[0].line, notes):
            self._check_width(rows, min_width, width)
            yield Batch(rows.get_columns(width), rows.lines)

    def _check_width(self, rows: Rows, min_width: int, width: int) -> None:
        lengths = rows.lengths()
        is_invalid = lengths < min_width
        if lengths.max() > width:
            is_surplus = (rows.get_column_indices() >= width) & (rows.fields.get_lengths() > 0)
            is_invalid |= np.logical_or.reduceat(is_surplus, rows.indptr[:-1])
        if is_invalid.any():
            row = is_invalid.argmax()
            raise InputError(
                f"{self.source.name}, line {rows.lines[row]}: the row has "
                f"{pluralize(int(lengths[row]), 'field')}, but the table has "
                f"{pluralize(width, 'column')}"
            )


def _count_metadata_lines(source: Source) -> int:
    """Count the lines of the metadata block that opens a TNTP file."""
    block = re.match(rb"(?s)<NUMBER OF .*?<END OF METADATA>", source.head)
    return len(block[0].splitlines()) if block else 0
