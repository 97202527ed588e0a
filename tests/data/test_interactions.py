from collections import defaultdict
from datetime import UTC, datetime
from statistics import mean

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array

import linkmine as lm

from_table = lm.Interactions.from_table
ROWS = [("ann", 10, 5.0, 1.6e9), ("ann", 20, 3.5, 1.7e9), ("bo", 10, 1.0, 1.5e9)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating", "time"], orient="row")
RULES = {"last": lambda v: v[-1], "first": lambda v: v[0], "sum": sum, "mean": mean, "max": max}
small_integers = st.integers(0, 3)
logs = st.lists(
    st.tuples(small_integers, small_integers, st.integers(-4, 4), small_integers),
    min_size=1,
    max_size=30,
)


def join_notes(data):
    return " ".join(data.info["notes"])


def cancel_returns(log, has_times):
    """Subtract each returned unit from the pair's latest remaining purchase."""
    rows = [list(row) for row in log]
    by_time = sorted(rows, key=lambda row: row[3] * has_times)
    for user, item, amount, _ in log:
        for _ in range(-amount):
            purchases = [row for row in by_time if row[:2] == [user, item] and row[2] > 0]
            if purchases:
                purchases[-1][2] -= 1
    return [tuple(row) for row in rows if row[2] > 0]


@given(log=logs, rule=st.sampled_from(list(RULES)), has_times=st.booleans(), explicit=st.booleans())
def test_merge_rules_match_brute_force(log, rule, has_times, explicit):
    log = [*log, (9, 0, 1, 0)]
    kept = log if explicit else cancel_returns(log, has_times)
    groups = defaultdict(list)
    for row in sorted(kept, key=lambda row: row[3] * has_times):
        groups[row[:2]].append(row)
    expected = [
        (*pair, RULES[rule]([row[2] for row in rows]), *[rows[-1][3]] * has_times)
        for pair, rows in sorted(groups.items())
    ]
    data = from_table(log, 1, 2, 3, 4 if has_times else False, explicit=explicit, repeats=rule)
    assert data.to_polars().rows() == expected
    assert data.users.to_list() == sorted({row[0] for row in kept})
    assert data.items.to_list() == sorted({row[1] for row in kept})
    assert data.info["repeats_merged"] == len(kept) - len(groups)


def test_repeats_without_values_are_counted():
    clicks = [(1, "a"), (1, "a"), (2, "b")]
    assert from_table(clicks).to_polars().rows() == [(1, "a", 2), (2, "b", 1)]
    assert from_table(clicks, repeats="max").to_polars().rows() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        FRAME,
        FRAME.lazy(),
        FRAME.to_arrow(),
        FRAME.to_dicts(),
        FRAME.select("time", "rating", "item", "user"),
        FRAME.with_columns(pl.from_epoch(pl.col("time").cast(pl.Int64)), pl.col("item") * 1.0),
        FRAME.with_columns(pl.col("user").cast(pl.Categorical)),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index(["user", "item"]),
        pd.DataFrame(ROWS),
        [(u, i, int(r) if r == 5 else r, datetime.fromtimestamp(t, UTC)) for u, i, r, t in ROWS],
    ],
    ids=lambda table: type(table).__name__,
)
def test_from_table_accepts_table_types(table):
    data = from_table(table)
    assert (data.to_polars().rows(), data.explicit) == (ROWS, True)


def test_columns_can_be_selected_or_disabled():
    assert from_table(FRAME, "ITEM", 1, False, False).to_polars().rows()[0] == (10, "ann")
    assert from_table(ROWS, value=False).to_pandas().columns.tolist() == ["user", "item", "time"]
    timestamped_rows = [(user, item, time) for user, item, _, time in ROWS]
    assert from_table(timestamped_rows, time=False).to_polars().columns == ["user", "item"]
    assert (
        from_table(pl.DataFrame({"a": [1], "b": [2], "age": [30]}), "a", "b").events.values is None
    )
    assert from_table([(1, 1, 5, 8), (1, 2, 4, 9)]).times.tolist() == [8, 9]


def test_tuples_are_not_parsed_as_item_lists():
    assert from_table([(n, 3 * n, 7 * n % 50 + 1) for n in range(40)]).n_pairs == 40


def test_ids_are_preserved():
    data = from_table([("007", 2**53), ("7", 2**53 + 1), ("NA", 1)])
    assert data.users.to_list() == ["007", "7", "NA"]
    assert data.items.to_list() == [1, 2**53, 2**53 + 1]
    assert "'NA' was read as an id" in join_notes(data)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "explicit"),
    [
        ([5, 3, 1, 4], True),
        ([0.5, 1, 1, 1], True),
        ([-1, 1, 1, 1], True),
        (RNG.integers(1, 4, 500), True),
        (RNG.choice([1, 2, 3, 4, 5], 500, p=[0.35, 0.1, 0.1, 0.15, 0.3]), True),
        (RNG.choice([0, 1, 5, 8, 10], 500, p=[0.6, 0.02, 0.08, 0.2, 0.1]), True),
        (RNG.integers(0, 101, 1000), True),
        ([1, 1, 1], False),
        ([5, 5], False),
        ([0, 1, 1, 0], False),
        ([1, 1, 2, 1, 3], False),
        ([12, 30, 45], False),
        (RNG.geometric(0.6, 500), False),
        (RNG.geometric(0.1, 500), False),
        (RNG.lognormal(3, 2, 500), False),
    ],
)
def test_feedback_type_is_inferred_from_distribution(values, explicit):
    table = pl.DataFrame({"value": pl.Series(values, strict=False)})
    data = from_table(table.with_row_index("user").with_columns(item=0))
    assert data.explicit == explicit
    assert f"pass explicit={not explicit}" in join_notes(data)


