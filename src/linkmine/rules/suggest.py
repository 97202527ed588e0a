"""Rule-based recommendation for one basket."""

import polars as pl

from linkmine.data.ids.mapping import ids_from_column, ids_from_objects
from linkmine.results.result import Result
from linkmine.rules._generation.table import METRICS
from linkmine.rules.constraints import Items, as_id_list, check_count
from linkmine.rules.serialization import get_rule_table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize


def suggest(rules: Result, basket: Items, n: int = 10, metric: str = "confidence") -> Result:
    """Rule-based recommendation: suggest items that are not in ``basket``.

    Each item is scored by the best rule whose antecedent is a subset of the basket. Rules with a
    lift of 1 or less are ignored.

    Returns
    -------
    Result
        Columns ``item``; ``because``, that rule's antecedent; and the rule's measures. Best first.

    Examples
    --------
    >>> from linkmine import Baskets, rules
    >>> found = rules.top(Baskets.from_lists([["tea", "milk"], ["tea", "milk"], ["jam"]]))
    >>> suggest(found, ["tea"]).table.select("item", "because", "confidence").rows()
    [('milk', ['tea'], 1.0)]
    """
    table = get_rule_table(rules)
    metric_columns = [name for name in table.columns if name not in ("antecedent", "consequent")]
    if metric not in metric_columns or metric not in (*METRICS, "count"):
        raise InputError(
            f"cannot rank suggestions by {format_value(metric)}: use count, {', '.join(METRICS)}"
        )
    if table.is_empty():
        info = {"method": "suggest", "notes": ["There are no rules to apply."]}
        return Result(pl.DataFrame(schema=["item", "because", *metric_columns]), info)
    basket_ids = ids_from_objects(as_id_list(basket)).cast(pl.String).implode()
    is_in_basket = pl.element().cast(pl.String).is_in(basket_ids)
    applicable = table.filter(
        pl.col("antecedent").list.eval(is_in_basket).list.all(), pl.col("lift") > 1
    )
    shortest_first = -pl.col("because").list.len().cast(pl.Int64)
    best = (
        applicable.select(
            pl.col("consequent").list.filter(~is_in_basket).alias("item"),
            pl.col("antecedent").alias("because"),
            *metric_columns,
        )
        .explode("item")
        .drop_nulls("item")
        .sort(metric, "lift", shortest_first, descending=True, maintain_order=True)
        .unique("item", keep="first", maintain_order=True)
        .head(check_count("n", n))
    )
    best = best.with_columns(ids_from_column(best["item"]))
    notes = [f"{applicable.height:,} of {pluralize(table.height, 'rule')} apply to this basket."]
    antecedent_ids = table["antecedent"].explode().unique().cast(pl.String)
    if unknown := sorted(set(basket_ids[0]) - set(antecedent_ids)):
        notes.append(f"No antecedent contains {format_values(unknown)}.")
    return Result(best, {"method": "suggest", "metric": metric, "notes": notes}, [metric])
