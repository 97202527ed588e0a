"""The options that ``itemsets`` and ``rules`` share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linkmine.cli.options.inputs import BasketInput

if TYPE_CHECKING:
    from linkmine.data.baskets import BasketSource


def constraint_option(help: str) -> Any:
    """Declare an option that constrains the search."""
    return Option(help=help, rich_help_panel="Constraints", show_default=False)


MinCount = Annotated[int | None, Option(help="Minimum support, as a number of baskets.")]
MinSupport = Annotated[float | None, Option(help="Minimum support, as a fraction from 0 to 1.")]
MinLength = Annotated[int | None, constraint_option("Minimum number of items.")]
MaxLength = Annotated[
    int | None, constraint_option("Maximum number of items. Default: none; 4 for top-k rules.")
]
Include = Annotated[
    list[str] | None, constraint_option("Required item. Repeatable; accepts @FILE.")
]
Exclude = Annotated[list[str] | None, constraint_option("Forbidden item. Repeatable.")]
Limit = Annotated[
    int | None,
    constraint_option("Result count above which to fail. Default: up to 50M; 3M for top-k rules."),
]
LowMemory = Annotated[
    bool, Option("--low-memory", help="Stream a file larger than memory, with Apriori.")
]


def resolve_item_options(
    options: dict[str, list[str] | None], baskets: BasketSource, data: BasketInput
) -> dict[str, Any]:
    """Resolve the item options that are set to item ids, expanding ``@FILE``."""
    from linkmine.io.id_lists import expand_ids

    return {
        name: expand_ids(arguments, baskets.items, data.encoding)
        for name, arguments in options.items()
        if arguments
    }
