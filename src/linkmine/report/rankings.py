"""The sections on centrality: the top nodes by each measure, and their rank correlation."""

from math import isnan

import polars as pl

from linkmine.data.graph import Graph
from linkmine.rank.registry import MEASURES, Ranker
from linkmine.report.components import (
    SECTION_ERRORS,
    CommandFormatter,
    Heatmap,
    Leaderboard,
    Section,
    compute_sections,
    describe_error,
)
from linkmine.results.display import format_cell

_TOP_COUNT = 10
_AGREEMENT_TITLE = "How far the measures agree"
_MAX_ITERATIONS = 1000  # a measure that has not converged by then is omitted, with a note
# In an undirected graph, hubs and authorities equal eigenvector centrality.
_DIRECTED_MEASURES = ("in-degree", "out-degree", "authority", "hub")


def build_sections(graph: Graph, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Rank by every measure that is defined on this graph."""
    boards, defined = [], []
    ranker = Ranker(graph, {"max_iterations": _MAX_ITERATIONS, "threads": threads})
    specific = _DIRECTED_MEASURES if graph.directed else ("degree",)
    for name in ("pagerank", *specific, "katz", "eigenvector"):
        measure, rows = MEASURES[name], []
        try:
            result = ranker(name)
        except SECTION_ERRORS as error:
            note = f"Left out: {describe_error(error)}."
        else:
            note = " ".join(result.info["notes"])
            best = result.top(_TOP_COUNT).select("node", result.order[0])
            rows = best.filter(pl.nth(1) > 0).rows()
            defined.append(name)
        leaders = [(format_cell(node), score) for node, score in rows]
        command = cli.format("rank", "--by", name)
        boards.append(Leaderboard(measure.title, measure.description, leaders, note, command))
    paragraphs = ["The nodes of both modes are ranked together."] * (graph.modes is not None)
    findings = _describe_leaders(boards) if defined else []
    ranking_section = Section("Who matters", findings, paragraphs=paragraphs, leaderboards=boards)
    top_count = min(_TOP_COUNT, graph.n_nodes)
    agreement = compute_sections(
        _AGREEMENT_TITLE, _build_agreement_section, ranker, defined, top_count, cli
    )
    return [ranking_section, *agreement]


def _describe_leaders(boards: list[Leaderboard]) -> list[str]:
    titles_by_leader: dict[str, list[str]] = {}
    for board in boards:
        scores = [score for _, score in board.rows[:2]]
        if len(scores) == 1 or (scores and scores[0] > scores[1] * (1 + 1e-5)):
            titles_by_leader.setdefault(board.rows[0][0], []).append(board.title)
    if not titles_by_leader:
        return ["No one node leads by any measure."]
    claims = [
        f"“{node}” ranks first by {_join_with_and(titles)}"
        for node, titles in titles_by_leader.items()
    ]
    findings = ["; ".join(claims) + "."]
    top_sets = [{node for node, _ in board.rows} for board in boards if board.rows]
    common_nodes = [
        f"“{node}”" for node, _ in boards[0].rows if all(node in nodes for nodes in top_sets)
    ]
    if 0 < len(common_nodes) < len(boards[0].rows):
        verb = "is" if len(common_nodes) == 1 else "are"
        findings.append(
            f"{_join_with_and(common_nodes)} {verb} in the top {_TOP_COUNT} by every measure."
        )
    return findings


def _join_with_and(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _build_agreement_section(
    ranker: Ranker, names: list[str], top_count: int, cli: CommandFormatter
) -> Section:
    titles = {name: MEASURES[name].title for name in names}
    pairs = ranker.compute_agreement(names).table.with_columns(pl.nth(0, 1).replace(titles)).rows()
    cells = {
        (first, second): (tau, f"{overlap} of {top_count}") for first, second, tau, overlap in pairs
    }
    findings = []
    defined = sorted((tau, first, second) for first, second, tau, _ in pairs if not isnan(tau))
    if defined and defined[0][0] >= 0.8:
        findings.append(
            f"All measures put the nodes in much the same order (tau {defined[0][0]:.2f} or more)."
        )
    elif len(defined) > 1:
        low, high = (f"{a} and {b} (tau {tau:.2f})" for tau, a, b in (defined[0], defined[-1]))
        findings.append(
            f"The choice of measure matters: the closest are {high}, the furthest apart {low}."
        )
    explanation = (
        "Kendall's tau compares two rankings over all nodes: 1 is the same order, 0 is unrelated "
        f"and -1 is the reverse. Below it is the overlap of their top {top_count}."
    )
    return Section(
        _AGREEMENT_TITLE,
        findings,
        paragraphs=[explanation],
        heatmap=Heatmap(list(titles.values()), cells),
        command=cli.format("rank", "--by", ",".join(names), "--agreement"),
    )
