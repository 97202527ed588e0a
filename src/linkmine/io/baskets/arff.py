"""Weka's ARFF, dense and sparse, tokenized as Weka does: commas and whitespace both separate."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

import numpy as np
import polars as pl

from linkmine.data.entries import BasketEntries, generate_basket_ids
from linkmine.io.baskets.boolean_attributes import find_true_literal
from linkmine.io.format_text import deduplicate_names, read_text
from linkmine.io.literals import QUOTED_STRING, parse_numbers, unquote_string
from linkmine.io.source import Source
from linkmine.io.table.table import Column, Table
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_value, format_values, pluralize

# The last alternative matches a quote that is never closed.
_TOKEN = re.compile(rf"""(?a){QUOTED_STRING}|%.*|[{{}}]|[^\s,{{}}%'"][^\s,{{}}%]*|['"].*""")
_CLOSED_STRING = re.compile(QUOTED_STRING)
_SPECIAL_CHARACTER = re.compile(r"""['"%{}]""")
_MISSING = "?"
_NUMERIC_TYPES = ("numeric", "real", "integer")
_TEXT_TYPES = ("string", "date", "relational")

type _Lines = Iterator[tuple[int, list[str]]]


@dataclass
class _Attribute:
    name: str
    type_name: str
    categories: list[str] = field(default_factory=list)
    """The declared values of a nominal attribute, or the values seen in a text attribute."""

    @property
    def is_numeric(self) -> bool:
        return self.type_name in _NUMERIC_TYPES


@dataclass(frozen=True)
class ArffData:
    """The cells that a file lists. A value is a number, a category's index, or NaN if missing."""

    origin: str
    attributes: list[_Attribute]
    row_count: int
    rows: Int64Array
    columns: Int64Array
    values: Float64Array
    instance_weights: Float64Array | None
    is_sparse: bool

    def build_frame(self) -> pl.DataFrame:
        """Return the dense table. An omitted value is 0, the first category, or a null string."""
        shape = len(self.attributes), self.row_count
        check_memory(16 * shape[0] * shape[1], f"{self.origin}: the dense table")
        matrix = np.zeros(shape)
        matrix[[attribute.type_name in _TEXT_TYPES for attribute in self.attributes]] = np.nan
        matrix[self.columns, self.rows] = self.values
        pairs = zip(self.attributes, matrix, strict=True)
        return pl.DataFrame(
            {attribute.name: _build_column(attribute, values) for attribute, values in pairs}
        )

    def build_entries(self, ignore: Column | Sequence[Column] | None) -> BasketEntries:
        """Give an item for each non-zero number, true boolean and other category."""
        names = [attribute.name for attribute in self.attributes]
        ignored = set(Table(self.origin, names, [], iter(())).find_columns(ignore, "ignore"))
        items = [
            [None] * len(column_items) if column in ignored else column_items
            for column, column_items in enumerate(map(_name_items, self.attributes))
        ]
        offsets = np.fromiter(accumulate(map(len, items), initial=0), np.int64)
        is_numeric = np.array([attribute.is_numeric for attribute in self.attributes])
        present = ~np.isnan(self.values)
        values, columns = self.values[present], self.columns[present]
        categories = np.where(is_numeric[columns], values != 0, values).astype(np.int64)
        row_parts, value_parts = [self.rows[present]], [offsets[columns] + categories]
        implied = {
            column: column_items[0]
            for column, column_items in enumerate(items)
            if self.attributes[column].type_name == "nominal"
            and column_items
            and column_items[0] is not None
        }
        check_memory(32 * len(implied) * self.row_count, f"{self.origin}: the omitted values")
        is_omitted = np.ones((len(implied), self.row_count), np.bool_)
        listed = np.isin(self.columns, implied_columns := np.array(list(implied), np.int64))
        is_omitted[implied_columns.searchsorted(self.columns[listed]), self.rows[listed]] = False
        positions, omitted_rows = np.nonzero(is_omitted)
        row_parts.append(omitted_rows)
        value_parts.append(offsets[implied_columns[positions]])
        codes: dict[str, int] = {}
        value_codes = [
            -1 if name is None else codes.setdefault(name, len(codes)) for name in chain(*items)
        ]
        item_codes = np.array(value_codes, np.int64)[np.concatenate(value_parts)]
        return BasketEntries(
            self.origin,
            "onehot",
            generate_basket_ids(self.row_count),
            pl.Series(list(codes), dtype=pl.String),
            np.concatenate(row_parts)[item_codes >= 0].astype(np.uint32),
            item_codes[item_codes >= 0].astype(np.uint32),
            ["Read as sparse ARFF: each row is a basket of the attributes that are not 0."],
            [name for column, name in implied.items() if name != names[column]],
        )


