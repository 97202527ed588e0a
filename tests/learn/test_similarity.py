import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import linkmine as lm
from linkmine.learn import epsilon_graph, knn_graph, laplacian, neighbours
from linkmine.learn.neighbours import exact as exact_search
from linkmine.scale.engine import Engine
from tests.helpers import build_dense_matrix, edge_lists

LINE = [[0], [1], [3], [7]]
grid_points = st.lists(
    st.lists(st.integers(-2, 2), min_size=3, max_size=3), min_size=2, max_size=90
)


def compute_distances(points, metric="euclidean"):
    distances = cdist(points, points, metric)
    np.fill_diagonal(distances, np.inf)
    return distances


def assert_exact(points, result, k, metric="euclidean", **tolerance):
    distances, table = compute_distances(points, metric), result.table
    nearest = np.sort(distances)[:, :k].ravel()
    np.testing.assert_allclose(table["distance"], nearest, **tolerance)
    np.testing.assert_allclose(distances[table["node"], table["neighbour"]], nearest, **tolerance)
    assert not table.select("node", "neighbour").is_duplicated().any()


@given(grid_points, st.integers(1, 12), st.sampled_from([np.array, sparse.csr_array]))
def test_neighbours_among_ties_and_duplicates(points, k, matrix_type):
    assert_exact(points, neighbours(matrix_type(points), k), min(k, len(points) - 1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_matrix])
def test_blocked_search_is_independent_of_thread_count(metric, matrix_type):
    points = np.random.default_rng(0).normal(size=(1500, 21))
    serial, parallel = (
        neighbours(matrix_type(points), 5, metric=metric, threads=n) for n in (1, 3)
    )
    assert serial.table.equals(parallel.table)
    assert_exact(points, serial, 5, metric, rtol=1e-4)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-60), (0, 1e60)])
def test_tight_clusters_far_apart_and_at_any_scale(offset, scale):
    rng = np.random.default_rng(0)
    points = offset + scale * (rng.normal(size=(400, 8)) + 1e6 * rng.integers(3, size=(400, 1)))
    assert_exact(points, neighbours(points, 4), 4, rtol=1e-6)


def test_kd_tree_in_low_dimensions(monkeypatch):
    monkeypatch.setattr(exact_search, "_MIN_TREE_POINTS", 10)
    points = np.random.default_rng(0).integers(6, size=(300, 2))
    assert_exact(points, neighbours(points, 3), 3)


@pytest.mark.parametrize("n_dimensions", [12, 150])
def test_faiss_recall_is_high_and_reported(n_dimensions):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 12)) + 30 * rng.normal(size=(200, 12)).repeat(20, axis=0)
    points = points @ rng.normal(size=(12, n_dimensions))
    approximate, exact = neighbours(points, 5, exact=False), neighbours(points, 5)
    recall = approximate.table.join(exact.table, ["node", "neighbour"]).height / len(exact)
    assert recall == pytest.approx(approximate.info["recall"], abs=0.03)
    assert recall > 0.93
    assert exact.info["recall"] is None
    assert (approximate.table["node"] != approximate.table["neighbour"]).all()


@pytest.mark.parametrize("mutual", [False, True])
@pytest.mark.parametrize("options", [{}, {"width": 2.0}, {"weights": "none"}])
def test_weights_follow_their_formula(mutual, options):
    points = np.random.default_rng(0).normal(size=(60, 4))
    distances = compute_distances(points)
    radii = np.sort(distances)[:, 2:3]
    is_neighbour = distances <= radii
    is_edge = is_neighbour & is_neighbour.T if mutual else is_neighbour | is_neighbour.T
    self_tuned = np.exp(-4 * distances**2 / radii**2) * is_neighbour
    expected = (
        np.exp(-(distances**2) / 8)
        if "width" in options
        else 1
        if options
        else (self_tuned + self_tuned.T) / 2
    )
    actual = knn_graph(points, 3, mutual=mutual, **options).to_scipy().toarray()
    np.testing.assert_allclose(actual, expected * is_edge)


