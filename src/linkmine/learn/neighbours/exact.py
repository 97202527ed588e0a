"""Exact k-nearest-neighbour search: by dense or sparse brute force, a k-d tree, or the GPU."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkmine.linalg.knn import PointPanels, find_nearest
from linkmine.linalg.spgemm import accumulate_product
from linkmine.linalg.top_k import TopK, allocate_heaps, push_rows
from linkmine.runtime.arrays import Float64Array, IndexArray, as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import summing_kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_option
from linkmine.runtime.parallel import (
    iter_with_progress,
    resolve_thread_count,
    run_chunks,
    run_interruptible,
    split_by_size,
    split_evenly,
)
from linkmine.runtime.simd import round_up_to_simd_width
from linkmine.scale.engine import DeviceEngine, Engine
from linkmine.sparse.csr import CSRMatrix

_MAX_TREE_DIMENSION = 6
_MIN_TREE_POINTS = 20_000
_PRODUCTS_PER_HOUR = 5e14  # on two cores
_EXTRA_CANDIDATES = 1  # beyond k: its distance shows whether rounding could have lost a neighbour
_TIE_RATIO = 1 - 1e-4  # squared distances closer than this count as tied
_FLOAT32_ERROR = 2.0**-21  # four units in the last place
_SCORES_PER_CHUNK = 1 << 18
_MAX_CELLS_TO_DENSIFY = 1 << 22


class Neighbours(NamedTuple):
    """The indices and squared distances of each query's neighbours, nearest first."""

    indices: IndexArray
    sq_distances: Float64Array
    recall: float | None = None
    """For an approximate search, the recall on a sample."""


def search_neighbours(points: Any, k: int, exact: bool | None, engine: Engine) -> Neighbours:
    """Find each point's ``k`` nearest neighbours. Only ``exact=False`` allows an approximation."""
    device = engine if isinstance(engine, DeviceEngine) else None
    is_dense = isinstance(points, np.ndarray)
    if device and (not is_dense or exact is False):
        raise InputError("the gpu engine searches exactly, and only among dense vectors")
    if is_dense and not device and not exact and points.shape[1] > _MAX_TREE_DIMENSION:
        hours = len(points) ** 2 / 2 * points.shape[1] / _PRODUCTS_PER_HOUR
        if exact is False:
            from linkmine.learn.neighbours.approximate import search_approximately

            if neighbours := search_approximately(points, k, threads=engine.threads):
                return neighbours
        elif hours > 1:
            raise InputError(
                f"an exact search could take about {hours:,.0f} h on two cores. Pass "
                f"{format_option('exact', False)} for an approximate one, "
                f"or {format_option('exact', True)} to run it anyway"
            )
    return search_exactly(points, None, k, device, threads=engine.threads)


