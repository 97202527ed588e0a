"""Reverse-reachable (RR) sets: the nodes that reach a random root in a random world.

The fraction of RR sets that a seed set covers estimates the fraction of the graph that it
activates (Borgs and others, SODA 2014).
"""

from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.influence._diffusion.batch_scheduler import BatchScheduler
from linkmine.influence._diffusion.live_edge_sampling import (
    LiveEdgeGraph,
    TraversalScratch,
    enqueue_node,
    expand_frontier,
    unpack_entry,
)
from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array, UInt64Array
from linkmine.runtime.intrinsics import popcount
from linkmine.runtime.jit import inlined, kernel, subroutine
from linkmine.runtime.parallel import parallel_map
from linkmine.runtime.random import draw_stream_key, random_bits, random_float64
from linkmine.runtime.scratch import ScratchPool
from linkmine.scale.engine import Engine
from linkmine.sparse.build import compute_bin_offsets
from linkmine.sparse.csr import CSRMatrix

_BYTES_PER_MEMBER = 12  # the node, its set id, and its entry in the inverted index
_MAX_CURSOR_TABLES = 4


class _SamplingOptions(NamedTuple):
    key: np.uint64
    cumulative_weights: Float64Array
    """The distribution of roots. Empty if it is uniform."""
    is_sentinel: BoolArray
    """Empty if there are no sentinels."""


class _RRSetChunk(NamedTuple):
    members: IndexArray
    set_ids: IndexArray
    """The RR set of each member."""
    stopped_count: int
    work: int


class RRSetCollection:
    """A growing sample of RR sets. A set that hits one of ``sentinels`` is counted, not stored."""

    def __init__(self, model: DiffusionModel, sentinels: IndexArray, engine: Engine) -> None:
        graph = model.reverse_graph
        self._node_count, self._threads = model.graph.n_nodes, model.threads
        is_sentinel = np.zeros(self._node_count if len(sentinels) else 0, np.bool_)
        is_sentinel[sentinels] = True
        cumulative = np.empty(0) if model.node_weights is None else model.node_weights.cumsum()
        options = _SamplingOptions(draw_stream_key(model.rng), cumulative, is_sentinel)
        pool = ScratchPool(partial(_allocate_scratch, graph))
        self._draw = engine.create_runner(partial(_draw_chunk, graph, options, pool))
        self._chunks: list[_RRSetChunk] = []
        self.scheduler = BatchScheduler()
        self.stopped_count = self.member_count = 0

    @property
    def byte_count(self) -> int:
        return _BYTES_PER_MEMBER * self.member_count + self.scheduler.sample_count

    def grow(self, set_count: int, max_work: float, max_bytes: float) -> None:
        """Sample until the collection reaches ``set_count``, ``max_work`` or ``max_bytes``."""
        scheduler = self.scheduler
        while scheduler.sample_count < set_count:
            is_exhausted = scheduler.work >= max_work or self.byte_count >= max_bytes
            if scheduler.sample_count and is_exhausted:
                return
            work_to_fill = (
                scheduler.work * (max_bytes / self.byte_count) if self.byte_count else inf
            )
            work_budget = min(max_work, work_to_fill) - scheduler.work
            chunks = scheduler.draw_batch(self._draw, set_count, work_budget)
            self._chunks += chunks
            self.stopped_count += sum(chunk.stopped_count for chunk in chunks)
            self.member_count += sum(len(chunk.members) for chunk in chunks)

    def count_members(self, set_mask: NDArray[Any]) -> int:
        """Return the total size of the sets that are nonzero in ``set_mask``."""
        return sum(int(np.count_nonzero(set_mask[chunk.set_ids])) for chunk in self._chunks)

    def build_index(self) -> CSRMatrix:
        """Return the inverted index: for each node, the sets that contain it, unsorted."""
        group_count = min(self._threads, _MAX_CURSOR_TABLES, len(self._chunks))
        groups = [self._chunks[first::group_count] for first in range(group_count)]
        counts = np.zeros((group_count, self._node_count), np.int64)
        set_ids = np.empty(self.member_count, np.uint32)

        def count_group(group: int) -> None:
            for chunk in groups[group]:
                _count_nodes(chunk.members, counts[group])

        def scatter_group(group: int) -> None:
            for chunk in groups[group]:
                _scatter_set_ids(chunk.members, chunk.set_ids, cursors[group], set_ids)

        parallel_map(count_group, range(group_count), threads=self._threads)
        indptr, cursors = compute_bin_offsets(counts)
        parallel_map(scatter_group, range(group_count), threads=self._threads)
        return CSRMatrix(indptr, set_ids, None, self.scheduler.sample_count)


