"""The compressed sparse row (CSR) matrix."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import (
    BoolArray,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    UInt64Array,
    as_readonly,
)
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import (
    Chunks,
    parallel_map,
    resolve_thread_count,
    run_chunks,
    split_by_entries,
    split_evenly,
)
from linkmine.sparse.build import compute_bin_offsets, find_entry, sort_into_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_CURSORS_IN_CACHE = 1 << 20
_MAX_CURSOR_TABLES = 8


class SparsityPattern(NamedTuple):
    """The index arrays of a `CSRMatrix`, as one kernel argument.

    Weights are passed separately, because Numba prunes ``is None`` branches only for arguments.
    """

    indptr: OffsetArray
    indices: IndexArray


@dataclass(frozen=True, eq=False)
class CSRMatrix:
    """A read-only CSR matrix. If ``weights`` is None, every entry has weight 1.

    Row ``i`` has the columns ``indices[indptr[i]:indptr[i + 1]]``, which are strictly increasing.
    """

    indptr: OffsetArray
    indices: IndexArray
    weights: Float64Array | None
    n_columns: int

    def __post_init__(self) -> None:
        for name in ("indptr", "indices", "weights"):
            object.__setattr__(self, name, as_readonly(getattr(self, name)))

    def __reduce__(self) -> tuple[Any, ...]:
        return CSRMatrix, (self.indptr, self.indices, self.weights, self.n_columns)

    @classmethod
    def from_entries(
        cls,
        rows: IndexArray,
        columns: IndexArray,
        weights: Float64Array | None,
        shape: tuple[int, int],
        *,
        threads: int | None,
    ) -> Self:
        """Build a matrix from coordinate entries, summing duplicates' weights in input order."""
        return cls(*sort_into_rows(rows, columns, weights, shape[0], threads), shape[1])

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> Self:
        """Return a matrix without entries."""
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32), None, n_columns)

    @classmethod
    def one_hot(cls, indices: IndexArray, n_columns: int) -> Self:
        """Return a matrix whose row ``i`` has the single entry ``indices[i]``."""
        return cls(np.arange(len(indices) + 1), indices, None, n_columns)

    @classmethod
    def from_row(cls, indices: IndexArray, weights: Float64Array | None, n_columns: int) -> Self:
        """Return a matrix with one row."""
        return cls(np.array([0, len(indices)]), indices, weights, n_columns)

    @classmethod
    def from_untrusted(
        cls,
        indptr: OffsetArray,
        indices: IndexArray,
        weights: Float64Array | None,
        shape: tuple[int, int],
        *,
        signed: bool = False,
    ) -> Self:
        """Wrap external arrays, and raise ``ValueError`` unless they are safe for kernels."""
        expected: list[tuple[NDArray[Any], type, int]]
        expected = [(indptr, np.int64, shape[0] + 1), (indices, np.uint32, indices.size)]
        if weights is not None:
            expected.append((weights, np.float64, indices.size))
        if any(array.dtype != dtype or array.shape != (size,) for array, dtype, size in expected):
            raise ValueError("its arrays have the wrong type or length")
        matrix = cls(indptr, indices, weights, shape[1])
        if indptr[0] != 0 or indptr[-1] != len(indices) or (indptr[1:] < indptr[:-1]).any():
            raise ValueError("its row offsets are out of order")
        if not _has_valid_indices(matrix.indptr, matrix.indices, shape[1]):
            raise ValueError("its entries are out of order or out of range")
        if weights is not None and not _has_valid_weights(weights, signed):
            raise ValueError("a weight is negative or not finite")
        return matrix

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_entries(self) -> int:
        return len(self.indices)

    @property
    def pattern(self) -> SparsityPattern:
        return SparsityPattern(self.indptr, self.indices)

    @cached_property
    def chunks(self) -> Chunks:
        """Ranges of rows that hold about the same number of entries."""
        return split_by_entries(self.indptr)

    def degrees(self) -> Int64Array:
        """Return the number of entries in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    def row_indices(self) -> IndexArray:
        """Return the row of each entry."""
        return expand_indptr(self.indptr)

    def values(self) -> Float64Array:
        """Return the weight of each entry, which is 1 if there are none."""
        return np.ones(self.n_entries) if self.weights is None else self.weights

    def row_sums(self, values: Float64Array) -> Float64Array:
        """Sum ``values``, which has one element per entry, within each row."""
        sums, is_nonempty = np.zeros(self.n_rows), self.degrees() > 0
        sums[is_nonempty] = np.add.reduceat(values, self.indptr[:-1][is_nonempty])
        return sums

    @cached_property
    def column_sums(self) -> Float64Array:
        """The total weight in each column. Without weights, the number of entries."""
        return as_readonly(self._sum_columns(0, self.n_rows, self.weights))

    def diagonal(self) -> Float64Array:
        """Return the main diagonal, with 0 for a missing entry."""
        rows = np.arange(self.n_rows, dtype=np.uint32)
        return self.gather_weights(self.find(rows, rows, threads=1))

    @cached_property
    def n_diagonal(self) -> int:
        """The number of entries on the main diagonal."""
        return _count_diagonal(self.indptr, self.indices)

    def gather_weights(self, positions: Int64Array) -> Float64Array:
        """Return the weights at ``positions`` from `find`, with 0 for the position -1."""
        weights = (positions >= 0).astype(np.float64)
        if self.weights is not None:
            weights[positions >= 0] = self.weights[positions[positions >= 0]]
        return weights

    def find(self, rows: IndexArray, columns: IndexArray, *, threads: int | None) -> Int64Array:
        """Return the entry position of each (row, column) pair, or -1 if it is absent."""
        positions = get_allocator().empty(len(rows), np.int64)
        arrays = (self.indptr, self.indices, as_readonly(rows), as_readonly(columns), positions)
        run_chunks(_find_entries, split_evenly(len(rows), cost=16), *arrays, threads=threads)
        return positions

    def drop_zeros(self) -> CSRMatrix:
        """Return the entries whose weight is not zero."""
        return self if self.weights is None or self.weights.all() else self.select(self.weights > 0)

    def drop_diagonal(self) -> CSRMatrix:
        """Return the off-diagonal entries."""
        if not self.n_diagonal:
            return self
        rows = np.arange(self.n_rows, dtype=np.uint32)
        positions = self.find(rows, rows, threads=1)
        diagonal = positions[positions >= 0]
        dropped_counts = np.cumulative_sum(positions >= 0, dtype=np.int64, include_initial=True)
        indices = np.delete(self.indices, diagonal)
        weights = None if self.weights is None else np.delete(self.weights, diagonal)
        return CSRMatrix(self.indptr - dropped_counts, indices, weights, self.n_columns)

    def unweighted(self) -> CSRMatrix:
        """Return the same entries without their weights."""
        if self.weights is None:
            return self
        return CSRMatrix(self.indptr, self.indices, None, self.n_columns)

    def select(self, mask: BoolArray) -> CSRMatrix:
        """Return the entries for which ``mask`` is true."""
        cumulative_count = np.cumulative_sum(mask, dtype=np.int64, include_initial=True)
        weights = None if self.weights is None else self.weights[mask]
        return CSRMatrix(cumulative_count[self.indptr], self.indices[mask], weights, self.n_columns)

    def take(self, rows: NDArray[Any]) -> CSRMatrix:
        """Return a copy of ``rows``, in that order."""
        starts = self.indptr[rows]
        indptr = np.cumulative_sum(self.indptr[1:][rows] - starts, include_initial=True)

        def gather_rows(values: NDArray[Any]) -> NDArray[Any]:
            out = np.empty(indptr[-1], values.dtype)
            _copy_rows(starts, values, indptr, out)
            return out

        weights = None if self.weights is None else gather_rows(self.weights)
        return CSRMatrix(indptr, gather_rows(self.indices), weights, self.n_columns)

    def induce_subgraph(self, nodes: NDArray[np.integer[Any]]) -> CSRMatrix:
        """Return the square submatrix on ``nodes``, which must be ascending and distinct."""
        new_indices = np.full(self.n_columns, -1, np.int32)
        new_indices[nodes] = np.arange(len(nodes))
        rows = self.take(nodes)
        indices = new_indices[rows.indices]
        submatrix = CSRMatrix(rows.indptr, indices.view(np.uint32), rows.weights, len(nodes))
        return submatrix if indices.min(initial=0) >= 0 else submatrix.select(indices >= 0)

    def relabel(self, new_labels: Int64Array, size: int, *, threads: int | None) -> CSRMatrix:
        """Renumber a square matrix's rows and columns, dropping the diagonal and the label -1."""
        rows, columns = new_labels[self.row_indices()], new_labels[self.indices]
        is_kept = (rows >= 0) & (columns >= 0) & (rows != columns)
        weights = None if self.weights is None else self.weights[is_kept]
        endpoints = rows[is_kept].astype(np.uint32), columns[is_kept].astype(np.uint32)
        return self.from_entries(*endpoints, weights, (size, size), threads=threads)

    def slice_rows(self, start: int, stop: int) -> CSRMatrix:
        """Return a range of rows, without copying their entries."""
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        weights = None if self.weights is None else self.weights[entries]
        return CSRMatrix(indptr - indptr[0], self.indices[entries], weights, self.n_columns)

    def resize(self, n_rows: int, n_columns: int) -> CSRMatrix:
        """Append empty rows and columns to reach the shape ``(n_rows, n_columns)``."""
        indptr = np.pad(self.indptr, (0, n_rows - self.n_rows), "edge")
        return CSRMatrix(indptr, self.indices, self.weights, n_columns)

    def scatter_rows(self, row_mask: BoolArray) -> CSRMatrix:
        """Move the rows, in order, to where ``row_mask`` is true. The other rows are empty."""
        indptr = self.indptr[np.cumulative_sum(row_mask, dtype=np.int64, include_initial=True)]
        return CSRMatrix(indptr, self.indices, self.weights, self.n_columns)

    def transpose(self, *, threads: int | None) -> CSRMatrix:
        """Return the transpose."""
        if self.n_columns > _MAX_CURSORS_IN_CACHE:
            shape = (self.n_columns, self.n_rows)
            return self.from_entries(
                self.indices, self.row_indices(), self.weights, shape, threads=threads
            )
        # A counting sort by column leaves the rows in order. Its result does not depend on the
        # partitions, so they may depend on the thread count.
        max_partitions = min(resolve_thread_count(threads), _MAX_CURSOR_TABLES)
        chunks_per_partition = -(-len(self.chunks) // max_partitions)
        boundaries = [*(start for start, _ in self.chunks[::chunks_per_partition]), self.n_rows]
        partitions = list(pairwise(boundaries))
        sizes = parallel_map(
            lambda partition: self._sum_columns(*partition, None), partitions, threads=threads
        )
        indptr, cursors = compute_bin_offsets(np.array(sizes, np.int64))
        rows = get_allocator().empty(self.n_entries, np.uint32)
        weights = None if self.weights is None else get_allocator().empty(self.n_entries, float)

        def scatter_partition(partition: int) -> None:
            arrays = (self.pattern, self.weights, cursors[partition], rows, weights)
            start, stop = partitions[partition]
            _scatter_by_column(start, stop, *arrays)

        parallel_map(scatter_partition, range(len(partitions)), threads=threads)
        return CSRMatrix(indptr, rows, weights, self.n_rows)

    def _sum_columns(self, start: int, stop: int, weights: Float64Array | None) -> Float64Array:
        sums = np.zeros(self.n_columns)
        _add_by_column(self.indptr[start], self.indptr[stop], self.indices, weights, sums)
        return sums


def to_scipy_csr(matrix: CSRMatrix) -> csr_array[np.float64]:
    """Copy ``matrix`` into a SciPy ``csr_array``."""
    from scipy.sparse import csr_array

    weights = np.ones(matrix.n_entries) if matrix.weights is None else matrix.weights.copy()
    index_type = np.int32 if matrix.n_entries < 2**31 else np.int64
    return csr_array(
        (weights, matrix.indices.astype(index_type), matrix.indptr.astype(index_type)),
        shape=(matrix.n_rows, matrix.n_columns),
    )


def expand_indptr(indptr: OffsetArray) -> IndexArray:
    """Return the row index of each entry."""
    rows = get_allocator().zeros(indptr[-1] + 1, np.uint32)
    _fill_row_indices(as_readonly(indptr), rows)
    return rows[:-1]


def _has_valid_weights(weights: Float64Array, signed: bool) -> bool:
    minimum, maximum = weights.min(initial=0), weights.max(initial=0)
    return bool(np.isfinite(minimum) and np.isfinite(maximum) and (signed or minimum >= 0))


@kernel
def _find_entries(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    query_rows: IndexArray,
    query_columns: IndexArray,
    positions: Int64Array,
) -> None:
    """Set ``positions`` to the entry of each query pair in the chunk, or -1."""
    for pair in range(np.uint64(start), np.uint64(stop)):
        row = query_rows[pair]
        column = query_columns[pair]
        positions[pair] = find_entry(indices, indptr[row], indptr[row + 1], column)


@kernel
def _fill_row_indices(indptr: OffsetArray, rows: IndexArray) -> None:
    """Mark the start of each row, then take a running maximum. A loop per row would mispredict."""
    for row in range(len(indptr) - 1):
        rows[np.uint64(indptr[row])] = row
    current_row = np.uint32(0)
    for entry in range(len(rows)):
        current_row = max(current_row, rows[entry])
        rows[entry] = current_row


@kernel
def _count_diagonal(indptr: OffsetArray, indices: IndexArray) -> int:
    """Count the entries on the main diagonal."""
    diagonal_count = 0
    for row in range(len(indptr) - 1):
        diagonal_count += find_entry(indices, indptr[row], indptr[row + 1], row) >= 0
    return diagonal_count


@kernel
def _add_by_column(
    start: int, stop: int, indices: IndexArray, weights: Float64Array | None, sums: Float64Array
) -> None:
    """Add the weights of entries ``start:stop`` to their columns' ``sums``."""
    for entry in range(np.uint64(start), np.uint64(stop)):
        sums[indices[entry]] += 1.0 if weights is None else weights[entry]


@kernel
def _copy_rows(
    starts: OffsetArray, values: NDArray[Any], indptr: OffsetArray, out: NDArray[Any]
) -> None:
    """Copy each row from ``values[starts[row]:]`` to ``out[indptr[row]:indptr[row + 1]]``."""
    for row in range(len(starts)):
        for i in range(indptr[row + 1] - indptr[row]):
            out[np.uint64(indptr[row] + i)] = values[np.uint64(starts[row] + i)]


@kernel
def _has_valid_indices(indptr: OffsetArray, indices: IndexArray, n_columns: int) -> bool:
    """Return whether every row is strictly increasing and below ``n_columns``."""
    violation_count = 0
    for row in range(len(indptr) - 1):
        entries = indices[indptr[row] : indptr[row + 1]]
        for i in range(1, len(entries)):
            violation_count += entries[i] <= entries[i - 1]
        if len(entries):
            violation_count += entries[-1] >= n_columns
    return violation_count == 0


@kernel
def _scatter_by_column(
    start: int,
    stop: int,
    pattern: SparsityPattern,
    weights: Float64Array | None,
    cursors: UInt64Array,
    rows: IndexArray,
    transposed_weights: Float64Array | None,
) -> None:
    """Append the entries of rows ``start:stop`` to their columns, advancing ``cursors``."""
    indptr, indices = pattern
    for row in range(start, stop):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            position = cursors[indices[entry]]
            cursors[indices[entry]] = position + np.uint64(1)
            rows[position] = row
            if weights is not None and transposed_weights is not None:
                transposed_weights[position] = weights[entry]
