"""Scratch buffers that are reused across chunks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class ScratchPool[Scratch]:
    """A pool that calls ``factory`` once for each thread that needs a buffer concurrently."""

    def __init__(self, factory: Callable[[], Scratch]) -> None:
        self._factory = factory
        self._idle = list[Scratch]()
        self.buffers: list[Scratch] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._factory,)  # buffers are not sent to other processes

    @contextmanager
    def borrow(self) -> Iterator[Scratch]:
        """Yield a buffer. After an exception it may be dirty, so it is not reused."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            self.buffers.append(scratch := self._factory())
        yield scratch
        self._idle.append(scratch)
