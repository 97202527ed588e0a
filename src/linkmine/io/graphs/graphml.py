"""GraphML, with the extensions of yEd, graph-tool and Neo4j."""

from dataclasses import dataclass
from itertools import combinations
from typing import IO, NamedTuple

import polars as pl

from linkmine.data.edges import Edges
from linkmine.io.graphs.builder import GraphBuilder, Records
from linkmine.io.graphs.serialization import (
    Attribute,
    enclose_values,
    list_edge_attributes,
    list_node_attributes,
    write_records,
)
from linkmine.io.graphs.xml_parser import (
    ANY_ELEMENT,
    SKIP_SUBTREE,
    XML_DECLARATION,
    Context,
    Handlers,
    XmlAttributes,
    XmlParser,
    escape_xml,
    escape_xml_string,
)
from linkmine.io.literals import normalise_type_name
from linkmine.io.source import Source
from linkmine.runtime.messages import format_value, format_values, pluralize

MAX_HYPEREDGE_ENDPOINTS = 1000
_IS_UNDIRECTED = {"directed": False, "undirected": True}
_IS_FALSE = {"true": False, "1": False, "false": True, "0": True}

type _Owner = tuple[Records, int]
"""The node or edge that a ``<data>`` element belongs to."""


class _Graph(NamedTuple):
    is_undirected: bool
    parent_id: str | None


@dataclass(slots=True)
class _Data:
    owner: _Owner
    key: str
    has_children: bool = False


def read_graphml(source: Source, label: str | None) -> Edges:
    """Read all graphs of a document as one, including the nested ones."""
    return _GraphmlReader(source).read_edges(label)


