"""Maximum likelihood for discrete power laws, which the Hurwitz zeta function normalises."""

from math import log, sqrt

import numpy as np

from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.jit import inlined, kernel

_MIN_ALPHA = 1.0001
_MAX_ALPHA = 50.0
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)  # B(2k) / (2k)!
_INVERSE_GOLDEN_RATIO = (sqrt(5) - 1) / 2


@inlined
def _compute_scaled_zeta(alpha: float, start: float, unit: float) -> float:
    """Sum ``(x / unit) ** -alpha`` over x from ``start`` up, by the Euler-Maclaurin formula."""
    total = 0.0
    while start < 8 + alpha:
        total += (start / unit) ** -alpha
        start += 1
    correction = start / (alpha - 1) + 0.5
    factor = alpha / start
    for order, bernoulli in enumerate(_BERNOULLI):
        correction += bernoulli * factor
        factor *= (alpha + 2 * order + 1) * (alpha + 2 * order + 2) / (start * start)
    return float(total + correction * (start / unit) ** -alpha)


@kernel
def compute_ccdf(alpha: float, xmin: float, values: Float64Array) -> Float64Array:
    """Return ``P(X >= value)`` for each of ``values``."""
    probabilities = np.empty(len(values))
    normaliser = _compute_scaled_zeta(alpha, xmin, xmin)
    for index, value in enumerate(values):
        probabilities[index] = _compute_scaled_zeta(alpha, value, xmin) / normaliser
    return probabilities


@inlined
def _estimate_alpha(xmin: float, mean_log: float) -> float:
    """Minimise the mean negative log-likelihood, which is convex, by golden-section search."""
    low = _MIN_ALPHA
    high = min(2 + 1 / max(mean_log, 1e-9), _MAX_ALPHA)
    best_alpha = high - _INVERSE_GOLDEN_RATIO * (high - low)
    min_loss = best_alpha * mean_log + log(_compute_scaled_zeta(best_alpha, xmin, xmin))
    while abs(high - low) > 1e-6:
        probe = low + _INVERSE_GOLDEN_RATIO * (high - low)
        loss = probe * mean_log + log(_compute_scaled_zeta(probe, xmin, xmin))
        if loss < min_loss:
            low = best_alpha
            best_alpha = probe
            min_loss = loss
        else:
            low, high = probe, low
    return best_alpha


@kernel
def fit_power_law(
    values: Float64Array, counts: Float64Array, xmin: float, min_tail_size: float
) -> tuple[float, float, float]:
    """Return xmin, alpha and the KS distance, for distinct ascending values and their counts.

    If ``xmin`` is 0, each value is tried whose tail has two distinct values and ``min_tail_size``.
    """
    n_tail = counts.sum()
    log_sum = 0.0
    for index in range(len(values)):
        log_sum += counts[index] * log(values[index])
    best = (0.0, 0.0, np.inf)
    for first in range(len(values) - 1):
        if first and n_tail < min_tail_size and not xmin:
            break
        if values[first] >= xmin:
            candidate_xmin = xmin if xmin else values[first]
            alpha = _estimate_alpha(candidate_xmin, log_sum / n_tail - log(candidate_xmin))
            distance = _compute_ks_distance(
                alpha, candidate_xmin, values[first:], counts[first:], n_tail, best[2]
            )
            if distance < best[2]:
                best = (candidate_xmin, alpha, distance)
            if xmin:
                break
        n_tail -= counts[first]
        log_sum -= counts[first] * log(values[first])
    return best


@inlined
def _compute_ks_distance(
    alpha: float,
    xmin: float,
    values: Float64Array,
    counts: Float64Array,
    n_tail: float,
    cutoff: float,
) -> float:
    """Compare the two CCDFs on both sides of each step, stopping early at ``cutoff``."""
    normaliser = _compute_scaled_zeta(alpha, xmin, xmin)
    observed = 1.0
    distance = 0.0
    for index, value in enumerate(values):
        expected = _compute_scaled_zeta(alpha, value, xmin) / normaliser
        distance = max(distance, abs(observed - expected))
        observed -= counts[index] / n_tail
        distance = max(distance, abs(observed - expected + (value / xmin) ** -alpha / normaliser))
        if distance >= cutoff:
            break
    return distance
