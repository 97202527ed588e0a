import gzip
import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import Graph, InputError, read_graph, write_graph
from linkmine.io.csv import blocks as streaming
from tests.helpers import edge_lists, list_edges, parse_graph

RING = "".join(f"{n} {(n + 1) % 20}\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "n_nodes", "expected"),
    [
        ("3 2\n0 1\n1 2\n", 3, [(0, 1), (1, 2)]),
        ("5 2\n0 1\n1 3\n", 5, [(0, 1), (1, 3)]),
        ("3 2\n1 2 0.5\n2 3 2\n", 3, [(1, 2, 0.5), (2, 3, 2.0)]),
        ("3 3 2\n1 2\n2 3\n", 3, [(1, 2), (2, 3)]),
        ("3 1\n1 2\n2 3\n", 3, [(1, 2), (2, 3), (3, 1)]),
        ("900 2\n1 2\n2 3\n", 4, [(1, 2), (2, 3), (900, 2)]),
    ],
)
def test_a_leading_line_of_counts_is_distinguished_from_an_edge(
    write_file, text, n_nodes, expected
):
    graph = read_graph(write_file(text))
    assert (graph.n_nodes, list_edges(graph)) == (n_nodes, expected)


def test_snap_and_konect_comments_declare_what_they_know(write_file):
    assert not read_graph(
        write_file("# Undirected graph: x\n# FromNodeId\tToNodeId\n1\t2\n")
    ).directed
    assert not read_graph(write_file("# Directed graph\n1\t2\n"), directed=False).directed
    graph = read_graph(
        write_file("% sym positive\n% 2 3 3\n1 2 4 1200000000\n2 3 1 1200000001\n"), True
    )
    assert (graph.directed, list_edges(graph)) == (False, [(1, 2, 4.0), (2, 3, 1.0)])
    assert "declares its edges undirected" in graph.info["notes"][-1]
    assert list_edges(read_graph(write_file("% bip unweighted\n1 1\n2 1\n"))) == [
        ("L1", "R1"),
        ("L2", "R1"),
    ]


def test_adjacency_lists_are_recognised_or_named(write_file):
    text = "1 2 3 4\n2 3\n3\n4 1 2\n5\n6 1\n"
    expected = nx.parse_adjlist(text.splitlines(), nodetype=int, create_using=nx.DiGraph)
    assert nx.utils.graphs_equal(read_graph(write_file(text)).to_networkx(), expected)
    assert list_edges(read_graph(write_file("1 2 3\n", "g.adjlist"))) == [(1, 2), (1, 3)]
    assert list_edges(read_graph(write_file("a,b,c\nb,,\n"), format="adjlist")) == [
        ("a", "b"),
        ("a", "c"),
    ]


PAJEK = '% a comment\n*Network demo\n*VERTICES 4\n1 "Lee, Ann" 0.1 0.2\n2 bo\n3 "*"\n'


@pytest.mark.parametrize("block_size", [3, 1000])
@pytest.mark.parametrize(
    ("links", "directed", "expected"),
    [
        ("*Arcs\n1 2\n3 1 2.5 c Red\n", True, [(1, 2, 1.0), (3, 1, 2.5)]),
        ("*edges\n2 1 c Blue\n", False, [(1, 2)]),
        ("*Arcslist\n1 2 3\n1 4\n2\n*Edgeslist\n", True, [(1, 2), (1, 3), (1, 4)]),
        ("*Arcslist\n*Edgeslist\n1 2 3 4\n", False, [(1, 2), (1, 3), (1, 4)]),
        ('*Arcs :1 "likes"\n1 2\n*Edges\n3 4\n', True, [(1, 2), (3, 4), (4, 3)]),
        ("*Matrix\n0 2 0 0\n0 0 0 0\n0 0 0 1\n0 0 0 0\n", True, [(1, 2, 2.0), (3, 4, 1.0)]),
        ("*Arcs\n1 2\n*Partition p\n*Vertices 4\n1\n1\n2\n2\n", True, [(1, 2)]),
        ("*Edges\n", False, []),
    ],
)
def test_pajek_sections(write_file, monkeypatch, block_size, links, directed, expected):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", block_size)
    graph = read_graph(write_file(PAJEK + links))
    assert graph.ids.to_list() == ["Lee, Ann", "bo", "*", "4"]
    assert (graph.directed, list_edges(graph.with_ids([1, 2, 3, 4]))) == (directed, expected)


@pytest.mark.parametrize("n_nodes", [30, 500])
def test_two_neighbours_a_line_are_not_taken_for_weighted_edges(write_file, n_nodes):
    lists = "".join(f"{n} {7 * n % n_nodes} {(11 * n + 3) % n_nodes}\n" for n in range(n_nodes))
    with pytest.raises(InputError, match="--format adjlist"):
        read_graph(write_file(lists))
    path = "".join(f"{n} {n + 1} {1 + n % 5}\n" for n in range(n_nodes))
    assert read_graph(write_file(path)).weighted


