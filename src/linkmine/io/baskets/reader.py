"""Reading baskets in whichever layout they have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

import numpy as np

from linkmine.data.baskets import Baskets, BasketSource
from linkmine.data.columns import Column
from linkmine.data.entries import BasketEntries, build_basket_entries
from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.string_views import Cells, as_series
from linkmine.data.interactions import Interactions
from linkmine.io.baskets import basket_lines
from linkmine.io.baskets.attributes import Binning
from linkmine.io.baskets.basket_table import find_purchases, iter_order_lines, read_basket_table
from linkmine.io.baskets.spool import SpooledBaskets, group_by_order
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.lmk.container import read_container
from linkmine.io.lmk.datasets import unpack_baskets, unpack_interactions
from linkmine.io.locations import list_sources
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_compound_key, resolve_schema
from linkmine.io.schema.schema import Pins, Schema
from linkmine.io.source import Source
from linkmine.io.table.formats import TABLE_FORMATS
from linkmine.io.table.loader import apply_row_options, open_table
from linkmine.io.table.options import TableOptions, check_no_where, check_options
from linkmine.io.table.table import Table, is_frame, table_from_frame
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value
from linkmine.runtime.parallel import read_ahead

_FORMATS = (*TABLE_FORMATS, *(name for name, kind in FORMAT_KINDS.items() if kind == "baskets"))
_MAX_CHECKED_ORDERS = 200


def read_baskets(
    data: Any,
    *,
    layout: str | None = None,
    order: Column | Sequence[Column] | None = None,
    item: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    bins: int = 3,
    binning: str = "frequency",
    format: str | None = None,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Baskets:
    """Read baskets from a file as it is. ``baskets.info["notes"]`` lists what was inferred.

    Parameters
    ----------
    data
        What `linkmine.read_graph` takes as a location; a table; or a list of lists.
    layout
        ``long``: a row for each item of an order. ``lines``: a basket a row. ``onehot``: a column
        for each item. ``attributes``: each cell is an item ``column=value``. By default it is
        inferred.
    order, item
        A long table's columns, by name or by position from 1. Several can make up the order.
    ignore
        Columns to leave out, such as a status or a quantity that should not mark returns.
    bins, binning
        How an attribute with more than ten distinct numbers is cut: into bins of equal
        ``frequency`` or equal ``width``.
    format
        ``text``, ``arff``, ``parquet``, ``json``, ``xlsx`` or another table format. By default the
        file decides.
    threads, **options
        As for `linkmine.read_graph`.
    """
    check_options(options)
    if format not in (None, *_FORMATS):
        raise InputError(f"unknown format {format_value(format)}: use {', '.join(_FORMATS)}")
    pins = {"layout": layout, "order": order, "item": item, "ignore": ignore}
    sources = list_sources(data, options)
    format = format or (detect_format(sources[0]) if sources and len(sources) == 1 else None)
    if sources and format == "saved":
        contents = read_container(sources[0])
        unpack = unpack_baskets if contents.kind == "baskets" else unpack_interactions
        data = unpack(contents, sources[0])
    elif sources or is_frame(data):
        reader = _BasketReader(sources or data, format, pins, options)
        entries = reader.read(Binning(bins, binning), threads)
        if sources and not len(entries.item_codes):
            raise InputError(f"{entries.origin} holds no items")
        return Baskets.assemble(entries, threads=threads)
    check_no_where(options, "saved data or a list")
    if isinstance(data, Baskets):
        return data
    if isinstance(data, Interactions):
        return data.to_baskets()
    return Baskets.from_lists(data, threads=threads)


def stream_baskets(
    path: Any,
    *,
    layout: str | None = None,
    order: Column | Sequence[Column] | None = None,
    item: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    **options: Unpack[TableOptions],
) -> BasketSource:
    """Open a text file that is larger than memory, for `rules.itemsets` and `rules.mine`.

    It is parsed once into a temporary file, which Apriori then goes through level by level. It has
    to hold a basket a line, or be a long table in which each order's rows are together. The
    arguments are those of `read_baskets`.
    """
    check_options(options)
    if (sources := list_sources(path, options)) is None:
        raise InputError("stream_baskets takes files; read_baskets takes tables and lists")
    pins = {"layout": layout, "order": order, "item": item, "ignore": ignore}
    format = detect_format(sources[0])
    return _BasketReader(sources, format, pins, options).spool()


def open_basket_table(data: Any, format: str | None, options: TableOptions) -> Table:
    """Open a table as `read_baskets` does."""
    if is_frame(data):
        return apply_row_options(table_from_frame(data), options)
    if format == "text" and (line_count := basket_lines.read_spmf_preamble(data[0])[0]):
        options = {**options, "skip_rows": line_count}
    table = open_table(data, format if len(data) == 1 else None, options, categorical=True)
    if table.sample:
        basket_lines.check_spmf_type(table)
    return table


class _BasketReader:
    """Reads a data frame or a list of sources, which it can open repeatedly."""

    def __init__(self, data: Any, format: str | None, pins: Pins, options: TableOptions) -> None:
        self._data, self._format, self._pins, self._options = data, format, pins, options
        self._item_names: dict[str, str] = {}
        if format == "text":
            line_count, self._item_names = basket_lines.read_spmf_preamble(data[0])
            self._pins = {**pins, "layout": "lines"} if line_count else pins

    def _open_table(self) -> Table:
        return open_basket_table(self._data, self._format, self._options)

    def read(self, binning: Binning, threads: int | None) -> BasketEntries:
        if self._format in FORMAT_KINDS:
            return self._read_format(self._data[0], self._format, binning)
        table = self._open_table()
        schema = resolve_schema(TableProfile(table), "baskets", self._pins)
        entries = self._read_entries(table, schema, binning, threads)
        if schema.layout == "long" and self._pins["order"] is None and len(table.columns) > 2:
            revised = self._verify_key(schema, entries, len(table.sample_rows()))
            if revised.indices["order"] != schema.indices["order"]:
                schema = revised
                entries = self._read_entries(self._open_table(), schema, binning, threads)
        return replace(entries, schema=schema.to_dict())

    def _read_entries(
        self, table: Table, schema: Schema, binning: Binning, threads: int | None
    ) -> BasketEntries:
        if not _has_ragged_lines(table, schema):
            return read_basket_table(table, schema, binning, threads=threads)
        lines = basket_lines.iter_basket_lines(table, schema, self._item_names)
        lists = read_ahead(lines, threads=threads)
        return build_basket_entries(
            lists, table.origin, table.notes, from_text=True, threads=threads
        )

    def _verify_key(self, schema: Schema, entries: BasketEntries, sample_size: int) -> Schema:
        """Infer the key again, from the rows of orders that are in several runs of the table.

        A number that restarts each year or in each store can be unique within any sample.
        """
        codes = entries.basket_codes
        if len(codes) <= sample_size or len(schema.indices["order"]) > 1:
            return schema
        starts = codes[np.flatnonzero(np.diff(codes, prepend=codes[0] + 1))]
        run_counts = np.bincount(starts)
        # Without any runs, the rows are in no order, and the sample has shown all that they can.
        if len(starts) > 0.9 * len(codes) or np.mean(run_counts > 1) < 0.02:
            return schema
        split_codes = np.flatnonzero(run_counts > 1)[:_MAX_CHECKED_ORDERS]
        split_ids = entries.ids.gather(split_codes).cast(str)
        table, rows = self._open_table(), list[Sequence[object]]()
        for batch in table.batches:
            orders = table.read_id_series(batch, schema.indices["order"][0]).cast(str)
            selected = batch.take(np.flatnonzero(orders.is_in(split_ids.implode()).to_numpy()))
            rows += zip(*(cells.to_list() for cells in selected.columns), strict=True)
        profile = TableProfile(replace(table, load_sample=lambda: list(rows[:20_000])))
        return resolve_compound_key(profile, schema)

    def _read_format(self, source: Source, format: str, binning: Binning) -> BasketEntries:
        from linkmine.io.baskets.formats import read_basket_format

        if FORMAT_KINDS[format] != "baskets":
            raise InputError(f"{source.name} is a {format} file, which holds no baskets")

        def read_table_entries(table: Table, default_layout: str | None) -> BasketEntries:
            table, pins = apply_row_options(table, self._options), self._pins
            if pins["layout"] is None and pins["item"] is None:
                pins = {**pins, "layout": default_layout}
            schema = resolve_schema(TableProfile(table), "baskets", pins)
            return read_basket_table(table, schema, binning, threads=1)

        is_dense = self._pins["item"] is not None or self._options.get("where") is not None
        if format == "orange-basket":
            check_no_where(self._options, "a list of baskets")
        layout = self._pins["layout"] or ("long" if is_dense else None)
        return read_basket_format(
            source, format, read_table_entries, layout=layout, ignore=self._pins["ignore"]
        )

    def spool(self) -> SpooledBaskets:
        """Parse the text into a temporary file."""
        if self._format == "text":
            table = self._open_table()
            schema = resolve_schema(TableProfile(table), "baskets", self._pins)
            if schema.layout == "long":
                tables = chain([table], iter(self._open_table, None))  # the first keeps the notes
                lists = group_by_order(lambda: _iter_purchases(next(tables), schema), table.origin)
                return SpooledBaskets(lists, table.origin, "long", table.notes)
            if _has_ragged_lines(table, schema):
                lines = basket_lines.iter_basket_lines(table, schema, self._item_names)
                return SpooledBaskets(lines, table.origin, "lines", table.notes)
        raise InputError(
            f"{self._data[0].name} cannot be streamed: "
            "streaming requires a text file with one basket or one item per line"
        )


def _has_ragged_lines(table: Table, schema: Schema) -> bool:
    is_split = bool(schema.settings.get("list_separator"))
    return schema.layout == "lines" and bool(table.read_lists) and not is_split


def _iter_purchases(table: Table, schema: Schema) -> Iterator[tuple[Cells, Cells, Int64Array]]:
    """Yield order lines without returns, and without the lines of the batch that they cancel."""
    for orders, items, lengths, quantities in iter_order_lines(table, schema):
        if quantities is not None and (quantities <= 0).any():
            rows = np.repeat(np.arange(len(lengths)), lengths)
            order_codes = encode_ids(as_series(orders))[1][0]
            item_codes = encode_ids(as_series(items))[1][0]
            kept = np.flatnonzero(find_purchases(order_codes[rows], item_codes, quantities[rows]))
            orders, items, lengths = orders[rows[kept]], items[kept], np.ones(len(kept), np.int64)
        if len(lengths):
            yield orders, items, lengths