@given(grid_points, st.sampled_from([0, 1, 2.5, 9]))
def test_epsilon_graphs(points, radius):
    actual = epsilon_graph(points, radius).to_scipy().toarray()
    distances = compute_distances(points)
    np.testing.assert_allclose(
        actual, np.exp(-4 * (distances / (radius or 1)) ** 2) * (distances <= radius)
    )


def test_symmetrised_edges_propagate_labels_in_both_directions():
    graph = knn_graph(LINE, 1, ids=[0, 1, 3, 7])
    assert graph.to_polars()[:, :2].rows() == [(0, 1), (1, 3), (3, 7)]
    assert knn_graph(LINE, 1, mutual=True).to_polars()[:, :2].rows() == [(0, 1)]
    actual = lm.learn.harmonic(knn_graph([*LINE, [100], [101]], 1), {3: "seven", 4: "far"})
    assert actual.table["label"].to_list() == ["seven"] * 4 + ["far"] * 2


def test_negative_cosines_are_dropped():
    graph = knn_graph([[1, 0], [-1, 0], [1, 1], [0, -1]], 3, metric="cosine", weights="cosine")
    assert graph.to_polars().rows() == [(0, 2, pytest.approx(0.5**0.5))]


def test_standardize_removes_column_scales():
    points = np.random.default_rng(0).normal(size=(50, 3))
    stretched = np.column_stack([points * [1e4, 1, 1], np.full(50, 0.1)])
    assert_exact(points / points.std(axis=0), neighbours(stretched, 2, standardize=True), 2)


@given(edge_lists)
def test_laplacians(edges):
    graph, weights = lm.Graph.from_edges(edges, False), build_dense_matrix(edges, False)
    np.fill_diagonal(weights, 0)
    network = nx.from_numpy_array(weights)
    plain = nx.laplacian_matrix(network).toarray()
    np.testing.assert_allclose(laplacian(graph).toarray(), plain)
    np.testing.assert_allclose(
        laplacian(graph, "symmetric").toarray(), nx.normalized_laplacian_matrix(network).toarray()
    )
    np.testing.assert_allclose(
        laplacian(graph, "random_walk").toarray() * weights.sum(axis=1)[:, None], plain
    )


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        ([[1, 2], [3, np.nan]], {}, "vector of 1 holds NaN"),
        (sparse.csr_array([[0, 1], [0, 0], [np.inf, 0]]), {}, "vector of 2 holds inf"),
        ([[1, 2], [3]], {}, "row 0 has 2 numbers and row 1 has 1"),
        ([["a"], ["b"]], {}, "must hold real numbers"),
        ([], {}, "holds no vectors"),
        ([[1, 2]], {}, "only one vector"),
        ([[1, 2], [0, 0]], {"metric": "cosine"}, "vector of 1 is all zeros"),
        (LINE, {"ids": "abc"}, "needs 4 ids"),
        (LINE, {"k": 0}, "k must be"),
        (LINE, {"weights": "cosine"}, "metric='cosine'"),
    ],
)
def test_invalid_input_is_rejected(vectors, options, message):
    with pytest.raises(lm.InputError, match=message):
        knn_graph(vectors, **options)


def test_duplicates_do_not_disconnect_the_graph():
    graph = knn_graph(np.random.default_rng(0).integers(1, 4, (600, 3)))
    assert nx.is_connected(graph.to_networkx())
    assert knn_graph(np.zeros((20, 2)), 3).n_nodes == 20


@pytest.mark.parametrize("offset", [0, 2020])
def test_sparse_search_without_densifying(monkeypatch, offset):
    monkeypatch.setattr(exact_search, "_MAX_CELLS_TO_DENSIFY", 0)
    rng = np.random.default_rng(0)
    points = rng.random((500, 12)) * (rng.random((500, 12)) < 0.3) + offset * np.eye(12)[0]
    assert_exact(points, neighbours(sparse.csr_array(points), 5), 5, rtol=1e-4)


def test_a_large_search_stays_exact_though_faiss_is_installed(monkeypatch):
    monkeypatch.setattr(exact_search, "search_exactly", lambda *_, **__: "exact")
    points = np.broadcast_to(np.zeros(200), (100_000, 200))
    assert exact_search.search_neighbours(points, 5, None, Engine(1)) == "exact"
