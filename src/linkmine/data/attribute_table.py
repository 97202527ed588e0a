"""Attribute columns that are parsed only when they are first used."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

_CONVERSION_ERRORS = (
    AttributeError,
    TypeError,
    ValueError,
    OverflowError,
    RuntimeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class AttributeTable:
    """A table whose column names are known before ``load`` is called to build it."""

    def __init__(self, names: Sequence[str], load: Callable[[], pl.DataFrame]) -> None:
        self.names = list(names)
        self._load: Callable[[], pl.DataFrame] = load

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """Wrap a table that is already built."""
        return cls(frame.columns, frame.clone)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The columns, built on first use."""
        frame = self._load()
        self._load = frame.clone  # releases the unparsed input
        return frame

    def take_rows(self, indices: NDArray[Any]) -> AttributeTable:
        """Return the rows at ``indices``, without building the table."""
        return AttributeTable(self.names, lambda: self.frame[indices])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_frame, (self.frame,)


def build_column(name: str, values: list[Any]) -> pl.Series:
    """Convert Python values to a column. If no Polars type holds them all, they become text."""
    values = [_convert_to_builtin(value) for value in values]
    # Polars infers a type from the first values, so integers may precede a float.
    for dtype in (None, pl.Float64, pl.List(pl.Float64)):
        with suppress(*_CONVERSION_ERRORS):
            column = pl.Series(name, values, dtype)
            if column.dtype != pl.Object and _are_equal(column.to_list(), values):
                return column
    return convert_to_text(name, values)


def convert_to_text(name: str, values: list[Any]) -> pl.Series:
    """Return a column of each value's ``str``, with None as null."""
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return list(map(_convert_to_builtin, value)) if isinstance(value, tuple | list) else value


def _are_equal(converted: list[Any], values: list[Any]) -> bool:
    """Compare element by element, with NaN equal to NaN."""
    return all(a == b or (a != a and b != b) for a, b in zip(converted, values, strict=True))


def make_unique_name(name: str, used_names: Collection[str]) -> str:
    """Append ``_attribute`` to ``name`` until it is not one of ``used_names``."""
    while name in used_names:
        name += "_attribute"
    return name


def concat_columns(
    leading: Sequence[pl.Series], attributes: Iterable[pl.Series], reserved: Collection[str] = ()
) -> pl.DataFrame:
    """Build a table, renaming each attribute whose name is in ``leading`` or ``reserved``."""
    columns, attributes = list(leading), list(attributes)
    reserved = {*reserved, *(column.name for column in leading)}
    used_names = reserved | {column.name for column in attributes}
    for column in attributes:
        name = make_unique_name(column.name, used_names) if column.name in reserved else column.name
        used_names.add(name)
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def append_column(table: AttributeTable | None, name: str, values: NDArray[Any]) -> AttributeTable:
    """Add a column under an unused name, without building ``table``."""
    name = make_unique_name(name, table.names if table else ())
    return update_columns(table, AttributeTable([name], lambda: pl.DataFrame({name: values})))


def update_columns(table: AttributeTable | None, update: AttributeTable) -> AttributeTable:
    """Add or replace the columns of ``update``, without building either table."""
    if table is None:
        return update

    def load() -> pl.DataFrame:
        columns = {column.name: column for column in (*table.frame, *update.frame)}
        return pl.DataFrame(list(columns.values()))

    return AttributeTable(list(dict.fromkeys([*table.names, *update.names])), load)
