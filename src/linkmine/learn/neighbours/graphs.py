"""Similarity graphs from vectors: k-nearest-neighbour and epsilon-neighbourhood graphs."""

from typing import Any

import numpy as np
import polars as pl

from linkmine.data.edges import Edges
from linkmine.data.graph import Graph
from linkmine.data.graph_metadata import GraphMetadata
from linkmine.data.ids.mapping import decode_ids, parse_declared_ids
from linkmine.data.vectors import Vectors
from linkmine.io.vectors.reader import read_vectors
from linkmine.learn.neighbours.exact import Neighbours, search_exactly, search_neighbours
from linkmine.learn.neighbours.metric import MetricTransform
from linkmine.results.result import Result
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.validation import check_choice, check_float, check_int
from linkmine.scale.engine import Engine
from linkmine.scale.factory import create_engine

_WEIGHTINGS = ("gaussian", "cosine", "none")
_MIN_WEIGHT = 1e-12  # a smaller weight is lost in the rounding of a degree
_INITIAL_K = 16


def neighbours(
    vectors: Any,
    k: int = 10,
    *,
    metric: str = "euclidean",
    standardize: bool | None = None,
    exact: bool | None = None,
    ids: Any = None,
    engine: Any = None,
    threads: int | None = None,
) -> Result:
    """Nearest-neighbour search: each item's ``k`` nearest. The parameters are as for `knn_graph`.

    Returns
    -------
    Result
        ``node``, ``rank``, ``neighbour`` and ``distance``, which for cosine is 1 - the cosine.

    Examples
    --------
    >>> neighbours([[0], [1], [3]], k=1).table.rows()
    [(0, 1, 1, 1.0), (1, 1, 0, 1.0), (2, 1, 1, 2.0)]
    """
    data, ids = _read_input(vectors, ids, threads)
    transform = MetricTransform(data, metric, standardize)
    nearest, description = _search_input(transform, k, exact, engine, threads)
    item_count, k = nearest.indices.shape
    table = {
        "node": decode_ids(ids, np.repeat(np.arange(item_count), k)),
        "rank": np.tile(np.arange(1, k + 1), item_count),
        "neighbour": decode_ids(ids, nearest.indices.ravel()),
        "distance": transform.to_metric_distances(nearest.sq_distances.ravel()),
    }
    notes = [*transform.list_notes(), f"Found {description}."]
    info = {"method": "neighbours", "recall": nearest.recall, "input": data.info, "notes": notes}
    return Result(pl.DataFrame(table), info)


def knn_graph(
    vectors: Any,
    k: int = 10,
    *,
    mutual: bool = False,
    metric: str = "euclidean",
    weights: str = "gaussian",
    width: float | None = None,
    standardize: bool | None = None,
    exact: bool | None = None,
    ids: Any = None,
    engine: Any = None,
    threads: int | None = None,
) -> Graph:
    """Build the undirected k-nearest-neighbour (kNN) graph of some vectors.

    Parameters
    ----------
    vectors
        Anything that `linkmine.read_vectors` takes or returns.
    mutual
        Connect two items only if each is a neighbour of the other. By default one is enough.
    metric
        ``euclidean`` or ``cosine``. For cosine, d below is the distance between unit vectors.
    weights
        ``gaussian`` is ``exp(-4 d² / r²)``, where r is an endpoint's distance to its k-th
        neighbour, averaged over both endpoints; one whose neighbours exclude the other gives 0.
        ``cosine`` is the cosine similarity, and drops edges where it is not positive. Or ``none``.
    width
        Use ``exp(-d² / (2 width²))`` in place of the self-tuning bandwidths.
    standardize
        Scale each column to a standard deviation of 1 first. By default that is done for Euclidean
        distances without a ``width``, if one of three or more named measurements has over 90% of
        the variance. Arrays, coordinates and numbered dimensions are not scaled.
    exact
        False for an approximate search, which needs faiss. By default the search is exact, and
        one that would take over an hour is rejected unless this is True.
    ids
        The node ids, in place of the source's ids or row numbers.
    engine
        ``gpu``, for an exact search on the GPU.

    Examples
    --------
    >>> knn_graph([[0], [1], [3], [7]], k=1, weights="none").to_polars().rows()
    [(0, 1), (1, 2), (2, 3)]
    """
    data, ids = _read_input(vectors, ids, threads)
    transform = MetricTransform(data, metric, standardize if width is None else bool(standardize))
    builder = _GraphBuilder(transform, weights, width)
    nearest, description = _search_input(transform, k, exact, engine, threads)
    sources = np.repeat(np.arange(len(data), dtype=np.uint32), nearest.indices.shape[1])
    targets = nearest.indices.ravel()
    values = builder.compute_weights(nearest.sq_distances, nearest.sq_distances[:, -1:])
    # A mutual edge is listed twice, and its two weights are added.
    if mutual or not builder.is_self_tuned:
        values = values * np.where(_is_mutual(sources, targets), 0.5, 0 if mutual else 1)
    else:
        values = values / 2
    if not mutual and not data.is_sparse and not nearest.sq_distances[:, -1].all():
        extra_sources, extra_targets, sq_distances = _find_distinct_neighbours(
            transform.points, nearest, exact, threads
        )
        sources, targets = np.append(sources, extra_sources), np.append(targets, extra_targets)
        values = np.append(values, builder.compute_weights(sq_distances, sq_distances[:, -1:]) / 2)
        description += (
            f" (and as many distinct ones for the {len(sq_distances):,} with only duplicates)"
        )
    note = f"Linked {description}, {'if mutual' if mutual else 'in either direction'}"
    return builder.build_graph(data, ids, (sources, targets), values, note, threads)


