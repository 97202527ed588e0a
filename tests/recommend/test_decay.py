"""Time decay keeps lists personalised, whatever the last time in the log is."""

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc

DAY, START = 86_400, 1_700_000_000
DECAYED = [rc.ItemKNN, rc.UserKNN, rc.ALS]


def draw_log(event_count=6000):
    """Each of 400 users takes items of one of 8 topics, over 30 days."""
    rng = np.random.default_rng(0)
    users = rng.integers(400, size=event_count)
    items = users % 8 * 40 + rng.integers(40, size=event_count)
    times = START + DAY * 30 * rng.random(event_count)
    return pl.DataFrame({"user": users, "item": items, "time": times.round()})


def add_rows(log, *rows):
    return pl.concat([log, pl.DataFrame(list(rows), log.schema, orient="row")])


def measure_topic_fraction(model, users=None):
    lists = model.recommend(users, n=5).table
    return ((lists["item"] // 40 == lists["user"] % 8) & ~lists["fallback"]).mean()


@pytest.mark.parametrize("is_update", [False, True])
@pytest.mark.parametrize("years", [1, 18, 180])
@pytest.mark.parametrize("model_type", DECAYED)
def test_outlier_timestamp_hardly_changes_recommendations(model_type, years, is_update):
    log = add_rows(draw_log(), (0, 7, START + years * 365.0 * DAY))
    model = model_type(half_life=8).fit(lm.read_interactions(log[:-1] if is_update else log))
    if is_update:
        model.update(log[-1:])
    clean = model_type(half_life=8).fit(lm.read_interactions(log[:-1]))
    assert measure_topic_fraction(model) > measure_topic_fraction(clean) - 0.02 > 0.9
    actual, expected = (
        set(candidate.recommend("stranger")["item"]) for candidate in (model, clean)
    )
    assert actual - expected <= {7}


@pytest.mark.parametrize("model_type", DECAYED)
def test_inactive_user_keeps_a_personalised_list(model_type):
    log = add_rows(draw_log(), *((403, 120 + item, START - 5000.0 * DAY) for item in range(4)))
    assert measure_topic_fraction(model_type(half_life=8).fit(lm.read_interactions(log)), 403) == 1


def test_a_user_whose_items_have_all_decayed_is_marked_as_fallback():
    log = add_rows(draw_log(), (999, 999, START - 5000.0 * DAY))
    model = rc.ALS(half_life=8).fit(lm.read_interactions(log))
    assert model.recommend(999).table["fallback"].all()


def test_item_of_an_inactive_user_recommends_its_cooccurring_item():
    rows = [("ann", "tent", "2024-01-10")]
    rows += [(user, item, "2024-12-30") for user in ("bo", "cy") for item in ("tent", "stove")]
    rows += [(user, "socks", "2024-12-30") for user in ("di", "ed", "fy")]
    lists = rc.ItemKNN(half_life=2).fit(lm.read_interactions(rows)).recommend("ann", n=1)
    assert lists.table.select("item", "fallback").rows() == [("stove", False)]


@pytest.mark.parametrize("name", ["future-row", "steps"])
def test_training_on_shared_cases_gives_personalised_lists(real_data, name):
    data = lm.read_interactions(real_data.parent / "cases" / "interactions" / f"{name}.csv.gz")
    assert rc.auto(data, 20).recommend().table["fallback"].mean() < 0.1


def test_session_step_times_do_not_decay_short_sessions():
    log = draw_log().with_columns(time=pl.int_range(pl.len()).over("user").cast(pl.Float64))
    log = add_rows(log, *((400, item, float(item)) for item in range(0, 300, 6)))
    models = {
        model_type: model_type(half_life=4).fit(lm.read_interactions(log)) for model_type in DECAYED
    }
    assert not any(model.recommend(n=5)["fallback"].any() for model in models.values())
    # For UserKNN, the long session is a recent neighbour of everyone, as half_life asks.
    assert (
        min(
            measure_topic_fraction(models[model_type], range(400))
            for model_type in (rc.ItemKNN, rc.ALS)
        )
        > 0.9
    )
