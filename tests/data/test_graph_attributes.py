import pickle
from collections import defaultdict
from dataclasses import replace
from datetime import date
from statistics import fmean

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import Graph, InputError
from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Modes
from tests.graph_builders import build_edges, build_two_mode_graph
from tests.helpers import list_edges, pairs, triples

REDUCERS = {
    None: sum,
    "sum": sum,
    "count": len,
    "min": min,
    "max": max,
    "mean": fmean,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
rules = st.sampled_from(list(REDUCERS))


def group_by_edge(rows, values, directed):
    groups = defaultdict(list)
    for row, value in zip(rows, values, strict=True):
        groups[tuple(row[:2] if directed else sorted(row[:2]))].append(value)
    return groups


def merge_rows(rows, directed, rule):
    groups = group_by_edge(rows, [row[2] for row in rows], directed)
    return sorted((*edge, REDUCERS[rule](weights)) for edge, weights in groups.items())


def number_records(rows, **fields):
    return build_edges(rows, edge_columns={"number": range(len(rows))}, **fields)


@given(triples, st.booleans(), rules)
def test_every_rule_matches_brute_force(rows, directed, rule):
    graph = Graph.assemble(build_edges(rows), directed, repeats=rule)
    expected = merge_rows(rows, directed, rule)
    assert list_edges(graph) == expected
    assert directed or (graph.to_scipy() != graph.to_scipy().T).nnz == 0
    assert list_edges(graph.to_undirected()) == merge_rows(rows, False, rule)
    for repeats in (None, rule):
        assert list_edges(Graph.assemble(graph.to_edges(), repeats=repeats)) == expected


def test_counting_gives_strengths_and_keeps_the_former_weights():
    edges = build_edges([(1, 2, 9), (1, 2, 4)], weight_name="km", weight_role="cost")
    graph = Graph.assemble(edges, repeats="count")
    assert graph.edge_records.rows() == [(1, 2, 1, 9), (1, 2, 1, 4)]
    assert (graph.metadata.weight_role, graph.metadata.cost_name) == ("strength", "km")
    assert graph.info["notes"] == ["Repeated edges (1) were merged by counting them."]
    counted = Graph.assemble(build_edges([(1, 2), (1, 2), (2, 1)]), repeats="count")
    assert list_edges(counted.filter_edges("weight > 1")) == [(1, 2, 2)]
    with pytest.raises(InputError, match="repeats must be one of 'sum', 'count'"):
        Graph.assemble(edges, repeats="median")


def test_records_are_kept_only_when_they_add_information():
    for rows in ([(1, 2), (1, 2)], [(1, 2, 3), (2, 1, 4)]):
        assert Graph.assemble(build_edges(rows)).metadata.records is None
        assert Graph.assemble(build_edges(rows), keep_records=True).edge_records.rows() == rows
    graph = Graph.assemble(build_edges([(1, 2, 3), (1, 2, 4)], schema={"kind": "graph"}))
    assert graph.edge_records.rows() == [(1, 2, 3), (1, 2, 4)]
    assert graph.info["schema"] == graph.to_undirected().info["schema"] == {"kind": "graph"}


def test_only_a_use_of_attributes_builds_them(tmp_path):
    unbuilt = AttributeTable(["x"], lambda: pytest.fail("the table was built"))
    edges = build_edges([(1, 2, 1), (1, 2, 2), (3, 2, 1)])
    modes = Modes(("a", "b"), np.array([False, True, False]))
    edges = replace(edges, node_attributes=unbuilt, edge_attributes=unbuilt, modes=modes)
    for rule in (None, "count", "max"):
        with lm.scale.on_disk(tmp_path, memory=0):
            graph = Graph.assemble(edges, repeats=rule)
        graph = graph.with_node_attributes(lm.rank.pagerank(graph))
        graph = graph.subgraph([1, 2]).reversed().to_undirected().with_ids("ab")
        assert graph.to_edges().node_attributes.names == ["mode", "x", "score"]
        assert graph.unweighted().to_polars().rows() == [("a", "b")]
        assert str(graph) == "2 nodes, 1 edge, undirected, weighted, two-mode"


@given(pairs, st.booleans(), st.data())
def test_edge_attributes_are_in_edge_order_and_list_disagreements(rows, directed, data):
    size = {"min_size": len(rows), "max_size": len(rows)}
    labels = data.draw(st.lists(st.sampled_from(["x", "y", None]), **size))
    costs = data.draw(st.lists(st.integers(0, 9), **size))
    columns = {"*": labels, "km": costs, "tags": [[1, 2]] * len(rows)}
    graph = Graph.assemble(build_edges(rows, edge_columns=columns, cost_name="km"), directed)
    graph = graph.subgraph(graph.ids)
    labels_by_edge, costs_by_edge = (group_by_edge(rows, one, directed) for one in (labels, costs))
    disagree = any(len(set(values)) > 1 for values in labels_by_edge.values())
    assert graph.edge_attributes.rows() == [
        (
            *edge,
            labels_by_edge[edge] if disagree else labels_by_edge[edge][0],
            min(costs_by_edge[edge]),
            [1, 2],
        )
        for edge in graph.to_polars().rows()
    ]


@given(triples, st.booleans(), rules, st.data())
def test_filters_and_transformations_match_filtering_the_rows(rows, directed, rule, data):
    graph = Graph.assemble(number_records(rows), directed, repeats=rule)
    graph = graph.with_node_attributes(pl.DataFrame({"id": range(8), "square": np.arange(8) ** 2}))
    numbered = [(*row[:2], number) for number, row in enumerate(rows)]

    def list_numbered(graph):
        return graph.edge_records.select("source", "target", "number").rows()

    nodes = data.draw(st.sets(st.sampled_from(graph.ids.to_list()), min_size=1))
    for subgraph in (
        graph.subgraph(nodes),
        graph.filter_nodes(pl.col("square").sqrt().cast(int).is_in(nodes)),
    ):
        assert list_numbered(subgraph) == [row for row in numbered if set(row[:2]) <= nodes]
        assert subgraph.node_attributes.rows() == [(node, node**2) for node in sorted(nodes)]
        assert subgraph.edge_attributes.height == subgraph.n_edges
    filtered = graph.filter_edges("number % 2 = 1")
    assert list_edges(filtered) == merge_rows(rows[1::2], directed, rule)
    assert list_numbered(filtered) == numbered[1::2]
    assert list_numbered(graph.reversed()) == [(b, a, number) for a, b, number in numbered]
    for copy in graph.unweighted(), graph.to_undirected(), pickle.loads(pickle.dumps(graph)):
        assert list_numbered(copy) == numbered
        assert copy.node_attributes.equals(graph.node_attributes)


def test_attributes_with_reserved_names_are_renamed():
    edge_columns = {"source": ["web"], "source_attribute": [1], "weight": [-2]}
    edges = build_edges([(1, 2, 0)], edge_columns=edge_columns, node_columns={"node": [5, 6]})
    graph = Graph.assemble(edges)
    names = ["source_attribute_attribute", "source_attribute", "weight_attribute"]
    assert graph.edge_attributes.columns == ["source", "target", *names]
    assert graph.edge_records.columns == ["source", "target", "weight", *names]
    assert graph.node_attributes.columns == ["node", "node_attribute"]


def test_predicates_know_the_weight_column_and_name_their_errors():
    graph = Graph.assemble(build_edges([(1, 2, 900), (2, 3, 100)], weight_name="score"))
    assert list_edges(graph.filter_edges("score > 700")) == [(1, 2, 900)]
    assert graph.filter_nodes(pl.lit(False)).n_nodes == 0
    for predicate, message in [
        ("scoer > 1", "The columns are 'source'"),
        ("score >", "cannot evaluate"),
        ("score + 1", "one boolean per row"),
        (len, "Polars expression or SQL"),
    ]:
        with pytest.raises(InputError, match=message):
            graph.filter_edges(predicate)


@pytest.mark.parametrize(
    "create_table",
    [
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).set_index("Id"),
    ],
)
def test_node_tables_are_joined_by_id(create_table):
    graph = Graph.from_edges([(42, 7), (7, 1)])
    joined = graph.with_node_attributes(create_table({"age": [3, 4, 5], "Id": ["42", "1", "x"]}))
    assert joined.node_attributes.rows() == [(1, 4), (7, None), (42, 3)]
    assert joined.info["notes"][-2:] == [
        "Ignored 1 row of attributes with an unknown node id.",
        "The new attributes are null for 1 node.",
    ]
    replaced = joined.with_node_attributes(pl.DataFrame({"who": [7], "age": [9]}))
    assert replaced.node_attributes["age"].to_list() == [None, 9, None]
    assert graph.node_attributes.columns == ["node"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.DataFrame({"id": [1, 1], "x": [1, 2]}), "several rows for a node: 1"),
        (pl.DataFrame({"x": ["a"], "y": [1]}), "no value in column 'x' is a node id"),
        (pl.DataFrame({"id": [1]}), "at least one more"),
        ("nodes.csv", "not str"),
    ],
)
def test_invalid_node_tables_raise_input_error(table, message):
    with pytest.raises(InputError, match=message):
        Graph.from_edges([(1, 2)]).with_node_attributes(table)


