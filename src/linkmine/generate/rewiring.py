"""Rewiring models: Watts-Strogatz, and degree-preserving edge swaps."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linkmine.data.graph import Graph, check_graph
from linkmine.data.ids.mapping import MAX_IDS
from linkmine.generate._base import build_graph, prepare_generator
from linkmine.generate.independent_edges import sample_bernoulli_indices
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import IndexArray, Int64Array, UInt64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import draw_stream_key, random_bits, random_float64
from linkmine.runtime.validation import check_float, check_int

_MAX_ATTEMPTS = 100
_PREFETCH_DISTANCE = 8
_SWAP_BATCH_SIZE = 1 << 18
_EMPTY = np.uint64(0)  # the loop on node 0, which is never stored


def watts_strogatz(n: int, k: int, p: float, *, seed: int = 0, threads: int | None = None) -> Graph:
    """Generate a Watts-Strogatz small-world graph.

    Each node links to its ``k`` nearest on a ring, and each edge's target is rewired with
    probability ``p``. The new target is a random node beyond the ``k`` nearest, so there are always
    ``n * k / 2`` edges.
    """
    n = check_int("n", n, 1, MAX_IDS)
    k = check_int("k", k, 0, n - 1)
    p = check_float("p", p, 0.0, 1.0)
    if k % 2:
        raise InputError(f"k must be even, since k / 2 neighbours are on each side, not {k}")
    rng = prepare_generator("Watts-Strogatz", n, n * k / 2, seed)
    half_k = k // 2
    allocator = get_allocator()
    ring = allocator.concatenate(
        [allocator.arange(0, n, np.uint32), np.arange(half_k, dtype=np.uint32)]
    )
    sources = allocator.arange(0, n, np.uint32, repeats=half_k)
    targets = allocator.empty(n * half_k, np.uint32)
    targets.reshape(n, half_k)[:] = sliding_window_view(ring, half_k + 1)[:, 1:]
    if k < n - 1:
        rewired_edges = sample_bernoulli_indices(len(sources), p, rng)
        table = _allocate_edge_set(len(rewired_edges))
        _rewire_targets(rewired_edges, draw_stream_key(rng), n, half_k, sources, targets, table)
    return build_graph("Watts-Strogatz", n, sources, targets, directed=False, threads=threads)


def rewire(graph: Graph, swaps: float = 10, *, seed: int = 0, threads: int | None = None) -> Graph:
    """Randomise a graph by double edge swaps, which preserve every degree, or in- and out-degree.

    Two random edges exchange endpoints unless that creates a self-loop or a duplicate. There are
    ``swaps`` attempts per edge. Weights and self-loops are dropped first.
    """
    adjacency = check_graph(graph).incoming
    allocator = get_allocator()
    columns = adjacency.indices
    rows = adjacency.row_indices()
    edge_filter = np.not_equal if graph.directed else np.less
    is_kept = edge_filter(columns, rows, out=allocator.empty(len(rows), np.bool_))
    sources = allocator.take(columns, is_kept)
    targets = allocator.take(rows, is_kept)
    n_swaps = round(check_float("swaps", swaps, 0.0, 1e6) * len(sources))
    key = draw_stream_key(prepare_generator("rewiring", graph.n_nodes, len(sources), seed))
    table = _allocate_edge_set(len(sources))
    _insert_edges(sources, targets, graph.directed, table)
    with Progress("Rewiring") as progress:
        for batch_start, batch_stop in split_by_size(n_swaps, _SWAP_BATCH_SIZE):
            _swap_edges(batch_start, batch_stop, key, sources, targets, graph.directed, table)
            progress.update(batch_stop / n_swaps)
    rewired = build_graph(
        "rewiring", graph.n_nodes, sources, targets, directed=graph.directed, threads=threads
    )
    if graph.n_loops:
        rewired.info["notes"].append(f"Loops ({graph.n_loops:,}) were dropped first.")
    return Graph(graph.ids, rewired.incoming, directed=graph.directed, info=rewired.info)


def _allocate_edge_set(n_edges: int) -> UInt64Array:
    """Return a hash set of edges with linear probing, at a load factor of at most 1/3."""
    return get_allocator().zeros(1 << (3 * n_edges + 4).bit_length(), np.uint64)


@inlined
def _pack_edge(source: np.uint32, target: np.uint32, directed: bool) -> np.uint64:
    """Return an edge's 64-bit key, with sorted endpoints unless ``directed``."""
    if not directed:
        source, target = min(source, target), max(source, target)
    return np.uint64(source) << np.uint64(32) | np.uint64(target)


@inlined
def _get_home_slot(edge: np.uint64, table: UInt64Array) -> np.uint64:
    """Return the slot at which probing for ``edge`` starts."""
    return random_bits(edge, 0) & np.uint64(len(table) - 1)


@inlined
def _find_slot(edge: np.uint64, table: UInt64Array) -> np.uint64:
    """Return the slot that holds ``edge``, or the empty one where it would be inserted."""
    slot = _get_home_slot(edge, table)
    while table[slot] != edge and table[slot] != _EMPTY:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@inlined
