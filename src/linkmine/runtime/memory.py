"""Rejecting work that cannot fit in memory, before it starts."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from linkmine.runtime.errors import InputError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_DIRECTORY = Path("/proc/self")


def check_memory(n_bytes: int, purpose: str) -> None:
    """Raise if ``purpose`` needs more memory than this process may use."""
    if n_bytes > (limit := get_memory_limit()):
        raise InputError(
            f"{purpose} would need {_format_size(n_bytes)} of memory, "
            f"and this process may use {_format_size(limit)}"
        )


def _format_size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:,.{int(n_bytes < 1e10)}f} GB"


def get_memory_limit() -> int:
    """Return the minimum of physical memory, the cgroup limit and the resource limits."""
    if sys.platform == "win32":
        return 1 << 40
    return min([_get_machine_limit(), *_iter_process_limits()])


@cache
def _get_machine_limit() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_iter_cgroup_limits()])


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control group and its ancestors, in version 1 or 2."""
    lines: list[str] = []
    with suppress(OSError):
        lines = (_PROCESS_DIRECTORY / "cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(path.lstrip("/"))
        for ancestor in group, *group.parents:
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                yield int((_CGROUP_ROOT / controllers / ancestor / name).read_text())


def _iter_process_limits() -> Iterator[int]:
    """Yield what is left of ``ulimit -v`` and ``ulimit -d``, of which libraries reserve much."""
    import resource

    for resource_id, statm_index in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (limit := resource.getrlimit(resource_id)[0]) != resource.RLIM_INFINITY:
            with suppress(OSError):
                page_count = int((_PROCESS_DIRECTORY / "statm").read_text().split()[statm_index])
                limit -= page_count * resource.getpagesize()
            yield max(limit, 0)
