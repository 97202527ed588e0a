import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.io.baskets import spool
from linkmine.io.csv import blocks as streaming
from tests.helpers import infer_kind

BASKETS = [["bread", "whole milk"], ["tea"], ["bread", "jam", "tea"], ["whole milk"]]
LONG = [(number, item) for number, basket in enumerate(BASKETS, 1) for item in basket]
NAMES = ["bread", "jam", "tea", "whole milk"]
LINES = "".join(",".join(basket) + "\n" for basket in BASKETS)


def format_rows(pattern):
    return "".join(pattern.format(order, item) + "\n" for order, item in LONG)


def format_one_hot(yes, no, label=""):
    return "".join(
        label.format(n) + ",".join(yes if name in basket else no for name in NAMES) + "\n"
        for n, basket in enumerate(BASKETS)
    )


ARFF = (
    "% shop\n@RELATION shop\n"
    + "".join(f"@attribute '{name}' VALUES % note\n" for name in NAMES)
    + "@data\n"
)
LAYOUT_CASES = {
    "long": ("long", "order,item\n" + format_rows("{},{}")),
    "long, no header": ("long", format_rows("{},{}")),
    "long, text orders": ("long", format_rows("T{};{}")),
    "long, other columns": (
        "long",
        "Sales\n\nDate\tQuantity\tProduct Name\tInvoiceNo\tCustomerID\n"
        + format_rows("1 May\t2\t{1}\t{0}\t7"),
    ),
    "long, unknown names": ("long", "bon,ware\n" + format_rows("{},{}")),
    "long, by customer": ("long", "user_id,product_id,price\n" + format_rows("{},{},2")),
    "lists in cells": (
        "long",
        "TID,Items\n" + "".join(f'T{n},"{", ".join(b)}"\n' for n, b in enumerate(BASKETS)),
    ),
    "lines": ("lines", LINES),
    "lines, title": ("lines", "Till 3,,\n,,\n" + LINES),
    "lines under TID": (
        "lines",
        "TID,Items\n" + "".join(f"T{n},{line}\n" for n, line in enumerate(LINES.splitlines())),
    ),
    "lines, counted": (
        "lines",
        "Item(s),Item 1,Item 2,Item 3\n" + "".join(f"{len(b)},{','.join(b)}\n" for b in BASKETS),
    ),
    "lines from pandas": ("lines", "0,1,2\n" + LINES),
    "lines from R": (
        "lines",
        "V1,V2,V3\n" + "".join(",".join((b + ["NA"] * 3)[:3]) + "\n" for b in BASKETS),
    ),
    "lines, quoted": ("lines", "".join(f'"{line}"\n' for line in LINES.splitlines())),
    "python lists in cells": (
        "long",
        "TID,Items\n" + "".join(f'{n},"{b}"\n' for n, b in enumerate(BASKETS)),
    ),
    "long, with line ids": (
        "long",
        "order_details_id,order_id,product\n"
        + "".join(f"{n},{o},{i}\n" for n, (o, i) in enumerate(LONG)),
    ),
    "one-hot, dated": (
        "onehot",
        "id,date," + ",".join(NAMES) + "\n" + format_one_hot("1", "0", "{},May 1,"),
    ),
    "lines, windows": ("lines", "\ufeff" + LINES.replace(",", " ; ").replace("\n", "\r\n\r\n")),
    "lines, padded": (
        "lines",
        "".join(",".join((basket + [""] * 3)[:3]) + "\n" for basket in BASKETS),
    ),
    "lines, header": ("lines", "Item 1,Item 2,Item 3\n" + LINES),
    "lines, labelled": (
        "lines",
        "".join(f"T{n},{line}\n" for n, line in enumerate(LINES.splitlines())),
    ),
    "spmf": (
        "lines",
        "@CONVERTED_FROM_TEXT\n"
        + "".join(f"@ITEM={n}={name}\n" for n, name in enumerate(NAMES))
        + "0 3\n2\n0 1 2\n3\n",
    ),
    "one-hot": ("onehot", ",".join(NAMES) + "\n" + format_one_hot("1", "0")),
    "one-hot, words": (
        "onehot",
        "id," + ",".join(NAMES) + "\n" + format_one_hot("TRUE", "False", "{},"),
    ),
    "one-hot, crosses": ("onehot", "," + ",".join(NAMES) + "\n" + format_one_hot("x", "", "{},")),
    "one-hot, amounts": (
        "onehot",
        "receipt," + ",".join(NAMES) + "\n" + format_one_hot("3", "0", "R{},"),
    ),
    "arff": ("onehot", ARFF.replace("VALUES", "{t}") + format_one_hot("t", "?")),
    "arff, zeros": ("onehot", ARFF.replace("VALUES", "{0,1}") + format_one_hot("1", "0")),
    "arff, sparse": (
        "onehot",
        ARFF.replace("VALUES", "numeric") + "{0 1,3 2}\n{2 1}\n{0 1,1 1,2 1,3 0}\n{3 1}\n",
    ),
    "json lists": (
        "lines",
        pl.DataFrame({"id": [5, 6, 7, 8], "who": list("abab"), "items": BASKETS}).write_ndjson(),
    ),
}


