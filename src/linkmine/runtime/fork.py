"""Failing at once in a forked child, where Polars would wait forever for the parent's threads."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType

from linkmine.runtime.errors import LinkmineError

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1]) + os.sep
_RUNTIME_DIRECTORY = str(Path(__file__).parent) + os.sep
_POLARS_THREAD_NAMES = ("polars-0", "async-executor")
_MONITORING_ID = 4  # one of the two that Python assigns to no kind of tool
_is_child_unsafe = False


def _inspect_parent() -> None:
    global _is_child_unsafe
    _is_child_unsafe = _is_child_unsafe or ("polars" in sys.modules and _has_polars_threads())


def _has_polars_threads() -> bool:
    if sys.platform != "linux":
        return True
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            if path.read_text().startswith(_POLARS_THREAD_NAMES):
                return True
    return False


def _guard_child() -> None:
    """Intercept linkmine's entry points, at no cost to a process that has not forked."""
    monitoring = sys.monitoring
    if _is_child_unsafe and monitoring.get_tool(_MONITORING_ID) is None:
        monitoring.use_tool_id(_MONITORING_ID, "linkmine")
        monitoring.register_callback(_MONITORING_ID, monitoring.events.PY_START, _reject_call)
        monitoring.set_events(_MONITORING_ID, monitoring.events.PY_START)


def _reject_call(code: CodeType, _offset: int) -> object:
    path, name = code.co_filename, code.co_name
    is_guarded = path.startswith(_PACKAGE_DIRECTORY) and not path.startswith(_RUNTIME_DIRECTORY)
    is_public = name[0].islower() or name in ("__repr__", "__getitem__", "__contains__")
    if not (is_guarded and is_public) or "<locals>" in code.co_qualname:
        return sys.monitoring.DISABLE
    raise LinkmineError(
        "this process was forked from one that had used linkmine or Polars, whose threads do not "
        "survive a fork. Read data and load models after the fork (gunicorn: no --preload; Celery: "
        "in worker_process_init), or start processes with multiprocessing's 'spawn' method"
    )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_inspect_parent, after_in_child=_guard_child)
