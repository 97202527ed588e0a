"""``linkmine report``."""

from pathlib import Path
from typing import Annotated

import typer

from linkmine.cli.options.dataset_kinds import AnyInput, Kind, read_dataset
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.output import check_output, generate_output_path, print_note


@expand_option_groups
def report(
    data: AnyInput,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="HTML file. Default: a new one named after FILE."),
    ] = None,
    kind: Kind = None,
) -> None:
    """Exploratory analysis: write a self-contained HTML report on a dataset."""
    from linkmine.report import page

    output = output or generate_output_path(data.file, ".html")
    check_output(output, data.file, page.SUFFIXES)
    dataset = read_dataset(data, kind, attributes=True)
    page.write(dataset, output, arguments=data.format_arguments(), threads=data.threads)
    print_note(f"Wrote {output}.")
