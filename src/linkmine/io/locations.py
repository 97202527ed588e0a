"""Resolve what a user passes as data into sources: files, globs, directories, URLs, databases."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from linkmine.io.archive import ZipMember, open_archive
from linkmine.io.csv.text_file import TextFile
from linkmine.io.database import (
    SQLITE_SIGNATURE,
    QueryResult,
    is_connection,
    is_postgres_url,
    query_connection,
    query_postgres_url,
    query_sqlite_file,
)
from linkmine.io.remote import get_glob_root, list_remote_files
from linkmine.io.source import Source, expand_home, get_format_suffix
from linkmine.io.table.columnar import ParquetDataset, consume_arrow_stream, parse_partitions
from linkmine.io.table.formats import TABLE_SUFFIXES, detect_format
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import is_frame
from linkmine.io.urls import (
    call_with_redaction,
    get_scheme,
    redact_location,
    resolve_local_url,
)
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters, format_option, format_values
from linkmine.runtime.progress import log_progress

type _Openers = Mapping[str, Callable[[], Source]]
"""For each relative path, a function that opens the file."""

# Hadoop's part files have no extension.
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".edges", ".edgelist")
_DOCUMENTATION = re.compile(r"(?i)(readme|licen[cs]e|copying)(\.(txt|md|rst|html|pdf))?|.*\.md")
_COPY_SIZE = 1 << 20


def list_sources(data: Any, options: TableOptions) -> list[Source] | None:
    """Return the sources that ``data`` names, or None if ``data`` is in-memory data.

    A list keeps its order. The files of a glob, directory or archive are sorted by path, with
    numbers compared by value. Passing the result again returns the same sources.
    """
    sources = _resolve_data(data, options)
    if options.get("query") is not None:
        names = [source.name for source in sources or () if not isinstance(source, QueryResult)]
        if sources is None or names:
            raise InputError(
                f"{format_option('query')} needs a SQLite or PostgreSQL database, "
                f"and {names[0] if names else 'the data'} is not one"
            )
    return sources


def includes_file(location: str, path: Path) -> bool:
    """Return whether ``path`` exists and is ``location``, matches it or is inside it."""
    target = expand_home(os.fspath(path))
    if not target.is_file():
        return False
    # In a chained URL, such as zip://a.csv::data.zip, the last part is the file that is opened.
    location = resolve_local_url(location.split("::")[-1] if get_scheme(location) else location)
    root = expand_home(location)
    if root.is_dir():
        candidates = [root / name for name in _walk_directory(root)]
    else:
        candidates = list(map(Path, _match_glob(location))) if _is_glob(location) else [root]
    return any(candidate.exists() and candidate.samefile(target) for candidate in candidates)


def _resolve_data(data: Any, options: TableOptions) -> list[Source] | None:
    if is_frame(data) or hasattr(data, "dtype"):  # a series also exports an Arrow stream
        return None
    if hasattr(data, "__arrow_c_stream__"):
        stream = consume_arrow_stream(data)
        return None if stream is None else [stream]
    if is_connection(data):
        return [query_connection(data, options.get("query"))]
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(map(is_location, items)):
        return None
    sources = (source for item in items for source in _open_location(item, options))
    expanded = [inner for source in sources for inner in _expand_container(source, options)]
    return _drop_header_only_shards(expanded, options) if len(expanded) > 1 else expanded


def _drop_header_only_shards(sources: list[Source], options: TableOptions) -> list[Source]:
    """Drop the text files whose only row is the header of the first file that has more."""
    only_rows = [_read_only_row(source, options) for source in sources]
    if not any(only_rows) or all(only_rows):
        return sources
    with suppress(InputError):  # the reader reports it
        reference = sources[only_rows.index(None)]
        is_text = detect_format(reference) == "text"
        if is_text and (header := TextFile(reference, options).detect_layout().header):
            names = sorted(map(str.casefold, header.cells))
            return [source for source, row in zip(sources, only_rows, strict=True) if row != names]
    return sources


def _read_only_row(source: Source, options: TableOptions) -> list[str] | None:
    """Return the sorted, case-folded cells of a text file with one row, or else None."""
    lines = source.head.splitlines()[options.get("skip_rows") or 0 :]
    row_count = sum(line.strip(b" \t\0")[:1] not in b"#%" for line in lines)
    if row_count <= 1 and detect_format(source) == "text":
        with suppress(InputError):
            first, *rest = TextFile(source, options).rows
            return None if rest else sorted(map(str.casefold, first.cells))
    return None


def is_location(item: object) -> bool:
    """Return whether ``item`` is one path, URL, source or file object."""
    return isinstance(item, str | os.PathLike | Source) or callable(getattr(item, "read", None))


def _open_location(item: Any, options: TableOptions) -> list[Source]:
    encoding = options.get("encoding")
    if isinstance(item, Source):
        return [item]
    if not isinstance(item, str | os.PathLike):
        return [_copy_file_object(item, encoding)]
    location = resolve_local_url(os.fspath(item))
    if is_postgres_url(location):
        return [query_postgres_url(location, options.get("query"))]
    if item == "-" or not location:
        return [Source(item, encoding)]
    if get_scheme(location):
        return _open_url(location, encoding)
    if is_glob := _is_glob(location):
        root = get_glob_root(expand_home(location).as_posix())
        paths = {path.removeprefix(root): path for path in _match_glob(location)}
    elif (directory := expand_home(location)).is_dir():
        paths = {name: str(directory / name) for name in _walk_directory(directory)}
    else:
        return [Source(item, encoding)]
    openers = {
        name: partial(Source, path, encoding) for name, path in paths.items() if _has_content(path)
    }
    return _open_listing(redact_location(location), openers, is_glob=is_glob)


def _open_url(url: str, encoding: str | None) -> list[Source]:
    if (remote_listing := list_remote_files(url)) is None:
        return [Source(url, encoding)]
    files, is_glob = remote_listing
    openers = {
        file.relative_path: partial(Source, file.name, encoding, fetch=file.download)
        for file in files
    }
    return _open_listing(redact_location(url), openers, is_glob=is_glob)


def _copy_file_object(file: Any, encoding: str | None) -> Source:
    """Copy a file object from its current position, and leave it open."""
    name = getattr(file, "name", None)
    name = os.fspath(name) if isinstance(name, str | os.PathLike) and name else "the file object"
    is_text = isinstance(call_with_redaction(name, lambda: file.read(0)), str)

    def copy_content(destination: Path) -> None:
        with destination.open("wb") as output:
            while chunk := file.read(_COPY_SIZE):
                output.write(chunk.encode() if is_text else chunk)

    return Source(
        name,
        None if is_text else encoding,
        fetch=lambda destination: call_with_redaction(name, partial(copy_content, destination)),
    )


def _is_glob(location: str) -> bool:
    return glob.has_magic(location) and not os.path.lexists(expand_home(location))


def _match_glob(location: str) -> list[str]:
    """List the files that match. An existing directory with ``[`` in its name is literal."""
    pattern = expand_home(location)
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    matches = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [(root / match).as_posix() for match in matches if not (root / match).is_dir()]


def _walk_directory(directory: Path) -> Iterator[str]:
    def raise_error(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    visited = set()
    for parent, children, names in directory.walk(on_error=raise_error, follow_symlinks=True):
        visited.add(parent.resolve())
        children[:] = [
            child
            for child in children
            if not child.startswith(".") and (parent / child).resolve() not in visited
        ]
        yield from ((parent / name).relative_to(directory).as_posix() for name in names)


def _has_content(path: str) -> bool:
    """Spark writes empty files for empty partitions. A broken link is reported when opened."""
    return not Path(path).is_file() or Path(path).stat().st_size > 0


def _is_auxiliary(path: str) -> bool:
    """Recognise hidden files, and what tools write beside data: _SUCCESS, __MACOSX, _temporary."""
    return any(
        (part.startswith(".") and part not in (".", ".."))
        or (part.startswith("_") and "=" not in part and "." not in part)
        for part in path.split("/")
    )


def _is_documentation(path: str) -> bool:
    return _DOCUMENTATION.fullmatch(path.rpartition("/")[2]) is not None


def _is_table_file(path: str) -> bool:
    suffix = get_format_suffix(path)
    return (suffix in TABLE_SUFFIXES or suffix in _TEXT_SUFFIXES) and not _is_documentation(path)


def _open_listing(name: str, openers: _Openers, *, is_glob: bool) -> list[Source]:
    """Open the matches of a glob, or the table files of a directory."""
    if not is_glob and any(path.startswith("_delta_log/") for path in openers):
        raise InputError(
            f"{name} is a Delta table, whose files include deleted rows: "
            "pass polars.scan_delta(...) instead"
        )
    paths = [p for p in openers if not _is_auxiliary(p) and (is_glob or _is_table_file(p))]
    if not paths:
        reason = "no non-empty file matches" if is_glob else "the directory has no table files"
        raise InputError(f"cannot read {name}: {reason}")
    others = openers.keys() - {*paths}
    if skipped := sorted(p for p in others if not (_is_auxiliary(p) or _is_documentation(p))):
        note = f"Skipped {format_values(skipped)} in {name}. A glob reads every extension."
        log_progress(escape_control_characters(note))
    return _open_files(name, paths, openers)


def _open_files(name: str, paths: list[str], openers: _Openers) -> list[Source]:
    """Open files in natural order. Parquet files with several parts or partitions are one table."""
    paths = sorted(paths, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(20), path), path))
    sources = [openers[path]() for path in paths]
    is_dataset = len(paths) > 1 or parse_partitions(paths[0])
    if is_dataset and all(detect_format(source) == "parquet" for source in sources):
        return [ParquetDataset(name, sources, paths)]
    return sources


def _expand_container(source: Source, options: TableOptions) -> list[Source]:
    """Replace a zip archive by its members, and a SQLite file by the result of the query."""
    sources = [source]
    if not isinstance(source, ZipMember) and (archive := open_archive(source)) is not None:
        openers = {
            info.filename: partial(ZipMember, source, archive, info, options.get("encoding"))
            for info in archive.infolist()
            if info.file_size and not _is_auxiliary(info.filename)
        }
        if not (paths := [path for path in openers if not _is_documentation(path)]):
            raise InputError(f"cannot read {source.name}: the archive has no data files")
        sources = _open_files(source.name, paths, openers)
    for member in sources:
        is_nested_zip = isinstance(member, ZipMember) and member.suffix == ".zip"
        if is_nested_zip or member.head.startswith((b"ustar\0", b"ustar  \0"), 257):
            raise InputError(f"{member.name} is a tar or nested zip archive: extract it first")
    return [
        query_sqlite_file(member, options.get("query"))
        if member.head.startswith(SQLITE_SIGNATURE)
        else member
        for member in sources
    ]