def _build_column(attribute: _Attribute, values: Float64Array) -> pl.Series:
    numbers = pl.Series(values, nan_to_null=True)
    if attribute.is_numeric:
        # Weka treats "integer" as a synonym of "numeric", so a fraction is valid.
        integers = numbers.cast(pl.Int64, strict=False)
        is_integer = attribute.type_name == "integer" and integers.eq_missing(numbers).all()
        return integers if is_integer else numbers
    dtype = pl.Enum(attribute.categories) if attribute.type_name == "nominal" else pl.String
    categories = pl.Series([*attribute.categories, None], dtype=dtype)
    return categories.gather(numbers.cast(pl.UInt32))


def _name_items(attribute: _Attribute) -> list[str | None]:
    """Return the item, if any, for each category, or for zero and non-zero."""
    if attribute.is_numeric:
        return [None, attribute.name]
    if attribute.type_name == "nominal" and (true := find_true_literal(attribute.categories)):
        return [attribute.name if value.lower() == true else None for value in attribute.categories]
    return [f"{attribute.name}={value}" for value in attribute.categories]


def parse_arff(source: Source) -> ArffData:
    """Parse a file into its attributes and cells."""
    return _ArffParser(source.name).parse_text(read_text(source))


class _ArffParser:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._attributes: list[_Attribute] = []

    def _make_error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._origin}, line {line}: not a valid ARFF file: {problem}")

    def parse_text(self, text: str) -> ArffData:
        lines = self._tokenize_lines(text)
        lines = chain(self._parse_header(lines), lines)
        width = len(self._attributes)
        all_columns = range(width)
        columns: list[int] = []
        tokens: list[str] = []
        row_lines: list[int] = []
        lengths, weights, is_sparse = [], {}, False
        for line, row in lines:
            if len(row) > 3 and row[-1] == "}" and row[-3] == "{":
                weights[len(row_lines)], row = row[-2], row[:-3]
            if row[0] == "{":
                is_sparse |= not row_lines
                columns += self._parse_sparse_indices(row, line)
                row = row[2:-1:2]
            elif len(row) == width:
                columns += all_columns
            else:
                problem = f"expected {pluralize(width, 'value')}, not {len(row):,}"
                raise self._make_error(line, problem)
            tokens += row
            lengths.append(len(row))
            row_lines.append(line)
        rows, line_numbers = np.repeat(np.arange(len(lengths)), lengths), np.array(row_lines, int)
        column_array = np.array(columns, np.int64)
        values = self._parse_values(tokens, column_array, line_numbers[rows])
        instance_weights = None
        if weights:
            literals = pl.Series([weights.get(row, "1") for row in range(len(lengths))])
            instance_weights = parse_numbers(literals, line_numbers, self._origin)
        cells = len(lengths), rows, column_array, values
        return ArffData(self._origin, self._attributes, *cells, instance_weights, is_sparse)

    def _tokenize_lines(self, text: str) -> _Lines:
        """Yield the tokens of each line that has any, still quoted."""
        for line, content in enumerate(text.split("\n"), 1):
            if _SPECIAL_CHARACTER.search(content) or not content.isascii():
                tokens = _TOKEN.findall(content)
                if tokens[-1][0] == "%":
                    tokens.pop()
                elif tokens[-1][0] in "'\"" and not _CLOSED_STRING.fullmatch(tokens[-1]):
                    raise self._make_error(line, "a quoted string is not closed")
            else:
                tokens = content.replace(",", " ").split()
            if tokens:
                yield line, tokens

    def _parse_header(self, lines: _Lines) -> list[tuple[int, list[str]]]:
        """Consume the declarations, and return the row on the line of ``@data``, if any."""
        relational_depth = 0  # the attributes of a nested relation are no columns
        for line, tokens in lines:
            keyword = tokens[0].lower()
            if keyword == "@attribute":
                attribute = self._parse_attribute(tokens, line, lines)
                if not relational_depth:
                    self._attributes.append(attribute)
                relational_depth += attribute.type_name == "relational"
            elif keyword == "@end" and relational_depth:
                relational_depth -= 1
            elif keyword == "@data" and self._attributes and not relational_depth:
                names = deduplicate_names(attribute.name for attribute in self._attributes)
                for attribute, name in zip(self._attributes, names, strict=True):
                    attribute.name = name
                return [(line, tokens[1:])] if len(tokens) > 1 else []
            elif keyword not in ("@relation", "@inputs", "@input", "@outputs", "@output"):  # KEEL
                expected = "@end" if relational_depth else "@attribute"
                problem = f"expected {expected}, and found {format_value(tokens[0])}"
                raise self._make_error(line, problem)
        raise InputError(f"{self._origin} is not a valid ARFF file: it has no @data line")

    def _parse_attribute(self, tokens: list[str], line: int, lines: _Lines) -> _Attribute:
        """Parse a declaration. As in Weka, a range or a weight after the type is ignored."""
        if len(tokens) < 3:
            raise self._make_error(line, "@attribute must be followed by a name and a type")
        name, type_name = unquote_string(tokens[1]), tokens[2].lower().partition("[")[0]
        if type_name in (*_NUMERIC_TYPES, *_TEXT_TYPES):
            return _Attribute(name, type_name)
        if type_name != "{":
            raise self._make_error(line, f"{format_value(tokens[2])} is not an attribute type")
        values, last_tokens = tokens[3:], tokens
        while "}" not in last_tokens:
            _, last_tokens = next(lines, (line, ["@"]))
            if last_tokens[0].startswith("@"):
                raise self._make_error(line, "the list of nominal values is not closed")
            values += last_tokens
        categories = dict.fromkeys(map(unquote_string, values[: values.index("}")]))
        return _Attribute(name, "nominal", list(categories))

    def _parse_sparse_indices(self, row: list[str], line: int) -> list[int]:
        width = len(self._attributes)
        try:
            indices = list(map(int, row[1:-1:2]))
        except ValueError:
            indices = [-1]
        if row[-1] != "}" or len(row) % 2 or len(set(indices)) < len(indices):
            raise self._make_error(line, "expected {index value, ...}, with each index once")
        if indices and not 0 <= min(indices) <= max(indices) < width:
            raise self._make_error(line, f"an index must be an integer from 0 to {width - 1:,}")
        return indices

    def _parse_values(
        self, tokens: list[str], columns: Int64Array, lines: Int64Array
    ) -> Float64Array:
        """Convert each distinct token of a column once."""
        cells = pl.DataFrame({"column": columns, "token": pl.Series(tokens, dtype=pl.String)})
        values = np.full(len(tokens), np.nan)
        is_numeric = np.array([attribute.is_numeric for attribute in self._attributes])[columns]
        is_present = (cells["token"] != _MISSING).to_numpy()
        numeric = np.flatnonzero(is_numeric & is_present)
        literals = cells["token"].gather(numeric).str.strip_chars("'\"")
        values[numeric] = parse_numbers(literals, lines[numeric], self._origin)

        cells = cells.with_row_index().filter(pl.Series(~is_numeric & is_present))
        distinct = cells.unique(["column", "token"], keep="first", maintain_order=True)
        codes = [{name: code for code, name in enumerate(a.categories)} for a in self._attributes]
        distinct_codes = []
        for index, column, token in distinct.iter_rows():
            attribute, value = self._attributes[column], unquote_string(token)
            if value not in codes[column]:
                if attribute.type_name == "nominal":
                    raise self._make_error(
                        lines[index],
                        f"{format_value(attribute.name)} holds {format_value(value)}, "
                        f"which is not one of {format_values(attribute.categories)}",
                    )
                codes[column][value] = len(attribute.categories)
                attribute.categories.append(value)
            distinct_codes.append(codes[column][value])
        lookup = distinct.drop("index").with_columns(code=pl.Series(distinct_codes, dtype=pl.Int64))
        coded = cells.join(lookup, on=["column", "token"])
        values[coded["index"].to_numpy()] = coded["code"].to_numpy()
        return values
