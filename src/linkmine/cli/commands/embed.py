"""``linkmine embed``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Output, Seed
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.options.knn_graph import SimilarityGraphInput
from linkmine.cli.output import check_output, write_plot, write_result


@expand_option_groups
def embed(
    data: SimilarityGraphInput,
    dimensions: Annotated[int, Option("--dimensions", "-d", help="Number of dimensions.")] = 2,
    plot: Annotated[Path | None, Option(help="Scatter plot file: .png, .svg or .pdf.")] = None,
    colour: Annotated[
        str | None, Option(help="File of ids and labels to colour by. Default: FILE's labels.")
    ] = None,
    output: Output = None,
    seed: Seed = 0,
) -> None:
    """Spectral embedding (Laplacian eigenmaps): place linked or similar items close together."""
    from linkmine import learn
    from linkmine.io.atomic_write import FIGURE_SUFFIXES

    check_output(output, [data.file, colour])
    check_output(plot, data.file, FIGURE_SUFFIXES)
    graph, labels = data.read_graph_and_labels()
    result = learn.embed(
        graph, dimensions, labels=colour or labels, seed=seed, threads=data.threads
    )
    write_plot(result, plot)
    write_result(result, output)
