"""Type aliases for the arrays that kernels take, and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Indices are unsigned so that Numba omits the wraparound check for negative indices.
type IndexArray = NDArray[np.uint32]
type OffsetArray = NDArray[np.int64]
type Int64Array = NDArray[np.int64]
type UInt64Array = NDArray[np.uint64]
type Float64Array = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type ByteArray = NDArray[np.uint8]
type BoolArray = NDArray[np.bool_]


# glibc gives scratch memory back to the system after every block of work, and faults it in again
# for the next, until it has once seen a large block freed (mallopt(3), M_MMAP_THRESHOLD).
np.empty(30 << 20, np.uint8)


def as_readonly[Array: NDArray[Any] | None](array: Array) -> Array:
    """Return a contiguous, read-only view.

    Numba compiles once for each mix of writable and read-only arguments, so arrays that
    could be either, such as those from Polars or a saved file, pass through here.
    """
    if array is None:
        return array
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view  # type: ignore[return-value]


def split_range(length: int, size: int = 1 << 20) -> list[slice]:
    """Split ``range(length)`` into slices of ``size``, to bound the temporaries of expressions."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def subsample(values: NDArray[Any], max_count: int = 1 << 20) -> NDArray[Any]:
    """Return a strided view of at most ``max_count`` values, for approximate statistics."""
    return values[:: len(values) // max_count + 1]


def as_float32(values: ArrayLike) -> Float32Array:
    """Return values as 32-bit floats."""
    return np.asarray(values, np.float32)