def _allocate_scratch(graph: LiveEdgeGraph) -> tuple[TraversalScratch, UInt64Array]:
    return TraversalScratch.allocate(graph), np.zeros(len(graph.max_probability), np.uint64)


def _draw_chunk(
    graph: LiveEdgeGraph,
    options: _SamplingOptions,
    pool: ScratchPool[tuple[TraversalScratch, UInt64Array]],
    bounds: tuple[int, int],
) -> _RRSetChunk:
    with pool.borrow() as (scratch, visited):
        return _RRSetChunk(*_sample_rr_sets(*bounds, graph, options, scratch, visited))


@kernel
def _count_nodes(members: IndexArray, counts: Int64Array) -> None:
    """Add each node's occurrences in ``members`` to ``counts``."""
    for member in members:
        counts[member] += 1


@kernel
def _scatter_set_ids(
    members: IndexArray, set_ids: IndexArray, cursors: UInt64Array, out: IndexArray
) -> None:
    """Write each set id at its member's cursor: the second pass of a counting sort."""
    for entry, member in enumerate(members):
        out[cursors[member]] = set_ids[entry]
        cursors[member] += np.uint64(1)


@kernel
def _sample_rr_sets(
    start: int,
    stop: int,
    graph: LiveEdgeGraph,
    options: _SamplingOptions,
    scratch: TraversalScratch,
    visited: UInt64Array,
) -> tuple[IndexArray, IndexArray, int, int]:
    """Sample RR sets ``start`` to ``stop``, and return the fields of an `_RRSetChunk`."""
    key, cumulative_weights, is_sentinel = options
    members = np.empty(8 * (stop - start), np.uint32)
    set_ids = np.empty(8 * (stop - start), np.uint32)
    batch_size = len(scratch.world_keys)
    count = 0
    stopped_count = 0
    work = 0
    for first in range(start, stop, batch_size):
        head = 0
        tail = 0
        stopped = np.uint64(0)
        for world in range(np.uint64(min(batch_size, stop - first))):
            set_id = first + np.int64(world)
            scratch.world_keys[world] = random_bits(key, set_id)
            root = _sample_root(random_float64(~key, set_id), cumulative_weights, len(visited))
            tail = enqueue_node(root, world, visited, scratch.queue, tail)
            if len(is_sentinel):
                stopped |= np.uint64(is_sentinel[root]) << world
        while head < tail:
            end = tail
            tail, stopped, step_work = expand_frontier(
                graph, scratch, visited, head, tail, is_sentinel, stopped
            )
            head = end
            work += step_work
        if count + tail > len(members):
            members = _resize_array(members, count, 2 * (count + tail))
            set_ids = _resize_array(set_ids, count, 2 * (count + tail))
        count = _store_sets(scratch.queue[:tail], first, stopped, visited, members, set_ids, count)
        stopped_count += popcount(np.int64(stopped))
    members = _resize_array(members, count, count)
    set_ids = _resize_array(set_ids, count, count)
    return members, set_ids, stopped_count, work


@subroutine
def _resize_array(array: IndexArray, count: int, capacity: int) -> IndexArray:
    """Copy ``array[:count]`` into a new array of length ``capacity``."""
    copy = np.empty(capacity, np.uint32)
    for index in range(count):
        copy[index] = array[index]
    return copy


@inlined
def _sample_root(draw: float, cumulative_weights: Float64Array, node_count: int) -> np.uint32:
    """Sample a node uniformly, or by weight with a branchless binary search."""
    if len(cumulative_weights) == 0:
        return np.uint32(draw * node_count)
    target = draw * cumulative_weights[-1]
    node = 0
    length = node_count
    while length > 1:
        half = length >> 1
        node += half * (cumulative_weights[np.uint64(node + half - 1)] <= target)
        length -= half
    return np.uint32(node)


@inlined
def _store_sets(
    entries: UInt64Array,
    first_set_id: int,
    stopped: np.uint64,
    visited: UInt64Array,
    members: IndexArray,
    set_ids: IndexArray,
    count: int,
) -> int:
    """Append the entries of the worlds not in ``stopped``, clear ``visited``, return the count."""
    for entry in entries:
        node, world = unpack_entry(entry)
        members[np.uint64(count)] = node
        set_ids[np.uint64(count)] = np.uint64(first_set_id) + world
        count += int(np.int64(~stopped >> world & np.uint64(1)))
        visited[node] = 0
    return count
