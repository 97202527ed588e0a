"""Timeouts and a connection limit, so that stalled clients cannot exhaust the server."""

import asyncio
import sys
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from linkmine.serve.schemas import READ_TIMEOUT

_MAX_CONNECTION_COUNT = 10_000
_RESERVED_DESCRIPTOR_COUNT = 128


def create_protocol_class() -> type[asyncio.Protocol]:
    """Return uvicorn's HTTP protocol with timeouts, and with a limit of connections."""
    max_connection_count = _raise_descriptor_limit()
    open_connections: dict[Any, None] = {}  # an ordered set, oldest first

    class TimeoutProtocol(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            if len(open_connections) >= max_connection_count:
                idle = (other for other in open_connections if other.is_waiting_for_client())
                next(idle, self).abort()
            open_connections[self] = None
            self._timer = self.loop.call_later(READ_TIMEOUT, self._check_progress, None)

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            open_connections.pop(self, None)
            super().connection_lost(exc)

        def is_waiting_for_client(self) -> bool:
            cycle = self.cycle
            return not cycle or cycle.response_complete or cycle.more_body or self.flow.write_paused

        def abort(self) -> None:
            open_connections.pop(self, None)
            self.transport.abort()

        def _check_progress(self, previous_cycle: object) -> None:
            if self.cycle is previous_cycle and self.is_waiting_for_client():
                self.abort()
            else:
                self._timer = self.loop.call_later(READ_TIMEOUT, self._check_progress, self.cycle)

    return TimeoutProtocol


def _raise_descriptor_limit() -> int:
    """Raise the file descriptor limit if possible, and return the maximum connection count."""
    if sys.platform == "win32":
        return _MAX_CONNECTION_COUNT
    import resource

    required_count = _MAX_CONNECTION_COUNT + _RESERVED_DESCRIPTOR_COUNT
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (required_count if limit == resource.RLIM_INFINITY else limit for limit in limits)
    if soft < required_count:
        with suppress(ValueError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(required_count, hard), limits[1]))
            soft = min(required_count, hard)
    return max(
        min(soft, required_count) - _RESERVED_DESCRIPTOR_COUNT,
        soft // 2 if soft < required_count else 0,
    )
