import csv
import gzip
import io
import sys
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest

import linkmine as lm
from linkmine.cli.options.dataset_kinds import AnyInput, read_dataset
from linkmine.io.csv import blocks as streaming
from tests.helpers import infer_kind

ROWS = [(1, 10, 5, 1608940800), (1, 20, 3, 1609372800), (2, 10, 4, 1609027200)]
ROWS += [(3, 30, 2, 1609459200)]
PAIRS, RATED = [row[:2] for row in ROWS], [row[:3] for row in ROWS]
TIMED = [(user, item, time) for user, item, _, time in ROWS]


def format_rows(pattern):
    return "".join(
        pattern.format(u=u, i=i, r=r, t=t, d=datetime.fromtimestamp(t, UTC)) + "\n"
        for u, i, r, t in ROWS
    )


def read_rows(path, **options):
    return lm.read_interactions(path, **options).to_polars().rows()


MOVIELENS = "userId,movieId,rating,timestamp\n" + format_rows("{u},{i},{r}.0,{t}")
SHOP = (
    "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
    + format_rows("5{u},{i},A MUG,{r},{d:%m/%d/%Y} 0:00,2.55,{u},France")
)
GRID = "userId,10,20,30\n1,5,3,\n2,4,,\n3,,,2\n"
LAYOUT_CASES = {
    "ratings.csv": (MOVIELENS, ROWS),
    "totals": (MOVIELENS + "Total,4,14,1\n", ROWS),
    "u.data": (format_rows("{u}\t{i}\t{r}\t{t}"), ROWS),
    "ratings.dat": (format_rows("{u}::{i}::{r}::{t}"), ROWS),
    "milliseconds": (format_rows("{u},{i},{r},{t}000"), ROWS),
    "user item time": (format_rows("{u} {i} {t}"), TIMED),
    "user date item": (format_rows("{u},{d:%Y-%m-%dT%H:%M:%SZ},{i}"), TIMED),
    "user item rating": (format_rows("{u} {i} {r}"), RATED),
    "pairs": (format_rows("{u} {i}"), PAIRS),
    "shop": (SHOP, ROWS),
    "books": ('"User-ID";"ISBN";"Book-Rating"\n' + format_rows('"{u}";"{i}";"{r},0"'), RATED),
    "reviews": (
        "overall,reviewerName,asin,reviewTime,reviewerID,unixReviewTime\n"
        + format_rows('{r},Al,{i},"{d:%m %d, %Y}",{u},{t}'),
        ROWS,
    ),
    "about the film": (
        "movie_title,movie_id,release_date,avg_rating,rating_count,user_age,USER_ID,rating\n"
        + format_rows("Up,{i},2009-05-29,4.2,77,30,{u},{r}"),
        RATED,
    ),
    "pandas' index": (",user,item,rating\n" + format_rows("{t},{u},{i},{r}"), RATED),
    "unknown names": ("kunde;ware;note;datum\n" + format_rows("{u};{i};{r};{d:%d.%m.%Y}"), ROWS),
    "one known name": ("id,wine,customer,stars\n" + format_rows("{t},{i},{u},{r}"), RATED),
    "a price is no value": ("user_id,product_id,price\n" + format_rows("{u},{i},9.5"), PAIRS),
    "dates as serial numbers": (
        "user,item,OrderDate\n" + format_rows("{u},{i},4400{r}"),
        [
            (user, item, datetime(2020, 6, 18 + day, tzinfo=UTC).timestamp())
            for user, item, day in RATED
        ],
    ),
    "sessions": ("session_id;user_id;item_id\n" + format_rows("{u};NA;{i}"), PAIRS),
    "known users": ("session_id;user_id;item_id\n" + format_rows("{t};{u};{i}"), PAIRS),
    "lines": ("1 10 20\n2 10\n3 30\n4\n", PAIRS),
    "padded lines": ("1,10,20\n2,10,\n3,30,\n4,,\n", PAIRS),
    "lists in cells": ('user,items\n1,"[10, 20]"\n2,[10]\n3,[30]\n', PAIRS),
    "grid": (GRID, RATED),
    "grid with NA": ("Ratings\n\n" + "user,10,20,30\n1,5,3,NA\n2,4,NA,NA\n3,NA,NA,2\n", RATED),
}


