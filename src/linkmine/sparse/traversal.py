"""Breadth-first search, connected components and partitioning."""

import numpy as np

from linkmine.runtime.arrays import ByteArray, IndexArray, Int64Array, OffsetArray, as_readonly
from linkmine.runtime.jit import inlined, kernel
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr


def label_strong_components(adjacency: CSRMatrix) -> IndexArray:
    """Label each node with its strongly connected component, from 0 in arbitrary order."""
    from scipy.sparse.csgraph import connected_components

    _, labels = connected_components(to_scipy_csr(adjacency.unweighted()), connection="strong")
    return labels.astype(np.uint32)


def compute_hop_counts(adjacency: CSRMatrix, sources: IndexArray) -> Int64Array:
    """Return each node's hop distance from the nearest source, or -1 if it is unreachable.

    Edges lead from row to column.
    """
    return _run_bfs(adjacency.indptr, adjacency.indices, as_readonly(sources))


@kernel
def _run_bfs(indptr: OffsetArray, indices: IndexArray, sources: IndexArray) -> Int64Array:
    """Run a level-synchronous breadth-first search from all ``sources`` together."""
    n_nodes = len(indptr) - 1
    hops = np.full(n_nodes, -1)
    is_unvisited = np.ones(n_nodes, np.uint8)
    queue = np.empty(n_nodes + 1, np.uint32)
    head = 0
    tail = 0
    level = 0
    tail = _enqueue(sources, is_unvisited, queue, tail)
    while head < tail:
        frontier = queue[head:tail]
        head = tail
        for node in frontier:
            hops[node] = level
            if tail < n_nodes:
                neighbours = indices[indptr[node] : indptr[np.int64(node) + 1]]
                tail = _enqueue(neighbours, is_unvisited, queue, tail)
        level += 1
    return hops


@inlined
def _enqueue(nodes: IndexArray, is_unvisited: ByteArray, queue: IndexArray, tail: int) -> int:
    """Append the unvisited ``nodes`` to ``queue`` without branching, and return the new tail."""
    for node in nodes:
        is_new = is_unvisited[node]
        is_unvisited[node] = 0
        queue[np.uint64(tail)] = node
        tail += is_new
    return tail


def partition_by_bfs(adjacency: CSRMatrix, size: int) -> tuple[IndexArray, IndexArray]:
    """Partition the nodes into groups of at most ``size``, each grown by breadth-first search.

    Return the nodes in group order, and each node's group. If ``adjacency`` is symmetric and
    ``size`` is at least the node count, the groups are the connected components.
    """
    return _grow_groups(adjacency.indptr, adjacency.indices, size)


def relabel_by_size(labels: IndexArray) -> tuple[Int64Array, Int64Array]:
    """Renumber groups by decreasing size, then by first node. Return each node's label and size."""
    sizes, first_nodes = np.bincount(labels), np.full(int(labels.max()) + 1, len(labels))
    np.minimum.at(first_nodes, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first_nodes, -sizes)))[labels], sizes[labels]


@kernel
def _grow_groups(
    indptr: OffsetArray, indices: IndexArray, size: int
) -> tuple[IndexArray, IndexArray]:
    """Grow a group from each unassigned root. Return the visit order and each node's group."""
    n_nodes = len(indptr) - 1
    unassigned = np.uint32(2**32 - 1)
    order = np.empty(n_nodes, np.uint32)
    groups = np.full(n_nodes, unassigned)
    tail = 0
    n_groups = 0
    for root in range(n_nodes):
        if groups[root] != unassigned:
            continue
        head = tail
        group_end = (tail // size + 1) * size  # keeps later groups aligned to multiples of size
        order[tail] = root
        groups[root] = n_groups
        tail += 1
        while head < tail < group_end:
            node = np.int64(order[head])
            head += 1
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                if groups[neighbour] == unassigned and tail < group_end:
                    order[tail] = neighbour
                    groups[neighbour] = n_groups
                    tail += 1
        n_groups += 1
    return order, groups
