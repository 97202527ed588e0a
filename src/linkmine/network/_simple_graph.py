"""The simple undirected view of a graph, on which the structural measures operate."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import polars as pl
from numpy.typing import NDArray

from linkmine.data.graph import Graph, check_graph
from linkmine.results.result import Result
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.traversal import partition_by_bfs


class SimpleGraph:
    """A graph without direction, weights or self-loops."""

    def __init__(self, graph: Graph, threads: int | None) -> None:
        self.graph = check_graph(graph)
        self.threads = resolve_thread_count(threads)

    @cached_property
    def adjacency(self) -> CSRMatrix:
        adjacency = self.graph.unweighted().to_undirected(threads=self.threads).incoming
        return adjacency.drop_diagonal() if self.graph.n_loops else adjacency

    @cached_property
    def components(self) -> IndexArray:
        """Each node's weak component, in no particular order."""
        return partition_by_bfs(self.adjacency, self.adjacency.n_rows)[1]

    @property
    def n_edges(self) -> int:
        return self.adjacency.n_entries // 2

    def to_graph(self) -> Graph:
        return Graph(self.graph.ids, self.adjacency, directed=False, info=self.graph.info)

    def list_notes(self) -> list[str]:
        """Return a note on which properties of the input graph are ignored, if any."""
        graph = self.graph
        present = {"direction": graph.directed, "weights": graph.weighted, "loops": graph.n_loops}
        ignored = [name for name, is_present in present.items() if is_present]
        if len(ignored) > 2:
            ignored = [", ".join(ignored[:-1]), ignored[-1]]
        return [f"This ignores {' and '.join(ignored)}."] if ignored else []

    def build_info(self, method: str, notes: list[str], **statistics: object) -> dict[str, Any]:
        return {"method": method, **statistics, "input": self.graph.info, "notes": notes}

    def build_result(
        self,
        method: str,
        columns: Mapping[str, NDArray[Any] | pl.Series],
        notes: list[str],
        *,
        descending: bool = True,
        **statistics: object,
    ) -> Result:
        """Build a `Result` with one row per node, ordered by the first of ``columns``."""
        table = pl.DataFrame({"node": self.graph.ids, **columns})
        info = self.build_info(method, notes, **statistics)
        return Result(table, info, list(columns)[:1], descending=descending)