@pytest.mark.parametrize("block_size", [4, 1 << 20])
@pytest.mark.parametrize("form", LAYOUT_CASES)
def test_each_layout_is_recognised_and_gives_the_same_baskets(
    write_file, monkeypatch, form, block_size
):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", block_size)
    layout, text = LAYOUT_CASES[form]
    baskets = lm.read_baskets(write_file(text))
    assert (baskets.info["layout"], baskets.to_lists()) == (layout, BASKETS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 3 5 \n2 3 6 \n1 4 5 \n", [[1, 3, 5], [2, 3, 6], [1, 4, 5]]),
        ("u v w\nw u\n", [["u", "v", "w"], ["u", "w"]]),
        ("a,b\nb,c\na,c\n", [["a", "b"], ["b", "c"], ["a", "c"]]),
        ("Order,Item1,Item2\n1,a,b\n2,c,d\n", [["a", "b"], ["c", "d"]]),
        ("TID,Items\n1,a b c\n2,a b\n3,b c\n", [["a", "b", "c"], ["a", "b"], ["b", "c"]]),
        ("InvoiceNo,102,108\n5365,1,0\n5366,1,1\n", [[102], [102, 108]]),
        ("Q1,Q2,Q3\n5,5,1\n2,3,3\n", [["Q1=5", "Q2=5", "Q3=1"], ["Q1=2", "Q2=3", "Q3=3"]]),
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=a\n@ITEM=2=b\n1 2\n1 2\n", [["a", "b"], ["a", "b"]]),
        (
            "@relation r\n@attribute d date 'yyyy'\n@attribute a {x}\n@data\n2020,x\n2020,x\n",
            [["a", "d=2020"]] * 2,
        ),
        ("userId,movieId,rating\n1,5,3\n1,6,4\n", [[5, 6]]),
        ("id,a,b\nx,1,0\ny,1,1\nTotal,2,1\n", [["a"], ["a", "b"]]),
        ("a b c d\n", [["a", "b", "c", "d"]]),
        ('"nuts, salted",12" pan,NA\nNA\n', [['12" pan', "NA", "nuts, salted"], ["NA"]]),
        ("order,item\n2,b\n1,\n2,a\n", [["a", "b"]]),
        ("order,item\n1,007\n1,7\n", [["007", "7"]]),
        (
            "y,n,y\nn,n,m\n",
            [
                ["column 1=y", "column 2=n", "column 3=y"],
                ["column 1=n", "column 2=n", "column 3=m"],
            ],
        ),
    ],
)
def test_small_files_give_the_expected_rows(write_file, text, expected):
    assert lm.read_baskets(write_file(text)).to_lists() == expected


