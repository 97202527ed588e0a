"""Reading a table with a row for each user: lists of items, or a grid of values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.feedback_type import find_invalid_value, resolve_feedback
from linkmine.data.ids.encoder import IdEncoder, encode_ids
from linkmine.data.ids.mapping import ids_from_text
from linkmine.data.ids.string_views import Cells
from linkmine.data.notes import LossNote
from linkmine.io.baskets.basket_table import split_row_items
from linkmine.io.graphs.adjacency_list import check_row_heads
from linkmine.io.interactions.event_table import encode_events
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_schema
from linkmine.io.schema.schema import Schema
from linkmine.io.table.grid import read_grid
from linkmine.io.table.table import Table
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import read_ahead


def read_user_lists(
    profile: TableProfile, schema: Schema, explicit: bool | None, *, threads: int | None
) -> Events:
    """Read rows that each hold a user, then that user's items."""
    table = profile.table
    table.notes.append("Each row holds a user, then that user's items.")
    users, items = (IdEncoder(1, from_text=table.is_text, threads=threads) for _ in range(2))
    lengths, idle_count = [np.empty(0, np.int64)], 0
    lists = _iter_lists(profile, schema.indices["key"][0])
    for batch_users, batch_items, batch_lengths in read_ahead(lists, threads=threads):
        active = np.flatnonzero(batch_lengths)
        idle_count += len(batch_lengths) - len(active)
        if len(active):
            users.add(batch_users[active])
            items.add(batch_items)
            lengths.append(batch_lengths[active])
    if idle_count:
        table.notes.append(LossNote(f"Skipped {pluralize(idle_count, 'row')} without an item."))
    events = encode_events(table, users, items)
    events = replace(events, user_codes=np.repeat(events.user_codes, np.concatenate(lengths)))
    return resolve_feedback(events, explicit)


def _iter_lists(profile: TableProfile, key: int) -> Iterator[tuple[Cells, Cells, Int64Array]]:
    table = profile.table
    baskets = resolve_schema(profile, "baskets", {"layout": "lines", "order": key + 1})
    if table.read_lists is None or baskets.settings.get("list_separator"):
        for batch in table.batches:
            yield table.read_ids(batch, key), *split_row_items(batch, baskets)
        return
    for rows in check_row_heads(table.read_lists(table.notes), table.origin, "user", key):
        items = rows.fields[rows.get_column_indices() > 0]
        yield rows.fields[rows.indptr[:-1]], items, rows.lengths() - 1


def read_user_grid(
    table: Table, schema: Schema, explicit: bool | None, *, has_values: bool
) -> Events:
    """Read a grid with a row for each user and a column for each item."""
    (key,), columns = schema.indices["key"], schema.indices["items"]
    names = [table.columns[column] for column in columns]
    if not (table.has_header and names and all(names)):
        raise InputError(
            f"{table.origin}: a grid needs an item above each column and a user before each "
            "row. Interactions.from_scipy takes a bare matrix"
        )
    table.notes.append(
        f"Each row is a user, named in {table.format_column(key)}, and each column an item."
    )
    grid = read_grid(table, key, columns)
    if (bad := find_invalid_value(grid.values, explicit)) is not None:
        raise InputError(f"{table.origin}, user {grid.row_ids[int(grid.rows[bad[0]])]!r}: {bad[1]}")
    users, (user_codes,) = encode_ids(grid.row_ids)
    items, (item_codes,) = encode_ids(ids_from_text(pl.Series(names)))
    keep = np.ones(len(grid.values), np.bool_)
    if len(grid.values) == len(users) * len(columns) and not grid.values.all():
        table.notes.append("No cell is empty, so 0 was treated as a missing value.")
        keep = grid.values != 0
    codes = user_codes[grid.rows], item_codes[grid.columns]
    values = grid.values if has_values else None
    events = Events(table.origin, users, items, *codes, values, notes=table.notes)
    return resolve_feedback(events.select_and_note(keep), explicit)
