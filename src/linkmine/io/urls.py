"""Recognise URLs, and keep their credentials out of names and messages."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from linkmine.runtime.errors import InputError, LinkmineError, summarize_error
from linkmine.runtime.messages import MASK, URL_SCHEME, mask_passwords

_URL_START = re.compile(rf"(?:\w+::)*({URL_SCHEME})://")
# pathlib collapses "//" to "/". A password that was not percent-encoded may contain spaces.
_URL_IN_TEXT = re.compile(rf"{URL_SCHEME}:/{{1,2}}(?:[^\s/:@]*:[^/@\n]*@)?\S*")
_UNQUOTED_URL = re.compile(rf"(?<![\w'+.-]){_URL_IN_TEXT.pattern}")
_CHAIN_SEPARATOR = re.compile(rf"::(?={URL_SCHEME}:/)")


def get_scheme(location: object) -> str | None:
    """Return the lower-case scheme of a URL, or None for anything else."""
    match = _URL_START.match(location) if isinstance(location, str) else None
    return match[1].lower() if match else None


def resolve_local_url(location: str) -> str:
    """Return the path in a ``file://`` or ``sqlite:///`` URL, and any other location unchanged."""
    scheme, path = get_scheme(location), location.partition("://")[2]
    if scheme == "sqlite":  # SQLAlchemy's convention: an absolute path makes four slashes
        return _split_url(location)[0].partition("://")[2].removeprefix("/")
    if scheme != "file":
        return location
    if path.startswith(("/", "localhost/")):
        from urllib.request import url2pathname

        return url2pathname(location, require_scheme=True)
    return _split_url(location)[0].partition("://")[2]


def redact_url(text: str) -> str:
    """Remove the credentials and the query string from every URL in ``text``.

    >>> redact_url("cannot read https://ann:secret@example.org/a.csv?signature=1")
    'cannot read https://***@example.org/a.csv'
    """
    return _URL_IN_TEXT.sub(lambda match: redact_location(match[0]), text)


def redact_message(message: str) -> str:
    """Redact a note or an error. A quoted URL may be an id, so it keeps its query string.

    >>> redact_message("https://example.org/a.csv?key=1 has no node 'https://example.org/?page=2'")
    "https://example.org/a.csv has no node 'https://example.org/?page=2'"
    """
    return mask_passwords(_UNQUOTED_URL.sub(lambda match: redact_location(match[0]), message))


def is_connection_string(location: str) -> bool:
    """Recognise libpq's ``host=db password=secret``."""
    return re.match(r"\s*\w+\s*=.*\s\w+\s*=", location, re.DOTALL) is not None


def redact_location(location: str) -> str:
    """Redact one path, URL or connection string, which may contain whitespace."""
    if is_connection_string(location):
        return mask_passwords(location)
    return "::".join(_split_url(url)[0] for url in _CHAIN_SEPARATOR.split(location))


def _split_url(url: str) -> tuple[str, str, str]:
    """Return the redacted URL, its user information and its query string.

    `urllib.parse` would expose a password that contains an unencoded ``/``, ``?`` or ``#``.
    """
    match = re.match(rf"((?:\w+::)*{URL_SCHEME}:/{{1,2}})(.*)", url, re.DOTALL)
    if match is None:
        return url, "", ""
    prefix, rest = match.groups()
    user_info = ""
    if "@" in rest and re.match(r"[^/?#]*[:@]", rest):
        user_info, _, rest = rest.rpartition("@")
        if "?" in user_info:  # the "@" ends a password or is in the query string: hide both
            return prefix + MASK, user_info, rest
        prefix += f"{MASK}@"
    address, *query = re.split(r"[?#]", rest, maxsplit=1)
    return prefix + address, user_info, "".join(query)


def get_display_name(location: object) -> str:
    """Return the base name of a path, URL, source or file, without credentials or query string.

    >>> get_display_name("s3://bucket/2026/edges.csv.gz?versionId=7")
    'edges.csv.gz'
    """
    name = location if isinstance(location, str | os.PathLike) else getattr(location, "name", None)
    if not isinstance(name, str | os.PathLike):
        return "data"
    name = redact_location(os.fspath(name))
    if get_scheme(name):
        url = name[name.index("://") + 3 :].partition("::")[0]
        name = unquote(url).removeprefix(f"{MASK}@")
    return Path(name).name or Path(name).resolve().name


def call_with_redaction[T](url: str, function: Callable[[], T]) -> T:
    """Call a client library, and turn its failure into an `InputError` without credentials."""
    try:
        return function()
    except LinkmineError, MemoryError:
        raise
    except Exception as error:  # the clients behind fsspec have no common base class
        reason = _describe_failure(error, url)
    # Raised outside the handler: "from None" would keep the original error as __context__.
    raise InputError(f"cannot read {redact_location(url)}: {reason}")


def _describe_failure(error: Exception, url: str) -> str:
    if isinstance(error, FileNotFoundError):
        return "not found"
    if isinstance(status := getattr(error, "status", None), int) and status >= 400:
        return f"HTTP status {status}"
    # A client that misparses a URL quotes fragments of the password as a host, port or bucket.
    secrets: set[str] = set()
    for part in _CHAIN_SEPARATOR.split(url):
        _, user_info, query = _split_url(part)
        password = user_info.split(":", 1)[-1]
        secrets.update(re.findall(r"[^\W_]+", f"{password} {unquote(password)}"))
        values = re.sub(r"(?:^|&)\w+=", " ", query)
        secrets.update(re.findall(r"\S{3,}", values), re.findall(r"[^\W_]{4,}", unquote(values)))
    message = redact_url(str(error))
    for secret in sorted(secrets, key=len, reverse=True):
        message = re.sub(rf"(?i)(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, message)
    return summarize_error(error, message)
