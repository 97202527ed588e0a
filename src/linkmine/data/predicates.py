"""Row filters, given as a Polars expression or as SQL text."""

import polars as pl

from linkmine.data.sql_tokens import join_tokens, tokenize_predicate
from linkmine.runtime.arrays import BoolArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values

type Predicate = pl.Expr | str


def evaluate_predicate(
    table: pl.DataFrame, predicate: Predicate, *, original: str | None = None
) -> BoolArray:
    """Return whether each row satisfies ``predicate``. As in SQL, null counts as false.

    ``original`` is the text that errors quote, if ``predicate`` was rewritten from it.
    """
    if not isinstance(predicate, pl.Expr | str):
        raise InputError(
            f"predicate must be a Polars expression or SQL text, not {format_value(predicate)}"
        )
    quoted = format_value(original or str(predicate))
    try:
        expression = _parse_sql(predicate) if isinstance(predicate, str) else predicate
        result = table.select(expression)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"cannot evaluate the predicate {quoted}: {str(error).strip().splitlines()[0]}. "
            f"The columns are {format_values(table.columns, 20)}"
        ) from None
    if result.dtypes != [pl.Boolean] or result.height not in (1, table.height):
        raise InputError(f"the predicate {quoted} must return one boolean per row")
    mask = result.to_series().fill_null(False).to_numpy()
    return mask if len(mask) == table.height else mask.repeat(table.height)


def _parse_sql(predicate: str) -> pl.Expr:
    return pl.sql_expr(join_tokens(tokenize_predicate(predicate)))


def list_predicate_columns(predicate: str) -> list[str]:
    """Return the names of the columns that SQL text refers to."""
    try:
        return _parse_sql(predicate).meta.root_names()
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot parse the predicate {format_value(predicate)}: {cause}") from None
