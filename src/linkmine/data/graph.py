"""The graph container."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable, concat_columns, update_columns
from linkmine.data.columns import Column
from linkmine.data.edge_merging import (
    ADDITIVE_RULES,
    EDGE_MERGE_RULES,
    extract_metadata,
    merge_records,
)
from linkmine.data.edges import Edges, Modes
from linkmine.data.graph_metadata import EdgeRecords, GraphMetadata
from linkmine.data.graph_tables import (
    align_node_table,
    find_edge_indices,
    get_node_table,
    label_records,
    list_edges,
    list_merged_records,
    list_node_columns,
    list_records,
    merge_edge_attributes,
)
from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import (
    align_by_index,
    decode_ids,
    ids_from_objects,
    parse_declared_ids,
    resolve_codes,
)
from linkmine.data.interop import (
    build_networkx_graph,
    edges_from_matrix,
    edges_from_networkx,
)
from linkmine.data.notes import MergedEdgesNote
from linkmine.data.predicates import Predicate, evaluate_predicate
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.sparse.csr import CSRMatrix, to_scipy_csr

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from scipy.sparse import csr_array


class Graph:
    """An immutable graph with the input's node ids, with at most one edge from a node to another.

    Create one with `linkmine.read_graph` or a ``from_*`` method. Nodes keep the order in which
    their source declares them. An edge list declares none, so its integer ids are in ascending
    order and its string ids in order of first appearance.

    Attributes
    ----------
    ids
        The id of each node, as 64-bit integers or as text.
    directed
        Whether edges have a direction. An undirected edge is stored both ways, a loop once.
    incoming
        The transposed adjacency matrix in CSR form: row ``i`` holds the in-neighbours of node
        ``i``. Ranking multiplies by it.
    info
        How the graph was read: ``origin``, ``records``, ``repeats_merged``, ``notes`` and, for a
        table, ``schema``.
    metadata
        The attributes, edge records and column roles behind `node_attributes`, `edge_attributes`
        and `edge_records`.
    """

    def __init__(
        self,
        ids: pl.Series,
        incoming: CSRMatrix,
        *,
        directed: bool,
        info: Mapping[str, Any],
        metadata: GraphMetadata | None = None,
    ) -> None:
        self.ids = ids.alias("node")
        self.incoming = incoming
        self.directed = directed
        self.info = info
        self.metadata = metadata or GraphMetadata()
        self._outgoing = None if directed else incoming

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        directed: bool | None = None,
        *,
        source: Column | None = None,
        target: Column | None = None,
        weight: Column | bool | None = None,
        threads: int | None = None,
    ) -> Graph:
        """Build a graph from pairs, weighted triples, or a Polars, pandas or Arrow table.

        The other arguments are those of `linkmine.read_graph`.

        Examples
        --------
        >>> Graph.from_edges([("ann", "bo"), ("bo", "cy"), ("ann", "bo")])
        <Graph: 3 nodes, 2 edges, directed>
        """
        from linkmine.io.graphs.reader import read_graph

        if isinstance(edges, str | bytes | os.PathLike):
            raise InputError("from_edges takes pairs, triples or a table; read_graph takes files")
        if isinstance(edges, list | tuple) and edges and isinstance(edges[0], str):
            edges = iter(edges)  # which read_graph would take for a list of paths
        return read_graph(
            edges, directed, source=source, target=target, weight=weight, threads=threads
        )

    @classmethod
    def from_networkx(cls, network: nx.Graph[Any], weight: str | None = "weight") -> Self:
        """Convert a networkx graph, with its node and edge attributes.

        Nodes other than integers and strings get their ``str``. ``weight`` names the edge
        attribute of weights; any name but the default must be on at least one edge.
        """
        ids = ids_from_objects(network)
        return cls.assemble(edges_from_networkx(network, ids, weight, "the networkx graph"))

    @classmethod
    def from_scipy(
        cls, matrix: Any, directed: bool = True, *, ids: Iterable[object] | None = None
    ) -> Self:
        """Convert a sparse or dense adjacency matrix: entry (i, j) is the weight of edge i to j.

        ``ids`` defaults to the row indices. A binary matrix gives an unweighted graph.
        """
        edges = edges_from_matrix(matrix, ids, directed=directed, origin="the matrix")
        return cls.assemble(edges, directed)

    @classmethod
    def assemble(
        cls,
        edges: Edges,
        directed: bool | None = None,
        *,
        repeats: str | None = None,
        keep_records: bool = False,
        threads: int | None = None,
    ) -> Self:
        """Sort and merge ``edges``. If set, ``edges.directed`` overrides ``directed``.

        Parameters
        ----------
        repeats
            How the weights of parallel records merge: ``sum`` (the default), ``min``, ``max``,
            ``mean``, or ``first`` or ``last`` in record order. ``count`` weights each edge by its
            number of records. Otherwise records without weights give an unweighted graph.
        keep_records
            Keep the records even if they have no attributes and no weights were merged.
        """
        notes = list(edges.notes)
        if edges.directed is not None and directed not in (None, edges.directed):
            declared = "directed" if edges.directed else "undirected"
            notes.append(f"The source declares its edges {declared}, so they were read that way.")
        directed = (directed is not False) if edges.directed is None else edges.directed
        records, metadata = extract_metadata(edges, repeats)
        info: dict[str, Any] = {"origin": edges.origin, "notes": notes}
        if edges.schema is not None:
            info["schema"] = edges.schema
        # to_undirected needs the record order to tell the first of a mutual pair from the last.
        is_ordered = directed and repeats in ("first", "last") and records.weights is not None
        if keep_records or is_ordered or records.attributes:
            metadata = replace(metadata, records=records)
        return cls._from_records(edges.ids, records, metadata, info, directed, threads)

    @classmethod
    def _from_records(
        cls,
        ids: pl.Series,
        records: EdgeRecords,
        metadata: GraphMetadata,
        info: Mapping[str, Any],
        directed: bool,
        threads: int | None,
    ) -> Self:
        """Merge ``records``, and keep them if ``metadata`` has records or weights were merged."""
        threads = resolve_thread_count(threads)
        incoming, edge_count = merge_records(
            records, len(ids), directed=directed, rule=metadata.repeats, threads=threads
        )
        repeat_count, is_weighted = len(records) - edge_count, records.weights is not None
        notes = list(info["notes"])
        if metadata.records is not None or (repeat_count and is_weighted):
            metadata = replace(metadata, records=records)
            notes = [note for note in notes if not isinstance(note, MergedEdgesNote)]
        if repeat_count:
            rule = EDGE_MERGE_RULES[metadata.repeats or "sum"] if is_weighted else "and count once"
            note = f"{MergedEdgesNote.PREFIX}{repeat_count:,}) were merged {rule}."
            notes.append(MergedEdgesNote(note))
        metadata = replace(metadata, record_count=len(records), repeat_count=repeat_count)
        info = {**info, "records": len(records), "notes": notes, "repeats_merged": repeat_count}
        return cls(ids, incoming, directed=directed, info=info, metadata=metadata)

    @property
    def n_nodes(self) -> int:
        return len(self.ids)

    @property
    def n_edges(self) -> int:
        """The number of edges, counting an undirected one once."""
        entries = self.incoming.n_entries
        return entries if self.directed else (entries + self.n_loops) // 2

    @property
    def n_loops(self) -> int:
        """The number of edges from a node to itself."""
        return self.incoming.n_diagonal

    @property
    def weighted(self) -> bool:
        return self.incoming.weights is not None

    @property
    def modes(self) -> Modes | None:
        """The two node sets of a two-mode (bipartite) graph, or None for a one-mode graph."""
        return self.metadata.modes

    @property
    def node_attributes(self) -> pl.DataFrame:
        """``node`` and then each node attribute, in node order. A two-mode graph has ``mode``."""
        return concat_columns([self.ids], list_node_columns(self))

    @property
    def edge_attributes(self) -> pl.DataFrame:
        """``source``, ``target`` and then each edge attribute, in the edge order of `to_polars`.

        An attribute on which parallel records disagree becomes a list column with a value for each
        record, except for the cost attribute, which is the cost that paths use.
        """
        return self._edge_attributes.clone()

    @cached_property
    def _edge_attributes(self) -> pl.DataFrame:
        source, target, *weight = self.to_polars()
        reserved = [column.name for column in weight]
        return concat_columns([source, target], merge_edge_attributes(self), reserved)

    @property
    def edge_records(self) -> pl.DataFrame:
        """``source``, ``target``, any ``weight`` and each attribute of every record, in order.

        A graph that keeps no records has one for each edge.
        """
        records = list_records(self)
        attributes = records.attributes.frame if records.attributes else ()
        return concat_columns(label_records(self.ids, records), attributes)

    @cached_property
    def _id_index(self) -> IdIndex:
        return IdIndex(self.ids)

    def _find_node(self, node: object) -> int:
        """Return the code of ``node``, or -1 if there is no such node."""
        query = ids_from_objects([node])
        return -1 if query.has_nulls() or not self.n_nodes else int(self._id_index.find(query)[0])

    def __contains__(self, node: object) -> bool:
        return self._find_node(node) >= 0

    def has_edge(self, source: object, target: object) -> bool:
        """Return whether an edge runs from ``source`` to ``target``; False for an unknown id."""
        source_code, target_code = self._find_node(source), self._find_node(target)
        if min(source_code, target_code) < 0:
            return False
        return source_code in self.incoming.slice_rows(target_code, target_code + 1).indices

    def get_neighbours(self, node: object) -> pl.Series:
        """Return the ids that ``node`` links to, in node order.

        For those that link to it, use ``graph.reversed().get_neighbours(node)``.

        Examples
        --------
        >>> Graph.from_edges([(1, 2), (1, 3), (4, 1)]).get_neighbours(1).to_list()
        [2, 3]
        """
        if (code := self._find_node(node)) < 0:
            raise InputError(f"unknown node id: {format_value(node)}")
        return decode_ids(self.ids, self.outgoing().slice_rows(code, code + 1).indices)

    def outgoing(self, *, threads: int | None = None) -> CSRMatrix:
        """Return the CSR adjacency matrix, with each node's out-neighbours. It is cached."""
        if self._outgoing is None:
            self._outgoing = self.incoming.transpose(threads=threads)
        return self._outgoing

    def with_ids(self, ids: Iterable[object]) -> Graph:
        """Return this graph with its nodes renamed, in node order."""
        new_ids = parse_declared_ids(align_by_index(ids, self.ids), self.n_nodes, "the graph")
        return self._copy_with(new_ids, self.metadata, self.info)

    def with_node_attributes(self, table: Any) -> Graph:
        """Return this graph with the columns of a table or result as node attributes.

        The ids are in the column ``node``, or ``id``, or else the first. A column replaces an
        attribute of the same name. A node without a row gets nulls, and a row with an unknown id
        is ignored; ``info["notes"]`` counts both.

        Examples
        --------
        >>> ages = pl.DataFrame({"id": ["2", "1"], "age": [40, 31]})
        >>> Graph.from_edges([(1, 2)]).with_node_attributes(ages).node_attributes.rows()
        [(1, 31), (2, 40)]
        """
        frame, notes = align_node_table(self.ids, table)
        attributes = update_columns(self.metadata.node_attributes, AttributeTable.from_frame(frame))
        metadata = replace(self.metadata, node_attributes=attributes)
        return self._copy_with(self.ids, metadata, self._append_notes(*notes))

    def _copy_with(self, ids: pl.Series, metadata: GraphMetadata, info: Mapping[str, Any]) -> Graph:
        """Return a graph that shares this one's adjacency matrices."""
        graph = Graph(ids, self.incoming, directed=self.directed, info=info, metadata=metadata)
        graph._outgoing = self._outgoing
        return graph

    def _append_notes(self, *notes: str) -> dict[str, Any]:
        return {**self.info, "notes": [*self.info["notes"], *notes]}

    def subgraph(self, nodes: Any) -> Graph:
        """Return the subgraph induced by ``nodes``, which are ids or the rows of a result.

        Examples
        --------
        >>> Graph.from_edges([(1, 2), (2, 3), (3, 1)]).subgraph([3, 1]).to_polars().rows()
        [(3, 1)]
        """
        return self._select_nodes(np.unique(resolve_codes(self.ids, nodes, "node")))

    def filter_nodes(self, predicate: Predicate) -> Graph:
        """Return the subgraph of the nodes whose row of `node_attributes` satisfies ``predicate``.

        ``predicate`` is a Polars expression or SQL text, such as ``"age >= 18"``.
        """
        is_kept = evaluate_predicate(self.node_attributes, predicate)
        return self._select_nodes(np.flatnonzero(is_kept).astype(np.uint32))

    def _select_nodes(self, codes: IndexArray) -> Graph:
        new_codes = np.full(self.n_nodes, -1)
        new_codes[codes] = np.arange(len(codes))
        note = (
            f"Kept {len(codes):,} of {pluralize(self.n_nodes, 'node')}, and the edges among them."
        )
        return Graph(
            self.ids.gather(codes),
            self.incoming.induce_subgraph(codes),
            directed=self.directed,
            info=self._append_notes(note),
            metadata=self.metadata.select_nodes(codes, new_codes),
        )

    def filter_edges(self, predicate: Predicate, *, threads: int | None = None) -> Graph:
        """Keep every node, and the rows of `edge_records` that satisfy ``predicate``.

        ``predicate`` is a Polars expression or SQL text. The weights also go by the name of the
        column that they were read from. Under ``repeats="count"`` it sees each record's ``weight``
        as the count of its edge. The remaining records are merged by the graph's rule.

        Examples
        --------
        >>> graph = Graph.from_edges([(1, 2, 5), (1, 2, 1), (2, 3, 1)])
        >>> graph.filter_edges("weight > 2").to_polars().rows()
        [(1, 2, 5.0)]
        """
        records, table = list_records(self), self.edge_records
        if self.metadata.repeats == "count":
            edges = list_edges(self)
            counts = edges.values()[find_edge_indices(self, edges, records)]
            table = table.with_columns(weight=counts)
        if (weight_name := self.metadata.weight_name) and weight_name not in table.columns:
            table = table.hstack([table["weight"].alias(weight_name)])
        kept = records.take_rows(np.flatnonzero(evaluate_predicate(table, predicate)))
        note = f"Kept {len(kept):,} of {pluralize(len(records), 'edge record')}."
        info = self._append_notes(note)
        return self._from_records(self.ids, kept, self.metadata, info, self.directed, threads)

    def unweighted(self) -> Graph:
        """Return this graph without its weights. A cost attribute stays."""
        if not self.weighted:
            return self
        incoming, metadata = self.incoming.unweighted(), self.metadata.drop_weights()
        return Graph(self.ids, incoming, directed=self.directed, info=self.info, metadata=metadata)

    def reversed(self, *, threads: int | None = None) -> Graph:
        """Return this graph with the source and target of every edge swapped."""
        incoming, metadata = self.outgoing(threads=threads), self.metadata.reverse_records()
        graph = Graph(self.ids, incoming, directed=self.directed, info=self.info, metadata=metadata)
        graph._outgoing = self.incoming
        return graph

    def to_undirected(self, *, threads: int | None = None) -> Graph:
        """Ignore direction. A mutual pair is a repeat, whose weights by default are added."""
        if not self.directed:
            return self
        if (records := self.metadata.records) is None:
            incoming = self.incoming
            records = EdgeRecords(incoming.indices, incoming.row_indices(), incoming.weights)
        info = self._append_notes("Direction is ignored.")
        return self._from_records(self.ids, records, self.metadata, info, False, threads)

    def to_edges(self) -> Edges:
        """Return edges from which `assemble` rebuilds the graph, with or without ``repeats``.

        These are its records if their weights add up to the edges'. Otherwise they are its edges,
        with the attributes of `edge_attributes`.
        """
        metadata, records = self.metadata, list_records(self)
        if metadata.repeats not in ADDITIVE_RULES and len(records) > self.n_edges:
            records = list_merged_records(self)
        return Edges(
            self.info["origin"],
            self.ids,
            records.sources,
            records.targets,
            records.weights,
            self.directed,
            node_attributes=get_node_table(self),
            edge_attributes=records.attributes,
            weight_name=metadata.weight_name,
            weight_role=metadata.weight_role,
            cost_name=metadata.cost_name,
            modes=metadata.modes,
        )

    def to_polars(self) -> pl.DataFrame:
        """List each edge once: ``source``, ``target`` and, if there are weights, ``weight``."""
        return pl.DataFrame(label_records(self.ids, list_merged_records(self)))

    def to_pandas(self) -> pd.DataFrame:
        """Return `to_polars` as a pandas table."""
        check_packages("to_pandas", "pandas", "pyarrow")
        return self.to_polars().to_pandas()

    def to_scipy(self) -> csr_array[np.float64]:
        """Return the adjacency matrix, with the weight of ``ids[i]`` to ``ids[j]`` at (i, j)."""
        return to_scipy_csr(self.outgoing())

    def to_networkx(self) -> nx.Graph[Any]:
        """Return a networkx ``DiGraph`` or ``Graph``, with any weights under ``weight``.

        Nodes and edges get the non-null values of `node_attributes` and `edge_attributes`.
        """
        return build_networkx_graph(self)

    def __str__(self) -> str:
        properties = ("directed" if self.directed else "undirected") + ", weighted" * self.weighted
        properties += ", two-mode" * (self.modes is not None)
        return f"{pluralize(self.n_nodes, 'node')}, {pluralize(self.n_edges, 'edge')}, {properties}"

    def __repr__(self) -> str:
        return f"<Graph: {self}>"


def check_graph(graph: object) -> Graph:
    """Raise `InputError` unless ``graph`` is a `Graph` with at least one node."""
    if not isinstance(graph, Graph):
        raise InputError(
            f"expected a Graph of linkmine, not {type(graph)}: "
            "make one with read_graph or a Graph.from_* method"
        )
    if graph.n_nodes == 0:
        raise InputError("the graph has no nodes")
    return graph
