"""Conversion of table rows to outbreak detection scenarios."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.unicode_normalization import describe_similar_ids
from linkmine.data.scenarios import Scenarios, compute_cascade_impacts, merge_detections
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import find_named, parse_name
from linkmine.io.table.numbers import NumberReader
from linkmine.io.table.table import Column, Table
from linkmine.io.table.times import TimeReader, looks_like_dates, looks_like_times
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_values, pluralize
from linkmine.runtime.validation import check_choice, check_float
from linkmine.sparse.csr import CSRMatrix

OBJECTIVES = {
    "population": "the number of locations that a cascade has reached before its first sensor",
    "time": "the delay until a cascade reaches a sensor, capped at the longest delay",
    "detection": "1 for a cascade that never reaches a sensor",
}
_NULL_LOCATIONS = ("-1", "-1.0", "none", "undetected", "never")
_ROLE_NAMES = {
    "scenario": lexicon.SCENARIO,
    "location": lexicon.LOCATION,
    "impact": lexicon.IMPACT,
    "time": lexicon.DELAY,
}


@dataclass(frozen=True)
class ScenarioOptions:
    """The arguments of `read_scenarios`. Those that are None are inferred from the table."""

    scenario: Column | None = None
    location: Column | None = None
    impact: Column | None = None
    time: Column | None = None
    objective: str | None = None
    undetected: float | None = None
    time_format: str | None = None


def list_header_names(options: ScenarioOptions) -> set[str]:
    """Return the column names that identify the first row as a header."""
    requested = (getattr(options, role) for role in _ROLE_NAMES)
    names = {name for name in requested if isinstance(name, str) and not name.isdecimal()}
    return names.union(lexicon.SCENARIO)


def read_scenario_table(table: Table, options: ScenarioOptions) -> Scenarios:
    """Read a table of impacts, or of observed cascades."""
    roles = _find_roles(table, options)
    scenarios, locations, codes, values = _read_rows(table, roles, options.time_format)
    is_miss = locations.cast(pl.String).str.to_lowercase().is_in(_NULL_LOCATIONS).to_numpy()
    if is_miss.all():
        raise InputError(f"{table.origin} names no location")
    detections = merge_detections(codes[1], codes[0], values, (len(locations), len(scenarios)))
    if duplicate_count := len(values) - detections.n_entries:
        table.notes.append(
            f"Of {pluralize(duplicate_count, 'repeated pair')}, the earliest detection counts."
        )
    impacts = detections.take(np.flatnonzero(~is_miss))
    # Observed cascades have no row for a miss, so if there is one the times are impacts.
    if "impact" in roles or ("time" in roles and is_miss.any() and options.objective is None):
        undetected = _compute_undetected_impacts(
            detections, is_miss, locations, table.notes, options
        )
    else:
        objective = options.objective or ("population" if "time" in roles else "detection")
        impacts, undetected = compute_cascade_impacts(impacts, objective)
        table.notes.append(f"The impact is {OBJECTIVES[objective]}.")
    if options.undetected is not None:
        impact = check_float("undetected", options.undetected, 0.0, 1e100)
        undetected = np.full(len(scenarios), impact)
    notes = table.notes + describe_similar_ids(scenarios) + describe_similar_ids(locations)
    info = {"origin": table.origin, "records": len(values), "notes": notes}
    return Scenarios(locations.filter(~is_miss).alias("location"), impacts, undetected, info)


def _find_roles(table: Table, options: ScenarioOptions) -> dict[str, int]:
    """Assign columns to roles by option, then by name, then by position, and add a note."""
    if options.objective is not None:
        check_choice("objective", options.objective, list(OBJECTIVES))
    has_cascades = options.time is not None or options.objective is not None
    if has_cascades and options.impact is not None:
        raise InputError(f"{format_option('impact')} cannot be combined with time= or objective=")
    roles = {
        role: table.find_column(column, role)
        for role in _ROLE_NAMES
        if (column := getattr(options, role)) is not None
    }
    if len(set(roles.values())) < len(roles):
        raise InputError(f"{table.origin}: {', '.join(roles)} must be different columns")

    def list_unassigned() -> list[int]:
        columns = [c for c in table.list_nonempty_columns() if c not in roles.values()]
        if not table.has_header:
            return columns
        return [c for c in columns if not parse_name(table.columns[c]).is_row_label]

    for role, words in _ROLE_NAMES.items():
        if role not in roles and (columns := find_named(table, words, list_unassigned())):
            roles[role] = columns[0]
    missing = [role for role in ("scenario", "location") if role not in roles]
    needs_value_column = not roles.keys() & {"impact", "time"}
    unassigned = list_unassigned()
    surplus = len(unassigned) - len(missing)
    if not 0 <= surplus <= needs_value_column and (missing or needs_value_column):
        names = f" among {format_values(table.columns, 20)}" if table.has_header else ""
        raise InputError(
            f"{table.origin}: cannot infer which columns hold the scenario, the location, "
            f"and the impact or time{names}. "
            f"Pass {format_option('scenario')}, {format_option('location')}, "
            f"and {format_option('impact')} or {format_option('time')}"
        )
    roles |= zip(missing, unassigned, strict=False)
    if needs_value_column and surplus:
        cells = table.sample_column(unassigned[-1])
        is_time = has_cascades or looks_like_dates(cells) or looks_like_times(cells)
        roles["time" if is_time else "impact"] = unassigned[-1]
    if "impact" in roles:
        roles.pop("impact" if has_cascades else "time", None)
    if options.objective in ("population", "time") and "time" not in roles:
        raise InputError(f"{table.origin}: name the column of times with {format_option('time')}")
    parts = (
        f"{role}s in {table.format_column(roles[role])}" for role in _ROLE_NAMES if role in roles
    )
    table.notes.append(f"Found {', '.join(parts)}" + table.describe_unused(roles.values()))
    return roles


def _read_rows(
    table: Table, roles: dict[str, int], time_format: str | None
) -> tuple[pl.Series, pl.Series, tuple[IndexArray, IndexArray], Float64Array]:
    encoders = {
        roles[role]: IdEncoder(1, from_text=table.is_text, threads=None)
        for role in ("scenario", "location")
    }
    numbers = NumberReader(table, roles["impact"]) if "impact" in roles else None
    times = TimeReader(table, roles["time"], time_format) if "time" in roles else None
    impacts = []
    for batch in table.batches:
        table.check_no_totals(batch)
        for column, encoder in encoders.items():
            encoder.add(table.read_ids(batch, column))
        if numbers is not None:
            impacts.append(batch_impacts := numbers.read(batch))
            if not (is_valid := (batch_impacts >= 0) & (batch_impacts <= 1e100)).all():
                row = int(is_valid.argmin())
                problem = f"the impact {batch_impacts[row]:g} is negative or not finite"
                raise table.make_error(batch, row, problem)
        if times is not None:
            times.add(batch)
    (scenarios, (scenario_codes,)), (locations, (location_codes,)) = (
        encoder.finish() for encoder in encoders.values()
    )
    if scenarios.is_empty():
        raise InputError(f"{table.origin} has no rows of data")
    values = np.zeros(len(scenario_codes)) if times is None else times.finish()
    if numbers is not None:
        numbers.finish()
        values = np.concatenate(impacts)
    return scenarios, locations, (scenario_codes, location_codes), values


def _compute_undetected_impacts(
    detections: CSRMatrix,
    is_miss: BoolArray,
    locations: pl.Series,
    notes: list[str],
    options: ScenarioOptions,
) -> Float64Array:
    """Return each scenario's impact if undetected: from its null-location row, or the maximum."""
    undetected = np.full(detections.n_columns, detections.values().max())
    misses = detections.take(np.flatnonzero(is_miss))
    undetected[misses.indices] = misses.values()
    if options.undetected is None:
        if is_miss.any():
            markers = format_values(locations.filter(is_miss))
            notes.append(f"Location {markers} holds the impact if undetected.")
        if default_count := detections.n_columns - len(np.unique(misses.indices)):
            notes.append(
                f"For {pluralize(default_count, 'scenario')}, the undetected impact is the maximum,"
                f" {detections.values().max():g}. To set it, pass {format_option('undetected')}."
            )
    return undetected
