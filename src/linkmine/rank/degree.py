"""Degree centrality."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from linkmine.data.graph import Graph
from linkmine.linalg.spmv import matvec
from linkmine.rank._convergence import build_node_result, prepare_graph
from linkmine.results.result import Result
from linkmine.runtime.validation import check_choice

_EDGE_DESCRIPTIONS = {"in": "in-edges", "out": "out-edges", "all": "incident edges"}


def degree(
    graph: Graph,
    direction: Literal["in", "out", "all"] = "all",
    *,
    weighted: bool = False,
    threads: int | None = None,
) -> Result:
    """Compute degree centrality: each node's number of edges. A self-loop counts twice.

    Parameters
    ----------
    graph
        Any graph.
    direction
        Which edges of a directed graph to count.
    weighted
        Sum the edge weights instead.
    threads
        As for `pagerank`.

    Returns
    -------
    Result
        Columns ``node`` and ``score``.

    Examples
    --------
    >>> degree(Graph.from_edges([("a", "b"), ("c", "b")]), "in").top(1).rows()
    [('b', 2)]
    """
    graph = prepare_graph(graph, weighted)
    check_choice("direction", direction, list(_EDGE_DESCRIPTIONS))
    adjacency = graph.incoming
    scores: NDArray[Any] = np.zeros(graph.n_nodes)
    if direction != "out" or not graph.directed:
        scores += (
            matvec(adjacency, np.ones(graph.n_nodes), threads)
            if graph.weighted
            else adjacency.degrees()
        )
    if not graph.directed:
        direction = "all"
        scores = scores + adjacency.diagonal()
    elif direction != "in":
        scores += adjacency.column_sums
    quantity = "total weight" if graph.weighted else "number"
    columns = {"score": scores if graph.weighted else scores.astype(np.int64)}
    note = f"The {quantity} of {_EDGE_DESCRIPTIONS[direction]} of each node."
    return build_node_result(graph, "degree", columns, [note], direction=direction)
