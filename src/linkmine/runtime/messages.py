"""Formatting helpers for notes and error messages."""

import re
from collections.abc import Iterable
from itertools import islice

MASK = "***"
URL_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}"  # one letter is a Windows drive
# pathlib collapses "//" to "/". A password that was not percent-encoded may contain spaces.
_URL_PASSWORD = re.compile(rf"({URL_SCHEME}:/{{1,2}})[^\s/:@]*:(?:\S*|[^/@\n]*)@")
_KEYWORD_PASSWORD = re.compile(r"(?i)(password\s*=\s*)(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)+)")
_MAX_MASKED_LENGTH = 4096


def mask_passwords(text: str) -> str:
    """Hide the passwords of URLs and of libpq connection strings.

    >>> mask_passwords("s3://ann:secret@bucket, host=db password='a b' user=ann")
    's3://***@bucket, host=db password=*** user=ann'
    """
    return _KEYWORD_PASSWORD.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}@", text))


def pluralize(number: int, noun: str, plural: str | None = None) -> str:
    """Join a number and its noun.

    >>> pluralize(1, "edge"), pluralize(1200, "edge")
    ('1 edge', '1,200 edges')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_value(value: object, limit: int = 60) -> str:
    """Format a value for a message: truncated, escaped, and without passwords."""
    # Masked before it is truncated, which could remove the "@" that ends a password.
    if type(value) is str:
        text = repr(mask_passwords(value[:_MAX_MASKED_LENGTH]))
    else:
        text = mask_passwords(repr(value)[:_MAX_MASKED_LENGTH])
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def format_values(values: Iterable[object], limit: int = 8) -> str:
    """Format the first ``limit`` values as a comma-separated list.

    >>> format_values("abc", limit=2)
    "'a', 'b', ..."
    """
    formatted = [format_value(value) for value in islice(values, limit + 1)]
    return ", ".join(formatted if len(formatted) <= limit else [*formatted[:limit], "..."])


def format_option(name: str, value: str | int | None = None) -> str:
    """Format an option both as a Python keyword argument and as a command-line flag.

    >>> format_option("skip_rows"), format_option("header", False)
    ('skip_rows= (--skip-rows)', 'header=False (--no-header)')
    """
    flag = name.replace("_", "-")
    if value is None:
        return f"{name}= ({'-' if len(flag) == 1 else '--'}{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag} {value})"


def escape_control_characters(text: str) -> str:
    r"""Escape control characters, which a terminal would interpret.

    >>> print(escape_control_characters("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
