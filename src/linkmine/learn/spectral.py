"""Spectral clustering and Laplacian eigenmaps."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.io.labels import read_labels
from linkmine.learn._solvers.eigen import compute_lowest_eigenpairs
from linkmine.learn._solvers.kmeans import run_kmeans
from linkmine.learn.laplacian import AffinityGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.validation import check_int, check_seed
from linkmine.sparse.traversal import relabel_by_size

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_AUTO_CLUSTERS = 24
_MAX_EIGENVECTORS = 2000
_MIN_COMPONENT_FRACTION = 0.01  # of the nodes, for a component to be clustered when k is None


class _Subgraph:
    """The subgraph induced by ``node_mask``, which must select whole components."""

    def __init__(self, affinity: AffinityGraph, node_mask: BoolArray) -> None:
        self._affinity, self.nodes = affinity, np.flatnonzero(node_mask)
        self._excluded_count = len(node_mask) - len(self.nodes)
        self.adjacency, self.degrees = affinity.adjacency, affinity.degrees[self.nodes]
        self.component_count = len(np.unique(affinity.components[self.nodes]))
        if self._excluded_count:
            self.adjacency = self.adjacency.induce_subgraph(self.nodes)

    def compute_eigenpairs(self, count: int, seed: int) -> tuple[Float64Array, Float64Array]:
        count, seed = min(count, len(self.nodes)), check_seed(seed)
        values, vectors = compute_lowest_eigenpairs(
            self.adjacency, self.degrees, count, seed, self._affinity.threads
        )
        values[: self.component_count] = 0
        return values, vectors

    def scatter_values(self, values: Float64Array | Int64Array) -> pl.Series:
        """Return a value for each node of the whole graph, with null outside the subgraph."""
        series = pl.Series(values)
        if not self._excluded_count:
            return series
        return series.clear(self._affinity.graph.n_nodes).scatter(self.nodes, series)

    def list_notes(self, missing_output: str) -> list[str]:
        if self._affinity.component_count == 1:
            return []
        note = f"The graph has {self._affinity.component_count:,} components"
        if self._excluded_count:
            nodes = pluralize(self._excluded_count, "node")
            note += f"; {nodes} in the smaller ones have no {missing_output}"
        return [f"{note}."]


def spectral_clustering(
    graph: Graph,
    k: int | None = None,
    *,
    largest: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Spectral clustering: k-means on the row-normalised Laplacian eigenvectors (Ng and others).

    Parameters
    ----------
    k
        The number of clusters, which must be at least the number of components. By default it is
        chosen, up to 24, by the largest gap between the square roots of the eigenvalues, and
        components with under 1% of the nodes get no cluster.
    largest
        Cluster only the largest component.

    Returns
    -------
    Result
        ``node``, and its ``cluster``, numbered from 0 by descending ``size``. ``info`` has
        ``clusters``, ``components`` and the symmetric Laplacian's lowest ``eigenvalues``.

    Examples
    --------
    >>> graph = Graph.from_edges([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)])
    >>> spectral_clustering(graph).table["cluster"].to_list()
    [0, 0, 0, 1, 1, 1]
    """
    affinity = AffinityGraph(graph, threads)
    ranks, sizes = relabel_by_size(affinity.components)
    min_size = min(_MIN_COMPONENT_FRACTION * graph.n_nodes, int(sizes.max())) if k is None else 0
    subgraph = _Subgraph(affinity, ranks == 0 if largest else sizes >= min_size)
    node_count, notes = len(subgraph.nodes), subgraph.list_notes("cluster")
    if k is None:
        values, vectors = subgraph.compute_eigenpairs(_MAX_AUTO_CLUSTERS + 1, seed)
        gaps = np.diff(np.sqrt(values))[1 : node_count // 2]
        k = max(int(gaps.argmax()) + 2 if len(gaps) else 1, subgraph.component_count)
        suggestion = pluralize(k, "cluster")
        notes.append(f"The eigengap suggests {suggestion}. Override with {format_option('k')}.")
    else:
        k = check_int("k", k, 1, min(node_count, _MAX_EIGENVECTORS))
        if k < subgraph.component_count:
            raise InputError(
                f"the graph has {subgraph.component_count:,} components, but k is only {k:,}. "
                f"Raise it, or cluster only the largest with {format_option('largest', True)}"
            )
        pair_count = node_count if node_count <= _MAX_AUTO_CLUSTERS else k
        values, vectors = subgraph.compute_eigenpairs(pair_count, seed)
    if k == subgraph.component_count:
        assignments = affinity.components[subgraph.nodes]
    else:
        rows = vectors[:, :k] / np.linalg.norm(vectors[:, :k], axis=1, keepdims=True).clip(1e-300)
        assignments = run_kmeans(rows, k, np.random.default_rng(seed), affinity.threads)
    clusters, sizes = relabel_by_size(assignments)
    cluster_count = int(clusters.max()) + 1
    count_text = pluralize(cluster_count, "cluster")
    notes.append(f"Found {count_text}, the largest with {sizes.max():,} nodes.")
    table = {
        "node": graph.ids,
        "cluster": subgraph.scatter_values(clusters),
        "size": subgraph.scatter_values(sizes),
    }
    stats = {"clusters": cluster_count, "components": affinity.component_count}
    info = affinity.build_info("spectral_clustering", notes, **stats, eigenvalues=values.tolist())
    return Result(pl.DataFrame(table), info, ["cluster"], descending=False)


class Embedding(Result):
    """Coordinates ``x1``, ``x2`` and so on for each ``node``, and any ``label`` to colour it by."""

    def plot(self, n: int = 5000) -> Figure:
        """Plot the first two coordinates of a uniform sample of up to ``n`` nodes."""
        from linkmine.results.plots import plot_scatter

        if "x2" not in self.table:
            raise InputError("a plot needs two dimensions, but the embedding has one")
        rows = self.table.drop_nulls("x1")
        rows = rows.sample(min(max(n, 1), rows.height), seed=0, shuffle=True)
        return plot_scatter(rows["x1"], rows["x2"], rows.get_column("label", default=None))


def embed(
    graph: Graph,
    dimensions: int = 2,
    *,
    labels: Any = None,
    seed: int = 0,
    threads: int | None = None,
) -> Embedding:
    """Spectral embedding by Laplacian eigenmaps (Belkin and Niyogi, 2003).

    Only the largest component is embedded, because the relative position of components is
    undefined. Each coordinate has a degree-weighted mean of 0 and variance of 1. ``labels`` is as
    for `harmonic`.
    """
    affinity = AffinityGraph(graph, threads)
    subgraph = _Subgraph(affinity, relabel_by_size(affinity.components)[0] == 0)
    node_count = len(subgraph.nodes)
    if check_int("dimensions", dimensions, 1, _MAX_EIGENVECTORS) >= node_count:
        raise InputError(
            f"dimensions is {dimensions:,}, but must be less than the size of the largest "
            f"component, {node_count:,}"
        )
    values, vectors = subgraph.compute_eigenpairs(dimensions + 1, seed)
    null_vector = np.sqrt(subgraph.degrees / subgraph.degrees.sum())
    coordinates = _deflate_basis(vectors, null_vector) / null_vector[:, None]
    coordinates *= np.sign(coordinates[np.abs(coordinates).argmax(axis=0), np.arange(dimensions)])
    notes = subgraph.list_notes("coordinates")
    notes.append(f"Embedded {node_count:,} nodes by Laplacian eigenmaps.")
    table = {"node": graph.ids}
    table |= {f"x{i}": subgraph.scatter_values(x) for i, x in enumerate(coordinates.T, 1)}
    if labels is not None:
        table["label"] = read_labels(labels, graph.ids, notes, {}).decode()
    info = affinity.build_info("embed", notes, eigenvalues=values[1:].tolist())
    return Embedding(pl.DataFrame(table), info)


def _deflate_basis(vectors: Float64Array, null_vector: Float64Array) -> Float64Array:
    """Remove ``null_vector``, which may be mixed into any column, by a Householder reflection."""
    reflector = np.einsum("i,ij->j", null_vector, vectors)
    reflector[0] += np.copysign(np.linalg.norm(reflector), reflector[0])
    projections = np.einsum("ij,j->i", vectors, reflector) * (2 / (reflector @ reflector))
    return vectors[:, 1:] - np.outer(projections, reflector[1:])  # type: ignore[no-any-return]
