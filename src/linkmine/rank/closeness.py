"""Closeness centrality and harmonic centrality."""

from functools import partial

import numpy as np

from linkmine.data.graph import Graph
from linkmine.rank._convergence import build_node_result, resolve_lengths
from linkmine.rank._source_sampling import SECONDS_PER_VISIT, check_exact_run_time, sample_sources
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray
from linkmine.runtime.intrinsics import popcount
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import (
    iter_with_progress,
    resolve_thread_count,
    run_chunks,
    split_evenly,
)
from linkmine.runtime.scratch import ScratchPool
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    blend,
    compare_less,
    dot,
    full_float64,
    get_vector_count,
    load,
)
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.multi_source_bfs import SOURCES_PER_BATCH, run_multi_source_bfs
from linkmine.sparse.multi_source_sssp import (
    ShortestPathScratch,
    check_edge_lengths,
    compute_distances,
    reset_scratch,
)
from linkmine.sparse.traversal import partition_by_bfs

_WIDTH = get_vector_count(SIMD_WIDTH)
_SECONDS_PER_BFS_VISIT = 1e-8 / SOURCES_PER_BATCH


def harmonic_centrality(
    graph: Graph,
    samples: int | None = None,
    weighted: bool = False,
    *,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Compute harmonic centrality: the sum of 1 / distance from each node to the others.

    Distances follow the direction of the edges.

    Parameters
    ----------
    samples
        Estimate from the distances to this many random nodes. An exact computation that would take
        an hour or more raises `linkmine.InputError`.
    weighted
        Use the cost attribute, or else the weights, as edge lengths; of parallel edges, the
        minimum.

    Examples
    --------
    >>> harmonic_centrality(Graph.from_edges([("a", "b"), ("b", "c")])).table.rows()
    [('a', 1.5), ('b', 1.0), ('c', 0.0)]
    """
    graph, notes = resolve_lengths(graph, weighted, threads)
    (_, _, reciprocals), note = _compute_distance_sums(graph, samples, weighted, seed, threads)
    notes.append(f"The sum of 1 over {note}.")
    return build_node_result(graph, "harmonic_centrality", {"score": reciprocals}, notes)


def closeness(
    graph: Graph,
    samples: int | None = None,
    weighted: bool = False,
    *,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Compute closeness centrality: 1 over a node's mean distance to the nodes that it reaches.

    The score is multiplied by the fraction of nodes reached (Wasserman and Faust), so that a node
    in a small component does not rank first. The arguments are those of `harmonic_centrality`.
    """
    graph, notes = resolve_lengths(graph, weighted, threads)
    (n_reached, totals, _), note = _compute_distance_sums(graph, samples, weighted, seed, threads)
    scores = np.divide(
        n_reached**2, totals * (graph.n_nodes - 1), out=np.zeros(len(totals)), where=totals > 0
    )
    notes.append(f"The fraction of nodes reached, divided by the mean of {note}.")
    return build_node_result(graph, "closeness", {"score": scores}, notes)


def _compute_distance_sums(
    graph: Graph, samples: int | None, weighted: bool, seed: int, threads: int | None
) -> tuple[Float64Array, str]:
    """Return rows of reachable node counts, distance sums and reciprocal sums, and a note."""
    adjacency = graph.incoming
    targets = sample_sources(graph, samples, seed)
    n_nodes = graph.n_nodes
    visits_per_source = adjacency.n_entries + 4 * n_nodes
    if samples is None:
        seconds_per_visit = SECONDS_PER_VISIT if weighted else _SECONDS_PER_BFS_VISIT
        check_exact_run_time("closeness", graph, n_nodes * visits_per_source * seconds_per_visit)
    if weighted:
        check_edge_lengths(adjacency)
        sources = partition_by_bfs(adjacency, SIMD_WIDTH)[0] if targets is None else targets
        sums = _sum_weighted_distances(adjacency, sources, resolve_thread_count(threads))
    else:
        hops = run_multi_source_bfs(adjacency, targets, threads=threads)
        sums = np.array([hops.source_counts, hops.distance_sums, hops.reciprocal_sums])
    note = f"the {'weighted distances' if weighted else 'hop counts'} from a node to the others"
    if targets is None:
        return sums, note
    n_others = np.full(n_nodes, len(targets))
    n_others[targets] -= 1
    return sums * (n_nodes - 1) / n_others, f"{note}, estimated from {len(targets):,} of them"


def _sum_weighted_distances(
    adjacency: CSRMatrix, sources: IndexArray, threads: int
) -> Float64Array:
    pool = ScratchPool(lambda: ShortestPathScratch.allocate(adjacency.n_rows))
    sums = np.zeros((3, adjacency.n_rows))
    cost = min(adjacency.n_entries + 64 * adjacency.n_rows, 1 << 23)
    chunks = split_evenly(-(-len(sources) // SIMD_WIDTH), cost)

    def search(start: int, stop: int) -> Float64Array:
        chunk = sources[SIMD_WIDTH * start : SIMD_WIDTH * stop]
        with pool.borrow() as scratch:
            return _sum_distances_from(*adjacency.pattern, adjacency.values(), chunk, scratch)

    run_batch = partial(run_chunks, search, threads=threads)
    for chunk_sums in iter_with_progress(run_batch, chunks, 4 * threads, "Measuring distances"):
        sums += chunk_sums
    return sums


@kernel
def _sum_distances_from(
    indptr: OffsetArray,
    indices: IndexArray,
    lengths: Float64Array,
    sources: IndexArray,
    scratch: ShortestPathScratch,
) -> Float64Array:
    """Return rows of each node's count of reaching ``sources``, distance sum and reciprocal sum."""
    sums = np.zeros((3, len(scratch.distances)))
    zeros = full_float64(0, _WIDTH)
    ones = full_float64(1, _WIDTH)
    for batch_start in range(0, len(sources), SIMD_WIDTH):
        batch_sources = sources[batch_start : batch_start + SIMD_WIDTH]
        n_reached = compute_distances(indptr, indices, lengths, batch_sources, 1.0, scratch)
        reached = scratch.order[:n_reached]
        for node in reached:
            distances = load(scratch.distances, node, _WIDTH)
            reached_lanes = compare_less(distances, np.inf) & compare_less(zeros, distances)
            sums[0, node] += popcount(np.int64(reached_lanes))
            sums[1, node] += dot(blend(reached_lanes, distances, zeros), ones)
            sums[2, node] += dot(blend(reached_lanes, ones / distances, zeros), ones)
        reset_scratch(reached, scratch)
    return sums
