"""GraphML, GEXF, GML and node-link JSON, as their specifications and other tools write them."""

import json
import math

import networkx as nx
import polars as pl
import pytest

from linkmine import InputError
from tests.io.format_helpers import get_columns, list_pairs, read_edges

NODES = '<node id="a"/><node id="b"/><node id="c"/>'
AB, BC, CB = ("a", "b"), ("b", "c"), ("c", "b")


def make_graphml(body, keys="", default="directed"):
    return (
        '<?xml version="1.0"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        f'{keys}\n<graph edgedefault="{default}">\n{body}\n</graph></graphml>'
    )


def make_key(type_name, domain="edge", name="w", key="k"):
    return f'<key id="{key}" for="{domain}" attr.name="{name}" attr.type="{type_name}"/>'


def make_edge(value, key="k"):
    return f'<edge source="a" target="b"><data key="{key}">{value}</data></edge>'


def make_gexf(edges, graph='defaultedgetype="directed"', attributes="", nodes=NODES):
    return (
        f'<?xml version="1.0"?>\n<gexf xmlns="http://gexf.net/1.3" version="1.3">\n'
        f"<graph {graph}>{attributes}\n<nodes>{nodes}</nodes>\n"
        f"<edges>{edges}</edges></graph></gexf>"
    )


def declare_attribute(type_name, domain="node", key="0", content=""):
    attribute = f'<attribute id="{key}" title="v" type="{type_name}">{content}</attribute>'
    return f'<attributes class="{domain}">{attribute}</attributes>'


@pytest.mark.parametrize(
    ("type_name", "literal", "expected"),
    [
        ("float", "0x1.8p+1", 3.0),
        ("double", " 1.5f\n", 1.5),
        ("double", "-INF", -math.inf),
        ("double", "", None),
        ("int", "+7", 7),
        ("int", "1.5", 1.5),
        ("long", "9007199254740993", 2**53 + 1),
        ("long", "1" * 25, "1" * 25),
        ("boolean", "True", True),
        ("boolean", "0", False),
        ("string", "100", "100"),
        ("string", " <![CDATA[<edge>]]>&amp;&#233;", " <edge>&é"),
        ("vector_float", "0.1, 0.2", [0.1, 0.2]),
        ("python::object", "x", "x"),
    ],
)
def test_graphml_values_take_the_declared_type(write_file, type_name, literal, expected):
    edges = read_edges(write_file(make_graphml(NODES + make_edge(literal), make_key(type_name))))
    assert repr(get_columns(edges.edge_attributes)) == repr({"w": [expected]})
    assert (edges.weights, edges.node_attributes) == (None, None)


def test_graphml_key_without_domain_has_its_default_everywhere(write_file):
    key = '<key id="k" attr.name="weight" attr.type="double"><default>5</default></key>'
    edges = read_edges(
        write_file(make_graphml(NODES + '<edge source="b" target="c"/>' + make_edge(2), key))
    )
    assert get_columns(edges.edge_attributes) == {"weight": [5, 2]}
    assert get_columns(edges.node_attributes) == {"weight": [5, 5, 5]}


def test_graphml_key_without_name_is_named_by_its_id(write_file):
    body = '<node id="a"><data key="k">u</data></node><node id="b"/>'
    edges = read_edges(write_file(make_graphml(body, '<key id="k" for="node"/>')))
    assert (get_columns(edges.node_attributes), edges.directed) == ({"k": ["u", None]}, True)


@pytest.mark.parametrize(
    ("default", "first", "second", "directed", "expected"),
    [
        ("undirected", 'directed="1"', 'directed="1"', True, [AB, BC]),
        ("directed", "", 'directed="false"', True, [AB, BC, CB]),
        ("directed", 'directed="0"', 'directed="false"', False, [AB, BC]),
    ],
)
def test_graphml_edge_overrides_default_direction(
    write_file, default, first, second, directed, expected
):
    body = f'<edge source="a" target="b" {first}/><edge source="b" target="c" {second}/>{NODES}'
    edges = read_edges(write_file(make_graphml(body, default=default)))
    assert (edges.directed, list_pairs(edges)) == (directed, expected)


