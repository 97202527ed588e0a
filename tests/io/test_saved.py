import json
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import linkmine as lm
from linkmine.io.lmk import container
from linkmine.io.source import Source
from tests.helpers import list_edges, parse_graph


def build_sample_graph():
    network = nx.Graph([("é", "007", {"weight": 0.5}), ("007", "007", {"weight": 2})])
    network.add_node("alone")
    return lm.Graph.from_networkx(network)


def describe_graph(graph):
    return graph.ids.to_list(), list_edges(graph), graph.directed, graph.info["notes"]


@pytest.mark.parametrize(
    "graph", [build_sample_graph(), lm.Graph.from_edges([(2**60, -1)]), lm.Graph.from_edges([])]
)
def test_a_saved_graph_round_trips(tmp_path, graph):
    lm.save(graph, path := tmp_path / "graph")
    assert (
        describe_graph(lm.load(path))
        == describe_graph(lm.read_graph(path))
        == describe_graph(graph)
    )
    assert "sources" in safetensors.numpy.load_file(path)


def test_format_version_1_still_opens():
    graph = lm.load(Path(__file__).with_name("graph-v1.lmk"))
    assert graph.ids.to_list() == ["é", "007", "alone"]
    assert (list_edges(graph), graph.directed) == ([("007", "007", 2.0), ("é", "007", 0.5)], False)


def test_a_loaded_graph_survives_being_saved_over(tmp_path):
    lm.save(build_sample_graph(), path := tmp_path / "graph.lmk")
    loaded = lm.load(path)
    lm.save(parse_graph("x>y"), path)
    assert describe_graph(loaded) == describe_graph(build_sample_graph())


def test_every_truncation_and_bit_flip_is_detected(tmp_path, write_file):
    lm.save(build_sample_graph(), path := tmp_path / "graph.lmk")
    content = path.read_bytes()
    for offset in range(len(content)):
        flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        for damaged in (content[:offset], flipped):
            with pytest.raises(lm.InputError, match=r"damaged\.lmk"):
                lm.load(write_file(damaged, "damaged.lmk"))


@pytest.mark.parametrize(
    "forged",
    [
        {"sources": np.array([1, 0, 9], np.uint32)},
        {"sources": np.array([1, 1, 0], np.uint32)},
        {"sources": np.array([1, 0, 1], np.int64)},
        {"offsets": np.array([0, 5, 3, 3])},
        {"offsets": np.array([0, 3])},
        {"weights": np.array([1.0, -1.0, 1.0])},
        {"weights": np.array([1.0])},
        {"ids": np.frombuffer(b"[null, 1]", np.uint8)},
    ],
)
def test_arrays_are_checked_even_under_a_valid_checksum(tmp_path, forged):
    lm.save(build_sample_graph(), path := tmp_path / "graph.lmk")
    honest = container.read_container(Source(path))
    container.write_container(honest._replace(arrays={**honest.arrays, **forged}), path)
    with pytest.raises(lm.InputError, match="not a valid linkmine file"):
        lm.load(path)


def test_newer_and_foreign_files_are_named(tmp_path):
    path, arrays = tmp_path / "graph.lmk", {"x": np.zeros(1)}
    safetensors.numpy.save_file(arrays, path, {"linkmine": json.dumps({"version": 99})})
    with pytest.raises(lm.InputError, match=r"version 99.*Upgrade"):
        lm.load(path)
    safetensors.numpy.save_file(arrays, path)
    with pytest.raises(lm.InputError, match="not a valid linkmine file"):
        lm.load(path)


def test_a_saved_file_does_not_record_where_its_source_was(tmp_path, write_file):
    lm.save(lm.read_graph(write_file("1 2\n", "secret-name.txt")), path := tmp_path / "graph.lmk")
    assert b"secret-name" not in path.read_bytes()


LOG = [("ann", "é", 4.5, 1e9), ("bo", "7", 1, 1.1e9), ("ann", "é", 2, 1.2e9), ("ann", "7", 3, 1e9)]
PAIRS = [("ann", "é", 2.0, 1.2e9), ("ann", "7", 3.0, 1e9), ("bo", "7", 1.0, 1.1e9)]


@pytest.mark.parametrize(("width", "explicit"), [(2, False), (3, False), (4, True)])
def test_saved_interactions_round_trip(tmp_path, width, explicit):
    data = lm.Interactions.from_table([row[:width] for row in LOG], explicit=explicit)
    lm.save(data, path := tmp_path / "log")
    for opened in lm.load(path), lm.read_interactions(path, explicit=explicit):
        assert opened.to_polars().equals(data.to_polars())
        assert (opened.explicit, len(opened.events)) == (explicit, 4)
        assert {**opened.info, "origin": ""} == {**data.info, "origin": ""}
    with pytest.raises(lm.InputError, match="reading options do not apply"):
        lm.read_interactions(path, explicit=not explicit)
    with pytest.raises(lm.InputError, match="holds ratings or events, not a graph"):
        lm.read_graph(path)


def test_interactions_of_format_version_1_still_open():
    assert lm.load(Path(__file__).with_name("interactions-v1.lmk")).to_polars().rows() == PAIRS


@pytest.mark.parametrize(
    "forged",
    [
        {"events.users": np.array([0, 1, 0, 2], np.uint32)},
        {"events.items": np.array([0, 1, 0], np.uint32)},
        {"events.times": np.array([0, 1, 0, np.nan])},
        {"events.values": np.ones(4, np.float32)},
        {"by_item.users": np.array([0, 0, 2], np.uint32)},
        {"by_user.offsets": np.array([0, 2, 3, 3])},
    ],
)
def test_forged_interactions_are_rejected(tmp_path, forged):
    lm.save(lm.Interactions.from_table(LOG, explicit=True), path := tmp_path / "log.lmk")
    honest = container.read_container(Source(path))
    container.write_container(honest._replace(arrays={**honest.arrays, **forged}), path)
    with pytest.raises(lm.InputError, match="not a valid linkmine file"):
        lm.load(path)


def test_basket_layout_and_first_values_survive_saving_and_splitting(tmp_path):
    table = pl.DataFrame({"colour": ["red", "blue"] * 2, "size": ["s", "s", "m", "m"]})
    lm.save(lm.read_baskets(table, layout="attributes"), tmp_path / "baskets.lmk")
    loaded = lm.load(tmp_path / "baskets.lmk")
    loaded.info.clear()
    for baskets in (loaded, *loaded.split(0.5)):
        assert baskets.layout == "attributes"
        assert list(baskets.first_values) == ["colour=red", "size=s"]
