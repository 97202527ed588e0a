"""Graphs, baskets and interactions as the contents of a saved file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.data.baskets import Baskets
from linkmine.data.duplicates import MERGE_RULES
from linkmine.data.edge_merging import EDGE_MERGE_RULES
from linkmine.data.edges import Modes
from linkmine.data.events import Events
from linkmine.data.graph import Graph
from linkmine.data.graph_metadata import EdgeRecords, GraphMetadata, TableSchema
from linkmine.data.interactions import Interactions
from linkmine.data.notes import MergedEdgesNote
from linkmine.io.lmk.attributes import Arrays, get_array, pack_attributes, unpack_attributes
from linkmine.io.lmk.container import (
    DESERIALIZATION_ERRORS,
    Contents,
    pack_ids,
    read_container,
    unpack_ids,
)
from linkmine.io.lmk.migrations import SavedArrays
from linkmine.io.source import Source
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.symmetrize import is_symmetric

_GRAPH_KEYS = ("offsets", "sources", "weights")
_BASKET_KEYS = ("contents.offsets", "contents.items", "contents.weights")
_BY_USER_KEYS = ("by_user.offsets", "by_user.items", "by_user.values")
_BY_ITEM_KEYS = ("by_item.offsets", "by_item.users", "by_item.values")


def pack_graph(graph: Graph) -> Contents:
    """Serialise a graph, with its ids, attributes, edge records and reading notes."""
    arrays = {"ids": pack_ids(graph.ids), **_pack_matrix(graph.incoming, _GRAPH_KEYS)}
    parameters = {
        "directed": graph.directed,
        "info": _pack_info(graph.info),
        "metadata": _pack_metadata(graph.metadata, arrays),
    }
    return Contents("graph", parameters, arrays)


def unpack_graph(contents: Contents, source: Source) -> Graph:
    """Rebuild a graph, validating every invariant that kernels assume."""
    contents.check_kind("graph", source)
    _, parameters, arrays, _ = contents
    with source.translate_errors("linkmine", *DESERIALIZATION_ERRORS):
        ids = unpack_ids(arrays["ids"])
        incoming = _unpack_matrix(arrays, _GRAPH_KEYS, (len(ids), len(ids)), signed=False)
        if not (parameters["directed"] or is_symmetric(incoming)):
            raise ValueError("the adjacency matrix of an undirected graph is not symmetric")
        info = _unpack_info(parameters["info"], source)
        metadata = _unpack_metadata(parameters["metadata"], arrays, incoming, source)
        # The format stores these fields only in the info, and notes without their types.
        metadata = replace(
            metadata,
            schema=TableSchema.from_dict(info.get("schema")),
            record_count=int(info.get("records", 0)),
            repeat_count=info["repeats_merged"],
        )
        info["notes"] = [
            MergedEdgesNote(note) if note.startswith(MergedEdgesNote.PREFIX) else note
            for note in info["notes"]
        ]
        directed = bool(parameters["directed"])
        return Graph(ids, incoming, directed=directed, info=info, metadata=metadata)


def _pack_metadata(metadata: GraphMetadata, arrays: Arrays) -> dict[str, Any]:
    """Add the metadata's arrays to ``arrays``, and return its parameters."""
    records, modes = metadata.records, metadata.modes
    if records is not None:
        arrays |= {"records.sources": records.sources, "records.targets": records.targets}
        if records.weights is not None:
            arrays["records.weights"] = records.weights
    if modes is not None:
        arrays["modes"] = modes.is_second
    edge_attributes = None if records is None else records.attributes
    return {
        "weight_name": metadata.weight_name,
        "weight_role": metadata.weight_role,
        "cost_name": metadata.cost_name,
        "repeats": metadata.repeats,
        "has_summed_weights": metadata.has_summed_weights,
        "modes": None if modes is None else list(modes.names),
        "node_attributes": pack_attributes(metadata.node_attributes, "node_attributes", arrays),
        "edge_attributes": pack_attributes(edge_attributes, "edge_attributes", arrays),
    }


