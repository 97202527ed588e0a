"""Edges and events from networkx graphs and SciPy matrices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable, build_column
from linkmine.data.edges import Edges, Modes
from linkmine.data.events import Events
from linkmine.data.feedback_type import find_invalid_value, resolve_feedback
from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.mapping import (
    check_distinct,
    generate_ids,
    parse_declared_ids,
    resolve_row_ids,
)
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize

if TYPE_CHECKING:
    import networkx as nx

    from linkmine.data.graph import Graph

# Graph-level attributes that carry roles through networkx. All are text, so that it can write them.
_ROLE_KEYS = ("weight_name", "weight_role", "cost_name")
_MODE_KEYS = ("first_mode", "second_mode")


def edges_from_networkx(
    network: nx.Graph[Any], ids: pl.Series, weight: str | None, origin: str
) -> Edges:
    """List a networkx graph's edges. ``ids`` holds its node ids, in node order."""
    codes = {node: code for code, node in enumerate(network)}
    records = list(iter(network.edges(data=True)))  # a view's len() would be a second traversal
    sources = np.array([codes[source] for source, _, _ in records], np.uint32)
    targets = np.array([codes[target] for _, target, _ in records], np.uint32)
    rows: list[Any] = [attributes for _, _, attributes in records]
    defaults = network.graph.get("edge_default", {})  # as GraphML declares them
    keys = _list_keys(rows, defaults)
    if rows and weight not in (None, "weight", *keys):
        raise InputError(
            f"{origin}: no edge has the attribute {format_value(weight)}. "
            f"The edge attributes are: {format_values(keys) or 'none'}"
        )
    default = defaults.get(weight)
    raw_weights = [row.get(weight, default) for row in rows] if weight in keys else []
    missing_count = sum(value is None for value in raw_weights)
    weights, notes = None, []
    if missing_count < len(raw_weights):
        weights = np.array([1.0 if value is None else _as_float(value) for value in raw_weights])
        notes.append(f"Edges are weighted by {format_value(weight)}.")
        if missing_count:
            notes.append(f"{pluralize(missing_count, 'edge')} without it got weight 1.")
    roles: dict[str, Any] = {key: network.graph.get(key) for key in _ROLE_KEYS}
    roles = {key: value for key, value in roles.items() if isinstance(value, str)}
    if weight != "weight":
        roles |= {"weight_name": None if weight is None else str(weight), "weight_role": None}
    if roles.get("weight_role") not in ("cost", "strength"):
        roles["weight_role"] = None
    node_rows = [attributes for _, attributes in network.nodes(data=True)]
    node_defaults = network.graph.get("node_default", {})
    edges = Edges(
        origin,
        check_distinct(ids, origin),
        sources,
        targets,
        weights,
        network.is_directed(),
        notes,
        _collect_attributes(node_rows, _list_keys(node_rows, node_defaults), node_defaults),
        _collect_attributes(rows, [key for key in keys if key != weight], defaults),
        **roles,
    )
    edges.check_weights(weights)
    return replace(edges, modes=_find_modes(network, node_rows, edges))


def _list_keys(rows: Sequence[Mapping[Any, Any]], defaults: Mapping[Any, Any]) -> list[Any]:
    return list(dict.fromkeys(chain(chain.from_iterable(filter(None, rows)), defaults)))


def _collect_attributes(
    rows: Sequence[Mapping[Any, Any]], keys: Sequence[Any], defaults: Mapping[Any, Any]
) -> AttributeTable | None:
    """Copy the values now, as a networkx graph is mutable, and convert them on first use."""
    columns = {str(key): [row.get(key, defaults.get(key)) for row in rows] for key in keys}
    if not columns:
        return None
    return AttributeTable(
        list(columns), lambda: pl.DataFrame([build_column(*item) for item in columns.items()])
    )


def _find_modes(
    network: nx.Graph[Any], node_rows: Sequence[Mapping[Any, Any]], edges: Edges
) -> Modes | None:
    """Read the modes that `build_networkx_graph` wrote, or networkx's ``bipartite`` attribute."""
    labels: list[Any] = [network.graph.get(key) for key in _MODE_KEYS]
    key, labels = ("bipartite", [0, 1]) if None in labels else ("mode", labels)
    values = (row.get(key) for row in node_rows)
    if not node_rows or not all(np.isscalar(value) and value in labels for value in values):
        return None
    is_second = np.array([row[key] == labels[1] for row in node_rows], np.bool_)
    if (is_second[edges.sources] == is_second[edges.targets]).any():
        return None
    return Modes((str(labels[0]), str(labels[1])), is_second)


