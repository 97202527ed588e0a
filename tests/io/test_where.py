"""``where`` compares each column in its own type."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import linkmine as lm
from linkmine.io.csv import blocks

TIMES = [datetime(2024, 1, 1, 10), datetime(2024, 1, 1, 18), datetime(2024, 1, 2, 9)]
SECONDS = [int(time.replace(tzinfo=UTC).timestamp()) for time in TIMES]
TIME_COLUMNS = {
    "iso": [time.isoformat() for time in TIMES],
    "named month": [f"{time:%d %b %Y %H:%M}" for time in TIMES],
    "typed": TIMES,
    "zoned": pl.Series(TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "seconds": SECONDS,
    "milliseconds": [1000 * seconds for seconds in SECONDS],
    "serial": [25_569 + seconds / 86_400 for seconds in SECONDS],
}
TABLE = (
    "user,item,qty,limit,ok,country,end,clock\n"
    "1,a,7,10,true,NULL,2024-01-05,9:00\n"
    "2,a,9,8,false,FR,2024-02-05,10:30\n"
    "3,b,10,9,TRUE,-,2024-03-05,6:00 pm\n"
)


def list_users(data, where, **options):
    options = {"user": "user", "item": "item", "time": False, "value": False} | options
    return lm.read_interactions(data, where=where, **options).users.to_list()


@pytest.mark.parametrize("column", TIME_COLUMNS)
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("time >= '2024-01-01T12:00:00'", [2, 3]),
        ("time < '2024-01-02'", [1, 2]),
        ("'2024-01-01T20:00:00+08:00' > time", [1]),
        ("time BETWEEN '2024-01-01 12:00' AND DATE '2024-01-02'", [2]),
        ("time IN ('2024-01-01T18:00', '2024-01-02 09:00:00')", [2, 3]),
        ("day(time) = 2", [3]),
    ],
)
def test_times_are_compared_as_times(tmp_path, column, where, expected):
    frame = pl.DataFrame({"user": [1, 2, 3], "item": list("aab"), "time": TIME_COLUMNS[column]})
    frame.write_csv(tmp_path / "log.csv")
    frame.write_parquet(tmp_path / "log.parquet")
    lm.save(lm.read_interactions(frame), tmp_path / "log.lmk")
    for name in "log.csv", "log.parquet", "log.lmk":
        assert lm.read_interactions(tmp_path / name, where=where).users.to_list() == expected


@pytest.mark.parametrize("days", [[45300, 45400], [20240109, 20240418], [date.min, date.max]])
def test_days_are_compared_with_a_date(days):
    frame = pl.DataFrame({"user": [1, 2], "item": ["a", "b"], "date": days})
    assert list_users(frame, "date > '2024-03-01'") == [2]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("qty > '8'", [2, 3]),
        ("qty NOT BETWEEN '8' AND '9.5'", [1, 3]),
        ("qty > -8 AND qty <> '9'", [1, 3]),
        ("qty > limit", [2, 3]),
        ("qty LIKE '1%' OR qty < '8'", [1, 3]),
        ("user <> '1'", [2, 3]),
        ("end >= '2024-02'", [2, 3]),
        ("end LIKE '2024-02%'", [2]),
        ('EXTRACT(month FROM "end") = 2', [2]),
        ("CASE WHEN qty > '8' THEN user ELSE 0 END = 3", [3]),
        ("clock > '9:30'", [2, 3]),
        ("NOT ok", [2]),
        ("ok", [1, 3]),
        ("ok = false", [2]),
        ("country IS NULL", [1]),
        ("country = 'NULL'", [1]),
        ("item > 'a'", [3]),
    ],
)
def test_columns_keep_their_types(write_file, where, expected):
    assert list_users(write_file(TABLE), where) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("qty > 'many'", "cannot compare the numbers in 'qty'"),
        ("qty > '2024-01-01'", "neither Unix times"),
        ("end > 'soon'", "cannot compare the dates in 'end'"),
        ("end > '01/02/2024'", "cannot compare the dates"),
        ("end > 2024", "cannot compare the dates"),
        ("qty > 2024-01-01", "single quotes"),
        ("(qty) > '8'", "cannot evaluate"),
        ("qty > item", "cannot evaluate"),
    ],
)
def test_a_comparison_of_different_types_is_rejected(write_file, where, message):
    with pytest.raises(lm.InputError, match=message):
        list_users(write_file(TABLE), where)


def test_nulls_apply_to_where(write_file):
    assert list_users(write_file(TABLE), "country IS NOT NULL", nulls=["NULL", "-"]) == [2]
    assert list_users(write_file(TABLE), "country IS NOT NULL", nulls="") == [1, 2, 3]


def test_time_format_applies_to_where(write_file):
    path = write_file("user,item,time\n1,a,01/02/2024\n2,b,05/03/2024\n")
    assert list_users(path, "time >= '2024-03-01'", time="time", time_format="%d/%m/%Y") == [2]


@pytest.mark.parametrize("block_size", [1, 1 << 20])
@pytest.mark.parametrize("header", ["Name,Country,Code,Lineitem name", "Order,Country,Code,Item"])
def test_an_order_level_column_selects_whole_orders(write_file, monkeypatch, header, block_size):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", block_size)
    path = write_file(f"{header}\nA1,FR,X,tea\nA1,,,milk\nA1,,,rye\nA2,DE,,tea\nA2,,,jam\n")
    for where, items in (
        ("Country = 'FR'", ["milk", "rye", "tea"]),
        ("Code IS NULL", ["jam", "tea"]),
    ):
        baskets = lm.read_baskets(path, where=where, order=1, item=4).to_lists()
        assert list(map(sorted, baskets)) == [items]


def test_one_of_several_edge_files_may_have_no_matching_row(tmp_path):
    (tmp_path / "a.csv").write_text("source,target,year\nann,bo,2020\n")
    (tmp_path / "b.csv").write_text("source,target,year\nbo,cy,2024\n")
    assert lm.read_graph(tmp_path / "*.csv", where="year > 2021").ids.to_list() == ["bo", "cy"]
    with pytest.raises(lm.InputError, match="no file has a row"):
        lm.read_graph(tmp_path / "*.csv", where="year > 2030")
