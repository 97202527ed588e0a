import json
import re
from math import comb, inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact

import linkmine as lm
from linkmine.rules import check, mine, suggest, top
from linkmine.rules._generation.fisher import ContingencyTables, compute_p_values
from linkmine.rules._mining.itemset_table import ResultLimitError
from linkmine.rules._mining.miner import Miner
from tests.rules import oracle
from tests.rules.oracle import basket_lists, format_rules, get_rules, parse_baskets

EXAMPLE = "abc abc ab ad d c"
ITEM_CONSTRAINTS = [
    "include",
    "exclude",
    "antecedent",
    "consequent",
    "not_antecedent",
    "not_consequent",
]


@st.composite
def draw_limits(draw, lists):
    roles = draw(
        st.dictionaries(
            st.sampled_from(sorted(set().union(*lists))),
            st.sampled_from(ITEM_CONSTRAINTS),
            max_size=2,
        )
    )
    limits = {
        side: {item for item, role in roles.items() if role == side} for side in ITEM_CONSTRAINTS
    }
    sizes = {
        "max_length": st.integers(2, 5),
        "max_antecedent": st.integers(1, 3),
        "max_consequent": st.integers(1, 3),
    }
    return limits | {name: draw(st.none() | size) for name, size in sizes.items()}


def satisfies_limits(limits, left, right):
    both = left | right
    return (
        limits["include"] <= both
        and limits["antecedent"] <= left
        and limits["consequent"] <= right
        and not (
            limits["exclude"] & both
            or limits["not_antecedent"] & left
            or limits["not_consequent"] & right
        )
        and len(both) <= (limits["max_length"] or 9)
        and len(left) <= (limits["max_antecedent"] or 9)
        and len(right) <= (limits["max_consequent"] or 9)
    )


@pytest.mark.parametrize("method", ["eclat", "apriori"])
@given(
    lists=basket_lists,
    min_count=st.integers(1, 3),
    min_confidence=st.sampled_from([0, 0.5, 2 / 3, 1]),
    min_lift=st.sampled_from([0, 1, 1.5]),
    negative=st.booleans(),
    redundant=st.booleans(),
    data=st.data(),
)
def test_rules_match_their_definition(
    method, lists, min_count, min_confidence, min_lift, negative, redundant, data
):
    limits = data.draw(draw_limits(lists))
    options = {"min_lift": min_lift, "negative": negative, "redundant": redundant, "method": method}
    result = mine(lm.Baskets.from_lists(lists), min_count, min_confidence, **options, **limits)
    assert get_rules(result) == {
        sides: tuple(map(float, metrics))
        for sides, metrics in oracle.enumerate_rules(lists, min_count, -negative, redundant).items()
        if satisfies_limits(limits, *sides)
        and float(metrics[1]) >= min_confidence
        and metrics[2] >= min_lift
    }


@pytest.mark.parametrize("metric", ["leverage", "lift", "confidence", "support", "negative"])
@given(lists=basket_lists, n=st.integers(1, 12), data=st.data())
def test_top_finds_the_best_by_brute_force(metric, lists, n, data):
    limits, sign = data.draw(draw_limits(lists)), -1 if metric == "negative" else 1
    if sign < 0:
        limits["max_consequent"], metric = 1, "leverage"
    result = top(lm.Baskets.from_lists(lists), n, metric, negative=sign < 0, max_p=1, **limits)
    all_rules = {
        sides: tuple(map(float, metrics))
        for sides, metrics in oracle.enumerate_rules(
            lists, int(sign > 0), sign, redundant=False
        ).items()
        if satisfies_limits(limits, *sides)
    }
    position = ["support", "confidence", "lift", "leverage"].index(metric)
    best = sorted(
        ((sign * metrics[position], metrics[0]) for metrics in all_rules.values()), reverse=True
    )[:n]
    found = get_rules(result)
    assert found.items() <= all_rules.items()
    assert [(sign * metrics[position], metrics[0]) for metrics in found.values()] == best
    assert result.info["exhaustive"]


