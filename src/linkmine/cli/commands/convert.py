"""``linkmine convert``."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from linkmine.cli.options.common import Memory
from linkmine.cli.options.dataset_kinds import (
    AnyInput,
    Kind,
    infer_input_schema,
    list_specified_options,
    read_sources,
)
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.output import check_memory, check_output, generate_output_path, print_note
from linkmine.runtime.errors import InputError

_FORMATS = ".lmk, .csv, .tsv, .parquet, .json, .jsonl, .xlsx, .net, .gml, .graphml, .gexf or .mtx"
_COLUMN_OPTIONS = {"source", "target", "weight", "order", "item", "user", "value", "time", "event"}
_COLUMN_OPTIONS |= {"id", "labels"}
_DESCRIPTIVE_OPTIONS = _COLUMN_OPTIONS | {"layout", "time_format"}
"""The options that describe a table without changing its data, so that it is still copied."""


@expand_option_groups
def convert(
    data: AnyInput,
    extra_files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MORE]...", help="More files of the dataset, or its node table."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=f"Output file: {_FORMATS}. Default: a new .lmk named after FILE."
        ),
    ] = None,
    node_link: Annotated[
        bool, typer.Option("--node-link", help="Write a graph as node-link JSON, not as records.")
    ] = False,
    allow_loss: Annotated[
        bool, typer.Option("--allow-loss", help="Drop what the output format cannot store.")
    ] = False,
    memory: Memory = None,
    kind: Kind = None,
) -> None:
    """Format conversion that keeps all rows and columns. A .lmk file loads without parsing."""
    from linkmine.io import conversion
    from linkmine.io.graphs.writer import GRAPH_DESTINATIONS, write_graph
    from linkmine.io.locations import list_sources
    from linkmine.io.source import get_suffix
    from linkmine.io.writers import TABLE_WRITERS, write_table
    from linkmine.scale import on_disk
    from linkmine.serialization import save

    output = output or generate_output_path(data.file, ".lmk")
    check_memory(memory, output)
    locations = [data.file, *(extra_files or [])]
    check_output(output, [*locations, data.nodes], GRAPH_DESTINATIONS)
    suffix, specified = get_suffix(output), list_specified_options(data)
    is_table = suffix in TABLE_WRITERS and not node_link
    sources = list_sources(locations, data.get_table_options()) or []
    names = [name for option in specified & _COLUMN_OPTIONS for name in _list_values(data, option)]
    if names and conversion.has_named_header(sources, data.format, data.get_table_options(), names):
        data = replace(data, header=True)
    options = data.get_table_options()
    if is_table and specified <= _DESCRIPTIVE_OPTIONS:
        infer = partial(infer_input_schema, data, sources, kind, is_final=False)
        if copyable := conversion.open_copyable_table(sources, data.format, options, infer):
            conversion.copy_table(copyable, output, allow_loss=allow_loss)
            print_note(*copyable.table.notes, f"Wrote {output}.")
            return
    schema = infer_input_schema(data, sources, kind)
    if schema.kind == "vectors" and not is_table:
        raise InputError(
            f"{sources[0].name} holds vectors, which {output} cannot store. Pass -o with a table "
            "format, such as .parquet or .csv, or --as if it holds another kind"
        )
    if schema.kind != "graph" and not (is_table or suffix == ".lmk"):
        raise InputError(
            f"{sources[0].name} holds {schema.kind}, and {output} would be a graph. "
            "To convert it to one, pass --as graph"
        )
    with on_disk(output.parent, memory):
        dataset = read_sources(data, sources, schema.kind, attributes=memory is None)
        if not allow_loss:
            conversion.check_lossless(dataset, output, sources, data.format, options)
        if schema.kind == "graph":
            format = "node-link" if node_link else None
            print_note(*write_graph(dataset, output, format=format, strict=not allow_loss))
        elif is_table:
            write_table(conversion.list_rows(dataset), output)
        else:
            save(dataset, output)
    print_note(f"Wrote {output}.")


def _list_values(data: AnyInput, option: str) -> list[str]:
    value = getattr(data, option)
    return value if isinstance(value, list) else [value]
