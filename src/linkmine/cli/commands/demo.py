"""``linkmine demo``."""

from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.common import Output, Seed, check_supported_options, omit_none
from linkmine.cli.output import check_output, write_result
from linkmine.runtime.validation import check_choice


def demo(
    kind: Annotated[str, Argument(help="Dataset: follows, orders, ratings or vectors.")],
    output: Output = None,
    rows: Annotated[int, Option(help="Number of rows.")] = 100_000,
    labelled: Annotated[
        int | None, Option(help="Number of labelled vectors. Default: 200.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Synthetic data: generate an example table to run the other commands on."""
    from linkmine.generate import demo as tables
    from linkmine.results.result import Result

    generate_table = getattr(tables, check_choice("the kind", kind.lower(), tables.__all__))
    options = omit_none(labelled=labelled)
    check_supported_options(options, generate_table, kind)
    check_output(output, "-")
    write_result(Result(generate_table(rows, **options, seed=seed), {"notes": []}), output)
