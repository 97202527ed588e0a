"""Ranking jobs whose results must agree across engines."""

import numpy as np
import polars as pl

import linkmine as lm
from tests.helpers import generate_skewed_edges

RANKINGS = {
    "pagerank": lm.rank.pagerank,
    "restart": lambda graph, **options: lm.rank.pagerank(graph, restart={0: 1, 3: 2}, **options),
    "fixed_iterations": lambda graph, **options: lm.rank.pagerank(graph, iterations=3, **options),
    "hits": lm.rank.hits,
    "katz": lm.rank.katz,
}


def build_hub_graph(n_nodes, n_edges, weighted):
    spokes = np.column_stack([np.arange(n_nodes * 3 // 4), np.zeros(n_nodes * 3 // 4, int)])
    table = pl.DataFrame(
        np.vstack([generate_skewed_edges(n_nodes, n_edges), spokes]), ["source", "target"]
    )
    return lm.Graph.from_edges(
        table.with_columns(weight=pl.col("source") % 3) if weighted else table
    )


def assert_same_ranking(name, graph, engine):
    memory_result, engine_result = (
        RANKINGS[name](graph, engine=engine_name) for engine_name in ("memory", engine)
    )
    assert engine_result.info["engine"] != "memory"
    expected, actual = (result.table[:, 1:].to_numpy() for result in (memory_result, engine_result))
    assert (np.abs(actual - expected).sum(axis=0) <= 3e-6 * expected.sum(axis=0)).all()
