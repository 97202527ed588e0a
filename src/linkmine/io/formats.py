"""Detecting a file's format from its first bytes and its extension."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

from linkmine.io.lmk.container import is_saved
from linkmine.io.source import Source
from linkmine.io.table.reader import resolve_table_format
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

FORMAT_KINDS: dict[str, str] = {
    **dict.fromkeys(("graphml", "gexf", "gml", "node-link", "pajek", "mtx"), "graph"),
    **dict.fromkeys(("sif", "gdf", "adjlist"), "graph"),
    **dict.fromkeys(("arff", "orange-tab", "orange-basket"), "baskets"),
    **dict.fromkeys(("numpy", "word2vec", "libsvm"), "vectors"),
}
"""The kind of data in each format that is not a table."""

_SUFFIXES = {
    **{f".{name}": name for name in ("gml", "graphml", "gexf", "mtx", "sif", "gdf", "arff")},
    **dict.fromkeys((".adj", ".adjlist"), "adjlist"),
    **dict.fromkeys((".net", ".paj"), "pajek"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    **dict.fromkeys((".libsvm", ".svmlight"), "libsvm"),
    ".basket": "orange-basket",
}
SIGNATURES = {
    "numpy": re.compile(rb"(?s)\x93NUMPY|PK\x03\x04.{0,152}\.npy"),
    "mtx": re.compile(rb"(?i)\s*%%?\s?MatrixMarket"),
    "pajek": re.compile(rb"(?i)(?:\s|%[^\r\n]*)*+\*(?:vertices|network)\b"),
    "arff": re.compile(rb"(?i)(?:\s|%[^\r\n]*)*+@relation\s"),
    "gdf": re.compile(rb"(?i)\s*nodedef>"),
    "gml": re.compile(
        rb'(?:\s|#[^\r\n]*|(?!graph\b)[A-Za-z]\w*\s+(?:"[^"]*"|[\d.]+)){0,200}+graph\s*\['
    ),
}
_DIMACS = re.compile(rb"(c\b.*\n)*p \w+ \d+ \d+\s")
_XML_ROOT = re.compile(rb"(?s)(?:[^<]+|<!--.*?-->|<[?!](?!--))*+<(?:[\w.-]+:)?(graphml|gexf)[\s/>]")
_JSON_LINES = re.compile(rb"\}[ \t\r]*\n\s*\{")
_JSON_STRING = re.compile(rb'"(?:\\.|[^"\\])*+"?')
_NODE_LINK_KEY = re.compile(rb'"nodes"\s*:\s*[\[{]|"(?:links|edges)"\s*:\s*\[\s*[\[\]{]')
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COUNT_LINE = re.compile(rb"\d{1,18}[ \t]+(\d{1,18})[ \t]*[\r\n]+")
_LIBSVM_ROW = re.compile(
    rb"[ \t]*(?>%b)(?:,\d+)*+(?:[ \t]+qid:\d+)?((?:[ \t]+\d+:(?>%b))*+)[ \t]*(?:#.*)?"
    % (_NUMBER, _NUMBER)
)
_LIBSVM_HINT = re.compile(rb":[-+.\d]\S*[ \t]+\d+:")
_ORANGE_TYPE = re.compile(rb"[cdst]|continuous|discrete|string|time|basket")
_ORANGE_FLAGS = re.compile(rb"(?:\s|(?:class|meta|ignore|weight|[cmiw])\b|\S+=\S*)*+")
ORANGE_NAME_PREFIX = r"(?=[cmiCDST])([cmi]?)([CDST]?)#"
"""The role and the type that precede a column name in Orange's one-row header."""

_LONG_PREFIX_BYTES = 1 << 18
_MIN_PARTIAL_VECTOR_LENGTH = 8


