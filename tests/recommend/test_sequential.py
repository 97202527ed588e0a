"""Sequential, repeat-purchase and two-stage models, and selection by objective."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.objectives import is_order_informative
from linkmine.recommend.models.sequential import transitions
from linkmine.recommend.models.two_stage import features, forest
from linkmine.sparse.csr import to_scipy_csr
from tests.recommend import planted

DAY, START = 86_400, 1.7e9

histories = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=7), min_size=1, max_size=6)


def read_histories(histories):
    rows = [(user, item) for user, items in enumerate(histories) for item in items]
    return lm.Interactions.from_table(rows)


def read_timed(rows, **options):
    table = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return lm.Interactions.from_table(table.with_columns(START + pl.col("time") * DAY), **options)


@cache
def build_walks(user_count=700, length=16, item_count=211):
    """The next item is the last plus the user's stride, which takes two items to tell."""
    rng = np.random.default_rng(0)
    strides = rng.choice([1, 5, 17, 40], (user_count, 1))
    steps = rng.integers(0, item_count, (user_count, 1)) + strides * np.arange(length + 1)
    return rng.permutation(item_count)[steps % item_count]


def measure_hit_rate(model, expected):
    return np.mean(model.recommend(n=1).table["item"].to_numpy() == expected)


@cache
def build_purchases():
    """Each customer buys six staples in turn, beside items at random."""
    rng, rows = np.random.default_rng(0), []
    for user in range(260):
        staples = rng.choice(150, 6, replace=False)
        for day in np.sort(rng.choice(200, 10, replace=False)):
            items = [*rng.choice(staples, 3, replace=False), rng.integers(150)]
            rows += [(user, int(item), int(day)) for item in items]
    return read_timed(rows)


@given(histories, st.sampled_from([0.6, 0.9]))
@settings(max_examples=25)
def test_transition_weights_are_the_dense_ridge_solution(histories, decay):
    log = EventLog.from_events(read_histories(histories).events)
    size, counts = log.item_count, log.item_counts
    states, targets = np.zeros((2, len(log.items), size))
    for start, stop in zip(log.indptr, log.indptr[1:], strict=False):
        state = np.zeros(size)
        for event in range(start, stop - 1):
            state = decay * state + np.eye(size)[log.items[event]]
            states[event], targets[event, log.items[event + 1]] = state, 1
    products = states.T @ targets
    products += 0.3 * products.T
    gram = states.T @ states + np.diag(50 * (counts / np.average(counts, weights=counts)) ** 0.25)
    expected = np.zeros((size, size))
    for target in range(size):
        used = np.flatnonzero(products[:, target])
        expected[used, target] = np.linalg.solve(gram[np.ix_(used, used)], products[used, target])
    decays = transitions.compute_decays(log, decay)
    actual = to_scipy_csr(transitions.fit_transition_weights(log, decays, 50, size, 1)).toarray()
    np.testing.assert_allclose(actual, (expected * counts**-0.1).clip(0), atol=2e-3)


def test_a_pause_lowers_the_weight_of_earlier_events():
    rows = [(u, item, day) for u in range(40) for day, item in enumerate(["ab", "cd"][u % 2])]
    rows += [("quick", "a", 0), ("quick", "c", 0), ("slow", "a", -900), ("slow", "c", 0)]
    model = rc.LinearSequential().fit(read_timed([(str(u), *rest) for u, *rest in rows]))
    quick, slow = model.predict([("quick", "b"), ("slow", "b")])["prediction"]
    assert slow == pytest.approx(quick / 2, rel=1e-3)


def test_trend_prefers_a_rising_item_to_a_formerly_popular_one():
    rows = [(user, "old", user % 60) for user in range(300)]
    rows += [(user, "steady", user) for user in range(100)]
    rows += [(user, "rising", 95 + user % 5) for user in range(20)]
    ranking = rc.Trend().fit(read_timed(rows)).recommend(299, include_seen=True)["item"]
    assert list(ranking) == ["rising", "steady", "old"]


