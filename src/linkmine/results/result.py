"""The result of an analysis: a table and its metadata."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from linkmine.io.source import PathLike
from linkmine.io.writers import write_table
from linkmine.results import display
from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import format_value, format_values

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result:
    """A result table in the input's ids, with metadata on how it was computed.

    Attributes
    ----------
    table
        A Polars table. One that has a row for each node is in node order, so results align.
    info
        ``method``, the parameters, statistics such as an error bound, and ``notes`` as sentences.
    order
        The columns that `top` sorts by: descending, unless lower values rank higher.
    """

    __iter__ = None  # otherwise iteration falls back to __getitem__ with integers

    def __init__(
        self,
        table: pl.DataFrame,
        info: Mapping[str, Any],
        order: Sequence[str] = (),
        *,
        descending: bool = True,
    ) -> None:
        self.table = table
        self.info = info
        self.order = tuple(order)
        self.descending = descending

    def top(self, n: int | None = 10, by: str | None = None) -> pl.DataFrame:
        """Return the ``n`` best rows, or all for None, best first. Ties keep the table's order."""
        if n is not None and n < 0:
            raise InputError(f"n, the number of rows, cannot be negative: got {n}")
        if by is not None:
            self._check_column(by)
        order, descending = (self.order, self.descending) if by is None else ((by,), True)
        rows = self.table.lazy()
        if order:
            rows = rows.sort(order, descending=descending, nulls_last=True, maintain_order=True)
        return (rows if n is None else rows.head(min(n, self.table.height))).collect()

    def where(self, **values: object) -> Result:
        """Return the rows that have these values, as in ``where(community=0)``."""
        for name in values:
            self._check_column(name)
            if self.table.schema[name] == pl.List and not isinstance(values[name], list):
                values[name] = [values[name]]
        try:
            conditions = (pl.col(name) == value for name, value in values.items())
            rows = self.table.filter(True, *conditions)
        except (pl.exceptions.PolarsError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot compare {format_value(values)}: {cause}") from None
        return Result(rows, self.info, self.order, descending=self.descending)

    def preview(self, n: int = 10) -> tuple[pl.DataFrame, int]:
        """Return the first ``n`` rows to display, and the total row count."""
        return self.top(n), len(self)

    def to_pandas(self) -> pd.DataFrame:
        """Return the table as a pandas DataFrame."""
        check_packages("to_pandas", "pandas", "pyarrow")
        return self.table.to_pandas()

    def write(self, path: PathLike) -> None:
        """Write the table as .csv, .tsv, .parquet, .json, .jsonl or .xlsx, atomically."""
        write_table(self.table, path)

    def plot(self, n: int = 20) -> Figure:
        """Draw the ``n`` best rows as bars, on a new Matplotlib figure."""
        from linkmine.results.plots import plot_bars

        order = self.order or [name for name in ("gain", "score") if name in self.table]
        numeric_columns = [name for name in order if self.table.schema[name].is_numeric()]
        if not numeric_columns:
            raise InputError(f"a result of {self.info['method']} has nothing to plot")
        return plot_bars(self.top(n), numeric_columns[0], self.info["method"])

    @property
    def columns(self) -> list[str]:
        return self.table.columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    def __getitem__(self, column: str) -> pl.Series:
        self._check_column(column)
        return self.table[column]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the table through the Arrow PyCapsule interface, for readers and libraries."""
        return self.table.__arrow_c_stream__(requested_schema)

    def _check_column(self, name: str) -> None:
        if not isinstance(name, str) or name not in self.table.columns:
            raise InputError(
                f"there is no column {format_value(name)}, only {format_values(self.table.columns)}"
            )

    def __len__(self) -> int:
        return self.table.height

    def __repr__(self) -> str:
        return display.format_text(*self.preview(), self.info)

    def _repr_html_(self) -> str:
        return display.format_html(*self.preview(), self.info)