def detect_format(source: Source) -> str:
    """Return ``saved``, a key of `FORMAT_KINDS`, or the name of a table format.

    A signature in the content takes precedence over the extension.
    """
    if is_saved(source):
        return "saved"
    head = _decode_prefix(source.head)
    if format := _detect_signature(source, head):
        return format
    if source.suffix in (".lgl", ".dot", ".gv") or _DIMACS.match(head):
        raise InputError(
            f"{source.name} seems to be LGL, DOT or DIMACS, which are not read. "
            f"If it has one edge a row, pass {format_option('format', 'edgelist')}"
        )
    if format := _SUFFIXES.get(source.suffix):
        return format
    if source.suffix == ".tab" and _is_orange_table(_read_long_prefix(source)):
        return "orange-tab"
    if _is_word2vec(head):
        return "word2vec"
    return "libsvm" if _is_libsvm(head) else resolve_table_format(source)


def _decode_prefix(prefix: bytes) -> bytes:
    """Drop a byte-order mark, and convert UTF-16 so that the ASCII signatures match."""
    if prefix.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return prefix.decode("utf-16", "replace").encode()
    return prefix.removeprefix(BOM_UTF8)


def _read_long_prefix(source: Source) -> bytes:
    with source.open_binary() as stream:
        return _decode_prefix(stream.read(_LONG_PREFIX_BYTES))


def _detect_signature(source: Source, head: bytes) -> str | None:
    # A licence comment or graph metadata can be longer than ``head``.
    match head.lstrip()[:1]:
        case b"<":
            root = _XML_ROOT.match(head) or _XML_ROOT.match(_read_long_prefix(source))
            return None if root is None else root[1].decode()
        case b"{" if source.suffix not in (".jsonl", ".ndjson") and not _JSON_LINES.search(head):
            return "node-link" if _is_node_link(_read_long_prefix(source)) else None
        case b"%" if all(line.lstrip()[:1] in b"%" for line in head.splitlines()):
            head = _read_long_prefix(source)
    return next((name for name, pattern in SIGNATURES.items() if pattern.match(head)), None)


def _is_node_link(prefix: bytes) -> bool:
    """Require the key outside any array: inside one, it is a field of a table's record."""
    key = _NODE_LINK_KEY.search(prefix)
    if key is None or _JSON_LINES.search(prefix):
        return False
    structure = _JSON_STRING.sub(b"", prefix[: key.start()])
    return structure.count(b"[") == structure.count(b"]")


def _is_word2vec(head: bytes) -> bool:
    """Require a fraction in the second column, where an edge list has its integer targets."""
    if not (count_line := _COUNT_LINE.match(head)):
        return False
    dimension = int(count_line[1])
    body = head[count_line.end() :]
    if b"." not in body and b"e-" not in body:
        return False
    *rows, partial = (line.split()[1:] for line in re.split(rb"[\r\n]+", body))
    if any(len(row) != dimension for row in rows) or len(partial) > dimension:
        return False
    if not rows and len(partial) >= min(dimension, _MIN_PARTIAL_VECTOR_LENGTH) > 1:
        rows = [partial[:-1]]
    try:
        vectors = [list(map(float, row)) for row in rows]
    except ValueError:
        return False
    is_wide = dimension >= _MIN_PARTIAL_VECTOR_LENGTH
    return any(value % 1 for vector in vectors for value in (vector if is_wide else vector[:1]))


def _is_libsvm(head: bytes) -> bool:
    if b":" not in head or not _LIBSVM_HINT.search(head):
        return False
    complete_tokens = head.rsplit(None, 1)[0]
    lines = [line for line in complete_tokens.splitlines() if line.lstrip()[:1] not in b"#"]
    return bool(lines) and all(map(_LIBSVM_ROW.fullmatch, lines))


def _is_orange_table(prefix: bytes) -> bool:
    """Recognise Orange's header, because ``.tab`` is also used for any tab-separated file."""
    rows = [line.split(b"\t") for line in prefix.splitlines()[:3]]
    if rows and any(re.match(ORANGE_NAME_PREFIX.encode(), name) for name in rows[0]):
        return True
    if len(rows) < 3:
        return False
    _, types, flags = rows
    # A cell with spaces lists the values of a discrete column.
    types = [cell.strip() for cell in types if cell.strip() and b" " not in cell.strip()]
    is_explicit = any(len(flag) > 1 and b"=" not in flag for flag in flags)
    return (
        all(map(_ORANGE_TYPE.fullmatch, types))
        and all(map(_ORANGE_FLAGS.fullmatch, flags))
        and (is_explicit or (bool(types) and b"" in flags))
    )
