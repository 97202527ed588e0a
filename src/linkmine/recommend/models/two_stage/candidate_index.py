"""The first stage: item-item matrices, embeddings and item statistics, fitted on an event log."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from linkmine.linalg.svd import compute_randomized_svd
from linkmine.linalg.top_k import heaps_to_csr
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.models.sequential import transitions
from linkmine.recommend.models.sequential.repeat import measure_repeats
from linkmine.recommend.models.sequential.trend import forecast_demand
from linkmine.recommend.models.similarity import find_similar_rows
from linkmine.recommend.models.sparse_ease import SparseEASEOptions, compute_sparse_ease_weights
from linkmine.recommend.models.two_stage import features as ft
from linkmine.runtime.arrays import Float32Array, Float64Array, Int64Array, as_float32, as_readonly
from linkmine.sparse.csr import CSRMatrix

MAX_CANDIDATES = 1000
_MAX_MATRIX_ENTRIES = 6_000_000  # which bounds the neighbours of an item in a large catalogue
_MAX_NEIGHBOURS = 200
_SVD_ITERATIONS = 3
_STAGE_ITERATIONS = 30


class IndexOptions(NamedTuple):
    """How a `CandidateIndex` is fitted and queried."""

    is_sequential: bool
    """Whether the order of a user's events has a meaning."""
    predicts_next_item: bool
    is_temporal: bool
    """Whether queries are asked at the end of the log, rather than at their last event."""
    includes_repeats: bool
    candidate_count: int
    typical_value: float
    seed: int
    threads: int


@dataclass(frozen=True)
class ItemContent:
    """Each item's nearest items by their attributes, and its embedded attributes."""

    neighbours: CSRMatrix
    vectors: Float32Array

    @classmethod
    def fit(cls, rows: CSRMatrix, seed: int, threads: int) -> ItemContent:
        """Fit on the unit rows of a `FeatureSpace`."""
        by_term = rows.transpose(threads=threads)
        heaps = find_similar_rows(rows, by_term, min(50, rows.n_rows), 0, threads=threads)
        rank = ft.EMBEDDING_OFFSETS[3] - ft.EMBEDDING_OFFSETS[2]
        vectors = _embed_columns(by_term, rank, seed, threads)
        return cls(heaps_to_csr(heaps, rows.n_rows, threads=threads), vectors)

    def relabel(self, codes: Int64Array, item_count: int, threads: int) -> ItemContent:
        """Give item ``i`` the code ``codes[i]``. The other items have no attributes."""
        vectors = np.zeros((item_count, self.vectors.shape[1]), np.float32)
        vectors[codes] = self.vectors
        return ItemContent(self.neighbours.relabel(codes, item_count, threads=threads), vectors)


