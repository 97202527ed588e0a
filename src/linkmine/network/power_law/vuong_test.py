"""Vuong's likelihood-ratio test of the power law against alternative distributions."""

from collections.abc import Callable
from math import erfc, sqrt
from typing import Any

import numpy as np

from linkmine.runtime.arrays import Float64Array

_MIN_LOG_PROBABILITY = -745  # the logarithm of the smallest positive float


def compare_alternatives(
    values: Float64Array, counts: Float64Array, xmin: float, power_law_log_pmf: Float64Array
) -> dict[str, dict[str, float]]:
    """Return the log-likelihood ``ratio`` and its ``p`` for each alternative distribution.

    A positive ratio favours the power law, and a small p means that its sign is significant.
    """
    tests, total = {}, counts.sum()
    fits = {"log-normal": _fit_log_normal, "exponential": _fit_exponential, "Poisson": _fit_poisson}
    for name, fit in fits.items():
        log_ratios = power_law_log_pmf - fit(values, counts / total, xmin)
        ratio = float(counts @ log_ratios)
        scale = sqrt(2 * float(counts @ (log_ratios - ratio / total) ** 2))
        tests[name] = {"ratio": ratio, "p": erfc(abs(ratio) / scale) if scale > 1e-9 else 1.0}
    return tests


def _fit_exponential(values: Float64Array, frequencies: Float64Array, xmin: float) -> Any:
    mean_excess = frequencies @ (values - xmin)
    return (values - xmin) * np.log(mean_excess / (1 + mean_excess)) - np.log1p(mean_excess)


def _fit_poisson(values: Float64Array, frequencies: Float64Array, xmin: float) -> Any:
    from scipy.special import gammainc, gammaln

    def compute_log_pmf(parameters: Float64Array) -> Any:
        rate = np.exp(parameters[0])
        return values * parameters[0] - rate - gammaln(values + 1) - np.log(gammainc(xmin, rate))

    return _maximise_likelihood(compute_log_pmf, frequencies, [np.log(frequencies @ values)])


def _fit_log_normal(values: Float64Array, frequencies: Float64Array, xmin: float) -> Any:
    """Discretise by giving each integer the probability of the unit interval around it."""
    from scipy.special import log_ndtr

    def compute_log_pmf(parameters: Float64Array) -> Any:
        def compute_log_ccdf(bound: Any) -> Any:
            return log_ndtr((parameters[0] - np.log(bound)) / np.exp(parameters[1]))

        lower = compute_log_ccdf(values - 0.5)
        upper = compute_log_ccdf(values + 0.5)
        return lower + np.log(-np.expm1(upper - lower)) - compute_log_ccdf(xmin - 0.5)

    mean = frequencies @ np.log(values)
    log_std = np.log(frequencies @ (np.log(values) - mean) ** 2) / 2
    return _maximise_likelihood(compute_log_pmf, frequencies, [mean, log_std])


def _maximise_likelihood(
    compute_log_pmf: Callable[[Float64Array], Any], frequencies: Float64Array, start: list[Any]
) -> Any:
    from scipy.optimize import minimize

    def compute_loss(parameters: Float64Array) -> float:
        mean = float(frequencies @ compute_log_pmf(parameters))
        return -mean if np.isfinite(mean) else 1e300

    with np.errstate(all="ignore"):  # probabilities underflow far from the optimum
        optimum = minimize(compute_loss, start, method="Nelder-Mead", options={"fatol": 1e-10})
        log_pmf = compute_log_pmf(optimum.x)
    return np.nan_to_num(log_pmf, nan=_MIN_LOG_PROBABILITY, neginf=_MIN_LOG_PROBABILITY)
