"""Triangle counting and clustering coefficients."""

from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import inlined, kernel, summing_kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.runtime.scratch import ScratchPool
from linkmine.sparse.csr import CSRMatrix


class Clustering(NamedTuple):
    """Each node's triangle count and clustering coefficient, and the whole graph's statistics."""

    triangles: Int64Array
    coefficients: Float64Array
    statistics: dict[str, Any]


class _OrientedGraph(NamedTuple):
    """Each node's neighbours of higher degree, in ``indices[indptr[node]:row_ends[node]]``."""

    indptr: OffsetArray
    row_ends: OffsetArray
    indices: IndexArray


def clustering(graph: Graph, *, directed: bool = False, threads: int | None = None) -> Result:
    """Count each node's triangles, and compute its local clustering coefficient.

    The coefficient is the fraction of pairs of its neighbours that are adjacent.

    Parameters
    ----------
    directed
        Count ordered pairs of neighbours, each linked only by an edge that way, as Graphalytics
        does. By default direction is ignored, like weights and loops.

    Returns
    -------
    Result
        ``node``, ``triangles`` and ``clustering``, which is 0 for a node with under two neighbours.
        ``info`` has the graph's ``triangles``, ``transitivity``, ``mean_clustering``, and
        ``mean_clustering_where_defined``, which leaves those nodes out.

    Examples
    --------
    >>> clustering(Graph.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)])).info["transitivity"]
    0.6
    """
    simple = SimpleGraph(graph, threads)
    triangles, coefficients, statistics = measure_clustering(simple)
    notes = simple.list_notes()
    if directed and graph.directed:
        unit_adjacency = replace(graph.incoming, weights=np.ones(graph.incoming.n_entries))
        unit_graph = Graph(graph.ids, unit_adjacency, directed=True, info=graph.info)
        arc_counts = unit_graph.to_undirected(threads=threads).incoming.drop_diagonal()
        triangle_counts = _count_triangles(arc_counts, simple.threads)
        coefficients, directed_statistics = _compute_clustering(
            triangle_counts, simple.adjacency, arcs_per_pair=2
        )
        statistics |= directed_statistics
        notes = ["Clustering counts each direction between two neighbours."]
    notes.append(
        f"There are {statistics['triangles']:,} triangles, "
        f"and the mean clustering is {statistics['mean_clustering']:.4f}."
    )
    columns: dict[str, Any] = {"triangles": triangles, "clustering": coefficients}
    return simple.build_result("clustering", columns, notes, **statistics)


