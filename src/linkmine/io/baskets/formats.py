"""The readers of the basket formats that are not plain tables."""

from collections.abc import Callable, Sequence

import polars as pl

from linkmine.data.entries import BasketEntries
from linkmine.data.notes import LossNote
from linkmine.io.baskets.arff import parse_arff
from linkmine.io.baskets.boolean_attributes import choose_layout
from linkmine.io.baskets.orange import parse_orange_table, read_orange_baskets
from linkmine.io.format_text import deduplicate_names
from linkmine.io.source import Source
from linkmine.io.table.table import Column, Table, table_from_frame
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_values

_ARFF_NOTE = "Read as ARFF."
_ORANGE_NOTE = "Read as an Orange table."


def read_basket_format(
    source: Source,
    format: str,
    read_table_entries: Callable[[Table, str | None], BasketEntries],
    *,
    layout: str | None = None,
    ignore: Column | Sequence[Column] | None = None,
) -> BasketEntries:
    """Read ``arff``, ``orange-tab`` or ``orange-basket``.

    ``read_table_entries`` receives a table and its default layout. Sparse ARFF bypasses it, and
    applies ``ignore`` itself, unless ``layout`` is given. An Orange basket file is not a table.
    """
    if format == "orange-basket":
        return read_orange_baskets(source)
    if format == "orange-tab":
        frame, excluded = parse_orange_table(source)
        notes = [_ORANGE_NOTE]
        if 0 < len(excluded) < frame.width:
            frame = pl.DataFrame({c.name: c for c in frame if c.name not in excluded})
            notes.append(
                LossNote(
                    f"Left out the meta, ignored and weight columns: {format_values(excluded)}."
                )
            )
        return read_table_entries(_build_table(frame, source, notes), choose_layout(frame))
    if format != "arff":
        raise InputError(f"{source.name} is in the format {format!r}, which does not hold baskets")
    data = parse_arff(source)
    notes = []
    if data.instance_weights is not None:
        notes.append("The instance weights are not used: each row counts once.")
    if data.is_sparse and layout is None:
        entries = data.build_entries(ignore)
        entries.notes.extend(notes)
        return entries
    frame = data.build_frame()
    table = _build_table(frame, source, [_ARFF_NOTE, *notes])
    return read_table_entries(table, choose_layout(frame))


def read_arff_table(source: Source) -> Table:
    """Read every attribute as a column, and any instance weights as ``instance_weight``."""
    data = parse_arff(source)
    frame = data.build_frame()
    if data.instance_weights is not None:
        (name,) = deduplicate_names(["instance_weight"], frame.columns)
        frame = frame.hstack([pl.Series(name, data.instance_weights)])
    return _build_table(frame, source, [_ARFF_NOTE])


def read_orange_table(source: Source) -> Table:
    """Read every column, whatever its flags."""
    return _build_table(parse_orange_table(source)[0], source, [_ORANGE_NOTE])


def _build_table(frame: pl.DataFrame, source: Source, notes: list[str]) -> Table:
    table = table_from_frame(frame, source.name)
    table.has_header = True  # declared names count even if they are all numbers
    table.notes += notes
    return table
