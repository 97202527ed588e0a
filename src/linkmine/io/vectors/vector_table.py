"""Vectors from a table: columns of numbers, or one of lists, beside any ids and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import ids_from_text
from linkmine.data.labels import (
    LABEL_NAMES,
    is_missing_label,
    normalise_label,
    parse_labels,
    parse_partial_labels,
)
from linkmine.data.vectors import Vectors
from linkmine.io.schema.schema import Schema
from linkmine.io.schema.vector_readings import ID_NAMES
from linkmine.io.table.numbers import NumberReader, is_number, is_numeral
from linkmine.io.table.table import Batch, Column, Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize


@dataclass(frozen=True)
class VectorOptions:
    """The column arguments of `read_vectors`."""

    id: Column | bool | None = None
    labels: Column | bool | None = None
    ignore: Column | Sequence[Column] | None = None

    def check_unset(self, origin: str, *supported: str) -> None:
        """Raise if an option other than those ``supported`` is set for a source without columns."""
        for name, value in vars(self).items():
            if value is not None and value is not False and name not in supported:
                raise InputError(f"{origin} has no columns for {format_option(name)} to name")

    def list_header_names(self) -> list[str]:
        """List the column names that identify the first row as a header."""
        ignored = [self.ignore] if isinstance(self.ignore, str | int) else self.ignore or []
        requested = (str(c) for c in (self.id, self.labels, *ignored) if c is not None)
        return [*ID_NAMES, *LABEL_NAMES, *(name for name in requested if not name.isdecimal())]


def _is_fraction(cell: object) -> bool:
    return (
        is_number(cell)
        and not normalise_label(str(cell)).lstrip("-").isdecimal()
        and not is_missing_label(str(cell))
    )


def starts_with_numbered_columns(table: Table) -> bool:
    """Return whether the first row is a header such as ``0,1,2`` or ``country,2019,2020``."""

    def is_arithmetic_sequence(row: Sequence[object]) -> bool:
        numbers = [int(cell) for cell in map(str, row) if is_numeral(cell)]
        steps = set(np.diff(numbers).tolist())
        return len(numbers) >= max(len(row) - 2, 2) and len(steps) == 1 and min(steps) > 0

    first, rest = table.columns, table.sample
    if not rest or not is_arithmetic_sequence(first) or any(map(is_arithmetic_sequence, rest)):
        return False
    is_wide = len(first) > 4
    is_evident = is_wide or first[0] == "" or any(_is_fraction(c) for row in rest for c in row)
    return is_evident and not any(map(_is_fraction, first))


def read_vector_table(table: Table, schema: Schema) -> Vectors:
    """Read all rows of a table as vectors, with the column roles of ``schema``."""
    id_column, label_column = schema.get_index("id"), schema.get_index("labels")
    columns = schema.indices["values"]
    if not columns:
        raise InputError(f"{table.origin} has no numeric columns")
    are_lists = schema.layout == "lists"
    error_hint = f". To exclude the column, use {format_option('ignore')}"
    readers = [] if are_lists else [NumberReader(table, c, error_hint) for c in columns]
    blocks, ids, labels = list[Any](), list[pl.Series](), list[pl.Series]()
    for batch in table.batches:
        table.check_no_totals(batch)
        if are_lists:
            blocks.append(np.hstack([_read_lists(table, batch, c) for c in columns]))
        else:
            blocks.append(np.array([reader.read(batch) for reader in readers]).T)
        if id_column is not None:
            ids.append(table.read_id_series(batch, id_column))
        if label_column is not None:
            labels.append(batch.get_series(label_column))
    for reader in readers:
        reader.finish()
    table.notes.append(_describe_columns(table, id_column, label_column, columns))
    names = pl.concat(ids) if ids else None
    values = np.empty((sum(map(len, blocks)), blocks[0].shape[1]), blocks[0].dtype)
    vectors = Vectors.from_array(
        np.concatenate(blocks, out=values),
        ids_from_text(names) if names is not None and table.is_text else names,
        origin=table.origin,
        columns=[table.columns[c] for c in columns if table.has_header and not are_lists],
        notes=table.notes,
    )
    classes = _read_classes(table, pl.concat(labels)) if labels else None
    info = vectors.info | {"schema": schema.to_dict()}
    return replace(vectors, labels=classes, info=info, unused_columns=tuple(schema.unused))


def _read_classes(table: Table, cells: pl.Series) -> pl.Series:
    labels = parse_labels(cells, table.notes, table.null_markers)
    if table.null_markers is not None:
        return labels
    is_ternary = labels.dtype == pl.Int64 and set(labels.unique()) == {-1, 0, 1}
    if is_ternary and (labels == -1).sum() < 0.7 * len(labels):
        raise InputError(
            f"{table.origin}: the label -1 could be a class beside 0 and 1, or mean no label. Pass "
            f"{format_option('nulls', '-1')} for no label, or nulls='' (--nulls '') for a class"
        )
    return parse_partial_labels(labels, len(labels), table.notes)


def _read_lists(table: Table, batch: Batch, column: int) -> Any:
    cells, first = batch.get_series(column), table.sample_column(column)[0]
    if cells.dtype == pl.String:
        cells, first = (
            text.str.extract_all(r"[^\s,\[\]]+") for text in (cells, pl.Series([first]))
        )
        first = first[0]
    if not isinstance(cells.dtype, pl.Array):
        lengths, dimension = cells.list.len().fill_null(0), len(first)  # type: ignore[arg-type]
        if (lengths != dimension).any():
            row = (lengths != dimension).arg_true()[0]
            found = f"{pluralize(lengths[row], 'number')}, and the first has {dimension:,}"
            raise table.make_error(batch, row, f"this vector has {found}")
    numbers = cells.explode()
    if numbers.dtype != pl.Float32:
        numbers = numbers.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        row = numbers.is_null().arg_true()[0] // len(first)  # type: ignore[arg-type]
        problem = f"{table.format_column(column)} has a non-numeric element"
        raise table.make_error(batch, row, problem)
    return numbers.to_numpy().reshape(len(batch), -1)


def _describe_columns(
    table: Table, id_column: int | None, label_column: int | None, columns: list[int]
) -> str:
    first, *others = map(table.format_column, columns)
    span = f"{pluralize(len(columns), 'column')} from {first} to {others[-1]}" if others else first
    named = ("ids", id_column), ("labels", label_column)
    found = [f"{role} in {table.format_column(c)}" for role, c in named if c is not None]
    unused = table.describe_unused({id_column, label_column, *columns})
    return f"Found {', '.join([*found, f'numbers in {span}'])}{unused}"
