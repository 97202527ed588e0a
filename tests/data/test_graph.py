import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from linkmine import Graph, InputError
from linkmine.sparse import csr
from linkmine.sparse.csr import to_scipy_csr
from tests.helpers import (
    build_dense_matrix,
    edge_lists,
    generate_skewed_edges,
    list_edges,
    parse_graph,
)


@given(edge_lists, st.booleans())
def test_construction_matches_dense_matrix(edges, directed):
    graph = Graph.from_edges(edges, directed)
    assert np.array_equal(graph.to_scipy().toarray(), build_dense_matrix(edges, directed))
    assert np.array_equal(
        graph.reversed().to_scipy().toarray(), build_dense_matrix(edges, directed).T
    )
    oracle = (nx.DiGraph if directed else nx.Graph)([edge[:2] for edge in edges])
    assert (graph.n_nodes, graph.n_edges) == (len(oracle), oracle.number_of_edges())
    assert graph.n_loops == nx.number_of_selfloops(oracle)
    assert graph.info["repeats_merged"] == len(edges) - oracle.number_of_edges()


@given(edge_lists)
def test_to_undirected_matches_undirected_construction(edges):
    assert list_edges(Graph.from_edges(edges).to_undirected()) == list_edges(
        Graph.from_edges(edges, False)
    )


@pytest.mark.parametrize("cursors_in_cache", [0, 1 << 20])
def test_many_buckets_and_both_transpositions_match_scipy(monkeypatch, cursors_in_cache):
    monkeypatch.setattr(csr, "_MAX_CURSORS_IN_CACHE", cursors_in_cache)
    rows, columns = generate_skewed_edges(5000, 600_000).astype(np.uint32).T
    weights = np.random.default_rng(1).integers(1, 9, len(rows)).astype(float)
    built = csr.CSRMatrix.from_entries(rows, columns, weights, (5003, 6000), threads=3)
    expected = sp.csr_array((weights, (rows, columns)), shape=(5003, 6000))
    for actual, reference in ((built, expected), (built.transpose(threads=3), expected.T)):
        assert to_scipy_csr(actual).has_canonical_format
        assert (to_scipy_csr(actual) != reference).nnz == 0


@given(edge_lists, st.booleans())
def test_networkx_and_table_round_trips(edges, directed):
    graph = Graph.from_edges(edges, directed)
    for copy in (
        Graph.from_networkx(graph.to_networkx()),
        Graph.from_edges(graph.to_polars(), directed),
        Graph.from_edges(graph.to_pandas(), directed),
    ):
        assert (list_edges(copy), copy.directed) == (list_edges(graph), directed)
    copy = Graph.from_scipy(graph.to_scipy(), directed, ids=graph.ids)
    assert np.array_equal(copy.to_scipy().toarray(), build_dense_matrix(edges, directed))


COLUMNS = {"Weight": [2, 3], "To": ["b", "c"], "From": ["a", "b"]}


