"""Eigenvector centrality (Bonacich, J. Math. Sociol. 2(1), 1972)."""

from dataclasses import replace

import numpy as np

from linkmine.data.graph import Graph
from linkmine.linalg.spmv import matvec, rescale_weights
from linkmine.rank._convergence import (
    ConvergenceMonitor,
    SolverOptions,
    build_node_result,
    prepare_graph,
)
from linkmine.rank._solvers.anderson import iterate_anderson
from linkmine.rank._solvers.arnoldi import Eigenpair, compute_leading_eigenpair
from linkmine.rank._solvers.linear_system import CSRSystem
from linkmine.results.result import Result
from linkmine.runtime.arrays import BoolArray, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.traversal import compute_hop_counts, label_strong_components

_METHOD = "Eigenvector centrality"
_TOLERANCE_MARGIN = 100


def eigenvector(
    graph: Graph,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    max_iterations: int = 10_000,
    threads: int | None = None,
) -> Result:
    """Compute eigenvector centrality: the leading eigenvector of the adjacency matrix.

    A node's score is proportional to the total score of its in-neighbours. Only the component with
    the largest eigenvalue, and the nodes that it reaches, score above zero. Tied components all
    score, as in power iteration from equal scores; eigenvalues that agree to within about ``tol``
    count as tied.

    Parameters
    ----------
    graph
        An undirected graph with an edge, or a directed one with a cycle.
    tol
        The relative L1 error to reach, as estimated from the residual and the spectral gap.
    weighted, max_iterations, threads
        As for `pagerank`.

    Returns
    -------
    Result
        Columns ``node`` and ``score``, of Euclidean length 1. ``info`` has ``eigenvalue`` and
        ``error_estimate``.

    Examples
    --------
    >>> path = Graph.from_edges([("a", "b"), ("b", "c")], directed=False)
    >>> eigenvector(path).table["score"].round(4).to_list()
    [0.5, 0.7071, 0.5]
    """
    graph = prepare_graph(graph, weighted)
    options = SolverOptions(tol, max_iterations, Engine(threads))
    adjacency, labels, cyclic_adjacency = _select_cyclic_edges(graph)
    if cyclic_adjacency.n_entries == 0:
        raise InputError(
            "eigenvector centrality is undefined here: the graph has no cycle, so every "
            "eigenvalue is 0. Use PageRank or Katz centrality"
        )
    if labels is None:
        eigenpair = _compute_perron_pair(cyclic_adjacency, options, _METHOD, symmetric=True)
    else:
        # Without symmetry a small residual can hide a larger error, which also grows downstream.
        strict_options = replace(options, tol=max(min(tol, 1e-6) / _TOLERANCE_MARGIN, 1e-15))
        eigenpair = _compute_perron_pair(cyclic_adjacency, strict_options, _METHOD, symmetric=False)
        if cyclic_adjacency.n_entries < adjacency.n_entries:
            eigenpair = _propagate_downstream(eigenpair, adjacency, labels, strict_options)
        eigenpair = eigenpair._replace(error=min(_TOLERANCE_MARGIN * eigenpair.error, tol))
    scores = eigenpair.vector / eigenpair.vector.max()
    scores /= np.sqrt(np.square(scores).sum())
    value, _, iterations, error = eigenpair
    note = (
        f"Eigenvector centrality of L2 norm 1, for the eigenvalue {value:.6g}. After "
        f"{pluralize(iterations, 'iteration')} the relative error is about {error:.1e}."
    )
    stats = {"tol": tol, "iterations": iterations, "error_estimate": error, "eigenvalue": value}
    return build_node_result(graph, "eigenvector", {"score": scores}, [note], **stats)


def compute_spectral_radius(graph: Graph, options: SolverOptions, task: str) -> float:
    """Return the largest eigenvalue of the adjacency matrix."""
    _, labels, cyclic_adjacency = _select_cyclic_edges(graph)
    if not cyclic_adjacency.n_entries:
        return 0.0
    return _compute_perron_pair(cyclic_adjacency, options, task, symmetric=labels is None).value


def _select_cyclic_edges(graph: Graph) -> tuple[CSRMatrix, IndexArray | None, CSRMatrix]:
    """Return the adjacency, a directed graph's strong components, and the edges within those.

    Edges between components change no eigenvalue, but long chains of them make any solver report
    spurious ones.
    """
    adjacency = graph.incoming.drop_zeros()
    if not graph.directed:
        return adjacency, None, adjacency
    labels = label_strong_components(adjacency)
    is_internal = np.repeat(labels, adjacency.degrees()) == labels[adjacency.indices]
    return adjacency, labels, adjacency.select(is_internal)


def _compute_perron_pair(
    cyclic_adjacency: CSRMatrix, options: SolverOptions, task: str, *, symmetric: bool
) -> Eigenpair:
    adjacency, weight_unit = rescale_weights(cyclic_adjacency)
    eigenpair = compute_leading_eigenpair(
        lambda scores, out: matvec(adjacency, scores, options.threads, out),
        (adjacency.degrees() > 0).astype(np.float64),
        options,
        task,
        symmetric=symmetric,
    )
    return eigenpair._replace(value=weight_unit * eigenpair.value)


def _propagate_downstream(
    eigenpair: Eigenpair, adjacency: CSRMatrix, labels: IndexArray, options: SolverOptions
) -> Eigenpair:
    """Extend the eigenvector from the dominant components to the nodes that they reach."""
    is_dominant = _mask_dominant_nodes(eigenpair, adjacency, labels)
    system = CSRSystem(
        adjacency.select(np.repeat(~is_dominant, adjacency.degrees())),
        np.where(is_dominant, eigenpair.vector, 0),
        np.full(adjacency.n_rows, 1 / eigenpair.value),
        options.engine,
    )
    with ConvergenceMonitor(_METHOD, options) as convergence:
        for unknowns, stats in iterate_anderson(system):
            error = stats.total_change / (1 + abs(stats.total))
            if error <= options.tol:
                scores = np.maximum(system.expand_solution(unknowns)[0], 0)
                break
            convergence.record_iteration(error)
    iterations = eigenpair.iterations + convergence.iterations + 1
    return Eigenpair(eigenpair.value, scores, iterations, eigenpair.error + error)


def _mask_dominant_nodes(
    eigenpair: Eigenpair, adjacency: CSRMatrix, labels: IndexArray
) -> BoolArray:
    """Mask the dominant components, except those upstream of another, whose scores tend to 0."""
    masses = np.bincount(labels, weights=eigenpair.vector)
    # The solver leaves the mass of the other components far below this threshold.
    is_dominant_component = masses > 1e-5 * masses.max()
    is_dominant: BoolArray = is_dominant_component[labels]
    if np.count_nonzero(is_dominant_component) > 1:
        rows = adjacency.row_indices()
        is_entering_edge = is_dominant[rows] & (labels[rows] != labels[adjacency.indices])
        is_dominant &= compute_hop_counts(adjacency, adjacency.indices[is_entering_edge]) < 0
    return is_dominant
