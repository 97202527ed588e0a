"""An input, compressed or not, that can be opened more than once."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO, TextIO, cast

from linkmine.io.expansion import LimitedStream
from linkmine.io.line_sampling import sample_line_blocks
from linkmine.io.remote import download_url
from linkmine.io.urls import (
    get_display_name,
    get_scheme,
    is_connection_string,
    redact_location,
    resolve_local_url,
)
from linkmine.runtime.errors import InputError, summarize_error
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_option, format_value
from linkmine.runtime.signals import allow_interrupted_reads

type PathLike = str | os.PathLike[str]

# Keyed by standard library module. A zstd file may start with a skippable frame.
_CODEC_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "lzma": re.compile(rb"\xfd7zXZ\x00"),
    "compression.zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_CODEC_ERRORS = {"lzma": "LZMAError", "compression.zstd": "ZstdError"}
_SIGNATURE_SIZE = 10
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.IGNORECASE)
_SAMPLED_PREFIX_SIZE = 8 << 20
_MAX_BYTES_PER_CHARACTER = 4
_CHUNK_SIZE = 1 << 24
_PARSING_MEMORY_FACTOR = 4  # a lower bound on peak memory per byte of content that is read whole


def get_suffix(path: PathLike) -> str:
    """Return the lower-case extension that names an output's format, looking past ``.gz``."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def strip_compression_suffix(name: str) -> str:
    """Remove ``.gz``, ``.bz2``, ``.xz`` or ``.zst`` from the end of a file name."""
    return _COMPRESSION_SUFFIX.sub("", name)


def get_format_suffix(name: str) -> str:
    """Return the lower-case extension that names an input's format."""
    return Path(strip_compression_suffix(get_display_name(name))).suffix.lower()


def expand_home(location: str) -> Path:
    """Expand ``~``. A name such as ``~$book.xlsx``, which names no user, stays as it is."""
    return Path(os.path.expanduser(location))  # noqa: PTH111


