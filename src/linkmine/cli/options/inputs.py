"""Input options, declared once as dataclasses that a decorator expands for Typer."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from linkmine.cli.options.common import IDS_HELP, Threads
from linkmine.cli.output import print_note
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

if TYPE_CHECKING:
    from linkmine.data.baskets import BasketSource
    from linkmine.data.graph import Graph
    from linkmine.data.interactions import Interactions
    from linkmine.data.scenarios import Scenarios
    from linkmine.data.vectors import Vectors
    from linkmine.io.source import Source
    from linkmine.io.table.options import TableOptions


_REPEATS_HELP = (
    "Reduction of duplicate pairs: sum, mean, max, first or last; for edges also count or min."
)


_NEGATED_FLAGS = {"explicit": "--implicit", "undirected": "--directed"}


def input_option(help: str, *names: str) -> Any:
    """Declare an input option. Unless its help states a default, the reader infers the value."""
    return typer.Option(*names, help=help, rich_help_panel="Reading", show_default=False)


@dataclass(frozen=True)
class TableInput:
    """An input location, and overrides for the dialect that the table reader infers."""

    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A file, glob, directory, URL or database, or - for standard input.",
        ),
    ]
    format: Annotated[str | None, input_option("Format name, such as parquet or gml.")] = None
    separator: Annotated[str | None, input_option("Delimiter: a string, tab or space.")] = None
    header: Annotated[bool | None, input_option("Whether the first row is a header.")] = None
    skip_rows: Annotated[int | None, input_option("Number of leading lines to skip.")] = None
    comment: Annotated[str | None, input_option("Comment prefix; '' disables comments.")] = None
    quotes: Annotated[bool | None, input_option("Whether double quotes enclose fields.")] = None
    decimal: Annotated[str | None, input_option("Decimal separator: . or ,")] = None
    encoding: Annotated[str | None, input_option("Text encoding, if not UTF-8.")] = None
    sheet: Annotated[str | None, input_option("Worksheet, by name or position.")] = None
    query: Annotated[str | None, input_option("SQL query to run on a database.")] = None
    where: Annotated[str | None, input_option("SQL predicate that filters the rows.")] = None
    nulls: Annotated[list[str] | None, input_option("Missing-value marker. Repeatable.")] = None
    threads: Threads = None

    def select_storage(self, engine: str | None) -> AbstractContextManager[None]:
        """Return the allocator context for reading: on disk for ``disk`` and for Dask's workers."""
        from linkmine.scale import on_disk

        name = (engine or "").lower()
        is_saved = self.file.lower().endswith(".lmk")
        is_shared_with_workers = is_saved and (name == "dask" or ":" in name)
        return on_disk(memory=2) if name == "disk" or is_shared_with_workers else nullcontext()

    def get_table_options(self) -> TableOptions:
        """Return the dialect overrides as keyword arguments for a reader."""
        from linkmine.io.table.options import TableOptions

        options = {name: getattr(self, name) for name in TableOptions.__annotations__}
        return cast(TableOptions, options)

    def list_sources(self) -> list[Source]:
        """Resolve ``file`` to its sources. An image directory has none."""
        from linkmine.io.locations import list_sources
        from linkmine.io.table.options import check_options
        from linkmine.io.vectors.reader import is_image_directory

        check_options(options := self.get_table_options())
        is_images = isinstance(self, VectorInput) and is_image_directory(self.file)
        return [] if is_images else list_sources(self.file, options) or []

    def get_side_options(self) -> TableOptions:
        """Return the options that also apply to a side table, such as one of costs."""
        from linkmine.io.table.options import select_side_options

        return select_side_options(self.get_table_options())

    def format_arguments(self) -> list[str]:
        """Format the arguments for a report, without directories or credentials."""
        from linkmine.io.urls import get_display_name

        name = get_display_name(self.file)
        arguments = [f"./{name}" if name.startswith("-") and name != "-" else name]
        for field in fields(self)[1:]:
            flag, value = field.name.replace("_", "-"), getattr(self, field.name)
            if isinstance(value, bool) and value != field.default:
                arguments.append(f"--{flag}" if value else _NEGATED_FLAGS.get(flag, f"--no-{flag}"))
            elif value != field.default and field.name != "threads":
                for element in value if isinstance(value, list) else [value]:
                    if flag == "within" and element.startswith("@"):
                        element = f"@{get_display_name(element[1:])}"
                    text = get_display_name(element) if flag == "nodes" else str(element)
                    arguments += [f"--{flag}", text]
        return arguments


