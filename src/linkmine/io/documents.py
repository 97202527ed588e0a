"""Readers of document collections: a table, or a SMART collection with its citations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import check_distinct, ids_from_objects, ids_from_text
from linkmine.data.shapes import check_scalars
from linkmine.io.csv.text_file import TextFile
from linkmine.io.csv.tokenizer import WHITESPACE
from linkmine.io.locations import list_sources
from linkmine.io.schema.lexicon import TEXT
from linkmine.io.schema.names import is_id_name, mentions
from linkmine.io.source import Source
from linkmine.io.table.loader import open_table
from linkmine.io.table.numbers import is_number
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Column, Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize

_ID_NAMES = ("url", "page", "node", "doc", "document", "name")
_SMART_SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?\s*\.I \d+\s")
_SMART_TEXT_FIELDS, _SMART_CITATION_TYPE = "TWAK", "5"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"


@dataclass(frozen=True, repr=False)
class Documents:
    """Texts with their ids, and any links that their source holds."""

    ids: pl.Series
    texts: pl.Series
    links: Graph | None
    info: dict[str, Any]

    def __str__(self) -> str:
        return pluralize(len(self.ids), "document")

    def __repr__(self) -> str:
        return f"<Documents: {self}>"


def read_documents(
    data: Any,
    *,
    id: Column | None = None,
    text: Column | Sequence[Column] | None = None,
    format: str | None = None,
    **options: Unpack[TableOptions],
) -> Documents:
    """Read ``{id: text}``, a table with one document per row, or a SMART file such as CACM's.

    Parameters
    ----------
    id, text
        Columns, by name or position from 1. By default the id is the one best named as such, or
        else the first; the text is all those named like ``title`` and ``body``, or else all others.
    format, **options
        As for `linkmine.read_graph`.
    """
    if isinstance(data, Mapping):
        check_scalars(list(data.values()), "the texts of {id: text}")
        texts = pl.Series([str(value or "") for value in data.values()], dtype=pl.String)
        return _build_documents(ids_from_objects(data), texts, None, "the documents", [])
    if sources := list_sources(data, options):
        if all(_SMART_SIGNATURE.match(source.head) for source in sources):
            return _read_smart(sources)
        data = sources
    names = [*TEXT, *(c for c in (id, text) if isinstance(c, str) and not c.isdecimal())]
    table = open_table(data, format, options, names)
    if table.is_text and table.separator == WHITESPACE and options.get("separator") is None:
        table = _open_as_lines(data, options, names)
    id_column, columns = _find_columns(table, id, text)
    parts = []
    for batch in table.batches:
        keys = None if id_column is None else table.read_id_series(batch, id_column).cast(str)
        cells = [batch.get_series(c).cast(pl.String) for c in columns]
        joined = pl.concat_str(cells, separator="\n", ignore_nulls=True)
        parts.append(pl.select(id=keys, text=joined))
    rows = pl.concat(parts) if parts else pl.DataFrame(schema={"id": pl.String, "text": pl.String})
    ids = pl.Series(range(1, rows.height + 1)) if id_column is None else ids_from_text(rows["id"])
    if id_column is not None and id is None and ids.is_duplicated().any():
        raise InputError(
            f"{table.origin}: {table.format_column(id_column)} has duplicate values. "
            f"Name the ids with {format_option('id')}"
        )
    return _build_documents(ids, rows["text"], None, table.origin, table.notes)


def _open_as_lines(sources: list[Source], options: TableOptions, names: list[str]) -> Table:
    """Reopen the sources as one column, since whitespace separates words here and not fields."""
    line_options: TableOptions = {**options, "separator": "\t"}
    if line_options.get("header") is None:
        text = TextFile(sources[0], line_options)
        first = text.detect_layout().header or text.rows[0]
        line_options["header"] = "".join(first.cells).lower() in map(str.lower, names)
    return open_table(sources, "text", line_options)


def _build_documents(
    ids: pl.Series, texts: pl.Series, links: Graph | None, origin: str, notes: list[str]
) -> Documents:
    if ids.is_empty():
        raise InputError(f"{origin} holds no documents")
    info = {"origin": origin, "notes": notes}
    return Documents(check_distinct(ids, origin).alias("node"), texts, links, info)


def _find_columns(
    table: Table, id: Column | None, text: Column | Sequence[Column] | None
) -> tuple[int | None, list[int]]:
    nonempty = table.list_present_columns()
    if len(nonempty) == 1:
        table.notes.append("Each row is a document, numbered from 1.")
        return None, nonempty
    id_column = _infer_id_column(table, nonempty) if id is None else table.find_column(id, "id")
    text_columns = [
        c
        for c in nonempty
        if any(isinstance(cell, str) and not is_number(cell) for cell in table.sample_column(c))
    ]
    columns = (
        table.find_columns(text, "text")
        or [c for c in text_columns if mentions(table.columns[c], TEXT)]
        or [c for c in text_columns if c != id_column]
    )
    if not columns:
        raise InputError(
            f"{table.origin} has no column of text beside its ids. "
            f"Name one with {format_option('text')}"
        )
    table.notes.append(
        f"Found ids in {table.format_column(id_column)}, "
        f"text in {' and '.join(map(table.format_column, columns))}"
        + table.describe_unused([id_column, *columns])
    )
    return id_column, columns


def _infer_id_column(table: Table, columns: list[int]) -> int:
    def score_column(column: int) -> tuple[bool, bool, bool]:
        name, cells = table.columns[column], list(map(str, table.sample_column(column)))
        has_id_name = is_id_name(name) or mentions(name, _ID_NAMES)
        is_unique = len(set(cells)) == len(cells)
        return name.strip().lower() == "id", has_id_name and is_unique, has_id_name

    return max(columns, key=score_column, default=0)


def _read_smart(sources: list[Source]) -> Documents:
    """Read a SMART collection. Both documents list a citation, so it points to the earlier one."""
    parts = []
    for source in sources:
        with source.open_text() as stream:
            parts += re.split(r"(?m)^\.I +(\d{1,18})\s*$", stream.read())[1:]
    document_ids, texts, dates, pairs = list(map(int, parts[::2])), [], {}, set()
    for document_id, record in zip(document_ids, parts[1::2], strict=True):
        _, *sections = re.split(r"(?m)^\.([A-Z])\s*$", record)
        fields = dict(zip(sections[::2], sections[1::2], strict=True))
        paragraphs = (fields.get(letter, "").strip() for letter in _SMART_TEXT_FIELDS)
        texts.append("\n".join(paragraphs).strip())
        date = re.search(r"(?<![a-z])([a-z]{3})[a-z]*\W*(\d{4})", fields.get("B", "").lower())
        year, month = (int(date[2]), _MONTHS.find(date[1])) if date else (0, 0)
        dates[document_id] = year, month, document_id
        cited_ids = re.findall(
            rf"(?m)^(\d{{1,18}})\s+{_SMART_CITATION_TYPE}\s", fields.get("X", "")
        )
        pairs |= {(document_id, int(cited)) for cited in cited_ids}
    edges = sorted((new, old) for new, old in pairs if old in dates and dates[new] > dates[old])
    citations = pluralize(len(edges), "citation")
    note = f"Read as a SMART collection: titles, abstracts, authors, keywords and {citations}."
    links = Graph.from_edges(edges) if edges else None
    origin = ", ".join(source.name for source in sources)
    return _build_documents(pl.Series(document_ids), pl.Series(texts), links, origin, [note])
