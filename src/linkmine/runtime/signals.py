"""Making SIGTERM and SIGHUP unwind a command as Ctrl-C does, so that its cleanup runs."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


class TerminationHandler:
    """Raises ``KeyboardInterrupt`` for each terminating signal, and records the last one."""

    def __init__(self) -> None:
        self.signal_number: int = signal.SIGINT
        self._is_deferring = self._is_pending = self._has_raised = False

    def __call__(self, signal_number: int, _frame: object) -> None:
        self.signal_number, self._is_pending = signal_number, self._is_deferring
        if not self._is_deferring:
            self._has_raised = True
            raise KeyboardInterrupt

    @contextmanager
    def install(self) -> Iterator[None]:
        """Handle the signals that are not ignored, as SIGHUP is under ``nohup``."""
        numbers = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
        previous = {
            number: signal.signal(number, self)
            for number in numbers
            if _is_main_thread() and signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        self._has_raised = False
        try:
            yield
        except Exception as error:
            # Polars can discard an interruption in native code, and raise a TypeError instead.
            if self._has_raised:
                raise KeyboardInterrupt from error
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def defer(self) -> Iterator[None]:
        """Postpone the interruption to the end of a block that must not be left half done."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self._is_pending:
            self._is_pending = False
            raise KeyboardInterrupt


termination_handler = TerminationHandler()


def allow_interrupted_reads() -> None:
    """Let Ctrl-C end a blocking read, which Polars's SIGINT handler has the system restart."""
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
