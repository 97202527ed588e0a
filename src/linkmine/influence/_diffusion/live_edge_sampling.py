"""Breadth-first search in live-edge samples of a graph (Kempe and others, 2003).

A *world* is one sample, in which every edge is either live or blocked. Under both diffusion models
the activated nodes are those reachable from the seeds over live edges. No world is stored: whether
an edge is live follows from a hash of the world's key, so every traversal sees the same world.

Up to 64 worlds are traversed together, with one bit of ``visited[node]`` for each. One pass lists
the live edges of many nodes and a second follows them, and neither branches on a random outcome.
"""

from math import log, log1p
from typing import Any, NamedTuple

import numpy as np

from linkmine.runtime.arrays import BoolArray, Float32Array, IndexArray, OffsetArray, UInt64Array
from linkmine.runtime.intrinsics import count_trailing_zeros, popcount, prefetch
from linkmine.runtime.jit import inlined
from linkmine.runtime.random import random_bits, random_float64
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    compare_greater_equal,
    full,
    get_vector_count,
    hash_to_uniform,
    load,
)

# Sampling rules. Under independent cascade each edge is live independently. Under linear threshold
# each node has at most one live in-edge, and a row lists out-edges (forward) or in-edges (reverse).
INDEPENDENT_CASCADE, THRESHOLD_FORWARD, THRESHOLD_REVERSE = range(3)

_WORLD_BITS = np.uint64(6)
_WORLD_MASK = np.uint64(63)
_ONE = np.uint64(1)
_WIDTH = get_vector_count(SIMD_WIDTH)
_LIVE_EDGE_BATCH_SIZE = 1024
_PREFETCH_DISTANCE = 8
_MAX_CACHED_EDGES = 1 << 20
_MAX_QUEUE_LENGTH = 1 << 28  # address space only: where cascades are large, chunks hold few worlds


class LiveEdgeGraph(NamedTuple):
    """CSR edges in the direction of traversal. An edge is live if ``lower <= draw < upper``.

    ``lower`` is filled only for `THRESHOLD_FORWARD`. ``upper`` is empty if every edge has its row's
    ``max_probability``. The per-edge arrays end in `SIMD_WIDTH` elements of padding.
    """

    indptr: OffsetArray
    indices: IndexArray
    lower: Float32Array
    upper: Float32Array
    max_probability: Float32Array
    rule: int


class TraversalScratch(NamedTuple):
    """One thread's buffers. Each entry of ``queue`` and ``live_edges`` is packed with its world."""

    world_keys: UInt64Array
    queue: UInt64Array
    live_edges: UInt64Array

    @classmethod
    def allocate(cls, graph: LiveEdgeGraph) -> TraversalScratch:
        node_count, max_degree = len(graph.max_probability), int(np.diff(graph.indptr).max())
        batch_size = get_world_batch_size(node_count)
        return cls(
            world_keys=np.empty(batch_size, np.uint64),
            queue=np.empty(batch_size * node_count + 1, np.uint64),
            live_edges=np.empty(_LIVE_EDGE_BATCH_SIZE + max_degree + SIMD_WIDTH, np.uint64),
        )


