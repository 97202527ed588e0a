"""``linkmine rules``."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import Output, check_supported_options, omit_none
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
    constraint_option,
    resolve_item_options,
)
from linkmine.cli.output import check_output, write_result

_METRIC_HELP = "Ranking metric: leverage (default), lift, confidence, conviction or support."
_TERMINAL_METRICS = ("count", "confidence", "lift", "leverage", "p_adjusted")
_TERMINAL_COLUMNS = ("antecedent", "consequent", *_TERMINAL_METRICS, "holds")


def _weka_option(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Weka's procedure", show_default=False)


@expand_option_groups
def rules(
    data: BasketInput,
    output: Output = None,
    top: Annotated[
        int | None, Option("--top", "-n", min=1, help="Number of rules. Default: 50.")
    ] = None,
    metric: Annotated[str | None, Option("--metric", "--by", help=_METRIC_HELP)] = None,
    min_count: MinCount = None,
    min_support: MinSupport = None,
    min_confidence: Annotated[
        float | None, Option(help="Minimum confidence. Default: 0; 0.5 for all positive rules.")
    ] = None,
    min_lift: Annotated[float | None, Option(help="Minimum lift. Default: 0.")] = None,
    negative: Annotated[
        bool, Option("--negative", help="Mine negatively correlated items.")
    ] = False,
    redundant: Annotated[
        bool | None, Option(help="When mining all rules, keep redundant ones. Default: yes.")
    ] = None,
    max_p: Annotated[
        float | None,
        Option(help="Maximum adjusted p-value. Default: 0.05 for lift, confidence and conviction."),
    ] = None,
    holdout: Annotated[
        float | None, Option(help="Fraction of the last baskets to validate the rules on.")
    ] = None,
    check: Annotated[
        str | None, Option(metavar="FILE", help="Baskets to validate the rules on.")
    ] = None,
    low_memory: LowMemory = False,
    min_length: MinLength = None,
    max_length: MaxLength = None,
    max_antecedent: Annotated[
        int | None, constraint_option("Maximum items in the antecedent.")
    ] = None,
    max_consequent: Annotated[
        int | None,
        constraint_option("Maximum items in the consequent. Default: 1 for top-k rules."),
    ] = None,
    include: Include = None,
    exclude: Exclude = None,
    antecedent: Annotated[list[str] | None, constraint_option("Required antecedent item.")] = None,
    consequent: Annotated[list[str] | None, constraint_option("Required consequent item.")] = None,
    not_antecedent: Annotated[
        list[str] | None, constraint_option("Forbidden antecedent item.")
    ] = None,
    not_consequent: Annotated[
        list[str] | None, constraint_option("Forbidden consequent item.")
    ] = None,
    limit: Limit = None,
    weka: Annotated[
        bool, _weka_option("Lower the support in steps until --top rules (10) pass.", "--weka")
    ] = False,
    min_metric: Annotated[float | None, _weka_option("Weka's -C: the metric's threshold.")] = None,
    delta: Annotated[float | None, _weka_option("Weka's -D: support step. Default: 0.05.")] = None,
    drop_first: Annotated[
        bool, _weka_option("Weka's -Z: drop each attribute's first value.", "--drop-first")
    ] = False,
) -> None:
    """Association rules: mine the top k, or all with --min-count or --min-support and no --top."""
    import linkmine as lm

    options = omit_none(
        n=top,
        metric=metric,
        min_count=min_count,
        min_support=min_support,
        min_confidence=min_confidence,
        min_lift=min_lift,
        negative=negative or None,
        redundant=redundant,
        max_p=max_p,
        min_length=min_length,
        max_length=max_length,
        max_antecedent=max_antecedent,
        max_consequent=max_consequent,
        limit=limit,
        min_metric=min_metric,
        delta=delta,
        drop_first=drop_first or None,
    )
    items = {
        "include": include,
        "exclude": exclude,
        "antecedent": antecedent,
        "consequent": consequent,
        "not_antecedent": not_antecedent,
        "not_consequent": not_consequent,
    }
    options |= omit_none(**items)
    mines_all = not (top or metric or weka) and (min_count is not None or min_support is not None)
    function: Any = lm.rules.weka if weka else lm.rules.mine if mines_all else lm.rules.top
    check_output(output, [data.file, check])
    mode = "--weka" if weka else "mining all rules" if mines_all else "top-k mining"
    check_supported_options(options, function, mode)

    baskets = data.read(stream=low_memory)
    validation_baskets = None if check is None else replace(data, file=check).read()
    if holdout is not None:
        if validation_baskets is not None or not isinstance(baskets, lm.Baskets):
            raise lm.InputError("--holdout cannot be used with --check or --low-memory")
        baskets, validation_baskets = baskets.split(holdout)
    options |= resolve_item_options(items, baskets, data)
    result = function(baskets, threads=data.threads, **options)
    if validation_baskets is not None:
        result = lm.rules.check(result, validation_baskets, threads=data.threads)
    write_result(result, output, None if mines_all else len(result), _TERMINAL_COLUMNS)
