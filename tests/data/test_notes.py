"""Typed notes and metadata survive saving, and do not depend on ``info``."""

import json

import polars as pl
import pytest

import linkmine as lm
from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.io.conversion import check_lossless
from linkmine.io.locations import list_sources


def test_loaded_graph_has_its_metadata_and_replaces_its_merge_note(tmp_path):
    (tmp_path / "edges.csv").write_text("follower,followed,weight\n1,2,5\n1,2,1\n1,2,4\n2,3,1\n")
    graph = lm.read_graph(tmp_path / "edges.csv")
    lm.save(graph, tmp_path / "edges.lmk")
    loaded = lm.read_graph(tmp_path / "edges.lmk")
    assert json.loads(json.dumps(graph.info["notes"])) == loaded.info["notes"]
    for copy in graph, loaded:
        assert (copy.metadata.record_count, copy.metadata.repeat_count) == (4, 2)
        assert copy.metadata.schema.roles["source"] == "follower"
        notes = copy.filter_edges("weight > 2").info["notes"]
        assert [note for note in notes if "merged" in note] == [
            "Repeated edges (1) were merged by adding their weights."
        ]


def test_losses_are_detected_by_type_and_not_by_text(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("source,target,with a missing endpoint\n1,2,5\n2,3,1\n")
    graph = lm.read_graph(path, weight=3)
    graph.info["notes"].append("Skipped 2 rows of another file.")
    assert check_lossless(graph, "out.lmk", list_sources(path, {}), None, {}) is None
    graph = graph.with_node_attributes(pl.DataFrame({"id": [1, 9], "age": [30, 40]}))
    with pytest.raises(lm.InputError, match="Ignored 1 row"):
        check_lossless(graph, "out.lmk", list_sources(path, {}), None, {})


def test_diffusion_model_uses_the_metadata_and_not_the_info():
    edges = pl.DataFrame({"follower": [1, 1, 2], "followed": [2, 2, 3], "weight": [0.25] * 3})
    graph = lm.Graph.from_edges(edges)
    graph.info = {}
    assert DiffusionModel(graph, "cascade").info["reverse"]
    with pytest.raises(lm.InputError, match="1 repeated edge had their weights added up"):
        DiffusionModel(graph, "cascade", probability="weight")
