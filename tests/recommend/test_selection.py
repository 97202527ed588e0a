import time

import numpy as np
import polars as pl

import linkmine as lm
from linkmine import recommend as rc
from tests.recommend import planted


def test_best_trial_is_selected_and_refitted_on_all_data():
    model = rc.auto(planted.build_interactions(False), 600)
    values = {trial["model"]: trial["value"] for trial in model.info["trials"]}
    assert values[model.label] >= max(value for label, value in values.items() if "(" not in label)
    assert model.info["input"]["records"] == planted.build_interactions(False).n_pairs
    assert "better than" in next(note for note in model.info["notes"] if "for Popularity" in note)
    assert (
        rc.auto(planted.build_interactions(False), 600)
        .recommend()
        .table.equals(model.recommend().table)
    )


def test_ratings_get_one_model_for_lists_and_one_for_predictions(tmp_path):
    model = rc.auto(planted.build_interactions(True), 600)
    assert (model.ranker.predicts_ratings, model.predicts_ratings) == (False, True)
    model.save(tmp_path / "model.lmk")
    assert lm.load(tmp_path / "model.lmk").info == model.info
    assert rc.auto(planted.build_interactions(True), 600, metric="RMSE").label == model.rater.label


def test_zero_budget_still_tries_one_personalised_model():
    model = rc.auto(planted.build_interactions(False), 0)
    measured = [trial["model"] for trial in model.info["trials"] if trial["outcome"] == "measured"]
    assert measured == ["Popularity", model.name]
    assert model.info["notes"][-1].startswith("There was no time for ALS")


def test_popularity_drift_selects_time_decay():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 100, 6000)
    items = np.where(days < 70, rng.integers(0, 15, 6000), rng.integers(15, 40, 6000))
    table = pl.DataFrame(
        {"user": rng.integers(0, 1500, 6000), "item": items, "time": 1.6e9 + 86400 * days}
    )
    model = rc.auto(lm.Interactions.from_table(table), 600)
    assert "on was held out" in model.info["notes"][0]
    assert (model.recommend(n=3).table["item"] >= 15).mean() > 0.9


def test_tiny_dataset_still_gives_a_model():
    model = rc.auto(
        lm.Interactions.from_table([("u", "a", 5), ("v", "a", 4), ("v", "b", 5)], explicit=True)
    )
    assert model.recommend("u").table["item"].to_list() == ["b"]
    assert "too little to compare" in model.info["notes"][0]


def test_selection_does_not_depend_on_machine_speed(monkeypatch, tmp_path):
    rc.auto(planted.build_interactions(False), 0.3, seed=1).save(tmp_path / "idle.lmk")
    fit = rc.Model.fit
    monkeypatch.setattr(rc.Model, "fit", lambda *a, **k: time.sleep(0.15) or fit(*a, **k))
    model = rc.auto(planted.build_interactions(False), 0.3, seed=1)
    model.save(tmp_path / "busy.lmk")
    assert {trial["outcome"] for trial in model.info["trials"]} == {"measured", "no time"}
    assert (tmp_path / "busy.lmk").read_bytes() == (tmp_path / "idle.lmk").read_bytes()


def test_refit_with_only_fallbacks_is_rejected(monkeypatch):
    data = planted.build_interactions(False)
    expected_rejection, fit = rc.auto(data, 600).name, rc.Model.fit

    def fit_with_cold_users(model, train, **options):
        fit(model, train, **options)
        if train is data and model.name == expected_rejection:
            model._fitted.state.is_warm[:] = False
        return model

    monkeypatch.setattr(rc.Model, "fit", fit_with_cold_users)
    model = rc.auto(data, 600)
    assert model.name != expected_rejection
    assert "its lists are 100% fallback" in " ".join(model.info["notes"])


def test_validation_split_without_positives_still_gives_a_model():
    rows = [(user, item, 5 if user + item == 0 else 1) for user in range(22) for item in range(10)]
    assert rc.auto(lm.Interactions.from_table(rows, explicit=True)).predicts_ratings
