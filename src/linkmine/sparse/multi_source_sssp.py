"""Multi-source shortest paths: 16 sources at once, one in each SIMD lane of a node's row.

A node relaxes its edges in all lanes whenever its distance has decreased in any. Nearby sources
share most of their paths, so that happens about twice per node, not 16 times. The search is
label-correcting and needs no heap: each round extracts the part of the queue with the smallest keys
(Dong, Gu, Sun and Zhang, 2021).
"""

from typing import NamedTuple

import numpy as np

from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, OffsetArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import inlined
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    aligned_zeros_float64,
    blend,
    compare_less,
    full_float64,
    get_vector_count,
    load,
    reduce_min,
    store,
)
from linkmine.sparse.csr import CSRMatrix

_WIDTH = get_vector_count(SIMD_WIDTH)
_THRESHOLD_SAMPLES = 6  # a round extracts keys up to the samples' minimum: about 1/7 of them


class ShortestPathScratch(NamedTuple):
    """One thread's buffers for `compute_distances`."""

    distances: Float64Array
    """A row for each node, infinite between searches."""
    keys: Float64Array
    """The queue priority: a node's smallest distance whose edges are not yet relaxed."""
    queue: IndexArray
    frontier: IndexArray
    order: IndexArray
    """The reached nodes, in approximately increasing distance."""
    reached: BoolArray

    @classmethod
    def allocate(cls, n_nodes: int) -> ShortestPathScratch:
        distances = aligned_zeros_float64(n_nodes, SIMD_WIDTH)
        distances.fill(np.inf)
        queue, frontier, order = np.empty((3, n_nodes + 1), np.uint32)
        return cls(
            distances, np.full(n_nodes, np.inf), queue, frontier, order, np.zeros(n_nodes, bool)
        )


def check_edge_lengths(adjacency: CSRMatrix) -> None:
    """Raise `InputError` unless the weights are valid edge lengths."""
    if adjacency.weights is None:
        raise InputError("weighted=True needs a graph with weights")
    if not adjacency.weights.all():
        raise InputError(
            "weights are used as edge lengths here, and a length of 0 would merge two nodes"
        )


@inlined
def compute_distances(
    indptr: OffsetArray,
    indices: IndexArray,
    lengths: Float64Array,
    sources: IndexArray,
    stretch: float,
    scratch: ShortestPathScratch,
) -> int:
    """Fill in ``scratch.distances`` and ``scratch.order``, and return the number of nodes reached.

    A distance is multiplied by ``stretch`` before each edge length is added.
    """
    distances, keys, queue, frontier, order, reached = scratch
    infinity = full_float64(np.inf, _WIDTH)
    n_queued = len(sources)
    n_reached = 0
    for lane, source in enumerate(sources):
        distances[source, lane] = 0
        keys[source] = 0
        queue[lane] = source
    while n_queued:
        frontier_size = _extract_frontier(keys, queue[:n_queued], frontier)
        n_queued -= frontier_size
        for node in frontier[:frontier_size]:
            order[np.uint64(n_reached)] = node
            n_reached += not reached[node]
            node_distances = load(distances, node, _WIDTH) * stretch
            keys[node] = np.inf
            reached[node] = True
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[np.int64(node) + 1])):
                neighbour = indices[edge]
                queue[np.uint64(n_queued)] = neighbour  # branchless append
                tentative = node_distances + lengths[edge]
                current = load(distances, neighbour, _WIDTH)
                improved = compare_less(tentative, current)
                store(distances, neighbour, blend(improved, tentative, current))
                n_queued += (keys[neighbour] == np.inf) & (improved != 0)
                min_improved = reduce_min(blend(improved, tentative, infinity))
                keys[neighbour] = min(keys[neighbour], min_improved)
    return n_reached


@inlined
def _extract_frontier(keys: Float64Array, queue: IndexArray, frontier: IndexArray) -> int:
    """Move the nodes with the smallest keys to ``frontier``, compact ``queue``, and count them."""
    threshold = np.inf
    frontier_size = 0
    for sample in range(_THRESHOLD_SAMPLES):
        sample_position = np.uint64((2 * sample + 1) * len(queue) // (2 * _THRESHOLD_SAMPLES))
        threshold = min(threshold, keys[queue[sample_position]])
    for position, node in enumerate(queue):
        frontier[np.uint64(frontier_size)] = node
        queue[np.uint64(position - frontier_size)] = node
        frontier_size += keys[node] <= threshold
    return frontier_size


@inlined
def reset_scratch(nodes: IndexArray, scratch: ShortestPathScratch) -> None:
    """Clear the state of ``nodes`` for the next search."""
    for node in nodes:
        store(scratch.distances, node, full_float64(np.inf, _WIDTH))
        scratch.reached[node] = False
