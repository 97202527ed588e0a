"""Ergodicity of the random walk on a graph: dangling nodes, spider traps and periodicity."""

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.rank._convergence import build_node_result, prepare_graph
from linkmine.results.result import Result
from linkmine.runtime.messages import pluralize
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.traversal import compute_hop_counts, label_strong_components, relabel_by_size

# In ascending order of severity, by which `Result.top` sorts.
_ROLES = pl.Enum(["recurrent", "transient", "dead end", "trap"])
_RECURRENT, _TRANSIENT, _DEAD_END, _TRAP = range(4)


def diagnose_walk(graph: Graph, *, weighted: bool = True) -> Result:
    """Test the random walk without teleportation for ergodicity, and find what prevents it.

    A dead end (dangling node) has no out-edge. A spider trap is a strong component, smaller than
    the whole graph, with internal edges and no out-edge. The walk is ergodic if the graph is
    strongly connected and its cycle lengths have no common divisor. Edges of weight 0 are never
    followed.

    Returns
    -------
    Result
        Columns ``node``; ``role``: trap, dead end, transient, or recurrent where the graph is one
        component; ``component``, numbered from 0 by descending size; and ``component_size``.
        ``info`` has ``dead_ends``, ``spider_traps``, ``trapped_nodes``, ``strong_components``,
        ``largest_component``, ``irreducible``, ``period`` (if irreducible) and ``ergodic``.

    Examples
    --------
    >>> walk = diagnose_walk(Graph.from_edges([("a", "b"), ("b", "c"), ("c", "b"), ("a", "d")]))
    >>> walk.table["role"].to_list(), walk.info["ergodic"]
    (['transient', 'trap', 'trap', 'dead end'], False)
    """
    graph = prepare_graph(graph, weighted)
    adjacency = graph.incoming.drop_zeros()
    labels = label_strong_components(adjacency)
    component_ids, sizes = relabel_by_size(labels)
    n_components = int(component_ids.max()) + 1
    source_labels = labels[adjacency.indices]
    has_exit = np.zeros(n_components, np.bool_)
    has_exit[source_labels[source_labels != np.repeat(labels, adjacency.degrees())]] = True

    is_dangling = adjacency.column_sums == 0
    irreducible = n_components == 1 and adjacency.n_entries > 0
    is_trapped = ~has_exit[labels] & ~is_dangling & (not irreducible)
    roles = np.select(
        [is_trapped, is_dangling, has_exit[labels]], [_TRAP, _DEAD_END, _TRANSIENT], _RECURRENT
    )

    n_dangling = int(is_dangling.sum())
    n_trapped = int(is_trapped.sum())
    n_traps = int(np.count_nonzero(np.bincount(labels[is_trapped])))
    period = _compute_period(adjacency) if irreducible else None
    if period == 1:
        note = "The walk is ergodic: it reaches every node and converges to one distribution."
    elif period is not None:
        note = f"The walk is not ergodic: it reaches every node, but cycles with period {period}."
    else:
        trap_detail = f" holding {pluralize(n_trapped, 'node')}" if n_traps else ""
        note = (
            f"The walk is not ergodic: the graph has {pluralize(n_dangling, 'dead end')} and "
            f"{pluralize(n_traps, 'spider trap')}{trap_detail}, "
            f"among {pluralize(n_components, 'strong component')}."
        )
    role_names = pl.Series(_ROLES.categories, dtype=_ROLES).gather(roles)
    return build_node_result(
        graph,
        "walk",
        {"role": role_names, "component": component_ids, "component_size": sizes},
        [note],
        ["role", "component_size"],
        dead_ends=n_dangling,
        spider_traps=n_traps,
        trapped_nodes=n_trapped,
        strong_components=n_components,
        largest_component=int(sizes.max()),
        irreducible=irreducible,
        period=period,
        ergodic=period == 1,
    )


def _compute_period(adjacency: CSRMatrix) -> int:
    """Return the GCD of all cycle lengths, which equals that of the edges' BFS level gaps."""
    hops = compute_hop_counts(adjacency, np.zeros(1, np.uint32)).astype(np.int32)
    level_gaps = np.repeat(hops, adjacency.degrees()) + 1 - hops[adjacency.indices]
    occurs = np.zeros(adjacency.n_rows + 1, np.bool_)
    occurs[level_gaps] = True
    return int(np.gcd.reduce(np.flatnonzero(occurs)))
