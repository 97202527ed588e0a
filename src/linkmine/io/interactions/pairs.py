"""Reading pairs of a user and an item, row for row, as queries to a model."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from linkmine.data.columns import concat_relaxed
from linkmine.data.ids.string_views import as_series
from linkmine.data.interactions import Interactions
from linkmine.io.interactions import recall
from linkmine.io.interactions.event_table import EventTimes, RowOptions, add_role_note
from linkmine.io.lmk.container import is_saved
from linkmine.io.lmk.datasets import load_as_interactions
from linkmine.io.locations import list_sources
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_schema
from linkmine.io.schema.schema import Pins
from linkmine.io.table.loader import open_table
from linkmine.io.table.options import TableOptions
from linkmine.io.table.predicate import filter_table


def read_pairs(
    pairs: Any, pins: Pins, like: Mapping[str, Any], format: str | None, options: TableOptions
) -> tuple[pl.DataFrame, list[str]]:
    """Return ``user``, ``item`` and, unless ``pins`` has time=False, any ``time``; and notes."""
    encoding = recall.recall_text_options(options, like).get("encoding")
    options = {**options, "encoding": encoding}
    sources = list_sources(pairs, options)
    if sources and is_saved(sources[0]):
        pairs = load_as_interactions(sources[0])
    if isinstance(pairs, Interactions):
        return pairs.to_polars(), []
    requested = [*like.get("columns", {}).values(), pins.get("user"), pins.get("item")]
    names = [name for name in requested if isinstance(name, str) and not name.isdecimal()]
    table = open_table(sources or pairs, format, {**options, "where": None}, names)
    if where := options.get("where"):
        table = filter_table(table, where, pins.get("time_format"))
    pins = {**recall.recall_pins(table, pins, like), "value": False, "event": False}
    schema = resolve_schema(TableProfile(table), "ratings", pins | {"layout": "long"})
    schema = schema.assign("status", []).assign("sequence", [])
    add_role_note(table, schema)
    row_options = RowOptions(time_format=pins.get("time_format"))
    row_options = recall.recall_row_options(table, row_options, like, schema)
    times = EventTimes(table, schema, row_options) if schema.indices["time"] else None
    ids: dict[str, list[pl.Series]] = {"user": [], "item": []}
    for batch in table.batches:
        for role, parts in ids.items():
            parts.append(as_series(table.join_ids(batch, schema.indices[role])))
        if times is not None:
            times.add(batch)
    if not ids["user"]:
        return pl.DataFrame(schema=dict.fromkeys(ids, pl.Int64)), table.notes
    columns = {role: concat_relaxed(parts) for role, parts in ids.items()}
    found = pl.DataFrame(columns if times is None else {**columns, "time": times.finish()[0]})
    return found, table.notes
