"""``linkmine cluster``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Output, Seed, Top
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.options.knn_graph import SimilarityGraphInput
from linkmine.cli.output import check_output, write_result


@expand_option_groups
def cluster(
    data: SimilarityGraphInput,
    k: Annotated[
        int | None, Option("-k", "--clusters", help="Number of clusters. Default: by eigengap.")
    ] = None,
    largest: Annotated[bool, Option("--largest", help="Use only the largest component.")] = False,
    output: Output = None,
    top: Top = None,
    seed: Seed = 0,
) -> None:
    """Spectral clustering of a graph or of vectors, by the eigenvectors of the Laplacian."""
    from linkmine.learn import spectral_clustering

    check_output(output, data.file)
    graph, _ = data.read_graph_and_labels()
    result = spectral_clustering(graph, k, largest=largest, seed=seed, threads=data.threads)
    write_result(result, output, top)
