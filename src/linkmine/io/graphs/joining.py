"""Joining the parts of one graph: several files of edges, and a table of nodes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.columns import concat_relaxed
from linkmine.data.edges import Edges, Modes
from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.mapping import (
    check_distinct,
    decode_ids,
    find_indices,
    ids_from_objects,
    ids_from_text,
)
from linkmine.data.ids.unicode_normalization import normalise_ids
from linkmine.io.graphs.structure import find_mode_prefixes
from linkmine.io.schema.names import parse_name
from linkmine.io.table.frames import build_frame
from linkmine.io.table.table import Table
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import BoolArray, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.parallel import split_by_size


def join_edges(parts: Iterable[Edges], *, threads: int | None) -> Edges:
    """Take the edges of several files as one list."""
    encoder = IdEncoder(2, from_text=True, threads=threads)
    first, weights, attributes, declared = None, [], [], []
    for part in parts:
        first = first or replace(
            part, sources=part.sources[:0].copy(), targets=part.targets[:0].copy()
        )
        if (part.weights is None, part.directed) != (first.weights is None, first.directed):
            raise InputError(f"{part.origin} and {first.origin} differ in weights or direction")
        for start, stop in split_by_size(len(part.sources), 1 << 20):
            endpoints = part.sources[start:stop], part.targets[start:stop]
            encoder.add(*(decode_ids(part.ids, codes) for codes in endpoints))
        weights += [] if part.weights is None else [part.weights]
        attributes.append((part.edge_attributes, len(part.sources)))
        if part.node_attributes or len(part.ids) > _count_endpoints(part):
            declared.append((part.ids, part.node_attributes))
    assert first is not None
    for node_ids, _ in declared:
        encoder.add(node_ids, node_ids)
    ids, (sources, targets) = encoder.finish()
    edge_count = sum(row_count for _, row_count in attributes)
    nodes = _concatenate_attributes([(table, len(node_ids)) for node_ids, table in declared])
    if nodes is not None:  # a node that several files declare has the attributes of the first
        codes = pl.Series(sources[edge_count:]).cast(pl.Int64)
        firsts = codes.arg_unique()
        rows = find_indices(codes.gather(firsts), pl.int_range(len(ids), eager=True))
        nodes = AttributeTable.from_frame(nodes.frame[firsts].select(pl.all().gather(rows)))
    return replace(
        first,
        origin=f"{first.origin} and {pluralize(len(attributes) - 1, 'more file')}",
        ids=ids,
        sources=sources[:edge_count],
        targets=targets[:edge_count],
        weights=get_allocator().concatenate(weights) if weights else None,
        node_attributes=nodes,
        edge_attributes=_concatenate_attributes(attributes),
        modes=None,
    )


def _count_endpoints(edges: Edges) -> int:
    is_endpoint = np.zeros(len(edges.ids), np.bool_)
    for start, stop in split_by_size(len(edges.sources), 1 << 20):
        is_endpoint[edges.sources[start:stop]] = is_endpoint[edges.targets[start:stop]] = True
    return int(np.count_nonzero(is_endpoint))


def _concatenate_attributes(
    parts: list[tuple[AttributeTable | None, int]],
) -> AttributeTable | None:
    """Stack tables of the given row counts. A column that one of them lacks is null there."""
    names = list(dict.fromkeys(name for table, _ in parts if table for name in table.names))

    def load() -> pl.DataFrame:
        frames = (
            table.frame if table else pl.DataFrame({names[0]: pl.repeat(None, size, eager=True)})
            for table, size in parts
        )
        return pl.concat(frames, how="diagonal_relaxed")[names]

    return AttributeTable(names, load) if names else None


def join_nodes(edges: Edges, table: Table) -> Edges:
    """Attach a table of nodes, whose order becomes that of the graph. Other nodes follow."""
    prefixes, mode_ids = find_mode_prefixes(edges), []
    if prefixes is not None and edges.modes is not None:
        mode_ids = [
            edges.ids.filter(edges.modes.is_second == mode).str.strip_prefix(prefix)
            for mode, prefix in enumerate(prefixes)
        ]
    key = _find_key(table, pl.concat([edges.ids, *mode_ids]).unique() if mode_ids else edges.ids)
    columns = [
        c
        for c in range(len(table.columns))
        if c != key and (table.columns[c] or (not table.has_header and table.sample_column(c)))
    ]
    keys, parts = [], []
    for batch in table.batches:
        keys.append(table.read_id_series(batch, key))
        parts.append([batch.columns[column] for column in columns])
    if not keys:
        raise InputError(f"{table.origin} has no rows of data")
    listed = pl.concat(keys)
    if listed.dtype == pl.String:
        listed = normalise_ids(listed)
        listed = ids_from_text(listed) if table.is_text else listed
    check_distinct(listed, f"{table.origin}, {table.format_column(key)}")
    rows = find_indices(listed, edges.ids)
    if not rows.count() and prefixes is not None and edges.modes is not None:
        mode = _find_table_mode(table, key, listed, edges.modes.names, mode_ids)
        edges.notes.append(
            f"The table of nodes describes the mode {format_value(edges.modes.names[mode])}."
        )
        listed = prefixes[mode] + listed.cast(pl.String)
        rows = find_indices(listed, edges.ids)
    if not rows.count():
        raise InputError(
            f"no id in {table.format_column(key)} of {table.origin} is a node of {edges.origin}"
        )
    unlisted = np.flatnonzero(rows.is_null().to_numpy())
    codes = rows.fill_null(0).to_numpy().astype(np.uint32)
    codes[unlisted] = len(listed) + np.arange(len(unlisted))
    ids = concat_relaxed([listed, edges.ids.gather(unlisted)]) if len(unlisted) else listed
    frame = build_frame(table, columns, parts) if columns else pl.DataFrame()
    joined = [column.extend_constant(None, len(unlisted)) for column in frame]
    if edges.node_attributes is not None:
        previous = pl.repeat(None, len(ids), dtype=pl.Int64, eager=True)
        previous.scatter(codes, np.arange(len(codes)))
        joined += [c.gather(previous) for c in edges.node_attributes.frame if c.name not in frame]
    modes = edges.modes
    if modes is not None:
        modes = _extend_modes(modes, codes, len(ids), listed, frame, edges.notes)
    edges.notes.append(
        f"The table of nodes has {pluralize(len(listed), 'row')}, "
        f"with ids in {table.format_column(key)}"
        + f", and lacks {pluralize(len(unlisted), 'node')} of the edges" * bool(len(unlisted))
        + "."
    )
    attributes = AttributeTable.from_frame(pl.DataFrame(joined)) if joined else None
    return replace(edges.recode(ids.alias("id"), codes), node_attributes=attributes, modes=modes)


def _find_table_mode(
    table: Table, key: int, listed: pl.Series, names: tuple[str, str], mode_ids: list[pl.Series]
) -> int:
    """Find the mode that a table of unprefixed ids describes: by its key's name, or by its ids."""
    subject = " ".join(parse_name(table.columns[key]).subject)
    is_named = [name in (subject, table.columns[key]) for name in names]
    is_covered = [not find_indices(listed, ids).has_nulls() for ids in mode_ids]
    is_equal = [is_covered[mode] and len(ids) == len(listed) for mode, ids in enumerate(mode_ids)]
    for matches in is_named, is_equal, is_covered:
        if sum(matches) == 1:
            return matches.index(True)
    raise InputError(
        f"cannot infer which mode the ids in {table.format_column(key)} of {table.origin} belong "
        f"to. Name that column {format_value(names[0])} or {format_value(names[1])}"
    )


