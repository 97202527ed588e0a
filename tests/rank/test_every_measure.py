"""Properties that all centrality measures share."""

import networkx as nx
import numpy as np
import pytest

import linkmine as lm
from linkmine.rank.registry import MEASURES, Ranker
from tests.helpers import generate_skewed_edges, get_scores


@pytest.mark.parametrize("weighted", [False, True])
def test_results_are_bitwise_independent_of_thread_count(weighted):
    edges = generate_skewed_edges(600_000, 2_300_000)  # enough for every loop to use several chunks
    if weighted:
        edges = np.c_[edges, np.random.default_rng(1).random(len(edges))]
    tables = []
    for threads in (1, 2, 7):
        ranker = Ranker(lm.Graph.from_edges(edges, threads=threads), {"threads": threads})
        tables.append([ranker(name).table for name in ("pagerank", "hits", "katz", "eigenvector")])
    for other_tables in tables[1:]:
        assert all(
            table.equals(other) for table, other in zip(tables[0], other_tables, strict=True)
        )


@pytest.mark.parametrize("name", MEASURES)
def test_results_are_in_node_order_and_have_notes(name):
    graph = lm.Graph.from_networkx(nx.les_miserables_graph())
    result = Ranker(graph, {"trusted": ["Valjean"]})(name)
    assert result.table["node"].equals(graph.ids)
    assert result.info["notes"][0] in repr(result)
    assert len(result.plot(5).axes[0].patches) == 5


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(
    ("graph", "message"), [(lm.Graph.from_edges([]), "no nodes"), ("a.csv", "expected a Graph")]
)
def test_empty_graphs_and_non_graphs_are_rejected(name, graph, message):
    with pytest.raises(lm.InputError, match=message):
        Ranker(graph, {"trusted": [1]})(name)


@pytest.mark.parametrize(
    "name",
    ["wiki-Vote.txt.gz", "email-Eu-core.txt", "polblogs.gml.gz", "power.gml.gz", "netscience.mtx"],
)
def test_real_graphs_match_networkx_within_the_stated_error(real_data, name):
    graph = lm.read_graph(real_data / "graphs" / name)
    network, solver_options = graph.to_networkx(), {"tol": 1e-14, "max_iter": 9999}

    def order_by_node(mapping):
        return np.array([mapping[node] for node in graph.ids])

    ranks = lm.rank.pagerank(graph)
    assert (
        np.abs(get_scores(ranks) - order_by_node(nx.pagerank(network, **solver_options))).sum()
        <= ranks.info["error_bound"]
    )
    result = lm.rank.hits(graph)
    for column, expected in zip(
        ("hub", "authority"), nx.hits(network, **solver_options), strict=True
    ):
        assert np.abs(get_scores(result, column) - order_by_node(expected)).sum() <= 1e-6
    result = lm.rank.katz(graph)
    expected = nx.katz_centrality(
        network, result.info["alpha"], normalized=False, weight="weight", **solver_options
    )
    assert (
        np.abs(get_scores(result) / order_by_node(expected) - 1).max() <= result.info["error_bound"]
    )
    expected = order_by_node(nx.eigenvector_centrality(network, weight="weight", **solver_options))
    assert np.abs(get_scores(lm.rank.eigenvector(graph)) - expected).sum() <= 1e-6 * expected.sum()
