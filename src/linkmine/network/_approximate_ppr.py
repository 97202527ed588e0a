"""Approximate personalised PageRank by local push (Andersen, Chung and Lang, FOCS 2006)."""

import numpy as np

from linkmine.linalg.top_k import allocate_heaps, select_top_positive
from linkmine.runtime.arrays import IndexArray, OffsetArray, UInt64Array
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.sparse.csr import CSRMatrix

_DAMPING = np.float32(0.85)
_RESIDUAL_PER_EDGE = np.float32(1e-5)
"""The push threshold: a node pushes once its residual exceeds this times its degree."""


def find_top_k_by_ppr(
    adjacency: CSRMatrix, nodes: IndexArray, k: int, excluded: CSRMatrix, *, threads: int
) -> UInt64Array:
    """Find each node's ``k`` highest personalised PageRanks outside its row of ``excluded``."""
    heaps = allocate_heaps(len(nodes), k)
    chunks = split_evenly(len(nodes), cost=min(20 * adjacency.n_entries, 1 << 18))
    arrays = adjacency.indptr, adjacency.indices, (excluded.indptr, excluded.indices)
    run_chunks(_run_local_push, chunks, *arrays, nodes, heaps, threads=threads)
    return heaps


@kernel
def _run_local_push(
    start: int,
    stop: int,
    indptr: OffsetArray,
    indices: IndexArray,
    excluded: tuple[OffsetArray, IndexArray],
    nodes: IndexArray,
    heaps: UInt64Array,
) -> None:
    """Push from each of ``nodes[start:stop]``, and store its top k in ``heaps``."""
    n_nodes = len(indptr) - 1
    excluded_indptr, excluded_indices = excluded
    inflow, residual, scores = np.zeros((3, n_nodes), np.float32)
    reached = np.empty(n_nodes + 1, np.uint32)
    keys = np.empty(n_nodes, np.uint64)
    for row in range(start, stop):
        source = nodes[row]
        reached[0] = source
        inflow[source] = 1
        residual[source] = 1
        n_reached = 1
        has_pushed = True
        while has_pushed:
            has_pushed = False
            index = 0
            while index < n_reached:
                node = np.int64(reached[index])
                index += 1
                neighbours = indices[indptr[node] : indptr[node + 1]]
                # The source and its neighbours always push once, however many edges they have.
                is_first_push = (
                    residual[node] == inflow[node]
                    and index <= 1 + indptr[source + 1] - indptr[source]
                )
                if len(neighbours) and (
                    residual[node] > _RESIDUAL_PER_EDGE * len(neighbours) or is_first_push
                ):
                    contribution = _DAMPING * residual[node] / np.float32(len(neighbours))
                    residual[node] = 0
                    has_pushed = True
                    for neighbour in neighbours:
                        reached[np.uint64(n_reached)] = neighbour
                        n_reached += inflow[neighbour] == 0
                        inflow[neighbour] += contribution
                        residual[neighbour] += contribution
        for node in excluded_indices[excluded_indptr[row] : excluded_indptr[row + 1]]:
            inflow[node] = 0
        for index, node in enumerate(reached[:n_reached]):
            scores[index] = (1 - _DAMPING) * inflow[node]
            inflow[node] = 0
            residual[node] = 0
        n_selected = select_top_positive(scores[:n_reached], reached, heaps.shape[1], keys)
        for index in range(n_selected):
            heaps[row, index] = keys[index]
