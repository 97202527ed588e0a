"""A graph's attributes as tables in node order, edge order and record order."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable, concat_columns
from linkmine.data.duplicates import merge_values
from linkmine.data.edge_merging import sort_endpoints
from linkmine.data.graph_metadata import EdgeRecords
from linkmine.data.ids.mapping import find_indices, ids_from_column
from linkmine.data.notes import LossNote
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import format_values, pluralize
from linkmine.sparse.csr import CSRMatrix

if TYPE_CHECKING:
    import pandas as pd

    from linkmine.data.graph import Graph


def list_edges(graph: Graph) -> CSRMatrix:
    """Return each edge once, with a row for each source. This defines the edge order."""
    outgoing = graph.outgoing()
    return (
        outgoing if graph.directed else outgoing.select(outgoing.row_indices() <= outgoing.indices)
    )


def list_records(graph: Graph) -> EdgeRecords:
    """Return the records that the graph keeps, or else one for each edge."""
    records = graph.metadata.records
    return list_merged_records(graph) if records is None else records


def list_merged_records(graph: Graph) -> EdgeRecords:
    """Return one record for each edge, in edge order. Their attributes are merged on first use."""
    edges, names = list_edges(graph), graph.metadata.edge_attribute_names
    attributes = AttributeTable(names, lambda: pl.DataFrame(merge_edge_attributes(graph)))
    return EdgeRecords(
        edges.row_indices(), edges.indices, edges.weights, attributes if names else None
    )


def label_records(ids: pl.Series, records: EdgeRecords) -> list[pl.Series]:
    """Return the columns ``source``, ``target`` and, if there are weights, ``weight``."""
    columns = [
        ids.gather(records.sources).alias("source"),
        ids.gather(records.targets).alias("target"),
    ]
    return columns if records.weights is None else [*columns, pl.Series("weight", records.weights)]


def find_edge_indices(graph: Graph, edges: CSRMatrix, records: EdgeRecords) -> Int64Array:
    """Return the index in ``edges`` of the edge that each record belongs to."""
    ends = records.sources, records.targets
    indices = edges.find(*(ends if graph.directed else sort_endpoints(*ends)), threads=None)
    # Checked here, not on loading, so that ranking a saved graph does not pay for it.
    if (indices < 0).any() or not np.bincount(indices, minlength=edges.n_entries).all():
        raise InputError(f"{graph.info['origin']} is damaged: its records do not match its edges")
    return indices


def parse_costs(column: pl.Series) -> pl.Series:
    """Cast costs to floats, with null for non-numeric values. Durations become seconds."""
    column = column.alias("cost")
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).str.strip_chars()
    elif not column.dtype.is_numeric():
        return pl.repeat(None, len(column), dtype=pl.Float64, eager=True)
    return column.cast(pl.Float64, strict=False).fill_nan(None)


def count_negative_records(graph: Graph) -> int:
    """Count the records of a signed graph that have weight 0 because their value is negative."""
    records, name = graph.metadata.records, graph.metadata.weight_name
    if records is None or records.attributes is None or name not in records.attributes.names:
        return 0
    return int((parse_costs(records.attributes.frame[name]) < 0).sum())


def get_cost_rule(graph: Graph) -> str:
    """Return the rule that merges the cost attribute of parallel records.

    In a weighted graph ``repeats`` is about the weights: passengers add up, distances do not.
    """
    return "min" if graph.weighted else graph.metadata.repeats or "min"


def merge_edge_attributes(graph: Graph) -> list[pl.Series]:
    """Return each edge attribute in edge order, as a list column if parallel records disagree."""
    records = graph.metadata.records
    if records is None or records.attributes is None:
        return []
    edges = list_edges(graph)
    indices = find_edge_indices(graph, edges, records)
    first_records = np.unique(indices, return_index=True)[1]
    merged_columns = []
    for column in records.attributes.frame:
        values = column.alias("value")  # Polars takes a name such as "*" for a pattern
        merged = values.gather(first_records)
        if len(merged) < len(values):
            is_cost = column.name == graph.metadata.cost_name
            if is_cost and not (costs := parse_costs(values)).has_nulls():
                rule = get_cost_rule(graph)
                merged = pl.Series(merge_values(costs.to_numpy(), indices, len(merged), rule))
            elif merged.gather(indices).ne_missing(values).any():
                groups = pl.DataFrame([pl.Series("edge", indices), values]).group_by("edge")
                merged = groups.agg("value").sort("edge")["value"]
        merged_columns.append(merged.alias(column.name))
    return merged_columns


def list_node_columns(graph: Graph) -> list[pl.Series]:
    """Return each node attribute in node order, starting with ``mode`` in a two-mode graph."""
    table, modes = graph.metadata.node_attributes, graph.modes
    columns = table.frame.get_columns() if table else []
    if modes is None:
        return columns
    mode = pl.Series("mode", modes.names).gather(modes.is_second.astype(np.uint32))
    others = [column for column in columns if not (column.name == "mode" and column.equals(mode))]
    return concat_columns([mode], others).get_columns()


def get_node_table(graph: Graph) -> AttributeTable | None:
    """Return the node attributes with ``mode``, building them only if one has that name too."""
    table = graph.metadata.node_attributes
    names = table.names if table else []
    if graph.modes is None:
        return table
    if "mode" in names:
        return AttributeTable.from_frame(pl.DataFrame(list_node_columns(graph)))
    return AttributeTable(["mode", *names], lambda: pl.DataFrame(list_node_columns(graph)))


def align_node_table(ids: pl.Series, data: Any) -> tuple[pl.DataFrame, list[str]]:
    """Reorder a table with a column of node ids into node order. Also return notes on misses."""
    table = _convert_to_polars(data)
    if table.width < 2:
        raise InputError("a table of node attributes needs a column of ids and at least one more")
    names = [name.strip().lower() for name in table.columns]
    id_index = next((names.index(name) for name in ("node", "id") if name in names), 0)
    columns = table.get_columns()
    id_column = columns.pop(id_index)
    listed_ids = ids_from_column(id_column.alias("id"))
    codes = find_indices(ids, listed_ids)
    is_known = codes.is_not_null()
    if len(ids) and not is_known.any():
        raise InputError(
            f"no value in column {id_column.name!r} is a node id: {format_values(listed_ids, 3)}. "
            "Name the column of ids 'node'"
        )
    if (is_repeated := codes.is_duplicated() & is_known).any():
        repeated = listed_ids.filter(is_repeated).unique(maintain_order=True)
        raise InputError(f"the table has several rows for a node: {format_values(repeated)}")
    rows = pl.repeat(None, len(ids), dtype=pl.UInt32, eager=True)
    rows = rows.scatter(codes.drop_nulls(), is_known.arg_true()) if len(ids) else rows
    notes = list[str]()
    if unknown_count := codes.null_count():
        notes.append(
            LossNote(
                f"Ignored {pluralize(unknown_count, 'row')} of attributes with an unknown node id."
            )
        )
    if missing_count := rows.null_count():
        notes.append(f"The new attributes are null for {pluralize(missing_count, 'node')}.")
    aligned = [column.alias("value").gather(rows).alias(column.name) for column in columns]
    return pl.DataFrame(aligned), notes


def _convert_to_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if type(data).__module__.partition(".")[0] == "pandas":
        check_packages("Reading a pandas table", "pyarrow")
        has_ids_in_index = data.ndim == 1 or data.index.name or data.index.dtype.kind == "O"
        indexed: pd.DataFrame = data.reset_index() if has_ids_in_index else data
        return pl.from_pandas(indexed.rename(columns=str))
    for table in (data, getattr(data, "table", None)):  # a Result holds its table
        if isinstance(table, pl.DataFrame):
            return table
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(
            f"expected a Polars, pandas or Arrow table or a Result, not {type(data).__name__}"
        )
    return pl.DataFrame(data)
