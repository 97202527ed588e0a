"""Edge lists in text, with the conventions of SNAP, KONECT and networkx."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from linkmine.data.edges import Edges
from linkmine.io.csv.text_file import TextFile
from linkmine.io.graphs import count_line
from linkmine.io.graphs.structure import KONECT_MODES, KONECT_PREFIXES, prefix_modes
from linkmine.io.source import Source
from linkmine.io.table.loader import apply_row_options
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

_NETWORKX_DATA = re.compile(rb"(?:#.*\n)*[^\s,]+([ ,\t])[^\s,]+\1\{['}]")
_KONECT = re.compile(r"%\s*(sym|asym|bip)\b")
# A "Directed" is not looked for: it is the default, and SNAP's is often wrong.
# "undirected: no" is a negation; "undirected, no weights" and "undirected 0-based" are not.
_NEGATION = r"""[\s"':=?]+(?:false\b|(?:no|0)\b(?![ -]+\w++(?!\s*[:=])))"""
_UNDIRECTED = re.compile(rf"(?i)(?<!not )(?<!as )\bundirected\b(?!{_NEGATION})")
_DIRECTED = re.compile(r"(?i)(?<!not )\bdirected\b")
_SNAP_COUNTS = re.compile(r"#\s*Nodes:\s*\d+\s+Edges:\s*(\d{1,18})\b", re.I)
_KONECT_COUNTS = re.compile(r"%\s*(\d{1,18})\s+\d+\s+\d+\s*$")
_ADJACENCY_ADVICE = (
    f". If each line lists a node's neighbours, pass {format_option('format', 'adjlist')}"
)


class EdgeList:
    """A text file of edges, opened as far as its ``table``."""

    def __init__(self, source: Source, options: TableOptions) -> None:
        dicts = _NETWORKX_DATA.match(source.head)
        text_options: TableOptions = (
            {**options, "separator": dicts[1].decode()} if dicts else options
        )
        self.text = text = TextFile(source, text_options)
        self._has_dicts, self._has_dict_weights = bool(dicts), False
        self._is_filtered = bool(options.get("where"))
        is_inferred = not dicts and all(options.get(n) is None for n in ("header", "skip_rows"))
        counts = count_line.parse_count_line(text) if is_inferred else None
        # A count line as wide as an edge is read as one, until the other rows show what it is.
        self._is_count_evident = (
            counts is not None
            and len(counts) != text.rows[1].trimmed_width == text.rows[-1].trimmed_width
        )
        self._counts = counts
        table = self._open_dicts() if dicts else text.to_table(skip=int(self._is_count_evident))
        self.table = apply_row_options(table, options)

    @property
    def has_declarations(self) -> bool:
        """Whether the file says more than its cells do: a direction, counts, or attributes."""
        is_undirected = any(
            _UNDIRECTED.search(line) or _KONECT.match(line) for line in self.text.preamble
        )
        return is_undirected or self._has_dicts or self._counts is not None

    def read(self, read_table: Callable[[], Edges]) -> Edges:
        """Call ``read_table``, and apply what the count line and the comments declare."""
        text, counts = self.text, self._counts
        try:
            edges = read_table()
        except InputError as error:
            widths = {row.trimmed_width for row in text.rows}
            is_ragged = not self.table.has_header and len(widths) > 1
            raise InputError(f"{error}{_ADJACENCY_ADVICE}") if is_ragged else error from None
        if self._has_dicts and not self._has_dict_weights:
            edges = replace(edges, weights=None)
        if counts is not None and not self._is_filtered:
            if self._is_count_evident:
                edges = count_line.apply_evident_counts(edges, counts, text.rows[0].line)
            elif len(counts) == 2:
                edges = count_line.apply_possible_counts(edges, *counts)
        return self._apply_preamble(edges)

    def _open_dicts(self) -> Table:
        """Open ``a b {'weight': 2}``, which networkx writes by default. Nothing is evaluated."""
        notes = ["Read as networkx's edge list with attributes."]
        sampled_dicts = "\n".join(" ".join(row.cells[2:]) for row in self.text.rows)
        keys = re.findall(r"[{ ,]'([^']*)':", sampled_dicts)
        names = list(dict.fromkeys(["source", "target", "weight", *keys]))

        def iter_batches() -> Iterator[Batch]:
            for rows in self.text.iter_rows(notes):
                dicts = rows.get_rest_of_line(2).to_series()
                weights, *others = (
                    dicts.str.extract(
                        rf"'{re.escape(key)}': (?:np\.\w+\()?('[^']*'|\[[^\]]*\]|[^,)}}]+)"
                    ).str.strip_chars("'")
                    for key in names[2:]
                )
                self._has_dict_weights |= weights.count() > 0
                endpoints = rows.get_column(0), rows.get_column(1)
                yield Batch([*endpoints, weights.fill_null("1"), *others], rows.lines)

        sample: list[Sequence[object]] = [
            [*row.cells[:2], *["1"] * (len(names) - 2)] for row in self.text.rows
        ]
        origin, batches = self.text.source.name, iter_batches()
        return Table(origin, names, sample, batches, is_text=True, row_noun="line", notes=notes)

    def _apply_preamble(self, edges: Edges) -> Edges:
        preamble = self.text.preamble
        konect = _KONECT.match(preamble[0]) if preamble else None
        for comment in () if self._is_filtered else preamble:
            announced = (_KONECT_COUNTS if konect else _SNAP_COUNTS).match(comment)
            if announced and len(edges.sources) < 0.99 * int(announced[1]):
                raise InputError(
                    f"{edges.origin} declares {int(announced[1]):,} edges but holds "
                    f"{len(edges.sources):,}, so it seems truncated. To read it anyway, skip "
                    f"its comments with {format_option('skip_rows')}"
                )
        if any(map(_UNDIRECTED.search, preamble)) and not any(map(_DIRECTED.search, preamble)):
            edges = replace(edges, directed=False)
        if konect is None:
            return edges
        edges = replace(edges, directed=konect[1] == "asym")
        if konect[1] != "bip":
            return edges
        edges.notes.append(
            "The graph is bipartite, so ids on the left start with L and the rest with R."
        )
        return prefix_modes(edges, KONECT_MODES, KONECT_PREFIXES)
