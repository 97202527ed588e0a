"""Neighbourhood interpolation with jointly derived weights (Bell and Koren, ICDM 2007)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from linkmine.linalg.spgemm import accumulate_product
from linkmine.linalg.top_k import select_top_positive, unpack_index
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.runtime.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    as_float32,
    as_readonly,
)
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, split_by_size, split_evenly
from linkmine.runtime.simd import SIMD_WIDTH, VectorCount, full, get_vector_count, load, store
from linkmine.sparse.csr import CSRMatrix

_MAX_NEIGHBOURS = 256
_MIN_RATING_COUNT = 3
_MAX_SWEEPS = 50
_WEIGHT_TOLERANCE = np.float32(1e-3)


class _InterpolationArrays(NamedTuple):
    """The users' residuals as CSR arrays, and the item tables of an `InterpolationScorer`."""

    indptr: OffsetArray
    indices: IndexArray
    residuals: Float64Array
    products: Float32Array
    scales: Float32Array


@saved_as("interpolation", "baseline", "covered", "residuals", "products", "neighbours")
@dataclass(frozen=True)
class InterpolationScorer(Scorer):
    """``products`` estimates the mean product of residuals for each pair of ``covered`` items."""

    baseline: Baseline
    covered: Annotated[BoolArray, "items"]
    residuals: Annotated[CSRMatrix, "users", "covered"]
    products: Annotated[Float32Array, "covered", "covered"]
    neighbours: int

    scores_per_block = 1 << 14

    @property
    def n_items(self) -> int:
        return len(self.covered)

    def score_pairs(
        self, users: IndexArray, items: IndexArray, *, threads: int | None
    ) -> Float32Array:
        scores = as_float32(self.baseline.predict(users, items))
        arrays = _InterpolationArrays(
            self.residuals.indptr,
            self.residuals.indices,
            as_readonly(self.residuals.values()),
            as_readonly(self.products),
            self.scales,
        )
        k, pairs = self.neighbours, (as_readonly(users), self.product_rows[items])
        chunks, width = split_evenly(len(users), cost=4 * k**2), get_vector_count(k)
        run_chunks(_interpolate_pairs, chunks, pairs, arrays, k, scores, width, threads=threads)
        return scores

    def check(self) -> None:
        if (
            np.count_nonzero(self.covered) != len(self.products)
            or not 0 < self.neighbours <= _MAX_NEIGHBOURS
        ):
            raise ValueError("products does not match covered, or neighbours is out of range")

    @cached_property
    def product_rows(self) -> Int64Array:
        """Each item's row in `products`, or -1."""
        return np.where(self.covered, np.cumsum(self.covered != 0) - 1, -1)

    @cached_property
    def scales(self) -> Float32Array:
        """The factors on both sides that convert `products` to correlations."""
        return as_float32(self.products.diagonal() ** -0.5)


@dataclass(kw_only=True, eq=False, repr=False)
class BellKoren(Model[InterpolationScorer]):
    """Item-based rating prediction with jointly derived interpolation weights.

    The weights solve a small regression for each prediction, and cannot be negative. So a film's
    three sequels share one weight, where `ItemKNN` gives each its own. That makes predicting slow,
    and ranking much slower.

    Parameters
    ----------
    neighbours
        The number of the user's items that a prediction interpolates.
    shrinkage
        The number of shared raters at which two items' mean product is shrunk by half.
    max_items
        It keeps 4 bytes for each pair among this many items, the most rated. The others, and any
        with under 3 ratings, are predicted from the biases alone.
    """

    neighbours: int = hyperparameter(32, 1, _MAX_NEIGHBOURS)
    shrinkage: float = hyperparameter(100.0, 1.0, step=2)
    max_items: int = hyperparameter(5000, 1, 1_000_000)

    learns_from = "ratings"

    def _fit(self, context: FitContext) -> InterpolationScorer:
        counts, baseline = context.matrix.unweighted().column_sums, context.baseline
        covered = np.zeros(len(counts), np.bool_)
        covered[np.argsort(-counts, kind="stable")[: self.max_items]] = True
        covered &= counts >= _MIN_RATING_COUNT
        size = int(covered.sum())
        check_memory(4 * size**2, f"BellKoren on {size:,} items")
        by_user = _select_columns(baseline.compute_residuals(context.matrix), covered)
        by_item = by_user.transpose(threads=context.threads)
        products = np.zeros((size, size), np.float32)

        def average_products(start: int, stop: int) -> None:
            rows, sums = by_item.slice_rows(start, stop), products[start:stop]
            raters = np.full(sums.shape, self.shrinkage, np.float32)
            accumulate_product(rows, by_user, sums)
            accumulate_product(rows.unweighted(), by_user.unweighted(), raters)
            sums /= raters

        run_chunks(average_products, split_by_size(size, 32), threads=context.threads)
        # A product of two items shrinks towards 0, and an item's square towards the mean square.
        squares = by_item.values() ** 2
        mean_square = max(
            squares.sum() / max(len(squares), 1), 1e-12 * baseline.standard_deviation**2
        )
        diagonal = by_item.row_sums(squares) + self.shrinkage * mean_square
        np.fill_diagonal(products, diagonal / (by_item.degrees() + self.shrinkage))
        context.notes.append(f"It has weights for {size:,} of the {len(covered):,} items.")
        return InterpolationScorer(baseline, covered, by_user, products, self.neighbours)

    def _fold_in_user(self, history: CSRMatrix) -> InterpolationScorer:
        scorer = self._fitted.scorer
        baseline = scorer.baseline.fold_in_user(history)
        return replace(
            scorer,
            baseline=baseline,
            residuals=_select_columns(baseline.compute_residuals(history), scorer.covered),
        )


