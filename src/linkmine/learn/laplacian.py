"""Affinity graphs and their Laplacians."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from linkmine.data.graph import Graph, check_graph
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.validation import check_choice
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr
from linkmine.sparse.traversal import partition_by_bfs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_KINDS = ("plain", "symmetric", "random-walk")


class AffinityGraph:
    """A graph as a symmetric adjacency matrix, with positive weights and no self-loops."""

    def __init__(self, graph: Graph, threads: int | None) -> None:
        self.graph, self.threads = check_graph(graph), resolve_thread_count(threads)
        edges = graph.to_undirected(threads=threads).incoming.drop_zeros().drop_diagonal()
        self.adjacency = CSRMatrix(edges.indptr, edges.indices, edges.values(), edges.n_columns)
        self.degrees: Float64Array = self.adjacency.row_sums(self.adjacency.values())

    @cached_property
    def components(self) -> IndexArray:
        """Each node's connected component, numbered in the order of their first nodes."""
        return partition_by_bfs(self.adjacency, self.adjacency.n_rows)[1]

    @property
    def component_count(self) -> int:
        return int(self.components.max()) + 1

    def build_info(self, method: str, notes: list[str], **stats: object) -> dict[str, Any]:
        """Return the ``info`` of a result on this graph."""
        notes = ["Direction is ignored.", *notes] if self.graph.directed else list(notes)
        return {"method": method, **stats, "input": self.graph.info, "notes": notes}


def laplacian(graph: Graph, kind: str = "plain") -> csr_array[np.float64]:
    """Graph Laplacian in node order, ignoring direction and self-loops.

    Parameters
    ----------
    kind
        ``plain`` is ``L = D - W``, ``symmetric`` is ``D^-1/2 L D^-1/2``, and ``random-walk`` is
        ``D^-1 L``. An isolated node has a row of zeros.

    Examples
    --------
    >>> laplacian(Graph.from_edges([("a", "b", 2.0)])).toarray().tolist()
    [[2.0, -2.0], [-2.0, 2.0]]
    """
    from scipy.sparse import csr_array, diags_array

    kind = check_choice("kind", str(kind).lower().replace("_", "-").replace(" ", "-"), _KINDS)
    affinity = AffinityGraph(graph, None)
    matrix: Any = diags_array(affinity.degrees) - to_scipy_csr(affinity.adjacency)
    degrees = np.where(affinity.degrees > 0, affinity.degrees, 1)
    if kind == "symmetric":
        matrix = diags_array(degrees**-0.5) @ matrix @ diags_array(degrees**-0.5)
    return csr_array(diags_array(1 / degrees) @ matrix if kind == "random-walk" else matrix)
