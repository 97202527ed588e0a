"""Input options and kind inference for commands that accept several kinds of dataset."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linkmine.cli.options.inputs import (
    BasketInput,
    GraphInput,
    InteractionInput,
    TableInput,
    VectorInput,
    input_option,
)
from linkmine.cli.output import print_note
from linkmine.runtime.errors import InputError

if TYPE_CHECKING:
    from linkmine.io.schema.schema import Schema
    from linkmine.io.source import Source

Kind = Annotated[
    str | None,
    Option("--as", help="Dataset kind, such as graph, baskets or ratings. Default: inferred."),
]

_INPUT_CLASSES: dict[str, type[GraphInput | BasketInput | InteractionInput | VectorInput]] = {
    "graph": GraphInput,
    "baskets": BasketInput,
    "ratings": InteractionInput,
    "vectors": VectorInput,
}
_KIND_OF_LAYOUT = {"onehot": "baskets", "attributes": "baskets", "wide": "ratings"}


@dataclass(frozen=True)
class GraphOrVectorInput(VectorInput, GraphInput):  # type: ignore[misc]
    """Options for reading a graph, or vectors to build one from."""


@dataclass(frozen=True)
class StatisticsInput(InteractionInput, BasketInput, GraphInput):  # type: ignore[misc]
    """Options for reading a graph, baskets or interactions."""

    layout: Annotated[
        str | None,
        input_option("Layout: long or lines; onehot or attributes (baskets); wide (ratings)."),
    ] = None


@dataclass(frozen=True)
class AnyInput(VectorInput, StatisticsInput):  # type: ignore[misc]
    """Options for reading any kind of dataset."""


def list_specified_options(data: TableInput) -> set[str]:
    """Return the names of the non-default options, excluding those of `TableInput`."""
    specific_fields = fields(data)[len(fields(TableInput)) :]
    return {field.name for field in specific_fields if getattr(data, field.name) != field.default}


def infer_input_schema(
    data: TableInput, sources: list[Source], kind: str | None, *, is_final: bool = True
) -> Schema:
    """Infer the schema among the kinds that the command takes and the options allow.

    If ``is_final`` and one kind is left, only the kind is filled in, as its reader infers the rest.
    """
    from linkmine.io.inference import infer_schema_for_kinds
    from linkmine.io.schema.schema import Schema

    input_classes = {
        name: input_class
        for name, input_class in _INPUT_CLASSES.items()
        if isinstance(data, input_class)
    }
    specified = list_specified_options(data)
    kind = (kind and kind.lower()) or _KIND_OF_LAYOUT.get(getattr(data, "layout", ""))
    kind = "ratings" if kind == "interactions" else kind
    candidate_kinds: list[Any] = [
        name
        for name, input_class in input_classes.items()
        if kind in (None, name) and specified <= {field.name for field in fields(input_class)}
    ]
    if kind in input_classes and not candidate_kinds:
        supported = {field.name for field in fields(input_classes[kind])}
        invalid = min(specified - supported).replace("_", "-")
        raise InputError(f"--{invalid} is not an option for reading {_format_kind(kind)}")
    if not candidate_kinds:
        *others, last = input_classes
        raise InputError(
            f"--as is {', '.join(others)} or {last}, and the reading options must be for that kind"
        )
    if is_final and len(candidate_kinds) == 1:
        return Schema(candidate_kinds[0], "")
    overrides = {name: getattr(data, name) for name in specified}
    overrides |= {name.removeprefix("no_"): False for name in specified if name.startswith("no_")}
    schema = infer_schema_for_kinds(
        sources or data.file, candidate_kinds, data.format, overrides, data.get_table_options()
    )
    if is_final:
        print_note(f"Detected {_format_kind(schema.kind)}. Pass --as to override.")
    return schema


def read_sources(data: Any, sources: list[Source], kind: str, *, attributes: bool) -> Any:
    """Read ``sources`` as ``kind``. ``attributes`` applies to a graph."""
    if kind == "graph":
        return GraphInput.read(data, sources, attributes=attributes)
    return _INPUT_CLASSES[kind].read(data, sources)


def read_dataset(data: TableInput, kind: str | None, *, attributes: bool = False) -> Any:
    """Read the input as ``kind``, or else as the kind inferred from its options and content."""
    sources = data.list_sources()
    kind = infer_input_schema(data, sources, kind).kind
    return read_sources(data, sources, kind, attributes=attributes)


def get_dataset_kind(dataset: object) -> str:
    """Return the kind of a dataset that was read through `StatisticsInput`."""
    return {"Graph": "graph", "Baskets": "baskets"}.get(type(dataset).__name__, "ratings")


def _format_kind(kind: str) -> str:
    return "a graph" if kind == "graph" else kind