def epsilon_graph(
    vectors: Any,
    radius: float,
    *,
    metric: str = "euclidean",
    weights: str = "gaussian",
    width: float | None = None,
    standardize: bool = False,
    ids: Any = None,
    threads: int | None = None,
) -> Graph:
    """Build the epsilon-neighbourhood graph: an edge between items at most ``radius`` apart.

    For cosine, the distance is 1 - the cosine. The other parameters are as for `knn_graph`, with
    ``radius`` for r. It is in the units of the columns, unless ``standardize`` is True.
    """
    data, ids = _read_input(vectors, ids, threads)
    transform = MetricTransform(data, metric, standardize)
    builder = _GraphBuilder(transform, weights, width)
    radius = check_float("radius", radius, 0.0, 1e100)
    points, k = transform.points, _INITIAL_K
    pending, batches = np.arange(len(data)), []
    while len(pending):  # raise k for the points whose neighbours are all within the radius
        k = min(k, len(data))
        indices, sq_distances, _ = search_exactly(points, points[pending], k, threads=threads)
        is_within = transform.to_metric_distances(sq_distances) <= radius
        is_complete = ~is_within[:, -1] | (k == len(data))
        rows, ranks = np.nonzero(is_within & is_complete[:, None] & (indices < pending[:, None]))
        sources = pending[rows].astype(np.uint32)
        batches.append((sources, indices[rows, ranks], sq_distances[rows, ranks]))
        pending, k = pending[~is_complete], 4 * k
    sources, targets, sq_distances = map(np.concatenate, zip(*batches, strict=True))
    values = builder.compute_weights(sq_distances, np.array(transform.to_sq_distance(radius)))
    note = f"Linked the items within a {transform.metric} distance of {radius:g}"
    return builder.build_graph(data, ids, (sources, targets), values, note, threads)


def compute_gaussian_weights(sq_distances: Float64Array, sq_radii: Float64Array) -> Float64Array:
    """Apply the self-tuning Gaussian kernel ``exp(-4 d² / r²)``. Duplicates get weight 1."""
    return np.exp(-4 * (sq_distances / np.where(sq_radii > 0, sq_radii, 1)))


def _read_input(vectors: Any, ids: Any, threads: int | None) -> tuple[Vectors, pl.Series]:
    data = read_vectors(vectors, threads=resolve_thread_count(threads))
    origin = data.info["origin"]
    if len(data) < 2:
        raise InputError(f"{origin} has only one vector, which has no neighbour")
    return data, data.ids if ids is None else parse_declared_ids(ids, len(data), origin)


