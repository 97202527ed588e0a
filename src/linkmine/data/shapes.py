"""Checks on collections that plain iteration would misread without an error."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_NESTED_TYPES = (list, set, frozenset, dict, np.ndarray)


def is_pandas_series(value: Any) -> bool:
    """Test whether ``value`` is a pandas Series, without importing pandas."""
    return hasattr(value, "iloc") and value.ndim == 1


def is_boolean_mask(values: list[Any]) -> bool:
    """Test whether ``values`` has several elements, all of them booleans."""
    return len(values) > 1 and all(isinstance(value, bool | np.bool_) for value in values)


def check_ordered(values: object, name: str) -> None:
    """Reject a set, which has no order, and a mapping, whose values would be dropped."""
    if isinstance(values, set | frozenset | Mapping):
        raise InputError(f"{name} must be in order, not a {type(values).__name__}")


def check_one_dimension(values: object, name: str) -> None:
    """Reject a table or a matrix, whose iteration yields columns or rows."""
    if len(shape := getattr(values, "shape", ())) > 1:
        raise InputError(f"{name} must have one dimension, not the shape {shape}: pass one column")


def check_scalars(values: list[Any], name: str, *, allow_tuples: bool = True) -> None:
    """Reject nested collections, which would become text. A tuple can be a compound id."""
    rejected = _NESTED_TYPES if allow_tuples else (*_NESTED_TYPES, tuple)
    if any(issubclass(value_type, rejected) for value_type in set(map(type, values))):
        nested = next(value for value in values if isinstance(value, rejected))
        raise InputError(f"{name} must be single values, not {format_value(nested)}")


def check_unkeyed(values: Any, name: str) -> None:
    """Reject a numeric pandas Series with a text or named index, as from ``value_counts``."""
    if is_pandas_series(values) and values.dtype.kind in "iuf":
        index = values.index
        if index.dtype.kind != "M" and (index.name or index.inferred_type == "string"):
            raise InputError(
                f"{name} could be the values or the index of this pandas Series: "
                "pass its .to_list() or its .index"
            )


def list_members(collection: Iterable[Any]) -> list[Any]:
    """List the elements of ``collection``, or a mapping's keys whose value is not 0 or False."""
    if not isinstance(collection, Mapping):
        return list(collection)
    return [
        key for key, value in collection.items() if not isinstance(value, Real | np.bool_) or value
    ]
