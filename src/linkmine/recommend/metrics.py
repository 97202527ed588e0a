"""Top-N ranking metrics, catalogue coverage, and rating prediction errors.

A ranking metric takes the ``ranked`` items, the ``relevant`` items, and the cutoff ``k``, by
default the length of the list. A duplicate item counts only at its first rank. If ``relevant`` is
empty, the metric is 0.

>>> ranked, relevant = "abcde", {"b", "e", "z"}
>>> precision(ranked, relevant, 5), reciprocal_rank(ranked, relevant, 5)
(0.4, 0.5)
>>> round(ndcg(ranked, relevant, 5), 6)
0.477624
"""

from collections.abc import Hashable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from linkmine.data.columns import is_frame
from linkmine.data.ids.mapping import align_by_index, ids_from_objects
from linkmine.data.shapes import (
    check_one_dimension,
    check_ordered,
    check_unkeyed,
    is_pandas_series,
    list_members,
)
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value
from linkmine.runtime.validation import check_int

__all__ = [
    "average_precision",
    "coverage",
    "mae",
    "ndcg",
    "precision",
    "recall",
    "reciprocal_rank",
    "rmse",
]

type Items = Iterable[Hashable]


def precision(ranked: Items, relevant: Items, k: int | None = None) -> float:
    """Compute precision@k: the number of relevant items in the top ``k``, divided by ``k``."""
    return _score_ranking("precision", ranked, relevant, k)


def recall(ranked: Items, relevant: Items, k: int | None = None) -> float:
    """Compute recall@k: the fraction of the relevant items that are in the top ``k``."""
    return _score_ranking("recall", ranked, relevant, k)


def average_precision(ranked: Items, relevant: Items, k: int | None = None) -> float:
    """Compute average precision (AP@k), whose mean over users is MAP.

    It is the sum of the precision at each hit, divided by ``min(k, len(relevant))``.
    """
    return _score_ranking("map", ranked, relevant, k)


def reciprocal_rank(ranked: Items, relevant: Items, k: int | None = None) -> float:
    """Compute the reciprocal rank of the first hit, whose mean over users is MRR."""
    return _score_ranking("mrr", ranked, relevant, k)


def ndcg(ranked: Items, relevant: Items, k: int | None = None) -> float:
    """Compute normalised discounted cumulative gain (nDCG@k) with binary relevance.

    It is the sum of ``1 / log2(1 + rank)`` over the hits, divided by that of an ideal ranking.
    """
    return _score_ranking("ndcg", ranked, relevant, k)


def coverage(lists: Iterable[Items], catalogue: Items) -> float:
    """Compute catalogue coverage: the fraction of ``catalogue`` that is in any of ``lists``."""
    check_one_dimension(catalogue, "catalogue")
    if is_frame(lists):
        raise InputError("lists must hold a list of items for each user, not a table")
    all_items, recommended = set(catalogue), set[Hashable]()
    for items in lists.values() if isinstance(lists, Mapping) else lists:
        if isinstance(items, str) and not isinstance(catalogue, str):
            raise InputError(
                f"lists must hold lists of items, not the string {format_value(items)}"
            )
        recommended.update(items)
    return len(all_items & recommended) / max(len(all_items), 1)


def rmse(predicted: Any, actual: Any) -> float:
    """Compute the root mean squared error (RMSE)."""
    return float(np.sqrt(np.mean(_compute_errors(predicted, actual) ** 2)))


def mae(predicted: Any, actual: Any) -> float:
    """Compute the mean absolute error (MAE)."""
    return float(np.mean(np.abs(_compute_errors(predicted, actual))))


def compute_ranking_metrics(
    hits: BoolArray, relevant_counts: Int64Array, k: int
) -> dict[str, Float64Array]:
    """Compute every ranking metric at ``k``. ``hits`` has a row per list and a column per rank."""
    ranks, max_hits = np.arange(1, hits.shape[1] + 1), relevant_counts.clip(1, k)
    discounts = 1 / np.log2(np.arange(2, max(hits.shape[1], max_hits.max(initial=1)) + 2))
    return {
        "ndcg": (hits * discounts[: len(ranks)]).sum(axis=1) / discounts.cumsum()[max_hits - 1],
        "precision": hits.sum(axis=1) / k,
        "recall": hits.sum(axis=1) / relevant_counts.clip(1),
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / max_hits,
        "mrr": (hits / ranks).max(axis=1, initial=0),
    }


def _score_ranking(metric: str, ranked: Items, relevant: Items, k: int | None) -> float:
    check_ordered(ranked, "ranked")
    for name, items in (("ranked", ranked), ("relevant", relevant)):
        check_one_dimension(items, name)
        check_unkeyed(items, f"the {name} items")
    if isinstance(relevant, str) and len(relevant) > 1 and not isinstance(ranked, str):
        raise InputError(f"relevant must be a collection of items: pass [{format_value(relevant)}]")
    top_items = list(ranked if k is None else islice(ranked, check_int("k", k, 1)))
    unmatched, hits = set(list_members(relevant)), np.zeros((1, len(top_items)), np.bool_)
    has_tuples = bool(top_items) and isinstance(top_items[0], tuple)
    if has_tuples and unmatched and not any(isinstance(item, tuple) for item in unmatched):
        raise InputError(f"ranked must hold items, not tuples such as {format_value(top_items[0])}")
    relevant_counts = np.array([len(unmatched)])
    for index, item in enumerate(top_items):
        hits[0, index] = item in unmatched
        unmatched.discard(item)
    return float(
        compute_ranking_metrics(hits, relevant_counts, k or len(top_items) or 1)[metric][0]
    )


def _compute_errors(predicted: Any, actual: Any) -> Float64Array:
    if is_pandas_series(predicted) and is_pandas_series(actual):
        actual = align_by_index(actual, ids_from_objects(predicted.index))
    predicted = np.asarray(predicted, np.float64)
    actual = np.asarray(actual, np.float64)
    if predicted.shape != actual.shape or not predicted.size:
        raise InputError(f"there are {predicted.size:,} predictions for {actual.size:,} ratings")
    return predicted - actual  # type: ignore[no-any-return]
