"""The distribution of shortest-path distances, and the diameter."""

from typing import TypedDict

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.confidence_intervals import get_t_quantile
from linkmine.runtime.jit import kernel
from linkmine.runtime.validation import check_float, check_seed
from linkmine.sparse.multi_source_bfs import SOURCES_PER_BATCH, run_multi_source_bfs
from linkmine.sparse.traversal import compute_hop_counts

_VISIT_BUDGET = 5e8  # visits of a node or an edge: a few seconds
_MIN_SAMPLES = 128  # four groups of 32 sources, to estimate the standard error
_MAX_SINGLE_SEARCHES = 64


class DistanceStatistics(TypedDict):
    """The summary of a distance distribution, under its keys in `Result.info`."""

    mean_distance: float | None
    mean_distance_interval: tuple[float, float] | None
    exact: bool
    samples: int


def distances(
    graph: Graph, samples: int | None = None, *, seed: int = 0, threads: int | None = None
) -> Result:
    """Compute the distance distribution: the number of connected pairs at each hop count.

    Direction and weights are ignored. The result is exact if that takes a few seconds, and
    otherwise estimated from random sources.

    Parameters
    ----------
    samples
        The number of sources, at least 128. The number of nodes makes the result exact.

    Returns
    -------
    Result
        ``distance``, ``pairs`` and their ``share``. ``info`` has ``mean_distance``, ``exact``,
        and otherwise the 95% ``mean_distance_interval``.
    """
    simple = SimpleGraph(graph, threads)
    pairs, statistics = measure_distances(simple, samples, seed)
    fractions = pairs / (pairs.sum() or 1)
    table = pl.DataFrame({"distance": np.arange(len(pairs)), "pairs": pairs, "share": fractions})
    notes = [*simple.list_notes(), describe_distances(statistics)]
    return Result(table[1:], simple.build_info("distances", notes, **statistics))


def measure_distances(
    simple: SimpleGraph, samples: int | None, seed: int
) -> tuple[Int64Array, DistanceStatistics]:
    """Return the number of pairs at each distance, and the summary statistics."""
    n_nodes = simple.adjacency.n_rows
    if samples is None:
        n_batches = int(_VISIT_BUDGET / _estimate_visits_per_batch(simple))
        is_affordable = n_batches * SOURCES_PER_BATCH >= n_nodes
        samples = n_nodes if is_affordable else SOURCES_PER_BATCH * min(max(n_batches, 1), 8)
    exact = samples == n_nodes or check_float("samples", samples, _MIN_SAMPLES, 2**62) >= n_nodes
    rng = np.random.default_rng(check_seed(seed))
    sources = None if exact else rng.choice(n_nodes, samples, replace=False).astype(np.uint32)
    hops = run_multi_source_bfs(simple.adjacency, sources, threads=simple.threads)
    n_paths, interval = hops.histogram.sum(), None
    mean = float(hops.distance_sums.sum() / n_paths) if n_paths else None
    if mean is not None and not exact:
        residuals = hops.lane_sums[:, 1] - mean * hops.lane_sums[:, 0]
        stderr = residuals.std(ddof=1) * np.sqrt(len(residuals) * (1 - samples / n_nodes)) / n_paths
        margin = get_t_quantile(len(residuals)) * float(stderr)
        interval = mean - margin, mean + margin
    pairs = hops.histogram / 2 * (1 if exact else n_nodes / samples)
    statistics: DistanceStatistics = {
        "mean_distance": mean,
        "mean_distance_interval": interval,
        "exact": exact,
        "samples": min(samples, n_nodes),
    }
    return pairs.round().astype(np.int64), statistics


def describe_distances(statistics: DistanceStatistics) -> str:
    """Return a note on the mean distance from `measure_distances`."""
    if statistics["mean_distance"] is None:
        return "No two nodes were found to be connected."
    sentence = f"The mean distance between connected nodes is {statistics['mean_distance']:.3f}"
    if statistics["mean_distance_interval"] is None:
        return f"{sentence}."
    low, high = statistics["mean_distance_interval"]
    interval = f"{low:.3f} to {high:.3f}, with 95% confidence"
    return f"{sentence}, as estimated from {statistics['samples']:,} nodes ({interval})."


