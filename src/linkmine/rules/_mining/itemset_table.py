"""The query that a miner answers, and the table of itemsets that it returns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.arrays import BoolArray, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import subroutine

FREQUENT, CLOSED, MAXIMAL = range(3)
ITEMSET_KINDS = {"frequent": FREQUENT, "closed": CLOSED, "maximal": MAXIMAL}
UNLIMITED_LENGTH = 2**31 - 1

type Level = tuple[IndexArray, Int64Array]
"""Itemsets of one length as the rows of a matrix, and their support counts."""


class Query(NamedTuple):
    """The itemsets to mine. Finding more than ``limit`` raises `ResultLimitError`."""

    kind: int
    min_count: int
    min_length: int
    max_length: int
    limit: int


class ResultLimitError(Exception):
    """A search exceeded its limit. Public functions convert this to an `InputError`."""


class ItemsetTable(NamedTuple):
    """Itemsets in CSR form, with ascending items in each row, and their support counts."""

    indptr: OffsetArray
    indices: NDArray[Any]
    counts: Int64Array

    @classmethod
    def from_levels(cls, levels: list[Level]) -> ItemsetTable:
        row_counts, widths = zip(*(sets.shape for sets, _ in levels), strict=True)
        lengths = np.repeat(widths, row_counts)
        indptr = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
        indices = np.concatenate([sets.ravel() for sets, _ in levels])
        return cls(indptr, indices, np.concatenate([counts for _, counts in levels]))

    @property
    def row_count(self) -> int:
        return len(self.counts)

    @property
    def lengths(self) -> Int64Array:
        return self.indptr[1:] - self.indptr[:-1]

    def get_level(self, length: int) -> Level:
        """Return the itemsets with ``length`` items."""
        level = self.select_rows(self.lengths == length)
        return level.indices.reshape(-1, length), level.counts

    def select_rows(self, mask: BoolArray) -> ItemsetTable:
        """Return the itemsets for which ``mask`` is true."""
        lengths = self.lengths
        indptr = np.cumulative_sum(lengths[mask], include_initial=True)
        return ItemsetTable(indptr, self.indices[np.repeat(mask, lengths)], self.counts[mask])


@subroutine
def grow_buffer(buffer: NDArray[Any], size: int, extra_size: int) -> NDArray[Any]:
    """Copy ``buffer[:size]`` to a buffer with capacity for at least ``extra_size`` more."""
    grown = np.empty(2 * (size + extra_size), buffer.dtype)
    for i in range(size):
        grown[i] = buffer[i]
    return grown
