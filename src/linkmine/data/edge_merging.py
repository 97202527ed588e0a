"""Merging parallel edge records into the entries of an adjacency matrix."""

from dataclasses import replace

import numpy as np

from linkmine.data.attribute_table import append_column
from linkmine.data.duplicates import merge_values
from linkmine.data.edges import Edges
from linkmine.data.graph_metadata import EdgeRecords, GraphMetadata, TableSchema
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.validation import check_choice
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.symmetrize import symmetrize_edges

EDGE_MERGE_RULES = {
    "sum": "by adding their weights",
    "count": "by counting them",
    "min": "by keeping the least weight",
    "max": "by keeping the largest weight",
    "mean": "by averaging their weights",
    "first": "by keeping the first weight",
    "last": "by keeping the last weight",
}
ADDITIVE_RULES = (None, "sum", "count")
"""The rules under which an edge's weight is the sum of its records' weights."""


def extract_metadata(edges: Edges, repeats: str | None) -> tuple[EdgeRecords, GraphMetadata]:
    """Split ``edges`` into their records and the remaining metadata, under the rule ``repeats``."""
    if repeats is not None:
        check_choice("repeats", repeats, list(EDGE_MERGE_RULES))
    node_attributes, edge_attributes = (
        table if table and table.names else None
        for table in (edges.node_attributes, edges.edge_attributes)
    )
    records = EdgeRecords(edges.sources, edges.targets, edges.weights, edge_attributes)
    schema = TableSchema.from_dict(edges.schema)
    metadata = GraphMetadata(node_attributes, modes=edges.modes, repeats=repeats, schema=schema)
    if edges.weights is not None:
        metadata = replace(metadata, weight_name=edges.weight_name, weight_role=edges.weight_role)
    if edges.cost_name in records.attribute_names:
        metadata = replace(metadata, cost_name=edges.cost_name)
    elif edges.cost_name is not None and edges.cost_name == metadata.weight_name:
        metadata = replace(metadata, weight_role="cost")
    return _weight_by_count(records, metadata) if repeats == "count" else (records, metadata)


def _weight_by_count(
    records: EdgeRecords, metadata: GraphMetadata
) -> tuple[EdgeRecords, GraphMetadata]:
    """Give every record weight 1, and keep its former weight as an attribute."""
    attributes, weights = records.attributes, records.weights
    if weights is not None and metadata.weight_name not in records.attribute_names:
        attributes = append_column(attributes, metadata.weight_name or "weight", weights)
        if metadata.weight_role == "cost" and metadata.cost_name is None:
            metadata = replace(metadata, cost_name=attributes.names[-1])
    ones = get_allocator().empty(len(records), np.float64)
    ones.fill(1)
    return (
        replace(records, weights=ones, attributes=attributes),
        replace(metadata, weight_name=None, weight_role="strength"),
    )


def merge_records(
    records: EdgeRecords, node_count: int, *, directed: bool, rule: str | None, threads: int | None
) -> tuple[CSRMatrix, int]:
    """Return the matrix with a row for each target, and the number of edges after merging."""
    rows, columns, weights = records.targets, records.sources, records.weights
    shape = (node_count, node_count)
    if weights is not None and rule is not None and rule not in ADDITIVE_RULES:
        if not directed:
            columns, rows = sort_endpoints(rows, columns)
        pairs = CSRMatrix.from_entries(rows, columns, None, shape, threads=threads)
        indices = pairs.find(rows, columns, threads=threads)
        weights = merge_values(weights, indices, pairs.n_entries, rule)
        if directed:
            return replace(pairs, weights=weights), pairs.n_entries
        rows, columns = pairs.row_indices(), pairs.indices
    if not directed:
        return symmetrize_edges(rows, columns, weights, node_count, threads=threads)
    incoming = CSRMatrix.from_entries(rows, columns, weights, shape, threads=threads)
    return incoming, incoming.n_entries


def sort_endpoints(sources: IndexArray, targets: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the lower and the higher code of each undirected edge."""
    allocator = get_allocator()
    return (
        np.minimum(sources, targets, out=allocator.empty(len(sources), np.uint32)),
        np.maximum(sources, targets, out=allocator.empty(len(sources), np.uint32)),
    )
