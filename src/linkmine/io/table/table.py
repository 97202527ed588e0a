"""The output of every table reader: named columns in batches, with row numbers for errors."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkmine.data.columns import Column as Column
from linkmine.data.columns import is_frame as is_frame
from linkmine.data.ids.mapping import ids_from_column
from linkmine.data.ids.string_views import Cells, StringViews, as_series
from linkmine.io.urls import redact_location
from linkmine.runtime.arrays import BoolArray, Int64Array
from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import format_option, format_value, format_values

if TYPE_CHECKING:
    from linkmine.io.csv.tokenizer import Rows

SAMPLE_ROWS = 100
SAMPLE_BLOCKS = 8
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS, _MAX_SAMPLED_WIDTH = 1000, 40_000, 300
_ROW_BATCH_SIZE = 1 << 19
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, with the line or row number of each."""

    columns: Sequence[Cells]
    row_numbers: range | Int64Array
    origin: str | None = None
    """The file that the rows are from, if the table joins several."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def get_series(self, column: int) -> pl.Series:
        """Return a column as a Polars series, with null for an empty cell."""
        return as_series(self.columns[column])

    def take(self, rows: Int64Array) -> Batch:
        """Return the rows at these indices."""
        columns = [cells[rows] for cells in self.columns]
        return Batch(columns, np.asarray(self.row_numbers)[rows], self.origin)

    def get_row(self, row: int) -> list[object]:
        """Return the cells of one row."""
        return [cells[row : row + 1].to_list()[0] for cells in self.columns]


@dataclass
class Table:
    """A table whose batches can be iterated once."""

    origin: str
    columns: list[str]
    sample: list[Sequence[object]]
    """The first rows."""
    batches: Iterator[Batch]
    has_header: bool = True
    is_text: bool = False
    """Whether cells are unparsed text, rather than values of a declared column type."""
    row_noun: str = "row"
    decimal: str | None = None
    """The decimal separator, if it is known."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    is_positional: bool = False
    """Whether the rows are Python tuples, whose field order and values are used unchanged."""
    null_markers: Sequence[str] | None = None
    """The cells that mean a missing value, if the user lists them."""
    index_names: Sequence[str] = ()
    """The columns that a Parquet file declares to be a pandas index."""
    load_sample: Callable[[], list[Sequence[object]]] | None = None
    """Returns runs of consecutive rows from across the table."""
    read_lists: Callable[[list[str]], Iterator[Rows]] | None = None
    """For text: reads ragged rows instead of ``batches``, appending to the list of notes."""
    min_sampled_width: int = 3
    """Two columns need little evidence for their roles, but more for the kind of data."""
    _sample_rows: list[Sequence[object]] | None = field(default=None, init=False)

    def sample_rows(self) -> list[Sequence[object]]:
        """Return rows from across the table."""
        if self._sample_rows is None:
            # Hundreds of columns are a matrix, which a few rows identify.
            width = max(map(len, [self.columns, *self.sample[:9]]))
            is_sampled = width >= self.min_sampled_width and len(self.columns) <= _MAX_SAMPLED_WIDTH
            load = self.load_sample if is_sampled else None
            self._sample_rows = self.sample if load is None else load()
        return self._sample_rows

    def find_column(self, column: Column, role: str) -> int:
        """Return the index of a column, from its case-insensitive name or 1-based position."""
        name = str(column).strip()
        for normalise in (str, str.casefold, lambda label: label.casefold().lstrip("#")):
            normalised = [normalise(label.strip()) for label in self.columns]
            if isinstance(column, str) and normalise(name) in normalised:
                return normalised.index(normalise(name))
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        choices = f" or one of {format_values(self.columns, 20)}" if self.has_header else ""
        display_name = format_value(redact_location(column) if isinstance(column, str) else column)
        raise InputError(
            f"{self.origin} has no column {display_name}. Set {format_option(role)} to a position "
            f"from 1 to {len(self.columns)}{choices}"
        )

    def find_columns(self, columns: Column | Sequence[Column] | None, role: str) -> list[int]:
        """Apply `find_column` to None, one column or a sequence of columns."""
        requested = [columns] if isinstance(columns, str | int) else columns or []
        return [self.find_column(column, role) for column in requested]

    def format_column(self, column: int) -> str:
        """Return a column's name or position, for messages."""
        is_named = self.has_header and self.columns[column]
        return format_value(self.columns[column]) if is_named else f"column {column + 1}"

    def sample_column(self, column: int) -> list[object]:
        """Return the non-empty cells of a column in the first rows."""
        cells = (row[column] for row in self.sample if column < len(row))
        return [cell for cell in cells if cell is not None and cell != ""]

    def list_nonempty_columns(self) -> list[int]:
        """List the columns with a value in the first rows, which excludes a sheet's margins."""
        return [
            column
            for column in range(len(self.columns))
            if any(row[column] not in (None, "") for row in self.sample if column < len(row))
        ]

    def list_present_columns(self) -> list[int]:
        """List the columns with a name, or with a value in the first rows."""
        return [c for c, name in enumerate(self.columns) if name or self.sample_column(c)]

    def describe_unused(self, used: Collection[int | None]) -> str:
        """Return the end of a note, which lists the non-empty columns that are not in ``used``."""
        others = [self.format_column(c) for c in self.list_nonempty_columns() if c not in used]
        listed = ", ".join(others[:8]) + ", ..." * (len(others) > 8)
        return f"; not used: {listed}." if others else "."

    def make_error(self, batch: Batch, row: int, problem: str) -> InputError:
        """Build the error for one invalid row."""
        origin = batch.origin or self.origin
        return InputError(f"{origin}, {self.row_noun} {batch.row_numbers[row]}: {problem}")

    def check_no_totals(self, batch: Batch) -> None:
        """Raise if a batch ends in a row of totals, which could be mistaken for data."""
        if len(batch) and _TOTAL.fullmatch(str(batch.columns[0][-1:].to_list()[0])):
            problem = "this looks like a row of totals. Remove it"
            raise self.make_error(batch, len(batch) - 1, problem)

    def read_ids(self, batch: Batch, column: int, *, nullable: bool = False) -> Cells:
        """Return a batch's ids in one column. A missing one raises, or is empty if ``nullable``."""
        cells = batch.columns[column]
        if isinstance(cells, pl.Series):
            if cells.dtype.is_nested():
                raise InputError(
                    f"{self.origin}: {self.format_column(column)} holds lists or records, not ids"
                )
            cells = ids_from_column(cells)
        if (is_null := is_missing(cells)).any():
            if not nullable:
                problem = f"there is no id in {self.format_column(column)}"
                raise self.make_error(batch, int(is_null.argmax()), problem)
            if isinstance(cells, pl.Series):
                return cells.cast(pl.String).fill_null("")
        return cells

    def read_id_series(self, batch: Batch, column: int) -> pl.Series:
        """Return `read_ids` as a Polars series."""
        return as_series(self.read_ids(batch, column))

    def join_ids(self, batch: Batch, columns: Sequence[int]) -> Cells:
        """Return a batch's ids, with the parts of a compound key joined by a slash."""
        first, *rest = (self.read_ids(batch, column) for column in columns)
        if not rest:
            return first
        parts = (as_series(part).cast(pl.String).str.strip_chars(" \t") for part in (first, *rest))
        return pl.select(pl.concat_str(parts, separator=" / ")).to_series()


