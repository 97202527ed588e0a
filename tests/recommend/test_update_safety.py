"""An update has the same effect however it is batched, and an invalid one changes nothing."""

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc

DAY, START = 86_400, 1_700_000_000


def draw_events(items, day, n=400):
    rng = np.random.default_rng(int(day * 100))
    return pl.DataFrame(
        {
            "user": rng.integers(0, 60, n),
            "item": rng.choice(items, n),
            "time": START + day * DAY,
        }
    )


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("customer_id,product_id,sku\nann,1,A\nann,2,B\nbo,1,A\nbo,3,C\n", {"item": "sku"}),
        ("A,ann\nB,ann\nA,bo\nC,bo\n", {"user": 2, "item": 1}),
    ],
)
def test_the_columns_are_those_of_the_training(write_file, text, columns):
    model = rc.ALS(factors=2).fit(lm.read_interactions(path := write_file(text), **columns))
    model.update(path).update([("cy", "D")])
    assert model.users.to_list() == ["ann", "bo", "cy"]
    assert model.items.to_list() == ["A", "B", "C", "D"]


def test_saving_between_updates_loses_no_state(tmp_path):
    first = lm.Interactions.from_table(draw_events(range(50), 0))
    retained, saved = (rc.ALS(factors=8, half_life=2).fit(first) for _ in range(2))
    for step in range(1, 40):
        batch = draw_events(range(50, 100), step / 4, 40)
        retained.update(batch)
        saved.update(batch).save(tmp_path / "m.lmk")
        saved = lm.load(tmp_path / "m.lmk")
    for model in retained, saved:
        assert (model.recommend(n=3).table["item"] < 50).mean() < 0.05


def test_an_item_keeps_its_attributes_after_its_first_event(tmp_path):
    both = pl.concat(
        [
            draw_events(range(20), 0).with_columns(pl.col("user") % 30),
            draw_events(range(20, 40), 1).with_columns(pl.col("user") % 30 + 30),
        ]
    )
    model_types = {item: {"genre": "ab"[item // 20]} for item in range(40)}
    model = rc.Hybrid(model_types, factors=4).fit(lm.Interactions.from_table(both))
    model.update(item_features={99: {"genre": "a"}}).save(tmp_path / "m.lmk")
    cold = model.predict([(1, 99)]).table["prediction"][0]
    for candidate in model, lm.load(tmp_path / "m.lmk"):
        assert (
            candidate.update([(3, 99)]).predict([(1, 99)]).table["prediction"][0] > 0.45 * cold > 0
        )


def test_repeats_count_though_the_training_had_none():
    pairs = [(user, item) for user in "abcd" for item in "xy"] + [("b", "z")]
    model = rc.ALS(factors=2).fit(lm.Interactions.from_table(pairs))
    once = rc.ALS(factors=2).fit(lm.Interactions.from_table(pairs)).update([("a", "z")])
    often = model.update([("a", "z")] * 50)
    few, many = (
        candidate.predict([("a", "z")]).table["prediction"][0] for candidate in (once, often)
    )
    assert many > 1.2 * few


RATINGS = [(user, item, 1 + (user + item) % 5, START) for user in range(9) for item in range(7)]


def test_user_without_positives_gets_the_fallback():
    model = rc.ALS(implicit=True).fit(lm.Interactions.from_table([*RATINGS, (50, 1, 5, START)]))
    assert model.update([(50, 1, 1)]).recommend(50).table["fallback"].all()


@pytest.mark.parametrize(
    ("model", "update", "message"),
    [
        (rc.ALS(), [(99, 2, 500)], "a rating of 500"),
        (rc.ALS(), [(99, 2, 10)], "a rating of 10, and the model's run from 1 to 5"),
        (rc.ItemKNN(), [(99, 2, 6)], "a rating of 6"),
        (rc.ItemKNN(), [(99, 2, 0)], "a rating of 0"),
        (rc.RankAndRate(rc.ALS(implicit=True), rc.GlobalEffects()), [(99, 1, 5)], "needs times"),
    ],
)
def test_rejected_update_changes_nothing(model, update, message):
    model.fit(lm.Interactions.from_table(RATINGS))
    with pytest.raises(lm.InputError, match=message):
        model.update(update)
    assert len(getattr(model, "ranker", model).users) == 9


def test_ranker_and_rater_both_embed_a_new_item():
    model_types = {item: {"genre": "ab"[item % 2]} for item in range(7)}
    model = rc.RankAndRate(rc.Hybrid(model_types, implicit=True), rc.Hybrid(model_types))
    model.fit(lm.Interactions.from_table(RATINGS)).update(item_features={99: {"genre": "a"}})
    assert not model.predict([(1, 99)]).table["fallback"].item()
    assert model.info["notes"] == ["Took in 0 pairs, 0 new users and 1 new item."]
