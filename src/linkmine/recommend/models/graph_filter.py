"""A low-pass filter on the graph of users and items, after GF-CF (Shen and others, CIKM 2021).

GF-CF adds a sharp filter, made of singular vectors, to one propagation step. A polynomial in
that step is a soft filter that needs no decomposition, and it ranks better.
"""

from dataclasses import dataclass, replace

import numpy as np

from linkmine.linalg.gemm import copy_transposed
from linkmine.linalg.spgemm import multiply_dense
from linkmine.linalg.svd import compute_randomized_svd
from linkmine.linalg.top_k import allocate_heaps, heaps_to_csr, push_positive_rows
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import SparseProductScorer
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.item_weights import ItemWeightModel
from linkmine.recommend.models.similarity import MAX_NEIGHBOURS
from linkmine.runtime.arrays import Float32Array, UInt64Array, as_float32
from linkmine.runtime.parallel import run_chunks, split_by_size
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.sparse.csr import CSRMatrix

_ITEM_BATCH_SIZE = 64
_BLOCKS_PER_PROGRESS_UPDATE = 32


@dataclass(kw_only=True, eq=False, repr=False)
class GraphFilter(ItemWeightModel):
    """Collaborative filtering by a polynomial low-pass filter on the user-item graph.

    With ``N`` the normalised binary matrix, scaled to a largest singular value of 1, the weights
    between items are ``I - (I - N'N)**rounds``. The fit time grows with the events times the items.

    Parameters
    ----------
    rounds
        The degree of the polynomial. A higher one passes finer structure, and 1 is co-occurrence.
    normalization
        An entry is divided by its user's and its item's counts to this power. A higher value
        favours rare items.
    neighbours
        How many of the largest weights are kept for each item.
    """

    rounds: int = hyperparameter(5, 1, 100, step=2)
    normalization: float = hyperparameter(0.35, 0.0, 1.0, step=1.3)
    neighbours: int = hyperparameter(200, 1, MAX_NEIGHBOURS)

    def _fit(self, context: FitContext) -> SparseProductScorer:
        positives, threads = context.matrix.unweighted(), context.threads
        user_scales, item_scales = (
            counts.clip(1) ** -self.normalization
            for counts in (positives.degrees(), positives.column_sums)
        )
        by_user = replace(
            positives, weights=user_scales[positives.row_indices()] * item_scales[positives.indices]
        )
        (largest,), _ = compute_randomized_svd(by_user, 1, 6, context.rng, threads=threads)
        by_user = replace(by_user, weights=by_user.values() / largest)
        item_count = positives.n_columns
        heaps = allocate_heaps(item_count, min(self.neighbours, item_count))
        signal_scales = as_float32(np.sqrt(item_scales))  # undoes half of the normalisation
        arguments = (by_user, by_user.transpose(threads=threads), signal_scales, self.rounds, heaps)
        blocks = split_by_size(item_count, _ITEM_BATCH_SIZE)
        groups = split_by_size(len(blocks), _BLOCKS_PER_PROGRESS_UPDATE)
        for group in context.iter_epochs(len(groups)):
            run_chunks(_filter_items, blocks[slice(*groups[group])], *arguments, threads=threads)
        return SparseProductScorer(positives, heaps_to_csr(heaps, item_count, threads=threads))


def _filter_items(
    start: int,
    stop: int,
    by_user: CSRMatrix,
    by_item: CSRMatrix,
    signal_scales: Float32Array,
    rounds: int,
    heaps: UInt64Array,
) -> None:
    """Filter the one-hot signal of each item in the range, and keep its largest responses."""
    diagonal = np.arange(start, stop), np.arange(stop - start)
    item_count = by_item.n_rows
    residual, item_buffer = aligned_zeros(2, item_count, _ITEM_BATCH_SIZE)
    user_buffer = aligned_zeros(by_user.n_rows, _ITEM_BATCH_SIZE)
    residual[diagonal] = signal_scales[start:stop]
    for _ in range(rounds):
        multiply_dense(by_user, residual, user_buffer, threads=1)
        residual -= multiply_dense(by_item, user_buffer, item_buffer, threads=1)
    residual[diagonal] = 0
    residual /= -signal_scales[:, None]
    rows = aligned_zeros(_ITEM_BATCH_SIZE, round_up_to_simd_width(item_count))
    copy_transposed(residual, rows)
    push_positive_rows(rows, heaps[start:stop])
