"""A restricted Boltzmann machine for ratings (Salakhutdinov, Mnih and Hinton, ICML 2007)."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from linkmine.linalg.spgemm import multiply_dense
from linkmine.recommend._core.baseline import DEFAULT_SHRINKAGE, Baseline
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.runtime.arrays import (
    Float32Array,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    as_float32,
    as_readonly,
)
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.random import draw_stream_key, fill_normal, random_float32
from linkmine.runtime.simd import (
    SimdVector,
    VectorCount,
    aligned_zeros,
    dot,
    get_vector_count,
    load,
    round_up_to_simd_width,
    store,
)
from linkmine.sparse.csr import CSRMatrix

_MAX_LEVEL_COUNT = 11
_MAX_HIDDEN_COUNT = 1024
_COEFFICIENT_RATE = np.float32(0.05)  # of the learning rate, as every rating updates them


class _Parameters(NamedTuple):
    """The trained arrays of an `RBMScorer`."""

    level_coefficients: Float32Array
    weights: Float32Array
    hidden_biases: Float32Array


class _Ratings(NamedTuple):
    """The ratings by user in CSR form, with the level and the standardised baseline of each."""

    indptr: OffsetArray
    items: IndexArray
    levels: IndexArray
    baselines: Float32Array


class _Epoch(NamedTuple):
    """The user order, the learning rate and the random stream of one epoch."""

    order: Int64Array
    rate: np.float32
    key: np.uint64


class _Pairs(NamedTuple):
    """The pairs to score, with the standardised baseline of each."""

    users: IndexArray
    items: IndexArray
    baselines: Float32Array


@saved_as("rbm", "baseline", "levels", "level_coefficients", "weights", "hidden_biases", "hidden")
@dataclass(frozen=True)
class RBMScorer(Scorer):
    """Scores the expected rating under a softmax over ``levels``.

    A level's logit is ``level_coefficients @ (1, baseline) + weights[item, level] @ hidden[user]``.
    """

    baseline: Baseline
    levels: Annotated[Float64Array, "levels"]
    level_coefficients: Annotated[Float32Array, "levels", "two"]
    weights: Annotated[Float32Array, "items", "levels", "width"]
    hidden_biases: Annotated[Float32Array, "width"]
    hidden: Annotated[Float32Array, "users", "width"]
    """The probability that each of a user's hidden units is on."""

    scores_per_block = 1 << 17

    @property
    def n_items(self) -> int:
        return len(self.weights)

    def score_pairs(
        self, users: IndexArray, items: IndexArray, *, threads: int | None
    ) -> Float32Array:
        scores = np.empty(len(users), np.float32)
        baselines = self.compute_baselines(users, items)
        pairs = _Pairs(as_readonly(users), as_readonly(items), as_readonly(baselines))
        arrays = self.level_coefficients, self.weights, self.hidden_biases
        parameters = _Parameters(*map(as_readonly, arrays))
        state = as_readonly(self.levels), as_readonly(self.hidden)
        chunks = split_evenly(len(users), cost=100)
        width = get_vector_count(len(self.hidden_biases))
        run_chunks(_score_pairs, chunks, pairs, parameters, state, scores, width, threads=threads)
        return scores

    def compute_baselines(self, users: IndexArray, items: IndexArray) -> Float32Array:
        """Return the baseline's standardised predictions."""
        return as_float32(
            (self.baseline.predict(users, items) - self.baseline.mean)
            / self.baseline.standard_deviation
        )

    def find_levels(self, ratings: Float64Array) -> IndexArray:
        """Return the index of the nearest level to each rating."""
        return np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, ratings).astype(np.uint32)

    def with_ratings(self, ratings: CSRMatrix, threads: int) -> RBMScorer:
        """Infer the hidden units of the users who gave these ratings."""
        units = ratings.indices * np.uint32(len(self.levels)) + self.find_levels(ratings.values())
        visible = CSRMatrix(ratings.indptr, units, None, self.weights[:, :, 0].size)
        inputs = multiply_dense(
            visible, self.weights.reshape(visible.n_columns, -1), threads=threads
        )
        return replace(
            self, hidden=as_float32(0.5 + 0.5 * np.tanh((inputs + self.hidden_biases) / 2))
        )

    def check(self) -> None:
        if self.level_coefficients.shape[1] != 2 or not 0 < len(self.levels) <= _MAX_LEVEL_COUNT:
            raise ValueError("levels or level_coefficients has the wrong shape")
        if len(self.hidden_biases) > _MAX_HIDDEN_COUNT:
            raise ValueError(f"there are more than {_MAX_HIDDEN_COUNT} hidden units")


