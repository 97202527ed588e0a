"""Reading a table's rows as edges."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges, find_invalid_weight
from linkmine.data.ids.encoder import IdEncoder, encode_ids
from linkmine.data.ids.mapping import find_codes, ids_from_objects, ids_from_text
from linkmine.data.ids.unicode_normalization import describe_similar_ids
from linkmine.data.interop import edges_from_matrix
from linkmine.data.notes import NullEndpointNote
from linkmine.data.shapes import check_scalars
from linkmine.io.graphs.measures import clip_signed_weights, is_signed_name, name_measures
from linkmine.io.schema import lexicon
from linkmine.io.schema.graph_readings import lists_isolated_nodes
from linkmine.io.schema.names import mentions
from linkmine.io.schema.schema import Schema
from linkmine.io.table.frames import build_frame, list_frame_names
from linkmine.io.table.grid import read_grid
from linkmine.io.table.nulls import allows_empty_cells, find_null_ids, retype_ids
from linkmine.io.table.numbers import NumberReader, parse_sample_numbers
from linkmine.io.table.table import Table, is_frame, table_from_frame
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, pluralize
from linkmine.runtime.parallel import read_ahead

_WEIGHT_ADVICE = f". To read the edges without weights, pass {format_option('weight', False)}"
_MAX_SIGNED_SCALE = 10


def read_edge_table(
    table: Table, schema: Schema, *, is_weight_pinned: bool, attributes: bool, threads: int | None
) -> Edges:
    """Read a whole table as edges. Without ``attributes``, only a cost column is kept."""
    endpoints = source, target = schema.indices["source"][0], schema.indices["target"][0]
    weight, cost, direction = map(schema.get_index, ("weight", "cost", "direction"))
    others = [c for c in _list_attribute_columns(table) if c not in (*endpoints, weight, direction)]
    kept = [column for column in others if attributes or column == cost]
    _add_role_note(table, schema, kept)
    is_signed = weight is not None and _is_signed(table, weight)
    nullable = [_is_nullable(table, column, is_last) for is_last, column in enumerate(endpoints)]
    encoder = IdEncoder(2, from_text=table.is_text, threads=threads)
    advice = "" if is_weight_pinned else _WEIGHT_ADVICE
    nulls = [""] * any(nullable)
    numbers = None if weight is None else NumberReader(table, weight, advice, nulls=nulls)
    weights, undirected, parts, allocator = [np.empty(0)], [], [], get_allocator()
    for batch in read_ahead(table.batches, threads=threads):
        roles = zip(endpoints, nullable, strict=True)
        encoder.add(*(table.read_ids(batch, c, nullable=n) for c, n in roles))
        if numbers is not None:
            batch_weights = numbers.read(batch)
            if any(nullable):  # a row without an edge needs no weight
                has_source, has_target = (batch.get_series(c).is_not_null() for c in endpoints)
                has_edge = has_source & has_target
                batch_weights = np.where(has_edge.to_numpy(), batch_weights, 0)
            if bad := find_invalid_weight(np.abs(batch_weights) if is_signed else batch_weights):
                raise table.make_error(batch, bad[0], bad[1] + advice)
            weights.append(allocator.spill(batch_weights))
        if direction is not None:
            types = batch.get_series(direction).cast(pl.String).str.to_lowercase()
            undirected.append(types.eq_missing("undirected").to_numpy())
        if kept:
            parts.append([batch.columns[column] for column in kept])
    if numbers is not None:
        numbers.finish()
    ids, (sources, targets) = encoder.finish()
    all_weights = None if numbers is None else allocator.concatenate(weights)
    del weights
    edges = Edges(table.origin, ids, sources, targets, all_weights, notes=table.notes)
    if parts:
        # The table's closures hold its source, which unparsed attributes do not need.
        header = replace(table, batches=iter(()), load_sample=None, read_lists=None)
        load = partial(build_frame, header, kept, parts)
        unparsed = AttributeTable(list_frame_names(table, kept), load)
        edges = replace(edges, edge_attributes=unparsed)
    is_named = table.has_header and not table.is_positional
    weight_name, cost_name = (
        table.columns[c] if is_named and c is not None else None for c in (weight, cost)
    )
    edges = name_measures(edges, weight_name, cost_name, is_weight_pinned)
    if is_signed:
        edges = clip_signed_weights(edges)
    if table.is_text and ids.dtype == pl.String:
        edges = _match_float_endings(edges)
    edges = _move_node_attributes(edges, table.columns[source], table.columns[target])
    edges, has_edge = _drop_null_endpoints(edges, table, source)
    table.notes += describe_similar_ids(edges.ids)
    if not undirected:
        return edges
    is_undirected = np.concatenate(undirected)
    if not len(edges.sources):  # the rows of isolated nodes declare the direction
        return replace(edges, directed=not is_undirected.all())
    return edges.with_directions(is_undirected[has_edge])


def _list_attribute_columns(table: Table) -> list[int]:
    """Leave out margins, an unnamed index, and the ``~`` and ``;`` that frame a TNTP row."""
    if not table.has_header:
        return table.list_nonempty_columns()
    filled = table.list_nonempty_columns() if "" in table.columns[1:] else []
    return [
        c
        for c, name in enumerate(table.columns)
        if name.strip("~; ") or (c and not name and c in filled)
    ]


def _add_role_note(table: Table, schema: Schema, kept: list[int]) -> None:
    titles = {
        role: table.format_column(indices[0]) for role, indices in schema.indices.items() if indices
    }
    sentence = f"Edges run from {titles['source']} to {titles['target']}"
    if "weight" in titles:
        sentence += f", weighted by {titles['weight']}"
    if kept:
        shown = ", ".join(map(table.format_column, kept[:8])) + ", ..." * (len(kept) > 8)
        sentence += f"; attributes: {shown}"
    used = [*kept, *(column for indices in schema.indices.values() for column in indices)]
    table.notes.append(sentence + table.describe_unused(used))


def _is_nullable(table: Table, column: int, is_target: int) -> bool:
    """Return whether an empty endpoint means no edge, as at the root of a hierarchy."""
    return (
        (bool(is_target) and lists_isolated_nodes(table))
        or mentions(table.columns[column], lexicon.PARENT)
        or allows_empty_cells(table, column)
    )


def _is_signed(table: Table, column: int) -> bool:
    """Return whether negative weights are ratings of distrust, rather than errors."""
    if table.has_header:
        return is_signed_name(table.columns[column])
    cells = [str(row[column]) for row in table.sample_rows() if column < len(row)]
    if sum(cell.startswith("-") for cell in cells) < 2:
        return False
    numbers = parse_sample_numbers(cells, cells[:1])
    return bool(((numbers % 1 == 0) & (np.abs(numbers) <= _MAX_SIGNED_SCALE)).all())


def _match_float_endings(edges: Edges) -> Edges:
    """Match ``7.0`` to ``7`` if one whole column is written so, as pandas does after a gap."""
    if len(edges.sources) < 3 or not any(name.endswith(".0") for name in edges.ids[:8]):
        return edges
    dotted, is_filled = edges.ids.str.ends_with(".0").to_numpy(), (edges.ids != "").to_numpy()
    stripped = edges.ids.str.strip_suffix(".0")
    fractions = {dotted[codes[is_filled[codes]]].mean() for codes in (edges.sources, edges.targets)}
    if ids_from_text(stripped.filter(is_filled)).dtype != pl.Int64 or fractions != {0, 1}:
        return edges
    ids, (codes,) = encode_ids(ids_from_text(stripped))
    edges.notes.append("One column writes its ids as 7.0 and the other as 7; these were matched.")
    return edges.recode(ids, codes)


def _move_node_attributes(edges: Edges, source: str, target: str) -> Edges:
    """Turn column pairs such as ``source.city`` and ``target.city`` into node attributes."""
    if (table := edges.edge_attributes) is None:
        return edges
    prefix = f"{source}."
    stems = (name.removeprefix(prefix) for name in table.names if name.startswith(prefix))
    if not (shared := [stem for stem in stems if f"{target}.{stem}" in table.names]):
        return edges
    sides = {source: edges.sources, target: edges.targets}
    frames = (
        pl.DataFrame({" code": codes, **{stem: table.frame[f"{side}.{stem}"] for stem in shared}})
        for side, codes in sides.items()
    )
    rows = pl.concat(frames, how="vertical_relaxed")
    nodes = rows.group_by(" code").first(ignore_nulls=True).sort(" code").drop(" code")
    moved = {f"{side}.{stem}" for side in sides for stem in shared}
    rest = [column for column in table.frame if column.name not in moved]
    return replace(
        edges,
        node_attributes=AttributeTable.from_frame(nodes),
        edge_attributes=AttributeTable.from_frame(pl.DataFrame(rest)) if rest else None,
    )


def _drop_null_endpoints(edges: Edges, table: Table, column: int) -> tuple[Edges, Any]:
    """Drop the records with a null endpoint, but not their other node. Also index those kept."""
    if (is_null := find_null_ids(table, edges.ids, edges.sources, edges.targets)) is None:
        return edges, slice(None)
    kept = np.flatnonzero(~(is_null[edges.sources] | is_null[edges.targets]))
    dropped = pluralize(len(edges.sources) - len(kept), "row")
    table.notes.append(NullEndpointNote(f"{dropped} with a missing endpoint gave no edge."))
    ids, codes = retype_ids(table, column, edges.ids, is_null)
    edges, nodes = edges.take_records(kept), edges.node_attributes
    order = np.flatnonzero(~is_null)[np.argsort(codes[~is_null])]
    nodes = nodes and nodes.take_rows(order)
    return replace(edges.recode(ids, codes), node_attributes=nodes), kept


def read_matrix_table(table: Table) -> Edges:
    """Read an adjacency matrix. Rows and columns are matched by their labels, if they have any."""
    from scipy.sparse import coo_array

    first, *rest = columns = table.list_present_columns()
    has_labels = table.has_header and str(table.sample[0][first]) in table.columns[first + 1 :]
    grid = read_grid(table, first if has_labels else None, rest if has_labels else columns)
    ids, sources = None, grid.rows
    if table.has_header:
        names = pl.Series([table.columns[c] for c in (rest if has_labels else columns)])
        ids = ids_from_text(names)
        if has_labels:
            sources = find_codes(ids, grid.row_ids, "row")[grid.rows].astype(np.int64)
    size = len(columns) - has_labels
    shape = (size if has_labels else len(grid.row_ids), size)
    matrix = coo_array((grid.values, (sources, grid.columns)), shape)
    is_symmetric = shape[0] == size and (matrix != matrix.T).nnz == 0
    edges = edges_from_matrix(matrix, ids, directed=not is_symmetric, origin=table.origin)
    table.notes.append("The cells are an adjacency matrix, with an edge from a row to a column.")
    return replace(edges, notes=table.notes, directed=False if is_symmetric else None)


def build_edge_table(edges: Any) -> Table:
    """Make a table of a data frame, an array, records, pairs or weighted triples."""
    if is_frame(edges):
        index: Any = getattr(edges, "index", None)
        is_labelled = (
            hasattr(index, "names")
            and list(index[:9]) == list(edges.columns[:9])
            and index.inferred_type == "string"
        )
        return table_from_frame(edges.reset_index(names=" ") if is_labelled else edges)
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable) or hasattr(edges, "tocoo"):
        raise InputError(
            "from_edges takes pairs, triples or a table; "
            "read_graph takes files, and from_scipy matrices"
        )
    if isinstance(edges, np.ndarray) and edges.dtype != object and edges.shape[1:] in ((2,), (3,)):
        names = ["source", "target", "weight"][: edges.shape[1]]
        frame = pl.DataFrame(edges, names, orient="row")
        return table_from_frame(frame, "the edges", is_positional=True)
    rows = list(edges)
    if isinstance(edges, Mapping) and all(
        isinstance(key, tuple) and isinstance(value, Real) for key, value in edges.items()
    ):
        rows = [(*pair, weight) for pair, weight in edges.items()]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return table_from_frame(pl.DataFrame(rows, infer_schema_length=None), "the edges")
    width = len(rows[0]) if rows and isinstance(rows[0], Sized) else 2
    for number, row in enumerate(rows, 1):
        is_sequence = hasattr(row, "__getitem__") and not isinstance(row, str | bytes)
        if not is_sequence or not 2 <= len(row) == width <= 3:
            raise InputError(
                f"edge {number} is {format_value(row)}, but the edges must all be (source, target) "
                "pairs or all be (source, target, weight) triples"
            )
    endpoints = [row[0] for row in rows] + [row[1] for row in rows]
    check_scalars(endpoints, "the source and target of an edge")
    ends = ids_from_objects(endpoints)
    columns = {"source": ends[: len(rows)], "target": ends[len(rows) :]}
    if width == 3:
        columns["weight"] = pl.Series([row[2] for row in rows], strict=False)
    return table_from_frame(pl.DataFrame(columns), "the edges", is_positional=True)