def test_graphml_nested_graphs_are_flattened(write_file):
    inner = '<graph edgedefault="directed"><node id="x"/><node id="y"/><node id="z"/></graph>'
    body = f'<node id="a"/><node id="g">{inner}<data key="k">1</data></node>'
    edges = read_edges(
        write_file(make_graphml(body + '<edge source="a" target="x"/>', make_key("int", "node")))
    )
    assert edges.ids.to_list() == ["a", "g", "x", "y", "z"]
    assert get_columns(edges.node_attributes) == {
        "w": [None, 1, None, None, None],
        "parent": [None, None, "g", "g", "g"],
    }


def test_graphml_graphs_ports_and_hyperedges_are_read(write_file):
    endpoints = "".join(f'<endpoint node="{node}"/>' for node in "abc")
    second = '</graph><graph id="G"><edge source="p" target="q" sourceport="N"/>'
    edges = read_edges(
        write_file(make_graphml(f"{NODES}<hyperedge>{endpoints}</hyperedge>{second}"))
    )
    assert list_pairs(edges) == [AB, ("a", "c"), BC, ("p", "q")]
    assert get_columns(edges.edge_attributes) == {
        "hyperedge": [1, 1, 1, None],
        "sourceport": [None, None, None, "N"],
        "graph": ["1", "1", "1", "G"],
    }


def test_yed_labels_and_geometry_become_attributes(write_file):
    graphics = (
        '<y:ShapeNode><y:Geometry x="1.5" y="2"/><y:Fill color="#FFCC00"/><y:node id="decoy"/>'
        "<y:NodeLabel>Ann<y:LabelModel> </y:LabelModel></y:NodeLabel></y:ShapeNode>"
    )
    key = '<key id="d" for="node" yfiles.type="nodegraphics"/>'
    path = write_file(make_graphml(f'<node id="n0"><data key="d">{graphics}</data></node>', key))
    expected = {"x": [1.5], "y": [2.0], "color": ["#FFCC00"], "label": ["Ann"]}
    assert get_columns(read_edges(path).node_attributes) == expected
    assert "--label label" in read_edges(path).notes[-1]
    assert read_edges(path, label="label").ids.to_list() == ["Ann"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "shift_jis"])
def test_xml_encoding_comes_from_the_document(write_file, encoding):
    declared = encoding.removesuffix("-sig")
    text = make_graphml('<node id="猫"/>').replace("?>", f' encoding="{declared}"?>')
    assert read_edges(write_file(text.encode(encoding))).ids.to_list() == ["猫"]


@pytest.mark.parametrize(
    "namespace", ["", ' xmlns="http://www.gexf.net/1.3"', ' xmlns="http://www.gexf.net/1.1draft"']
)
def test_gexf_namespace_is_ignored_and_weight_defaults_to_one(write_file, namespace):
    text = make_gexf(
        '<edge id="0" source="a" target="b" weight="2"/><edge id="0" source="b" target="c"/>'
    )
    edges = read_edges(write_file(text.replace(' xmlns="http://gexf.net/1.3"', namespace)))
    assert (list_pairs(edges), get_columns(edges.edge_attributes)) == ([AB, BC], {"weight": [2, 1]})


@pytest.mark.parametrize(
    ("graph", "first", "second", "directed", "expected"),
    [
        ('defaultedgetype="mixed"', 'type="directed"', 'type="undirected"', True, [AB, BC, CB]),
        ('defaultedgetype="undirected"', 'type="mutual"', "", False, [AB, BC]),
        ('defaultedgetype="directed"', "", 'type="mutual"', True, [AB, BC, CB]),
        ("", "", "", False, [AB, BC]),
    ],
)
def test_gexf_edge_types(write_file, graph, first, second, directed, expected):
    body = f'<edge source="a" target="b" {first}/><edge source="b" target="c" {second}/>'
    edges = read_edges(write_file(make_gexf(body, graph)))
    assert (edges.directed, list_pairs(edges)) == (directed, expected)


