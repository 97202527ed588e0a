"""Text handling that the parsers of the non-table formats share."""

import re
from collections.abc import Iterable
from html.entities import html5

from linkmine.io.source import Source
from linkmine.runtime.errors import InputError

MAX_NESTING_DEPTH = 256
NESTING_PROBLEM = f"the nesting depth exceeds the limit of {MAX_NESTING_DEPTH}"

_CHARACTER_REFERENCE = re.compile(r"&(?:#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})|(\w+));")


def read_text(source: Source) -> str:
    """Return the whole decoded content."""
    with source.open_text() as stream:
        return source.check_text(stream.read())


def make_line_error(origin: str, line: int, problem: str) -> InputError:
    """Build the error for one line of a file."""
    return InputError(f"{origin}, line {line}: {problem}")


def decode_character_references(text: str) -> str:
    """Resolve ``&#233;`` and ``&eacute;``. `html.unescape` would drop control characters."""
    return _CHARACTER_REFERENCE.sub(_decode_reference, text) if "&" in text else text


def _decode_reference(reference: re.Match[str]) -> str:
    decimal, hexadecimal, name = reference.groups()
    if name:
        return html5.get(f"{name};", reference[0])
    code_point = int(decimal) if decimal else int(hexadecimal, 16)
    is_scalar_value = code_point <= 0x10FFFF and not 0xD800 <= code_point <= 0xDFFF
    return chr(code_point) if is_scalar_value else reference[0]


def encode_character_references(text: str, pattern: str) -> str:
    """Replace each character that ``pattern`` matches with a numeric reference."""
    return re.sub(pattern, lambda match: f"&#{ord(match[0])};", text)


def deduplicate_names(
    names: Iterable[str], reserved: Iterable[str] = (), separator: str = " "
) -> list[str]:
    """Append a number to each name that is reserved or already used.

    >>> deduplicate_names(["id", "id 2", "x", "x"], reserved=["id"])
    ['id 3', 'id 2', 'x', 'x 2']
    """
    names, used = list(names), set(reserved)
    original, last_numbers, unique = set(names), dict[str, int](), []
    for name in names:
        candidate = name
        while candidate in used or (candidate != name and candidate in original):
            last_numbers[name] = last_numbers.get(name, 1) + 1
            candidate = f"{name}{separator}{last_numbers[name]}"
        used.add(candidate)
        unique.append(candidate)
    return unique
