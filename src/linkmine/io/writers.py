"""Writing tables, in the format that the file's extension names."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import polars as pl

from linkmine.data.attribute_table import convert_to_text
from linkmine.io.atomic_write import check_destination, open_atomic
from linkmine.io.csv.formula_escaping import escape_formula_cell, escape_formulas
from linkmine.io.source import PathLike, get_suffix
from linkmine.runtime.arrays import split_range
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters
from linkmine.runtime.progress import Progress

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_ROW_BATCH_SIZE = 1 << 20
_MAX_SHEET_ROWS = 1_048_575
_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_CELL_INTEGER = 10**15
_WORKBOOK_EPOCH_YEAR = 1900
_DATE_FORMATS: dict[Any, str] = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
}


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Write a table atomically, in the format of the extension of ``path``."""
    check_destination(path, TABLE_WRITERS)
    with open_atomic(path) as file:
        TABLE_WRITERS[get_suffix(path)](table, file)


def write_with_header(table: pl.DataFrame, path: PathLike, header: Sequence[str]) -> None:
    """Write a table under ``header``, which may be empty or have empty names.

    A format whose columns need distinct names takes those of ``table`` for the empty ones.
    """
    check_destination(path, TABLE_WRITERS)
    suffix = get_suffix(path)
    with open_atomic(path) as file:
        if suffix in SEPARATORS:
            write_delimited(table, file, SEPARATORS[suffix], header=header)
        elif suffix == ".xlsx":
            _write_workbook(table, file, header)
        else:
            # pandas gives an unnamed index these names, and our readers know them.
            index_name = "__index_level_0__" if suffix == ".parquet" else "Unnamed: 0"
            if header and not header[0] and index_name not in table.columns:
                table = table.rename({table.columns[0]: index_name})
            TABLE_WRITERS[suffix](table, file)


def write_delimited(
    table: pl.DataFrame,
    file: IO[bytes],
    separator: str = ",",
    *,
    header: Sequence[str] | None = None,
) -> None:
    """Write CSV whose text cells are read back as text, by spreadsheets and by `read_table`.

    ``header`` replaces the column names. If it is empty, no header row is written.
    """
    table = _map_columns(table, _flatten_column)
    if file.isatty():
        table = _map_columns(table, _escape_controls).rename(escape_control_characters)
    text_columns = (column for column in table if column.dtype == pl.String)
    special_columns = [column.name for column in text_columns if _has_special_characters(column)]
    # Unquoted, such a value would be read back as a comment or split at another separator.
    needs_quotes = any(
        table[name].alias("").str.contains(r"^[#%]|[,;|\t]|::").any() for name in special_columns
    )
    style: pl._typing.CsvQuoteStyle = "non_numeric" if needs_quotes else "necessary"
    columns_to_escape = pl.selectors.by_index(list(map(table.get_column_index, special_columns)))
    if names := table.columns if header is None else header:
        cells = [[escape_formula_cell(name) or None] for name in names]
        line = pl.DataFrame(cells, orient="col").cast(pl.String)
        text = line.write_csv(separator=separator, include_header=False, quote_style=style)
        file.write(text.encode())
    with Progress("Writing") as progress:
        for start in range(0, max(table.height, 1), _ROW_BATCH_SIZE):
            rows = table.slice(start, _ROW_BATCH_SIZE)
            rows = rows.with_columns(escape_formulas(columns_to_escape))
            # Polars would bypass a gzip wrapper, and would hide a BrokenPipeError.
            buffer = io.BytesIO()
            rows.write_csv(buffer, separator=separator, include_header=False, quote_style=style)
            file.write(buffer.getbuffer())
            progress.update(start / max(table.height, 1))


def _escape_controls(column: pl.Series) -> pl.Series:
    is_text = column.dtype == pl.String
    return column.map_elements(escape_control_characters, pl.String) if is_text else column


def _has_special_characters(texts: pl.Series) -> bool:
    """Search the concatenated text, which is much faster than a regular expression per cell."""
    chunks = (texts[rows].alias("").str.join("").item() for rows in split_range(len(texts)))
    return any(character in chunk for chunk in chunks for character in "#%,;|\t:=(!")