@pytest.mark.parametrize(
    ("type_name", "literal", "expected"),
    [
        ("listfloat", "[1.0, 2.0]", [1.0, 2.0]),
        ("liststring", "a|b, c", ["a", "b, c"]),
        ("liststring", "[a, 'b, c']", ["a", "b, c"]),
        ("listboolean", "[]", []),
        ("bigdecimal", "1.25", 1.25),
        ("anyURI", "urn:x", "urn:x"),
    ],
)
def test_gexf_values_and_defaults_take_the_declared_type(write_file, type_name, literal, expected):
    values = f'<attvalues><attvalue for="0" value="{literal}"/></attvalues>'
    nodes = f'<node id="a">{values}</node><node id="b"/>'
    for default, second in (("", None), (f"<default>{literal}</default>", expected)):
        text = make_gexf("", attributes=declare_attribute(type_name, content=default), nodes=nodes)
        assert get_columns(read_edges(write_file(text)).node_attributes) == {
            "v": [expected, second]
        }


@pytest.mark.parametrize(
    ("attributes", "content", "expected"),
    [
        ('start="2020-01-01T00:00:00"', "", {"start": ["2020-01-01T00:00:00"]}),
        ('start="1" endopen="4"', "", {"start": [1], "end": [4]}),
        ("", '<spells><spell start="1"/></spells>', {"start": [1]}),
        (
            "",
            '<spells><spell end="2"/><spell start="3"/></spells>',
            {"start": [[None, 3]], "end": [[2, None]]},
        ),
        ('timestamps="&lt;[1.5, 2]&gt;"', "", {"timestamp": [[1.5, 2]]}),
        ('intervals="&lt;[1, 2]; [4, 5]&gt;"', "", {"start": [[1, 4]], "end": [[2, 5]]}),
        (
            "",
            '<attvalues><attvalue for="weight" value="1" start="1" end="2"/>'
            '<attvalue for="weight" value="7" start="2" end="3"/></attvalues>',
            {"weight": [1, 7], "start": [1, 2], "end": [2, 3]},
        ),
        (
            "",
            '<attvalues><attvalue for="p" value="x" start="1"/>'
            '<attvalue for="p" value="y" start="2"/></attvalues>',
            {"p": [["x", "y"]], "p.start": [[1, 2]]},
        ),
    ],
)
def test_gexf_dynamic_values_are_kept(write_file, attributes, content, expected):
    edge = f'<edge source="a" target="b" {attributes}>{content}</edge>'
    text = make_gexf(edge, attributes=declare_attribute("double", "edge", "weight"))
    assert get_columns(read_edges(write_file(text)).edge_attributes) == expected


def test_gexf_timed_weights_are_found_by_title(write_file):
    values = '<attvalue for="0" value="1" end="2"/><attvalue for="0" value="7" start="2"/>'
    attributes = declare_attribute("float", "edge").replace('"v"', '"Weight"')
    text = make_gexf(f'<edge source="a" target="b">{values}</edge>', attributes=attributes)
    expected = {"weight": [1, 7], "start": [None, 2], "end": [2, None]}
    assert get_columns(read_edges(write_file(text)).edge_attributes) == expected


def test_gexf_hierarchy_and_viz_become_attributes(write_file):
    viz = '<viz:position x="1" y="2"/><viz:size value="3"/><viz:color r="255" g="0" b="16"/>'
    nodes = (
        f'<node id="a" label="A">{viz}<nodes><node id="b"/></nodes></node><node id="c" pid="b"/>'
    )
    assert get_columns(read_edges(write_file(make_gexf("", nodes=nodes))).node_attributes) == {
        "label": ["A", None, None],
        "x": [1, None, None],
        "y": [2, None, None],
        "size": [3, None, None],
        "color": ["#ff0010", None, None],
        "parent": [None, "a", "b"],
    }


