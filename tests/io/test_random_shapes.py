"""Known data in random shapes is read right or asked about, and mostly read."""

import os
from collections import Counter, defaultdict

import numpy as np
import pytest

import linkmine as lm
from tests.io import table_shapes

CASE_COUNT = 2 * int(os.environ.get("LINKMINE_EXAMPLES", "60"))


def check_orders(path, columns):
    baskets, expected = lm.read_baskets(path), defaultdict(set)
    for order, item in zip(columns["order"], columns["item"], strict=True):
        expected[order].add(item)
    actual = zip(map(str, baskets.ids), baskets.to_lists(), strict=True)
    return {order: set(map(str, items)) for order, items in actual} == expected


def check_ratings(path, columns):
    data = lm.read_interactions(path)
    rows = data.to_polars()
    if rows.columns != ["user", "item", "value", *["time"] * ("date" in columns)]:
        return False
    expected = set(zip(columns["user"], columns["item"], columns["rating"], strict=True))
    actual = {(str(user), str(item), value) for user, item, value, *_ in rows.iter_rows()}
    is_dated_2024 = data.times is None or data.times.min() >= 1704067200
    return actual == expected and data.explicit and is_dated_2024


def check_edges(path, columns):
    graph, expected = lm.read_graph(path), Counter()
    for index, pair in enumerate(zip(columns["source"], columns["target"], strict=True)):
        expected[pair] = expected[pair] + columns["weight"][index] if "weight" in columns else 1
    rows = graph.to_polars().iter_rows()
    actual = {(str(source), str(target)): (*weight, 1)[0] for source, target, *weight in rows}
    return actual == expected and graph.directed


KINDS = {
    "baskets": (table_shapes.make_orders, check_orders),
    "ratings": (table_shapes.make_ratings, check_ratings),
    "graph": (table_shapes.make_edges, check_edges),
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_silent_misread_and_few_questions(write_file, kind):
    make_case, check = KINDS[kind]
    misread, asked = [], []
    for seed in range(CASE_COUNT):
        case = make_case(np.random.default_rng(seed))
        try:
            if not check(write_file(case.text, "table.csv"), case.columns):
                misread.append(seed)
        except lm.AmbiguousSchemaError:
            asked.append(seed)
    assert misread == []
    assert len(asked) <= 0.15 * CASE_COUNT
