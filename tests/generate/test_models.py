"""Random graph generators against their theoretical properties."""

from collections import Counter
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import linkmine as lm
from linkmine import generate, network
from tests.helpers import list_edges, pairs


def compute_degrees(graph, direction="all"):
    return lm.rank.degree(graph, direction).table["score"].to_numpy()


@pytest.mark.parametrize("n", range(1, 8))
def test_probability_one_gives_the_complete_graph(n):
    assert list_edges(generate.erdos_renyi(n, 1)) == list(combinations(range(n), 2))
    assert list_edges(generate.erdos_renyi(n, m=n * (n - 1), directed=True)) == list(
        permutations(range(n), 2)
    )
    assert generate.erdos_renyi(n, 0).n_edges == generate.erdos_renyi(n, 1e-300).n_edges == 0


@pytest.mark.parametrize("settings", [{"p": 0.5}, {"m": 2}])
def test_every_small_graph_is_equally_likely(settings):
    counts = Counter(
        tuple(list_edges(generate.erdos_renyi(4, **settings, seed=seed))) for seed in range(1500)
    )
    assert len(counts) == (64 if "p" in settings else 15)
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_degrees_are_poisson():
    counts = np.bincount(compute_degrees(generate.erdos_renyi(200_000, 5 / 200_000)).clip(max=14))
    expected = np.append(stats.poisson.pmf(range(14), 5), stats.poisson.sf(13, 5))
    assert stats.chisquare(counts, 200_000 * expected).pvalue > 0.001


def test_giant_component_and_connectivity_thresholds():
    def measure_largest_component(mean):
        return network.components(generate.erdos_renyi(100_000, mean / 100_000)).info["largest"]

    assert measure_largest_component(0.9) < 1000
    assert measure_largest_component(1.5) == pytest.approx(58_281, rel=0.02)  # s = 1 - exp(-1.5 s)
    assert (
        measure_largest_component(0.75 * np.log(100_000))
        < 100_000
        == measure_largest_component(1.4 * np.log(100_000))
    )


def test_barabasi_albert():
    assert (generate.barabasi_albert(30, 3).n_edges, generate.barabasi_albert(4, 3).n_edges) == (
        84,
        6,
    )
    node_degrees = compute_degrees(generate.barabasi_albert(300_000, 3))
    expected_pmf = [24 / (k * (k + 1) * (k + 2)) for k in range(3, 9)]
    assert np.bincount(node_degrees)[3:9] / len(node_degrees) == pytest.approx(
        expected_pmf, rel=0.03
    )
    assert network.power_law(node_degrees, xmin=30, resamples=0).info["alpha"] == pytest.approx(
        3, abs=0.15
    )


def test_copying_exponent_matches_the_copy_probability():
    graph = generate.copying(300_000, 4, copy=0.8)
    assert (compute_degrees(graph, "out") <= 4).all()
    assert network.power_law(compute_degrees(graph, "in"), xmin=30, resamples=0).info[
        "alpha"
    ] == pytest.approx(1 + 1 / 0.8, abs=0.1)


@given(st.integers(3, 20), st.integers(0, 9), st.sampled_from([0, 0.3, 1]))
def test_watts_strogatz_preserves_the_edge_count(n, half_k, p):
    half_k = min(half_k, (n - 1) // 2)
    assert generate.watts_strogatz(n, 2 * half_k, p).n_edges == n * half_k


def test_small_world_regime():
    lattice = network.summary(generate.watts_strogatz(20, 4, 0)).info
    assert (lattice["mean_clustering"], lattice["mean_distance"]) == pytest.approx((0.5, 55 / 19))
    ring, small_world, randomised = (
        network.summary(generate.watts_strogatz(1000, 10, p)).info for p in (0, 0.03, 1)
    )
    assert small_world["mean_clustering"] == pytest.approx(2 / 3 * 0.97**3, abs=0.02)
    assert randomised["mean_distance"] < small_world["mean_distance"] < ring["mean_distance"] / 7
    assert randomised["mean_clustering"] < 0.02


@pytest.mark.parametrize("directed", [False, True])
def test_block_densities_match_their_probabilities(directed):
    probabilities = np.array([[0.2, 0.01], [0.05 if directed else 0.01, 1]])
    matrix = (
        generate.stochastic_blocks([600, 300], probabilities, directed=directed)
        .to_scipy()
        .toarray()
    )
    blocks = slice(600), slice(600, None)
    assert np.array([[matrix[a, b].mean() for b in blocks] for a in blocks]) == pytest.approx(
        probabilities, rel=0.08
    )


def test_chung_lu_has_the_expected_degrees():
    node_degrees = compute_degrees(generate.chung_lu(np.repeat([0, 2, 40], 5000))).reshape(3, -1)
    assert node_degrees.mean(axis=1) == pytest.approx([0, 2, 40], rel=0.03)


def test_rmat_quadrant_frequencies():
    sources, targets = np.array(list_edges(generate.rmat(20, 100_000, (0.4, 0.3, 0.2, 0.1)))).T
    for bit in (0, 19):
        assert np.bincount(2 * (sources >> bit & 1) + (targets >> bit & 1)) / len(
            sources
        ) == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.01)


