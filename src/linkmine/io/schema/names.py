"""What a column's name suggests about its role."""

import re
from functools import lru_cache
from typing import NamedTuple

from linkmine.io.schema import lexicon
from linkmine.io.table.table import Table

FULL_MATCH, PARTIAL_MATCH = 1.0, 0.6
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+")
_LABELS = frozenset(lexicon.KEY + lexicon.TITLE + lexicon.FILLER)
_KNOWN = frozenset(
    word for words in vars(lexicon).values() if isinstance(words, tuple) for word in words
) - {*lexicon.REVERSAL}
# A name that holds one of these is about that, whichever entity it mentions: "order date".
_MEASURES = frozenset(
    lexicon.TIME + lexicon.PRICE + lexicon.QUANTITY + lexicon.RATING + lexicon.STATUS
) | frozenset(lexicon.ATTRIBUTE)
_ORDINALS = {"1": "2", "a": "b", "u": "v", "left": "right", "first": "second"}
_PLACEHOLDERS = ("v", "x", "var", "col", "column", "field", "spalte")  # as in V1 and V2
# A triple runs from head to tail and an arc from tail to head, and each is written in that order.
_DIRECTED_PAIRS = {"head": "tail", "tail": "head", "subject": "object", "winner": "loser"}


class ColumnName(NamedTuple):
    """A column name as lower-case words."""

    words: tuple[str, ...]
    subject: tuple[str, ...]
    """The words other than labels such as ``id`` and ``name``. The last is the head noun."""
    digits: tuple[str, ...]

    def match(self, concept: tuple[str, ...]) -> float:
        """Return how far the head noun names ``concept``: `FULL_MATCH`, `PARTIAL_MATCH` or 0."""
        if not self.subject or self.subject[-1] not in concept:
            return 0.0
        return FULL_MATCH if len(self.subject) == 1 else PARTIAL_MATCH

    def match_entity(self, concept: tuple[str, ...]) -> float:
        """Return `match`, or 0 if the name is of a measure or an attribute of the entity."""
        if self.is_measure:
            return 0.0
        is_qualified_key = self.is_key and len(self.subject) == 2 and self.subject[1] not in _KNOWN
        return self.match(concept) or PARTIAL_MATCH * (
            is_qualified_key and self.subject[0] in concept
        )

    def mentions(self, concept: tuple[str, ...]) -> bool:
        return any(word in concept for word in self.words)

    @property
    def is_measure(self) -> bool:
        words = self.subject[self.subject[:1] == ("sales",) and len(self.subject) > 1 :]
        return not _MEASURES.isdisjoint(words)

    @property
    def is_unknown(self) -> bool:
        return bool(self.words) and _KNOWN.isdisjoint(self.words)

    @property
    def is_key(self) -> bool:
        return self.mentions(lexicon.KEY)

    @property
    def is_row_label(self) -> bool:
        """Whether the name is empty, or like ``id``, ``row id`` or ``Unnamed: 0``."""
        return all(word in (*lexicon.ROW, "id") for word in self.words)


@lru_cache(1 << 12)
def parse_name(name: str) -> ColumnName:
    """Split a name at case changes and punctuation, and inside compounds of known words.

    >>> parse_name("FromNodeId").words, parse_name("Kundennummer").words
    (('from', 'node', 'id'), ('kunde', 'nummer'))
    """
    text = name.lower() if name.isupper() else name
    parts = (_split_compound(lexicon.fold_text(word)) for word in _WORD.findall(text))
    words = tuple(word for part in parts for word in part)
    subject = tuple(word for word in words if word not in _LABELS)
    return ColumnName(words, subject, tuple(re.findall(r"\d+", name)))


def _split_compound(word: str) -> tuple[str, ...]:
    if word in _KNOWN or len(word) > 30:
        return (word,)
    shortest = 3 if word.isascii() else 1
    for cut in range(len(word) - 1, 1, -1):
        first, rest = word[:cut], word[cut:]
        if first in ("src", "dst") or (rest in ("id", "date") and len(first) > len(rest)):
            return *_split_compound(first), rest
        for stem in first, first.removesuffix("n"), first.removesuffix("s"):  # German linking
            is_long = min(len(stem), len(rest) + (rest in lexicon.KEY)) >= shortest
            if stem in _KNOWN and rest in _KNOWN and is_long:
                return stem, rest
    return (word,)