def _extend_modes(
    modes: Modes,
    codes: IndexArray,
    node_count: int,
    listed: pl.Series,
    attributes: pl.DataFrame,
    notes: list[str],
) -> Modes:
    """Reorder ``modes`` by ``codes``, and infer the mode of each ``listed`` node without edges."""
    is_second, has_mode = np.zeros((2, node_count), np.bool_)
    is_second[codes], has_mode[codes] = modes.is_second, True
    listed_second, is_known = is_second[: len(listed)], has_mode[: len(listed)]
    if is_known.all():
        return Modes(modes.names, is_second)
    # A constant matches a table of one mode. An id's pattern is such as "a0" for "a17".
    constant = pl.repeat(0, len(listed), eager=True)
    patterns = listed.cast(pl.String).str.replace_all(r"\d+", "0")
    columns = [constant, *(c for c in attributes if not c.dtype.is_nested()), patterns]
    for column in columns:
        if (inferred := _infer_modes(column, listed_second, is_known)) is not None:
            listed_second[:] = inferred
            break
    else:
        notes.append(
            f"The mode of {pluralize(int((~is_known).sum()), 'node')} without edges is unknown, "
            f"and was set to {format_value(modes.names[0])}. To set it, "
            "add a column with each node's type."
        )
    return Modes(modes.names, is_second)


def _infer_modes(column: pl.Series, is_second: BoolArray, is_known: BoolArray) -> BoolArray | None:
    """Return each row's mode if ``column`` has one value for each known mode, and no other."""
    values = column.rank("dense").fill_null(0).to_numpy()
    first, second = (np.unique(values[is_known & (is_second == mode)]) for mode in (False, True))
    is_complete = np.array_equal(np.sort(np.append(first, second)), np.unique(values))
    if max(len(first), len(second)) > 1 or not is_complete:
        return None
    return np.isin(values, second)


def _find_key(table: Table, node_ids: pl.Series) -> int:
    """Find the column of distinct values that names the most nodes."""
    scores = {}
    for column in table.list_nonempty_columns():
        cells = table.sample_column(column)
        ids = ids_from_objects(str(c) if isinstance(c, list | dict) else c for c in cells)
        name = parse_name(table.columns[column])
        is_named = bool(name.words) and set(name.words) <= {"id", "node", "vertex", "key"}
        is_index = table.has_header and not table.columns[column]
        match_count = find_indices(node_ids, ids.unique()).count()
        is_unique = ids.n_unique() == len(ids)
        scores[column] = is_named and match_count > 0, match_count * is_unique, not is_index
    return max(scores, key=scores.__getitem__, default=0)
