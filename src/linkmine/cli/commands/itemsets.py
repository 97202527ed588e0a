"""``linkmine itemsets``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Engine, Output, Top
from linkmine.cli.options.inputs import BasketInput, expand_option_groups
from linkmine.cli.options.itemsets import (
    Exclude,
    Include,
    Limit,
    LowMemory,
    MaxLength,
    MinCount,
    MinLength,
    MinSupport,
    resolve_item_options,
)
from linkmine.cli.output import check_output, write_result


@expand_option_groups
def itemsets(
    data: BasketInput,
    output: Output = None,
    top: Top = None,
    min_count: MinCount = None,
    min_support: MinSupport = None,
    kind: Annotated[str, Option(help="Itemset type: frequent, closed or maximal.")] = "frequent",
    min_length: MinLength = None,
    max_length: MaxLength = None,
    include: Include = None,
    exclude: Exclude = None,
    limit: Limit = None,
    low_memory: LowMemory = False,
    engine: Engine = None,
) -> None:
    """Frequent itemset mining. Without a minimum support, list about 1,000 itemsets."""
    import linkmine as lm

    check_output(output, data.file)
    baskets = data.read(stream=low_memory)
    options = resolve_item_options({"include": include, "exclude": exclude}, baskets, data)
    options |= {"kind": kind.lower(), "min_length": min_length, "max_length": max_length}
    options |= {"min_support": min_support, "limit": limit, "engine": engine}
    result = lm.rules.itemsets(baskets, min_count, threads=data.threads, **options)
    write_result(result, output, top)
