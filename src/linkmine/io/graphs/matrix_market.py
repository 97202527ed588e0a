"""Matrix Market: coordinate and array layouts, of any field and symmetry.

SciPy's reader is not used: it stops without an error at a ``D`` exponent or a decimal comma.
"""

import re
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges
from linkmine.data.ids.mapping import check_id_capacity, generate_ids
from linkmine.io.csv.blocks import read_rows
from linkmine.io.csv.tokenizer import WHITESPACE, Dialect, Rows
from linkmine.io.expansion import check_declared_count
from linkmine.io.format_text import make_line_error
from linkmine.io.graphs.numeric_fields import parse_indices, set_weights
from linkmine.io.graphs.serialization import (
    has_parallel_edges,
    list_attribute_losses,
    write_numbered_edges,
)
from linkmine.io.literals import parse_numbers
from linkmine.io.source import Source
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize

_DIALECT = Dialect(WHITESPACE, quotes=False, comment_prefixes="%", bare_comments=True)
_BANNER = re.compile(
    r"%%?\s?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|complex|pattern)"
    r"(?:\s+(general|symmetric|skew-symmetric|hermitian))?"
)
_VALUE_COUNTS = {"pattern": 0, "complex": 2}
_MAX_BANNER_LENGTH = 4096


@dataclass(frozen=True)
class _StoredMatrix:
    """The entries in a file: one triangle, unless the symmetry is ``general``."""

    shape: tuple[int, int]
    layout: str
    symmetry: str
    rows: IndexArray
    columns: IndexArray
    values: NDArray[Any] | None


def _make_error(source: Source, problem: str) -> InputError:
    return InputError(f"{source.name} is not a valid Matrix Market file: {problem}")


def _parse_banner(source: Source) -> tuple[str, str, str]:
    with source.open_text() as stream:
        first_line = stream.read(_MAX_BANNER_LENGTH).lstrip().partition("\n")[0]
    banner = _BANNER.fullmatch(first_line.strip().lower())
    if banner is None or banner.group(1, 2) == ("array", "pattern"):
        example = "%%MatrixMarket matrix coordinate real general"
        raise _make_error(source, f"expected a first line such as '{example}'")
    return banner[1], banner[2], banner[3] or "general"


def _parse_sizes(source: Source, rows: Rows, layout: str, symmetry: str) -> tuple[int, int, int]:
    """Return the numbers of rows, columns and stored entries."""
    fields, names = rows[:1].fields.to_list(), ["rows", "columns", "entries"]
    names = names if layout == "coordinate" else names[:2]
    if len(fields) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,18}", f) for f in fields):
        problem = f"expected the numbers of {', '.join(names)}"
        raise make_line_error(source.name, rows.lines[0], problem)
    row_count, column_count, *entry_count = map(int, fields)
    check_id_capacity(max(row_count, column_count), source.name)
    check_declared_count(source.name, max(row_count, column_count), source.stored_size)
    if symmetry != "general" and row_count != column_count:
        raise make_line_error(source.name, rows.lines[0], f"a {symmetry} matrix must be square")
    if entry_count or symmetry == "general":
        return row_count, column_count, entry_count[0] if entry_count else row_count * column_count
    diagonal = -1 if symmetry == "skew-symmetric" else 1
    return row_count, column_count, row_count * (row_count + diagonal) // 2


def _parse_matrix(source: Source) -> _StoredMatrix:
    layout, field, symmetry = _parse_banner(source)
    value_count, index_count = _VALUE_COUNTS.get(field, 1), 2 * (layout == "coordinate")
    width, sizes = index_count + value_count, None
    indices: list[list[IndexArray]] = [[np.empty(0, np.uint32)], [np.empty(0, np.uint32)]]
    numbers = [np.empty((0, value_count))]
    for rows in read_rows(source, _DIALECT, 1, []):
        if sizes is None:
            sizes, rows = _parse_sizes(source, rows, layout, symmetry), rows[1:]
        if not len(rows):
            continue
        # Some pattern files have a column of values, which the banner says to ignore.
        if (is_invalid := rows.lengths() != width if value_count else rows.lengths() < width).any():
            line = rows.lines[is_invalid.argmax()]
            raise _make_error(source, f"line {line} does not have {pluralize(width, 'number')}")
        columns = rows.get_columns(width)
        for axis, cells in enumerate(columns[:index_count]):
            name = ("a row index", "a column index")[axis]
            indices[axis].append(parse_indices(cells, rows.lines, sizes[axis], name, source.name))
        literals = (cells.to_series() for cells in columns[index_count:])
        parts = [parse_numbers(cells, rows.lines, source.name) for cells in literals]
        numbers.append(np.column_stack(parts) if parts else np.empty((len(rows), 0)))
    if sizes is None:
        raise _make_error(source, "the line of sizes is missing")
    (row_count, column_count, entry_count), values = sizes, np.concatenate(numbers)
    if len(values) != entry_count:
        declared = pluralize(entry_count, "entry", "entries")
        problem = f"it declares {declared} and has {len(values):,}"
        raise _make_error(source, problem + ", so it is truncated" * (len(values) < entry_count))
    row_codes: NDArray[Any]
    column_codes: NDArray[Any]
    if layout == "coordinate":
        row_codes, column_codes = map(np.concatenate, indices)
    elif symmetry == "general":  # column-major
        column_codes, row_codes = np.divmod(np.arange(entry_count), max(row_count, 1))
    else:
        column_codes, row_codes = np.triu_indices(row_count, int(symmetry == "skew-symmetric"))
    return _StoredMatrix(
        (row_count, column_count),
        layout,
        symmetry,
        row_codes.astype(np.uint32, copy=False),
        column_codes.astype(np.uint32, copy=False),
        values.view(complex if value_count == 2 else float)[:, 0] if value_count else None,
    )