def test_repeat_purchase_ranks_by_frequency_recency_and_interval():
    rows = [("ann", "milk", day) for day in (70, 80, 90)] + [("ann", "tea", 90), ("ann", "jam", 0)]
    rows += [("bo", item, day) for item in ("milk", "tea", "jam") for day in (90, 100)]
    assert list(rc.RepeatPurchase().fit(read_timed(rows)).recommend("ann")["item"]) == [
        "milk",
        "tea",
        "jam",
    ]
    # Both were bought 5 days ago, and others rebuy bread weekly and soap after 100 days.
    rows = [(u, "bread", day) for u in range(30) for day in (93, 100)]
    rows += [(u, "soap", day - u % 3) for u in range(30) for day in (0, 100)]
    model = rc.RepeatPurchase().fit(read_timed([*rows, (99, "soap", 95), (99, "bread", 95)]))
    bread, soap = model.predict([(99, "bread"), (99, "soap")])["prediction"]
    assert bread > 1.2 * soap
    assert model.recommend(99, reasons=1)["because"].to_list() == [["bread"], ["soap"]]


def test_forest_matches_lightgbm():
    rng = np.random.default_rng(0)
    values = rng.integers(-3, 4, (3200, features.FEATURE_COUNT)).astype(np.float32) / 3
    is_relevant = values[:, 0] * values[:, 5] + rng.normal(0, 0.3, len(values)) > 0.5
    examples = forest.RankingExamples(values, is_relevant, np.full(100, 32))
    booster = forest.train_booster(examples, 20, iter(range(20)), 0, 1)
    by_query = np.ascontiguousarray(values.reshape(100, 32, -1).transpose(0, 2, 1))
    actual = forest.convert_booster(booster).predict(by_query, examples.group_sizes)
    np.testing.assert_allclose(actual.ravel(), booster.predict(values), atol=1e-5)
    assert actual.std() > 0.1


def test_two_stage_learns_what_no_sum_over_items_can():
    walks = build_walks()
    data = read_histories(walks[:, :-1].tolist())
    model = rc.TwoStage(objective="next-item", trees=40).fit(data)
    assert measure_hit_rate(model, walks[:, -1]) > 0.95
    assert measure_hit_rate(rc.Markov().fit(data), walks[:, -1]) < 0.5
    assert model.recommend(history=walks[0, 3:6].tolist(), n=1)["item"][0] == walks[0, 6]


def test_the_first_stage_never_sees_the_events_that_label_the_ranker(monkeypatch):
    """With random items, only a leak could tell a held-out event from the other candidates."""
    rng, captured = np.random.default_rng(0), []
    rows = [(user, int(rng.integers(200)), day) for user in range(900) for day in rng.random(10)]
    train_booster = forest.train_booster
    monkeypatch.setattr(
        "linkmine.recommend.models.two_stage.model.train_booster",
        lambda examples, *rest: captured.append(examples) or train_booster(examples, *rest),
    )
    for objective in "next-item", "next-period":
        rc.TwoStage(objective=objective, trees=1).fit(read_timed(rows))
    assert len(captured) == 2
    for values, is_relevant, _ in captured:
        effects = (values[is_relevant].mean(axis=0) - values.mean(axis=0)) / (values.std(0) + 1e-6)
        assert np.abs(effects).max() * is_relevant.sum() ** 0.5 < 5  # standard errors


def test_two_stage_uses_item_attributes(tmp_path):
    """Each item is bought twice, so only its brand links it to a user's other items."""
    rng = np.random.default_rng(0)
    brands = np.arange(3000) % 60
    rows = [
        (u, int(item), 1) for u in range(600) for item in rng.choice(50, 10, False) * 60 + u % 60
    ]
    table = pl.DataFrame({"item": np.arange(3000), "brand": [f"b{brand}" for brand in brands]})
    model = rc.TwoStage(table, trees=20).fit(read_timed(rows))
    lists = model.recommend(n=30).table
    assert (lists["item"] % 60 == lists["user"] % 60).mean() > 0.95
    assert len(model.items) == 3000
    model.save(tmp_path / "model.lmk")
    updated = lm.load(tmp_path / "model.lmk").update([(0, 3000)])
    lists = updated.recommend(n=30).table
    assert (lists["item"] % 60 == lists["user"] % 60).mean() > 0.95
    assert len(updated.items) == 3001


@pytest.mark.parametrize("model", [rc.Markov(), rc.LinearSequential(), rc.ItemKNN(), rc.ALS()])
def test_a_history_continues_a_known_user(model):
    walks = build_walks()[:200].tolist()
    model.fit(read_histories([walk[:-2] for walk in walks]))
    continued = model.recommend(3, history=walks[3][-2:]).table
    assert continued["user"].unique().to_list() == [3]
    assert_frame_equal(continued.drop("user"), model.recommend(history=walks[3]).table.drop("user"))
    with pytest.raises(lm.InputError, match="users has 2 ids"):
        model.recommend([3, 4], history=[1])


