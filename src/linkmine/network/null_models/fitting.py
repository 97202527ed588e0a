"""Fitting the parameters of random graph models to an observed graph."""

from collections.abc import Callable
from functools import partial
from math import ceil, expm1, log2

import numpy as np

from linkmine import generate
from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.communities import communities
from linkmine.network.triangles import measure_clustering

_MAX_BLOCKS = 40
_MAX_MIXTURE_DEGREE = 200  # from this degree up, Poisson noise is negligible
_EM_ITERATIONS = 300
_COPY_PROBABILITIES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


type FittedModel = tuple[Callable[..., Graph], str]
"""A model's sampler, which takes ``seed`` and ``threads``, and its parameters as text."""


def _fit_erdos_renyi(simple: SimpleGraph) -> FittedModel:
    """Infer the isolated nodes, which an edge list omits, from a zero-truncated Poisson law."""
    m = simple.n_edges
    mean_degree = truncated_mean = 2 * m / np.count_nonzero(simple.adjacency.degrees())
    for _ in range(50):  # to the fixed point
        mean_degree = truncated_mean * -expm1(-mean_degree)
    n = round(2 * m / mean_degree)
    return partial(generate.erdos_renyi, n, m=m), f"n={n}, m={m}"


def _fit_watts_strogatz(simple: SimpleGraph) -> FittedModel:
    """Clustering is the ring's times the probability that no edge of a triangle is rewired."""
    n, m = simple.graph.n_nodes, simple.n_edges
    k = 2 * min(max(round(m / n), 1), (n - 1) // 2)
    ring_clustering = 0.75 * (k - 2) / (k - 1)
    clustering_ratio = (
        measure_clustering(simple).statistics["mean_clustering"] / ring_clustering if k > 2 else 0
    )
    p = round(1 - min(clustering_ratio, 1) ** (1 / 3), 3)
    return partial(generate.watts_strogatz, n, k, p), f"k={k}, p={p:g}"


def _fit_barabasi_albert(simple: SimpleGraph) -> FittedModel:
    n, m = simple.graph.n_nodes, simple.n_edges
    edges_per_node = min(max(round(m / n), 1), n - 1)
    return partial(generate.barabasi_albert, n, edges_per_node), f"m={edges_per_node}"


def _fit_copying(simple: SimpleGraph) -> FittedModel:
    """Interpolate the copy probability that reproduces the graph's degree dispersion."""
    n, m = simple.graph.n_nodes, simple.n_edges
    edges_per_node = min(max(round(m / n + 0.25), 1), n - 1)

    def measure_dispersion(graph: SimpleGraph) -> float:
        degrees = graph.adjacency.degrees()
        return float(np.average(np.log(degrees.clip(1)), weights=degrees))

    dispersions = [
        measure_dispersion(SimpleGraph(generate.copying(n, edges_per_node, copy), simple.threads))
        for copy in _COPY_PROBABILITIES
    ]
    monotone = np.maximum.accumulate(dispersions)
    copy = round(float(np.interp(measure_dispersion(simple), monotone, _COPY_PROBABILITIES)), 2)
    draw = partial(generate.copying, n, edges_per_node, copy)
    return draw, f"m={edges_per_node}, copy={copy:g}"


def _fit_rmat(simple: SimpleGraph) -> FittedModel:
    """Draw more edges than the graph has, to compensate for duplicates."""
    n, m = simple.graph.n_nodes, simple.n_edges
    scale, n_draws = ceil(log2(n)), m
    draw = partial(generate.rmat, scale, directed=False)
    for _ in range(3):
        n_draws = min(round(n_draws * m / max(draw(n_draws).n_edges, 1)), 4 * m)
    return partial(draw, n_draws), f"scale={scale}, m={n_draws}"


def _fit_stochastic_blocks(simple: SimpleGraph) -> FittedModel:
    """Use the communities as blocks, with the smallest ones merged into one."""
    labels = communities(simple.to_graph(), threads=simple.threads).table["community"]
    blocks = labels.to_numpy().clip(max=_MAX_BLOCKS - 1)
    adjacency = simple.adjacency
    sizes = np.bincount(blocks)
    block_pairs = blocks[adjacency.row_indices()] * len(sizes) + blocks[adjacency.indices]
    edge_counts = np.bincount(block_pairs, minlength=len(sizes) ** 2).reshape(len(sizes), -1)
    probabilities = edge_counts / (np.outer(sizes, sizes) - np.diag(sizes)).clip(1)
    draw = partial(generate.stochastic_blocks, sizes.tolist(), probabilities)
    return draw, f"{len(sizes)} blocks"


def _fit_chung_lu(simple: SimpleGraph) -> FittedModel:
    """Fit the expected degrees as a Poisson mixture, by expectation-maximisation.

    Using each observed degree as its expectation would count the sampling variance twice.
    """
    from scipy.special import gammaln, xlogy

    expected = np.sort(simple.adjacency.degrees())
    n_low = int(np.searchsorted(expected, _MAX_MIXTURE_DEGREE))
    values, counts = np.unique(expected[:n_low], return_counts=True)
    likelihoods = np.exp(xlogy(values[:, None], values) - values - gammaln(values + 1)[:, None])
    mixture = counts.astype(np.float64)
    for _ in range(_EM_ITERATIONS):
        mixture *= counts / (likelihoods @ mixture) @ likelihoods
    expected[:n_low] = values[np.searchsorted(mixture.cumsum(), np.arange(n_low) + 0.5)]
    return partial(generate.chung_lu, expected), "expected degrees, fitted"


def _fit_rewiring(simple: SimpleGraph) -> FittedModel:
    return partial(generate.rewire, simple.to_graph(), swaps=5), "its degrees, exactly"


MODELS: dict[str, Callable[[SimpleGraph], FittedModel]] = {
    "Erdős-Rényi": _fit_erdos_renyi,
    "Watts-Strogatz": _fit_watts_strogatz,
    "Barabási-Albert": _fit_barabasi_albert,
    "copying": _fit_copying,
    "R-MAT": _fit_rmat,
    "stochastic blocks": _fit_stochastic_blocks,
    "Chung-Lu": _fit_chung_lu,
    "rewired": _fit_rewiring,
}
"""From the fewest parameters to the most."""
