"""Community detection by the Leiden algorithm."""

import numpy as np

from linkmine.data.graph import Graph
from linkmine.network._leiden import (
    Level,
    RefinedPartition,
    aggregate_rows,
    group_subcommunities,
    move_nodes,
    refine_partition,
    shuffle_nodes,
)
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import IndexArray, as_readonly
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import run_chunks, run_interruptible, split_by_entries
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import draw_stream_key
from linkmine.runtime.validation import check_float, check_int, check_seed
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.traversal import relabel_by_size

_TOTAL_WEIGHT = 2.0**61  # weights are scaled to this, and rounded up


def communities(
    graph: Graph,
    resolution: float = 1.0,
    *,
    weighted: bool = True,
    iterations: int = 2,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Detect communities by Leiden modularity optimisation, ignoring direction.

    Every community is connected.

    Parameters
    ----------
    resolution
        Above 1 favours smaller communities, and below 1 larger ones.
    weighted
        Whether to use weights. A reciprocal pair of directed edges has the sum of their weights, or
        without weights counts once.
    iterations
        The number of Leiden iterations, each starting from the previous partition.

    Returns
    -------
    Result
        ``node``, ``community``, from 0 by descending ``size``. ``info`` has ``modularity``.

    Examples
    --------
    >>> two = Graph.from_edges([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)])
    >>> communities(two).table["community"].to_list()
    [0, 0, 0, 1, 1, 1]
    """
    simple = SimpleGraph(graph, threads)
    resolution = check_float("resolution", resolution, 0.0, 1e9)
    rng = np.random.default_rng(check_seed(seed))
    undirected = (graph if weighted else graph.unweighted()).to_undirected(threads=threads)
    first_level, total_strength = _build_first_level(undirected.incoming.drop_zeros(), resolution)
    labels = np.arange(graph.n_nodes, dtype=np.uint32)
    last_level = first_level
    with Progress("Finding communities") as progress:
        for iteration in range(check_int("iterations", iterations, 1, 10_000)):
            labels, last_level = _run_leiden_iteration(first_level, labels, rng, simple.threads)
            progress.update((iteration + 1) / iterations)
    cut_weight = len(last_level.indices) if last_level.weights is None else last_level.weights.sum()
    penalty = cut_weight + np.sum(last_level.masses**2)
    modularity = float(1 - penalty / total_strength) if total_strength else 0.0
    community_ids, sizes = relabel_by_size(labels)
    n_communities = int(community_ids.max()) + 1
    count_text = pluralize(n_communities, "community", "communities")
    notes = ["This ignores direction."] if graph.directed else []
    verb = "is" if n_communities == 1 else "are"
    notes.append(f"There {verb} {count_text}, with modularity {modularity:z.4f}.")
    statistics = {"communities": n_communities, "modularity": modularity, "resolution": resolution}
    columns = {"community": community_ids, "size": sizes}
    return simple.build_result("communities", columns, notes, descending=False, **statistics)


def _build_first_level(with_loops: CSRMatrix, resolution: float) -> tuple[Level, float]:
    """Return the graph as a level, and its total strength in that level's units."""
    adjacency = with_loops.drop_diagonal()
    weights = None
    if adjacency.weights is None:
        strengths = adjacency.degrees().astype(np.float64)
    else:
        strengths = adjacency.row_sums(adjacency.weights)
    if with_loops.n_diagonal:
        strengths += 2 * with_loops.diagonal()
    total = float(strengths.sum())
    strength_fractions = strengths / (total or 1.0)
    if adjacency.weights is not None and total:
        weights = np.ceil(adjacency.weights / total * _TOTAL_WEIGHT).clip(1).astype(np.int64)
        total = _TOTAL_WEIGHT
    masses = strength_fractions * np.sqrt(total * resolution)
    return Level(adjacency.indptr, adjacency.indices, weights, masses), total


def _run_leiden_iteration(
    level: Level, labels: IndexArray, rng: np.random.Generator, threads: int
) -> tuple[IndexArray, Level]:
    """Repeat local moving, refinement and aggregation until no nodes merge.

    Return each original node's index in the last level, and that level.
    """
    membership = np.arange(len(labels), dtype=np.uint32)
    labels = labels.copy()
    while True:
        order = shuffle_nodes(len(labels), draw_stream_key(rng))
        n_entries = len(level.indices)
        run_interruptible(move_nodes, level, order, labels, n_entries=n_entries)
        refined_labels = run_interruptible(
            refine_partition, level, order, labels, n_entries=n_entries
        )
        refined = group_subcommunities(level, refined_labels, labels)
        if len(refined.communities) == len(labels):
            return membership, level
        level = _aggregate_level(level, refined, threads)
        labels = refined.communities
        membership = refined.membership.take(membership)


def _aggregate_level(level: Level, refined: RefinedPartition, threads: int) -> Level:
    indptr = np.zeros_like(refined.member_offsets)
    chunks = split_by_entries(refined.entry_offsets, cost=4)
    row_blocks = run_chunks(aggregate_rows, chunks, level, refined, indptr, threads=threads)
    indices, weights = map(np.concatenate, zip(*row_blocks, strict=True))
    return Level(as_readonly(indptr.cumsum()), as_readonly(indices), weights, refined.masses)
