"""Strategies and conversions that several test modules share."""

import os
import subprocess
import sys

import networkx as nx
import numpy as np
from hypothesis import strategies as st

import linkmine as lm
from linkmine.io.inference import KINDS, infer_schema_for_kinds

node_ids = st.integers(0, 7)  # few ids, to get self-loops, duplicates, dangling nodes and ties
pairs = st.lists(st.tuples(node_ids, node_ids), min_size=1, max_size=25)
triples = st.lists(
    st.tuples(node_ids, node_ids, st.sampled_from([0.0, 0.25, 1.0, 2.0, 7.5])),
    min_size=1,
    max_size=25,
)
edge_lists = pairs | triples


def build_dense_matrix(edges, directed=True):
    """Build the adjacency matrix, nodes in ascending order, without linkmine."""
    indices = {
        node: i for i, node in enumerate(sorted({node for edge in edges for node in edge[:2]}))
    }
    matrix = np.zeros((len(indices), len(indices)))
    for source, target, *weight in edges:
        i, j = indices[source], indices[target]
        for cell in {(i, j)} if directed else {(i, j), (j, i)}:
            matrix[cell] = matrix[cell] + weight[0] if weight else 1
    return matrix


def parse_graph(text):
    """Read "a>b b>c" as a directed graph and "a-b b-c" as an undirected one, nodes sorted."""
    separator = ">" if ">" in text else "-"
    edges = [edge.split(separator) for edge in text.split()]
    network = nx.empty_graph(
        sorted({node for edge in edges for node in edge}),
        nx.DiGraph if separator == ">" else nx.Graph,
    )
    network.add_edges_from(edges)
    return lm.Graph.from_networkx(network)


def list_edges(graph):
    return sorted(graph.to_polars().rows())


def get_scores(result, column="score"):
    return result.table[column].to_numpy()


def generate_skewed_edges(node_count, edge_count, seed=0):
    return (node_count * np.random.default_rng(seed).random((edge_count, 2)) ** 2).astype(np.int64)


def run_python(code, **environment):
    """Run code in a new process and return what it prints."""
    command = [sys.executable, "-c", code]
    process = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def infer_kind(path, kinds=KINDS, **options):
    return infer_schema_for_kinds(path, kinds, None, {}, options).kind
