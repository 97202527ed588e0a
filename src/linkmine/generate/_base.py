"""The capacity check and graph assembly that all generators share."""

from typing import Any

import numpy as np

from linkmine.data.edges import Edges
from linkmine.data.graph import Graph
from linkmine.data.graph_metadata import GraphMetadata
from linkmine.data.ids.mapping import check_id_capacity, generate_ids
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import IndexArray, as_readonly
from linkmine.runtime.jit import kernel
from linkmine.runtime.validation import check_seed

_PEAK_BYTES_PER_EDGE = 40


def prepare_generator(model: str, n_nodes: int, n_edges: float, seed: int) -> np.random.Generator:
    """Check that the graph fits the id range and the allocator, and return a seeded generator."""
    check_id_capacity(n_nodes, model)
    get_allocator().check_capacity(
        int(n_edges * _PEAK_BYTES_PER_EDGE), f"{model}: about {n_edges:,.0f} edges"
    )
    return np.random.default_rng(check_seed(seed))


def build_graph(
    model: str, n_nodes: int, sources: Any, targets: Any, *, directed: bool, threads: int | None
) -> Graph:
    """Build a graph of nodes numbered from 0, dropping self-loops and duplicate edges."""
    sources, targets = (np.asarray(endpoints, np.uint32) for endpoints in (sources, targets))
    if _has_loops(as_readonly(sources), as_readonly(targets)):
        is_non_loop = get_allocator().build_in_chunks(
            len(sources), lambda chunk: sources[chunk] != targets[chunk]
        )
        sources = get_allocator().take(sources, is_non_loop)
        targets = get_allocator().take(targets, is_non_loop)
    edges = Edges(model, generate_ids(n_nodes, 0, model), sources, targets)
    graph = Graph.assemble(edges, directed, threads=threads)
    n_edges = len(sources) - graph.metadata.repeat_count
    graph.metadata = GraphMetadata(record_count=n_edges)
    graph.info = {"origin": model, "records": n_edges, "repeats_merged": 0, "notes": []}
    return graph


@kernel
def _has_loops(sources: IndexArray, targets: IndexArray) -> bool:
    """Return whether any edge is a self-loop."""
    n_loops = 0
    for edge in range(len(sources)):
        n_loops += sources[edge] == targets[edge]
    return n_loops > 0
