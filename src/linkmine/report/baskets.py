"""The sections on baskets: the input, item frequencies, and the top association rules."""

import numpy as np
import polars as pl

from linkmine import rules
from linkmine.data.baskets import Baskets
from linkmine.report.components import (
    CommandFormatter,
    Leaderboard,
    Section,
    Table,
    compute_sections,
)
from linkmine.results.display import format_cell
from linkmine.results.plots import plot_histogram
from linkmine.results.result import Result
from linkmine.rules.holdout_validation import SIGNIFICANCE_LEVEL
from linkmine.runtime.messages import pluralize

_TOP_COUNT = 10
_RULE_COUNT = 15
_NEGATIVE_RULE_COUNT = 5


def build_sections(baskets: Baskets, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Describe the baskets, and show the strongest rules in each direction."""
    return [
        *compute_sections("What was read", _build_input_section, baskets, cli),
        *compute_sections("Items", _build_item_section, baskets, cli),
        *compute_sections("What goes together", _build_rules_section, baskets, cli, threads),
        *compute_sections("What stays apart", _build_negative_rules_section, baskets, cli, threads),
    ]


def _build_input_section(baskets: Baskets, cli: CommandFormatter) -> Section:
    sizes = baskets.contents.degrees()
    facts = {
        "baskets": baskets.n_baskets,
        "different items": baskets.n_items,
        "items in all": baskets.contents.n_entries,
        "repeats merged": baskets.info["repeats_merged"],
        "baskets with under two items": int((sizes < 2).sum()),
    }
    has_spread = sizes.min() < sizes.max()
    finding = (
        f"There are {baskets}. The median basket holds {np.median(sizes):,g} "
        f"and the largest {sizes.max():,}."
    )
    return Section(
        "What was read",
        [finding],
        {name: f"{value:,}" for name, value in facts.items()},
        [" ".join(baskets.info["notes"])],
        plot_histogram(sizes, "items in a basket", "baskets") if has_spread else None,
        command=cli.format("describe", "--show", "sizes"),
    )


def _build_item_section(baskets: Baskets, cli: CommandFormatter) -> Section:
    counts = baskets.item_counts
    order = np.argsort(-counts, kind="stable")
    top_items = [
        (format_cell(baskets.items[c]), int(counts[c])) for c in order[:_TOP_COUNT].tolist()
    ]
    half_count = 1 + int(np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2))
    support = top_items[0][1] / baskets.n_baskets
    frequency = f"{support:.0%}" if support >= 0.01 else f"{top_items[0][1]:,}"
    finding = (
        f"“{top_items[0][0]}” is the commonest item, in {frequency} of "
        f"the baskets. Half of all entries are of just {pluralize(half_count, 'item')}."
    )
    command = cli.format("itemsets", "--max-length", "1", "--min-count", "1")
    board = Leaderboard(
        "commonest items", "The number of baskets that hold each.", top_items, "", command
    )
    return Section("Items", [finding], leaderboards=[board])


def _build_rules_section(baskets: Baskets, cli: CommandFormatter, threads: int | None) -> Section:
    # A rule and its converse have equal leverage, so up to half are dropped.
    result = rules.top(baskets, 2 * _RULE_COUNT, threads=threads)
    table = _drop_converses(result.table).head(_RULE_COUNT)
    findings = ["No items are significantly associated."]
    for rule in _filter_significant(table).head(1).iter_rows(named=True):
        findings = [
            f"The strongest rule: of the baskets with {_format_items(rule['antecedent'])}, "
            f"{rule['confidence']:.0%} also hold {_format_items(rule['consequent'])}, against "
            f"{rule['confidence'] / rule['lift']:.0%} of all baskets."
        ]
    explanation = (
        "Rules are ranked by how many more baskets hold both sides than chance predicts. Of a rule "
        "and its converse, the more confident is shown. Lift is the confidence over the share "
        "of all baskets. A small p shows that every item on the left adds something, allowing for "
        "the number of rules that could have been found."
    )
    paragraphs = [explanation] if table.height else result.info["notes"]
    command = cli.format("rules", "--top", str(2 * _RULE_COUNT))
    shown = _build_rule_table(table, result)
    return Section("What goes together", findings, {}, paragraphs, table=shown, command=command)


def _build_negative_rules_section(
    baskets: Baskets, cli: CommandFormatter, threads: int | None
) -> Section:
    result = rules.top(
        baskets, 2 * _NEGATIVE_RULE_COUNT, negative=True, max_length=2, threads=threads
    )
    table = _filter_significant(_drop_converses(result.table)).head(_NEGATIVE_RULE_COUNT)
    findings = []
    for rule in table.head(1).iter_rows(named=True):
        expected = rule["count"] - rule["leverage"] * result.info["n_baskets"]
        findings = [
            f"{_format_items(rule['antecedent'])} and {_format_items(rule['consequent'])} "
            f"are the most negatively associated: they share {pluralize(rule['count'], 'basket')}, "
            f"where chance predicts {expected:,.0f}."
        ]
    paragraph = (
        "These pairs co-occur significantly less often than under independence."
        if table.height
        else "No pair of items has a significant negative association."
    )
    command = cli.format("rules", "--negative", "--max-length", "2")
    shown = _build_rule_table(table, result)
    return Section("What stays apart", findings, {}, [paragraph], table=shown, command=command)


def _drop_converses(table: pl.DataFrame) -> pl.DataFrame:
    pairs = table.select("antecedent", "consequent").iter_rows()
    sides = [frozenset(map(tuple, pair)) for pair in pairs]
    is_first = [pair not in sides[:row] for row, pair in enumerate(sides)]
    return table.filter(pl.Series(is_first, dtype=pl.Boolean))


def _filter_significant(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("p_adjusted") <= SIGNIFICANCE_LEVEL)


def _format_items(items: list[object]) -> str:
    return " and ".join(f"“{format_cell(item)}”" for item in items)


def _build_rule_table(table: pl.DataFrame, result: Result) -> Table | None:
    rows = [
        [
            format_cell(rule["antecedent"]),
            format_cell(rule["consequent"]),
            f"{rule['count']:,}",
            f"{rule['leverage'] * result.info['n_baskets']:+,.0f}",
            f"{rule['confidence']:.0%}",
            f"{rule['lift']:,.2f}",
            "< 0.001" if rule["p_adjusted"] < 0.001 else f"{rule['p_adjusted']:.2g}",
        ]
        for rule in table.iter_rows(named=True)
    ]
    headings = ["Baskets with", "also hold", "baskets", "beyond chance", "confidence", "lift", "p"]
    return Table(headings, rows, text_column_count=2) if rows else None