def _unpack_metadata(
    parameters: Mapping[str, Any], arrays: SavedArrays, incoming: CSRMatrix, source: Source
) -> GraphMetadata:
    records = modes = None
    if "records.sources" in arrays or parameters["edge_attributes"]:
        records = _unpack_records(parameters["edge_attributes"], arrays, incoming, source)
    if parameters["modes"] is not None:
        first, second = map(str, parameters["modes"])
        is_second = get_array(arrays, "modes", np.bool_, incoming.n_rows).view(np.uint8) != 0
        modes = Modes((first, second), is_second)
    metadata = GraphMetadata(
        unpack_attributes(
            parameters["node_attributes"], "node_attributes", arrays, incoming.n_rows, source
        ),
        records,
        weight_name=parameters["weight_name"],
        weight_role=parameters["weight_role"],
        cost_name=parameters["cost_name"],
        modes=modes,
        repeats=parameters["repeats"],
        has_summed_weights=bool(parameters["has_summed_weights"]),
    )
    has_weight_roles = metadata.weight_name is not None or metadata.repeats == "count"
    if not (
        isinstance(metadata.weight_name, str | None)
        and metadata.weight_role in (None, "cost", "strength")
        and metadata.cost_name in (None, *metadata.edge_attribute_names)
        and metadata.repeats in (None, *EDGE_MERGE_RULES)
        and (incoming.weights is not None or not has_weight_roles)
    ):
        raise ValueError("its column roles or its rule for repeats are invalid")
    return metadata


def _unpack_records(
    descriptors: Any, arrays: SavedArrays, incoming: CSRMatrix, source: Source
) -> EdgeRecords:
    record_count = len(arrays["records.sources"])
    sources = get_array(arrays, "records.sources", np.uint32, record_count)
    targets = get_array(arrays, "records.targets", np.uint32, record_count)
    if record_count and max(sources.max(), targets.max()) >= incoming.n_rows:
        raise ValueError("an edge record's endpoint is out of range")
    weights = None
    if incoming.weights is not None:
        weights = get_array(arrays, "records.weights", np.float64, record_count)
        if not 0 <= weights.min(initial=0) <= weights.max(initial=0) < np.inf:
            raise ValueError("an edge record's weight is negative or not finite")
    attributes = unpack_attributes(descriptors, "edge_attributes", arrays, record_count, source)
    return EdgeRecords(sources, targets, weights, attributes)


def pack_baskets(baskets: Baskets) -> Contents:
    """Serialise baskets, with their ids, items and reading notes."""
    arrays = {
        "ids": pack_ids(baskets.ids),
        "items": pack_ids(baskets.items),
        **_pack_matrix(baskets.contents, _BASKET_KEYS),
    }
    fields = {"layout": baskets.layout, "first_values": list(baskets.first_values)}
    return Contents("baskets", {"info": _pack_info(baskets.info) | fields}, arrays)


def unpack_baskets(contents: Contents, source: Source) -> Baskets:
    """Rebuild baskets, validating every invariant that kernels assume."""
    contents.check_kind("baskets", source)
    _, parameters, arrays, _ = contents
    with source.translate_errors("linkmine", *DESERIALIZATION_ERRORS):
        ids, items = unpack_ids(arrays["ids"]), unpack_ids(arrays["items"])
        if not (items[1:] > items[:-1]).all():
            raise ValueError("its items are not in ascending order")
        rows = _unpack_matrix(arrays, _BASKET_KEYS, (len(ids), len(items)), signed=False)
        info = _unpack_info(parameters["info"], source)
        layout = info["layout"] = str(info["layout"])
        info["first_values"] = [str(item) for item in info.get("first_values", [])]
        return Baskets(ids, items, rows.unweighted(), info, layout, tuple(info["first_values"]))


def pack_interactions(data: Interactions) -> Contents:
    """Serialise the events, and the matrix by user and by item so workers can map partitions."""
    events = data.events
    event_arrays = {
        "events.users": events.user_codes,
        "events.items": events.item_codes,
        "events.values": events.values,
        "events.times": events.times,
        "events.types": events.type_codes,
    }
    arrays = {
        "users": pack_ids(data.users),
        "items": pack_ids(data.items),
        **{name: column for name, column in event_arrays.items() if column is not None},
        **_pack_matrix(data.by_user, _BY_USER_KEYS),
        **_pack_matrix(data.by_item(), _BY_ITEM_KEYS),
    }
    parameters = {"explicit": data.explicit, "repeats": data.repeats, "info": _pack_info(data.info)}
    if events.type_codes is not None:
        parameters["event_types"] = list(events.type_names)
    return Contents("interactions", parameters, arrays)


