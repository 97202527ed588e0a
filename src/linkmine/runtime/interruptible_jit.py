"""Keeping ``KeyboardInterrupt`` out of the code in which Numba cannot handle an exception.

Python runs signal handlers in the first bytecode after a signal, on the main thread. Numba runs
bytecode inside LLVM's callbacks, where an exception is lost, and when it boxes a returned array
or named tuple, where one causes a ``SystemError`` or a segmentation fault.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import boxing, pythonapi
from numba.core.compiler_lock import global_compiler_lock

from linkmine.runtime.parallel import run_with_polling


def compile_interruptibly(compile_kernel: Callable[[Any], Any], signature: Any) -> Any:
    """Compile or load a kernel off the main thread, with boxing that runs no bytecode."""

    def compile_with_native_boxing() -> Any:
        boxers = pythonapi._boxers.functions
        with global_compiler_lock:
            previous = {numba_type: boxers[numba_type] for numba_type in _NATIVE_BOXERS}
            boxers.update(_NATIVE_BOXERS)
            try:
                return compile_kernel(signature)
            finally:
                boxers.update(previous)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and not global_compiler_lock.is_locked():
        return run_with_polling(compile_with_native_boxing, lambda: None)
    return compile_with_native_boxing()


def _box_array(array_type: Any, value: Any, context: Any) -> Any:
    """Box as Numba does, but take the class ``ndarray`` from a constant instead of a pickle."""
    context.pyapi.unserialize = lambda _: _load_constant(np.ndarray, context)
    try:
        return boxing.box_array(array_type, value, context)
    finally:
        del context.pyapi.unserialize


def _box_named_tuple(tuple_type: Any, value: Any, context: Any) -> Any:
    """Call ``tuple.__new__``, because a named tuple's own constructor is bytecode."""
    items = boxing.box_tuple(tuple_type, value, context)
    constructor, tuple_class = (
        _load_constant(constant, context) for constant in (tuple.__new__, tuple_type.instance_class)
    )
    boxed = context.pyapi.call_function_objargs(constructor, (tuple_class, items))
    context.pyapi.decref(items)
    return boxed


def _load_constant(value: Any, context: Any) -> Any:
    return context.env_manager.read_const(context.env_manager.add_const(value))


_NATIVE_BOXERS = {
    types.Array: _box_array,
    types.NamedTuple: _box_named_tuple,
    types.NamedUniTuple: _box_named_tuple,
}
