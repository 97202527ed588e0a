"""Bit-parallel multi-source breadth-first search (MS-BFS).

A batch searches from 512 sources at once. Each source is one bit of a node's cache line.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from linkmine.runtime.arrays import ByteArray, Float32Array, Float64Array, IndexArray, OffsetArray
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import (
    iter_with_progress,
    resolve_thread_count,
    run_chunks,
    run_interruptible,
    split_by_size,
)
from linkmine.runtime.scratch import ScratchPool
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    aligned_zeros,
    dot,
    full,
    get_vector_count,
    load,
    popcount_lanes,
    prefetch_row,
    store,
)
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.traversal import partition_by_bfs

_SOURCES_PER_LANE = 32  # the bits in a lane
SOURCES_PER_BATCH = _SOURCES_PER_LANE * SIMD_WIDTH
_WIDTH = get_vector_count(SIMD_WIDTH)
_PREFETCH_DISTANCE = 8
_MIN_CHUNKS_PER_UPDATE = 8
_WORK_PER_CHUNK = 1 << 22


@dataclass
class DistanceSums:
    """Aggregates of the hop distances from the sources. No node counts as reaching itself."""

    source_counts: Float64Array
    distance_sums: Float64Array
    reciprocal_sums: Float64Array
    """Per node: the number of sources that reach it, and the sums of distance and 1 / distance."""
    histogram: Float64Array
    """The number of (source, node) pairs at each distance."""
    lane_sums: Float64Array
    """One row per 32 sources: the number of reachable pairs and the sum of their distances."""


class _Scratch(NamedTuple):
    seen: Float32Array
    visit_next: Float32Array
    visit: Float32Array
    """Source bitsets. ``visit`` is indexed by frontier position, and the others by node."""
    frontier: IndexArray
    reached: IndexArray
    is_reached: ByteArray


def run_multi_source_bfs(
    adjacency: CSRMatrix, sources: IndexArray | None, *, threads: int | None
) -> DistanceSums:
    """Search from ``sources``, or from every node if None, along edges from row to column."""
    n_nodes = adjacency.n_rows
    if sources is None:  # nearby sources have overlapping frontiers, and so share work
        sources, _ = partition_by_bfs(adjacency, SOURCES_PER_BATCH)
    batches_per_chunk = min(
        _WORK_PER_CHUNK // (adjacency.n_entries + 8 * n_nodes),
        len(sources) // SOURCES_PER_BATCH // 8,
    )
    chunks = split_by_size(len(sources), SOURCES_PER_BATCH * max(batches_per_chunk, 1))

    def allocate_scratch() -> _Scratch:
        seen, visit_next, visit = (aligned_zeros(n_nodes, SIMD_WIDTH) for _ in range(3))
        frontier, reached = np.empty((2, n_nodes + 1), np.uint32)
        return _Scratch(seen, visit_next, visit, frontier, reached, np.zeros(n_nodes, np.uint8))

    pool = ScratchPool(allocate_scratch)
    sums = np.zeros((n_nodes, 3))
    histogram = np.zeros(n_nodes + 1)
    lane_sums = []

    def search_chunk(start: int, stop: int) -> tuple[Float64Array, Float64Array, Float64Array]:
        with pool.borrow() as scratch:
            return _search_batches(
                adjacency.indptr, adjacency.indices, sources[start:stop], scratch
            )

    search_chunks = partial(run_chunks, search_chunk, threads=threads)
    for chunk_sums, chunk_histogram, chunk_lane_sums in iter_with_progress(
        partial(run_interruptible, search_chunks, n_entries=adjacency.n_entries),
        chunks,
        max(_MIN_CHUNKS_PER_UPDATE, resolve_thread_count(threads)),
        "Measuring distances",
    ):
        sums += chunk_sums
        histogram[: len(chunk_histogram)] += chunk_histogram
        lane_sums.append(chunk_lane_sums)
    used_lane_sums = np.concatenate(lane_sums)[: -(-len(sources) // _SOURCES_PER_LANE)]
    return DistanceSums(
        sums[:, 0], sums[:, 1], sums[:, 2], np.trim_zeros(histogram, "b"), used_lane_sums
    )


@kernel
def _search_batches(
    indptr: OffsetArray, indices: IndexArray, sources: IndexArray, scratch: _Scratch
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Search from ``sources`` in batches. Return the node sums, histogram and lane sums."""
    n_nodes = len(indptr) - 1
    n_batches = -(-len(sources) // SOURCES_PER_BATCH)
    sums = np.zeros((n_nodes, 3))
    histogram = np.zeros(n_nodes + 1)
    lane_sums = np.zeros((n_batches * SIMD_WIDTH, 2))
    lane_counts = np.empty(SIMD_WIDTH, np.float32)
    max_level = 0
    seen_words = scratch.seen.view(np.uint32)
    visit_words = scratch.visit.view(np.uint32)
    for batch in range(n_batches):
        batch_sources = sources[batch * SOURCES_PER_BATCH : (batch + 1) * SOURCES_PER_BATCH]
        level = 0
        for node in range(n_nodes):
            store(scratch.seen, node, full(0.0, _WIDTH))
        for position, node in enumerate(batch_sources):
            store(scratch.visit, position, full(0.0, _WIDTH))
            source_bit = 1 << (position & 31)
            seen_words[node, position >> 5] = source_bit
            visit_words[position, position >> 5] = source_bit
            scratch.frontier[position] = node
        frontier_size = len(batch_sources)
        while frontier_size:
            level += 1
            n_reached = _expand_frontier(indptr, indices, frontier_size, scratch)
            frontier_size, n_paths = _update_frontier(n_reached, level, scratch, sums, lane_counts)
            histogram[level] += n_paths
            for lane in range(SIMD_WIDTH):
                lane_sums[batch * SIMD_WIDTH + lane, 0] += lane_counts[lane]
                lane_sums[batch * SIMD_WIDTH + lane, 1] += lane_counts[lane] * level
        max_level = max(max_level, level)
    return sums, histogram[:max_level], lane_sums


@inlined
def _expand_frontier(
    indptr: OffsetArray, indices: IndexArray, frontier_size: int, scratch: _Scratch
) -> int:
    """OR each frontier node's bitset into its neighbours' ``visit_next``, and count them."""
    visit_next = scratch.visit_next
    reached = scratch.reached
    is_reached = scratch.is_reached
    n_reached = 0
    for position in range(frontier_size):
        node = np.int64(scratch.frontier[position])
        bits = load(scratch.visit, position, _WIDTH)
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            prefetch_edge = min(edge + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))
            prefetch_row(visit_next, indices[prefetch_edge], _WIDTH)
            neighbour = indices[edge]
            reached[np.uint64(n_reached)] = neighbour  # branchless append: kept only if it is new
            n_reached += 1 - is_reached[neighbour]
            is_reached[neighbour] = 1
            store(visit_next, neighbour, load(visit_next, neighbour, _WIDTH) | bits)
    return n_reached