@dataclass(frozen=True)
class GraphInput(TableInput):
    """Options for reading a graph."""

    undirected: Annotated[
        bool | None, input_option("Whether edges are undirected.", "--undirected/--directed")
    ] = None
    source: Annotated[str | None, input_option("Source column, by name or position.")] = None
    target: Annotated[str | None, input_option("Target column, by name or position.")] = None
    weight: Annotated[str | None, input_option("Column or attribute of edge weights.")] = None
    no_weight: Annotated[bool, input_option("Ignore edge weights.", "--no-weight")] = False
    label: Annotated[str | None, input_option("Node attribute that holds the ids.")] = None
    nodes: Annotated[str | None, input_option("File of node attributes, a row per node.")] = None
    bipartite: Annotated[bool | None, input_option("Whether the graph is two-mode.")] = None
    repeats: Annotated[str | None, input_option(_REPEATS_HELP)] = None
    within: Annotated[
        list[str] | None, input_option(f"Node of the induced subgraph to keep. {IDS_HELP}")
    ] = None

    def read_for_engine(self, engine: str | None) -> Graph:
        """Read the graph into the storage that ``engine`` needs."""
        with self.select_storage(engine):
            return self.read()

    def read(self, source: list[Source] | None = None, *, attributes: bool = False) -> Graph:
        """Read the graph and print its summary."""
        from linkmine.io.graphs.reader import read_graph
        from linkmine.io.id_lists import expand_ids

        graph = read_graph(
            source or self.file,
            None if self.undirected is None else not self.undirected,
            format=self.format,
            source=self.source,
            target=self.target,
            weight=False if self.no_weight else self.weight,
            label=self.label,
            nodes=self.nodes,
            bipartite=self.bipartite,
            repeats=self.repeats,
            attributes=attributes,
            threads=self.threads,
            **self.get_table_options(),
        )
        if self.within:
            graph = graph.subgraph(expand_ids(self.within, graph.ids, self.encoding))
        graph = graph.to_undirected(threads=self.threads) if self.undirected else graph
        return print_input_summary(graph)


@dataclass(frozen=True)
class BasketInput(TableInput):
    """Options for reading baskets (transactions)."""

    layout: Annotated[str | None, input_option("Layout: long, lines, onehot or attributes.")] = None
    order: Annotated[list[str] | None, input_option("Basket id column. Repeatable.")] = None
    item: Annotated[str | None, input_option("Item column, by name or position.")] = None
    ignore: Annotated[list[str] | None, input_option("Column to ignore. Repeatable.")] = None
    bins: Annotated[int, input_option("Number of bins per numeric attribute. Default: 3.")] = 3
    binning: Annotated[str, input_option("Equal frequency (default) or width.")] = "frequency"

    def read(self, source: list[Source] | None = None, *, stream: bool = False) -> BasketSource:
        """Read the baskets, or with ``stream`` spool them to disk, and print their summary."""
        from linkmine.io.baskets.reader import read_baskets, stream_baskets

        options: Any = {"layout": self.layout, "order": self.order, "item": self.item}
        options |= {"ignore": self.ignore or (), **self.get_table_options()}
        if stream:
            return print_input_summary(stream_baskets(self.file, **options))
        options |= {"bins": self.bins, "binning": self.binning, "format": self.format}
        baskets = read_baskets(source or self.file, threads=self.threads, **options)
        return print_input_summary(baskets)


@dataclass(frozen=True)
class InteractionInput(TableInput):
    """Options for reading explicit or implicit feedback."""

    user: Annotated[str | None, input_option("User column, by name or position.")] = None
    item: Annotated[str | None, input_option("Item column, by name or position.")] = None
    value: Annotated[str | None, input_option("Column of ratings or counts.")] = None
    no_value: Annotated[bool, input_option("Ignore ratings and counts.", "--no-value")] = False
    time: Annotated[str | None, input_option("Timestamp column.")] = None
    no_time: Annotated[bool, input_option("Ignore timestamps.", "--no-time")] = False
    explicit: Annotated[
        bool | None, input_option("Feedback type: ratings, or counts.", "--explicit/--implicit")
    ] = None
    event: Annotated[str | None, input_option("Event type column.")] = None
    no_event: Annotated[bool, input_option("Ignore event types.", "--no-event")] = False
    event_weight: Annotated[
        list[str] | None, input_option("TYPE=WEIGHT, such as purchase=5. Repeatable.")
    ] = None
    unrated: Annotated[str | None, input_option("Missing-rating sentinel, or none.")] = None
    ignore: Annotated[list[str] | None, input_option("Column to ignore. Repeatable.")] = None
    repeats: Annotated[str | None, input_option(_REPEATS_HELP)] = None
    layout: Annotated[str | None, input_option("Layout: long, lines, wide or baskets.")] = None
    time_format: Annotated[str | None, input_option("strptime format, such as %d/%m/%Y.")] = None

    def read(self, source: list[Source] | None = None, like: Any = None) -> Interactions:
        """Read the interactions and print their summary."""
        from linkmine.io.interactions.reader import read_interactions

        interactions = read_interactions(
            source or self.file,
            user=self.user,
            item=self.item,
            value=False if self.no_value else self.value,
            time=False if self.no_time else self.time,
            event=False if self.no_event else self.event,
            event_weights=dict(map(_parse_event_weight, self.event_weight or ())) or None,
            unrated=_parse_unrated(self.unrated),
            ignore=self.ignore,
            explicit=self.explicit,
            repeats=self.repeats,
            layout=self.layout,
            time_format=self.time_format,
            like=like,
            format=self.format,
            threads=self.threads,
            **self.get_table_options(),
        )
        return print_input_summary(interactions)


