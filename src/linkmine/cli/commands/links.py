"""``linkmine links``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import IDS_HELP, Output, Seed
from linkmine.cli.options.inputs import GraphInput, expand_option_groups
from linkmine.cli.output import check_output, write_result
from linkmine.runtime.errors import InputError

_METHOD_HELP = (
    "Score: resource-allocation (default), adamic-adar, common-neighbours, jaccard or pagerank."
)


@expand_option_groups
def links(
    data: GraphInput,
    node: Annotated[list[str] | None, Option(help=f"Query node. {IDS_HELP} Default: all.")] = None,
    method: Annotated[str | None, Option("--method", "--by", help=_METHOD_HELP)] = None,
    top: Annotated[int, Option("--top", "-n", min=1, help="Predictions per node.")] = 10,
    evaluate: Annotated[
        bool, Option("--evaluate", help="Evaluate all methods on held-out edges instead.")
    ] = False,
    output: Output = None,
    seed: Seed = 0,
) -> None:
    """Link prediction: list the most likely new neighbours of each node."""
    from linkmine import network
    from linkmine.io.id_lists import expand_ids

    if evaluate and (node or method):
        raise InputError("--evaluate cannot be used with --node or --by")
    check_output(output, data.file)
    graph = data.read()
    if evaluate:
        result = network.evaluate_links(graph, top, seed=seed, threads=data.threads)
    else:
        nodes = expand_ids(node, graph.ids, data.encoding) if node else None
        result = network.links(
            graph, top, method or "resource-allocation", nodes=nodes, threads=data.threads
        )
    write_result(result, output, min_terminal_rows=top)
