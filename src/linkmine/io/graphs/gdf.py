"""GDF, from GUESS and Gephi: a ``nodedef>`` table and an ``edgedef>`` table."""

import re
from collections.abc import Iterator

from linkmine.data.edges import Edges
from linkmine.io.format_text import deduplicate_names, read_text
from linkmine.io.graphs.builder import AttributeColumn, GraphBuilder, Records
from linkmine.io.literals import normalise_type_name, parse_literals, unquote_string
from linkmine.io.source import Source

_HEADING = re.compile(r"(?i)\s*(node|edge)def>")
# A quote closes a field only before a separator, because exporters leave inner quotes unescaped.
_FIELD = re.compile(r"""\s*+(?:(["'])(.{0,65535}?)\1\s*+|([^,]*+))(?:,|$)""")
_DEFINITION = re.compile(
    r"(?i)(?P<name>.*?)(?: (?P<type>varchar|char|text|string|\w*int|integer|long|double|float|real"
    r"|decimal|bool|boolean|date|datetime|timestamp)(?: ?\(\d+\))?)?(?: default (?P<default>.*))?"
)


def read_gdf(source: Source, label: str | None) -> Edges:
    """Read nodes and edges. Only a ``directed`` column declares a direction."""
    builder = GraphBuilder(source.name, "GDF")
    records: Records | None = None
    columns: list[AttributeColumn] = []
    key_count = 0
    for line, text in enumerate(read_text(source).split("\n"), 1):
        if not text.strip() or (records is None and text.startswith("#")):
            continue
        if heading := _HEADING.match(text):
            is_node = heading[1].lower() == "node"
            records, key_count = (builder.nodes, 1) if is_node else (builder.edges, 2)
            definitions = _split_fields(text[heading.end() :])[key_count:]
            columns = list(_declare_columns(records, definitions))
            continue
        if records is None:
            raise builder.make_error(line, "expected nodedef>, which starts a GDF file")
        fields = _split_fields(text)
        keys, values = fields[:key_count], fields[key_count:]
        if len(keys) < key_count or not all(keys):
            raise builder.make_error(line, "an id is missing")
        if any(values[len(columns) :]):
            problem = f"expected {key_count + len(columns)} fields, and found {len(fields)}"
            raise builder.make_error(line, problem)
        if records is builder.nodes:
            index = builder.add_node(keys[0], line)
        else:
            index = builder.add_edge(keys[0], keys[1], False, line)
        for column, value in zip(columns, values, strict=False):
            if value:
                column.values[index] = value
    builder.is_undirected = _pop_directions(builder)
    return builder.build_edges(directed=None, label=label)


def _split_fields(text: str) -> list[str]:
    if '"' not in text and "'" not in text:
        return list(map(str.strip, text.split(",")))
    fields = []
    for field in _FIELD.finditer(text):
        quote, quoted, bare = field.groups()
        fields.append(
            quoted.replace(quote * 2, quote).replace(f"\\{quote}", quote) if quote else bare.strip()
        )
        if not field[0].endswith(","):
            break
    return fields


def _declare_columns(records: Records, definitions: list[str]) -> Iterator[AttributeColumn]:
    matches = [
        match for text in definitions if (match := _DEFINITION.fullmatch(" ".join(text.split())))
    ]
    names = deduplicate_names(unquote_string(match["name"]) for match in matches)
    for name, match in zip(names, matches, strict=True):
        type_name = normalise_type_name(match["type"]) if match["type"] else "inferred"
        column = records.declare_column(name, name, type_name)
        column.default = match["default"] and unquote_string(match["default"])
        yield column


def _pop_directions(builder: GraphBuilder) -> list[bool]:
    """Remove the ``directed`` column, and return whether each edge is undirected."""
    edges = builder.edges
    for key, column in edges.columns.items():
        if column.name.lower() == "directed":
            del edges.columns[key]
            flags = parse_literals(
                [column.values.get(index, column.default) for index in range(len(edges.positions))],
                "boolean",
                lambda index, problem: builder.make_error(edges.positions[index], problem),
            )
            return (~flags.fill_null(False)).to_list()
    return []
