"""A paired bootstrap over users, and the comparison of models with its confidence intervals."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import find_indices
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_seed

RANKING_METRICS = ("ndcg", "precision", "recall", "map", "mrr")
RATING_METRICS = ("rmse", "mae")
SEGMENTS = ("returning", "cold-start")
"""The users who are in the training split, and those who are not."""

_STATISTIC_COLUMNS = ("value", "low", "high", "gain", "gain_low", "gain_high")
_METRIC_LABELS = {
    "ndcg": "nDCG",
    "hit_rate": "hit rate",
    "precision": "precision",
    "recall": "recall",
}
_MAX_GROUP_COUNT = 1000
_RESAMPLE_COUNT = 1000
_MIN_SEGMENT_USER_COUNT = 10  # with fewer, a percentile interval is far too narrow


class Bootstrap:
    """Resamples of the users. All models share them, so that differences are paired.

    The users are first partitioned into random groups, which are independent too and far fewer.
    """

    def __init__(self, users: pl.Series, seed: int) -> None:
        rng = np.random.default_rng(check_seed(seed))
        self.group_count = count = min(len(users), _MAX_GROUP_COUNT)
        self._users, self._groups = users, rng.permutation(len(users)) % count
        draws = rng.integers(count, size=(_RESAMPLE_COUNT, count))
        draws += count * np.arange(_RESAMPLE_COUNT)[:, None]
        multiplicities = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        self._weights = np.vstack([np.ones(count), multiplicities])

    def get_groups(self, users: pl.Series) -> Int64Array:
        """Return the group of each of ``users``."""
        return self._groups.take(find_indices(self._users, users).to_numpy())

    def estimate_metric(self, metric: str, totals: Float64Array) -> Float64Array:
        """From each group's sum and count, return the point estimate and then each resample's."""
        sums, counts = np.einsum("rg,sg->sr", self._weights, totals)
        means = sums[counts > 0] / counts[counts > 0]
        return np.sqrt(means) if metric == "rmse" else means  # type: ignore[no-any-return]


@dataclass
class MetricAccumulator:
    """One model's results: for each metric, a sum and a count in each bootstrap group."""

    totals: dict[str, Float64Array] = field(default_factory=dict)
    coverages: list[float] = field(default_factory=list)
    segments: dict[str, MetricAccumulator] = field(
        default_factory=lambda: defaultdict(MetricAccumulator)
    )
    """The same results for the users of each of `SEGMENTS`."""

    def add(self, metric: str, values: Float64Array, groups: Int64Array, group_count: int) -> None:
        """Add each of ``values`` to its group."""
        increments: Float64Array = np.array(
            [np.bincount(groups, values, group_count), np.bincount(groups, minlength=group_count)]
        )
        self.totals[metric] = self.totals.get(metric, 0) + increments


def compare_models(
    results: dict[str, MetricAccumulator],
    bootstrap: Bootstrap,
    k: int,
    *,
    baseline: str = "Popularity",
    external: Collection[str] = (),
    segment: str | None = None,
) -> tuple[pl.DataFrame, list[str]]:
    """Return a row for each model and metric, and summaries of the best model's gains.

    ``baseline`` is the reference for ranking metrics, and ``external`` names the results that are
    another system's lists. ``segment`` restricts the comparison to one of `SEGMENTS`.
    """
    if segment is not None:
        results = {name: result.segments[segment] for name, result in results.items()}
    rows: list[tuple[Any, ...]] = []
    summaries = []
    for metric in ("hit_rate", *RANKING_METRICS, *RATING_METRICS):
        reference = "Biases" if metric in RATING_METRICS else baseline
        estimates = {
            name: bootstrap.estimate_metric(metric, result.totals[metric])
            for name, result in results.items()
            if metric in result.totals
        }
        for name, values in estimates.items():
            gains = compute_gain(metric, values, estimates[reference])
            rows.append((name, metric, *_compute_interval(values), *_compute_interval(gains)))
        if metric in ("hit_rate", "ndcg", "rmse") and estimates:
            counts = results[reference].totals[metric][1]
            summaries += [
                _format_verdict(metric, k, estimates, pair, segment, counts)
                for pair in _select_comparisons(metric, estimates, reference, external)
            ]
    coverages = {
        name: np.mean(result.coverages) for name, result in results.items() if result.coverages
    }
    for name, value in coverages.items():
        rows.append((name, "coverage", value, None, None, value - coverages[baseline], None, None))
    schema = {"model": pl.String, "metric": pl.String}
    schema_with_statistics = schema | dict.fromkeys(_STATISTIC_COLUMNS, pl.Float64)
    return pl.DataFrame(rows, schema_with_statistics, orient="row"), summaries