def _remove_edge(edge: np.uint64, table: UInt64Array) -> None:
    """Remove ``edge`` by backward-shift deletion."""
    gap = _find_slot(edge, table)
    slot = gap
    mask = np.uint64(len(table) - 1)
    while True:
        slot = (slot + np.uint64(1)) & mask
        if table[slot] == _EMPTY:
            table[gap] = _EMPTY
            return
        if ((slot - _get_home_slot(table[slot], table)) & mask) >= ((slot - gap) & mask):
            table[gap] = table[slot]
            gap = slot


@kernel
def _insert_edges(
    sources: IndexArray, targets: IndexArray, directed: bool, table: UInt64Array
) -> None:
    """Insert all edges into ``table``."""
    for index in range(len(sources)):
        edge = _pack_edge(sources[index], targets[index], directed)
        table[_find_slot(edge, table)] = edge


@kernel
def _rewire_targets(
    rewired_edges: Int64Array,
    key: np.uint64,
    n: int,
    half_k: int,
    sources: IndexArray,
    targets: IndexArray,
    table: UInt64Array,
) -> None:
    """Draw new targets. An edge that finds no free one, in a nearly complete graph, is kept."""
    for position, index in enumerate(rewired_edges):
        upcoming = rewired_edges[min(position + 2 * _PREFETCH_DISTANCE, len(rewired_edges) - 1)]
        target = _draw_distant_target(key, upcoming * _MAX_ATTEMPTS, sources[upcoming], n, half_k)
        prefetch(table, _get_home_slot(_pack_edge(sources[upcoming], target, False), table))
        for attempt in range(_MAX_ATTEMPTS):
            target = _draw_distant_target(
                key, index * _MAX_ATTEMPTS + attempt, sources[index], n, half_k
            )
            edge = _pack_edge(sources[index], target, False)
            if table[_find_slot(edge, table)] == _EMPTY:
                table[_find_slot(edge, table)] = edge
                targets[index] = target
                break


@inlined
def _draw_distant_target(
    key: np.uint64, counter: int, source: np.uint32, n: int, half_k: int
) -> np.uint32:
    """Draw a uniform node more than ``half_k`` positions from ``source`` on the ring."""
    target = source + half_k + 1 + int(random_float64(key, counter) * (n - 1 - 2 * half_k))
    return np.uint32(target - n * (target >= n))


@inlined
def _draw_swap(key: np.uint64, swap: int, n_edges: int) -> tuple[int, int, int]:
    """Return a swap's two edge indices, and whether the second edge is reversed."""
    edge_and_flip = int(random_float64(key, 2 * swap + 1) * 2 * n_edges)
    return int(random_float64(key, 2 * swap) * n_edges), edge_and_flip >> 1, edge_and_flip & 1


@inlined
def _get_swap_endpoints(
    key: np.uint64, swap: int, sources: IndexArray, targets: IndexArray, directed: bool
) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
    """Return the source and target of each of a swap's two edges."""
    edge_a, edge_b, is_reversed = _draw_swap(key, swap, len(sources))
    source_b = sources[edge_b]
    target_b = targets[edge_b]
    if is_reversed and not directed:
        source_b, target_b = target_b, source_b
    return sources[edge_a], targets[edge_a], source_b, target_b


@kernel
def _swap_edges(
    start: int,
    stop: int,
    key: np.uint64,
    sources: IndexArray,
    targets: IndexArray,
    directed: bool,
    table: UInt64Array,
) -> None:
    """Attempt the double edge swaps numbered from ``start`` to ``stop``."""
    for swap in range(start, stop):
        # Accesses are random, so prefetch in two stages: endpoints, then their hash slots.
        edge_a, edge_b, _ = _draw_swap(key, swap + 2 * _PREFETCH_DISTANCE, len(sources))
        for endpoints in (sources, targets):
            prefetch(endpoints, edge_a)
            prefetch(endpoints, edge_b)
        source_a, target_a, source_b, target_b = _get_swap_endpoints(
            key, swap + _PREFETCH_DISTANCE, sources, targets, directed
        )
        for source in (source_a, source_b):
            prefetch(table, _get_home_slot(_pack_edge(source, target_a, directed), table))
            prefetch(table, _get_home_slot(_pack_edge(source, target_b, directed), table))
        edge_a, edge_b, _ = _draw_swap(key, swap, len(sources))
        source_a, target_a, source_b, target_b = _get_swap_endpoints(
            key, swap, sources, targets, directed
        )
        new_edge_a = _pack_edge(source_a, target_b, directed)
        new_edge_b = _pack_edge(source_b, target_a, directed)
        if (
            source_a == target_b
            or source_b == target_a
            or table[_find_slot(new_edge_a, table)]
            or table[_find_slot(new_edge_b, table)]
        ):
            continue
        _remove_edge(_pack_edge(source_a, target_a, directed), table)
        _remove_edge(_pack_edge(source_b, target_b, directed), table)
        table[_find_slot(new_edge_a, table)] = new_edge_a
        table[_find_slot(new_edge_b, table)] = new_edge_b
        targets[edge_a] = target_b
        sources[edge_b] = source_b
        targets[edge_b] = target_a
