"""Shards, tables of nodes, weights of saved graphs, and graphs that round-trip through tables."""

import networkx as nx
import pytest

import linkmine as lm
from linkmine.io.graphs.writer import write_graph

MANY_EDGES = "".join(f"{n % 30} {n % 7} {n}.5\n" for n in range(150))


def get_modes(graph):
    return dict(graph.node_attributes.select("node", "mode").rows())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (MANY_EDGES, "1 500 1\n2 600 2\n7 900 1\n"),
        ("1 11 3\n1 12 4\n2 11 5\n3 13 1\n", "1 13 3.5\n2 12 4.5\n3 11 2.5\n"),
        ("a b\nb c\nc a\n", "1 2\n2 3\n"),
    ],
)
def test_a_headerless_shard_with_unique_sources_keeps_its_edges(write_file, first, second):
    paths = [write_file(first, "1.txt"), write_file(second, "2.txt")]
    for order in paths, paths[::-1]:
        graph = lm.read_graph(order)
        assert graph.n_edges == (first + second).count("\n")
        assert graph.node_attributes.columns == ["node"]


@pytest.mark.parametrize("nodes", ["1 Ann\n2 Bo\n3 Cy\n4 Di\n", "1\n2\n3\n4\n"])
def test_a_headerless_table_that_lists_the_endpoints_is_a_table_of_nodes(write_file, nodes):
    graph = lm.read_graph([write_file("1 2\n1 3\n2 3\n"), write_file(nodes, "nodes.txt")])
    assert (graph.n_nodes, graph.n_edges) == (4, 3)


@pytest.mark.parametrize("weight", ["cap", "CAP", "weight", "length", "rating", True])
def test_weight_selects_the_same_column_in_a_saved_graph_as_in_its_table(
    write_file, tmp_path, weight
):
    path = write_file(
        "source,target,weight,cap,length,rating\na,b,1,9,5,-1\nb,c,2,8,6,3\na,b,4,3,7,2\n"
    )
    lm.save(lm.read_graph(path), saved := tmp_path / "graph.lmk")
    actual, expected = (lm.read_graph(location, weight=weight) for location in (saved, path))
    assert actual.to_polars().equals(expected.to_polars())
    assert set(actual.edge_records.columns) == set(expected.edge_records.columns)
    assert actual.metadata.cost_name == expected.metadata.cost_name


@pytest.mark.parametrize("name", ["graph.lmk", "graph.net", "graph.mtx", "graph.graphml"])
def test_an_unknown_weight_attribute_raises(tmp_path, name):
    write_graph(lm.read_graph([(1, 2, 3.0), (2, 3, 4.0)]), path := tmp_path / name)
    assert lm.read_graph(path, weight="weight").to_polars()["weight"].to_list() == [3, 4]
    with pytest.raises(lm.InputError, match="no edge has the attribute 'nope'"):
        lm.read_graph(path, weight="nope")


@pytest.mark.parametrize("times", [[9] * 150 + [2] * 150, [9] * 30, [*range(200), *range(50)]])
def test_a_cost_attribute_with_a_sorted_prefix_is_not_a_timestamp(tmp_path, times):
    network = nx.DiGraph((n, n + 1, {"travel_time": time}) for n, time in enumerate(times))
    nx.write_graphml(network, path := tmp_path / "roads.graphml")
    assert lm.read_graph(path).metadata.cost_name == "travel_time"


@pytest.mark.parametrize(
    ("comment", "directed"),
    [
        ("Friendship network (undirected, no weights)", False),
        ("undirected; 0 loops", False),
        ("Undirected: no self-loops", False),
        ("undirected 0-based ids", False),
        ("undirected, not directed", False),
        ("undirected: no", True),
        ("undirected=0 weighted=1", True),
        ("Undirected: no, weighted: yes", True),
        ('{"undirected": false}', True),
    ],
)
def test_a_comment_declares_the_direction(write_file, comment, directed):
    assert lm.read_graph(write_file(f"# {comment}\n1\t2\n2\t3\n")).directed is directed


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("id,name\na1,A\na2,B\nzed,D\n", {"zed": "author"}),
        ("id,title\np1,A\np2,B\np3,D\n", {"p3": "paper"}),
        ("id,kind\np1,x\na1,y\nu,y\nv,x\n", {"u": "author", "v": "paper"}),
        ("id\np1\na1\na9\np9\n", {"a9": "author", "p9": "paper"}),
    ],
)
def test_an_isolated_node_gets_the_mode_of_similar_rows(write_file, nodes, expected):
    edges = write_file("paper,author\np1,a2\np1,a3\np2,a2\np2,a1\n")
    graph = lm.read_graph(edges, bipartite=True, nodes=write_file(nodes, "nodes.csv"))
    assert expected.items() <= get_modes(graph).items()


def test_a_table_of_nodes_joins_one_mode_when_ids_collide(write_file):
    edges = write_file("paper,author\n1,2\n1,3\n2,2\n2,1\n")

    def read_names(text):
        graph = lm.read_graph(edges, bipartite=True, nodes=write_file(text, "nodes.csv"))
        return graph.node_attributes.drop_nulls().rows()

    assert read_names("id,name\n1,A\n2,B\n3,C\n") == [
        (f"author:{n}", "author", name) for n, name in enumerate("ABC", 1)
    ]
    assert read_names("paper_id,name\n1,A\n3,C\n") == [
        ("paper:1", "paper", "A"),
        ("paper:3", "paper", "C"),
    ]
    assert read_names("id,name\nauthor:3,C\n") == [("author:3", "author", "C")]
    with pytest.raises(lm.InputError, match="Name that column 'paper' or 'author'"):
        read_names("id,name\n1,A\n2,B\n3,C\n4,D\n")


def test_two_mode_tuples_are_undirected_by_default():
    pairs = [("p", "a"), ("q", "a")]
    assert not lm.read_graph(pairs, bipartite=True).directed
    assert lm.read_graph(pairs, directed=True, bipartite=True).directed


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("graph_type", [nx.DiGraph, nx.Graph])
@pytest.mark.parametrize("edges", [[], [(1, 2), (2, 3)], [(1, 2, {"weight": 2.5})]])
@pytest.mark.parametrize("attributes", [{}, {"city": "Oslo"}])
def test_a_table_with_one_isolated_node_reads_back(tmp_path, suffix, graph_type, edges, attributes):
    network = graph_type(edges)
    network.add_node(9, **attributes)
    expected = lm.Graph.from_networkx(network)
    write_graph(expected, path := tmp_path / f"graph.{suffix}", strict=True)
    actual = lm.read_graph(path)
    assert actual.directed == expected.directed
    assert actual.to_polars().equals(expected.to_polars())
    assert actual.node_attributes.equals(expected.node_attributes)
