"""Recognising a nominal attribute whose values mean present and absent."""

from collections.abc import Iterable

import polars as pl

# Values must come from one pair: {x, y} are two categories, though each alone can mean present.
_PAIRS = (
    ("1", "0"),
    ("1.0", "0.0"),
    ("true", "false"),
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("x", ""),
)


def find_true_literal(categories: Iterable[str]) -> str | None:
    """Return the lower-case value that means present, or None unless the attribute is boolean."""
    values = {category.lower() for category in categories} - {"?"}
    return next((pair[0] for pair in _PAIRS if values.issubset(pair)), None)


def choose_layout(frame: pl.DataFrame) -> str:
    """Return ``onehot`` if every column is a boolean nominal attribute, else ``attributes``."""
    is_boolean = all(
        isinstance(dtype, pl.Enum) and find_true_literal(dtype.categories) for dtype in frame.dtypes
    )
    return "onehot" if is_boolean else "attributes"
