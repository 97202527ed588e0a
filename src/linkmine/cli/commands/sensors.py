"""``linkmine sensors``."""

from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Output
from linkmine.cli.options.constraints import Barred, Budget, Chosen, Costs, read_constraints
from linkmine.cli.options.inputs import ScenarioInput, expand_option_groups
from linkmine.cli.output import check_output, write_result


@expand_option_groups
def sensors(
    data: ScenarioInput,
    k: Annotated[int | None, Option("-k", help="Number of sensors. Default: 5.")] = None,
    output: Output = None,
    costs: Costs = None,
    budget: Budget = None,
    barred: Barred = None,
    chosen: Chosen = None,
    swap: Annotated[bool, Option(help="Refine the greedy solution by local search.")] = True,
) -> None:
    """Sensor placement for outbreak detection: select the locations that detect cascades early."""
    from linkmine import influence

    check_output(output, [data.file, costs])
    scenarios = data.read()
    constraints = read_constraints(
        scenarios.locations, costs, barred, chosen, data.get_side_options()
    )
    result = influence.sensors(scenarios, k, budget=budget, swap=swap, **constraints)
    write_result(result, output, min_terminal_rows=len(result))