@pytest.mark.parametrize(
    "text",
    [
        "*Vertices 2\n*Arcs\n1 2 -1\n2 1 3\n",
        "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 -1\n2 1 3\n",
    ],
)
def test_negative_values_of_signed_formats_get_weight_zero(write_file, text):
    assert read_graph(write_file(text)).to_scipy().toarray().tolist() == [[0, 0], [3, 0]]


def test_a_two_mode_pajek_matrix(write_file):
    assert list_edges(read_graph(write_file("*Vertices 3 1\n*Matrix\n0 2\n"))) == [(1, 3, 2.0)]


def test_networkx_adjacency_lists_keep_their_comments_out(tmp_path):
    nx.write_adjlist(nx.les_miserables_graph(), path := tmp_path / "novel.adjlist")
    assert (read_graph(path).n_nodes, read_graph(path).n_edges) == (77, 254)


def test_pajek_vertices_that_share_a_name_stay_distinct(write_file):
    graph = read_graph(write_file("*Vertices 3\n1 a\n2 b\n3 a\n*Arcs\n1 3\n"))
    assert graph.ids.to_list() == ["a #1", "b", "a #3"]


GML = """graph [ directed 1 node [ id 5 label "é" ] node [ id 6 label "b" ]
edge [ source 5 target 6 value 2 ] edge [ source 5 target 6 value 1 ] ]"""
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="n" for="node" attr.name="name" attr.type="string"/><graph edgedefault="undirected">
<node id="n0"><data key="n">a</data></node><node id="n1"><data key="n">b</data></node>
<edge source="n0" target="n1"/></graph></graphml>"""
MTX = "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 .5\n2 2 3\n"


def test_markup_ids_and_weights(write_file):
    assert list_edges(read_graph(write_file(GML))) == [("é", "b", 3.0)]
    assert list_edges(read_graph(write_file(GML), label="id", weight=False)) == [(5, 6)]
    assert list_edges(read_graph(write_file(GML.replace("value 2", "value 5e-1")))) == [
        ("é", "b", 1.5)
    ]
    default = (
        '<key id="w" for="edge" attr.name="weight" attr.type="int"><default>5</default></key><key'
    )
    assert list_edges(read_graph(write_file(GRAPHML.replace("<key", default)))) == [
        ("n0", "n1", 5.0)
    ]
    node_link = json.dumps(nx.node_link_data(nx.Graph([("a", "b", {"weight": 2})])), indent=1)
    assert list_edges(read_graph(write_file(node_link, "graph.json"))) == [("a", "b", 2.0)]
    assert list_edges(read_graph(write_file(GRAPHML))) == [("n0", "n1")]
    assert list_edges(read_graph(write_file(GRAPHML), label="name")) == [("a", "b")]


def test_a_symmetric_matrix_is_undirected_and_keeps_its_weights(write_file):
    graph = read_graph(write_file(MTX))
    assert (graph.n_nodes, graph.directed, list_edges(graph)) == (
        3,
        False,
        [(1, 2, 0.5), (2, 2, 3.0)],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2\n1 2\n2 3\n", "could be an edge or the counts"),
        ("20 500\n" + RING, "declare 500 edges, but 20 follow"),
        ("3 9\n1 2 1\n2 3 1\n", "ragged or truncated"),
        ("# Nodes: 20 Edges: 500\n" + RING, "seems truncated"),
        (
            "".join(f"{n} 0 1 2\n" for n in range(5)),
            "--format (adjlist.*edgelist|edgelist.*adjlist)",
        ),
        (PAJEK, "no \\*Arcs or \\*Edges"),
        (PAJEK + "*Arcs\n1 5\n", "line 8: expected a vertex number from 1 to 4, and found '5'"),
        (PAJEK + "*Arcslist\n1 2\n2 0\n", "line 9: expected a vertex"),
        (PAJEK + "*Arcs\n1\n", "line 8.*found nothing"),
        (PAJEK + "*Arcs\n1 2 nan\n", "line 8: the weight is NaN"),
        (PAJEK + "*Matrix\n0 1 0 0\n", "4 rows of 4"),
        (PAJEK + "*Links\n", "not a Pajek section"),
        ("*Vertices 99999999999\n*Arcs\n", "exceed the limit"),
        (GML[:-9], "not a valid GML"),
        (GML.replace("value 2", "value -2"), "edge 'é' to 'b': the weight -2"),
        (GRAPHML[:-9], "not a valid GraphML"),
        ("1 2\n2 3 5\n3 1 4\n", "ragged or truncated"),
        (MTX.replace(".5", "1,5"), "not a comma"),
        (MTX[:-6], "not a valid Matrix Market"),
        (MTX.replace("3 3 2", "3 3 99999999999"), "truncated"),
        (MTX.replace(".5", "nan"), "NaN"),
        (MTX.replace("symmetric", "general").replace("3 3", "3 4"), "square"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_damaged_files_get_one_clear_error(write_file, text, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_graph(write_file(text))


TABLES = ["csv", "tsv", "txt.gz", "parquet", "json", "jsonl.gz", "xlsx"]
DECLARING = ["lmk", "net", "gml", "graphml.gz", "gexf"]


@given(edge_lists, st.booleans(), st.sampled_from(TABLES + DECLARING))
def test_what_is_written_is_read_back(tmp_path, edges, directed, suffix):
    graph = Graph.from_edges(edges, directed)
    write_graph(graph, path := tmp_path / f"graph.{suffix}")
    copy = read_graph(path, None if suffix in DECLARING else directed)
    assert (list_edges(copy), copy.directed) == (list_edges(graph), directed)


@pytest.mark.parametrize("suffix", TABLES + DECLARING)
def test_special_ids_round_trip_in_every_format(tmp_path, suffix):
    names = ["=1+1", "'=x", "@a(b)", "# x", "a,b;c", "<script>", "NA", "007", "é 猫", "{=A1}"]
    graph = Graph.from_edges(zip(names, names[1:] + names[:1], strict=True))
    write_graph(graph, path := tmp_path / f"graph.{suffix}")
    assert list_edges(read_graph(path)) == list_edges(graph)


@pytest.mark.parametrize("directed", [True, False])
def test_other_libraries_read_what_is_written(tmp_path, directed):
    graph = Graph.from_edges([("a b", "c", 2.0), ("c", "d", 0.5)], directed)
    write_graph(graph, path := tmp_path / "graph.net")
    assert list(nx.read_pajek(path).edges(data="weight")) == list_edges(graph)
    assert write_graph(graph, path := tmp_path / "graph.mtx") == [
        "A matrix holds no ids: nodes are numbered from 1, in node order."
    ]
    assert list_edges(read_graph(path)) == [(1, 2, 2.0), (2, 3, 0.5)]


def test_writing_a_table_says_what_it_loses_and_compresses_by_name(tmp_path):
    network = parse_graph("a-b").to_networkx()
    network.add_node("c")
    losses = write_graph(Graph.from_networkx(network), path := tmp_path / "graph.csv.gz")
    assert "1 node without any" in losses[0]
    assert "undirected" in losses[1]
    assert gzip.decompress(path.read_bytes()) == b"source,target\na,b\n"


@pytest.mark.parametrize(
    ("name", "n_nodes", "records", "simple_edges", "loops", "directed"),
    [
        ("graphs/wiki-Vote.txt.gz", 7115, 103_689, 100_762, 0, True),
        ("graphs/ca-GrQc.txt.gz", 5242, 28_980, 14_484, 12, True),
        ("graphs/facebook_combined.txt.gz", 4039, 88_234, 88_234, 0, True),
        ("graphs/email-Eu-core.txt", 1005, 25_571, 16_064, 642, True),
        ("graphs/NDwww.net.gz", 325_729, 1_497_135, 1_090_108, 27_455, True),
        ("graphs/Erdos02.net", 6927, 11_850, 11_850, 0, False),
        ("graphs/polblogs.gml.gz", 1490, 19_090, 16_715, 3, True),
        ("graphs/power.gml.gz", 4941, 6594, 6594, 0, False),
        ("graphs/netscience.mtx", 1589, 2742, 2742, 0, False),
        ("graphs/airlines.graphml", 235, 2101, 1297, 0, False),
        ("graphs/wikispeedia-links.tsv.gz", 4592, 119_882, 106_537, 110, True),
        ("influence/nethept.txt.gz", 15_233, 58_891, 31_376, 22, True),
        ("influence/netphy.txt.gz", 37_154, 231_507, 174_161, 0, True),
    ],
)
def test_real_graphs_have_their_published_counts(
    real_data, name, n_nodes, records, simple_edges, loops, directed
):
    graph = read_graph(real_data / name)
    assert (graph.n_nodes, graph.info["records"], graph.directed) == (n_nodes, records, directed)
    assert (graph.to_undirected().n_edges - graph.n_loops, graph.n_loops) == (simple_edges, loops)


def test_real_adjacency_lists_need_no_options(real_data):
    paths = list((real_data / "graphs/graphalytics").rglob("*input"))
    assert len(paths) == 10
    for path in paths:
        expected = nx.read_adjlist(path, nodetype=int, create_using=nx.DiGraph)
        assert nx.utils.graphs_equal(read_graph(path).to_networkx(), expected)
