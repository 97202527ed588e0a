"""Brandes's betweenness algorithm (2001) for unweighted graphs.

One breadth-first search serves 16 sources, one in each SIMD lane of a node's row. Each path is
weighted by the ``node_weights`` of its source and its target.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray, UInt64Array
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    SimdVector,
    aligned_zeros_float64,
    blend,
    dot,
    full_float64,
    get_vector_count,
    load,
    prefetch_row,
    store,
)

_WIDTH = get_vector_count(SIMD_WIDTH)
_MAX_CACHED_ROWS = 1 << 15
LANE_MASK_BITS = np.uint64(SIMD_WIDTH)  # `blend` reads only these low bits of an entry


class BrandesScratch(NamedTuple):
    """Per-thread scratch. An entry of ``queue`` or ``successors`` packs a node and a lane mask."""

    path_counts: Float64Array
    """Sigma in the forward pass, then the ratio that `accumulate_dependency` stores."""
    unvisited: NDArray[np.uint16]
    level_masks: NDArray[np.uint16]
    queue: UInt64Array
    level_ends: OffsetArray
    successors: UInt64Array

    @classmethod
    def allocate(cls, n_nodes: int) -> BrandesScratch:
        path_counts = aligned_zeros_float64(n_nodes, SIMD_WIDTH)
        masks = np.zeros((2, n_nodes), np.uint16)
        queue = np.empty(SIMD_WIDTH * n_nodes + 1, np.uint64)
        successors = np.empty(n_nodes + 1, np.uint64)
        level_ends = np.empty(n_nodes + 2, np.int64)
        return cls(path_counts, masks[0], masks[1], queue, level_ends, successors)


@kernel
def run_brandes(
    indptr: OffsetArray,
    indices: IndexArray,
    node_weights: Float64Array,
    sources: IndexArray,
    scratch: BrandesScratch,
) -> Float64Array:
    """Return each node's dependency summed over ``sources``, with edges of unit length."""
    scores = np.zeros(len(node_weights))
    source_weights = np.zeros(SIMD_WIDTH)
    for batch_start in range(0, len(sources), SIMD_WIDTH):
        batch_sources = sources[batch_start : batch_start + SIMD_WIDTH]
        for node in range(len(node_weights)):
            scratch.unvisited[node] = 2**SIMD_WIDTH - 1
        for lane, source in enumerate(batch_sources):
            scratch.path_counts[source, lane] = 1
            source_weights[lane] = node_weights[source]
            scratch.unvisited[source] ^= 1 << lane
            scratch.queue[lane] = np.uint64(source) << LANE_MASK_BITS | np.uint64(1 << lane)
        depth = _count_shortest_paths(indptr, indices, len(batch_sources), scratch)
        _run_backward_pass(indptr, indices, node_weights, source_weights, depth, scratch, scores)
        for entry in scratch.queue[: scratch.level_ends[depth]]:
            store(scratch.path_counts, entry >> LANE_MASK_BITS, full_float64(0, _WIDTH))
    return scores


@inlined
def _list_successors(
    indptr: OffsetArray,
    indices: IndexArray,
    entry: np.uint64,
    lane_masks: NDArray[np.uint16],
    successors: UInt64Array,
) -> np.uint64:
    """Store the neighbours whose ``lane_masks`` intersect that of ``entry``; return their count."""
    node = entry >> LANE_MASK_BITS
    n_successors = np.uint64(0)
    for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + np.uint64(1)])):
        lanes = entry & np.uint64(lane_masks[indices[edge]])
        successors[n_successors] = np.uint64(indices[edge]) << LANE_MASK_BITS | lanes
        n_successors += np.uint64(lanes != 0)
    return n_successors


@inlined
def _prefetch_queue(
    indptr: OffsetArray,
    indices: IndexArray,
    path_counts: Float64Array,
    queue: UInt64Array,
    index: int,
    last: int,
) -> None:
    """Prefetch the edges and rows of later queue entries, if the graph exceeds the cache."""
    if len(path_counts) > _MAX_CACHED_ROWS:
        prefetch(indptr, queue[min(index + 8, last)] >> LANE_MASK_BITS)
        upcoming_node = queue[min(index + 4, last)] >> LANE_MASK_BITS
        prefetch(indices, indptr[upcoming_node])
        prefetch_row(path_counts, upcoming_node, _WIDTH)


