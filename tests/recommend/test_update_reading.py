"""An update is read as the training data was, and its returns cancel earlier purchases."""

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine.data.sql_tokens import relax_predicate
from linkmine.io.interactions.recall import get_recorded_schema
from linkmine.recommend import ALS, EASE, Popularity

PURCHASES = "user,item,quantity\nu1,a,2\nu2,a,3\nu2,b,3\nu3,b,1\nu3,c,2\n"
RATED_EVENTS = pl.DataFrame(
    {
        "user": [1, 1, 2],
        "item": list("aba"),
        "event": ["view", "buy", "return"],
        "rating": [3, 4, 5],
    }
)


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="later.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write_file


@pytest.fixture
def train(write):
    def train_model(text, model=None, **options):
        path = write(text, "training.csv", options.get("encoding", "utf-8"))
        data = lm.read_interactions(path, **options)
        (model or Popularity()).fit(data).save(path.with_suffix(".lmk"))
        return lm.load(path.with_suffix(".lmk"))

    return train_model


def list_rows(data):
    return data.to_polars().drop("time", strict=False).rows()


def test_the_header_is_recognised_by_its_names(train, write):
    model = train("who,what\nann,tea\nbo,tea\nbo,jam\n", header=True, user="who", item="what")
    for text in "who,what\ndi,tea\n", "di,tea\n":
        assert list_rows(model._read_update(write(text))) == [("di", "tea")]


def test_the_encoding_is_recalled(train, write):
    model = train("user,item\nü,é\nb,é\nb,c\n", encoding="latin1")
    later = write("user,item\nö,é\n", encoding="latin1")
    assert list_rows(model._read_update(later)) == [("ö", "é")]
    assert model.predict(later)["item"].to_list() == ["é"]


def test_a_wide_layout_is_recalled(train, write):
    model = train("user,a,b,c\nu1,5,,3\nu2,,4,1\nu3,2,2,\n", layout="wide", explicit=True)
    rows = list_rows(model._read_update(write("user,a,b,c\nu4,5,1,3\n")))
    assert rows == [("u4", "a", 5), ("u4", "b", 1), ("u4", "c", 3)]
    assert list_rows(model._read_update(write("user,item,rating\nu4,a,5\n"))) == rows[:1]


@pytest.mark.parametrize("time", [None, False])
def test_conditions_that_do_not_concern_time_are_recalled(train, write, time):
    header = "user,item,event,time\n"
    model = train(
        header + "1,a,purchase,2024-01-13\n2,a,view,2024-01-14\n2,b,purchase,2024-01-15\n",
        where="event = 'purchase' AND time < '2024-01-25'",
        time=time,
    )
    later = write(header + "3,a,view,2024-02-01\n3,b,purchase,2024-02-01\n")
    assert list_rows(model._read_update(later)) == [(3, "b", 1)]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("a = 'x AND t'", "a = 'x AND t'"),
        ("t BETWEEN 1 AND 2 and a = 1", '"a" = 1'),
        ("a = 1 OR t > 2", None),
        ("a = 1 AND t > 2 OR (a = 2 AND t > 3)", '("a" = 1) OR ("a" = 2)'),
        ("NOT (a = 1 AND t > 2)", None),
    ],
)
def test_relax_predicate(where, expected):
    assert relax_predicate(where, lambda text: '"t"' in text) == expected


def test_event_weights_add_to_the_recorded_ones(write):
    text = "user,item,kind\nu1,a,foo\nu2,a,bar\n"
    data = lm.read_interactions(write(text), event="kind", event_weights={"foo": 1, "bar": 4})
    later = write("user,item,kind\nu1,c,bar\nu1,b,baz\n")
    events = lm.read_interactions(later, event_weights={"baz": 2}, like=data.info["schema"])
    assert sorted(list_rows(events)) == [("u1", "b", 2), ("u1", "c", 4)]


def test_a_model_of_format_1_does_not_weigh_event_types(write):
    info = {"columns": {"user": "user", "item": "item", "value": "quantity"}}
    later = write("user,item,event,quantity\nu1,a,purchase,1\nu2,b,view,1\n")
    events = lm.read_interactions(later, like=get_recorded_schema(info))
    assert list_rows(events) == [("u1", "a", 1), ("u2", "b", 1)]


@pytest.mark.parametrize("model_type", [Popularity, ALS, EASE])
def test_returns_cancel_trained_purchases(train, write, tmp_path, model_type):
    model = train(PURCHASES, model_type())
    model.update(write("user,item,quantity\nu1,a,-2\nu2,a,-1\nu9,a,-1\nu3,a,-1\n"))
    assert "Subtracted 2 of 4 returns" in model.info["notes"][-1]
    model.update(write("user,item,quantity\nu3,c,1\nu3,c,-3\nu4,b,1\n")).save(tmp_path / "new.lmk")
    state = lm.load(tmp_path / "new.lmk")._fitted.state
    expected = [("u2", "a", 2), ("u2", "b", 3), ("u3", "b", 1), ("u4", "b", 1)]
    assert list_rows(state.to_interactions(model.info["input"], "sum")) == expected
    assert state.popularity == pytest.approx([1 / 4, 3 / 4, 0])
    assert model.recommend("u1", n=1)["item"].to_list() == ["b"]


def test_returns_cancel_in_a_model_with_a_half_life(train, write):
    header = "user,item,event,time\n"
    text = header + "1,a,buy,2024-01-13\n2,b,buy,2024-01-14\n2,a,buy,2024-01-15\n"
    model = train(text, Popularity(half_life=1))
    model.update(write(header + "2,a,return,2024-01-16\n"))
    assert model._fitted.state.popularity == pytest.approx([1 / 4, 1 / 2])


def test_event_options_override_a_rating_column():
    weights = {"view": 1, "buy": np.int64(9), "return": np.float32(-1)}
    data = lm.read_interactions(RATED_EVENTS, event_weights=weights)
    assert (data.explicit, list_rows(data)) == (False, [(1, "a", 1), (1, "b", 9)])
    assert list_rows(lm.read_interactions(RATED_EVENTS, event="event")) == [
        (1, "a", 1),
        (1, "b", 5),
    ]
    data = lm.read_interactions(RATED_EVENTS, value="rating", event_weights=weights)
    assert list_rows(data) == [(1, "a", 3), (1, "b", 36)]
    with pytest.raises(lm.InputError, match="read as ratings"):
        lm.read_interactions(RATED_EVENTS, explicit=True, event_weights=weights)


def test_an_event_weight_for_an_absent_type_is_reported():
    with pytest.raises(lm.InputError, match="'byu', which no row has"):
        lm.read_interactions(RATED_EVENTS, event_weights={"byu": 9})
    notes = lm.read_interactions(RATED_EVENTS, event_weights={"cart": 9}).info["notes"]
    assert any("'cart', which no row has" in note for note in notes)
