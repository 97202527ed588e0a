"""Link prediction by neighbourhood similarity or personalised PageRank, and its evaluation."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.edge_costs import select_positive_edges
from linkmine.data.graph import Graph
from linkmine.data.graph_tables import count_negative_records
from linkmine.data.ids.mapping import decode_ids, resolve_codes
from linkmine.linalg.spgemm import SimilarityNormalizer, multiply_top_k
from linkmine.linalg.top_k import TopK
from linkmine.network._approximate_ppr import find_top_k_by_ppr
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.lists import build_top_n_table
from linkmine.results.result import Result
from linkmine.runtime.arrays import IndexArray, as_float32
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_choice, check_float, check_int, check_seed
from linkmine.sparse.csr import CSRMatrix

METHODS = {
    "resource-allocation": "the sum of 1 / degree over the shared neighbours",
    "adamic-adar": "the sum of 1 / log(degree) over the shared neighbours",
    "common-neighbours": "the number of shared neighbours",
    "jaccard": "the number of shared neighbours divided by the number of neighbours of either",
    "pagerank": "the candidate's PageRank, personalised to the node",
}
_MAX_EVALUATED_NODES = 2000


def links(
    graph: Graph,
    n: int = 10,
    method: str = "resource-allocation",
    *,
    nodes: Iterable[object] | None = None,
    threads: int | None = None,
) -> Result:
    """Run link prediction: list the ``n`` most likely new neighbours of each node.

    Direction and weights are ignored, except that the negative edges of a signed graph do not
    contribute to scores. Equal scores are in node order; scores of 0 are omitted.

    Parameters
    ----------
    method
        ``resource-allocation``, ``adamic-adar``, ``common-neighbours``, ``jaccard``, or
        ``pagerank``, which is personalised and approximate, reaches beyond two hops and is far
        slower.
    nodes
        The nodes to predict for. By default, all.

    Returns
    -------
    Result
        ``node``, ``rank``, ``candidate`` and ``score``.

    Examples
    --------
    >>> links(Graph.from_edges([("a", "b"), ("b", "c")]), method="common-neighbours").table.rows()
    [('a', 1, 'c', 1.0), ('c', 1, 'a', 1.0)]
    """
    simple = SimpleGraph(graph, threads)
    method = str(method).lower().replace("_", "-").replace("neighbors", "neighbours")
    method = check_choice("method", method, list(METHODS))
    if nodes is None:
        codes = np.arange(graph.n_nodes, dtype=np.uint32)
    else:
        codes = resolve_codes(graph.ids, nodes, "node")
    n = check_int("n", n, 1)
    evidence = _select_evidence(simple)
    top_k = _predict_top_k(evidence.adjacency, codes, n, method, simple.threads, simple.adjacency)
    table = build_top_n_table(decode_ids(graph.ids, codes), graph.ids.alias("candidate"), top_k)
    notes = [*simple.list_notes(), f"A score is {METHODS[method]}."]
    if evidence is not simple:
        notes.append("Only positive edges make nodes neighbours.")
    return Result(table, simple.build_info(method, notes))


def evaluate_links(
    graph: Graph, k: int = 10, *, share: float = 0.1, seed: int = 0, threads: int | None = None
) -> Result:
    """Evaluate each link prediction method by recall and precision at ``k`` on held-out edges.

    ``share`` is the fraction of edges that is held out at random. Up to 2,000 nodes with a held-out
    edge are evaluated. The baseline lists the nodes of highest degree.

    Returns
    -------
    Result
        Each ``method``, the ``recall`` of a node's held-out edges with its ``stderr``, and the
        ``precision`` of its list.
    """
    simple = _select_evidence(SimpleGraph(graph, threads))
    rng = np.random.default_rng(check_seed(seed))
    train, held_out = _split_edges(simple, check_float("share", share, 0.0, 0.9), rng)
    test_nodes = rng.permutation(np.flatnonzero(held_out.degrees())).astype(np.uint32)
    test_nodes = test_nodes[:_MAX_EVALUATED_NODES]
    k = check_int("k", k, 1)
    rows = []
    for method in (*METHODS, "degree"):
        top_k = _predict_top_k(train, test_nodes, k, method, simple.threads, train)
        sources = np.repeat(test_nodes, top_k.indices.shape[1])
        positions = held_out.find(sources, top_k.indices.ravel(), threads=threads)
        hits = (positions >= 0).reshape(len(test_nodes), -1).sum(axis=1)
        recalls = hits / held_out.degrees()[test_nodes]
        stderr = recalls.std(ddof=1) / np.sqrt(len(test_nodes))
        rows.append((method, recalls.mean(), stderr, hits.mean() / k))
    edges = pluralize(held_out.n_entries // 2, "edge")
    note = f"Held out {edges}, and evaluated the lists of {len(test_nodes):,} nodes."
    notes = [*simple.list_notes(), note]
    info = {"method": "evaluate_links", "k": k, "input": graph.info, "notes": notes}
    table = pl.DataFrame(rows, ["method", "recall", "stderr", "precision"], orient="row")
    return Result(table, info, ["recall"])


def _select_evidence(simple: SimpleGraph) -> SimpleGraph:
    """Return the positive edges of a signed graph, or any other graph unchanged."""
    if not count_negative_records(simple.graph):
        return simple
    return SimpleGraph(select_positive_edges(simple.graph), simple.threads)


def _split_edges(
    simple: SimpleGraph, test_fraction: float, rng: np.random.Generator
) -> tuple[CSRMatrix, CSRMatrix]:
    """Return the symmetric training and test adjacency matrices."""
    adjacency = simple.adjacency
    rows = simple.adjacency.row_indices()
    upper_entries = np.flatnonzero(rows < adjacency.indices)
    n_test_edges = round(test_fraction * len(upper_entries))
    test_entries = rng.choice(upper_entries, n_test_edges, replace=False)
    if not len(test_entries):
        origin = simple.graph.info["origin"]
        raise InputError(f"{origin} has too few edges to hold out share={test_fraction:g}")
    mirrored_entries = adjacency.find(
        adjacency.indices[test_entries], rows[test_entries], threads=simple.threads
    )
    is_test = np.zeros(adjacency.n_entries, np.bool_)
    is_test[test_entries] = is_test[mirrored_entries] = True
    return adjacency.select(~is_test), adjacency.select(is_test)


def _predict_top_k(
    adjacency: CSRMatrix, nodes: IndexArray, k: int, method: str, threads: int, existing: CSRMatrix
) -> TopK:
    """Score candidates over the edges in ``adjacency``, and exclude the pairs in ``existing``."""
    k = min(k, adjacency.n_rows)
    degrees = adjacency.degrees()
    left = adjacency.take(nodes)
    right = adjacency
    normalizer = None
    neighbours = left if existing is adjacency else existing.take(nodes)
    excluded = CSRMatrix(  # each node itself, and its neighbours
        neighbours.indptr + np.arange(len(nodes) + 1),
        np.insert(neighbours.indices, neighbours.indptr[:-1], nodes),
        None,
        adjacency.n_rows,
    )
    if method == "pagerank":
        heaps = find_top_k_by_ppr(adjacency, nodes, k, excluded, threads=threads)
        return TopK.from_heaps(heaps, threads=threads)
    if method == "degree":  # a rank-one product, which gives every node the same scores
        left = CSRMatrix.one_hot(np.zeros(len(nodes), np.uint32), 1)
        hubs = np.argsort(-degrees, kind="stable")[: k + 1 + degrees[nodes].max()].astype(np.uint32)
        right = CSRMatrix.from_row(hubs, degrees[hubs].astype(np.float64), adjacency.n_rows)
    elif method == "jaccard":
        normalizer = SimilarityNormalizer(
            as_float32(degrees[nodes]), as_float32(degrees), np.float32(0), union=True
        )
    elif method != "common-neighbours":
        divisors = np.log(degrees.clip(2)) if method == "adamic-adar" else degrees.clip(1)
        left = replace(left, weights=(1 / divisors)[left.indices])
    heaps = multiply_top_k(left, right, k, excluded, normalizer, threads=threads)
    return TopK.from_heaps(heaps, threads=threads)