def test_metrics_are_exact_ratios_of_counts():
    (row,) = mine(parse_baskets("ab ab ab a c c c c c c"), 1, 0.75, antecedent="a").table.rows()
    assert row == (["a"], ["b"], 3, 0.3, 3 / 4, 5 / 2, 9 / 50, 14 / 5)


def test_a_repeated_order_line_counts_once():
    table = pl.DataFrame({"order": [1, 1, 1, 2, 3], "item": list("ttmtm")})
    baskets = lm.Baskets.from_table(table)
    assert (baskets.n_baskets, baskets.item_counts.tolist(), baskets.info["repeats_merged"]) == (
        3,
        [2, 2],
        1,
    )
    assert mine(baskets, 1, antecedent="t").table.select("confidence", "lift").rows() == [
        (1 / 2, 3 / 4)
    ]


def test_the_textbook_rules_with_and_without_the_redundant_one():
    assert format_rules(mine(parse_baskets(EXAMPLE), 2, 0.75)) == ["a>b", "ac>b", "b>a", "bc>a"]
    assert format_rules(mine(parse_baskets(EXAMPLE), 2, 0.75, redundant=False)) == [
        "a>b",
        "ac>b",
        "b>a",
    ]


def test_conviction_edge_cases_export_as_valid_json(tmp_path):
    constant, certain = mine(parse_baskets("ab ab b b"), 1, 1), mine(parse_baskets(EXAMPLE), 3, 1)
    assert constant.table.rows() == [(["a"], ["b"], 2, 0.5, 1, 1, 0, 1)]
    assert certain.table["conviction"].to_list() == [inf]
    for result, expected in ((constant, 1), (certain, None)):
        result.write(path := tmp_path / "rules.json")
        assert json.loads(path.read_text(), parse_constant=pytest.fail)[0]["conviction"] == expected


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "names", [["nuts, salted", '12" pan', "NA", "=1+1", "__import__('os')"], [7, 2**40, 3, 4, 5]]
)
def test_results_round_trip_through_files(tmp_path, suffix, names):
    baskets = lm.Baskets.from_lists([names, names[:2], names[1:], []])
    for result in (lm.rules.itemsets(baskets, 1), mine(baskets, 2), mine(baskets, 9)):
        result.write(path := tmp_path / f"result.{suffix}")
        if len(result):
            copy = lm.rules.read(path).table
            assert copy.columns == result.table.columns
            assert all(
                actual[:2] == expected[:2] and actual[2:] == pytest.approx(expected[2:])
                for actual, expected in zip(copy.rows(), result.table.rows(), strict=True)
            )


def test_an_empty_result_states_the_highest_supports():
    note = mine(parse_baskets(EXAMPLE), 5).info["notes"][-1]
    assert "66.7%: 4 baskets with 'a'. For a pair of items it is 50%: 3 baskets" in note


def test_the_rule_limit_error_suggests_a_feasible_min_count():
    baskets = parse_baskets("abcdefgh abcdefgh abc abc abc")
    with pytest.raises(lm.InputError, match=r"more than 300 rules.*min_count of 3 "):
        mine(baskets, 1, 0, limit=300)
    assert len(mine(baskets, 3, 0, limit=300)) == 12


@given(
    cells=st.lists(st.integers(0, 30) | st.integers(0, 10**6), min_size=4, max_size=4),
    sign=st.sampled_from([1, -1]),
)
def test_fisher_matches_scipy(cells, sign):
    both, left_only, right_only, _ = cells
    counts = (np.array([value]) for value in (both, both + left_only, both + right_only))
    (actual,) = compute_p_values(
        ContingencyTables(*counts, sum(cells)), np.array([sign]), threads=1
    )
    expected = fisher_exact([cells[:2], cells[2:]], "greater" if sign > 0 else "less").pvalue
    assert actual == pytest.approx(expected, rel=1e-6, abs=1e-290)