def test_an_update_without_times_follows_the_earlier_events():
    model = rc.Markov().fit(read_histories([[1, 2, 3], [4, 1]])).update([(1, 2), (2, 3), (2, 5)])
    expected = rc.Markov().fit(read_histories([[1, 2, 3], [4, 1, 2], [3, 5]]))
    assert_frame_equal(model.recommend().table, expected.recommend().table)


def test_an_update_subtracts_returns_from_the_latest_purchases(write_file):
    header = "customer,product,quantity,date\n"
    rows = "ann,tea,2,2024-01-01\nann,jam,1,2024-01-02\nann,tea,1,2024-01-03\nbo,rye,1,2024-01-04\n"
    model = rc.RepeatPurchase().fit(lm.read_interactions(write_file(header + rows, "a.csv")))
    returns = "ann,tea,-2,2024-01-05\nann,jam,-1,2024-01-05\nbo,tea,1,2024-01-06\n"
    model.update(write_file(header + returns, "b.csv"))
    assert "Subtracted 2 of 2 returns" in model.info["notes"][-1]
    log = model._fitted.state.event_log
    assert model.items.gather(log.items).to_list() == ["tea", "rye", "tea"]
    assert log.values.tolist() == [1, 1, 1]


def test_row_order_counts_only_if_it_is_informative():
    rng, walks = np.random.default_rng(0), build_walks()
    for rows, expected in (
        (walks, True),
        (rng.permuted(walks, axis=1), False),
        (np.sort(walks), False),
    ):
        data = read_histories(rows.tolist())
        assert is_order_informative(EventLog.from_events(data.events), data.items) == expected


def test_next_item_selection_finds_the_sequence():
    walks = build_walks()
    model = rc.auto(read_histories(walks[:, :-1].tolist()), objective="next-item")
    assert measure_hit_rate(model, walks[:, -1]) > 0.95
    assert model.info["notes"][0] == "Each user's last event was held out, in row order."


@pytest.mark.parametrize("models", [["repeat-purchase", "trend"], rc.ItemKNN()])
def test_a_next_basket_model_lists_repeats_after_saving_and_updating(models, tmp_path):
    data = build_purchases()
    rc.auto(data, 1, objective="next-basket", models=models).save(tmp_path / "model.lmk")
    model = lm.load(tmp_path / "model.lmk").update([(0, 1)])
    assert model.name == ("RepeatPurchase" if isinstance(models, list) else "ItemKNN")
    bought = data.to_polars()
    assert len(model.recommend(n=3).table.join(bought, ["user", "item"])) > 260
    assert model.recommend(n=3, include_seen=False).table.join(bought, ["user", "item"]).is_empty()


def test_two_stage_predicts_the_staples_of_a_basket():
    data = build_purchases()
    lists = rc.TwoStage(objective="next-basket", trees=30).fit(data).recommend(n=3).table
    assert len(lists.join(data.to_polars().filter(pl.col("value") > 1), ["user", "item"])) > 750


def test_default_selection_notes_the_fraction_of_repeats():
    data = build_purchases()
    train, test = (part.to_polars() for part in rc.split(data))
    test = test.filter(pl.col("user").is_in(train["user"].implode()))
    fraction = len(test.join(train, ["user", "item"])) / len(test)
    assert f"Repeats are {fraction:.0%} of" in " ".join(rc.auto(data, 0).info["notes"])


def test_side_features_join_the_selection():
    model = rc.auto(
        planted.build_interactions(False), 5, item_features=planted.build_item_features()
    )
    assert {"Hybrid", "Content", "ItemKNN"} <= {trial["model"] for trial in model.info["trials"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "next"}, "objective must be"),
        ({"models": []}, "models is empty"),
        ({"models": [3]}, "not 3"),
        ({"models": "sgd"}, "needs ratings"),
        ({"text_model": "x"}, "needs item_features"),
    ],
)
def test_invalid_selection_arguments(options, message):
    with pytest.raises(lm.InputError, match=message):
        rc.auto(build_purchases(), **options)
