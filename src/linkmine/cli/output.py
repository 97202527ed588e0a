"""Writing results and notes, and validating output paths."""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkmine.io.urls import get_display_name, redact_location, redact_message
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters, pluralize

if TYPE_CHECKING:
    from linkmine.data.graph import Graph
    from linkmine.results.result import Result

_DEFAULT_TERMINAL_ROW_COUNT = 20


def print_note(*notes: str) -> None:
    """Print notes to standard error, so that standard output holds only data."""
    for note in notes:
        print(escape_control_characters(redact_message(note)), file=sys.stderr)


def check_memory(memory: float | None, output: Path | None) -> None:
    """Raise if ``memory`` is set and ``output`` is not .lmk, which alone is written out of core."""
    if memory is not None and (output is None or output.suffix.lower() != ".lmk"):
        raise InputError("--memory needs an output that ends in .lmk")


def check_output(
    output: Path | None, sources: str | Iterable[str | None], suffixes: Iterable[str] | None = None
) -> None:
    """Raise if ``output`` is not writable or would overwrite one of ``sources``."""
    from linkmine.io.atomic_write import check_destination
    from linkmine.io.writers import TABLE_WRITERS

    if output is not None:
        if re.match(r"[\w+]{2,}:/", output.as_posix()):  # Path has collapsed the "//"
            raise InputError(f"cannot write {redact_location(str(output))}: use a local path")
        check_destination(output, list(suffixes or TABLE_WRITERS))
        for source in [sources] if isinstance(sources, str) else filter(None, sources):
            _check_not_input(output, source)


def protect_id_files(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap ``command`` to raise if its output would overwrite an ``@FILE`` argument."""

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        lists = (value for value in values.values() if isinstance(value, list))
        for argument in itertools.chain(*lists) if values.get("output") else ():
            if str(argument).startswith("@"):
                _check_not_input(values["output"], argument[1:])
        command(**values)

    return run_command


def _check_not_input(output: Path, source: str) -> None:
    from linkmine.io.locations import includes_file

    if includes_file(source, output):
        raise InputError(f"{output} is the input: write to another file")


def generate_output_path(source: str, suffix: str) -> Path:
    """Derive an output path from ``source``, with a numeric suffix if that path exists."""
    from linkmine.io.source import strip_compression_suffix

    stem = Path(strip_compression_suffix(get_display_name(source))).stem
    # Wildcards, the colon before a port and control characters are not portable in a file name.
    stem = re.sub(r"[-_.]*[*?:\x00-\x1f]+[-_.]*", "-", stem).strip("-") or "linkmine"
    paths = (Path(f"{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def write_result(
    result: Result,
    output: Path | None,
    top: int | None = None,
    terminal_columns: Sequence[str] | None = None,
    *,
    min_terminal_rows: int = 0,
) -> None:
    """Write the ``top`` rows to ``output`` or standard output; a TTY gets a formatted preview."""
    from linkmine.io.writers import write_delimited, write_table
    from linkmine.results.display import format_table

    print_note(*result.info["notes"])
    if output is not None:
        table = result.top(top)
        write_table(table, output)
        print_note(f"Wrote {pluralize(table.height, 'row')} to {output}.")
    elif sys.stdout.isatty():
        row_count = max(_DEFAULT_TERMINAL_ROW_COUNT, min_terminal_rows) if top is None else top
        table, total_row_count = result.preview(row_count)
        columns = [name for name in terminal_columns or table.columns if name in table]
        print(format_table(table.select(columns), total_row_count))
    else:
        write_delimited(result.top(top), sys.stdout.buffer)
    sys.stdout.flush()


def write_plot(result: Result, path: Path | None) -> None:
    """Write the figure of ``result`` if ``path`` is set."""
    if path is not None:
        from linkmine.results.plots import write_figure

        write_figure(result.plot(), path)
        print_note(f"Wrote {path}.")


def write_graph_output(graph: Graph, output: Path | None) -> None:
    """Write ``graph`` to ``output``, or its edge list to standard output."""
    from linkmine.io.graphs.writer import build_table, write_graph
    from linkmine.io.source import get_suffix
    from linkmine.io.writers import TABLE_WRITERS, write_delimited

    print_note(*graph.info["notes"])
    # A table can hold the direction and the isolated nodes, and does not round-trip without them.
    if output is None:
        write_delimited(build_table(graph.to_edges(), strict=True)[0], sys.stdout.buffer)
    else:
        is_table = get_suffix(output) in TABLE_WRITERS
        print_note(*write_graph(graph, output, strict=is_table), f"Wrote {output}.")
