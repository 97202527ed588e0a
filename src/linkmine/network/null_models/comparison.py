"""Classification of a network by comparison with fitted null models."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.distances import measure_distances
from linkmine.network.null_models.fitting import MODELS
from linkmine.network.triangles import measure_clustering
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.confidence_intervals import get_t_quantile
from linkmine.runtime.errors import InputError
from linkmine.runtime.progress import Progress, suppress_progress
from linkmine.runtime.validation import check_int, check_seed

MIN_EDGE_COUNT = 20
# Each statistic, and the relative deviation that a model is allowed beyond its sampling error.
_RELATIVE_TOLERANCES = {
    "degree_distance": 0.0,
    "degree_at_edge_end": 0.15,
    "clustering": 0.15,
    "mean_distance": 0.03,
}
_DEGREES, _ENDPOINT_DEGREE, _CLUSTERING, _DISTANCE = range(len(_RELATIVE_TOLERANCES))
_DEGREE_TOLERANCE = 0.02
_EDGES_PER_MODEL = 200_000  # summed over its samples
_DISTANCE_SOURCES = 512
# Thresholds on the ratio of a statistic to its value in an Erdős-Rényi graph.
_LONG_PATH_RATIO = 2.5
_SMALL_WORLD_CLUSTERING_RATIO = 2
_HEAVY_TAIL_RATIO = 1.5
_OBSERVED_LABEL = "this graph"


class Verdict(Result):
    """A null-model comparison: for each ``model`` and statistic, the mean and a 95% interval.

    The statistic's name is in ``figure``, its mean in ``value``, and the prediction interval in
    ``low`` and ``high``.
    """

    def summary(self) -> pl.DataFrame:
        """Return a row for each model and a column for each statistic."""
        return self.table.pivot("figure", index="model", values="value")

    def preview(self, n: int = 10) -> tuple[pl.DataFrame, int]:
        return (summary := self.summary()), summary.height


class _EnsembleStatistics(NamedTuple):
    """The distribution of each statistic over the samples of a fitted model."""

    parameters: str
    mean: Float64Array
    margin: Float64Array
    """The half-width of the 95% prediction interval."""
    sampling_error: Float64Array


def verdict(
    graph: Graph, draws: int | None = None, *, seed: int = 0, threads: int | None = None
) -> Verdict:
    """Compare a graph with fitted null models, by degrees, clustering and distances.

    ``info["verdict"]`` is a short description, and ``info["model"]`` is the simplest model that
    matches every statistic, or None. Direction, weights and self-loops are ignored.

    Parameters
    ----------
    draws
        The number of graphs to sample from each model: by default 20, down to 3 for a large graph.
    """
    simple = SimpleGraph(graph, threads)
    if simple.n_edges < MIN_EDGE_COUNT:
        raise InputError(f"a verdict needs at least {MIN_EDGE_COUNT} edges, not {simple.n_edges}")
    if draws is None:
        draws = min(max(_EDGES_PER_MODEL // simple.n_edges, 3), 20)
    rng = np.random.default_rng(check_seed(seed))
    seeds = rng.integers(2**62, size=check_int("draws", draws, 3, 10_000))
    observed = _measure_statistics(simple, simple.adjacency.degrees())
    ensembles = _sample_models(simple, seeds)
    deviations = {name: _compute_max_deviation(observed, ensembles[name]) for name in ensembles}
    model = next((name for name, deviation in deviations.items() if deviation <= 1), None)
    closest = min(deviations, key=deviations.__getitem__)
    description = _describe_graph(observed, ensembles["Erdős-Rényi"], ensembles["rewired"])
    match = (
        f"The simplest model that matches it is {model} ({ensembles[model].parameters})."
        if model
        else f"No model matches it, and the closest is {closest}."
    )
    info = {
        "method": "verdict",
        "verdict": description,
        "model": model,
        "closest": closest,
        "parameters": {name: ensemble.parameters for name, ensemble in ensembles.items()},
        "draws": draws,
        "input": graph.info,
        "notes": [*simple.list_notes(), f"The verdict: {description}. {match}"],
    }
    return Verdict(_build_table(observed, ensembles), info)


def _sample_models(simple: SimpleGraph, seeds: Int64Array) -> dict[str, _EnsembleStatistics]:
    """Fit each model, and measure one sample from it for each seed."""
    degrees = simple.adjacency.degrees()
    threads = simple.threads
    ensembles = {}
    with Progress("Drawing random graphs") as progress:
        for name, fit in MODELS.items():
            with suppress_progress():
                draw, parameters = fit(simple)
                samples = (SimpleGraph(draw(seed=seed, threads=threads), threads) for seed in seeds)
                statistics = np.array([_measure_statistics(sample, degrees) for sample in samples])
            ensembles[name] = _summarise_samples(parameters, statistics, simple.graph.n_nodes)
            progress.update(len(ensembles) / len(MODELS))
    return ensembles


def _build_table(observed: Float64Array, ensembles: dict[str, _EnsembleStatistics]) -> pl.DataFrame:
    rows: list[tuple[Any, ...]] = [
        (_OBSERVED_LABEL, statistic, value, None, None)
        for statistic, value in zip(_RELATIVE_TOLERANCES, observed, strict=True)
    ]
    for name, ensemble in ensembles.items():
        low = (ensemble.mean - ensemble.margin).clip(0)
        high = ensemble.mean + ensemble.margin
        cells = zip(_RELATIVE_TOLERANCES, ensemble.mean, low, high, strict=True)
        rows += [(name, *row) for row in cells]
    float_columns = dict.fromkeys(("value", "low", "high"), pl.Float64)
    schema = {"model": pl.String, "figure": pl.String, **float_columns}
    return pl.DataFrame(rows, schema, orient="row")


def _measure_statistics(simple: SimpleGraph, reference: Int64Array) -> Float64Array:
    """Return the statistics of `_RELATIVE_TOLERANCES`. None of them counts isolated nodes."""
    degrees = simple.adjacency.degrees()
    size = max(degrees.max(), reference.max()) + 1
    cdf, reference_cdf = (
        np.bincount(sequence, minlength=size)[1:].cumsum() / max(int(np.count_nonzero(sequence)), 1)
        for sequence in (degrees, reference)
    )
    endpoint_degree = np.sum(degrees.astype(np.float64) ** 2) / max(int(degrees.sum()), 1)
    clustering = measure_clustering(simple).statistics["mean_clustering_where_defined"]
    _, distance_statistics = measure_distances(simple, min(_DISTANCE_SOURCES, len(degrees)), seed=0)
    distance = distance_statistics["mean_distance"]
    degree_distance = np.abs(cdf - reference_cdf).max()
    return np.array([degree_distance, endpoint_degree, clustering or 0, distance or 0])


def _summarise_samples(
    parameters: str, statistics: Float64Array, n_nodes: int
) -> _EnsembleStatistics:
    std, n_samples = statistics.std(axis=0, ddof=1), len(statistics)
    margin = get_t_quantile(n_samples) * (std * np.sqrt(1 + 1 / n_samples))
    sampling_error = 3 * std
    sampling_error[_DEGREES] = _DEGREE_TOLERANCE + 1.5 / np.sqrt(n_nodes)
    sampling_error[_CLUSTERING] += 3 / n_nodes  # a triangle or two
    return _EnsembleStatistics(parameters, statistics.mean(axis=0), margin, sampling_error)


def _compute_max_deviation(observed: Float64Array, ensemble: _EnsembleStatistics) -> float:
    """Return the largest deviation of any statistic, as a multiple of its tolerance."""
    tolerances = ensemble.sampling_error + np.array(list(_RELATIVE_TOLERANCES.values())) * observed
    return float(np.max(np.abs(observed - ensemble.mean) / tolerances.clip(1e-12)))


def _describe_graph(
    observed: Float64Array, erdos_renyi: _EnsembleStatistics, rewired: _EnsembleStatistics
) -> str:
    """Describe the graph. Clustering within sampling error of a model's counts as equal to it."""
    # The offset keeps the ratio of two values near 0 close to 1.
    ratio_to_random, ratio_to_rewired = (
        (observed + 0.005) / (baseline.mean + 0.005) for baseline in (erdos_renyi, rewired)
    )
    clustering, sampling_error = observed[_CLUSTERING], rewired.sampling_error[_CLUSTERING]
    paths = "long paths"
    if ratio_to_random[_DISTANCE] <= _LONG_PATH_RATIO:
        is_clustered = (
            ratio_to_random[_CLUSTERING] >= _SMALL_WORLD_CLUSTERING_RATIO
            and clustering - erdos_renyi.mean[_CLUSTERING] > sampling_error
        )
        paths = "small world" if is_clustered else "short paths"
    is_heavy = ratio_to_random[_ENDPOINT_DEGREE] >= _HEAVY_TAIL_RATIO
    tail = "heavy tail" if is_heavy else "no heavy tail"
    excess = ratio_to_rewired[_CLUSTERING]
    clustered = "about as clustered as"
    if abs(clustering - rewired.mean[_CLUSTERING]) > sampling_error and not 0.8 < excess < 1.25:
        clustered = "more clustered than" if excess > 1 else "less clustered than"
    return f"{paths}, {tail}, {clustered} its degrees explain"
