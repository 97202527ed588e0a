"""HITS, Katz and eigenvector centrality."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.rank import eigenvector, hits, katz
from tests.helpers import build_dense_matrix, edge_lists, get_scores, parse_graph


def compute_power_limit(matrix):
    """Apply a matrix 2 ** 36 times to all ones, by squaring. No entry is ever negative."""
    for _ in range(36):
        matrix = matrix @ matrix
        matrix /= matrix.max()
    vector = matrix.sum(axis=1)
    return vector / vector.sum()


def compute_spectral_radius(matrix):
    blocks = map(list, nx.strongly_connected_components(nx.DiGraph(matrix)))
    return max(np.abs(np.linalg.eigvals(matrix[np.ix_(b, b)])).max() for b in blocks)


@given(edge_lists, st.booleans())
def test_hits_is_the_limit_of_kleinbergs_iteration(edges, directed):
    matrix = build_dense_matrix(edges, directed)
    assume(matrix.any())
    gaps = 1 - np.linalg.svdvals(matrix) / np.linalg.norm(matrix, 2)
    assume(not ((gaps > 1e-14) & (gaps < 1e-7)).any())  # as documented, these may count as ties
    result = hits(lm.Graph.from_edges(edges, directed), tol=1e-9)
    hubs = compute_power_limit(matrix @ matrix.T)
    assert get_scores(result, "hub") == pytest.approx(hubs, abs=1e-5)
    assert get_scores(result, "authority") == pytest.approx(
        hubs @ matrix / (hubs @ matrix).sum(), abs=1e-5
    )
    assert result.info["singular_value"] == pytest.approx(np.linalg.norm(matrix, 2))


def test_hits_textbook_values():
    result = hits(parse_graph("a>c b>c b>d"))
    assert get_scores(result, "hub") == pytest.approx([0.381966, 0.618034, 0, 0], abs=1e-6)
    assert get_scores(result, "authority") == pytest.approx([0, 0, 0.618034, 0.381966], abs=1e-6)


def test_hits_splits_a_repeated_singular_value_evenly():
    assert hits(parse_graph("a>b c>d")).table.rows() == [
        ("a", 0.5, 0),
        ("b", 0, 0.5),
        ("c", 0.5, 0),
        ("d", 0, 0.5),
    ]


@given(edge_lists, st.booleans(), st.sampled_from([None, 0.1, 0.9, 1.0, 1.1, 30.0]))
def test_katz_converges_below_the_alpha_limit_and_raises_otherwise(edges, directed, limit_fraction):
    matrix, graph = build_dense_matrix(edges, directed), lm.Graph.from_edges(edges, directed)
    radius = compute_spectral_radius(matrix)
    alpha = None if limit_fraction is None else limit_fraction / radius if radius else 0.3
    if radius and limit_fraction is not None and limit_fraction >= 1:
        with pytest.raises(lm.InputError, match="alpha must be below"):
            katz(graph, alpha)
        return
    result = katz(graph, alpha)
    exact = np.linalg.solve(
        np.eye(len(matrix)) - result.info["alpha"] * matrix.T, np.ones(len(matrix))
    )
    assert np.abs(get_scores(result) / exact - 1).max() <= result.info["error_bound"] + 1e-13
    assert result.info["error_bound"] <= 1e-6


def test_katz_on_the_complete_graph():
    complete = lm.Graph.from_edges(combinations(range(12), 2), directed=False)
    assert get_scores(katz(complete, 0.05)) == pytest.approx(2.222222, abs=3e-6)
    with pytest.raises(lm.InputError, match=r"below 0\.0909"):
        katz(complete, 0.1)


def test_default_alpha_bounds_scores_on_a_deep_acyclic_graph():
    citations = lm.Graph.from_edges(combinations(range(300), 2))
    assert get_scores(katz(citations)).max() < 5
    with pytest.raises(lm.ConvergenceError, match="Lower alpha"):
        katz(citations, 0.5)


@given(edge_lists, st.booleans())
def test_eigenvector_scores_solve_their_equation(edges, directed):
    matrix, graph = build_dense_matrix(edges, directed), lm.Graph.from_edges(edges, directed)
    if compute_spectral_radius(matrix) == 0:
        with pytest.raises(lm.InputError, match="no cycle"):
            eigenvector(graph)
        return
    result = eigenvector(graph, tol=1e-9)
    vector = get_scores(result)
    assert result.info["eigenvalue"] == pytest.approx(compute_spectral_radius(matrix))
    assert vector @ matrix == pytest.approx(compute_spectral_radius(matrix) * vector, abs=1e-6)
    assert (vector.min() >= 0, np.linalg.norm(vector)) == (True, pytest.approx(1))


def test_eigenvector_rejects_an_acyclic_graph():
    with pytest.raises(lm.InputError, match="PageRank or Katz"):
        eigenvector(parse_graph("a>b b>c"))


def test_long_chains_around_a_small_cycle_give_no_spurious_eigenvalue():
    upstream = [(a, b) for a in range(200) for b in (a + 1, a + 2) if b <= 200]
    downstream = [(a, a + 1) for a in range(201, 260)]
    result = eigenvector(lm.Graph.from_edges([*upstream, (200, 201), (201, 200), *downstream]))
    assert result.info["eigenvalue"] == pytest.approx(1)
    assert get_scores(result) == pytest.approx([0] * 200 + [61**-0.5] * 61, abs=1e-6)


def test_a_small_gap_takes_restarts_and_still_meets_the_tolerance():
    result = eigenvector(lm.Graph.from_networkx(nx.path_graph(300)))
    exact = np.sin(np.pi * np.arange(1, 301) / 301)
    exact /= np.linalg.norm(exact)
    assert result.info["iterations"] > 50
    assert np.abs(get_scores(result) - exact).sum() / exact.sum() < 1e-6


def test_a_directed_graph_with_complex_eigenvalues_near_the_leading_one():
    ring = [(n, (n + 1) % 40) for n in range(40)]
    edges = [*ring, (0, 7), (20, 23)]
    result = eigenvector(lm.Graph.from_edges(edges))
    exact = compute_power_limit(build_dense_matrix(edges).T + np.eye(40))
    assert np.abs(get_scores(result) / get_scores(result).sum() - exact).sum() < 1e-6


@pytest.mark.parametrize("unit", [1e-200, 1e90])
@pytest.mark.parametrize("measure", [hits, eigenvector, lm.rank.pagerank])
def test_scores_are_invariant_to_weight_scale(measure, unit):
    edges = [(0, 1, 1.0), (1, 2, 2.0), (2, 0, 3.0), (0, 2, 1.0), (2, 3, 1.0)]
    scaled = measure(lm.Graph.from_edges([(a, b, w * unit) for a, b, w in edges]))
    assert scaled.table.to_numpy() == pytest.approx(
        measure(lm.Graph.from_edges(edges)).table.to_numpy(), abs=1e-6
    )