@given(pairs, st.booleans())
def test_rewiring_preserves_every_degree(edges, directed):
    graph = lm.Graph.from_edges(
        [(f"n{a}", f"n{b}") for a, b in [*edges, (8, 9)] if a != b], directed
    )
    rewired = generate.rewire(graph)
    assert rewired.ids.equals(graph.ids)
    assert all(
        np.array_equal(compute_degrees(rewired, direction), compute_degrees(graph, direction))
        for direction in ("in", "out")
    )


def test_rewiring_removes_clustering_and_samples_uniformly():
    assert (
        network.clustering(generate.rewire(generate.watts_strogatz(2000, 10, 0))).info[
            "transitivity"
        ]
        < 0.01
    )
    # 10 of the 70 graphs with these degrees are two triangles.
    hexagon = lm.Graph.from_networkx(nx.cycle_graph(6))
    split = [
        network.components(generate.rewire(hexagon, seed=seed)).info["components"] - 1
        for seed in range(700)
    ]
    assert np.mean(split) == pytest.approx(1 / 7, abs=0.04)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: generate.watts_strogatz(20, 5, 0.1), "k must be even"),
        (lambda: generate.erdos_renyi(10, 1.5), "p must be a number from 0 to 1"),
        (lambda: generate.erdos_renyi(10, m=46), "m must be an integer from 0 to 45"),
        (lambda: generate.erdos_renyi(10**7, 0.5), "would need .* GB"),
        (lambda: generate.barabasi_albert(3, 3), "m must be"),
        (lambda: generate.rmat(5, 10, (1, 1, 0, 0)), "add up to 1"),
        (lambda: generate.stochastic_blocks([2, 2], [[1, 0], [1, 1]]), "symmetric"),
        (lambda: generate.chung_lu([-1]), "negative"),
    ],
)
def test_invalid_arguments_raise(draw, message):
    with pytest.raises(lm.InputError, match=message):
        draw()


def test_the_fiedler_delta_is_the_change_in_algebraic_connectivity():
    nx_graph = nx.karate_club_graph()
    table = (
        generate.FiedlerModel(lm.Graph.from_networkx(nx_graph))
        .chances([(0, 1), (4, 25), (8, 9)])
        .table
    )
    for source, target, delta, _ in table.rows():
        neighbourhood = nx.Graph(
            nx_graph.subgraph({source, target, *nx_graph[source], *nx_graph[target]}).edges
        )
        neighbourhood.add_edge(source, target)
        connectivity_with_edge = nx.laplacian_spectrum(neighbourhood, weight=None)[1]
        neighbourhood.remove_edge(source, target)
        assert delta == pytest.approx(
            connectivity_with_edge - nx.laplacian_spectrum(neighbourhood, weight=None)[1], abs=1e-9
        )


def test_fiedler_model_separates_edges_from_non_edges():
    ring = generate.watts_strogatz(100, 6, 0.05)
    model = generate.FiedlerModel(ring)
    near, far = (
        model.chances([(n, n + step) for n in range(50)]).table["chance"] for step in (2, 40)
    )
    assert near.mean() > 10 * far.mean()
    sample = model.sample(60)
    assert sample.n_edges == 180
    assert network.clustering(sample).info["transitivity"] > 1.5 * 6 / 59
