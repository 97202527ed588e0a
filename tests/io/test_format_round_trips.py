"""What the graph writers write is read back, by linkmine and by networkx."""

import json
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import InputError
from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges, Modes
from linkmine.io.graphs import serialization
from linkmine.io.graphs.formats import GRAPH_WRITERS, list_losses
from tests.io.format_helpers import get_columns, list_pairs, read_edges

MARKUP_KEYS = [".graphml", ".gexf", ".gml", "node-link"]
TEXT = st.text(" \t\r\n\"'\\&#;<>[],|=%*aé猫😀1", max_size=6) | st.sampled_from(
    ["&amp;", "&#34;", "null", "NaN", "007", "<empty>", "_networkx_list_start"]
)
NAMES = TEXT | st.sampled_from(
    ["id", "label", "label_2", "name", "source", "target", "key", "weight", "directed", "^a$", "*"]
)
SCALARS = [
    (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
    (pl.Float64, st.floats()),
    (pl.Boolean, st.booleans()),
    (pl.String, TEXT),
]
COLUMN_TYPES = SCALARS + [
    (pl.List(dtype), st.lists(values | st.none(), max_size=3)) for dtype, values in SCALARS
]


@st.composite
def draw_table(draw, row_count):
    columns = {}
    for name in draw(st.lists(NAMES, max_size=3, unique=True)):
        dtype, values = draw(st.sampled_from(COLUMN_TYPES))
        rows = draw(st.lists(values | st.none(), min_size=row_count, max_size=row_count))
        columns[name] = pl.Series(rows, dtype=dtype)
    return AttributeTable.from_frame(pl.DataFrame(columns)) if columns else None


@st.composite
def draw_edges(draw):
    ids = draw(
        st.lists(st.integers(-5, 2**62), min_size=1, max_size=4, unique=True)
        | st.lists(TEXT.filter(lambda text: text.strip("1")), min_size=1, max_size=4, unique=True)
    )
    codes = st.integers(0, len(ids) - 1)
    pairs = np.array(draw(st.lists(st.tuples(codes, codes), max_size=5)), np.uint32).reshape(-1, 2)
    return Edges(
        "test",
        pl.Series(ids),
        *pairs.T,
        directed=draw(st.booleans()),
        node_attributes=draw(draw_table(len(ids))),
        edge_attributes=draw(draw_table(len(pairs))),
    )


def make_edges(node_columns=None, edge_columns=None, **fields):
    def make_table(columns):
        return columns and AttributeTable.from_frame(pl.DataFrame(columns))

    endpoints = np.array([[0, 1], [1, 2]], np.uint32)
    edges = Edges("test", pl.Series(["a b", "c", "é"]), *endpoints, directed=True)
    return replace(
        edges,
        node_attributes=make_table(node_columns),
        edge_attributes=make_table(edge_columns),
        **fields,
    )


@pytest.fixture
def write_edges(tmp_path):
    def write(edges, key):
        with (path := tmp_path / "graph").open("wb") as file:
            GRAPH_WRITERS[key](edges, file)
        return path

    return write


def describe_table(table):
    """Compare by repr, so that NaN equals NaN and 1 differs from 1.0."""
    columns = [] if table is None else table.frame.get_columns()
    return {column.name: (column.dtype, repr(column.to_list())) for column in columns}


@pytest.mark.parametrize("key", MARKUP_KEYS)
@given(edges=draw_edges())
def test_records_and_attributes_round_trip(write_edges, monkeypatch, key, edges):
    monkeypatch.setattr(serialization, "_BATCH_ROWS", 3)
    copy = read_edges(write_edges(edges, key))
    assert copy.ids.to_list() == edges.ids.to_list()
    assert (list_pairs(copy), copy.directed) == (list_pairs(edges), edges.directed)
    assert describe_table(copy.node_attributes) == describe_table(edges.node_attributes)
    assert describe_table(copy.edge_attributes) == describe_table(edges.edge_attributes)
    assert list_losses(edges, key) == []


@pytest.mark.parametrize("key", [".net", ".mtx"])
@given(edges=draw_edges(), weight=st.sampled_from([0, 1e-300, 0.1, 3e20]))
def test_records_and_weights_round_trip(write_edges, key, edges, weight):
    edges = replace(edges, weights=np.full(len(edges.sources), float(weight)))
    copy = read_edges(write_edges(edges, key))
    assert (copy.directed is not False) == edges.directed
    if key == ".net":
        assert copy.ids.to_list() == edges.ids.to_list()
    actual, expected = (
        np.array([edge_list.sources, edge_list.targets]) for edge_list in (copy, edges)
    )
    if not edges.directed:
        actual, expected = np.sort(actual, axis=0), np.sort(expected, axis=0)
    assert np.array_equal(actual, expected)
    assert not len(edges.sources) or np.array_equal(copy.weights, edges.weights)


@pytest.mark.parametrize("key", MARKUP_KEYS)
@pytest.mark.parametrize(
    ("weight_name", "attribute", "expected"),
    [
        (None, "x", "weight"),
        ("km", "x", "km"),
        ("km", "km", "weight"),
        (None, "weight", "weight 2"),
    ],
)
def test_weights_are_written_under_a_free_name(write_edges, key, weight_name, attribute, expected):
    edges = make_edges(
        None, {attribute: [-1, 5]}, weights=np.array([0.5, 2]), weight_name=weight_name
    )
    copy = read_edges(write_edges(edges, key))
    assert get_columns(copy.edge_attributes) == {expected: [0.5, 2], attribute: [-1, 5]}
    assert len(list_losses(edges, key)) == (expected == "weight 2")


@pytest.mark.parametrize("key", MARKUP_KEYS)
@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (date(2024, 2, 1), None, "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), None, "2024-02-01T09:30:00.000000"),
        (time(9, 30), None, "09:30:00"),
        (timedelta(hours=1), None, "PT1H"),
        ([date(2024, 2, 1)], None, ["2024-02-01"]),
        ([1, 2], pl.Array(pl.Int8, 2), [1, 2]),
        ("x", pl.Categorical, "x"),
        (2**64 - 1, pl.UInt64, str(2**64 - 1)),
        (Decimal("1.25"), None, 1.25),
        (b"\xff", None, "ff"),
        (None, pl.Null, None),
        ({"a": [1]}, None, '{"a": [1]}'),
    ],
)
def test_other_types_are_converted(write_edges, key, value, dtype, expected):
    edges = make_edges(None, {"v": pl.Series([value, None], dtype=dtype)})
    assert get_columns(read_edges(write_edges(edges, key)).edge_attributes) == {
        "v": [expected, None]
    }
    assert len(list_losses(edges, key)) == isinstance(value, dict)


