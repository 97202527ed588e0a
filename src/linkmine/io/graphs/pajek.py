"""Pajek networks, and project files that hold one network."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges, Modes
from linkmine.data.ids.mapping import check_id_capacity, generate_ids, ids_from_text
from linkmine.data.ids.string_views import StringViews
from linkmine.io.csv import blocks
from linkmine.io.csv.tokenizer import WHITESPACE, Dialect, QuoteError, Rows, tokenize_rows
from linkmine.io.expansion import check_declared_count
from linkmine.io.format_text import (
    decode_character_references,
    encode_character_references,
    make_line_error,
)
from linkmine.io.graphs.adjacency_list import unpack_lists
from linkmine.io.graphs.builder import Records
from linkmine.io.graphs.numeric_fields import parse_indices, set_weights
from linkmine.io.graphs.serialization import (
    list_attribute_losses,
    transform_matching,
    write_numbered_edges,
    write_records,
)
from linkmine.io.literals import parse_literals, parse_numbers, unquote_string
from linkmine.io.source import Source
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values
from linkmine.runtime.parallel import read_ahead
from linkmine.runtime.progress import Progress

_DIALECT = Dialect(WHITESPACE, comment_prefixes="%", bare_comments=True)
_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_VERTEX_VALUE_SECTIONS = ("*partition", "*vector", "*permutation")
_SKIPPED_SECTIONS = ("*description", "*cluster", "*hierarchy")
_HEADING = re.compile(r"(?m)^[ \t]*(\*[^\W\d]*)(.*)")
_QUOTED_FIELD = re.compile(r'(?<!\S)"((?:\\"|[^"\n])*)"(?!\S)')
_RELATION_PREFIX = re.compile(r"(?m)^[ \t]*(\d+):[ \t]*(.*)")
_COORDINATE = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_OPTION_START = r"(?i)^(?:\[|(?:[a-z]{1,2}\d?|fos|font|lphi|relation)$)"
_OPTION_NAMES = {"l": "label", "c": "color"}
_SHAPES = ("ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman")
# The tokenizer strips whitespace inside quotes, and a final backslash would escape the quote.
_NEEDS_ESCAPE = r'["\x00-\x1f]|^ | $|\\$'


class _Heading(NamedTuple):
    keyword: str
    arguments: str
    line: int


class _EdgeBlock(NamedTuple):
    sources: IndexArray
    targets: IndexArray
    weights: Float64Array | None
    is_undirected: bool
    relation: str | None


@dataclass
class _VertexValues:
    """A partition, a vector or a permutation."""

    name: str
    values: list[str] = field(default_factory=list)


def read_pajek(source: Source, *, weighted: bool, threads: int | None) -> Edges:
    """Read ``*Vertices`` and then any mix of arc, edge, list and matrix sections."""
    reader = _PajekReader(source.name, source.stored_size, weighted)
    for item in read_ahead(_iter_sections(source), threads=threads):
        if isinstance(item, _Heading):
            reader.start_section(item)
        else:
            reader.add_rows(item)
    return reader.build_edges()


def _iter_sections(source: Source) -> Iterator[_Heading | Rows]:
    """Yield headings and blocks of rows. Headings and descriptions are free text, not fields."""
    line, keyword = 1, ""
    with source.open_text() as stream, Progress(f"Reading {source.name}") as progress:
        while text := blocks.read_block(source, stream, blocks.BLOCK_SIZE):
            parts = _HEADING.split(text) if "*" in text else [text]
            for index in range(0, len(parts), 3):
                if index:
                    keyword = parts[index - 2].lower()
                    yield _Heading(parts[index - 2], parts[index - 1].strip(), line)
                if keyword not in _SKIPPED_SECTIONS and parts[index].strip():
                    rows = _split_rows(parts[index], keyword, line, source.name)
                    if len(rows):
                        yield rows
                line += parts[index].count("\n")
            progress.update(source.get_fraction_read())


def _split_rows(text: str, keyword: str, line: int, origin: str) -> Rows:
    if '\\"' in text:  # the tokenizer expects a quote to be doubled
        text = _QUOTED_FIELD.sub(lambda match: f'"{match[1].replace(r"\"", '""')}"', text)
    if keyword in ("*arcs", "*edges") and ":" in text:
        text = _RELATION_PREFIX.sub(r"\2 relation \1", text)
    try:
        return tokenize_rows(text, _DIALECT, line).rows
    except QuoteError as error:
        raise make_line_error(origin, error.line, f"a quoted name {error}") from None


def _iter_row_fields(rows: Rows, indices: Int64Array) -> Iterator[tuple[int, list[str]]]:
    if len(indices):
        fields, indptr = rows.fields.to_list(), rows.indptr.tolist()
        for index in indices.tolist():
            yield index, fields[indptr[index] : indptr[index + 1]]


def _add_options(records: Records, index: int, tokens: list[str]) -> None:
    """Store a time interval ``[1-5, 7]``, a shape, and ``keyword value`` pairs."""
    remaining = iter(tokens)
    for token in remaining:
        if token.startswith("["):
            parts = [token]
            while not parts[-1].endswith("]") and (part := next(remaining, None)) is not None:
                parts.append(part)
            name, value = "time", "".join(parts)
        elif token.lower() in _SHAPES:
            name, value = "shape", token
        elif (argument := next(remaining, None)) is not None:
            name, value = _OPTION_NAMES.get(token, token), decode_character_references(argument)
        else:
            name, value = "extra", token
        is_text = name in ("label", "relation")
        records.get_column(name, "string" if is_text else "inferred").values[index] = value


class _PajekReader:
    """Collects the sections of a file as their rows arrive."""

    def __init__(self, origin: str, stored_size: int, weighted: bool) -> None:
        self._stored_size = stored_size
        self._origin, self._weighted = origin, weighted
        self._notes = ["Read as a Pajek network."]
        self._section = ""
        self._numbers: pl.Series | None = None
        self._first_mode_size = 0  # 0 in a one-mode network
        self._names: list[pl.DataFrame] = []
        self._nodes, self._edges = Records(), Records()
        self._vertex_values: list[_VertexValues] = []
        self._expects_value_count = False
        self._blocks: list[_EdgeBlock] = []
        self._weight_lines: list[tuple[int, Int64Array]] = []  # by the index of the first record
        self._edge_count = self._matrix_value_count = 0
        self._edge_sections: set[str] = set()
        self._relation: str | None = None
        self._relation_names: dict[str, str] = {}

    def _make_error(self, line: int, problem: str) -> InputError:
        return make_line_error(self._origin, line, problem)

    @property
    def _vertex_count(self) -> int:
        return 0 if self._numbers is None else len(self._numbers)

    @property
    def _matrix_shape(self) -> tuple[int, int]:
        first_size = self._first_mode_size
        return first_size or self._vertex_count, self._vertex_count - first_size

    def _format_matrix_rule(self) -> str:
        return "a *Matrix must have {:,} rows of {:,} numbers".format(*self._matrix_shape)

    def start_section(self, heading: _Heading) -> None:
        self._end_section()
        keyword = heading.keyword.lower()
        expects_value_count = self._expects_value_count
        self._expects_value_count = keyword in (*_VERTEX_VALUE_SECTIONS, "*cluster", "*hierarchy")
        if keyword == "*vertices":
            if expects_value_count:  # each partition and vector repeats this heading
                return
            self._start_vertices(heading)
        elif keyword in _EDGE_SECTIONS:
            self._start_edges(heading)
        elif keyword in _VERTEX_VALUE_SECTIONS:
            name = re.sub(r"(?i)\.(clu|vec|per)$", "", unquote_string(heading.arguments))
            self._vertex_values.append(_VertexValues(name or keyword[1:]))
        elif keyword in ("*cluster", "*hierarchy"):
            self._notes.append(f"Skipped the {heading.keyword} on line {heading.line}.")
        elif keyword not in ("*network", "*description"):
            problem = f"{format_value(heading.keyword)} is not a Pajek section"
            raise self._make_error(heading.line, problem)
        self._section = keyword

    def _start_vertices(self, heading: _Heading) -> None:
        if self._numbers is not None:
            problem = "a second network starts here; save each to a separate file"
            raise self._make_error(heading.line, problem)
        sizes = re.match(r"([0-9]{1,18})(?!\S)(?:\s+([0-9]{1,18})(?!\S))?", heading.arguments)
        if sizes is None:
            raise self._make_error(heading.line, "*Vertices must be followed by their number")
        vertex_count, first_mode_size = int(sizes[1]), int(sizes[2] or 0)
        if first_mode_size > vertex_count:
            problem = f"the first mode has {first_mode_size:,} of {vertex_count:,} vertices"
            raise self._make_error(heading.line, problem)
        check_id_capacity(vertex_count, self._origin)
        check_declared_count(self._origin, vertex_count, self._stored_size)
        self._numbers = generate_ids(vertex_count, 1, self._origin)
        self._first_mode_size = first_mode_size if first_mode_size < vertex_count else 0

    def _start_edges(self, heading: _Heading) -> None:
        if self._numbers is None:
            raise self._make_error(heading.line, f"{heading.keyword} comes before *Vertices")
        self._edge_sections.add(heading.keyword.lower())
        self._matrix_value_count = 0
        relation = re.match(r":\s*(\d+)\s*(.*)", heading.arguments)
        self._relation = None if relation is None else relation[1]
        if relation and relation[2]:
            self._relation_names[relation[1]] = unquote_string(relation[2])

    def _end_section(self) -> None:
        row_count, column_count = self._matrix_shape
        if self._section == "*matrix" and self._matrix_value_count < row_count * column_count:
            raise InputError(
                f"{self._origin}: {self._format_matrix_rule()}, so it may be truncated"
            )

    def add_rows(self, rows: Rows) -> None:
        self._expects_value_count = False
        if self._section == "*vertices":
            self._add_vertices(rows)
        elif self._section in ("*arcs", "*edges"):
            self._add_pairs(rows)
        elif self._section in ("*arcslist", "*edgeslist"):
            lengths = rows.lengths()
            codes = self._parse_vertices(rows.fields, np.repeat(rows.lines, lengths))
            self._add_block(*unpack_lists(codes, lengths), None, rows.lines)
        elif self._section == "*matrix":
            self._add_matrix(rows)
        elif self._section in _VERTEX_VALUE_SECTIONS:
            self._vertex_values[-1].values += rows.fields.to_list()
        else:
            problem = "expected *Vertices, which starts a Pajek network"
            raise self._make_error(rows.lines[0], problem)

    def _parse_vertices(self, cells: StringViews, lines: Int64Array) -> IndexArray:
        return parse_indices(cells, lines, self._vertex_count, "a vertex number", self._origin)

    def _add_vertices(self, rows: Rows) -> None:
        codes = self._parse_vertices(rows.get_column(0), rows.lines)
        self._names.append(pl.DataFrame({"code": codes, "name": rows.get_column(1).to_series()}))
        for index, fields in _iter_row_fields(rows, np.flatnonzero(rows.lengths() > 2)):
            code, options = int(codes[index]), fields[2:]
            for axis in "xyz":
                if options and _COORDINATE.fullmatch(options[0]):
                    self._nodes.get_column(axis, "double").values[code] = options.pop(0)
            _add_options(self._nodes, code, options)

    def _add_pairs(self, rows: Rows) -> None:
        sources, targets = (self._parse_vertices(rows.get_column(c), rows.lines) for c in (0, 1))
        lengths, weights = rows.lengths(), None
        if lengths.max() > 2:
            cells = rows.get_column(2).to_series()
            if cells.cast(pl.Float64, strict=False).count() < cells.count():
                is_option = cells.str.contains(_OPTION_START) & (cells.str.to_lowercase() != "na")
                cells = cells.set(is_option.fill_null(False), None)
            first_option = 2 + cells.is_not_null().to_numpy()
            for index, fields in _iter_row_fields(rows, np.flatnonzero(lengths > first_option)):
                _add_options(self._edges, self._edge_count + index, fields[first_option[index] :])
            if self._weighted and cells.count():
                weights = parse_numbers(cells.fill_null("1"), rows.lines, self._origin)
        self._add_block(sources, targets, weights, rows.lines)

    def _add_matrix(self, rows: Rows) -> None:
        """Read values in row-major order, wherever the lines break."""
        row_count, column_count = self._matrix_shape
        lines = np.repeat(rows.lines, rows.lengths())
        if len(lines) > (remaining := row_count * column_count - self._matrix_value_count):
            raise self._make_error(lines[remaining], self._format_matrix_rule())
        values = parse_numbers(rows.fields.to_series(), lines, self._origin)
        non_zero = np.flatnonzero(values)
        sources, targets = np.divmod(non_zero + self._matrix_value_count, column_count)
        self._matrix_value_count += len(values)
        self._add_block(
            sources.astype(np.uint32),
            (targets + self._first_mode_size).astype(np.uint32),
            values[non_zero] if self._weighted else None,
            lines[non_zero],
        )

    def _add_block(
        self,
        sources: IndexArray,
        targets: IndexArray,
        weights: Float64Array | None,
        lines: Int64Array,
    ) -> None:
        is_undirected = self._section.startswith("*edges")
        self._blocks.append(_EdgeBlock(sources, targets, weights, is_undirected, self._relation))
        if weights is not None:
            self._weight_lines.append((self._edge_count, lines))
        self._edge_count += len(sources)

    def _format_weight_position(self, index: int) -> str:
        start, lines = next(entry for entry in reversed(self._weight_lines) if entry[0] <= index)
        return f"line {lines[index - start]}"

    def build_edges(self) -> Edges:
        self._end_section()
        lists_all_vertices = 0 < self._vertex_count <= sum(map(len, self._names))
        if self._numbers is None or not (self._edge_sections or lists_all_vertices):
            missing = "*Vertices" if self._numbers is None else "*Arcs or *Edges"
            raise InputError(f"{self._origin} has no {missing} section, so it may be truncated")
        empty, edge_blocks = np.empty(0, np.uint32), self._blocks
        sizes = [len(block.sources) for block in edge_blocks]
        edges = Edges(
            self._origin,
            self._build_ids(self._numbers),
            np.concatenate([empty, *(block.sources for block in edge_blocks)]),
            np.concatenate([empty, *(block.targets for block in edge_blocks)]),
            directed=not all(name.startswith("*edges") for name in self._edge_sections),
            notes=self._notes,
            node_attributes=self._build_node_table(),
            edge_attributes=self._build_edge_table(sizes),
        )
        if self._weight_lines:
            parts = [
                np.ones(size) if block.weights is None else block.weights
                for block, size in zip(edge_blocks, sizes, strict=True)
            ]
            edges = set_weights(edges, np.concatenate(parts), self._format_weight_position)
        edges = self._set_modes(edges)
        if edges.modes is not None and (edges.sources < self._first_mode_size).all():
            return replace(edges, directed=False)  # arcs that all leave one mode only pair nodes
        if not self._edge_count:
            return edges
        return edges.with_directions(np.repeat([b.is_undirected for b in edge_blocks], sizes))

    def _set_modes(self, edges: Edges) -> Edges:
        if not self._first_mode_size:
            return edges
        is_second = np.arange(self._vertex_count) >= self._first_mode_size
        if (is_second[edges.sources] == is_second[edges.targets]).any():
            edges.notes.append(
                "Two modes are declared but ignored: some edges join nodes of one mode."
            )
            return edges
        return replace(edges, modes=Modes(("first", "second"), is_second))

    def _make_attribute_error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self._origin}, vertex {index + 1}: {problem}")

    def _build_node_table(self) -> AttributeTable | None:
        skipped = []
        for section in self._vertex_values:
            if len(section.values) == self._vertex_count:
                column = parse_literals(section.values, "inferred", self._make_attribute_error)
                self._nodes.parsed_columns.append(column.alias(section.name))
            else:
                skipped.append(section.name)
        if skipped:
            self._notes.append(f"Skipped {format_values(skipped)}: not one value for each vertex.")
        return self._nodes.build_table(self._origin, self._vertex_count, self._make_attribute_error)

    def _build_edge_table(self, sizes: list[int]) -> AttributeTable | None:
        relations = self._edges.get_column("relation").values
        start = 0
        for block, size in zip(self._blocks, sizes, strict=True):
            for index in range(start, start + size) if block.relation else ():
                relations.setdefault(index, block.relation)
            start += size
        for index, number in relations.items():
            relations[index] = self._relation_names.get(number, number)
        return self._edges.build_table(self._origin, self._edge_count, self._make_attribute_error)

    def _build_ids(self, numbers: pl.Series) -> pl.Series:
        if not self._names:
            return numbers
        named = pl.concat(self._names).drop_nulls().unique("code", keep="last").sort("code")
        decoded = transform_matching(named["name"], "&.+;", decode_character_references)
        names = numbers.cast(pl.String).scatter(named["code"], decoded)
        repeated = names.is_duplicated()
        if repeated.any():
            self._notes.append(
                f"{repeated.sum():,} vertices share names, so their vertex numbers were appended."
            )
            names = (names + " #" + numbers.cast(pl.String)).zip_with(repeated, names)
        return ids_from_text(names) if names.n_unique() == len(names) else numbers


def write_pajek(edges: Edges, file: IO[bytes]) -> None:
    """Write ``*Vertices`` with the ids as names, then ``*Arcs`` or ``*Edges``."""
    sizes = str(len(edges.ids))
    if edges.modes is not None and _can_declare_modes(edges):
        order = np.argsort(edges.modes.is_second, stable=True)  # the first mode must come first
        codes = np.argsort(order).astype(np.uint32)
        sizes += f" {np.count_nonzero(~edges.modes.is_second)}"
        edges = edges.recode(edges.ids.gather(order), codes)
    names = transform_matching(edges.ids.cast(pl.String), f"{_NEEDS_ESCAPE}|&", _escape_name)
    numbers = pl.int_range(1, len(names) + 1, eager=True).cast(pl.String)
    file.write(f"*Vertices {sizes}\n".encode())
    write_records(file, [numbers, ' "', names, '"\n'])
    file.write(b"*Arcs\n" if edges.directed else b"*Edges\n")
    write_numbered_edges(edges, file)


def _escape_name(name: str) -> str:
    # An ampersand stays as it is unless it would be read as a reference.
    return encode_character_references(name, rf"{_NEEDS_ESCAPE}|&(?=#?\w+;)")


def _can_declare_modes(edges: Edges) -> bool:
    return edges.modes is not None and not edges.directed


def list_pajek_losses(edges: Edges) -> list[str]:
    """Describe what a Pajek network cannot hold."""
    table = edges.node_attributes
    if table is not None and _can_declare_modes(edges):
        other_names = [name for name in table.names if name != "mode"]
        edges = replace(edges, node_attributes=AttributeTable(other_names, pl.DataFrame))
    return list_attribute_losses(edges, "A Pajek network")
