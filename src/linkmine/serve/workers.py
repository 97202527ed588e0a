"""A supervisor of worker processes.

Unlike uvicorn's, it reports why a worker could not start, and its workers exit if it is killed.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from prometheus_client.multiprocess import mark_process_dead

from linkmine.runtime.errors import InputError, LinkmineError
from linkmine.runtime.signals import termination_handler
from linkmine.serve.metrics import DIRECTORY_VARIABLE
from linkmine.serve.reloader import log

type Serve = Callable[[Callable[[], None]], None]
"""Runs a server until SIGTERM, and calls its argument when it is about to accept requests."""

_RESTART_DELAY = 1.0
_STOP_TIMEOUT = 10.0


class _InterpreterSettings(NamedTuple):
    """What a spawned process does not inherit."""

    log_level: int
    switch_interval: float
    gc_threshold: int


def supervise_workers(serve: Serve, worker_count: int, on_ready: Callable[[], None]) -> None:
    """Run ``serve`` in ``worker_count`` processes until interrupted, replacing any that exits."""
    workers: dict[BaseProcess, Connection] = {}
    with termination_handler.install(), _create_metrics_directory():
        try:
            for _ in range(worker_count):
                _start_worker(serve, workers)
            for connection in workers.values():
                _wait_until_ready(connection)
            on_ready()
            while True:
                exited = wait([process.sentinel for process in workers])
                for process in [process for process in workers if process.sentinel in exited]:
                    _replace_worker(serve, process, workers)
        finally:
            _stop_workers(workers)


@contextmanager
def _create_metrics_directory() -> Iterator[None]:
    """Name an empty directory in the environment, which workers read when they start."""
    previous = os.environ.get(DIRECTORY_VARIABLE)
    with tempfile.TemporaryDirectory(prefix="linkmine-metrics-", dir=previous) as directory:
        os.environ[DIRECTORY_VARIABLE] = directory
        try:
            yield
        finally:
            del os.environ[DIRECTORY_VARIABLE]
            if previous is not None:
                os.environ[DIRECTORY_VARIABLE] = previous


def _start_worker(serve: Serve, workers: dict[BaseProcess, Connection]) -> None:
    context = multiprocessing.get_context("spawn")  # Polars's threads do not survive a fork
    receiver, sender = context.Pipe(duplex=False)
    settings = _InterpreterSettings(
        log.getEffectiveLevel(), sys.getswitchinterval(), gc.get_threshold()[0]
    )
    process = context.Process(target=_run_worker, args=(serve, sender, settings))
    with sender, termination_handler.defer():
        process.start()
        workers[process] = receiver


def _wait_until_ready(connection: Connection) -> None:
    try:
        error = connection.recv()
    except EOFError:
        raise LinkmineError("a worker exited before it accepted requests") from None
    if error is not None:
        raise InputError(error)


def _replace_worker(
    serve: Serve, process: BaseProcess, workers: dict[BaseProcess, Connection]
) -> None:
    process.join()
    mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
    with workers.pop(process) as connection:
        reason = None
        with suppress(EOFError):
            reason = connection.recv()
    time.sleep(_RESTART_DELAY)
    log.warning(
        "Replacing worker %d: %s.", process.pid, reason or f"its exit code is {process.exitcode}"
    )
    _start_worker(serve, workers)


def _stop_workers(workers: dict[BaseProcess, Connection]) -> None:
    """Let the workers finish their requests, and kill those that exceed the timeout."""
    for process in workers:
        process.terminate()
    deadline = time.monotonic() + _STOP_TIMEOUT
    for process, connection in workers.items():
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        connection.close()


def _run_worker(serve: Serve, connection: Connection, settings: _InterpreterSettings) -> None:
    """Send None when ready, or else the message of an `InputError`."""
    logging.basicConfig(format=f"Worker {os.getpid()}: %(message)s")
    log.setLevel(settings.log_level)
    sys.setswitchinterval(settings.switch_interval)
    gc.set_threshold(settings.gc_threshold)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt), termination_handler.install():
        try:
            serve(lambda: connection.send(None))
        except InputError as error:
            connection.send(str(error))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