class _GraphmlReader:
    def __init__(self, source: Source) -> None:
        self._parser = XmlParser(source, "GraphML")
        self._builder = GraphBuilder(source.name, "GraphML")
        self._open_graphs: list[_Graph] = []
        self._open_node_ids: dict[int, str] = {}
        self._root_graphs: list[tuple[str, int]] = []  # the id and the index of the first edge
        self._node_roots: dict[str, int] = {}  # the number of the root graph that declares each
        self._directed = False
        self._key_names: dict[str, str] = {}
        self._graphics_keys: set[str] = set()
        self._graph_keys: dict[str, None] = {}
        self._endpoints: dict[int, list[str]] = {}  # by the index of a hyperedge's first record
        self._element_children: Handlers = {
            "data": self._start_data,
            "graph": self._start_graph,
            "endpoint": self._start_endpoint,
            "locator": self._reject_locator,
        }
        self._graph_children: Handlers = {
            "node": self._start_node,
            "edge": self._start_edge,
            "hyperedge": self._start_hyperedge,
            "data": self._start_graph_data,
            "locator": self._reject_locator,
        }
        self._data_children: Handlers = {
            **dict.fromkeys(("NodeLabel", "EdgeLabel", "Label.Text"), self._start_label),
            "Geometry": self._start_geometry,
            "Fill": self._start_fill,
            ANY_ELEMENT: self._start_markup,
        }

    def read_edges(self, label: str | None) -> Edges:
        builder = self._builder
        self._parser.parse_document("graphml", {"key": self._start_key, "graph": self._start_graph})
        if len(self._root_graphs) > 1:
            builder.notes.append(
                f"Joined {len(self._root_graphs):,} graphs, which the edge attribute 'graph' names."
            )
            stops = [start for _, start in self._root_graphs[1:]] + [len(builder.sources)]
            for (name, start), stop in zip(self._root_graphs, stops, strict=True):
                builder.edges.get_column("graph").values |= dict.fromkeys(range(start, stop), name)
        if self._endpoints:
            hyperedges = pluralize(len(self._endpoints), "hyperedge")
            builder.notes.append(f"Expanded {hyperedges} to an edge for each pair of endpoints.")
        if names := [self._key_names.get(key, key) for key in self._graph_keys]:
            builder.notes.append(
                f"Attributes of the whole graph are not kept: {format_values(names)}."
            )
        return builder.build_edges(directed=self._directed, label=label)

    def _start_key(self, attributes: XmlAttributes, state: None) -> Context:
        key, domain = attributes["id"], attributes.get("for", "all")
        if "yfiles.type" in attributes:
            self._graphics_keys.add(key)
            return SKIP_SUBTREE
        name = self._key_names[key] = attributes.get("attr.name", key)
        type_name = attributes.get("attr.type", "string")
        if "attr.list" in attributes:
            type_name = f"list{attributes['attr.list']}"
        columns = []
        for records, key_domain in ((self._builder.nodes, "node"), (self._builder.edges, "edge")):
            # Some exporters use a key outside its domain, or one id for two domains.
            if domain in (key_domain, "all") or key not in records.columns:
                column = records.declare_column(key, name, normalise_type_name(type_name))
                column.is_declared = domain == key_domain
                columns += [column] * (domain in (key_domain, "all"))
        return {"default": self._parser.start_default}, columns, None

    def _start_graph(self, attributes: XmlAttributes, owner: _Owner | None) -> Context:
        builder = self._builder
        is_undirected = self._open_graphs[-1].is_undirected if self._open_graphs else True
        if "edgedefault" in attributes:
            default = attributes["edgedefault"]
            is_undirected = self._parser.parse_choice("edgedefault", default, _IS_UNDIRECTED)
        parent_id = None
        if owner is None:
            name = attributes.get("id", str(len(self._root_graphs) + 1))
            self._root_graphs.append((name, len(builder.sources)))
            self._directed = not is_undirected
        elif owner[0] is builder.nodes:
            parent_id = self._open_node_ids[len(self._open_graphs)]
        self._open_graphs.append(_Graph(is_undirected, parent_id))
        return self._graph_children, self._open_graphs[-1], self._end_graph

    def _end_graph(self, graph: _Graph) -> None:
        self._open_graphs.pop()

    def _start_node(self, attributes: XmlAttributes, graph: _Graph) -> Context:
        nodes = self._builder.nodes
        node_id = self._open_node_ids[len(self._open_graphs)] = attributes["id"]
        if self._node_roots.setdefault(node_id, len(self._root_graphs)) != len(self._root_graphs):
            raise self._parser.make_error(
                f"the node id {format_value(node_id)} is in two graphs, and could mean one node or "
                "two. Make the ids unique, as GraphML requires, or save each graph to its own file"
            )
        index = self._builder.add_node(node_id, self._parser.expat.CurrentLineNumber)
        if graph.parent_id is not None:
            nodes.get_column("parent").values[index] = graph.parent_id
        return self._element_children, (nodes, index), None

    def _start_edge(self, attributes: XmlAttributes, graph: _Graph) -> Context:
        builder, is_undirected = self._builder, graph.is_undirected
        if "directed" in attributes:
            is_undirected = self._parser.parse_choice("directed", attributes["directed"], _IS_FALSE)
        line = self._parser.expat.CurrentLineNumber
        index = builder.add_edge(attributes["source"], attributes["target"], is_undirected, line)
        if len(attributes) > 2:
            for name in ("sourceport", "targetport", "label"):
                if name in attributes:
                    builder.edges.get_column(name).values[index] = attributes[name]
        return self._element_children, (builder.edges, index), None

    def _start_hyperedge(self, attributes: XmlAttributes, graph: _Graph) -> Context:
        index = self._builder.add_edge("", "", True, self._parser.expat.CurrentLineNumber)
        self._endpoints[index] = []
        numbers = self._builder.edges.get_column("hyperedge", "long").values
        numbers[index] = str(len(self._endpoints))
        return self._element_children, (self._builder.edges, index), self._end_hyperedge

    def _start_endpoint(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        records, index = owner
        if attributes.get("type", "undir") != "undir":
            raise self._parser.make_error("directed hyperedges are not supported")
        if records is self._builder.edges and index in self._endpoints:
            self._endpoints[index].append(attributes["node"])
        return SKIP_SUBTREE

    def _end_hyperedge(self, owner: _Owner) -> None:
        builder, index = self._builder, owner[1]
        endpoints = self._endpoints[index]
        if not 2 <= len(endpoints) <= MAX_HYPEREDGE_ENDPOINTS:
            raise self._parser.make_error(
                f"a hyperedge must have 2 to {MAX_HYPEREDGE_ENDPOINTS:,} endpoints, "
                f"not {len(endpoints):,}"
            )
        pairs = combinations(endpoints, 2)
        builder.sources[index], builder.targets[index] = next(pairs)
        for source, target in pairs:
            builder.copy_edge(index, source, target)

    def _reject_locator(self, attributes: XmlAttributes, state: object) -> Context:
        raise self._parser.make_error("<locator> refers to another document, which is not opened")

    def _start_graph_data(self, attributes: XmlAttributes, graph: _Graph) -> Context:
        if attributes["key"] not in self._graphics_keys:
            self._graph_keys[attributes["key"]] = None
        return SKIP_SUBTREE

    def _start_data(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        self._parser.start_text()
        return self._data_children, _Data(owner, attributes["key"]), self._end_data

    def _end_data(self, data: _Data) -> None:
        text = self._parser.finish_text()
        if data.key in self._graphics_keys or (data.has_children and not (text := text.strip())):
            return
        records, index = data.owner
        records.get_keyed_column(data.key).values[index] = text

    def _start_markup(self, attributes: XmlAttributes, data: _Data) -> Context:
        data.has_children = True
        return self._data_children, data, None

    def _set_graphics_value(self, data: _Data, name: str, value: str | None) -> None:
        """Keep the first value: a group node repeats its graphics for its collapsed state."""
        records, index = data.owner
        if value:
            type_name = "double" if name in ("x", "y") else "string"
            records.get_column(name, type_name).values.setdefault(index, value)

    def _start_label(self, attributes: XmlAttributes, data: _Data) -> Context:
        data.has_children = True
        self._parser.finish_text()
        self._parser.start_text()
        return {}, data, self._end_label

    def _end_label(self, data: _Data) -> None:
        self._set_graphics_value(data, "label", self._parser.finish_text().strip())

    def _start_geometry(self, attributes: XmlAttributes, data: _Data) -> Context:
        for name in ("x", "y"):
            self._set_graphics_value(data, name, attributes.get(name))
        return self._start_markup(attributes, data)

    def _start_fill(self, attributes: XmlAttributes, data: _Data) -> Context:
        self._set_graphics_value(data, "color", attributes.get("color"))
        return self._start_markup(attributes, data)


def write_graphml(edges: Edges, file: IO[bytes]) -> None:
    """Write GraphML. A list is a JSON array in a string, marked by ``attr.list`` as in Neo4j."""
    ids = escape_xml(edges.ids.cast(pl.String))
    node_keys, node_data = _format_attributes("node", list_node_attributes(edges))
    edge_keys, edge_data = _format_attributes("edge", list_edge_attributes(edges))
    file.write(
        f'{XML_DECLARATION}<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        f"{node_keys}{edge_keys}"
        f'  <graph edgedefault="{"directed" if edges.directed else "undirected"}">\n'.encode()
    )
    write_records(file, ['    <node id="', ids, '">', *node_data, "</node>\n"])
    endpoints = ids.gather(edges.sources), '" target="', ids.gather(edges.targets)
    write_records(file, ['    <edge source="', *endpoints, '">', *edge_data, "</edge>\n"])
    file.write(b"  </graph>\n</graphml>\n")


def _format_attributes(domain: str, attributes: list[Attribute]) -> tuple[str, list[pl.Series]]:
    """Return the ``<key>`` elements, and a column of ``<data>`` elements for each."""
    keys, columns = [], []
    for number, attribute in enumerate(attributes):
        key, name = f"{domain[0]}{number}", escape_xml_string(attribute.name)
        declaration = f'attr.type="{attribute.type_name}"'.replace('"list', '"string" attr.list="')
        keys.append(f'  <key id="{key}" for="{domain}" attr.name="{name}" {declaration}/>\n')
        literals = escape_xml(attribute.format_literals())
        columns.append(enclose_values(f'<data key="{key}">', literals, "</data>"))
    return "".join(keys), columns
