"""Approximate nearest-neighbour search, with a faiss inverted file (IVF) index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkmine.learn.neighbours.exact import Neighbours, drop_self, rerank_candidates, search_exactly
from linkmine.linalg.gemm import compute_gram, limit_blas_threads, multiply
from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.errors import check_packages
from linkmine.runtime.parallel import resolve_thread_count, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width

_TARGET_RECALL = 0.95
_RECALL_SAMPLE_SIZE = 256
_RELATIVE_PRODUCT_COST = 24  # against the exact search, which also scores each pair only once
_TRAINING_POINTS_PER_LIST = 40
_QUERY_BATCH_SIZE = 4096
_PCA_EXPLAINED_VARIANCE = 0.85
_PCA_OVERSAMPLING = 5  # candidates per neighbour, to be reranked in all dimensions
_PCA_INPUT_DIMENSIONS = range(128, 2049)


def search_approximately(points: Any, k: int, *, threads: int | None) -> Neighbours | None:
    """Probe the fewest lists with 95% recall on a sample. Return None if exact search is faster."""
    check_packages("An approximate search", "faiss")
    import faiss

    (point_count, dimension), rng = points.shape, np.random.default_rng(0)
    list_count = min(int(2 * point_count**0.5), point_count // _TRAINING_POINTS_PER_LIST)
    if list_count < _RELATIVE_PRODUCT_COST or point_count <= _PCA_OVERSAMPLING * k:
        return None
    sample = rng.choice(point_count, _RECALL_SAMPLE_SIZE, replace=False)
    sq_radii = search_exactly(points, points[sample], k + 1, threads=threads).sq_distances[:, -1:]
    project, index_dimension = _fit_projection(points, rng, threads)
    candidate_count = (k if index_dimension == dimension else _PCA_OVERSAMPLING * k) + 1

    def query_index(rows: Any) -> Neighbours:
        candidates = index.search(project(rows), candidate_count)[1]
        if len(incomplete := np.flatnonzero(candidates[:, -1] < 0)):  # too few in the probed lists
            candidates[incomplete] = search_exactly(
                points, points[rows[incomplete]], candidate_count, threads=threads
            ).indices
        ranked = rerank_candidates(points, points[rows], drop_self(candidates, rows), threads)
        return Neighbours(ranked.indices[:, :k].copy(), ranked.sq_distances[:, :k].copy())

    index: Any = faiss.index_factory(index_dimension, f"IVF{list_count},Flat")
    previous_threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(resolve_thread_count(threads))
    try:
        training_size = _TRAINING_POINTS_PER_LIST * list_count
        index.train(project(rng.choice(point_count, training_size, replace=False)))
        for start, stop in split_by_size(point_count, 4 * _QUERY_BATCH_SIZE):
            index.add(project(slice(start, stop)))
        while (recall := np.mean(query_index(sample).sq_distances <= sq_radii)) < _TARGET_RECALL:
            index.nprobe += index.nprobe // 2 + 1
            cost = index.nprobe * _RELATIVE_PRODUCT_COST * index_dimension
            if cost > list_count * dimension or index.nprobe > list_count:
                return None
        batches = []
        with Progress("Finding neighbours") as progress:
            for start, stop in split_by_size(point_count, _QUERY_BATCH_SIZE):
                batches.append(query_index(np.arange(start, stop)))
                progress.update(stop / point_count)
    finally:
        faiss.omp_set_num_threads(previous_threads)
    indices, sq_distances, _ = zip(*batches, strict=True)
    return Neighbours(np.concatenate(indices), np.concatenate(sq_distances), float(recall))


def _fit_projection(
    points: Any, rng: np.random.Generator, threads: int | None
) -> tuple[Callable[[Any], Float32Array], int]:
    """Return a function from row indices to vectors for faiss, and the dimension of those.

    It centres and scales the points, and applies PCA if that at least halves the dimension.
    """
    sample = rng.choice(len(points), min(len(points), 4096), replace=False)
    dimension = points.shape[1]
    mean, max_abs = points[sample].mean(axis=0), max(-points.min(), points.max()) or 1

    def normalise_rows(rows: Any) -> Float32Array:
        return np.asarray((points[rows] - mean) / max_abs, np.float32)

    if dimension not in _PCA_INPUT_DIMENSIONS:
        return normalise_rows, dimension
    block = aligned_zeros(len(sample), round_up_to_simd_width(dimension))
    block[:, :dimension] = normalise_rows(sample)
    with limit_blas_threads():
        variances, eigenvectors = np.linalg.eigh(compute_gram(block, threads=threads))
    component_count = round_up_to_simd_width(
        1 + int(np.sum(variances[::-1].cumsum() < _PCA_EXPLAINED_VARIANCE * variances.sum()))
    )
    if 2 * component_count > dimension:
        return normalise_rows, dimension
    components = eigenvectors[:dimension, -component_count:]
    return lambda rows: multiply(normalise_rows(rows), components, threads=threads), component_count