def measure_clustering(simple: SimpleGraph) -> Clustering:
    """Count triangles and compute clustering coefficients, ignoring direction."""
    triangles = _count_triangles(simple.adjacency, simple.threads)
    coefficients, statistics = _compute_clustering(triangles, simple.adjacency)
    statistics = {"triangles": int(triangles.sum()) // 3, **statistics}
    return Clustering(triangles, coefficients, statistics)


def _compute_clustering(
    triangle_counts: Int64Array, adjacency: CSRMatrix, arcs_per_pair: int = 1
) -> tuple[Float64Array, dict[str, Any]]:
    coefficients, total, n_defined, transitivity = _divide_by_wedges(
        triangle_counts, adjacency.indptr, arcs_per_pair
    )
    return coefficients, {
        "mean_clustering": total / len(coefficients),
        "mean_clustering_where_defined": total / n_defined if n_defined else None,
        "transitivity": transitivity,
    }


@summing_kernel
def _divide_by_wedges(
    triangle_counts: Int64Array, indptr: OffsetArray, arcs_per_pair: int
) -> tuple[Float64Array, float, int, float]:
    """Return the coefficients, their sum, the count of defined ones, and the transitivity."""
    coefficients = np.empty(len(triangle_counts))
    total = 0.0
    n_defined = 0
    total_closed = 0.0
    total_wedges = 0.0
    for node in range(len(triangle_counts)):
        degree = float(indptr[node + 1] - indptr[node])
        n_wedges = degree * (degree - 1) / 2 * arcs_per_pair
        coefficients[node] = triangle_counts[node] / max(n_wedges, 1)
        total += coefficients[node]
        n_defined += n_wedges > 0
        total_closed += triangle_counts[node]
        total_wedges += n_wedges
    return coefficients, total, n_defined, total_closed / max(total_wedges, 1)


def _count_triangles(adjacency: CSRMatrix, threads: int) -> Int64Array:
    """Sum, for each node, the weight (1 or 2) of the opposite edge in each of its triangles.

    Edges are oriented towards the endpoint of higher degree, so each triangle is found once and no
    row is long.
    """
    degrees = adjacency.degrees().astype(np.uint32)
    n_nodes, indptr = adjacency.n_rows, adjacency.indptr
    row_ends = np.empty(n_nodes, np.int64)
    oriented = _OrientedGraph(indptr, row_ends, np.empty(adjacency.n_entries, np.uint32))
    multiplicities = None if adjacency.weights is None else adjacency.weights.astype(np.uint32)
    arrays = adjacency.indices, degrees, oriented, multiplicities
    n_wedges = sum(run_chunks(_orient_edges, adjacency.chunks, *arrays, threads=threads))
    pool = ScratchPool(lambda: (np.zeros(n_nodes, np.uint32), np.zeros(n_nodes, np.int64)))

    def count_chunk(start: int, stop: int) -> None:
        with pool.borrow() as (marks, counts):
            _count_closed_wedges(start, stop, oriented, multiplicities, marks, counts)

    cost = 2 + 2 * n_wedges // max(adjacency.n_entries, 1)
    run_chunks(count_chunk, split_by_entries(indptr, cost), threads=threads)
    return reduce(iadd, (counts for _, counts in pool.buffers))


@kernel
def _orient_edges(
    start: int,
    stop: int,
    indices: IndexArray,
    degrees: IndexArray,
    oriented: _OrientedGraph,
    multiplicities: IndexArray | None,
) -> int:
    """Fill a row range of ``oriented``, and return the sum of its squared out-degrees."""
    indptr, row_ends, higher_neighbours = oriented
    n_wedges = 0
    for node in range(start, stop):
        end = np.uint64(indptr[node])
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            higher_neighbours[end] = indices[edge]
            if multiplicities is not None:
                multiplicities[end] = multiplicities[edge]
            neighbour = indices[edge]
            # Ties in degree are broken by node index.
            end += np.uint64(degrees[neighbour] + np.int64(neighbour > node) > degrees[node])
        row_ends[node] = end
        n_wedges += (row_ends[node] - indptr[node]) ** 2
    return n_wedges


@kernel
def _count_closed_wedges(
    start: int,
    stop: int,
    oriented: _OrientedGraph,
    multiplicities: IndexArray | None,
    marks: IndexArray,
    counts: Int64Array,
) -> None:
    """Add the triangles whose lowest node is in the range to ``counts``.

    A neighbour's mark holds its edge's weight in the low two bits, and its count in the others.
    """
    indptr, row_ends, higher_neighbours = oriented
    for node in range(start, stop):
        out_edges = range(np.uint64(indptr[node]), np.uint64(row_ends[node]))
        for edge in out_edges:
            marks[higher_neighbours[edge]] = _get_multiplicity(multiplicities, edge)
        for edge in out_edges:
            middle = higher_neighbours[edge]
            middle_count = np.uint32(0)
            node_count = np.uint32(0)
            for closing_edge in range(np.uint64(indptr[middle]), np.uint64(row_ends[middle])):
                third = higher_neighbours[closing_edge]
                mark = marks[third]
                is_closed = np.uint32(mark != 0)
                marks[third] = mark + (is_closed * _get_multiplicity(multiplicities, edge) << 2)
                middle_count = np.uint32(middle_count + (mark & 3))
                if multiplicities is not None:
                    node_count = np.uint32(node_count + is_closed * multiplicities[closing_edge])
            counts[middle] += middle_count
            counts[node] += middle_count if multiplicities is None else node_count
        for edge in out_edges:
            counts[higher_neighbours[edge]] += marks[higher_neighbours[edge]] >> 2
            marks[higher_neighbours[edge]] = 0


@inlined
def _get_multiplicity(multiplicities: IndexArray | None, edge: Any) -> np.uint32:
    """Return the number of arcs that ``edge`` represents, which is 1 by default."""
    if multiplicities is None:
        return np.uint32(1)
    return np.uint32(multiplicities[edge])
