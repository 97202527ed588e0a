"""GML: nested lists of keys and values.

GML has no booleans, nulls or arbitrary keys. Where those occur, the writer adds
``node_attribute`` and ``edge_attribute`` lists to the graph, which map a key to a name and a type.
"""

import re
from typing import IO

import polars as pl

from linkmine.data.edges import Edges
from linkmine.data.ids.mapping import ids_from_text
from linkmine.io.format_text import (
    MAX_NESTING_DEPTH,
    NESTING_PROBLEM,
    decode_character_references,
    deduplicate_names,
    encode_character_references,
    read_text,
)
from linkmine.io.graphs.builder import GraphBuilder, Records
from linkmine.io.graphs.serialization import (
    Attribute,
    enclose_values,
    has_parallel_edges,
    list_edge_attributes,
    list_node_attributes,
    transform_matching,
    write_records,
)
from linkmine.io.literals import normalise_type_name
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_SPACE = r"\s*+(?:#.*+\s*+)*+"
# Groups: a key and its value, or else a closing bracket or invalid text.
_TOKEN = re.compile(rf'{_SPACE}(?:([^\W\d][\w.-]*+){_SPACE}("[^"]*+"|\[|[^\s\[\]"]++)|(\]|\S+)|\Z)')
_NEEDS_ESCAPE = r'[^ -~]|["&]'
_NETWORKX_LIST_MARKER = '"_networkx_list_start"'
_TRUE_LITERALS = ("1", "true")
_STRUCTURAL_KEYS = {"node": ("id",), "edge": ("source", "target", "directed")}
_RESERVED_KEYS = {"node": ("id", "label"), "edge": ("id", "source", "target", "directed", "key")}

type _Pairs = list[tuple[str, str]]


def read_gml(source: Source, label: str | None) -> Edges:
    """Read a graph. By default the ids are the labels, or the names, if those are unique."""
    return _GmlReader(source).read_edges(label)


class _GmlReader:
    def __init__(self, source: Source) -> None:
        text = self._text = read_text(source)
        self._builder = GraphBuilder(
            source.name, "GML", lambda offset: f"line {text.count('\n', 0, offset) + 1}"
        )
        self._graph_values: dict[str, str] = {}
        self._edge_directions: dict[int, bool] = {}
        self._declarations: list[tuple[Records, dict[str, str]]] = []

    def read_edges(self, label: str | None) -> Edges:
        builder = self._builder
        self._parse_document()
        self._check_endpoints()
        directed = _is_true(self._graph_values.get("directed", "0"))
        builder.is_undirected = [not directed] * len(builder.sources)
        for index, is_directed in self._edge_directions.items():
            builder.is_undirected[index] = not is_directed
        builder.edges.columns.pop("id", None)
        for records in (builder.nodes, builder.edges):
            _decode_columns(records)
        keys = builder.edges.get_keyed_column("key")
        if _is_true(self._graph_values.get("multigraph", "0")) and keys.type_name == "inferred":
            keys.values.clear()  # networkx's counter of parallel edges
        ids = self._choose_ids() if label is None else None
        self._apply_declarations()
        return builder.build_edges(directed=directed, label=label, ids=ids)

    def _make_syntax_error(self, offset: int, problem: str) -> InputError:
        return self._builder.make_error(offset, f"not a valid GML file: {problem}")

    def _parse_document(self) -> None:
        """Pass each list in the graph to `_add_record`, with nested keys joined by periods."""
        prefixes: list[str] = []  # one for each open list
        pairs: _Pairs = []
        prefix = record_key = ""
        record_offset, in_graph, has_graph = 0, False, False
        for token in _TOKEN.finditer(self._text):
            key, value, other = token.groups()
            if value == "[":
                if len(prefixes) == MAX_NESTING_DEPTH:
                    raise self._builder.make_error(token.end(), NESTING_PROBLEM)
                prefixes.append(prefix)
                if len(prefixes) > 2:
                    prefix = f"{prefix}{key}."
                elif len(prefixes) == 2:
                    pairs, record_key, record_offset = [], key, token.end()
                elif in_graph := key.lower() == "graph":
                    if has_graph:
                        problem = "a second graph starts here; save each to a separate file"
                        raise self._builder.make_error(token.end(), problem)
                    has_graph = True
            elif value:
                if len(prefixes) > 1:
                    pairs.append((prefix + key, value))
                elif prefixes and in_graph:
                    self._graph_values[key] = value
            elif other == "]" and prefixes:
                prefix = prefixes.pop()
                if len(prefixes) == 1 and in_graph:
                    self._add_record(record_key, pairs, record_offset)
            elif other:
                problem = f"expected a key and its value, and found {format_value(other)}"
                raise self._make_syntax_error(token.end(), problem)
        if prefixes or not has_graph:
            problem = "a list is not closed" if prefixes else "there is no graph [ ... ] list"
            raise self._make_syntax_error(len(self._text.rstrip()), problem)

    def _add_record(self, record_key: str, pairs: _Pairs, offset: int) -> None:
        builder, fields = self._builder, dict(pairs)
        if record_key == "edge":
            if "source" not in fields or "target" not in fields:
                raise builder.make_error(offset, "an edge needs a source and a target")
            source, target = _decode_value(fields["source"]), _decode_value(fields["target"])
            records, index = builder.edges, builder.add_edge(source, target, False, offset)
            if "directed" in fields:
                self._edge_directions[index] = _is_true(fields["directed"])
        elif record_key == "node":
            # The specification lets an isolated node omit its id.
            node_id = _decode_value(fields.get("id") or f"node {len(builder.node_codes) + 1}")
            if node_id in builder.node_codes:
                raise builder.make_error(offset, f"the node id {format_value(node_id)} is repeated")
            records, index = builder.nodes, builder.add_node(node_id, offset)
        else:
            if record_key in ("node_attribute", "edge_attribute") and "key" in fields:
                records = builder.nodes if record_key == "node_attribute" else builder.edges
                self._declarations.append((records, fields))
            return
        structural_keys = _STRUCTURAL_KEYS[record_key]
        for key, value in pairs:
            if key not in structural_keys:
                records.get_keyed_column(key).append_value(index, value)

    def _check_endpoints(self) -> None:
        builder = self._builder
        for endpoints in (builder.sources, builder.targets):
            if unknown := set(endpoints).difference(builder.node_codes):
                index = next(i for i, node_id in enumerate(endpoints) if node_id in unknown)
                problem = f"no node has the id {format_value(endpoints[index])}"
                raise builder.make_error(builder.edges.positions[index], problem)

    def _choose_ids(self) -> pl.Series | None:
        nodes = self._builder.nodes
        for key in ("label", "name"):
            values = list(nodes.columns[key].values.values()) if key in nodes.columns else []
            if len({v for v in values if isinstance(v, str)}) == len(nodes.positions) > 0:
                if key == "label":
                    del nodes.columns[key]
                return ids_from_text(pl.Series(values, dtype=pl.String))
        return None

    def _apply_declarations(self) -> None:
        for records, fields in self._declarations:
            key = _decode_value(fields["key"])
            name = _decode_value(fields.get("name", key))
            type_name = normalise_type_name(_decode_value(fields.get("type", "string")))
            records.declare_column(key, name, type_name)
            records.columns[key] = records.columns.pop(key)  # restores the declared order


