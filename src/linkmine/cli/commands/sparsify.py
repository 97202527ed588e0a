"""``linkmine sparsify``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Seed
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.options.knn_graph import SimilarityGraphInput
from linkmine.cli.output import check_output, write_graph_output


@expand_option_groups
def sparsify(
    data: SimilarityGraphInput,
    edges: Annotated[
        int | None, Option(help="Approximate number of edges to keep. Default: 2 n ln n.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Graph file. Default: CSV on standard output.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Spectral sparsification: sample and reweight edges, to approximate cuts and eigenvalues."""
    from linkmine import learn
    from linkmine.io.graphs.writer import GRAPH_DESTINATIONS

    check_output(output, data.file, GRAPH_DESTINATIONS)
    graph, _ = data.read_graph_and_labels()
    write_graph_output(learn.sparsify(graph, edges, seed=seed, threads=data.threads), output)