@given(st.lists(st.sets(st.integers(0, 30), min_size=1), min_size=1, max_size=12))
def test_fimi_lines_and_shuffled_long_tables_round_trip(write_file, lists):
    expected = [sorted(basket) for basket in lists]
    text = "".join(" ".join(map(str, basket)) + " \n" for basket in expected)
    assert lm.read_baskets(write_file(text), layout="lines").to_lists() == expected
    table = lm.Baskets.from_lists(lists).to_polars().sample(fraction=1, shuffle=True, seed=0)
    assert lm.read_baskets(write_file(table.write_csv())).to_lists() == expected


@given(
    st.text('01a ,;\n\n"?@', max_size=40),
    st.sampled_from(["", "order,item\n", ARFF.replace("VALUES", "{0,1}")]),
)
def test_any_text_is_read_or_rejected_cleanly(write_file, text, start):
    try:
        baskets = lm.read_baskets(write_file(start + text))
    except lm.InputError as error:
        assert "edges.txt" in str(error)  # noqa: PT017
    else:
        assert baskets.n_items > 0


PEOPLE = pl.DataFrame(
    {
        "ref": [f"P{n}" for n in range(24)],
        "colour": ["red", "blue", None] * 8,
        "kids": [0, 1] * 12,
        "pay": [n * n + 0.5 for n in range(24)],
    }
)


def test_attribute_tables_bin_numbers_and_leave_ids_out(write_file):
    baskets = lm.read_baskets(write_file(PEOPLE.write_csv(separator=";", decimal_comma=True)))
    assert baskets.to_lists() == lm.Baskets.from_table(PEOPLE).to_lists()
    assert baskets.to_lists()[1:3] == [
        ["colour=blue", "kids=1", "pay=0.5..49.5"],
        ["kids=0", "pay=0.5..49.5"],
    ]
    assert baskets.item_counts.tolist() == [8, 8, 12, 12, 8, 8, 8]
    assert baskets.info["first_values"] == ["colour=red", "kids=0", "pay=0.5..49.5"]
    assert all(
        part in " ".join(baskets.info["notes"])
        for part in ("ids: 'ref'", "8 missing values", "3 bins")
    )
    halves = lm.Baskets.from_table(
        PEOPLE, ignore=["colour", "kids"], layout="attributes", bins=2, binning="width"
    )
    assert dict(zip(halves.items, halves.item_counts, strict=True)) == {
        "pay=0.5..256.5": 17,
        "pay=289.5..529.5": 7,
    }


def test_tables_of_other_libraries_and_workbooks(tmp_path):
    long = pd.DataFrame(LONG, columns=["Order ID", "Product"])
    book = openpyxl.Workbook()
    for basket in BASKETS:
        book.active.append(basket)
    book.save(path := tmp_path / "baskets.xlsx")
    for data in (
        long,
        pd.crosstab(long["Order ID"], long["Product"]) > 0,
        pd.DataFrame([(basket + [None] * 3)[:3] for basket in BASKETS]),
        BASKETS,
        path,
    ):
        assert lm.read_baskets(data).to_lists() == BASKETS


