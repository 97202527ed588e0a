"""Parsing columns of literals whose type a file format declares.

A type name is ``boolean``, ``long``, ``double``, ``string``, one of those prefixed with ``list``,
or ``inferred``: a number if every value is one, and else a string.
"""

import json
import re
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import polars as pl

from linkmine.io.format_text import make_line_error
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

type ErrorFactory = Callable[[int, str], InputError]
"""Builds the error for the value at an index, from a description of the problem."""

_NULL_LITERALS = ("", "null", "none", "na")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "1"), True),
    **dict.fromkeys(("false", "f", "no", "0"), False),
}
_TYPE_ALIASES = {
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("long", "int", "integer", "short", "byte"), "long"),
    **dict.fromkeys(("biginteger", "bigint", "smallint", "tinyint"), "long"),
    **dict.fromkeys(("double", "float", "real", "bigdecimal", "decimal"), "double"),
}
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])d(?=[-+]?\d)")
_JAVA_SUFFIX = re.compile(r"(?<=[\d.])[df]$")
QUOTED_STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|.)")
_CONTROL_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def normalise_type_name(declared: str) -> str:
    """Map a format's type name to one of this module's. An unknown type is a string.

    >>> normalise_type_name("INTEGER"), normalise_type_name("vector_float")
    ('long', 'listdouble')
    """
    name = declared.strip().lower()
    element = name.removeprefix("list").removeprefix("vector_")
    return "list" * (element != name) + _TYPE_ALIASES.get(element, "string")


def parse_floats(literals: pl.Series, make_error: ErrorFactory) -> pl.Series:
    """Parse decimal, hexadecimal, Java (``1.5f``) and Fortran (``1.5D+02``) floats."""
    numbers = literals.cast(pl.Float64, strict=False)
    if numbers.null_count() == literals.null_count():
        return numbers
    indices = (numbers.is_null() & literals.is_not_null()).arg_true()
    values = []
    for index, literal in zip(indices, literals.gather(indices), strict=True):
        try:
            values.append(_parse_float(literal.strip().lower()))
        except ValueError, OverflowError:
            problem = f"expected a number, and found {format_value(literal)}"
            if re.fullmatch(r"[-+]?\d*,\d+", literal):
                problem += ": numbers take a decimal point, not a comma"
            raise make_error(index, problem) from None
    return numbers.scatter(indices, pl.Series(values, dtype=pl.Float64))


def parse_numbers(literals: pl.Series, lines: Int64Array, origin: str) -> Float64Array:
    """Parse floats into an array, with NaN for null. ``lines`` has the line of each literal."""
    return parse_floats(
        literals, lambda i, problem: make_line_error(origin, lines[i], problem)
    ).to_numpy()


def _parse_float(literal: str) -> float | None:
    if literal in _NULL_LITERALS:
        return None
    if "0x" in literal:
        return float.fromhex(literal)
    return float(_JAVA_SUFFIX.sub("", _FORTRAN_EXPONENT.sub("e", literal)))


def _parse_integers(literals: pl.Series, make_error: ErrorFactory) -> pl.Series:
    """Parse integers. A fraction makes the column float, and an overflow leaves it as text."""
    integers = literals.cast(pl.Int64, strict=False)
    if integers.null_count() == literals.null_count():
        return integers
    literals = literals.str.strip_chars()
    integers, floats = literals.cast(pl.Int64, strict=False), parse_floats(literals, make_error)
    if integers.null_count() == floats.null_count():
        return integers
    is_integral = literals.filter(floats.is_not_null()).str.contains(r"^[-+]?\d+$").all()
    return literals if is_integral else floats


def _parse_booleans(literals: pl.Series, make_error: ErrorFactory) -> pl.Series:
    words = literals.str.strip_chars().str.to_lowercase()
    if (is_invalid := ~words.is_in([*_BOOLEANS, *_NULL_LITERALS])).any():
        index = is_invalid.arg_true()[0]
        problem = f"expected true or false, and found {format_value(literals[index])}"
        raise make_error(index, problem)
    return pl.Series(list(map(_BOOLEANS.get, words.to_list())), dtype=pl.Boolean)


def parse_literals(
    values: Sequence[str | None], type_name: str, make_error: ErrorFactory
) -> pl.Series:
    """Parse one literal for each row."""
    if type_name.startswith("list"):
        lists = [None if value is None else _split_list(value) for value in values]
        return parse_lists(lists, type_name.removeprefix("list"), make_error)
    literals = pl.Series(values, dtype=pl.String)
    match type_name:
        case "boolean":
            return _parse_booleans(literals, make_error)
        case "long":
            return _parse_integers(literals, make_error)
        case "double":
            return parse_floats(literals, make_error)
        case "inferred":
            try:
                numbers = _parse_integers(literals, lambda _, problem: InputError(problem))
            except InputError:
                return literals
            return numbers if numbers.count() else literals
    return literals


def parse_lists(
    lists: Sequence[list[str | None] | None], element_type: str, make_error: ErrorFactory
) -> pl.Series:
    """Parse a list of literals for each row."""
    ends = np.cumsum([len(row or ()) for row in lists], dtype=np.int64)
    elements = parse_literals(
        list(chain.from_iterable(filter(None, lists))),
        element_type,
        lambda index, problem: make_error(int(ends.searchsorted(index, "right")), problem),
    )
    parsed = elements.to_list()
    rows = [
        None if row is None else parsed[end - len(row) : end]
        for row, end in zip(lists, ends.tolist(), strict=True)
    ]
    return pl.Series(rows, dtype=pl.List(elements.dtype))


def _split_list(literal: str) -> list[str | None]:
    """Split a JSON array, ``[a, 'b c']``, or elements separated by ``|``, ``,`` or ``;``."""
    text = literal.strip()
    if text.startswith("[") and text.endswith("]"):
        try:
            elements = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
            # Encoding rejects an escaped lone surrogate, which Polars cannot store.
            json.dumps(elements, ensure_ascii=False).encode()
            return list(map(format_json_value, elements))
        except ValueError, RecursionError:
            text, separator = text[1:-1], ","
    else:
        separator = next((delimiter for delimiter in "|,;" if delimiter in text), ",")
    if text == "<empty>":  # Gephi's empty list
        return []
    tokens = re.findall(rf"{QUOTED_STRING}|[^\s{separator}][^{separator}]*", text)
    return [unquote_string(token.rstrip()) for token in tokens]


def format_json_value(value: object) -> str | None:
    """Return a string or None unchanged, and any other value as JSON text."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def unquote_string(token: str) -> str:
    """Remove the enclosing single or double quotes, if any, and resolve backslash escapes."""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return _ESCAPE.sub(_resolve_escape, token[1:-1]) if "\\" in token else token[1:-1]


def _resolve_escape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code, 8)) if len(code) == 3 else _CONTROL_ESCAPES.get(code, code)
