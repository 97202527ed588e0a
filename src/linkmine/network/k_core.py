"""The k-core decomposition."""

import numpy as np

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import run_interruptible
from linkmine.sparse.csr import CSRMatrix


def cores(graph: Graph, *, threads: int | None = None) -> Result:
    """Compute the k-core decomposition: each node's core number, in the column ``core``.

    That is the largest k for which the node is in a subgraph of minimum degree k.
    """
    simple = SimpleGraph(graph, threads)
    node_cores = compute_core_numbers(simple.adjacency)
    max_core = int(node_cores.max())
    members = pluralize(int((node_cores == max_core).sum()), "node")
    notes = [*simple.list_notes(), f"The maximum core is the {max_core}-core, of {members}."]
    return simple.build_result("cores", {"core": node_cores}, notes, max_core=max_core)


def compute_core_numbers(adjacency: CSRMatrix) -> Int64Array:
    """Return the core numbers of a symmetric adjacency matrix without self-loops."""
    arrays = adjacency.indptr, adjacency.indices, adjacency.degrees().astype(np.int32)
    return run_interruptible(_peel_nodes, *arrays, n_entries=adjacency.n_entries).astype(np.int64)


@kernel
def _peel_nodes(indptr: OffsetArray, indices: IndexArray, degrees: Int64Array) -> Int64Array:
    """Remove the nodes of degree k, for ascending k. ``degrees`` is clamped at k and returned."""
    remaining = np.empty(len(degrees), np.uint32)
    queue = np.empty(len(degrees) + 1, np.uint32)
    for index in range(len(degrees)):
        remaining[index] = index
    n_remaining = len(remaining)
    k = 0
    while n_remaining:
        head = 0
        tail = 0
        n_kept = 0
        for node in remaining[:n_remaining]:
            queue[tail] = node
            remaining[n_kept] = node
            tail += degrees[node] == k
            n_kept += degrees[node] > k
        while head < tail:
            node = np.int64(queue[head])
            head += 1
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                queue[np.uint64(tail)] = neighbour
                tail += degrees[neighbour] == k + 1
                degrees[neighbour] -= degrees[neighbour] > k
        n_remaining = n_kept
        k += 1
    return degrees
