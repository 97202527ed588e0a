"""``linkmine path``."""

from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.common import Output
from linkmine.cli.options.inputs import GraphInput, expand_option_groups
from linkmine.cli.output import check_output, write_result
from linkmine.runtime.errors import InputError


@expand_option_groups
def path(
    data: GraphInput,
    start: Annotated[str, Argument(metavar="FROM", help="Source node id.")],
    end: Annotated[
        str | None, Argument(metavar="[TO]", help="Target node id. Default: all nodes.")
    ] = None,
    output: Output = None,
    weighted: Annotated[
        bool, Option("--weighted", help="Use weights as lengths, even strengths or counts.")
    ] = False,
) -> None:
    """Shortest paths: between two nodes, or from one source to all nodes."""
    from linkmine import network

    if weighted and data.no_weight:
        raise InputError("--weighted cannot be used with --no-weight")
    use_weights = False if data.no_weight else (weighted or data.weight is not None or None)
    check_output(output, data.file)
    graph = data.read()
    if end is None:
        write_result(network.distances_from(graph, start, weighted=use_weights), output)
    else:
        result = network.path(graph, start, end, weighted=use_weights)
        write_result(result, output, min_terminal_rows=len(result))
