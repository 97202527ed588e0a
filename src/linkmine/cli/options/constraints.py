"""The selection constraints that ``influence`` and ``sensors`` share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linkmine.cli.options.common import IDS_HELP

if TYPE_CHECKING:
    import polars as pl

    from linkmine.io.table.options import TableOptions

Costs = Annotated[str | None, Option(help="File of ids and their costs. Requires --budget.")]
Budget = Annotated[float | None, Option(help="Maximum total cost, in the unit of --costs.")]
Barred = Annotated[list[str] | None, Option(help=f"Id to exclude from selection. {IDS_HELP}")]
Chosen = Annotated[list[str] | None, Option(help=f"Preselected id. {IDS_HELP}")]


def read_constraints(
    ids: pl.Series,
    costs: str | None,
    barred: list[str] | None,
    chosen: list[str] | None,
    options: TableOptions,
) -> dict[str, Any]:
    """Resolve the constraint options that are set into keyword arguments."""
    from linkmine.io.id_lists import expand_ids, read_values

    id_arguments = {"barred": barred, "chosen": chosen}
    constraints: dict[str, Any] = {
        name: expand_ids(arguments, ids, options.get("encoding"))
        for name, arguments in id_arguments.items()
        if arguments
    }
    return constraints | ({"costs": read_values(costs, ids, options)} if costs else {})
