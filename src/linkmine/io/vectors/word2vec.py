"""The text format of word2vec, fastText and node2vec."""

import re

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import ids_from_text
from linkmine.data.vectors import Vectors
from linkmine.io.csv.blocks import read_rows
from linkmine.io.csv.tokenizer import WHITESPACE, Dialect
from linkmine.io.format_text import make_line_error
from linkmine.io.literals import parse_numbers
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize

_DIALECT = Dialect(WHITESPACE, quotes=False, comment_prefixes="")  # a quote or "#" can be a word


def read_word2vec(source: Source) -> Vectors:
    """Read a ``count dimension`` line, then an id and its vector on each line."""
    with source.open_text() as stream:
        sizes = re.fullmatch(r"\s*([0-9]{1,18})\s+([0-9]{1,9})\s*", stream.readline(256))
    if sizes is None:
        raise make_line_error(source.name, 1, "expected word2vec's vector count and dimension")
    vector_count, dimension = int(sizes[1]), int(sizes[2])
    ids, blocks = [], []
    for rows in read_rows(source, _DIALECT, 2, []):
        if (is_invalid := rows.lengths() != dimension + 1).any():
            problem = f"expected an id and {pluralize(dimension, 'number')}"
            raise make_line_error(source.name, rows.lines[is_invalid.argmax()], problem)
        ids.append(rows.get_column(0).to_series())
        literals = rows.fields[rows.get_column_indices() > 0].to_series()
        values = parse_numbers(literals, np.repeat(rows.lines, dimension), source.name)
        blocks.append(values.reshape(len(rows), dimension))
    if (row_count := sum(map(len, ids))) != vector_count or not row_count:
        raise InputError(
            f"{source.name} declares {pluralize(vector_count, 'vector')} and has {row_count:,}"
        )
    notes = ["Read as word2vec text: an id, then its vector."]
    return Vectors.from_array(
        np.concatenate(blocks), ids_from_text(pl.concat(ids)), origin=source.name, notes=notes
    )
