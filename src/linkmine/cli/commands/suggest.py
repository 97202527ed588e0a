"""``linkmine suggest``."""

from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.common import Output
from linkmine.cli.output import check_output, write_result


def suggest(
    rules: Annotated[
        str, Argument(metavar="RULES", help="File from linkmine rules, or - for standard input.")
    ],
    basket: Annotated[list[str], Argument(metavar="ITEM...", help="Item ids in the basket.")],
    output: Output = None,
    top: Annotated[int, Option("--top", "-n", min=1, help="Number of items.")] = 10,
    metric: Annotated[
        str, Option("--metric", "--by", help="Rule metric to rank by.")
    ] = "confidence",
    encoding: Annotated[str | None, Option(help="Encoding of RULES. Default: UTF-8.")] = None,
) -> None:
    """Basket completion: recommend items with previously mined association rules."""
    import linkmine as lm

    check_output(output, rules)
    result = lm.rules.suggest(lm.rules.read(rules, encoding=encoding), basket, top, metric)
    write_result(result, output, top, ("item", "because", "count", "confidence", "lift"))