def unpack_interactions(contents: Contents, source: Source) -> Interactions:
    """Rebuild ratings or events, validating every invariant that kernels assume."""
    contents.check_kind("interactions", source)
    _, parameters, arrays, _ = contents
    with source.translate_errors("linkmine", *DESERIALIZATION_ERRORS):
        users, items = unpack_ids(arrays["users"]), unpack_ids(arrays["items"])
        explicit = bool(parameters["explicit"])
        info = _unpack_info(parameters["info"], source)
        by_user = _unpack_matrix(arrays, _BY_USER_KEYS, (len(users), len(items)), signed=explicit)
        by_item = _unpack_matrix(arrays, _BY_ITEM_KEYS, (len(items), len(users)), signed=explicit)
        events = Events(
            source.name,
            users,
            items,
            arrays["events.users"],
            arrays["events.items"],
            arrays.get("events.values"),
            arrays.get("events.times"),
            explicit=explicit,
            columns=dict(info["columns"]),
            type_codes=arrays.get("events.types"),
            type_names=tuple(map(str, parameters.get("event_types", ()))),
        )
        _check_events(events)
        is_consistent = (by_user.weights is None) == (by_item.weights is None) and not (
            explicit and (by_user.weights is None or events.values is None)
        )
        if not (is_consistent and 0 < by_user.n_entries == by_item.n_entries <= len(events)):
            raise ValueError("its pairs do not match its events")
        if parameters["repeats"] not in MERGE_RULES:
            raise ValueError("its rule for repeats is unknown")
        return Interactions(events, by_user, parameters["repeats"], info, by_item=by_item)


def _check_events(events: Events) -> None:
    for codes, ids in (events.user_codes, events.users), (events.item_codes, events.items):
        if codes.dtype != np.uint32 or codes.shape != (len(events),) or codes.max() >= len(ids):
            raise ValueError("an event's user or item code is invalid")
    if (types := events.type_codes) is not None and not (
        types.dtype == np.uint32
        and types.shape == (len(events),)
        and types.max() < len(events.type_names)
    ):
        raise ValueError("an event's type is missing or out of range")
    for numbers in events.values, events.times:
        if numbers is not None and not (
            numbers.dtype == np.float64
            and numbers.shape == (len(events),)
            and np.isfinite([numbers.min(), numbers.max()]).all()
        ):
            raise ValueError("an event's value or time is missing or not finite")


def _pack_matrix(matrix: CSRMatrix, names: tuple[str, str, str]) -> dict[str, NDArray[Any]]:
    arrays = zip(names, (matrix.indptr, matrix.indices, matrix.weights), strict=True)
    return {name: array for name, array in arrays if array is not None}


def _unpack_matrix(
    arrays: SavedArrays, names: tuple[str, str, str], shape: tuple[int, int], *, signed: bool
) -> CSRMatrix:
    indptr, indices, weights = arrays[names[0]], arrays[names[1]], arrays.get(names[2])
    return CSRMatrix.from_untrusted(indptr, indices, weights, shape, signed=signed)


def _pack_info(info: Mapping[str, Any]) -> dict[str, Any]:
    """Omit the origin, which can contain a private directory name."""
    return {key: value for key, value in info.items() if key != "origin"}


def _unpack_info(info: Mapping[str, Any], source: Source) -> dict[str, Any]:
    notes, repeats = [str(note) for note in info["notes"]], int(info["repeats_merged"])
    return {**info, "origin": source.name, "notes": notes, "repeats_merged": repeats}


def load_as_interactions(source: Source) -> Interactions:
    """Open saved interactions, or saved baskets with each basket as a user."""
    contents = read_container(source)
    if contents.kind == "baskets":
        return Interactions.from_baskets(unpack_baskets(contents, source))
    return unpack_interactions(contents, source)
