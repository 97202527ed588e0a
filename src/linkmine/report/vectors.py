"""The sections on vectors: spectral clustering, a 2D embedding, and label propagation."""

import polars as pl

from linkmine import learn
from linkmine.data.graph import Graph
from linkmine.data.notes import SummaryNote
from linkmine.data.vectors import Vectors
from linkmine.report.components import (
    SECTION_ERRORS,
    CommandFormatter,
    Leaderboard,
    Section,
    Table,
    build_failure_section,
    compute_sections,
)
from linkmine.results.display import format_cell
from linkmine.results.plots import plot_lines

_TOP_COUNT = 10
_MIN_VECTORS = 4
_MIN_LABELS_PER_CLASS = 3
_MAX_DRAWN_POINTS = 2000
_MAX_VECTORS = 100_000
_MAX_MULTIPLICATIONS = 1e12
_SPARSE_COST_FACTOR = 10


def build_sections(vectors: Vectors, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Build the k-nearest-neighbour graph of ``vectors``, and analyse it."""
    facts = {"vectors": f"{len(vectors):,}", "dimensions": f"{vectors.n_dimensions:,}"}
    findings, notes = [f"The file holds {vectors}."], vectors.info["notes"]
    if len(vectors) < _MIN_VECTORS:
        return [Section("What was read", findings, facts, [" ".join(notes)])]
    if len(vectors) > (sample_size := _compute_sample_size(vectors)):
        vectors = vectors.sample(sample_size)
        cli = cli.with_options("--sample", str(sample_size))
        findings[0] += f" What follows is from a random {sample_size:,} of them."
        notes = vectors.info["notes"]
    try:
        graph = learn.knn_graph(vectors, threads=threads)
    except SECTION_ERRORS as error:
        input_section = Section("What was read", findings, facts, [" ".join(notes)])
        return [input_section, build_failure_section("Clusters", error)]
    facts["edges"] = f"{graph.n_edges:,}"
    paragraph = " ".join(notes + graph.info["notes"])
    input_section = Section("What was read", findings, facts, [paragraph])
    return [input_section, *_build_graph_sections(graph, vectors.labels, cli, threads)]


def _build_graph_sections(
    graph: Graph, labels: pl.Series | None, cli: CommandFormatter, threads: int | None
) -> list[Section]:
    """Colour the map by label if there are labels, and else by cluster if there are clusters."""
    groups, colour_by = None, "cluster"
    try:
        clusters, groups = _build_cluster_section(graph, cli, threads)
    except SECTION_ERRORS as error:
        clusters = build_failure_section("Clusters", error)
    sections = [clusters]
    if labels is not None and labels.drop_nulls().n_unique() >= 2:
        try:
            section, groups = _build_label_section(graph, labels, cli, threads)
            colour_by = "label"
        except SECTION_ERRORS as error:
            section = build_failure_section("Labels", error)
        sections.insert(0, section)
    return sections + compute_sections(
        "Map", _build_map_section, graph, groups, colour_by, cli, threads
    )


def _compute_sample_size(vectors: Vectors) -> int:
    """Return the number of vectors whose exact all-pairs search takes a few seconds."""
    cost_factor = _SPARSE_COST_FACTOR if vectors.is_sparse else 1
    cost_per_pair = max(vectors.values.size / len(vectors) * cost_factor, 1)
    max_size = min((_MAX_MULTIPLICATIONS / cost_per_pair) ** 0.5, _MAX_VECTORS)
    return int(round(max_size, -3)) or 1000


def _build_cluster_section(
    graph: Graph, cli: CommandFormatter, threads: int | None
) -> tuple[Section, pl.Series]:
    result = learn.spectral_clustering(graph, threads=threads)
    values, notes = result.info["eigenvalues"], result.info["notes"]
    spectrum = pl.DataFrame({"number": range(1, len(values) + 1), "eigenvalue": values})
    members = result.table.drop_nulls().group_by("cluster").agg(pl.len(), pl.col("node").head(4))
    rows = [
        [str(cluster), format_cell(nodes), f"{size:,}"]
        for cluster, size, nodes in members.sort("cluster")[:_TOP_COUNT].rows()
    ]
    section = Section(
        "Clusters",
        notes[-1:],
        paragraphs=[" ".join(notes[:-1])],
        figure=plot_lines(spectrum, "eigenvalue number", "eigenvalue"),
        table=Table(["cluster", "first members", "size"], rows, 2),
        command=cli.format("cluster"),
    )
    return section, result.table["cluster"]


def _build_map_section(
    graph: Graph,
    groups: pl.Series | None,
    colour_by: str,
    cli: CommandFormatter,
    threads: int | None,
) -> Section:
    result = learn.embed(graph, labels=groups, threads=threads)
    colour_clause = "" if groups is None else f", coloured by {colour_by}"
    paragraph = f"Up to {_MAX_DRAWN_POINTS:,} are drawn{colour_clause}."
    return Section(
        "Map",
        paragraphs=[" ".join([*result.info["notes"], paragraph])],
        figure=result.plot(_MAX_DRAWN_POINTS),
        command=cli.format("embed", "--plot", "map.png"),
    )


def _build_label_section(
    graph: Graph, labels: pl.Series, cli: CommandFormatter, threads: int | None
) -> tuple[Section, pl.Series]:
    findings, paragraphs, boards = [], [], []
    if labels.count() >= _MIN_LABELS_PER_CLASS * labels.drop_nulls().n_unique():
        checked = learn.check_labels(graph, labels, threads=threads)
        findings.append(checked.info["notes"][-1])
        suspects = checked.top(_TOP_COUNT).filter(pl.col("doubt") > 0)
        rows = [
            (f"{format_cell(node)}: {format_cell(original)} or {format_cell(predicted)}", score)
            for node, original, predicted, _, score in suspects.rows()
        ]
        description = "The first label is the input's, and the second is predicted from neighbours."
        command = cli.format("label", "--check")
        boards.append(Leaderboard("doubtful labels", description, rows, "", command))
    if labels.has_nulls():
        result = learn.label(graph, labels, threads=threads)
        findings[:0] = [note for note in result.info["notes"] if isinstance(note, SummaryNote)]
        paragraphs.append(" ".join(note for note in result.info["notes"] if note not in findings))
        queries = learn.suggest(graph, result, _TOP_COUNT, threads=threads).table
        rows = [(format_cell(node), score) for node, _, score in queries.rows()]
        description = "Each is typical of a group whose labels are uncertain."
        command = cli.format("label", "--suggest", str(_TOP_COUNT))
        boards.append(Leaderboard("label next", description, rows, "", command))
        labels = result.table["label"]
    boards = [board for board in boards if board.rows]
    section = Section(
        "Labels", findings, {}, paragraphs, leaderboards=boards, command=cli.format("label")
    )
    return section, labels
