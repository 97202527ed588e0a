"""Keeping the schema of training data, so that later tables are read in the same way."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from linkmine.data.predicates import list_predicate_columns
from linkmine.data.sql_tokens import relax_predicate
from linkmine.io.interactions.event_table import RowOptions
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import find_named
from linkmine.io.schema.schema import Pins, Schema
from linkmine.io.table.numbers import is_number
from linkmine.io.table.options import TableOptions
from linkmine.io.table.predicate import filter_table
from linkmine.io.table.table import Table
from linkmine.io.table.times import looks_like_dates, looks_like_times, matches_time_format

_ROLES = ("user", "item", "value", "time", "event")
# Not skip_rows or sheet, which would silently drop the rows of a file that is arranged otherwise.
_TEXT_OPTION_TYPES = {"encoding": str, "separator": str, "comment": str, "quotes": bool}
_CELL_TYPES: dict[str, Any] = {
    **_TEXT_OPTION_TYPES,
    "header": bool,
    **dict.fromkeys(("time_format", "decimal", "where", "date_order"), str),
    **dict.fromkeys(("serial_dates", "event_scale", "unrated"), int | float),
    **dict.fromkeys(("nulls", "ignore"), list),
    "event_weights": dict,
}


def _list_lasting_names(table: Table) -> list[str]:
    """Name the columns by their header or their position in a file. Tuples have a fixed order."""
    if table.has_header:
        return table.columns
    width = len(table.columns) * table.is_text
    return [f"{column + 1} of {width}" for column in range(width)]


def _list_role_names(names: Any) -> list[Any]:
    return names if isinstance(names, list) else [names]


def record_columns(table: Table, schema: Schema, pins: Pins) -> dict[str, Any]:
    """Return ``info["columns"]``: each role's column, or False where the user turned it off."""
    names = _list_lasting_names(table)
    columns = {role: [names[index] for index in schema.indices[role]] for role in _ROLES if names}
    return {
        role: (role_names[0] if len(role_names) == 1 else role_names) or False
        for role, role_names in columns.items()
        if role_names or pins.get(role) is False
    }


def _remove_period(table: Table, schema: Schema, where: str) -> str | None:
    """Remove the conditions that chose the training period, which later events are outside of."""
    times = {*schema.indices.get("time", ()), *schema.indices.get("clock", ())}
    if not times:  # time=False leaves the times without a role
        times = {
            c for c in find_named(table, lexicon.TIME) if looks_like_times(table.sample_column(c))
        }
        times |= {c for c in range(len(table.columns)) if looks_like_dates(table.sample_column(c))}

    def uses_times(text: str) -> bool:
        return any(table.find_column(n, "where") in times for n in list_predicate_columns(text))

    return relax_predicate(where, uses_times)


def record_schema(
    table: Table,
    schema: Schema,
    columns: dict[str, Any],
    learned: dict[str, Any],
    row_options: RowOptions,
    ignored: list[int],
    options: TableOptions,
) -> dict[str, Any]:
    """Return ``info["schema"]``."""
    nulls, where = options.get("nulls"), options.get("where")
    explicit = {
        **{name: options.get(name) for name in _TEXT_OPTION_TYPES},
        "header": False if options.get("header") is False else None,  # names show a header
        "event_weights": row_options.merge_event_weights() or None,
        "time_format": row_options.time_format,
        "decimal": options.get("decimal"),
        "nulls": [nulls] if isinstance(nulls, str) else nulls and list(nulls),
        "where": where and _remove_period(table, schema, where),
        "ignore": [schema.column_names[index] for index in ignored] or None,
    }
    cells = {name: value for name, value in (explicit | learned).items() if value is not None}
    return schema.to_dict() | {"columns": columns, "cells": cells}


