"""The readings of a table as a graph."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from linkmine.io.schema import lexicon, row_lists
from linkmine.io.schema.constraints import (
    CONVENTION,
    MAX_PLAIN_COLUMNS,
    UNDECIDED_KIND,
    Pair,
    are_two_modes,
    find_pinned,
    is_tiny_with_loops,
    list_free_columns,
    list_id_pairs,
    rank_pairs,
    sum_scores,
)
from linkmine.io.schema.names import FULL_MATCH, ColumnName, match_endpoints
from linkmine.io.schema.profile import (
    ColumnProfile,
    TableProfile,
    count_collisions,
    have_similar_ranges,
    measure_overlap,
)
from linkmine.io.schema.schema import Evidence, Pins, Schema
from linkmine.io.table.table import Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

_MODES = (lexicon.USER, lexicon.ITEM, lexicon.ORDER + lexicon.SESSION, lexicon.STORE)


def list_graph_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    """Yield the adjacency-list, matrix and edge-list readings that the sample allows."""
    layout = pins.get("layout")
    if lists_isolated_nodes(profile.table) and pins.keys().isdisjoint(("source", "target")):
        pins = {**pins, "source": "source", "target": "target"}  # the latter can be empty
    if layout is None and pins.get("source") is None and pins.get("target") is None:
        layout = "matrix" if _is_matrix(profile) else None
        if lists := _weigh_as_adjacency_lists(profile, pins):
            yield lists
            if lists.settings["is_certain"]:
                return
            for reading in _list_edge_readings(profile, pins):  # a tie, for the user to break
                yield replace(reading, evidence=[Evidence(reading.score / 100, "")])
            return
    if layout in ("matrix", "adjlist"):
        yield Schema("graph", layout, kind_evidence=Evidence(9, f"the layout is {layout}"))
    else:
        yield from _list_edge_readings(profile, pins)


def lists_isolated_nodes(table: Table) -> bool:
    """Recognise a table from `write_graph`, in which an isolated node has an empty target."""
    return table.columns[:2] == ["source", "target"] and any(
        name == "Type" or name.startswith("source.") for name in table.columns
    )


def _is_matrix(profile: TableProfile) -> bool:
    """Return whether the table is a labelled adjacency matrix. Raise for one without labels."""
    table, columns = profile.table, profile.columns
    if len(columns) < 3 or any(c.type not in ("integer", "real") for c in columns[1:9]):
        return False
    names = [table.columns[column.index] for column in columns[1:]]
    labels = columns[0].cells[: len(table.sample)]
    if table.has_header and len(labels) > 1 and set(labels) <= set(names) and columns[0].is_unique:
        return True
    if table.has_header and match_endpoints(columns[0].name, columns[1].name).match:
        return False
    for cells in columns, columns[1:]:  # without and with a column of row names
        is_square = len(cells) == len(table.sample) or len(cells) > len(table.sample) >= 99
        if len(cells) < 3 or not is_square or any(c.numeric_fraction < 1 for c in cells):
            continue
        is_binary = len(cells) > 3 and all(set(c.levels) <= {0, 1} for c in cells)
        rows = zip(table.sample, cells, strict=False)
        diagonal = {str(cell) for row, c in rows for cell in row[c.index : c.index + 1]}
        if is_binary or diagonal <= {"0", "0.0"}:
            raise InputError(
                f"{table.origin} looks like an adjacency matrix without labels. Pass "
                f"{format_option('format', 'matrix')} or, if its rows are edges, "
                f"{format_option('source')} and {format_option('target')}"
            )
    return False


def _weigh_as_adjacency_lists(profile: TableProfile, pins: Pins) -> Schema | None:
    table, rows = profile.table, profile.lists if len(profile.rows) >= 5 else []
    if table.separator not in (" ", "\t") or table.has_header or pins.get("weight") is not None:
        return None
    if not rows or not row_lists.are_keyed_lists(profile):
        return None
    if row_lists.is_ragged(profile, 0.6):
        is_one_type = len({cell.isdigit() for row in rows for cell in row}) == 1
        is_certain, is_plausible = is_one_type, is_one_type
    else:
        keys, tails = {row[0] for row in rows}, {cell for row in rows for cell in row[2:]}
        are_ids = tails <= keys or (len(rows) >= 100 and all(map(str.isdigit, tails)))
        is_wide = min(map(len, rows)) > 3 and profile.columns[0].is_row_counter
        is_certain = False
        is_plausible = are_ids and (is_wide or row_lists.has_fixed_length_lists(profile))
    if not is_plausible:
        return None
    is_one_mode = is_certain and row_lists.keys_cover_members(profile)
    evidence = Evidence(4.8 if is_one_mode else 1, "each row is a distinct node, then other nodes")
    return Schema("graph", "adjlist", {}, [], evidence, {"is_certain": is_certain})


def _list_edge_readings(profile: TableProfile, pins: Pins) -> Iterator[Schema]:
    free = list_free_columns(profile, pins, "source", "target", "weight")
    is_pinned = pins.get("source") is not None or pins.get("target") is not None
    default_order = [column for column in free if not profile.is_index(column)]
    if len(default_order) > 2 and _is_connective(*default_order[:3]):
        del default_order[1]
    elif (
        len(default_order) > 2
        and default_order[0].is_row_counter
        and default_order[1].type == default_order[2].type == "text"
    ):
        del default_order[0]
    endpoints = [column for column in free if rank_weight_name(column.name) != 0]
    rules = dict.fromkeys(("source", "target"), _weigh_as_endpoint)
    candidates: Iterable[Pair] = list_id_pairs(profile, pins, endpoints, rules)
    if len(profile.all_columns) == len(free) == 2 and not profile.table.has_header:
        candidates = [(free[0], free[1], [])]  # the only reading, so profiling is skipped
    pairs = []
    for source, target, evidence in candidates:
        first, second = sorted((source, target), key=lambda column: column.index)
        names = match_endpoints(first.name, second.name)
        if is_pinned or (source is second) == names.is_reversed:
            evidence += _weigh_names(profile, first, second)
            if len(free) > 2 - is_pinned:
                evidence += _weigh_position(profile, first, second, default_order)
            pairs.append((source, target, evidence))
    if len(pairs) > 1:
        pairs = rank_pairs(pairs, partial(_weigh_domains, profile), max_gain=8, window=2.5)
    for source, target, evidence in pairs:
        others = [column for column in free if column not in (source, target)]
        indices = {"source": [source.index], "target": [target.index]}
        if pins.get("target") is None:
            _check_single_targets(profile, source, target)
        reading = Schema(
            "graph", "edgelist", indices, evidence, _weigh_kind(profile, source, target, others)
        )
        reading = _assign_measures(reading, profile, pins, others)
        yield from _list_mode_readings(reading, profile, pins, source, target)
        if not is_pinned and "weight" not in reading.indices:
            for column in _list_unknown_measures(profile, source, target, others):  # a tie
                weighted = reading.assign("weight", [column.index])
                yield from _list_mode_readings(weighted, profile, pins, source, target)


def _is_connective(before: ColumnProfile, column: ColumnProfile, after: ColumnProfile) -> bool:
    """Return whether ``column`` is a constant word between two of ids, as in ``a -> b``."""
    return column.type == "text" and column.cardinality == 1 and before.type == after.type


def _weigh_as_endpoint(column: ColumnProfile) -> Iterator[Evidence]:
    if column.is_unique and column.name.words and column.name.is_row_label:
        yield Evidence(-1.5, f"{column.title} is named as a row key")
    if column.probe and all(cell[0] + cell[-1] in ("[]", "{}") for cell in column.probe):
        yield Evidence(-6, f"{column.title} holds lists")
    if column.is_row_counter:
        yield Evidence(-2, f"{column.title} counts the rows")
    if column.name.mentions(lexicon.SOURCE + lexicon.TARGET + lexicon.PARENT):
        yield Evidence(0.1, f"{column.title} is named like an endpoint")


def _weigh_names(
    profile: TableProfile, first: ColumnProfile, second: ColumnProfile
) -> list[Evidence]:
    match = match_endpoints(first.name, second.name).match
    if second.name.digits == ("2",) and any(
        (column.name.words, column.name.digits) == (second.name.words, ("3",))
        for column in profile.columns
    ):
        return []  # x1 and x2 beside x3 are dimensions
    is_tree = second.name.mentions(lexicon.PARENT) and (
        first.name.words == ("id",) or (first.is_unique and measure_overlap(first, second) > 0)
    )
    is_opposed = any(
        a.name.mentions(lexicon.SOURCE) and b.name.mentions(lexicon.TARGET)
        for a, b in ((first, second), (second, first))
    )
    score = 8.0 if match == FULL_MATCH or is_tree else bool(match) * (2 + 2 * is_opposed)
    score += 3 * _are_canonical(first, second)
    score -= 0.1 * len(first.name.subject) * bool(score)  # of several pairs, the plainest
    return [Evidence(score, f"{first.title} and {second.title} are named as endpoints")] * bool(
        score
    )


def _are_canonical(source: ColumnProfile, target: ColumnProfile) -> bool:
    """Return whether two columns have the names that linkmine and Gephi write."""
    return (source.name.words, target.name.words) == (("source",), ("target",))


def _weigh_domains(
    profile: TableProfile, first: ColumnProfile, second: ColumnProfile
) -> Iterator[Evidence]:
    """Weigh whether two columns draw on one set of nodes."""
    titles = f"{first.title} and {second.title}"
    is_code_table = first.type != second.type and len(profile.columns) > MAX_PLAIN_COLUMNS
    if (len(profile.rows) >= 30 or is_code_table) and profile.are_equivalent(first, second):
        yield Evidence(-4, f"{titles} determine each other")
    elif len(profile.rows) >= 30 and first.is_unique and second.is_unique and profile.has_names:
        yield Evidence(-4, f"{titles} are both row keys")
    if overlap := measure_overlap(first, second):
        score = 4 * profile.confidence * min(2 * overlap, 1) * (1.2 if first.type == "text" else 1)
        yield Evidence(score, f"{titles} share {overlap:.0%} of their values")
        observed, expected = count_collisions(first, second)
        if observed > 0.5 * len(profile.rows):
            yield Evidence(-6 * profile.confidence, f"{titles} are mostly equal")
        elif expected >= 3:
            # Among many columns of small numbers, some pairs share their values by chance.
            score = (
                1.5
                if observed < expected / 4
                else -1.5 - 2.5 * (len(profile.columns) > 8 and first.type == "integer")
            )
            yield Evidence(score, f"{titles} give {observed} loops, and chance {expected:.0f}")
    if have_similar_ranges(first, second, 4) or (
        first.type == second.type == "text" and first.shape == second.shape != ""
    ):
        yield Evidence(1.5, f"{titles} hold values of one form")
    elif not overlap:
        yield Evidence(
            -1.5 * (first.type != second.type or first.type == "integer"),
            f"{titles} hold unrelated values",
        )


def _weigh_position(
    profile: TableProfile,
    first: ColumnProfile,
    second: ColumnProfile,
    default_order: list[ColumnProfile],
) -> list[Evidence]:
    if [first, second] == default_order[:2]:
        score = 20 if profile.table.is_positional else 0.8 if profile.has_names else CONVENTION
        is_wide = len(profile.columns) > MAX_PLAIN_COLUMNS and score == CONVENTION
        if is_wide and first.type == second.type == "text" and not measure_overlap(first, second):
            score = 2
        return [Evidence(score, "the endpoints are the first two columns")]
    if second.index > first.index + 1 and first.type == "integer" and not profile.has_names:
        return [Evidence(-CONVENTION, "the endpoints are not adjacent columns")]
    return []


def _weigh_kind(
    profile: TableProfile, source: ColumnProfile, target: ColumnProfile, others: list[ColumnProfile]
) -> Evidence:
    if len(profile.table.columns) == 2 and not profile.table.has_header:
        return Evidence(UNDECIDED_KIND, "the table has two columns")
    if (
        not profile.table.has_header
        and row_lists.is_ragged(profile)
        and source.type == profile.columns[-1].type
    ):
        return Evidence(0, "")
    titles = f"{source.title} and {target.title}"
    if _are_canonical(source, target) and (source.index, target.index) == (0, 1):
        return Evidence(9, f"{titles} are the first columns")
    overlaps = measure_overlap(source, target) > 0.2 and min(source.cardinality, 3) > 2
    match = match_endpoints(source.name, target.name).match
    name_score = sum_scores(_weigh_names(profile, source, target))
    loop_count, expected_count = count_collisions(source, target)
    if name_score < 4 and (
        are_two_modes(source, target) or is_tiny_with_loops(profile, source, target)
    ):
        is_network = all(column.name.match(lexicon.ENTITY) for column in (source, target))
        score = UNDECIDED_KIND * (len(others) + 2 <= MAX_PLAIN_COLUMNS) + 0.6 * is_network
        return Evidence(score, f"{titles} hold two types of node")
    if (
        name_score
        and "real" not in (source.type, target.type)
        and (name_score > 6 or overlaps or len(others) < 3)
    ):
        # Two sets of serial numbers overlap too, and then coincide in some rows.
        is_one_mode = overlaps and (name_score >= 4 or source.type == "text" or not loop_count)
        score = 3 + 3 * max(match, name_score > 6) + 2 * is_one_mode
        return Evidence(score, f"{titles} are named as endpoints")
    is_varied = min(source.cardinality, target.cardinality) > min(10, len(profile.rows) / 10)
    avoids_loops = loop_count == 0 and expected_count >= 2 + len(others) / 4
    # The items of a basket avoid each other too, but then every column shares their values.
    if avoids_loops and not profile.has_names:
        avoids_loops = not any(measure_overlap(target, other) > 0.2 for other in others[:8])
    if overlaps and is_varied and (source.type == "text" or avoids_loops):
        return Evidence(5, f"{titles} share their values")
    if (
        is_varied
        and have_similar_ranges(source, target, 1.5)
        and not any(have_similar_ranges(target, other, 1.5) for other in others[:8])
        and len(others) <= 6
    ):
        return Evidence(3.8, f"{titles}, and no other column, span the same integers")
    is_plain = len(others) + 2 <= MAX_PLAIN_COLUMNS and (
        is_varied or overlaps or not others or len(profile.rows) < 30
    )
    are_ids = "real" not in (source.type, target.type)
    return Evidence(UNDECIDED_KIND * (is_plain and are_ids), "the table has few columns")


def _check_single_targets(
    profile: TableProfile, source: ColumnProfile, target: ColumnProfile
) -> None:
    if len(profile.columns) > 2 or not any("," in cell for cell in target.cells):
        return
    lists = [
        cell
        for cell in target.cells
        if "," in cell and any(part.strip() in source.counts for part in cell.split(","))
    ]
    if len(lists) >= max(2, len(target.cells) // 5) and not any("," in c for c in source.counts):
        raise InputError(
            f"{profile.table.origin}: {target.title} seems to hold lists, as in "
            f"{format_value(lists[0])}. Give each edge a row or, if these are ids, "
            f"pass {format_option('target')}"
        )


def rank_weight_name(name: ColumnName) -> int | None:
    """Return how likely a name is to be that of edge weights, 0 being likeliest, or None."""
    subject = [
        word
        for word in name.subject
        if word not in ("edge", "link", "total", "tx", "transaction", "transfer")
    ]
    if len(subject) == 1 and subject[0] in lexicon.WEIGHT:
        return lexicon.WEIGHT.index(subject[0])
    if name.words == ("n",) and not name.digits:  # as R names a count
        return lexicon.WEIGHT.index("count")
    is_qualified = "weight" in subject or name.match(("score", "strength", "similarity"))
    is_of_endpoint = name.mentions(lexicon.SOURCE + lexicon.TARGET) or name.digits
    return len(lexicon.WEIGHT) if is_qualified and not is_of_endpoint else None


def assign_named_measures(reading: Schema, numeric: list[ColumnProfile]) -> Schema:
    """Give the roles ``weight``, unless it is assigned, and ``cost`` to numeric columns by name."""
    ranks = {column: rank_weight_name(column.name) for column in numeric}
    weights = sorted((rank, c.index) for c, rank in ranks.items() if rank is not None)
    is_tie = len(weights) > 1 and weights[0][0] == len(lexicon.WEIGHT)
    if weights:  # "total_amount" is no likelier than "fare_amount" and "tip_amount"
        subject = next(c.name.subject for c in numeric if c.index == weights[0][1])
        is_tie |= len(subject) > 1 and sum(c.name.subject[-1:] == subject[-1:] for c in numeric) > 2
    if "weight" not in reading.indices and weights and not is_tie:
        reading = reading.assign("weight", [weights[0][1]])
    costs = sorted(
        (-column.name.match(lexicon.COST), column.index)
        for column in numeric
        if _is_cost(column) and not column.name.mentions(lexicon.SOURCE + lexicon.TARGET)
    )
    return reading.assign("cost", [index for _, index in costs[:1]])


def _is_cost(column: ColumnProfile) -> bool:
    """Tell a length or a duration from the time at which an edge occurred."""
    name = column.name
    if not name.match(lexicon.COST) and not (name.subject and name.subject[0] in lexicon.COST[:4]):
        return False
    is_ascending = column.is_sorted and column.cardinality > 1 and column.filled_count >= 10
    is_clock = column.is_timestamp or is_ascending
    return not (name.subject[-1] in ("time", "seconds") and is_clock)


def _assign_measures(
    reading: Schema, profile: TableProfile, pins: Pins, others: list[ColumnProfile]
) -> Schema:
    table, requested = profile.table, pins.get("weight")
    if (pinned := find_pinned(profile, pins, "weight")) or requested is False:
        reading = reading.assign("weight", [column.index for column in pinned])
    elif not table.has_header:
        has_leading_keys = len(profile.rows) > 2  # a sorted leading column is a counter or a time
        start = reading.indices["source"][0] * has_leading_keys
        column = next((c for c in others if c.index >= start or not c.is_sorted), None)
        if column is not None and column.has_numbers and not column.is_timestamp:
            reading = reading.assign("weight", [column.index])
    numeric = [
        column
        for column in others
        if column.name.words
        and (
            (column.numeric_fraction > 0 and column.filled_fraction > 0.5)
            or rank_weight_name(column.name) == 0
        )
    ]
    reading = assign_named_measures(reading, numeric)
    if requested is True and reading.get_index("weight") is None:
        raise InputError(f"{table.origin}: no column looks like weights. Name it with weight=")
    directions = [
        column.index
        for column in others
        if column.name.words == ("type",)
        and {"directed", "undirected"} >= set(map(str.lower, column.counts)) != set()
    ]
    return reading.assign("direction", directions[:1])


def _list_unknown_measures(
    profile: TableProfile, source: ColumnProfile, target: ColumnProfile, others: list[ColumnProfile]
) -> list[ColumnProfile]:
    """List the columns that could be weights, under a header in an unknown language."""
    others = [column for column in others if not profile.is_index(column)]
    if not (profile.has_names and all(c.name.is_unknown for c in (source, target, *others))):
        return []
    numeric = (c for c in others if c.type in ("integer", "real") and c.cardinality > 1)
    return [column for column in numeric if not (column.is_timestamp or column.is_row_counter)]


def _list_mode_readings(
    reading: Schema, profile: TableProfile, pins: Pins, source: ColumnProfile, target: ColumnProfile
) -> Iterator[Schema]:
    """Yield the reading as one-mode, as two-mode, or both if only the user can tell."""
    choices = [pins.get("bipartite")]
    names = source.name, target.name
    are_nouns = all(name.subject for name in names) and names[0].subject[-1] != names[1].subject[-1]
    if choices == [None] and are_nouns and not match_endpoints(*names).match:
        modes = [_find_mode(name) for name in names]
        shares_ids = not source.counts.keys().isdisjoint(target.counts)
        if None not in modes and modes[0] != modes[1] and (source.type != "text" or not shares_ids):
            choices = [True]
        elif None in modes and source.type == target.type == "integer":
            observed, expected = count_collisions(source, target)
            are_keys = all(name.is_key for name in names)
            ranges_differ = not have_similar_ranges(source, target, 1.3)
            if observed and ranges_differ and profile.has_names:
                choices = [True] if are_keys else [True, False]
            elif (profile.has_names and observed >= max(2, expected / 2)) or (
                are_keys and (observed or (expected < 3 and ranges_differ))
            ):  # loops are rare within one mode, and occur by chance between two
                choices = [True, False]
    for choice in choices:
        yield replace(reading, settings={} if choice is None else {"bipartite": choice})


def _find_mode(name: ColumnName) -> object:
    """Return a value that is equal for the names of one type of entity, or None if unknown."""
    head = name.subject[-1]
    if head in ("author", "actor"):
        return lexicon.USER
    if head in lexicon.ENTITY:
        return "gene" if head == "protein" else head
    return next((concept for concept in _MODES if head in concept), None)
