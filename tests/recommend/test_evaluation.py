import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend import metrics
from tests.recommend import planted

RANKING_METRICS = {
    "precision": metrics.precision,
    "recall": metrics.recall,
    "mrr": metrics.reciprocal_rank,
    "map": metrics.average_precision,
    "ndcg": metrics.ndcg,
}
logs = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9)), min_size=6, max_size=40
)


def collect_pairs(data):
    return set(data.to_polars().select("user", "item").rows())


def test_metrics_of_a_worked_example():
    values = [measure("abcde", "bez", 5) for measure in RANKING_METRICS.values()]
    assert values == pytest.approx([0.4, 2 / 3, 0.5, 0.3, 0.477624], abs=1e-6)


def test_metric_edge_cases():
    assert [measure("ab", "abc", 2) for measure in RANKING_METRICS.values()] == pytest.approx(
        [1, 2 / 3, 1, 1, 1]
    )
    assert (metrics.precision("a", "a", 4), metrics.recall("aa", "ab")) == (0.25, 0.5)
    assert metrics.ndcg("a", "ab", 5) == pytest.approx(1 / (1 + 1 / np.log2(3)))
    assert {
        measure(*sides, 3)
        for measure in RANKING_METRICS.values()
        for sides in (("", "a"), ("a", ""))
    } == {0}
    assert metrics.coverage(["ab", "bz"], "abcd") == 0.5
    assert (metrics.rmse([1, 1], [2, 8]), metrics.mae([1, 1], [2, 8])) == (5, 4)
    with pytest.raises(lm.InputError, match="1 predictions for 2 ratings"):
        metrics.rmse([1], [1, 2])


def test_global_temporal_split_counts_the_cold_user():
    data = lm.Interactions.from_table(
        [("u", "a", 1), ("u", "b", 2), ("v", "a", 8), ("v", "c", 9)], time=3
    )
    result = rc.evaluate(data, [], at=5)
    assert (result.info["split"], result.info["cold_users"], result.info["cold_item_pairs"]) == (
        "time",
        1,
        1,
    )
    assert result.table.filter(metric="recall")["value"].to_list() == [0.5]
    train, test = leaky = rc.split(data, "last")
    assert (collect_pairs(train), collect_pairs(test)) == (
        {("u", "a"), ("v", "a")},
        {("u", "b"), ("v", "c")},
    )
    assert "This leaks" in leaky.note


@given(logs, st.integers(0, 9))
def test_a_pair_is_on_one_side_of_a_random_split(rows, seed):
    data = lm.Interactions.from_table([*rows, (7, 7, 1), (8, 8, 1), (9, 9, 1)], time=3)
    folds = list(rc.folds(data, 3, seed=seed))
    for train, test in [
        rc.split(data, "random", seed=seed),
        rc.split(lm.Interactions.from_table([*rows, (0, 8, 1), (0, 9, 1)], time=3), "last"),
        *folds,
    ]:
        assert not collect_pairs(train) & collect_pairs(test)
    assert sorted(pair for fold in folds for pair in collect_pairs(fold.test)) == sorted(
        collect_pairs(data)
    )


@given(logs)
def test_temporal_split_leaks_no_later_event_into_training(rows):
    rows = [*rows, (0, 0, 0)]
    train, test = rc.split(lm.Interactions.from_table(rows, time=3))
    cut = test.events.times.min()
    before = [row for row in rows if row[2] < cut]
    assert train.to_polars().equals(lm.Interactions.from_table(before, time=3).to_polars())


@pytest.mark.parametrize("rated", [False, True])
def test_every_metric_matches_a_reference_computation(rated):
    train, test = planted.build_table(rated)[:1500], planted.build_table(rated)[1400:]
    test = pl.concat(
        [
            test,
            test[:5].with_columns(user=pl.lit("new")),
            test[5:9].with_columns(item=pl.lit("new")),
        ]
    )
    data, held_out = map(lm.Interactions.from_table, (train, test))
    result = rc.evaluate(data, rc.ItemKNN(), test=held_out, k=7)
    values = dict(result.table.filter(model="ItemKNN").select("metric", "value").rows())

    model = rc.ItemKNN().fit(data)
    unfitted = held_out.to_polars().join(train, on=["user", "item"], how="anti")
    relevant = (
        unfitted.filter(pl.col("value") >= 3 if rated else True).group_by("user").agg("item").rows()
    )
    lists = {user: model.recommend(user, 7).table["item"].to_list() for user, _ in relevant}
    expected = {
        name: np.mean([measure(lists[user], items, 7) for user, items in relevant])
        for name, measure in RANKING_METRICS.items()
    }
    expected["coverage"] = metrics.coverage(lists.values(), data.items)
    if rated:
        errors = model.predict(unfitted).table["prediction"] - unfitted["value"]
        expected |= {"rmse": np.sqrt((errors**2).mean()), "mae": errors.abs().mean()}
    assert values == pytest.approx(expected)
    cold = set(test["user"]) - set(train["user"])
    assert (result.info["repeated_pairs"], result.info["cold_users"]) == (100, len(cold))


def test_intervals_are_paired_and_match_the_standard_error():
    data = planted.build_interactions(False)
    train, test = rc.split(data, "random")
    result = rc.evaluate(train, {"twin": rc.Popularity(), "knn": rc.ItemKNN()}, test=test)
    rows = {row["model"]: row for row in result.table.filter(metric="recall").iter_rows(named=True)}
    assert rows["twin"]["low"] < rows["twin"]["high"]
    assert (rows["twin"]["gain_low"], rows["twin"]["gain_high"]) == (0, 0)
    model, relevant_items = (
        rc.ItemKNN().fit(train),
        test.to_polars().group_by("user").agg("item").rows(),
    )
    recalls = [
        metrics.recall(model.recommend(user).table["item"], items) for user, items in relevant_items
    ]
    width = 2 * 1.96 * np.std(recalls) / np.sqrt(len(recalls))
    assert rows["knn"]["high"] - rows["knn"]["low"] == pytest.approx(width, rel=0.15)
    assert "knn has nDCG@10" in repr(result)
    assert len(result.plot().axes[0].get_yticklabels()) == 3


def test_evaluate_refits_a_copy_of_a_fitted_model():
    model = rc.EASE().fit(planted.build_interactions(False))
    before = model.recommend().table
    used, unfitted = (
        rc.evaluate(planted.build_interactions(False), candidate, folds=3)
        for candidate in (model, rc.EASE())
    )
    assert used.table.equals(unfitted.table)
    assert used.info["test_pairs"] == planted.build_interactions(False).n_pairs
    assert model.recommend().table.equals(before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "1999-01-01"}, "leaves one side empty: the times run from 2020-09"),
        ({"split": "sideways"}, "must be one of 'time', 'random', 'last'"),
        ({"split": "random", "at": 5}, "is for a split in time"),
        ({"split": "time", "folds": 3}, "only one of"),
        ({"share": 20}, "share must be a number from"),
        ({"liked": 4}, "read as events"),
        ({"models": "ALS"}, "expected a model"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(lm.InputError, match=message):
        rc.evaluate(planted.build_interactions(False), **options)


def test_sessions_that_never_cross_the_cut_are_split_at_random():
    data = lm.Interactions.from_table(
        [(day, item, day) for day in range(20) for item in "abc"], time=3
    )
    assert rc.evaluate(data, rc.EASE()).info["split"] == "random"
    assert rc.evaluate(data, rc.EASE(), split="time").info["verdicts"][0].startswith("Every user")