def test_an_order_can_span_two_columns(write_file):
    path = write_file("Member_number,Date,itemDescription\n1,May,a\n1,June,b\n1,May,c\n")
    with pytest.raises(
        lm.InputError, match=r"--order Member_number --order Date.* or .*--order Member"
    ):
        lm.read_baskets(path)
    assert lm.read_baskets(path, order=["Member_number", "Date"]).to_lists() == [["a", "c"], ["b"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("order,item\n", "no rows of data"),
        ("order,item\n1,a\n,b\n", "line 3: there is no id in 'order'"),
        ("order,item\n1,a\n1,b,c\n", "line 3: the row has 3 fields"),
        ("order,left,right\n1,a,b\n1,c,d\n", "cannot tell which columns"),
        ("1 2 -1 3 -1 -2\n", "sequences"),
        ("ann,a\nann,b\nbo,a\n", "--layout long"),
        ("a,b,c\n" + "1,0,1\n" * 120 + "1,maybe,0\n", "line 122: 'b' holds 'maybe'"),
        ("id,a,b\nx,1,0\ny,0,1\nTotal,1,1\n", "line 4: this looks like a row of totals"),
        (PEOPLE.write_csv().replace("49.5", "about 50"), "line 9: 'pay' holds 'about 50'"),
        (ARFF.replace("VALUES", "{0,1}") + "1,0\n", "not a valid ARFF"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files_get_one_clear_error(write_file, text, message):
    with pytest.raises(lm.InputError, match=f"edges.txt.*{message}"):
        lm.read_baskets(write_file(text))


@pytest.mark.parametrize(
    ("lists", "message"), [(["ab"], "basket 1 is 'ab'"), ([["a"], [None]], "basket 2 holds None")]
)
def test_bad_lists_are_named(lists, message):
    with pytest.raises(lm.InputError, match=message):
        lm.Baskets.from_lists(lists)


def test_an_array_of_zeros_and_ones_is_one_hot():
    assert lm.read_baskets(np.array([[1, 0, 1], [0, 1, 1]], bool)).to_lists() == [[0, 2], [1, 2]]


def test_splitting_holds_out_the_last_or_a_seeded_choice():
    baskets = lm.Baskets.from_lists([[n] for n in range(10)])
    assert baskets.split(0.2)[1].to_lists() == [[8], [9]]
    kept, held = baskets.split(0.5, seed=1)
    assert sorted(kept.to_lists() + held.to_lists()) == baskets.to_lists()
    assert (
        held.to_lists()
        == baskets.split(0.5, seed=1)[1].to_lists()
        != baskets.split(0.5)[1].to_lists()
    )


@pytest.mark.parametrize("long", [False, True])
def test_streaming_matches_reading(write_file, monkeypatch, long):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", 50)
    monkeypatch.setattr(spool, "_ENTRIES_PER_BLOCK", 300)
    lists = (20 * np.random.default_rng(0).random((400, 5)) ** 2).astype(int).tolist()
    text = (
        "order,item\n" + "".join(f"T{n},{item}\n" for n, row in enumerate(lists) for item in row)
        if long
        else "".join(" ".join(map(str, row[n % 3 :])) + "\n" for n, row in enumerate(lists))
    )
    streamed, held = lm.stream_baskets(write_file(text)), lm.read_baskets(write_file(text))
    assert (str(streamed), streamed.info["notes"]) == (str(held), held.info["notes"])
    assert sorted(lm.rules.mine(streamed, 4).table.rows()) == sorted(
        lm.rules.mine(held, 4).table.rows()
    )
    assert sorted(lm.rules.top(streamed, 5).table["leverage"]) == sorted(
        lm.rules.top(held, 5).table["leverage"]
    )


def test_streaming_rejects_unsupported_input(write_file):
    with pytest.raises(lm.InputError, match="order '1' are not contiguous"):
        lm.stream_baskets(write_file("order,item\n1,a\n2,b\n1,c\n"))
    with pytest.raises(lm.InputError, match="cannot be streamed"):
        lm.stream_baskets(write_file(LAYOUT_CASES["one-hot"][1]))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(
            (LAYOUT_CASES[form][1], "baskets")
            for form in (
                "long",
                "lines",
                "arff",
                "lists in cells",
                "long, other columns",
                "json lists",
            )
        ),
        (",".join(NAMES) + "\n" + format_one_hot("1", "0") * 2, "baskets"),
        ("1 3 5 7 9\n2 3 6 7 9\n", "baskets"),
        ("Class,Sex,Survived\n" + "1st,male,no\n2nd,female,yes\n" * 20, "baskets"),
        ("user,friend,date\na,b,May\na,c,May\n", "graph"),
        ("1 2\n2 3\n", "graph"),
        ("1 2 0.5\n2 3 1\n", "graph"),
        ("user,friend\na,b\n", "graph"),
        ("Source,Target,Type,Id,Label,Weight\na,b,Directed,1,x,1\n", "graph"),
        ("1 2 3 4\n2 3\n3\n4 1 2\n5\n6 1\n", "graph"),
        ("*Vertices 2\n*Arcs\n1 2\n", "graph"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_baskets_are_distinguished_from_graphs(write_file, text, kind):
    assert infer_kind(write_file(text)) == kind
