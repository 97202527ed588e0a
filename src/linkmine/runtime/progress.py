"""Progress reporting on standard error, for long-running tasks.

A terminal gets a progress bar. Other streams get periodic log lines if ``LINKMINE_PROGRESS`` is 1,
as the command line sets it, and nothing otherwise. ``LINKMINE_PROGRESS=0`` disables both.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

PROGRESS_VARIABLE = "LINKMINE_PROGRESS"
_INITIAL_DELAY_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 5.0
_is_suppressed: ContextVar[bool] = ContextVar("is_suppressed", default=False)


def log_progress(message: str) -> None:
    """Print one line of progress."""
    if _is_enabled():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def suppress_progress() -> Iterator[None]:
    """Suppress `Progress` inside the block, for an outer task that reports its own."""
    was_suppressed = _is_suppressed.get()
    try:
        _is_suppressed.set(True)
        yield
    finally:
        _is_suppressed.set(was_suppressed)


class Progress:
    """Reports one task's progress. During the initial delay, an update only reads the clock."""

    def __init__(self, task: str) -> None:
        self.task = task
        self._next_update_time = inf
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, fraction: float) -> None:
        """Report the completed ``fraction`` of the task, from 0 to 1."""
        if self._next_update_time == inf:  # start timing now: the first step may include compiling
            self._next_update_time = monotonic() + _INITIAL_DELAY_SECONDS
        if monotonic() < self._next_update_time or _is_suppressed.get():
            return
        fraction = min(max(fraction, 0.0), 1.0)
        if _is_terminal() and _is_enabled():
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=fraction)
        else:
            log_progress(f"{self.task}: {fraction:.0%}")
            self._next_update_time = monotonic() + _LOG_INTERVAL_SECONDS

    def _start_bar(self) -> rich.progress.Progress:
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self.task, total=1.0)
        bar.start()
        return bar


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _is_enabled() -> bool:
    setting = os.environ.get(PROGRESS_VARIABLE)
    return _is_terminal() if setting is None else setting != "0"