def _parse_event_weight(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(weight)
    raise InputError(
        f"--event-weight takes TYPE=WEIGHT, such as purchase=5, not {format_value(text)}"
    )


def _parse_unrated(text: str | None) -> float | bool | None:
    try:
        return None if text is None else text.lower() != "none" and float(text)
    except ValueError:
        raise InputError(f"--unrated takes a number or none, not {format_value(text)}") from None


@dataclass(frozen=True)
class ScenarioInput(TableInput):
    """Options for reading outbreak scenarios."""

    scenario: Annotated[str | None, input_option("Scenario or cascade id column.")] = None
    location: Annotated[str | None, input_option("Location id column.")] = None
    impact: Annotated[str | None, input_option("Column of the impact at detection.")] = None
    time: Annotated[str | None, input_option("Timestamp column of observed cascades.")] = None
    objective: Annotated[
        str | None, input_option("For cascades: population, time or detection.")
    ] = None
    undetected: Annotated[float | None, input_option("Impact of an undetected scenario.")] = None
    time_format: Annotated[str | None, input_option("strptime format, such as %d/%m/%Y.")] = None

    def read(self) -> Scenarios:
        """Read the scenarios and print their summary."""
        from linkmine.io.scenarios import read_scenarios

        column_options = {name: getattr(self, name) for name in ScenarioInput.__annotations__}
        scenarios = read_scenarios(
            self.file, format=self.format, **column_options, **self.get_table_options()
        )
        return print_input_summary(scenarios)


@dataclass(frozen=True)
class VectorInput(TableInput):
    """Options for reading vectors from a file or an image directory."""

    id: Annotated[str | None, input_option("Column or array of ids.")] = None
    no_id: Annotated[bool, input_option("Use row indices as ids.", "--no-id")] = False
    labels: Annotated[str | None, input_option("Column or array of class labels.")] = None
    no_labels: Annotated[bool, input_option("Read no class labels.", "--no-labels")] = False
    ignore: Annotated[list[str] | None, input_option("Column to ignore. Repeatable.")] = None
    array: Annotated[str | None, input_option("Name of the vectors' array in an .npz file.")] = None
    sample: Annotated[
        int | None, input_option("Random sample size. Keeps labelled rows, if few.")
    ] = None

    def read(self, source: list[Source] | None = None) -> Vectors:
        """Read the vectors and print their summary."""
        from linkmine.io.vectors.reader import read_vectors

        names = ("id", "labels", "ignore", "array", "format", "threads")
        options = {name: getattr(self, name) for name in names}
        options |= {name: False for name in ("id", "labels") if getattr(self, f"no_{name}")}
        vectors = read_vectors(source or self.file, **options, **self.get_table_options())
        return print_input_summary(vectors if self.sample is None else vectors.sample(self.sample))


def print_input_summary[Dataset: Any](data: Dataset) -> Dataset:
    """Print the summary and the notes of ``data``, and return it."""
    print_note(" ".join([f"{data.info['origin']}: {data}.", *data.info["notes"]]))
    return data


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each dataclass parameter of ``command`` into one Typer parameter per field."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    ungrouped = [parameter for parameter in declared if parameter.name not in groups]
    file, *grouped = (
        field for group in groups.values() for field in inspect.signature(group).parameters.values()
    )
    # A saved model precedes FILE.
    leading = [p for p in ungrouped if p.name == "model" and p.default is p.empty]
    parameters = [*leading, file, *ungrouped[len(leading) :], *grouped]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
