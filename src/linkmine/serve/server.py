"""The uvicorn server."""

import gc
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI

from linkmine.io.source import PathLike
from linkmine.runtime.errors import InputError
from linkmine.runtime.validation import check_int
from linkmine.serve.app import create_app
from linkmine.serve.catalogue import CatalogueOptions
from linkmine.serve.connections import create_protocol_class
from linkmine.serve.middleware import is_loopback_host
from linkmine.serve.reloader import log
from linkmine.serve.workers import supervise_workers

_MIN_KEY_LENGTH = 16
_MAX_WORKER_COUNT = 256
_SHUTDOWN_TIMEOUT = 3
# On a shared listener, one worker can accept a client's whole pool of connections. Linux spreads
# connections over listeners with SO_REUSEPORT.
_HAS_PORT_BALANCING = sys.platform == "linux"


def run(
    path: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    titles: Any = None,
    api_key: str | None = None,
    catalogue: Any = None,
    catalogue_options: CatalogueOptions | None = None,
    events: PathLike | None = None,
    workers: int = 1,
) -> None:
    """Serve `create_app` until interrupted. A non-loopback ``host`` requires ``api_key``.

    Several ``workers`` are spawned processes, so a script needs ``if __name__ == "__main__"``.
    """
    if not api_key and not is_loopback_host(host):
        raise InputError(
            f"anyone who reaches {host or 'this machine'} could read every user's list. Set an API "
            "key: LINKMINE_API_KEY on the command line, or api_key="
        )
    if api_key and (len(api_key) < _MIN_KEY_LENGTH or not api_key.isascii()):
        raise InputError(f"an API key needs at least {_MIN_KEY_LENGTH} ASCII characters")
    port = check_int("port", port, 0, 65535)
    workers = check_int("workers", workers, 1, _MAX_WORKER_COUNT)
    app_factory = partial(
        create_app,
        path,
        titles=titles,
        api_key=api_key,
        catalogue=catalogue,
        catalogue_options=catalogue_options,
        events=events,
    )
    if workers == 1:
        app = app_factory()
        with _create_listener(host, port) as listener:
            _serve_app(app, listener, partial(_log_address, host, listener.getsockname()[1]))
        return
    with ExitStack() as stack:
        listener = stack.enter_context(_create_listener(host, port))  # fails if the port is in use
        port = listener.getsockname()[1]
        shared_listener: socket.socket | None = listener
        if _HAS_PORT_BALANCING:
            reservation = stack.enter_context(socket.socket(listener.family))
            listener.close()
            for option in socket.SO_REUSEADDR, socket.SO_REUSEPORT:
                reservation.setsockopt(socket.SOL_SOCKET, option, 1)
            reservation.bind((host, port))
            shared_listener = None
        serve = partial(_serve_worker, app_factory, shared_listener, host, port)
        supervise_workers(serve, workers, partial(_log_address, host, port))


def _log_address(host: str, port: int) -> None:
    url_host = f"[{host}]" if ":" in host else host
    log.info("Serving on http://%s:%d, with its routes at /docs.", url_host, port)


def _create_listener(host: str, port: int, *, reuse_port: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, reuse_port=reuse_port
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _serve_worker(
    app_factory: Callable[[], FastAPI],
    shared_listener: socket.socket | None,
    host: str,
    port: int,
    on_ready: Callable[[], None],
) -> None:
    app = app_factory()  # before listening, so that no connection waits for it
    with shared_listener or _create_listener(host, port, reuse_port=True) as listener:
        _serve_app(app, listener, on_ready)


def _serve_app(app: FastAPI, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    config = uvicorn.Config(
        app,
        http=create_protocol_class(),
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
    )
    gc.freeze()  # a full collection would otherwise scan Numba's objects, and stall requests
    on_ready()
    uvicorn.Server(config).run([listener])
