"""Point-to-point and single-source shortest paths."""

from typing import Any

import numpy as np
import polars as pl

from linkmine.data.edge_costs import resolve_edge_costs
from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import find_codes
from linkmine.results.result import Result
from linkmine.runtime.messages import format_value, pluralize
from linkmine.sparse.csr import to_scipy_csr


def path(graph: Graph, start: object, end: object, *, weighted: bool | None = None) -> Result:
    """Find a shortest path from ``start`` to ``end``. Of parallel edges, the cheapest is used.

    Parameters
    ----------
    weighted
        By default the cost of an edge is the graph's cost attribute, such as a length, or else its
        weight. Weights that are strengths or counts are not used, and then each edge costs 1. True
        uses the weights whatever they measure, and False counts hops.

    Returns
    -------
    Result
        Each ``step``, its ``node`` and the ``distance`` so far. If there is no path there are no
        rows, and ``info["distance"]`` is None.

    Examples
    --------
    >>> roads = Graph.from_edges([("a", "b", 1), ("b", "c", 1), ("a", "c", 5)])
    >>> path(roads, "a", "c").table.rows()
    [(0, 'a', 0.0), (1, 'b', 1.0), (2, 'c', 2.0)]
    """
    distances, predecessors, notes = _run_dijkstra(graph, start, weighted)
    path_nodes = find_codes(graph.ids, [end], "node").tolist()
    distance = distances[path_nodes[0]]
    endpoints = f"from {format_value(start)} to {format_value(end)}"
    while predecessors[path_nodes[-1]] >= 0:
        path_nodes.append(int(predecessors[path_nodes[-1]]))
    if distance is None:
        path_nodes = []
        qualifier = " along the direction of the edges" if graph.directed else ""
        notes.append(f"There is no path {endpoints}{qualifier}.")
    else:
        hops = pluralize(len(path_nodes) - 1, "step")
        notes.append(f"The distance {endpoints} is {distance:,.10g}, in {hops}.")
    path_nodes.reverse()
    columns = {"node": graph.ids.gather(path_nodes), "distance": distances.gather(path_nodes)}
    info = {"method": "path", "distance": distance, "input": graph.info, "notes": notes}
    return Result(pl.DataFrame({"step": np.arange(len(path_nodes)), **columns}), info)


def distances_from(graph: Graph, start: object, *, weighted: bool | None = None) -> Result:
    """Compute single-source shortest paths, with `path`'s costs: Erdős numbers, for instance.

    Returns
    -------
    Result
        ``node``, ``distance``, and its predecessor on a shortest path, ``via``. Both are null for
        an unreachable node.
    """
    distances, predecessors, notes = _run_dijkstra(graph, start, weighted)
    n_reached = len(distances) - distances.null_count()
    notes.append(
        f"{format_value(start)} reaches {n_reached:,} of {pluralize(len(distances), 'node')}, "
        f"at a maximum distance of {distances.drop_nulls().sort()[-1]:,.10g}."
    )
    via = graph.ids.gather(pl.Series(predecessors).set(pl.Series(predecessors < 0), None))
    info = {"method": "distances_from", "reached": n_reached, "input": graph.info, "notes": notes}
    table = pl.DataFrame({"node": graph.ids, "distance": distances, "via": via})
    return Result(table, info, ["distance"], descending=False)


def _run_dijkstra(
    graph: Graph, start: object, weighted: bool | None
) -> tuple[pl.Series, Any, list[str]]:
    from scipy.sparse.csgraph import dijkstra

    graph, notes = resolve_edge_costs(graph, weighted)
    (code,) = find_codes(graph.ids, [start], "node")
    distances, predecessors, _ = dijkstra(
        to_scipy_csr(graph.outgoing()),
        indices=[int(code)],
        min_only=True,
        return_predecessors=True,
        unweighted=not graph.weighted,
    )
    reached = pl.Series(distances).set(pl.Series(np.isinf(distances)), None)
    return reached if graph.weighted else reached.cast(pl.Int64), predecessors, notes
