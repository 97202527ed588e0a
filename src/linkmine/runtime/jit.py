"""Decorators that compile functions with Numba. All compiler options are set here."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from linkmine.runtime.interruptible_jit import compile_interruptibly
from linkmine.runtime.jit_cache import KernelCache
from linkmine.runtime.progress import log_progress

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use, cached on disk and free of the GIL.

    Kernels do not check bounds: validate before calling one.
    """
    return _compile(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `kernel` whose floating-point sums may be reassociated for vectorisation.

    The order is fixed at compile time, so results are reproducible on one machine.
    """
    return _compile(function, fastmath={"reassoc", "contract"})


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into each kernel that calls it, so that the call costs nothing.

    It cannot allocate. In exchange, using its arrays does no atomic reference counting.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that may allocate, and that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def _compile[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    # Numba names the cache after the function and watches only that function's own file.
    function.__qualname__ += f"_{_compute_fingerprint()}"
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    compiled.compile = partial(compile_interruptibly, compiled.compile)
    with suppress(RuntimeError):  # no cache locator is usable
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


@cache
def _compute_fingerprint() -> str:
    """Hash everything that compiled code depends on."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()  # this file holds the marker too
        if b"runtime.jit import" in source or path.name == "interruptible_jit.py":
            digest.update(source)
    return digest.hexdigest()[:12]


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Logs one message when the first kernel misses the cache and has to be compiled."""

    has_logged = False

    def on_start(self, start_event: event.Event) -> None:
        module = start_event.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("linkmine.") and not self.has_logged:
            self.has_logged = True
            log_progress("Compiling for this machine. Later runs skip this step.")

    def on_end(self, end_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