def _map_columns(table: pl.DataFrame, convert: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    # Polars would interpret a column name such as "*" as a selector, so use an alias.
    return pl.DataFrame([convert(column.alias("x")).alias(column.name) for column in table])


def _prepare_for_json(column: pl.Series) -> pl.Series:
    """Convert the types that Polars cannot write as JSON to text, at any depth."""
    if column.dtype == pl.Object:
        return convert_to_text(column.name, column.to_list())
    return pl.select(_encode_binary(pl.lit(column), column.dtype)).to_series()


def _encode_binary(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Replace bytes by hexadecimal text, also inside lists and structs."""
    if "Binary" not in repr(dtype):
        return values
    if isinstance(dtype, pl.List | pl.Array):
        lists = values.cast(pl.List(dtype.inner))
        return lists.list.eval(_encode_binary(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct):
        fields = (_encode_binary(pl.field(field.name), field.dtype) for field in dtype.fields)
        return values.struct.with_fields(fields)
    return values.bin.encode("hex") if dtype == pl.Binary else values


def _flatten_column(column: pl.Series) -> pl.Series:
    """Convert to text what a cell cannot hold: lists and structs to JSON, durations to ISO 8601."""
    column = _prepare_for_json(column)
    if column.dtype.is_nested():
        text = column.to_frame().to_struct().struct.json_encode()
        return text.str.strip_prefix('{"x":').str.strip_suffix("}").set(column.is_null(), None)
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _prepare_for_workbook(column: pl.Series) -> pl.Series:
    """Convert to text the values that a cell would round or reject."""
    column = _flatten_column(column)
    dtype = column.dtype
    if dtype == pl.String and (_count_utf16_units(column) > _MAX_CELL_LENGTH).any():
        raise InputError(
            f"a cell holds at most {_MAX_CELL_LENGTH:,} characters (an emoji is 2): write .csv"
        )
    if dtype.is_integer() and (column.cast(pl.Float64).abs() > _MAX_EXACT_CELL_INTEGER).any():
        return column.cast(pl.String)  # a cell keeps 15 digits
    if dtype in (pl.Date, pl.Datetime) and (
        getattr(dtype, "time_zone", None) or (column.dt.year() <= _WORKBOOK_EPOCH_YEAR).any()
    ):
        return column.dt.to_string("iso:strict")
    return column


def _count_utf16_units(text: pl.Series) -> pl.Series:
    return text.str.len_chars() + text.str.count_matches(r"[\U00010000-\U0010FFFF]")


def _write_json(table: pl.DataFrame, file: io.BytesIO) -> None:
    _map_columns(table, _prepare_for_json).write_json(file)


def _write_json_lines(table: pl.DataFrame, file: io.BytesIO) -> None:
    _map_columns(table, _prepare_for_json).write_ndjson(file)


def _wrap_with_buffer(
    write: Callable[[pl.DataFrame, io.BytesIO], object],
) -> Callable[[pl.DataFrame, IO[bytes]], None]:
    def write_through_memory(table: pl.DataFrame, file: IO[bytes]) -> None:
        buffer = io.BytesIO()
        write(table, buffer)
        file.write(buffer.getbuffer())

    return write_through_memory


def _write_workbook(
    table: pl.DataFrame, file: IO[bytes], header: Sequence[str] | None = None
) -> None:
    import xlsxwriter

    if table.height > _MAX_SHEET_ROWS:
        raise InputError(
            f"{table.height:,} rows do not fit a sheet's {_MAX_SHEET_ROWS:,}: "
            "write .csv or .parquet"
        )
    table = _map_columns(table, _prepare_for_workbook)
    with xlsxwriter.Workbook(file, {"nan_inf_to_errors": True, "in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        # The default handler turns text into formulas and links, "{=...}" whatever the options.
        sheet.add_write_handler(str, type(sheet).write_string)
        names = [name or None for name in (table.columns if header is None else header)]
        first_row = 1 if names else 0
        sheet.write_row(0, 0, names, workbook.add_format({"bold": True}))
        sheet.freeze_panes(first_row, 0)
        for index, column in enumerate(table):
            pattern = _DATE_FORMATS.get(column.dtype.base_type())
            cell_format = workbook.add_format({"num_format": pattern}) if pattern else None
            sheet.write_column(first_row, index, column.to_list(), cell_format)


TABLE_WRITERS: dict[str, Callable[[pl.DataFrame, IO[bytes]], None]] = {
    **{suffix: partial(write_delimited, separator=SEPARATORS[suffix]) for suffix in SEPARATORS},
    ".parquet": _wrap_with_buffer(pl.DataFrame.write_parquet),
    ".json": _wrap_with_buffer(_write_json),
    ".jsonl": _wrap_with_buffer(_write_json_lines),
    ".xlsx": _wrap_with_buffer(_write_workbook),
}
