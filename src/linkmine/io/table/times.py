"""Parsing of dates, timestamps and spreadsheet serial dates into Unix seconds."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, partial

import numpy as np
import polars as pl

from linkmine.data.ids.string_views import StringViews, as_series
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import parse_name
from linkmine.io.table.iso_times import parse_iso_times
from linkmine.io.table.numbers import NumberReader, is_number
from linkmine.io.table.table import Batch, Table, table_from_frame
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

# 1980 to 2100: no two units of Unix time overlap there.
_MIN_TIMESTAMP, _MAX_TIMESTAMP = 3.15e8, 4.1e9
_UNITS = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_COMPACT_FORMAT_RANGES = {"%Y%m%d": (19000101, 21001231), "%Y%m%d%H%M%S": (19000101e6, 21010101e6)}
_TIME_RANGES = [
    (1900, 2100),
    *_COMPACT_FORMAT_RANGES.values(),
    *((_MIN_TIMESTAMP * u, _MAX_TIMESTAMP * u) for u in (1, *_UNITS)),
]
_YEAR_1000 = -3.06e10
_DATE_ORDERS = {"day": ("%d", "%m"), "month": ("%m", "%d")}
_SERIAL_DAYS, _SERIAL_EPOCH = (20_000, 73_050), 25_569  # 1954 to 2099, and 1970-01-01
# A spreadsheet shows a time of day as one on its day 0.
_CLOCK_PATTERN = r"(?i)^(?:1899-12-3\d )?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?$"
_DATE_PATTERN = re.compile(
    r"""(?ix)
    ((?P<weekday>(mon|tue|wed|thu|fri|sat|sun)[a-z]*) (?P<gap0>,?\ +))?
    (?P<first>\d{1,2}|\d{4}|[a-z]{3,9})  (?P<gap1>[-/.,\ ]{1,2})
    (?P<second>\d{1,2}|[a-z]{3,9})       (?P<gap2>[-/.,\ ]{1,2})
    (?P<third>\d{1,2}|\d{4})
    (   (?P<gap3>T|,?\ +|\ at\ ) \d{1,2}:\d\d (?P<seconds>:\d\d(\.\d+)?)?
        (?P<half>\ ?[ap]m)? ((?P<offset>\ ?(Z|[-+]\d\d(:?\d\d)?)) | (?P<utc>\ ?(UTC|GMT)))?
    )?"""
)


def read_times(series: pl.Series, time_format: str | None = None) -> Float64Array:
    """Read a whole column as Unix seconds. Numbers that are not dates are unchanged.

    >>> read_times(pl.Series(["2/1/1970", "31/1/1970 0:01"])).tolist()
    [86400.0, 2592060.0]
    """
    table = table_from_frame(series.to_frame(series.name or "time"), "the times")
    reader = TimeReader(table, 0, time_format)
    for batch in table.batches:
        reader.add(batch)
    return reader.finish()


def are_dates(latest: float) -> bool:
    """Return whether times whose maximum is ``latest`` are Unix seconds, not plain numbers."""
    return bool(_MIN_TIMESTAMP <= latest <= _MAX_TIMESTAMP)


def convert_to_days(durations: Float64Array, latest: float) -> Float64Array:
    """Convert time differences to days. Plain numbers are assumed to be days already."""
    return durations / 86_400 if are_dates(latest) else durations


def format_time(seconds: float) -> str:
    """Format a time for `read_times` to parse: from 1980 to 2100 as a date, in UTC.

    >>> format_time(1609372800), format_time(1609403160), format_time(8.0)
    ('2020-12-31', '2020-12-31 08:26:00', '8')
    """
    if not are_dates(seconds):
        return repr(float(seconds)).removesuffix(".0")
    timestamp = datetime.fromtimestamp(float(seconds), UTC).replace(tzinfo=None)
    return timestamp.isoformat(" ").removesuffix(" 00:00:00")


def looks_like_times(cells: Sequence[object]) -> bool:
    """Return whether the numeric cells are all in the range of years, dates or Unix times."""
    numbers = [float(str(cell).replace(",", ".")) for cell in cells if is_number(cell)]
    return bool(numbers) and any(
        low <= min(numbers) and max(numbers) <= high for low, high in _TIME_RANGES
    )


def looks_like_dates(cells: Sequence[object]) -> bool:
    """Return whether most cells are dates, as date objects or as text."""
    return sum(_infer_format(str(cell), "day") is not None for cell in cells) > len(cells) / 2


def looks_like_clock_times(cells: Sequence[str]) -> bool:
    """Return whether most cells are times of day."""
    return sum(re.match(_CLOCK_PATTERN, cell) is not None for cell in cells) > len(cells) / 2


def matches_time_format(cells: Sequence[object], time_format: str) -> bool:
    """Return whether all cells are text in ``time_format``."""
    text = pl.Series([cell if isinstance(cell, str) else "" for cell in cells], dtype=pl.String)
    return not np.isnan(_parse_with_format(text, time_format)).any()


def strip_clock_times(cells: Sequence[str]) -> list[str]:
    """Return dates without their times of day."""
    return [re.sub(r"(T|,? +| at )\d\d?:.*", "", cell) for cell in cells]


def read_clock_times(table: Table, batch: Batch, column: int) -> Float64Array:
    """Read times of day as seconds since midnight."""
    cells = batch.get_series(column).cast(pl.String)
    hours, minutes, seconds, half = cells.str.extract_groups(_CLOCK_PATTERN).struct.unnest()
    if hours.has_nulls():
        row = hours.is_null().arg_true()[0]
        problem = f"{table.format_column(column)} holds {format_value(cells[row])}, not a time"
        raise table.make_error(batch, row, problem)
    hours = hours.cast(pl.Int64)
    hours = (hours % 12 + 12 * (half.str.to_lowercase() == "pm").cast(pl.Int64)).fill_null(hours)
    total = 3600 * hours + 60 * minutes.cast(pl.Int64) + seconds.cast(pl.Float64).fill_null(0)
    return total.to_numpy()


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """Parse dates, with the day or the month first as ``order`` says. Other cells become null."""
    distinct = text.unique().drop_nulls()
    sample = distinct.gather_every(len(distinct) // 200 + 1)
    formats = {_infer_format(cell, order) for cell in sample}
    seconds = np.full(len(text), np.nan)
    for format in filter(None, formats):
        seconds = np.fmin(seconds, _parse_with_format(text, format))
    microseconds = pl.Series(np.round(seconds * 1e6), nan_to_null=True)
    return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))


def find_date_order(table: Table, column: int) -> str | None:
    """Return ``day`` or ``month``, whichever the sampled dates have first, or None if unclear."""
    cells = (str(row[column]) for row in table.sample_rows() if column < len(row) and row[column])
    text = pl.Series(list(cells), dtype=pl.String)
    day, month = (parse_dates(text, order) for order in _DATE_ORDERS)
    if day.count() != month.count():
        return "day" if day.count() > month.count() else "month"
    return "day" if day.equals(month) or text.str.contains(r"^\d+\.").all() else None


def resolve_date_order(table: Table, column: int) -> str:
    """Return `find_date_order`, or raise."""
    if (order := find_date_order(table, column)) is None:
        raise InputError(
            f"{table.origin}: the dates in {table.format_column(column)} could have the day or the "
            "month first, so they cannot be compared"
        )
    return order


class TimeReader:
    """Read one column as times, batch by batch. The format is resolved from the whole column.

    Attributes
    ----------
    date_order
        ``day`` or ``month``: which comes first where the column does not show it. `finish` sets it.
    is_serial
        Whether numbers are a spreadsheet's serial dates. If it is None, `finish` decides.
    """

    def __init__(
        self, table: Table, column: int, time_format: str | None = None, error_hint: str = ""
    ) -> None:
        self.date_order: str | None = None
        self.is_serial: bool | None = None
        self._table = table
        self._column = column
        self._format = time_format
        self._error_hint = error_hint
        self._allocator = get_allocator()
        cells = table.sample_column(column)
        is_numeric = time_format is None and sum(map(is_number, cells)) > len(cells) / 2
        self._number_reader = NumberReader(table, column, error_hint) if is_numeric else None
        # The batches parsed day first and month first. An order is dropped once it fails.
        self._batches_by_order = {order: [np.empty(0)] for order in _DATE_ORDERS}
        self._ambiguity_error: InputError | None = None
        # Dates such as 21-03-15 are also parsed year first, to compare the resulting ranges.
        first = str(cells[0]).strip() if cells and time_format is None else ""
        self._year_first_format = _infer_year_first_format(first)
        self._year_first_batches = [np.empty(0)]

    def add(self, batch: Batch) -> None:
        """Parse the next batch, or raise for the first cell that is not a time."""
        if self._number_reader is not None:
            numbers = self._number_reader.read(batch)
            seconds_by_order = dict.fromkeys(self._batches_by_order, numbers)
        else:
            seconds_by_order = self._read_dates(batch)
        for order, seconds in seconds_by_order.items():
            self._batches_by_order[order].append(self._allocator.spill(seconds))
        is_unparsed = {order: ~np.isfinite(seconds) for order, seconds in seconds_by_order.items()}
        self._batches_by_order = {
            order: batches
            for order, batches in self._batches_by_order.items()
            if not is_unparsed[order].any()
        }
        if not self._batches_by_order:
            row = max(int(rows.argmax()) for rows in is_unparsed.values())
            raise self._make_cell_error(batch, row)
        if len(self._batches_by_order) > 1 and self._ambiguity_error is None:
            self._record_ambiguity(batch, *seconds_by_order.values())

    def finish(self) -> Float64Array:
        """Return the column, or raise if the order of day and month is still ambiguous."""
        if len(self._batches_by_order) > 1 and self._ambiguity_error is not None:
            known = self.date_order or find_date_order(self._table, self._column)
            if known is None:
                raise self._ambiguity_error
            self._batches_by_order = {known: self._batches_by_order[known]}
        order, batches = next(iter(self._batches_by_order.items()))
        if (
            self._year_first_format
            and any(map(len, batches))
            and 2 * _compute_time_range(self._year_first_batches) < _compute_time_range(batches)
        ):
            raise InputError(
                f"{self._table.origin}: {self._table.format_column(self._column)} could have the "
                f"year first. Pass {format_option('time_format')}, such as "
                f"{format_value(self._year_first_format)}"
            )
        if len(self._batches_by_order) == 1:
            self.date_order = order
            self._table.notes.append(f"Dates were read with the {order} first.")
        if self._number_reader is None:
            return self._allocator.concatenate(batches)
        self._number_reader.finish()
        return self._convert_to_seconds(self._allocator.concatenate(batches))

    def _read_dates(self, batch: Batch) -> dict[str, Float64Array]:
        cells = batch.columns[self._column]
        is_inferred = self._format is None and not self._year_first_format
        seconds = parse_iso_times(cells) if is_inferred and isinstance(cells, StringViews) else None
        if seconds is not None:
            return dict.fromkeys(self._batches_by_order, seconds)
        cells = as_series(cells)
        if cells.dtype in (pl.Date, pl.Datetime):
            return dict.fromkeys(self._batches_by_order, _to_unix_seconds(cells))
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
            raise self._make_cell_error(batch, 0)
        text = cells.cast(pl.String).str.strip_chars()
        if self._format is not None:
            return dict.fromkeys(self._batches_by_order, _parse_with_format(text, self._format))
        parse = cache(partial(_parse_with_format, text))  # most formats serve both orders
        if self._year_first_format:
            self._year_first_batches.append(self._allocator.spill(parse(self._year_first_format)))
        return {order: _parse_mixed_formats(text, order, parse) for order in self._batches_by_order}

    def _record_ambiguity(
        self, batch: Batch, day_first: Float64Array, month_first: Float64Array
    ) -> None:
        if not (differing := day_first != month_first).any():
            return
        row = int(differing.argmax())
        cell = batch.get_series(self._column)[row].strip()
        if not re.match(r"\d+\.", cell):  # dates written with points have the day first
            formats = (format_value(_infer_format(cell, order)) for order in _DATE_ORDERS)
            self._ambiguity_error = self._table.make_error(
                batch,
                row,
                f"{format_value(cell)} could have the day or the month first. "
                f"Set {format_option('time_format')} to {' or '.join(formats)}",
            )

    def _make_cell_error(self, batch: Batch, row: int) -> InputError:
        cell = batch.get_series(self._column)[row]
        if cell is None:
            problem = "nothing, not a time"
        elif self._format is not None:
            problem = f"{format_value(cell)}, which is not written as {format_value(self._format)}"
        else:
            problem = (
                f"{format_value(cell)}, which is not a time in the column's format. "
                f"{format_option('time_format')} takes a pattern such as '%d/%m/%Y %H:%M'"
            )
        title = self._table.format_column(self._column)
        return self._table.make_error(batch, row, f"{title} holds {problem}{self._error_hint}")

    def _convert_to_seconds(self, numbers: Float64Array) -> Float64Array:
        """Convert serial dates, dates without separators, and Unix times in a finer unit."""
        minimum, maximum = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        if self.is_serial is None:
            header = parse_name(self._table.columns[self._column])
            is_named = header.mentions((*lexicon.DATE, "datetime"))
            is_date_column = is_named or (numbers[:1000] % 1).any()
            is_in_range = _SERIAL_DAYS[0] <= minimum <= maximum <= _SERIAL_DAYS[1]
            self.is_serial = bool(is_date_column and is_in_range)
        if self.is_serial and maximum <= _SERIAL_DAYS[1]:
            self._table.notes.append("Times were read as a spreadsheet's serial dates.")
            numbers -= _SERIAL_EPOCH
            return np.round(np.multiply(numbers, 86_400, out=numbers), 3, out=numbers)
        for format, (low, high) in _COMPACT_FORMAT_RANGES.items():
            if low <= minimum <= maximum <= high:
                parse_chunk = partial(_parse_compact_dates, numbers, format)
                seconds = self._allocator.build_in_chunks(len(numbers), parse_chunk)
                if np.isfinite(seconds.sum()):
                    return seconds
        for unit, name in _UNITS.items():
            if _MIN_TIMESTAMP * unit <= maximum <= _MAX_TIMESTAMP * unit:
                max_coarser = _MAX_TIMESTAMP * unit / 1e3
                select_coarser = partial(_select_in_range, numbers, _MIN_TIMESTAMP, max_coarser)
                if len(outliers := self._allocator.build_in_chunks(len(numbers), select_coarser)):
                    raise InputError(
                        f"{self._table.origin}: {self._table.format_column(self._column)} mixes "
                        f"units of time: {maximum:.0f} is in {name}, and {outliers[0]:.0f} is not"
                    )
                return np.divide(numbers, unit, out=numbers)
        return numbers


def _parse_compact_dates(numbers: Float64Array, format: str, chunk: slice) -> Float64Array:
    return _parse_with_format(pl.Series(numbers[chunk]).cast(pl.Int64).cast(pl.String), format)


def _select_in_range(numbers: Float64Array, low: float, high: float, chunk: slice) -> Float64Array:
    return numbers[chunk][(numbers[chunk] >= low) & (numbers[chunk] <= high)]


def _parse_mixed_formats(
    text: pl.Series, order: str, parse: Callable[[str], Float64Array]
) -> Float64Array:
    """Parse in the format of the first unparsed cell, until all are parsed or one fails."""
    seconds = np.full(len(text), np.nan)
    while (is_unparsed := np.isnan(seconds)).any():
        row = int(is_unparsed.argmax())
        format = _infer_format(text[row] or "", order)
        if format is None or np.isnan(parse(format)[row]):
            break
        seconds[is_unparsed] = parse(format)[is_unparsed]
    return seconds


def _infer_format(cell: str, order: str) -> str | None:
    """Return the strftime pattern of a date. ``order`` disambiguates 01/02/2020."""
    if (match := _DATE_PATTERN.fullmatch(cell)) is None:
        return None
    groups = match.groupdict("")
    year = "%Y" if len(groups["third"]) == 4 else "%y"
    if (groups["first"] + groups["second"]).isalpha():
        return None
    if groups["first"].isalpha():
        first, second, third = "%B", "%d", year
    elif len(groups["first"]) == 4:
        first, second, third = "%Y", "%B" if groups["second"].isalpha() else "%m", "%d"
    else:
        first, second = ("%d", "%B") if groups["second"].isalpha() else _DATE_ORDERS[order]
        third = year
    format = "%A" * bool(groups["weekday"]) + groups["gap0"]
    format += first + groups["gap1"] + second + groups["gap2"] + third
    if groups["gap3"]:
        format += groups["gap3"] + ("%I:%M" if groups["half"] else "%H:%M")
        endings = {"seconds": ":%S%.f", "half": " %p", "offset": "%#z", "utc": groups["utc"]}
        format += "".join(code for name, code in endings.items() if groups[name])
    return format


def _infer_year_first_format(cell: str) -> str | None:
    """Return the pattern that reads a date of three short numbers with its year first."""
    format = _infer_format(cell, "day") or ""
    swapped = re.sub(r"^%d(\W+%m\W+)%y", r"%y\1%d", format)
    return None if swapped == format else swapped


def _compute_time_range(batches: list[Float64Array]) -> float:
    """Return the difference between the latest and earliest times, or NaN if any is NaN."""
    bounds = [bound for batch in batches if len(batch) for bound in (batch.min(), batch.max())]
    return float(np.ptp(bounds))


def _parse_with_format(text: pl.Series, format: str) -> Float64Array:
    """Return Unix seconds, with NaN for the cells that do not match ``format``."""
    try:
        seconds = _to_unix_seconds(text.str.to_datetime(format, time_unit="us", strict=False))
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{format_option('time_format')} cannot be {format_value(format)}: {cause}"
        ) from None
    return np.where(seconds < _YEAR_1000, np.nan, seconds)  # %Y accepts 20, as the year 20


def _to_unix_seconds(datetimes: pl.Series) -> Float64Array:
    return np.asarray(datetimes.dt.epoch("us").to_numpy(), np.float64) / 1e6