def generate_planted_baskets(basket_count, seed, strength=0.6):
    """Thirty independent items, except that 0 makes 1 more likely and 2 excludes 3."""
    random = np.random.default_rng(seed)
    rows = random.random((basket_count, 30)) < 0.2
    rows[:, 1] |= rows[:, 0] & (random.random(basket_count) < strength)
    rows[:, 3] &= ~rows[:, 2]
    return lm.Baskets.from_lists(map(np.flatnonzero, rows))


def test_only_the_planted_rule_survives_the_correction():
    baskets = generate_planted_baskets(4000, 0)
    table = top(baskets).table
    assert (table["p_value"] < 0.05).sum() == 50
    assert table.filter(pl.col("p_adjusted") <= 0.05).select("antecedent", "consequent").rows() == [
        ([0], [1]),
        ([1], [0]),
    ]
    assert table["p_adjusted"][0] == pytest.approx(table["p_value"][0] * 3 * comb(30, 2) * 2)
    assert len(top(baskets, metric="lift")) == 2
    assert top(baskets, 1, negative=True).table.row(0)[2] == 0


def test_the_top_k_limit_error_suggests_a_feasible_min_count():
    options = {"metric": "lift", "max_p": 1, "limit": 600, "max_consequent": 2}
    with pytest.raises(lm.InputError, match=r"min_count=(\d+)") as error:
        top(generate_planted_baskets(4000, 0), **options)
    min_count = int(re.search(r"min_count=(\d+)", str(error.value))[1])
    assert (
        top(generate_planted_baskets(4000, 0), min_count=min_count, **options)["count"].min()
        >= min_count
    )


@pytest.mark.parametrize("are_equal", [False, True])
def test_a_few_huge_baskets_do_not_hide_the_best_rule(are_equal):
    random = np.random.default_rng(0)
    lists = [(600 * random.random(6) ** 2).astype(int).tolist() for _ in range(4995)]
    lists += [[1000, 1001]] * 5
    generators = (np.random.default_rng(0 if are_equal else seed) for seed in range(5))
    lists += [generator.permutation(330)[:300].tolist() for generator in generators]
    best = top(lm.Baskets.from_lists(lists), metric="lift").table.row(0, named=True)
    assert ({*best["antecedent"], *best["consequent"]}, best["lift"]) == ({1000, 1001}, 1001)


@pytest.mark.parametrize("metric", ["leverage", "lift", "confidence", "conviction", "support"])
@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 30), st.sampled_from([0.05, 1]), st.data())
def test_branch_and_bound_agrees_with_enumeration(monkeypatch, metric, seed, n, max_p, data):
    random = np.random.default_rng(seed)
    flags = random.random((400, 9)) < 0.45
    flags[:, 0] = flags[:, 1] & flags[:, 2] & (flags[:, 3] | (random.random(400) < 0.2))
    lists = [np.flatnonzero(row).tolist() for row in flags]
    limits = data.draw(draw_limits(lists)) | {"max_consequent": 1, "max_p": max_p}
    baskets, mine_with_subsets = lm.Baskets.from_lists(lists), Miner.mine_with_subsets

    def exceed_limit(miner, min_count):
        if min_count <= miner.max_item_support:
            raise ResultLimitError
        return mine_with_subsets(miner, min_count)

    expected = top(baskets, n, metric, **limits).table
    with monkeypatch.context() as patch:
        patch.setattr(Miner, "mine_with_subsets", exceed_limit)
        actual = top(baskets, n, metric, **limits).table
    assert actual.select(metric, "count").rows() == expected.select(metric, "count").rows()


def test_an_aborted_search_raises_instead_of_returning_no_rules():
    with pytest.raises(lm.InputError, match="Lower max_length"):
        top(lm.Baskets.from_lists([range(100)] * 20 + [[-1]] * 20), max_consequent=2)
    assert len(top(lm.Baskets.from_lists([range(100)] * 20 + [[-1]] * 20))) == 50


def test_required_items_may_be_any_iterable_and_raise_the_default_lengths():
    baskets = parse_baskets("abcde abcde abc abd acd bcd x")
    assert format_rules(
        top(baskets, antecedent=iter("abcd"), consequent=(item for item in "e"))
    ) == ["abcd>e"]


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_an_empty_rule_file_gives_no_suggestions(tmp_path, suffix):
    top(parse_baskets("a")).write(path := tmp_path / f"rules.{suffix}")
    assert len(suggest(lm.rules.read(path), "a")) == 0