def test_gml_on_one_line_keeps_parallel_edges(write_file):
    edge = "edge [ source 1 target 0 ]"
    edges = read_edges(
        write_file(f'Creator "me" graph [ node [ id 0 ] node [ id 1 ] {edge} {edge} ]')
    )
    assert (list_pairs(edges), edges.directed) == ([(1, 0), (1, 0)], False)


def test_gml_values_nested_lists_and_comments(write_file):
    text = """# graph [ is a comment here
    graph [ node [ id 0 score NaN note "a ] #\n&quot;&#233;" graphics [ x 1e-07 ] tag 1 tag 2 ]
    node[id 1 score -Inf]  # id 2
    node [ score 3 ] ]"""
    columns = get_columns(read_edges(write_file(text)).node_attributes)
    assert repr(columns.pop("score")) == "[nan, -inf, 3.0]"
    assert columns == {
        "note": ['a ] #\n"é', None, None],
        "graphics.x": [1e-7, None, None],
        "tag": [[1, 2], None, None],
    }


@pytest.mark.parametrize(
    ("first", "second", "label", "expected"),
    [
        ('label "p"', 'label "q"', None, ["p", "q"]),
        ('label "p"', 'label "p"', None, [5, 6]),
        ('name "p"', 'name "q"', None, ["p", "q"]),
        ('label "p"', 'label "q"', "id", [5, 6]),
        ('label "p" n 1', 'label "q" n 2', "n", [1, 2]),
    ],
)
def test_gml_ids_are_the_unique_labels(write_file, first, second, label, expected):
    path = write_file(f"graph [ node [ id 5 {first} ] node [ id 6 {second} ] ]")
    assert read_edges(path, label=label).ids.to_list() == expected


@pytest.mark.parametrize(
    ("nodes", "source", "target", "expected"),
    [
        ([{"id": "a"}, {"id": "b"}], "b", "a", ("b", "a")),
        ([{"name": "Ann"}, {"name": "Bo"}], "Ann", "Bo", ("Ann", "Bo")),
        ([{"name": "Ann"}, {"name": "Bo"}], 1, 0, ("Bo", "Ann")),
        ([{"name": "Ann"}, {"name": "Ann"}], 1, 0, (1, 0)),
        ([{"id": "a"}, {"id": "b"}], 0, 1, ("a", "b")),
        ([{"id": 1}, {"id": 0}], 0, 1, (0, 1)),
        ([{"id": "1"}, {"id": "0"}], 0, 1, (0, 1)),
        ([{"id": "a"}, {"id": "b"}], {"id": "a", "x": 3}, {"id": "b"}, ("a", "b")),
        ([{"id": [0, 1]}, {"id": [1, 1]}], [0, 1], [1, 1], ("[0, 1]", "[1, 1]")),
        ([2**63, 2**63 + 1], 2**63, 2**63 + 1, (str(2**63), str(2**63 + 1))),
    ],
)
def test_node_link_endpoints_by_id_name_or_index(write_file, nodes, source, target, expected):
    links = [{"source": source, "target": target, "value": 3}]
    edges = read_edges(write_file(json.dumps({"nodes": nodes, "links": links})))
    assert (list_pairs(edges), edges.directed) == ([expected], None)
    assert get_columns(edges.edge_attributes) == {"value": [3]}


def test_node_link_mixed_values_get_a_common_type(write_file):
    nodes = [{"id": 0, "n": 1, "m": 1, "o": {"a": 1}, "big": 2**70}, {"id": 1, "n": 0.5, "m": "x"}]
    edges = read_edges(write_file(json.dumps({"nodes": nodes, "edges": []})))
    expected = {"n": [1, 0.5], "m": ["1", "x"], "o": ['{"a": 1}', None], "big": [str(2**70), None]}
    assert get_columns(edges.node_attributes) == expected


