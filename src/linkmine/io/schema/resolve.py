"""Choosing among the readings of a table, or asking the user to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from linkmine.io.schema import lexicon
from linkmine.io.schema.basket_readings import BASKET_LAYOUTS, list_basket_readings
from linkmine.io.schema.constraints import MAX_PLAIN_COLUMNS
from linkmine.io.schema.graph_readings import list_graph_readings
from linkmine.io.schema.interaction_readings import INTERACTION_LAYOUTS, list_interaction_readings
from linkmine.io.schema.names import FULL_MATCH
from linkmine.io.schema.order_keys import list_order_keys
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.schema import AmbiguousSchemaError, Kind, Pins, Schema
from linkmine.io.schema.vector_readings import list_vector_readings
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import (
    escape_control_characters,
    format_option,
    format_value,
    format_values,
)

MARGIN = 1.0
"""How far a reading's score must exceed that of every different reading."""
KIND_MARGIN = 0.15
_MAX_OFFERED = 4

_READINGS: dict[Kind, Callable[[TableProfile, Pins], Iterator[Schema]]] = {
    "graph": list_graph_readings,
    "baskets": list_basket_readings,
    "ratings": list_interaction_readings,
    "vectors": list_vector_readings,
}
_LAYOUTS = {"baskets": BASKET_LAYOUTS, "ratings": INTERACTION_LAYOUTS}
# The roles that are reader arguments, and whether False stands for no column.
_OPTIONS = {
    "graph": {"source": False, "target": False, "weight": True},
    "baskets": {"order": False, "item": False},
    "ratings": {"user": False, "item": False, "value": True, "time": True, "event": True},
    "vectors": {"id": True, "labels": True},
}
_ID_ROLES = ("source", "target", "order", "user", "item")


def resolve_schema(profile: TableProfile, kind: Kind, pins: Pins) -> Schema:
    """Return the reading that clearly wins, or raise `AmbiguousSchemaError`."""
    schema = _require_single(profile, list_plausible_readings(profile, kind, pins))
    if profile.has_names:
        _check_ids(profile, schema, pins)
    return schema


def _check_ids(profile: TableProfile, schema: Schema, pins: Pins) -> None:
    """Reject dates, amounts and constants as inferred ids. They win where the ids are missing."""
    roles = [role for role in _ID_ROLES if role != "order" and schema.indices.get(role)]
    columns = {role: profile.all_columns[schema.indices[role][0]] for role in roles}
    is_date_graph = schema.kind == "graph" and all(c.type == "date" for c in columns.values())
    for role, column in columns.items():
        is_amount = column.type != "text" and column.name.match(lexicon.QUANTITY) == FULL_MATCH
        is_constant = column.cardinality == 1 and column.filled_count >= 10
        is_measure = (
            (column.type == "date" and len(profile.columns) > 2)
            or (is_amount and not column.name.is_key)
            or (is_constant and bool(column.name.match(lexicon.ATTRIBUTE)))
        )
        if is_measure and not is_date_graph and pins.get(role) is None:
            raise InputError(
                f"{profile.table.origin}: no column holds the ids of {role}s, and {column.title} "
                "holds dates, quantities or a constant. "
                f"Name the column with {format_option(role)}"
            )


def resolve_kind(profiles: Mapping[Kind, TableProfile], pins: Pins) -> Schema:
    """Return the best reading among several kinds, each with its own parse of the table."""
    readings, failures = [], []
    for kind, profile in profiles.items():
        try:
            readings.append(list_plausible_readings(profile, kind, pins))
        except InputError as error:
            failures.append(error)
    if not readings:
        raise failures[0]
    scores = [
        max(reading.kind_evidence.score for reading in kind_readings) for kind_readings in readings
    ]
    if failures and max(scores) < 2:
        raise failures[0]
    leaders = [
        kind_readings
        for kind_readings, s in zip(readings, scores, strict=True)
        if s > max(scores) - KIND_MARGIN
    ]
    profile = profiles[leaders[0][0].kind]
    if len(leaders) == 1 or (max(scores) == 0 and len(profile.columns) <= MAX_PLAIN_COLUMNS):
        return _require_single(profile, leaders[0])
    best = (max(group, key=lambda reading: reading.kind_evidence.score) for group in leaders)
    offered = [replace(reading, options={"as": reading.kind} | reading.options) for reading in best]
    return _require_single(profile, offered)


def resolve_compound_key(profile: TableProfile, schema: Schema) -> Schema:
    """Return a long schema of baskets with the key that the rows of ``profile`` show."""
    order, item = (profile.all_columns[schema.indices[role][-1]] for role in ("order", "item"))
    others = [column for column in profile.columns if column not in (order, item)]
    readings = [
        schema.assign("order", [c.index for c in key]) for key in list_order_keys(order, others)
    ]
    return _require_single(profile, [_attach_options(profile, reading) for reading in readings])


