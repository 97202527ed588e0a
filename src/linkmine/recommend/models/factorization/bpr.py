"""Bayesian personalised ranking (Rendle and others, UAI 2009)."""

from dataclasses import dataclass

import numpy as np

from linkmine.recommend._core.factor_scorer import (
    MAX_FACTORS,
    FactorScorer,
    build_column_values,
    draw_vectors,
    solve_ridge,
)
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.hyperparameters import hyperparameter, round_significant
from linkmine.recommend.models.factorization.base import FactorModel
from linkmine.recommend.models.factorization.stratified_sgd import Block, BlockGrid
from linkmine.runtime.arrays import Float32Array, IndexArray, as_float32
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.random import random_below
from linkmine.runtime.simd import VectorCount, dot, get_vector_count, load, prefetch_row, store
from linkmine.sparse.csr import CSRMatrix

_PREFETCH_DISTANCE = 6
_EPOCHS_PER_STRATIFICATION = 8
_BITS_PER_ENTRY = 32
_NEWTON_STEPS = 8
_TABLE_STEPS_PER_UNIT = 64
_MAX_MARGIN = 10
_SIGMOID_TABLE = as_float32(
    1 / (1 + np.exp(np.arange(-_MAX_MARGIN, _MAX_MARGIN + 1e-9, 1 / _TABLE_STEPS_PER_UNIT)))
)


@dataclass(kw_only=True, eq=False, repr=False)
class BPR(FactorModel[FactorScorer]):
    """Bayesian personalised ranking: rank each user's items above sampled negative items.

    It learns latent factors and item biases.

    Parameters
    ----------
    factors
        The number of latent factors.
    regularization
        The L2 penalty that each sampled triple puts on its three vectors. Default: 0.02, falling
        to half of that on large data.
    learning_rate
        The initial learning rate, which decays linearly to 0. Default: 0.2, and likewise.
    iterations
        The number of epochs.
    """

    factors: int = hyperparameter(63, 1, MAX_FACTORS, step=2)
    regularization: float | None = hyperparameter(None, 0.0, step=2)
    learning_rate: float | None = hyperparameter(None, 0.0, 1e6)
    iterations: int = hyperparameter(100, 1, 100_000)

    learns_from = "likes"
    has_item_bias = True

    def _fit(self, context: FitContext) -> FactorScorer:
        k, positives, threads = self.factors, context.matrix.unweighted(), context.threads
        users, items = (
            draw_vectors(size, k, 0.1 / k**0.5, context.rng, biases=(bias,), threads=threads)
            for size, bias in zip(context.shape, (1, 0), strict=True)
        )
        scale = min(max((100_000 / positives.n_entries) ** 0.5, 0.5), 1)
        penalty = np.float32(
            context.resolve_param(
                "regularization", self.regularization, round_significant(0.02 * scale)
            )
        )
        initial_rate = context.resolve_param(
            "learning_rate", self.learning_rate, round_significant(0.2 * scale)
        )
        width = get_vector_count(k + 1)
        for epoch in context.iter_epochs(self.iterations):
            if (
                epoch % _EPOCHS_PER_STRATIFICATION == 0
            ):  # negatives come only from the item's stratum
                strata = BlockGrid(positives, context.rng, threads)
            rate = np.float32(initial_rate * (1 - epoch / self.iterations))

            def train_cell(cell: Block, key: np.uint64, rate: np.float32 = rate) -> float:
                triples = _draw_negatives(cell.entries, cell.items, key)
                return _run_sgd(
                    triples, users, items, build_column_values(k, rate, 0), rate, penalty, width
                )

            if not strata.run_epoch(train_cell) < 1e4 * positives.n_entries:
                raise context.create_divergence_error(f"Lower learning_rate from {initial_rate:g}")
        return FactorScorer(users, items, k)

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        """Maximise the BPR objective by Newton's method, against a fixed sample of negatives."""
        scorer, rng = self._fitted.scorer, np.random.default_rng(self.seed)
        k, pair_count = scorer.factor_count, max(4096, history.n_entries)
        positives = np.resize(history.indices, pair_count)
        negatives = rng.integers(scorer.n_items, size=pair_count)
        differences = scorer.items[positives, : k + 1] - scorer.items[negatives, : k + 1]
        penalty = max(self._get_fitted_param("regularization"), 1e-4) * pair_count
        factors, design, biases = np.zeros(k), differences[:, :k], differences[:, k]
        for _ in range(_NEWTON_STEPS):
            errors = 0.5 - 0.5 * np.tanh((design @ factors + biases) / 2)  # sigmoid(-margin)
            weights = (errors * (1 - errors)).clip(0.01)  # the floor bounds the step size
            factors = solve_ridge(design, errors + weights * (design @ factors), penalty, weights)
        return scorer.with_user(np.append(factors, 1))


