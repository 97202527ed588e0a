"""Adjacency lists: each line holds a node, then the nodes that it links to."""

from collections.abc import Iterator

import numpy as np

from linkmine.data.edges import Edges
from linkmine.data.ids.encoder import IdEncoder
from linkmine.io.csv.text_file import TextFile
from linkmine.io.csv.tokenizer import Rows
from linkmine.runtime.arrays import IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.parallel import read_ahead


def read_adjacency_list(text: TextFile, *, threads: int | None) -> Edges:
    """Read the lists. A node may be alone on its line, and may have several lines."""
    notes = [
        f"Read as adjacency lists separated by {text.separator_name}: a node, then its targets."
    ]
    encoder = IdEncoder(1, from_text=True, threads=threads)
    lengths = []
    lists = check_row_heads(text.iter_rows(notes), text.source.name, "node")
    for rows in read_ahead(lists, threads=threads):
        lengths.append(rows.lengths())
        encoder.add(rows.fields)
    ids, (codes,) = encoder.finish()
    sources, targets = unpack_lists(codes, np.concatenate(lengths))
    return Edges(text.source.name, ids, sources, targets, notes=notes)


def check_row_heads(
    blocks: Iterator[Rows], origin: str, noun: str, column: int = 0
) -> Iterator[Rows]:
    """Yield rows without their empty fields, each led by the id of a ``noun`` in ``column``."""
    for index, rows in enumerate(blocks):
        heads = rows.get_column(column)
        if index == 0 and all(head.endswith(":") for head in heads[:100].to_list()):
            raise InputError(f"{origin}: remove the colon after each line's first {noun}")
        if len(headless := heads.find("")):
            line = rows.lines[headless[0]]
            raise InputError(f"{origin}, line {line}: the row does not start with a {noun}")
        yield rows.drop_empty_fields()


def unpack_lists(codes: IndexArray, lengths: Int64Array) -> tuple[IndexArray, IndexArray]:
    """Turn lists laid end to end, each led by its source, into sources and targets."""
    starts = np.cumsum(lengths) - lengths
    return np.repeat(codes[starts], lengths - 1), np.delete(codes, starts)
