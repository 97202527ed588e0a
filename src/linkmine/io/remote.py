"""List and download files behind fsspec URLs."""

import glob
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from linkmine.io.urls import call_with_redaction, get_scheme, redact_location
from linkmine.runtime.errors import MissingPackageError, check_packages

_HTTP_SCHEMES = ("http", "https")
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "http": "aiohttp", "https": "aiohttp"}
_CONNECT_TIMEOUT_SECONDS = 30
_READ_TIMEOUT_SECONDS = 300


class RemoteFile(NamedTuple):
    """A file in a remote directory, or one that a glob matches."""

    name: str
    relative_path: str
    download: Callable[[Path], None]


def download_url(url: str, destination: Path) -> None:
    """Copy the file at ``url`` to a local path, in chunks."""
    call_with_redaction(url, lambda: _download_file(url, *_open_filesystem(url), destination))


def list_remote_files(url: str) -> tuple[list[RemoteFile], bool] | None:
    """Return the non-empty files of a directory or glob, and whether ``url`` is a glob.

    Return None if ``url`` names one file.
    """
    if get_scheme(url) in _HTTP_SCHEMES or re.search(r"\?\w+=", url):
        return None  # HTTP has no listings, and this "?" starts a query string
    return call_with_redaction(url, lambda: _list_files(url))


def get_glob_root(pattern: str) -> str:
    """Return the directories of a pattern before its first wildcard, with the final slash."""
    literal = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
    return literal[: literal.rfind("/") + 1]


def _list_files(url: str) -> tuple[list[RemoteFile], bool] | None:
    filesystem, path = _open_filesystem(url)
    filesystem.invalidate_cache()  # fsspec reuses instances, with their listings
    is_glob = glob.has_magic(path) and not filesystem.exists(path)
    if is_glob:
        root, entries = get_glob_root(path), filesystem.glob(path, detail=True)
    elif filesystem.isdir(path):
        root, entries = f"{path.rstrip('/')}/", filesystem.find(path, detail=True)
    else:
        return None
    files = [
        RemoteFile(
            redact_location(filesystem.unstrip_protocol(file_path)),
            file_path.removeprefix(root),
            partial(_download_file, url, filesystem, file_path),
        )
        for file_path, entry in entries.items()
        if entry["type"] == "file" and entry["size"] != 0
    ]
    return files, is_glob


def _download_file(url: str, filesystem: Any, path: str, destination: Path) -> None:
    call_with_redaction(url, lambda: filesystem.get_file(path, str(destination)))


def _open_filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    scheme = get_scheme(url) or ""
    if scheme in _PACKAGES:
        check_packages(f"Reading {scheme}:// URLs", _PACKAGES[scheme])
    options: dict[str, Any] = {}
    if scheme in _HTTP_SCHEMES:
        from aiohttp import ClientTimeout

        # aiohttp would normalise percent escapes, which a signature may cover, and would end
        # every download after five minutes.
        url = quote(url, safe="!#$%&'()*+,/:;=?@[]~")
        timeout = ClientTimeout(
            sock_connect=_CONNECT_TIMEOUT_SECONDS, sock_read=_READ_TIMEOUT_SECONDS
        )
        options = {scheme: {"encoded": True, "timeout": timeout}}
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except ImportError as error:  # fsspec's message names the package
        raise MissingPackageError(f"Reading {scheme}:// URLs needs a package: {error}") from None
    return filesystem, path