@pytest.mark.parametrize("form", LAYOUT_CASES)
def test_layouts_need_no_options(write_file, form):
    text, expected = LAYOUT_CASES[form]
    assert read_rows(write_file(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A1X,0439,5.0,1609372800\n", [("A1X", "0439", 5, 1609372800)]),
        ("guest,wine\nann,red\n", [("ann", "red")]),
        ("Wines\n\nwine,guest\nred,ann\n", [("ann", "red")]),
        ("guest,red\nguest,white\n", [("guest", "red"), ("guest", "white")]),
        ("user1,item1\nuser2,item1\n", [("user1", "item1"), ("user2", "item1")]),
        ("ann tea jam\nbo jam\n", [("ann", "tea"), ("ann", "jam"), ("bo", "jam")]),
        (",Up,The Game\nann,5,\nbo,,3\n", [("ann", "Up", 5), ("bo", "The Game", 3)]),
        ("1500000000 1600000000\n", [(1500000000, 1600000000)]),
    ],
)
def test_small_files_give_the_expected_rows(write_file, text, expected):
    assert read_rows(write_file(text)) == expected


def test_a_full_grid_has_zeros_for_gaps(write_file):
    path = write_file("name,Up,Heat\nann,5,0\nbo,2,3\n")
    assert read_rows(path, layout="wide") == [("ann", "Up", 5), ("bo", "Up", 2), ("bo", "Heat", 3)]


def test_one_note_names_what_was_and_was_not_used(write_file):
    assert lm.read_interactions(write_file(SHOP)).info["notes"][1:] == [
        "Found users in 'CustomerID', items in 'StockCode', values in 'Quantity', times in "
        "'InvoiceDate'; not used: 'InvoiceNo', 'Description', 'UnitPrice', 'Country'.",
        "Dates were read with the month first.",
        "By their name, the values are amounts. For ratings, pass explicit=True (--explicit).",
    ]


def test_every_format(write_file, tmp_path, monkeypatch):
    frame = pl.read_csv(io.StringIO(MOVIELENS)).with_columns(pl.from_epoch("timestamp"))
    frame.write_parquet(tmp_path / "r.parquet")
    frame.write_ndjson(tmp_path / "r.jsonl")
    frame.write_excel(tmp_path / "r.xlsx")
    write_file(gzip.compress(MOVIELENS.encode()), "r.csv.gz")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MOVIELENS.encode())))
    for source in [*tmp_path.iterdir(), "-", frame]:
        assert read_rows(source) == ROWS


@pytest.mark.parametrize("form", ["grid", "padded lines", "pairs"])
def test_layouts_in_a_workbook(tmp_path, form):
    text, expected = LAYOUT_CASES[form]
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([cell or None for cell in line.replace(" ", ",").split(",")])
    book.save(tmp_path / "r.xlsx")
    assert read_rows(tmp_path / "r.xlsx") == expected