def list_plausible_readings(profile: TableProfile, kind: Kind, pins: Pins) -> list[Schema]:
    """Return the best reading, then each different one that is within `MARGIN` of it."""
    pins = {name: value for name, value in pins.items() if value is not None}
    if kind in _LAYOUTS and pins.get("layout") not in (None, *_LAYOUTS[kind]):
        raise InputError(
            f"unknown layout {format_value(pins['layout'])}: use {', '.join(_LAYOUTS[kind])}"
        )
    readings = sorted(_READINGS[kind](profile, pins), key=lambda reading: -reading.score)
    plausible: list[Schema] = []
    for reading in readings:
        # Any two columns make a graph, so endpoints that little speaks for need a wider margin.
        is_weak = kind == "graph" and profile.has_names and readings[0].score < 1
        is_close = reading.score > readings[0].score - MARGIN * (1 + 1.5 * is_weak)
        if is_close and not any(_are_equivalent(profile, reading, kept) for kept in plausible):
            plausible.append(reading)
    return [_attach_options(profile, reading) for reading in plausible[:_MAX_OFFERED]]


def _are_equivalent(profile: TableProfile, first: Schema, second: Schema) -> bool:
    """Return whether two readings differ at most in which columns hold the same ids."""
    if (first.layout, first.settings.get("bipartite")) != (
        second.layout,
        second.settings.get("bipartite"),
    ):
        return False
    for role in _OPTIONS[first.kind]:
        first_indices, second_indices = first.indices.get(role, []), second.indices.get(role, [])
        pairs = (
            (profile.all_columns[a], profile.all_columns[b])
            for a, b in zip(first_indices, second_indices, strict=False)
        )
        if first_indices != second_indices and not (
            role in _ID_ROLES
            and len(first_indices) == len(second_indices)
            and all(profile.are_equivalent(*p) for p in pairs)
        ):
            return False
    return True


def _attach_options(profile: TableProfile, reading: Schema) -> Schema:
    table = profile.table
    names: list[str | int] = [
        name if table.has_header and name.strip() and not name.isdecimal() else index
        for index, name in enumerate(table.columns, 1)
    ]
    reading = replace(
        reading, column_names=names, evidence=[e for e in reading.evidence if e.score]
    )
    options: dict[str, Any] = {}
    if reading.kind != "vectors":
        options["format" if reading.kind == "graph" else "layout"] = reading.layout
    if reading.layout in ("edgelist", "long") or reading.kind == "vectors":
        if not (table.separator and reading.kind == "graph"):
            options.pop("format", None)  # which would name the file format of a typed table
        for role, takes_false in _OPTIONS[reading.kind].items():
            if role in reading.roles or takes_false:
                options[role] = reading.roles.get(role, False)
    if "bipartite" in reading.settings:
        options["bipartite"] = reading.settings["bipartite"]
    # These roles only select or order rows, so their columns are not in the result.
    auxiliary = ("status", "quantity", "sequence", "event")
    used = {
        i for role, indices in reading.indices.items() for i in indices if role not in auxiliary
    }
    is_whole = reading.layout in ("matrix", "adjlist")
    is_index = table.has_header and not table.columns[0]
    unused = [
        names[c.index] for c in profile.columns[is_index:] if c.index not in used and not is_whole
    ]
    return replace(reading, options=options, unused=unused)


def _require_single(profile: TableProfile, readings: list[Schema]) -> Schema:
    if len(readings) == 1:
        return readings[0]
    # Options that all readings share are left out, except those that name the ids.
    shared = {
        name
        for name, value in readings[0].options.items()
        if name not in _ID_ROLES and all(other.options.get(name) == value for other in readings)
    }
    readings = [
        replace(r, options={n: v for n, v in r.options.items() if n not in shared})
        for r in readings
    ]
    table = profile.table
    flags = "; or ".join(f"({n}) {r.format_flags()}" for n, r in enumerate(readings, 1))
    arguments = "; or ".join(f"({n}) {r.format_arguments()}" for n, r in enumerate(readings, 1))
    rows = [table.columns] * table.has_header + list(table.sample[:3])
    lines = [
        f"{table.origin}: cannot tell which columns or layout are meant. "
        f"Pass {escape_control_characters(flags)}",
        f"In Python: {arguments}",
        "The table starts with:",
        *(f"    {format_values(row, 12)}" for row in rows),
    ]
    raise AmbiguousSchemaError("\n".join(lines), readings)
