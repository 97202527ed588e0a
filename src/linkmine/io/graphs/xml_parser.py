"""Streaming XML through expat, and escaping text for the XML writers."""

import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TextIO
from xml.parsers import expat

import polars as pl

from linkmine.io.format_text import MAX_NESTING_DEPTH, NESTING_PROBLEM, make_line_error
from linkmine.io.graphs.builder import AttributeColumn
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values
from linkmine.runtime.progress import Progress

type XmlAttributes = dict[str, str]
type Handlers = dict[str, Callable[[XmlAttributes, Any], Context]]
"""By local name, the function that takes an element's attributes and its parent's state."""
type Context = tuple[Handlers, Any, Callable[[Any], None] | None]
"""An open element: the handlers of its children, its state, and what to call at its end."""

ANY_ELEMENT = "*"
SKIP_SUBTREE: Context = ({}, None, None)
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'

_CHUNK_CHARACTERS = 1 << 20
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
_INVALID_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
# A parser normalises literal whitespace in attribute values, so that is escaped too.
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"} | {
    character: f"&#{ord(character)};" for character in "\t\n\r"
}


class XmlParser:
    """Dispatches elements by local name, so any namespace is accepted, and none."""

    def __init__(self, source: Source, format_name: str) -> None:
        self._source, self._format_name = source, format_name
        self._text: list[str] = []
        self.expat = expat.ParserCreate()
        self.expat.buffer_text = True
        self.expat.EntityDeclHandler = self.expat.SkippedEntityHandler = self._reject_entity
        self.expat.AttlistDeclHandler = self._reject_attribute_default

    def make_error(self, problem: str) -> InputError:
        """Build the error for the current line."""
        return make_line_error(self._source.name, self.expat.CurrentLineNumber, problem)

    def parse_choice(self, name: str, value: str, choices: dict[str, bool]) -> bool:
        """Look up ``value`` in ``choices``, ignoring case and surrounding whitespace."""
        if (choice := choices.get(value.strip().lower())) is None:
            problem = f"{name} must be one of {format_values(choices)}, not {format_value(value)}"
            raise self.make_error(problem)
        return choice

    def start_default(self, attributes: XmlAttributes, columns: list[AttributeColumn]) -> Context:
        """Handle a ``<default>`` element, whose text becomes the default of ``columns``."""
        self.start_text()
        return {}, columns, self._end_default

    def _end_default(self, columns: list[AttributeColumn]) -> None:
        default = self.finish_text()
        for column in columns:
            column.default = default

    def start_text(self) -> None:
        """Start collecting character data."""
        self.expat.CharacterDataHandler = self._text.append

    def finish_text(self) -> str:
        """Stop collecting character data, and return it."""
        self.expat.CharacterDataHandler = None
        text = "".join(self._text)
        self._text.clear()
        return text

    def parse_document(self, root: str, children: Handlers) -> None:
        """Parse the file. A handler may index a required attribute without checking for it."""

        def reject_root(attributes: XmlAttributes, state: None) -> NoReturn:
            raise self.make_error(f"the root element of {self._format_name} must be <{root}>")

        document: Handlers = {root: lambda *_: (children, None, None), ANY_ELEMENT: reject_root}
        stack: list[Context] = [(document, None, None)]

        def start_element(name: str, attributes: XmlAttributes) -> None:
            if len(stack) > MAX_NESTING_DEPTH:
                raise self.make_error(NESTING_PROBLEM)
            handlers, state, _ = stack[-1]
            handler = (
                handlers.get(name)
                or handlers.get(name.rpartition(":")[2])
                or handlers.get(ANY_ELEMENT)
            )
            try:
                stack.append(handler(attributes, state) if handler else SKIP_SUBTREE)
            except KeyError as error:
                raise self.make_error(f"<{name}> lacks the attribute {error}") from None

        def end_element(name: str) -> None:
            _, state, on_end = stack.pop()
            if on_end is not None:
                on_end(state)

        self.expat.StartElementHandler, self.expat.EndElementHandler = start_element, end_element
        source = self._source
        with (
            self._open_text() as stream,
            source.translate_errors(self._format_name, expat.ExpatError),
            Progress(f"Reading {source.name}") as progress,
        ):
            while chunk := stream.read(_CHUNK_CHARACTERS):
                self.expat.Parse(chunk, False)
                progress.update(source.get_fraction_read())
            self.expat.Parse("", True)

    @contextmanager
    def _open_text(self) -> Iterator[TextIO]:
        """Decode in Python, because expat supports no multi-byte encoding other than UTF."""
        head = self._source.head
        declared = _DECLARED_ENCODING.match(head)
        encoding = declared[1].decode().lower() if declared else "utf-8"
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            encoding = "utf-16"
        elif encoding.startswith("utf"):  # .NET declares UTF-16 on output that is saved as UTF-8
            with self._source.open_text() as stream:
                yield stream
            return
        with self._source.open_binary() as binary:
            try:
                stream = io.TextIOWrapper(binary, encoding)
            except LookupError:
                raise self.make_error(f"unknown encoding {format_value(encoding)}") from None
            with stream:
                yield stream

    def _reject_entity(self, name: str, *_: object) -> NoReturn:
        raise self.make_error(
            f"XML entities are not expanded: replace {format_value(name)} with its text"
        )

    def _reject_attribute_default(
        self, element: str, name: str, kind: str, default: str | None, required: bool
    ) -> None:
        if default is not None:  # like an entity, it is copied to any number of elements
            raise self.make_error(f"the DTD's default for {format_value(name)} is not supported")


def escape_xml(text: pl.Series) -> pl.Series:
    """Escape strings for use as character data or as attribute values."""
    if (is_invalid := text.str.contains(_INVALID_CHARACTER)).any():
        value = text.filter(is_invalid)[0]
        raise InputError(f"XML cannot hold the control character in {format_value(value)}")
    return text.str.replace_many(_ESCAPES)


def escape_xml_string(text: str) -> str:
    """Escape one string."""
    return str(escape_xml(pl.Series([text])).item())
