"""Brute-force itemsets and rules, from their definitions, in exact fractions."""

from fractions import Fraction
from itertools import combinations

from hypothesis import strategies as st

import linkmine as lm

basket_lists = st.lists(st.sets(st.sampled_from("abcdefg")), min_size=1, max_size=14).filter(any)


def parse_baskets(text):
    """Read "ab ac" as two baskets of single letters."""
    return lm.Baskets.from_lists(map(list, text.split()))


def list_subsets(items):
    items = sorted(items)
    return [frozenset(c) for size in range(1, len(items) + 1) for c in combinations(items, size)]


def count_all_itemsets(lists):
    return {
        items: sum(items <= set(basket) for basket in lists)
        for items in list_subsets(set().union(*lists))
    }


def enumerate_itemsets(lists, min_count, kind):
    found = {
        items: count for items, count in count_all_itemsets(lists).items() if count >= min_count
    }
    if kind == "frequent":
        return found
    return {
        items: count
        for items, count in found.items()
        if not any(
            items < other and (kind == "maximal" or found[other] == count) for other in found
        )
    }


def enumerate_rules(lists, min_count, sign=0, redundant=True):
    """Map (antecedent, consequent) to count, confidence, lift and leverage."""
    counts, basket_count, found = count_all_itemsets(lists), len(lists), {}
    for items, count in counts.items():
        for antecedent in list_subsets(items)[:-1] if count >= min_count else ():
            consequent = items - antecedent
            if not counts[antecedent]:
                continue
            confidence = Fraction(count, counts[antecedent])
            leverage = Fraction(
                count * basket_count - counts[antecedent] * counts[consequent],
                basket_count * basket_count,
            )
            subset_confidences = (
                Fraction(counts[subset | consequent], counts[subset])
                for subset in list_subsets(antecedent)[:-1]
            )
            if (sign and sign * leverage <= 0) or (
                not redundant
                and any((sign or 1) * (other - confidence) >= 0 for other in subset_confidences)
            ):
                continue
            found[antecedent, consequent] = (
                count,
                confidence,
                confidence * basket_count / counts[consequent],
                leverage,
            )
    return found


def get_itemsets(result):
    rows = result.table.select("items", "count").rows()
    assert all(items == sorted(items) for items, _ in rows)
    found = {frozenset(items): count for items, count in rows}
    assert len(found) == len(rows)
    return found


def get_rules(result):
    rows = result.table.select(
        "antecedent", "consequent", "count", "confidence", "lift", "leverage"
    ).rows()
    found = {
        (frozenset(antecedent), frozenset(consequent)): tuple(metrics)
        for antecedent, consequent, *metrics in rows
    }
    assert len(found) == len(rows)
    return found


def format_rules(result):
    """List rules as "ab>c"."""
    return sorted(
        f"{''.join(antecedent)}>{''.join(consequent)}"
        for antecedent, consequent, *_ in result.table.rows()
    )
