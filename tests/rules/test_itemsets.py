import os
import signal
import subprocess
import sys
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.rules import itemsets
from linkmine.rules._mining import apriori, counting, eclat, itemset_hash_table
from tests.rules import oracle
from tests.rules.oracle import basket_lists, get_itemsets, parse_baskets

KINDS = ["frequent", "closed", "maximal"]
EXAMPLE = "abc abc ab ad d c"


@pytest.mark.parametrize(
    ("method", "bitset_words"), [("eclat", 1 << 24), ("eclat", 0), ("apriori", 0)]
)
@pytest.mark.parametrize("kind", KINDS)
@given(lists=basket_lists, min_count=st.integers(1, 4), data=st.data())
def test_itemsets_match_their_definition(
    monkeypatch, method, bitset_words, kind, lists, min_count, data
):
    monkeypatch.setattr(eclat, "_MAX_BITSET_WORDS", bitset_words)
    items = st.sets(st.sampled_from(sorted(set().union(*lists))), max_size=2)
    include = data.draw(items)
    exclude = data.draw(items) - include
    min_length = data.draw(st.integers(1, 3))
    max_length = data.draw(st.none() | st.integers(min_length, 5))
    limits = {
        "include": include,
        "exclude": exclude,
        "min_length": min_length,
        "max_length": max_length,
    }
    result = itemsets(lm.Baskets.from_lists(lists), min_count, kind=kind, method=method, **limits)
    expected = oracle.enumerate_itemsets([basket - exclude for basket in lists], min_count, kind)
    assert get_itemsets(result) == {
        itemset: count
        for itemset, count in expected.items()
        if include <= itemset and min_length <= len(itemset) <= (max_length or 9)
    }


def generate_sparse_baskets(basket_count, item_count, size, seed=0):
    random = np.random.default_rng(seed)
    return (item_count * random.random((basket_count, size)) ** 3).astype(int).tolist()


def generate_dense_baskets(row_count, question_count, seed=0):
    """Dense rows, many of them equal."""
    return (
        (np.random.default_rng(seed).random((row_count, question_count)) < 0.15)
        + 2 * np.arange(question_count)
    ).tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("lists", "min_count"),
    [(generate_sparse_baskets(20_000, 1000, 14), 4), (generate_dense_baskets(40_000, 18), 7000)],
)
def test_the_miners_agree_on_sparse_and_dense_baskets_and_any_threads(
    monkeypatch, kind, lists, min_count
):
    monkeypatch.setattr(apriori, "_MAX_PAIR_COUNTERS", 1 << 18)
    monkeypatch.setattr(counting, "_MAX_WORDS_PER_ITEM", 200)
    baskets = lm.Baskets.from_lists(lists)
    results = [itemsets(baskets, min_count, kind=kind, threads=threads) for threads in (1, 2, 7)]
    assert all(result.table.equals(results[0].table) for result in results)
    assert get_itemsets(results[0]) == get_itemsets(
        itemsets(baskets, min_count, kind=kind, method="apriori")
    )


def test_a_bitset_search_over_budget_is_rolled_back(monkeypatch):
    calls, build_database = [], eclat._build_database
    monkeypatch.setattr(
        eclat,
        "_build_database",
        lambda rows, threads: calls.append(1) or build_database(rows, threads),
    )
    baskets = lm.Baskets.from_lists(generate_dense_baskets(40_000, 20))
    actual = itemsets(baskets, 7500).table
    assert len(calls) > 1
    assert actual.sort("items").equals(
        itemsets(baskets, 7500, method="apriori").table.sort("items")
    )


