"""CUDA kernels, in the subset of Python that ``cupyx.jit`` compiles.

An array of length 1 is broadcast, and an empty ``weights`` array means weights of 1.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cupyx import jit

THREADS_PER_BLOCK = 256
ENTRIES_PER_THREAD = 64
_FULL_WARP_MASK = 0xFFFFFFFF


def _rawkernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile ``function``. The launcher takes a thread count, and then the kernel's arguments.

    CuPy warns of a decorator whose name lacks ``rawkernel``.
    """
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "experimental"
        compiled = jit.rawkernel()(function)

    def launch(n_threads: int, *arguments: Any) -> None:
        if n_threads:
            compiled((-(-n_threads // THREADS_PER_BLOCK),), (THREADS_PER_BLOCK,), arguments)

    launch.compiled = compiled  # type: ignore[attr-defined]
    return launch


@_rawkernel
def gather_segments(
    bounds: Any,
    stride: Any,
    n_lanes: Any,
    max_length: Any,
    n_segments: Any,
    indices: Any,
    weights: Any,
    values: Any,
    out: Any,
) -> None:
    """Set ``out`` to each segment's dot product with ``values``, or 0 above ``max_length``."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    segment = thread // n_lanes
    total = np.float64(0)
    if segment < n_segments:
        start = np.int64(bounds[segment * stride])
        stop = np.int64(bounds[segment * stride + 1])
        entry = start + thread % n_lanes
        while entry < stop and stop - start <= max_length:
            if weights.size > 0:
                total += values[indices[entry]] * weights[entry]
            else:
                total += values[indices[entry]]
            entry += n_lanes
    lane_offset = np.int32(n_lanes // 2)
    while lane_offset > 0:
        total += jit.shfl_down_sync(_FULL_WARP_MASK, total, np.uint32(lane_offset))
        lane_offset = np.int32(lane_offset // 2)
    if segment < n_segments and thread % n_lanes == 0:
        out[segment] = total


@_rawkernel
def scatter_segments(
    bounds: Any,
    stride: Any,
    n_lanes: Any,
    max_length: Any,
    n_segments: Any,
    indices: Any,
    weights: Any,
    values: Any,
    out: Any,
) -> None:
    """Add each segment's value, times the entry weights, to its columns of ``out`` atomically."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    segment = thread // n_lanes
    if segment < n_segments:
        start = np.int64(bounds[segment * stride])
        stop = np.int64(bounds[segment * stride + 1])
        value = values[segment * np.int64(values.size > 1)]
        entry = start + thread % n_lanes
        while entry < stop and stop - start <= max_length:
            if weights.size > 0:
                jit.atomic_add(out, indices[entry], value * weights[entry])
            else:
                jit.atomic_add(out, indices[entry], value)
            entry += n_lanes


@_rawkernel
def compute_residual(
    base: Any,
    scale: Any,
    scaled_iterate: Any,
    product: Any,
    residual: Any,
    n_threads: Any,
    stats: Any,
) -> None:
    """Apply `Engine.compute_residual`, and write each thread's three statistics to ``stats``."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    total_change = np.float64(0)
    largest_change = np.float64(0)
    total = np.float64(0)
    node = thread
    while node < np.int64(product.size):
        value = product[node] + base[node * np.int64(base.size > 1)]
        node_scale = scale[node * np.int64(scale.size > 1)]
        difference = np.float64(0)
        if node_scale != 0:
            difference = value - scaled_iterate[node] / node_scale
            total += value
        product[node] = value
        residual[node] = np.float32(difference)
        magnitude = max(difference, -difference)
        total_change += magnitude
        largest_change = max(largest_change, magnitude)
        node += n_threads
    stats[0, thread] = total_change
    stats[1, thread] = largest_change
    stats[2, thread] = total


@_rawkernel
def dot_rows(rows: Any, vector: Any, n_rows: Any, n_threads: Any, out: Any) -> None:
    """Set ``out[row, thread]`` to that thread's partial sum of ``rows[row] @ vector``."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    for row in range(n_rows):
        total = np.float64(0)
        position = thread
        while position < np.int64(vector.size):
            total += np.float64(rows[row, position]) * np.float64(vector[position])
            position += n_threads
        out[row, thread] = total


@_rawkernel
def combine_rows(rows: Any, factors: Any, n_rows: Any, out: Any) -> None:
    """Set ``out`` to ``factors @ rows[:n_rows]``."""
    position = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    if position < np.int64(out.size):
        total = np.float64(0)
        for row in range(n_rows):
            total += factors[row] * rows[row, position]
        out[position] = total


@_rawkernel
def dot_row_pairs(left: Any, rows: Any, right: Any, columns: Any, width: Any, out: Any) -> None:
    """Set ``out[i]`` to ``left[rows[i]] @ right[columns[i]]``, with eight lanes per entry."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    entry = thread // 8
    total = np.float32(0)
    if entry < np.int64(out.size):
        row = np.int64(rows[entry])
        column = np.int64(columns[entry])
        axis = thread % 8
        while axis < width:
            total += left[row, axis] * right[column, axis]
            axis += 8
    total += jit.shfl_down_sync(_FULL_WARP_MASK, total, np.uint32(4))
    total += jit.shfl_down_sync(_FULL_WARP_MASK, total, np.uint32(2))
    total += jit.shfl_down_sync(_FULL_WARP_MASK, total, np.uint32(1))
    if entry < np.int64(out.size) and thread % 8 == 0:
        out[entry] = total


@_rawkernel
def accumulate_weighted_rows(
    rows: Any, columns: Any, weights: Any, vectors: Any, width: Any, out: Any
) -> None:
    """Add each entry's weighted vector to its row. A thread sums one axis of several entries."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    axis = thread % width
    entry = thread // width * ENTRIES_PER_THREAD
    stop = min(entry + ENTRIES_PER_THREAD, np.int64(rows.size))
    if entry < stop:
        row = np.int64(rows[entry])
        total = np.float32(0)
        while entry < stop:
            if np.int64(rows[entry]) != row:
                jit.atomic_add(out, (row, axis), total)
                row = np.int64(rows[entry])
                total = np.float32(0)
            total += weights[entry] * vectors[np.int64(columns[entry]), axis]
            entry += 1
        jit.atomic_add(out, (row, axis), total)


@_rawkernel
def compute_group_maxima(scores: Any, group_size: Any, out: Any) -> None:
    """Find the maximum of each ``group_size`` scores, on eight lanes. No result is ``-inf``."""
    thread = np.int64(jit.blockIdx.x) * THREADS_PER_BLOCK + np.int64(jit.threadIdx.x)
    group = thread // 8
    maximum = np.float32(-3.4e38)
    if group < np.int64(out.size):
        position = thread % 8
        while position < group_size:
            maximum = max(maximum, scores[group * group_size + position])
            position += 8
    maximum = max(maximum, jit.shfl_down_sync(_FULL_WARP_MASK, maximum, np.uint32(4)))
    maximum = max(maximum, jit.shfl_down_sync(_FULL_WARP_MASK, maximum, np.uint32(2)))
    maximum = max(maximum, jit.shfl_down_sync(_FULL_WARP_MASK, maximum, np.uint32(1)))
    if group < np.int64(out.size) and thread % 8 == 0:
        out[group] = maximum
