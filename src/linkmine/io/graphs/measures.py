"""What the numeric columns of edges measure: strengths, costs, or signed ratings."""

from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable, append_column
from linkmine.data.columns import Column
from linkmine.data.edges import Edges, WeightRole
from linkmine.data.graph import Graph
from linkmine.data.graph_tables import list_records
from linkmine.io.schema import lexicon
from linkmine.io.schema.graph_readings import assign_named_measures
from linkmine.io.schema.names import parse_name
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.schema import Schema
from linkmine.io.table.table import SAMPLE_ROWS, table_from_frame
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize

_UNSPECIFIC = ("weight", "weights", "wt", "w", "value", "gewicht", "poids", "peso")


def is_signed_name(name: str) -> bool:
    """Return whether weights of this name may be negative."""
    return bool(parse_name(name).match(lexicon.SIGNED))


def name_measures(edges: Edges, weight: str | None, cost: str | None, is_pinned: bool) -> Edges:
    """Record the names of the weight and cost columns, and the role that the former implies."""
    role: WeightRole | None = None
    name = parse_name(weight or "")
    if name.mentions(lexicon.COST):
        role = "cost"
    elif name.mentions(lexicon.WEIGHT + lexicon.AMOUNT) and not name.mentions(_UNSPECIFIC):
        role = "strength"
    is_overridden = is_pinned and role != "strength"  # the user's weights are the costs
    return replace(
        edges, weight_name=weight, weight_role=role, cost_name=None if is_overridden else cost
    )


def clip_signed_weights(edges: Edges) -> Edges:
    """Give negative edges weight 0, and keep the signed values as an attribute."""
    signed, others = edges.weights, edges.edge_attributes
    if signed is None or not (negative_count := int(np.count_nonzero(signed < 0))):
        return edges
    name = edges.weight_name or "rating"
    edges.notes.append(
        f"{pluralize(negative_count, 'negative edge')} got weight 0, and so pass on no score. "
        f"The attribute {format_value(name)} has the signed values."
    )
    attributes = AttributeTable(
        [name, *(others.names if others else ())],
        lambda: pl.DataFrame([pl.Series(name, signed), *(others.frame if others else ())]),
    )
    weights = np.maximum(signed, 0)
    return replace(
        edges, weights=weights, edge_attributes=attributes, weight_name=name, weight_role="strength"
    )


def _names_weights(edges: Edges, weight: Column | bool | None) -> bool:
    """Return whether ``weight`` names the weights that ``edges`` already have."""
    names = ("weight", (edges.weight_name or "weight").lower())
    return edges.weights is not None and str(weight).lower() in names


def _sample_column(column: pl.Series) -> pl.DataFrame:
    """Sample the non-null values evenly: the first ones alone may be sorted, like timestamps."""
    values = column.drop_nulls()
    indices = np.linspace(0, len(values) - 1, min(len(values), SAMPLE_ROWS), dtype=np.int64)
    return values.gather(indices).to_frame()


def select_weights(graph: Graph, weight: Column | bool | None, threads: int | None) -> Graph:
    """Apply ``weight`` to a saved graph. Weights that it replaces become an edge attribute."""
    if weight is False:
        return graph.unweighted()
    if weight is None or (weight is True and graph.weighted):
        return graph
    metadata, records = graph.metadata, list_records(graph)
    edges = Edges(
        graph.info["origin"],
        graph.ids,
        records.sources,
        records.targets,
        records.weights,
        graph.directed,
        list(graph.info["notes"]),
        metadata.node_attributes,
        records.attributes,
        metadata.weight_name,
        modes=metadata.modes,
    )
    is_attribute = str(weight).lower() in map(str.lower, records.attribute_names)
    if _names_weights(edges, weight) and not is_attribute:
        if metadata.cost_name is None or metadata.weight_role == "strength":
            return graph
        weight = metadata.weight_name or "weight"
    repeats = None if metadata.repeats == "count" else metadata.repeats
    name = metadata.weight_name or "weight"
    if records.weights is not None and name not in records.attribute_names:
        attributes = append_column(records.attributes, name, records.weights)
        edges = replace(edges, edge_attributes=attributes)
    edges = clip_signed_weights(select_measures(replace(edges, weights=None), weight))
    return Graph.assemble(edges, repeats=repeats, threads=threads)


def select_measures(edges: Edges, weight: Column | bool | None) -> Edges:
    """Take the weights and costs of a graph format from its edge attributes."""
    frame = edges.edge_attributes.frame if edges.edge_attributes else pl.DataFrame()
    is_pinned = not isinstance(weight, bool | None)
    matches = [i for i, name in enumerate(frame.columns) if name.lower() == str(weight).lower()]
    if is_pinned and not matches and not _names_weights(edges, weight):
        raise InputError(
            f"{edges.origin}: no edge has the attribute {format_value(weight)}"
            + f"; they have {format_values(frame.columns, 20)}" * bool(frame.width)
        )
    reading = Schema("graph", "edgelist")
    if (is_pinned and matches) or weight is False or edges.weights is not None:
        reading = reading.assign("weight", matches[:1] * is_pinned)
    if frame.width:
        samples = pl.concat(map(_sample_column, frame), how="horizontal_extend")
        columns = TableProfile(table_from_frame(samples)).columns
        reading = assign_named_measures(reading, [c for c in columns if c.numeric_fraction > 0])
    name, cost = (
        None if (index := reading.get_index(role)) is None else frame.columns[index]
        for role in ("weight", "cost")
    )
    if name is None:
        if weight is True and edges.weights is None:
            raise InputError(f"{edges.origin}: no edge has the attribute 'weight'")
        return name_measures(edges, edges.weight_name, cost, False)
    cells = frame[name]
    numbers = pl.Series(np.full(len(cells), np.nan)) if cells.dtype.is_nested() else cells
    numbers = numbers.cast(pl.Float64, strict=False).fill_null(np.nan)
    weights = numbers.set(cells.is_null(), 1).to_numpy()
    edges.check_weights(np.abs(weights) if is_signed_name(name) else weights)
    edges.notes.append(f"Edges are weighted by {format_value(name)}.")
    if cells.has_nulls():
        edges.notes.append(f"{pluralize(cells.null_count(), 'edge')} without it got weight 1.")
    rest = [column for column in frame if column.name != name]
    attributes = AttributeTable.from_frame(pl.DataFrame(rest)) if rest else None
    edges = replace(edges, weights=weights, edge_attributes=attributes)
    return name_measures(edges, name, None if cost == name else cost, is_pinned)
