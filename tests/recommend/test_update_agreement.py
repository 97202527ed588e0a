"""Training and then updating agrees with training on all the rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend.registry import MODELS

ITEM_FEATURES = {item: {"genre": "abc"[item % 3]} for item in range(8)}
ARGUMENTS = {
    "Content": {"item_features": ITEM_FEATURES},
    "Hybrid": {"item_features": ITEM_FEATURES, "factors": 4},
    "SocialMF": {"friends": lm.Graph.from_edges([(3, 4), (4, 5)]), "factors": 4},
    "ALS": {"factors": 4},
    "BayesianMF": {"iterations": 12},
    "RBM": {"iterations": 2},
}
INCREMENTAL = ("ALS", "SocialMF", "Hybrid")
# Every user and item of the batches below could be new, and could sort before the others.
FIRST_ROWS = [(u, i, 1 + (u * i) % 5, 20 + u) for u in range(3, 7) for i in range(2, 7) if u != i]
rows = st.tuples(st.integers(0, 8), st.integers(0, 7), st.integers(1, 5), st.integers(0, 40))
batches = st.lists(st.lists(rows, min_size=1, max_size=8), min_size=1, max_size=3, unique_by=str)


def list_pairs(model):
    state = model._fitted.state.materialise()
    seen = state.seen
    columns = state.users.gather(seen.row_indices()), state.items.gather(seen.indices)
    return sorted(zip(*columns, seen.values().round(9), strict=True))


def train_both_ways(model, batches, path=None, **options):
    def read(subset):
        return lm.Interactions.from_table(subset, 1, 2, 3, 4, **options)

    updated = replace(model).fit(read(FIRST_ROWS))
    for batch in batches:
        if path:
            updated.save(path)
            updated = lm.load(path)
        updated.update(read(batch))
    return updated, replace(model).fit(read(sum(batches, FIRST_ROWS)))


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=12)
@given(batches, st.booleans())
def test_every_model(name, batches, explicit):
    model = MODELS[name](**ARGUMENTS.get(name, {}))
    explicit |= model.learns_from == "ratings"
    updated, trained = train_both_ways(model, batches, explicit=explicit)
    assert list_pairs(updated) == list_pairs(trained)
    if name not in INCREMENTAL:
        pairs = [(user, item) for user in trained.users for item in trained.items]
        actual, expected = (
            candidate.predict(pairs)["prediction"] for candidate in (updated, trained)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("model_type", [rc.ALS, rc.ItemKNN])
@pytest.mark.parametrize("repeats", ["last", "first", "sum", "mean", "max"])
@settings(max_examples=20)
@given(batches)
def test_every_rule_for_repeats_survives_saving(tmp_path, model_type, repeats, batches):
    options = {"explicit": False, "repeats": repeats}
    updated, trained = train_both_ways(model_type(), batches, tmp_path / "model.lmk", **options)
    assert list_pairs(updated) == list_pairs(trained)


def test_incremental_updates_predict_as_training_does():
    rng = np.random.default_rng(0)
    users, items = rng.integers(200, size=9000), rng.integers(80, size=9000)
    ratings = (3 + (users % 2 * 2 - 1) * (items % 5 - 2)).astype(float)
    log = pl.DataFrame({"user": users, "item": items, "rating": ratings})
    updated = rc.ALS().fit(lm.read_interactions(log[:7000])).update(log[7000:])
    trained = rc.ALS().fit(lm.read_interactions(log))
    actual, expected = (candidate.predict(log)["prediction"] for candidate in (updated, trained))
    assert (actual - expected).abs().mean() < 0.1


@pytest.mark.parametrize("model", ["als", "item-knn"])
def test_an_older_rating_does_not_replace_a_newer_one(linkmine, write_file, model):
    header = "user,item,rating,date\n"
    train = write_file(
        header + "ann,a,5,2024-01-01\nann,b,1,2024-01-01\nbo,a,2,2024-01-01\n", "a.csv"
    )
    linkmine("train", train, "--model", model, "-o", "m.lmk")
    late = write_file(header + "ann,a,1,2020-01-01\nbo,a,4,2025-01-01\n", "b.csv")
    assert linkmine("update", "m.lmk", late, "-o", "m.lmk")[0] == 0
    assert list_pairs(lm.load("m.lmk")) == [("ann", "a", 5), ("ann", "b", 1), ("bo", "a", 4)]


@pytest.mark.parametrize("model", ["als", "item-knn", "popularity"])
def test_file_is_applied_only_once(linkmine, write_file, model):
    train = write_file("user,item,quantity\nann,a,2\nbo,b,1\n", "a.csv")
    linkmine("train", train, "--model", model, "-o", "m.lmk")
    update = write_file("user,item,quantity\nann,a,3\n", "b.csv")
    notes = [
        linkmine("update", "m.lmk", path, "-o", "m.lmk")[2] for path in (update, update, train)
    ]
    assert ["already has its events" in note for note in notes] == [False, True, True]
    assert list_pairs(lm.load("m.lmk")) == [("ann", "a", 5), ("bo", "b", 1)]


def test_identical_events_without_times_are_applied_again():
    model = rc.ALS().fit(lm.read_interactions([("ann", "a"), ("bo", "b")]))
    assert list_pairs(model.update([("ann", "a")]).update([("ann", "a")]))[0] == ("ann", "a", 3)


def test_large_file_that_differs_in_one_amount_is_applied(write_file):
    rows = [f"{index % 500},{index % 37},1" for index in range(20_000)]
    model = rc.Popularity().fit(
        lm.read_interactions(write_file("\n".join(["user,item,quantity", *rows])))
    )
    rows[1] = "1,1,2"
    model.update(write_file("\n".join(["user,item,quantity", *rows])))
    assert sum(amount for *_, amount in list_pairs(model)) == 40_001


def test_new_features_apply_though_the_file_is_skipped(write_file):
    path = write_file("user,item\n1,0\n2,1\n")
    model = rc.Content(ITEM_FEATURES).fit(lm.read_interactions(path))
    assert 9 in model.update(path, item_features=ITEM_FEATURES | {9: {"genre": "a"}}).items
