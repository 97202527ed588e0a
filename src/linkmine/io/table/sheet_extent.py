"""Reject a sheet whose few cells span a huge range, before fastexcel allocates it."""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from linkmine.io.archive import ZIP_ERRORS
from linkmine.io.expansion import check_archive
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_value, pluralize

MAX_SPARSE_CELLS = 2_000_000
MAX_CELLS_PER_VALUE = 200
MAX_EMPTY_COLUMNS = 1_000
_BYTES_PER_CELL = 64
_CHUNK_SIZE = 1 << 22
# Cells that have content. An XML parser would take longer than fastexcel takes to load the sheet,
# and the sheet's <dimension> also counts cells that only have a style.
_CELL_REFERENCE = re.compile(
    rb"""r\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["'][^<>/]*+>(?!</(?:\w+:)?c>)"""
)
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*(["'])(.*?)\2""")


@dataclass
class _Extent:
    """The cells of a sheet that have values. Rows and columns are numbered from 1."""

    last_row: int = 0
    columns: set[int] = field(default_factory=set)
    value_count: int = 0

    def check(self, source: Source, sheet_name: str) -> None:
        """Raise if the range from A1 to the last row and column is too large to load."""
        last_column = max(self.columns, default=0)
        cell_count = self.last_row * last_column
        origin = f"{source.name}, sheet {format_value(sheet_name)}"
        if (
            cell_count > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * self.value_count)
            or last_column - len(self.columns) > MAX_EMPTY_COLUMNS
        ):
            raise InputError(
                f"{origin} has only {pluralize(self.value_count, 'value')} in "
                f"{pluralize(self.last_row, 'row')} and {pluralize(last_column, 'column')}, which "
                "is too sparse to load. Delete the cells outside the table"
            )
        check_memory(cell_count * _BYTES_PER_CELL, origin)


def check_xlsx_extent(source: Source, sheet_name: str) -> None:
    """Check one sheet before it is loaded, if the workbook is an xlsx file."""
    with _open_package(source) as archive:
        if archive and (member := _find_sheet_member(archive, sheet_name)):
            with archive.open(member) as stream:
                _scan_xlsx_cells(stream).check(source, sheet_name)


def check_ods_extents(source: Source) -> None:
    """Check every sheet, if the workbook is an ods file, whose sheets are all loaded on opening."""
    with _open_package(source) as archive:
        if archive and "content.xml" in archive.namelist():
            with archive.open("content.xml") as stream:
                _OdsScanner(source).scan(stream)


@contextmanager
def _open_package(source: Source) -> Iterator[zipfile.ZipFile | None]:
    is_zip = source.head.startswith(b"PK")
    failures = (*ZIP_ERRORS, OSError, KeyError, ValueError, expat.ExpatError)
    with (
        source.translate_errors("workbook", *failures),
        zipfile.ZipFile(source.get_local_path()) if is_zip else nullcontext() as archive,
    ):
        if archive is not None:
            check_archive(source.name, archive, "Save it as CSV")
        yield archive


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the name of a sheet's XML file, or None if the workbook is not xlsx."""
    members = {name.lower(): name for name in archive.namelist()}

    def iter_elements(member: str, tag: bytes) -> Iterator[dict[str, str]]:
        if member in members:
            with archive.open(members[member]) as stream:
                content = stream.read(_CHUNK_SIZE)
            for element in re.findall(rb"""[<:]%b\s(?:[^<>"']|"[^"]*"|'[^']*')*+""" % tag, content):
                yield {
                    name.decode(): html.unescape(value.decode(errors="replace"))
                    for name, _, value in _ATTRIBUTE.findall(element)
                }

    sheets = iter_elements("xl/workbook.xml", b"sheet")
    ids = {sheet.get("id") for sheet in sheets if sheet.get("name") == sheet_name}
    for relationship in iter_elements("xl/_rels/workbook.xml.rels", b"Relationship"):
        if relationship.get("Id") in ids:
            target = relationship["Target"].lower().lstrip("/").removeprefix("xl/")
            return members.get(posixpath.normpath(f"xl/{target}"))
    return None


def _scan_xlsx_cells(stream: IO[bytes]) -> _Extent:
    extent, remainder = _Extent(), b""
    while chunk := stream.read(_CHUNK_SIZE):
        # The last tag may be incomplete.
        complete, bracket, tail = (remainder + chunk).rpartition(b"<")
        remainder = (bracket + tail)[:_CHUNK_SIZE]
        references = _CELL_REFERENCE.findall(complete)
        extent.columns.update(map(_parse_column, {letters for letters, _ in references}))
        extent.last_row = max([extent.last_row, *map(int, {row for _, row in references})])
        extent.value_count += len(references)
    return extent


def _parse_column(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(reversed(letters.upper())))


class _OdsScanner:
    """Measure OpenDocument sheets, in which a row or cell has a repeat count and no position."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sheet_name, self._extent = "", _Extent()
        self._row = self._column = 0

    def scan(self, stream: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.EntityDeclHandler = self._reject_entity
        parser.ParseFile(stream)
        self._extent.check(self._source, self._sheet_name)

    def _reject_entity(self, *_: object) -> None:
        raise ValueError("it declares an XML entity")

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._extent.check(self._source, self._sheet_name)
            self._sheet_name, self._extent = attributes.get("table:name", ""), _Extent()
            self._row = 0
        elif tag == "table:table-row":
            self._row += int(attributes.get("table:number-rows-repeated", 1))
            self._column = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            repeats = int(attributes.get("table:number-columns-repeated", 1))
            self._column += repeats
            if "office:value-type" in attributes:
                # A repeated value counts once, so that a few bytes cannot fill a sheet.
                first = self._column - min(repeats, MAX_EMPTY_COLUMNS) + 1
                self._extent.columns.update(range(first, self._column + 1))
                self._extent.last_row = self._row
                self._extent.value_count += 1
