"""A CuPy simulator, so that the GPU engine's logic is tested on any machine.

Device arrays are a NumPy subclass that rejects host operands. A kernel's threads run sequentially
in reverse order, which is sufficient for shuffle-down operations within a warp.
"""

from collections import defaultdict
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np


def has_gpu():
    try:
        return import_module("cupy").cuda.runtime.getDeviceCount() > 0
    except ImportError, RuntimeError:
        return False


class DeviceArray(np.ndarray):
    device = nullcontext()

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **options):
        assert all(
            isinstance(operand, DeviceArray) or np.ndim(operand) == 0 for operand in inputs
        ), "host array"
        options |= {"out": tuple(map(np.asarray, out))} if out else {}
        host_arrays = (
            np.asarray(operand) if isinstance(operand, DeviceArray) else operand
            for operand in inputs
        )
        result = getattr(ufunc, method)(*host_arrays, **options)
        return out[0] if out else as_device_array(result)

    def set(self, host):
        assert (host.dtype, host.shape) == (self.dtype, self.shape)
        self[...] = host

    def get(self, out):
        assert (out.dtype, out.shape) == (self.dtype, self.shape)
        out[...] = self
        return out


def as_device_array(result):
    return result.view(DeviceArray) if isinstance(result, np.ndarray) else result


class Jit:
    def __init__(self):
        self.blockIdx, self.threadIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)

    def rawkernel(self):
        return lambda function: (
            lambda grid, block, arguments: self._run(function, grid, block, arguments)
        )

    def _run(self, function, grid, block, arguments):
        assert all(isinstance(operand, DeviceArray | np.generic) for operand in arguments)
        host_arrays = [np.asarray(operand) if operand.ndim else operand for operand in arguments]
        for self.blockIdx.x in range(grid[0]):
            self._shuffled_values = defaultdict(list)
            for self.threadIdx.x in reversed(range(block[0])):
                function(*host_arrays)

    def shfl_down_sync(self, mask, value, lane_offset):
        lane, lane_values = self.threadIdx.x, self._shuffled_values[self.threadIdx.x]
        lane_values.append(value)
        return (
            self._shuffled_values[lane + int(lane_offset)][len(lane_values) - 1]
            if lane % 32 + lane_offset < 32
            else value
        )

    def atomic_add(self, array, index, value):
        array[index] += value


def create_modules(get_free_bytes):
    """Return the fake modules to insert into ``sys.modules``."""
    cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
    cupy.__spec__ = SimpleNamespace()
    function_names = (
        "empty zeros ones full arange where concatenate ascontiguousarray argsort sort searchsorted"
    )
    for name in (*function_names.split(), "maximum", "multiply", "sign", "matmul"):
        setattr(
            cupy, name, lambda *a, _name=name, **k: as_device_array(getattr(np, _name)(*a, **k))
        )
    runtime = SimpleNamespace(
        memGetInfo=lambda: (get_free_bytes(), 0), CUDARuntimeError=RuntimeError
    )
    stream = SimpleNamespace(synchronize=lambda: None)
    cupy.cuda = SimpleNamespace(runtime=runtime, get_current_stream=lambda: stream)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
    cupyx.jit, cupyx.empty_pinned = Jit(), np.empty
    return {"cupy": cupy, "cupyx": cupyx}
