"""Reports on graphs with modes, signs, records and costs, and on sections that fail."""

import re
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import linkmine as lm
from linkmine.data.attribute_table import AttributeTable
from linkmine.generate import demo
from linkmine.report import recommenders
from tests.graph_builders import build_edges
from tests.helpers import get_scores, triples
from tests.recommend import planted
from tests.report.test_report import Page

TRIANGLE = [("a", "b"), ("b", "c"), ("c", "a")]


def render_text(data):
    return Page(lm.report.render(data)).text


def test_a_two_mode_graph_is_undirected_and_has_no_clustering():
    edges = lm.Graph.from_networkx(nx.davis_southern_women_graph()).to_edges()
    modes = edges.modes._replace(names=("woman", "event"))
    text = render_text(lm.Graph.assemble(replace(edges, directed=True, modes=modes)))
    assert "32 nodes and 89 undirected edges" in text
    assert "18 “woman” nodes and 14 “event” nodes" in text
    assert not re.search("clustering|triangle|transitivity|odd nodes|in-degree|computed", text)
    commands = re.findall(r"linkmine \w+ FILE.*", text)
    assert commands
    assert all(command.count("--undirected") == 1 for command in commands)


def test_a_signed_graph_counts_its_negative_edges():
    rows = [("a", "b", 2), ("b", "c", 0), ("c", "a", 0)]
    edges = build_edges(rows, weight_name="trust", edge_columns={"trust": [2, -1, 0]})
    assert "signed, with 1 negative edge." in render_text(lm.Graph.assemble(edges))


@given(triples)
def test_edges_of_weight_0_carry_no_score_or_influence(rows):
    graph = lm.Graph.from_edges([*rows, (0, 1, 1.0), (1, 0, 1.0)])
    positive = graph.filter_edges("weight > 0")
    for measure in lm.rank.pagerank, lm.rank.katz, lm.rank.eigenvector:
        assert get_scores(measure(graph)) == pytest.approx(get_scores(measure(positive)), abs=1e-4)
    authorities = [get_scores(lm.rank.hits(variant), "authority") for variant in (graph, positive)]
    assert authorities[0] == pytest.approx(authorities[1], abs=1e-4)
    network = nx.DiGraph([row[:2] for row in positive.to_polars().rows()])
    spread = lm.influence.spread(graph, [0], probability=1.0, runs=10)
    assert spread.info["mean"] == pytest.approx(1 + len(nx.descendants(network, 0)))


def test_parallel_records_are_counted_unless_a_subgraph_lost_them():
    graph = lm.Graph.from_edges(TRIANGLE * 400, directed=False)
    assert "There are 1,200 records on 3 pairs" in render_text(graph)
    assert "records" not in render_text(graph.subgraph(["a", "b"]))


def test_attributes_and_costs_are_named_without_building_them():
    def fail():
        pytest.fail("the table was built")

    tables = {
        "node_attributes": AttributeTable(["x", "<y>"], fail),
        "edge_attributes": AttributeTable(["length"], fail),
    }
    text = render_text(lm.Graph.assemble(build_edges(TRIANGLE, cost_name="length", **tables)))
    assert "Node attributes: 'x', '<y>'." in text
    assert "Edge attributes: 'length'." in text
    assert "use 'length' as the cost" in text


def test_cost_weights_are_ignored_in_rankings():
    rows = [("a", "b", 100), ("b", "c", 1), ("c", "a", 1)]
    text = render_text(lm.Graph.assemble(build_edges(rows, weight_role="cost"), False))
    assert "No one node leads" in text
    assert "linkmine rank FILE --no-weight --by pagerank" in text


def test_events_give_their_records_and_types():
    data = lm.Interactions.from_table([("u", "a")] * 1200 + [("v", "a")])
    data.info = {**data.info, "event_counts": {"cart": 1, "view": 1200}}
    text = " ".join(render_text(data).split())
    assert "They come from 1,201 records" in text
    assert "event type rows view 1,200 cart 1" in text


DATA_BUILDERS = {
    "graph": lambda: lm.Graph.from_networkx(nx.karate_club_graph()),
    "baskets": lambda: lm.Baskets.from_table(demo.orders(200)),
    "ratings": lambda: planted.build_interactions(True),
    "vectors": lambda: lm.read_vectors(np.random.default_rng(0).normal(size=(40, 2))),
}


@pytest.mark.parametrize("error", [lm.ConvergenceError("the limit was hit"), MemoryError()])
@pytest.mark.parametrize(
    ("kind", "function", "title", "other_title"),
    [
        ("graph", "linkmine.network.summary", "Structure", "Communities"),
        ("graph", "linkmine.influence.compare", "Influence", "The random walk"),
        ("baskets", "linkmine.rules.top", "What goes together", "Items"),
        ("ratings", "linkmine.recommend.overview.periods", "Over time", "Recommending"),
        ("vectors", "linkmine.learn.spectral_clustering", "Clusters", "Map"),
        ("vectors", "linkmine.learn.knn_graph", "Clusters", "What was read"),
    ],
)
def test_a_failed_section_states_its_cause(monkeypatch, error, kind, function, title, other_title):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(function, fail)
    monkeypatch.setattr(recommenders, "_MIN_PAIRS", np.inf)  # skips model fitting
    text = " ".join(render_text(DATA_BUILDERS[kind]()).split())
    assert f"{title} This could not be computed: {str(error) or 'memory ran out'}." in text
    assert other_title in text
    assert f"{other_title} This could not" not in text
