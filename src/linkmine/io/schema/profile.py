"""Statistics of a table's columns and column pairs, computed on demand from a sample of rows."""

import re
from collections import Counter
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from linkmine.io.schema.names import parse_name
from linkmine.io.table.nulls import NULL_MARKERS
from linkmine.io.table.numbers import FLAGS, parse_sample_numbers
from linkmine.io.table.table import Table
from linkmine.io.table.times import looks_like_clock_times, looks_like_dates, looks_like_times
from linkmine.runtime.arrays import Float64Array, Int64Array

type ColumnType = Literal["empty", "integer", "real", "date", "clock", "list", "text"]

_PROBE_SIZE = 24  # distinct values that are tested where a test needs a regular expression
_MISSING = frozenset(("", *NULL_MARKERS))


class ColumnProfile:
    """One column of the sample. Null markers count as missing."""

    def __init__(self, table: Table, index: int, rows: list[list[object]]) -> None:
        self.index, self.title = index, table.format_column(index)
        self.name = parse_name(table.columns[index] if table.has_header else "")
        self._rows = rows

    @cached_property
    def cells(self) -> list[str]:
        """Each row's cell as text, empty for null."""
        cells = [row[self.index] for row in self._rows]
        return [c if type(c) is str else "" if c is None else str(c) for c in cells]

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of rows with each value, in order of first appearance."""
        counts = Counter(self.cells)
        for marker in _MISSING.intersection(counts):
            del counts[marker]
        return counts

    @cached_property
    def probe(self) -> list[str]:
        """A few distinct values from across the sample."""
        return list(self.counts)[:: len(self.counts) // _PROBE_SIZE + 1]

    @cached_property
    def codes(self) -> Int64Array:
        """Each row's index in `counts`, or -1."""
        indices = dict.fromkeys(_MISSING, -1) | dict(zip(self.counts, range(2**31), strict=False))
        return np.fromiter(map(indices.__getitem__, self.cells), np.int64, len(self.cells))

    @cached_property
    def levels(self) -> Float64Array:
        """Each distinct value as a number, or NaN."""
        return parse_sample_numbers(list(self.counts), self.probe)

    @cached_property
    def numbers(self) -> Float64Array:
        """The value of each filled row as a number, or NaN."""
        return self.levels[self.codes[self.codes >= 0]]

    @cached_property
    def type(self) -> ColumnType:
        if not self.counts:
            return "empty"
        if any(isinstance(row[self.index], list | dict) for row in self._rows[:_PROBE_SIZE]):
            return "list"
        if not np.isnan(self.levels).any():
            return "integer" if (self.levels == np.floor(self.levels)).all() else "real"
        if looks_like_clock_times(self.probe):
            return "clock"
        return "date" if looks_like_dates(self.probe) else "text"

    @property
    def cardinality(self) -> int:
        return len(self.counts)

    @cached_property
    def filled_count(self) -> int:
        return self.counts.total()

    @property
    def filled_fraction(self) -> float:
        return self.filled_count / max(len(self._rows), 1)

    @property
    def numeric_fraction(self) -> float:
        return float(np.mean(~np.isnan(self.numbers))) if self.counts else 0.0

    @property
    def has_numbers(self) -> bool:
        """Whether any cell is a number or a flag. Other cells are errors for a reader to report."""
        return self.numeric_fraction > 0 or any(cell.lower() in FLAGS for cell in self.probe)

    @property
    def is_unique(self) -> bool:
        return self.cardinality == len(self._rows)

    @cached_property
    def is_row_counter(self) -> bool:
        """Whether the values are distinct and mostly rise by 1 from row to row."""
        if not (self.is_unique and self.type == "integer" and self.cardinality > 2):
            return False
        return bool(np.mean(np.diff(self.numbers) == 1) > 0.8)

    @cached_property
    def is_sorted(self) -> bool:
        return self.type in ("integer", "real") and bool((np.diff(self.numbers) >= 0).all())

    @cached_property
    def is_timestamp(self) -> bool:
        """Whether all numbers lie where years, packed dates or Unix times do."""
        is_numeric = self.type in ("integer", "real")
        return is_numeric and looks_like_times([self.levels.min(), self.levels.max()])

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether values repeat, and equal values are in adjacent rows."""
        return is_contiguous(self.codes)

    @cached_property
    def shape(self) -> str:
        """The commonest pattern of the values, such as ``INV-0`` for ``INV-2041``."""
        patterns = Counter(re.sub(r"\d+", "0", cell) for cell in self.probe)
        pattern, frequency = (patterns.most_common(1) or [("", 0)])[0]
        return pattern if "0" in pattern and frequency > 0.8 * len(self.probe) else ""


class TableProfile:
    """The columns of a table that have a name or a value."""

    def __init__(self, table: Table) -> None:
        self.table = table
        width = len(table.columns)
        self.rows = table.sample_rows()
        padded = [
            list(row) if len(row) >= width else [*row, *[""] * (width - len(row))]
            for row in self.rows
        ]
        self.all_columns = [ColumnProfile(table, index, padded) for index in range(width)]
        self.columns = [
            column
            for column, name in zip(self.all_columns, table.columns, strict=True)
            if (name and table.has_header)
            or any(row[column.index] not in ("", None) for row in padded)
        ]
        self._dependencies: dict[tuple[int, int], float] = {}

    @property
    def confidence(self) -> float:
        """The weight of structural evidence, from 0 to 1. A few rows agree by chance."""
        return len(self.rows) / (len(self.rows) + 4)

    @property
    def has_names(self) -> bool:
        """Whether the header says more than ``a,b,c`` or ``V1,V2,V3``."""
        stems = {column.name.words for column in self.columns}
        return len(stems) > 1 and any(len("".join(stem)) > 1 for stem in stems)

    def is_index(self, column: ColumnProfile) -> bool:
        """Tell the row index that pandas and R write without a name, or have read back."""
        name = self.table.columns[column.index].strip()
        return self.table.has_header and column is self.columns[0] and name in ("", "Unnamed: 0")

    @cached_property
    def lists(self) -> list[list[str]]:
        """The first and last rows as lists of their filled cells, at any length."""
        rows = self.rows if len(self.rows) <= 120 else self.rows[:100] + self.rows[-20:]
        return [[str(cell) for cell in row if cell not in ("", None)] for row in rows]

    def measure_dependency(self, key: ColumnProfile, dependent: ColumnProfile) -> float:
        """Return the evidence that ``key`` determines ``dependent``, or -1 if it does not.

        The evidence is the number of violations that independent columns would have shown.
        """
        pair = key.index, dependent.index
        if pair not in self._dependencies:
            self._dependencies[pair] = measure_dependency(key.codes, dependent.codes)
        return self._dependencies[pair]

    def are_equivalent(self, first: ColumnProfile, second: ColumnProfile) -> bool:
        """Return whether two columns name the same things, as a product's code and title do."""
        return first is second or (
            min(self.measure_dependency(first, second), self.measure_dependency(second, first)) > 0
        )


