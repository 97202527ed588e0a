"""Active learning on a graph, by uncertainty sampling over communities."""

from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.learn.laplacian import AffinityGraph
from linkmine.learn.propagation.harmonic import solve_harmonic
from linkmine.learn.propagation.problem import COARSE_TOLERANCE, Labelling, LabellingProblem
from linkmine.network.communities import communities
from linkmine.results.result import Result
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_int


def suggest(graph: Graph, labels: Any = None, n: int = 10, *, threads: int | None = None) -> Result:
    """Active learning: the ``n`` nodes to label next, central in the most uncertain communities.

    ``labels`` is as for `harmonic`, or its result. Without labels, all nodes are equally uncertain.

    Returns
    -------
    Result
        ``node``, the ``group_size`` of its community, and the community's ``uncertainty``: the sum
        over its members of 1 minus the largest class score.
    """
    n = check_int("n", n, 1)
    affinity = AffinityGraph(graph, threads)
    uncertainties, is_labelled = np.ones(graph.n_nodes), np.zeros(graph.n_nodes, np.bool_)
    if labels is not None:
        if not isinstance(labels, Labelling):
            problem = LabellingProblem.from_labels(graph, labels, threads)
            labels = solve_harmonic(problem, COARSE_TOLERANCE)
        if not labels.table["node"].equals(graph.ids):
            raise InputError("labels is a labelling of another graph")
        uncertainties, is_labelled = 1 - labels.shares.max(axis=1), labels.given
    min_count = min(n + int(is_labelled.sum()) // 2, graph.n_nodes // 3)
    groups = _find_fine_communities(graph, min_count, threads)
    adjacency = affinity.adjacency
    is_internal = groups[adjacency.indices] == groups[adjacency.row_indices()]
    edge_scores = adjacency.values() * is_internal * uncertainties[adjacency.indices]
    columns = {
        "node": graph.ids,
        "group": groups,
        "group_size": np.bincount(groups)[groups],
        "uncertainty": np.bincount(groups, uncertainties)[groups],
        "centrality": adjacency.row_sums(edge_scores),
    }
    rank_in_group = 1 + pl.int_range(pl.len()).over("group")
    table = (
        pl.DataFrame(columns)
        .filter(~is_labelled)
        .sort("centrality", descending=True, maintain_order=True)
        .with_columns(priority=pl.col("uncertainty") / rank_in_group**2)
        .sort("priority", descending=True, maintain_order=True)
        .select("node", "group_size", "uncertainty")[:n]
    )
    note = f"Selected {pluralize(table.height, 'node')} to label next, by group uncertainty."
    return Result(table, affinity.build_info("suggest", [note]))


def _find_fine_communities(graph: Graph, min_count: int, threads: int | None) -> Int64Array:
    """Triple the resolution, up to 7 times, until ``min_count`` communities have three nodes."""
    for exponent in range(8):
        result = communities(graph, 3.0**exponent, iterations=1, threads=threads)
        groups = result.table["community"].to_numpy()
        if np.sum(np.bincount(groups) > 2) >= min_count:
            break
    return groups
