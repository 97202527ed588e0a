"""The order of the sections on a graph, and the sections on its input and on influence."""

from linkmine import influence, rank
from linkmine.data.graph import Graph
from linkmine.data.graph_tables import count_negative_records
from linkmine.report import graph_shape, rankings, structure
from linkmine.report.components import CommandFormatter, Section, Table, compute_sections
from linkmine.results.display import format_cell
from linkmine.runtime.messages import format_value, format_values, pluralize

_MAX_LISTED_ATTRIBUTES = 40
_MAX_SEEDS = 10
_MAX_LISTED_SEEDS = 3


def build_sections(graph: Graph, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Describe and analyse ``graph``: undirected if two-mode, unweighted if weights are costs."""
    analysed = graph
    if graph.modes is not None:  # every edge runs from one mode to the other, so no walk continues
        analysed = graph.to_undirected(threads=threads)
        if "--undirected" not in cli.arguments:
            cli = cli.with_options("--undirected")
    described = analysed
    if graph.metadata.weight_role == "cost":  # the measures treat weights as strengths
        analysed, cli = analysed.unweighted(), cli.with_options("--no-weight")
    return [
        *compute_sections("What was read", _build_input_section, described, _count_records(graph)),
        *compute_sections("Degrees", graph_shape.build_degree_section, analysed, cli),
        *structure.build_sections(analysed, cli, threads),
        *compute_sections("Who matters", rankings.build_sections, analysed, cli, threads),
        *compute_sections("Influence", _build_influence_section, analysed, cli, threads),
        *compute_sections("The random walk", graph_shape.build_walk_section, analysed, cli),
    ]


def _count_records(graph: Graph) -> int:
    metadata = graph.metadata
    if metadata.records is not None:
        return len(metadata.records)
    # The counts of a subgraph describe the whole file.
    has_all_edges = graph.n_edges + metadata.repeat_count == metadata.record_count
    return metadata.record_count if has_all_edges else graph.n_edges


def _build_input_section(graph: Graph, record_count: int) -> Section:
    kind = ("directed" if graph.directed else "undirected") + ", weighted" * graph.weighted
    nodes, edges = pluralize(graph.n_nodes, "node"), pluralize(graph.n_edges, f"{kind} edge")
    findings, facts = [f"The graph has {nodes} and {edges}."], {"nodes": graph.n_nodes}
    if graph.modes is not None:
        (first, second), second_count = graph.modes.names, int(graph.modes.is_second.sum())
        first_count = graph.n_nodes - second_count
        facts |= {f"{first} nodes": first_count, f"{second} nodes": second_count}
        findings.append(
            f"It is two-mode: {pluralize(first_count, f'“{first}” node')} and "
            f"{pluralize(second_count, f'“{second}” node')}, with edges only between the two sets."
        )
    facts["edges"] = graph.n_edges
    if record_count > graph.n_edges:
        facts["records"] = record_count
        findings.append(
            f"There are {pluralize(record_count, 'record')} "
            f"on {pluralize(graph.n_edges, 'pair')} of nodes."
        )
    if negative_count := count_negative_records(graph):
        noun = "record" if record_count > graph.n_edges else "edge"
        facts[f"negative {noun}s"] = negative_count
        findings.append(
            f"It is signed, with {pluralize(negative_count, f'negative {noun}')}. These have "
            "weight 0, and carry no score or influence. Degrees and the "
            "structure still count them."
        )
    facts |= {
        "loops": graph.n_loops,
        "repeats merged": record_count - graph.n_edges,
        "nodes without edges": int((rank.degree(graph).table["score"] == 0).sum()),
    }
    paragraphs = [" ".join(graph.info["notes"]), *_describe_attributes(graph)]
    counts = {name: f"{value:,}" for name, value in facts.items()}
    return Section("What was read", findings, counts, paragraphs)


def _describe_attributes(graph: Graph) -> list[str]:
    """Name the attributes and the cost, without building their tables."""
    metadata = graph.metadata
    names = {
        "Node": metadata.node_attributes.names if metadata.node_attributes else [],
        "Edge": metadata.edge_attribute_names,
    }
    paragraphs = [
        f"{owner} attributes: {format_values(attributes, _MAX_LISTED_ATTRIBUTES)}."
        for owner, attributes in names.items()
        if attributes
    ]
    if metadata.cost_name is not None:
        paragraphs.append(
            f"Shortest paths use {format_value(metadata.cost_name)} as the cost of an edge. "
            "This page does not: its distances count hops."
        )
    if metadata.weight_role == "cost":
        paragraphs.append(
            "The weights are costs, not strengths, so this page ignores them. "
            "Its distances count hops."
        )
    return paragraphs


def _build_influence_section(graph: Graph, cli: CommandFormatter, threads: int | None) -> Section:
    """Compare influence maximisation with the heuristic baselines."""
    k = min(max(graph.n_nodes // 5, 1), _MAX_SEEDS)
    result = influence.compare(graph, k, threads=threads)
    rows = [
        [
            method,
            format_cell(seeds["node"][:_MAX_LISTED_SEEDS].to_list()),
            f"{seeds['spread'][-1]:,.1f}",
            f"{seeds['stderr'][-1]:,.1f}",
        ]
        for (method,), seeds in result.table.partition_by("method", as_dict=True).items()
    ]
    finding = result.info["verdict"]
    notes = (note for note in result.info["notes"] if note != finding)
    headings = ["method", "first seeds", "expected spread", "standard error"]
    return Section(
        "Influence",
        [finding],
        paragraphs=[" ".join(notes)],
        figure=result.plot(),
        table=Table(headings, rows, text_column_count=2),
        command=cli.format("influence", "-k", str(k), "--compare"),
    )