def search_exactly(
    points: Any, queries: Any, k: int, device: DeviceEngine | None = None, *, threads: int | None
) -> Neighbours:
    """Find each query's ``k`` nearest points.

    If ``queries`` is None, the points are the queries, and none is its own neighbour.
    """
    is_self_join = queries is None
    queries = points if is_self_join else queries
    (point_count, dimension), query_count = points.shape, queries.shape[0]
    check_memory(48 * query_count * k, f"{k:,} neighbours for each of {query_count:,} points")
    if not isinstance(points, np.ndarray):
        if max(point_count, query_count) * dimension <= _MAX_CELLS_TO_DENSIFY:
            dense_queries = None if is_self_join else queries.toarray()
            return search_exactly(points.toarray(), dense_queries, k, threads=threads)
        candidates = _find_sparse_candidates(points, queries, k, is_self_join, threads)
        return _rerank_sparse_candidates(points, queries, candidates, is_self_join)
    if dimension <= _MAX_TREE_DIMENSION and min(query_count, point_count) > _MIN_TREE_POINTS:
        self_indices = np.arange(point_count) if is_self_join else None
        return _search_kd_tree(points, queries, self_indices, k, threads)
    centre = points[:: point_count // 64 + 1].mean(axis=0, dtype=float)
    max_abs = max(float(max(-array.min(), array.max())) for array in (points, queries))
    scale = 1 / max(max_abs, 1e-300)
    panels = PointPanels.from_points(points, centre, scale, threads=threads)
    query_panels = (
        None if is_self_join else PointPanels.from_points(queries, centre, scale, threads=threads)
    )
    max_count = point_count - is_self_join
    candidate_count = min(k + _EXTRA_CANDIDATES, max_count)
    if device:
        top = _search_on_device(device, panels, candidate_count)
    else:
        top = find_nearest(panels, query_panels, candidate_count, threads=threads)
    indices, sq_distances, _ = rerank_candidates(points, queries, top.indices, threads)
    indices, sq_distances = indices[:, :k], sq_distances[:, :k]
    if candidate_count < max_count:
        # Far from the centre, float32 products cannot separate near points. Search those again.
        error = _FLOAT32_ERROR * (4 + dimension**0.5 / 4)
        half_sq_norms = (query_panels or panels).half_norms[:query_count]
        excluded_bound = -2.0 * top.scores[:, -1] * (1 - error) - error * half_sq_norms - 1e-36
        sq_radii = (np.sqrt(sq_distances[:, -1]) * scale) ** 2
        rows = np.flatnonzero((sq_distances[:, -1] > 0) & (excluded_bound < sq_radii * _TIE_RATIO))
        if len(rows):
            indices[rows], sq_distances[rows], _ = _search_kd_tree(
                points, queries[rows], rows if is_self_join else None, k, threads
            )
    return Neighbours(indices, sq_distances)


def _search_on_device(device: DeviceEngine, panels: PointPanels, k: int) -> TopK:
    """Score as `find_nearest` does, by inner products with half the squared norms appended."""
    rows = panels.panels.swapaxes(1, 2).reshape(len(panels.half_norms), -1)[: panels.n_points]
    biases, ones = -panels.half_norms[: len(rows)], np.ones(len(rows), np.float32)
    queries = np.column_stack([rows, biases, ones])
    candidates = np.column_stack([rows, ones, biases])
    diagonal = CSRMatrix.one_hot(np.arange(len(rows), dtype=np.uint32), len(rows))
    return device.search_top_k(queries, candidates, k, diagonal)


def _search_kd_tree(
    points: Any, queries: Any, self_indices: Any, k: int, threads: int | None
) -> Neighbours:
    from scipy.spatial import KDTree

    def query_tree() -> Any:
        ranks = range(1, k + 1 + (self_indices is not None))
        tree = KDTree(points, leafsize=32, balanced_tree=False)
        return tree.query(queries, ranks, workers=resolve_thread_count(threads))[1]

    candidates = drop_self(run_interruptible(query_tree, n_entries=points.size), self_indices)
    return rerank_candidates(points, queries, candidates, threads)


def drop_self(candidates: Any, self_indices: Any) -> IndexArray:
    """Drop each query from its row or, if its duplicates displaced it, the last candidate."""
    if self_indices is not None:
        is_dropped = candidates == self_indices[:, None]
        is_dropped[:, -1] |= ~is_dropped.any(axis=1)
        candidates = candidates[~is_dropped].reshape(len(candidates), -1)
    return np.asarray(candidates, np.uint32)


def rerank_candidates(
    points: Any, queries: Any, indices: IndexArray, threads: int | None
) -> Neighbours:
    """Sort each row of ``indices`` in place by float64 distance, breaking ties by index."""
    sq_distances = np.empty(indices.shape)
    chunks = split_evenly(len(indices), indices[0].size * points[0].size // 4 + 1)
    points, queries = as_readonly(points), as_readonly(queries)
    run_chunks(_rerank_rows, chunks, points, queries, indices, sq_distances, threads=threads)
    return Neighbours(indices, sq_distances)


@summing_kernel
def _rerank_rows(
    start: int, stop: int, points: Any, queries: Any, indices: IndexArray, out: Float64Array
) -> None:
    """Write squared distances to ``out``, and insertion-sort them together with ``indices``."""
    for row in range(start, stop):
        query = queries[row]
        for rank in range(indices.shape[1]):
            index = indices[row, rank]
            point = points[index]
            sq_distance = 0.0
            for axis in range(len(query)):
                sq_distance += (np.float64(query[axis]) - point[axis]) ** 2
            while rank and (out[row, rank - 1], indices[row, rank - 1]) > (sq_distance, index):
                out[row, rank] = out[row, rank - 1]
                indices[row, rank] = indices[row, rank - 1]
                rank -= 1
            out[row, rank] = sq_distance
            indices[row, rank] = index


def _find_sparse_candidates(
    points: Any, queries: Any, k: int, is_self_join: bool, threads: int | None
) -> IndexArray:
    """Find each query's ``k`` nearest points by float32 inner products."""
    point_count = points.shape[0]
    scale = 1 / max(float(abs(points).max()), 1e-300)
    left, right = (
        CSRMatrix(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.uint32),
            matrix.data.astype(float) * scale,
            matrix.shape[1],
        )
        for matrix in (queries, points.T.tocsr())
    )
    half_sq_norms = np.zeros(round_up_to_simd_width(point_count), np.float32)
    half_sq_norms[:point_count] = np.bincount(right.indices, right.values() ** 2, point_count) / 2
    heaps = allocate_heaps(left.n_rows, k)

    def score_rows(start: int, stop: int) -> None:
        scores = np.tile(-half_sq_norms, (stop - start, 1))
        accumulate_product(left.slice_rows(start, stop), right, scores)
        if is_self_join:
            np.fill_diagonal(scores[:, start:stop], -np.inf)
        push_rows(scores, point_count, heaps[start:stop])

    chunks = split_by_size(left.n_rows, _SCORES_PER_CHUNK // point_count + 1)
    run_batch = partial(run_chunks, score_rows, threads=threads)
    for _ in iter_with_progress(run_batch, chunks, 64, "Finding neighbours"):
        pass
    return TopK.from_heaps(heaps, threads=threads).indices


def _rerank_sparse_candidates(
    points: Any, queries: Any, indices: IndexArray, is_self_join: bool
) -> Neighbours:
    """Sort candidates by distance, and search again in float64 where float32 is too imprecise."""
    point_count, k = points.shape[0], indices.shape[1]
    points = points.astype(float)

    def compute_sq_distances(rows: Any) -> Float64Array:
        return np.column_stack(
            [(queries[rows] - points[column]).power(2).sum(axis=1) for column in indices[rows].T]
        )

    sq_distances, sq_norms = compute_sq_distances(slice(None)), points.power(2).sum(axis=1)
    sq_radii = sq_distances.max(axis=1)
    errors = _FLOAT32_ERROR * queries.astype(float).power(2).sum(axis=1)
    imprecise = np.flatnonzero((sq_radii > 0) & (errors > (1 - _TIE_RATIO) * sq_radii))
    for start, stop in split_by_size(len(imprecise), 4 * _SCORES_PER_CHUNK // point_count + 1):
        rows = imprecise[start:stop]
        scores = sq_norms - 2 * (queries[rows] @ points.T).toarray()
        if is_self_join:
            scores[np.arange(len(rows)), rows] = np.inf
        indices[rows] = scores.argpartition(k - 1, axis=1)[:, :k]
        sq_distances[rows] = compute_sq_distances(rows)
    order = np.lexsort((indices, sq_distances))
    return Neighbours(
        np.take_along_axis(indices, order, 1), np.take_along_axis(sq_distances, order, 1)
    )
