from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from polars.testing.parametric import dataframes

import linkmine as lm
from linkmine.io.lmk import attributes as lmk_attributes
from linkmine.io.lmk.container import read_container, write_container
from linkmine.io.source import Source
from tests.graph_builders import build_attributed_graph
from tests.io.test_fuzzing import (
    ARRAY_MUTATIONS,
    VALUES,
    forge_array,
    forge_parameter,
    list_forgeries,
)

PINNED_FILE = Path(__file__).with_name("graph-v2.lmk")


def assert_graphs_equal(actual, expected):
    for name in "node_attributes", "edge_attributes", "edge_records":
        assert getattr(actual, name).schema == getattr(expected, name).schema
        assert getattr(actual, name).rows() == getattr(expected, name).rows()
    for name in "weight_name", "weight_role", "cost_name", "repeats":
        assert getattr(actual.metadata, name) == getattr(expected.metadata, name)
    assert (str(actual), actual.modes.names) == (str(expected), expected.modes.names)
    assert actual.info["schema"] == expected.info["schema"]


def test_attributes_records_modes_and_roles_round_trip(tmp_path):
    for graph in (full_graph := build_attributed_graph()), full_graph.filter_nodes("false"):
        lm.save(graph, path := tmp_path / "graph.lmk")
        assert_graphs_equal(lm.load(path), graph)


def test_format_version_2_still_opens():
    assert_graphs_equal(lm.load(PINNED_FILE), build_attributed_graph())


@given(dataframes(min_size=1, excluded_dtypes=[pl.Array, pl.Extension]))
def test_any_table_round_trips(tmp_path, table):
    graph = lm.Graph.from_edges([(node, node) for node in range(table.height)])
    graph = graph.with_node_attributes(table.with_row_index("node"))
    lm.save(graph, path := tmp_path / "graph.lmk")
    assert_frame_equal(lm.load(path).node_attributes, graph.node_attributes, check_exact=True)


def test_loading_and_ranking_decode_no_attributes(monkeypatch):
    monkeypatch.setattr(lmk_attributes, "_unpack_columns", lambda *_: pytest.fail("decoded"))
    graph = lm.load(PINNED_FILE)
    assert len(lm.rank.pagerank(graph)) == len(lm.network.communities(graph)) == 3


def use_graph(graph):
    for name in "node_attributes", "edge_attributes", "edge_records":
        yield lambda name=name: repr(getattr(graph, name))
    yield partial(lm.network.distances_from, graph, "p", weighted=True)
    yield partial(lm.network.distances_from, graph, "p")
    yield lambda: graph.filter_edges("true").subgraph("p").to_undirected().to_edges()


def use_baskets(baskets):
    yield baskets.to_lists
    yield partial(lm.rules.itemsets, baskets, min_count=1)


def assert_refused_or_usable(contents, use, path):
    write_container(contents, path)
    with suppress(lm.InputError):
        for call in use(lm.load(path)):
            with suppress(lm.InputError):
                call()


@given(st.data())
def test_a_forged_graph_is_rejected_or_usable(tmp_path, data):
    contents = read_container(Source(PINNED_FILE))
    forge, *arguments = data.draw(st.sampled_from(list_forgeries(contents)))
    assert_refused_or_usable(forge(contents, *arguments), use_graph, tmp_path / "forged.lmk")


@given(st.data())
def test_a_forged_column_descriptor_is_rejected_or_usable(tmp_path, data):
    contents = read_container(Source(PINNED_FILE))
    descriptor = data.draw(st.sampled_from(contents.parameters["metadata"]["edge_attributes"]))
    types = ["List", "Struct", "Null", "Date", "Time", "Decimal", "Enum", "Binary", "Object"]
    value = data.draw(st.sampled_from([*VALUES[1:], *types]))
    descriptor[data.draw(st.sampled_from(list(descriptor)))] = data.draw(
        st.sampled_from([value, [value], [value, value], ["ms", value], [[value]]])
    )
    assert_refused_or_usable(contents, use_graph, tmp_path / "forged.lmk")


@pytest.mark.parametrize(
    ("forge", "arguments"),
    [
        (forge_array, ("records.sources", "huge")),
        (forge_array, ("records.sources", "zeros")),
        (forge_array, ("records.weights", "negated")),
        (forge_array, ("modes", "cut")),
        (forge_array, ("edge_attributes.5.values", "huge")),
        (forge_array, ("edge_attributes.17.lengths", "huge")),
        (forge_parameter, (["metadata", "cost_name"], "x")),
        (forge_parameter, (["metadata", "repeats"], "x")),
    ],
)
def test_inconsistent_metadata_is_rejected(tmp_path, forge, arguments):
    write_container(
        forge(read_container(Source(PINNED_FILE)), *arguments), path := tmp_path / "forged.lmk"
    )
    with pytest.raises(lm.InputError, match=r"forged\.lmk"):
        _ = lm.load(path).edge_attributes


@given(st.lists(st.lists(st.integers(0, 5))) | st.lists(st.lists(st.text("aé7", min_size=1))))
def test_baskets_round_trip(tmp_path, lists):
    lm.save(baskets := lm.Baskets.from_lists(lists), path := tmp_path / "baskets.lmk")
    loaded = lm.load(path)
    assert loaded.to_lists() == [sorted(set(items)) for items in lists]
    assert loaded.ids.equals(baskets.ids)
    assert {**loaded.info, "origin": ""} == {**baskets.info, "origin": ""}
    with pytest.raises(lm.InputError, match="holds baskets, not a graph"):
        lm.read_graph(path)


def test_forged_baskets_are_rejected_or_usable(tmp_path):
    lm.save(lm.Baskets.from_lists([[1, 2], [2, 3], []]), path := tmp_path / "baskets.lmk")
    contents = read_container(Source(path))
    for name in contents.arrays:
        for change in ARRAY_MUTATIONS:
            assert_refused_or_usable(
                forge_array(contents, name, change), use_baskets, tmp_path / "forged.lmk"
            )
    write_container(
        contents._replace(arrays={**contents.arrays, "items": np.array([1, 1, 3])}), path
    )
    with pytest.raises(lm.InputError, match="ascending order"):
        lm.load(path)
