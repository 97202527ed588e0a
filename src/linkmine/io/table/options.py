"""The options that every reader takes."""

import re
from collections.abc import Sequence
from typing import TypedDict

from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, format_values


class TableOptions(TypedDict, total=False):
    """Overrides for what the table reader detects. None is equivalent to omitting the option.

    Attributes
    ----------
    separator
        The field delimiter. ``" "`` is any run of whitespace; ``"tab"`` and ``"space"`` work.
    header
        Whether the first row names the columns.
    skip_rows
        The number of leading lines or sheet rows to skip. It disables the detection of title rows.
    comment
        The character that starts a comment line. ``""`` means that there are none.
    quotes
        False if double quotes are ordinary characters.
    decimal
        ``"."`` or ``","``.
    encoding
        Any Python codec. The default is UTF-8, with or without a byte-order mark.
    sheet
        A workbook sheet, by name or by position from 1.
    query
        The SQL query to run, if the input is a database.
    where
        An SQL predicate on the columns, such as ``"Country = 'France'"``. Other rows are skipped.
    nulls
        The cells that mean a missing value, instead of the defaults such as ``NULL`` and ``NA``.
    """

    separator: str | None
    header: bool | None
    skip_rows: int | None
    comment: str | None
    quotes: bool | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    query: str | None
    where: str | None
    nulls: str | Sequence[str] | None


def check_options(options: TableOptions) -> None:
    """Raise for an unknown option or an invalid value."""
    if unknown := options.keys() - TableOptions.__annotations__.keys():
        raise TypeError(f"unknown reading option {format_values(sorted(unknown))}")
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {format_value(options['decimal'])}")
    if options.get("header") not in (None, True, False):
        raise InputError(f"header must be True or False, not {format_value(options['header'])}")
    if (options.get("skip_rows") or 0) < 0:
        raise InputError(f"skip_rows cannot be negative, and is {options['skip_rows']}")
    if not re.fullmatch(r"[!#-~]?", options.get("comment") or ""):
        raise InputError(
            f"comment must be one ASCII character or none, not {format_value(options['comment'])}"
        )
    separator = options.get("separator")
    if separator is not None and (not separator or set(separator) & set('"\r\n\0')):
        raise InputError(
            "separator must be non-empty, without a quote, line break or NUL, not "
            f"{format_value(separator)}"
        )


def select_side_options(options: TableOptions) -> TableOptions:
    """Return the options that also apply to a side table, such as one of nodes or of costs."""
    return {"encoding": options.get("encoding"), "decimal": options.get("decimal")}


def check_no_where(options: TableOptions, description: str) -> None:
    """Raise if ``where`` is set for an input that has no columns."""
    if options.get("where"):
        raise InputError(f"{format_option('where')} needs a table, and the input is {description}")
