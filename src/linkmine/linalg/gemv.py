"""Matrix-vector products (GEMV) for a few long rows.

BLAS is avoided because its sums depend on its thread count, and because its idle threads spin on
the cores that the next kernel needs.
"""

import numpy as np

from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.jit import summing_kernel

_TILE_SIZE = 2048  # elements of one vector that stay in the L1 cache while the rows stream past


@summing_kernel
def dot_rows(start: int, stop: int, rows: Float64Array, vector: Float64Array) -> Float64Array:
    """Return ``rows[:, start:stop] @ vector[start:stop]``."""
    products = np.zeros(len(rows))
    for tile_start in range(start, stop, _TILE_SIZE):
        tile_stop = min(tile_start + _TILE_SIZE, stop)
        tile = vector[tile_start:tile_stop]
        for row in range(len(rows)):
            row_tile = rows[row, tile_start:tile_stop]
            total = 0.0
            for i in range(len(tile)):
                total += np.float64(row_tile[i]) * tile[i]
            products[row] += total
    return products


@summing_kernel
def combine_rows(
    start: int, stop: int, rows: Float64Array, factors: Float64Array, out: Float64Array
) -> None:
    """Set ``out[start:stop]`` to ``factors @ rows[:len(factors), start:stop]``.

    ``out`` may be the last of those rows.
    """
    last = len(factors) - 1
    for tile_start in range(start, stop, _TILE_SIZE):
        tile_stop = min(tile_start + _TILE_SIZE, stop)
        tile = out[tile_start:tile_stop]
        row_tile = rows[last, tile_start:tile_stop]
        factor = factors[last]
        for i in range(len(tile)):
            tile[i] = factor * row_tile[i]
        for row in range(last):
            row_tile = rows[row, tile_start:tile_stop]
            factor = factors[row]
            for i in range(len(tile)):
                tile[i] += factor * row_tile[i]
