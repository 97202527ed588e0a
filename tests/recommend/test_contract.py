"""The contract that every model satisfies."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import linkmine as lm
from linkmine import recommend as rc
from linkmine.io.lmk.container import read_container, write_container
from linkmine.io.source import Source
from linkmine.recommend.registry import MODELS
from tests.recommend import planted

CASES = [
    (name, rated)
    for name, model_type in MODELS.items()
    if name != "RepeatPurchase"  # which ranks only seen items: see test_sequential.py
    for rated in {"ratings": [True], "likes": [False], "either": [False, True]}[
        model_type.learns_from
    ]
] + [("RankAndRate", True), ("EASE", True), ("TwoStage", True)]
NON_PERSONALISED = ("Popularity", "Biases", "GlobalEffects", "Trend")

pytestmark = pytest.mark.parametrize(("name", "rated"), CASES)


def create_model(name):
    if name == "RankAndRate":
        return rc.RankAndRate(rc.EASE(), rc.SGD())
    if name in ("Content", "Hybrid"):
        return MODELS[name](planted.build_item_features())
    if name == "TwoStage":
        return rc.TwoStage(trees=30)
    return rc.SocialMF(planted.build_friend_graph()) if name == "SocialMF" else MODELS[name]()


@cache
def fitted(name, rated):
    return create_model(name).fit(planted.build_interactions(rated))


def test_lists_are_full_ranked_and_free_of_seen_items(name, rated):
    lists = fitted(name, rated).recommend(n=5).table
    assert lists.columns == ["user", "rank", "item", "score", "fallback"]
    assert lists["user"].unique(maintain_order=True).equals(planted.build_interactions(rated).users)
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] * planted.USER_COUNT
    assert lists.join(planted.build_table(rated), on=["user", "item"]).is_empty()
    assert not lists.select("user", "item").is_duplicated().any()
    assert (np.diff(lists["score"].to_numpy().reshape(-1, 5)) <= 0).all()


def test_top_n_is_a_prefix_of_the_full_ranking(name, rated):
    model, users = fitted(name, rated), ["u7", "u200", "u7"]
    full_ranking = model.recommend(users, n=10**9).table
    assert_frame_equal(model.recommend(users, n=4).table, full_ranking.filter(pl.col("rank") <= 4))
    seen = planted.build_table(rated).filter(user="u200")["item"]
    assert sorted([*full_ranking.filter(user="u200")["item"], *seen]) == sorted(model.items)
    assert len(model.recommend("u7", n=10**9, include_seen=True)) == planted.ITEM_COUNT


def test_predictions_are_the_scores_of_the_lists(name, rated):
    model = fitted(name, rated)
    model = getattr(model, "rater", model)
    lists = model.recommend(n=20).table.filter(~pl.col("fallback")).sample(500, seed=0)
    predicted = model.predict(lists.select("item", "user")).table
    assert_frame_equal(predicted[:, :2], lists.select("user", "item"))
    expected = lists["score"].clip(1, 5) if model.predicts_ratings else lists["score"]
    np.testing.assert_allclose(predicted["prediction"], expected, rtol=1e-4, atol=1e-5)


def test_model_beats_its_baseline(name, rated):
    model = create_model(name)
    table = rc.evaluate(
        planted.build_interactions(rated), {"it": model}, split="random"
    ).table.filter(model="it")
    metric = "rmse" if "rmse" in table["metric"] else "ndcg"
    value, gain_low = table.filter(metric=metric).select("value", "gain_low").row(0)
    if name not in NON_PERSONALISED:
        assert gain_low > 0
    elif rated:
        assert value < planted.build_table(rated)["rating"].std()
    else:
        assert value > 0


def test_an_unknown_user_gets_a_marked_fallback(name, rated):
    result = fitted(name, rated).recommend(["u1", "nobody"], n=3)
    liked = planted.build_table(rated).filter(pl.col("rating") >= 3 if rated else True)
    counts = dict(liked["item"].value_counts().rows())
    unknown_user_list = result.table.filter(user="nobody")
    assert [counts[item] for item in unknown_user_list["item"]] == sorted(counts.values())[:-4:-1]
    assert result.table["fallback"].to_list() == [False] * 3 + [True] * 3
    assert result.info["unknown_users"] == 1
    assert "'nobody'" in result.info["notes"][0]

    pairs = [("nobody", "i1"), ("u1", "nothing"), ("u1", "i1"), ("nobody", "nothing")]
    predicted = fitted(name, rated).predict(pairs).table
    assert predicted["fallback"].to_list() == [True, True, False, True]
    predicts_ratings = fitted(name, rated).predicts_ratings
    assert predicted["prediction"][3] == pytest.approx(
        planted.build_table(rated)["rating"].mean() if predicts_ratings else 0
    )


def test_fold_in_matches_the_training_user_with_that_history(name, rated):
    model, user_rows = (
        fitted(name, rated),
        planted.build_table(rated).filter(user="u5").sort("time"),
    )
    history = (
        dict(user_rows.select("item", "rating").rows()) if rated else user_rows["item"].to_list()
    )
    known = model.recommend("u5", n=100).table.sort("item")
    new = model.recommend(history=history, n=100).table.sort("item")
    assert new["item"].equals(known["item"])
    assert np.corrcoef(new["score"], known["score"])[0, 1] > 0.9
    if getattr(model, "ranker", model).predicts_ratings:
        assert abs((new["score"] - known["score"]).mean()) < 0.1
    assert model.recommend(history=["nothing"]).table["fallback"].all()


def test_similar_items_share_a_group(name, rated):
    similar = fitted(name, rated).similar(n=3).table
    assert (similar["item"] != similar["similar"]).all()
    assert len(similar) > 2 * planted.ITEM_COUNT
    assert (
        np.mean(planted.get_groups(similar["item"]) == planted.get_groups(similar["similar"]))
        > 0.85
    )
    with pytest.raises(lm.InputError, match="unknown item id: 'nothing'"):
        fitted(name, rated).similar("nothing")


def test_an_audience_is_the_users_who_score_an_item_highest(name, rated):
    model = fitted(name, rated)
    all_lists = model.recommend(n=planted.ITEM_COUNT).table.filter(item="i4")
    audience = model.audience("i4", n=7).table
    np.testing.assert_allclose(
        audience["score"], all_lists["score"].top_k(7).sort(descending=True), rtol=1e-4
    )
    assert set(audience["user"]) <= set(all_lists["user"])


def test_results_are_identical_for_any_thread_count(name, rated):
    rng = np.random.default_rng(0)
    users, items = (rng.random((2, 90_000)) ** 2 * [[1500], [300]]).astype(int)
    table = pl.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, len(users))})
    table = table.with_columns(user=pl.format("u{}", "user"), item=pl.format("i{}", "item"))
    data = lm.Interactions.from_table(table if rated else table.drop("rating"))
    model = create_model(name)
    model = replace(model, iterations=4) if "iterations" in model.settings else model
    one_thread, four_threads = (
        replace(model, threads=n).fit(data).recommend(data.users[:300]).table for n in (1, 4)
    )
    assert_frame_equal(one_thread, four_threads, check_exact=True)


def collect_results(model):
    tables = (
        model.recommend(),
        model.recommend(history=["i1", "i4"]),
        model.similar(["i1", "i2"]),
        model.predict(planted.build_table(True)[:50]),
    )
    return [repr(model), model.info, *(result.table.rows() for result in tables)]


def test_saved_model_gives_the_same_results(name, rated, tmp_path):
    model = fitted(name, rated)
    lm.save(model, tmp_path / "model.lmk")
    assert collect_results(lm.load(tmp_path / "model.lmk")) == collect_results(model)
    assert collect_results(pickle.loads(pickle.dumps(model))) == collect_results(model)


def test_file_with_any_truncated_array_is_rejected(name, rated, tmp_path):
    fitted(name, rated).save(path := tmp_path / "model.lmk")
    contents = read_container(Source(path))
    for key, array in contents.arrays.items():
        for axis in range(array.ndim):
            arrays = {**contents.arrays, key: np.delete(array, -1, axis)}
            write_container(contents._replace(arrays=arrays), tmp_path / "cut.lmk")
            with pytest.raises(lm.InputError, match=r"cut\.lmk"):
                lm.load(tmp_path / "cut.lmk")


@pytest.mark.parametrize(
    "rows",
    [
        [("u0", "a", 4)],
        [("u0", "a", 3), ("u3", "a", 3), ("u3", "b", 3)],
        [("u0", "a", 1), ("u3", "b", 5), ("u6", "c", -2.5)],
        [("u0", "a", 1e9), ("u3", "a", 0), ("u3", "b", 1e-9)],
    ],
)
def test_minimal_data_gives_finite_results(name, rated, rows):
    data = lm.Interactions.from_table(
        rows, value=None if rated else False, time=False, explicit=rated
    )
    if name in ("Content", "Hybrid"):
        data = lm.Interactions.assemble(
            replace(data.events, items="i" + pl.Series(range(data.n_items)).cast(str))
        )
    if name == "SocialMF" and len(rows) == 1:
        with pytest.raises(lm.InputError, match="joins two users"):
            create_model(name).fit(data)
        return
    model = create_model(name).fit(data)
    lists = model.recommend(n=1000).table
    assert len(lists) == data.n_users * len(model.items) - len(rows)
    results = [
        lists,
        model.recommend(history=model.items[:1]).table,
        model.similar().table,
        model.audience(model.items[0]).table,
    ]
    assert all(table["score"].is_finite().all() for table in results)
    assert model.predict(data).table["prediction"].is_finite().all()
    assert model.recommend([]).table.is_empty()


def test_invalid_arguments_raise_input_error(name, rated):
    with pytest.raises(lm.InputError, match="has not been fitted"):
        create_model(name).recommend()
    with pytest.raises(lm.InputError, match="expected Interactions, not DataFrame"):
        create_model(name).fit(planted.build_table(rated))
    with pytest.raises(lm.InputError, match="n must be an integer from 1"):
        fitted(name, rated).recommend(n=0)
    for setting in create_model(name).settings:
        with pytest.raises(lm.InputError, match=f"{setting} must be"):
            replace(create_model(name), **{setting: -1})


def test_allow_and_block_filter_the_full_ranking(name, rated):
    model, allow, block = fitted(name, rated), [f"i{i}" for i in range(0, 90, 4)], ["i4", "nothing"]
    full_ranking = model.recommend(["u7", "nobody"], n=100).table
    result = model.recommend(["u7", "nobody"], n=100, allow=allow, block=block)
    expected = full_ranking.filter(pl.col("item").is_in(allow), pl.col("item") != "i4")
    assert_frame_equal(result.table.drop("rank"), expected.drop("rank"))
    assert "Passed over 1 unknown blocked item: 'nothing'." in result.info["notes"]


def test_group_scores_follow_the_aggregation_strategy(name, rated):
    model, members = fitted(name, rated), ["u0", "u1", "u3"]
    scores = model.recommend(members, n=100, include_seen=True).table.pivot(
        "user", index="item", values="score"
    )
    seen = planted.build_table(rated).filter(pl.col("user").is_in(members))["item"]
    scores = scores.filter(~pl.col("item").is_in(seen.implode()))
    values = scores.drop("item").to_numpy()
    if not getattr(model, "ranker", model).predicts_ratings:
        values = values[values.any(axis=1)]
        values = (values - values.min(axis=0)) / np.ptp(values, axis=0).clip(1e-30)
    for strategy, aggregate in (
        ("average", np.mean),
        ("least misery", np.min),
        ("most_pleasure", np.max),
    ):
        table = model.recommend_group([*members, "nobody"], 3, strategy).table
        np.testing.assert_allclose(
            table["score"], np.sort(aggregate(values, axis=1))[:-4:-1], atol=1e-4
        )
        assert set(table["item"]).isdisjoint(seen)


def test_explanations_are_positive_items_of_the_user(name, rated):
    table = fitted(name, rated).recommend(["u1", "u2", "u3", "nobody"], n=3, reasons=2).table
    assert (table["shares"].list.sum() <= 1 + 1e-9).all()
    first = table.select("user", "item", own=pl.col("because").list.first()).drop_nulls()
    assert first.height == (0 if name in NON_PERSONALISED else 9)
    assert (
        first.join(
            planted.build_table(rated), left_on=["user", "own"], right_on=["user", "item"]
        ).height
        == first.height
    )
    assert (
        np.sum(planted.get_groups(first["item"]) == planted.get_groups(first["own"]))
        >= 0.6 * first.height
    )


def test_update_adds_new_users_and_items(name, rated, tmp_path):
    table = planted.build_table(rated)
    is_new = (pl.col("user") == "u5") | (pl.col("item") == "i8") | (pl.int_range(pl.len()) % 9 == 0)
    model = create_model(name).fit(lm.Interactions.from_table(table.filter(~is_new)))
    for chunk in table.filter(is_new).iter_slices(300):
        model.update(chunk)
    updated, full_ranking = (
        candidate.recommend(["u5", "u2"], n=100).table.sort("user", "item")
        for candidate in (model, fitted(name, rated))
    )
    assert_frame_equal(updated.select("user", "item"), full_ranking.select("user", "item"))
    assert np.corrcoef(updated["score"], full_ranking["score"])[0, 1] > 0.85
    model.save(tmp_path / "model.lmk")
    assert collect_results(lm.load(tmp_path / "model.lmk"))[2:] == collect_results(model)[2:]
