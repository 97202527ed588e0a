"""Pajek, Matrix Market, SIF and GDF."""

import itertools

import numpy as np
import pytest
from scipy import io, sparse

from linkmine import InputError
from linkmine.io.csv import blocks
from linkmine.io.graphs.matrix_market import load_matrix
from linkmine.io.source import Source
from tests.io.format_helpers import get_columns, list_pairs, read_edges

BANNER = "%%MatrixMarket matrix "


@pytest.fixture(params=[3, 1 << 19])
def block_size(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", request.param)


def test_pajek_description_and_escaped_quotes(write_file, block_size):
    text = (
        '*Network "demo"\n*Description three "towns\nand" more\n*Vertices 3\n'
        '1 "say \\"hi\\" now"\n2 "C:\\" 0.5 0.5 ic "Red"\n3 "&#233;"\n*Edges\n1 2\n2 3\n'
    )
    edges = read_edges(write_file(text))
    assert (edges.ids.to_list(), edges.directed) == (['say "hi" now', "C:\\", "é"], False)


def test_pajek_coordinates_options_partitions_and_vectors(write_file, block_size):
    text = (
        '*Vertices 2\n1 a 0.1 0.2 0.5 box ic Red\n2 b [1-3, 7]\n*Arcs\n1 2 2 l "x y"\n2 1 c Blue\n'
        "*Partition party.clu\n*Vertices 2\n1\n2\n*Vector size\n*Vertices 2\n0.5\n2\n"
    )
    edges = read_edges(write_file(text))
    assert get_columns(edges.node_attributes) == {
        "x": [0.1, None],
        "y": [0.2, None],
        "z": [0.5, None],
        "shape": ["box", None],
        "ic": ["Red", None],
        "time": [None, "[1-3,7]"],
        "party": [1, 2],
        "size": [0.5, 2],
    }
    assert get_columns(edges.edge_attributes) == {"label": ["x y", None], "color": [None, "Blue"]}
    assert edges.weights.tolist() == [2, 1]


def test_signed_pajek_keeps_its_signs(write_file):
    assert read_edges(write_file("*Vertices 2\n*Matrix\n0 -1\n2 0\n")).weights.tolist() == [-1, 2]


def test_pajek_relations(write_file, block_size):
    text = '*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Arcslist :2\n2 1 3\n*Arcs\n1: 3 1\n3 2\n'
    edges = read_edges(write_file(text))
    assert list_pairs(edges) == [(1, 2), (2, 1), (2, 3), (3, 1), (3, 2)]
    assert get_columns(edges.edge_attributes) == {"relation": ["likes", "2", "2", "likes", None]}


@pytest.mark.parametrize(
    "section", ["*Matrix\n1 0\n1\n1\n", "*Edges\n1 3\n2 3\n2 4\n", "*Arcslist\n1 3\n2 3 4\n"]
)
def test_two_mode_pajek_is_undirected(write_file, block_size, section):
    edges = read_edges(write_file('*Vertices 4 2\n1 "p"\n2 "q"\n3 "x"\n4 "y"\n' + section))
    assert (list_pairs(edges), edges.directed) == ([("p", "x"), ("q", "x"), ("q", "y")], False)
    assert edges.modes.is_second.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("text", "pairs", "weights", "directed"),
    [
        (
            BANNER + "coordinate real general\n3 3 2\n2 1 1.5D+02\n3 2 2.5d-01\n",
            [(2, 1), (3, 2)],
            [150, 0.25],
            None,
        ),
        (
            "%%matrixmarket MATRIX Coordinate real general\n%\n\n3 3 1\n% c\n\t2  1 +2\n",
            [(2, 1)],
            [2],
            None,
        ),
        ("%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n", [(2, 1)], None, False),
        (
            BANNER + "coordinate integer general\n2 2 2\n1 2 1\n1 2 1\n",
            [(1, 2), (1, 2)],
            [1, 1],
            None,
        ),
        (BANNER + "coordinate real general\n2 2 0\n", [], None, None),
        (BANNER + "array real general\n2 2\n0\n3\n4\n0\n", [(2, 1), (1, 2)], [3, 4], None),
        (BANNER + "array real symmetric\n2 2\n0\n3\n4\n", [(2, 1), (2, 2)], [3, 4], False),
        (
            BANNER + "coordinate real skew-symmetric\n3 3 2\n2 1 2\n3 1 -5\n",
            [(2, 1), (1, 3)],
            [2, 5],
            True,
        ),
        (BANNER + "coordinate complex hermitian\n2 2 1\n2 1 3 -4\n", [(2, 1)], [5], False),
    ],
)
def test_matrix_market_as_a_graph(write_file, block_size, text, pairs, weights, directed):
    edges = read_edges(write_file(text))
    actual_weights = None if edges.weights is None else edges.weights.tolist()
    assert (list_pairs(edges), actual_weights, edges.directed) == (pairs, weights, directed)
    assert read_edges(write_file(text), weighted=False).weights is None


@pytest.mark.parametrize(
    ("symmetry", "convert"),
    list(
        itertools.product(
            ["general", "symmetric", "skew-symmetric", "hermitian"], [np.asarray, sparse.coo_array]
        )
    ),
)
def test_load_matrix_matches_scipy(tmp_path, symmetry, convert):
    values = np.random.default_rng(0).integers(-2, 3, (4, 4)).astype(float)
    expected = {
        "general": values[:3],
        "symmetric": values + values.T,
        "skew-symmetric": values - values.T,
        "hermitian": values + values.T + 1j * (values - values.T),
    }[symmetry]
    io.mmwrite(path := tmp_path / "matrix.mtx", convert(expected), symmetry=symmetry)
    matrix, declared = load_matrix(Source(path))
    assert declared == symmetry
    assert np.array_equal(sparse.coo_array(matrix).toarray(), expected)


