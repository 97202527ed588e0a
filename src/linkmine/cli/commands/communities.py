"""``linkmine communities``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Output, Seed, Top
from linkmine.cli.options.inputs import GraphInput, expand_option_groups
from linkmine.cli.output import check_output, write_result
from linkmine.runtime.errors import InputError


@expand_option_groups
def communities(
    data: GraphInput,
    output: Output = None,
    top: Top = None,
    only: Annotated[
        int | None, Option(help="Index of the only community to list; 0 is the largest.")
    ] = None,
    resolution: Annotated[
        float, Option(help="Resolution; above 1 gives smaller communities.")
    ] = 1.0,
    iterations: Annotated[int, Option(help="Number of runs, each warm-started from the last.")] = 2,
    seed: Seed = 0,
) -> None:
    """Community detection: partition a graph by maximising modularity."""
    from linkmine import network

    check_output(output, data.file)
    result = network.communities(
        data.read(), resolution, iterations=iterations, seed=seed, threads=data.threads
    )
    if only is not None and not len(result := result.where(community=only)):
        raise InputError(f"there is no community {only}")
    write_result(result, output, top)
