"""Reading another system's top-N lists: a row for each recommendation, or a list for each user."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.mapping import as_ids
from linkmine.data.shapes import check_ordered, is_pandas_series
from linkmine.io.interactions import recall
from linkmine.io.interactions.event_table import add_role_note, encode_events
from linkmine.io.interactions.reader import open_event_table
from linkmine.io.interactions.user_rows import read_user_lists
from linkmine.io.locations import list_sources
from linkmine.io.schema import lexicon, row_lists
from linkmine.io.schema.names import find_named, parse_name
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_schema
from linkmine.io.schema.schema import AmbiguousSchemaError, Schema
from linkmine.io.table.numbers import NumberReader
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Table, is_frame
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value
from linkmine.runtime.validation import check_float

_RANK = ("rank", "ranking", "rnk", "rn", "position", "pos", "slot", "rang")
_SCORE = ("score", "prediction", "pred", "est", "relevance", "similarity", "confidence")
_SCORE_FALLBACKS = (*lexicon.PROBABILITY, "rating", "weight", "value")
_HEADER_ADVICE = "Name the columns user, item, and rank or score"


def read_ranked_lists(
    data: Any, like: Mapping[str, Any], *, threads: int | None
) -> tuple[pl.DataFrame, list[str]]:
    """Return ``user`` and ``item``, with each user's best item first; and notes.

    ``like`` is the schema of the training data, whose column names and encoding also apply here.
    """
    if isinstance(data, Mapping) or is_pandas_series(data):
        return _flatten_mapping(data), []
    table = _open_lists(data, like)
    profile = TableProfile(table)
    if not profile.rows:
        raise InputError(f"{table.origin} has no rows")
    order_columns = _find_order_columns(profile)
    if _has_row_per_user(profile, order_columns):
        has_two_columns = len(table.columns) == 2 and (
            table.has_header or all(len(row) <= 2 for row in profile.lists)
        )
        if has_two_columns and not find_named(table, lexicon.ITEM):
            # Only a column of that name may separate its items by spaces.
            columns = [table.columns[0], "items"]
            profile = TableProfile(replace(table, columns=columns, has_header=True))
        schema = Schema("ratings", "lines", {"key": [profile.columns[0].index]})
        return read_user_lists(profile, schema, None, threads=threads).to_polars(), table.notes
    recalled = recall.recall_pins(table, {}, like) if table.has_header else {}
    pins = {"user": recalled.get("user"), "item": recalled.get("item"), "layout": "long"}
    pins |= {"ignore": [column + 1 for column in order_columns]}
    try:
        schema = resolve_schema(
            profile, "ratings", pins | dict.fromkeys(("value", "time", "event"), False)
        )
    except AmbiguousSchemaError:
        raise InputError(
            f"{table.origin}: the id columns are ambiguous. {_HEADER_ADVICE}"
        ) from None
    schema = Schema("ratings", "long", {role: schema.indices[role] for role in ("user", "item")})
    return _read_rows(table, schema, next(iter(order_columns), None), threads), table.notes


def _open_lists(data: Any, like: Mapping[str, Any]) -> Table:
    """Open a table with the encoding and the column names of the training data."""
    options: TableOptions = {"encoding": recall.recall_text_options({}, like).get("encoding")}
    data, names = list_sources(data, options) or data, recall.list_header_names(like)
    if not (is_frame(data) or isinstance(data, Iterable)):
        raise InputError(f"expected a file, a table or {{user: items}}, not {type(data).__name__}")
    return open_event_table(data, None, options, names=names)


def _flatten_mapping(lists: Mapping[Any, Any]) -> pl.DataFrame:
    """Flatten ``{user: items}``, where the items are in order or map to their scores."""
    users, items = list[object](), list[object]()
    for user, listed in lists.items():
        title = f"the list of user {format_value(user)}"
        if isinstance(listed, str | bytes) or not isinstance(listed, Iterable):
            raise InputError(f"{title} must be a sequence of items, not {format_value(listed)}")
        if isinstance(listed, Mapping):
            scores = {
                item: check_float(f"the score of {format_value(item)}", score, -1e300, 1e300)
                for item, score in listed.items()
            }
            listed = sorted(scores, key=scores.__getitem__, reverse=True)
        check_ordered(listed, title)
        items.extend(listed)
        users += [user] * (len(items) - len(users))
    if not items:
        raise InputError("every list is empty")
    return pl.DataFrame({"user": as_ids(users, "user"), "item": as_ids(items, "item")})


def _find_order_columns(profile: TableProfile) -> list[int]:
    """List the columns of ranks or scores, the preferred one first."""
    table, columns = profile.table, profile.columns
    if len(columns) < 3:
        return []
    if table.has_header:  # "rank_1" and "rank_2" hold items
        unnumbered = [column.index for column in columns if not column.name.digits]
        return find_named(table, _RANK + _SCORE + _SCORE_FALLBACKS, unnumbered)
    if len(columns) > 3 or not columns[2].has_numbers or row_lists.is_ragged(profile):
        return []
    return [columns[2].index] if columns[2].type == "real" or not columns[0].is_unique else []


def _has_row_per_user(profile: TableProfile, order_columns: list[int]) -> bool:
    """Return whether each row holds a user and then that user's items."""
    key, *others = profile.columns
    if not others or any(column.name.match_entity(lexicon.USER) for column in others):
        return False
    if any(column.type == "list" for column in others) or (
        not profile.table.has_header and row_lists.is_ragged(profile)
    ):
        return True
    return key.is_unique and not order_columns and not key.name.match_entity(lexicon.ITEM)


def _read_rows(
    table: Table, schema: Schema, order: int | None, threads: int | None
) -> pl.DataFrame:
    """Read a user and an item from each row, and sort stably by the column ``order``."""
    users, items = (IdEncoder(1, from_text=table.is_text, threads=threads) for _ in range(2))
    numbers, values = None if order is None else NumberReader(table, order), [np.empty(0)]
    for batch in table.batches:
        users.add(table.join_ids(batch, schema.indices["user"]))
        items.add(table.join_ids(batch, schema.indices["item"]))
        if numbers is not None:
            values.append(numbers.read(batch))
    rows = encode_events(table, users, items).to_polars()
    if order is None or numbers is None:
        add_role_note(table, schema)
        table.notes.append("No column is named rank or score, so the first row ranks first.")
        return rows
    numbers.finish()
    rows = rows.with_columns(order=pl.Series(np.concatenate(values), nan_to_null=True))
    is_rank = _is_rank_column(table, order, rows)
    add_role_note(table, schema.assign("sequence", [order]))
    table.notes.append(f"The {'lowest' if is_rank else 'highest'} value ranks first.")
    return rows.sort("order", descending=not is_rank, nulls_last=True, maintain_order=True).drop(
        "order"
    )


def _is_rank_column(table: Table, column: int, rows: pl.DataFrame) -> bool:
    """Tell ranks from scores by name or, without a header, by whether they count up from 0 or 1."""
    if table.has_header:
        return bool(parse_name(table.columns[column]).match(_RANK))
    if (rows["order"] % 1 != 0).any():
        return False
    offsets = rows.select(pl.col("order") - pl.col("order").rank("dense").over("user"))
    if set(offsets.to_series().unique()) in ({0}, {-1}):
        return True
    title = table.format_column(column)
    raise InputError(f"{table.origin}: {title} could hold ranks or scores. {_HEADER_ADVICE}")