def _select_columns(matrix: CSRMatrix, covered: BoolArray) -> CSRMatrix:
    """Keep the ``covered`` columns, and renumber them from 0."""
    kept = matrix.select(covered[matrix.indices])
    new_indices = np.cumsum(covered != 0, dtype=np.uint32) - np.uint32(1)
    return replace(
        kept, indices=new_indices[kept.indices], n_columns=int(np.count_nonzero(covered))
    )


@kernel
def _interpolate_pairs(
    start: int,
    stop: int,
    pairs: tuple[IndexArray, Int64Array],
    arrays: _InterpolationArrays,
    k: int,
    scores: Float32Array,
    width: VectorCount,
) -> None:
    """Add to each pair's score the weighted residuals of the user's ``k`` nearest items.

    ``pairs`` holds the users, and the target items' rows in ``products`` or -1.
    """
    users, targets = pairs
    indptr, indices, residuals, products, scales = arrays
    lane_count = SIMD_WIDTH * len(width)
    keys = np.empty(len(products), np.uint64)
    nearest = np.empty(k, np.uint32)
    nearest_residuals = np.empty(k, np.float32)
    similarities = np.empty(len(products), np.float32)
    positions = np.empty(len(products), np.uint32)
    system = np.zeros((k, lane_count), np.float32)
    right_hand_side, weights = np.zeros((2, lane_count), np.float32)
    for pair in range(start, stop):
        target = targets[pair]
        user = np.int64(users[pair])
        if target < 0:
            continue
        rated = indices[indptr[user] : indptr[user + 1]]
        row = products[target]
        for index, item in enumerate(rated):
            similarities[index] = row[item] * scales[item] * np.float32(item != target)
            positions[index] = index
        count = select_top_positive(similarities[: len(rated)], positions, k, keys)
        for index in range(count):
            entry = indptr[user] + unpack_index(keys[index])
            nearest[index] = indices[entry]
            nearest_residuals[index] = residuals[entry]
        _gather_system(products, row, nearest[:count], system, right_hand_side)
        _solve_nonnegative(count, system, right_hand_side, weights, width)
        for index in range(count):
            scores[pair] += weights[index] * nearest_residuals[index]


@inlined
def _gather_system(
    products: Float32Array,
    row: Float32Array,
    nearest: IndexArray,
    system: Float32Array,
    right_hand_side: Float32Array,
) -> None:
    """Copy the ``nearest`` items' submatrix of ``products``, and their entries of ``row``."""
    for i, first in enumerate(nearest):
        right_hand_side[i] = row[first]
        for j, second in enumerate(nearest[: i + 1]):
            product = products[first, second]
            system[i, j] = product
            system[j, i] = product


@inlined
def _solve_nonnegative(
    size: int,
    system: Float32Array,
    residual: Float32Array,
    weights: Float32Array,
    width: VectorCount,
) -> None:
    """Minimise ``w @ system @ w - 2 * b @ w`` for ``w`` in [0, 1], by coordinate descent.

    ``residual`` holds ``b`` on entry, and ``b - system @ w`` on return.
    """
    store(weights, 0, full(0.0, width))
    for _ in range(_MAX_SWEEPS):
        max_step = np.float32(0)
        for index in range(np.uint64(size)):
            optimum = weights[index] + residual[index] * (np.float32(1) / system[index, index])
            step = min(max(optimum, np.float32(0)), np.float32(1)) - weights[index]
            weights[index] += step
            store(residual, 0, load(residual, 0, width) - load(system, index, width) * step)
            max_step = max(max_step, abs(step))
        if max_step < _WEIGHT_TOLERANCE:
            break
