"""Counter-based random streams for kernels: a draw depends only on its key and its counter.

The generator is SplitMix64 (Steele, Lea and Flood, 2014), which can jump to any draw.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_evenly

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_NORMAL_BITS = 12
_QUANTILES = np.array(
    [NormalDist().inv_cdf((index + 0.5) / 2**_NORMAL_BITS) for index in range(2**_NORMAL_BITS)]
)
_NORMAL_TABLE = (_QUANTILES / _QUANTILES.std()).astype(np.float32)


def draw_stream_key(generator: np.random.Generator) -> np.uint64:
    """Draw the key of a new stream."""
    return generator.integers(2**64, dtype=np.uint64)


@inlined
def random_bits(key: np.uint64, counter: Any) -> np.uint64:
    """Return the 64 random bits at ``counter`` in the stream ``key``."""
    bits = key + np.uint64(counter) * _GOLDEN_GAMMA
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inlined
def random_below(key: np.uint64, counter: Any, limit: Any) -> np.uint64:
    """Draw an integer in ``[0, limit)``, where ``limit`` is at most 2**32."""
    return (random_bits(key, counter) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32)


@inlined
def random_float32(key: np.uint64, counter: Any) -> np.float32:
    """Draw a uniform float32 in ``[0, 1)``."""
    return np.float32(random_bits(key, counter) >> np.uint64(40)) * np.float32(2.0**-24)


@inlined
def random_float64(key: np.uint64, counter: Any) -> float:
    """Draw a uniform float64 in ``[0, 1)``."""
    return np.int64(random_bits(key, counter) >> np.uint64(11)) * 2.0**-53


def fill_normal(
    out: Float32Array, std: float, generator: np.random.Generator, *, threads: int | None
) -> None:
    """Fill the padded, contiguous ``out`` with normal draws from a table of 4,096 quantiles."""
    flat = out.reshape(-1)
    arguments = (draw_stream_key(generator), np.float32(std), flat)
    run_chunks(_fill_normal, split_evenly(len(flat) // 4, cost=2), *arguments, threads=threads)


@kernel
def _fill_normal(start: int, stop: int, key: np.uint64, std: np.float32, out: Float32Array) -> None:
    """Write four normal values for each 64-bit draw from ``start`` to ``stop``."""
    for draw in range(start, stop):
        bits = random_bits(key, draw)
        for part in range(4):
            index = bits >> np.uint64(_NORMAL_BITS * part) & np.uint64(len(_NORMAL_TABLE) - 1)
            out[np.uint64(4 * draw + part)] = std * _NORMAL_TABLE[index]
