import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import network
from tests.helpers import edge_lists, generate_skewed_edges
from tests.network.test_summary import graphs, to_simple_networkx

ORACLES = {
    "jaccard": nx.jaccard_coefficient,
    "adamic-adar": nx.adamic_adar_index,
    "resource-allocation": nx.resource_allocation_index,
    "common-neighbours": lambda nx_graph: (
        (a, b, len(nx.common_neighbors(nx_graph, a, b))) for a, b in nx.non_edges(nx_graph)
    ),
}


def list_communities(result):
    return list(map(set, result.table.group_by("community").agg("node")["node"]))


@given(edge_lists, st.sampled_from([0.5, 1, 2]))
def test_communities_are_connected_and_modularity_matches_networkx(edges, resolution):
    graph = lm.Graph.from_edges(edges, directed=False)
    result, nx_graph = network.communities(graph, resolution), graph.to_networkx()
    assert all(
        nx.is_connected(nx_graph.subgraph(community)) for community in list_communities(result)
    )
    if nx_graph.size("weight"):
        assert result.info["modularity"] == pytest.approx(
            nx.community.modularity(nx_graph, list_communities(result), resolution=resolution)
        )


def test_planted_and_karate_club_communities_are_recovered():
    planted = nx.planted_partition_graph(12, 50, 0.4, 0.01, seed=0)
    actual = list_communities(network.communities(lm.Graph.from_networkx(planted)))
    assert sorted(actual, key=min) == planted.graph["partition"]
    karate = lm.Graph.from_networkx(nx.karate_club_graph(), weight=None)
    assert network.communities(karate).info["modularity"] == pytest.approx(0.4198, abs=0.002)


def test_results_are_bitwise_independent_of_thread_count():
    graph = lm.Graph.from_edges(generate_skewed_edges(30_000, 400_000))
    for measure in (network.communities, network.clustering, network.links):
        assert measure(graph, threads=1).table.equals(measure(graph, threads=5).table)


def test_oddball_detects_a_star_and_a_clique():
    nx_graph = nx.powerlaw_cluster_graph(2000, 4, 0.7, seed=0)
    nx_graph.add_edges_from(("spammer", f"victim {n}") for n in range(150))
    nx_graph.add_edges_from(nx.complete_graph([f"ring {n}" for n in range(30)]).edges)
    top_nodes = network.odd_nodes(lm.Graph.from_networkx(nx_graph)).top(31)
    assert {(node.split()[0], kind) for node, kind in top_nodes.select("node", "kind").rows()} == {
        ("spammer", "star"),
        ("ring", "clique"),
    }


@pytest.mark.parametrize("method", ORACLES)
@given(graphs)
def test_scores_match_networkx(method, graph):
    scored = {(a, b): score for a, b, score in ORACLES[method](to_simple_networkx(graph)) if score}
    expected = scored | {(b, a): score for (a, b), score in scored.items()}
    rows = network.links(graph, 99, method).table
    assert {(a, b): score for a, _, b, score in rows.rows()} == pytest.approx(expected, rel=1e-5)
    assert network.links(graph, 2, method).table.equals(rows.filter(rows["rank"] <= 2))


@given(graphs)
def test_personalised_pagerank_is_close_to_exact(graph):
    nx_graph, node = to_simple_networkx(graph), graph.ids[0]
    exact = nx.pagerank(nx_graph, personalization={node: 1}, tol=1e-10, max_iter=1000)
    candidates = nx.node_connected_component(nx_graph, node) - {node, *nx_graph[node]}
    rows = network.links(graph, 99, "pagerank", nodes=node).table
    assert dict(rows[:, 2:].rows()) == pytest.approx(
        {other: exact[other] for other in candidates}, abs=2e-4
    )


def test_held_out_edges_are_recovered_without_leakage():
    def compute_recalls(nx_graph):
        return dict(network.evaluate_links(lm.Graph.from_networkx(nx_graph)).table[:, :2].rows())

    ring = compute_recalls(nx.watts_strogatz_graph(1000, 10, 0.05, 0))
    noise = compute_recalls(nx.gnm_random_graph(1000, 5000, 0))
    assert ring.pop("degree") < 0.05 < 0.85 < min(ring.values())
    assert np.max(list(noise.values())) < 0.03