class Source:
    """One file, from a path or URL. ``"-"`` is standard input. Failures become `InputError`.

    With ``fetch``, ``path`` is only a name: ``fetch`` writes the content to a temporary file,
    which is deleted with the source. A URL is downloaded in the same way.
    """

    # Set by sources that are tables and have no bytes.
    table_format: str | None = None
    stored_size: int
    """The number of bytes before any decompression."""
    _buffer: bytes | None  # a pipe can be read only once

    def __init__(
        self,
        path: PathLike,
        encoding: str | None = None,
        *,
        fetch: Callable[[Path], None] | None = None,
    ) -> None:
        location = resolve_local_url(os.fspath(path))
        self._set_name("standard input" if path == "-" else redact_location(location), encoding)
        if fetch is None and get_scheme(location):
            fetch = partial(download_url, location)
        elif fetch is None and redact_location(location) != location and not os.path.lexists(path):
            # An OSError would quote the credentials.
            reason = (
                "pass a postgresql:// URL instead of a connection string"
                if is_connection_string(location)
                else "a URL must be a string, not a Path"
            )
            raise InputError(f"cannot read {self.name}: {reason}")
        with self._translate_errors():
            self.path = self._create_temporary_file() if fetch else expand_home(location)
            allow_interrupted_reads()
            if fetch is not None:
                fetch(self.path)
            elif path == "-":
                self._buffer = sys.stdin.buffer.read()
            elif not self.path.is_file():
                self._buffer = self.path.read_bytes()
            self.stored_size = (
                self.path.stat().st_size if self._buffer is None else len(self._buffer)
            )
        self._read_head()

    def _set_name(self, name: str, encoding: str | None) -> None:
        """Initialise the attributes that do not depend on the content."""
        self.name = name
        self.suffix = get_format_suffix(name)
        self.head = b""
        self._encoding = encoding
        self._buffer = None
        self._open_file: IO[bytes] | None = None
        self._decompressed_path: Path | None = None

    def _read_head(self) -> None:
        with self.open_binary() as stream:
            self.head = stream.read(1024)
        if not self.head:
            raise InputError(f"{self.name} is empty")

    def _create_temporary_file(self) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="linkmine-")
        os.close(descriptor)
        weakref.finalize(self, _delete_file, Path(name), os.getpid())
        return Path(name)

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") if self._buffer is None else io.BytesIO(self._buffer) as raw:
            yield raw

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Open the content as bytes, decompressed as they are read."""
        with self._translate_errors(), self._open_raw() as raw:
            self._open_file = raw
            signature = raw.read(_SIGNATURE_SIZE)
            raw.seek(0)
            codec = next((n for n, p in _CODEC_SIGNATURES.items() if p.match(signature)), None)
            if codec is None:
                yield raw
                return
            module = self._import_codec(codec)
            errors = [getattr(module, _CODEC_ERRORS[codec])] if codec in _CODEC_ERRORS else []
            with self._translate_errors(*errors), module.open(raw) as stream:
                yield cast(IO[bytes], LimitedStream(self.name, stream, raw.tell))

    def _import_codec(self, codec: str) -> ModuleType:
        try:
            return import_module(codec)
        except ImportError:
            raise InputError(
                f"cannot decompress {self.name}: this Python was built without {codec}"
            ) from None

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Open the content as text, with every kind of line end read as a line feed."""
        with self.open_binary() as stream:
            try:
                text = io.TextIOWrapper(stream, encoding=self._encoding or "utf-8-sig")
            except LookupError:
                raise InputError(f"unknown encoding {format_value(self._encoding)}") from None
            with text:
                yield text

    def get_content(self) -> Path | bytes:
        """Return the path if a library can read it as it is, and else the bytes."""
        with self.open_binary() as stream:
            if isinstance(stream, io.BufferedReader):
                return self.path
            return b"".join(self.iter_chunks(stream))

    def iter_chunks[T: (str, bytes)](self, stream: IO[T]) -> Iterator[T]:
        """Yield a stream that will be held whole, and raise before it exhausts the memory."""
        size = 0
        while chunk := stream.read(_CHUNK_SIZE):
            size += len(chunk)
            check_memory(size * _PARSING_MEMORY_FACTOR, f"Reading {self.name}")
            yield chunk

    def get_local_path(self) -> Path:
        """Return a file with the decompressed content, which exists as long as this source."""
        if self._decompressed_path is None:
            with self.open_binary() as stream:
                if isinstance(stream, io.BufferedReader):
                    return self.path
                with (path := self._create_temporary_file()).open("wb") as file:
                    shutil.copyfileobj(stream, file)
            self._decompressed_path = path
        return self._decompressed_path

    def sample_text(
        self, block_count: int, block_size: int, prefix_size: int = _SAMPLED_PREFIX_SIZE
    ) -> list[str]:
        """Return blocks of whole lines, of about ``block_size`` characters, evenly spaced.

        They do not overlap or include the first line. In an uncompressed UTF-8 file the last one
        ends the file; in any other they come from the first ``prefix_size`` characters. The list
        is empty if the text has fewer than ``block_count * block_size`` characters.
        """
        min_length = block_count * block_size
        with self.open_text() as text:
            if (
                isinstance(text.buffer, io.BufferedReader | io.BytesIO)
                and codecs.lookup(text.encoding).name in ("utf-8", "utf-8-sig")
                and self.stored_size >= min(min_length * _MAX_BYTES_PER_CHARACTER, prefix_size)
                and self.stored_size >= min_length
            ):
                return sample_line_blocks(text.buffer, block_count, block_size)
            prefix = text.read(prefix_size)
            if text.read(1):
                prefix = prefix[: prefix.rfind("\n") + 1]
            elif len(prefix) < min_length:
                return []
            return sample_line_blocks(io.BytesIO(prefix.encode()), block_count, block_size)

    def get_fraction_read(self) -> float:
        """Return the fraction of the stored bytes that the open stream has consumed."""
        file = self._open_file
        return 1.0 if file is None or file.closed else file.tell() / self.stored_size

    def check_text(self, text: str) -> str:
        """Return decoded content unless it holds a NUL, which no text file does."""
        if "\0" in text:
            raise InputError(
                f"{self.name} holds NUL bytes, so it is binary or damaged. "
                f"If it is UTF-16 text, set {format_option('encoding')}"
            )
        return text

    @contextmanager
    def _translate_errors(self, *corruption_errors: type[Exception]) -> Iterator[None]:
        corruption_errors += (EOFError, zlib.error, gzip.BadGzipFile)
        try:
            yield
        except corruption_errors as error:
            raise InputError(f"{self.name} is truncated or damaged: {error}") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self._encoding or 'UTF-8'} text. If it is not a binary file, "
                f"name its encoding, such as cp1252 or utf-16, with {format_option('encoding')}"
            ) from None

    @contextmanager
    def translate_errors(self, kind: str, *failures: type[BaseException]) -> Iterator[None]:
        """Convert a parsing library's exceptions to `InputError`."""
        try:
            yield
        except InputError:
            raise
        except failures as error:
            cause = summarize_error(error)
            raise InputError(f"{self.name} is not a valid {kind} file: {cause}") from None


def _delete_file(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child inherits finalizers
        with suppress(OSError):  # Windows cannot delete a mapped file
            path.unlink()
