"""Power-law fitting and goodness of fit (Clauset, Shalizi and Newman, SIAM Review 2009)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.power_law.mle import compute_ccdf, fit_power_law
from linkmine.network.power_law.vuong_test import compare_alternatives
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.parallel import parallel_map, split_by_size
from linkmine.runtime.progress import Progress
from linkmine.runtime.validation import check_int, check_seed

_SIGNIFICANCE = 0.1
_MIN_TAIL_SIZE = 50
_MIN_TAIL_SPAN = 10  # max value / xmin: any curve is straight over a short enough range
_MAX_LOG_VALUE = 690  # keeps a sampled value finite
_EXACT_PMF_SIZE = 1000  # beyond this many values, the continuous approximation is accurate


def power_law(
    data: Graph | Any,
    xmin: int | None = None,
    *,
    resamples: int = 200,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Fit a discrete power law ``P(x) ∝ x ** -alpha`` from ``xmin`` up, and test the fit.

    Parameters
    ----------
    data
        Non-negative integers, of which zeros are omitted; or a graph, for its simple degrees.
    xmin
        By default, the value whose fit minimises the Kolmogorov-Smirnov (KS) distance, with at
        least 50 values in the tail.
    resamples
        The number of bootstrap data sets to draw from the fit, for the p-value. 0 skips the test.

    Returns
    -------
    Result
        Each ``value``, its ``count``, the ``observed`` fraction that is at least that value, and
        the ``fitted`` one. ``info`` has ``alpha``, ``xmin``, ``n_tail``, ``ks``, ``p``, tests
        against alternative distributions in ``rivals``, and the ``verdict``: ``plausible``, ``not a
        power law`` or ``too little data``.

    Examples
    --------
    >>> degrees = [1] * 60 + [2] * 15 + [3] * 7 + [4] * 4 + [5, 5, 7, 10, 20]
    >>> round(power_law(degrees, xmin=1).info["alpha"], 4)
    2.294
    """
    if isinstance(data, Graph):
        data = SimpleGraph(data, threads).adjacency.degrees()
    values, counts = _count_values(data)
    fixed_xmin = 0.0 if xmin is None else float(check_int("xmin", xmin, 1, 2**53))
    if np.count_nonzero(values >= fixed_xmin) < 2:
        raise InputError("a power law needs at least two different positive values to fit")
    fitted_xmin, alpha, distance = fit_power_law(values, counts, fixed_xmin, _MIN_TAIL_SIZE)
    in_tail = values >= fitted_xmin
    total = counts.sum()
    n_tail = counts[in_tail].sum()
    tail = values[in_tail]
    pmf_at_xmin = 1 - compute_ccdf(alpha, fitted_xmin, np.array([fitted_xmin + 1]))[0]
    log_pmf = np.log(pmf_at_xmin) - alpha * np.log(tail / fitted_xmin)
    alternatives = compare_alternatives(tail, counts[in_tail], fitted_xmin, log_pmf)

    def exceeds_observed_distance(rng: np.random.Generator) -> bool:
        resample = _draw_resample(values, counts, fitted_xmin, alpha, rng)
        _, _, resample_distance = fit_power_law(*resample, fixed_xmin, _MIN_TAIL_SIZE)
        return resample_distance >= distance

    p = _estimate_p_value(exceeds_observed_distance, resamples, seed, threads)
    verdict, reason = _classify_fit(int(n_tail), p, alternatives, values[-1] / fitted_xmin)
    tail_description = f"{int(n_tail):,} values from {int(fitted_xmin):,} on"
    note = f"The best power law has exponent {alpha:.2f} for the {tail_description}."
    info = {
        "method": "power_law",
        "alpha": alpha,
        "xmin": int(fitted_xmin),
        "n_tail": int(n_tail),
        "ks": distance,
        "p": p,
        "rivals": alternatives,
        "verdict": verdict,
        "notes": [note, reason],
    }
    below_xmin = [None] * (len(values) - len(tail))
    fitted = compute_ccdf(alpha, fitted_xmin, tail) * n_tail / total
    table = {
        "value": values.astype(np.int64),
        "count": counts.astype(np.int64),
        "observed": counts[::-1].cumsum()[::-1] / total,
        "fitted": pl.Series(below_xmin + fitted.tolist(), dtype=pl.Float64),
    }
    return Result(pl.DataFrame(table), info)