@given(pairs, st.booleans())
def test_lookups_match_networkx(rows, directed):
    graph, oracle = Graph.from_edges(rows, directed), (nx.DiGraph if directed else nx.Graph)(rows)
    for node in range(9):
        assert (node in graph) == (str(node) in graph) == (node in oracle)
        assert [graph.has_edge(node, other) for other in range(9)] == [
            oracle.has_edge(node, other) for other in range(9)
        ]
        if node in oracle:
            assert graph.get_neighbours(node).to_list() == sorted(oracle[node])
    assert None not in graph
    with pytest.raises(InputError, match="unknown node id: 'x'"):
        graph.get_neighbours("x")


def test_modes_survive_every_transformation():
    graph = build_two_mode_graph()
    for copy in (
        graph.reversed().unweighted().to_undirected(),
        graph.filter_edges("true"),
        Graph.assemble(graph.to_edges()),
        Graph.from_networkx(graph.to_networkx()),
    ):
        assert copy.modes.names == ("paper", "author")
        assert copy.node_attributes.equals(graph.node_attributes)
    assert graph.filter_nodes("mode = 'author'").modes.is_second.tolist() == [True] * 3
    other = graph.with_node_attributes(pl.DataFrame({"node": ["ann"], "mode": ["bus"]}))
    assert other.to_edges().node_attributes.names == ["mode", "mode_attribute"]
    assert Graph.from_networkx(nx.davis_southern_women_graph()).modes.is_second.sum() == 14


