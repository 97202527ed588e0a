"""Node-link JSON, as networkx and D3 use it.

The writer lists each attribute's key, name and type under ``graph``, because a name may be
reserved, and JSON has no literal for a non-finite number.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges
from linkmine.data.ids.mapping import check_distinct, ids_from_objects, ids_from_text
from linkmine.io.format_text import MAX_NESTING_DEPTH, NESTING_PROBLEM, deduplicate_names, read_text
from linkmine.io.graphs.builder import Records, apply_label, require_cell_memory
from linkmine.io.graphs.serialization import (
    Attribute,
    enclose_values,
    has_parallel_edges,
    list_edge_attributes,
    list_node_attributes,
    transform_matching,
    write_records,
)
from linkmine.io.literals import format_json_value, normalise_type_name, parse_literals
from linkmine.io.source import Source
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_FORMAT_NAME = "node-link JSON"
_RESERVED_KEYS = {"node": ("id",), "edge": ("source", "target", "key")}
_SCALAR_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
_DTYPES = {"boolean": pl.Boolean, "long": pl.Int64, "double": pl.Float64, "string": pl.String}

type _Record = dict[str, Any]


def read_node_link(source: Source, label: str | None) -> Edges:
    """Read nodes and links. A link refers to a node by its id, its name or its index."""
    text = read_text(source)
    # A lone surrogate in an escape raises UnicodeEncodeError, a ValueError, when it is stored.
    with source.translate_errors(_FORMAT_NAME, ValueError):
        try:
            return apply_label(_convert_document(json.loads(text), source.name), label)
        except RecursionError:
            raise InputError(f"{source.name}: {NESTING_PROBLEM}") from None


def _convert_document(document: Any, origin: str) -> Edges:
    if not isinstance(document, dict):
        raise ValueError("expected an object with the keys 'nodes' and 'links' or 'edges'")
    metadata = document["graph"] if isinstance(document.get("graph"), dict) else {}
    if document.keys().isdisjoint(("nodes", "links", "edges")):  # JSON Graph Format
        document = metadata
    links = _get_links(document)
    source_key, target_key = "source", "target"
    if links and "source" not in links[0] and "from" in links[0]:
        source_key, target_key = "from", "to"
    endpoints = [_get_endpoints(links, key) for key in (source_key, target_key)]
    if "nodes" in document:
        nodes = _get_nodes(document["nodes"])
    else:
        mentioned = chain.from_iterable(zip(*endpoints, strict=True))
        nodes = [{"id": node_id} for node_id in dict.fromkeys(mentioned)]
    id_key, ids = _choose_ids(nodes)
    scheme, (sources, targets) = _encode_endpoints(endpoints, ids, nodes)
    notes = [f"Read as {_FORMAT_NAME}."]
    if scheme != "id":
        notes.append(f"Links refer to nodes by {scheme}.")
    directed = document.get("directed")
    if directed not in (None, True, False):
        raise ValueError(f"'directed' must be true or false, not {format_value(directed)}")
    id_column = ids_from_objects(ids)
    if id_column.dtype == pl.String:
        id_column = ids_from_text(id_column)
    edge_keys = [source_key, target_key]
    if document.get("multigraph") and all(isinstance(link.get("key"), int) for link in links):
        edge_keys.append("key")  # networkx's counter of parallel edges
    # Where names serve as ids, they stay available to label=.
    node_keys = ["id"] if id_key == "id" else []
    return Edges(
        origin,
        check_distinct(id_column, origin),
        sources,
        targets,
        directed=None if directed is None else bool(directed),
        notes=notes,
        node_attributes=_build_table(origin, "node", nodes, node_keys, metadata),
        edge_attributes=_build_table(origin, "edge", links, edge_keys, metadata),
    )


def _get_links(document: _Record) -> list[_Record]:
    links = document.get("links", document.get("edges"))
    if not isinstance(links, list):
        raise ValueError("expected an array under the key 'links' or 'edges'")
    if set(map(type, links)) <= {dict}:
        return links
    if not all(isinstance(link, list) and 2 <= len(link) <= 3 for link in links):
        raise ValueError("each link must be an object, or an array of source, target and weight")
    return [dict(zip(("source", "target", "weight"), link, strict=False)) for link in links]


def _get_nodes(nodes: Any) -> list[_Record]:
    if isinstance(nodes, dict) and all(isinstance(node, dict) for node in nodes.values()):
        return [{**node, "id": node_id} for node_id, node in nodes.items()]
    if not isinstance(nodes, list):
        raise ValueError("expected an array under the key 'nodes'")
    return [node if isinstance(node, dict) else {"id": node} for node in nodes]


def _normalise_id(value: Any) -> Any:
    """Make an id hashable: networkx writes a tuple as an array, and D3 a node as an object."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("id", "name", "index") if key in value), None)
    return format_json_value(value) if isinstance(value, list | dict | bool) else value