@dataclass(kw_only=True, eq=False, repr=False)
class RBM(Model[RBMScorer]):
    """Restricted Boltzmann machine for ratings, trained by contrastive divergence.

    A rating is one of up to 11 levels, whose logits start from the baseline prediction. Finer
    scales are rounded to that many. It trains user by user, on one thread.

    Parameters
    ----------
    hidden
        The number of hidden units, rounded up to a multiple of 16.
    regularization
        The L2 penalty on each item's weights.
    learning_rate
        The initial learning rate, which decays linearly to 0.
    iterations
        The number of epochs.
    """

    hidden: int = hyperparameter(64, 1, _MAX_HIDDEN_COUNT, step=2)
    regularization: float = hyperparameter(30.0, 0.0, step=2)
    learning_rate: float = hyperparameter(0.01, 0.0, 1e6, step=2)
    iterations: int = hyperparameter(30, 1, 100_000)

    learns_from = "ratings"

    def _fit(self, context: FitContext) -> RBMScorer:
        ratings, baseline, rng = context.matrix, context.baseline, context.rng
        hidden_count = round_up_to_simd_width(self.hidden)
        levels = np.unique(ratings.values())
        if len(levels) > _MAX_LEVEL_COUNT:
            levels = np.linspace(levels[0], levels[-1], _MAX_LEVEL_COUNT)
        weights = aligned_zeros(ratings.n_columns, len(levels), hidden_count)
        fill_normal(weights, 0.01, rng, threads=context.threads)
        coefficients = np.zeros((len(levels), 2), np.float32)
        parameters = _Parameters(coefficients, weights, aligned_zeros(hidden_count))
        scorer = RBMScorer(baseline, levels, *parameters, aligned_zeros(0, hidden_count))
        rating_levels = scorer.find_levels(ratings.values())
        baselines = scorer.compute_baselines(ratings.row_indices(), ratings.indices)
        # Leave each rating out of its baseline, or the model would rely on the baseline too much.
        item_counts = ratings.unweighted().column_sums
        counts = item_counts[ratings.indices], ratings.degrees()[ratings.row_indices()]
        residuals = baseline.standardise(ratings).values() - baselines
        baselines -= residuals * sum(1 / (count - 1 + DEFAULT_SHRINKAGE) for count in counts)
        coefficients[:, 0] = np.log(np.bincount(rating_levels) + 1)
        coefficients[:, 1] = (levels - baseline.mean) / baseline.standard_deviation
        penalties = as_float32(self.regularization / item_counts)  # per rating
        data = _Ratings(ratings.indptr, ratings.indices, rating_levels, baselines)
        chunks = split_evenly(ratings.n_rows, cost=100 * ratings.n_entries // ratings.n_rows)
        width = get_vector_count(hidden_count)
        for index in context.iter_epochs(self.iterations):
            rate = np.float32(self.learning_rate * (1 - index / self.iterations))
            epoch = _Epoch(rng.permutation(ratings.n_rows), rate, draw_stream_key(rng))
            run_chunks(_train_users, chunks, epoch, data, parameters, penalties, width, threads=1)
            if not max(np.abs(array).max() for array in parameters) < 1e3:
                raise context.create_divergence_error(
                    f"Lower learning_rate from {self.learning_rate:g}"
                )
        return scorer.with_ratings(ratings, context.threads)

    def _fold_in_user(self, history: CSRMatrix) -> RBMScorer:
        scorer = self._fitted.scorer
        return replace(scorer, baseline=scorer.baseline.fold_in_user(history)).with_ratings(
            history, 1
        )


@inlined
def _compute_softmax(
    item: np.uint32,
    baseline: np.float32,
    hidden: SimdVector,
    coefficients: Float32Array,
    weights: Float32Array,
    out: Float32Array,
    width: VectorCount,
) -> None:
    """Set ``out`` to the probability of each rating level of ``item``, given ``hidden``."""
    max_logit = np.float32(-np.inf)
    total = np.float32(0)
    for level in range(len(out)):
        bias = coefficients[level, 0] + coefficients[level, 1] * baseline
        out[level] = bias + dot(load(weights, (item, level), width), hidden)
        max_logit = max(max_logit, out[level])
    for level in range(len(out)):
        out[level] = np.exp(out[level] - max_logit)
        total += out[level]
    for level in range(len(out)):
        out[level] /= total


@inlined
def _compute_sigmoid(inputs: SimdVector, out: Float32Array, width: VectorCount) -> SimdVector:
    """Return the sigmoid of ``inputs``, and also store it in ``out``."""
    store(out, 0, inputs)
    for unit in range(len(out)):
        out[unit] = np.float32(1) / (np.float32(1) + np.exp(-out[unit]))
    return load(out, 0, width)


@kernel
def _score_pairs(
    start: int,
    stop: int,
    pairs: _Pairs,
    parameters: _Parameters,
    state: tuple[Float64Array, Float32Array],
    scores: Float32Array,
    width: VectorCount,
) -> None:
    """Compute each pair's expected rating. ``state`` holds the levels and the hidden units."""
    users, items, baselines = pairs
    coefficients, weights, _ = parameters
    levels, hidden = state
    probabilities = np.empty(len(levels), np.float32)
    for pair in range(start, stop):
        units = load(hidden, users[pair], width)
        _compute_softmax(
            items[pair], baselines[pair], units, coefficients, weights, probabilities, width
        )
        expected = 0.0
        for level, probability in enumerate(probabilities):
            expected += levels[level] * probability
        scores[pair] = expected


@kernel
def _train_users(
    start: int,
    stop: int,
    epoch: _Epoch,
    ratings: _Ratings,
    parameters: _Parameters,
    penalties: Float32Array,
    width: VectorCount,
) -> None:
    """Take one step of contrastive divergence for each user of ``epoch.order[start:stop]``."""
    order, rate, key = epoch
    indptr, items, levels, baselines = ratings
    coefficients, weights, biases = parameters
    units = np.empty(len(biases), np.float32)
    for user in order[start:stop]:
        first = indptr[user]
        last = indptr[user + 1]
        # Positive phase: sample the hidden units from the observed ratings.
        inputs = load(biases, 0, width)
        for entry in range(first, last):
            inputs += load(weights, (items[entry], levels[entry]), width)
        positive = _compute_sigmoid(inputs, units, width)
        for unit in range(len(units)):
            units[unit] = random_float32(key, user * len(units) + unit) < units[unit]

        # Negative phase: reconstruct the ratings, and infer the hidden units from those.
        reconstruction = np.empty((last - first, len(coefficients)), np.float32)
        sample = load(units, 0, width)
        inputs = load(biases, 0, width)
        for entry in range(first, last):
            row = reconstruction[entry - first]
            _compute_softmax(
                items[entry], baselines[entry], sample, coefficients, weights, row, width
            )
            for level, probability in enumerate(row):
                inputs += load(weights, (items[entry], level), width) * probability
        negative = _compute_sigmoid(inputs, units, width)

        store(biases, 0, load(biases, 0, width) + (positive - negative) * rate)
        for entry in range(first, last):
            decay = max(np.float32(1) - rate * penalties[items[entry]], np.float32(0))
            for level, probability in enumerate(reconstruction[entry - first]):
                index = (items[entry], level)
                observed = np.float32(level == levels[entry])
                gradient = positive * observed - negative * probability
                store(weights, index, load(weights, index, width) * decay + gradient * rate)
                step = _COEFFICIENT_RATE * rate * (observed - probability)
                coefficients[level, 0] += step
                coefficients[level, 1] += step * baselines[entry]
