"""Exact k-nearest-neighbour search by Euclidean distance, in float32. Each pair is scored once.

A score is minus half the squared distance. It is compared in registers with the top-k thresholds of
both its points, so the distance matrix is never stored.
"""

from typing import Any, NamedTuple

import numpy as np

from linkmine.linalg.gemm import WIDEST_TILE, multiply_tile
from linkmine.linalg.top_k import TopK, allocate_heaps, get_threshold, heap_push
from linkmine.runtime.arrays import Float32Array, Float64Array, UInt64Array, as_readonly
from linkmine.runtime.intrinsics import count_trailing_zeros
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import parallel_map, run_chunks, split_by_size, split_evenly
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import (
    VectorCount,
    aligned_zeros,
    compare_greater_equal,
    get_vector_count,
    load,
    store,
)

_PRODUCTS_PER_TASK = 1 << 29
_MIN_BLOCKS = 8


class PointPanels(NamedTuple):
    """Points packed into GEMM panels, with one column per point."""

    panels: Float32Array
    half_norms: Float32Array
    """Half of each point's squared norm. The padding is NaN, so it fails every comparison."""
    n_points: int

    @classmethod
    def from_points(
        cls, points: Any, centre: Float64Array, scale: float, *, threads: int | None
    ) -> PointPanels:
        """Pack ``(points - centre) * scale``."""
        panels = aligned_zeros(-(-len(points) // WIDEST_TILE), points.shape[1], WIDEST_TILE)
        half_norms = np.full(len(panels) * WIDEST_TILE, np.nan, np.float32)
        chunks = split_evenly(len(points), cost=points.shape[1])
        arguments = as_readonly(points), centre, scale, panels, half_norms
        run_chunks(_pack_points, chunks, *arguments, threads=threads)
        return cls(panels, half_norms, len(points))


class _SearchState(NamedTuple):
    panels: Float32Array
    half_norms: Float32Array
    heaps: UInt64Array
    thresholds: Float32Array
    """The minimum score that can enter each point's heap."""


@kernel
def _pack_points(
    start: int,
    stop: int,
    points: Any,
    centre: Float64Array,
    scale: float,
    out: Float32Array,
    half_norms: Float32Array,
) -> None:
    """Pack the centred, scaled points ``start:stop``, and compute their half squared norms."""
    for point in range(start, stop):
        panel = out[point // out.shape[2]]
        lane = point % out.shape[2]
        squared_norm = 0.0
        for axis in range(points.shape[1]):
            value = np.float32((points[point, axis] - centre[axis]) * scale)
            panel[axis, lane] = value
            squared_norm += np.float64(value) * value
        half_norms[point] = squared_norm / 2


def find_nearest(
    points: PointPanels, queries: PointPanels | None, k: int, *, threads: int | None
) -> TopK:
    """Find the ``k`` nearest points to each query or, without ``queries``, to each point.

    A point is not its own neighbour.
    """
    query_panels, width = queries or points, get_vector_count(WIDEST_TILE)
    lowest = np.finfo(np.float32).min
    rows = _SearchState(
        query_panels.panels,
        query_panels.half_norms,
        allocate_heaps(query_panels.n_points, k),
        np.full_like(query_panels.half_norms, lowest),
    )
    n_panels, panel_cost = len(points.panels), points.panels[0].size * WIDEST_TILE
    with Progress("Finding neighbours") as progress:
        if queries is None:
            size = min(int((_PRODUCTS_PER_TASK / panel_cost) ** 0.5), n_panels // _MIN_BLOCKS)
            blocks = split_by_size(n_panels, max(size, 1))
            # A round pairs the blocks whose indices have one sum, so no two threads share a heap.
            for index_sum in range(len(blocks)):
                pairs = ((i, (index_sum - i) % len(blocks)) for i in range(len(blocks)))
                tasks = [(*blocks[i], blocks[j], rows, rows, True) for i, j in pairs if i <= j]
                parallel_map(lambda task: _score_block(*task, width), tasks, threads=threads)
                progress.update((index_sum + 1) / len(blocks))
        else:
            infinite_thresholds = np.full_like(points.half_norms, np.inf)  # only queries have heaps
            columns = _SearchState(
                points.panels, points.half_norms, rows.heaps, infinite_thresholds
            )
            chunks = split_evenly(len(query_panels.panels), cost=n_panels * panel_cost // 64)
            for span in split_by_size(n_panels, _PRODUCTS_PER_TASK // panel_cost + 1):
                run_chunks(_score_block, chunks, span, rows, columns, False, width, threads=threads)
                progress.update(span[1] / n_panels)
    return TopK.from_heaps(rows.heaps, threads=threads)


@kernel
def _score_block(
    start: int,
    stop: int,
    column_range: tuple[int, int],
    rows: _SearchState,
    columns: _SearchState,
    is_self_join: bool,
    width: VectorCount,
) -> None:
    """Score the row panels ``start:stop`` against the column panels in ``column_range``."""
    score_buffer = np.empty((4, rows.panels.shape[2]), np.float32)
    for column_panel in range(column_range[0], column_range[1]):
        for row_panel in range(start, min(stop, column_panel + 1) if is_self_join else stop):
            _score_panel_pair(
                row_panel, column_panel, rows, columns, is_self_join, score_buffer, width
            )


@inlined
def _score_panel_pair(
    row_panel: int,
    column_panel: int,
    rows: _SearchState,
    columns: _SearchState,
    is_self_join: bool,
    score_buffer: Float32Array,
    width: VectorCount,
) -> None:
    """Score all pairs of two panels, and push those that reach a threshold onto the heaps."""
    panel_width = score_buffer.shape[1]
    left = rows.panels[row_panel].T
    right = columns.panels[column_panel]
    column = column_panel * panel_width
    for offset in range(0, panel_width, 4):
        tile_rows = offset, offset + 1, offset + 2, offset + 3
        products = multiply_tile(left, tile_rows, right, 0, width)
        half_norms = load(columns.half_norms, column, width)
        row = row_panel * panel_width + offset
        for i in range(4):
            row_half_norm = rows.half_norms[np.uint64(row + i)]
            store(score_buffer, i, products[i] - half_norms - row_half_norm)
        for i in range(4):
            scores = load(score_buffer, i, width)
            point = np.uint64(row + i)
            row_hits = compare_greater_equal(scores, rows.thresholds[point])
            column_hits = compare_greater_equal(scores, load(columns.thresholds, column, width))
            if row_hits | column_hits:
                # A diagonal block holds each pair in both orders, and each point with itself.
                if is_self_join and row_panel == column_panel:
                    row_hits = row_hits & ~(np.uint64(1) << np.uint64(offset + i))
                    column_hits = np.uint64(0)
                while row_hits:
                    lane = count_trailing_zeros(row_hits)
                    row_hits = row_hits & (row_hits - np.uint64(1))
                    _push_neighbour(rows, point, score_buffer[i, lane], column + lane)
                while column_hits:
                    lane = count_trailing_zeros(column_hits)
                    column_hits &= column_hits - np.uint64(1)
                    column_point = np.uint64(column + lane)
                    _push_neighbour(columns, column_point, score_buffer[i, lane], row + i)


@inlined
def _push_neighbour(
    state: _SearchState, point: np.uint64, score: np.float32, neighbour: int
) -> None:
    """Push ``neighbour`` onto the heap of ``point``, and update its threshold."""
    heap_push(state.heaps[point], score, neighbour)
    state.thresholds[point] = get_threshold(state.heaps[point])