def _get_endpoints(links: list[_Record], key: str) -> list[Any]:
    values = [link.get(key) for link in links]
    if not set(map(type, values)) <= {int, str}:
        values = list(map(_normalise_id, values))
        if None in values:
            raise ValueError(f"link {values.index(None) + 1:,} has no {format_value(key)}")
    return values


def _get_unique_values(nodes: list[_Record], key: str) -> list[Any] | None:
    values = [_normalise_id(node.get(key)) for node in nodes]
    return values if len(set(values) - {None}) == len(nodes) else None


def _choose_ids(nodes: list[_Record]) -> tuple[str | None, list[Any]]:
    if any("id" in node for node in nodes):
        return "id", [_normalise_id(node.get("id")) for node in nodes]
    for key in ("key", "name", "label"):
        if values := _get_unique_values(nodes, key):
            return key, values
    return None, list(range(len(nodes)))


def _encode_endpoints(
    endpoints: list[list[Any]], ids: list[Any], nodes: list[_Record]
) -> tuple[str, list[IndexArray]]:
    """Use the first scheme that resolves every endpoint, so that schemes are never mixed."""

    def iter_schemes() -> Iterator[tuple[str, Iterable[Any], Iterable[Iterable[Any]]]]:
        yield "id", ids, endpoints
        yield "id", map(str, ids), [map(str, column) for column in endpoints]
        for key in ("name", "label"):
            yield key, _get_unique_values(nodes, key) or (), endpoints
        yield "index", range(len(nodes)), endpoints

    for scheme, keys, columns in iter_schemes():
        get_code = {key: code for code, key in enumerate(keys)}.__getitem__
        with suppress(KeyError):
            return scheme, [np.fromiter(map(get_code, column), np.uint32) for column in columns]
    known = set(ids)
    unknown = next(value for value in chain(*endpoints) if value not in known)
    raise ValueError(
        f"a link refers to {format_value(unknown)}, which is not a node's id, name or index"
    )


def _build_table(
    origin: str, domain: str, records: list[_Record], structural_keys: list[str], metadata: _Record
) -> AttributeTable | None:
    def make_error(index: int, problem: str) -> InputError:
        return InputError(f"{origin}, {domain} {index + 1:,}: {problem}")

    declarations = _get_declarations(metadata.get(f"{domain}_attributes"))
    keys = dict.fromkeys(chain(declarations, chain.from_iterable(records)))
    require_cell_memory(origin, len(records), len(keys))
    table = Records()
    for key in (key for key in keys if key not in structural_keys):
        values = [record.get(key) for record in records]
        name, declared_type = declarations.get(key, (key, None))
        value_types = set(map(type, values)) - {type(None)}
        if not value_types <= _SCALAR_TYPES.keys():
            _check_depth(values)
        type_name = declared_type or _infer_type(values, value_types)
        column = None
        if {_SCALAR_TYPES.get(value_type) for value_type in value_types} == {type_name}:
            column = pl.Series(values, dtype=_DTYPES[type_name], strict=type_name == "string")
        if column is None or column.null_count() > values.count(None):  # beyond 64 bits
            column = parse_literals(list(map(format_json_value, values)), type_name, make_error)
        table.parsed_columns.append(column.alias(name))
    return table.build_table(origin, len(records), make_error)


