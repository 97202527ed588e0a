"""Reading ratings and events in whichever layout they have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from linkmine.data.baskets import Baskets
from linkmine.data.columns import Column
from linkmine.data.events import Events
from linkmine.data.interactions import Interactions
from linkmine.data.interop import events_from_matrix
from linkmine.io.baskets.reader import read_baskets
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.interactions import recall
from linkmine.io.interactions.event_table import RowOptions, prefer_event_types, read_event_table
from linkmine.io.interactions.user_rows import read_user_grid, read_user_lists
from linkmine.io.lmk.datasets import load_as_interactions
from linkmine.io.locations import list_sources
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import FULL_MATCH, parse_name
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import list_plausible_readings, resolve_schema
from linkmine.io.schema.schema import Pins
from linkmine.io.schema.verify import check_first_row_is_data
from linkmine.io.source import Source
from linkmine.io.table.loader import open_table
from linkmine.io.table.numbers import is_number
from linkmine.io.table.options import TableOptions, check_no_where, check_options
from linkmine.io.table.predicate import filter_table
from linkmine.io.table.table import Table, table_from_frame
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


def read_interactions(
    data: Any,
    *,
    user: Column | Sequence[Column] | None = None,
    item: Column | Sequence[Column] | None = None,
    value: Column | bool | None = None,
    time: Column | bool | None = None,
    event: Column | bool | None = None,
    event_weights: Mapping[str, float] | None = None,
    unrated: float | bool | None = None,
    ignore: Column | Sequence[Column] | None = None,
    explicit: bool | None = None,
    repeats: str | None = None,
    layout: str | None = None,
    time_format: str | None = None,
    like: Mapping[str, Any] | None = None,
    format: str | None = None,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Interactions:
    """Read ratings or events from a file as it is. ``info["notes"]`` lists what was inferred.

    Parameters
    ----------
    data
        What `linkmine.read_graph` takes as a location; what `linkmine.save` wrote; or what
        `Interactions.from_table` takes.
    user, item, value, time, explicit, repeats, layout, time_format, like
        As for `Interactions.from_table`. Several columns can make up a user or an item. The layout
        ``baskets`` takes any file of baskets.
    event
        The column of event types, or False to count every row alike.
    event_weights
        The weight of each event type, below 0 for one that counts against an item. Types that are
        left out keep their default: 1 for a view, 3 for a cart, 5 for a purchase or a like, and the
        negative of these for a removal, return or dislike. With this or ``event``, a column of
        ratings is not used unless ``value`` names it.
    unrated
        The number that means "not rated", or False if there is none. By default it is one that
        lies apart from the scale, such as -1 or 99.
    ignore
        Columns that get no role, such as a status that should not mark cancellations.
    format
        ``text``, ``parquet``, ``json``, ``xlsx``, another table format, or ``mtx``. By default the
        file decides.
    threads, **options
        As for `linkmine.read_graph`.

    Raises
    ------
    InputError
        For a bad row, with its line; or where the file could be read in two ways, with the options
        for each.
    """
    options = options if like is None else recall.recall_text_options(options, like)
    check_options(options)
    if explicit not in (None, True, False):
        raise InputError(f"explicit must be True or False, not {format_value(explicit)}")
    if isinstance(data, Baskets):
        return Interactions.from_baskets(data)
    event = True if event is None and event_weights else event
    pins: dict[str, Any] = {"user": user, "item": item, "value": value, "time": time}
    pins |= {"event": event, "ignore": ignore, "layout": layout, "time_format": time_format}
    sources = list_sources(data, options)
    data = sources or data
    if sources and len(sources) == 1:
        format = format or detect_format(sources[0])
        if format == "saved":
            return _open_saved(sources[0], pins, explicit, repeats, options)
        if format == "mtx":
            check_no_where(options, "a matrix")
            events = _read_matrix(sources[0], explicit, has_values=value is not False)
            return Interactions.assemble(events, repeats, threads=threads)
        if FORMAT_KINDS.get(format) in ("graph", "vectors") and format != "adjlist":
            raise InputError(
                f"{sources[0].name} is a {format} file, which holds no ratings or events"
            )
        format = "text" if format == "adjlist" else format
    if layout == "baskets" or FORMAT_KINDS.get(format or "") == "baskets":
        roles: dict[str, Any] = {"item": item, "order": user}
        baskets = read_baskets(data, format=format, threads=threads, **roles, **options)
        return Interactions.from_baskets(baskets)
    names = recall.list_header_names(like or {})
    table = open_event_table(data, format, {**options, "where": None}, layout, names)
    explicit_pins = pins
    if like is not None:
        if layout is None and user is None and item is None:
            pins = pins | {"layout": recall.recall_layout(table, like)}
        recalled_pins = dict(recall.recall_pins(table, pins, like))
        table, pins = recall.recall_table_options(table, options, like), recalled_pins
        if pins.get("user") and pins.get("item"):  # the first rows show the rest
            table = replace(table, load_sample=None)
    if where := options.get("where"):
        table = filter_table(table, where, time_format)
    profile = TableProfile(table)
    schema = resolve_schema(profile, "ratings", pins | {"explicit": explicit})
    if schema.layout == "baskets":
        baskets = read_baskets(data, layout="lines", format=format, threads=threads, **options)
        return Interactions.from_baskets(baskets)
    row_options = RowOptions(explicit, time_format, event_weights, unrated)
    learned: dict[str, Any] = {}
    if schema.layout == "lines":
        events = read_user_lists(profile, schema, explicit, threads=threads)
    elif schema.layout == "wide":
        events = read_user_grid(table, schema, explicit, has_values=value is not False)
    else:
        if event is not None and event is not False:
            schema, row_options = prefer_event_types(
                table, schema, row_options, is_value_pinned=value is not None
            )
        if like is not None:
            row_options = recall.recall_row_options(table, row_options, like, schema)
        events, learned = read_event_table(table, schema, row_options, threads=threads)
        is_header_inferred = options.get("header") is None and not options.get("where")
        if is_header_inferred and events.items.dtype == pl.String:
            check_first_row_is_data(
                table, events.users, events.user_codes, events.item_codes, are_shared=False
            )
        events = replace(events, columns=recall.record_columns(table, schema, explicit_pins))
    ignored = table.find_columns(ignore, "ignore")
    recorded = recall.record_schema(
        table, schema, events.columns, learned, row_options, ignored, options
    )
    return Interactions.assemble(replace(events, schema=recorded), repeats, threads=threads)


def open_event_table(
    data: Any,
    format: str | None,
    options: TableOptions,
    layout: str | None = None,
    names: Sequence[str] = (),
) -> Table:
    """Open a table as `read_interactions` does, with the headers that only ratings have."""

    def is_header(table: Table) -> bool:
        return all(table.columns[1:]) and (
            layout == "wide" or _names_users(table) or _is_grid_header(table)
        )

    return open_table(data, format, options, names, is_header=is_header)


def _names_users(table: Table) -> bool:
    """Return whether a first row such as ``guest,wine`` or ``userId,1,2,3`` is a header."""
    cells = {cell for row in table.sample for cell in row}
    names = [parse_name(name) for name in table.columns if name not in cells]
    is_as_wide = 1 < len(table.columns) == max(map(len, table.sample))
    concept = lexicon.USER + lexicon.SESSION
    return is_as_wide and any(
        name.match(concept) == FULL_MATCH and not name.digits for name in names
    )


def _is_grid_header(table: Table) -> bool:
    """Return whether a first row of words, or one with an empty corner, stands above a grid."""
    if len(table.columns) < 3 or (table.columns[0] and any(map(is_number, table.columns))):
        return False
    readings = list_plausible_readings(TableProfile(table), "ratings", {})
    return [reading.layout for reading in readings] == ["wide"]


def _read_matrix(source: Source, explicit: bool | None, *, has_values: bool) -> Events:
    from linkmine.io.graphs.matrix_market import load_matrix

    matrix = load_matrix(source)[0]
    users, items = (pl.int_range(1, size + 1, eager=True) for size in matrix.shape)
    events = events_from_matrix(matrix if has_values else matrix != 0, users, items, explicit)
    note = "Read as a Matrix Market file, with a row for each user, numbered from 1."
    return replace(events, origin=source.name, notes=[note, *events.notes])


def _open_saved(
    source: Source, pins: Pins, explicit: bool | None, repeats: str | None, options: TableOptions
) -> Interactions:
    data = load_as_interactions(source)
    is_unchanged = explicit in (None, data.explicit) and repeats in (None, data.repeats)
    if not is_unchanged or any(pin is not None for pin in pins.values()):
        raise InputError(f"{source.name} is a saved file, so reading options do not apply")
    if not (where := options.get("where")):
        return data

    table = filter_table(table_from_frame(data.events.to_polars(), source.name), where)
    keep = np.zeros(len(data.events), np.bool_)
    for batch in table.batches:
        keep[np.asarray(batch.row_numbers) - 1] = True
    return data.select(keep)
