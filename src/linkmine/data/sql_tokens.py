"""Tokenizing SQL predicates, to rewrite names and literals before Polars parses them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

# A token's kind is one character, so that a regular expression can match a sequence of tokens.
_KIND_PATTERNS = {
    "t": r"(?:date|datetime|timestamp)\s*'[^']*'",  # typed literal
    "s": r"'(?:[^']|'')*'",  # string literal
    "c": r'"(?:[^"]|"")*"|`[^`]*`',  # column
    "u": r"\d{4}-\d\d-\d\d\b",  # unquoted date
    "n": r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?!\w)",  # number
    "w": r"\w[\w$#@]*",  # word
    "e": r"<=>|<>|!=|==?",  # equality operator
    "o": r"[<>]=?",  # ordering operator
    "p": r"::|->>?|\S",  # punctuation
}
_TOKEN = re.compile(
    r"(?:\s|--[^\n]*|/\*.*?\*/)*+(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KIND_PATTERNS.items())
    + ")",
    re.IGNORECASE | re.DOTALL,
)
_FIXED_KINDS = {
    "and": "&",
    "or": "|",
    "not": "!",
    "between": "b",
    "in": "i",
    "when": ";",
    "then": ";",
    **{symbol: symbol for symbol in "(),-"},
}
_NEVER_COLUMNS = re.compile(r"not|null|true|false|current_(date|time|timestamp)")
_AFTER_OPERAND = ("and", "or", "not", "is", "in", "between", "like", "ilike", "then", "else", "as")


@dataclass(frozen=True)
class Token:
    """A token, with the white space before it in ``prefix``."""

    kind: str
    text: str
    prefix: str = " "

    def unquote(self) -> str:
        """Return a column's name or a literal's content."""
        if self.kind not in "cst":
            return self.text
        quote = self.text[-1]
        return self.text[self.text.index(quote) + 1 : -1].replace(2 * quote, quote)


def make_column_token(name: str) -> Token:
    """Return the quoted identifier for ``name``."""
    return Token("c", '"' + name.replace('"', '""') + '"')


def tokenize_predicate(predicate: str) -> list[Token]:
    """Split ``predicate``. Bare operands become quoted columns, even keywords such as ``user``."""
    tokens = []
    position = 0
    while match := _TOKEN.match(predicate, position):
        kind, position = str(match.lastgroup), match.end()
        prefix = predicate[match.start() : match.start(kind)]
        tokens.append(Token(_FIXED_KINDS.get(match[kind].lower(), kind), match[kind], prefix))
    padded = [Token("(", "("), *tokens, Token(")", ")")]
    for index, token in enumerate(tokens):
        previous, following = padded[index], padded[index + 2]
        is_name = token.text.isidentifier() and not _NEVER_COLUMNS.fullmatch(token.text.lower())
        starts_operand = previous.kind in "(,-&|!;beo" or previous.text in ("+", "*", "/", "%")
        ends_operand = following.kind in "),-eop" or following.text.lower() in _AFTER_OPERAND
        if is_name and starts_operand and ends_operand:
            tokens[index] = padded[index + 1] = Token("c", f'"{token.text}"', token.prefix)
    return tokens


def join_tokens(tokens: list[Token]) -> str:
    """Return the SQL text of ``tokens``."""
    return "".join(token.prefix + token.text for token in tokens).strip()


def relax_predicate(predicate: str, is_dropped: Callable[[str], bool]) -> str | None:
    """Take the conditions that ``is_dropped`` marks as true. None means that every row passes.

    >>> relax_predicate("a = 1 AND (b BETWEEN 1 AND 2 AND c > 3)", lambda text: '"b"' in text)
    '("a" = 1) AND ("c" > 3)'
    """
    tokens = tokenize_predicate(predicate)
    if not is_dropped(join_tokens(tokens)):
        return predicate
    for kind, keyword in ("|", "OR"), ("&", "AND"):
        if len(operands := _split_operands(tokens, kind)) > 1:
            relaxed = [relax_predicate(join_tokens(operand), is_dropped) for operand in operands]
            kept = [text for text in relaxed if text is not None]
            if not kept or (kind == "|" and None in relaxed):
                return None
            return kept[0] if len(kept) == 1 else f" {keyword} ".join(f"({text})" for text in kept)
    if tokens[0].kind == "(" and all(_list_depths(tokens)[:-1]):
        return relax_predicate(join_tokens(tokens[1:-1]), is_dropped)
    return None


def _list_depths(tokens: list[Token]) -> list[int]:
    """Return the nesting depth after each token."""
    steps = {"(": 1, "case": 1, ")": -1, "end": -1}
    return list(accumulate(steps.get(token.text.lower(), 0) for token in tokens))


def _split_operands(tokens: list[Token], kind: str) -> list[list[Token]]:
    """Split at the top-level operators of ``kind``, except at the AND of a BETWEEN."""
    operands: list[list[Token]] = [[]]
    is_in_between = False
    for token, depth in zip(tokens, _list_depths(tokens), strict=True):
        if not depth and token.kind == kind and not is_in_between:
            operands.append([])
            continue
        operands[-1].append(token)
        if not depth and token.kind in "b&":
            is_in_between = token.kind == "b"
    return operands