def load_matrix(source: Source) -> tuple[Any, str]:
    """Return the full matrix, as a ``coo_array`` or a dense array, and its declared symmetry."""
    from scipy.sparse import coo_array

    stored = _parse_matrix(source)
    rows, columns = stored.rows, stored.columns
    values = np.ones(len(rows)) if stored.values is None else stored.values
    if stored.symmetry != "general":
        off_diagonal = rows != columns
        mirrored = values[off_diagonal]
        if stored.symmetry != "symmetric":
            mirrored = mirrored.conj() if stored.symmetry == "hermitian" else -mirrored
        mirrored_rows = columns[off_diagonal]
        columns = np.append(columns, rows[off_diagonal])
        rows = np.append(rows, mirrored_rows)
        values = np.append(values, mirrored)
    matrix: Any = coo_array((values, (rows, columns)), shape=stored.shape)
    return matrix.toarray() if stored.layout == "array" else matrix, stored.symmetry


def read_matrix_market(source: Source, *, weighted: bool) -> Edges:
    """Read a square matrix: entry (i, j) is the edge i to j, and a symmetric one is undirected."""
    stored = _parse_matrix(source)
    (node_count, column_count), values = stored.shape, stored.values
    if node_count != column_count:
        raise InputError(
            f"{source.name}: a graph needs a square matrix, "
            f"and this one is {node_count} x {column_count}"
        )
    edges = Edges(
        source.name,
        generate_ids(node_count, 1, source.name),
        stored.rows,
        stored.columns,
        directed=None if stored.symmetry == "general" else False,
        notes=[f"Read as a {stored.symmetry} Matrix Market file, with nodes numbered from 1."],
    )
    if values is not None and stored.layout == "array":
        non_zero = np.flatnonzero(values)
        edges, values = edges.take_records(non_zero), values[non_zero]
    if values is None or not weighted:
        return edges
    if np.iscomplexobj(values):
        parts = pl.DataFrame({"real": values.real, "imaginary": values.imag})
        edges = replace(edges, edge_attributes=AttributeTable.from_frame(parts))
        edges.notes.append("The weights are the magnitudes of the complex entries.")
        values = np.abs(values)
    elif stored.symmetry == "skew-symmetric":
        sources = np.where(values < 0, edges.targets, edges.sources)
        targets = np.where(values < 0, edges.sources, edges.targets)
        edges = replace(edges, sources=sources, targets=targets, directed=True)
        edges.notes.append("Of the entries (i, j) and (j, i), the positive one is the edge.")
        values = np.abs(values)
    if (values == 1).all() and not has_parallel_edges(edges):
        return edges
    return set_weights(
        edges, values, lambda i: f"entry ({edges.sources[i] + 1}, {edges.targets[i] + 1})"
    )


def write_matrix_market(edges: Edges, file: IO[bytes]) -> None:
    """Write an entry for each record, with the rows in node order."""
    field = "pattern" if edges.weights is None else "real"
    symmetry, node_count = "general" if edges.directed else "symmetric", len(edges.ids)
    file.write(f"%%MatrixMarket matrix coordinate {field} {symmetry}\n".encode())
    file.write(f"{node_count} {node_count} {len(edges.sources)}\n".encode())
    if not edges.directed:  # the format stores the lower triangle
        endpoints = edges.sources, edges.targets
        edges = replace(edges, sources=np.maximum(*endpoints), targets=np.minimum(*endpoints))
    write_numbered_edges(edges, file)


def list_matrix_losses(edges: Edges) -> list[str]:
    """Describe what a matrix cannot hold."""
    losses = list_attribute_losses(edges, "A matrix")
    if not edges.ids.equals(pl.int_range(1, len(edges.ids) + 1, eager=True)):
        losses.insert(0, "A matrix holds no ids: nodes are numbered from 1, in node order.")
    return losses
