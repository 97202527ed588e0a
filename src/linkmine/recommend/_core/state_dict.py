"""Converting a fitted state to and from the arrays and JSON values of a saved file.

A state is a dataclass that declares its keys with `saved_as`. An array's annotation names its
dimensions, and dimensions with one name must agree. Kernels check no bounds, so this validation
is what makes an untrusted file safe to load.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import check_distinct
from linkmine.io.lmk.container import pack_ids, unpack_ids
from linkmine.runtime.arrays import BoolArray, Float32Array, Float64Array, IndexArray, OffsetArray
from linkmine.runtime.simd import SIMD_WIDTH
from linkmine.sparse.csr import CSRMatrix

_DTYPES: dict[object, type] = {
    Float64Array: np.float64,
    Float32Array: np.float32,
    BoolArray: np.bool_,
    IndexArray: np.uint32,
    OffsetArray: np.int64,
}


class _Layout(NamedTuple):
    """How a dataclass is saved: its type tag, and the key of each field in field order."""

    tag: str
    keys: tuple[str, ...]


_LAYOUTS: dict[type, _Layout] = {
    CSRMatrix: _Layout("csr", ("indptr", "indices", "weights", "column_count"))
}


def saved_as[State: type](tag: str, *keys: str) -> Callable[[State], State]:
    """Declare a dataclass's type tag, and the key of each field that it adds to its saved base.

    These strings are the file format: changing one needs a migration in `io.lmk.migrations`.
    """

    def register_layout(state_type: State) -> State:
        bases = (_LAYOUTS[base].keys for base in state_type.__mro__ if base in _LAYOUTS)
        layout = _Layout(tag, next(bases, ()) + keys)
        assert len(layout.keys) == len(fields(state_type)), f"{tag} needs one key for each field"
        _LAYOUTS[state_type] = layout
        return state_type

    return register_layout


def flatten_state(state: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield each array, number or None under its dotted path, and each type tag under ``path:``."""
    if not is_dataclass(state):
        yield path, pack_ids(state) if isinstance(state, pl.Series) else state
        return
    tag, keys = _LAYOUTS[type(state)]
    yield f"{path}:", tag
    for key, field in zip(keys, fields(state), strict=True):
        yield from flatten_state(getattr(state, field.name), f"{path}.{key}")


def is_finite(state: Any) -> bool:
    """Return whether a state is free of NaN and infinity."""
    arrays = (np.asarray(value) for _, value in flatten_state(state, ""))
    # NaN propagates to min and max, which allocate no mask.
    return all(
        isfinite(array.min(initial=0)) and isfinite(array.max(initial=0))
        for array in arrays
        if array.dtype.kind == "f"
    )


def restore_state(hint: Any, path: str, values: Mapping[str, Any], sizes: dict[str, int]) -> Any:
    """Invert `flatten_state`. Raise ``ValueError`` or ``LookupError`` unless ``hint`` matches.

    ``sizes`` holds the size of each named dimension, and is filled on its first occurrence.
    """
    if isinstance(hint, UnionType):
        options = get_args(hint)
        if NoneType in options and values.get(path, "absent") is None:
            return None
        tagged = {_LAYOUTS[option].tag: option for option in options if option is not NoneType}
        hint = tagged[values[f"{path}:"]]
    if local_dimensions := getattr(hint, "local_dimensions", None):  # which siblings need not share
        sizes = {name: size for name, size in sizes.items() if name not in local_dimensions}
    if get_origin(hint) is Annotated:
        hint, *dimensions = get_args(hint)
        value, shape = _restore_array(hint, path, values)
        for name, size in zip(dimensions, shape, strict=True):
            is_empty = not size and name in ("users", "items", "width", "events", "offsets")
            is_unpadded = name == "width" and size % SIMD_WIDTH
            if sizes.setdefault(name, size) != size or is_empty or is_unpadded:
                raise ValueError(f"{path} has the wrong shape")
        return value
    if not is_dataclass(hint):
        return hint(values[path])
    arguments = {
        field.name: restore_state(field.type, f"{path}.{key}", values, sizes)
        for key, field in zip(_LAYOUTS[hint].keys, fields(hint), strict=True)  # type: ignore[index]
    }
    state = hint(**arguments)  # type: ignore[operator]
    if hasattr(state, "check"):
        state.check()
    return state


def _restore_array(hint: Any, path: str, values: Mapping[str, Any]) -> tuple[Any, tuple[int, ...]]:
    """Return the ids, sparse matrix or dense array at ``path``, and its shape."""
    if hint is pl.Series:
        ids = check_distinct(unpack_ids(values[path]), path)
        return ids.alias(path.rpartition(".")[2].removesuffix("s")), (len(ids),)
    if hint is CSRMatrix:
        indptr, indices, weights, column_count = (
            values[f"{path}.{k}"] for k in _LAYOUTS[hint].keys
        )
        shape = (len(indptr) - 1, int(column_count))
        return CSRMatrix.from_untrusted(indptr, indices, weights, shape, signed=True), shape
    array = values[path]
    # Kernels count a mask by summing its bytes.
    if array.dtype != _DTYPES[hint] or (
        hint == BoolArray and array.view(np.uint8).max(initial=0) > 1
    ):
        raise ValueError(f"{path} has the wrong type")
    return array, array.shape