def get_world_batch_size(node_count: int) -> int:
    """Return how many worlds fit in the queue if each activates every node."""
    return min(max(_MAX_QUEUE_LENGTH // node_count, 1), 64)


@inlined
def _pack_entry(index: Any, world: np.uint64) -> np.uint64:
    """Pack a node or edge index (high bits) with a world (low bits)."""
    return np.uint64(index) << _WORLD_BITS | world


@inlined
def unpack_entry(entry: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the node or edge index of an entry, and its world."""
    return entry >> _WORLD_BITS, entry & _WORLD_MASK


@inlined
def enqueue_node(
    node: np.uint32, world: Any, visited: UInt64Array, queue: UInt64Array, tail: int
) -> int:
    """Enqueue ``node`` unless it has been visited in ``world``, and return the new tail."""
    previous = visited[node]
    visited[node] = previous | _ONE << world
    queue[np.uint64(tail)] = _pack_entry(node, world)
    return tail + int(np.int64(~previous >> world & _ONE))


@inlined
def clear_visited(entries: UInt64Array, visited: UInt64Array) -> None:
    """Clear the bits that `enqueue_node` set for these queue entries."""
    for entry in entries:
        node, world = unpack_entry(entry)
        visited[node] &= ~(_ONE << world)


@inlined
def expand_frontier(
    graph: LiveEdgeGraph,
    scratch: TraversalScratch,
    visited: UInt64Array,
    head: int,
    tail: int,
    is_sentinel: BoolArray,
    stopped: np.uint64,
) -> tuple[int, np.uint64, int]:
    """Run one BFS level from the frontier ``queue[head:tail]``.

    A world stops when it visits a node marked in ``is_sentinel``, which may be empty. Return the
    new tail, the bit mask of stopped worlds, and the work done.
    """
    world_keys, queue, live_edges = scratch
    end = tail
    work = tail - head
    while head < end:
        count = 0
        while head < end and count < _LIVE_EDGE_BATCH_SIZE:
            _prefetch_edges(graph, queue, head, end)
            node, world = unpack_entry(queue[np.uint64(head)])
            head += 1
            if not stopped >> world & _ONE:
                key = world_keys[world]
                count, vector_count = _append_live_edges(graph, node, key, world, live_edges, count)
                work += vector_count
        for index in range(np.uint64(count)):
            edge, world = unpack_entry(live_edges[index])
            tail = enqueue_node(graph.indices[edge], world, visited, queue, tail)
            if len(is_sentinel):
                stopped |= np.uint64(is_sentinel[graph.indices[edge]]) << world
        work += count
    return tail, stopped, work


@inlined
def _prefetch_edges(graph: LiveEdgeGraph, queue: UInt64Array, head: int, end: int) -> None:
    """Prefetch the row bounds of a distant queue entry and the edges of a nearer one."""
    if len(graph.indices) > _MAX_CACHED_EDGES:
        far_node = unpack_entry(queue[np.uint64(min(head + 2 * _PREFETCH_DISTANCE, end - 1))])[0]
        prefetch(graph.indptr, far_node)
        prefetch(graph.max_probability, far_node)
        near_node = unpack_entry(queue[np.uint64(min(head + _PREFETCH_DISTANCE, end - 1))])[0]
        first_edge = graph.indptr[near_node]
        prefetch(graph.indices, first_edge)
        prefetch(graph.upper, first_edge)


@inlined
def _append_live_edges(
    graph: LiveEdgeGraph,
    node: np.uint64,
    key: np.uint64,
    world: np.uint64,
    out: UInt64Array,
    count: int,
) -> tuple[int, int]:
    """Append a node's live edges to ``out[:count]``. Return the new count and the SIMD steps."""
    start = graph.indptr[node]
    stop = graph.indptr[node + _ONE]
    probability = graph.max_probability[node]
    if graph.rule == THRESHOLD_REVERSE:
        edge = _select_in_edge(graph, start, stop, probability, random_float64(key, node))
        out[np.uint64(count)] = _pack_entry(edge, world)
        return count + (edge < stop), 0
    if graph.rule == INDEPENDENT_CASCADE:
        key = random_bits(key, node)
        if (stop - start) * (1 - 100 * probability) > 64:  # a logarithm costs 100 Bernoulli draws
            return _append_by_geometric_skips(graph, node, key, world, out, count), 0
    for edge in range(start, stop, SIMD_WIDTH):
        draws = hash_to_uniform(graph.indices, edge, key)
        upper = load(graph.upper, edge, _WIDTH) if len(graph.upper) else full(probability, _WIDTH)
        row_mask = (_ONE << np.uint64(min(stop - edge, SIMD_WIDTH))) - _ONE
        live_mask = ~compare_greater_equal(draws - upper, 0) & row_mask
        if graph.rule == THRESHOLD_FORWARD:
            live_mask &= compare_greater_equal(draws - load(graph.lower, edge, _WIDTH), 0)
        count = _append_masked_edges(live_mask, edge, world, out, count)
    return count, (stop - start) // SIMD_WIDTH


@inlined
def _select_in_edge(
    graph: LiveEdgeGraph, start: int, stop: int, probability: np.float32, draw: float
) -> int:
    """Return the edge whose interval contains ``draw``, or at least ``stop`` if none does."""
    if len(graph.upper) == 0:
        offset: Any = draw / probability
        return start + int(min(offset, stop - start))
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if graph.upper[middle] <= draw else (start, middle)
    return start


@inlined
def _append_by_geometric_skips(
    graph: LiveEdgeGraph,
    node: np.uint64,
    key: np.uint64,
    world: np.uint64,
    out: UInt64Array,
    count: int,
) -> int:
    """Skip geometric gaps at the row's maximum probability, then thin by rejection sampling."""
    start = graph.indptr[node]
    stop = graph.indptr[node + _ONE]
    probability = graph.max_probability[node]
    scale = 1 / log1p(-np.float64(probability))
    edge = start - 1
    while True:
        edge += 1 + int(min(log(1 - random_float64(key, 2 * edge + 2)) * scale, stop - start))
        if edge >= stop:
            return count
        out[np.uint64(count)] = _pack_entry(edge, world)
        count += (
            len(graph.upper) == 0
            or random_float64(key, 2 * edge + 1) * probability < graph.upper[edge]
        )


@inlined
def _append_masked_edges(
    mask: np.uint64, first_edge: int, world: np.uint64, out: UInt64Array, count: int
) -> int:
    """Append an edge per set bit. Writing four at a time, even past the end, saves branches."""
    index = count
    count += popcount(np.int64(mask))
    while True:
        for _ in range(4):
            out[np.uint64(index)] = _pack_entry(first_edge + count_trailing_zeros(mask), world)
            mask &= mask - _ONE
            index += 1
        if not mask:
            return count
