"""What the values of event-type and status columns mean."""

from linkmine.io.schema import lexicon
from linkmine.io.schema.names import parse_name
from linkmine.io.schema.profile import ColumnProfile, is_mostly_zero

STRONGEST_WEIGHT = max(lexicon.EVENT_WEIGHTS.values())
_MAX_TYPES = 40
_NEGATIONS = ("not", "no", "un", "dis")


def _list_stems(value: str) -> list[str]:
    """Return each word of ``value`` with and without an inflection."""
    words = parse_name(value.replace("addto", "add to ")).words
    endings = ("", "s", "d", "ed", "led", "ped", "ing")
    return [word.removesuffix(ending) for word in words for ending in endings]


def _has_reversal(value: str) -> bool:
    # "Returning" and "refundable" describe a customer or a fare.
    words = (word for word in parse_name(value).words if not word.endswith(("ing", "able")))
    return any(word.startswith(lexicon.REVERSAL) for word in words)


def is_reversal(value: str) -> bool:
    """Return whether a status such as ``Cancelled`` undoes its whole row."""
    words = parse_name(value).words
    is_qualified = any(
        w.startswith(("partial", "parcial", "teil")) or w in _NEGATIONS for w in words
    )
    return not is_qualified and _has_reversal(value)


def find_default_weight(value: str) -> float | None:
    """Return the default weight of an event type, or None if it is unknown.

    >>> [find_default_weight(name) for name in ("viewed", "remove_from_cart", "dislike", "xyz")]
    [1.0, -3.0, -5.0, None]
    """
    stems = _list_stems(value)
    weights = [lexicon.EVENT_WEIGHTS[stem] for stem in stems if stem in lexicon.EVENT_WEIGHTS]
    negated = [
        lexicon.EVENT_WEIGHTS[stem[len(prefix) :]]
        for stem in stems
        for prefix in _NEGATIONS
        if stem.startswith(prefix) and stem[len(prefix) :] in lexicon.EVENT_WEIGHTS
    ]
    if negated or _has_reversal(value) or (weights and any(stem in _NEGATIONS for stem in stems)):
        return -max(map(abs, weights + negated), default=STRONGEST_WEIGHT)
    return min(weights, default=None)  # "view cart" is a view


def find_event_column(
    columns: list[ColumnProfile], *, require_known: bool = False
) -> ColumnProfile | None:
    """Find the column of event types, by its values or, unless ``require_known``, its name."""
    candidates = []
    for column in columns[:64]:
        if column.type != "text" or column.cardinality > _MAX_TYPES or _is_status(column):
            continue
        name = column.name
        is_named = name.mentions(lexicon.EVENT) and name.subject[-1] in (*lexicon.EVENT, "type")
        weights = {
            value: find_default_weight(value)
            for value in column.counts
            if not any(map(str.isdigit, value))
        }
        known = [value for value, weight in weights.items() if weight is not None]
        known_fraction = sum(column.counts[value] for value in known) / len(column.cells)
        if is_named or name.match(("type",)):
            is_known = known_fraction >= 0.5
        else:  # values alone have to show several types, some of them positive
            is_known = (
                known_fraction >= 0.95
                and len(known) > 1
                and any((weights[v] or 0) > 0 for v in known)
            )
        is_named |= len(columns) <= 3 and name.is_unknown and _has_negated_pair(column)
        if (is_known and not name.match_entity(lexicon.ITEM)) or (
            is_named and not require_known and not name.is_key and name.words != ("event",)
        ):
            candidates.append((is_known, is_named, -column.index, column))
    return max(candidates)[-1] if candidates else None


def _has_negated_pair(column: ColumnProfile) -> bool:
    """Return whether a column holds a phrase and its negation: ``me gusta`` and ``no me gusta``."""
    if column.cardinality != 2:
        return False
    first, second = (set(parse_name(value).words) for value in column.counts)
    return bool(first & second) and not (first ^ second).isdisjoint(lexicon.NEGATION)


def _is_status(column: ColumnProfile) -> bool:
    return column.name.mentions(lexicon.STATUS) or (
        column.name.subject[-1:] == ("state",) and any(map(is_reversal, column.probe))
    )


def is_reversal_flag(name: str) -> bool:
    """Return whether a column such as ``returned`` or ``Cancelled at`` marks reversed rows."""
    subject = [word for word in parse_name(name).subject if word not in ("was", "flag")]
    return len(subject) == 1 and is_reversal(subject[0])


def is_reversed_quantity(name: str) -> bool:
    """Return whether a column such as ``qty_canceled`` counts a row's reversed units."""
    return parse_name(name).mentions(lexicon.QUANTITY) and is_reversal(name)


def list_status_columns(columns: list[ColumnProfile]) -> list[int]:
    """List the columns that can mark a row as cancelled, refunded or returned."""
    return [
        column.index
        for column in columns
        if (column.type in ("text", "empty") and _is_status(column))
        or (
            is_reversed_quantity(" ".join(column.name.words))
            and is_mostly_zero(column)
            and any(c is not column and c.name.mentions(lexicon.QUANTITY) for c in columns)
        )
        or (
            is_reversal_flag(" ".join(column.name.words))
            and (column.type in ("date", "empty") or column.cardinality <= 2)
            and column.type != "real"
        )
    ]
