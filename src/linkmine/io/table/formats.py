"""The names of the table formats, and how a file shows its format."""

import re

from linkmine.io.source import Source

TABLE_SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
_SIGNATURES = {
    "parquet": re.compile(rb"PAR1\x15"),
    "xlsx": re.compile(rb"PK\x03\x04"),
    "json": re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"]*"\s*:'),
    "arrow": re.compile(rb"ARROW1\x00\x00|\xff\xff\xff\xff"),  # an IPC file or stream
}
TABLE_FORMATS = ("text", *_SIGNATURES)


def detect_format(source: Source) -> str:
    """Name a file's table format by its extension or, failing that, its first bytes."""
    by_content = (name for name, pattern in _SIGNATURES.items() if pattern.match(source.head))
    return TABLE_SUFFIXES.get(source.suffix) or next(by_content, "text")
