import networkx as nx
import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import linkmine as lm
from linkmine.learn import embed, knn_graph, resistances, sparsify, spectral_clustering
from tests.helpers import parse_graph

TRIANGLES = parse_graph("a-b b-c c-a x-y y-z z-x")


def test_two_triangles():
    result = spectral_clustering(TRIANGLES, 2)
    assert result.table["cluster"].to_list() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(result.info["eigenvalues"], [0, 0, 1.5, 1.5, 1.5, 1.5])
    assert spectral_clustering(TRIANGLES).info["clusters"] == 2


def test_more_components_than_clusters():
    graph = parse_graph("a-b b-c c-d p-q x-y")
    with pytest.raises(lm.InputError, match="has 3 components"):
        spectral_clustering(graph, 2)
    assert spectral_clustering(graph, 2, largest=True).table["cluster"].to_list() == [
        0,
        0,
        1,
        1,
        *[None] * 4,
    ]


@pytest.mark.parametrize(
    "network",
    [
        nx.grid_2d_graph(20, 20),
        nx.cycle_graph(400),
        nx.barabasi_albert_graph(500, 3, 0),
        nx.star_graph(300),
        nx.complete_graph(200),
        nx.disjoint_union(nx.gnm_random_graph(300, 900, 1), nx.empty_graph(2)),
    ],
)
def test_eigenvalues_include_multiplicities(network):
    expected = np.linalg.eigvalsh(nx.normalized_laplacian_matrix(network).toarray())[:8]
    actual = spectral_clustering(lm.Graph.from_networkx(network), 8).info["eigenvalues"]
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-6)


def test_long_path_embeds_as_a_cosine():
    result = embed(lm.Graph.from_networkx(nx.path_graph(6000)))
    wave = np.sqrt(2) * np.cos(np.pi * np.arange(6000) / 5999)
    np.testing.assert_allclose(result.table["x1"] * np.sign(result.table["x1"][0]), wave, atol=1e-2)


def test_planted_clusters_are_recovered_for_any_thread_count():
    probabilities = np.where(np.eye(6), 0.06, 0.001)
    graph = lm.generate.stochastic_blocks([600] * 6, probabilities)
    serial, parallel = (spectral_clustering(graph, threads=n).table for n in (1, 3))
    assert serial.equals(parallel)
    assert adjusted_rand_score(np.arange(3600) // 600, serial["cluster"]) == 1


def test_eigenmaps_solve_the_generalised_problem():
    graph = knn_graph(np.random.default_rng(0).random((400, 2)) * [1, 0.7], 8)
    weights = graph.to_scipy().toarray()
    degrees = np.diag(weights.sum(axis=0))
    expected = eigh(degrees - weights, degrees / degrees.sum(), subset_by_index=(1, 2))[1]
    actual = embed(graph).table[:, 1:].to_numpy()
    np.testing.assert_allclose(
        actual * np.sign((actual * expected).sum(axis=0)), expected, atol=0.02
    )


def test_plot_shows_the_largest_component_by_label():
    result = embed(parse_graph("a-b b-c c-d x-y"), labels={"a": "$1$", "d": "_two"})
    assert result.table["x1"].null_count() == 2
    legend = result.plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["$1$", "_two"]


def test_resistances_match_networkx():
    network = nx.les_miserables_graph()
    distances = nx.resistance_distance(network, weight="weight", invert_weight=False)
    table = resistances(lm.Graph.from_networkx(network), 5000).table
    expected = [distances[source][target] for source, target in table[:, :2].rows()]
    np.testing.assert_allclose(table["resistance"], expected, rtol=0.08)


def test_sparsify_preserves_quadratic_forms_and_bridges():
    graph = lm.Graph.from_networkx(nx.barbell_graph(150, 0))
    sparsifier = sparsify(graph, 8000)
    assert sparsifier.n_edges == pytest.approx(8000, rel=0.04)
    before, after = (lm.learn.laplacian(g).toarray()[1:, 1:] for g in (graph, sparsifier))
    ratios = eigh(after, before, eigvals_only=True)
    assert 0.6 < ratios.min() <= ratios.max() < 1.45
    assert sparsifier.to_scipy()[149, 150] == 1


def test_sparsify_ranges_from_a_forest_to_all_edges():
    graph = knn_graph(make_blobs(100, centers=20 * np.eye(2), random_state=0)[0])
    assert nx.is_forest(sparsify(graph, 98).to_networkx())
    assert sparsify(graph, 10**6).to_polars().equals(graph.to_polars())
    with pytest.raises(lm.InputError, match="takes 98 edges"):
        sparsify(graph, 97)
