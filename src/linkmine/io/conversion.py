"""Converting data to another format without losing rows or columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from linkmine.data.baskets import Baskets
from linkmine.data.graph import Graph
from linkmine.data.interactions import Interactions
from linkmine.data.notes import LossNote, MirroredEdgesNote, NullEndpointNote
from linkmine.data.vectors import Vectors
from linkmine.io.formats import detect_format
from linkmine.io.graphs.edge_list import EdgeList
from linkmine.io.graphs.reader import separate_nodes
from linkmine.io.inference import open_as
from linkmine.io.schema.schema import AmbiguousSchemaError, Schema
from linkmine.io.schema.vector_readings import names_ids
from linkmine.io.source import PathLike, Source, get_suffix
from linkmine.io.table.formats import TABLE_FORMATS
from linkmine.io.table.frames import read_frame
from linkmine.io.table.loader import apply_row_options, open_table
from linkmine.io.table.nulls import list_null_markers
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Table, make_names_unique
from linkmine.io.writers import SEPARATORS, write_with_header
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_values

_ID_ROLES = ("source", "target", "order", "user", "item", "id", "labels")
_MEASURE_ROLES = ("weight", "cost", "value", "values", "quantity")
_LIST_LAYOUTS = ("lines", "baskets")


class CopyableTable(NamedTuple):
    """A table, and its plausible readings."""

    table: Table
    schemas: Sequence[Schema] = ()


def has_named_header(
    sources: list[Source], format: str | None, options: TableOptions, names: Sequence[str]
) -> bool:
    """Return whether only the column ``names`` show that the first row is a header."""
    return (
        (format or detect_format(sources[0])) in TABLE_FORMATS
        and not open_table(sources[:1], format, options).has_header
        and open_table(sources[:1], format, options, names).has_header
    )


def open_copyable_table(
    sources: list[Source], format: str | None, options: TableOptions, infer: Callable[[], Schema]
) -> CopyableTable | None:
    """Return the input as a table, or None if its cells alone do not say all that it holds."""
    format = format or detect_format(sources[0])
    if format in ("arff", "orange-tab") and len(sources) == 1:
        from linkmine.io.baskets.formats import read_arff_table, read_orange_table

        table = (read_arff_table if format == "arff" else read_orange_table)(sources[0])
        return CopyableTable(apply_row_options(table, options))
    if format not in TABLE_FORMATS:
        return None
    if len(sources) == 2 and separate_nodes(sources, format, options)[1]:
        return None
    try:
        schema = infer()
    except AmbiguousSchemaError as error:  # the roles do not matter to a copy, but a header does
        table = open_table(sources, format, options)
        if table.has_header or all(r.layout in ("edgelist", "long") for r in error.readings):
            return CopyableTable(table, error.readings)
        raise
    if schema.kind != "graph":
        if schema.layout in _LIST_LAYOUTS and format == "text":
            return None
        return CopyableTable(open_as(schema.kind, sources, format, options), [schema])
    if schema.layout == "adjlist" or (
        format == "text" and EdgeList(sources[0], options).has_declarations
    ):
        return None
    table = open_table(sources, format, options)
    return CopyableTable(table, [schema]) if table.has_header else None


def _find_id_columns(table: Table, schemas: Sequence[Schema]) -> set[int]:
    """Return the columns that hold ids in any of ``schemas``, or that are named as ids."""

    def find_columns(roles: Sequence[str]) -> set[int]:
        return {c for schema in schemas for role in roles for c in schema.indices.get(role, ())}

    layouts = {schema.layout for schema in schemas}
    if not layouts.isdisjoint(_LIST_LAYOUTS):
        return set(range(len(table.columns)))
    named = {c for c, name in enumerate(table.columns) if names_ids(name)}
    if table.has_header and (
        not table.columns[0] or ("matrix" in layouts and str(table.sample[0][0]) in table.columns)
    ):
        named.add(0)  # row labels
    return find_columns(_ID_ROLES) | (named - find_columns(_MEASURE_ROLES))


def copy_table(copyable: CopyableTable, path: PathLike, *, allow_loss: bool) -> None:
    """Write all rows and columns. Cells of text stay as typed, unless the format has types."""
    table = copyable.table
    frame = read_frame(
        table,
        infer_types=get_suffix(path) not in SEPARATORS or table.decimal is not None,
        id_columns=_find_id_columns(*copyable),
    )
    if not allow_loss:
        _raise_for_losses(_filter_notes(table.notes, LossNote), path)
    columns = [c for c, name in enumerate(table.columns) if name or frame[:, c].count()]
    frame = frame[:, columns]
    if table.has_header:
        write_with_header(frame, path, [table.columns[c] for c in columns])
    else:
        write_with_header(frame.rename(lambda name: name.replace(" ", "_")), path, [])


def check_lossless(
    content: Graph | Baskets | Interactions | Vectors,
    path: PathLike,
    sources: list[Source],
    format: str | None,
    options: TableOptions,
) -> None:
    """Raise if reading ``sources`` as ``content`` left out rows or columns."""
    if sources[0].name.endswith(".lmk"):
        return
    losses = _filter_notes(content.info["notes"], LossNote)
    if unused := _get_unused_columns(content):
        losses.insert(0, f"It cannot hold the columns {format_values(unused, 20)}.")
    if isinstance(content, Graph):
        losses += _list_edge_losses(content, sources, format, options)
    _raise_for_losses(losses, path)


def _filter_notes(notes: Sequence[str], note_type: type[str]) -> list[str]:
    return [note for note in notes if isinstance(note, note_type)]


def _get_unused_columns(content: Graph | Baskets | Interactions | Vectors) -> Sequence[str | int]:
    if isinstance(content, Graph):
        return content.metadata.schema.unused
    if isinstance(content, Interactions):
        return content.events.schema["unused"] if content.events.schema else ()
    return content.unused_columns


def _raise_for_losses(losses: list[str], path: PathLike) -> None:
    if losses:
        raise InputError(
            f"{path} would lose data. {' '.join(losses)} To accept that, pass --allow-loss"
        )


def _list_edge_losses(
    graph: Graph, sources: list[Source], format: str | None, options: TableOptions
) -> list[str]:
    """Describe the rows that gave no edge record and hold something that ``graph`` lacks."""
    null_notes = _filter_notes(graph.info["notes"], NullEndpointNote)
    mirrored_notes = _filter_notes(graph.info["notes"], MirroredEdgesNote)
    if not null_notes and not mirrored_notes:
        return []
    mirrored_loss = (
        "Each edge is listed in both directions, and only one row's attributes are kept."
    )
    schema = graph.metadata.schema
    if schema.layout != "edgelist":
        return null_notes + [mirrored_loss] * bool(mirrored_notes and graph.edge_attributes.width)
    format = "text" if format == "edgelist" else format
    if len(sources) == 2:
        sources = separate_nodes(sources, format, options)[0]
    tables = [open_as("graph", [s], format or detect_format(s), options) for s in sources]
    rows = pl.concat((_read_edge_cells(t, schema.roles) for t in tables), how="diagonal_relaxed")
    source, target = endpoints = pl.col("source"), pl.col("target")
    values = pl.exclude("source", "target")
    markers = set(list_null_markers(tables[0])) - set(graph.ids.cast(pl.String))
    # A row with one empty endpoint and no values declares a node, which the graph keeps.
    is_lost = pl.any_horizontal(end.is_in(list(markers)) for end in endpoints) | (
        (source.is_null() | target.is_null()) & pl.any_horizontal(False, values.is_not_null())
    )
    losses = null_notes if rows.select(is_lost.any()).item() else []
    if mirrored_notes:
        rows = rows.drop("weight", strict=False)  # the reader has compared the weights as numbers
        forward = rows.filter(source < target)
        backward = rows.filter(source > target).with_columns(source=target, target=source)
        if not forward.sort(pl.all()).equals(backward.sort(pl.all())):
            losses.append(mirrored_loss)
    return losses


def _read_edge_cells(table: Table, roles: Mapping[str, Any]) -> pl.DataFrame:
    """Read the endpoints as text, any ``weight``, and the edge attributes."""
    names = {c: f"attribute {name or c}" for c, name in enumerate(table.columns) if name or c}
    for role in ("source", "target", "weight", "direction"):
        if role in roles:
            names[table.find_column(roles[role], role)] = role
    prefixes = f"{roles['source']}.", f"{roles['target']}."  # node attributes
    frame = read_frame(table, infer_types=False)
    return pl.DataFrame(
        {
            name: frame[:, c]
            for c, name in names.items()
            if name != "direction" and not table.columns[c].startswith(prefixes)
        }
    ).cast({"source": pl.String, "target": pl.String})


def list_rows(content: Baskets | Interactions | Vectors) -> pl.DataFrame:
    """Return ``content`` as a table that reads back as the same kind."""
    if isinstance(content, Vectors):
        return _list_vector_rows(content)
    if isinstance(content, Baskets):
        return content.to_polars()
    rows = content.events.to_polars()
    times = rows.get_column("time", default=None)
    if times is not None and times.dtype.is_float():
        integers = times.cast(pl.Int64, strict=False)
        rows = rows.with_columns(integers if integers.eq_missing(times).all() else times)
    return rows.rename({"value": "rating" if content.explicit else "amount"}, strict=False)


def _list_vector_rows(vectors: Vectors) -> pl.DataFrame:
    values = vectors.values
    if vectors.is_sparse:
        size = len(vectors) * vectors.n_dimensions * values.dtype.itemsize
        check_memory(2 * size, f"{vectors.info['origin']}: a dense table of the vectors")
        values = values.toarray()
    labels = [] if vectors.labels is None else [vectors.labels.alias("label")]
    dimensions = vectors.columns or [f"x{index}" for index in range(vectors.n_dimensions)]
    names = make_names_unique(["id", *["label"] * len(labels), *dimensions])[-len(dimensions) :]
    # Next to the ids, integer labels would read back as the targets of edges.
    return pl.DataFrame(
        [vectors.ids.alias("id"), *pl.DataFrame(values, names, orient="row"), *labels]
    )
