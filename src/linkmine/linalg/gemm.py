"""Dense matrix products (GEMM) and inversion, built on one register-tile microkernel.

Unlike BLAS, they respect ``threads``, can be interrupted, and can be fused with the next operation.
Rows are padded to a multiple of `SIMD_WIDTH`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import config
from threadpoolctl import OpenBLASController, ThreadpoolController

from linkmine.runtime.arrays import Float32Array, Float64Array, as_readonly
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_size, split_evenly
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    SimdVector,
    VectorCount,
    aligned_zeros,
    full,
    get_vector_count,
    load,
    store,
)

# Four rows of a tile must fit in the registers. No result depends on its width.
WIDEST_TILE = 64 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features().flatten()) else 16
_ROWS_PER_BLOCK = 128
_PIVOT_BLOCK_SIZE = 256
_PRODUCTS_PER_NANOSECOND = 64


@inlined
def multiply_tile(
    left: Float32Array,
    rows: tuple[Any, Any, Any, Any],
    right: Float32Array,
    column: int,
    width: VectorCount,
) -> tuple[SimdVector, SimdVector, SimdVector, SimdVector]:
    """Return four ``rows`` of ``left @ right``, for ``width`` vectors starting at ``column``."""
    first = second = third = fourth = full(0.0, width)
    for inner in range(np.uint64(len(right))):
        right_row = load(right, (inner, column), width)
        first += right_row * left[np.uint64(rows[0]), inner]
        second += right_row * left[np.uint64(rows[1]), inner]
        third += right_row * left[np.uint64(rows[2]), inner]
        fourth += right_row * left[np.uint64(rows[3]), inner]
    return first, second, third, fourth


def pack_panels(right: Any, tile_width: int = WIDEST_TILE) -> Float32Array:
    """Pack a matrix into contiguous panels of ``tile_width`` columns, zero-padding the last."""
    depth, n_columns = right.shape
    full_panel_count, remainder = divmod(n_columns, tile_width)
    panels = aligned_zeros(full_panel_count + bool(remainder), depth, tile_width)
    full_panels = right[:, : n_columns - remainder].reshape(depth, full_panel_count, tile_width)
    panels[:full_panel_count] = full_panels.swapaxes(0, 1)
    panels[full_panel_count:, :, :remainder] = right[:, n_columns - remainder :]
    return as_readonly(panels)


def multiply(
    left: Float32Array, right: Any, out: Float32Array | None = None, *, threads: int | None
) -> Float32Array:
    """Return ``left[:, :len(right)] @ right``, in ``out`` if given. It must not alias ``left``."""
    out = aligned_zeros(len(left), right.shape[1]) if out is None else out
    tile_width = _choose_tile_width(right.shape[1])
    chunks = split_evenly(len(left), cost=right.size // _PRODUCTS_PER_NANOSECOND + 1)
    panels, width = pack_panels(right, tile_width), get_vector_count(tile_width)
    run_chunks(multiply_rows, chunks, as_readonly(left), panels, out, False, width, threads=threads)
    return out


@kernel
def multiply_rows(
    start: int,
    stop: int,
    left: Float32Array,
    panels: Float32Array,
    out: Float32Array,
    accumulate: bool,
    width: VectorCount,
) -> None:
    """Write rows ``start:stop`` of ``left`` times the panels to ``out``, or accumulate them."""
    for block_start in range(start, stop, _ROWS_PER_BLOCK):
        for panel in range(len(panels)):
            row_range = block_start, min(block_start + _ROWS_PER_BLOCK, stop)
            first_columns = 0, panel * panels.shape[2]
            _store_tiles(row_range, left, panels[panel], out, first_columns, accumulate, width)


@inlined
def _store_tiles(
    row_range: tuple[int, int],
    left: Float32Array,
    right: Float32Array,
    out: Float32Array,
    first_columns: tuple[int, int],
    accumulate: bool,
    width: VectorCount,
) -> None:
    """Write one column of tiles, which starts at ``first_columns`` of ``right`` and ``out``."""
    start, stop = row_range
    right_column, out_column = first_columns
    for row in range(start, stop, 4):  # past the end, the last row is repeated and not stored
        rows = row, min(row + 1, stop - 1), min(row + 2, stop - 1), min(row + 3, stop - 1)
        sums = multiply_tile(left, rows, right, right_column, width)
        for i in range(4):
            if row + i < stop:
                index = row + i, out_column
                store(out, index, sums[i] + load(out, index, width) if accumulate else sums[i])


def compute_gram(matrix: Float32Array, *, threads: int | None) -> Float64Array:
    """Return the Gram matrix ``matrix.T @ matrix``."""
    n_columns = matrix.shape[1]
    chunks = split_evenly(len(matrix), cost=n_columns**2 // _PRODUCTS_PER_NANOSECOND // 2)
    width = get_vector_count(_choose_tile_width(n_columns))
    total = np.zeros((n_columns, n_columns))
    for part in run_chunks(
        _compute_partial_gram, chunks, as_readonly(matrix), width, threads=threads
    ):
        total += part
    return _symmetrize_lower(total)


@kernel
def _compute_partial_gram(
    start: int, stop: int, matrix: Float32Array, width: VectorCount
) -> Float32Array:
    """Return the Gram matrix of rows ``start:stop``. Only its lower triangle is complete."""
    size = matrix.shape[1]
    out = np.zeros((size, size), np.float32)
    for block_start in range(start, stop, _ROWS_PER_BLOCK):
        block = matrix[block_start : min(block_start + _ROWS_PER_BLOCK, stop)]
        for column in range(0, size, SIMD_WIDTH * len(width)):
            _store_tiles((column, size), block.T, block, out, (column, column), True, width)
    return out


def round_up_to_tile(length: int) -> int:
    """Round ``length`` up to a multiple of every machine's tile width."""
    return -(-length // 64) * 64


def allocate_padded_square(size: int) -> Float32Array:
    """Return a ``size`` by ``size`` zero block, padded with an identity for `invert_in_place`."""
    padded_size = round_up_to_tile(size)
    matrix = aligned_zeros(padded_size, padded_size)
    np.fill_diagonal(matrix[size:, size:], 1)
    return matrix


def invert_in_place(matrix: Float32Array, progress: Progress, *, threads: int | None) -> None:
    """Invert a positive definite matrix in place, by the block sweep operator (Goodnight, 1979).

    Only the lower triangle is updated, so the operation count equals that of Cholesky inversion.
    """
    size, width = len(matrix), get_vector_count(WIDEST_TILE)
    bands = split_by_size(size, _ROWS_PER_BLOCK)[::-1]  # the longest first
    for start, stop in split_by_size(size, _PIVOT_BLOCK_SIZE):
        strip = np.concatenate([matrix[start:stop, :start].T, matrix[start:, start:stop]])
        with limit_blas_threads():
            pivot = np.linalg.inv(_symmetrize_lower(strip[start:stop].astype(np.float64)))
        swept = as_readonly(multiply(strip, -pivot, threads=threads))
        panels = pack_panels(strip.T)

        def update_band(
            block_start: int, block_stop: int, swept: Float32Array, panels: Float32Array
        ) -> None:
            lower_panels = panels[: block_stop // WIDEST_TILE]
            multiply_rows(block_start, block_stop, swept, lower_panels, matrix, True, width)

        run_chunks(update_band, bands, swept, panels, threads=threads)
        matrix[start:stop, :start], matrix[stop:, start:stop] = -swept[:start].T, -swept[stop:]
        matrix[start:stop, start:stop] = -pivot
        progress.update(stop / size)
    run_chunks(_negate_and_mirror, bands, matrix, threads=threads)


@kernel
def _negate_and_mirror(start: int, stop: int, matrix: Float32Array) -> None:
    """Negate the lower triangle in rows ``start:stop``, and copy it to the upper triangle."""
    for column_start in range(0, stop, SIMD_WIDTH):
        for row in range(max(start, column_start), stop):
            for column in range(column_start, min(column_start + SIMD_WIDTH, row + 1)):
                value = -matrix[row, column]
                matrix[row, column] = value
                matrix[column, row] = value


def copy_transposed(matrix: Float32Array, out: Float32Array) -> None:
    """Copy ``matrix.T`` to the top left of ``out``, in cache-sized blocks."""
    for start, stop in split_by_size(len(matrix), 256):
        out[: matrix.shape[1], start:stop] = matrix[start:stop].T


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, because its idle threads spin and slow down the kernels."""
    try:
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            yield
    except KeyboardInterrupt:
        # Ctrl-C can leave threadpoolctl's lock held, which would block every later call. A live
        # holder keeps it for microseconds, so a timeout means that it has leaked.
        lock = OpenBLASController._SHARED_STATE.lock
        lock.acquire(timeout=0.5)
        lock.release()
        raise


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


def _symmetrize_lower(lower: Float64Array) -> Float64Array:
    return np.tril(lower) + np.tril(lower, -1).T


def _choose_tile_width(n_columns: int) -> int:
    return next(width for width in range(WIDEST_TILE, 0, -SIMD_WIDTH) if n_columns % width == 0)
