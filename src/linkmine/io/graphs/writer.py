"""Writing a graph in the format that the file extension names."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from linkmine.data.attribute_table import concat_columns
from linkmine.data.edges import Edges
from linkmine.data.graph import Graph
from linkmine.io.atomic_write import check_destination, open_atomic
from linkmine.io.graphs.formats import GRAPH_WRITERS, list_losses
from linkmine.io.lmk import datasets
from linkmine.io.lmk.container import write_container
from linkmine.io.source import PathLike, get_suffix
from linkmine.io.writers import TABLE_WRITERS
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize

GRAPH_DESTINATIONS = [".lmk", *TABLE_WRITERS, *(key for key in GRAPH_WRITERS if key[0] == ".")]
_WRITER_KEYS = {
    **{key.removeprefix("."): key for key in (*GRAPH_DESTINATIONS, *GRAPH_WRITERS)},
    "pajek": ".net",
    "saved": ".lmk",
}


def write_graph(
    graph: Graph, path: PathLike, *, format: str | None = None, strict: bool = False
) -> list[str]:
    """Write a graph with its attributes, atomically, in the format that the extension names.

    ``.lmk`` is `linkmine.save`. The others are ``.csv``, ``.tsv``, ``.txt``, ``.parquet``,
    ``.json``, ``.jsonl``, ``.xlsx``, ``.net``, ``.gml``, ``.graphml``, ``.gexf`` and ``.mtx``,
    each with an optional ``.gz``. A table has a row for each edge record, and node attributes as
    the columns ``source.NAME`` and ``target.NAME``.

    Parameters
    ----------
    format
        Overrides the extension: one of those without its dot, or ``node-link`` for node-link JSON.
    strict
        Lose nothing. A table gets a row with an empty target for each isolated node, and the
        column ``Type`` if the graph is undirected, or has isolated nodes and no node attributes.
        Any other loss raises `linkmine.InputError`.

    Returns
    -------
    list of str
        A sentence for each thing that the format cannot hold.
    """
    if format is not None and format not in _WRITER_KEYS:
        raise InputError(
            f"cannot write the format {format_value(format)}: use {', '.join(_WRITER_KEYS)}"
        )
    check_destination(path, GRAPH_DESTINATIONS if format is None else None)
    key = get_suffix(path) if format is None else _WRITER_KEYS[format]
    if key == ".lmk":
        write_container(datasets.pack_graph(graph), path)
        return []
    edges = graph.to_edges()
    if key in TABLE_WRITERS:
        table, losses = build_table(edges, strict=strict)
        with open_atomic(path) as file:
            TABLE_WRITERS[key](table, file)
        return losses
    losses = list_losses(edges, key)
    if strict and losses:
        raise InputError(
            f"cannot write {path} without loss. {' '.join(losses)} "
            "Choose another format, or pass strict=False (--allow-loss)"
        )
    with open_atomic(path) as file:
        GRAPH_WRITERS[key](edges, file)
    return losses


def build_table(edges: Edges, *, strict: bool) -> tuple[pl.DataFrame, list[str]]:
    """Return a row for each record, then any for isolated nodes, and what the rows leave out."""
    losses, isolated = [], _find_isolated_nodes(edges)
    if len(isolated) and not strict and edges.node_attributes is None:
        losses.append(
            f"A table of edges leaves out the {pluralize(len(isolated), 'node')} without any."
        )
        isolated = isolated[:0]

    def pad_with_nulls(column: pl.Series) -> pl.Series:
        return pl.concat([column, column.clear(len(isolated))])

    def gather_endpoints(column: pl.Series, suffix: str) -> Iterable[pl.Series]:
        column = column.alias("value")
        yield column.gather(np.append(edges.sources, isolated)).alias(f"source{suffix}")
        yield pad_with_nulls(column.gather(edges.targets)).alias(f"target{suffix}")

    columns = list(gather_endpoints(edges.ids, ""))
    weight, attributes = _split_weight_column(edges)
    if weight is not None:
        columns.append(pad_with_nulls(weight))
    # Without Type or node attributes, reading takes an empty target for a damaged row.
    if strict and (not edges.directed or (len(isolated) and edges.node_attributes is None)):
        direction = "Directed" if edges.directed else "Undirected"
        columns.append(pl.repeat(direction, len(columns[0]), eager=True).alias("Type"))
    elif not edges.directed:
        losses.append("A table of edges does not say that they are undirected.")
    node_columns = [
        endpoint_column
        for column in (edges.node_attributes.frame if edges.node_attributes else ())
        for endpoint_column in gather_endpoints(column, f".{column.name}")
    ]
    # An attribute called "weight" would be read back as the weights.
    reserved = ["weight", *(column.name for column in node_columns)]
    table = concat_columns(columns, map(pad_with_nulls, attributes), reserved)
    return table.hstack(node_columns), losses


def _find_isolated_nodes(edges: Edges) -> IndexArray:
    is_isolated = np.ones(len(edges.ids), np.bool_)
    is_isolated[edges.sources] = is_isolated[edges.targets] = False
    return np.flatnonzero(is_isolated).astype(np.uint32)


def _split_weight_column(edges: Edges) -> tuple[pl.Series | None, list[pl.Series]]:
    """Return the weight column and the other edge attributes."""
    attributes = edges.edge_attributes.frame.get_columns() if edges.edge_attributes else []
    if edges.weights is None:
        return None, attributes
    name = edges.weight_name if edges.weight_role and edges.weight_name else "weight"
    if name in ("source", "target", "Type"):
        name = "weight"
    for index, column in enumerate(attributes):
        # Signed values are written in place of the weights that reading derives from them.
        is_candidate = column.name == name == edges.weight_name and column.dtype.is_numeric()
        if is_candidate and np.array_equal(column.to_numpy().clip(0), edges.weights):
            return attributes.pop(index), attributes
    return pl.Series(name, edges.weights), attributes
