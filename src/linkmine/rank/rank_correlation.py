"""Rank correlation and top-k overlap between rankings."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import (
    check_distinct,
    find_indices,
    ids_from_column,
    ids_from_objects,
)
from linkmine.rank._kendall import DenseRanks
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.parallel import parallel_map
from linkmine.runtime.validation import check_int

type Ranking = Result | pl.DataFrame | Mapping[Any, float]
"""A result, a table of ids and then scores, or ``{id: score}``."""


def kendall_tau(first: Ranking, second: Ranking) -> float:
    """Return Kendall's tau-b of two rankings of the same nodes, which are matched by id.

    It is 1 for the same order, -1 for the reverse, and NaN if one gives every node the same score.
    A result is ranked by its ``score`` column, or for HITS by ``authority``.

    Examples
    --------
    >>> round(kendall_tau({"a": 3, "b": 2, "c": 1}, {"c": 2, "b": 1, "a": 3}), 4)
    0.3333
    """
    return float(agreement({"first": first, "second": second}).table["tau"].item())


def agreement(
    rankings: Mapping[str, Ranking], top: int = 10, *, threads: int | None = None
) -> Result:
    """Compute the rank correlation and top-k overlap of each pair of rankings of the same nodes.

    Returns
    -------
    Result
        Columns ``first``, ``second``, ``tau`` as from `kendall_tau`, and ``shared_top``: how many
        of their ``top`` best nodes the two have in common.
    """
    if len(rankings) < 2:
        raise InputError(f"rankings must contain at least two rankings, not {len(rankings)}")
    check_int("top", top, 0)
    scores = _align_scores(rankings)
    rank_list = parallel_map(DenseRanks, list(scores.values()), threads=threads)
    ranks = dict(zip(scores, rank_list, strict=True))
    top_nodes = {name: _select_top_indices(values, top) for name, values in scores.items()}

    def compare_pair(names: tuple[str, str]) -> tuple[str, str, float, int]:
        first, second = names
        tau = ranks[first].compute_tau(ranks[second])
        return first, second, tau, len(top_nodes[first] & top_nodes[second])

    rows = parallel_map(compare_pair, list(combinations(scores, 2)), threads=threads)
    table = pl.DataFrame(rows, ["first", "second", "tau", "shared_top"], orient="row")
    note = f"Kendall's tau-b over all nodes, and how many of the top {top} are shared."
    return Result(table, {"method": "agreement", "top": top, "notes": [note]}, ["tau"])


def _select_top_indices(scores: Float64Array, top: int) -> set[int]:
    rows = pl.LazyFrame({"score": scores}).with_row_index()
    return set(rows.top_k(top, by=["score", "index"], reverse=[False, True]).collect()["index"])


def get_score_column(result: Result) -> pl.Series:
    """Return the column that a result ranks its nodes by."""
    return result.table["score" if "score" in result.table.columns else result.order[0]]


def _align_scores(rankings: Mapping[str, Ranking]) -> dict[str, Float64Array]:
    """Put every ranking's scores in the node order of the first."""
    columns = {name: _get_ids_and_scores(ranking, name) for name, ranking in rankings.items()}
    (first_name, (first_ids, _)), *_ = columns.items()
    check_distinct(first_ids, first_name)
    aligned = {}
    for name, (ids, scores) in columns.items():
        if ids.dtype != first_ids.dtype or not ids.equals(first_ids):
            positions = find_indices(check_distinct(ids, name), first_ids)
            if len(ids) != len(first_ids) or positions.has_nulls():
                raise InputError(f"the rankings {first_name} and {name} are not of the same nodes")
            scores = scores.gather(positions)
        aligned[name] = scores.cast(pl.Float64, strict=False).to_numpy()
        if np.isnan(aligned[name]).any():
            raise InputError(f"the ranking {name} has a score that is missing or not a number")
    return aligned


def _get_ids_and_scores(ranking: Ranking, name: str) -> tuple[pl.Series, pl.Series]:
    if isinstance(ranking, Mapping):
        return ids_from_objects(ranking), pl.Series(list(ranking.values()), strict=False)
    if isinstance(ranking, Result) and ranking.order:
        return ranking.table.to_series(), get_score_column(ranking)
    if isinstance(ranking, pl.DataFrame) and ranking.width == 2:
        return ids_from_column(ranking.to_series(0)), ranking.to_series(1)
    raise InputError(f"{name} must be a Result, a table of ids and scores, or a mapping to scores")
