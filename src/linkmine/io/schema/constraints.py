"""Evidence that holds for every kind of data: what can be an id, and what can be a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product

from linkmine.io.schema import lexicon
from linkmine.io.schema.names import is_time_name, parse_name
from linkmine.io.schema.profile import (
    ColumnProfile,
    TableProfile,
    count_collisions,
    counts_within_groups,
    have_similar_ranges,
    is_mostly_zero,
    measure_overlap,
)
from linkmine.io.schema.schema import Evidence, Pins
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

STRONG_DEPENDENCY = 4.0
"""The number of absent violations from which a dependency is not attributed to chance."""
CONVENTION = 3.5
"""The score of the conventional column order, in a table without names."""
UNDECIDED_KIND = 1.5
"""The score of every kind that a table merely allows, so that two such kinds tie."""
MAX_PLAIN_COLUMNS = 4
"""Two ids, a value and a time."""
_MAX_CANDIDATES, _MAX_PAIRS = 16, 8
_NOT_IDS = lexicon.AMOUNT + lexicon.WEIGHT + lexicon.COST
_SHORT_PREFIXES = {"u": "user", "i": "item", "p": "product", "inv": "invoice", "ord": "order"}

type Rule = Callable[[ColumnProfile], Iterator[Evidence]]
type Pair = tuple[ColumnProfile, ColumnProfile, list[Evidence]]
type Candidate = tuple[ColumnProfile, list[Evidence]]


def find_pinned(profile: TableProfile, pins: Pins, role: str) -> list[ColumnProfile]:
    """Return the columns that the user gives to ``role``."""
    requested = pins.get(role)
    indices = [] if isinstance(requested, bool) else profile.table.find_columns(requested, role)
    return [profile.all_columns[index] for index in indices]


def list_free_columns(profile: TableProfile, pins: Pins, *roles: str) -> list[ColumnProfile]:
    """Return the columns that are pinned to none of ``roles``, which must not share any."""
    pinned = {role: find_pinned(profile, pins, role) for role in roles}
    taken = [column for columns in pinned.values() for column in columns]
    if len(set(taken)) < len(taken):
        pinned_roles = " and ".join(role for role in roles if pinned[role])
        raise InputError(f"{profile.table.origin}: {pinned_roles} must be different columns")
    return [column for column in profile.columns if column not in taken]


def list_id_pairs(
    profile: TableProfile, pins: Pins, free: list[ColumnProfile], rules: Mapping[str, Rule]
) -> Iterator[Pair]:
    """Yield the pairs of columns that could fill the two roles in ``rules``."""
    filled = [column for column in free if column.type != "empty"]
    unpinned_count = sum(not find_pinned(profile, pins, role) for role in rules)
    free = filled if len(filled) >= unpinned_count else free
    if len(free) < unpinned_count:
        table = profile.table
        advice = f"If it has more, name what separates them with {format_option('separator')}"
        raise InputError(
            f"{table.origin}: {' and '.join(rules)} need two columns, and it has fewer"
            + f". {advice}" * (len(table.columns) < 2 and table.is_text)
        )
    if len(free) > 4 * _MAX_CANDIDATES:  # a wide table has its ids at either end
        free = free[: 3 * _MAX_CANDIDATES] + free[-_MAX_CANDIDATES:]
    candidates: list[list[Candidate]] = []
    for role, rule in rules.items():
        if pinned := find_pinned(profile, pins, role):
            candidates.append([(pinned[0], [])])
            continue
        scored = [(column, [*rule(column), *_weigh_as_id(profile, column)]) for column in free]
        scored.sort(key=lambda candidate: -sum_scores(candidate[1]))
        candidates.append(scored[:_MAX_CANDIDATES])
    for (first, first_evidence), (second, second_evidence) in product(*candidates):
        if first is not second:
            yield first, second, first_evidence + second_evidence


def rank_pairs(
    pairs: Iterable[Pair],
    weigh: Callable[[ColumnProfile, ColumnProfile], Iterable[Evidence]],
    max_gain: float,
    window: float,
) -> list[Pair]:
    """Add the evidence of ``weigh``, and return the pairs within ``window`` of the best.

    ``weigh`` adds at most ``max_gain``, so pairs that are further behind are not weighed.
    """
    ranked, best_score = [], -math.inf
    for first, second, evidence in sorted(pairs, key=lambda pair: -sum_scores(pair[2])):
        if sum_scores(evidence) + max_gain < best_score - window:
            break
        ranked.append((first, second, [*evidence, *weigh(first, second)]))
        best_score = max(best_score, sum_scores(ranked[-1][2]))
    close = (pair for pair in ranked if sum_scores(pair[2]) >= best_score - window)
    return sorted(close, key=lambda pair: -sum_scores(pair[2]))[:_MAX_PAIRS]


def sum_scores(evidence: list[Evidence]) -> float:
    """Add up the scores of ``evidence``."""
    return sum(item.score for item in evidence)


def _weigh_as_id(profile: TableProfile, column: ColumnProfile) -> Iterator[Evidence]:
    title, name = column.title, column.name
    if column.probe and sum(cell.count(" ") for cell in column.probe) > 7 * len(column.probe):
        yield Evidence(-3, f"{title} holds sentences")
    if column.type in ("date", "clock", "list") or (column.type == "real" and not name.is_key):
        yield Evidence(-6, f"{title} holds {column.type} values, which are rarely ids")
    elif column.is_timestamp and not name.is_key:
        yield Evidence(-2, f"{title} is in the range of times")
    if name.is_measure or (name.match(_NOT_IDS) and name.words != ("w",)):
        yield Evidence(-3, f"{title} is named as a measure or an attribute")
    if column.filled_fraction < 0.5:
        yield Evidence(-7, f"{title} is mostly empty")
    if profile.is_index(column):
        yield Evidence(-4, f"{title} has no name, as an index does")
    if column.cardinality == 1 < len(profile.rows) - 1:
        yield Evidence(-4 * profile.confidence, f"{title} is constant")
    elif len(profile.rows) >= 30 and column.cardinality <= 10:
        yield Evidence(-2 - (column.cardinality <= 3), f"{title} has few distinct values")


def weigh_name(column: ColumnProfile, concept: tuple[str, ...], score: float) -> Iterator[Evidence]:
    """Weigh a column's name, or else the prefix of its values, as one of an entity."""
    if match := column.name.match_entity(concept):
        yield Evidence(score * match, f"{column.title} is named like {concept[0]!r}")
        return
    prefix = next(iter(parse_name(column.shape).words if column.type == "text" else ()), "")
    if _SHORT_PREFIXES.get(prefix, prefix) in concept:
        yield Evidence(score * 0.4, f"the values of {column.title} start like {concept[0]!r}")