def _get_declarations(declared: Any) -> dict[str, tuple[str, str]]:
    """Return the name and the type by key. Metadata of any other shape is not ours."""
    declarations = {}
    for key, fields in declared.items() if isinstance(declared, dict) else ():
        match fields:
            case {"name": str(name), "type": str(type_name)}:
                declarations[key] = name, normalise_type_name(type_name)
    return declarations


def _check_depth(values: list[Any]) -> None:
    for _ in range(MAX_NESTING_DEPTH):
        containers = (
            v.values() if isinstance(v, dict) else v for v in values if isinstance(v, list | dict)
        )
        if not (values := list(chain.from_iterable(containers))):
            return
    raise RecursionError


def _infer_type(values: list[Any], value_types: set[type]) -> str:
    """Return the common type. Objects, nested arrays and mixed values become JSON text."""
    prefix = ""
    if value_types == {list}:
        elements = chain.from_iterable(filter(None, values))
        prefix, value_types = "list", set(map(type, elements)) - {type(None)}
    if not value_types <= _SCALAR_TYPES.keys():
        return "string"
    if value_types == {int, float}:
        return f"{prefix}double"
    return prefix + (_SCALAR_TYPES[next(iter(value_types))] if len(value_types) == 1 else "string")


def write_node_link(edges: Edges, file: IO[bytes]) -> None:
    """Write strict JSON with one node or edge on each line, under networkx's keys."""
    is_text = edges.ids.dtype == pl.String
    ids = _quote_strings(edges.ids) if is_text else edges.ids.cast(pl.String)
    node_declarations, node_members = _format_attributes("node", list_node_attributes(edges))
    edge_declarations, edge_members = _format_attributes("edge", list_edge_attributes(edges))
    directed, multigraph = json.dumps(bool(edges.directed)), json.dumps(has_parallel_edges(edges))
    file.write(f'{{"directed": {directed}, "multigraph": {multigraph},\n"nodes": [\n'.encode())
    write_records(file, ['{"id": ', ids, *node_members, "}"], ",\n")
    file.write(b'\n],\n"edges": [\n')
    endpoints = ids.gather(edges.sources), ', "target": ', ids.gather(edges.targets)
    write_records(file, ['{"source": ', *endpoints, *edge_members, "}"], ",\n")
    file.write(f'\n],\n"graph": {_dump_json(node_declarations | edge_declarations)}}}\n'.encode())


_dump_json = partial(json.dumps, ensure_ascii=False)


def _quote_strings(text: pl.Series) -> pl.Series:
    escaped = transform_matching(text, r'[\x00-\x1f"\\]', lambda value: _dump_json(value)[1:-1])
    return enclose_values('"', escaped, '"')


def _format_attributes(domain: str, attributes: list[Attribute]) -> tuple[_Record, list[pl.Series]]:
    """Return the declarations, and a column of object members for each attribute."""
    names = (attribute.name for attribute in attributes)
    keys = deduplicate_names(names, _RESERVED_KEYS[domain], "_")
    declarations, columns = {}, []
    for key, attribute in zip(keys, attributes, strict=True):
        declarations[key] = {"name": attribute.name, "type": attribute.type_name}
        literals = attribute.format_literals()
        if attribute.type_name == "string":
            literals = _quote_strings(literals)
        elif attribute.type_name.endswith("double"):
            literals = literals.str.replace_all("NaN|-?Infinity", '"${0}"')
        columns.append(enclose_values(f", {_dump_json(key)}: ", literals))
    return {f"{domain}_attributes": declarations} if declarations else {}, columns