def test_rules_are_checked_on_held_out_baskets():
    baskets = generate_planted_baskets(5000, 0)
    holdout_baskets = [set(basket) for basket in baskets.to_lists()[4000:]]
    result = top(baskets, 20, holdout=0.2)
    assert (result.info["n_baskets"], result.info["held_baskets"]) == (4000, 1000)
    for left, right, count, confidence in result.table.select(
        "antecedent", "consequent", "held_count", "held_confidence"
    ).rows():
        assert count == sum({*left, *right} <= basket for basket in holdout_baskets)
        assert confidence == count / sum(set(left) <= basket for basket in holdout_baskets)
    assert result.table["holds"][0]
    assert (
        check(top(baskets, 2), generate_planted_baskets(1000, 1, strength=0)).info["holding"] == 0
    )
    assert check(top(baskets, 1), parse_baskets("x")).table.select(
        "held_count", "held_lift", "holds"
    ).row(0) == (0, None, False)


def test_suggestions_give_their_antecedent_and_skip_items_in_the_basket():
    rules = mine(parse_baskets(EXAMPLE), 2, 0.5)
    assert suggest(rules, "b").table.select("item", "because", "confidence").rows() == [
        ("a", ["b"], 1),
        ("c", ["b"], 2 / 3),
    ]
    assert suggest(rules, ["a", "c", "z"]).table.select("item", "because").rows() == [
        ("b", ["a", "c"])
    ]
    assert "No antecedent contains 'z'" in repr(suggest(rules, "z"))
    assert suggest(top(generate_planted_baskets(4000, 0)), ["0"], 1).table["item"].to_list() == [1]
    assert len(suggest(mine(parse_baskets(EXAMPLE), 9), "a")) == 0


def test_rules_do_not_depend_on_the_thread_count():
    baskets = generate_planted_baskets(4000, 0)
    for function in (
        lambda **options: mine(baskets, 5, 0.3, **options),
        lambda **options: top(baskets, metric="lift", max_p=1, **options),
    ):
        assert function(threads=1).table.equals(function(threads=7).table)


def test_wekas_procedure_stops_at_the_first_support_with_enough_rules():
    baskets = lm.Baskets.from_table(
        pl.DataFrame({"x": list("pppqqqqqqq"), "y": list("rrrsssssst"), "z": list("uvuvuvuvuv")})
    )
    result = lm.rules.weka(baskets, 3, delta=0.1)
    assert (result.info["support"], result.info["cycles"], result.table["count"].to_list()) == (
        0.3,
        7,
        [6, 3, 3],
    )
    assert result.table["weka_conviction"][0] == 6 * (10 - 7) / 10 / (6 - 6 + 1)
    dropped = lm.rules.weka(baskets, 99, drop_first=True).table
    assert set(dropped["antecedent"].explode()) == {"x=q", "y=s", "y=t", "z=v"}


def test_weka_checks_its_baskets_and_takes_any_threshold_that_is_a_number():
    with pytest.raises(lm.InputError, match="expected Baskets"):
        lm.rules.weka([["a", "b"]], drop_first=True)
    with pytest.raises(lm.InputError, match="min_metric"):
        lm.rules.weka(parse_baskets(EXAMPLE), metric="leverage", min_metric=float("nan"))
    assert len(lm.rules.weka(parse_baskets(EXAMPLE), metric="conviction", min_metric=inf)) == 0


def test_negative_rules_and_the_recommender_handle_one_huge_basket():
    lists = [[0, 1]] * 30 + [[2, 3]] * 30 + [list(range(2000))]
    assert top(lm.Baskets.from_lists(lists), negative=True).table.height == 8
    pairs = [(user, item) for user, items in enumerate(lists) for item in items]
    model = lm.recommend.AssociationRules().fit(lm.Interactions.from_table(pairs))
    assert model.recommend(history=[0], n=1)["item"].to_list() == [1]
