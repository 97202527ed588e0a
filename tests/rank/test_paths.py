import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.rank import betweenness, closeness, harmonic_centrality
from tests.graph_builders import build_edges
from tests.helpers import generate_skewed_edges, get_scores, parse_graph

nodes = st.integers(0, 24)  # more than one batch of sources
edge_lists = st.lists(
    st.tuples(nodes, nodes, st.integers(1, 4)),
    min_size=1,
    max_size=60,
    unique_by=lambda e: frozenset(e[:2]),
)
ORACLES = {
    betweenness: lambda network, weight: nx.betweenness_centrality(
        network, normalized=False, weight=weight
    ),
    closeness: lambda network, weight: nx.closeness_centrality(
        reverse_if_directed(network), distance=weight
    ),
    harmonic_centrality: lambda network, weight: nx.harmonic_centrality(
        reverse_if_directed(network), distance=weight
    ),
}


def reverse_if_directed(network):
    """networkx measures the distances into a node."""
    return network.reverse() if network.is_directed() else network


@pytest.mark.parametrize("measure", ORACLES)
@given(edge_lists, st.booleans(), st.booleans())
def test_path_centralities_match_networkx(measure, edges, directed, weighted):
    graph = lm.Graph.from_edges(edges, directed)
    expected = ORACLES[measure](graph.to_networkx(), "weight" if weighted else None)
    assert dict(measure(graph, weighted=weighted).table.rows()) == pytest.approx(
        expected, rel=1e-12, abs=1e-12
    )


@pytest.mark.parametrize("measure", ORACLES)
@pytest.mark.parametrize(
    "network",
    [
        nx.grid_2d_graph(20, 30),
        nx.gnm_random_graph(700, 1100, 0, directed=True),
        nx.lollipop_graph(20, 520),
    ],
)
def test_large_and_low_degree_graphs_match_networkx_for_any_thread_count(measure, network):
    graph = lm.Graph.from_networkx(network := nx.convert_node_labels_to_integers(network))
    serial, parallel = (measure(graph, threads=threads).table for threads in (1, 5))
    assert serial.equals(parallel)
    assert dict(serial.rows()) == pytest.approx(ORACLES[measure](network, None), rel=1e-10)


@given(edge_lists, st.booleans())
def test_tied_path_lengths_are_robust_to_rounding(edges, directed):
    integers, tenths = (
        lm.Graph.from_edges([(a, b, w * unit) for a, b, w in edges], directed) for unit in (1, 0.1)
    )
    np.testing.assert_allclose(
        get_scores(betweenness(tenths, weighted=True)),
        get_scores(betweenness(integers, weighted=True)),
        atol=1e-9,
    )


@pytest.mark.parametrize("measure", ORACLES)
@pytest.mark.parametrize("directed", [False, True])
def test_lengths_of_different_magnitudes(measure, directed):
    network, rng = nx.gnm_random_graph(150, 500, 1, directed), np.random.default_rng(0)
    for _, _, attributes in network.edges(data=True):
        attributes["weight"] = 2.0 ** rng.integers(-10, 10)
    graph = lm.Graph.from_networkx(network)
    serial, parallel = (measure(graph, weighted=True, threads=threads).table for threads in (1, 5))
    assert serial.equals(parallel)
    assert dict(serial.rows()) == pytest.approx(ORACLES[measure](network, "weight"), rel=1e-10)


@pytest.mark.parametrize("directed", [False, True])
def test_edge_shorter_than_rounding_error_is_on_shortest_paths(directed):
    edges = [(0, 1, 1.0), (1, 2, 1e-30), (2, 3, 1.0), (3, 4, 1.0), (4, 0, 9.0)]
    expected = [6] * 5 if directed else [0, 3, 4, 3, 0]
    actual = get_scores(betweenness(lm.Graph.from_edges(edges, directed), weighted=True))
    np.testing.assert_allclose(actual, expected)


def test_closeness_is_scaled_by_the_fraction_reached():
    graph = parse_graph("a-b b-c x-y")
    np.testing.assert_allclose(get_scores(closeness(graph)), [1 / 3, 1 / 2, 1 / 3, 1 / 4, 1 / 4])
    np.testing.assert_allclose(get_scores(harmonic_centrality(graph)), [1.5, 2, 1.5, 1, 1])


@pytest.mark.parametrize("directed", [False, True])
def test_sampled_estimates_are_unbiased_with_calibrated_stderr(directed):
    graph = lm.Graph.from_edges(generate_skewed_edges(1500, 6000), directed)
    exact = get_scores(betweenness(graph))
    runs = [betweenness(graph, 300, seed=seed) for seed in range(40)]
    top_nodes = np.argsort(-exact)[:30]
    deviations = np.array([get_scores(run) - exact for run in runs])[:, top_nodes]
    standard_errors = np.array([get_scores(run, "stderr") for run in runs])[:, top_nodes]
    assert abs((deviations / exact[top_nodes]).mean()) < 0.02
    assert np.sqrt((deviations**2).sum() / (standard_errors**2).sum()) == pytest.approx(1, abs=0.2)
    for measure in (closeness, harmonic_centrality):
        assert get_scores(measure(graph, 600)).sum() == pytest.approx(
            get_scores(measure(graph)).sum(), rel=0.04
        )


def test_infeasible_or_invalid_inputs_raise():
    ring = lm.Graph.from_edges(
        np.column_stack([np.arange(2_000_000), np.roll(np.arange(2_000_000), 1)])
    )
    with pytest.raises(
        lm.InputError, match=r"exact betweenness could take about \d+ h.*samples=1000"
    ):
        betweenness(ring)
    with pytest.raises(lm.InputError, match="needs a graph with weights"):
        closeness(parse_graph("a-b"), weighted=True)
    with pytest.raises(lm.InputError, match="length of 0"):
        betweenness(lm.Graph.from_edges([(1, 2, 0.0)]), weighted=True)
    layers = [(3 * n + a, 3 * n + 3 + b) for n in range(700) for a in range(3) for b in range(3)]
    with pytest.raises(lm.InputError, match="overflows float64"):
        betweenness(lm.Graph.from_edges(layers))


@pytest.mark.parametrize("method", ORACLES)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 4)), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_parallel_edges_use_their_minimum_length(method, rows, directed, as_attribute):
    edges = build_edges(rows)
    if as_attribute:
        columns = {"km": [row[2] for row in rows]}
        edges = build_edges([(*row[:2], 9) for row in rows], edge_columns=columns, cost_name="km")
    graph = lm.Graph.assemble(edges, directed)
    network = nx.DiGraph() if directed else nx.Graph()
    network.add_weighted_edges_from(sorted(rows, key=lambda row: -row[2]))
    expected = ORACLES[method](network, "weight")
    assert get_scores(method(graph, weighted=True)) == pytest.approx(
        [expected[n] for n in graph.ids]
    )