@pytest.mark.parametrize(
    ("text", "pairs", "directed"),
    [
        ("tf1\tpd\tg1\ntf1\tpd\tg2\n", [("tf1", "g1"), ("tf1", "g2")], True),
        ("a pp  b c\nz\n", [("a", "b"), ("a", "c")], False),
        ("a b\tin-complex-with\tc d\r\n", [("a b", "c d")], False),
        ("a pd b\nb pp c\n", [("a", "b"), ("b", "c"), ("c", "b")], True),
        ("node1 typeA node2\n", [("node1", "node2")], None),
        ("nodeA pp nodeB\nx pp y\n", [("nodeA", "nodeB"), ("x", "y")], False),
        ("source interaction target\na activates b\n", [("a", "b")], True),
        ("ID_interactor_A\tppi\tID_interactor_B\n1\tppi\t2\n", [(1, 2)], False),
    ],
)
def test_sif_separators_headers_and_directions(write_file, text, pairs, directed):
    edges = read_edges(write_file(text, "network.sif"))
    assert (list_pairs(edges), edges.directed) == (pairs, directed)


def test_sif_keeps_lone_nodes_and_interaction_types(write_file):
    edges = read_edges(write_file("z\ntf pd g\n", "network.sif"))
    assert edges.ids.to_list() == ["z", "tf", "g"]
    assert (get_columns(edges.edge_attributes), edges.weights) == ({"interaction": ["pd"]}, None)


def test_extended_sif_columns_are_attributes(write_file):
    text = (
        "PARTICIPANT_A\tINTERACTION_TYPE\tPARTICIPANT_B\tPUBMED\na\tinteracts-with\tb\t12\n\n"
        "PARTICIPANT\tPARTICIPANT_TYPE\na\tprotein\n"
    )
    edges = read_edges(write_file(text, "network.sif"))
    assert get_columns(edges.edge_attributes) == {
        "interaction": ["interacts-with"],
        "PUBMED": ["12"],
    }
    assert get_columns(edges.node_attributes) == {"PARTICIPANT_TYPE": ["protein", None]}


def test_real_sif_has_its_published_counts(real_data):
    edges = read_edges(real_data / "exports/dip.sif.gz")
    pair_count = len(set(map(frozenset, list_pairs(edges))))
    assert (len(edges.ids), pair_count, edges.directed) == (3054, 5015, False)


def test_gdf_without_a_directed_column_declares_no_direction(write_file):
    text = "nodedef>name VARCHAR,label VARCHAR\na,Ann\nb,Bo\nedgedef>node1,node2\na,b\n"
    edges = read_edges(write_file(text), label="label")
    assert (list_pairs(edges), edges.directed) == ([("Ann", "Bo")], None)


def test_gdf_types_quotes_and_defaults(write_file):
    text = (
        'nodedef> name,full name VARCHAR(32),age INT default 7\na,\'O\'Neil, Ann\',3\nb,"B""o",\n'
        "edgedef> node1,node2,weight DOUBLE,directed BOOLEAN,color\na,b,1.5,true,'1,2,3'\n"
    )
    edges = read_edges(write_file(text))
    assert get_columns(edges.node_attributes) == {
        "full name": ["O'Neil, Ann", 'B"o'],
        "age": [3, 7],
    }
    assert get_columns(edges.edge_attributes) == {"weight": [1.5], "color": ["1,2,3"]}
    assert edges.directed is True


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("pajek", '*Vertices 1\n1 "a\n*Arcs\n', "line 2: a quoted name is never closed"),
        ("pajek", "*Vertices 2 3\n*Arcs\n", "line 1: the first mode has 3 of 2"),
        ("pajek", "*Vertices 2\n*Arcs\n1 2\n*Edges\n1 2 1e200\n", "line 5: the weight 1e\\+200"),
        ("pajek", "*Vertices 2\n*Arcs\n1 2 heavy\n", "line 3: expected a number"),
        ("pajek", "*Vertices 1\n*Matrix\n1\n1\n", "line 4: a \\*Matrix must have 1 rows"),
        ("mtx", BANNER + "array pattern general\n1 1\n", "expected a first line"),
        ("mtx", BANNER + "coordinate real general\n2 2 1\n3 1 1\n", "line 3: expected a row index"),
        ("mtx", BANNER + "coordinate real general\n2 2 1\n1 1 1x\n", "line 3: expected a number"),
        ("mtx", BANNER + "coordinate real general\n2 2 1\n1 1\n", "line 3 does not have 3 numbers"),
        ("mtx", BANNER + "array real general\n99999 99999\n1\n", "truncated"),
        (
            "mtx",
            BANNER + "array real symmetric\n2 3\n1\n",
            "line 2: a symmetric matrix must be square",
        ),
        ("sif", "a pp b\nc pp\n", "line 2: expected a node, or a source"),
        ("gdf", "a,b\n", "line 1: expected nodedef>"),
        ("gdf", "nodedef>name,age INT\na,old\n", "line 2: attribute 'age'"),
        ("gdf", "nodedef>name\na,b\n", "line 2: expected 1 field"),
    ],
)
def test_invalid_lines_raise_input_error(write_file, format, text, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_edges(write_file(text), format)
