"""The saved-file container: arrays in one safetensors file, described by one JSON document."""

import json
import os
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import safetensors
from numpy.typing import NDArray

from linkmine.io.atomic_write import FileVersion, open_atomic
from linkmine.io.lmk.migrations import FORMAT_VERSION, migrate_sections
from linkmine.io.source import PathLike, Source
from linkmine.runtime.allocator import FileAllocator, get_allocator
from linkmine.runtime.arrays import as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory, get_memory_limit
from linkmine.runtime.messages import format_value
from linkmine.runtime.parallel import split_by_size

DESERIALIZATION_ERRORS = (LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""The exceptions that deserialising corrupt or forged contents can raise."""
_METADATA_KEY = "linkmine"
_SIGNATURE = b'{"__metadata__":{"linkmine"'
_KIND_DESCRIPTIONS = {
    "graph": "a graph",
    "baskets": "baskets",
    "interactions": "ratings or events",
    "model": "a model",
    "online harmonic": "an online learner",
}
_DTYPES = {"BOOL": "?", "U8": "u1", "F32": "<f4", "U32": "<u4", "I64": "<i8", "F64": "<f8"}
_TYPE_NAMES = {np.dtype(code): name for name, code in _DTYPES.items()}


class Contents(NamedTuple):
    """The deserialised contents of a saved file."""

    kind: str
    parameters: dict[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    file_version: FileVersion | None = None
    """The file that was loaded, whose permissions limit those of a copy."""

    def check_kind(self, kind: str, source: Source) -> None:
        """Raise `InputError` unless the contents are of this ``kind``."""
        if self.kind != kind:
            actual = _KIND_DESCRIPTIONS.get(str(self.kind)) or format_value(str(self.kind))
            expected = _KIND_DESCRIPTIONS.get(kind) or format_value(kind)
            raise InputError(f"{source.name} holds {actual}, not {expected}")


def write_container(contents: Contents, path: PathLike) -> None:
    """Write a saved file atomically."""
    if str(path).lower().endswith(".gz"):
        raise InputError(
            f"cannot write {path}: a saved file cannot be compressed, so remove the .gz"
        )
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    description = {
        "version": FORMAT_VERSION,
        "kind": contents.kind,
        "parameters": contents.parameters,
        "checksum": _compute_checksum(contents._replace(arrays=arrays), FORMAT_VERSION),
    }
    # Wider types go first, so that every array is aligned.
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    header = _encode_header(description, {name: arrays[name] for name in names})
    max_mode = 0o777 if contents.file_version is None else contents.file_version.mode
    # safetensors' save_file cannot be interrupted, and replaces its target with a new file of mode
    # 0600, which would lose the permissions and the fsync of open_atomic.
    with open_atomic(path, max_mode) as file:
        file.write(header)
        for name in names:
            file.writelines(_iter_byte_chunks(arrays[name]))


def _encode_header(description: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return the length-prefixed safetensors header for ``arrays``, stored in that order."""
    header: dict[str, Any] = {"__metadata__": {_METADATA_KEY: json.dumps(description)}}
    offset = 0
    for name, array in arrays.items():
        header[name] = {
            "dtype": _TYPE_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    return len(encoded).to_bytes(8, "little") + encoded


def _iter_byte_chunks(array: NDArray[Any]) -> Iterator[memoryview]:
    """Split an array's bytes into chunks, so that a signal can be handled between them."""
    data = array.reshape(-1).view(np.uint8).data
    return (data[start:stop] for start, stop in split_by_size(len(data), 1 << 26))


def is_saved(source: Source) -> bool:
    """Return whether a source is a saved file, by its extension or its first bytes."""
    return source.suffix == ".lmk" or source.head[8:].startswith(_SIGNATURE)


def read_saved_kind(source: Source) -> str:
    """Return the kind of a saved file, reading only its header."""
    with _open_container(source) as (_, _, description):
        return str(description["kind"])


def read_container(source: Source, retry_count: int = 3) -> Contents:
    """Read a saved file and verify it. No code in it is ever run.

    Inside `on_disk`, data is memory-mapped instead. A model never is.
    """
    version = FileVersion.read(source.path) if source.path.is_file() else None
    try:
        return _read_verified(source)._replace(file_version=version)
    except InputError:
        if not (retry_count and version and version.is_outdated()):
            raise
    return read_container(source, retry_count - 1)  # it was replaced between two reads


def _read_verified(source: Source) -> Contents:
    with _open_container(source) as (path, file, description):
        kind, size = description["kind"], path.stat().st_size
        is_data = kind in ("graph", "baskets", "interactions")
        if is_data and isinstance(get_allocator(), FileAllocator):
            buffer = np.asarray(np.memmap(path, np.uint8, "r"))
        elif is_data and size > get_memory_limit() / 4:
            buffer = as_readonly(_copy_to_temporary_file(path, size))
        else:
            check_memory(size, source.name)
            buffer = as_readonly(_read_bytes(path, size))
        contents = Contents(kind, description["parameters"], _view_arrays(buffer, file))
        if _compute_checksum(contents, description["version"]) != description["checksum"]:
            raise InputError(f"{source.name} is damaged: its checksum does not match its contents")
        sections = contents.parameters, contents.arrays
        return Contents(kind, *migrate_sections(description["version"], kind, sections))


def _read_bytes(path: Path, size: int) -> NDArray[np.uint8]:
    """Read a file into an array. ``numpy.fromfile`` can turn Ctrl-C into a ``SystemError``."""
    buffer = np.empty(size, np.uint8)
    with path.open("rb") as file:
        return buffer[: file.readinto(buffer.data)]


def _copy_to_temporary_file(path: Path, size: int) -> NDArray[np.uint8]:
    """Map a private copy, which overwriting ``path`` cannot change."""
    directory = path.parent if os.access(path.parent, os.W_OK) else Path(tempfile.gettempdir())
    return FileAllocator(directory, 0).spill(np.memmap(path, np.uint8, "r", shape=size))


@contextmanager
def _open_container(source: Source) -> Iterator[tuple[Path, Any, dict[str, Any]]]:
    path = source.get_content()
    if not isinstance(path, Path):
        raise InputError(f"{source.name}: a saved file is opened in place, not piped or compressed")
    failures = (safetensors.SafetensorError, OSError, *DESERIALIZATION_ERRORS)
    with (
        source.translate_errors("linkmine", *failures),
        safetensors.safe_open(path, "numpy") as file,
    ):
        description = json.loads((file.metadata() or {})[_METADATA_KEY])
        if description["version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{source.name} has format version {description['version']!r}, and this linkmine "
                f"reads versions up to {FORMAT_VERSION}. Upgrade linkmine"
            )
        yield path, file, description


def _view_arrays(buffer: NDArray[np.uint8], file: Any) -> dict[str, NDArray[Any]]:
    """View the arrays in place; safetensors, which has checked that they tile the file, copies."""
    start = 8 + int.from_bytes(buffer[:8].tobytes(), "little")
    arrays = {}
    for name in file.offset_keys():
        entry = file.get_slice(name)
        dtype = _DTYPES[entry.get_dtype()]
        array: NDArray[Any] = np.ndarray(entry.get_shape(), dtype, buffer, start)
        arrays[name] = np.require(array, requirements="A")
        start += array.nbytes
    return arrays


def _compute_checksum(contents: Contents, version: int) -> int:
    names = sorted(contents.arrays)
    manifest = json.dumps([contents.kind, contents.parameters, names], sort_keys=True)
    checksum = zlib.crc32(manifest.encode(), version if version >= 3 else 0)
    for name in names:
        for chunk in _iter_byte_chunks(contents.arrays[name]):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def pack_ids(ids: pl.Series) -> NDArray[Any]:
    """Encode ids as one array: integers unchanged, and strings as UTF-8 JSON."""
    if ids.dtype == pl.Int64:
        return ids.to_numpy()
    return np.frombuffer(json.dumps(ids.to_list(), ensure_ascii=False).encode(), np.uint8)


def unpack_ids(packed: NDArray[Any]) -> pl.Series:
    """Undo `pack_ids`."""
    if packed.dtype == np.int64 and packed.ndim == 1:
        return pl.Series(packed)
    ids = pl.Series(json.loads(packed.tobytes()), dtype=pl.String)
    if ids.dtype != pl.String or ids.has_nulls():
        raise ValueError("its ids are not all text")
    return ids