def _estimate_p_value(
    predicate: Callable[[np.random.Generator], bool], resamples: int, seed: int, threads: int | None
) -> float | None:
    """Return the fraction of resamples, each with its random stream, that satisfy ``predicate``."""
    resamples = check_int("resamples", resamples, 0, 1_000_000)
    streams = np.random.default_rng(check_seed(seed)).spawn(resamples)
    n_true = 0
    with Progress("Resampling") as progress:
        for start, stop in split_by_size(resamples, 64):
            n_true += sum(parallel_map(predicate, streams[start:stop], threads=threads))
            progress.update(stop / resamples)
    return n_true / resamples if resamples else None


def _count_values(data: Any) -> tuple[Float64Array, Float64Array]:
    try:
        numbers = np.asarray(data, np.float64)
    except TypeError, ValueError:
        numbers = np.array(np.nan)
    is_valid = (numbers >= 0) & (numbers <= 2**53) & (numbers == numbers.round())
    if numbers.ndim != 1 or not is_valid.all():
        raise InputError("data for a power law must be a graph or a list of non-negative integers")
    values, counts = np.unique(numbers[numbers > 0], return_counts=True)
    return values, counts.astype(np.float64)


def _draw_resample(
    values: Float64Array, counts: Float64Array, xmin: float, alpha: float, rng: np.random.Generator
) -> tuple[Float64Array, Float64Array]:
    """Draw a semi-parametric resample: empirical below ``xmin``, and power-law from there up."""
    in_body, total = values < xmin, counts.sum()
    exact_values = np.arange(xmin, xmin + _EXACT_PMF_SIZE + 1, dtype=np.float64)
    ccdf = compute_ccdf(alpha, xmin, exact_values) * counts[~in_body].sum() / total
    probabilities = np.concatenate([counts[in_body] / total, -np.diff(ccdf), ccdf[-1:]])
    sampled_counts = rng.multinomial(int(total), probabilities)
    log_ratios = rng.exponential(1 / (alpha - 1), sampled_counts[-1])
    log_values = (np.log(exact_values[-1] - 0.5) + log_ratios).clip(max=_MAX_LOG_VALUE)
    large_values, large_counts = np.unique(np.exp(log_values).round(), return_counts=True)
    all_values = np.concatenate([values[in_body], exact_values[:-1], large_values])
    all_counts = np.append(sampled_counts[:-1], large_counts)
    return all_values[all_counts > 0], all_counts[all_counts > 0].astype(np.float64)


def _classify_fit(
    n_tail: int, p: float | None, alternatives: dict[str, dict[str, float]], span: float
) -> tuple[str, str]:
    significant_ratios = {
        name: test["ratio"] for name, test in alternatives.items() if test["p"] < _SIGNIFICANCE
    }
    if n_tail < _MIN_TAIL_SIZE:
        return "too little data", f"The test needs {_MIN_TAIL_SIZE} tail values, not {n_tail}."
    if p is not None and p < _SIGNIFICANCE:
        reason = f"the bootstrap p-value is {p:.3f}, below {_SIGNIFICANCE}"
    elif better := [name for name, ratio in significant_ratios.items() if ratio <= 0]:
        reason = f"the {better[0]} law fits significantly better"
    elif span < _MIN_TAIL_SPAN:
        reason = f"the tail spans only a factor of {span:.1f}"
    else:
        tied = " or ".join(name for name in alternatives if name not in significant_ratios)
        caveat = f", though the {tied} law fits about as well" if tied else ""
        p_text = "" if p is None else f" (p = {p:.2f})"
        return "plausible", f"A power law is plausible{p_text}{caveat}."
    return "not a power law", f"It is not a power law: {reason}."