def _decode_value(token: str) -> str:
    return decode_character_references(token[1:-1]) if token[0] == '"' else token


def _is_true(token: str) -> bool:
    return _decode_value(token).lower() in _TRUE_LITERALS


def _decode_columns(records: Records) -> None:
    """Unquote the strings. A column without any is numeric."""
    for column in records.columns.values():
        column.type_name = "inferred"
        for index, value in column.values.items():
            if isinstance(value, list):
                if value[0] == _NETWORKX_LIST_MARKER:  # precedes the element of a list of one
                    del value[0]
                if any(token[0] == '"' for token in value):
                    column.type_name, value[:] = "string", map(_decode_value, value)
            elif value[0] == '"':
                column.type_name, column.values[index] = "string", _decode_value(value)


def write_gml(edges: Edges, file: IO[bytes]) -> None:
    """Write GML in ASCII, with the ids as labels."""
    node_declarations, node_pairs = _format_attributes("node", list_node_attributes(edges))
    edge_declarations, edge_pairs = _format_attributes("edge", list_edge_attributes(edges))
    multigraph = "  multigraph 1\n" * has_parallel_edges(edges)
    file.write(
        f"graph [\n  directed {int(bool(edges.directed))}\n{multigraph}"
        f"{node_declarations}{edge_declarations}".encode()
    )
    numbers = pl.int_range(len(edges.ids), eager=True).cast(pl.String)
    labels = _quote_strings(edges.ids.cast(pl.String))
    write_records(
        file, ["  node [\n    id ", numbers, "\n    label ", labels, *node_pairs, "\n  ]\n"]
    )
    endpoints = numbers.gather(edges.sources), "\n    target ", numbers.gather(edges.targets)
    write_records(file, ["  edge [\n    source ", *endpoints, *edge_pairs, "\n  ]\n"])
    file.write(b"]\n")


def _escape_string(text: str) -> str:
    return encode_character_references(text, _NEEDS_ESCAPE)


def _quote_strings(text: pl.Series) -> pl.Series:
    return enclose_values('"', transform_matching(text, _NEEDS_ESCAPE, _escape_string), '"')


def _format_attributes(domain: str, attributes: list[Attribute]) -> tuple[str, list[pl.Series]]:
    """Return the declarations, if any are needed, and a column of pairs for each attribute."""
    names = [attribute.name for attribute in attributes]
    valid_names = (re.sub(r"^(?![A-Za-z])", "x", re.sub(r"(?a)\W", "_", name)) for name in names)
    keys = deduplicate_names(valid_names, _RESERVED_KEYS[domain], "_")
    is_inferable = keys == names and all(
        type_name in ("long", "double", "string") and 0 < values.count() == len(values)
        for _, type_name, values in attributes
    )
    declarations, columns = [], []
    for key, attribute in zip(keys, attributes, strict=True):
        fields = f'key "{key}" name "{_escape_string(attribute.name)}" type "{attribute.type_name}"'
        declarations.append(f"  {domain}_attribute [ {fields} ]\n")
        columns.append(enclose_values(f"\n    {key} ", _format_values(attribute)))
    return "" if is_inferable else "".join(declarations), columns


def _format_values(attribute: Attribute) -> pl.Series:
    if attribute.type_name in ("boolean", "long"):
        return attribute.values.cast(pl.Int64).cast(pl.String)
    if attribute.type_name == "double":
        # A real needs a decimal point, and the non-finite values are spelled as networkx does.
        text = attribute.values.cast(pl.String).str.replace(r"^(-?\d+)e", "${1}.0e")
        return text.replace({"inf": "+INF", "-inf": "-INF", "NaN": "NAN"})
    return _quote_strings(attribute.format_literals())
