"""Converting the columns and literals of a predicate to the types in which they are compared."""

import re
from collections.abc import Callable, Sequence
from datetime import date, time
from functools import cached_property
from numbers import Number

import numpy as np
import polars as pl

from linkmine.data.sql_tokens import Token
from linkmine.io.table.nulls import list_certain_null_markers, list_null_markers
from linkmine.io.table.numbers import FLAGS, parse_formatted_numbers, resembles_number
from linkmine.io.table.table import Batch, Table
from linkmine.io.table.times import (
    are_dates,
    looks_like_clock_times,
    looks_like_dates,
    matches_time_format,
    parse_dates,
    read_clock_times,
    read_times,
    resolve_date_order,
)
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

type Cast = Callable[[pl.Series], pl.Series]

_DATETIME = pl.Datetime("us")


class ColumnOperand:
    """A column in a predicate. Its sample gives its ``type``, which is None if that is empty."""

    def __init__(self, table: Table, index: int, time_format: str | None) -> None:
        self.index, self._table = index, table
        markers = {"", *list_null_markers(table)}
        cells = (row[index] for row in table.sample_rows() if index < len(row))
        self._cells = [c for c in cells if c is not None and str(c).strip() not in markers]
        is_formatted = time_format and matches_time_format(self._cells, time_format)
        self._time_format = time_format if is_formatted else None
        self.type = self._infer_type()

    def _infer_type(self) -> str | None:
        if not (cells := self._cells):
            return None
        typed = {"booleans": bool, "numbers": Number, "dates": date, "times of day": time}
        if not isinstance(cells[0], str):
            return next((name for name in typed if isinstance(cells[0], typed[name])), "other")
        if looks_like_dates(cells):
            return "dates"
        if 2 * sum(map(resembles_number, cells)) > len(cells):
            return "numbers"
        if self._time_format:
            return "dates"
        if looks_like_clock_times(list(map(str, cells))):
            return "times of day"
        return "booleans" if all(str(cell).lower() in FLAGS for cell in cells) else "text"

    def mask_nulls(self, cells: pl.Series, literals: Sequence[str] = ()) -> pl.Series:
        """Replace null markers with null, except for ``literals``, which the predicate tests."""
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return cells
        text = _cast_to_text(cells)
        markers = list(set(list_certain_null_markers(self._table)).difference(literals))
        return text.set(text.is_in(markers).fill_null(False), None)

    def list_casts(self, *, allows_text: bool) -> list[Cast]:
        """List the conversions for use in an arbitrary expression, the likeliest first."""
        as_text: list[Cast] = [_cast_to_text] if allows_text else []
        match self.type:
            case "dates":
                as_iso = [lambda cells: _cast_to_text(self._cast_to_datetimes(cells))]
                return [self._cast_to_datetimes, *as_iso * allows_text]
            case "numbers":
                return [self._cast_to_numbers, *as_text, self._cast_to_datetimes]
            case "times of day":
                return [self._cast_to_times, *as_text]
            case "booleans":
                return [_cast_to_booleans, _cast_to_text]
            case "other":
                return [pl.Series.clone, *as_text]
            case "text":
                has_numbers = any(map(resembles_number, self._cells))
                return [_cast_to_text, *[self._cast_to_numbers] * has_numbers]
        return [_cast_to_text, self._cast_to_numbers, _cast_to_booleans]

    def resolve_comparison(
        self, literals: list[Token], *, is_ordering: bool
    ) -> tuple[Cast, list[str]]:
        """Return this column's conversion for comparing it with ``literals``, and their SQL."""
        texts = [literal.unquote() for literal in literals]
        kinds = {literal.kind for literal in literals}
        unchanged = [literal.text for literal in literals]
        if self.type == "other":
            return pl.Series.clone, unchanged
        if kinds == {"n"} and self.type not in ("dates", "times of day"):
            return self._cast_to_numbers, unchanged
        # Equality with a string keeps the leading zeros of codes such as '01234'.
        is_numeric = is_ordering or "n" in kinds or not isinstance([*self._cells, ""][0], str)
        if self.type in ("numbers", None) and is_numeric:
            numbers = [self._cast_to_numbers(pl.Series([text])).item() for text in texts]
            if None not in numbers:
                return self._cast_to_numbers, list(map(str, numbers))
        if "n" not in kinds and (self.type in ("dates", "numbers", None) or "t" in kinds):
            is_padded = self.type == "dates" and is_ordering
            instants = [self._parse_instant(text, is_padded=is_padded) for text in texts]
            if None not in instants:
                return lambda c: self._cast_to_datetimes(c).to_physical(), list(map(str, instants))
        if self.type == "times of day" and all(looks_like_clock_times([text]) for text in texts):
            times = self._cast_to_times(pl.Series(texts)).to_physical()
            return lambda cells: self._cast_to_times(cells).to_physical(), list(map(str, times))
        if self.type in ("dates", "numbers", "times of day") and (is_ordering or kinds != {"s"}):
            advice = ". Write a date as '2024-03-01' or '2024-03-01 18:30'" * (self.type == "dates")
            raise InputError(
                f"{self._table.origin}: {format_option('where')} cannot compare the {self.type} in "
                f"{self._table.format_column(self.index)} with {', '.join(unchanged)}{advice}"
            )
        return _cast_to_text, unchanged

    def _parse_instant(self, text: str, *, is_padded: bool) -> int | None:
        """Return Unix microseconds. With ``is_padded``, a year or a month means its first day."""
        if is_padded and re.fullmatch(r"\d{4}(-\d\d)?", text):
            text = f"{text}-01-01"[:10]
        literal = pl.Series([text.strip()])
        day_first, month_first = (parse_dates(literal, order) for order in ("day", "month"))
        instants = {*day_first.to_physical(), *month_first.to_physical()} - {None}
        if len(instants) != 1 and self._time_format:
            instants = {*self._parse_formatted(literal).to_physical()}
        return instants.pop() if len(instants) == 1 else None

    def _cast_to_numbers(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return cells
        integers = cells.cast(pl.Int64, strict=False)  # exact, unlike floats, for long ids
        if integers.count() == cells.count():
            return integers
        decimal = self._table.decimal or ("," if self._table.separator == ";" else ".")
        return parse_formatted_numbers(cells, decimal)

    @cached_property
    def _date_order(self) -> str:
        return resolve_date_order(self._table, self.index)

    def _parse_formatted(self, cells: pl.Series) -> pl.Series:
        parsed = _cast_to_text(cells).str.to_datetime(self._time_format, strict=False)
        return parsed.dt.epoch("us").cast(_DATETIME)

    def _cast_to_datetimes(self, cells: pl.Series) -> pl.Series:
        """Return times in UTC, without a time zone."""
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.dt.epoch("us").cast(_DATETIME)
        if self._time_format:
            return self._parse_formatted(cells)
        if self.type != "numbers" and not cells.dtype.is_numeric():
            return parse_dates(_cast_to_text(cells), self._date_order)
        # The sample takes part so that every batch gets the same unit.
        sample = pl.Series(list(map(str, self._cells)), dtype=pl.String)
        parts = (self._cast_to_numbers(part).cast(pl.Float64) for part in (sample, cells))
        numbers = pl.concat(parts).to_numpy(writable=True)
        if len(finite := numbers[is_finite := np.isfinite(numbers)]):
            seconds = read_times(pl.Series("date", finite))  # that name admits serial dates
            if np.array_equal(seconds, finite) and not are_dates(finite.max()):
                raise InputError(
                    f"{self._table.origin}: {format_option('where')} cannot compare the numbers in "
                    f"{self._table.format_column(self.index)} with a date: they are neither Unix "
                    "times nor serial dates"
                )
            numbers[is_finite] = np.round(seconds * 1e6)
        return pl.Series(numbers[len(sample) :]).cast(pl.Int64, strict=False).cast(_DATETIME)

    def _cast_to_times(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Time:
            return cells
        distinct = [cell for cell in cells.drop_nulls().unique() if looks_like_clock_times([cell])]
        batch = Batch([pl.Series(distinct, dtype=pl.String)], range(len(distinct)))
        nanoseconds = np.round(read_clock_times(self._table, batch, 0) * 1e9).astype(np.int64)
        mapping = dict(zip(distinct, nanoseconds.tolist(), strict=True))
        parsed = cells.replace_strict(mapping, default=None, return_dtype=pl.Int64)
        return parsed.cast(pl.Time, strict=False)


def _cast_to_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return cells if cells.dtype.is_nested() else cells.cast(pl.String).str.strip_chars(" \t")


def _cast_to_booleans(cells: pl.Series) -> pl.Series:
    flags = {word: bool(value) for word, value in FLAGS.items()}
    return _cast_to_text(cells).str.to_lowercase().replace_strict(flags, default=None)
