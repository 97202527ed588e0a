"""A sheet of a workbook as a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import fastexcel
import numpy as np
import polars as pl

from linkmine.data.ids.string_views import StringViews, as_series
from linkmine.io.csv.dialect import Row
from linkmine.io.source import Source
from linkmine.io.table.header_detection import detect_layout
from linkmine.io.table.options import TableOptions
from linkmine.io.table.sheet_extent import check_ods_extents, check_xlsx_extent
from linkmine.io.table.table import SAMPLE_ROWS, Table, iter_batches
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, format_values, pluralize


def read_sheet(source: Source, options: TableOptions, *, categorical: bool) -> Table:
    """Read the requested sheet, or else the only one that holds a table."""
    check_ods_extents(source)
    with source.translate_errors("workbook", fastexcel.FastExcelError):
        workbook = fastexcel.read_excel(source.get_local_path())
        check_extent = cache(partial(check_xlsx_extent, source))
        name = _select_sheet(workbook, options.get("sheet"), source.name, check_extent)
        check_extent(name)
        cells = _read_cells_as_text(workbook, name)
    origin = f"{source.name}, sheet {format_value(name)}"
    if cells.is_empty():
        raise InputError(f"{origin} is empty")
    is_nonempty = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    row_numbers = np.flatnonzero(is_nonempty) + 1
    row_numbers = row_numbers[row_numbers > (options.get("skip_rows") or 0)]
    sampled_rows = row_numbers[:SAMPLE_ROWS]
    sampled_cells = cells[sampled_rows - 1].fill_null("").rows()
    rows = list(map(Row, sampled_rows.tolist(), sampled_cells, strict=True))
    layout = detect_layout(rows, options, origin, categorical=categorical)
    row_numbers = row_numbers[row_numbers >= layout.data[0].line]
    note = f"Read sheet {format_value(name)}, with {layout}."
    if other_count := len(workbook.sheet_names) - 1:
        sheets = pluralize(other_count, "other sheet")
        note += f" To read one of its {sheets}, pass {format_option('sheet')}."
    notes = [note]
    batches = (
        replace(batch, columns=[StringViews.from_series(as_series(c)) for c in batch.columns])
        for batch in iter_batches(cells[row_numbers - 1], row_numbers)
    )
    return Table(
        origin,
        layout.get_column_names(),
        [row.cells for row in layout.data],
        layout.drop_repeated_headers(batches, notes),
        has_header=layout.header is not None,
        is_text=True,
        decimal=options.get("decimal"),
        notes=notes,
    )


def _select_sheet(
    workbook: fastexcel.ExcelReader,
    requested: str | int | None,
    origin: str,
    check_extent: Callable[[str], None],
) -> str:
    def has_several_columns(name: str) -> bool:
        check_extent(name)
        return workbook.load_sheet(name, header_row=None).width > 1

    names = workbook.sheet_names
    if requested is None:
        candidates = names if len(names) == 1 else list(filter(has_several_columns, names))
        named = [name for name in candidates if name.strip().lower() in ("edges", "links")]
        candidates = named or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{origin} has tables on {format_values(candidates)}: "
                f"choose with {format_option('sheet')}"
            )
        return (candidates or names)[0]
    if requested in names:
        return str(requested)
    if str(requested).isdecimal() and 1 <= int(requested) <= len(names):
        return names[int(requested) - 1]
    raise InputError(
        f"{origin} has no sheet {format_value(requested)}; it has {format_values(names, 20)}"
    )


def _read_cells_as_text(workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Read every cell as text, so that no type is inferred for a column of ids."""
    text = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    exact = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for formatted, number in zip(text, exact, strict=True):
        # fastexcel rounds to nine decimals when it formats a number as text.
        is_rounded = (formatted.cast(pl.Float64, strict=False) != number).fill_null(False)
        corrected = number.cast(pl.String).zip_with(is_rounded, formatted)
        columns.append(corrected.str.strip_chars(" \t").replace("", None))
    return pl.DataFrame(columns)
