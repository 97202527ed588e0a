"""Collecting the nodes, edges and attribute literals that a parser emits into `Edges`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges
from linkmine.data.ids.mapping import check_distinct, ids_from_column, ids_from_text
from linkmine.io.format_text import deduplicate_names
from linkmine.io.literals import ErrorFactory, parse_lists, parse_literals
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_option, format_value, format_values, pluralize

_BYTES_PER_CELL = 16


@dataclass
class AttributeColumn:
    """The literals of one attribute by record index. A list holds the values of a repeated key."""

    name: str
    type_name: str = "string"
    default: str | None = None
    is_declared: bool = False
    """Whether the column is kept even if no record has a value."""
    values: dict[int, Any] = field(default_factory=dict)

    def append_value(self, index: int, value: str) -> None:
        """Set a record's value, or extend it to a list if the record already has one."""
        if index not in self.values:
            self.values[index] = value
        elif isinstance(previous := self.values[index], list):
            previous.append(value)
        else:
            self.values[index] = [previous, value]

    def merge_column(self, other: AttributeColumn) -> bool:
        """Absorb ``other`` unless the two disagree on a record, and return whether it was done."""
        shared = self.values.keys() & other.values.keys()
        if any(self.values[index] != other.values[index] for index in shared):
            return False
        types = {self.type_name, other.type_name}
        if "string" in types:
            self.type_name = "string"
        elif len(types) > 1:
            self.type_name = "double" if types == {"long", "double"} else "inferred"
        self.values |= other.values
        self.default = other.default if self.default is None else self.default
        return True

    def parse_values(self, record_count: int, make_error: ErrorFactory) -> pl.Series:
        """Return the typed column, with the default for each record that has no value."""

        def make_named_error(index: int, problem: str) -> InputError:
            return make_error(index, f"attribute {format_value(self.name)}: {problem}")

        values = list(map(self.values.get, range(record_count), repeat(self.default)))
        if list not in set(map(type, self.values.values())):
            return parse_literals(values, self.type_name, make_named_error)
        lists: list[Any] = [[value] if isinstance(value, str) else value for value in values]
        element_type = "string" if self.type_name.startswith("list") else self.type_name
        return parse_lists(lists, element_type, make_named_error)


