"""Top-N lists in long form: one row for each query and rank."""

from typing import NamedTuple

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import decode_ids
from linkmine.linalg.top_k import INVALID_INDEX, TopK
from linkmine.runtime.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IndexArray,
    Int64Array,
    OffsetArray,
    as_readonly,
)
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries


class _Columns(NamedTuple):
    """The columns of the table, with queries and candidates as indices."""

    queries: Int64Array
    ranks: Int64Array
    candidates: Int64Array
    scores: Float64Array


def build_top_n_table(
    query_ids: pl.Series, candidate_ids: pl.Series, top_k: TopK, **flags: BoolArray
) -> pl.DataFrame:
    """Flatten ``top_k`` into a table of ids. Each of ``flags`` has its shape, and adds a column."""
    indices = as_readonly(top_k.indices)
    indptr = np.cumulative_sum(_count_valid(indices), include_initial=True)
    queries, ranks, candidates = np.empty((3, indptr[-1]), np.int64)
    output = _Columns(queries, ranks, candidates, np.empty(indptr[-1]))
    arguments = (indices, as_readonly(top_k.scores), indptr, output)
    run_chunks(_flatten_lists, split_by_entries(indptr, cost=4), *arguments, threads=1)
    return pl.DataFrame(
        [
            decode_ids(query_ids, queries),
            pl.Series("rank", ranks),
            decode_ids(candidate_ids, candidates),
            pl.Series("score", output.scores),
            *(pl.Series(name, values[queries, ranks - 1]) for name, values in flags.items()),
        ]
    )


@kernel
def _count_valid(indices: IndexArray) -> Int64Array:
    """Count the entries of each row that are not `INVALID_INDEX`."""
    lengths = np.zeros(len(indices), np.int64)
    for row in range(len(indices)):
        for index in indices[row]:
            lengths[row] += index != INVALID_INDEX
    return lengths


@kernel
def _flatten_lists(
    start: int,
    stop: int,
    top_indices: IndexArray,
    top_scores: Float32Array,
    indptr: OffsetArray,
    output: _Columns,
) -> None:
    """Copy the valid entries of each row to ``output``, from ``indptr[row]`` on."""
    queries, ranks, candidates, scores = output
    for row in range(start, stop):
        for rank in range(indptr[row + 1] - indptr[row]):
            entry = np.uint64(indptr[row] + rank)
            queries[entry] = row
            ranks[entry] = rank + 1
            candidates[entry] = top_indices[row, rank]
            scores[entry] = top_scores[row, rank]
