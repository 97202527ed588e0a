"""Degree centrality, ergodicity, and rank correlation."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

import linkmine as lm
from linkmine.rank import agreement, degree, diagnose_walk, kendall_tau
from tests.helpers import build_dense_matrix, edge_lists, get_scores, parse_graph


@given(edge_lists, st.booleans(), st.booleans())
def test_degrees_match_networkx(edges, directed, weighted):
    graph = lm.Graph.from_edges(edges, directed)
    network = graph.to_networkx()
    for direction in ("all", "in", "out"):
        view = getattr(network, f"{direction}_degree", network.degree)
        expected = dict(view(weight="weight" if weighted else None))
        assert dict(degree(graph, direction, weighted=weighted).table.rows()) == expected


@given(edge_lists, st.booleans())
def test_diagnose_walk_matches_networkx(edges, directed):
    network = nx.DiGraph(build_dense_matrix(edges, directed))
    result = diagnose_walk(lm.Graph.from_edges(edges, directed))
    connected = nx.is_strongly_connected(network) and network.number_of_edges() > 0
    closed = [] if connected else list(nx.attracting_components(network))
    traps = [group for group in closed if network.subgraph(group).number_of_edges()]
    roles = result.table["role"].to_numpy()
    assert set(np.flatnonzero(roles == "trap")) == set().union(*traps)
    assert set(np.flatnonzero(roles == "dead end")) == {
        n for n, out in network.out_degree if not out
    }
    assert result.info["spider_traps"] == len(traps)
    assert result.info["strong_components"] == nx.number_strongly_connected_components(network)
    assert result.info["ergodic"] == (connected and nx.is_aperiodic(network))


def test_period_is_the_gcd_of_cycle_lengths():
    assert diagnose_walk(parse_graph("a>b b>c c>a")).info["period"] == 3
    assert diagnose_walk(parse_graph("a-b b-c")).info["period"] == 2
    assert diagnose_walk(parse_graph("a>b b>c c>a b>a")).info["period"] == 1


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), min_size=2, max_size=60))
def test_tau_matches_scipy_with_ties_and_in_any_order(pairs):
    first, second = zip(*pairs, strict=True)
    shuffled = {str(node): score for node, score in reversed(list(enumerate(second)))}
    tau = kendall_tau(dict(enumerate(first)), shuffled)
    assert tau == pytest.approx(kendalltau(first, second).statistic, nan_ok=True)


def test_agreement_compares_results_pair_by_pair():
    graph = lm.Graph.from_networkx(nx.karate_club_graph())
    ranks, degrees = lm.rank.pagerank(graph), degree(graph)
    (row,) = agreement({"p": ranks, "d": degrees}, top=8).table.rows()
    shared = len(set(ranks.top(8)["node"]) & set(degrees.top(8)["node"]))
    assert row == (
        "p",
        "d",
        pytest.approx(kendalltau(get_scores(ranks), get_scores(degrees)).statistic),
        shared,
    )
    with pytest.raises(lm.InputError, match="not of the same nodes"):
        kendall_tau(ranks, {0: 1.0})
