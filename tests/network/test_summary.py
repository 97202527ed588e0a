from collections import Counter
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import network
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.distances import bound_diameter
from tests.helpers import generate_skewed_edges, parse_graph

nodes = st.integers(0, 14)
graphs = st.builds(
    lm.Graph.from_edges, st.lists(st.tuples(nodes, nodes), min_size=1, max_size=45), st.booleans()
)


def to_simple_networkx(graph):
    nx_graph = nx.Graph(graph.to_networkx())
    nx_graph.remove_edges_from(list(nx.selfloop_edges(nx_graph)))
    return nx_graph


def list_path_lengths(nx_graph):
    return [d for _, row in nx.all_pairs_shortest_path_length(nx_graph) for d in row.values() if d]


@given(graphs)
def test_statistics_match_networkx(graph):
    nx_graph, info = to_simple_networkx(graph), network.summary(graph).info
    strong = list(nx.strongly_connected_components(graph.to_networkx().to_directed()))
    expected = {
        "simple_edges": nx_graph.number_of_edges(),
        "components": nx.number_connected_components(nx_graph),
        "largest_component": max(map(len, nx.connected_components(nx_graph))),
        "strong_components": len(strong),
        "largest_strong_component": max(map(len, strong)),
        "triangles": sum(nx.triangles(nx_graph).values()) // 3,
        "mean_clustering": nx.average_clustering(nx_graph),
        "transitivity": nx.transitivity(nx_graph),
        "max_core": max(nx.core_number(nx_graph).values()),
        "diameter": max(list_path_lengths(nx_graph), default=0),
        "mean_distance": np.mean(list_path_lengths(nx_graph)) if nx_graph.edges else None,
    }
    if len({degree for _, degree in nx_graph.degree if degree}) > 1:
        expected["assortativity"] = nx.degree_assortativity_coefficient(nx_graph)
    assert {name: info[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert network.diameter(graph) == expected["diameter"]


@given(graphs)
def test_the_tables_match_networkx(graph):
    nx_graph, table = to_simple_networkx(graph), network.clustering(graph).table
    assert dict(table[:, :2].rows()) == nx.triangles(nx_graph)
    assert dict(table[:, ::2].rows()) == pytest.approx(nx.clustering(nx_graph))
    assert dict(network.cores(graph).table.rows()) == nx.core_number(nx_graph)
    assert dict(network.distances(graph).table[:, :2].rows()) == {
        d: n // 2 for d, n in Counter(list_path_lengths(nx_graph)).items()
    }
    groups = (
        network.components(graph)
        .table.sort("component")
        .group_by("component", maintain_order=True)
        .agg("node")
    )
    assert list(map(set, groups["node"])) == sorted(
        nx.connected_components(nx_graph), key=lambda c: (-len(c), min(c))
    )


@given(graphs)
def test_directed_clustering_counts_ordered_pairs(graph):
    nx_original, nx_graph = graph.to_networkx(), to_simple_networkx(graph)
    expected = {
        node: np.mean(
            [nx_original.has_edge(*pair) for pair in permutations(nx_graph[node], 2)] or 0
        )
        for node in nx_graph
    }
    assert dict(network.clustering(graph, directed=True).table[:, ::2].rows()) == pytest.approx(
        expected
    )


def test_mean_clustering_variants_and_transitivity():
    result = network.clustering(parse_graph("a-b b-c c-a c-d"))
    assert result.table["clustering"].to_list() == pytest.approx([1, 1, 1 / 3, 0])
    names = ("mean_clustering", "mean_clustering_where_defined", "transitivity")
    assert [result.info[name] for name in names] == pytest.approx([7 / 12, 7 / 9, 3 / 5])


def test_the_friendship_paradox_on_a_star():
    result = network.summary(parse_graph("h-a h-b h-c h-d"))
    names = (
        "mean_degree",
        "mean_degree_at_edge_end",
        "mean_neighbour_degree",
        "share_below_neighbours",
    )
    assert [result.info[name] for name in names] == pytest.approx([1.6, 2.5, 3.4, 0.8])
    assert "mean_neighbour_degree" in repr(result)


def test_sampled_distances_are_labelled_and_their_interval_covers():
    graph = lm.Graph.from_edges(generate_skewed_edges(4000, 7000))
    exact = network.distances(graph).info
    runs = [network.distances(graph, 256, seed=seed).info for seed in range(100)]
    assert (exact["exact"], runs[0]["exact"], "estimated from 256" in runs[0]["notes"][-1]) == (
        True,
        False,
        True,
    )
    covered = [
        low <= exact["mean_distance"] <= high
        for low, high in (run["mean_distance_interval"] for run in runs)
    ]
    assert 88 <= sum(covered) < 100


@pytest.mark.parametrize(
    "nx_graph",
    [nx.cycle_graph(301), nx.gnm_random_graph(400, 1500, 0), nx.gnm_random_graph(900, 500, 0)],
)
def test_diameter_when_bounds_converge_slowly(nx_graph):
    graph, expected = lm.Graph.from_networkx(nx_graph), max(list_path_lengths(nx_graph))
    lower, upper = bound_diameter(SimpleGraph(graph, 1), visit_budget=1)
    assert lower <= network.diameter(graph) == expected <= upper


@given(
    st.lists(
        st.tuples(nodes, nodes, st.integers(0, 5)),
        min_size=1,
        max_size=30,
        unique_by=lambda e: frozenset(e[:2]),
    ),
    st.booleans(),
    st.booleans(),
)
def test_shortest_paths_match_networkx(edges, directed, weighted):
    graph, start = lm.Graph.from_edges(edges, directed), edges[0][0]
    nx_original = graph.to_networkx()
    expected = nx.shortest_path_length(nx_original, start, weight="weight" if weighted else None)
    table = network.distances_from(graph, start, weighted=weighted).table
    assert dict(table[:, :2].drop_nulls().rows()) == expected
    end = edges[-1][1]
    shortest_path = network.path(graph, start, end, weighted=weighted)
    assert shortest_path.info["distance"] == expected.get(end)
    if path_nodes := shortest_path.table["node"].to_list():
        assert (path_nodes[0], path_nodes[-1]) == (start, end)
        assert expected[end] == (
            nx.path_weight(nx_original, path_nodes, "weight") if weighted else len(path_nodes) - 1
        )


def test_parallel_edges_cost_their_minimum_weight():
    graph = lm.Graph.from_edges([("a", "b", 4), ("b", "a", 3)], directed=False)
    assert network.path(graph, "a", "b").table["distance"].to_list() == [0, 3]
