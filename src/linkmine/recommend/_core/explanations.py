"""Explaining recommendations, by attributing each score to the items in the user's history."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linkmine.linalg.gemm import limit_blas_threads
from linkmine.linalg.spgemm import accumulate_product
from linkmine.recommend._core.factor_scorer import solve_semidefinite
from linkmine.recommend._core.scorer import Scorer, SparseProductScorer
from linkmine.recommend._core.top_n import TopNLists
from linkmine.recommend._core.training_state import TrainingState
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.progress import Progress
from linkmine.sparse.csr import CSRMatrix


@dataclass(frozen=True)
class ExplanationQuery:
    """The ``items`` recommended to ``user`` of ``scorer``, whose feedback is ``history``."""

    scorer: Scorer
    user: int
    history: CSRMatrix
    items: IndexArray


class Contributions(NamedTuple):
    """``values[i, j]`` is what item ``sources[j]`` adds to the score of recommendation ``i``."""

    sources: IndexArray
    values: Any


class Explanation(NamedTuple):
    """The items that add most to one score, and their fractions of its positive contributions."""

    items: list[int]
    fractions: list[float]


type Explainer = Callable[[ExplanationQuery], Contributions]


def attribute_sparse_product(scorer: Scorer, query: ExplanationQuery) -> Contributions:
    """Split the scores of a `SparseProductScorer` into one term for each item of the user."""
    assert isinstance(scorer, SparseProductScorer)
    row = scorer.left.take(np.array([query.user]))
    pairs = np.tile(row.indices, len(query.items)), np.repeat(query.items, row.n_entries)
    weights = scorer.right.gather_weights(scorer.right.find(*pairs, threads=1))
    return Contributions(row.indices, weights.reshape(len(query.items), -1) * row.values())


def attribute_ridge(
    design: Any, item_vectors: Any, targets: Any, penalty: Any, weights: Any = 1.0
) -> Float64Array:
    """Split ``item_vectors @ solve_ridge(design, ...)`` by row (Hu, Koren and Volinsky)."""
    design = np.asarray(design, np.float64)
    with limit_blas_threads():
        solution = solve_semidefinite(design.T * weights @ design + penalty, item_vectors.T)
        return solution.T @ design.T * targets  # type: ignore[no-any-return]


def attribute_by_cooccurrence(state: TrainingState, query: ExplanationQuery) -> Contributions:
    """Weight the user's items by co-occurrence, for a score that is not a sum over them."""
    by_user, by_item = state.binary_matrices
    sources, baseline = query.history.indices, state.baseline
    cooccurrences = np.zeros((len(query.items), by_item.n_rows), np.float32)
    accumulate_product(by_item.take(query.items), by_user, cooccurrences)
    counts = by_item.indptr[1:][sources] - by_item.indptr[sources]
    residuals = (
        1
        if baseline is None
        else query.history.values() - baseline.mean - baseline.item_biases[sources]
    )
    return Contributions(sources, cooccurrences[:, sources] / np.sqrt(counts.clip(1)) * residuals)


def iter_explanations(
    state: TrainingState, lists: TopNLists, max_count: int, explainer: Explainer | None
) -> Iterator[Explanation]:
    """Yield an explanation for each entry of ``lists``. That of a fallback is empty."""
    batch, top = lists.batch, lists.top
    histories = state.select_feedback(batch.seen)
    with Progress("Finding reasons") as progress:
        for row, is_valid in enumerate(top.valid_mask):
            items = top.indices[row, is_valid & ~lists.is_fallback[row]]
            history, explained_count = histories.slice_rows(row, row + 1), 0
            if explainer is not None and len(items) and history.n_entries:
                query = ExplanationQuery(batch.scorer, batch.codes[row], history, items)
                sources, values = explainer(query)
                if state.baseline is not None:  # a low rating must not appear as a reason
                    values = values * (history.values() >= state.scale.positive_threshold)
                explained_count = len(items)
                for index in range(explained_count):
                    yield _select_largest(sources, values[index], max_count)
            for _ in range(explained_count, int(is_valid.sum())):
                yield Explanation([], [])
            progress.update((row + 1) / len(top.indices))


def _select_largest(sources: IndexArray, values: Any, max_count: int) -> Explanation:
    positive = values.clip(0).astype(float)
    order = np.argsort(-positive, kind="stable")[:max_count]
    order = order[positive[order] > 0]
    return Explanation(sources[order].tolist(), (positive[order] / (positive.sum() or 1)).tolist())


def build_explanation_columns(
    explanations: Iterable[Explanation], state: TrainingState
) -> list[pl.Series]:
    """Return the columns ``because``, of item ids, and ``shares``."""
    ids, rows = state.item_index.id_list, list(explanations)
    because = [[ids[code] for code in row.items] for row in rows]
    return [
        pl.Series("because", because, pl.List(state.items.dtype)),
        pl.Series("shares", [row.fractions for row in rows], pl.List(pl.Float64)),
    ]
