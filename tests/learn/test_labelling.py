import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import make_blobs, make_moons
from sklearn.utils.estimator_checks import check_estimator

import linkmine as lm
from linkmine.learn import (
    GraphClassifier,
    check_labels,
    harmonic,
    knn_graph,
    label,
    poisson,
    suggest,
)
from tests.helpers import build_dense_matrix, edge_lists, parse_graph

PATH = parse_graph("a-b b-c c-d x-y")


def solve_dense(weights, codes, gamma=0.0, label_weight=None):
    matrix, is_labelled = laplacian(weights), codes >= 0
    scores = np.eye(codes.max() + 1)[codes] * is_labelled[:, None]
    matrix = matrix + gamma * np.eye(len(codes))
    if label_weight is not None:
        return np.linalg.pinv(matrix + np.diag(is_labelled * label_weight)) @ scores * label_weight
    scores[~is_labelled] = (
        np.linalg.pinv(matrix[~is_labelled][:, ~is_labelled]) @ weights[~is_labelled] @ scores
    )
    return scores


@given(edge_lists, st.data(), st.sampled_from([0.0, 0.5]), st.sampled_from([None, 2.0]))
def test_harmonic_is_the_dense_solution(edges, data, gamma, label_weight):
    graph = lm.Graph.from_edges(edges, False)
    assume(graph.n_nodes > 1)
    codes = np.array(
        data.draw(
            st.permutations(
                [0, 1, 2, *[-1] * 5][: min(graph.n_nodes, data.draw(st.integers(2, 3)))] + [-1] * 8
            )
        )
    )
    codes = np.delete(codes, np.flatnonzero(codes < 0)[: len(codes) - graph.n_nodes])
    result = harmonic(graph, codes, gamma=gamma, label_weight=label_weight)
    expected = solve_dense(build_dense_matrix(edges, False), codes, gamma, label_weight)
    np.testing.assert_allclose(result.shares, expected, atol=2e-5)


@pytest.fixture(scope="module")
def random_problem():
    points = np.random.default_rng(0).random((900, 2))
    codes = np.full(900, -1)
    codes[:40] = np.arange(40) % 20  # more classes than SIMD lanes
    return knn_graph(points, 7), codes


def test_a_larger_graph_is_solved_to_the_tolerance(random_problem):
    graph, codes = random_problem
    expected = solve_dense(graph.to_scipy().toarray(), codes)
    for tol in (1e-4, 1e-10):
        assert np.abs(harmonic(graph, codes, tol=tol).shares - expected).max() < 10 * tol


def test_poisson_follows_the_pseudo_inverse(random_problem):
    graph, codes = random_problem
    weights, is_labelled = graph.to_scipy().toarray(), codes >= 0
    potentials = np.linalg.pinv(laplacian(weights))[:, is_labelled] @ (
        np.eye(20)[codes[is_labelled]] - 1 / 20
    )
    potentials -= np.average(potentials, 0, weights.sum(axis=0))
    result = poisson(graph, codes)
    assert (
        result.table["label"].to_list()
        == np.where(is_labelled, codes, potentials.argmax(axis=1)).tolist()
    )
    np.testing.assert_allclose(result.shares.sum(axis=1), 1)


@pytest.mark.parametrize("method", [harmonic, poisson])
def test_result_is_independent_of_thread_count(method):
    graph = knn_graph(np.random.default_rng(0).random((25_000, 2)))
    serial, parallel = (method(graph, {0: "a", 1: "b", 2: "c"}, threads=n) for n in (1, 3))
    assert np.array_equal(serial.shares, parallel.shares)


def test_labels_cross_a_tiny_weight_between_dense_clusters():
    network = nx.disjoint_union_all([nx.random_regular_graph(4, 300, seed) for seed in range(3)])
    network.add_weighted_edges_from([(5, 305, 3e-9), (310, 610, 1e-9)])
    result = harmonic(lm.Graph.from_networkx(network), {0: "left", 600: "right"})
    np.testing.assert_allclose(result.shares[300:600, 0], 0.75, atol=1e-3)