def _search_input(
    transform: MetricTransform, k: int, exact: bool | None, engine: Any, threads: int | None
) -> tuple[Neighbours, str]:
    """Return each point's neighbours, and a description of the search for the notes."""
    engine = create_engine(engine, threads, "the search", ["gpu"])
    k = min(check_int("k", k, 1), transform.points.shape[0] - 1)
    nearest = search_neighbours(transform.points, k, exact, engine)
    description = f"each item's {pluralize(k, 'nearest neighbour')} by {transform.metric} distance"
    if nearest.recall is not None:
        description += f" (approximate: {nearest.recall:.0%} recall on a sample)"
    return nearest, description


def _is_mutual(sources: IndexArray, targets: IndexArray) -> BoolArray:
    """Mark the edges whose reverse is also listed."""
    keys = sources.astype(np.uint64) << np.uint64(32) | targets
    reverse_keys = targets.astype(np.uint64) << np.uint64(32) | sources
    return pl.Series(reverse_keys).is_in(pl.Series(keys).implode()).to_numpy()


def _find_distinct_neighbours(
    points: Any, nearest: Neighbours, exact: bool | None, threads: int | None
) -> tuple[IndexArray, IndexArray, Float64Array]:
    """Add edges for points whose neighbours are all duplicates, which would be disconnected."""
    # View each row as one byte string. Adding 0 turns -0 into 0.
    rows = (points + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, representatives, groups = np.unique(rows, return_index=True, return_inverse=True)
    duplicates = np.flatnonzero(nearest.sq_distances[:, -1] == 0)
    k = min(nearest.indices.shape[1], len(representatives) - 1)
    if not k:
        return np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty((0, 1))
    indices, sq_distances, _ = search_neighbours(points[representatives], k, exact, Engine(threads))
    targets = representatives[indices[groups[duplicates]]].ravel().astype(np.uint32)
    return duplicates.repeat(k).astype(np.uint32), targets, sq_distances[groups[duplicates]]


class _GraphBuilder:
    """Converts squared distances to weights, and weighted edges to a graph."""

    def __init__(self, transform: MetricTransform, weighting: str, width: float | None) -> None:
        self._transform = transform
        self._weighting = check_choice("weights", str(weighting).lower(), _WEIGHTINGS)
        self._width = None if width is None else check_float("width", width, 1e-100, 1e100)
        if self._weighting == "cosine" and transform.metric != "cosine":
            raise InputError(f"weights='cosine' requires metric='cosine', not {transform.metric!r}")
        if width is not None and self._weighting != "gaussian":
            raise InputError(f"width requires weights='gaussian', not {self._weighting!r}")
        self.is_self_tuned = self._weighting == "gaussian" and width is None

    def compute_weights(self, sq_distances: Float64Array, sq_radii: Float64Array) -> Float64Array:
        if self.is_self_tuned:
            return compute_gaussian_weights(sq_distances, sq_radii).ravel()
        if self._width is not None:
            return np.exp(sq_distances / float(-2 * self._width**2)).ravel()
        if self._weighting == "cosine":  # rounding must not connect orthogonal vectors
            return np.where(sq_distances < 2 - 1e-6, 1 - sq_distances / 2, 0).ravel()
        return np.ones(sq_distances.size)

    def build_graph(
        self,
        data: Vectors,
        ids: pl.Series,
        endpoints: tuple[IndexArray, IndexArray],
        values: Float64Array,
        note: str,
        threads: int | None,
    ) -> Graph:
        is_kept, origin = values >= _MIN_WEIGHT, data.info["origin"]
        weights = None if self._weighting == "none" else values[is_kept]
        edges = Edges(origin, ids, endpoints[0][is_kept], endpoints[1][is_kept], weights)
        graph = Graph.assemble(edges, False, threads=threads)
        name = self._weighting.replace("none", "no")
        name = f"self-tuned {name}" if self.is_self_tuned else name
        notes = [*self._transform.list_notes(), f"{note}, with {name} weights."]
        if weights is not None and not self.is_self_tuned:
            notes.append(f"Edges with a weight below {_MIN_WEIGHT:g} are dropped.")
        # The two directions of a pair merge into one edge, and are not repeated records.
        graph.metadata = GraphMetadata(weight_role=None if weights is None else "strength")
        graph.info = {
            "origin": origin,
            "records": graph.n_edges,
            "repeats_merged": 0,
            "notes": notes,
        }
        return graph
