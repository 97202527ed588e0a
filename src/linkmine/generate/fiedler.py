"""The Fiedler random graph, after Freno, Keller, Garriga and Tommasi (UAI 2012).

A pair's neighbourhood is the two nodes and all their neighbours. Its delta is how much an edge
between the two raises that subgraph's algebraic connectivity, the Laplacian's second eigenvalue.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np
import polars as pl

from linkmine.data.graph import Graph, check_graph
from linkmine.data.ids.mapping import find_codes
from linkmine.generate._base import build_graph
from linkmine.generate.independent_edges import erdos_renyi
from linkmine.linalg.gemm import limit_blas_threads
from linkmine.results.result import Result
from linkmine.runtime.arrays import BoolArray, Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.progress import Progress
from linkmine.runtime.validation import check_int, check_seed

_MAX_NODES = 2000
_MAX_EDGES = 10_000
_MAX_TRAINING_PAIRS = 2000
_GRID = np.linspace(0, np.sqrt(2), 256)  # roots of deltas, which are at most 2
_MIN_BANDWIDTH = 0.01


class FiedlerModel:
    """Fit the Fiedler random graph model, which predicts an edge from a pair's delta.

    The density of the delta's square root is estimated for edges and for non-edges of a small
    graph, with Gaussian kernels. Direction, weights and self-loops are ignored.
    """

    def __init__(self, graph: Graph, *, seed: int = 0) -> None:
        if check_graph(graph).n_nodes > _MAX_NODES or graph.n_edges > _MAX_EDGES:
            raise InputError(
                f"the Fiedler model takes up to {_MAX_NODES:,} nodes and {_MAX_EDGES:,} edges, "
                f"not {graph}"
            )
        self._graph = graph
        self._adjacency = _build_dense_adjacency(graph)
        rng = np.random.default_rng(check_seed(seed))
        sources, targets = np.triu_indices(graph.n_nodes, 1)
        weighted_densities = []
        for is_edge in (True, False):
            pairs = np.flatnonzero(self._adjacency[sources, targets] == is_edge)
            if not len(pairs):
                raise InputError("the Fiedler model needs both an edge and a pair without one")
            examples = rng.permutation(pairs)[:_MAX_TRAINING_PAIRS]
            endpoints = zip(sources[examples].tolist(), targets[examples].tolist(), strict=True)
            with limit_blas_threads():
                roots = np.sqrt([_compute_delta(self._adjacency, *pair) for pair in endpoints])
            weighted_densities.append(len(pairs) * _estimate_density(roots))
        self._odds: Float64Array = weighted_densities[0] / weighted_densities[1]

    def chances(self, pairs: Iterable[tuple[object, object]]) -> Result:
        """Return each pair's ``delta`` and conditional edge probability, ``chance``.

        The probability is conditional on all the other pairs.
        """
        ids = self._graph.ids
        endpoint_ids = [end for source, target in pairs for end in (source, target)]
        endpoints = find_codes(ids, endpoint_ids, "node").reshape(-1, 2)
        if (endpoints[:, 0] == endpoints[:, 1]).any():
            raise InputError("a pair needs two different nodes")
        deltas = np.array([_compute_delta(self._adjacency, *pair) for pair in endpoints])
        odds = np.interp(np.sqrt(deltas), _GRID, self._odds)
        table = {
            "source": ids.gather(endpoints[:, 0]),
            "target": ids.gather(endpoints[:, 1]),
            "delta": deltas,
            "chance": odds / (1 + odds),
        }
        info = {"method": "fiedler", "input": self._graph.info, "notes": []}
        return Result(pl.DataFrame(table), info, ["chance"])

    def sample(self, n: int | None = None, *, sweeps: int = 30, seed: int = 0) -> Graph:
        """Sample a graph of the same mean degree, by default with the same number of nodes.

        Starting from a random graph, each edge gets ``sweeps`` Metropolis proposals to move to a
        random pair, which are accepted by the ratio of the two pairs' odds.
        """
        n = check_int("n", self._graph.n_nodes if n is None else n, 2, _MAX_NODES)
        sweeps = check_int("sweeps", sweeps, 0, 100_000)
        n_edges = min(round(self._adjacency.sum() / 2 * n / len(self._adjacency)), n * (n - 1) // 2)
        adjacency = _build_dense_adjacency(erdos_renyi(n, m=n_edges, seed=seed))
        rng = np.random.default_rng([seed, 1])
        edges = np.argwhere(np.triu(adjacency))

        def compute_odds(source: int, target: int) -> float:
            root = np.sqrt(_compute_delta(adjacency, source, target))
            return float(np.interp(root, _GRID, self._odds))

        with Progress("Moving edges") as progress, limit_blas_threads():
            for sweep, index in product(range(sweeps), range(n_edges)):
                old_edge = edges[index].copy()
                new_edge = rng.integers(n, size=2)
                if new_edge[0] != new_edge[1] and not adjacency[new_edge[0], new_edge[1]]:
                    adjacency[old_edge, old_edge[::-1]] = False
                    is_accepted = rng.random() * compute_odds(*old_edge) < compute_odds(*new_edge)
                    kept_edge = edges[index] = new_edge if is_accepted else old_edge
                    adjacency[kept_edge, kept_edge[::-1]] = True
                progress.update(sweep / sweeps)
        return build_graph("Fiedler", n, edges[:, 0], edges[:, 1], directed=False, threads=1)


def fiedler(graph: Graph, n: int | None = None, *, sweeps: int = 30, seed: int = 0) -> Graph:
    """Fit a `FiedlerModel` to a small graph, and sample a graph from it."""
    return FiedlerModel(graph, seed=seed).sample(n, sweeps=sweeps, seed=seed)


def _build_dense_adjacency(graph: Graph) -> BoolArray:
    adjacency = np.zeros((graph.n_nodes, graph.n_nodes), np.bool_)
    sparse = graph.incoming.drop_diagonal()
    adjacency[sparse.row_indices(), sparse.indices] = True
    return adjacency | adjacency.T


def _compute_delta(adjacency: BoolArray, source: int, target: int) -> float:
    is_neighbour = adjacency[source] | adjacency[target]
    is_neighbour[source] = is_neighbour[target] = False
    nodes = np.append([source, target], np.flatnonzero(is_neighbour))
    # The neighbourhood's Laplacians without and with the edge, whose endpoints come first.
    laplacians = np.repeat(-adjacency[nodes][None, :, nodes].astype(np.float64), 2, axis=0)
    laplacians[:, 0, 1] = laplacians[:, 1, 0] = 0, -1
    laplacians[:, np.arange(len(nodes)), np.arange(len(nodes))] = -laplacians.sum(axis=2)
    without_edge, with_edge = np.linalg.eigvalsh(laplacians)[:, 1]
    return max(round(float(with_edge - without_edge), 12), 0.0)


def _estimate_density(values: Float64Array) -> Float64Array:
    """Return a kernel density estimate on the grid, with a uniform pseudocount to avoid zeros."""
    bandwidth = max(0.9 * values.std() * len(values) ** -0.2, _MIN_BANDWIDTH)  # Silverman's rule
    kernels = np.exp(-0.5 * ((_GRID - values[:, None]) / bandwidth) ** 2)
    total = (kernels / kernels.sum(axis=1, keepdims=True)).sum(axis=0) + 1 / len(_GRID)
    return total / total.sum()  # type: ignore[no-any-return]
