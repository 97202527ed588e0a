"""GEXF 1.1 to 1.3, with hierarchy, dynamics and the viz module."""

import re
from collections import defaultdict
from functools import partial
from typing import IO, NamedTuple

import polars as pl

from linkmine.data.edges import Edges
from linkmine.io.graphs.builder import GraphBuilder, Records
from linkmine.io.graphs.serialization import (
    Attribute,
    Fragment,
    enclose_values,
    list_edge_attributes,
    list_node_attributes,
    write_records,
)
from linkmine.io.graphs.xml_parser import (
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
from linkmine.runtime.messages import pluralize

_IS_UNDIRECTED = {"directed": False, "undirected": True, "mutual": True, "mixed": True}
_TIME_FIELDS = ("start", "end", "timestamp")
_TIME_ATTRIBUTES = frozenset((*_TIME_FIELDS, "startopen", "endopen", "timestamps", "intervals"))
_EDGE_STRUCTURE = frozenset(("id", "source", "target", "type", "weight"))
_INTERVAL = re.compile(r"[\[(]([^\[\](),]*),([^\[\](),]*)[\])]")
# By element: the XML attributes to keep, with the name and the type of their columns.
_VIZ_COLUMNS = {
    "position": [(axis, axis, "double") for axis in "xyz"],
    "size": [("value", "size", "double")],
    "thickness": [("value", "thickness", "double")],
    "shape": [("value", "shape", "string")],
}

type _Owner = tuple[Records, int, str | None]
"""The records and the index of a node or an edge, and the id if it is a node."""


class _TimedValue(NamedTuple):
    value: str | None = None
    start: str | None = None
    end: str | None = None
    timestamp: str | None = None


def read_gexf(source: Source, label: str | None) -> Edges:
    """Read a graph. An edge gives one record, or one for each of its timed weights."""
    return _GexfReader(source).read_edges(label)


class _GexfReader:
    def __init__(self, source: Source) -> None:
        self._parser = XmlParser(source, "GEXF")
        self._builder = GraphBuilder(source.name, "GEXF")
        self._is_undirected = True
        self._weights = self._builder.edges.get_keyed_column("weight")
        self._weights.type_name = "double"
        # By records and attribute key (None for the element's own lifetime), then by index.
        self._timed: dict[tuple[Records, str | None], dict[int, list[_TimedValue]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._graph_children: Handlers = {
            "attributes": self._start_attributes,
            "nodes": self._start_container,
            "edges": self._start_container,
        }
        self._container_children: Handlers = {"node": self._start_node, "edge": self._start_edge}
        self._element_children: Handlers = {
            **dict.fromkeys(("attvalues", "spells", "slices", "parents"), self._start_wrapper),
            **dict.fromkeys(("nodes", "edges"), self._start_container),
            **dict.fromkeys(("spell", "slice"), self._start_spell),
            **{name: partial(self._start_viz, name) for name in _VIZ_COLUMNS},
            "attvalue": self._start_attvalue,
            "parent": self._start_parent,
            "color": self._start_color,
        }

    def read_edges(self, label: str | None) -> Edges:
        builder = self._builder
        self._parser.parse_document("gexf", {"graph": self._start_graph})
        timed_weights = self._pop_timed_weights()
        for (records, key), timed_values in self._timed.items():
            self._store_timed_values(records, key, timed_values)
        self._split_timed_weights(timed_weights)
        if self._weights.values and self._weights.default is None:
            self._weights.default = "1"
        labels = builder.nodes.get_column("label").values
        if label != "label" and list(labels.values()) == list(builder.node_codes):
            labels.clear()  # exporters repeat the id where a node has no label
        return builder.build_edges(directed=not self._is_undirected, label=label)

    def _parse_edge_type(self, edge_type: str) -> bool:
        return self._parser.parse_choice("the edge type", edge_type, _IS_UNDIRECTED)

    def _start_graph(self, attributes: XmlAttributes, state: None) -> Context:
        self._is_undirected = self._parse_edge_type(attributes.get("defaultedgetype", "undirected"))
        return self._graph_children, None, None

    def _start_attributes(self, attributes: XmlAttributes, state: None) -> Context:
        domains = {"node": self._builder.nodes, "edge": self._builder.edges}
        records = domains.get(attributes["class"].lower())
        return ({"attribute": self._start_attribute}, records, None) if records else SKIP_SUBTREE

    def _start_attribute(self, attributes: XmlAttributes, records: Records) -> Context:
        key = attributes["id"]
        if records is self._builder.edges and key == "weight":  # reserved for the dynamic weight
            column = self._weights
        else:
            type_name = normalise_type_name(attributes.get("type", "string"))
            column = records.declare_column(key, attributes.get("title", key), type_name)
        return {"default": self._parser.start_default}, [column], None

    def _start_container(self, attributes: XmlAttributes, owner: _Owner | None) -> Context:
        return self._container_children, owner and owner[2], None

    def _start_wrapper(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        return self._element_children, owner, None

    def _start_node(self, attributes: XmlAttributes, parent_id: str | None) -> Context:
        nodes, node_id = self._builder.nodes, attributes["id"]
        index = self._builder.add_node(node_id, self._parser.expat.CurrentLineNumber)
        if "label" in attributes:
            nodes.get_column("label").values[index] = attributes["label"]
        if (parent_id := attributes.get("pid", parent_id)) is not None:
            nodes.get_column("parent").values[index] = parent_id
        self._add_lifetime(attributes, nodes, index)
        return self._element_children, (nodes, index, node_id), None

    def _start_edge(self, attributes: XmlAttributes, parent_id: str | None) -> Context:
        builder, is_undirected = self._builder, self._is_undirected
        if "type" in attributes:
            is_undirected = self._parse_edge_type(attributes["type"])
        line = self._parser.expat.CurrentLineNumber
        index = builder.add_edge(attributes["source"], attributes["target"], is_undirected, line)
        if "weight" in attributes:
            self._weights.values[index] = attributes["weight"]
        if not _EDGE_STRUCTURE.issuperset(attributes):
            for name in ("label", "kind"):
                if name in attributes:
                    builder.edges.get_column(name).values[index] = attributes[name]
            self._add_lifetime(attributes, builder.edges, index)
        return self._element_children, (builder.edges, index, None), None

    def _add_lifetime(self, attributes: XmlAttributes, records: Records, index: int) -> None:
        if _TIME_ATTRIBUTES.isdisjoint(attributes):
            return
        spells = self._timed[records, None][index]
        if any(spell := _parse_time(attributes, None)):
            spells.append(spell)
        for start, end in _INTERVAL.findall(attributes.get("intervals", "")):
            spells.append(_TimedValue(start=start.strip(), end=end.strip()))
        for timestamp in re.findall(r"[^<>\[\],]+", attributes.get("timestamps", "")):
            spells.append(_TimedValue(timestamp=timestamp.strip()))

    def _start_spell(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        self._add_lifetime(attributes, owner[0], owner[1])
        return SKIP_SUBTREE

    def _start_attvalue(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        records, index, _ = owner
        key = attributes["for"]
        if len(attributes) == 2 or _TIME_ATTRIBUTES.isdisjoint(attributes):
            records.get_keyed_column(key).values[index] = attributes["value"]
        else:
            self._timed[records, key][index].append(_parse_time(attributes, attributes["value"]))
        return SKIP_SUBTREE

    def _start_parent(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        owner[0].get_column("parent").append_value(owner[1], attributes["for"])
        return SKIP_SUBTREE

    def _start_viz(self, element: str, attributes: XmlAttributes, owner: _Owner) -> Context:
        for field, name, type_name in _VIZ_COLUMNS[element]:
            if field in attributes:
                owner[0].get_column(name, type_name).values[owner[1]] = attributes[field]
        return SKIP_SUBTREE

    def _start_color(self, attributes: XmlAttributes, owner: _Owner) -> Context:
        records, index, _ = owner
        try:
            color = attributes.get("hex") or "#" + "".join(
                f"{round(float(attributes[channel])):02x}" for channel in "rgb"
            )
        except ValueError, OverflowError:
            raise self._parser.make_error("a color's r, g and b must be numbers") from None
        records.get_column("color").values[index] = color
        if alpha := attributes.get("a", attributes.get("alpha")):
            records.get_column("alpha", "double").values[index] = alpha
        return SKIP_SUBTREE

    def _store_timed_values(
        self, records: Records, key: str | None, timed_values: dict[int, list[_TimedValue]]
    ) -> None:
        """Store values and times as parallel columns, of lists if any record has several."""
        prefix = ""
        if key is not None:
            column = records.get_keyed_column(key)
            prefix = f"{column.name}."
            for index, entries in timed_values.items():
                if index in column.values:
                    entries.insert(0, _TimedValue(column.values[index]))
        for field in _TimedValue._fields:
            lists = {
                index: [getattr(entry, field) for entry in entries]
                for index, entries in timed_values.items()
                if entries
            }
            if any(value is not None for values in lists.values() for value in values):
                if field != "value":
                    column = records.get_column(prefix + field, "inferred")
                for index, values in lists.items():
                    column.values[index] = values if len(values) > 1 else values[0]

    def _pop_timed_weights(self) -> dict[int, list[_TimedValue]]:
        """Find the timed weights by Gephi's key ``weight``, or by that title."""
        edges = self._builder.edges
        for records, key in self._timed:
            if records is edges and key is not None:
                column = edges.get_keyed_column(key)
                if column.name.lower() == "weight" and column.type_name in ("long", "double"):
                    if column is not self._weights:
                        self._weights.values |= edges.columns.pop(key).values
                        self._weights.default = column.default
                    return self._timed.pop((edges, key))
        return {}

    def _split_timed_weights(self, timed_weights: dict[int, list[_TimedValue]]) -> None:
        builder = self._builder
        if not timed_weights:
            return
        builder.notes.append(
            f"{pluralize(len(timed_weights), 'edge')} with timed weights gave a record for each "
            "weight."
        )
        prefix = "weight." if (builder.edges, None) in self._timed else ""
        for first, entries in timed_weights.items():
            endpoints = builder.sources[first], builder.targets[first]
            indices = [first, *(builder.copy_edge(first, *endpoints) for _ in entries[1:])]
            for index, (weight, *times) in zip(indices, entries, strict=True):
                self._weights.values[index] = weight
                for field, time in zip(_TIME_FIELDS, times, strict=True):
                    if time is not None:
                        builder.edges.get_column(prefix + field, "inferred").values[index] = time


def _parse_time(attributes: XmlAttributes, value: str | None) -> _TimedValue:
    start = attributes.get("start") or attributes.get("startopen") or None
    end = attributes.get("end") or attributes.get("endopen") or None
    return _TimedValue(value, start, end, attributes.get("timestamp") or None)


def write_gexf(edges: Edges, file: IO[bytes]) -> None:
    """Write GEXF 1.3. A ``label`` column is declared like any other, and is also the label."""
    ids = escape_xml(edges.ids.cast(pl.String))
    node_attributes, edge_attributes = list_node_attributes(edges), list_edge_attributes(edges)
    weights: list[Fragment] = []
    for index, attribute in enumerate(edge_attributes):
        # A missing built-in weight means 1, so a column with nulls has to be declared.
        if attribute[:2] == ("weight", "double") and not attribute.values.has_nulls():
            weights = [enclose_values(' weight="', attribute.format_literals(), '"')]
            del edge_attributes[index]
            break
    node_declarations, node_values = _format_attributes("node", node_attributes)
    edge_declarations, edge_values = _format_attributes("edge", edge_attributes)
    file.write(
        f'{XML_DECLARATION}<gexf xmlns="http://gexf.net/1.3" version="1.3">\n'
        f'  <graph defaultedgetype="{"directed" if edges.directed else "undirected"}">\n'
        f"{node_declarations}{edge_declarations}    <nodes>\n".encode()
    )
    labels = _format_labels(node_attributes) or [enclose_values(' label="', ids, '"')]
    write_records(file, ['      <node id="', ids, '"', *labels, ">", *node_values, "</node>\n"])
    file.write(b"    </nodes>\n    <edges>\n")
    numbers = pl.int_range(len(edges.sources), eager=True).cast(pl.String)
    start_tag = [
        enclose_values('      <edge id="', numbers, '"'),
        enclose_values(' source="', ids.gather(edges.sources), '"'),
        enclose_values(' target="', ids.gather(edges.targets), '"'),
        *weights,
        *_format_labels(edge_attributes),
    ]
    write_records(file, [*start_tag, ">", *edge_values, "</edge>\n"])
    file.write(b"    </edges>\n  </graph>\n</gexf>\n")


def _format_labels(attributes: list[Attribute]) -> list[pl.Series]:
    return [
        enclose_values(' label="', escape_xml(attribute.values), '"')
        for attribute in attributes
        if attribute[:2] == ("label", "string")
    ]


def _format_attributes(domain: str, attributes: list[Attribute]) -> tuple[str, list[Fragment]]:
    """Return the ``<attributes>`` element, and the fragments of each ``<attvalues>`` element."""
    if not attributes:
        return "", []
    declarations, columns = [], []
    for key, attribute in enumerate(attributes):
        title = escape_xml_string(attribute.name)
        type_name = attribute.type_name
        declarations.append(f'      <attribute id="{key}" title="{title}" type="{type_name}"/>\n')
        literals = escape_xml(attribute.format_literals())
        columns.append(enclose_values(f'<attvalue for="{key}" value="', literals, '"/>'))
    element = f'    <attributes class="{domain}">\n{"".join(declarations)}    </attributes>\n'
    return element, ["<attvalues>", *columns, "</attvalues>"]
