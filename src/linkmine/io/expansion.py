"""Limits on how far a small file may expand, so that it cannot take gigabytes or minutes."""

import io
import zipfile
from collections.abc import Callable
from typing import IO

from linkmine.runtime.errors import InputError

MAX_RATIO = 500
FREE_BYTES = 64 << 20
"""The size up to which any ratio is allowed."""
MAX_WHITESPACE_BYTES = 1 << 20
_CHUNK_SIZE = 1 << 22


def check_expansion(name: str, expanded_size: int, stored_size: int, remedy: str) -> None:
    """Raise if ``stored_size`` bytes stand for too many."""
    if expanded_size > max(FREE_BYTES, MAX_RATIO * stored_size):
        raise InputError(
            f"{name} expands to over {FREE_BYTES >> 20} MiB and over {MAX_RATIO} times its size, "
            f"which exceeds the limit. {remedy}"
        )


def check_declared_count(name: str, node_count: int, stored_size: int) -> None:
    """Check a number of nodes that a file declares without listing them."""
    remedy = f"It declares {node_count:,} nodes: correct that number"
    check_expansion(name, 8 * node_count, stored_size, remedy)


def check_archive(name: str, archive: zipfile.ZipFile, remedy: str) -> None:
    """Check the declared sizes of an archive's members, beyond which none is read."""
    members = archive.infolist()
    expanded_size = sum(member.file_size for member in members)
    check_expansion(name, expanded_size, sum(member.compress_size for member in members), remedy)


class LimitedStream(io.BufferedIOBase):
    """A decompressing stream that raises once its content is past a limit."""

    def __init__(self, name: str, stream: IO[bytes], get_stored_size: Callable[[], int]) -> None:
        self._name, self._stream, self._get_stored_size = name, stream, get_stored_size
        self._size = self._whitespace_size = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_CHUNK_SIZE), b""))
        return self._check_chunk(self._stream.read(size))

    def read1(self, size: int = -1) -> bytes:
        return self.read(io.DEFAULT_BUFFER_SIZE if size < 0 else size)

    def _check_chunk(self, chunk: bytes) -> bytes:
        self._size += len(chunk)
        self._whitespace_size = self._whitespace_size + len(chunk) if chunk.isspace() else 0
        if self._whitespace_size > MAX_WHITESPACE_BYTES:
            raise InputError(
                f"{self._name} has a run of whitespace that exceeds the limit of "
                f"{MAX_WHITESPACE_BYTES >> 20} MiB for a compressed file"
            )
        if self._size > FREE_BYTES:
            check_expansion(self._name, self._size, self._get_stored_size(), "Decompress it first")
        return chunk
