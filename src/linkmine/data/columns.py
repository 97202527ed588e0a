"""Table arguments and references to their columns."""

from collections.abc import Iterable

import polars as pl

type Column = str | int
"""A column's name, or its 1-based index."""


def concat_relaxed(parts: Iterable[pl.Series]) -> pl.Series:
    """Concatenate columns, casting them to their common supertype."""
    return pl.concat((part.to_frame("cells") for part in parts), how="vertical_relaxed").to_series()


def is_frame(data: object) -> bool:
    """Test whether ``data`` is a Polars, pandas or Arrow table."""
    is_table = hasattr(data, "__arrow_c_stream__") and hasattr(data, "shape")
    return isinstance(data, pl.LazyFrame) or (is_table and hasattr(data, "columns"))