def build_networkx_graph(graph: Graph) -> nx.Graph[Any]:
    """Copy a graph's edges, attributes and roles into networkx. Null values are left out."""
    import networkx as nx

    network: nx.Graph[Any] = nx.DiGraph() if graph.directed else nx.Graph()
    metadata, nodes, edges = graph.metadata, graph.node_attributes, graph.to_polars()
    if nodes.width == 1:
        network.add_nodes_from(graph.ids)
    else:
        network.add_nodes_from(zip(graph.ids, _iter_dicts(nodes.get_columns()[1:]), strict=True))
    if metadata.edge_attribute_names:
        source, target, *weight = edges
        dicts = _iter_dicts([*weight, *graph.edge_attributes.get_columns()[2:]])
        network.add_edges_from(zip(source, target, dicts, strict=True))
    else:
        add = network.add_weighted_edges_from if graph.weighted else network.add_edges_from
        add(edges.iter_rows())
    roles = {key: getattr(metadata, key) for key in _ROLE_KEYS}
    network.graph.update({key: value for key, value in roles.items() if value is not None})
    if graph.modes is not None:
        network.graph.update(zip(_MODE_KEYS, graph.modes.names, strict=True))
    return network


def _iter_dicts(columns: Sequence[pl.Series]) -> Iterable[dict[str, Any]]:
    for row in pl.DataFrame(columns).iter_rows(named=True):
        yield {name: value for name, value in row.items() if value is not None}


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return np.nan


def edges_from_matrix(
    matrix: Any, ids: Iterable[object] | None, *, directed: bool, origin: str
) -> Edges:
    """List the non-zero entries of a square matrix as edges from row to column."""
    from scipy.sparse import coo_array, triu

    if hasattr(matrix, "iloc") and matrix.ndim == 2:
        rows, columns = list(matrix.index), list(matrix.columns)
        if rows != columns and set(rows) == set(columns):
            raise InputError(
                f"{origin}: the columns are not in the order of the index: pass frame[frame.index]"
            )
    entries: Any = coo_array(matrix)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        shape = " x ".join(map(str, entries.shape))
        raise InputError(f"{origin}: a graph needs a square matrix, and this one is {shape}")
    if entries.dtype.kind not in "biuf":
        raise InputError(f"{origin}: weights must be real numbers, not {entries.dtype}")
    node_count = entries.shape[0]
    entries.sum_duplicates()
    node_ids = resolve_row_ids(ids, node_count, origin)

    def build_edges(coo: Any) -> Edges:
        is_nonzero = coo.data != 0
        sources, targets = (axis[is_nonzero].astype(np.uint32) for axis in coo.coords)
        weights = coo.data[is_nonzero].astype(np.float64)
        edges = Edges(origin, node_ids, sources, targets, None if (weights == 1).all() else weights)
        edges.check_weights(edges.weights)
        return edges

    edges = build_edges(entries)
    if not directed and (entries != entries.T).nnz == 0:
        return build_edges(triu(entries))  # the two triangles are one set of edges, not repeats
    return edges


def events_from_matrix(
    matrix: Any,
    users: Iterable[object] | None,
    items: Iterable[object] | None,
    explicit: bool | None,
) -> Events:
    """List the stored entries of a matrix with a row for each user and a column for each item."""
    from scipy.sparse import coo_array

    origin = "the matrix"
    entries: Any = coo_array(matrix)
    if entries.ndim != 2 or entries.dtype.kind not in "biuf":
        raise InputError(f"{origin} must have two dimensions and hold real numbers")
    entries.sum_duplicates()
    (user_ids, (user_codes,)), (item_ids, (item_codes,)) = (
        encode_ids(
            generate_ids(size, 0, origin) if ids is None else parse_declared_ids(ids, size, role)
        )
        for ids, size, role in zip((users, items), entries.shape, ("users=", "items="), strict=True)
    )
    values = entries.data.astype(np.float64)
    if (invalid := find_invalid_value(values, explicit)) is not None:
        index, problem = invalid
        raise InputError(f"{origin}[{entries.row[index]}, {entries.col[index]}]: {problem}")
    is_binary = not explicit and (values == 1).all()
    codes = user_codes[entries.row], item_codes[entries.col]
    events = Events(origin, user_ids, item_ids, *codes, None if is_binary else values)
    return resolve_feedback(events.select_and_note(), explicit)
