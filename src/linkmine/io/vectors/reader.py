"""Dispatch to the reader of each vector format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from linkmine.data.columns import Column, is_frame
from linkmine.data.ids.mapping import as_ids
from linkmine.data.vectors import Vectors
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.locations import list_sources
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import resolve_schema
from linkmine.io.table.loader import apply_row_options, open_table
from linkmine.io.table.options import TableOptions, check_no_where, check_options
from linkmine.io.table.table import Table, table_from_frame
from linkmine.io.vectors.arrays import read_arrays
from linkmine.io.vectors.vector_table import (
    VectorOptions,
    read_vector_table,
    starts_with_numbered_columns,
)
from linkmine.runtime.errors import InputError


def read_vectors(
    data: Any,
    *,
    id: Column | bool | None = None,
    labels: Column | bool | None = None,
    ignore: Column | Sequence[Column] | None = None,
    array: str | None = None,
    format: str | None = None,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Vectors:
    """Read one feature vector per item. ``vectors.info["notes"]`` describes what was detected.

    Parameters
    ----------
    data
        A ``.npy``, ``.npz``, ``.mtx``, word2vec or LIBSVM file; a table or its location; a
        directory of images; an array, a sparse matrix, or a list of rows.
    id, labels
        The column, or the array in an ``.npz``, of ids and of classes. By default, those so named.
        ``id=False`` numbers the rows, and ``labels=False`` takes no column for classes.
        With an array or a list, the ids and the classes themselves.
    ignore
        Columns of numbers to leave out.
    array
        The array of vectors in an ``.npz``.
    format, **options
        As for `linkmine.read_graph`.
    """
    check_options(options)
    vector_options = VectorOptions(id, labels, ignore)
    if isinstance(data, Vectors):
        return data
    if is_image_directory(data):
        from linkmine.io.vectors.images import read_images

        vector_options.check_unset(str(data))
        check_no_where(options, "a directory of images")
        return read_images(Path(data).expanduser(), threads=threads)
    sources = list_sources(data, options)
    if sources is None and not is_frame(data):
        check_no_where(options, "an array")
        labels = None if labels is False else labels
        id_column, label_column = (
            value if isinstance(value, str | int) else None for value in (id, labels)
        )
        VectorOptions(id_column, label_column, ignore).check_unset("an array")
        return Vectors.from_array(data, id, labels)
    if sources and len(sources) == 1:
        format = format or detect_format(sources[0])
    if sources and format is not None and format in FORMAT_KINDS:
        check_no_where(options, f"a {format} file")
        if format == "numpy":
            return read_arrays(sources[0], array, vector_options)
        if format != "mtx" and FORMAT_KINDS[format] != "vectors":
            raise InputError(f"{sources[0].name} is a {format} file, which holds no vectors")
        from linkmine.io.vectors.formats import read_vector_format

        vector_options.check_unset(sources[0].name)
        return read_vector_format(sources[0], format)
    if hasattr(data, "iloc"):
        return _read_pandas(data, vector_options, options)
    table = open_vector_table(sources or data, format, options, vector_options)
    schema = resolve_schema(TableProfile(table), "vectors", vars(vector_options))
    return read_vector_table(table, schema)


def is_image_directory(data: Any) -> bool:
    """Return whether ``data`` is a local directory that holds an image."""
    if not isinstance(data, str | os.PathLike) or not Path(data).expanduser().is_dir():
        return False
    from linkmine.io.vectors.images import has_images

    return has_images(Path(data).expanduser())


def open_vector_table(
    data: Any,
    format: str | None,
    options: TableOptions,
    vector_options: VectorOptions | None = None,
) -> Table:
    """Open a table as `read_vectors` does."""
    names = (vector_options or VectorOptions()).list_header_names()
    return open_table(data, format, options, names, is_header=starts_with_numbered_columns)


def _read_pandas(frame: Any, vector_options: VectorOptions, options: TableOptions) -> Vectors:
    """Take the ids from the index, unless a column has them or the index repeats."""
    uses_index = vector_options.id is not None and vector_options.id == frame.index.name
    pins = vars(replace(vector_options, id=False) if uses_index else vector_options)
    table = apply_row_options(table_from_frame(frame), options)
    schema = resolve_schema(TableProfile(table), "vectors", pins)
    if schema.indices["id"] or not (uses_index or frame.index.is_unique):
        return read_vector_table(table, schema)
    batches = list(table.batches)
    vectors = read_vector_table(replace(table, batches=iter(batches)), schema)
    kept_rows = np.concatenate([batch.row_numbers for batch in batches]) - 1
    return replace(vectors, ids=as_ids(frame.index, "row").gather(kept_rows).alias("node"))
