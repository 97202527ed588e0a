"""What the graph writers share: attribute columns in portable types, and writing records."""

from collections.abc import Callable, Iterable
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges
from linkmine.io.format_text import deduplicate_names
from linkmine.io.literals import format_json_value
from linkmine.runtime.messages import format_value, format_values

type Fragment = str | pl.Series
"""Text that is the same in every record, or a string for each record."""

_BATCH_ROWS = 1 << 16


class Attribute(NamedTuple):
    """A column in one of the types of `linkmine.io.literals`."""

    name: str
    type_name: str
    values: pl.Series

    def format_literals(self) -> pl.Series:
        """Return each value as text, or null. A list is a JSON array."""
        if self.type_name.startswith("list"):
            return _format_json(self.values)
        text = self.values.cast(pl.String)
        return text.str.replace("inf", "Infinity") if self.type_name == "double" else text


def list_node_attributes(edges: Edges) -> list[Attribute]:
    """Return the node attributes."""
    return [_convert_column(column) for column in _get_columns(edges.node_attributes)]


def list_edge_attributes(edges: Edges) -> list[Attribute]:
    """Return the weights, if any, and the edge attributes."""
    attributes = [_convert_column(column) for column in _get_columns(edges.edge_attributes)]
    if edges.weights is None:
        return attributes
    weights = pl.Series(edges.weights, dtype=pl.Float64)
    return [Attribute(_choose_weight_name(edges), "double", weights), *attributes]


def list_type_losses(edges: Edges) -> list[str]:
    """Describe what changes when the attributes are converted to the portable types."""
    columns = [*_get_columns(edges.node_attributes), *_get_columns(edges.edge_attributes)]
    losses = []
    nested = (_convert_column(column) for column in columns if column.dtype.is_nested())
    if names := [name for name, type_name, _ in nested if type_name == "string"]:
        losses.append(f"Records and nested lists are written as JSON text: {format_values(names)}.")
    expected, actual = edges.weight_name or "weight", _choose_weight_name(edges)
    if edges.weights is not None and actual not in (expected, "weight"):
        losses.append(
            f"The weights are written as {format_value(actual)}, "
            f"because the attribute {format_value(expected)} has other values."
        )
    return losses


def _get_columns(table: AttributeTable | None) -> list[pl.Series]:
    return [] if table is None else table.frame.get_columns()


def _choose_weight_name(edges: Edges) -> str:
    used = [] if edges.edge_attributes is None else edges.edge_attributes.names
    if edges.weight_name and edges.weight_name not in used:
        return edges.weight_name
    return deduplicate_names(["weight"], used)[0]


def _convert_column(column: pl.Series) -> Attribute:
    values, dtype = column.alias(""), column.dtype  # Polars takes a name like "^a$" for a pattern
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        lists = values.cast(pl.List(dtype.inner))
        type_name, conversion = _plan_conversion(lists.explode(), pl.element())
        return Attribute(column.name, f"list{type_name}", lists.list.eval(conversion))
    if dtype.is_nested() or dtype == pl.Object:
        return Attribute(column.name, "string", _format_json(values))
    type_name, conversion = _plan_conversion(values, pl.first())
    return Attribute(column.name, type_name, values.to_frame().select(conversion).to_series())


def _plan_conversion(values: pl.Series, operand: pl.Expr) -> tuple[str, pl.Expr]:
    """Return the portable type of scalar ``values``, and the conversion of ``operand`` to it."""
    dtype = values.dtype
    if dtype == pl.Boolean:
        return "boolean", operand
    if dtype.is_integer() and values.cast(pl.Int64, strict=False).count() == values.count():
        return "long", operand.cast(pl.Int64)
    if dtype.is_float() or dtype.is_decimal():
        return "double", operand.cast(pl.Float64)
    if dtype.is_temporal():
        return "string", operand.dt.to_string("iso:strict" if dtype == pl.Datetime else "iso")
    return "string", operand.bin.encode("hex") if dtype == pl.Binary else operand.cast(pl.String)


def _format_json(values: pl.Series) -> pl.Series:
    return pl.Series(list(map(format_json_value, values.to_list())), dtype=pl.String)


def transform_matching(text: pl.Series, pattern: str, transform: Callable[[str], str]) -> pl.Series:
    """Apply the Python function ``transform`` to only the strings that contain ``pattern``."""
    indices = text.str.contains(pattern).arg_true()
    if indices.is_empty():
        return text
    return text.clone().scatter(indices, pl.Series(list(map(transform, text.gather(indices)))))


def enclose_values(prefix: str, values: pl.Series, suffix: str = "") -> pl.Series:
    """Return each string between a prefix and a suffix, and null for null."""
    return pl.select(pl.concat_str(pl.lit(prefix), pl.lit(values), pl.lit(suffix))).to_series()


def write_records(file: IO[bytes], fragments: Iterable[Fragment], separator: str = "") -> None:
    """Concatenate the fragments of each record, skipping nulls, and write the records."""
    fragments = list(fragments)
    record_count = max(len(part) for part in fragments if isinstance(part, pl.Series))
    for start in range(0, record_count, _BATCH_ROWS):
        parts = [
            pl.lit(part if isinstance(part, str) else part.slice(start, _BATCH_ROWS))
            for part in fragments
        ]
        text = pl.select(pl.concat_str(parts, ignore_nulls=True).str.join(separator)).item()
        file.write((separator + text if start else text).encode())


def has_parallel_edges(edges: Edges) -> bool:
    """Return whether two records have the same endpoints, which networkx needs to be told."""
    first, second = edges.sources.astype(np.uint64), edges.targets.astype(np.uint64)
    if not edges.directed:
        first, second = np.minimum(first, second), np.maximum(first, second)
    return pl.Series(first << np.uint64(32) | second).n_unique() < len(first)


def write_numbered_edges(edges: Edges, file: IO[bytes]) -> None:
    """Write a line for each record: the node numbers from 1, and any weight."""
    columns = [pl.Series(edges.sources + 1), pl.Series(edges.targets + 1)]
    if edges.weights is not None:
        columns.append(pl.Series(edges.weights))
    first, *others = (column.cast(pl.String) for column in columns)
    write_records(file, [first, *(part for column in others for part in (" ", column)), "\n"])


def list_attribute_losses(edges: Edges, subject: str) -> list[str]:
    """Describe what a format loses if it holds only the endpoints and an unnamed weight."""
    losses = [
        f"{subject} holds no {domain} attributes: {format_values(table.names)}."
        for domain, table in (("node", edges.node_attributes), ("edge", edges.edge_attributes))
        if table is not None and table.names
    ]
    if edges.weights is not None and edges.weight_role == "cost":
        losses.append(f"{subject} does not record that the weights are costs.")
    return losses
