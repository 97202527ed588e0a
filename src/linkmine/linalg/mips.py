"""Exact maximum inner product search (MIPS).

Scores are compared in registers and never stored. Candidates are sorted by decreasing norm, so a
query stops once the Cauchy-Schwarz bound on the rest is below its k-th best score.
"""

from typing import NamedTuple

import numpy as np

from linkmine.linalg.gemm import WIDEST_TILE, multiply_tile, pack_panels
from linkmine.linalg.top_k import TopK, allocate_heaps, get_threshold, heap_push
from linkmine.runtime.arrays import Float32Array, IndexArray, UInt64Array, as_readonly
from linkmine.runtime.intrinsics import count_trailing_zeros
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.simd import VectorCount, compare_greater_equal, get_vector_count, store
from linkmine.sparse.build import find_entry
from linkmine.sparse.csr import CSRMatrix, SparsityPattern

_QUERY_BATCH_SIZE = 256
_NORM_BOUND_MARGIN = 1.001


class _Candidates(NamedTuple):
    """Candidate vectors in order of decreasing norm."""

    panels: Float32Array
    max_norms: Float32Array
    """An upper bound on the norms in each panel, with a margin for rounding error."""
    order: IndexArray


class _Queries(NamedTuple):
    """Query vectors, with the excluded candidates and the top-k heap of each."""

    vectors: Float32Array
    norms: Float32Array
    excluded: SparsityPattern
    heaps: UInt64Array


class InnerProductIndex:
    """Candidate vectors, packed for maximum inner product search."""

    def __init__(self, vectors: Float32Array) -> None:
        norms = compute_row_norms(vectors)
        order = np.argsort(-norms).astype(np.uint32)
        max_norms = norms[order[::WIDEST_TILE]] * np.float32(_NORM_BOUND_MARGIN)
        self._candidates = _Candidates(pack_panels(vectors[order].T), max_norms, order)

    def search(
        self, queries: Float32Array, k: int, excluded: CSRMatrix, *, threads: int | None
    ) -> TopK:
        """Find each query's ``k`` largest inner products outside its row of ``excluded``."""
        heaps = allocate_heaps(len(queries), k)
        state = _Queries(as_readonly(queries), compute_row_norms(queries), excluded.pattern, heaps)
        chunks = split_evenly(len(queries), cost=self._candidates.panels.size // 512 + 50 * k)
        width = get_vector_count(WIDEST_TILE)
        run_chunks(_search_chunk, chunks, state, self._candidates, width, threads=threads)
        return TopK.from_heaps(heaps, threads=threads)


def compute_row_norms(vectors: Float32Array) -> Float32Array:
    """Return the Euclidean norm of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]


@kernel
def _search_chunk(
    start: int, stop: int, queries: _Queries, candidates: _Candidates, width: VectorCount
) -> None:
    """Fill the heaps of queries ``start:stop``, in batches that stay in the cache."""
    panels, max_norms, order = candidates
    norms = queries.norms
    heaps = queries.heaps
    active = np.empty(_QUERY_BATCH_SIZE + 3, np.uint64)
    score_buffer = np.empty(panels.shape[2], np.float32)
    for first in range(start, stop, _QUERY_BATCH_SIZE):
        n_active = min(_QUERY_BATCH_SIZE, stop - first)
        for position in range(n_active):
            active[position] = first + position
        for panel in range(len(panels)):
            n_active = _prune_queries(active, n_active, norms, max_norms[panel], heaps)
            if n_active == 0:
                break
            columns = order[panel * len(score_buffer) : (panel + 1) * len(score_buffer)]
            _score_panel(queries, active, n_active, panels[panel], columns, score_buffer, width)


@inlined
def _prune_queries(
    active: UInt64Array,
    n_active: int,
    norms: Float32Array,
    max_norm: np.float32,
    heaps: UInt64Array,
) -> int:
    """Drop the queries that no remaining candidate can improve, and return the number left.

    The last query is repeated three times, so that a tile of four can always be read.
    """
    n_remaining = 0
    for query in active[:n_active]:
        active[np.uint64(n_remaining)] = query
        n_remaining += norms[query] * max_norm >= get_threshold(heaps[query])
    for position in range(n_remaining, n_remaining + 3):
        active[position] = active[max(n_remaining - 1, 0)]
    return n_remaining


@inlined
def _score_panel(
    queries: _Queries,
    active: UInt64Array,
    n_active: int,
    panel: Float32Array,
    columns: IndexArray,
    score_buffer: Float32Array,
    width: VectorCount,
) -> None:
    """Score the active queries against one panel, whose candidates are ``columns``."""
    vectors, _, excluded, heaps = queries
    excluded_indptr, excluded_indices = excluded
    for position in range(0, n_active, 4):
        rows = active[position], active[position + 1], active[position + 2], active[position + 3]
        scores = multiply_tile(vectors, rows, panel, 0, width)
        for i in range(min(4, n_active - position)):
            query = rows[i]
            heap = heaps[query]
            hits = compare_greater_equal(scores[i], get_threshold(heap))
            if hits:
                store(score_buffer, 0, scores[i])
            while hits:
                lane = count_trailing_zeros(hits)
                hits &= hits - np.uint64(1)
                if lane < len(columns) and score_buffer[lane] >= get_threshold(heap):
                    row_start = excluded_indptr[query]
                    row_stop = excluded_indptr[query + np.uint64(1)]
                    if find_entry(excluded_indices, row_start, row_stop, columns[lane]) < 0:
                        heap_push(heap, score_buffer[lane], columns[lane])
