"""Parsing of numbers with a decimal point or comma, digit grouping and currency signs."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import polars as pl

from linkmine.data.ids.string_views import StringViews
from linkmine.io.table.decimals import parse_short_decimals
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

NUMBER_PATTERN = r"(?i)^[-+]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf(inity)?)$"
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
PRESENT = ("1", "1.0", "true", "t", "yes", "y", "x")
ABSENT = ("0", "0.0", "false", "f", "no", "n", "?", "nan")
_NUMBER = re.compile(NUMBER_PATTERN)
_AFFIX = r"[-+\u2212\u2013()%$£¥€ ]{0,3}"
_FORMATTED_NUMBER = re.compile(rf"{_AFFIX}\d+([.,' ]\d{{3}})*([.,]\d+)?{_AFFIX}")
_AMBIGUOUS_PATTERN = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# By decimal separator: a number grouped in thousands, or in India's lakhs and crores.
_GROUPED_PATTERNS = {
    decimal: rf"^[-+]?[1-9]\d?\d?(([{grouping}'\u2019\s]\d{{3}})+|(,\d\d)+,\d{{3}})"
    rf"([{decimal}]\d*)?$"
    for decimal, grouping in (".,", ",.")
}


def is_number(cell: object) -> bool:
    """Return whether a cell holds a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(str(cell)) is not None


def is_numeral(cell: str) -> bool:
    """Return whether a cell is 1 to 18 ASCII digits. `str.isdigit` accepts more than `int`."""
    return cell.isascii() and cell.isdigit() and len(cell) <= 18


def resembles_number(cell: object) -> bool:
    """Return whether a cell is a number, allowing for display formatting.

    >>> [resembles_number(cell) for cell in ("(0.5)", "$1,299.50", "12 %", "A4", "2021-03-05")]
    [True, True, True, False, False]
    """
    return is_number(cell) or _FORMATTED_NUMBER.fullmatch(normalize("NFKC", str(cell))) is not None