def weigh_as_item(profile: TableProfile, column: ColumnProfile) -> Iterator[Evidence]:
    """Weigh a column as the items of baskets or of interactions."""
    title, name = column.title, column.name
    yield from weigh_name(column, lexicon.ITEM, 5)
    if name.match_entity(lexicon.ITEM) and name.is_key:
        yield Evidence(1.2, f"{title} is named as a key")
    elif not name.subject and name.mentions(lexicon.TITLE):
        yield Evidence(2, f"{title} is named as a title")
    elif name.match_entity(lexicon.USER + lexicon.ORDER + lexicon.SESSION + lexicon.STORE):
        yield Evidence(-3, f"{title} is named as another entity")
    if column.is_row_counter or (name.is_row_label and name.mentions(lexicon.ROW)):
        yield Evidence(-4.5, f"{title} counts the rows")
    elif column.is_unique:
        # The key of a product repeats where its title does.
        titles = (c for c in profile.columns[:64] if c.name.words == ("title",))
        certainty = 1 if any(c.cardinality < c.filled_count for c in titles) else profile.confidence
        yield Evidence(-5 * certainty**4, f"{title} is a row key")
    elif 0.5 <= column.filled_fraction < 0.95:
        yield Evidence(-1.5, f"{title} has missing values")
    if len(profile.columns) <= 2:
        return
    if any(counts_within_groups(column, other) for other in profile.columns[:64]):
        yield Evidence(-7 * profile.confidence, f"{title} numbers the lines of each group")
    elif is_count(column):
        yield Evidence(-2, f"{title} is distributed like a count")
    if not name.match_entity(lexicon.ITEM):
        finer = (other for other in profile.columns[:64] if other.type in ("text", "integer"))
        if any(_is_finer(profile, other, column) for other in finer):
            yield Evidence(-1.5, f"{title} is an attribute of another column")
        prices = (other for other in profile.columns[:64] if other.type == "real")
        if any(profile.measure_dependency(column, price) >= STRONG_DEPENDENCY for price in prices):
            yield Evidence(1.5, f"{title} determines a column of prices or other measures")


def _is_finer(profile: TableProfile, finer: ColumnProfile, column: ColumnProfile) -> bool:
    return (
        finer.cardinality > 1.1 * column.cardinality
        and profile.measure_dependency(finer, column) >= STRONG_DEPENDENCY
    )


def weigh_item_in_group(
    profile: TableProfile, group: ColumnProfile, item: ColumnProfile
) -> Iterator[Evidence]:
    """Weigh a column of items against the orders or users that would hold them."""
    if (dependency := profile.measure_dependency(group, item)) > 0:
        score = -8 * min(dependency / STRONG_DEPENDENCY, 1)
        yield Evidence(score, f"{item.title} is constant within each {group.title}")


