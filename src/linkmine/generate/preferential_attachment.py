"""Preferential attachment models, in which nodes are added one at a time."""

import numpy as np

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import MAX_IDS
from linkmine.generate._base import build_graph, prepare_generator
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.random import draw_stream_key, random_float64
from linkmine.runtime.validation import check_float, check_int

_MAX_M_TO_SORT = 16
_PREFETCH_DISTANCE = 8


def barabasi_albert(n: int, m: int, *, seed: int = 0, threads: int | None = None) -> Graph:
    """Generate a Barabási-Albert graph by preferential attachment.

    Each new node links to ``m`` distinct nodes, drawn in proportion to their degrees. The initial
    graph is complete, on ``m + 1`` nodes.

    Examples
    --------
    >>> barabasi_albert(30, 3).n_edges
    84
    """
    n = check_int("n", n, 2, MAX_IDS)
    m = check_int("m", m, 1, n - 1)
    key = draw_stream_key(prepare_generator("Barabási-Albert", n, n * m, seed))
    allocator = get_allocator()
    endpoints = allocator.empty((n * m - m * (m + 1) // 2, 2), np.uint32)
    chunks = split_evenly(n, cost=4 * m)
    last_source = allocator.zeros(n, np.uint32)
    run_chunks(_attach_nodes, chunks, key, m, endpoints.ravel(), last_source, threads=1)
    del last_source
    sources, targets = (allocator.concatenate([column]) for column in endpoints.T)
    return build_graph("Barabási-Albert", n, sources, targets, directed=False, threads=threads)


@kernel
def _attach_nodes(
    start: int, stop: int, key: np.uint64, m: int, endpoints: IndexArray, last_source: IndexArray
) -> None:
    """Draw uniform endpoints of earlier edges, which samples nodes in proportion to degree.

    A draw's counter has its node in the high 32 bits, so a later node's draw can be prefetched.
    """
    targets = np.empty(m, np.uint32)
    for node in range(start, stop):
        n_endpoints = _count_endpoints_before(node, m)
        n_edges = min(node, m)
        retry_counter = (node << 32) + m
        for edge in range(n_edges):
            upcoming_node = node + _PREFETCH_DISTANCE
            n_upcoming = _count_endpoints_before(upcoming_node, m)
            prefetch(endpoints, _draw_endpoint(key, (upcoming_node << 32) + edge, n_upcoming))
            target = (
                edge
                if node <= m
                else np.int64(endpoints[_draw_endpoint(key, (node << 32) + edge, n_endpoints)])
            )
            while last_source[np.uint64(target)] == node:
                target = np.int64(endpoints[_draw_endpoint(key, retry_counter, n_endpoints)])
                retry_counter += 1
            targets[edge] = target
            last_source[np.uint64(target)] = node
        for edge in range(n_edges):
            rank = edge
            if m <= _MAX_M_TO_SORT:  # rank sort here, to avoid sorting all edges later
                rank = 0
                for other_edge in range(n_edges):
                    rank += targets[other_edge] < targets[edge]
            offset = np.uint64(n_endpoints + 2 * rank)
            endpoints[offset] = node
            endpoints[offset + np.uint64(1)] = targets[edge]


@inlined
def _count_endpoints_before(node: int, m: int) -> int:
    """Return the number of edge endpoints that exist when ``node`` is added."""
    return node * (node - 1) if node <= m else m * (2 * node - m - 1)


@inlined
def _draw_endpoint(key: np.uint64, counter: int, n_endpoints: int) -> np.uint64:
    """Return a uniform index below ``n_endpoints``."""
    return np.uint64(int(random_float64(key, counter) * n_endpoints))


def copying(
    n: int, m: int, copy: float = 0.5, *, seed: int = 0, threads: int | None = None
) -> Graph:
    """Generate a graph by the copying model (Kumar and others, 2000).

    Each new node gets ``m`` out-edges and a random earlier node as its prototype. Each edge copies
    the prototype's with probability ``copy``, and else goes to a random earlier node. The initial
    graph is complete, on ``m + 1`` nodes. A duplicate edge counts once.
    """
    n = check_int("n", n, 2, MAX_IDS)
    m = check_int("m", m, 1, n - 1)
    copy = check_float("copy", copy, 0.0, 1.0)
    key = draw_stream_key(prepare_generator("copying", n, n * m, seed))
    targets = get_allocator().empty((n, m), np.uint32)
    run_chunks(_copy_edges, split_evenly(n, cost=8 * m), key, copy, targets, threads=1)
    sources = get_allocator().arange(0, n, np.uint32, repeats=m)
    return build_graph("copying", n, sources, targets.ravel(), directed=True, threads=threads)


@kernel
def _copy_edges(start: int, stop: int, key: np.uint64, copy: float, targets: IndexArray) -> None:
    """Fill in the ``targets`` of a range of nodes. Earlier rows must be complete."""
    m = targets.shape[1]
    for node in range(start, stop):
        prototype = int(random_float64(~key, node) * node)
        for edge in range(m):
            counter = 2 * (node * m + edge)
            if node <= m:
                targets[node, edge] = edge + (edge >= node)
            elif random_float64(key, counter) < copy:
                targets[node, edge] = targets[prototype, edge]
            else:
                targets[node, edge] = int(random_float64(key, counter + 1) * node)
