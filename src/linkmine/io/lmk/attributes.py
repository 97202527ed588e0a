"""Attribute tables as flat arrays in a saved file.

Parquet and Arrow IPC readers trust lengths and offsets in their input, and can abort the process
on a forged file. Here every length is checked against an array that the file really holds.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.attribute_table import AttributeTable, convert_to_text
from linkmine.io.lmk.container import DESERIALIZATION_ERRORS, pack_ids, unpack_ids
from linkmine.io.lmk.migrations import SavedArrays
from linkmine.io.source import Source

type Arrays = dict[str, NDArray[Any]]
type Descriptor = dict[str, Any]

_MAX_DEPTH = 32  # Polars recurses on the native stack
_MAX_PRECISION = 38
_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
_TEMPORAL = (pl.Date, pl.Time, pl.Datetime, pl.Duration)
_TEXTUAL = (pl.String, pl.Categorical, pl.Enum, pl.Decimal, pl.UInt64, pl.Int128, pl.UInt128)
_STORAGE_TYPES: dict[Any, Any] = {
    pl.Boolean: pl.UInt8,
    **dict.fromkeys((pl.Float16, pl.Float32, pl.Float64), pl.Float64),
    **dict.fromkeys((*_INTEGERS, *_TEMPORAL), pl.Int64),
    **dict.fromkeys((*_TEXTUAL, pl.Binary), pl.String),
}
_TYPES_BY_NAME = {dtype.__name__: dtype for dtype in _STORAGE_TYPES}
# The days that Python's date and timedelta hold. Polars panics on converting any others.
_DATE_RANGE, _DURATION_RANGE = (-719_162, 2_932_897), (-999_999_999, 1_000_000_000)
_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def pack_attributes(table: AttributeTable | None, prefix: str, arrays: Arrays) -> list[Descriptor]:
    """Add the columns to ``arrays`` under ``prefix``, and return their descriptors."""
    columns = table.frame.get_columns() if table else []
    return [
        _pack_column(column, f"{prefix}.{index}", arrays, 0) for index, column in enumerate(columns)
    ]


def unpack_attributes(
    descriptors: list[Descriptor], prefix: str, arrays: SavedArrays, row_count: int, source: Source
) -> AttributeTable | None:
    """Undo `pack_attributes`. The arrays are checked and decoded when the table is first used."""
    names = [descriptor["name"] for descriptor in descriptors]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError("its attribute names are not distinct strings")

    def load_frame() -> pl.DataFrame:
        failures = (*DESERIALIZATION_ERRORS, pl.exceptions.PolarsError)
        with source.translate_errors("linkmine", *failures):
            return _unpack_columns(descriptors, prefix, arrays, row_count, 0)

    return AttributeTable(names, load_frame) if names else None


def _pack_column(column: pl.Series, key: str, arrays: Arrays, depth: int) -> Descriptor:
    name, column = column.name, column.alias("value")
    is_nested = column.dtype in (pl.List, pl.Array, pl.Struct) and depth < _MAX_DEPTH
    if not (is_nested or column.dtype == pl.Null or column.dtype.base_type() in _STORAGE_TYPES):
        column = convert_to_text(column.name, column.to_list())
    elif _is_out_of_range(column):
        column = column.dt.to_string("iso")
    arrays[f"{key}.valid"] = column.is_not_null().to_numpy()
    values, dtype = column.drop_nulls(), column.dtype
    descriptor: Descriptor = {"name": name, "type": dtype.base_type().__name__}
    if dtype == pl.Null:
        return descriptor
    if isinstance(dtype, pl.Struct):
        fields = [
            _pack_column(field, f"{key}.{index}", arrays, depth + 1)
            for index, field in enumerate(values.struct.unnest())
        ]
        return descriptor | {"fields": fields}
    if isinstance(dtype, pl.List | pl.Array):
        values = values.cast(pl.List(dtype.inner))
        lengths = values.list.len()
        arrays[f"{key}.lengths"] = lengths.cast(pl.Int64).to_numpy()
        elements = values.explode(empty_as_null=False)
        fields = [_pack_column(elements, f"{key}.0", arrays, depth + 1)]
        return descriptor | {"type": "List", "fields": fields}
    values = values.bin.encode("hex") if dtype == pl.Binary else values
    values = values.cast(_STORAGE_TYPES[dtype.base_type()])
    arrays[f"{key}.values"] = pack_ids(values) if values.dtype == pl.String else values.to_numpy()
    return descriptor | {"arguments": _list_type_arguments(dtype)}


def _list_type_arguments(dtype: pl.DataType) -> list[Any]:
    match dtype:
        case pl.Datetime():
            return [dtype.time_unit, dtype.time_zone]
        case pl.Duration():
            return [dtype.time_unit]
        case pl.Decimal():
            return [dtype.precision, dtype.scale]
        case pl.Enum():
            return [dtype.categories.to_list()]
    return []


def _unpack_columns(
    descriptors: list[Descriptor], prefix: str, arrays: SavedArrays, row_count: int, depth: int
) -> pl.DataFrame:
    if depth > _MAX_DEPTH:
        raise ValueError("an attribute is nested too deeply")
    columns = []
    for index, descriptor in enumerate(descriptors):
        key = f"{prefix}.{index}"
        is_valid = get_array(arrays, f"{key}.valid", np.bool_, row_count).view(np.uint8) != 0
        values = _unpack_values(descriptor, key, arrays, int(is_valid.sum()), depth)
        if not is_valid.all():
            values = values.gather(pl.Series(is_valid.cumsum() - 1).set(pl.Series(~is_valid), None))
        columns.append(values.alias(descriptor["name"]))
    return pl.DataFrame(columns)


def _unpack_values(
    descriptor: Descriptor, key: str, arrays: SavedArrays, length: int, depth: int
) -> pl.Series:
    """Decode the ``length`` non-null values of a column."""
    type_name = descriptor["type"]
    if type_name == "Null":
        return pl.repeat(None, length, eager=True)
    if type_name == "Struct":
        fields = _unpack_columns(descriptor["fields"], key, arrays, length, depth + 1)
        return fields.to_struct() if fields.width else pl.Series([{}] * length, dtype=pl.Struct([]))
    if type_name == "List":
        lengths = get_array(arrays, f"{key}.lengths", np.int64, length)
        element_count = len(arrays[f"{key}.0.valid"])
        if ((lengths < 0) | (lengths > element_count)).any() or lengths.sum() != element_count:
            raise ValueError("the lengths of a list attribute do not match its elements")
        (elements,) = _unpack_columns(descriptor["fields"], key, arrays, element_count, depth + 1)
        return _split_into_lists(elements.alias("value"), lengths)
    base_type = _TYPES_BY_NAME[type_name]
    dtype, storage_type = _build_type(base_type, descriptor["arguments"]), _STORAGE_TYPES[base_type]
    packed = arrays[f"{key}.values"]
    values = unpack_ids(packed) if storage_type == pl.String else pl.Series(packed)
    if values.dtype != storage_type or len(values) != length:
        raise ValueError(f"the array {key}.values has the wrong type or length")
    values = values.str.decode("hex") if dtype == pl.Binary else values.cast(dtype)
    if _is_out_of_range(values):
        raise ValueError("a date or time attribute is out of range")
    return values


def _build_type(base_type: Any, arguments: Any) -> pl.DataType:
    """Undo `_list_type_arguments`. Polars does not check what its type constructors are given."""
    dtype: pl.DataType
    match base_type, arguments:
        case (pl.Datetime, [str(), str() | None]) | (pl.Duration, [str()]) | (_, []):
            dtype = base_type(*arguments)
        case pl.Decimal, [int(precision), int(scale)] if 0 <= scale <= precision <= _MAX_PRECISION:
            dtype = pl.Decimal(precision, scale)
        case pl.Enum, [list(categories)] if all(isinstance(name, str) for name in categories):
            dtype = pl.Enum(categories)
        case _:
            raise ValueError("an attribute's type has invalid arguments")
    return dtype


def _split_into_lists(elements: pl.Series, lengths: NDArray[np.int64]) -> pl.Series:
    rows = pl.Series("row", np.arange(len(lengths)).repeat(lengths))
    nonempty = pl.DataFrame([rows, elements]).group_by("row", maintain_order=True).agg("value")
    lists = pl.concat([elements.clear().implode(), nonempty["value"]])  # index 0 is the empty list
    return lists.gather(np.where(lengths > 0, (lengths > 0).cumsum(), 0))


def _is_out_of_range(column: pl.Series) -> bool:
    """Return whether a temporal column has a value that Python cannot represent."""
    dtype = column.dtype
    if not dtype.is_temporal() or not len(ticks := column.to_physical().drop_nulls().to_numpy()):
        return False
    start, stop = (
        (0, 1) if dtype == pl.Time else _DURATION_RANGE if dtype == pl.Duration else _DATE_RANGE
    )
    ticks_per_day = 1 if dtype == pl.Date else _TICKS_PER_DAY[getattr(dtype, "time_unit", "ns")]
    return int(ticks.min()) < start * ticks_per_day or int(ticks.max()) >= stop * ticks_per_day


def get_array(arrays: SavedArrays, name: str, dtype: type, length: int) -> NDArray[Any]:
    """Return a saved vector, raising ``ValueError`` unless it has this type and length."""
    if (array := arrays[name]).dtype != dtype or array.shape != (length,):
        raise ValueError(f"the array {name} has the wrong type or length")
    return array
