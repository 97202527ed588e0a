from datetime import timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.io.lmk import container
from linkmine.io.source import Source
from linkmine.network import distances_from, path
from tests.graph_builders import build_edges
from tests.helpers import triples

ROADS = [("a", "b"), ("a", "b"), ("b", "c"), ("a", "c")]
LENGTHS = [100, 150, 10, 500]


def build_roads(lengths=LENGTHS, weights=None, repeats=None, **fields):
    rows = ROADS if weights is None else [(*a, b) for a, b in zip(ROADS, weights, strict=True)]
    if lengths is not None:
        fields |= {"edge_columns": {"length": lengths}, "cost_name": "length"}
    return lm.Graph.assemble(build_edges(rows, **fields), repeats=repeats)


def get_distance(graph, **options):
    return path(graph, "a", "c", **options).info["distance"]


@given(triples, st.booleans(), st.booleans())
def test_distances_match_a_networkx_multigraph(rows, directed, as_attribute):
    edges = build_edges(rows, weight_role="cost")
    if as_attribute:
        columns = {"km": [f" {row[2]}" for row in rows]}
        edges = build_edges([row[:2] for row in rows], edge_columns=columns, cost_name="km")
    graph = lm.Graph.assemble(edges, directed)
    network = nx.MultiDiGraph() if directed else nx.MultiGraph()
    network.add_weighted_edges_from(rows)
    for variant, oracle in [
        (graph, network),
        (graph.reversed(), network.reverse() if directed else network),
        (graph.to_undirected(), nx.MultiGraph(list(network.edges(data=True)))),
    ]:
        distances = distances_from(variant, rows[0][0]).table.drop_nulls("distance")
        assert dict(distances[:, :2].rows()) == nx.single_source_dijkstra_path_length(
            oracle, rows[0][0]
        )


def test_weighted_chooses_between_the_attribute_the_weights_and_hops():
    graph = build_roads(weights=[2, 3, 4, 9], weight_role="strength")
    assert [get_distance(graph, weighted=value) for value in (None, True, False)] == [110, 6, 1]
    assert get_distance(build_roads(), weighted=True) == 110
    assert get_distance(build_roads(None), weighted=True) == 1
    assert get_distance(build_roads([timedelta(minutes=value) for value in LENGTHS])) == 110 * 60


def test_a_chosen_rule_merges_the_weights_or_else_the_cost_attribute():
    assert get_distance(build_roads(None, LENGTHS, "sum")) == 260
    assert get_distance(build_roads(None, LENGTHS, "mean")) == 135
    assert get_distance(build_roads(repeats="max")) == 160
    assert build_roads(repeats="max").edge_attributes["length"].to_list() == [150, 500, 10]
    assert get_distance(build_roads(weights=[1, 2, 3, 4], repeats="sum")) == 110
    assert get_distance(build_roads(repeats="count")) == 110


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([1, 1, None, 1], "it is missing"),
        ([1, 1, -2, 1], "-2 is negative"),
        (["1", "1", "far", "1"], "'far' is not a number"),
    ],
)
def test_an_unusable_cost_names_its_edge(lengths, message):
    with pytest.raises(lm.InputError, match=f"'length' .* from 'b' to 'c': {message}"):
        get_distance(build_roads(lengths))
    assert get_distance(build_roads(lengths), weighted=False) == 1


def test_strengths_counts_and_signed_weights_are_not_costs_by_default():
    signed = {"weight_name": "trust", "edge_columns": {"trust": [-1, -1, -5, 3]}}
    for graph, reason in [
        (build_roads(None, LENGTHS, weight_role="strength"), "are strengths"),
        (build_roads(None, repeats="count"), "are strengths"),
        (build_roads(None, [0, 0, 0, 3], **signed), "are signed"),
    ]:
        result = path(graph, "a", "c")
        assert (result.info["distance"], len(result)) == (1, 2)
        assert f"{reason}, not costs, so distances count hops" in result.info["notes"][0]
    with pytest.raises(lm.InputError, match="-1 is negative"):
        get_distance(graph, weighted=True)
    network = nx.les_miserables_graph()
    graph = lm.Graph.from_networkx(network)
    for weighted, weight in (None, None), (True, "weight"):
        distances = distances_from(graph, "Napoleon", weighted=weighted).table[:, :2]
        assert dict(distances.rows()) == nx.shortest_path_length(network, "Napoleon", weight=weight)


@pytest.mark.parametrize(("edge_count", "maximum"), [(19, 2), (30, 10), (300, 2), (300, 10)])
def test_uniform_integer_weights_stay_costs(edge_count, maximum):
    for seed in range(10):
        weights = np.random.default_rng(seed).integers(1, maximum + 1, edge_count).tolist()
        graph = lm.Graph.from_edges([(i, i + 1, weight) for i, weight in enumerate(weights)])
        assert path(graph, 0, edge_count).info["distance"] == sum(weights)


def test_summed_weights_of_a_version_1_file_are_rejected(tmp_path, monkeypatch):
    source = Source(Path(__file__).parents[1] / "io" / "graph-v1.lmk")
    with monkeypatch.context() as patch:  # edit the file without migrating it
        patch.setattr(container, "migrate_sections", lambda version, kind, sections: sections)
        patch.setattr(container, "FORMAT_VERSION", 1)
        contents = container.read_container(source)
        contents.parameters["info"]["repeats_merged"] = 1
        container.write_container(contents, summed := tmp_path / "summed.lmk")
    lm.save(lm.load(summed), summed)
    for measure in lm.rank.betweenness, lm.rank.closeness, lambda g, **kw: distances_from(g, "é"):
        with pytest.raises(lm.InputError, match="were summed"):
            measure(lm.load(summed), weighted=True)


def test_the_command_passes_its_choice_of_costs(linkmine):
    lm.save(build_roads(weights=[2, 3, 4, 9], weight_role="strength"), "roads.lmk")
    for options, last_row in (
        ([], "2,c,110.0"),
        (["--weighted"], "2,c,6.0"),
        (["--no-weight"], "1,c,1"),
    ):
        assert linkmine("path", "roads.lmk", "a", "c", *options)[1].splitlines()[-1] == last_row
    assert linkmine("path", "roads.lmk", "a", "--weighted", "--no-weight")[0] == 2
    Path("mail.csv").write_text("source,target,count\na,b,1\nb,c,1\na,c,5\n")
    assert linkmine("path", "mail.csv", "a", "c", "--weight", "count")[1].endswith("2,c,2.0\n")
