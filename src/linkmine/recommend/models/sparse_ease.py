"""A sparse approximation of EASE, for catalogues whose item-item matrix does not fit in memory.

EASE regresses each item on all the others. Most of those weights are near zero, so here an item is
regressed only on the items that correlate most with it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkmine.linalg.sparse_ridge import solve_sparse_ridge
from linkmine.linalg.spgemm import SimilarityNormalizer, multiply_top_k
from linkmine.linalg.top_k import heaps_to_csr
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import SparseProductScorer
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.item_weights import ItemWeightModel
from linkmine.runtime.arrays import as_float32
from linkmine.runtime.progress import Progress
from linkmine.sparse.csr import CSRMatrix

_MAX_NEIGHBOURS = 1024
_PENALTY_COUNT_OFFSET = 15  # added to an item's count, so that rare items are shrunk more


class SparseEASEOptions(NamedTuple):
    """The hyperparameters of `SparseEASE`, with their defaults."""

    neighbours: int = 100
    regularization: float = 2.0
    item_normalization: float = 0.1
    user_normalization: float = 0.3


_DEFAULTS = SparseEASEOptions()


def compute_sparse_ease_weights(
    by_user: CSRMatrix,
    options: SparseEASEOptions = _DEFAULTS,
    progress: Progress | None = None,
    *,
    threads: int | None,
) -> CSRMatrix:
    """Return the item-item matrix ``B``, for which ``by_user @ B`` are the scores.

    ``by_user`` is binary. ``B`` has a zero diagonal, and in each column the positive weights of a
    regression on ``options.neighbours`` items.
    """
    by_item, item_count = by_user.transpose(threads=threads), by_user.n_columns
    user_counts, item_counts = by_user.degrees().clip(1), by_item.degrees().clip(1)
    user_weights = user_counts**-options.user_normalization
    user_weights /= np.average(user_weights, weights=user_counts)
    norms = as_float32(np.sqrt(item_counts))
    heaps = multiply_top_k(
        replace(by_item, weights=user_weights[by_item.indices]),
        by_user,
        min(options.neighbours, item_count),
        CSRMatrix.one_hot(np.arange(item_count, dtype=np.uint32), item_count),
        SimilarityNormalizer(np.ones_like(norms), norms, np.float32(0), False),
        threads=threads,
    )
    products = heaps_to_csr(heaps, item_count, threads=threads)
    products = replace(products, weights=products.values() * norms[products.indices])
    penalties = options.regularization * (item_counts + _PENALTY_COUNT_OFFSET)
    by_target = solve_sparse_ridge(
        by_item, user_weights, penalties, products, progress, threads=threads
    )
    scales = item_counts**options.item_normalization
    weights = by_target.values() * scales[by_target.indices] / scales[by_target.row_indices()]
    return replace(by_target, weights=weights).select(weights > 0).transpose(threads=threads)


@dataclass(kw_only=True, eq=False, repr=False)
class SparseEASE(ItemWeightModel):
    """A sparse approximation of `EASE` with degree normalisation, for large catalogues.

    Each item is regressed on its nearest neighbours by cosine similarity, and the positive weights
    are kept. Memory grows with the items times ``neighbours``.

    Parameters
    ----------
    regularization
        The L2 penalty on a weight, per user of the item that it multiplies.
    neighbours
        How many items each item is regressed on.
    item_normalization
        A weight is multiplied by the ratio of its source's count to its target's, to this power.
        A higher value favours rare items.
    user_normalization
        In the regressions, a user is weighted by the inverse of their count, to this power.
    """

    regularization: float = hyperparameter(_DEFAULTS.regularization, 0.001, 1e6, step=3)
    neighbours: int = hyperparameter(_DEFAULTS.neighbours, 1, _MAX_NEIGHBOURS, step=2)
    item_normalization: float = hyperparameter(_DEFAULTS.item_normalization, 0.0, 1.0, step=2)
    user_normalization: float = hyperparameter(_DEFAULTS.user_normalization, 0.0, 1.0, step=2)

    def _fit(self, context: FitContext) -> SparseProductScorer:
        positives = context.matrix.unweighted()
        options = SparseEASEOptions(*(getattr(self, name) for name in SparseEASEOptions._fields))
        weights = compute_sparse_ease_weights(
            positives, options, context.progress, threads=context.threads
        )
        return SparseProductScorer(positives, weights)