@pytest.mark.parametrize("create_table", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
def test_tables_of_every_library_are_read_by_their_column_names(create_table):
    assert list_edges(Graph.from_edges(create_table(COLUMNS))) == [("a", "b", 2.0), ("b", "c", 3.0)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (pd.DataFrame({"a": [1.0, 2.0], "b": [2, 3]}), [(1, 2), (2, 3)]),
        (pd.DataFrame({"a": [1, "x"], "b": [2, 1]}), [("1", "2"), ("x", "1")]),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}, dtype="category"), [("x", "y")]),
        (pd.DataFrame([[1, 2, 0.5]]), [(1, 2, 0.5)]),
        (np.array([[1, 2], [2, 3]]), [(1, 2), (2, 3)]),
        (np.array([[1, 2, 2000.0]]), [(1, 2, 2000.0)]),
        (np.array([["a", "b"]]), [("a", "b")]),
        ([(1, 2, 1), (2, 3, 0.5)], [(1, 2, 1.0), (2, 3, 0.5)]),
        (zip("ab", "bc", strict=True), [("a", "b"), ("b", "c")]),
        ([{"to": 2, "from": 1}], [(1, 2)]),
        (pl.DataFrame({"a": [b"\xff"], "b": [b"\x01"]}), [("ff", "01")]),
        (pd.DataFrame([[1, 2, [1, "a"]]], columns=["id", "id", "tags"]), [(1, 2)]),
        ([], []),
    ],
)
def test_from_edges_accepts_input_types(data, expected):
    assert list_edges(Graph.from_edges(data)) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([(1, 2), (1, 2, 3)], "edge 2 is"),
        (["ab"], "edge 1 is"),
        ([{1, 2}], "edge 1 is"),
        (sp.eye_array(2), "from_scipy"),
        (nx.to_pandas_adjacency(nx.karate_club_graph()), "adjacency matrix"),
        (pd.DataFrame({"a": [1], "b": [2], "weight": pd.to_timedelta([1])}), "not a number"),
        ([(1, None)], "row 1: there is no id in 'target'"),
        ([(1, 2, 1), (1, 3, -1)], "row 2: the weight -1 is negative"),
        ([(1, 2, float("nan"))], "NaN"),
        ([(1, 2, float("inf"))], "outside"),
        ([(1, 2, "heavy")], "'heavy', not a number"),
        ([(1, 2, {"weight": 1})], "not a number"),
        (pd.DataFrame({"a": [1, None], "b": [2, 3]}), "row 2: there is no id in 'a'"),
        ("edges.csv", "read_graph takes files"),
    ],
)
def test_invalid_edges_raise_input_error(data, message):
    with pytest.raises(InputError, match=message):
        Graph.from_edges(data)


def test_networkx_keeps_order_and_isolated_nodes_and_merges_parallel_edges():
    network = nx.MultiGraph()
    network.add_nodes_from("zya")
    network.add_edges_from([("z", "y", {"weight": 2}), ("y", "z")])
    graph = Graph.from_networkx(network)
    assert (graph.ids.to_list(), list_edges(graph)) == (["z", "y", "a"], [("z", "y", 3.0)])
    with pytest.raises(InputError, match="these repeat: '1'"):
        Graph.from_networkx(nx.Graph([(1, "1")]))


def test_duplicate_matrix_entries_are_summed():
    matrix = sp.coo_array(([1, 1, 1], ([0, 0, 0], [1, 1, 2])), shape=(3, 3))
    assert list_edges(Graph.from_scipy(matrix)) == [(0, 1, 2.0), (0, 2, 1.0)]
    assert matrix.nnz == 3


def test_invalid_matrices_raise_input_error():
    with pytest.raises(InputError, match="square"):
        Graph.from_scipy(np.ones((2, 3)))
    with pytest.raises(InputError, match="edge 0 to 1: the weight -1 is negative"):
        Graph.from_scipy(np.array([[0, -1], [0, 0]]))
    with pytest.raises(InputError, match="needs 2 ids, not 1"):
        Graph.from_scipy(np.eye(2), ids=["a"])


def test_to_scipy_returns_a_copy():
    graph = parse_graph("a>b")
    graph.to_scipy().data[:] = 5
    assert graph.to_scipy().sum() == 1


@pytest.mark.parametrize("is_sorted", [False, True])
def test_symmetrization_is_independent_of_thread_count(is_sorted):
    endpoints = np.random.default_rng(0).integers(3000, size=(2, 1_500_000))
    counts = sp.coo_array(
        (np.ones(endpoints.shape[1]), (endpoints.max(axis=0), endpoints.min(axis=0))), (3000, 3000)
    )
    if is_sorted:
        counts = counts.tocsr().tocoo()
    table = pl.DataFrame({"source": counts.row, "target": counts.col, "weight": counts.data})
    expected = counts + sp.tril(counts, -1).T
    for threads in (1, 3):
        matrix = Graph.from_edges(table, False, threads=threads).to_scipy()
        assert matrix.has_sorted_indices
        assert (matrix != expected).nnz == 0
