"""A thread pool that ``KeyboardInterrupt`` cannot deadlock.

``concurrent.futures`` and ``Thread.start`` take shared locks in Python code, and an interruption
can leave one held. Here each shared step is one atomic call, so at worst an idle thread leaks.
"""

import _thread
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

type _Inbox = SimpleQueue[Task[Any]]

_POLL_INTERVAL = 0.1
_idle_inboxes: list[_Inbox] = []
_running_tasks: set[Task[Any]] = set()


class Task[Outcome]:
    """A call that starts at once on a pool thread."""

    _outcome: Outcome

    def __init__(self, function: Callable[[], Outcome]) -> None:
        self._unclaimed = [function]
        self._error: BaseException | None = None
        self._is_done = False
        self._done_lock = threading.Lock()
        self._done_lock.acquire()
        try:
            inbox = _idle_inboxes.pop()
        except IndexError:
            _thread.start_new_thread(_run_worker, (inbox := SimpleQueue(),))
        inbox.put(self)

    def cancel(self) -> bool:
        """Prevent the call, and return False if it has started already."""
        return self._claim() is not None

    def wait(self, poll: Callable[[], None] = lambda: None) -> None:
        """Wait for the call to end, and call ``poll`` at short intervals meanwhile."""
        while not (self._is_done or self._done_lock.acquire(timeout=_POLL_INTERVAL)):
            poll()

    def get_result(self) -> Outcome:
        """Wait, then return what the call returned or raise what it raised."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._outcome

    def _claim(self) -> Callable[[], Outcome] | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def _run(self, inbox: _Inbox) -> None:
        _running_tasks.add(self)
        try:
            if function := self._claim():
                self._outcome = function()
        except BaseException as error:
            self._error = error
        _running_tasks.remove(self)
        _idle_inboxes.append(inbox)  # first, so that the caller's next task reuses this thread
        self._is_done = True
        self._done_lock.release()


def _run_worker(inbox: _Inbox) -> None:
    while True:
        inbox.get()._run(inbox)


def _wait_for_tasks() -> None:
    """Let the tasks of an interrupted job end before the interpreter frees their memory."""
    while _running_tasks:
        time.sleep(0.01)


def _reset_pool() -> None:
    _idle_inboxes.clear()
    _running_tasks.clear()


# Unlike an atexit handler, this is not run by a command that exits at once on a signal.
threading._register_atexit(_wait_for_tasks)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):  # a child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_reset_pool)
