"""Brandes's betweenness algorithm for graphs with edge lengths, for 16 sources at once.

Nearby sources reach the nodes in nearly the same order. A queue entry covers all the lanes in which
its node's path count is final, so the reversed queue is a valid order for the backward pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.rank._brandes import LANE_MASK_BITS, accumulate_dependency
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, OffsetArray, UInt64Array
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    aligned_zeros,
    blend,
    compare_greater_equal,
    compare_less,
    full_float64,
    get_vector_count,
    load,
    store,
)
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.multi_source_sssp import ShortestPathScratch, compute_distances, reset_scratch

_WIDTH = get_vector_count(SIMD_WIDTH)
_TIE_FACTOR = 1 + 1e-10  # far above the rounding error of a sum, and below any real difference
# Even the shortest edge must increase a distance, or the shortest-path DAG could have a cycle.
_DISTANCE_INFLATION = 1 + 2.0**-52


class WeightedBrandesScratch(NamedTuple):
    """Per-thread scratch. An entry of ``queue`` or ``successors`` packs a node and a lane mask."""

    sssp: ShortestPathScratch
    successors: UInt64Array
    """The edges of the shortest-path DAG, in the range that ``successor_ranges[node]`` gives."""
    successor_ranges: UInt64Array
    pending_counts: Float32Array
    """For each node and lane, the number of predecessors that have not been processed yet."""
    ready_masks: NDArray[np.uint16]
    queue: UInt64Array

    @classmethod
    def allocate(cls, adjacency: CSRMatrix) -> WeightedBrandesScratch:
        n_nodes = adjacency.n_rows
        return cls(
            ShortestPathScratch.allocate(n_nodes),
            np.empty(adjacency.n_entries + 1, np.uint64),
            np.empty((n_nodes, 2), np.uint64),
            aligned_zeros(n_nodes, SIMD_WIDTH),
            np.zeros(n_nodes, np.uint16),
            np.empty(SIMD_WIDTH * n_nodes + 1, np.uint64),
        )


@kernel
def run_weighted_brandes(
    indptr: OffsetArray,
    indices: IndexArray,
    lengths: Float64Array,
    node_weights: Float64Array,
    sources: IndexArray,
    scratch: WeightedBrandesScratch,
) -> Float64Array:
    """Return each node's dependency summed over ``sources``, with the edge ``lengths``."""
    scores = np.zeros(len(node_weights))
    source_weights = np.zeros(SIMD_WIDTH)
    path_counts = scratch.sssp.distances
    for batch_start in range(0, len(sources), SIMD_WIDTH):
        batch_sources = sources[batch_start : batch_start + SIMD_WIDTH]
        n_reached = compute_distances(
            indptr, indices, lengths, batch_sources, _DISTANCE_INFLATION, scratch.sssp
        )
        order = scratch.sssp.order[:n_reached]
        _build_shortest_path_dag(indptr, indices, lengths, order, scratch)
        for node in order:  # the distance rows are reused for the path counts
            store(path_counts, node, full_float64(0, _WIDTH))
        for lane, source in enumerate(batch_sources):
            path_counts[source, lane] = 1
            source_weights[lane] = node_weights[source]
            scratch.ready_masks[source] = 1 << lane
        queue_length = _count_shortest_paths(order, scratch)
        queue = scratch.queue[:queue_length]
        _run_backward_pass(batch_sources, queue, node_weights, source_weights, scratch, scores)
        reset_scratch(order, scratch.sssp)
    return scores


@inlined
def _build_shortest_path_dag(
    indptr: OffsetArray,
    indices: IndexArray,
    lengths: Float64Array,
    order: IndexArray,
    scratch: WeightedBrandesScratch,
) -> None:
    """Store each node's successors, and count each node's predecessors in each lane."""
    distances = scratch.sssp.distances
    successors = scratch.successors
    n_successors = np.uint64(0)
    for node in order:
        distance = load(distances, node, _WIDTH)
        scratch.successor_ranges[node, 0] = n_successors
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[np.int64(node) + 1])):
            neighbour_distance = load(distances, indices[edge], _WIDTH)
            is_tight = compare_greater_equal(
                neighbour_distance * _TIE_FACTOR, distance + lengths[edge]
            )
            lanes = is_tight & compare_less(distance, neighbour_distance)
            successors[n_successors] = np.uint64(indices[edge]) << LANE_MASK_BITS | lanes
            n_successors += np.uint64(lanes != 0)
        scratch.successor_ranges[node, 1] = n_successors
    for successor in successors[:n_successors]:
        neighbour = successor >> LANE_MASK_BITS
        pending = load(scratch.pending_counts, neighbour, _WIDTH)
        store(scratch.pending_counts, neighbour, blend(successor, pending + 1, pending))


@inlined
def _count_shortest_paths(order: IndexArray, scratch: WeightedBrandesScratch) -> int:
    """Run the forward pass in topological order, and return the length of the queue.

    A node whose lanes become ready after its position in ``order`` is enqueued again.
    """
    sssp, successors, successor_ranges, pending_counts, ready_masks, queue = scratch
    path_counts = sssp.distances
    is_upcoming = sssp.reached
    head = 0
    tail = 0
    for next_node in order:
        queue[np.uint64(tail)] = next_node
        is_upcoming[next_node] = False
        tail += ready_masks[next_node] != 0
        while head < tail:
            node = queue[np.uint64(head)]
            lanes = np.uint64(ready_masks[node])
            sigma = load(path_counts, node, _WIDTH)
            ready_masks[node] = 0
            queue[np.uint64(head)] = node << LANE_MASK_BITS | lanes
            head += 1
            for index in range(successor_ranges[node, 0], successor_ranges[node, 1]):
                neighbour = successors[index] >> LANE_MASK_BITS
                queue[np.uint64(tail)] = neighbour
                active_lanes = successors[index] & lanes
                counts = load(path_counts, neighbour, _WIDTH)
                store(path_counts, neighbour, blend(active_lanes, counts + sigma, counts))
                pending = load(pending_counts, neighbour, _WIDTH)
                store(pending_counts, neighbour, blend(active_lanes, pending - 1, pending))
                completed_lanes = active_lanes & compare_less(pending, 2)
                tail += (
                    (completed_lanes != 0) & (ready_masks[neighbour] == 0) & ~is_upcoming[neighbour]
                )
                ready_masks[neighbour] |= np.uint16(completed_lanes)
    return tail


@inlined
def _run_backward_pass(
    sources: IndexArray,
    queue: UInt64Array,
    node_weights: Float64Array,
    source_weights: Float64Array,
    scratch: WeightedBrandesScratch,
    scores: Float64Array,
) -> None:
    """Accumulate dependencies into ``scores``, in reverse queue order."""
    path_counts = scratch.sssp.distances
    source_weight_lanes = load(source_weights, 0, _WIDTH)
    for lane, source in enumerate(sources):
        path_counts[source, lane] = 0  # a source is not an interior node of its paths
    for entry in queue[::-1]:
        node = entry >> LANE_MASK_BITS
        successor_sum = full_float64(0, _WIDTH)
        for index in range(scratch.successor_ranges[node, 0], scratch.successor_ranges[node, 1]):
            successor = scratch.successors[index]
            ratio = load(path_counts, successor >> LANE_MASK_BITS, _WIDTH)
            successor_sum = blend(successor, successor_sum + ratio, successor_sum)
        accumulate_dependency(
            entry, successor_sum, source_weight_lanes, node_weights, path_counts, scores
        )