def parse_sample_numbers(cells: list[str], probe: list[str]) -> Float64Array:
    """Parse sampled cells leniently, with NaN for text, or for all if ``probe`` has no number."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        is_numeric = any(map(resembles_number, probe))
        numbers = np.array([_parse_leniently(cell) if is_numeric else np.nan for cell in cells])
    return numbers.clip(-1e100, 1e100)


def _parse_leniently(cell: str) -> float:
    if not resembles_number(cell):
        return np.nan
    digits = re.sub(r"[.,](?=\d{3}([.,]|$))(?<!^0.)|[^\d.,]", "", normalize("NFKC", cell))
    try:
        magnitude = float(cell if is_number(cell) and "," not in cell else digits.replace(",", "."))
    except ValueError:
        return np.nan
    return -abs(magnitude) if re.match(r"\W*[-(\u2212]", cell) else magnitude


def parse_formatted_numbers(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    """Read numbers that may have a currency sign and grouped thousands. Other cells become null.

    The decimal separator is inferred from the unambiguous cells, and defaults to ``decimal``.

    >>> parse_formatted_numbers(pl.Series(["$1,299.50", "2,000", "call us"])).to_list()
    [1299.5, 2000.0, None]
    """
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if cells.dtype.is_nested():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    text = cells.cast(pl.String).str.normalize("NFKC")
    text = text.str.replace_all(r"[\p{Sc}%]", "").str.strip_chars()
    parsed = {
        radix: text.str.extract(
            rf"^([-+]?([1-9]\d?\d?([{grouping}'\s]\d{{3}})+|\d*)([{radix}]\d*)?([eE][-+]?\d+)?)$"
        )
        .str.replace_all(rf"[{grouping}'\s]", "")
        .str.replace(",", ".")
        .cast(pl.Float64, strict=False)
        for radix, grouping in (".,", ",.")
    }
    point, comma = parsed.values()
    if point.null_count() != comma.null_count():
        return min(point, comma, key=pl.Series.null_count)
    if decimal is None and (ambiguous := cells.filter(point != comma)).len():
        raise InputError(
            f"{format_value(ambiguous[0])} could be a fraction or have grouped thousands. "
            f"Set the decimal separator with {format_option('decimal')}, or remove the grouping"
        )
    return parsed[decimal or "."]


class NumberReader:
    """Read one column as floats, batch by batch, while inferring its decimal separator.

    With ``flags``, the words in `FLAGS` are numbers too. Cells in ``nulls`` give NaN.
    """

    def __init__(
        self,
        table: Table,
        column: int,
        error_hint: str = "",
        *,
        flags: bool = False,
        nulls: Sequence[str] = (),
    ) -> None:
        self._flags = flags
        self._nulls = [marker.lower() for marker in nulls]
        self._table = table
        self._column = column
        self._error_hint = error_hint
        self._decimal = table.decimal
        self._is_separator_known = table.decimal is not None
        self._ambiguity_error: InputError | None = None
        self._has_decimal_commas = False

    def read(self, batch: Batch) -> Float64Array:
        """Return the batch's numbers, or raise for the first non-numeric cell."""
        views = batch.columns[self._column]
        if isinstance(views, StringViews):
            if (integers := views.to_integers()) is not None:
                return integers.astype(np.float64)
            decimal = self._decimal if self._is_separator_known else None
            if decimal and (decimals := parse_short_decimals(views, decimal)) is not None:
                return decimals
        cells = batch.get_series(self._column)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            numbers = cells.cast(pl.Float64)
        elif cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            numbers = self._parse_text(batch, cells.cast(pl.String))
        else:
            numbers = pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
        if numbers.has_nulls() and self._nulls and not cells.dtype.is_nested():
            is_null = cells.cast(pl.String).fill_null("").str.to_lowercase().is_in(self._nulls)
            numbers = numbers.set(is_null, np.nan)
        if numbers.has_nulls():
            row = numbers.is_null().arg_true()[0]
            title = self._table.format_column(self._column)
            found = "nothing" if cells[row] is None else format_value(cells[row])
            problem = f"{title} holds {found}, not a number{self._error_hint}"
            raise self._table.make_error(batch, row, problem)
        return numbers.to_numpy()

    def finish(self) -> None:
        """Raise if the separator is still ambiguous between decimal and thousands."""
        if self._ambiguity_error is not None and not self._is_separator_known:
            raise self._ambiguity_error
        note = "Commas in numbers were read as decimal marks."
        if self._has_decimal_commas and note not in self._table.notes:
            self._table.notes.append(note)

    def _parse_text(self, batch: Batch, text: pl.Series) -> pl.Series:
        if not self._is_separator_known:
            self._infer_decimal_separator(batch, text)
        decimal = self._decimal or "."
        self._has_decimal_commas |= decimal == "," and text.str.contains(",", literal=True).any()
        # Swapping the two makes an unexpected point fail as an unexpected comma does.
        swapped = text.str.replace_many([",", "."], [".", ","]) if decimal == "," else text
        numbers = swapped.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            ungrouped = swapped.str.replace_all(r"[^-+\d.]", "").cast(pl.Float64, strict=False)
            is_grouped = text.str.contains(_GROUPED_PATTERNS[decimal]).fill_null(False)
            numbers = ungrouped.zip_with(is_grouped, numbers)
        if self._flags and numbers.has_nulls():
            words = text.str.to_lowercase()
            return numbers.fill_null(
                words.replace_strict(FLAGS, default=None, return_dtype=pl.Float64)
            )
        return numbers

    def _infer_decimal_separator(self, batch: Batch, text: pl.Series) -> None:
        rows = text.str.contains_any([".", ","]).arg_true()
        if rows.is_empty():
            return
        first = text[rows[0]]
        is_decisive = not re.match(_AMBIGUOUS_PATTERN, first)  # avoids a full scan
        evidence = text[rows[:1]] if is_decisive else text
        decimal = _detect_decimal_separator(evidence, self._table.separator)
        if decimal is None:
            cells = (row[self._column : self._column + 1] for row in self._table.sample_rows())
            sampled = pl.Series([str(row[0]) for row in cells if row and row[0]], dtype=pl.String)
            decimal = _detect_decimal_separator(pl.concat([text, sampled]), self._table.separator)
        if self._ambiguity_error is not None and decimal not in (None, self._decimal):
            raise self._ambiguity_error  # an earlier batch was parsed with the other separator
        self._is_separator_known = decimal is not None
        self._decimal = decimal or self._decimal or ("," if "," in first else ".")
        self._ambiguity_error = self._ambiguity_error or self._table.make_error(
            batch,
            rows[0],
            f"{format_value(first)} could be a fraction or have grouped thousands. "
            f"Set the decimal separator with {format_option('decimal')}",
        )


def _detect_decimal_separator(text: pl.Series, separator: str | None) -> str | None:
    """Infer the decimal separator, or None if ambiguous. Some cell must hold a point or comma."""
    punctuated = text.filter(text.str.contains_any([".", ","]))
    if len(unambiguous := punctuated.filter(~punctuated.str.contains(_AMBIGUOUS_PATTERN))):
        last = max(".,", key=unambiguous[0].rfind)
        return last if unambiguous[0].count(last) == 1 else ".,".replace(last, "")
    decimal = "," if "," in punctuated[0] else "."
    # Points group thousands only where commas are decimal, and there files use semicolons.
    if decimal == "." and separator != ";":
        return decimal
    # A format that pads 1,200 with zeros would also write decimals for the integers.
    has_integers = text.str.contains(r"^-?[1-9]\d?\d?$").any()
    is_grouping = has_integers and punctuated.str.ends_with("0").any()
    return ".,".replace(decimal, "") if is_grouping else None