def write_node_link(network, path):
    path.write_text(json.dumps(nx.node_link_data(network)))


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml, write_node_link])
@pytest.mark.parametrize("graph_type", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
def test_files_from_networkx_are_read_with_their_attributes(tmp_path, write, graph_type):
    network = graph_type()
    network.add_nodes_from([("a", {"age": 3}), ("b é", {"city": "<Oslo>"}), "z"])
    network.add_edges_from([("a", "b é", {"weight": 2}), ("b é", "z", {"weight": 0.5})])
    write(network, path := tmp_path / "graph")
    edges = read_edges(path)
    assert (list_pairs(edges), edges.directed) == (list(network.edges()), network.is_directed())
    assert get_columns(edges.node_attributes) == {
        "age": [3, None, None],
        "city": [None, "<Oslo>", None],
    }
    assert get_columns(edges.edge_attributes)["weight"] == [2, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE g [<!ENTITY e "x">]><graphml/>', "line 1: XML entities are not expanded"),
        ('<!DOCTYPE g SYSTEM "absent.dtd"><graphml>&e;</graphml>', "entities are not expanded"),
        ('<!DOCTYPE g [<!ATTLIST node id CDATA "x">]><graphml/>', "default for 'id'"),
        ('<?xml version="1.0" encoding="hex"?><graphml/>', "unknown encoding"),
        (make_graphml("<x>" * 5000), "line 5: the nesting depth exceeds the limit of 256"),
        (make_graphml("<node/>"), "line 5: <node> lacks the attribute 'id'"),
        (make_graphml(NODES)[:-9], "not a valid GraphML file.*line 6"),
        (make_graphml(make_edge("1,5"), make_key("double")), "line 5: attribute 'w'.*not a comma"),
        (make_graphml(make_edge("maybe"), make_key("boolean")), "expected true or false"),
        (make_graphml("<hyperedge/>"), "a hyperedge must have 2 to"),
        (make_graphml("<locator/>"), "not opened"),
        (make_gexf('<edge source="a" target="b" type="up"/>'), "line 5: the edge type must be"),
        (make_gexf('<edge source="a" target="b" weight="x"/>'), "line 5: attribute 'weight'"),
        ("graph [ " + "a [ " * 5000, "nesting depth"),
        ("graph [\nnode [ id 1 ]", "line 2: not a valid GML file: a list is not closed"),
        ("graph [ node [ id 1 ]\nedge [ source 1 target 2 ] ]", "line 2: no node has the id '2'"),
        ("graph [ node [ id 1 ] node [ id 1 ] ]", "is repeated"),
        ("graph [ ] graph [ ]", "a second graph"),
        (
            '{"nodes": [{"id": 1, "x": ' + "[" * 300 + "]" * 300 + '}], "links": []}',
            "nesting depth",
        ),
        ('{"nodes": ' + "[" * 200_000, "nesting depth|not a valid"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": "b"}]}', "refers to 'b'"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": "a"}]}', "link 1 has no 'target'"),
        ('{"nodes": [{"id": "a"}, {"id": "a"}], "links": []}', "ids must differ"),
        (r'{"nodes": [{"id": "\ud800"}], "links": []}', "not a valid node-link"),
        (r'{"nodes": [{"id": 1, "\ud800": 1}], "links": []}', "not a valid node-link"),
        (r'{"nodes": [{"id": 1, "a": "\ud800"}], "links": []}', "not a valid node-link"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_invalid_markup_raises_input_error(write_file, text, message):
    with pytest.raises(InputError, match=f"edges.txt.*({message})"):
        read_edges(write_file(text))


def test_osmnx_graphml_with_gml_extension(real_data):
    edges = read_edges(real_data / "exports/maisons_laffitte.gml.gz")
    assert (len(edges.ids), len(edges.sources), len(set(list_pairs(edges)))) == (974, 2256, 2240)
    assert edges.edge_attributes.frame["length"].dtype == pl.String