@pytest.mark.parametrize(
    ("name", "explicit"),
    [("Stars", True), ("user_score", True), ("play_count", False), ("QTY", False)],
)
def test_explicit_overrides_column_name_which_overrides_distribution(name, explicit):
    table = pl.DataFrame({"user": [1, 2], "item": [1, 1], name: [1, 1] if explicit else [4.5, 3.0]})
    assert from_table(table).explicit == explicit
    assert from_table(table, explicit=not explicit).explicit != explicit


def test_returns_and_null_users_are_counted_and_dropped():
    table = pd.DataFrame(
        {"customer": [1, np.nan, 2, 3], "sku": list("abca"), "quantity": [2, 1, -1, 0]}
    )
    data = from_table(table)
    assert (data.to_polars().rows(), data.n_users, data.n_items) == ([(1, "a", 2)], 1, 1)
    assert "1 row without a user" in join_notes(data)
    assert "2 events with an amount of 0 or less" in join_notes(data)


def test_a_pivoted_table_and_a_column_of_lists():
    grid = FRAME.to_pandas().pivot(index="user", columns="item", values="rating")
    assert from_table(grid, layout="wide").to_polars().rows() == [row[:3] for row in ROWS]
    item_lists = [("ann", [10, 20]), ("cy", []), ("bo", [10])]
    assert from_table(item_lists).to_polars().rows() == [row[:2] for row in ROWS]


@given(cells=st.lists(st.lists(small_integers, min_size=3, max_size=3), min_size=1, max_size=4))
def test_matrix_round_trip_drops_empty_rows_and_columns(cells):
    matrix = np.array([*cells, [0, 2, 0]])
    expected = matrix[matrix.any(axis=1)][:, matrix.any(axis=0)]
    for input_matrix in matrix, coo_array(matrix):
        assert np.array_equal(
            lm.Interactions.from_scipy(input_matrix).to_scipy().toarray(), expected
        )


def test_a_matrix_takes_ids_and_keeps_a_stored_rating_of_zero():
    matrix = coo_array(([0, 4], ([0, 1], [0, 2])))
    data = lm.Interactions.from_scipy(matrix, [9, 3], "zyx", explicit=True)
    assert data.to_polars().rows() == [(3, "x", 4), (9, "z", 0)]
    assert "0 users and 1 item without any entry" in join_notes(data)
    with pytest.raises(lm.InputError, match="users= needs 2 ids"):
        lm.Interactions.from_scipy(matrix, [1])
    with pytest.raises(lm.InputError, match=r"matrix\[0, 1\]: .* not nan"):
        lm.Interactions.from_scipy([[1, np.nan]])
    with pytest.raises(lm.InputError, match="no ratings or events"):
        lm.Interactions.from_scipy(np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([], {}, "no ratings or events"),
        (FRAME.clear(), {}, "no ratings or events"),
        ("ratings.csv", {}, "read_interactions takes files"),
        ([(1, 2), (1, 2, 3)], {}, r"row 2 is \(1, 2, 3\)"),
        ([(1, 2), (None, 3)], {}, "row 2: there is no id"),
        ([(1, 2, 4), (1, 3, None)], {}, "row 2: column 3 holds nothing"),
        ([(1, 2, float("nan"))], {}, "row 1: .* not nan"),
        ([(1, 2, 5e9)], {"explicit": True}, r"a rating must be .*1e\+09"),
        ([(1, 2, 1e16)], {"value": 3}, r"1e\+15"),
        ([(1, 2, 0)], {}, "no amount above 0"),
        ([(1, 2)], {"explicit": True}, "needs ratings"),
        ([(1, 2)], {"time": True}, "name the column of times"),
        (ROWS, {"repeats": "median"}, "repeats must be one of"),
        (FRAME.drop("time"), {"layout": "wide"}, "ids must differ"),
        ([{"user": 1, "a": [1]}], {"layout": "wide"}, "not lists"),
        (ROWS, {"layout": "tall"}, "unknown layout"),
        (FRAME, {"user": 1, "item": "user"}, "different columns"),
        (FRAME, {"item": "film"}, "no column 'film'"),
    ],
)
def test_invalid_tables_and_options_raise_input_error(table, options, message):
    with pytest.raises(lm.InputError, match=message):
        from_table(table, **options)
