"""Readers of node class labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import as_ids, find_codes, find_indices, ids_from_objects
from linkmine.data.labels import (
    LABEL_NAMES,
    EncodedLabels,
    as_labels,
    parse_labels,
    parse_partial_labels,
)
from linkmine.io.locations import is_location, list_sources
from linkmine.io.schema.names import mentions
from linkmine.io.schema.vector_readings import ID_NAMES, names_ids
from linkmine.io.source import Source
from linkmine.io.table.loader import open_table
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Table, is_frame
from linkmine.io.vectors.arrays import is_numpy_file, load_arrays
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values

_LABEL_COLUMN_NAMES = (*LABEL_NAMES, "cluster", "community", "group")


def read_labels(
    data: Any, ids: pl.Series, notes: list[str], options: TableOptions
) -> EncodedLabels:
    """Read node labels from a mapping, a table, a file, or a sequence with one value per node."""
    # A list of strings holds labels, not paths.
    if is_location(data) and (sources := list_sources(data, options)):
        if len(sources) > 1 or not is_numpy_file(sources[0]):
            return _read_label_table(_open_label_table(sources, ids, options), ids, notes)
        data = _select_label_array(load_arrays(sources[0]), sources[0])
    if is_frame(data):
        return _read_label_table(_open_label_table(data, ids, options), ids, notes)
    if hasattr(data, "notna"):  # a pandas series, whose index holds ids or counts the nodes
        data = data.astype(object).where(data.notna(), None)
        if _is_indexed_by_id(index := as_ids(data.index, "node"), ids):
            return _scatter_labels(ids, index, as_labels(data), notes)
    if isinstance(data, Mapping):
        return _scatter_labels(ids, as_ids(data.keys(), "node"), as_labels(data.values()), notes)
    return EncodedLabels.from_labels(parse_partial_labels(data, len(ids), notes))


def _is_indexed_by_id(index: pl.Series, ids: pl.Series) -> bool:
    """Return whether a series must be aligned with ``ids`` by its index, and not by position."""
    if len(index) != len(ids):
        return True
    indices = find_indices(ids, index)
    if indices.has_nulls() or indices.n_unique() < len(ids) or indices.is_sorted():
        return False
    if ids.dtype == pl.Int64 and (ids.to_numpy() == np.arange(len(ids))).all():
        raise InputError(
            "the labels' index is a shuffle of the row numbers. Pass their .to_list() to align by "
            "position, or their .to_dict() to align by the index"
        )
    return True


def _select_label_array(arrays: Any, source: Source) -> Any:
    if isinstance(arrays, np.ndarray):
        return arrays
    named = [name for name in arrays if name.lower() in LABEL_NAMES] or list(arrays)
    if len(named) != 1:
        raise InputError(f"{source.name} has {format_values(arrays)}, and none is named for labels")
    return arrays[named[0]]


def _open_label_table(data: Any, ids: pl.Series, options: TableOptions) -> Table:
    """Open a label table. Its first row is a header if it has no known id and unique cells."""
    table = open_table(data, None, options, (*_LABEL_COLUMN_NAMES, *ID_NAMES))
    if table.is_text and not table.has_header and len(table.columns) > 1:
        first, *rest = table.sample
        is_new = all(set(first).isdisjoint(row) for row in rest)
        is_header = is_new and not _count_known_ids(ids, list(first))
        has_index = first[0] == "" and bool(table.sample_column(0))  # which pandas leaves unnamed
        if has_index or (is_header and len(rest) > len({row[-1] for row in rest})):
            return open_table(data, None, {**options, "header": True})
    return table


def _count_known_ids(ids: pl.Series, cells: list[object]) -> int:
    return find_indices(ids, ids_from_objects(cells).unique()).count()


def _read_label_table(table: Table, ids: pl.Series, notes: list[str]) -> EncodedLabels:
    columns = table.list_present_columns()
    names = {table.columns[c].strip().lower(): c for c in columns}
    exact_matches = (names[name] for name in _LABEL_COLUMN_NAMES if name in names)
    partial_matches = [c for c in columns if mentions(table.columns[c], _LABEL_COLUMN_NAMES)]
    label_column = next(exact_matches, partial_matches[0] if len(partial_matches) == 1 else None)
    others = [c for c in columns if c != label_column]
    if len(columns) == 1:
        cells = pl.concat(batch.get_series(columns[0]) for batch in table.batches)
        labels = parse_partial_labels(parse_labels(cells, notes), len(ids), notes)
        return EncodedLabels.from_labels(labels)
    named = [c for c in others if table.columns[c]]  # excludes the unnamed index of pandas
    candidates = named if len(named) > (label_column is None) else others
    known_counts = {c: _count_known_ids(ids, table.sample_column(c)) for c in candidates}
    is_named = {c: names_ids(table.columns[c]) and known_counts[c] > 0 for c in candidates}
    id_column = max(candidates, key=lambda c: (is_named[c], known_counts[c]))
    if label_column is None:
        if len(rest := [c for c in candidates if c != id_column]) != 1:
            raise InputError(f"{table.origin} needs a column of ids and one named label")
        label_column = rest[0]
    pairs = [
        (table.read_id_series(batch, id_column), batch.get_series(label_column))
        for batch in table.batches
    ]
    if not pairs:
        raise InputError(f"{table.origin} holds no labels")
    nodes, classes = (pl.concat(parts) for parts in zip(*pairs, strict=True))
    notes.append(
        f"{table.origin}: found ids in {table.format_column(id_column)}, "
        f"labels in {table.format_column(label_column)}"
        + table.describe_unused([id_column, label_column])
    )
    return _scatter_labels(ids, nodes, parse_labels(classes, notes, table.null_markers), notes)


def _scatter_labels(
    ids: pl.Series, nodes: pl.Series, labels: pl.Series, notes: list[str]
) -> EncodedLabels:
    """Encode ``labels`` and align them with ``ids``. Unlabelled nodes have code -1."""
    if len(labels) == len(ids):
        labels = parse_partial_labels(labels, len(ids), notes)
    classes, label_codes = EncodedLabels.from_labels(labels)
    indices = find_codes(ids, nodes, "node")[label_codes >= 0]
    label_codes = label_codes[label_codes >= 0]
    codes = np.full(len(ids), -1)
    codes[indices] = label_codes
    if len(conflicts := indices[codes[indices] != label_codes]):
        conflicting_labels = classes.gather(np.unique(label_codes[indices == conflicts[0]]))
        raise InputError(
            f"{format_value(ids[int(conflicts[0])])} has more than one label: "
            f"{format_values(conflicting_labels)}"
        )
    return EncodedLabels(classes, codes)
