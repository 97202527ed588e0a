"""Loading an edge list as a graph, verified by the counts of nodes and distinct edges."""

from functools import partial

import numpy as np

from benchmarks.graphs import all_graphs, write_edge_list
from benchmarks.protocol import Case, Contender, Job, Trial


def generate_cases(data, scratch, scale, *, text_ids):
    def build_case(edges):
        sources, targets = edges()
        keys = np.sort(sources.astype(np.int64) << 32 | targets)
        node_count = np.count_nonzero(np.bincount(np.concatenate([sources, targets])))
        path = write_edge_list(edges, scratch / "edges.tsv", text_ids=text_ids)
        return (
            path,
            {"text_ids": text_ids},
            np.array([node_count, 1 + np.count_nonzero(np.diff(keys))]),
        )

    for name, edges in all_graphs(data, scale):
        yield name, partial(build_case, edges)


def prepare_linkmine(case: Case, _) -> Trial:
    import linkmine as lm

    return Trial(lambda: lm.read_graph(case.path), lambda graph: [graph.n_nodes, graph.n_edges])


def prepare_rustworkx(case: Case, _) -> Trial:
    from rustworkx import PyDiGraph

    def count_nodes_and_edges(graph):
        edges = np.array(graph.edge_list(), np.int64)
        return [len(np.unique(edges)), len(np.unique(edges[:, 0] << 32 | edges[:, 1]))]

    labels = case.parameters["text_ids"]
    return Trial(
        lambda: PyDiGraph.read_edge_list(str(case.path), None, "\t", labels), count_nodes_and_edges
    )


def prepare_pyarrow_scipy(case: Case, _) -> Trial:
    """Parse and dictionary-encode with pyarrow, and build the CSR matrix with SciPy."""
    import pyarrow as pa
    from pyarrow import csv
    from scipy.sparse import csr_array

    def load_matrix():
        read_options, parse_options = (
            csv.ReadOptions(column_names=["a", "b"]),
            csv.ParseOptions(delimiter="\t"),
        )
        table = csv.read_csv(case.path, read_options, parse_options)
        endpoints = pa.chunked_array(table["a"].chunks + table["b"].chunks).dictionary_encode()
        indices = np.concatenate([chunk.indices.to_numpy() for chunk in endpoints.chunks])
        node_count = len(endpoints.chunks[-1].dictionary)
        return csr_array(
            (np.ones(len(table), bool), indices.reshape(2, -1)), (node_count, node_count)
        )

    return Trial(load_matrix, lambda matrix: [matrix.shape[0], matrix.nnz])


CONTENDERS = {
    "linkmine": Contender(prepare_linkmine),
    "rustworkx": Contender(prepare_rustworkx),
    "pyarrow + SciPy": Contender(prepare_pyarrow_scipy, target=1.5),
}
JOBS = {
    "load": Job(partial(generate_cases, text_ids=False), CONTENDERS, target=3),
    "load-text": Job(partial(generate_cases, text_ids=True), CONTENDERS, target=3),
}
