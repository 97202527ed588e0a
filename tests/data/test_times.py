from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.data.ids.string_views import StringViews
from linkmine.io.table import table
from linkmine.io.table.iso_times import parse_iso_times
from linkmine.io.table.times import format_time, read_times

MIDNIGHT = datetime(2020, 12, 31, tzinfo=UTC)
MORNING = MIDNIGHT.replace(hour=8, minute=26)
PATTERNS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y/%m/%d %H:%M",
    "%Y%m%d",
    "%Y%m%d%H%M%S",
    "%d/%m/%Y",
    "%m/%d/%Y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%A, %d %B %Y %I:%M%p",
]
datetimes = st.datetimes(datetime(1981, 1, 1), datetime(2060, 1, 1))


def parse_times(*cells, time_format=None):
    return read_times(pl.Series(cells), time_format).tolist()


@given(instants=st.lists(datetimes, max_size=8), pattern=st.sampled_from(PATTERNS))
def test_formatted_dates_match_strptime(instants, pattern):
    cells = [instant.strftime(pattern) for instant in [*instants, MORNING]]
    expected = [datetime.strptime(cell, pattern).replace(tzinfo=UTC).timestamp() for cell in cells]
    assert parse_times(*cells) == expected


@given(instant=datetimes, quarters=st.integers(-48, 56))
def test_zones_are_converted(instant, quarters):
    zoned = instant.replace(tzinfo=timezone(timedelta(minutes=15 * quarters)))
    assert parse_times(zoned.isoformat()) == [zoned.timestamp()]


@pytest.mark.parametrize(
    "cell",
    [
        *(int(MORNING.timestamp()) * 1000**power for power in range(4)),
        "1609403160000",
        "2020-12-31T08:26Z",
        "2020-12-31 08:26:00 UTC",
        " 12/31/2020 8:26 ",
        "December 31, 2020 at 8:26 am",
        MORNING,
        MORNING.replace(tzinfo=None),
    ],
)
def test_equivalent_formats_give_the_same_timestamp(cell):
    assert parse_times(cell) == [MORNING.timestamp()]


def test_typed_columns():
    assert parse_times(date(2020, 12, 31)) == parse_times(20201231) == [MIDNIGHT.timestamp()]
    in_tokyo = pl.Series([MORNING]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    assert read_times(in_tokyo).tolist() == [MORNING.timestamp()]
    assert read_times(pl.Series([], dtype=pl.String)).size == 0


def test_non_date_numbers_are_unchanged():
    assert parse_times(1, 2, 8, 9) == parse_times("1", "2", "8", "9") == [1, 2, 8, 9]
    assert parse_times(2019.5, -3.0) == [2019.5, -3]
    assert parse_times(20201231, 20201232) == [20201231, 20201232]


def test_formats_may_differ_from_row_to_row():
    assert (
        parse_times("31/12/2020", "2020-12-31", "31 Dec 2020", "31/12/20")
        == [MIDNIGHT.timestamp()] * 4
    )


def test_last_batch_resolves_day_month_order(monkeypatch):
    monkeypatch.setattr(table, "_ROW_BATCH_SIZE", 2)
    ambiguous = ["01/02/2020"] * 5
    assert format_time(parse_times(*ambiguous, "13/02/2020")[0]) == "2020-02-01"
    assert format_time(parse_times(*ambiguous, "02/13/2020")[0]) == "2020-01-02"
    with pytest.raises(lm.InputError, match=r"row 1: .*time_format.*'%d/%m/%Y' or '%m/%d/%Y'"):
        parse_times(*ambiguous)


def test_unambiguous_dates_need_no_time_format():
    assert format_time(parse_times("02/02/2020")[0]) == "2020-02-02"
    assert format_time(parse_times("01.02.2020")[0]) == "2020-02-01"
    assert format_time(parse_times("01/02/2020", time_format="%m/%d/%Y")[0]) == "2020-01-02"


@pytest.mark.parametrize(
    ("cells", "time_format", "message"),
    [
        (["13/01/2020", "01/13/2020"], None, "row 2: .* not a time in the column's format"),
        (["2020-02-28", "2020-02-30"], None, "row 2: .*'2020-02-30'"),
        (["2020-02-28", None], None, "row 2: .* nothing"),
        (["soon"], None, "'soon', which is not a time"),
        ([1.0, float("inf")], None, "row 2"),
        ([[1], [2]], None, "row 1"),
        ([1609403160, 1609403160000], None, "mixes units"),
        (["1/2/20"], "%d/%m/%Y", "not written as '%d/%m/%Y'"),
        (["12"], "%H", "time_format.* cannot be '%H'"),
    ],
)
def test_invalid_times_raise_input_error(cells, time_format, message):
    with pytest.raises(lm.InputError, match=message):
        parse_times(*cells, time_format=time_format)


@given(seconds=st.integers(-(10**6), 4 * 10**6) | st.integers(10**8, 5 * 10**9), half=st.booleans())
def test_format_time_round_trips(seconds, half):
    assert parse_times(format_time(seconds + half / 2)) == [seconds + half / 2]


def test_leading_two_digit_year_is_ambiguous():
    dates = pl.Series(["21-03-15", "21-04-02", "21-12-28"])
    with pytest.raises(lm.InputError, match=r"could have the year first.*'%y-%m-%d'"):
        read_times(dates)
    assert read_times(dates, "%y-%m-%d")[0] == 1615766400
    assert read_times(pl.Series(["15-03-21", "02-04-21", "28-12-21"]))[0] == 1615766400


@given(st.datetimes(datetime(1001, 1, 1)), st.sampled_from([10, 19, 21, 26]), st.sampled_from("T "))
def test_iso_times_match_the_standard_library(instant, length, separator):
    text = instant.isoformat(separator, "microseconds")[:length] + "Z" * (length == 21)
    expected = datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    assert parse_iso_times(StringViews.from_series(pl.Series([text]))) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2023-02-29",
        "1900-02-29",
        "2024-13-01",
        "2024-04-31",
        "2024-01-00",
        "2024-01-01Z",
        "2024-01-01T24:00:00",
        "2024-01-01T00:00:00.",
        "2024-01-01T00:00:00+01:00",
        "2024-01-0x",
    ],
)
def test_iso_parser_returns_none_for_other_formats(text):
    assert parse_iso_times(StringViews.from_series(pl.Series(["2024-02-29", text]))) is None
