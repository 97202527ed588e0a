"""Symmetric CSR matrices from undirected edge lists, sorting each edge at most once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import (
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    UInt64Array,
    as_readonly,
)
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import parallel_map, resolve_thread_count, run_chunks, split_by_size
from linkmine.runtime.random import draw_stream_key, random_bits
from linkmine.sparse.build import compute_bin_offsets
from linkmine.sparse.csr import CSRMatrix

_MIN_EDGES_PER_PARTITION = 1 << 20
_PREFETCH_DISTANCE = 32


class _Edges(NamedTuple):
    """The larger and the smaller endpoint of each undirected edge."""

    upper: IndexArray
    lower: IndexArray


def symmetrize_edges(
    sources: IndexArray,
    targets: IndexArray,
    weights: Float64Array | None,
    n_nodes: int,
    *,
    threads: int | None,
) -> tuple[CSRMatrix, int]:
    """Return the symmetric adjacency matrix and the number of distinct edges.

    Duplicates are merged, and a self-loop is stored once.
    """
    allocator = get_allocator()
    upper = np.maximum(sources, targets, out=allocator.empty(len(sources), np.uint32))
    lower = np.minimum(sources, targets, out=allocator.empty(len(sources), np.uint32))
    if not _is_strictly_sorted(as_readonly(upper), as_readonly(lower)):
        triangle = CSRMatrix.from_entries(
            upper, lower, weights, (n_nodes, n_nodes), threads=threads
        )
        upper = triangle.row_indices()
        lower = triangle.indices
        weights = triangle.weights
    edges = _Edges(as_readonly(upper), as_readonly(lower))
    # The result does not depend on the partitions, so they may depend on the thread count.
    n_partitions = min(
        resolve_thread_count(threads), len(upper) // max(2 * n_nodes, _MIN_EDGES_PER_PARTITION) + 1
    )
    chunks = split_by_size(len(upper), _MIN_EDGES_PER_PARTITION // 4)
    partitions = [
        chunks[i * len(chunks) // n_partitions : (i + 1) * len(chunks) // n_partitions]
        for i in range(n_partitions)
    ]
    sizes = allocator.zeros(n_partitions * n_nodes, np.int64).reshape(n_partitions, n_nodes)

    def run_pass(
        pass_kernel: Callable[..., None], tables: Int64Array | UInt64Array, *arguments: object
    ) -> None:
        def run_partition(partition: int) -> None:
            for start, stop in partitions[partition]:
                pass_kernel(start, stop, edges, tables[partition], *arguments)

        parallel_map(run_partition, range(n_partitions), threads=threads)

    run_pass(_count_degrees, sizes)
    indptr, cursors = compute_bin_offsets(sizes)
    indices = allocator.empty(indptr[-1], np.uint32)
    symmetric_weights = None if weights is None else allocator.empty(len(indices), float)
    run_pass(_scatter_edges, cursors, as_readonly(weights), indices, symmetric_weights)
    return CSRMatrix(indptr, indices, symmetric_weights, n_nodes), len(upper)


@kernel
def _is_strictly_sorted(upper: IndexArray, lower: IndexArray) -> bool:
    """Return whether the (upper, lower) pairs are in strictly increasing lexicographic order."""
    violation_count = 0
    for i in range(len(upper) - 1):
        is_tied = upper[i] == upper[i + 1]
        violation_count += (upper[i] > upper[i + 1]) | is_tied & (lower[i] >= lower[i + 1])
    return violation_count == 0


@kernel
def _count_degrees(start: int, stop: int, edges: _Edges, degrees: Int64Array) -> None:
    """Add edges ``start:stop`` to the degrees of their endpoints. A self-loop counts once."""
    upper, lower = edges
    for edge in range(start, stop):
        prefetch(degrees, lower[np.uint64(min(edge + 2 * _PREFETCH_DISTANCE, stop - 1))])
        high = upper[np.uint64(edge)]
        low = lower[np.uint64(edge)]
        degrees[high] += 1
        degrees[low] += high != low


@kernel
def _scatter_edges(
    start: int,
    stop: int,
    edges: _Edges,
    cursors: UInt64Array,
    weights: Float64Array | None,
    indices: IndexArray,
    symmetric_weights: Float64Array | None,
) -> None:
    """Append each edge to both endpoints' rows. Sorted edges leave every row sorted."""
    upper, lower = edges
    for edge in range(start, stop):
        prefetch(cursors, lower[np.uint64(min(edge + 2 * _PREFETCH_DISTANCE, stop - 1))])
        prefetch(indices, cursors[lower[np.uint64(min(edge + _PREFETCH_DISTANCE, stop - 1))]])
        high = upper[np.uint64(edge)]
        low = lower[np.uint64(edge)]
        high_position = cursors[high]
        low_position = cursors[low]
        cursors[high] = high_position + np.uint64(1)
        cursors[low] = low_position + np.uint64(1)
        indices[high_position] = low
        indices[low_position] = high
        if weights is not None and symmetric_weights is not None:
            weight = weights[np.uint64(edge)]
            symmetric_weights[high_position] = weight
            symmetric_weights[low_position] = weight


def is_symmetric(matrix: CSRMatrix) -> bool:
    """Test symmetry in one pass, by summing random hashes that cancel for mirrored entries."""
    weights = np.empty(0) if matrix.weights is None else matrix.weights
    arrays = matrix.indptr, matrix.indices, as_readonly(weights.view(np.uint64))
    key = draw_stream_key(np.random.default_rng())  # unseeded, so no input can force a collision
    return sum(run_chunks(_hash_asymmetry, matrix.chunks, *arrays, key, threads=None)) % 2**64 == 0


@kernel
def _hash_asymmetry(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    weights: UInt64Array,
    key: np.uint64,
) -> np.uint64:
    """Sum ``hash(row, column, weight) - hash(column, row, weight)`` over rows ``start:stop``."""
    total = np.uint64(0)
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            entry_key = random_bits(key, weights[entry]) if len(weights) else key
            column = np.int64(indices[entry])
            entry_hash = random_bits(entry_key, row << 32 | column)
            total += entry_hash - random_bits(entry_key, column << 32 | row)
    return total
