"""Egonet anomaly detection by OddBall (Akoglu and others, PAKDD 2010)."""

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.triangles import measure_clustering
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, Int64Array


def odd_nodes(graph: Graph, *, threads: int | None = None) -> Result:
    """Detect anomalous nodes by OddBall: how far an egonet's edge count is from the expected one.

    An egonet is a node and its neighbours. The expected count is a power of the degree, fitted over
    all nodes with two or more neighbours.

    Returns
    -------
    Result
        ``node``, ``score``, ``kind`` (``star`` for too few edges, ``clique`` for too many),
        ``degree``, ``edges`` and the ``expected`` edges.
    """
    simple = SimpleGraph(graph, threads)
    degrees = simple.adjacency.degrees()
    edges = degrees + measure_clustering(simple).triangles
    is_fitted = degrees >= 2
    expected = edges.astype(np.float64)
    exponent = None
    if is_fitted.any():
        expected[is_fitted], exponent = _fit_power_law(degrees[is_fitted], edges[is_fitted])
    residuals = (edges - expected).round(9)
    ratios = np.maximum(edges, expected) / np.minimum(edges, expected).clip(1)
    scores = ratios * np.log1p(np.abs(residuals))
    kinds = pl.Series(["star", None, "clique"]).gather(np.sign(residuals).astype(np.int64) + 1)
    columns = {
        "score": scores,
        "kind": kinds,
        "degree": degrees,
        "edges": edges,
        "expected": expected,
    }
    notes = simple.list_notes()
    if exponent:
        notes.append(f"An egonet's edge count scales as the degree to the power {exponent:.2f}.")
    return simple.build_result("odd_nodes", columns, notes, exponent=exponent)


def _fit_power_law(degrees: Int64Array, edges: Int64Array) -> tuple[Float64Array, float]:
    """Fit a least-squares line in log-log space. Return the expected edge counts and the slope."""
    log_degrees = np.log(degrees)
    log_edges = np.log(edges)
    log_degrees -= log_degrees.mean()
    exponent = 0.0
    if np.ptp(degrees):
        exponent = float(np.sum(log_degrees * log_edges) / np.sum(log_degrees**2))
    expected = np.exp(log_edges.mean() + exponent * log_degrees)
    star_edges, clique_edges = degrees, degrees * (degrees + 1) / 2
    return expected.clip(star_edges, clique_edges), exponent