@saved_as(
    "candidate_index",
    "log",
    "matrices",
    "retrieval_weights",
    "item_scales",
    "embeddings",
    "statistics",
    "typical_value",
    "candidate_count",
    "repeat_count",
    "source_count",
    "is_temporal",
)
@dataclass(frozen=True)
class CandidateIndex:
    """All that retrieval and the ranker's features are computed from."""

    log: EventLog
    matrices: Annotated[CSRMatrix, "stacked_items", "items"]
    """The item-item matrices, one below another."""
    retrieval_weights: Annotated[Float32Array, "matrices", "profiles"]
    """The weight in the retrieval score of each matrix under each weighting of the history."""
    item_scales: Annotated[Float32Array, "items"]
    embeddings: Annotated[Float32Array, "items", "dimensions"]
    statistics: Annotated[Float32Array, "items", "statistics"]
    typical_value: float
    candidate_count: int
    repeat_count: int
    """The number of further candidates from the user's own items."""
    source_count: int
    """The number of the user's latest items whose matrix rows are read."""
    is_temporal: bool

    @classmethod
    def fit(
        cls, log: EventLog, content: ItemContent | None, options: IndexOptions
    ) -> CandidateIndex:
        matrices, embeddings = _fit_item_models(log, options)
        weights = np.zeros((ft.MATRIX_COUNT, ft.PROFILE_COUNT), np.float32)
        if options.predicts_next_item:
            weights[ft.REGRESSION, [ft.FAST_DECAY, ft.MEDIUM_DECAY]] = 0.5, 1
            weights[ft.WINDOW, [ft.MEDIUM_DECAY, ft.SLOW_DECAY]] = 0.25, 0.15
        else:
            weights[ft.COLLABORATIVE, [ft.FLAT, ft.TIME_DECAY]] = 0.5, 1
            weights[ft.REGRESSION, [ft.SLOW_DECAY, ft.FLAT, ft.TIME_DECAY]] = 1, 0.25, 0.5
        if content is not None:
            matrices[ft.CONTENT] = content.neighbours
            embeddings.append(content.vectors)
            weights[ft.CONTENT] = 0.05 * weights.sum(axis=0)
        statistics = _compute_statistics(log, options.is_sequential)
        demand = statistics[:, ft.DEMAND]
        scales = np.sqrt(demand / demand.mean() + 0.05) if options.is_temporal else demand * 0 + 1
        return cls(
            log,
            _stack_matrices(matrices),
            weights,
            scales,
            np.hstack(embeddings),
            statistics,
            options.typical_value,
            options.candidate_count,
            options.candidate_count * options.includes_repeats,
            40 if options.predicts_next_item else 200,
            options.is_temporal,
        )

    def check(self) -> None:
        """Raise ``ValueError`` unless a loaded index is safe for the kernels."""
        item_count = len(self.item_scales)
        checks = (
            self.log.item_count == item_count,
            self.matrices.n_rows == ft.MATRIX_COUNT * item_count,
            self.retrieval_weights.shape == (ft.MATRIX_COUNT, ft.PROFILE_COUNT),
            self.embeddings.shape[1] in ft.EMBEDDING_OFFSETS[2:],
            self.statistics.shape[1] == ft.STATISTIC_COUNT,
            1 <= self.candidate_count <= MAX_CANDIDATES,
            0 <= self.repeat_count <= MAX_CANDIDATES,
            0 <= self.source_count < 2**31,
        )
        if not all(checks):
            raise ValueError("the candidate index has the wrong shape")

    def get_content(self) -> ItemContent | None:
        """Return what the index holds of the items' attributes, if it was fitted with any."""
        count, vectors = self.log.item_count, self.embeddings[:, ft.EMBEDDING_OFFSETS[2] :]
        neighbours = self.matrices.slice_rows(ft.CONTENT * count, (ft.CONTENT + 1) * count)
        return ItemContent(neighbours, vectors) if vectors.size else None

    @cached_property
    def arrays(self) -> ft.IndexArrays:
        log = self.log
        demand = self.statistics[:, ft.DEMAND] + np.float32(1e-3)
        return ft.IndexArrays(
            self.matrices.pattern,
            as_readonly(self.matrices.values()),
            as_readonly(self.retrieval_weights),
            as_readonly(self.item_scales),
            as_readonly(demand * np.float32(1e-4 / demand.max())),
            as_readonly(self.embeddings),
            as_readonly(self.statistics),
            log.indptr,
            log.users,
            log.items,
            log.occurrences,
            log.time_range[1] * log.has_times,
            float(self.typical_value),
            self.candidate_count,
            self.repeat_count,
            self.source_count,
        )

    def build_queries(
        self, histories: EventLog, rows: Int64Array, stops: Int64Array, users: Int64Array
    ) -> ft.Queries:
        """Ask for the users ``rows`` of ``histories``, each up to the event before ``stops``."""
        times = histories.times.take(stops - 1, mode="clip")
        if self.is_temporal:
            times = times.clip(self.log.time_range[0])
        events = histories.items, histories.values, histories.times
        return ft.Queries(*events, histories.indptr[rows], stops, times, users.astype(np.uint32))


