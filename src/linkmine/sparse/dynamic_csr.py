"""Growable arrays and CSR rows, with amortised cost proportional to the insertions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, as_readonly
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.simd import aligned_zeros
from linkmine.sparse.build import find_entry
from linkmine.sparse.csr import CSRMatrix


def ensure_capacity(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return ``array`` if it is writable and has ``length`` rows, else a zero-padded copy."""
    if length <= len(array) and array.flags.writeable:
        return array
    shape = (max(length, len(array)) * 3 // 2 + 16, *array.shape[1:])
    resized = aligned_zeros(*shape) if array.dtype == np.float32 else np.zeros(shape, array.dtype)
    resized[: len(array)] = array
    return resized


class _RowPool(NamedTuple):
    """Row ``i`` has the columns ``indices[starts[i]:starts[i] + lengths[i]]``."""

    starts: Int64Array
    lengths: Int64Array
    indices: IndexArray


class DynamicCSR:
    """A sparse matrix that supports insertion. Each entry has a column and a row of `values`.

    Rows are stored in one pool. A full row moves to the end of the pool, with 1.5 times the
    capacity.
    """

    def __init__(self, matrix: CSRMatrix, values: Float64Array) -> None:
        self.n_rows = matrix.n_rows
        self.n_columns = matrix.n_columns
        self._pool_size = matrix.n_entries
        self._starts = matrix.indptr[:-1].copy()
        self.lengths = matrix.degrees()
        self._capacities = matrix.degrees()
        self._indices = ensure_capacity(matrix.indices, 0)
        self.values = ensure_capacity(as_readonly(values), 0)

    def resize(self, n_rows: int, n_columns: int) -> None:
        """Add empty rows and columns."""
        self.n_rows, self.n_columns = n_rows, n_columns
        self._starts = ensure_capacity(self._starts, n_rows)
        self.lengths = ensure_capacity(self.lengths, n_rows)
        self._capacities = ensure_capacity(self._capacities, n_rows)

    def add(self, rows: IndexArray, columns: IndexArray, *, keep_sorted: bool) -> None:
        """Insert new entries with zero values. Appending is faster than ``keep_sorted=True``."""
        distinct, counts = np.unique(rows, return_counts=True)
        required = self.lengths[distinct] + counts
        full_rows = distinct[required > self._capacities[distinct]]
        capacities = required[required > self._capacities[distinct]] * 3 // 2 + 2
        ends = self._pool_size + np.cumulative_sum(capacities, include_initial=True)
        self._indices = ensure_capacity(self._indices, ends[-1])
        self.values = ensure_capacity(self.values, ends[-1])
        pools = self._indices, self.values
        _copy_rows(self._starts[full_rows], self.lengths[full_rows], *pools, ends, *pools)
        self._starts[full_rows] = ends[:-1]
        self._capacities[full_rows] = capacities
        self._pool_size = int(ends[-1])
        _insert_entries(
            as_readonly(rows), as_readonly(columns), keep_sorted, self._starts, self.lengths, *pools
        )

    def find(self, rows: IndexArray, columns: IndexArray, *, threads: int) -> Int64Array:
        """Return each pair's position in `values`, or -1. The matrix's rows must be sorted."""
        positions = np.empty(len(rows), np.int64)
        pool = _RowPool(self._starts, self.lengths, self._indices)
        arguments = as_readonly(rows), as_readonly(columns), pool, positions
        run_chunks(_find_entries, split_evenly(len(rows), cost=16), *arguments, threads=threads)
        return positions

    def take(self, rows: NDArray[Any]) -> tuple[CSRMatrix, Float64Array]:
        """Return a copy of ``rows``, and the values of their entries."""
        lengths = self.lengths[rows]
        indptr = np.cumulative_sum(lengths, include_initial=True)
        indices = np.empty(indptr[-1], np.uint32)
        values = np.empty((indptr[-1], self.values.shape[1]))
        _copy_rows(self._starts[rows], lengths, self._indices, self.values, indptr, indices, values)
        return CSRMatrix(indptr, indices, None, self.n_columns), values


@kernel
def _copy_rows(
    starts: Int64Array,
    lengths: Int64Array,
    indices: IndexArray,
    values: Float64Array,
    targets: Int64Array,
    target_indices: IndexArray,
    target_values: Float64Array,
) -> None:
    """Copy each row's indices and values from ``starts[row]`` to ``targets[row]``."""
    for row in range(len(starts)):
        for offset in range(lengths[row]):
            source = np.uint64(starts[row] + offset)
            target = np.uint64(targets[row] + offset)
            target_indices[target] = indices[source]
            for field in range(values.shape[1]):
                target_values[target, field] = values[source, field]


@kernel
def _insert_entries(
    rows: IndexArray,
    columns: IndexArray,
    keep_sorted: bool,
    starts: Int64Array,
    lengths: Int64Array,
    indices: IndexArray,
    values: Float64Array,
) -> None:
    """Append each (row, column) entry, and shift it into order if ``keep_sorted``."""
    for entry, row in enumerate(rows):
        position = starts[row] + lengths[row]
        lengths[row] += 1
        while keep_sorted and position > starts[row] and indices[position - 1] > columns[entry]:
            indices[position] = indices[position - 1]
            for field in range(values.shape[1]):
                values[position, field] = values[position - 1, field]
            position -= 1
        indices[position] = columns[entry]
        for field in range(values.shape[1]):
            values[position, field] = 0


@kernel
def _find_entries(
    start: int,
    stop: int,
    rows: IndexArray,
    columns: IndexArray,
    pool: _RowPool,
    positions: Int64Array,
) -> None:
    """Set ``positions`` to the pool position of each pair in the chunk, or -1."""
    starts, lengths, indices = pool
    for pair in range(start, stop):
        prefetch(indices, starts[rows[min(pair + 8, stop - 1)]])
        first = starts[rows[pair]]
        positions[pair] = find_entry(indices, first, first + lengths[rows[pair]], columns[pair])
