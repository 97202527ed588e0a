"""Row filters, returns, event types, null markers, totals, compound keys and grouped thousands."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.io.csv import blocks
from tests.helpers import list_edges

SALES = (
    "Order,Customer,Item,Quantity,Date,Country,Zip\n"
    "1,ann,tea,2,30/01/2024,France,01234\n"
    "1,ann,jam,1,30/01/2024,France,01234\n"
    "2,bo,tea,10,02/02/2024,Peru,1234\n"
    "3,cy,rye,3,01/03/2024,France,99\n"
)


def read_rows(path, **options):
    return lm.read_interactions(path, time=False, **options).to_polars().rows()


@pytest.mark.parametrize("block_size", [1, 1 << 20])
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("Country = 'France'", [1, 3]),
        ("quantity > 2", [2, 3]),
        ("Zip = '01234'", [1]),
        ("Zip = '99' OR Quantity = 10", [2, 3]),
        ("Date >= '2024-02-01' AND Date < '2024-03-01'", [2]),
        ("Date = '2024-03-01'", [3]),
        ("month(Date) = 1", [1]),
        ("Item IN ('rye', 'jam')", [1, 3]),
    ],
)
def test_where_compares_text_numbers_and_dates(
    write_file, monkeypatch, where, expected, block_size
):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", block_size)
    assert lm.read_baskets(write_file(SALES), where=where).ids.to_list() == expected


def test_where_applies_in_every_reader(write_file, tmp_path):
    path, where = write_file(SALES), "Country = 'Peru'"
    for data in path, pl.read_csv(path), pd.read_csv(path):
        assert lm.read_interactions(data, where=where).to_polars().rows() == [
            ("bo", "tea", 10, 1706832000)
        ]
        assert lm.read_graph(data, source="Customer", target="Item", where=where).n_edges == 1
        assert lm.read_baskets(data, where=where).to_lists() == [["tea"]]
        assert len(lm.read_vectors(data, where=where, labels="Item")) == 1
        assert lm.read_features(data, where=where).ids.to_list() == ["tea"]
        assert lm.read_documents(data, id="Order", text="Item", where=where).ids.to_list() == [2]
    scenarios = lm.read_scenarios(path, scenario=1, location=3, impact=4, where=where)
    assert scenarios.locations.to_list() == ["tea"]
    lm.save(lm.read_interactions(path), saved := tmp_path / "log.lmk")
    assert lm.read_interactions(saved, where="value > 5").users.to_list() == ["bo"]
    graph = lm.read_graph(path, source="Customer", target="Item")
    for name in "g.graphml", "g.lmk":
        lm.write_graph(graph, tmp_path / name)
        assert lm.read_graph(tmp_path / name, where=where).n_edges == 1


@pytest.mark.parametrize(
    ("text", "where", "message"),
    [
        (SALES, "Land = 'Peru'", "no column 'Land'"),
        (SALES, "Country = 'Chile'", "no row where"),
        (SALES, "Country = ", "cannot parse"),
        (SALES, "Quantity + 1", "one boolean per row"),
        ("a,b,c\nb\nc,a\n", "\"1\" = 'a'", "list in each row"),
    ],
)
def test_a_bad_predicate_is_named(write_file, text, where, message):
    with pytest.raises(lm.InputError, match=message):
        lm.read_baskets(write_file(text), where=where)


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_grouped_thousands(write_file, cents, separators):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", separators)) for cent in cents]
    path = write_file(
        "user;item;rating\n" + "".join(f"u;{n};{cell}\n" for n, cell in enumerate(cells))
    )
    values = [row[2] for row in read_rows(path, user=1, item=2, value=3, unrated=False)]
    assert values == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,200", "950"], [1200, 950]),
        (["12,34,567", "5"], [1234567, 5]),
    ],
)
def test_one_cell_settles_the_grouping(write_file, monkeypatch, cells, expected):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 1)
    path = write_file(
        "from;to;weight\n" + "".join(f"a;{n};{cell}\n" for n, cell in enumerate(cells))
    )
    assert [edge[2] for edge in list_edges(lm.read_graph(path))] == expected


def test_totals_and_subtotals_are_skipped_but_a_company_is_not(write_file):
    report = "order,item,qty\n1,tea,2\n1,jam,1\n1 Total,,3\n2,Colgate Total,1\nGrand Total,,4\n"
    assert lm.read_baskets(write_file(report)).to_lists() == [["jam", "tea"], ["Colgate Total"]]
    assert (
        lm.read_graph(write_file("from,to,amount\nBP,Total,1\nEni,BP,2\nTotal,Eni,9\n")).n_edges
        == 3
    )


def test_cancelled_orders_are_no_purchases(write_file):
    path = write_file(
        "Order,Email,Status,Item,Qty\n1,a@x,paid,tea,1\n1,a@x,,jam,1\n2,b@x,Refunded,rye,1\n"
        "2,b@x,,oat,1\n3,c@x,partially_refunded,tea,2\n3,c@x,,egg,1\n3,c@x,,egg,-1\n"
    )
    assert lm.read_baskets(path).to_lists() == [["jam", "tea"], ["tea"]]
    assert lm.read_baskets(path, ignore=["Status", "Qty"]).n_items == 5
    assert read_rows(path) == [("a@x", "tea", 1), ("a@x", "jam", 1), ("c@x", "tea", 2)]


def test_a_type_column_marks_returns_with_positive_quantities(write_file):
    path = write_file("receipt,user,item,qty,type\n1,a,x,3,Sale\n2,a,x,1,Return\n3,b,y,1,Return\n")
    assert read_rows(path) == [("a", "x", 2)]
    assert lm.read_baskets(path).to_lists() == [["x"]]


LOG = "user,item,action\na,x,view\na,x,purchase\nb,x,view\nb,x,Dislike\n"
LOG += "c,y,cart\nc,y,remove_from_cart\n"


def test_event_weights(write_file, linkmine):
    assert read_rows(write_file(LOG)) == [("a", "x", 6)]
    weights = {"view": 2, "purchase": 10, "dislike": -1, "cart": 4}
    assert read_rows(write_file(LOG), event_weights=weights) == [
        ("a", "x", 12),
        ("b", "x", 1),
        ("c", "y", 1),
    ]
    assert len(read_rows(write_file(LOG), event=False)) == 3
    with pytest.raises(lm.InputError, match=r"unknown meaning: 'zap'.*--event-weight"):
        read_rows(path := write_file(LOG + "d,y,zap\n"))
    assert linkmine("train", path, "--model", "popularity", "--event-weight", "zap=2")[0] == 0


def test_a_model_keeps_its_schema(write_file):
    header = "who;what;action;country\n"
    path = write_file(header + "a;x;view;FR\na;y;zap;FR\nb;x;view;PE\nb;y;view;FR\n")
    data = lm.read_interactions(
        path, user=1, item=2, event_weights={"zap": 7}, where="country = 'FR'"
    )
    lm.recommend.Popularity().fit(data).save(saved := path.with_suffix(".lmk"))
    later = write_file("country;action;what;who\nFR;zap;z;c\nPE;view;z;d\n", "later.csv")
    assert lm.load(saved)._read_update(later).to_polars().rows() == [("c", "z", 7)]
    assert lm.load(saved).predict(later)["user"].to_list() == ["c", "d"]


def test_a_training_period_does_not_filter_updates(write_file):
    data = lm.read_interactions(write_file(SALES), where="Date < '2024-02-01'")
    assert lm.recommend.Popularity().fit(data)._read_update(write_file(SALES)).n_users == 3


@pytest.mark.parametrize("marker", ["NULL", "NA", "\\N", "unrated", "99", ""])
def test_unrated_rows_are_skipped(write_file, marker):
    path = write_file(f"user,item,rating\n1,a,5\n1,b,{marker}\n2,a,{marker}\n2,b,1\n")
    assert read_rows(path) == [(1, "a", 5), (2, "b", 1)]


def test_a_spike_of_zeros_is_unrated_or_asked_about(write_file):
    def write_ratings(zero_count):
        ratings = [0] * zero_count + [1] * 4 + [5, 7, 8, 10] * 20
        return write_file(
            "user,item,rating\n" + "".join(f"{n % 41},{n},{r}\n" for n, r in enumerate(ratings))
        )

    assert len(read_rows(write_ratings(6))) == 90
    assert len(read_rows(write_ratings(150))) == 84
    with pytest.raises(lm.InputError, match="--unrated 0"):
        read_rows(write_ratings(30))
    assert len(read_rows(write_ratings(30), unrated=False)) == 114


def test_null_markers_among_ids(write_file):
    assert list_edges(lm.read_graph(write_file("from,to\n1,2\n2,NA\nNA,3\n"))) == [(1, 2)]
    assert lm.read_graph(write_file("from,to\nFR,NA\nDE,NA\n")).n_edges == 2
    path = write_file("from,to\nann,NA\nbo,NA\nbo,ann\n")
    with pytest.raises(lm.InputError, match="'NA' could be an id or a missing value"):
        lm.read_graph(path)
    assert [lm.read_graph(path, nulls=nulls).n_edges for nulls in ("NA", "")] == [1, 3]
    assert read_rows(write_file("user,item\n1,a\nNULL,b\n")) == [(1, "a")]
    frame = pl.DataFrame({"employee": [1, 2, 3], "manager": [None, 1, 1]})
    assert list_edges(lm.read_graph(frame)) == [(2, 1), (3, 1)]


@pytest.mark.parametrize(("name", "period"), [("Day", 10), ("Kassa", 50), ("Kassa", 7001)])
def test_receipt_numbers_that_restart_get_a_compound_key(write_file, name, period):
    def format_part(part):
        return f"2024-{part // 28 + 1:02}-{part % 28 + 1:02}" if name == "Day" else f"K{part}"

    rows = (
        f"{format_part(order // period)},{order % period + 1},p{(order * 7 + line * 13) % 101}\n"
        for order in range(period * (3 if period > 100 else 40))
        for line in range(1 + order % 3)
    )
    baskets = lm.read_baskets(write_file(f"{name},Receipt,Product\n" + "".join(rows)))
    assert baskets.n_baskets == period * (3 if period > 100 else 40)


def test_compound_items(write_file):
    path = write_file("user,artist,track\na,X,Intro\na,Y,Intro\n")
    assert read_rows(path, item=["artist", "track"]) == [("a", "X / Intro"), ("a", "Y / Intro")]


def test_several_files_are_matched_by_column_name(write_file, tmp_path):
    write_file("user,item,rating\n1,a,5\n", "part-1.csv")
    write_file("Rating;Item;User\n3;b;2\n", "part-2.csv")
    assert read_rows(tmp_path / "part-*.csv") == [(1, "a", 5), (2, "b", 3)]
    write_file("user,item,rating\n3,c,bad\n", "part-3.csv")
    with pytest.raises(lm.InputError, match=r"part-3\.csv, line 2"):
        read_rows(tmp_path / "part-*.csv")


def test_symmetric_names_stay_directed_if_the_edges_are(write_file):
    assert lm.read_graph(write_file("user1,user2\na,b\nb,a\nb,c\n")).directed
    assert not lm.read_graph(write_file("user1,user2\na,b\nb,c\n")).directed
    assert lm.read_graph(write_file("user1,user2\na,b\nb,c\n"), directed=True).directed


def test_convert_rejects_to_drop_columns_or_change_the_kind(write_file, linkmine):
    path = write_file(SALES, "sales.csv")
    code, _, notes = linkmine("convert", path, "-o", "sales.lmk")
    assert (code, "'Country'" in notes, Path("sales.lmk").exists()) == (2, True, False)
    assert linkmine("convert", path, "-o", "sales.lmk", "--allow-loss")[0] == 0
    assert lm.load("sales.lmk").to_lists() == lm.read_baskets(path).to_lists()
    assert "--as graph" in linkmine("convert", path, "-o", "sales.gexf")[2]
    assert linkmine("convert", path, "-o", "sales.parquet", "--where", "Quantity < 5")[0] == 0
    assert pl.read_parquet("sales.parquet")["Quantity", "Zip"].rows() == [
        (2, "01234"),
        (1, "01234"),
        (3, "99"),
    ]


def test_a_terminal_offers_the_readings(write_file):
    path = write_file("date,ticket,item\n2024-01-01,1,a\n2024-01-01,1,b\n2024-01-02,1,c\n")
    controller, terminal = pty.openpty()
    os.write(controller, b"1\n")
    command = [sys.executable, "-m", "linkmine", "inspect", path]
    done = subprocess.run(
        command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, timeout=300
    )
    assert b"Reading (1 to 2" in os.read(controller, 1 << 16)
    os.close(controller), os.close(terminal)
    assert b"order: ['date', 'ticket']" in done.stdout


@pytest.mark.parametrize("block_size", [1, 1 << 20])
def test_an_order_that_is_named_on_its_first_line_only(write_file, monkeypatch, block_size):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", block_size)
    path = write_file(
        "Order,Customer,Product\nS1,ann,tea\n,,jam\n,,rye\nS2,,egg\n,,oat\nS3,bo,tea\n"
    )
    assert lm.read_baskets(path).to_lists() == [["jam", "rye", "tea"], ["egg", "oat"], ["tea"]]
    assert read_rows(path) == [("ann", "tea"), ("ann", "jam"), ("ann", "rye"), ("bo", "tea")]


def test_a_footer_and_cancelled_quantities(write_file):
    path = write_file(
        "order_id,sku,qty_ordered,qty_canceled,is_returning,tax\n1,a,2,1,1,NOT_INCLUDED\n"
        "1,b,2,2,1,NOT_INCLUDED\n2,c,1,0,0,NOT_INCLUDED\n\n3,record(s) downloaded\nSeller: x\n"
    )
    assert lm.read_baskets(path).to_lists() == [["a"], ["c"]]


def test_a_log_with_labelled_comments(write_file):
    text = "#separator x\n#fields\tts\tid.orig_h\tid.resp_h\n#types\ttime\taddr\taddr\n"
    assert list_edges(lm.read_graph(write_file(text + "1.5\ta\tb\n" * 200 + "#close\tnow\n"))) == [
        ("a", "b")
    ]
