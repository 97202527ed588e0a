"""Deciding from all edges what a sample cannot: whether they are two-mode, or undirected."""

from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.edges import Edges, Modes
from linkmine.data.notes import MirroredEdgesNote
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import match_endpoints, parse_name
from linkmine.runtime.arrays import BoolArray, IndexArray, UInt64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

KONECT_MODES, KONECT_PREFIXES = ("left", "right"), ("L", "R")
_MIN_TWO_MODE_EDGES, _MIN_ORDERED_PAIRS = 20, 100
_MIN_PATH_RATIO = 0.75  # exports of undirected graphs are near 1, and dependency graphs under 0.5
_PREFIX_LENGTHS = (1 << 10, 1 << 16, 1 << 20, None)  # most graphs are decided by the first


def apply_modes(edges: Edges, names: tuple[str, str] | None, bipartite: bool | None) -> Edges:
    """Mark the two modes if ``bipartite`` or if the edges show them. ``names`` are the columns'."""
    if bipartite is False:
        return replace(edges, modes=None)
    if edges.modes is not None or (declared := _find_declared_modes(edges)) is not None:
        return replace(edges, modes=edges.modes or declared)
    first, second = (_name_mode(name) for name in names or ("source", "target"))
    labels = (first, second) if first != second else ("source", "target")
    if bipartite:
        return _separate_modes(edges, labels)
    if names is None or len(edges.sources) < _MIN_TWO_MODE_EDGES:
        return edges
    if (is_target := _find_disjoint_targets(edges)) is None:
        return edges
    # A star or a matching is disjoint without being about two types of node.
    target_count = int(is_target.sum())
    sizes = target_count, len(edges.ids) - target_count
    if min(sizes) < 2 or max(sizes) >= len(edges.sources):
        return edges
    edges.notes.append("No source is also a target, so the graph is two-mode.")
    return replace(edges, modes=Modes(labels, is_target))


def _name_mode(column: str) -> str:
    return " ".join(parse_name(column).subject) or column


def _find_disjoint_targets(edges: Edges) -> BoolArray | None:
    is_target = np.zeros(len(edges.ids), np.bool_)
    for length in _PREFIX_LENGTHS:
        is_target[edges.targets[:length]] = True
        if is_target[edges.sources[:length]].any():
            return None
    return is_target


def _find_declared_modes(edges: Edges) -> Modes | None:
    """Read back the node attribute ``mode`` that a two-mode graph is written with."""
    nodes = edges.node_attributes
    if nodes is None or "mode" not in nodes.names or not len(edges.sources):
        return None
    column = nodes.frame["mode"]
    if column.dtype != pl.String or column.has_nulls() or column.n_unique() != 2:
        return None
    first, second = column.unique(maintain_order=True)
    is_second = (column == second).to_numpy()
    is_crossing = is_second[edges.sources] != is_second[edges.targets]
    return Modes((first, second), is_second) if is_crossing.all() else None


def find_mode_prefixes(edges: Edges) -> tuple[str, str] | None:
    """Return the prefixes that `prefix_modes` gave the ids of the two modes, if any."""
    if edges.modes is None or edges.ids.dtype != pl.String:
        return None
    names, is_second = edges.modes
    first, second = prefixes = KONECT_PREFIXES if names == KONECT_MODES else _format_prefixes(names)
    starts = edges.ids.str.starts_with
    return prefixes if starts(second).zip_with(pl.Series(is_second), starts(first)).all() else None


def _format_prefixes(names: tuple[str, str]) -> tuple[str, str]:
    return f"{names[0]}:", f"{names[1]}:"


def _separate_modes(edges: Edges, labels: tuple[str, str]) -> Edges:
    """Make sources and targets different nodes. Ids get a prefix only if they would collide."""
    if (is_target := _find_disjoint_targets(edges)) is not None:
        edges.notes.append(f"The graph is two-mode: {labels[0]} and {labels[1]}.")
        return replace(edges, modes=Modes(labels, is_target))
    prefixes = _format_prefixes(labels)
    edges.notes.append(
        f"The graph is two-mode, so ids start with {format_value(prefixes[0])} or "
        f"{format_value(prefixes[1])}. If both columns name the same nodes, "
        f"pass {format_option('bipartite', False)}."
    )
    return prefix_modes(edges, labels, prefixes)


def prefix_modes(edges: Edges, labels: tuple[str, str], prefixes: tuple[str, str]) -> Edges:
    """Give the sources and the targets their own nodes, whose ids start with ``prefixes``."""
    if edges.node_attributes is not None:
        raise InputError(f"{edges.origin} has nodes that are both a source and a target")
    left, sources = np.unique(edges.sources, return_inverse=True)
    right, targets = np.unique(edges.targets, return_inverse=True)
    names = edges.ids.cast(pl.String)
    ids = pl.concat([prefixes[0] + names.gather(left), prefixes[1] + names.gather(right)])
    return replace(
        edges,
        ids=ids,
        sources=sources.astype(np.uint32),
        targets=(targets + len(left)).astype(np.uint32),
        modes=Modes(labels, np.arange(len(ids)) >= len(left)),
    )


