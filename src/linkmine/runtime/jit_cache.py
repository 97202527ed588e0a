"""A cache of compiled kernels that several processes can fill at once.

Numba's cache numbers its files in a shared index. Two processes that compile different
signatures can take the same number, after which one signature runs the other's code.
"""

import hashlib
import inspect
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

_FILE_NAME = re.compile(r"_(?P<fingerprint>[0-9a-f]{12})-\d+\.(?P<python>py\w+)\.")


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Locates the cache beside the source, as the last resort if no directory is writable."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImplementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Names each cache file after its signature. The function's name must identify its source.

    Kernels cached beside the source are also found by a user without write access there, as in a
    container, unless ``NUMBA_CACHE_DIR`` is set.
    """

    _impl_class = _CacheImplementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        in_tree_directory = Path(inspect.getfile(function)).with_name("__pycache__")
        self._cache_file = _FilesByKey(self.cache_path, self._impl.filename_base, None)
        self._cache_file.fallback_directory = None if numba.config.CACHE_DIR else in_tree_directory

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without importing the whole compiler, a third of start-up time."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _FilesByKey(caching.IndexDataCacheFile):  # type: ignore[misc]
    fallback_directory: Path | None = None

    def save(self, key: Any, data: Any) -> None:
        name, content = self._get_file_name(key), self._dump(data)
        with suppress(OSError):  # on a full or read-only disk, the next run recompiles
            with self._open_for_write(self._data_path(name)) as file:
                file.write(content + _compute_checksum(content))
            if match := _FILE_NAME.search(name):
                _remove_stale_files(Path(self._cache_path), *match.groups())

    def load(self, key: Any) -> Any:
        """Return the cached kernel, or None if its file is missing or corrupt."""
        for directory in filter(None, (self._cache_path, self.fallback_directory)):
            with suppress(OSError):
                stored = Path(directory, self._get_file_name(key)).read_bytes()
                if stored[4:] and stored[-4:] == _compute_checksum(stored[:-4]):
                    return pickle.loads(stored[:-4])
        return None

    def _get_file_name(self, key: Any) -> Any:
        digest = hashlib.sha256(repr((key, bool(numba.config.BOUNDSCHECK))).encode())
        return self._data_name(int.from_bytes(digest.digest()[:8]))


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


@cache
def _remove_stale_files(directory: Path, fingerprint: str, python_tag: str) -> None:
    """Delete the kernels that this Python version compiled from other source code."""
    for path in directory.glob("*.nb[ci]*"):
        match = _FILE_NAME.search(path.name)
        if match and match["python"] == python_tag and match["fingerprint"] != fingerprint:
            path.unlink(missing_ok=True)
