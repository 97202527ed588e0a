"""Dispatch to the reader of each table format: text, Parquet, Arrow, JSON and workbooks."""

from linkmine.io.csv.text_file import TextFile
from linkmine.io.lmk.container import is_saved
from linkmine.io.source import Source
from linkmine.io.table.columnar import read_arrow, read_parquet
from linkmine.io.table.formats import TABLE_FORMATS, detect_format
from linkmine.io.table.json_records import read_json_records
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


def resolve_table_format(source: Source, requested: str | None = None) -> str:
    """Return the ``requested`` format, or else detect it from the extension or the first bytes."""
    if requested is not None and requested not in TABLE_FORMATS:
        raise InputError(
            f"unknown format {format_value(requested)}: use {', '.join(TABLE_FORMATS)}"
        )
    if source.table_format is not None and requested not in (None, source.table_format):
        raise InputError(
            f"{source.name} is a typed table, so format cannot be {format_value(requested)}"
        )
    if format_name := requested or source.table_format:
        return format_name
    if is_saved(source):
        raise InputError(f"{source.name} is a saved file, and a table is needed here")
    if source.suffix in (".npy", ".npz"):
        raise InputError(f"{source.name} holds arrays, which are read only as vectors")
    return detect_format(source)


def read_table(
    source: Source, format: str, options: TableOptions, *, categorical: bool = False
) -> Table:
    """Open a table in the format that `resolve_table_format` names."""
    if format == "text":
        return TextFile(source, options, categorical=categorical).to_table()
    if format == "xlsx":
        from linkmine.io.table.workbook import read_sheet

        return read_sheet(source, options, categorical=categorical)
    read = {"parquet": read_parquet, "arrow": read_arrow, "json": read_json_records}[format]
    table = read(source)
    table.decimal = options.get("decimal")
    return table
