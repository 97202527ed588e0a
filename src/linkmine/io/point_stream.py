"""Line-by-line input of vectors and output of predictions, for the ``stream`` command."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from linkmine.data.labels import LABEL_NAMES, is_missing_label, normalise_label
from linkmine.io.csv.dialect import resolve_separator
from linkmine.io.csv.formula_escaping import escape_formula_cell
from linkmine.io.schema.vector_readings import ID_NAMES
from linkmine.io.table.numbers import is_number
from linkmine.io.table.options import TableOptions
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import (
    escape_control_characters,
    format_option,
    format_value,
    format_values,
    pluralize,
)
from linkmine.runtime.signals import allow_interrupted_reads

_MAX_LINE_LENGTH = 1 << 24


class Point(NamedTuple):
    """The vector on one input line, with its optional id and label."""

    line: int
    id: Any
    vector: Any
    label: Any


def read_points(columns: list[str], dimension: int, options: TableOptions) -> Iterator[Point]:
    """Read JSON records or lists, or delimited rows.

    Under a header, fields are found by name. Without one, a row is its numbers and then any label.
    """
    header: list[str] | None = None
    allow_interrupted_reads()
    text = io.TextIOWrapper(sys.stdin.buffer, options.get("encoding") or "utf-8-sig")
    line_number, is_first = 0, True
    try:
        for line_number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH), ""), 1):
            if len(line) == _MAX_LINE_LENGTH:
                raise ValueError(f"it is longer than {_MAX_LINE_LENGTH:,} characters")
            if not line.strip(" \t\r\n,;") or line.startswith("#"):
                continue
            if line.lstrip().startswith(("{", "[")):
                record = json.loads(line)
            else:
                cells = _split_line(line.rstrip("\r\n"), options)
                if cells == header or (is_first and _is_header(cells, columns, dimension)):
                    header, is_first = cells, False
                    continue
                record = _build_record(cells, header)
            is_first = False
            yield Point(line_number, *_parse_record(record, columns, dimension))
    except UnicodeError:
        raise InputError(f"standard input is not UTF-8: set {format_option('encoding')}") from None
    except (ValueError, csv.Error, RecursionError) as error:
        raise InputError(f"standard input, line {line_number}: {error}") from None
    finally:
        text.detach()


def _split_line(line: str, options: TableOptions) -> list[str]:
    """Split one line. `detect_dialect` would need later lines, which have not arrived yet."""
    detected = next((delimiter for delimiter in "\t;," if delimiter in line), " ")
    separator = resolve_separator(options.get("separator") or detected)
    if len(separator) > 1:
        return [cell.strip() for cell in line.split(separator)]
    line = line.strip() if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_header(cells: list[str], columns: list[str], dimension: int) -> bool:
    names = {cell.casefold() for cell in cells}
    has_expected_names = bool(columns) and names >= {name.strip().casefold() for name in columns}
    return has_expected_names or (len(cells) >= dimension and not any(map(is_number, cells)))


def _build_record(cells: list[str], header: list[str] | None) -> Any:
    if header is None:
        return cells
    if any(cells[len(header) :]):
        raise ValueError(f"the row has {len(cells):,} fields, but the header has {len(header):,}")
    return dict(zip(header, cells, strict=False))


def _parse_record(record: Any, columns: list[str], dimension: int) -> tuple[Any, list[float], Any]:
    """Return the id, the numbers and the label."""
    if isinstance(record, list):
        point_id, cells, label = None, record[:dimension], (record[dimension:] or [None])[0]
        if len(record) > dimension + 1 or re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", str(label)):
            cells = record  # a fractional value is an extra coordinate, not a label
    else:
        fields = {key.strip().casefold(): value for key, value in record.items()}
        expected = [column.strip().casefold() for column in columns]
        is_named = bool(expected) and all(column in fields for column in expected)
        cells = [fields.pop(column) for column in expected] if is_named else []
        point_id, label = (
            next((fields.pop(key) for key in names if key in fields), None)
            for names in ((*ID_NAMES, ""), LABEL_NAMES)
        )
        lists = [value for value in fields.values() if isinstance(value, list)]
        if expected and not (is_named or lists):
            raise ValueError(f"it needs the columns {format_values(columns)}")
        cells = cells or (lists[0] if lists else list(fields.values()))
    if len(cells) != dimension:
        raise ValueError(
            f"it has {pluralize(len(cells), 'number')}, and vectors have {dimension:,}"
        )
    if non_numeric := [cell for cell in cells if not is_number(cell)]:
        raise ValueError(f"{format_value(non_numeric[0])} is not a number")
    if isinstance(label, str):
        label = None if is_missing_label(label) else normalise_label(label)
    return point_id, [float(str(cell).replace(",", ".")) for cell in cells], label


class PredictionWriter:
    """Write predictions as CSV, flushing after each row."""

    def __init__(self, out: TextIO) -> None:
        self._out, self._writer = out, csv.writer(out, lineterminator="\n")
        self._writer.writerow(["node", "label", "confidence", "unknown"])
        out.flush()

    def write(self, point_id: Any, label: Any, confidence: float) -> None:
        if self._out.isatty():
            point_id, label = (
                escape_control_characters(cell) if isinstance(cell, str) else cell
                for cell in (point_id, label)
            )
        cells = map(escape_formula_cell, (point_id, label))
        self._writer.writerow([*cells, f"{confidence:.4f}", str(label is None).lower()])
        self._out.flush()