def is_missing(ids: Cells) -> BoolArray:
    """Return a mask of the ids that are null or empty."""
    if isinstance(ids, StringViews):
        return np.logical_not(ids.get_lengths())
    return (ids.fill_null("") == "" if ids.dtype == pl.String else ids.is_null()).to_numpy()


def count_sample_rows(column_count: int) -> int:
    """Return how many rows to sample from across a table. More columns take more evidence."""
    return min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // column_count, SAMPLE_ROWS * column_count)


def table_from_frame(data: Any, origin: str = "the table", *, is_positional: bool = False) -> Table:
    """Wrap a Polars, pandas or Arrow table."""
    frame = data.collect() if isinstance(data, pl.LazyFrame) else data
    if type(frame).__module__.partition(".")[0] == "pandas":
        check_packages("Reading a pandas table", "pyarrow")
        names = make_names_unique(str(name) or " " for name in data.columns)
        pairs = zip(names, data.items(), strict=True)
        frame = pl.DataFrame([_from_pandas(column).alias(name) for name, (_, column) in pairs])
    frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
    # pandas and Polars generate names for unnamed columns.
    has_generated_names = all(re.fullmatch(r"(column_)?\d+", name) for name in frame.columns)
    sample: list[Sequence[object]] = list(frame.head(SAMPLE_ROWS).rows())
    batches = iter_batches(frame, range(1, frame.height + 1))

    def load_sample() -> list[Sequence[object]]:
        size = count_sample_rows(frame.width) // SAMPLE_BLOCKS
        if frame.height <= size * SAMPLE_BLOCKS:
            return list(frame.rows())
        starts = np.linspace(0, frame.height - size, SAMPLE_BLOCKS).astype(int).tolist()
        return [row for start in starts for row in frame.slice(start, size).rows()]

    return Table(
        origin,
        frame.columns,
        sample,
        batches,
        has_header=not has_generated_names,
        is_positional=is_positional,
        load_sample=None if is_positional else load_sample,
    )


def _from_pandas(column: Any) -> pl.Series:
    """Convert one column. Python objects of mixed types become text."""
    if column.dtype == object and len(set(map(type, column.dropna()))) > 1:
        column = column.astype("string")
    try:
        return pl.Series(column)
    except ValueError, TypeError:  # lists of mixed types, in a column that may be unused
        return pl.Series(column.astype("string"))


def iter_batches(frame: pl.DataFrame, row_numbers: range | Int64Array) -> Iterator[Batch]:
    """Split a data frame into batches, to bound scratch memory and interrupt latency."""
    for start in range(0, frame.height, _ROW_BATCH_SIZE):
        # Polars would interpret a name such as "^a$" or "*" as a column selector.
        columns = [
            column.alias(f" {column.name}") if column.name.startswith(("^", "*")) else column
            for column in frame.slice(start, _ROW_BATCH_SIZE).get_columns()
        ]
        yield Batch(columns, row_numbers[start : start + _ROW_BATCH_SIZE])


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Deduplicate column names, as in ``name``, ``name 2``."""
    seen: dict[str, int] = {}
    unique = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        unique.append(f"{name} {seen[name]}" if name and seen[name] > 1 else name)
    return unique