def find_undirected_evidence(edges: Edges, names: tuple[str, str]) -> str | None:
    """Return why a table that declares no direction is undirected, or None if it is not."""
    parsed = parse_name(names[0]), parse_name(names[1])
    if match_endpoints(*parsed).is_symmetric:
        if not _has_reciprocal_pairs(edges) or find_mirrored_records(edges) is not None:
            return f"{format_value(names[0])} and {format_value(names[1])} name no direction"
        return None
    is_generic = (parsed[0].words, parsed[1].words) == (("source",), ("target",))
    if is_generic and _has_arbitrary_orientation(edges):
        return "each pair is listed one way only, by an order of the nodes that shows no hierarchy"
    if any(name.mentions(lexicon.SOURCE + lexicon.TARGET) for name in parsed):
        return None
    if edges.ids.dtype != pl.Int64 or edges.modes or len(edges.sources) < _MIN_ORDERED_PAIRS:
        return None
    # An acyclic graph is listed in this order too, but has no loops and few repeats.
    for length in _PREFIX_LENGTHS:
        if np.mean(edges.sources[:length] > edges.targets[:length]) > 0.1:
            return None
    has_loops = (edges.sources == edges.targets).any()
    if not has_loops and edges.edge_attributes is None:
        return None
    pair_count = len(np.unique(_encode_pairs(edges.sources, edges.targets)))
    is_dense = pair_count >= max(2 * len(edges.ids), _MIN_ORDERED_PAIRS)
    is_cyclic = has_loops or pair_count < len(edges.sources) / 2
    if is_dense and is_cyclic and not _has_reciprocal_pairs(edges):
        return "each pair is listed one way only, with the lesser id first"
    return None


def _has_arbitrary_orientation(edges: Edges) -> bool:
    """Return whether edges between names run as an export of an undirected graph lists them.

    Such a listing is acyclic. So are flows and trees, which have no triangles; citations, whose
    ids hold digits; and dependencies, whose hubs have nearly all their edges on one side.
    """
    if edges.ids.dtype != pl.String or len(edges.sources) < _MIN_ORDERED_PAIRS:
        return False
    if edges.ids.head(_MIN_ORDERED_PAIRS).str.contains(r"\d").to_numpy().mean() > 0.2:
        return False
    if any(_has_reciprocal_pairs(edges, length) for length in _PREFIX_LENGTHS[:2]):
        return False
    from scipy.sparse import csgraph, csr_array

    node_count, pairs = len(edges.ids), (edges.sources, edges.targets)
    adjacency = csr_array((np.ones(len(edges.sources), np.bool_), pairs), (node_count, node_count))
    out_degrees, in_degrees = adjacency.sum(axis=1), adjacency.sum(axis=0)
    degrees = (out_degrees + in_degrees).astype(np.float64)
    # In a random order of the nodes, a third of each node's pairs of edges form a path.
    if out_degrees @ in_degrees < _MIN_PATH_RATIO * (degrees @ (degrees - 1)) / 6:
        return False
    if csgraph.connected_components(adjacency, connection="strong")[0] < node_count:
        return False
    rows = adjacency[:: node_count // 200 + 1]
    return bool((rows @ adjacency).multiply(rows).nnz >= 0.1 * max(rows.nnz, _MIN_ORDERED_PAIRS))


def _encode_pairs(first: IndexArray, second: IndexArray) -> UInt64Array:
    return (first.astype(np.int64) << 32 | second).view(np.uint64)


def _has_reciprocal_pairs(edges: Edges, length: int | None = None) -> bool:
    sources, targets = edges.sources[:length], edges.targets[:length]
    forward = pl.Series(_encode_pairs(sources, targets)[sources < targets])
    backward = pl.Series(_encode_pairs(targets, sources)[sources > targets])
    return bool(forward.is_in(backward.implode()).any())


def find_mirrored_records(edges: Edges) -> BoolArray | None:
    """Select one record of each pair, if all edges are listed both ways with equal weights."""
    is_backward = edges.sources > edges.targets
    is_forward = edges.sources < edges.targets
    if not 0 < np.count_nonzero(is_backward) == np.count_nonzero(is_forward):
        return None
    weights = np.zeros(len(is_forward)) if edges.weights is None else edges.weights

    def sort_records(first: IndexArray, second: IndexArray, rows: BoolArray) -> pl.DataFrame:
        pairs = _encode_pairs(first[rows], second[rows])
        return pl.DataFrame({"pair": pairs, "weight": weights[rows]}).sort("pair", "weight")

    forward = sort_records(edges.sources, edges.targets, is_forward)
    backward = sort_records(edges.targets, edges.sources, is_backward)
    return is_backward if forward.equals(backward) else None


def drop_mirrored_records(edges: Edges) -> Edges:
    """Keep one record of each edge in a symmetric listing, whose weights would be doubled."""
    if (is_mirrored := find_mirrored_records(edges)) is None:
        return edges
    edges.notes.append(
        MirroredEdgesNote("Every edge is listed in both directions, and counts once.")
    )
    return edges.take_records(np.flatnonzero(~is_mirrored))