@pytest.mark.parametrize("method", [harmonic, poisson, label])
def test_nodes_that_no_label_reaches_stay_unlabelled(method):
    result = method(PATH, {"a": "red", "d": "blue"})
    assert result.table["label"].to_list() == ["red", "red", "blue", "blue", None, None]
    assert result.table["confidence"].null_count() == result.info["unreached"] == 2


def test_component_gets_only_classes_labelled_in_it():
    result = poisson(PATH, {"a": "red", "d": "blue", "x": "green"})
    assert result.table["label"].to_list() == ["red", "red", "blue", "blue", "green", "green"]
    assert result.table["confidence"][-1] == 1


def test_scores_on_a_path():
    np.testing.assert_allclose(
        harmonic(PATH, {"a": "red", "d": "blue"}).shares[1:3, 1], [2 / 3, 1 / 3]
    )
    result = harmonic(PATH, {"a": 1, "d": -1}, gamma=1)
    np.testing.assert_allclose((result.shares @ result.classes.to_numpy())[1:3], [0.25, -0.25])


@pytest.mark.parametrize("last", [100, 3000])
def test_labels_cross_a_long_path(last):
    result = harmonic(lm.Graph.from_networkx(nx.path_graph(last + 1)), {0: "A", last: "B"})
    np.testing.assert_allclose(result.shares[:, 0], 1 - np.arange(last + 1) / last, atol=2e-5)
    assert set(result.table["label"][last // 2 + 1 :]) == {"B"}


def test_score_below_the_solver_error_gives_no_label():
    result = harmonic(lm.Graph.from_networkx(nx.path_graph(301)), {0: "A", 300: "B"}, gamma=1)
    assert result.table["label"].gather([5, 150, 295]).to_list() == ["A", None, "B"]


def test_wrong_label_is_overridden_and_ranked_first():
    points, classes = make_blobs(200, centers=[[0, 0], [9, 9]], random_state=0)
    classes[7] ^= 1
    graph = knn_graph(points)
    assert np.flatnonzero(
        harmonic(graph, classes, label_weight=0.1).table["label"].to_numpy() != classes
    ) == [7]
    checked = check_labels(graph, classes)
    assert (checked.top(1)["node"][0], checked.info["accuracy"]) == (
        7,
        pytest.approx(0.995, abs=0.011),
    )


def test_automatic_method_selection():
    points, classes = make_blobs(1500, 30, centers=5, cluster_std=9, random_state=0)
    labels = {int(np.argmax(classes == code)): code for code in range(5)}
    result, harmonic_result = label(graph := knn_graph(points), labels), harmonic(graph, labels)
    assert result.info["method"] == "poisson"
    assert (
        np.mean(result.table["label"].to_numpy() == classes)
        > np.mean(harmonic_result.table["label"].to_numpy() == classes) + 0.2
    )
    points, classes = make_moons(1000, noise=0.1, random_state=0)
    assert label(knn_graph(points), dict(enumerate(classes[:40]))).info["method"] == "harmonic"


def test_suggestions_go_to_each_group_without_a_label():
    points, groups = make_blobs(400, centers=20 * np.eye(5), random_state=0)
    labels = {int(np.argmax(groups == code)): code for code in (0, 1)}
    assert set(groups[suggest(knn_graph(points), labels, 3).table["node"]]) == {2, 3, 4}
    assert set(groups[suggest(knn_graph(points), None, 5).table["node"]]) == {0, 1, 2, 3, 4}
    assert sorted(suggest(PATH, {"a": 0, "d": 1}, 9).table["node"]) == list("bcxy")


@pytest.mark.parametrize(
    "labels",
    [
        [5, None, None, 7, None, None],
        np.array([5, -1, -1, 7, -1, -1]),
        np.array([5, np.nan, np.nan, 7, np.nan, np.nan]),
        pd.Series([5, None, None, 7, None, None]),
        pd.Series({"d": 7, "a": 5}),
        pl.DataFrame({"class": [7, 5, 5], "who": ["d", "a", "a"]}),
        dict(zip("abcdxy", [5, -1, -1, 7, -1, -1], strict=True)),
        "a 5\nd 7\n",
        "node,group_size,uncertainty,label\na,25,1.5,5\nd,18,0.5,7\n",
        ",0\na,5\nd,7\n",
        "".join(f"{value:.18e}\n" for value in (5, -1, -1, 7, -1, -1)),
        "Who;Label\r\na;5\r\nb;\r\nd;7\r\n",
        ",node,label\n0,a,5.0\n1,b,NA\n2,d,7.0\n",
    ],
)
def test_labels_in_any_form(labels, write_file):
    labels = write_file(labels, "labels.csv") if isinstance(labels, str) else labels
    assert harmonic(PATH, labels).table["label"].to_list() == [5, 5, 7, 7, None, None]


def test_boolean_and_signed_labels_are_preserved():
    assert harmonic(PATH, {"a": True, "d": False}).table["label"][:3].to_list() == [
        True,
        True,
        False,
    ]
    assert harmonic(PATH, [1, 1, -1, -1, 1, 1]).classes.to_list() == [-1, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"a": "red", "q": "blue"}, "unknown node id: 'q'"),
        ({"a": "red", "d": "red"}, "two classes .* only 'red'"),
        ({}, "two classes"),
        ([1, 2], "6 items but 2 labels"),
        (pl.DataFrame({"node": ["a", "a"], "label": [1, 2]}), "'a' has more than one label"),
        (5, "labels must be"),
    ],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(lm.InputError, match=message):
        label(PATH, labels)


