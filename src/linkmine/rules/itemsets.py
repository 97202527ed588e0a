"""Frequent, closed and maximal itemsets."""

from dataclasses import replace
from operator import call
from typing import Any, Literal, Unpack

import polars as pl

from linkmine.data.baskets import BasketSource
from linkmine.results.result import Result
from linkmine.rules._mining.itemset_table import (
    FREQUENT,
    ITEMSET_KINDS,
    ItemsetTable,
    ResultLimitError,
)
from linkmine.rules._mining.miner import Miner, resolve_limit
from linkmine.rules.constraints import Constraints, ItemsetLimits, resolve_min_count
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import parallel_map
from linkmine.runtime.validation import check_choice
from linkmine.scale.factory import create_engine

_DEFAULT_ITEMSET_COUNT = 1000
_MIN_PARALLEL_ROWS = 100_000


def itemsets(
    baskets: BasketSource,
    min_count: int | None = None,
    *,
    min_support: float | None = None,
    kind: Literal["frequent", "closed", "maximal"] = "frequent",
    method: Literal["eclat", "apriori"] | None = None,
    limit: int | None = None,
    engine: Any = None,
    threads: int | None = None,
    **limits: Unpack[ItemsetLimits],
) -> Result:
    """Frequent itemset mining, by Eclat or Apriori: find the itemsets common to many baskets.

    Parameters
    ----------
    baskets
        From `linkmine.read_baskets`, `linkmine.stream_baskets` or `linkmine.Baskets`.
    min_count, min_support
        The minimum support, inclusive, as a number or as a fraction of the baskets. With neither,
        ``min_count`` is chosen to give about a thousand itemsets.
    kind
        ``closed`` keeps the itemsets with no proper superset of equal count, and ``maximal`` those
        with no frequent proper superset.
    method
        ``eclat`` is faster, and the default for baskets in memory. ``apriori`` is level-wise.
    limit
        The maximum number of itemsets, above which `InputError` is raised. By default 50 million,
        or fewer with under 20 GB of memory.
    engine
        ``dask``, a scheduler's address or a client, to distribute the search.
    threads
        Defaults to every available core. The result does not depend on it.
    **limits
        ``min_length``, ``max_length``, and items to ``include`` or ``exclude``.

    Returns
    -------
    Result
        Columns ``items``, ascending in each list; ``count``; and ``support``. The empty set is
        omitted. Rows are in search order, and `Result.top` sorts by count.

    Examples
    --------
    >>> from linkmine import Baskets
    >>> baskets = Baskets.from_lists([["a", "b"], ["a", "b"], ["a", "c"]])
    >>> itemsets(baskets, 2, kind="closed").top().rows()
    [(['a'], 3, 1.0), (['a', 'b'], 2, 0.6666666666666666)]
    """
    constraints = Constraints.from_limits(baskets, limits, ItemsetLimits)
    engine = create_engine(engine, threads, "mining", ["dask"])
    miner = Miner(baskets, constraints, resolve_limit(limit), threads, method, engine)
    kind_code = ITEMSET_KINDS[check_choice("kind", kind, list(ITEMSET_KINDS))]
    threshold = resolve_min_count(min_count, min_support, baskets.n_baskets)
    if threshold is None:
        threshold = _choose_min_count(miner, kind_code)
    try:
        mined = miner.mine_itemsets(kind_code, threshold, baskets.list_builder.physical_ids)
    except ResultLimitError:
        remedy = "mine closed or maximal sets" if kind_code == FREQUENT else "exclude items"
        raise miner.build_limit_error(
            f"{kind} itemsets", threshold, lambda trial: miner.check_size(kind_code, trial), remedy
        ) from None
    found = pluralize(mined.row_count, f"{kind} itemset")
    notes = [f"{found} {miner.describe_threshold(threshold)}."]
    if not mined.row_count:
        notes.append(miner.describe_max_support())
    info = {
        "method": "itemsets",
        "kind": kind,
        "min_count": threshold,
        "n_baskets": baskets.n_baskets,
        "highest_support": miner.max_item_support / baskets.n_baskets,
        "miner": "apriori" if miner.uses_apriori else "eclat",
        "input": baskets.info,
        "notes": notes,
    }
    return Result(_build_table(mined, baskets, threads), info, ["count"])


def _build_table(mined: ItemsetTable, baskets: BasketSource, threads: int | None) -> pl.DataFrame:
    column_builders = (
        lambda: baskets.list_builder.build_column(mined.indptr, mined.indices),
        lambda: pl.Series(mined.counts / baskets.n_baskets),
    )
    threads = threads if mined.row_count > _MIN_PARALLEL_ROWS else 1
    items, support = parallel_map(call, column_builders, threads=threads)
    return pl.DataFrame({"items": items, "count": mined.counts, "support": support})


def _choose_min_count(miner: Miner, kind: int) -> int:
    """Bisect for the lowest count that gives at most `_DEFAULT_ITEMSET_COUNT` itemsets."""
    limited = replace(miner, limit=_DEFAULT_ITEMSET_COUNT, engine=None)
    min_count = limited.bisect_min_count(0, lambda trial: limited.check_size(kind, trial))
    return max(min(min_count, miner.max_item_support), 1)
