import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.rank import pagerank, spam_mass, trustrank
from linkmine.rank._solvers import linear_system
from tests.helpers import build_dense_matrix, edge_lists, get_scores, parse_graph

CHAIN_SCORES = [0.184417, 0.341171, 0.474412]


def solve_dense_pagerank(matrix, damping, teleport):
    out_weights = matrix.sum(axis=1, keepdims=True)
    transitions = np.where(out_weights > 0, matrix / np.maximum(out_weights, 1e-300), teleport)
    return np.linalg.solve(
        np.eye(len(teleport)) - damping * transitions.T, (1 - damping) * teleport
    )


@pytest.mark.parametrize("max_gauss_seidel_edges", [0, 1 << 21], ids=["jacobi", "gauss-seidel"])
@given(
    edges=edge_lists,
    directed=st.booleans(),
    damping=st.sampled_from([0, 0.5, 0.85, 0.99]),
    tol=st.sampled_from([1e-2, 1e-6, 1e-11]),
    personalised=st.booleans(),
)
def test_error_bound_holds(
    monkeypatch, max_gauss_seidel_edges, edges, directed, damping, tol, personalised
):
    monkeypatch.setattr(linear_system, "_MAX_GAUSS_SEIDEL_EDGES", max_gauss_seidel_edges)
    graph = lm.Graph.from_edges(edges, directed)
    teleport = (
        np.arange(graph.n_nodes) % 3 + (np.arange(graph.n_nodes) == 0)
        if personalised
        else np.ones(graph.n_nodes)
    )
    restart = dict(zip(graph.ids, teleport, strict=True)) if personalised else None
    result = pagerank(graph, damping, restart, tol)
    error = np.abs(
        get_scores(result)
        - solve_dense_pagerank(
            build_dense_matrix(edges, directed), damping, teleport / teleport.sum()
        )
    ).sum()
    assert error <= result.info["error_bound"] <= tol
    assert get_scores(result).min() >= 0


def test_dangling_nodes_teleport_uniformly():
    result = pagerank(parse_graph("a>b b>c"))
    assert get_scores(result) == pytest.approx(CHAIN_SCORES, abs=1e-6)
    assert (get_scores(result).sum(), result.info["dead_ends"]) == (pytest.approx(1, abs=1e-15), 1)


def test_the_tolerance_does_not_grow_with_the_graph():
    first = 3 * np.arange(1_000_000)
    graph = lm.Graph.from_edges(np.r_[np.c_[first, first + 1], np.c_[first + 1, first + 2]])
    assert np.abs(1e6 * get_scores(pagerank(graph)).reshape(-1, 3) - CHAIN_SCORES).max() < 1e-6


def test_duplicate_edges_collapse_if_unweighted_and_sum_if_weighted():
    edges = [("a", "b"), ("a", "b"), ("a", "c"), ("b", "a"), ("c", "a")]
    collapsed = pagerank(lm.Graph.from_edges(edges))
    assert get_scores(collapsed) == pytest.approx([0.486486, 0.256757, 0.256757], abs=1e-6)
    assert "count once" in collapsed.info["input"]["notes"][-1]
    weighted = lm.Graph.from_edges([(*edge, 1) for edge in edges])
    assert get_scores(pagerank(weighted)) == pytest.approx([0.486486, 0.325676, 0.187838], abs=1e-6)
    assert "adding their weights" in weighted.info["notes"][-1]
    assert pagerank(weighted, weighted=False).table.equals(collapsed.table)


def test_a_long_cycle_against_the_sweep_order_converges():
    nodes = np.arange(3000)
    result = pagerank(lm.Graph.from_edges(np.c_[(nodes + 1) % 3000, nodes]), 0.99, restart=0)
    exact = 0.01 * 0.99 ** (-nodes % 3000) / (1 - 0.99**3000)
    assert np.abs(get_scores(result) - exact).sum() <= result.info["error_bound"] <= 1e-6


def test_restart_accepts_ids_or_weights_as_integers_or_strings():
    graph = lm.Graph.from_edges([(10, 20), (20, 30), (5, 10)])
    tables = [pagerank(graph, restart=r).table for r in (10, "10", [10, 10], {"10": 3, 20: 0})]
    assert all(table.equals(tables[0]) for table in tables)
    assert tables[0].row(0) == (5, 0.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"restart": ["a", "zed"]}, "1 unknown restart id: 'zed'"),
        ({"restart": pd.Series({"a": 1})}, "ids or weights"),
        ({"restart": []}, "at least one node"),
        ({"restart": {"a": 0}}, "positive weight"),
        ({"restart": {"a": -1}}, "not negative"),
        ({"restart": {"a": float("nan")}}, "finite"),
        ({"damping": 1}, "below 1"),
        ({"damping": float("nan")}, "damping"),
        ({"tol": 0}, "tol must be"),
        ({"iterations": -1}, "iterations must be an integer from 0 up, not -1"),
        ({"threads": 0}, "threads"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(lm.InputError, match=message):
        pagerank(parse_graph("a>b b>c"), **arguments)


def test_non_convergence_raises():
    with pytest.raises(lm.ConvergenceError, match="after 2 iterations"):
        pagerank(lm.Graph.from_networkx(nx.karate_club_graph()), max_iterations=2)


def test_fixed_iterations_are_plain_power_steps():
    result = pagerank(parse_graph("a>b b>c"), iterations=1)
    assert get_scores(result) == pytest.approx([0.144444, 0.427778, 0.427778], abs=1e-6)
    assert result.info["error_bound"] >= np.abs(get_scores(result) - CHAIN_SCORES).sum()


@pytest.mark.parametrize(
    ("name", "expected", "iterations"),
    [
        ("pr/dir-input", "pr/dir-output", 14),
        ("pr/undir-input", "pr/undir-output", 26),
        ("example/example-directed-input", "example/example-directed-PR", 2),
        ("example/example-undirected-input", "example/example-undirected-PR", 2),
    ],
)
def test_graphalytics_outputs(real_data, name, expected, iterations):
    directory = real_data / "graphs/graphalytics"
    result = pagerank(lm.read_graph(directory / name, "undir" not in name), iterations=iterations)
    assert result.table.to_numpy() == pytest.approx(np.loadtxt(directory / expected), rel=1e-4)


def test_spam_mass_detects_a_link_farm():
    legitimate_edges = [
        (f"h{a}", f"h{b}") for a, b in nx.random_regular_graph(6, 300, seed=0).to_directed().edges
    ]
    farm_edges = [edge for n in range(60) for edge in (("target", f"f{n}"), (f"f{n}", "target"))]
    graph = lm.Graph.from_edges([*legitimate_edges, *farm_edges, ("h0", "target")])
    trusted = [f"h{n}" for n in range(0, 300, 10)]
    assert pagerank(graph).top(1)["node"].item() == "target"

    trust = nx.pagerank(
        graph.to_networkx(), personalization=dict.fromkeys(trusted, 1), tol=1e-13, max_iter=999
    )
    assert dict(trustrank(graph, trusted).table.rows()) == pytest.approx(trust, abs=1e-6)
    result = spam_mass(graph, trusted)
    overall = nx.pagerank(graph.to_networkx(), tol=1e-13, max_iter=999)
    assert result.top(1).row(0)[:2] == (
        "target",
        pytest.approx(1 - trust["target"] / overall["target"], abs=1e-4),
    )
    assert result.table.filter("suspect")["node"].to_list() == ["target"]
