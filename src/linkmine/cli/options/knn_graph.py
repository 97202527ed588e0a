"""Options that build a similarity graph from vectors, for the graph-based learning commands."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linkmine.cli.options.common import check_supported_options, omit_none
from linkmine.cli.options.dataset_kinds import GraphOrVectorInput, read_dataset
from linkmine.cli.options.inputs import print_input_summary
from linkmine.runtime.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from linkmine.data.graph import Graph


def _graph_option(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Similarity graph", show_default=False)


@dataclass(frozen=True)
class SimilarityGraphInput(GraphOrVectorInput):
    """Options for reading a graph, or vectors and building their k-NN or epsilon graph."""

    kind: Annotated[str | None, _graph_option("graph or vectors. Default: inferred.", "--as")] = (
        None
    )
    neighbours: Annotated[int | None, _graph_option("k of the k-NN graph. Default: 10.")] = None
    mutual: Annotated[
        bool | None, _graph_option("Keep only mutual nearest neighbours.", "--mutual")
    ] = None
    radius: Annotated[
        float | None, _graph_option("Distance threshold: build an epsilon graph.")
    ] = None
    metric: Annotated[str | None, _graph_option("Distance: euclidean (default) or cosine.")] = None
    standardize: Annotated[
        bool | None, _graph_option("Scale columns to unit variance. Default: if one dominates.")
    ] = None
    exact: Annotated[
        bool | None, _graph_option("Exact (default) or approximate (faiss) search.")
    ] = None
    engine: Annotated[str | None, _graph_option("Device: gpu. Default: the CPU.")] = None

    def read_graph_and_labels(self) -> tuple[Graph, pl.Series | None]:
        """Return the graph, and the vectors' labels if it was built from labelled vectors."""
        from linkmine.data.graph import Graph
        from linkmine.learn.neighbours.graphs import epsilon_graph, knn_graph

        names = [name for name in SimilarityGraphInput.__annotations__ if name != "kind"]
        options = omit_none(**{name: getattr(self, name) for name in names})
        values = {field.name: getattr(self, field.name) for field in fields(GraphOrVectorInput)}
        kind = self.kind or ("vectors" if options else None)
        dataset = read_dataset(GraphOrVectorInput(**values), kind)
        if isinstance(dataset, Graph):
            if options:
                raise InputError(f"--{next(iter(options))} is for vectors, not for a graph")
            return dataset, None
        if self.radius is not None:
            check_supported_options(options, epsilon_graph, "--radius")
        elif self.neighbours is not None:
            options["k"] = options.pop("neighbours")
        build_graph: Any = knn_graph if self.radius is None else epsilon_graph
        graph = build_graph(dataset, **options, threads=self.threads)
        return print_input_summary(graph), dataset.labels
