"""The sections on network structure: summary statistics, communities and null models."""

import numpy as np
import polars as pl

from linkmine import network
from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.null_models.comparison import MIN_EDGE_COUNT
from linkmine.report.components import (
    CommandFormatter,
    Leaderboard,
    Section,
    Table,
    compute_sections,
)
from linkmine.results.display import format_cell
from linkmine.results.plots import plot_groups, plot_lines

_MAX_NULL_MODEL_EDGES = 500_000
_MAX_DRAWN_COMMUNITIES = 10
_MAX_DRAWN_MEMBERS = 40
_TOP_COUNT = 10
_FACT_LABELS = {
    "triangles": "triangles",
    "mean_clustering": "mean clustering",
    "transitivity": "transitivity",
    "mean_distance": "mean distance",
    "diameter": "diameter",
    "diameter_at_least": "diameter, at least",
    "assortativity": "assortativity",
    "max_core": "maximum core number",
}
_ONE_MODE_FACTS = ("triangles", "mean_clustering", "transitivity", "assortativity")
_NULL_MODEL_TITLE = "Beside random models"


def build_sections(graph: Graph, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Measure the graph, draw its communities, and compare it with null models."""
    return compute_sections("Structure", _build_subsections, graph, cli, threads)


def _build_subsections(graph: Graph, cli: CommandFormatter, threads: int | None) -> list[Section]:
    if not (edge_count := SimpleGraph(graph, threads).n_edges):
        return []
    sections = [
        *compute_sections("Structure", _build_structure_section, graph, cli, threads),
        *compute_sections("Communities", _build_community_section, graph, cli, threads),
    ]
    if edge_count >= MIN_EDGE_COUNT:
        sections += compute_sections(
            _NULL_MODEL_TITLE, _build_null_model_section, graph, edge_count, cli, threads
        )
    return sections


def _build_structure_section(graph: Graph, cli: CommandFormatter, threads: int | None) -> Section:
    summary = network.summary(graph, threads=threads)
    info, statistics = summary.info, dict(summary.preview()[0].rows())
    pairs = np.array(info["pairs_by_distance"][1:])
    distribution = pl.DataFrame(
        {"distance": np.arange(1, len(pairs) + 1), "pairs": 100 * pairs / max(pairs.sum(), 1)}
    )
    paragraphs, boards = [" ".join(info["notes"])], []
    if graph.modes is None:
        boards = _list_odd_nodes(graph, cli, threads)
    else:
        statistics = {
            name: value for name, value in statistics.items() if name not in _ONE_MODE_FACTS
        }
        paragraphs.append(
            "Two neighbours of a node are never linked in a two-mode graph, "
            "so the measures of such links are left out."
        )
    fraction = info["share_below_neighbours"]
    paradox = f"{fraction:.0%} of nodes have fewer neighbours than theirs do on average."
    return Section(
        "Structure",
        [paradox],
        {title: statistics[name] for name, title in _FACT_LABELS.items() if name in statistics},
        paragraphs,
        plot_lines(distribution, "distance", "% of connected pairs") if len(pairs) > 1 else None,
        boards,
        command=cli.format("describe"),
    )


def _list_odd_nodes(graph: Graph, cli: CommandFormatter, threads: int | None) -> list[Leaderboard]:
    outliers = network.odd_nodes(graph, threads=threads).top(_TOP_COUNT).filter(pl.col("score") > 0)
    board = Leaderboard(
        "odd nodes",
        "Their neighbours are far less linked (star) or far more (clique) than is usual.",
        [(f"{format_cell(node)} ({kind})", score) for node, score, kind in outliers[:, :3].rows()],
        "",
        cli.format("describe", "--show", "odd-nodes"),
    )
    return [board] if board.rows else []


def _build_community_section(graph: Graph, cli: CommandFormatter, threads: int | None) -> Section:
    result, adjacency = network.communities(graph, threads=threads), graph.incoming
    degrees = adjacency.degrees() + adjacency.unweighted().column_sums
    table = (
        result.table.with_row_index("code")
        .with_columns(degree=degrees)
        .sort("community", -pl.col("degree"), "code")
    )
    drawn = table.filter(
        pl.col("community") < _MAX_DRAWN_COMMUNITIES,
        pl.int_range(pl.len()).over("community") < _MAX_DRAWN_MEMBERS,
    )
    positions = np.full(graph.n_nodes, -1)
    positions[drawn["code"].to_numpy()] = np.arange(drawn.height)
    subgraph = adjacency.unweighted().relabel(positions, drawn.height, threads=threads)
    hubs = drawn.unique("community", keep="first", maintain_order=True).select("node", "size")
    labels = [f"{format_cell(node)[:20]} ({size:,})" for node, size in hubs.rows()]
    paragraph = (
        f"Each of the largest, up to {_MAX_DRAWN_COMMUNITIES}, is drawn with up to "
        f"{_MAX_DRAWN_MEMBERS} of its best connected nodes, and labelled with the first of them "
        "and its size."
    )
    edges = np.column_stack([subgraph.row_indices(), subgraph.indices])
    figure = plot_groups(drawn["community"].to_numpy(), edges, labels)
    findings, command = result.info["notes"][-1:], cli.format("communities")
    return Section("Communities", findings, {}, [paragraph], figure, command=command)


def _format_margin(value: float, high: float | None) -> str:
    margin = (high or 0) - value
    return f"{value:.3g} ± {margin:.2g}" if margin > 1e-9 else f"{value:.3g}"


def _build_null_model_section(
    graph: Graph, edge_count: int, cli: CommandFormatter, threads: int | None
) -> Section:
    title, command = _NULL_MODEL_TITLE, cli.format("describe", "--show", "verdict")
    if graph.modes is not None:
        return Section(
            title, paragraphs=["The models are one-mode, so this graph is not compared."]
        )
    if edge_count > _MAX_NULL_MODEL_EDGES:
        paragraph = f"A report omits this above {_MAX_NULL_MODEL_EDGES:,} edges, since it is slow."
        return Section(title, paragraphs=[paragraph], command=command)
    result = network.verdict(graph, threads=threads)
    rows = [
        [model, *(_format_margin(*row) for row in model_rows.select("value", "high").rows())]
        for (model,), model_rows in result.table.partition_by("model", as_dict=True).items()
    ]
    paragraph = (
        f"Each model was fitted to the graph and drawn {result.info['draws']} times; 95% of draws "
        "fall within the margins. The KS distance compares degree distributions with the graph's."
    )
    statistics = ["degree KS distance", "degree at an edge's end", "clustering", "mean distance"]
    table = Table(["model", *statistics], rows, text_column_count=1)
    return Section(title, result.info["notes"][-1:], {}, [paragraph], table=table, command=command)