class Records:
    """The nodes or the edges of a file: the position of each, and their attribute columns."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self.columns: dict[Hashable, AttributeColumn] = {}
        self.parsed_columns: list[pl.Series] = []

    def get_column(self, name: str, type_name: str = "string") -> AttributeColumn:
        """Return a column that the format itself defines, whose key no file can declare."""
        if (column := self.columns.get((name,))) is None:
            column = self.columns[name,] = AttributeColumn(name, type_name)
        return column

    def get_keyed_column(self, key: str) -> AttributeColumn:
        """Return the column of a key in the file. An undeclared key is also its name."""
        if (column := self.columns.get(key)) is None:
            column = self.columns[key] = AttributeColumn(key)
        return column

    def declare_column(self, key: str, name: str, type_name: str) -> AttributeColumn:
        """Set the name and the type of a key."""
        column = self.get_keyed_column(key)
        column.name, column.type_name, column.is_declared = name, type_name, True
        return column

    def build_table(
        self, origin: str, record_count: int, make_error: ErrorFactory
    ) -> AttributeTable | None:
        """Parse the columns. networkx declares one name once for each type, so those merge."""
        first_by_name: dict[str, AttributeColumn] = {}
        columns = []
        for column in self.columns.values():
            if column.values or column.is_declared or column.default is not None:
                first = first_by_name.setdefault(column.name, column)
                if first is column or not first.merge_column(column):
                    columns.append(column)
        require_cell_memory(origin, record_count, len(columns))
        series = [c.parse_values(record_count, make_error).alias(c.name) for c in columns]
        series += self.parsed_columns
        if not series:
            return None
        names = deduplicate_names(column.name for column in series)
        return AttributeTable.from_frame(pl.DataFrame(dict(zip(names, series, strict=True))))


def require_cell_memory(origin: str, record_count: int, column_count: int) -> None:
    """Raise unless a dense table fits in memory, which a small file with many keys can prevent."""
    check_memory(record_count * column_count * _BYTES_PER_CELL, f"{origin}: the attributes")


class GraphBuilder:
    """Collects a graph whose edges name their endpoints by id, before or after the nodes.

    ``format_position`` converts a record's position to text for an error message.
    """

    def __init__(
        self, origin: str, format_name: str, format_position: Callable[[int], str] | None = None
    ) -> None:
        self.origin = origin
        self.notes = [f"Read as {format_name}."]
        self.nodes, self.edges = Records(), Records()
        self.node_codes: dict[str, int] = {}
        self.sources: list[str] = []
        self.targets: list[str] = []
        self.is_undirected: list[bool] = []
        self._format_position = format_position or "line {}".format
        self._repeated_ids: dict[str, None] = {}

    def make_error(self, position: int, problem: str) -> InputError:
        """Build the error for a position in the file."""
        return InputError(f"{self.origin}, {self._format_position(position)}: {problem}")

    def add_node(self, node_id: str, position: int) -> int:
        """Return the index of a node. A repeated id refers to the same node."""
        index = self.node_codes.setdefault(node_id, len(self.node_codes))
        if index == len(self.nodes.positions):
            self.nodes.positions.append(position)
        else:
            self._repeated_ids[node_id] = None
        return index

    def add_edge(self, source: str, target: str, is_undirected: bool, position: int) -> int:
        """Append an edge record and return its index."""
        self.sources.append(source)
        self.targets.append(target)
        self.is_undirected.append(is_undirected)
        self.edges.positions.append(position)
        return len(self.sources) - 1

    def copy_edge(self, index: int, source: str, target: str) -> int:
        """Append an edge with the direction and the attributes of the one at ``index``."""
        copy = self.add_edge(source, target, self.is_undirected[index], self.edges.positions[index])
        for column in self.edges.columns.values():
            if index in column.values:
                column.values[copy] = column.values[index]
        return copy

    def build_edges(
        self, *, directed: bool | None, label: str | None, ids: pl.Series | None = None
    ) -> Edges:
        """Return the records, with ``ids`` replacing the declared ids if it is given.

        ``directed`` applies only if ``is_undirected`` is empty.
        """
        sources, targets = self._encode_endpoints()
        if self._repeated_ids:
            self.notes.append(
                f"Merged the nodes that share an id: {format_values(self._repeated_ids)}."
            )
        if ids is None:
            ids = ids_from_text(pl.Series(list(self.node_codes), dtype=pl.String))
        edges = Edges(
            self.origin,
            ids,
            sources,
            targets,
            directed=directed,
            notes=self.notes,
            node_attributes=self._build_table(self.nodes),
            edge_attributes=self._build_table(self.edges),
        )
        edges = apply_label(edges, label)
        return edges.with_directions(np.array(self.is_undirected)) if self.is_undirected else edges

    def _build_table(self, records: Records) -> AttributeTable | None:
        return records.build_table(
            self.origin,
            len(records.positions),
            lambda index, problem: self.make_error(records.positions[index], problem),
        )

    def _encode_endpoints(self) -> tuple[IndexArray, IndexArray]:
        def encode_ids(ids: list[str]) -> IndexArray:
            return np.fromiter(map(self.node_codes.__getitem__, ids), np.uint32, len(ids))

        try:
            return encode_ids(self.sources), encode_ids(self.targets)
        except KeyError:
            declared_count = len(self.node_codes)
        for index, position in enumerate(self.edges.positions):
            for node_id in (self.sources[index], self.targets[index]):
                if node_id not in self.node_codes:
                    self.add_node(node_id, position)
        added = pluralize(len(self.node_codes) - declared_count, "node")
        self.notes.append(f"Added {added} that occur only as edge endpoints.")
        return encode_ids(self.sources), encode_ids(self.targets)


def apply_label(edges: Edges, label: str | None) -> Edges:
    """Take the ids from the node attribute ``label``, or suggest an attribute that could be it."""
    table = edges.node_attributes
    columns = {} if table is None else {c.name: c.alias("") for c in table.frame.get_columns()}
    if label is None:
        for name in ("label", "name"):
            if name in columns and _is_alternative_id(columns[name], edges.ids):
                note = f"To use the nodes' names as ids, pass {format_option('label', name)}."
                return replace(edges, notes=[*edges.notes, note])
        return edges
    if label == "id" and label not in columns:
        return edges
    if label not in columns or columns[label].has_nulls():
        raise InputError(f"{edges.origin}: not every node has the attribute {format_value(label)}")
    if columns[label].dtype.is_nested():
        raise InputError(
            f"{edges.origin}: the attribute {format_value(label)} holds lists, not ids"
        )
    ids = ids_from_text(ids_from_column(columns[label]).cast(pl.String))
    return replace(edges, ids=check_distinct(ids, edges.origin))


def _is_alternative_id(column: pl.Series, ids: pl.Series) -> bool:
    is_key = column.dtype == pl.String and column.drop_nulls().n_unique() == len(ids)
    return is_key and not column.equals(ids.cast(pl.String))
