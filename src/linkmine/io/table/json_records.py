"""JSON records, one a line or in one array, as a table."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from linkmine.io.source import Source
from linkmine.io.table.columnar import POLARS_ERRORS
from linkmine.io.table.python_values import MAX_EXACT_INTEGER, build_frame, is_sparse
from linkmine.io.table.table import Table, table_from_frame
from linkmine.runtime.errors import InputError

MAX_DEPTH = 32  # Polars needs gigabytes for one value that is nested 500 levels deep
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'[]{}"'))
_KEY = re.compile(rb'"([^"]*)"\s*:')
_KEY_SAMPLE_SIZE = 1 << 18
_MAX_DISTINCT_KEYS = 1000
_WHITESPACE = re.compile(r"\s*")


def read_json_records(source: Source) -> Table:
    """Read records. Any text in a column makes all of it text."""
    with source.open_text() as stream, source.translate_errors("json", UnicodeEncodeError):
        content = b"".join(chunk.encode() for chunk in source.iter_chunks(stream))
    if (depth := _measure_depth(content)) > MAX_DEPTH:
        raise InputError(
            f"{source.name} has JSON nested {depth:,} levels deep, and the limit is {MAX_DEPTH}"
        )
    with source.translate_errors("json", ValueError, RecursionError, *POLARS_ERRORS):
        return table_from_frame(_parse_records(content), source.name)


def _measure_depth(content: bytes) -> int:
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Deleting adjacent quotes first leaves the regular expression only strings with brackets.
    structure = content.translate(None, _NON_STRUCTURAL_BYTES).replace(b'""', b"")
    brackets = np.frombuffer(re.sub(rb'"[^"]*"?', b"", structure), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def _parse_records(content: bytes) -> pl.DataFrame:
    """Use Polars, which is faster, unless it rejects the content or may have rounded an id.

    It rejects NaN, which Python writes, and fields with several types of value.
    """
    stripped = content.lstrip()
    read = pl.read_json if stripped.startswith(b"[") else pl.read_ndjson
    # Polars makes a column of every distinct key at every depth, even of keys that are ids.
    if len(set(_KEY.findall(content, 0, _KEY_SAMPLE_SIZE))) <= _MAX_DISTINCT_KEYS:
        with suppress(*POLARS_ERRORS):
            frame = read(stripped, infer_schema_length=None)
            if not any(map(_may_have_rounded_integers, frame.get_columns())):
                return frame
    return build_frame(_decode_records(content.decode()))


def _may_have_rounded_integers(column: pl.Series) -> bool:
    column = column.alias("values")  # Polars takes some names for patterns
    if column.dtype == pl.List:
        return _may_have_rounded_integers(column.explode(empty_as_null=False))
    return column.dtype.is_float() and bool((column.abs() >= MAX_EXACT_INTEGER).any())


def _decode_records(text: str) -> list[dict[str, Any]]:
    decoder, records, offset = json.JSONDecoder(), list[Any](), 0
    while (match := _WHITESPACE.match(text, offset)) and match.end() < len(text):
        value, offset = decoder.raw_decode(text, match.end())
        records += value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f"record {number} is not an object")
    if not any(records):
        raise ValueError("it has no records")
    if is_sparse(records):
        raise ValueError("its records have too few keys in common to form a table")
    return records