@pytest.mark.parametrize("form", ["shop", "lines", "grid"])
def test_blocks_do_not_change_the_result(write_file, monkeypatch, form):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", 1)
    text, expected = LAYOUT_CASES[form]
    assert read_rows(write_file(text), threads=2) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MOVIELENS + "4,10,,1609372800\n", r"edges.txt, line 6: 'rating' holds nothing"),
        (MOVIELENS + "4,10,inf,1609372800\n", "line 6: a rating must be finite"),
        (MOVIELENS + ",10,4,1609372800\n", "line 6: there is no id in 'userId'"),
        (MOVIELENS + "4,,4,1609372800\n", "line 6: there is no id in 'movieId'"),
        (MOVIELENS + "4,10,4,soon\n", "line 6: 'timestamp' holds 'soon'.*--no-time"),
        (MOVIELENS + "Total,4,4,1\n", "line 6: .* totals"),
        (format_rows("{u} {i} {r}") + "4 10\n", "line 5: the row has 2 fields"),
        ("user,item,rating\n1,2,good\n", "'good', not a number.*--no-value"),
        ("user,item,date\n1,2,01/02/2020\n", "line 2: .*--time-format"),
        (
            "user,shop,food_rating,service_rating\n1,20,3,4\n",
            "--value food_rating.*--value service_rating",
        ),
        ("user,grape,soil\n1,a,b\n", "--item grape.*--item soil"),
        ("1,2014-04-07T10:51:09Z,214536502,0\n", "--value 4.*--no-value"),
        (GRID + "4,2,good,\n", "line 5: .*'good', not a number"),
        (GRID + "1,2,,\n", "--layout wide"),
        ("asiakas,tuote,arvio,hinta\n1,20,3,4\n1,21,30,4\n", "cannot tell which columns"),
        ("name,Up,Heat\nann,5,4\nbo,2,3\n", "--layout wide"),
        ("5,3,,1\n4,,,1\n,1,,5\n", "--layout wide"),
        ("5 3 0 1 0\n4 0 0 1 2\n1 1 0 5 4\n", "--layout wide"),
        ("".join(f"{n} {7 * n % 50} {11 * n % 50}\n" for n in range(30)), "--layout lines"),
        ("ann tea jam\nbo jam milk\n", "--layout lines"),
        ("ann\nbo\n", "two columns"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_or_unclear_file_is_rejected_with_the_cause(write_file, text, message):
    with pytest.raises(lm.InputError, match=message):
        lm.read_interactions(write_file(text))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(
            (LAYOUT_CASES[form][0], "ratings")
            for form in ("ratings.csv", "u.data", "ratings.dat", "books")
        ),
        ("user,movie\nann,Up\n", "ratings"),
        ("who,wine,rating\nann,red,4\n", "ratings"),
        (SHOP, "baskets"),
        ("source,target,rating\na,b,4\n", "graph"),
        ("user,friend,rating\na,b,4\n", "graph"),
        ("gene,disease,score\na,b,0.4\n", "graph"),
        (format_rows("{u} {i} {r}"), "graph"),
        (format_rows("{u} {i} 1 {t}"), "graph"),
        (format_rows("{u},{i},-{r},{t}"), "graph"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_ratings_are_distinguished_from_other_kinds(write_file, text, kind):
    assert infer_kind(write_file(text)) == kind


def test_options_point_to_a_kind(write_file):
    ratings, shop = str(write_file(MOVIELENS, "r.csv")), str(write_file(SHOP, "shop.csv"))
    assert read_dataset(AnyInput(ratings), None).explicit
    assert read_dataset(AnyInput(ratings, item="movieId"), None).explicit
    assert isinstance(read_dataset(AnyInput(shop, item="StockCode"), None), lm.Baskets)
    assert read_dataset(AnyInput(shop, item="Description"), "ratings").n_items == 1
    implicit = AnyInput(ratings, explicit=False, no_time=True)
    assert read_dataset(implicit, None).times is None
    assert implicit.format_arguments() == ["r.csv", "--no-time", "--implicit"]
    with pytest.raises(lm.InputError, match="must be for that kind"):
        read_dataset(AnyInput(ratings, user="1", bins=4), None)


@pytest.mark.parametrize(
    ("name", "records", "users", "items", "explicit"),
    [
        ("ml-latest-small/ratings.csv.gz", 100_836, 610, 9_724, True),
        ("ml-latest-small/tags.csv", 3_683, 58, 1_572, False),
        ("filmtrust/ratings.txt", 35_497, 1_508, 2_071, True),
        ("lastfm-2k/user_artists.dat.gz", 92_834, 1_892, 17_632, False),
        ("diginetica_sample.csv", 12_391, 2_986, 7_139, False),
    ],
)
def test_published_counts(real_data, name, records, users, items, explicit):
    data = lm.read_interactions(real_data / "ratings" / name)
    found = data.info["records"], data.n_users, data.n_items, data.explicit
    assert found == (records, users, items, explicit)


def test_movielens_matches_the_csv_module(real_data):
    path = real_data / "ratings/ml-latest-small/ratings.csv.gz"
    with gzip.open(path, "rt") as stream:
        assert read_rows(path) == sorted(
            tuple(map(float, row)) for row in list(csv.reader(stream))[1:]
        )


@pytest.mark.parametrize("part", ["train", "valid", "test"])
def test_gowalla_matches_splitting_its_lines(real_data, part):
    path = real_data / f"ratings/gowalla/{part}.txt.gz"
    with gzip.open(path, "rt") as stream:
        lines = [list(map(int, line.split())) for line in stream]
    assert read_rows(path) == [(user, item) for user, *items in lines for item in sorted(items)]


def test_a_key_is_no_rating(write_file):
    data = lm.read_interactions(
        write_file("rating_id,user_id,movie_id,rating\n901,1,2,4\n902,1,3,5\n")
    )
    assert data.to_polars().rows() == [(1, 2, 4), (1, 3, 5)]


@pytest.mark.parametrize("flags", [("True", "False"), ("yes", "NO"), ("1", "0")])
def test_negative_feedback_is_not_positive(write_file, flags):
    data = lm.read_interactions(write_file("user,item,liked\n1,a,{}\n1,b,{}\n".format(*flags)))
    assert data.items.to_list() == ["a"]
