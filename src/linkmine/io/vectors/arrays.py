"""Vectors from NumPy's files and from Matrix Market. Pickled objects are never opened."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np

from linkmine.data.labels import LABEL_NAMES
from linkmine.data.notes import LossNote
from linkmine.data.vectors import Vectors
from linkmine.io.expansion import check_archive
from linkmine.io.formats import SIGNATURES
from linkmine.io.source import Source
from linkmine.io.vectors.vector_table import VectorOptions
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, format_values

_LOAD_ERRORS = (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
_VECTOR_NAMES = ("x", "vectors", "embeddings", "features", "data", "images")


def is_numpy_file(source: Source) -> bool:
    """Return whether the source starts with the signature of a NumPy file."""
    return SIGNATURES["numpy"].match(source.head) is not None


def load_arrays(source: Source) -> Any:
    """Return a file's array, or its arrays by name."""
    content = source.get_content()
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    with source.translate_errors("NumPy", *_LOAD_ERRORS):
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            check_archive(source.name, loaded.zip, "Save it without compression")
            return dict(loaded)


def read_arrays(source: Source, array: str | None, options: VectorOptions) -> Vectors:
    """Read an array, a sparse matrix that SciPy saved, or an archive with any ids and labels."""
    arrays = load_arrays(source)
    options.check_unset(source.name, *(() if isinstance(arrays, np.ndarray) else ("id", "labels")))
    if isinstance(arrays, np.ndarray):
        return Vectors.from_array(arrays, origin=source.name)
    if {"format", "shape", "data"} <= arrays.keys():
        return Vectors.from_array(_load_sparse(source), origin=source.name)

    def find_array(requested: object, default_names: tuple[str, ...], role: str) -> str | None:
        if requested is False:
            return None
        if requested is not None and requested not in arrays:
            raise InputError(
                f"{source.name} has no array {format_value(requested)}. "
                f"Set {format_option(role)} to one of {format_values(arrays)}"
            )
        by_name = (name for default in default_names for name in arrays if name.lower() == default)
        return next(by_name, None) if requested is None else str(requested)

    matrices = [name for name, candidate in arrays.items() if candidate.ndim > 1]
    only_matrix = matrices[0] if len(matrices) == 1 else None
    values = find_array(array, _VECTOR_NAMES, "array") or only_matrix
    if values is None:
        raise InputError(
            f"{source.name} has {format_values(arrays)}. Name one with {format_option('array')}"
        )
    ids = find_array(options.id, ("ids", "id"), "id")
    labels = find_array(options.labels, LABEL_NAMES, "labels")
    roles = {"vectors": values, "ids": ids, "labels": labels}
    found = ", ".join(f"{role} in {format_value(name)}" for role, name in roles.items() if name)
    unused = format_values(name for name in arrays if name not in roles.values())
    note = LossNote(f"Found {found}; not used: {unused}.") if unused else f"Found {found}."
    names, classes = (
        None if name is None else _flatten_and_decode(arrays[name]) for name in (ids, labels)
    )
    return Vectors.from_array(arrays[values], names, classes, origin=source.name, notes=[note])


def _flatten_and_decode(array: Any) -> Any:
    array = array.ravel()
    return np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array


def _load_sparse(source: Source) -> Any:
    from scipy.sparse import load_npz

    with source.translate_errors("sparse matrix", *_LOAD_ERRORS):
        matrix: Any = load_npz(source.get_local_path())
        if hasattr(matrix, "check_format"):  # loading trusts the indices
            matrix.check_format()
    return matrix
