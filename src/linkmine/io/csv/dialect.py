"""Dialect detection (sniffing) from the first lines of a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from linkmine.io.csv.tokenizer import WHITESPACE, Dialect, QuoteError, tokenize_rows
from linkmine.io.schema.names import is_familiar
from linkmine.io.table.numbers import is_number
from linkmine.io.table.options import TableOptions
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

_SEPARATOR_NAMES = {"\t": "tabs", "::": "'::'", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}
_MIN_KEYED_ROWS = 10
_INTEGER_LIST = re.compile(r"(?!0\d)(\d+([;| ]+\d+)*)?")


class Row(NamedTuple):
    """One sampled record: its line number and its cells."""

    line: int
    cells: Sequence[str]

    @property
    def trimmed_width(self) -> int:
        """The number of cells, not counting trailing empty ones."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    @property
    def nonempty_count(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.cells))


def describe_separator(separator: str) -> str:
    """Return the name of a separator, for messages."""
    if separator == WHITESPACE:
        return "whitespace"
    return _SEPARATOR_NAMES.get(separator, format_value(separator))


def tokenize_sample(text: str, dialect: Dialect, first_line: int = 1) -> list[Row]:
    """Tokenize a sample. Quote errors are tolerated, since the separator is only a candidate."""
    try:
        rows = tokenize_rows(text, dialect, first_line).rows
    except QuoteError as error:
        if error.unclosed and error.line > first_line + 1:  # the sample may end inside a field
            complete = "\n".join(text.split("\n")[: error.line - first_line])
            return tokenize_sample(complete, dialect, first_line)
        rows = tokenize_rows(text, dialect._replace(quotes=False), first_line).rows
    cells = rows.fields.to_list()
    bounds = zip(rows.lines.tolist(), pairwise(rows.indptr.tolist()), strict=True)
    return [Row(line, cells[start:stop]) for line, (start, stop) in bounds]


def resolve_separator(separator: str) -> str:
    """Convert a separator's alias, such as ``tab``, to its character."""
    return _SEPARATOR_ALIASES.get(separator, separator)


def build_dialect(options: TableOptions) -> Dialect:
    """Return the dialect that ``options`` specify. The default separator is whitespace."""
    separator, prefix = options.get("separator") or WHITESPACE, options.get("comment")
    dialect = Dialect(resolve_separator(separator), options.get("quotes") is not False)
    if prefix is None:
        return dialect
    return dialect._replace(comment_prefixes=prefix, bare_comments=True)


