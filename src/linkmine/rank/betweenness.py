"""Betweenness centrality, exact or estimated from sampled sources."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.rank._brandes import BrandesScratch, run_brandes
from linkmine.rank._brandes_weighted import WeightedBrandesScratch, run_weighted_brandes
from linkmine.rank._convergence import build_node_result, resolve_lengths
from linkmine.rank._source_sampling import SECONDS_PER_VISIT, check_exact_run_time, sample_sources
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray, as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import iter_with_progress, split_by_size
from linkmine.runtime.scratch import ScratchPool
from linkmine.runtime.simd import SIMD_WIDTH
from linkmine.scale.engine import Engine
from linkmine.scale.factory import create_engine
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.multi_source_sssp import check_edge_lengths
from linkmine.sparse.traversal import partition_by_bfs

_WORK_PER_CHUNK = 1 << 25
_MAX_LOW_DEGREE = 6  # bounds the mean degree at an edge's endpoint in grids and road networks
_MIN_CHUNK_COUNT = 8  # chunks are also the batches from which the standard error is estimated


def betweenness(
    graph: Graph,
    samples: int | None = None,
    weighted: bool = False,
    *,
    seed: int = 0,
    engine: Any = None,
    threads: int | None = None,
) -> Result:
    """Compute betweenness centrality: how many shortest paths pass through each node.

    Each pair of other nodes contributes the fraction of its shortest paths that pass through the
    node. An undirected pair counts once.

    Parameters
    ----------
    samples
        Estimate from this many random sources. An exact computation that would take an hour or more
        raises `linkmine.InputError`.
    weighted
        Use the cost attribute, or else the weights, as edge lengths; of parallel edges, the
        minimum. Path lengths within a relative 1e-10 of each other are tied.
    engine
        ``dask``, a scheduler's address or a client, to distribute the sources. Each worker receives
        the whole graph.

    Returns
    -------
    Result
        ``node`` and ``score``; with ``samples``, also the score's ``stderr``.

    Examples
    --------
    >>> betweenness(Graph.from_edges([(1, 2), (2, 3), (3, 4)], directed=False)).table.rows()
    [(1, 0.0), (2, 2.0), (3, 2.0), (4, 0.0)]
    """
    graph, notes = resolve_lengths(graph, weighted, threads)
    engine = create_engine(engine, threads, "betweenness", ["dask"])
    threads = engine.threads
    adjacency = graph.outgoing(threads=threads)
    sources = sample_sources(graph, samples, seed)
    if weighted:
        check_edge_lengths(adjacency)
    adjacency = adjacency.drop_diagonal()
    n_nodes = graph.n_nodes
    pair_weight = 1 if graph.directed else 0.5
    if sources is None:
        scores, node_weights = (
            (np.zeros(n_nodes), np.ones(n_nodes)) if graph.directed else _contract_trees(adjacency)
        )
        search_graph = _SearchGraph(adjacency, node_weights, engine)
        if samples is None and engine.is_in_memory:
            check_exact_run_time("betweenness", graph, search_graph.estimate_seconds())
        all_sources = search_graph.list_sources(graph.directed)
        if len(all_sources):
            sums, _ = search_graph.sum_dependencies(all_sources)
            scores[search_graph.nodes] += pair_weight * sums
        columns, note = {"score": scores}, "All shortest paths were counted"
    else:
        sums, variances = _SearchGraph(adjacency, None, engine).sum_dependencies(sources)
        scale = pair_weight * n_nodes / len(sources)
        unsampled_fraction = 1 - len(sources) / n_nodes
        columns = {"score": scale * sums, "stderr": scale * np.sqrt(variances * unsampled_fraction)}
        note = f"Shortest paths were counted from {len(sources):,} random sources, and scaled up"
    if not np.isfinite(columns["score"]).all():
        raise InputError("a shortest-path count exceeds 1e308 and overflows float64")
    notes.append(f"{note}, by their {'total cost' if weighted else 'number of edges'}.")
    return build_node_result(graph, "betweenness", columns, notes, exact=sources is None)


class _SearchGraph:
    """The graph to search. With ``node_weights``, the nodes of positive weight, in BFS order."""

    def __init__(
        self, adjacency: CSRMatrix, node_weights: Float64Array | None, engine: Engine
    ) -> None:
        self._engine = engine
        if node_weights is None:
            self.adjacency = adjacency
            self._node_weights = np.ones(adjacency.n_rows)
            return
        order = partition_by_bfs(adjacency, adjacency.n_rows)[0]
        self.nodes = order[node_weights[order] > 0]
        new_indices = np.zeros(adjacency.n_rows, np.uint32)
        new_indices[self.nodes] = np.arange(len(self.nodes))
        subgraph = adjacency.take(self.nodes)
        subgraph = subgraph.select(node_weights[subgraph.indices] > 0)
        self.adjacency = replace(
            subgraph, indices=new_indices[subgraph.indices], n_columns=len(self.nodes)
        )
        self._node_weights = node_weights[self.nodes]
        degrees = self.adjacency.degrees()
        self._is_low_degree = bool(degrees @ degrees <= _MAX_LOW_DEGREE * degrees.sum())
        # Nearby sources reach a node at different BFS levels but in the same order, which suits
        # the weighted kernel.
        if self._is_low_degree:
            self.adjacency = replace(self.adjacency, weights=self.adjacency.values())

    def list_sources(self, directed: bool) -> IndexArray:
        """List the nodes with an out-edge, ordered so that the sources of a batch share paths."""
        adjacency = self.adjacency
        incoming = adjacency.transpose(threads=self._engine.threads) if directed else adjacency
        # BFS order groups a hub's in-neighbours. Without hubs, compact partitions work better.
        partition_size = SIMD_WIDTH if self._is_low_degree else incoming.n_rows
        order = partition_by_bfs(incoming, partition_size)[0]
        return order[adjacency.degrees()[order] > 0]

    def estimate_seconds(self) -> float:
        """Estimate the run time from all sources on two cores."""
        n_sources = np.count_nonzero(self.adjacency.degrees())
        return self._work_per_source * SECONDS_PER_VISIT * n_sources

    @property
    def _work_per_source(self) -> int:
        visits = self.adjacency.n_entries + 4 * self.adjacency.n_rows
        return visits if self.adjacency.weights is None else 2 * visits

    def sum_dependencies(self, sources: IndexArray) -> tuple[Float64Array, Float64Array]:
        """Return the dependencies summed over ``sources``, and that sum's sampling variance."""
        adjacency, node_weights = self.adjacency, self._node_weights
        pool: ScratchPool[Any] = ScratchPool(
            partial(BrandesScratch.allocate, adjacency.n_rows)
            if adjacency.weights is None
            else partial(WeightedBrandesScratch.allocate, adjacency)
        )
        chunk_size = min(_WORK_PER_CHUNK // self._work_per_source, len(sources) // _MIN_CHUNK_COUNT)
        chunk_multiple = SIMD_WIDTH if len(sources) >= 4 * SIMD_WIDTH else 1
        chunks = split_by_size(len(sources), max(chunk_size // chunk_multiple, 1) * chunk_multiple)

        search = self._engine.create_runner(
            partial(_search_chunk, adjacency, node_weights, sources, pool)
        )
        sums, square_sums = np.zeros((2, adjacency.n_rows))
        batch_size = max(_MIN_CHUNK_COUNT, 4 * self._engine.total_threads)
        chunk_sums = iter_with_progress(search, chunks, batch_size, "Betweenness")
        for chunk_sum, (start, stop) in zip(chunk_sums, chunks, strict=True):
            sums += chunk_sum
            square_sums += chunk_sum * chunk_sum / (stop - start)
        variances = (square_sums - sums * sums / len(sources)).clip(0) / max(len(chunks) - 1, 1)
        return sums, variances * len(sources)


def _search_chunk(
    adjacency: CSRMatrix,
    node_weights: Float64Array,
    sources: IndexArray,
    pool: ScratchPool[Any],
    chunk: tuple[int, int],
) -> Float64Array:
    arguments = as_readonly(node_weights), as_readonly(sources[slice(*chunk)])
    with pool.borrow() as scratch:
        if adjacency.weights is None:
            return run_brandes(*adjacency.pattern, *arguments, scratch)
        return run_weighted_brandes(*adjacency.pattern, adjacency.weights, *arguments, scratch)


def _contract_trees(adjacency: CSRMatrix) -> tuple[Float64Array, Float64Array]:
    """Contract each pendant tree into its root, since the paths within a tree are unique.

    Return each node's score from the contracted pairs, and the number of nodes that it represents.
    """
    components = partition_by_bfs(adjacency, adjacency.n_rows)[1]
    sizes = np.bincount(components)[components]
    return _contract_leaves(*adjacency.pattern, adjacency.degrees(), sizes)


@kernel
def _contract_leaves(
    indptr: OffsetArray, indices: IndexArray, degrees: Int64Array, component_sizes: Int64Array
) -> tuple[Float64Array, Float64Array]:
    """Merge nodes of degree 1 into their parents until none is left; return scores and weights."""
    scores = np.zeros(len(degrees))
    node_weights = np.ones(len(degrees))
    for start in range(len(degrees)):
        leaf = start
        while degrees[leaf] == 1:
            edge = indptr[leaf]
            while node_weights[indices[edge]] == 0:
                edge += 1
            parent = np.int64(indices[edge])
            scores[parent] += node_weights[leaf] * (
                component_sizes[leaf] - node_weights[leaf] - node_weights[parent]
            )
            node_weights[parent] += node_weights[leaf]
            node_weights[leaf] = 0
            degrees[leaf] = 0
            degrees[parent] -= 1
            leaf = int(parent)
    return scores, node_weights
