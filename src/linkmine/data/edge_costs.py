"""The edge costs that shortest paths use."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from linkmine.data.edge_merging import merge_records
from linkmine.data.edges import find_invalid_weight
from linkmine.data.graph import Graph, check_graph
from linkmine.data.graph_metadata import EdgeRecords
from linkmine.data.graph_tables import count_negative_records, get_cost_rule, parse_costs
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

_MIN_EDGES_FOR_COUNTS = 20
_MIN_FREQUENCY_RATIO, _MIN_STANDARD_ERRORS = 1.5, 2
_MERGE_NOTES = {"min": "least", "max": "largest"}


class EdgeCosts(NamedTuple):
    """A graph weighted by edge cost, or unweighted for hop counts, with notes on that choice."""

    graph: Graph
    notes: list[str]


def resolve_edge_costs(
    graph: Graph, weighted: bool | None, *, threads: int | None = None
) -> EdgeCosts:
    """Choose among the cost attribute, the weights and hop counts.

    With ``weighted=None`` that is the order of preference, but strengths and counts are skipped.
    True puts the weights first, whatever they measure. False counts hops.
    """
    metadata = check_graph(graph).metadata
    if weighted is not None and not weighted:
        return EdgeCosts(graph.unweighted(), [])
    if metadata.cost_name is not None and not (weighted and graph.weighted):
        return _use_attribute(graph, metadata.cost_name, get_cost_rule(graph), threads)
    if not graph.weighted:
        return EdgeCosts(graph, [])
    if metadata.weight_name is not None and count_negative_records(graph):
        if weighted is None:
            hops, notes = _count_hops(select_positive_edges(graph), "are signed")
            return EdgeCosts(hops, [*notes, "Paths follow positive edges only."])
        return _use_attribute(graph, metadata.weight_name, "min", threads)  # raises InputError
    if weighted is None and metadata.weight_role == "strength":
        return _count_hops(graph, "are strengths")
    costs = _use_weights(graph, threads)
    if weighted is None and metadata.weight_role is None and _are_counts(costs.graph):
        return _count_hops(graph, "look like counts")
    if metadata.has_summed_weights:
        raise InputError(
            "the weights of parallel edges were summed, which is wrong for costs, and a version 1 "
            "file has no edge records. Read the original file again, or count hops with "
            "weighted=False (--no-weight)"
        )
    return costs


def select_positive_edges(graph: Graph) -> Graph:
    """Return the edges of positive weight, without attributes."""
    incoming = graph.incoming.select(graph.incoming.values() > 0)
    return Graph(graph.ids, incoming, directed=graph.directed, info=graph.info)


def _count_hops(graph: Graph, reason: str) -> EdgeCosts:
    note = (
        f"The weights {reason}, not costs, so distances count hops. "
        f"To use them as costs, pass {format_option('weighted', True)}."
    )
    return EdgeCosts(graph.unweighted(), [note])


def _use_weights(graph: Graph, threads: int | None) -> EdgeCosts:
    note, records = "Weights are used as edge costs.", graph.metadata.records
    if records is None or graph.metadata.repeats is not None or len(records) == graph.n_edges:
        return EdgeCosts(graph, [note])
    return _merge_costs(graph, records, "min", note, threads)


def _use_attribute(graph: Graph, name: str, rule: str, threads: int | None) -> EdgeCosts:
    records = graph.metadata.records
    assert records is not None
    assert records.attributes is not None
    column = records.attributes.frame[name]
    costs: Float64Array = parse_costs(column).to_numpy()
    if (invalid := find_invalid_weight(costs)) is not None:
        index, problem = invalid
        if np.isnan(costs[index]):
            value = column[index]
            problem = "it is missing" if value is None else f"{format_value(value)} is not a number"
        source, target = graph.ids.gather([records.sources[index], records.targets[index]])
        raise InputError(
            f"cannot use {format_value(name)} as the cost of the edge from {format_value(source)} "
            f"to {format_value(target)}: {problem.removeprefix('the weight ')}. Remove such edges "
            "with filter_edges (--where), or count hops with weighted=False (--no-weight)"
        )
    note = f"The edge attribute {format_value(name)} is the cost."
    return _merge_costs(graph, replace(records, weights=costs), rule, note, threads)


def _merge_costs(
    graph: Graph, records: EdgeRecords, rule: str, note: str, threads: int | None
) -> EdgeCosts:
    incoming, edge_count = merge_records(
        records, graph.n_nodes, directed=graph.directed, rule=rule, threads=threads
    )
    if edge_count < len(records):
        note += f" Parallel edges have the {_MERGE_NOTES.get(rule, rule)} of their costs."
    return EdgeCosts(Graph(graph.ids, incoming, directed=graph.directed, info=graph.info), [note])


def _are_counts(graph: Graph) -> bool:
    """Test for integer weights among which 1 is the mode, by more than sampling error."""
    weights = graph.incoming.values()
    is_one = weights == 1
    # Weights that are all 1 give the same distances either way.
    if graph.n_edges < _MIN_EDGES_FOR_COUNTS or is_one.all() or not is_one.any():
        return False
    if (weights != np.floor(weights)).any():
        return False
    edges_per_entry = graph.n_edges / len(weights)
    one_count = edges_per_entry * int(is_one.sum())
    next_count = edges_per_entry * int(np.unique_counts(weights[~is_one]).counts.max())
    margin = _MIN_STANDARD_ERRORS * sqrt(one_count + next_count)
    return one_count >= max(_MIN_FREQUENCY_RATIO * next_count, next_count + margin)
