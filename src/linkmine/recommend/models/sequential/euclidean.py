"""Euclidean item embedding for next-item recommendation (Koenigstein and Koren, 2013)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkmine.linalg.spgemm import multiply_dense
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.factor_scorer import MAX_FACTORS, FactorScorer, draw_vectors
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.factorization.base import FactorModel
from linkmine.runtime.arrays import Float32Array, IndexArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import split_by_size
from linkmine.runtime.random import draw_stream_key, random_below
from linkmine.runtime.simd import (
    VectorCount,
    dot,
    full,
    get_vector_count,
    load,
    prefetch_row,
    store,
)
from linkmine.sparse.csr import CSRMatrix

_NEGATIVE_COUNT = 10
_BIAS_RATE = np.float32(0.1)  # relative to the learning rate of the points
_STEP_BATCH_SIZE = 1 << 17


class _Embedding(NamedTuple):
    """The parameters that training updates in place."""

    points: Float32Array
    biases: Float32Array


@dataclass(kw_only=True, eq=False, repr=False)
class EuclideanEmbedding(FactorModel[FactorScorer]):
    """Euclidean embedding of items, for next-item recommendation.

    The probability of item j after item i is proportional to ``exp(b[j] - |y[i] - y[j]|²)``.

    Parameters
    ----------
    factors
        The dimension of the embedding.
    window
        The maximum distance in a session between the clicks of a training pair.
    decay
        A session's position is the weighted mean of its items, each with this weight relative to
        the next. With 0, only the last counts.
    iterations
        The number of epochs. The default falls as the data grows.
    learning_rate
        The initial learning rate, which decays linearly to 0.
    """

    factors: int = hyperparameter(63, 1, MAX_FACTORS, step=2)
    window: int = hyperparameter(5, 1, 1000)
    decay: float = hyperparameter(0.7, 0.0, 1.0)
    iterations: int | None = hyperparameter(None, 1, 100_000)
    learning_rate: float = hyperparameter(0.05, 1e-6, 0.25)

    learns_from = "likes"
    has_item_bias = True
    uses_order = True

    def _fit(self, context: FitContext) -> FactorScorer:
        clicks = context.positive_log
        k = self.factors
        rng = context.rng
        pairs = np.concatenate(
            [np.column_stack(clicks.get_item_pairs(gap + 1)) for gap in range(self.window)]
        )
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        epoch_count = context.resolve_param(
            "iterations", self.iterations, min(max(30_000_000 // (len(pairs) + 1), 2), 30)
        )
        points = draw_vectors(
            context.shape[1], k, k**-0.5, rng, biases=(0,), threads=context.threads
        )
        biases, width = np.zeros(len(points), np.float32), get_vector_count(points.shape[1])
        chunks = list(split_by_size(len(pairs), _STEP_BATCH_SIZE)) * int(epoch_count)
        embedding = _Embedding(points, biases)
        for batch in context.iter_epochs(len(chunks)):
            rate = np.float32(self.learning_rate * (1 - batch / len(chunks)))
            start, stop = chunks[batch]
            key = draw_stream_key(rng)
            _run_sgd(stop - start, key, pairs, clicks.items, rate, embedding, width)
        # Negatives were drawn by popularity, so the biases are relative to it.
        popularity = np.log(np.bincount(clicks.items, minlength=len(points)) + 0.5)
        points[:, k] = biases + popularity - np.einsum("ij,ij->i", points, points)
        return FactorScorer(
            _embed_sessions(clicks.compute_recency_weights(self.decay), points, k),
            points,
            k,
        )

    def _fold_in_sequences(self, log: EventLog, user: int) -> FactorScorer:
        clicks = self._fitted.state.scale.select_positive_events(log)
        scorer = self._fitted.scorer
        rows = clicks.compute_recency_weights(self._get_fitted_param("decay"))
        return scorer.with_users(_embed_sessions(rows, scorer.items, scorer.factor_count))

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        """Score by the transition probability, relative to the largest."""
        scorer, one_hot = self._fitted.scorer, CSRMatrix.one_hot(items, len(self.items))
        queries = scorer.with_users(_embed_sessions(one_hot, scorer.items, scorer.factor_count))
        top = queries.top_k(np.arange(len(items), dtype=np.uint32), n, one_hot, threads=threads)
        return TopK(top.indices, np.exp(top.scores.clip(-1e30) - top.scores[:, :1].clip(-1e30)))


def _embed_sessions(rows: CSRMatrix, points: Float32Array, k: int) -> Float32Array:
    """Return vectors whose product with an item's is its score plus the query's squared norm."""
    vectors = multiply_dense(rows, points, threads=1) * np.float32(2)
    vectors[:, k] = 1
    return vectors


@kernel
def _run_sgd(
    step_count: int,
    key: np.uint64,
    pairs: IndexArray,
    clicked: IndexArray,
    rate: np.float32,
    embedding: _Embedding,
    width: VectorCount,
) -> None:
    """Take sampled-softmax steps on random ``pairs``, with negatives drawn from ``clicked``."""
    points, biases = embedding
    candidates = np.empty(_NEGATIVE_COUNT + 1, np.uint32)  # the positive, then the negatives
    weights = np.empty(_NEGATIVE_COUNT + 1, np.float32)  # the logits, then their exponentials
    for step in range(step_count):
        counter = step * (_NEGATIVE_COUNT + 1)
        pair = random_below(key, counter, len(pairs))
        source = pairs[pair, 0]
        candidates[0] = pairs[pair, 1]
        for index in range(1, _NEGATIVE_COUNT + 1):
            candidates[index] = clicked[random_below(key, counter + index, len(clicked))]
            prefetch_row(points, candidates[index], width)
        origin = load(points, source, width)
        max_logit = np.float32(-np.inf)
        total = np.float32(0)
        for index, item in enumerate(candidates):
            delta = load(points, item, width) - origin
            logit = biases[item] - dot(delta, delta) if item != source else np.float32(-1e30)
            weights[index] = logit
            max_logit = max(max_logit, weights[index])
        for index in range(len(weights)):
            weights[index] = np.exp(max(weights[index] - max_logit, np.float32(-30)))
            total += weights[index]
        origin_update = full(0.0, width)
        for index, item in enumerate(candidates):
            error = rate * (np.float32(index == 0) - weights[index] / total)
            point = load(points, item, width)
            update = (point - origin) * (2 * error)
            store(points, item, point - update)
            biases[item] += error * _BIAS_RATE
            origin_update += update
        store(points, source, origin + origin_update)
