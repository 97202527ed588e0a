"""The event log: its effect on lists, idempotency, and learning each event once."""

import shutil
import sqlite3
from contextlib import closing

import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.serve import learn_events
from tests.recommend import planted
from tests.serve.client import Client
from tests.serve.test_server import KEY

COLUMNS = ["user", "item", "event"]
TRAINING_ROWS = [("ann", "a", "purchase"), ("ann", "b", "view"), ("bo", "c", "gift")]


def create_client(model, directory, **options):
    model.save(directory / "model.lmk")
    return Client(directory / "model.lmk", events=directory / "events.db", **options)


def read_typed_events(rows):
    frame = pl.DataFrame(rows, COLUMNS, orient="row")
    return lm.read_interactions(frame, event="event", event_weights={"gift": 7, "share": -1})


def get_amounts(model):
    state = model._ranker._fitted.state.materialise()
    pairs = state.users.gather(state.seen.row_indices()), state.items.gather(state.seen.indices)
    return dict(zip(zip(*pairs, strict=True), state.seen.values().tolist(), strict=True))


def test_events_change_the_next_list_until_they_are_learnt(tmp_path, linkmine):
    model = rc.ALS(factors=4).fit(planted.build_interactions(False))
    client, others = create_client(model, tmp_path), ["i2", "i5", "i8"]
    disliked = client.fetch_items(user="u1")[0]
    events = [{"user": user, "item": item} for user in ("u1", "new") for item in others]
    events += [{"user": "u1", "item": disliked, "type": "Dislike"}, {"user": "u1", "item": "novel"}]
    assert client.post_events(*events) == (200, {"stored": 8, "duplicates": 0})

    def get_scores(**request):
        return [(entry["item"], entry["score"]) for entry in client.fetch_entries(**request)]

    def compute_scores(model, user, **options):
        return model.recommend(user, **options).table.select("item", "score").rows()

    assert get_scores(user="u1") == compute_scores(model, "u1", history=others, block=disliked)
    assert get_scores(user="new") == compute_scores(model, None, history=others)
    assert get_scores(user="new", history=["i5", "i0"]) == compute_scores(
        model, None, history=[*others, "i0"]
    )
    assert get_scores(user="u2") == compute_scores(model, "u2")
    assert linkmine("update", "model.lmk", "--events", "events.db", "-o", "model.lmk")[0] == 0
    client.reload_files()
    updated = lm.load(tmp_path / "model.lmk")
    assert get_amounts(updated)["u1", "novel"] == get_amounts(updated)["new", "i2"] == 1
    assert get_scores(user="new") == compute_scores(updated, "new")
    assert get_scores(user="u1", n=99) == compute_scores(updated, "u1", n=99, block=disliked)
    client.post_events({"user": "u1", "item": disliked, "type": "purchase"})
    assert disliked in client.fetch_items(user="u1", n=99, include_seen=True)


@pytest.mark.parametrize("model_class", [rc.Popularity, rc.ItemKNN])  # incremental, and refitted
def test_learning_equals_training_on_every_row_once(tmp_path, model_class):
    rows = [
        ("ann", "b", "view"),
        ("bo", "a", "gift"),
        ("bo", "b", "share"),
        ("cy", "d", "cart"),
        ("cy", "a", "view"),
        ("cy", "a", "dislike"),
    ]
    client = create_client(model_class().fit(read_typed_events(TRAINING_ROWS)), tmp_path)
    path, all_rows = tmp_path / "model.lmk", list(TRAINING_ROWS)
    for new_rows in rows, rows, [("ann", "a", "return")]:
        client.post_events(*(dict(zip(("user", "item", "type"), r, strict=True)) for r in new_rows))
        for _ in range(2):
            learn_events(model := lm.load(path), tmp_path / "events.db")
            model.save(path)
            lm.load(path).update([("di", "c")]).save(path)
        all_rows += [*new_rows, ("di", "c", "view"), ("di", "c", "view")]
        expected = {(u, i): value for u, i, value in read_typed_events(all_rows).to_polars().rows()}
        assert get_amounts(lm.load(path)) == expected