class EndpointNames(NamedTuple):
    """What two names say about being the endpoints of an edge."""

    match: float
    """1 for a pair such as ``src_ip`` and ``dst_ip``; less if only one names an endpoint."""
    is_reversed: bool
    is_symmetric: bool = False


def match_endpoints(first: ColumnName, second: ColumnName) -> EndpointNames:
    """Compare two names, given in column order."""
    if first.words and first[:2] == second[:2] and (first.digits, second.digits) == ((), ("2",)):
        return EndpointNames(FULL_MATCH, False)  # one name twice, which the reader has numbered
    tokens = [[*name.subject, *name.digits] for name in (first, second)]
    for is_reversed, (source, target) in enumerate((tokens, tokens[::-1])):
        differences = [t for t in source if t not in target], [t for t in target if t not in source]
        if len(differences[0]) == len(differences[1]) == 1:
            (source_token,), (target_token,) = differences
            stem = [token for token in source if token in target]
            if source_token in lexicon.SOURCE and target_token in lexicon.TARGET:
                is_vague = source_token == "start" and not stem  # as often a time
                return EndpointNames(PARTIAL_MATCH if is_vague else FULL_MATCH, bool(is_reversed))
            if (_ORDINALS | _DIRECTED_PAIRS).get(source_token) == target_token:
                is_entity = bool(first.words) and not set(stem) <= set(_PLACEHOLDERS)
                is_symmetric = is_entity and source_token in _ORDINALS
                return EndpointNames(FULL_MATCH, bool(is_reversed), is_symmetric)
    first_side, second_side = _find_side(first), _find_side(second)
    is_named = first_side != second_side
    if first_side * second_side < 0 and first.subject[-1] == second.subject[-1]:
        return EndpointNames(FULL_MATCH, first_side > second_side)
    return EndpointNames(PARTIAL_MATCH * is_named, first_side > second_side)


def _find_side(name: ColumnName) -> int:
    """Return -1 for a name of a source, 1 for that of a target, and else 0."""
    if name.is_measure or name.match(lexicon.AMOUNT):
        return 0
    if name.words[-1:] == ("by",):  # "cited by" holds the citing node
        return -1
    return name.mentions(lexicon.TARGET + lexicon.PARENT) or -name.mentions(lexicon.SOURCE)


def is_familiar(name: str) -> bool:
    """Return whether a cell consists only of words that usually name columns."""
    words = parse_name(name).words
    return bool(words) and _KNOWN.issuperset(
        words[:-1] if words[1:] and words[-1] in "ab" else words
    )


def mentions(name: str, concept: tuple[str, ...]) -> bool:
    """Return whether a column name holds a word of ``concept``."""
    return parse_name(name).mentions(concept)


def is_id_name(name: str) -> bool:
    """Return whether a column is called something like ``id``, ``TID`` or ``customer number``."""
    words = parse_name(name).words
    concepts = lexicon.KEY + lexicon.ORDER + lexicon.SESSION + lexicon.USER
    return bool(words) and (words[-1] in concepts or words[0] == "unnamed")


def is_time_name(name: str) -> bool:
    """Return whether a column is called ``time``, ``day`` or some date, whatever it holds."""
    subject = parse_name(name).subject
    is_bare = all(word in (*lexicon.TIME, "t", "day", "step") for word in subject)
    return bool(subject) and (is_bare or subject[-1] in (*lexicon.DATE, "timestamp", "datetime"))


def find_named(table: Table, concept: tuple[str, ...], among: list[int] | None = None) -> list[int]:
    """List the columns whose head noun is in ``concept``, the plainest name first."""
    columns = range(len(table.columns)) if among is None else among
    names = {column: parse_name(table.columns[column]) for column in columns}
    ranks = {
        column: (len(name.subject), concept.index(name.subject[-1]), name.mentions(lexicon.TITLE))
        for column, name in names.items()
        if name.match(concept)
    }
    return sorted(ranks, key=ranks.__getitem__)
