"""Orange's tab-separated tables and its basket files."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from linkmine.data.entries import BasketEntries, build_basket_entries
from linkmine.io.format_text import deduplicate_names, make_line_error, read_text
from linkmine.io.formats import ORANGE_NAME_PREFIX
from linkmine.io.literals import parse_literals
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize

_MISSING = ("", "?", "~", ".", "nan", "NA")
_NON_FEATURE_FLAGS = frozenset(("m", "meta", "i", "ignore", "w", "weight"))
_TYPE_NAMES = {
    **dict.fromkeys(("c", "continuous"), "double"),
    **dict.fromkeys(("s", "string", "t", "time"), "string"),
    "": "inferred",
}
_BASKET_ITEM = re.compile(r'\s*+(?:"([^"]*)"\s*+|([^,|;=]*+))(?:=([^,|;]*+))?(?:[,|;]|$)')


class _Declaration(NamedTuple):
    name: str
    type_name: str
    is_feature: bool


def parse_orange_table(source: Source) -> tuple[pl.DataFrame, list[str]]:
    """Return the table, and the names of the columns that are flagged meta, ignore or weight."""
    reader = csv.reader(io.StringIO(read_text(source)), delimiter="\t")
    with source.translate_errors("Orange", csv.Error):
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    declarations, header_length = _parse_header([row for _, row in rows[:3]])
    rows = [(line, row) for line, row in rows[header_length:] if any(row)]
    if not declarations:
        raise InputError(f"{source.name} has no column names on its first line")
    for line, row in rows:
        if any(row[len(declarations) :]):
            problem = f"expected {pluralize(len(declarations), 'field')}, and found {len(row):,}"
            raise make_line_error(source.name, line, problem)
        row += [""] * (len(declarations) - len(row))

    def make_error(index: int, problem: str) -> InputError:
        return make_line_error(source.name, rows[index][0], problem)

    names, columns = deduplicate_names(declaration.name for declaration in declarations), {}
    for index, (name, declaration) in enumerate(zip(names, declarations, strict=True)):
        values = [None if row[index] in _MISSING else row[index] for _, row in rows]
        if declaration.type_name == "basket":
            raise InputError(
                f"{source.name}: Orange's basket columns are not read: {format_value(name)}"
            )
        if (type_name := _TYPE_NAMES.get(declaration.type_name)) is not None:
            columns[name] = parse_literals(values, type_name, make_error)
        else:
            columns[name] = _build_discrete_column(values, declaration.type_name)
    pairs = zip(names, declarations, strict=True)
    return pl.DataFrame(columns), [name for name, variable in pairs if not variable.is_feature]


def _parse_header(rows: list[list[str]]) -> tuple[list[_Declaration], int]:
    """Parse one row of prefixed names, or three rows of names, types and flags."""
    names, types, flags = [*rows, [], [], []][:3]
    prefixes = [re.match(ORANGE_NAME_PREFIX, name) for name in names]
    if any(prefixes):
        return [
            _Declaration(name[prefix.end() :], prefix[2].lower(), prefix[1] not in ("m", "i"))
            if prefix
            else _Declaration(name, "", True)
            for name, prefix in zip(names, prefixes, strict=True)
        ], 1
    padding = [""] * len(names)
    return [
        _Declaration(name, type_name, _NON_FEATURE_FLAGS.isdisjoint(flag.split()))
        for name, type_name, flag in zip(names, types + padding, flags + padding, strict=False)
    ], 3


def _build_discrete_column(values: list[str | None], declared: str) -> pl.Series:
    """Order the categories as declared, and then alphabetically."""
    listed = [] if declared in ("d", "discrete") else re.split(r"(?<!\\) +", declared)
    categories = [name.replace("\\ ", " ") for name in listed] + sorted(set(filter(None, values)))
    return pl.Series(values, dtype=pl.Enum(list(dict.fromkeys(categories))))


def read_orange_baskets(source: Source) -> BasketEntries:
    """Read a basket on each line: ``item`` or ``item=amount``, separated by commas."""
    items: list[str] = []
    lengths = []
    for line, text in enumerate(read_text(source).split("\n"), 1):
        if text.strip() and not text.startswith("#"):
            start = len(items)
            for quoted, bare, amount in _BASKET_ITEM.findall(text):
                name = quoted or bare.strip()
                try:
                    is_present = not amount or float(amount) > 0
                except ValueError:
                    problem = f"the amount of {format_value(name)} is {format_value(amount)}"
                    problem += ", not a number"
                    raise make_line_error(source.name, line, problem) from None
                if name and is_present:
                    items.append(name)
            lengths.append(len(items) - start)
    lists = [(pl.Series(items, dtype=pl.String), np.array(lengths, np.int64))] if lengths else []
    notes = ["Read as an Orange basket file: an item is present if its amount is positive."]
    return build_basket_entries(lists, source.name, notes, from_text=True, threads=1)