def test_a_model_of_ratings_takes_ratings(tmp_path):
    ratings = lm.read_interactions([(1, 10, 5.0), (1, 11, 1.0), (2, 12, 4.0)], explicit=True)
    client = create_client(rc.RankAndRate(rc.Popularity(), rc.Biases()).fit(ratings), tmp_path)
    for event in {}, {"type": "view"}, {"value": 9}:
        status, error = client.post_events({"user": 2, "item": 10, **event})
        assert (status, error["field"]) == (422, "events.0.value")
    client.post_events(
        {"user": "2", "item": "10", "value": 5, "type": "dislike"},
        {"user": 3, "item": 13, "value": 2},
        {"user": "3", "item": "13.0", "value": 4},
    )
    assert client.fetch_items(user=2) == [11]
    learn_events(model := lm.load(tmp_path / "model.lmk"), tmp_path / "events.db")
    model.update([(3, 13, 3.0)]).save(tmp_path / "model.lmk")
    learn_events(model := lm.load(tmp_path / "model.lmk"), tmp_path / "events.db")
    assert get_amounts(model) == {(1, 10): 5, (1, 11): 1, (2, 12): 4, (2, 10): 1, (3, 13): 3}


@pytest.fixture
def client(tmp_path):
    return create_client(rc.Popularity().fit(read_typed_events(TRAINING_ROWS)), tmp_path)


def count_rows(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM events").fetchone()[0]


def test_a_retry_is_stored_once_and_a_rejected_request_not_at_all(client, tmp_path):
    event = {"user": "ann", "item": "c"}
    keyed = event | {"id": "order-1"}
    assert client.post_events(keyed, keyed)[1] == {"stored": 1, "duplicates": 1}
    for counts in {"stored": 2, "duplicates": 1}, {"stored": 0, "duplicates": 3}:
        assert client.post_events(event, event, keyed, idempotency_key="request-1")[1] == counts
    for invalid, expected in [
        (keyed | {"item": "b"}, (409, "events.1.id")),
        (event | {"type": "xyz"}, (422, "events.1.type")),
        (event | {"value": 0}, (422, "events.1.value")),
        (event | {"user": " "}, (422, "events.1.user")),
        (event | {"id": ""}, (422, "events.1.id")),
    ]:
        status, error = client.post_events(event, invalid)
        assert (status, error["field"]) == expected
    assert count_rows(tmp_path / "events.db") == 3
    (tmp_path / "events.db").unlink()
    assert client.post_events(event)[0] == 503


def test_events_and_metrics_need_the_api_key(client, tmp_path):
    client = Client(tmp_path / "model.lmk", events=tmp_path / "events.db", api_key=KEY)
    assert client.post_events({"user": 1, "item": 1})[0] == client.send("/metrics")[0] == 401
    assert client.post_events({"user": 1, "item": 1}, x_api_key=KEY)[0] == 200


def test_a_position_skips_no_event_of_a_new_or_restored_log(client, tmp_path):
    path, event = tmp_path / "model.lmk", {"user": "cy", "item": "a"}
    with (
        closing(sqlite3.connect(tmp_path / "events.db")) as database,
        closing(sqlite3.connect(tmp_path / "restored.db")) as backup,
    ):
        database.backup(backup)
    for count, name in enumerate(["events.db", "restored.db", "new.db"], 1):
        Client(path, events=tmp_path / name).post_events(event)
        learn_events(model := lm.load(path), tmp_path / name)
        model.save(path)
        assert get_amounts(model)["cy", "a"] == count


def test_events_before_a_start_time_are_only_marked_as_learnt(client, tmp_path, linkmine):
    client.post_events({"user": "cy", "item": "a"})
    arguments = "update", "model.lmk", "--events", "events.db", "-o", "model.lmk"
    assert "Skipped 1 event" in linkmine(*arguments, "--events-since", "2999-01-01")[2]
    assert "Learnt 0 new events" in linkmine(*arguments)[2]
    assert "cy" not in lm.load(tmp_path / "model.lmk").users


def test_other_files_are_not_taken_for_a_log(client, tmp_path, linkmine):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    shutil.copy(tmp_path / "model.lmk", tmp_path / "copy.lmk")
    for name in "shop.db", "copy.lmk":
        content = (tmp_path / name).read_bytes()
        with pytest.raises(lm.InputError, match="cannot open the event log"):
            Client(tmp_path / "model.lmk", events=tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    assert linkmine("update", "model.lmk", "--events", "absent.db")[0] == 2
    assert not (tmp_path / "absent.db").exists()