def detect_dialect(
    text: str, first_line: int, options: TableOptions, origin: str, *, ragged: bool
) -> tuple[Dialect, list[Row]]:
    """Detect the dialect of the start of a file, and return it with the tokenized rows."""
    dialect = build_dialect(options)
    if options.get("separator") is None:
        dialect, rows = _detect_separator(text, first_line, dialect, origin, ragged)
    else:
        rows = tokenize_sample(text, dialect, first_line)
    unprefixed = [row for row in rows if not row.cells[0].startswith(("#", "%"))]
    if options.get("comment") is None and not _has_prefixed_ids(rows, unprefixed, dialect):
        if unprefixed and all(row.cells[0].isdigit() for row in unprefixed[len(unprefixed) // 2 :]):
            return dialect._replace(bare_comments=True), unprefixed  # numeric ids have no prefix
        # "#my graph" above the data is also a comment, unless later cells hold hashtags.
        rest = list(dropwhile(lambda row: row.cells[0].startswith("#"), rows))
        has_hashtags = any(cell.startswith("#") for row in rest for cell in row.cells)
        if rest and not has_hashtags:
            if len(rows) > len(rest) + 1:  # a comment block, as in logs
                return dialect._replace(bare_comments=True), rest
            if dialect.separator == WHITESPACE or rows[0].trimmed_width < 2:
                return dialect, rest
    return dialect, rows


def _has_prefixed_ids(rows: list[Row], unprefixed: list[Row], dialect: Dialect) -> bool:
    """Return whether a delimited table has full-width rows that start with an id such as ``#1``.

    In a headerless table of numbers, such a row is more likely commented out.
    """
    if dialect.separator == WHITESPACE or len(unprefixed) in (0, len(rows)):
        return False
    has_header = not unprefixed[0].cells[0].isdigit()
    return any(
        re.fullmatch(r"#\d\S*", row.cells[0])
        and 1 < len(row.cells) == len(unprefixed[-1].cells)
        and (has_header or not all(map(is_number, row.cells[1:])))
        for row in rows
    )


def _detect_separator(
    text: str, first_line: int, dialect: Dialect, origin: str, ragged: bool
) -> tuple[Dialect, list[Row]]:
    present = [separator for separator in _SEPARATOR_NAMES if separator in text]
    candidates = present if present and WHITESPACE not in text else [*present, WHITESPACE]
    samples = {
        separator: tokenize_sample(text, dialect._replace(separator=separator), first_line)
        for separator in candidates
    }
    best = candidates[0]
    if len(candidates) > 1:
        lines = dict(enumerate(text.split("\n"), first_line))
        best = _select_separator(samples, lines, origin, ragged)
    return dialect._replace(separator=best), samples[best]


def _select_separator(
    samples: dict[str, list[Row]], lines: dict[int, str], origin: str, ragged: bool
) -> str:
    scores = {separator: _score_separator(rows) for separator, rows in samples.items()}
    # Any candidate can occur in a title or a name, but only the separator splits most rows. In
    # ragged lists the threshold is lower, since many rows have a single item.
    min_fraction = 0.1 if ragged else 0.5
    candidates = [key for key in samples if key != WHITESPACE and scores[key][0] > min_fraction]
    if not candidates:
        return max(samples, key=lambda key: (scores[key][0] > 0.5, scores[key][0] > 0))
    if candidates[0] == "\t" and _is_whitespace_separated_numbers(samples["\t"]):
        return "\t" if _has_header("\t", samples, lines) else WHITESPACE
    has_decimal_commas = "," in candidates and any(
        _has_commas_only_in_numbers(rows)
        # Semicolons are rare in names, but "Route 1,5" can be two cells.
        and (
            (key == ";" and key in candidates) or len(rows[-1].cells) > len(samples[","][-1].cells)
        )
        for key, rows in samples.items()
        if key != ","
    )
    if has_decimal_commas:
        # In "7,12|35|81", the key and the first item of a list resemble one number.
        if _has_header(",", samples, lines) or _are_keyed_integer_lists(samples[","]):
            return ","
        candidates.remove(",")
        candidates = candidates or [max(samples, key=lambda key: (key != ",", scores[key]))]
    best = max(candidates, key=scores.__getitem__)
    tied = [separator for separator in candidates if scores[separator] == scores[best]]
    if len(tied) > 1 and best in ";|":
        raise InputError(
            f"{origin}: either {' or '.join(map(describe_separator, tied))} could separate the "
            f"fields. Choose with {format_option('separator')}"
        )
    return best


def _has_header(separator: str, samples: dict[str, list[Row]], lines: dict[int, str]) -> bool:
    """Return whether ``separator`` splits the row above the numeric data into a name per column.

    A title can contain the separator too, so two of three signs are required: no space follows the
    separator, the names are in the lexicon, and the first column holds single numbers.
    """
    rows = samples[separator]
    start = next((index for index, row in enumerate(rows) if any(map(is_number, row.cells))), 0)
    if start == 0:
        return False
    header, body = rows[start - 1], rows[start:]
    modal_width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    if not 1 < header.nonempty_count == len(header.cells) == modal_width:
        return False
    for other, other_rows in samples.items():
        # Comma-separated names may contain spaces, so whitespace can split them evenly by chance.
        if other != separator and (separator, other) != (",", WHITESPACE):
            widths = {len(row.cells) for row in other_rows if row.line >= header.line}
            if len(widths) == 1 and widths != {1}:
                return False
    signs = (
        f"{separator} " not in lines[header.line],
        all(map(is_familiar, header.cells)),
        all(row.cells[0].isdigit() for row in body),
    )
    return sum(signs) >= 2


def _are_keyed_integer_lists(rows: list[Row]) -> bool:
    """Return whether all comma-separated ``rows`` hold a distinct integer key and an integer list.

    Decimals have leading zeros, as in ``1,05``, or repeat an integer part if there are many rows.
    """
    return len({row.cells[0] for row in rows}) == len(rows) >= _MIN_KEYED_ROWS and all(
        len(row.cells) == 2 and row.cells[0].isdigit() and _INTEGER_LIST.fullmatch(row.cells[1])
        for row in rows
    )


def _score_separator(rows: list[Row]) -> tuple[float, float]:
    """Return the fraction of rows with several cells, and the fraction with the modal width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    total = max(len(rows), 1)
    return widths.total() / total, max(widths.values(), default=0) / total


def _is_whitespace_separated_numbers(rows: list[Row]) -> bool:
    """Return whether tabs and spaces both separate numbers, as in some KONECT files."""
    cells = [cell for row in rows[len(rows) // 2 :] for cell in row.cells]
    has_spaces = any(" " in cell for cell in cells)
    return has_spaces and all(is_number(word) for cell in cells for word in cell.split())


def _has_commas_only_in_numbers(rows: list[Row]) -> bool:
    body = rows[len(rows) // 2 :]
    return bool(body) and all(is_number(cell) for row in body for cell in row.cells if "," in cell)
