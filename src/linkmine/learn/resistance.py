"""Effective resistances and spectral sparsification (Spielman and Srivastava, 2008)."""

from dataclasses import replace
from math import log

import numpy as np
import polars as pl

from linkmine.data.edges import Edges
from linkmine.data.graph import Graph
from linkmine.learn._solvers.laplacian import LaplacianSolver, compute_grounding
from linkmine.learn.laplacian import AffinityGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.random import draw_stream_key, random_bits
from linkmine.runtime.simd import SIMD_WIDTH
from linkmine.runtime.validation import check_int, check_seed
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr

_TOLERANCE = 1e-6
_SPARSIFICATION_SAMPLES = 32


def resistances(
    graph: Graph, samples: int = 208, *, seed: int = 0, threads: int | None = None
) -> Result:
    """Effective resistance of each edge, by random projection. Weights are conductances.

    The relative standard error is at most ``sqrt(2 / samples)``, about 10% by default.

    Returns
    -------
    Result
        ``source``, ``target``, ``resistance``, and ``leverage``, the resistance times the weight:
        1 for a bridge, and near 0 for an edge with many alternative paths.
    """
    samples = check_int("samples", samples, 1, 10**7)
    affinity = AffinityGraph(graph, threads)
    rng = np.random.default_rng(check_seed(seed))
    upper, leverages = _estimate_leverages(affinity, samples, rng)
    table = {
        "source": graph.ids.gather(upper.row_indices()),
        "target": graph.ids.gather(upper.indices),
        "resistance": leverages / upper.values(),
        "leverage": leverages,
    }
    note = f"Estimated from {samples:,} random projections, to about {(2 / samples) ** 0.5:.0%}."
    return Result(pl.DataFrame(table), affinity.build_info("resistances", [note]), ["leverage"])


def sparsify(
    graph: Graph, edges: int | None = None, *, seed: int = 0, threads: int | None = None
) -> Graph:
    """Spectral sparsification: sample about ``edges`` edges, with probability by leverage.

    The edges are reweighted so that every cut keeps its weight in expectation. A spanning forest is
    always kept, which preserves the components. The default is ``2 n ln n`` edges for n nodes. The
    notes report how much the weighted degrees changed.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree

    affinity = AffinityGraph(graph, threads)
    rng = np.random.default_rng(check_seed(seed))
    node_count = graph.n_nodes
    forest_size = node_count - affinity.component_count
    default_count = round(2 * node_count * log(node_count))
    edges = default_count if edges is None else check_int("edges", edges, 0)
    if edges < forest_size:
        raise InputError(f"edges is {edges:,}, but a spanning forest takes {forest_size:,} edges")
    upper, leverages = _estimate_leverages(affinity, _SPARSIFICATION_SAMPLES, rng)
    forest = minimum_spanning_tree(to_scipy_csr(replace(upper, weights=2 - leverages))).tocoo()
    endpoints = np.sort(forest.coords, axis=0).astype(np.uint32)
    leverages[upper.find(endpoints[0], endpoints[1], threads=threads)] = np.inf
    probabilities = _compute_inclusion_probabilities(leverages.clip(1e-300), edges)
    is_kept = rng.random(len(probabilities)) < probabilities
    sources, targets = upper.row_indices()[is_kept], upper.indices[is_kept]
    weights = upper.values()[is_kept] / probabilities[is_kept]
    sample = Edges(graph.info["origin"], graph.ids, sources, targets, weights)
    sparsifier = Graph.assemble(sample, False, threads=threads)
    degrees = affinity.degrees
    changes = np.abs(sparsifier.incoming.column_sums - degrees) / degrees.clip(1e-300)
    sparsifier.info["notes"].append(
        f"Kept {sparsifier.n_edges:,} of {upper.n_entries:,} edges by effective resistance. "
        f"Weighted degrees changed by {changes.mean():.1%} on average, "
        f"and at most {changes.max():.0%}."
    )
    return sparsifier


def _compute_inclusion_probabilities(leverages: Float64Array, sample_size: int) -> Float64Array:
    """Scale ``leverages`` so that, clipped at 1, they sum to ``sample_size``."""
    descending = np.sort(leverages)[::-1]
    is_finite, suffix_sums = ~np.isinf(descending), descending[::-1].cumsum()[::-1]
    scales = (sample_size - np.arange(len(descending)))[is_finite] / suffix_sums[is_finite]
    feasible_scales = scales[scales * descending[is_finite] <= 1]
    if not len(feasible_scales):
        return np.ones(len(leverages))
    return np.minimum(leverages * max(feasible_scales[0], 1e-300), 1)


def _estimate_leverages(
    affinity: AffinityGraph, sample_count: int, rng: np.random.Generator
) -> tuple[CSRMatrix, Float64Array]:
    """Return the upper triangle, and each edge's mean dissipated power under random currents."""
    adjacency = affinity.adjacency
    upper = adjacency.select(adjacency.row_indices() < adjacency.indices)
    solver = LaplacianSolver(adjacency, compute_grounding(affinity), affinity.threads)
    arrays = upper.indptr, upper.indices, upper.values()
    powers = np.zeros(upper.n_entries)
    for start in range(0, sample_count, SIMD_WIDTH):
        batch_size = min(SIMD_WIDTH, sample_count - start)
        currents = _draw_currents(*arrays, batch_size, draw_stream_key(rng))
        potentials = solver.solve(currents, _TOLERANCE, "Estimating resistances")
        _accumulate_powers(*arrays, potentials, powers)
    return upper, (powers / sample_count).clip(max=1)


@kernel
def _draw_currents(
    indptr: OffsetArray, indices: IndexArray, weights: Float64Array, count: int, key: np.uint64
) -> Float64Array:
    """Return each node's net current when every edge carries ``±sqrt(weight)``, ``count`` times."""
    currents = np.zeros((len(indptr) - 1, count))
    for node in range(len(currents)):
        for edge in range(indptr[node], indptr[node + 1]):
            sign_bits = np.int64(random_bits(key, edge))
            magnitude = np.sqrt(weights[edge])
            for sample in range(count):
                current = magnitude * (2 * (sign_bits >> sample & 1) - 1)
                currents[node, sample] += current
                currents[indices[edge], sample] -= current
    return currents


@kernel
def _accumulate_powers(
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array,
    potentials: Float64Array,
    powers: Float64Array,
) -> None:
    """Add each edge's ``weight * voltage**2`` to ``powers``, for every column of ``potentials``."""
    for node in range(len(potentials)):
        for edge in range(indptr[node], indptr[node + 1]):
            for sample in range(potentials.shape[1]):
                voltage = potentials[node, sample] - potentials[indices[edge], sample]
                powers[edge] += weights[edge] * voltage * voltage
