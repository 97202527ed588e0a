"""PageRank (Page, Brin, Motwani and Winograd, 1999)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import Id, scatter_by_id
from linkmine.rank._convergence import (
    ConvergenceMonitor,
    SolverOptions,
    build_node_result,
    create_adjacency_operator,
    prepare_graph,
    select_engine,
)
from linkmine.rank._solvers.anderson import iterate_anderson
from linkmine.rank._solvers.linear_system import (
    CSRSystem,
    OperatorSystem,
    create_linear_system,
    slice_broadcast,
)
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.progress import Progress
from linkmine.runtime.validation import check_int
from linkmine.scale.engine import Engine, LinearOperator, Vector

type Restart = Id | Iterable[Id] | Mapping[Any, float]

_ROUNDING_ERROR = 8 * float(np.finfo(np.float64).eps)
_MAX_L1_DISTANCE = 2.0  # between two probability distributions


def pagerank(
    graph: Graph,
    damping: float = 0.85,
    restart: Restart | None = None,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    iterations: int | None = None,
    max_iterations: int = 10_000,
    engine: Any = None,
    threads: int | None = None,
) -> Result:
    """Compute PageRank, or personalised PageRank: a random surfer's stationary distribution.

    Parameters
    ----------
    graph
        Any graph. An undirected edge is followed both ways, and an undirected self-loop counts
        once.
    damping
        The probability of following an edge, in [0, 1). Otherwise, and at a dangling node (dead
        end), the surfer teleports.
    restart
        The personalisation vector, which is where the surfer teleports to: an id, several, or
        ``{id: weight}``. By default, uniform.
    tol
        The maximum L1 error of the scores, independent of the size of the graph.
    weighted
        Follow edges in proportion to their weights, if the graph has any.
    iterations
        Run exactly this many power iterations from the personalisation vector and ignore ``tol``,
        as the Graphalytics benchmark does.
    max_iterations
        The iteration count at which `linkmine.ConvergenceError` is raised.
    engine
        ``memory``, ``disk``, ``gpu``, or ``dask``, a scheduler's address or a client. By default
        ``memory``, or ``disk`` past 25 million nodes or 500 million edges.
    threads
        Defaults to every available core. The result does not depend on it.

    Returns
    -------
    Result
        Columns ``node`` and ``score``, which sums to 1. ``info["error_bound"]`` is a proven bound
        on the L1 distance from the exact scores.

    Examples
    --------
    >>> chain = Graph.from_edges([("a", "b"), ("b", "c")])
    >>> pagerank(chain).table["score"].round(4).to_list()
    [0.1844, 0.3412, 0.4744]
    """
    graph = prepare_graph(graph, weighted)
    if not 0 <= damping < 1:
        raise InputError(f"damping must be at least 0 and below 1, not {damping}")
    if iterations is not None:
        check_int("iterations", iterations, 0)
    engine = select_engine(graph, engine, threads, "PageRank")
    options = SolverOptions(tol, max_iterations, engine)
    teleport = _build_teleport_vector(graph, restart)
    adjacency, _ = create_adjacency_operator(graph, engine)
    scale, n_dangling = _compute_transition_scale(adjacency, damping, engine)
    device_teleport = engine.to_device(teleport)
    if iterations is None:
        system = create_linear_system(graph.incoming, adjacency, device_teleport, scale, engine)
        scores, iterations, error_bound = _solve_pagerank(system, device_teleport, damping, options)
        del system
    else:
        scores, error_bound = _run_power_iteration(
            adjacency, device_teleport, scale, damping, iterations, engine
        )

    targets = (
        "any node" if restart is None else pluralize(int(np.count_nonzero(teleport)), "chosen node")
    )
    if n_dangling:
        targets += f", also from {pluralize(n_dangling, 'dead end')}"
    note = (
        f"PageRank with damping {damping:g}, jumping to {targets}. "
        f"After {pluralize(iterations, 'iteration')} the errors add up to at most "
        f"{error_bound:.1e}."
    )
    stats = {"damping": damping, "tol": tol, "iterations": iterations, "error_bound": error_bound}
    stats |= {"dead_ends": n_dangling, "engine": engine.name}
    return build_node_result(graph, "pagerank", {"score": engine.to_host(scores)}, [note], **stats)


def _build_teleport_vector(graph: Graph, restart: Restart | None) -> Float64Array:
    if restart is None:
        return np.full(1, 1 / graph.n_nodes)  # broadcast to all nodes
    teleport = scatter_by_id(graph.ids, restart, "restart")
    if not teleport.any():
        raise InputError("restart needs at least one node with a positive weight")
    teleport /= teleport.max()
    teleport /= teleport.sum()
    return teleport


def _compute_transition_scale(
    adjacency: LinearOperator, damping: float, engine: Engine
) -> tuple[Vector, int]:
    """Return ``damping / out_weight`` for each node, 0 if dangling, and the dangling count."""
    transition_scale = adjacency.sum_columns()  # out-weights, overwritten in place to save a vector
    n_dangling = 0
    for chunk in engine.split_range(len(transition_scale)):
        out_weights = transition_scale[chunk]
        n_dangling += int((out_weights == 0).sum())
        transition_scale[chunk] = damping / engine.xp.where(out_weights > 0, out_weights, np.inf)
    return transition_scale, n_dangling


def _solve_pagerank(
    system: CSRSystem | OperatorSystem, teleport: Vector, damping: float, options: SolverOptions
) -> tuple[Vector, int, float]:
    """Solve for the expected visit counts of a walk that terminates instead of teleporting.

    The counts, normalised to sum to 1, are the scores, and dangling nodes drop out of the
    iteration. One exact power step from them gives an error bound that is independent of the
    solver.
    """
    scale = 1 / (1 - damping)
    with ConvergenceMonitor("PageRank", options) as convergence:
        for unknowns, stats in iterate_anderson(system):
            # About half of the change remains as residual. This estimate triggers the exact check.
            error = 0.5 * stats.total_change * damping * scale / (1 + stats.total)
            if error <= options.tol:
                visits, residual = system.expand_solution(unknowns)
                step_norm = _finish_power_step(visits, residual, teleport, options.engine)
                error = _compute_error_bound(step_norm, damping)
                if error <= options.tol:
                    break
                del visits
            convergence.record_iteration(error)
    return visits, convergence.iterations + 1, error


def _finish_power_step(visits: Vector, residual: Vector, teleport: Vector, engine: Engine) -> float:
    """Set ``visits`` to the power step from ``visits - residual``; return the L1 change."""
    excess_mass = float(residual.sum())
    step_norm = 0.0
    scale = 1 / (float(visits.sum()) - excess_mass or np.nan)
    for chunk in engine.split_range(len(visits)):
        correction = excess_mass * slice_broadcast(teleport, chunk)  # a power step conserves mass
        step_norm += float(abs(residual[chunk] - correction).sum())
        visits[chunk] = engine.xp.maximum(visits[chunk] - correction, 0.0) * scale
    return step_norm * abs(scale)


def _run_power_iteration(
    adjacency: LinearOperator,
    teleport: Vector,
    transition_scale: Vector,
    damping: float,
    iterations: int,
    engine: Engine,
) -> tuple[Vector, float]:
    scores = engine.xp.zeros(len(transition_scale)) + teleport
    error_bound = _MAX_L1_DISTANCE
    with Progress("PageRank") as progress:
        for iteration in range(iterations):
            next_scores = engine.xp.empty(len(transition_scale))
            adjacency.matvec(scores * transition_scale, next_scores)
            next_scores += (1 - float(next_scores.sum())) * teleport
            error_bound = _compute_error_bound(float(abs(next_scores - scores).sum()), damping)
            scores = next_scores
            progress.update(iteration / iterations)
    return scores, min(error_bound, _MAX_L1_DISTANCE)


def _compute_error_bound(step_norm: float, damping: float) -> float:
    """Bound the L1 error after a power step. Each later step contracts by ``damping`` or more."""
    return float((damping * step_norm + _ROUNDING_ERROR) / (1 - damping))
