"""The sections on a graph's degree distribution and on the ergodicity of its random walk."""

import numpy as np
from matplotlib.figure import Figure

from linkmine import rank
from linkmine.data.graph import Graph
from linkmine.report.components import CommandFormatter, Section
from linkmine.results.plots import plot_ccdf
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.messages import pluralize

_MIN_NODES_FOR_PERCENTILES = 200


def build_degree_section(graph: Graph, cli: CommandFormatter) -> Section:
    """Plot the degree distribution, and state how concentrated it is."""
    if graph.directed:
        series = {
            f"links {side}": rank.degree(graph, side)["score"].to_numpy() for side in ("in", "out")
        }
    else:
        series = {"edges": rank.degree(graph).table["score"].to_numpy()}
    primary_degrees = next(iter(series.values()))
    if graph.modes is not None:
        (first, second), is_second = graph.modes
        by_mode = {first: primary_degrees[~is_second], second: primary_degrees[is_second]}
        series = {
            f"edges of “{name}” nodes": values for name, values in by_mode.items() if len(values)
        }
    paragraphs = [_describe_degrees(name, values) for name, values in series.items()]
    figure: Figure | None = None
    findings = []
    if graph.n_edges:
        figure = plot_ccdf(series, "degree", "share of nodes with at least this degree")
        paragraphs.append(
            "Both axes are logarithmic, so a long, straight tail means a few large hubs."
        )
        findings = [_describe_concentration(primary_degrees, graph.directed)]
    command = cli.format("rank", "--by", "in-degree,out-degree" if graph.directed else "degree")
    return Section("Degrees", findings, paragraphs=paragraphs, figure=figure, command=command)


def _describe_degrees(name: str, values: Int64Array) -> str:
    zero_fraction = np.mean(values == 0)
    return (
        f"{name[0].upper()}{name[1:]}: the median node has {np.median(values):,g}, the mean is "
        f"{values.mean():,.1f} and the maximum is {values.max():,}."
    ) + (f" {zero_fraction:.0%} of nodes have none." if zero_fraction >= 0.005 else "")


def _describe_concentration(values: Int64Array, directed: bool) -> str:
    quantile_count = 100 if len(values) >= _MIN_NODES_FOR_PERCENTILES else 10
    hub_count = max(len(values) // quantile_count, 1)
    fraction = np.sort(values)[-hub_count:].sum() / values.sum()
    total_phrase = "of all incoming links" if directed else "of all edge ends"
    subject = f"{hub_count:,} best-connected nodes" if hub_count > 1 else "best-connected node"
    verb = "hold" if hub_count > 1 else "holds"
    return (
        f"The {subject} ({hub_count / len(values):.0%} of all) "
        f"{verb} {fraction:.0%} {total_phrase}."
    )


def build_walk_section(graph: Graph, cli: CommandFormatter) -> Section:
    """State whether a random walk converges, and what prevents it."""
    info = rank.diagnose_walk(graph).info
    largest_size, component_count = info["largest_component"], info["strong_components"]
    direction_clause = " along the direction of the edges" if graph.directed else ""
    if graph.weighted and not graph.incoming.values().all():
        direction_clause += ", leaving out edges of weight 0"
    if component_count == 1:
        finding = f"Every node can reach every other{direction_clause}."
    elif largest_size == 1:
        finding = f"No two nodes can reach each other{direction_clause}."
    else:
        finding = (
            f"The largest group in which all can reach each other{direction_clause} has "
            f"{pluralize(largest_size, 'node')}, {largest_size / graph.n_nodes:.1%} of the graph."
        )
    facts = {
        "strong components" if graph.directed else "components": component_count,
        "nodes in the largest": largest_size,
        "dead ends": info["dead_ends"],
        "spider traps": info["spider_traps"],
        "nodes in traps": info["trapped_nodes"],
    }
    explanation = (
        "A dead end has no link out, and a spider trap is a group with no link out of it. "
        "PageRank's teleportation keeps either from absorbing all the score."
    )
    return Section(
        "The random walk",
        findings=[finding],
        facts={name: f"{value:,}" for name, value in facts.items()},
        paragraphs=[*info["notes"], explanation],
        command=cli.format("rank", "--by", "walk"),
    )