def get_recorded_schema(info: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the ``like`` for reading more data, from the ``info`` of earlier data."""
    schema: Mapping[str, Any] = info.get("schema") or {}
    if "columns" in schema:
        return schema
    # A file of format 1 has no schema, and its event types were not weighted.
    return {"columns": ({} if "schema" in info else {"event": False}) | info["columns"]}


def is_valid_schema(like: Mapping[str, Any]) -> bool:
    """Return whether a schema from a saved file has the types that `record_schema` gives."""
    recorded = (names for names in like["columns"].values() if names is not False)
    names = [name for role_names in recorded for name in _list_role_names(role_names)]
    cells = like.get("cells", {})
    names += [*cells.get("nulls", ()), *cells.get("event_weights", ())]
    return (
        all(isinstance(name, str) for name in names)
        and all(isinstance(value, _CELL_TYPES[name]) for name, value in cells.items())
        and isinstance(like.get("roles", {}), dict)
        and cells.get("date_order", "day") in ("day", "month")
        and cells.get("decimal", ".") in (".", ",")
        and cells.get("event_scale", 1) > 0
    )


def recall_text_options(options: TableOptions, like: Mapping[str, Any]) -> TableOptions:
    """Add the earlier options for parsing text that ``options`` do not replace."""
    cells = like.get("cells", {})
    recalled = {name: cells.get(name) for name in (*_TEXT_OPTION_TYPES, "header")}
    explicit = {name: value for name, value in options.items() if value is not None}
    return cast(TableOptions, recalled | explicit)


def list_header_names(like: Mapping[str, Any]) -> list[str]:
    """List the earlier names of id columns, which identify the header of a later table."""
    roles = {**like.get("roles", {}), **like.get("columns", like)}
    names = (name for role in ("user", "item", "key") for name in _list_role_names(roles.get(role)))
    return [name for name in names if isinstance(name, str) and not is_number(name)]


def recall_layout(table: Table, like: Mapping[str, Any]) -> str | None:
    """Return the earlier layout with a row for each user, unless ``table`` cannot have it."""
    layout = like.get("layout")
    if table.is_positional or (table.has_header and find_named(table, lexicon.ITEM)):
        return None
    is_possible = table.has_header if layout == "wide" else layout == "lines" and table.is_text
    return layout if is_possible else None


def recall_pins(table: Table, pins: Pins, like: Mapping[str, Any]) -> Pins:
    """Give the open roles to the columns that had them in an earlier table."""
    names = _list_lasting_names(table)
    positions = {name.casefold(): position for position, name in enumerate(names, 1)}
    recalled: dict[str, Any] = {}
    columns = like.get("columns", like)
    for role in _ROLES:
        if (earlier := columns.get(role)) is False:
            recalled[role] = False
        elif earlier is not None:
            role_names = [earlier] if isinstance(earlier, str) else earlier
            role_columns = [positions.get(name.casefold()) for name in role_names]
            recalled |= {role: role_columns} if all(role_columns) else {}
    if {"user", "item"} <= recalled.keys() and "cells" in like:  # the same export: no further roles
        recalled = {role: False for role in ("value", "event") if role not in columns} | recalled
    ignored = [name for name in like.get("cells", {}).get("ignore", ()) if name in table.columns]
    # True asks for some column, which the recalled one satisfies.
    return {**recalled, "ignore": ignored or None} | {
        name: value
        for name, value in pins.items()
        if value is not None and not (value is True and recalled.get(name))
    }


def recall_row_options(
    table: Table, options: RowOptions, like: Mapping[str, Any], schema: Schema
) -> RowOptions:
    """Fill the open options with what an earlier table was read with."""
    cells = dict(like.get("cells", {}))
    if "columns" in like and "time" in like["columns"]:
        cells.setdefault("serial_dates", False)  # numbers stay in the unit that training had
    time_format, time = options.time_format, schema.get_index("time")
    if time_format is None and time is not None and (earlier := cells.get("time_format")):
        time_format = earlier if matches_time_format(table.sample_column(time), earlier) else None
    unrated = cells.get("unrated") if options.unrated is None else options.unrated
    return replace(options, time_format=time_format, unrated=unrated, learned=cells, is_update=True)


def recall_table_options(table: Table, options: TableOptions, like: Mapping[str, Any]) -> Table:
    """Apply the earlier ``decimal``, ``nulls`` and ``where`` that ``options`` do not replace."""
    cells = like.get("cells", {})
    if table.is_positional:
        return table
    table.decimal = table.decimal or cells.get("decimal")
    if options.get("nulls") is None:
        table.null_markers = cells.get("nulls")
    if options.get("where") is not None or not (where := cells.get("where")):
        return table

    names = {name.strip().casefold().lstrip("#") for name in table.columns}
    names |= {str(position) for position in range(1, len(table.columns) + 1)}

    def uses_absent_columns(text: str) -> bool:
        return not names >= {n.strip().casefold().lstrip("#") for n in list_predicate_columns(text)}

    applicable = relax_predicate(where, uses_absent_columns)
    if applicable != where:
        table.notes.append(
            f"Conditions on absent columns were removed from the training filter, {where}."
        )
    return filter_table(table, applicable, cells.get("time_format")) if applicable else table
