"""HITS hub and authority scores (Kleinberg, J. ACM 46(5), 1999)."""

from typing import Any

from linkmine.data.graph import Graph
from linkmine.rank._convergence import (
    SolverOptions,
    build_node_result,
    create_adjacency_operator,
    prepare_graph,
    select_engine,
)
from linkmine.rank._solvers.arnoldi import Eigenpair, compute_leading_eigenpair
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.scale.engine import LinearOperator, Vector


def hits(
    graph: Graph,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    max_iterations: int = 10_000,
    engine: Any = None,
    threads: int | None = None,
) -> Result:
    """Compute HITS hub and authority scores.

    Good hubs link to good authorities, and good authorities are linked to by good hubs. The scores
    are the limit of Kleinberg's iteration from equal hub scores, so they are well defined even if
    the largest singular value is repeated. Singular values that agree to within about ``tol`` count
    as tied.

    Parameters
    ----------
    graph
        Any graph with an edge.
    tol
        The L1 error to reach, as estimated from the residual and the spectral gap.
    weighted, max_iterations, engine, threads
        As for `pagerank`.

    Returns
    -------
    Result
        Columns ``node``, ``hub`` and ``authority``; each score sums to 1. `Result.top` sorts by
        authority. ``info`` has ``singular_value`` and ``error_estimate``.

    Examples
    --------
    >>> result = hits(Graph.from_edges([("a", "c"), ("b", "c"), ("b", "d")]))
    >>> result.top(2)["node"].to_list(), result.top(2, by="hub")["node"].to_list()
    (['c', 'd'], ['b', 'a'])
    """
    graph = prepare_graph(graph, weighted)
    if not has_positive_weight(graph):
        raise InputError("HITS needs at least one edge with a positive weight")
    engine = select_engine(graph, engine, threads, "HITS")
    options = SolverOptions(tol, max_iterations, engine)
    adjacency, weight_unit = create_adjacency_operator(graph, engine, rescale=True)
    value, hubs, iterations, error = compute_leading_singular_pair(adjacency, options, "HITS")
    hubs /= hubs.sum()
    authorities = engine.xp.empty(len(hubs))
    adjacency.matvec(hubs, authorities)
    authorities /= authorities.sum()
    note = (
        "HITS from equal hubs; hubs and authorities each sum to 1. "
        f"After {pluralize(iterations, 'iteration')} the L1 error is about {error:.1e}."
    )
    columns = {"hub": engine.to_host(hubs), "authority": engine.to_host(authorities)}
    stats = {"tol": tol, "iterations": iterations, "error_estimate": error}
    stats |= {"singular_value": weight_unit * value, "engine": engine.name}
    return build_node_result(graph, "hits", columns, [note], ["authority"], **stats)


def has_positive_weight(graph: Graph) -> bool:
    """Return whether any edge has a positive weight."""
    adjacency = graph.incoming
    return adjacency.n_entries > 0 and (adjacency.weights is None or bool(adjacency.weights.any()))


def compute_leading_singular_pair(
    adjacency: LinearOperator, options: SolverOptions, method: str
) -> Eigenpair:
    """Return the largest singular value of the adjacency matrix, and the hub vector."""
    authorities = adjacency.sum_columns()
    options.engine.xp.sign(authorities, out=authorities)  # the start vector, then reused

    def apply_gram_matrix(hubs: Vector, out: Vector) -> None:
        adjacency.matvec(hubs, authorities)
        adjacency.rmatvec(authorities, out)

    eigenpair = compute_leading_eigenpair(
        apply_gram_matrix, authorities, options, method, symmetric=True
    )
    return eigenpair._replace(value=eigenpair.value**0.5)
