"""Item-item matrices from the order of events: decayed transition counts, and a ridge regression.

The regression predicts each event from the state ``x[t] = decay[t - 1] * x[t - 1] + onehot(item)``.
Both sides of its normal equations are then transition counts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linkmine.linalg.spgemm import multiply_top_k
from linkmine.linalg.top_k import allocate_heaps, heaps_to_csr, select_top_positive
from linkmine.recommend._core.event_log import EventLog, Occurrences
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, UInt64Array, as_float32
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.sparse.csr import CSRMatrix, SparsityPattern

_MAX_GAP = 30
_MIN_WEIGHT = 0.01
_GRAM_NEIGHBOURS = 600
_SWEEP_COUNT = 8
_BACKWARD_FRACTION = 0.3  # the weight of an earlier event as a regression target
_PENALTY_EXPONENT = 0.25  # of an item's count
_TARGET_EXPONENT = -0.1  # of the target's count, which favours rare items slightly


class _Transitions(NamedTuple):
    """Events ``p < q`` of one user count ``prod(decays[p:q]) * scales[q]``."""

    items: IndexArray
    decays: Float32Array
    scales: Float32Array
    occurrences: Occurrences
    forward_weight: np.float32
    backward_weight: np.float32


class _NormalEquations(NamedTuple):
    """A row of ``sources`` lists one target's predictors, and ``products`` holds its ``X'y``."""

    gram: SparsityPattern
    gram_values: Float64Array
    penalties: Float64Array
    sources: SparsityPattern
    products: Float64Array


def compute_decays(log: EventLog, decay: float, gap_half_life: float | None = None) -> Float64Array:
    """Return the decay from each event to the next, which is 0 after a user's last event.

    A gap in time multiplies ``decay`` by a factor that falls from 1 to 1/2.
    """
    decays = np.where(log.ages > 0, decay, 0.0)
    if gap_half_life and log.has_times:
        decays[:-1] *= 0.5 + 0.5 * np.exp2(-np.diff(log.times).clip(0) / gap_half_life)
    return decays


def count_transitions(
    log: EventLog,
    decays: Float64Array,
    directions: tuple[float, float],
    k: int,
    threads: int,
    scales: Float64Array | None = None,
) -> CSRMatrix:
    """Count the items after and before each item, with the two weights ``directions``.

    Each row keeps the ``k`` counts that are largest once divided by `compute_item_norms`, and is
    returned so divided. By default, ``scales`` makes adjacent events count 1.
    """
    if scales is None:
        scales = 1 / np.roll(decays, 1).clip(_MIN_WEIGHT)
    arrays = log.items, as_float32(decays), as_float32(scales), log.occurrences
    transitions = _Transitions(*arrays, np.float32(directions[0]), np.float32(directions[1]))
    heaps = allocate_heaps(log.item_count, min(k, log.item_count))
    chunks = split_by_entries(log.occurrences.indptr, cost=4 * _MAX_GAP)
    norms = as_float32(compute_item_norms(log))
    run_chunks(_count_rows, chunks, transitions, norms, heaps, threads=threads)
    return heaps_to_csr(heaps, log.item_count, threads=threads)


def compute_item_norms(log: EventLog) -> Float64Array:
    """Return the square root of each item's count, shrunk for rare items."""
    return np.sqrt(log.item_counts + 3)