@pytest.mark.parametrize("kind", ["frequent", "closed"])
def test_long_itemsets_are_complete_and_sorted(kind):
    lists = [range(100), range(100), range(3, 90), range(95)]
    limits = {"include": range(3, 90), "max_length": 89} if kind == "frequent" else {}
    found = get_itemsets(itemsets(lm.Baskets.from_lists(lists), 1, kind=kind, **limits))
    assert len(found) == (1 + 13 + 13 * 12 // 2 if kind == "frequent" else 3)
    assert all(
        count == sum(items <= set(basket) for basket in lists) for items, count in found.items()
    )


def test_many_baskets_match_naive_counting():
    lists = generate_sparse_baskets(5000, 300, 6)
    counts = Counter(
        frozenset(c) for row in lists for size in range(1, 7) for c in combinations(set(row), size)
    )
    expected = {items: count for items, count in counts.items() if count >= 2}
    assert get_itemsets(itemsets(lm.Baskets.from_lists(lists), 2)) == expected


def test_the_textbook_example():
    def mine_as_strings(kind):
        return {
            "".join(sorted(s)): n
            for s, n in get_itemsets(itemsets(parse_baskets(EXAMPLE), 2, kind=kind)).items()
        }

    assert mine_as_strings("frequent") == {
        "a": 4,
        "b": 3,
        "c": 3,
        "d": 2,
        "ab": 3,
        "ac": 2,
        "bc": 2,
        "abc": 2,
    }
    assert set(mine_as_strings("closed")) == {"a", "c", "d", "ab", "abc"}
    assert set(mine_as_strings("maximal")) == {"d", "abc"}


@given(n=st.integers(1, 300), data=st.data())
def test_a_support_is_exact_at_the_threshold(n, data):
    count = data.draw(st.integers(1, n))
    baskets = lm.Baskets.from_lists([["a"]] * count + [[]] * (n - count))
    assert itemsets(baskets, min_support=count / n).info["min_count"] == count


def test_seven_in_a_hundred_reach_a_support_of_seven_percent():
    assert frozenset("ab") in get_itemsets(
        itemsets(parse_baskets("ab " * 7 + "c " * 93), min_support=0.07)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_support": 10}, "at most 1.*min_count"),
        ({"min_count": 0.5}, "min_count must be an integer"),
        ({"min_count": 1, "min_support": 1}, "not both"),
        ({"kind": "open"}, "kind must be"),
        ({"method": "magic"}, "method must be"),
        ({"include": "z"}, "unknown item id: 'z'"),
        ({"include": "a", "exclude": "a"}, "both required and excluded"),
        ({"min_length": 3, "max_length": 2}, "above max_length"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(lm.InputError, match=message):
        itemsets(parse_baskets(EXAMPLE), **arguments)


@pytest.mark.parametrize(("min_count", "row_count"), [(2.0, 8), (np.int32(2), 8), (10**30, 0)])
def test_min_count_accepts_any_positive_integral_number(min_count, row_count):
    assert len(itemsets(parse_baskets(EXAMPLE), min_count)) == row_count


def test_an_empty_result_states_the_highest_support():
    result = itemsets(parse_baskets(EXAMPLE), min_support=1)
    assert (len(result), result.info["highest_support"]) == (0, 4 / 6)
    assert "highest support is 66.7%: 4 baskets with 'a'" in repr(result)


def test_one_long_basket_exceeds_the_limit_unless_closed_maximal_or_short():
    baskets = lm.Baskets.from_lists([range(40)])
    with pytest.raises(
        lm.InputError, match=r"more than [\d,]+ frequent itemsets.*closed or maximal"
    ):
        itemsets(baskets, 1)
    for kind in ("closed", "maximal"):
        assert itemsets(baskets, 1, kind=kind).table.rows() == [(list(range(40)), 1, 1.0)]
    assert len(itemsets(lm.Baskets.from_lists([range(2000)]), 1, max_length=2)) == 2000 * 2001 // 2


@pytest.mark.parametrize("method", ["eclat", "apriori"])
def test_the_limit_error_suggests_a_feasible_min_count(method):
    baskets = lm.Baskets.from_lists(generate_sparse_baskets(3000, 100, 8))
    with pytest.raises(lm.InputError, match="more than 500 frequent") as error:
        itemsets(baskets, 1, limit=500, method=method)
    suggested_count = int(str(error.value).partition("min_count of ")[2].split()[0])
    assert 200 < len(itemsets(baskets, suggested_count, limit=500, method=method)) <= 500


def test_the_default_threshold_gives_about_a_thousand_itemsets():
    assert 800 < len(itemsets(lm.Baskets.from_lists(generate_sparse_baskets(3000, 100, 8)))) <= 1000


def test_a_hash_collision_redraws_the_zobrist_keys(monkeypatch):
    draw_keys = itemset_hash_table._draw_zobrist_keys
    monkeypatch.setattr(
        itemset_hash_table,
        "_draw_zobrist_keys",
        lambda n, seed: draw_keys(n, seed) % np.uint64(2 if seed < 2 else 2**63),
    )
    assert oracle.format_rules(lm.rules.mine(parse_baskets(EXAMPLE), 2, 0.75)) == [
        "a>b",
        "ac>b",
        "b>a",
        "bc>a",
    ]


def test_memory_scales_with_entries_not_baskets_times_items():
    random = np.random.default_rng(0)
    table = {
        "order": random.integers(0, 2_000_000, 3_000_000),
        "item": random.integers(0, 300_000, 3_000_000),
    }
    baskets = lm.Baskets.from_table(pl.DataFrame(table))
    counts = np.bincount(np.unique(table["order"] * 300_000 + table["item"]) % 300_000)
    assert len(itemsets(baskets, 15)) == np.count_nonzero(counts >= 15)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigint_stops_a_long_search_and_later_calls_work():
    code = """
import numpy as np, linkmine as lm
rows = np.random.default_rng(0).random((500, 150)) < 0.8
baskets = lm.Baskets.from_lists(map(np.flatnonzero, rows))
try:
    lm.rules.itemsets(baskets, 10, kind="maximal", min_length=30)
except KeyboardInterrupt:
    print(len(lm.rules.itemsets(lm.Baskets.from_lists([[1, 2]]), 1)))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | {"LINKMINE_PROGRESS": "1"}, **pipes
    ) as process:
        assert any(line.startswith("Mining") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0] == "3\n"
