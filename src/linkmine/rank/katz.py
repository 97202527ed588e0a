"""Katz centrality (Katz, Psychometrika 18(1), 1953)."""

from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.linalg.spmv import rescale_weights
from linkmine.rank._convergence import (
    ConvergenceMonitor,
    SolverOptions,
    build_node_result,
    create_adjacency_operator,
    prepare_graph,
    select_engine,
)
from linkmine.rank._solvers.anderson import iterate_anderson
from linkmine.rank._solvers.linear_system import CSRSystem, OperatorSystem, create_linear_system
from linkmine.rank.eigenvector import compute_spectral_radius
from linkmine.rank.hits import compute_leading_singular_pair, has_positive_weight
from linkmine.results.result import Result
from linkmine.runtime.errors import ConvergenceError, InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_float
from linkmine.scale.engine import Engine, LinearOperator, Vector

_RELATIVE_ROUNDING_ERROR = 2 * float(np.finfo(np.float64).eps)
_ALPHA_CHECK_ITERATION = 60
_MAX_EDGES_FOR_ALPHA_CHECK = 50_000_000


def katz(
    graph: Graph,
    alpha: float | None = None,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    max_iterations: int = 10_000,
    engine: Any = None,
    threads: int | None = None,
) -> Result:
    """Compute Katz centrality: the walks that end at each node, weighted by ``alpha ** length``.

    This solves ``x = alpha * A.T @ x + 1``, so a node without in-edges scores 1.

    Parameters
    ----------
    graph
        Any graph.
    alpha
        The attenuation factor. It must be below 1 over the largest eigenvalue, or the series
        diverges. The default is 0.5 over the largest singular value, to two digits, which converges
        on every graph.
    tol
        The maximum relative error of any score.
    weighted, max_iterations, engine, threads
        As for `pagerank`.

    Returns
    -------
    Result
        Columns ``node`` and ``score``, not rescaled. ``info`` has ``alpha``, and ``error_bound``,
        a proven bound on each score's relative error.

    Examples
    --------
    >>> katz(Graph.from_edges([("a", "b"), ("b", "c")]), alpha=0.5).table["score"].to_list()
    [1.0, 1.5, 1.75]
    """
    graph = prepare_graph(graph, weighted)
    if alpha is not None:
        check_float("alpha", alpha, 0, np.inf)
    engine = select_engine(graph, engine, threads, "Katz")
    options = SolverOptions(tol, max_iterations, engine)
    adjacency, weight_unit = create_adjacency_operator(graph, engine, rescale=True)
    if alpha is None:
        has_edges = has_positive_weight(graph)
        alpha = _choose_default_alpha(adjacency, weight_unit, options) if has_edges else 0.5
    base, scale = engine.xp.ones(1), engine.xp.full(1, alpha * weight_unit, float)
    system = create_linear_system(
        rescale_weights(graph.incoming)[0], adjacency, base, scale, engine
    )
    alpha = float(alpha)
    scores, iterations, error_bound = _solve_katz(system, graph, alpha, options)
    note = (
        f"Katz centrality with alpha {alpha:g}. After {pluralize(iterations, 'iteration')} "
        f"each score's relative error is at most {error_bound:.1e}."
    )
    stats = {"alpha": alpha, "tol": tol, "iterations": iterations, "error_bound": error_bound}
    columns = {"score": engine.to_host(scores)}
    return build_node_result(graph, "katz", columns, [note], **stats, engine=engine.name)


def _choose_default_alpha(
    adjacency: LinearOperator, weight_unit: float, options: SolverOptions
) -> float:
    """Use the singular value: unlike the eigenvalue, it also bounds an acyclic graph's scores."""
    loose_options = SolverOptions(1e-3, 10_000, options.engine, eigenvalue_only=True)
    singular_value = compute_leading_singular_pair(adjacency, loose_options, "Choosing alpha").value
    return float(f"{0.5 / weight_unit / singular_value:.2g}")


def _solve_katz(
    system: CSRSystem | OperatorSystem, graph: Graph, alpha: float, options: SolverOptions
) -> tuple[Vector, int, float]:
    """Iterate until the scores are positive and no residual exceeds the tolerance.

    That proves alpha to be below its limit, and bounds each relative error by the largest residual,
    because the exact scores are the inverse matrix, which is non-negative, times ones. So the
    spectral radius is computed only if the iteration stalls or is slow.
    """
    with ConvergenceMonitor("Katz", options) as convergence:
        for unknowns, stats in iterate_anderson(system):
            error = 0.5 * stats.largest_change  # an estimate, which triggers the exact check
            max_score = float(unknowns.max()) if len(unknowns) else 1.0
            is_too_large = not _RELATIVE_ROUNDING_ERROR * max_score < options.tol
            if error <= options.tol and not is_too_large:
                scores, residual = system.expand_solution(unknowns)
                max_residual = max(float(residual.max()), -float(residual.min()))
                error = max_residual + _RELATIVE_ROUNDING_ERROR * max_score
                if error <= options.tol and (not len(unknowns) or float(unknowns.min()) > 0):
                    break
            # Negated here and above, so that a NaN counts as too large and as stalled.
            is_stalled = not stats.total_change > _RELATIVE_ROUNDING_ERROR * abs(stats.total)
            is_slow = convergence.iterations + 1 in (_ALPHA_CHECK_ITERATION, options.max_iterations)
            if is_stalled or is_slow:
                _check_alpha_below_limit(graph, alpha, options)
            if is_stalled and is_too_large:
                raise ConvergenceError(
                    f"Katz scores grow too large to compute to tol={options.tol:g}. Lower alpha"
                )
            convergence.record_iteration(error)
    return scores, convergence.iterations + 1, error


def _check_alpha_below_limit(graph: Graph, alpha: float, options: SolverOptions) -> None:
    if not options.engine.is_in_memory and graph.incoming.n_entries > _MAX_EDGES_FOR_ALPHA_CHECK:
        return  # it would need the whole graph in memory
    radius_options = SolverOptions(1e-7, 10_000, Engine(options.threads), eigenvalue_only=True)
    radius = compute_spectral_radius(graph, radius_options, "Finding alpha's limit")
    if alpha * radius >= 1 - 1e-9:
        raise InputError(
            f"alpha must be below {1 / radius:.6g}, which is 1 over this graph's largest "
            f"eigenvalue, {radius:.6g}; at {alpha:g} the scores have no limit"
        )
