"""Descriptive statistics of interactions, by user, by item and over time."""

from typing import Any

import numpy as np
import polars as pl

from linkmine.data.interactions import Interactions, as_interactions
from linkmine.io.table.times import are_dates
from linkmine.recommend.models.factorization.svd import SVD
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.validation import check_int

__all__ = ["item_map", "items", "periods", "users"]

PSEUDO_COUNT = 10
"""The pseudo-count of the Bayesian average, so that items with few ratings do not rank first."""


def users(data: Interactions) -> Result:
    """Count each user's ``items``. With ratings, add their ``mean``, ``lowest`` and ``highest``.

    Examples
    --------
    >>> users(Interactions.from_table([("ann", "Heat", 5), ("ann", "Up", 3.5)])).table.rows()
    [('ann', 2, 4.25, 3.5, 5.0)]
    """
    data = as_interactions(data)
    matrix, counts = data.by_user, data.by_user.degrees()
    table = pl.DataFrame({"user": data.users, "items": counts})
    if data.explicit:
        starts, ratings = matrix.indptr[:-1], matrix.values()
        table = table.with_columns(
            mean=matrix.row_sums(ratings) / counts,
            lowest=np.minimum.reduceat(ratings, starts),
            highest=np.maximum.reduceat(ratings, starts),
        )
    return _build_result(table, data, "users", [], ["items"])


def items(data: Interactions) -> Result:
    """Count each item's ``users``. With ratings, add their ``mean``, ``loved`` and ``divisive``.

    The last two are the mean and the standard deviation, each shrunk towards its global value with
    a pseudo-count of 10 (a Bayesian average).
    """
    data = as_interactions(data)
    codes, notes = data.by_user.indices, []
    counts = np.bincount(codes, minlength=data.n_items)
    table = pl.DataFrame({"item": data.items, "users": counts})
    if data.explicit:
        ratings = data.by_user.values()
        means = np.bincount(codes, ratings) / counts
        table = table.with_columns(
            mean=means,
            loved=_compute_damped_means(codes, ratings),
            divisive=np.sqrt(_compute_damped_means(codes, (ratings - means[codes]) ** 2)),
        )
        notes.append(
            f"Loved and divisive are the mean and the standard deviation, with {PSEUDO_COUNT} "
            "average ratings added."
        )
    return _build_result(table, data, "items", notes, ["users"])


def periods(data: Interactions, n: int = 60) -> Result:
    """Bin time into ``n`` equal periods, each with its ``middle``, ``events`` and ``mean``."""
    data = as_interactions(data)
    if (times := data.events.times) is None:
        raise InputError(f"{data.info['origin']} has no times")
    counts, bin_edges = np.histogram(times, check_int("n", n, 1, 10**6))
    midpoints: Any = (bin_edges[1:] + bin_edges[:-1]) / 2
    if are_dates(times.max()):
        midpoints = midpoints.astype("datetime64[s]").astype("datetime64[ms]")
    table = pl.DataFrame({"middle": midpoints, "events": counts})
    if data.explicit:
        sums = pl.Series(np.histogram(times, n, weights=data.events.values)[0])
        table = table.with_columns(mean=(sums / table["events"]).fill_nan(None))
    return _build_result(table, data, "periods", [], [])


def item_map(data: Interactions, *, threads: int | None = None) -> Result:
    """Embed the items in 2-D by truncated SVD of the positive interactions.

    The columns are ``item``, its number of ``users``, and the coordinates ``factor_2`` and
    ``factor_3``.
    """
    data = as_interactions(data)
    if min(data.n_users, data.n_items) < 4:
        raise InputError(f"item_map needs at least four users and four items, not {data}")
    factors = SVD(factors=3, implicit=True).fit(data, threads=threads).item_factors
    counts = np.bincount(data.by_user.indices, minlength=data.n_items)
    table = pl.DataFrame(
        {"item": data.items, "users": counts, "factor_2": factors[:, 1], "factor_3": factors[:, 2]}
    )
    note = (
        "Items in one direction from the centre share an audience. The first factor is left out, "
        "since it only measures popularity."
    )
    return _build_result(table, data, "item map", [note], ["users"])


def _compute_damped_means(codes: IndexArray, values: Float64Array) -> Float64Array:
    sums: Float64Array = np.bincount(codes, values) + PSEUDO_COUNT * values.mean()
    return sums / (np.bincount(codes) + PSEUDO_COUNT)


def _build_result(
    table: pl.DataFrame, data: Interactions, method: str, notes: list[str], order: list[str]
) -> Result:
    return Result(table, {"method": method, "input": data.info, "notes": notes}, order)
