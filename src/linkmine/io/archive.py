"""The members of a zip archive as sources, decompressed as they are read."""

import lzma
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from linkmine.io.expansion import check_archive
from linkmine.io.source import Source
from linkmine.io.table.formats import TABLE_SUFFIXES
from linkmine.runtime.errors import InputError

ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,  # an unsupported compression method or version
    UnicodeDecodeError,  # in a member's name
)
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_ENCRYPTED_FLAG = 0x1


class ZipMember(Source):
    """A file in a zip archive."""

    def __init__(
        self, parent: Source, archive: zipfile.ZipFile, info: zipfile.ZipInfo, encoding: str | None
    ) -> None:
        self._set_name(f"{parent.name}/{info.filename}", encoding)
        self._parent = parent  # it may own a temporary file
        self._archive, self._info, self.stored_size = archive, info, info.file_size
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise InputError(f"{self.name} is encrypted: extract it first")
        self._read_head()

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        # A UnicodeDecodeError while the member is open is about its text, not the archive.
        errors = [error for error in ZIP_ERRORS if error is not UnicodeDecodeError]
        with self._translate_errors(*errors), self._archive.open(self._info) as raw:
            yield raw


def open_archive(source: Source) -> zipfile.ZipFile | None:
    """Open a zip archive. Return None for other files, including workbooks and NumPy's npz."""
    is_zip = source.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not is_zip or source.suffix == ".npz" or TABLE_SUFFIXES.get(source.suffix) == "xlsx":
        return None
    file = source.get_local_path().open("rb")
    try:
        with source.translate_errors("zip", *ZIP_ERRORS, OSError, ValueError):
            archive = zipfile.ZipFile(file)
    except InputError:
        file.close()
        if source.suffix == ".zip":
            raise
        return None
    # The members share one open archive, so that its directory is parsed once.
    weakref.finalize(archive, file.close)
    check_archive(source.name, archive, "Extract it first")
    names = archive.namelist()
    is_npz = source.suffix != ".zip" and all(name.endswith(".npy") for name in names)
    return None if is_npz or not _WORKBOOK_MEMBERS.isdisjoint(names) else archive
