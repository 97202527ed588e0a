"""Inferring the kind and the schema of any input, without reading it through."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from linkmine.io.baskets.reader import open_basket_table
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.graphs.edge_table import build_edge_table
from linkmine.io.graphs.reader import open_edge_table, separate_nodes
from linkmine.io.interactions.reader import open_event_table
from linkmine.io.lmk.container import read_saved_kind
from linkmine.io.locations import list_sources
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_kind, resolve_schema
from linkmine.io.schema.schema import Evidence, Kind, Pins, Schema
from linkmine.io.source import Source
from linkmine.io.table.formats import TABLE_FORMATS
from linkmine.io.table.options import TableOptions, check_options
from linkmine.io.table.table import Table, is_frame
from linkmine.io.vectors.reader import is_image_directory, open_vector_table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

KINDS: tuple[Kind, ...] = ("graph", "baskets", "ratings", "vectors")
_PINS = {"source", "target", "weight", "bipartite", "order", "item", "user", "value", "time"}
_PINS |= {"event", "id", "labels", "ignore", "layout", "time_format", "explicit"}


def infer_schema(
    data: Any, kind: str | None = None, *, format: str | None = None, **options: Any
) -> Schema:
    """Infer what a file or table holds, and which column has each role.

    Parameters
    ----------
    data
        What any reader takes: a location or a data frame.
    kind
        ``graph``, ``baskets``, ``ratings`` (or ``interactions``) or ``vectors``. By default it is
        inferred too.
    format, **options
        The reading options and column arguments of that kind's reader, which stay as given.

    Raises
    ------
    AmbiguousSchemaError
        If no reading clearly wins. Its ``readings`` are the plausible ones.

    Examples
    --------
    >>> import polars as pl
    >>> sales = pl.DataFrame({"Invoice": [1, 1, 2], "Line": [1, 2, 1], "SKU": ["a", "b", "a"]})
    >>> infer_schema(sales)
    <Schema: baskets, long, layout='long', order='Invoice', item='SKU'>
    """
    kind = "ratings" if kind == "interactions" else kind
    if kind not in (None, *KINDS):
        raise InputError(f"kind must be {', '.join(KINDS)} or None, not {format_value(kind)}")
    pins = {name: options.pop(name) for name in _PINS & options.keys()}
    kinds = [candidate for candidate in KINDS if kind in (None, candidate)]
    return infer_schema_for_kinds(data, kinds, format, pins, cast(TableOptions, options))


def infer_schema_for_kinds(
    data: Any, kinds: Sequence[Kind], format: str | None, pins: Pins, options: TableOptions
) -> Schema:
    """Return the best schema of any of ``kinds``."""
    check_options(options)
    if "vectors" in kinds and is_image_directory(data):
        return _build_declared_schema("vectors", "images")
    if sources := list_sources(data, options):
        format = format or detect_format(sources[0])
        if format in ("edgelist", "matrix"):
            kinds, pins, format = ["graph"], {**pins, "layout": format}, "text"
        if format not in TABLE_FORMATS:
            kind = _find_declared_kind(sources[0], format)
            return _build_declared_schema(kind if kind in kinds else kinds[0], format)
        may_have_nodes = "graph" in kinds and len(sources) == 2
        if may_have_nodes and (edges := separate_nodes(sources, format, options))[1]:
            kinds, sources = ["graph"], edges[0]
    options = {**options, "where": None}
    profiles: dict[Kind, TableProfile] = {}
    failures = []
    for kind in kinds:
        try:
            table = open_as(kind, sources or data, format, options)
        except InputError as error:
            failures.append(error)
            continue
        if len(kinds) > 1 and all(len(row) == 2 for row in table.sample):
            table = replace(table, min_sampled_width=2)
        # Most tables parse alike for every kind, and are then profiled once.
        parsed = table.columns, table.sample
        same = (p for p in profiles.values() if (p.table.columns, p.table.sample) == parsed)
        profiles[kind] = next(same, None) or TableProfile(table)
    if not profiles:
        raise failures[0]
    if len(kinds) == 1:
        return resolve_schema(profiles[kinds[0]], kinds[0], pins)
    return resolve_kind(profiles, pins)


def open_as(kind: Kind, data: Any, format: str | None, options: TableOptions) -> Table:
    """Open a table as the reader of ``kind`` does."""
    if kind == "graph" and format is not None:
        return open_edge_table(data[0], format, options)
    if kind == "graph":
        return build_edge_table(data)
    if kind == "baskets":
        if format is None and not is_frame(data):
            raise InputError("the schema of baskets is inferred from a file or a data frame")
        return open_basket_table(data, format, options)
    return (open_event_table if kind == "ratings" else open_vector_table)(data, format, options)


def _find_declared_kind(source: Source, format: str) -> Kind:
    if format == "saved":
        kinds: dict[str, Kind] = {"interactions": "ratings", "baskets": "baskets"}
        return kinds.get(read_saved_kind(source), "graph")
    if format == "mtx":
        with source.open_text() as stream:
            sizes = next((line.split() for line in stream if line.strip()[:1] not in "%"), [])
        return "graph" if len(set(sizes[:2])) < 2 else "ratings"
    if format not in FORMAT_KINDS:
        raise InputError(f"unknown format {format_value(format)}")
    return cast(Kind, FORMAT_KINDS[format])


def _build_declared_schema(kind: Kind, format: str) -> Schema:
    return Schema(kind, format, kind_evidence=Evidence(10, f"the format is {format}"))
