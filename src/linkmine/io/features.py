"""Readers of side information: item and user features, and item titles."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl

from linkmine.data.attribute_table import convert_to_text
from linkmine.data.columns import concat_relaxed
from linkmine.data.features import FEATURE_KINDS, Attribute, Features
from linkmine.data.ids.mapping import ids_from_column, ids_from_objects, ids_from_text
from linkmine.data.vectors import Vectors
from linkmine.io.locations import is_location, list_sources
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import find_named, is_id_name, is_time_name, mentions, parse_name
from linkmine.io.schema.vector_readings import holds_lists
from linkmine.io.source import Source
from linkmine.io.table.loader import open_table
from linkmine.io.table.nulls import NULL_MARKERS
from linkmine.io.table.numbers import is_number, parse_formatted_numbers
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Column, Table
from linkmine.io.table.times import looks_like_dates
from linkmine.io.vectors.arrays import is_numpy_file
from linkmine.io.vectors.reader import read_vectors
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.validation import check_choice

_TITLE_NAMES = ("title", "name", "headline", "label", "description")
_LONG_TEXT_NAMES = ("description", "text", "summary", "overview", "abstract", "body", "plot")
_TEXT_NAMES = (*_TITLE_NAMES[:3], *_LONG_TEXT_NAMES)
_GENRE_NAMES = ("genre", "genres", "categories", "topics")
_TAG_NAMES = ("tag", "tags", "keywords", "labels", "cast", *_GENRE_NAMES)
_CATEGORY_NAMES = ("zip", "postcode", "code", "type", "category", "class", "group", "occupation")
_HEADER_NAMES = (*_TEXT_NAMES, *_TAG_NAMES, "id", "item", "user", "category")
_ENTITY_NAMES = {"item": lexicon.ITEM, "user": lexicon.USER}


def read_features(
    *sources: Any,
    of: str = "item",
    id: Column | None = None,
    ignore: Column | Sequence[Column] | None = None,
    kinds: Mapping[str, str] | None = None,
    format: str | None = None,
    **options: Unpack[TableOptions],
) -> Features:
    """Read side features from vectors, or from tables with any number of rows for each id.

    Parameters
    ----------
    of
        ``item`` or ``user``, which selects the id column if a table has both.
    id
        That column, by name or position from 1.
    ignore
        Columns to exclude. Other id columns and time columns are always excluded.
    kinds
        For a column's name, ``category``, ``tags``, ``number``, ``text`` or ``vector``. By default
        the kind is inferred from its name and a sample of its cells.
    format, **options
        As for `linkmine.read_graph`.
    """
    check_choice("of", of, list(_ENTITY_NAMES))
    requested_kinds = {
        _normalise_name(name): check_choice("a kind", kind, FEATURE_KINDS)
        for name, kind in (kinds or {}).items()
    }
    ignored = [ignore] if isinstance(ignore, str | int) else list(ignore or ())
    requested_kinds |= {_normalise_name(name): "" for name in ignored}
    attributes = list[Attribute]()
    all_ids = list[pl.Series]()
    origins = list[str]()
    notes = []
    seen_columns = set[str]()
    for source in sources:
        if isinstance(source, Features):
            source_attributes, ids, info = source.attributes, source.ids, source.info
        elif vectors := _as_vectors(source := _resolve_source(source, options)):
            values = vectors.values.toarray() if vectors.is_sparse else vectors.values
            source_attributes = [Attribute("vector", "vector", vectors.ids, pl.Series(values))]
            ids = vectors.ids
            info = vectors.info
        else:
            table = open_table(source, format, options, _HEADER_NAMES)
            id_column = _find_id_column(table, of, id)
            source_attributes, ids = _read_attributes(table, id_column, requested_kinds)
            info = {"origin": table.origin, "notes": table.notes}
            positions = range(1, len(table.columns) + 1)
            seen_columns.update(map(_normalise_name, [*table.columns, *positions]))
        attributes += source_attributes
        all_ids.append(ids)
        origins.append(info["origin"])
        notes += info["notes"]
    if unknown := sorted(requested_kinds.keys() - seen_columns):
        raise InputError(f"there is no column {format_value(unknown[0])} in {', '.join(origins)}")
    if not attributes:
        raise InputError(f"there are no attributes in {', '.join(origins) or 'no table'}")
    ids = concat_relaxed(all_ids).unique(maintain_order=True).alias("id")
    return Features(ids, attributes, {"origin": ", ".join(origins), "notes": notes})


def read_titles(source: Any, **options: Unpack[TableOptions]) -> pl.DataFrame:
    """Return ``item`` and ``title`` from a mapping, or from a table with a column such as title."""
    if isinstance(source, Mapping):
        titles = convert_to_text("title", list(source.values()))
        return pl.DataFrame({"item": ids_from_objects(source), "title": titles})
    table = open_table(source, None, options, _HEADER_NAMES)
    id_column = _find_id_column(table, "item", None)
    others = [c for c in table.list_nonempty_columns() if c != id_column]
    by_name = [c for word in _TITLE_NAMES for c in others if mentions(table.columns[c], (word,))]
    item_titles = [
        c
        for c in by_name
        if _normalise_name(table.columns[c]) in _TITLE_NAMES
        or mentions(table.columns[c], lexicon.ITEM)
    ]
    text_columns = [c for c in others if _could_be_titles(table.sample_column(c))]
    if (column := next(iter(item_titles or by_name or text_columns), None)) is None:
        raise InputError(f"{table.origin} has no column of titles beside its ids")
    ids, (titles,) = _read_columns(table, id_column, [column])
    rows = pl.DataFrame({"item": ids, "title": ids_from_column(titles).cast(pl.String)})
    return rows.drop_nulls().unique("item", keep="first", maintain_order=True)


def read_item_columns(
    source: Any, id: Column | None, options: TableOptions
) -> tuple[Table, int, pl.Series, dict[int, pl.Series]]:
    """Return a table of items, the index of its id column, the ids, and other cells by column."""
    table = open_table(source, None, options, (*_HEADER_NAMES, "sku", "stock", "price", "brand"))
    id_column = _find_id_column(table, "item", id)
    others = [c for c in range(len(table.columns)) if c != id_column]
    ids, cells = _read_columns(table, id_column, others)
    return table, id_column, ids, dict(zip(others, cells, strict=True))


def _could_be_titles(cells: list[Any]) -> bool:
    texts = {cell for cell in cells if isinstance(cell, str) and not is_number(cell)}
    return len(texts) > len(cells) / 2


def _normalise_name(name: object) -> str:
    return str(name).strip().lower()


def _resolve_source(source: Any, options: TableOptions) -> Any:
    if isinstance(source, Mapping):  # {id: {attribute: value}}, or {id: text}
        rows = (
            value if isinstance(value, Mapping) else {"description": value}
            for value in source.values()
        )
        return [{"id": name, **row} for name, row in zip(source, rows, strict=True)]
    if is_location(source) and (files := list_sources(source, options)):
        return files[0] if len(files) == 1 else files
    return source


def _as_vectors(source: Any) -> Vectors | None:
    is_file = isinstance(source, Source) and is_numpy_file(source)
    return read_vectors(source) if is_file or isinstance(source, Vectors | np.ndarray) else None


def _find_id_column(table: Table, entity: str, requested: Column | None) -> int:
    if requested is not None:
        return table.find_column(requested, "id")
    columns = table.list_nonempty_columns() or [0]
    matches = find_named(table, _ENTITY_NAMES[entity])
    by_entity = [c for c in matches if not mentions(table.columns[c], _TITLE_NAMES)]
    named_id = [c for c in columns if _normalise_name(table.columns[c]) == "id"]
    entity_ids = [
        c
        for c in by_entity
        if is_id_name(table.columns[c]) or _normalise_name(table.columns[c]) == entity
    ]
    named = [c for c in columns if not parse_name(table.columns[c]).is_row_label]
    return (entity_ids or named_id or by_entity or named or columns)[0]


def _read_columns(
    table: Table, id_column: int, columns: list[int]
) -> tuple[pl.Series, list[pl.Series]]:
    parts = [
        [table.read_id_series(batch, id_column), *map(batch.get_series, columns)]
        for batch in table.batches
    ]
    if not parts:
        raise InputError(f"{table.origin} has no rows of data")
    ids, *cells = (pl.concat(batches) for batches in zip(*parts, strict=True))
    return ids_from_text(ids) if table.is_text and ids.dtype == pl.String else ids, cells


def _read_attributes(
    table: Table, id_column: int, requested_kinds: dict[str, str]
) -> tuple[list[Attribute], pl.Series]:
    others = [c for c in range(len(table.columns)) if c != id_column]
    ids, columns = _read_columns(table, id_column, others)
    attributes, used = [], [id_column]
    for column, cells in zip(others, columns, strict=True):
        name = _normalise_name(table.columns[column]) if table.has_header else str(column + 1)
        is_present = cells.is_not_null()
        if cells.dtype == pl.String:
            is_present &= ~cells.is_in(["", *NULL_MARKERS])
        cells = cells.filter(is_present)
        kind = requested_kinds.get(name, requested_kinds.get(str(column + 1)))
        if kind is None and len(cells):
            sample = cells[:: len(cells) // 200 + 1].to_list()
            kind = _infer_feature_kind(table.columns[column], sample, table)
        column_ids = ids.filter(is_present)
        if kind == "number" and name not in requested_kinds:
            column_ids, cells = _select_numbers(table, column, column_ids, cells)
        if kind and len(cells):
            attributes.append(Attribute(name, kind, column_ids, cells))
            used.append(column)
    descriptions = (
        f"{attribute.kind} in {table.format_column(c)}"
        for attribute, c in zip(attributes, used[1:], strict=True)
    )
    summary = ", ".join([f"ids in {table.format_column(id_column)}", *descriptions][:20])
    table.notes.append(f"Found {summary}{table.describe_unused(used)}")
    return attributes, ids


def _select_numbers(
    table: Table, column: int, ids: pl.Series, cells: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Drop the non-numeric cells. A decimal point is ambiguous only in semicolon-separated text."""
    has_commas = cells.dtype == pl.String and cells.str.contains(",").any()
    is_ambiguous = table.separator == ";" or (has_commas and table.separator != ",")
    numbers = parse_formatted_numbers(cells, table.decimal or (None if is_ambiguous else "."))
    if len(non_numeric := cells.filter(numbers.is_null())):
        table.notes.append(
            f"In {table.format_column(column)}, {pluralize(len(non_numeric), 'cell')} such as "
            f"{format_value(non_numeric[0])} had no number."
        )
    return ids.filter(numbers.is_not_null()), numbers.drop_nulls()


def _infer_feature_kind(name: str, cells: list[Any], table: Table) -> str | None:
    if holds_lists(cells) and "." in str(cells[0]):
        return "vector"
    if isinstance(cells[0], list):
        return "tags"
    header = parse_name(name)
    is_foreign_key = any(map(header.match, _ENTITY_NAMES.values())) and is_id_name(name)
    if is_foreign_key or (table.has_header and header.is_row_label):
        return None
    is_named_time = is_time_name(name) and "year" not in name
    if is_named_time or (looks_like_dates(cells) and not mentions(name, _TEXT_NAMES)):
        return None
    texts = list(map(str, cells))
    non_numeric_count = parse_formatted_numbers(pl.Series(texts), ".").null_count()
    if non_numeric_count <= max(len(texts) / 10, len(texts) > 3):
        return "category" if is_id_name(name) or mentions(name, _CATEGORY_NAMES) else "number"
    if mentions(name, _TEXT_NAMES):
        return "text"
    if mentions(name, _TAG_NAMES) or any(re.match(r"\[.*\]$|.*\|", text) for text in texts):
        return "tags"
    if np.mean([text.count(" ") for text in texts]) >= 3:
        return "text"
    return "tags" if any(re.search("[,;]", text) for text in texts) else "category"