def compare_segments(
    results: dict[str, MetricAccumulator],
    bootstrap: Bootstrap,
    k: int,
    *,
    baseline: str,
    external: Collection[str],
) -> tuple[pl.DataFrame, list[str]]:
    """Apply `compare_models` to all users and then to each segment, and stack the tables.

    They gain the columns ``segment`` and ``count``, which is of users or of predicted ratings.
    """
    tables, summaries = [], list[str]()
    for segment in (None, *SEGMENTS):
        table, segment_summaries = compare_models(
            results, bootstrap, k, baseline=baseline, external=external, segment=segment
        )
        counts = {
            metric: int(totals[1].sum())
            for result in results.values()
            for metric, totals in (result.segments[segment] if segment else result).totals.items()
        }
        counts["coverage"] = counts.get("ndcg", 0)
        count = pl.col("metric").replace_strict(counts, return_dtype=pl.Int64)
        tables.append(
            table.select(pl.lit(segment or "all").alias("segment"), pl.all(), count=count)
        )
        if segment is None or not tables[-1].drop("segment").equals(tables[0].drop("segment")):
            summaries += segment_summaries
    return pl.concat(tables), summaries


def _select_comparisons(
    metric: str, estimates: dict[str, Float64Array], baseline: str, external: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Pair the best fitted model with ``baseline``, and with each of ``external``."""
    sign = 1 if metric in RATING_METRICS else -1
    ranking = sorted(estimates, key=lambda name: sign * estimates[name][0])
    fitted = [name for name in ranking if name not in external]
    for reference in dict.fromkeys([baseline, *external]):
        if reference in estimates and (others := [name for name in fitted if name != reference]):
            yield others[0], reference


def _format_verdict(
    metric: str,
    k: int,
    estimates: dict[str, Float64Array],
    pair: tuple[str, str],
    segment: str | None,
    group_sizes: Float64Array,
) -> str:
    """Compare a ``pair`` of a model and its reference, in a sentence that starts with the model."""
    name, reference_name = pair
    values, reference = estimates[name], estimates[reference_name]
    comparison = format_gain(metric, k, values, reference, reference_name)
    if segment is None:
        return f"{name} {comparison}."
    count = int(group_sizes.sum())
    sample = pluralize(count, f"{segment} user")
    if metric in RATING_METRICS:
        sample = f"{pluralize(count, 'rating')} by {segment} users"
    value = f"has {format_metric(metric, k)} {values[0]:.4f}"
    if np.array_equal(values, reference):
        comparison = f"{value}, the same as {reference_name}"
    elif np.count_nonzero(group_sizes) < _MIN_SEGMENT_USER_COUNT:
        comparison = (
            f"{value} against {reference[0]:.4f} for {reference_name}, "
            "from too few users for a reliable interval"
        )
    return f"{name}, for {sample}, {comparison}."


def compute_gain(metric: str, estimates: Float64Array, reference: Float64Array) -> Float64Array:
    """Return the improvement of ``estimates`` over ``reference``, which is positive if better."""
    return reference - estimates if metric in RATING_METRICS else estimates - reference


def format_metric(metric: str, k: int) -> str:
    """Return the conventional label of ``metric``, such as ``nDCG@10``."""
    label = _METRIC_LABELS.get(metric, metric.upper())
    return label if metric in RATING_METRICS else f"{label}@{k}"


def format_gain(
    metric: str, k: int, estimates: Float64Array, reference: Float64Array, reference_name: str
) -> str:
    """Compare ``estimates`` with ``reference``, in a clause that follows the model's name."""
    _, low, high = _compute_interval(compute_gain(metric, estimates, reference))
    relation = "better than" if low > 0 else "worse than" if high < 0 else "not clearly apart from"
    return (
        f"has {format_metric(metric, k)} {estimates[0]:.4f}, {relation} {reference[0]:.4f} for "
        f"{reference_name} (a gain of {low:z.4f} to {high:z.4f}, with 95% confidence)"
    )


def _compute_interval(estimates: Float64Array) -> tuple[float, float, float]:
    """Return the point estimate and its 95% percentile interval."""
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(estimates[0]), float(low), float(high)
