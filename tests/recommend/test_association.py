import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import recommend as rc

baskets = st.lists(st.sets(st.sampled_from("abcdefg"), min_size=1), min_size=4, max_size=25)


@given(baskets)
def test_item_score_is_the_maximum_confidence_of_applicable_rules(lists):
    data = lm.Baskets.from_lists(map(sorted, lists))
    rules = lm.rules.mine(data, 1, 0.1)
    usable_rules = rules.table.filter(pl.col("lift") > 1).select(
        "antecedent", "consequent", "confidence"
    )
    if usable_rules.is_empty():
        with pytest.raises(lm.InputError, match="no rule links items"):
            rc.AssociationRules(rules).fit(data)
        return
    table = rc.AssociationRules(rules).fit(data).recommend(reasons=9).table
    for user, item, score, fallback, because in table.drop("rank", "shares").rows():
        applicable = [
            (confidence, antecedent)
            for antecedent, consequent, confidence in usable_rules.rows()
            if item in consequent and set(antecedent) <= lists[user - 1]
        ]
        assert (score, fallback) == (pytest.approx(max(applicable, default=[0])[0]), not applicable)
        assert fallback or (max(applicable)[0], sorted(because)) in applicable


def test_rule_with_unknown_antecedent_item_never_applies():
    rules = lm.rules.mine(lm.Baskets.from_lists([[1, 2, 3], [1, 4], [2, 4], [4]]), 1, 1.0)
    model = rc.AssociationRules(rules).fit(lm.Baskets.from_lists([["1"], ["3", "x"]]))
    assert model.recommend(n=1).table.select("item", "fallback").rows() == [
        ("3", True),
        ("1", False),
    ]


def test_evaluating_supplied_rules_without_a_test_set_is_rejected_as_leakage():
    orders, others = (lm.read_baskets(lm.generate.demo.orders(3000, seed=seed)) for seed in (0, 1))
    model = rc.AssociationRules(lm.rules.top(orders))
    log = lm.read_interactions(lm.generate.demo.ratings(900))
    for evaluate_rules in rc.evaluate, rc.evaluate_next, rc.replay:
        with pytest.raises(lm.InputError, match="mined from the very data"):
            evaluate_rules(log, model)
    assert "AssociationRules" in rc.evaluate(orders, model, test=others)["model"]


def test_rules_that_failed_validation_are_skipped():
    orders = lm.read_baskets(lm.generate.demo.orders(1500))
    rules = lm.rules.top(orders, holdout=0.2)
    assert 0 < (history_size := len(rules.where(holds=True))) < 50
    assert (
        f"It applies {history_size} of 50 rules."
        in rc.AssociationRules(rules).fit(orders).info["notes"]
    )
    assert len(rules.where(consequent=rules["consequent"][0][0]))