def diameter(graph: Graph, *, threads: int | None = None) -> int:
    """Return the diameter: the largest distance between two connected nodes.

    Direction and weights are ignored. A few breadth-first searches usually suffice. If all nodes
    have about the same eccentricity, as in a ring or a random graph, it takes a search from most of
    them.
    """
    return bound_diameter(SimpleGraph(graph, threads), np.inf)[0]


def bound_diameter(simple: SimpleGraph, visit_budget: float = _VISIT_BUDGET) -> tuple[int, int]:
    """Bound each node's eccentricity from both sides (Takes and Kosters, 2011).

    Return the diameter's lower and upper bounds, once they meet or ``visit_budget`` is exhausted.
    """
    adjacency, max_eccentricity = simple.adjacency, 0
    degrees = adjacency.degrees()
    visits_per_search = adjacency.n_entries + adjacency.n_rows
    lower = np.zeros(adjacency.n_rows, np.int64)
    upper = np.bincount(simple.components)[simple.components] - 1
    is_unsearched = np.ones(adjacency.n_rows, np.bool_)
    for search in range(int(min(_MAX_SINGLE_SEARCHES, max(visit_budget / visits_per_search, 4)))):
        if not len(candidates := np.flatnonzero(upper > max_eccentricity)):
            return max_eccentricity, max_eccentricity
        # A peripheral source raises the lower bound, and a central one reduces the upper bound.
        if search % 2:
            source = candidates[np.argmax(_build_sort_keys(upper[candidates], degrees[candidates]))]
        else:
            component = simple.components[candidates[upper[candidates].argmax()]]
            nodes = np.flatnonzero(is_unsearched & (simple.components == component))
            source = nodes[np.argmin(_build_sort_keys(lower[nodes], degrees[nodes]))]
        hops = compute_hop_counts(adjacency, np.array([source], np.uint32))
        max_eccentricity = max(max_eccentricity, _tighten_bounds(hops, lower, upper))
        is_unsearched[source] = False
    undecided = np.flatnonzero(upper > max_eccentricity).astype(np.uint32)
    n_batches = len(undecided) / SOURCES_PER_BATCH
    if not n_batches or n_batches * _estimate_visits_per_batch(simple) > visit_budget:
        return max_eccentricity, max(max_eccentricity, int(upper.max()))
    histogram = run_multi_source_bfs(adjacency, undecided, threads=simple.threads).histogram
    max_eccentricity = max(max_eccentricity, len(histogram) - 1)
    return max_eccentricity, max_eccentricity


def _build_sort_keys(bounds: Int64Array, degrees: Int64Array) -> Int64Array:
    """Order by ``bounds``. In a tie, a node of lower degree counts as more peripheral."""
    return (bounds << 32) - degrees


@kernel
def _tighten_bounds(hops: Int64Array, lower: Int64Array, upper: Int64Array) -> int:
    """Apply the triangle inequality to one search, and return its source's eccentricity."""
    eccentricity = 0
    for distance in hops:
        eccentricity = max(eccentricity, distance)
    for node, distance in enumerate(hops):
        lower[node] = (
            max(lower[node], distance, eccentricity - distance) if distance >= 0 else lower[node]
        )
        upper[node] = min(upper[node], eccentricity + distance) if distance >= 0 else upper[node]
    return eccentricity


def _estimate_visits_per_batch(simple: SimpleGraph) -> int:
    """Estimate a multi-source BFS's work: a node is visited once per distinct source distance."""
    adjacency = simple.adjacency
    largest = np.bincount(simple.components).argmax()
    source = np.flatnonzero(simple.components == largest)[:1].astype(np.uint32)
    depth = int(compute_hop_counts(adjacency, source).max())
    return (adjacency.n_entries + 4 * adjacency.n_rows) * min(depth // 2 + 1, SOURCES_PER_BATCH)