def read_node_link(path):
    return nx.node_link_graph(json.loads(path.read_bytes(), parse_constant=pytest.fail))


@pytest.mark.parametrize(
    ("key", "read"),
    list(
        zip(MARKUP_KEYS, [nx.read_graphml, nx.read_gexf, nx.read_gml, read_node_link], strict=True)
    ),
)
def test_networkx_reads_what_is_written(write_edges, key, read):
    columns = {"age": [3, None, 5], "is_new": [True, False, None]}
    edges = make_edges(columns, {"note": ['<"é">', None]}, weights=np.array([1e-7, 2]))
    network = read(write_edges(edges, key))
    assert list(network.edges(data="weight")) == [("a b", "c", 1e-7), ("c", "é", 2)]
    assert network.edges["a b", "c"]["note"] == '<"é">'
    assert {name: [value for _, value in network.nodes(data=name)] for name in columns} == columns
    parallel = replace(make_edges(), sources=np.zeros(2, np.uint32), targets=np.ones(2, np.uint32))
    assert read(write_edges(parallel, key)).number_of_edges() == 2


def test_pajek_keeps_two_modes(write_edges):
    modes = Modes(("author", "paper"), np.array([False, True, False]))
    edges = make_edges({"mode": ["author", "paper", "author"]}, modes=modes, directed=False)
    copy = read_edges(write_edges(edges, ".net"))
    assert (list_pairs(copy), copy.directed) == (list_pairs(edges), False)
    assert copy.ids.filter(copy.modes.is_second).to_list() == ["c"]
    assert list_losses(edges, ".net") == []


def test_losses_name_the_ids_and_attributes():
    edges = make_edges({"age": [1, 2, 3]}, {"since": [1, 2]})
    assert list_losses(edges, ".mtx") == [
        "A matrix holds no ids: nodes are numbered from 1, in node order.",
        "A matrix holds no node attributes: 'age'.",
        "A matrix holds no edge attributes: 'since'.",
    ]
    assert len(list_losses(edges, ".net")) == 2


@pytest.mark.parametrize("key", [".graphml", ".gexf"])
def test_xml_rejects_control_characters(write_edges, key):
    with pytest.raises(InputError, match="XML cannot hold the control character"):
        write_edges(make_edges(None, {"note": ["\x01", None]}), key)