@inlined
def _count_shortest_paths(
    indptr: OffsetArray, indices: IndexArray, n_sources: int, scratch: BrandesScratch
) -> int:
    """Run the forward pass: count sigma level by level, and return the number of levels."""
    path_counts, unvisited, level_masks, queue, level_ends, successors = scratch
    level_ends[0] = 0
    level_ends[1] = n_sources
    depth = 1
    while level_ends[depth - 1] < level_ends[depth]:
        tail = level_ends[depth]
        for index in range(level_ends[depth - 1], level_ends[depth]):
            _prefetch_queue(indptr, indices, path_counts, queue, index, level_ends[depth] - 1)
            entry = queue[index]
            sigma = load(path_counts, entry >> LANE_MASK_BITS, _WIDTH)
            n_successors = _list_successors(indptr, indices, entry, unvisited, successors)
            for successor in successors[:n_successors]:
                neighbour = successor >> LANE_MASK_BITS
                queue[np.uint64(tail)] = neighbour
                tail += level_masks[neighbour] == 0
                level_masks[neighbour] |= np.uint16(successor)
                counts = load(path_counts, neighbour, _WIDTH)
                store(path_counts, neighbour, blend(successor, counts + sigma, counts))
        for index in range(level_ends[depth], tail):
            node = queue[index]
            queue[index] = node << LANE_MASK_BITS | np.uint64(level_masks[node])
            unvisited[node] ^= level_masks[node]
            level_masks[node] = 0
        depth += 1
        level_ends[depth] = tail
    return depth - 1


@inlined
def _run_backward_pass(
    indptr: OffsetArray,
    indices: IndexArray,
    node_weights: Float64Array,
    source_weights: Float64Array,
    depth: int,
    scratch: BrandesScratch,
    scores: Float64Array,
) -> None:
    """Accumulate dependencies into ``scores``, from the deepest level to level 1."""
    path_counts, _, level_masks, queue, level_ends, successors = scratch
    source_weight_lanes = load(source_weights, 0, _WIDTH)
    for level in range(depth - 1, 0, -1):
        next_level = queue[level_ends[level + 1] : level_ends[level + 2]]
        for entry in next_level:
            level_masks[entry >> LANE_MASK_BITS] = np.uint16(entry)
        for index in range(level_ends[level], level_ends[level + 1]):
            _prefetch_queue(indptr, indices, path_counts, queue, index, level_ends[level + 1] - 1)
            entry = queue[index]
            successor_sum = full_float64(0, _WIDTH)
            n_successors = _list_successors(indptr, indices, entry, level_masks, successors)
            for successor in successors[:n_successors]:
                ratio = load(path_counts, successor >> LANE_MASK_BITS, _WIDTH)
                successor_sum = blend(successor, successor_sum + ratio, successor_sum)
            accumulate_dependency(
                entry, successor_sum, source_weight_lanes, node_weights, path_counts, scores
            )
        for entry in next_level:
            level_masks[entry >> LANE_MASK_BITS] = 0


@inlined
def accumulate_dependency(
    entry: np.uint64,
    successor_sum: SimdVector,
    source_weights: SimdVector,
    node_weights: Float64Array,
    path_counts: Float64Array,
    scores: Float64Array,
) -> None:
    """Apply Brandes's backward step to one node, with one source in each SIMD lane.

    ``entry`` packs the node (high bits) and the mask of active lanes (low bits). In those lanes,
    ``path_counts[node]`` holds sigma on entry and ``(node_weight + delta) / sigma`` on return.
    ``successor_sum`` is the sum of that ratio over the node's successors.
    """
    node = entry >> LANE_MASK_BITS
    zeros = full_float64(0, _WIDTH)
    sigma = load(path_counts, node, _WIDTH)
    delta = sigma * successor_sum
    scores[node] += dot(blend(entry, delta, zeros), source_weights)
    ratio = (zeros + node_weights[node]) / sigma + successor_sum
    store(path_counts, node, blend(entry, ratio, sigma))