@kernel
def _draw_negatives(entries: IndexArray, candidates: IndexArray, key: np.uint64) -> IndexArray:
    """Draw a negative for each entry, and return the valid (user, positive, negative) triples.

    The positives are held in a Bloom filter with one hash. Its few false positives are dropped too,
    and they differ in each epoch.
    """
    bit_count = min(_BITS_PER_ENTRY * len(entries) + 64, 2**32)
    bitset = np.zeros(bit_count // 64 + 1, np.uint64)
    for index in range(len(entries)):
        bit = _hash_pair(entries[index, 0], entries[index, 1], key, bit_count)
        bitset[bit >> np.uint64(6)] |= np.uint64(1) << (bit & np.uint64(63))
    triples = np.empty((len(entries), 3), np.uint32)
    count = np.uint64(0)
    for index in range(len(entries)):
        user = entries[index, 0]
        positive = entries[index, 1]
        negative = candidates[random_below(key, index, len(candidates))]
        triples[count, 0] = user
        triples[count, 1] = positive
        triples[count, 2] = negative
        bit = _hash_pair(user, negative, key, bit_count)
        count += ~bitset[bit >> np.uint64(6)] >> (bit & np.uint64(63)) & np.uint64(1)
    return triples[:count]


@inlined
def _hash_pair(user: np.uint32, item: np.uint32, key: np.uint64, bit_count: int) -> np.uint64:
    """Return the index of a pair's bit in the Bloom filter."""
    return random_below(~key, np.uint64(user) << np.uint64(32) | np.uint64(item), bit_count)


@kernel
def _run_sgd(
    triples: IndexArray,
    users: Float32Array,
    items: Float32Array,
    user_rates: Float32Array,
    rate: np.float32,
    penalty: np.float32,
    width: VectorCount,
) -> float:
    """Take a gradient step for each triple, and return the sum of the absolute margins."""
    total = 0.0
    rates = load(user_rates, 0, width)
    decay = np.float32(1) - rate * penalty
    for index in range(np.uint64(len(triples))):
        ahead = min(index + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(triples) - 1))
        prefetch_row(users, triples[ahead, 0], width)
        prefetch_row(items, triples[ahead, 1], width)
        prefetch_row(items, triples[ahead, 2], width)
        user = triples[index, 0]
        positive_item = triples[index, 1]
        negative_item = triples[index, 2]
        vector = load(users, user, width)
        positive = load(items, positive_item, width)
        negative = load(items, negative_item, width)
        margin = dot(vector, positive - negative)
        error = _look_up_error(margin)
        store(users, user, vector + ((positive - negative) * error - vector * penalty) * rates)
        store(items, positive_item, positive * decay + vector * (rate * error))
        store(items, negative_item, negative * decay - vector * (rate * error))
        total += np.float64(abs(margin))
    return total


@inlined
def _look_up_error(margin: np.float32) -> np.float32:
    """Look up ``sigmoid(-margin)``, since calling ``exp`` would spill the vector registers."""
    offset = np.float32(_MAX_MARGIN * _TABLE_STEPS_PER_UNIT + 0.5)
    position = margin * np.float32(_TABLE_STEPS_PER_UNIT) + offset
    last = np.float32(len(_SIGMOID_TABLE) - 1)
    position = position if position > 0 else np.float32(0)  # also for NaN
    return np.float32(_SIGMOID_TABLE[np.uint32(position if position < last else last)])
