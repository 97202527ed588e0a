"""The distribution of basket sizes."""

import polars as pl

from linkmine.data.baskets import BasketSource
from linkmine.results.result import Result
from linkmine.rules.constraints import check_baskets


def sizes(baskets: BasketSource) -> Result:
    """Basket size distribution: count the ``baskets`` of each ``size``.

    Examples
    --------
    >>> from linkmine import Baskets
    >>> sizes(Baskets.from_lists([["tea", "milk"], ["tea"], ["jam"]])).table.rows()
    [(1, 2), (2, 1)]
    """
    check_baskets(baskets)
    basket_sizes = pl.concat(pl.Series("size", block.degrees()) for block in baskets.iter_blocks())
    table = basket_sizes.value_counts(name="baskets").sort("size").cast(pl.Int64)
    return Result(table, {"method": "sizes", "input": baskets.info, "notes": []})
