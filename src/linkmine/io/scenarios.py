"""Reader of outbreak detection scenarios, for sensor placement."""

from typing import Any, Unpack

from linkmine.data.scenarios import Scenarios
from linkmine.io.scenario_table import ScenarioOptions, list_header_names, read_scenario_table
from linkmine.io.table.loader import open_table
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Column


def read_scenarios(
    data: Any,
    *,
    scenario: Column | None = None,
    location: Column | None = None,
    impact: Column | None = None,
    time: Column | None = None,
    objective: str | None = None,
    undetected: float | None = None,
    time_format: str | None = None,
    format: str | None = None,
    **options: Unpack[TableOptions],
) -> Scenarios:
    """Read outbreak scenarios: rows of a scenario, a detecting location, and an impact or time.

    Parameters
    ----------
    data
        A path, ``"-"`` for standard input, a table, or tuples.
    scenario, location, impact, time
        Columns, by name or by position from 1. With times, the rows are observed cascades.
    objective
        For cascades: ``population`` reached before detection, ``time`` to it, or ``detection``.
    undetected
        The impact of a scenario that nothing detects. By default that of its row for location
        ``-1`` or ``none``, or else the worst in the table.
    time_format, format, **options
        As for `linkmine.read_interactions`.
    """
    scenario_options = ScenarioOptions(
        scenario, location, impact, time, objective, undetected, time_format
    )
    table = open_table(data, format, options, list_header_names(scenario_options))
    return read_scenario_table(table, scenario_options)