def test_the_estimator_labels_new_points():
    points, classes = make_moons(1200, noise=0.08, random_state=0)
    names = np.array(["up", "down"])[classes]
    model = GraphClassifier().fit(points[:800], [*names[:12], *[None] * 788])
    assert np.mean(model.transduction_ == names[:800]) > 0.98
    assert model.score(points[800:], names[800:]) > 0.98


@pytest.mark.filterwarnings("ignore")
def test_estimator_passes_scikit_learn_checks():
    check_estimator(GraphClassifier())


def test_shuffled_frame_stays_aligned_with_its_labels():
    points, classes = make_blobs(90, centers=20 * np.eye(3), random_state=0)
    frame = pd.DataFrame(points).assign(kind=classes).sample(frac=1, random_state=0)
    assert check_labels(knn_graph(frame[[0, 1, 2]]), frame["kind"]).info["accuracy"] == 1
    with pytest.raises(lm.InputError, match="shuffle of the row numbers"):
        label(knn_graph(frame[[0, 1, 2]].to_numpy()), frame["kind"])


def test_missing_value_markers_are_not_classes():
    labels = ["a", "", "?", "b", float("nan"), "Unknown"]
    assert label(PATH, labels).classes.to_list() == ["a", "b"]
    assert GraphClassifier(2).fit(np.arange(6)[:, None], labels).classes_.tolist() == ["a", "b"]


def test_column_named_id_takes_precedence(write_file):
    graph = lm.Graph.from_networkx(nx.path_graph(9))
    result = label(graph, write_file("rank,id,label\n1,0,a\n2,8,b\n"))
    assert np.flatnonzero(result.given).tolist() == [0, 8]


@pytest.mark.parametrize("scale", [1e-160, 1e90])
@pytest.mark.parametrize("method", [harmonic, poisson])
def test_the_scale_of_weights_does_not_matter(method, scale):
    unit, scaled = (
        method(lm.Graph.from_edges([(i, i + 1, w) for i in range(5)]), {0: 0, 5: 1})
        for w in (1, scale)
    )
    np.testing.assert_allclose(unit.shares, scaled.shares, atol=1e-6)