def are_two_modes(first: ColumnProfile, second: ColumnProfile) -> bool:
    """Return whether two columns hold recurring ids of different types of entity."""
    if first.is_unique or second.is_unique or {first.type, second.type} - {"integer", "text"}:
        return False
    # Integers of two modes coincide now and then, and text does not.
    overlap = measure_overlap(first, second)
    if overlap <= 0.05 * (first.type == second.type == "integer"):
        if first.type == second.type == "integer":
            # Within one mode, ids that recur so often would occur in both columns.
            recur = max(first.cardinality, second.cardinality) < 0.6 * first.filled_count
            are_apart = (recur and not overlap) or not have_similar_ranges(first, second, 4)
            return first.filled_count >= 20 and are_apart
        return first.shape != second.shape or (not first.shape and first.filled_count >= 20)
    # Loops are rare within one mode, and occur by chance between two sets of serial numbers.
    observed, expected = count_collisions(first, second)
    is_coincidental = max(1 + (expected < 1), expected / 2) <= observed <= 2 * expected + 2
    return (
        is_coincidental and first.type == "integer" and not have_similar_ranges(first, second, 1.1)
    )


def is_tiny_with_loops(profile: TableProfile, first: ColumnProfile, second: ColumnProfile) -> bool:
    """Return whether a few rows of timed or rated integer pairs include a loop, as two modes do."""
    is_tiny = len(profile.rows) < 20 and len(profile.columns) == MAX_PLAIN_COLUMNS
    return is_tiny and first.type == "integer" and count_collisions(first, second)[0] > 0


def weigh_undecided_kind(
    profile: TableProfile, group: ColumnProfile, item: ColumnProfile
) -> Evidence:
    """Weigh a table of two modes, which could be orders, interactions or a two-mode graph."""
    is_named = group.name.match_entity(lexicon.USER) or item.name.match_entity(lexicon.ITEM)
    is_possible = is_named or are_two_modes(group, item) or is_tiny_with_loops(profile, group, item)
    return Evidence(
        UNDECIDED_KIND * bool(is_possible and not group.is_unique),
        f"{group.title} and {item.title} hold two types of id",
    )


def is_count(column: ColumnProfile) -> bool:
    """Return whether a column holds small integers of which 1 is the commonest."""
    return (
        column.type == "integer"
        and column.filled_count >= 20
        and column.counts.most_common(1)[0][0] in ("1", "1.0")
        and column.counts.most_common(1)[0][1] > 0.2 * column.filled_count
    )


def is_qualified_plainly(column: ColumnProfile) -> bool:
    """Tell ``order date`` and ``qty_ordered`` from ``birth date`` and ``refund amount``."""
    plain = (
        *(lexicon.ORDER + lexicon.SESSION + lexicon.EVENT + lexicon.TIME + lexicon.AMOUNT),
        *(lexicon.RATING + lexicon.OTHER),
        *("item", "product", "line", "lines", "total", "day", "rated", "viewed"),
    )
    is_net = column.name.subject[:1] == ("quantity",) and column.name.mentions(("refund",))
    return all(word in plain for word in column.name.subject) or (
        is_net and not is_mostly_zero(column)
    )


def find_time(
    profile: TableProfile, free: list[ColumnProfile], owners: list[ColumnProfile], has_format: bool
) -> Candidate | None:
    """Return the likeliest column of event times. One that ``owners`` determine is not."""
    candidates = []
    for column in free:
        name = column.name
        is_named = name.mentions((*lexicon.TIME, "at", "created"))
        is_plain = profile.table.has_header and is_time_name(profile.table.columns[column.index])
        is_dated = column.type == "date" or (is_named and (has_format or column.is_timestamp))
        is_unnamed_time = column.is_timestamp and not name.is_key and column.levels.min() > 1e7
        if column.type in ("empty", "clock") or (profile.is_index(column) and not is_dated):
            continue
        if not (is_dated or is_plain or is_unnamed_time):
            continue
        if not (is_dated or is_plain) and name.match_entity(lexicon.USER + lexicon.ITEM):
            continue
        dependency = max((profile.measure_dependency(o, column) for o in owners), default=-1)
        is_qualified = not is_qualified_plainly(column)
        is_of_owner = name.mentions(lexicon.USER + lexicon.ATTRIBUTE) and len(name.words) > 1
        if (is_qualified and dependency >= STRONG_DEPENDENCY) or (is_of_owner and dependency >= 0):
            continue
        rank = (is_dated, dependency < STRONG_DEPENDENCY, not is_of_owner, dependency < 1, is_named)
        candidates.append(((*rank, not is_qualified, -column.index), column))
    if not candidates:
        return None
    column = max(candidates, key=lambda candidate: candidate[0])[1]
    return column, [Evidence(0.5, f"{column.title} holds the times of the rows")]
