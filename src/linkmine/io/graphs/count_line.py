"""Detection of a leading ``nodes edges`` count line, which can look like an edge."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.edges import Edges
from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.mapping import generate_ids
from linkmine.io.csv.text_file import TextFile
from linkmine.io.csv.tokenizer import WHITESPACE
from linkmine.io.expansion import check_declared_count
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize

_MIN_CONCLUSIVE_ROWS = 5  # rows; in a shorter file, small numbers often match by chance
_ERROR_HINT = (
    f"To skip it, set {format_option('skip_rows')} 1; to keep it, {format_option('header', False)}"
)


def parse_count_line(text: TextFile) -> list[int] | None:
    """Return the first row if it could be ``nodes edges`` or ``nodes nodes edges``."""
    if len(text.rows) < 2 or text.dialect.separator not in (WHITESPACE, "\t"):
        return None
    cells = [cell for cell in text.rows[0].cells if cell]
    if not all(re.fullmatch(r"[1-9][0-9]{0,17}", cell) for cell in cells):
        return None
    has_count_shape = len(cells) == 2 or (len(cells) == 3 and cells[0] == cells[1])
    return [int(cell) for cell in cells] if has_count_shape else None


def apply_evident_counts(edges: Edges, counts: list[int], line: int) -> Edges:
    """Apply a row that has another width than the edges, and so cannot be one."""
    if not _matches_count(counts[-1], len(edges.sources)) or len(edges.ids) > counts[0]:
        raise InputError(
            f"{edges.origin}, line {line}: the row has {pluralize(len(counts), 'field')}, unlike "
            f"the rest. If it counts nodes and edges, the file has {len(edges.ids):,} and "
            f"{len(edges.sources):,} instead, so it is ragged or truncated"
        )
    return _add_declared_nodes(edges, counts[0], counts[-1], skip=0)


def apply_possible_counts(edges: Edges, n_nodes: int, n_edges: int) -> Edges:
    """Decide whether the first edge was really a row of counts."""
    edge_count = len(edges.sources) - 1
    is_count_match = _matches_count(n_edges, edge_count)
    if edges.ids.dtype != pl.Int64 or not (is_count_match or n_edges == edges.ids[-1]):
        return edges
    largest = edges.ids[int(max(edges.sources[1:].max(), edges.targets[1:].max()))]
    # Counted nodes are numbered from 0 or 1, and most of them have edges.
    is_numbered = edges.ids[0] >= 0 and largest <= n_nodes
    if is_numbered and is_count_match and max(n_nodes, n_edges) <= largest:
        raise InputError(
            f"{edges.origin}: the first row, '{n_nodes} {n_edges}', could be an edge or the counts "
            f"of nodes and edges. {_ERROR_HINT}"
        )
    if is_numbered and is_count_match and n_nodes <= 2 * largest + 2:
        return _add_declared_nodes(edges, n_nodes, n_edges, skip=1)
    unlike_any_id = n_edges > max(edge_count, 2 * largest, n_nodes)
    if is_numbered and not is_count_match and unlike_any_id and edge_count >= _MIN_CONCLUSIVE_ROWS:
        raise InputError(
            f"{edges.origin}: the first row seems to declare {n_edges:,} edges, but "
            f"{edge_count:,} follow, so the file may be truncated. {_ERROR_HINT}"
        )
    return edges


def _matches_count(declared: int, edge_count: int) -> bool:
    """Allow for files that list both directions, and for published counts being slightly off."""
    doubled = edge_count == 2 * declared and declared >= _MIN_CONCLUSIVE_ROWS
    return doubled or abs(edge_count - declared) <= declared // 1000


def _add_declared_nodes(edges: Edges, n_nodes: int, n_edges: int, *, skip: int) -> Edges:
    """Drop the first rows, and add the numbered nodes that no edge mentions."""
    edge_count = len(edges.sources) - skip
    note = f"The first row declares {pluralize(n_nodes, 'node')} and {pluralize(n_edges, 'edge')}"
    edges.notes.append(f"{note}{'' if edge_count == n_edges else f'; {edge_count:,} rows follow'}.")
    if edges.ids.dtype != pl.Int64:
        return edges
    values = edges.ids.to_numpy()
    sources, targets = values[edges.sources[skip:]], values[edges.targets[skip:]]
    smallest = min(sources.min(), targets.min())
    largest = max(sources.max(), targets.max())
    first = min(int(smallest), 1)
    listed = [pl.Series(sources), pl.Series(targets)]
    if first >= 0 and largest < first + n_nodes:
        check_declared_count(edges.origin, n_nodes, 8 * len(sources))
        listed.append(generate_ids(n_nodes, first, edges.origin))
    ids, (codes,) = encode_ids(pl.concat(listed))
    edges = edges.take_records(np.arange(skip, skip + edge_count)) if skip else edges
    return replace(
        edges, ids=ids, sources=codes[:edge_count], targets=codes[edge_count : 2 * edge_count]
    )
