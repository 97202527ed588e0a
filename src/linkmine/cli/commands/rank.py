"""``linkmine rank``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import IDS_HELP, Engine, Output, Seed, Top, omit_none
from linkmine.cli.options.inputs import GraphInput, expand_option_groups
from linkmine.cli.output import check_output, print_note, write_result

_BY_HELP = (
    "Comma-separated measures: pagerank, hits, authority, hub, katz, eigenvector, degree, "
    "in-degree, out-degree, strength, betweenness, closeness, harmonic, trustrank, spam-mass, or "
    "walk (dangling nodes and spider traps)."
)
_WEIGHTS_HELP = "A score column gives weights."


@expand_option_groups
def rank(
    data: GraphInput,
    by: Annotated[str, Option(help=_BY_HELP)] = "pagerank",
    output: Output = None,
    top: Top = None,
    damping: Annotated[
        float | None, Option(help="Damping factor, from 0 to below 1. Default: 0.85.")
    ] = None,
    restart: Annotated[
        list[str] | None,
        Option(help=f"Personalised PageRank's teleport node. {IDS_HELP} {_WEIGHTS_HELP}"),
    ] = None,
    trusted: Annotated[
        list[str] | None, Option(help=f"TrustRank's seed node. {IDS_HELP} {_WEIGHTS_HELP}")
    ] = None,
    alpha: Annotated[
        float | None, Option(help="Katz attenuation factor. Default: 0.5 / largest singular value.")
    ] = None,
    tol: Annotated[float | None, Option(help="Error tolerance. Default: 1e-6.")] = None,
    iterations: Annotated[int | None, Option(help="Fixed PageRank iteration count.")] = None,
    max_iterations: Annotated[int | None, Option(help="Iteration limit. Default: 10000.")] = None,
    samples: Annotated[
        int | None, Option(help="Number of sampled sources for path measures. Default: all.")
    ] = None,
    weighted: Annotated[
        bool, Option("--weighted", help="Use the cost attribute, or else weights, as lengths.")
    ] = False,
    agreement: Annotated[
        bool, Option("--agreement", help="List the measures' rank correlations instead.")
    ] = False,
    seed: Seed = 0,
    engine: Engine = None,
) -> None:
    """Centrality: rank the nodes of a graph by PageRank or another measure."""
    from linkmine.io.id_lists import expand_weighted_ids
    from linkmine.rank.registry import Ranker, check_measures

    names = list(dict.fromkeys(name.strip().replace("_", "-") for name in by.lower().split(",")))
    options = omit_none(
        damping=damping,
        restart=restart,
        trusted=trusted,
        alpha=alpha,
        tol=tol,
        iterations=iterations,
        max_iterations=max_iterations,
        samples=samples,
        weighted=weighted or None,
        seed=seed or None,
        engine=engine,
        threads=data.threads,
    )
    check_measures(names, options)
    check_output(output, data.file)
    graph = data.read_for_engine(engine)
    for name, arguments in (("restart", restart), ("trusted", trusted)):
        if arguments:
            options[name], notes = expand_weighted_ids(arguments, graph.ids, data.encoding)
            print_note(*notes)
    ranker = Ranker(graph, options)
    result = ranker.compute_agreement(names) if agreement else ranker.build_comparison(names)
    write_result(result, output, top)