def _fit_item_models(
    log: EventLog, options: IndexOptions
) -> tuple[list[CSRMatrix], list[Float32Array]]:
    """Return the matrices in the order of their constants, and the embeddings of the events."""
    item_count, threads = log.item_count, options.threads
    k = min(max(_MAX_MATRIX_ENTRIES // item_count, 50), _MAX_NEIGHBOURS, item_count)
    matrices = [CSRMatrix.empty(item_count, item_count)] * ft.MATRIX_COUNT
    by_user = CSRMatrix.from_entries(log.users, log.items, None, log.shape, threads=threads)
    # Where it is the main source of candidates, this matrix is not capped by the catalogue's size.
    size = k if options.predicts_next_item else _MAX_NEIGHBOURS
    weights = compute_sparse_ease_weights(
        by_user, SparseEASEOptions(size // 2 + 1), threads=threads
    )
    matrices[ft.COLLABORATIVE] = related = transitions.keep_largest(weights, size, threads)
    if options.is_sequential:
        decays = transitions.compute_decays(log, 0.7)
        regression = transitions.fit_transition_weights(log, decays, 200, 2 * k // 3 + 1, threads)
        matrices[ft.REGRESSION] = regression
        norms = transitions.compute_item_norms(log)
        for name, decay, directions in (
            (ft.FORWARD, 0.5, (1, 0)),
            (ft.BACKWARD, 0.5, (0, 1)),
            (ft.WINDOW, 0.85, (1, 1)),
        ):
            decays = transitions.compute_decays(log, decay)
            counts = transitions.count_transitions(log, decays, directions, k, threads)
            matrices[name] = replace(counts, weights=counts.values() / norms[counts.row_indices()])
        related = matrices[ft.WINDOW]
    ranks = np.diff(ft.EMBEDDING_OFFSETS).tolist()
    embeddings = [
        _embed_columns(_normalise_degrees(matrix), rank, options.seed, threads)
        for matrix, rank in zip((related, by_user), ranks, strict=False)
    ]
    return matrices, embeddings


def _normalise_degrees(matrix: CSRMatrix) -> CSRMatrix:
    """Divide each entry by the roots of its row and column sums, regularised by their medians."""
    row_scales, column_scales = (
        (sums + np.median(sums) + 1e-9) ** -0.5
        for sums in (matrix.row_sums(matrix.values()), matrix.column_sums)
    )
    scales = row_scales[matrix.row_indices()] * column_scales[matrix.indices]
    return replace(matrix, weights=matrix.values() * scales)


def _embed_columns(matrix: CSRMatrix, rank: int, seed: int, threads: int) -> Float32Array:
    """Return a unit vector for each column, from the truncated SVD."""
    rng = np.random.default_rng(seed)
    values, vectors = compute_randomized_svd(matrix, rank, _SVD_ITERATIONS, rng, threads=threads)
    vectors = vectors * as_float32(values)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)  # type: ignore[no-any-return]


def _stack_matrices(matrices: list[CSRMatrix]) -> CSRMatrix:
    """Stack ``matrices``, each scaled to a mean entry of 1, so that their scores can be added."""
    degrees = np.concatenate([matrix.degrees() for matrix in matrices])
    weights = [m.values() * (m.n_entries / (m.values().sum() or 1)) for m in matrices]
    return CSRMatrix(
        np.cumulative_sum(degrees, include_initial=True),
        np.concatenate([matrix.indices for matrix in matrices]),
        np.concatenate(weights),
        matrices[0].n_columns,
    )


def _compute_statistics(log: EventLog, is_sequential: bool) -> Float32Array:
    """Return `STATISTIC_COUNT` columns, which start in the order of their constants."""
    counts, span, lengths = log.item_counts, log.time_range[1], log.lengths[log.users]
    repeat_rates, intervals = measure_repeats(log)

    def average_by_item(values: Float64Array) -> Float64Array:
        return (np.bincount(log.items, values, log.item_count) + values.mean()) / (counts + 1)

    recency = 0.8**log.ages * is_sequential
    columns = (
        np.log1p(counts),
        _estimate_stages(log) if is_sequential else np.zeros(log.item_count),
        (intervals / span).clip(1e-9, 1),
        repeat_rates,
        forecast_demand(log, span / 30, 0) if log.has_times else counts,
        average_by_item(np.log(lengths)),
        average_by_item(log.values),
        average_by_item((log.ages == 0) * recency),
        average_by_item((log.ages + 0.5) / lengths * is_sequential),
        np.bincount(log.items, recency, log.item_count),
    )
    return as_float32(np.column_stack(columns))


def _estimate_stages(log: EventLog) -> Float64Array:
    """Give each item a stage, such that consecutive events rise by 1 in the least-squares sense."""
    earlier, later = log.get_item_pairs(1)
    sources, targets = np.append(earlier, later), np.append(later, earlier)
    steps = np.repeat([1.0, -1.0], len(earlier))
    degrees, stages = np.bincount(targets, minlength=log.item_count), np.zeros(log.item_count)
    for _ in range(_STAGE_ITERATIONS):  # of Jacobi's method
        stages = np.bincount(targets, stages[sources] + steps, log.item_count) / (degrees + 1)
    return stages
