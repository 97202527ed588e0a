"""Allocation of large (per-edge) arrays, in memory or in memory-mapped temporary files.

Code that builds such arrays calls `get_allocator` on the calling thread, and works with either.
"""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from linkmine.runtime.arrays import split_range
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory

_SHARED_FILE_BYTES = 1 << 28
_ALIGNMENT = 64


class Allocator:
    """Allocates arrays in memory."""

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an uninitialised array."""
        return np.empty(shape, dtype)

    def zeros(self, length: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return a zero-filled vector."""
        return np.zeros(length, dtype)

    def arange(self, start: int, length: int, dtype: DTypeLike, repeats: int = 1) -> NDArray[Any]:
        """Return ``length`` consecutive integers from ``start``, each ``repeats`` times."""
        numbers = self.empty((length, repeats), dtype)
        for chunk in split_range(length):
            values = np.arange(start + chunk.start, start + chunk.stop, dtype=dtype)
            numbers[chunk] = values[:, None]
        return numbers.ravel()

    def spill(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a long-lived ``array``, or a file-backed copy if memory is limited."""
        return array

    def concatenate(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Concatenate arrays of one dtype."""
        return np.concatenate(parts)

    def build_in_chunks(
        self, length: int, build_chunk: Callable[[slice], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return ``build_chunk(slice(0, length))``, possibly computed in chunks."""
        return build_chunk(slice(0, length))

    def take(self, array: NDArray[Any], selector: NDArray[Any]) -> NDArray[Any]:
        """Return ``array[selector]``, for a Boolean mask or an index array."""
        is_mask = selector.dtype == np.bool_
        return self.build_in_chunks(
            len(selector), lambda chunk: (array[chunk] if is_mask else array)[selector[chunk]]
        )

    def check_capacity(self, n_bytes: int, purpose: str) -> None:
        """Raise `InputError` if arrays of ``n_bytes`` cannot be allocated."""
        check_memory(n_bytes, purpose)

    def check_resident_capacity(self, n_bytes: int, purpose: str) -> None:
        """Raise `InputError` if ``n_bytes`` that must stay in memory exceed the budget."""


class FileAllocator(Allocator):
    """Allocates in memory up to a quarter of ``budget`` bytes, and then in temporary files.

    A file is deleted when its last array is freed.
    """

    def __init__(self, directory: Path, budget: float) -> None:
        self._directory = directory
        self._budget = budget
        self._remaining_memory = budget / 4
        # A thread claims a buffer by popping it. Ctrl-C could leave a lock held.
        self._shared_buffers: list[NDArray[np.uint8]] = []

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an array, which this allocator always fills with zeros."""
        n_bytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        if n_bytes <= self._remaining_memory:
            self._remaining_memory -= n_bytes
            return np.zeros(shape, dtype)
        if n_bytes > _SHARED_FILE_BYTES // 4:
            return self._map_temporary_file(n_bytes).view(dtype).reshape(shape)
        # Small arrays share a file, because each file holds a descriptor.
        try:
            shared = self._shared_buffers.pop()
        except IndexError:
            shared = np.empty(0, np.uint8)
        if n_bytes > len(shared):
            file_size = min(_SHARED_FILE_BYTES, max(16 * n_bytes, int(self._budget)))
            shared = self._map_temporary_file(file_size)
        buffer = shared[:n_bytes]
        self._shared_buffers.append(shared[-(-n_bytes // _ALIGNMENT) * _ALIGNMENT :])
        return buffer.view(dtype).reshape(shape)

    def zeros(self, length: int, dtype: DTypeLike) -> NDArray[Any]:
        return self.empty(length, dtype)

    def spill(self, array: NDArray[Any]) -> NDArray[Any]:
        return self.concatenate([array])

    def concatenate(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        result, start = self.empty(sum(map(len, parts)), parts[0].dtype), 0
        for part in parts:
            for chunk in split_range(len(part)):  # chunked so that Ctrl-C is handled promptly
                result[start + chunk.start : start + chunk.stop] = part[chunk]
            start += len(part)
        return result

    def build_in_chunks(
        self, length: int, build_chunk: Callable[[slice], NDArray[Any]]
    ) -> NDArray[Any]:
        return self.concatenate(
            [self.spill(build_chunk(chunk)) for chunk in split_range(length) or [slice(0, 0)]]
        )

    def check_capacity(self, n_bytes: int, purpose: str) -> None:
        if n_bytes > self._remaining_memory + (free := shutil.disk_usage(self._directory).free):
            raise InputError(
                f"{purpose} would need {n_bytes / 1e9:,.1f} GB in {self._directory}, "
                f"which has {free / 1e9:,.1f} GB free"
            )

    def check_resident_capacity(self, n_bytes: int, purpose: str) -> None:
        if n_bytes > max(self._budget, 1e8):
            raise InputError(
                f"{purpose} need more than {self._budget / 1e9:g} GB, as they stay in memory. "
                "Increase memory= (--memory), or use consecutive integer node ids from 0"
            )

    def _map_temporary_file(self, n_bytes: int) -> NDArray[np.uint8]:
        try:
            descriptor, path = tempfile.mkstemp(".part", ".linkmine-", self._directory)
            try:
                # Preallocate, or a later write to a full disk would kill the process.
                getattr(os, "posix_fallocate", lambda *_: None)(descriptor, 0, n_bytes)
                with open(descriptor, "r+b", closefd=False) as file:
                    mapped = np.memmap(file, np.uint8, "r+", shape=n_bytes)
            finally:
                os.close(descriptor)
                with suppress(PermissionError):  # Windows cannot unlink a mapped file
                    Path(path).unlink()
        except OSError as error:
            raise InputError(
                f"cannot allocate {n_bytes / 1e9:,.1f} GB in {self._directory}: {error.strerror}"
            ) from None
        return np.asarray(mapped)


_current_allocator: ContextVar[Allocator | None] = ContextVar("allocator", default=None)
_DEFAULT_ALLOCATOR = Allocator()


def get_allocator() -> Allocator:
    """Return the allocator of the current context."""
    return _current_allocator.get() or _DEFAULT_ALLOCATOR


@contextmanager
def use_allocator(allocator: Allocator) -> Iterator[None]:
    """Make ``allocator`` the current allocator inside the ``with`` block."""
    previous = _current_allocator.get()
    try:
        _current_allocator.set(allocator)  # inside the try, since Ctrl-C can follow any call
        yield
    finally:
        _current_allocator.set(previous)