def measure_dependency(keys: Int64Array, values: Int64Array) -> float:
    """Implement `TableProfile.measure_dependency` on codes."""
    is_filled = (keys >= 0) & (values >= 0)
    keys, values = keys[is_filled], values[is_filled]
    if not len(keys):
        return 0.0
    key_count = int(np.count_nonzero(np.bincount(keys)))
    violation_count = count_distinct(combine_codes(keys, values)) - key_count
    impurity = 1 - float(np.square(np.bincount(values) / len(values)).sum())
    expected = float((len(keys) - key_count) * impurity)
    if len(keys) > 20:
        expected = min(
            expected, count_distinct(combine_codes(keys, permute_codes(values))) - key_count
        )
    return float(expected) if violation_count <= 0.1 * expected else -1.0


def permute_codes(codes: Int64Array) -> Int64Array:
    """Return a column with the same distribution that is independent of every other."""
    return codes[_draw_permutation(len(codes))]


@lru_cache(64)
def _draw_permutation(length: int) -> Int64Array:
    return np.random.default_rng(0).permutation(length)


def combine_codes(first: Int64Array, second: Int64Array) -> Int64Array:
    """Return one code for each distinct pair of codes."""
    return (first + 1) * (int(second.max(initial=0)) + 2) + second + 1


def count_distinct(codes: Int64Array) -> int:
    """Count the distinct codes. On a sample, sorting is faster than `numpy.unique`'s hashing."""
    return int(np.count_nonzero(np.diff(np.sort(codes)))) + bool(len(codes))


def is_contiguous(codes: Int64Array) -> bool:
    """Return whether codes repeat, and nearly all repeats are in adjacent rows."""
    codes = codes[codes >= 0]
    distinct_count, run_count = count_distinct(codes), 1 + int(np.count_nonzero(np.diff(codes)))
    return 1 < distinct_count < len(codes) and run_count <= 1.02 * distinct_count


def is_mostly_zero(column: ColumnProfile) -> bool:
    """Return whether at most half of the rows hold a number other than 0."""
    return 2 * int(np.count_nonzero(column.numbers)) <= len(column.cells) + 1


def measure_overlap(first: ColumnProfile, second: ColumnProfile) -> float:
    """Return the fraction of rows whose value also occurs in the other column, for the lesser."""
    shared = first.counts.keys() & second.counts.keys()
    return min(
        sum(column.counts[value] for value in shared) / max(column.filled_count, 1)
        for column in (first, second)
    )


def count_collisions(first: ColumnProfile, second: ColumnProfile) -> tuple[int, float]:
    """Return the number of rows with equal cells, and that expected of independent columns."""
    shared = first.counts.keys() & second.counts.keys()
    expected = sum(first.counts[value] * second.counts[value] for value in shared)
    observed = sum(a == b for a, b in zip(first.cells, second.cells, strict=True) if a in shared)
    return observed, expected / max(len(first.cells), 1)


def have_similar_ranges(first: ColumnProfile, second: ColumnProfile, factor: float) -> bool:
    """Return whether two columns of integers span about the same range."""
    if not first.type == second.type == "integer":
        return False
    (low, high), (other_low, other_high) = (
        (column.levels.min(), column.levels.max()) for column in (first, second)
    )
    shared_span = min(high, other_high) - max(low, other_low) + 2
    return bool(max(high, other_high) - min(low, other_low) <= factor * shared_span)


def counts_within_groups(column: ColumnProfile, groups: ColumnProfile) -> bool:
    """Return whether ``column`` numbers the rows of each group: 1, 2, 3 or 10, 20, 30."""
    if column.type != "integer" or column.filled_fraction < 1 or column.cardinality < 2:
        return False
    # Groups of one size are a complete grid, such as every user rating items 1 to 20.
    if (
        not 0 <= column.levels.min() <= 10
        or len(set(groups.counts.values())) < 2 < groups.cardinality
    ):
        return False
    order = np.lexsort((column.numbers, groups.codes))
    sorted_groups = groups.codes[order]
    ranks = np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups)
    first = column.levels.min()
    matches = column.numbers[order] == first + ranks * max(first, 1)
    return bool(
        groups.cardinality > 1
        and ranks.any()
        and min(matches.mean(), matches[ranks > 0].mean()) > 0.85
    )
