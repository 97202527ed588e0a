"""Protection against CSV injection: text that a spreadsheet would evaluate as a formula.

Such text gets one more leading apostrophe when written and loses one when read, so every value
round-trips, including one that began with an apostrophe.
"""

import re

import polars as pl

_FORMULA = r"(?s)'*\s*(?:=|[-+@].*[(|!])"


def escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    return text.str.replace(f"^({_FORMULA})", "'${1}")


def escape_formula_cell(cell: object) -> object:
    """Apply `escape_formulas` to one cell."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def is_escaped_formula(text: pl.Series) -> pl.Series:
    """Return a mask of the values whose first apostrophe was added by `escape_formulas`."""
    return text.str.contains(f"^'(?:{_FORMULA})")