def fit_transition_weights(
    log: EventLog, decays: Float64Array, regularization: float, k: int, threads: int
) -> CSRMatrix:
    """Regress each item on its ``k`` likeliest predecessors. Return a row for each predecessor.

    Each item has its own small system, so no item-item matrix is ever dense.
    """
    norms, counts = compute_item_norms(log), log.item_counts.clip(1)
    squared_sums = _sum_squared_decays(decays)
    gram = count_transitions(log, decays, (1, 1), _GRAM_NEIGHBOURS, threads, squared_sums)
    sources = count_transitions(log, decays, (_BACKWARD_FRACTION, 1), k, threads)
    penalties = regularization * (counts / np.average(counts, weights=counts)) ** _PENALTY_EXPONENT
    penalties += np.bincount(log.items, squared_sums, log.item_count)  # each event with itself
    equations = _NormalEquations(
        gram.pattern,
        gram.values() * norms[gram.indices],
        penalties,
        sources.pattern,
        sources.values() * norms[sources.indices],
    )
    weights = np.empty(sources.n_entries)
    chunks = split_by_entries(sources.indptr, cost=_GRAM_NEIGHBOURS)
    run_chunks(_solve_targets, chunks, equations, weights, threads=threads)
    weights *= counts[sources.row_indices()] ** _TARGET_EXPONENT
    by_source = replace(sources, weights=weights).transpose(threads=threads)
    return keep_largest(by_source, k + k // 2, threads)


def keep_largest(matrix: CSRMatrix, k: int, threads: int) -> CSRMatrix:
    """Keep the ``k`` largest positive entries of each row."""
    row_count, column_count = matrix.n_rows, matrix.n_columns
    identity = CSRMatrix.one_hot(np.arange(row_count, dtype=np.uint32), row_count)
    excluded = CSRMatrix.empty(row_count, column_count)
    heaps = multiply_top_k(identity, matrix, min(k, column_count), excluded, threads=threads)
    return heaps_to_csr(heaps, column_count, threads=threads)


@kernel
def _sum_squared_decays(decays: Float64Array) -> Float64Array:
    """Return, for each event, the sum of its squared weights in the states that have a target."""
    sums = np.zeros(len(decays))
    for event in range(len(decays) - 2, -1, -1):
        if decays[event]:
            sums[event] = 1 + decays[event] ** 2 * sums[event + 1]
    return sums


@kernel
def _count_rows(
    start: int, stop: int, transitions: _Transitions, norms: Float32Array, heaps: UInt64Array
) -> None:
    """Write the largest normalised transition counts of the items ``start:stop`` to ``heaps``."""
    items, decays, scales, occurrences, forward_weight, backward_weight = transitions
    sums = np.zeros(len(norms), np.float32)
    reached = np.empty(len(norms) + 1, np.uint32)
    scores = np.empty(len(norms), np.float32)
    keys = np.empty(len(norms), np.uint64)
    for item in range(start, stop):
        count = 0
        for event in occurrences.events[occurrences.indptr[item] : occurrences.indptr[item + 1]]:
            weight = forward_weight
            for later in range(event + 1, min(event + 1 + _MAX_GAP, len(items))):
                if weight < _MIN_WEIGHT or not decays[later - 1]:
                    break
                weight *= decays[later - 1]
                count = _add_count(sums, reached, count, items[later], weight * scales[later])
            weight = backward_weight
            for earlier in range(event - 1, max(event - 1 - _MAX_GAP, -1), -1):
                if weight < _MIN_WEIGHT or not decays[earlier]:
                    break
                weight *= decays[earlier]
                count = _add_count(sums, reached, count, items[earlier], weight * scales[event])
        for index, column in enumerate(reached[:count]):
            scores[index] = sums[column] / norms[column]
            sums[column] = 0
        for index in range(select_top_positive(scores[:count], reached, heaps.shape[1], keys)):
            heaps[item, index] = keys[index]


@inlined
def _add_count(
    sums: Float32Array, reached: IndexArray, count: int, item: np.uint32, weight: np.float32
) -> int:
    """Add ``weight`` to an item's sum, append a new item to ``reached``, and return its length."""
    reached[count] = item
    is_new = (sums[item] == 0) & (weight > 0)
    sums[item] += weight
    return count + int(is_new)


@kernel
def _solve_targets(
    start: int, stop: int, equations: _NormalEquations, weights: Float64Array
) -> None:
    """Solve the ridge regression of each target item, by a few Gauss-Seidel sweeps.

    The truncated Gram matrix need not be positive definite, which rules out a direct solver.
    """
    gram, gram_values, penalties, sources, products = equations
    max_size = 0
    for target in range(start, stop):
        max_size = max(max_size, sources.indptr[target + 1] - sources.indptr[target])
    matrix = np.empty((max_size, max_size + 1), np.float32)  # the last column takes other items
    residual = np.empty(max_size, np.float32)
    columns = np.full(len(penalties), max_size, np.uint32)
    for target in range(start, stop):
        first = sources.indptr[target]
        predictors = sources.indices[first : sources.indptr[target + 1]]
        for index, item in enumerate(predictors):
            columns[item] = index
            residual[index] = products[first + index]
            weights[first + index] = 0
        for index, item in enumerate(predictors):
            row = matrix[index]
            row[: len(predictors)] = 0
            for entry in range(np.uint64(gram.indptr[item]), np.uint64(gram.indptr[item + 1])):
                row[columns[gram.indices[entry]]] = gram_values[entry]
            row[index] += penalties[item]
        for _ in range(_SWEEP_COUNT):
            for index in range(len(predictors)):
                step = residual[index] / matrix[index, index]
                weights[first + index] += step
                for other in range(np.uint64(len(predictors))):
                    residual[other] -= step * matrix[index, other]
        for item in predictors:
            columns[item] = max_size
