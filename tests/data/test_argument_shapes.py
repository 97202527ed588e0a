"""An argument of a plausible shape has its expected meaning or raises `InputError`."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import linkmine as lm
from linkmine.recommend import metrics

POINTS = np.array([[0.0, 0.0], [0.0, 1.0], [5.0, 5.0], [5.0, 6.0]])


@pytest.fixture(scope="module")
def graph():
    return lm.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)])


@pytest.fixture(scope="module")
def events():
    rows = [(u, i, 1000 * u + i) for u in range(6) for i in range(6) if (u + i) % 3]
    return lm.Interactions.from_table(rows, user=1, item=2, value=False, time=3)


@pytest.fixture(scope="module")
def model(events):
    return lm.recommend.Popularity().fit(events)


@pytest.mark.parametrize("argument", ["users", "history", "allow", "block"])
@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series])
def test_boolean_mask_is_not_ids(model, argument, convert):
    with pytest.raises(lm.InputError, match="boolean mask"):
        model.recommend(**{argument: convert([True, False] * 3)})


def test_mapping_to_booleans_is_not_ids(graph):
    with pytest.raises(lm.InputError, match="boolean mask"):
        graph.subgraph({0: True, 1: True, 2: False})
    assert graph.subgraph({0: 0, 1: 1}).ids.to_list() == [0, 1]
    as_weights = lm.rank.pagerank(graph, restart={0: True, 1: False})
    assert as_weights.table.equals(lm.rank.pagerank(graph, restart=0).table)


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, mask: graph.subgraph(mask),
        lambda graph, mask: lm.rank.pagerank(graph, restart=mask),
        lambda graph, mask: lm.influence.spread(graph, mask),
        lambda graph, mask: lm.influence.seeds(graph, 1, barred=mask),
        lambda graph, mask: lm.network.links(graph, nodes=mask),
    ],
)
def test_indicator_vector_is_not_ids(graph, call):
    with pytest.raises(lm.InputError, match="zeros and ones"):
        call(graph, np.array([0.0, 0.0, 1.0, 0.0]))


def test_keyed_series_is_not_ids(model):
    frame = pd.DataFrame({"item": [0, 3, 3]}, index=[7, 2, 5])
    with pytest.raises(lm.InputError, match="values or the index"):
        model.recommend(0, allow=frame["item"].value_counts())
    with pytest.raises(lm.InputError, match="values or the index"):
        model.recommend(history=pd.Series({"tea": 1, "jam": 2}))
    assert model.recommend(0, allow=frame["item"])["item"].to_list() == [0, 3]


def test_nested_list_is_not_ids(model):
    with pytest.raises(lm.InputError, match="single values"):
        model.recommend(0, block=[[0, 3]])


@pytest.mark.parametrize("convert", [list, iter, lambda pairs: dict(pairs).items()])
def test_history_rejects_pairs(model, convert):
    with pytest.raises(lm.InputError, match="not pairs"):
        model.recommend(history=convert([(1, 5), (2, 3)]))


def test_session_history_rejects_set(events, model):
    with pytest.raises(lm.InputError, match="in order"):
        lm.recommend.Markov().fit(events).recommend(history={1, 2})
    assert len(model.recommend(history={1, 2}, n=1)) == 1


def test_tuples_remain_compound_ids():
    grid = lm.Graph.from_networkx(nx.grid_2d_graph(2, 2))
    assert grid.subgraph([(0, 0), (0, 1)]).n_edges == 1


@pytest.mark.parametrize("keep", [np.array([1, 0] * 12), np.array([True, False]), [0, 1]])
def test_select_requires_mask_of_all_events(events, keep):
    with pytest.raises(lm.InputError, match="boolean mask"):
        events.select(keep)


@pytest.mark.parametrize(
    "labels", [list(enumerate("abab")), np.eye(4).tolist(), np.eye(2), pd.DataFrame(np.eye(4))]
)
def test_labels_must_be_scalars(labels):
    with pytest.raises(lm.InputError, match="labels must"):
        lm.Vectors.from_array(POINTS, labels=labels)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([["x"], ["y"], ["x"], ["y"]]), list("xyxy")),
        (pd.Series([1, None, 2, None], dtype="Int64"), [1, None, 2, None]),
        (pd.Series(list("wxyz"), index=list("dcba")), list("zyxw")),
        (pd.Series(list("wxyz"), index=[3, 2, 1, 0]), list("wxyz")),
    ],
)
def test_vector_labels(labels, expected):
    assert lm.Vectors.from_array(POINTS, list("abcd"), labels).labels.to_list() == expected


def test_vectors_reject_mapping_and_matrix_of_ids():
    with pytest.raises(lm.InputError, match="not a dict"):
        lm.read_vectors({5: [1, 2], 7: [3, 4]})
    with pytest.raises(lm.InputError, match="one dimension"):
        lm.Vectors.from_array(POINTS, ids=np.arange(4)[:, None])


def test_with_ids_aligns_series():
    graph = lm.Graph.from_edges([("a", "b"), ("b", "c")])
    assert graph.with_ids(pd.Series({"c": "C", "a": "A", "b": "B"})).ids.to_list() == list("ABC")


def test_mapping_of_edges_keeps_weights():
    graph = lm.Graph.from_edges(Counter({("a", "b"): 3, ("b", "c"): 5}))
    assert graph.to_polars().rows() == [("a", "b", 3.0), ("b", "c", 5.0)]
    assert lm.Graph.from_edges(nx.path_graph(3).edges).to_polars().rows() == [(0, 1), (1, 2)]


def test_edges_reject_adjacency_lists():
    with pytest.raises(lm.InputError, match="single values"):
        lm.Graph.from_edges({"a": ["b", "c"], "b": ["c"]}.items())


def test_matrix_rejects_permuted_columns():
    frame = pd.DataFrame(np.eye(3), index=list("abc"), columns=list("cab"))
    with pytest.raises(lm.InputError, match="order of the index"):
        lm.Graph.from_scipy(frame)
    assert lm.Graph.from_scipy(frame[frame.index]).n_loops == 0


def test_basket_mapping_drops_absent_items():
    baskets = lm.Baskets.from_lists([{"tea": 2, "jam": 0}, {"tea": False, "jam": True}])
    assert baskets.to_lists() == [["tea"], ["jam"]]


@pytest.mark.parametrize(
    ("baskets", "message"),
    [
        ([{"order": 1, "item": "tea"}], "record"),
        ([[True, False], [False, True]], "one-hot"),
        ({"first": ["tea"]}.items(), "single values"),
    ],
)
def test_baskets_reject_other_layouts(baskets, message):
    with pytest.raises(lm.InputError, match=message):
        lm.read_baskets(baskets)


def test_suggest_reads_mapping_and_rejects_table():
    rules = lm.rules.top(lm.Baskets.from_lists([["tea", "milk"], ["tea", "milk"], ["jam"]]))
    assert lm.rules.suggest(rules, {"tea": 1, "milk": 0})["item"].to_list() == ["milk"]
    with pytest.raises(lm.InputError, match="not a table"):
        lm.rules.suggest(rules, pd.DataFrame({"item": ["tea"]}))


def test_documents_reject_mapping_of_columns():
    with pytest.raises(lm.InputError, match="single values"):
        lm.read_documents({"id": ["a", "b"], "text": ["tea pot", "jam"]})


@pytest.mark.parametrize(
    ("ranked", "relevant"),
    [
        ({"tea", "jam"}, ["jam"]),
        ({"tea": 0.1, "jam": 0.9}, ["jam"]),
        (pd.Series({"jam": 0.9, "tea": 0.1}), ["jam"]),
        (pd.DataFrame({"item": ["jam"]}), ["jam"]),
        ([("jam", 0.9), ("tea", 0.1)], ["jam"]),
        (["jam", "tea"], "jam"),
    ],
)
def test_list_metrics_reject_misread_shapes(ranked, relevant):
    with pytest.raises(lm.InputError):
        metrics.precision(ranked, relevant, 1)


def test_zero_relevance_is_not_relevant():
    assert metrics.precision(["tea", "jam"], {"tea": 0, "jam": 2}) == 0.5


def test_coverage_reads_mapping_and_rejects_flat_list():
    assert metrics.coverage({"ann": ["tea"], "bo": ["jam"]}, ["tea", "jam"]) == 1
    with pytest.raises(lm.InputError, match="lists of items"):
        metrics.coverage(["tea", "jam"], ["tea", "jam"])


def test_errors_align_series():
    assert metrics.rmse(pd.Series({"a": 1, "b": 5}), pd.Series({"b": 5, "a": 1})) == 0