@inlined
def _update_frontier(
    n_reached: int, level: int, scratch: _Scratch, sums: Float64Array, lane_counts: Float32Array
) -> tuple[int, float]:
    """Build the next frontier from the unseen bits. Return its size and the number of new paths."""
    frontier_size = 0
    n_paths = 0.0
    counts = full(0.0, _WIDTH)
    reciprocal = 1 / level
    for node in scratch.reached[:n_reached]:
        previously_seen = load(scratch.seen, node, _WIDTH)
        now_seen = previously_seen | load(scratch.visit_next, node, _WIDTH)
        store(scratch.seen, node, now_seen)
        store(scratch.visit_next, node, full(0.0, _WIDTH))
        store(scratch.visit, frontier_size, now_seen ^ previously_seen)
        scratch.is_reached[node] = 0
        scratch.frontier[np.uint64(frontier_size)] = node
        new_counts = popcount_lanes(now_seen ^ previously_seen)
        n_new = np.float64(dot(new_counts, full(1.0, _WIDTH)))
        sums[node, 0] += n_new
        sums[node, 1] += n_new * level
        sums[node, 2] += n_new * reciprocal
        frontier_size += 1 if n_new > 0 else 0
        n_paths += n_new
        counts += new_counts
    store(lane_counts, 0, counts)
    return frontier_size, n_paths