def test_attributes_and_roles_round_trip_through_networkx():
    network = nx.DiGraph(cost_name="km", weight_role="strength")
    network.add_node("a", born=date(2000, 1, 2), position=[0, 1.5], size=1, details={"x": 1})
    network.add_node("b", size=2.5, member=True)
    network.add_edge("a", "b", weight=2.0, km=7)
    network.add_edge("b", "a", weight=1.0, km=8, name="High St")
    graph = Graph.from_networkx(network)
    assert nx.utils.graphs_equal(graph.to_networkx(), network)
    later = Graph.from_networkx(network)
    network.edges["a", "b"]["km"] = 0
    assert later.edge_attributes["km"].to_list() == [7, 8]


@pytest.mark.parametrize(
    "values",
    [[1, "a"], [[1], "a"], [{"x": 1}, {"y": 2}], [{1}, {2}], [2**200 + 1, 1], [range(2), 1j]],
)
def test_networkx_values_of_no_common_type_become_text(values):
    network = nx.Graph()
    network.add_nodes_from((node, {"x": value}) for node, value in enumerate(values))
    assert Graph.from_networkx(network).node_attributes["x"].to_list() == list(map(str, values))


def test_unknown_networkx_weight_raises_input_error():
    network = nx.Graph([(1, 2, {"length": 3})])
    with pytest.raises(InputError, match=r"no edge has the attribute 'lenght'.*'length'"):
        Graph.from_networkx(network, weight="lenght")
    assert not Graph.from_networkx(network).weighted
    assert list_edges(Graph.from_networkx(network, weight="length")) == [(1, 2, 3)]
