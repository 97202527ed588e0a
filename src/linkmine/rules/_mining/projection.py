"""Database projection: the rows that contain a pivot item, reduced to its frequent extensions.

Excluded items are those of earlier branches of the search. They are never added to an itemset, and
serve only to show that one is not closed or not maximal. They have the lowest item numbers.
"""

from typing import NamedTuple

import numpy as np

from linkmine.rules._mining.itemset_table import FREQUENT, Query
from linkmine.runtime.arrays import IndexArray, Int64Array, OffsetArray
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel, subroutine


class WeightedRows(NamedTuple):
    """Baskets in CSR form, with the multiplicity of each row."""

    indptr: OffsetArray
    indices: IndexArray
    weights: Int64Array


class Database(NamedTuple):
    """Weighted rows and the tid-list of each item, with the items numbered in search order."""

    indptr: OffsetArray
    indices: IndexArray
    weights: Int64Array
    tid_indptr: OffsetArray
    tids: IndexArray
    codes: IndexArray
    """Each item's code in the baskets."""
    counts: Int64Array
    excluded_count: int


class Projection(NamedTuple):
    """A projected database, without tid-lists. Its items are unordered after the excluded ones.

    Rows with fewer than two items are dropped, because ``counts`` already accounts for them.
    """

    indptr: OffsetArray
    indices: IndexArray
    weights: Int64Array
    codes: IndexArray
    counts: Int64Array
    excluded_count: int
    merged_count: int


@inlined
def count_cooccurrences(
    database: Database, pivot: int, query: Query, pair_counts: Int64Array, cooccurring: IndexArray
) -> int:
    """Accumulate each item's support with ``pivot`` in ``pair_counts``.

    Lists the items that occur in ``cooccurring``, and returns their number.
    """
    min_item = pivot + 1 if query.kind == FREQUENT else 0
    indptr = database.indptr
    indices = database.indices
    size = 0
    tids = database.tids[database.tid_indptr[pivot] : database.tid_indptr[pivot + 1]]
    for position, row in enumerate(tids):
        _prefetch_rows(indptr, indices, tids, position)
        weight = database.weights[row]
        for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            item = indices[np.uint64(entry)]
            if item < min_item:
                break
            cooccurring[np.uint64(size)] = item
            size += pair_counts[item] == 0
            pair_counts[item] += weight
    return size


@subroutine
def project_database(
    database: Database,
    pivot: int,
    items: IndexArray,
    excluded_count: int,
    pair_counts: Int64Array,
    item_map: IndexArray,
) -> Projection:
    """Restrict the rows that contain ``pivot`` to ``items``, and merge duplicate rows.

    ``item_map`` is a scratch buffer that is all zeros on entry and on return.
    """
    codes = np.empty(len(items), np.uint32)
    counts = np.empty(len(items), np.int64)
    first = database.tid_indptr[pivot]
    row_count = database.tid_indptr[pivot + 1] - first if len(items) > 1 else 0
    min_item = len(item_map)
    capacity = 0
    for index, item in enumerate(items):
        codes[index] = database.codes[item]
        counts[index] = pair_counts[item]
        item_map[item] = index + 1
        min_item = min(min_item, item)
        capacity += min(pair_counts[item], row_count)
    source = WeightedRows(database.indptr, database.indices, database.weights)
    tids = database.tids[first : first + row_count]
    indptr, indices, weights, merged_count = reduce_rows(
        source, tids, item_map, min_item, excluded_count, capacity
    )
    for item in items:
        item_map[item] = 0
    return Projection(indptr, indices, weights, codes, counts, excluded_count, merged_count)


@kernel
def reduce_rows(
    source: WeightedRows,
    tids: IndexArray,
    item_map: IndexArray,
    min_item: int,
    excluded_count: int,
    capacity: int,
) -> tuple[OffsetArray, IndexArray, Int64Array, int]:
    """Copy the rows ``tids``, renumber their items, and merge duplicates (database reduction).

    An item becomes ``item_map[item] - 1``, or is dropped if it maps to 0, as all below ``min_item``
    must. ``capacity`` bounds the entries kept. Returns the rows and the number of duplicates.
    """
    slot_count = 2
    while slot_count < 2 * len(tids):
        slot_count *= 2
    indptr = np.zeros(len(tids) + 1, np.int64)
    indices = np.empty(capacity + 1, np.uint32)
    weights = np.empty(len(tids), np.int64)
    slots = np.zeros(slot_count, np.uint32)
    target = WeightedRows(indptr, indices, weights)
    row_count, merged_count = _copy_distinct_rows(
        source, tids, item_map, min_item, excluded_count, slots, target
    )
    return indptr[: row_count + 1], indices[: indptr[row_count]], weights[:row_count], merged_count


@inlined
def _copy_distinct_rows(
    source: WeightedRows,
    tids: IndexArray,
    item_map: IndexArray,
    min_item: int,
    excluded_count: int,
    slots: IndexArray,
    target: WeightedRows,
) -> tuple[int, int]:
    """Run the loop of `reduce_rows`. ``slots`` is a hash table of 1-based rows of ``target``."""
    source_indptr, source_indices, source_weights = source
    indptr, indices, weights = target
    mask = np.uint64(len(slots) - 1)
    row_count = merged_count = 0
    for position, row in enumerate(tids):
        _prefetch_rows(source_indptr, source_indices, tids, position)
        start = stop = indptr[np.uint64(row_count)]
        row_hash = max_mapped = np.uint64(0)
        for entry in range(source_indptr[row + 1] - 1, source_indptr[row] - 1, -1):
            item = source_indices[np.uint64(entry)]
            if item < min_item:
                break
            mapped = item_map[item]
            indices[np.uint64(stop)] = mapped - 1
            stop += mapped > 0
            max_mapped = max(max_mapped, np.uint64(mapped))
            row_hash += _mix_bits(np.uint64(mapped))
        if stop - start < 2 or max_mapped <= excluded_count:
            continue
        slot = _mix_bits(row_hash) >> np.uint64(32) & mask
        while slots[slot] and not _is_same_row(indptr, indices, slots[slot] - 1, start, stop):
            slot = (slot + np.uint64(1)) & mask
        if slots[slot]:
            weights[np.uint64(slots[slot] - 1)] += source_weights[row]
            merged_count += 1
        else:
            weights[np.uint64(row_count)] = source_weights[row]
            row_count += 1
            slots[slot] = row_count
            indptr[np.uint64(row_count)] = stop
    return row_count, merged_count


@inlined
def _prefetch_rows(
    indptr: OffsetArray, indices: IndexArray, tids: IndexArray, position: int
) -> None:
    """Prefetch the offset 8 rows ahead and, as rows are read backwards, the end 4 rows ahead."""
    last = len(tids) - 1
    prefetch(indptr, tids[np.uint64(min(position + 8, last))])
    prefetch(indices, indptr[tids[np.uint64(min(position + 4, last))] + 1] - 1)


@inlined
def _mix_bits(value: np.uint64) -> np.uint64:
    """Hash ``value``. 0 hashes to 0, so that a dropped item does not change its row's hash."""
    value *= np.uint64(0x9E3779B97F4A7C15)
    return value ^ (value >> np.uint64(29))


@inlined
def _is_same_row(indptr: OffsetArray, indices: IndexArray, row: int, start: int, stop: int) -> bool:
    """Return whether ``row`` equals ``indices[start:stop]``."""
    first = indptr[np.uint64(row)]
    if indptr[np.uint64(row + 1)] - first != stop - start:
        return False
    differences = 0
    for i in range(stop - start):
        differences |= indices[np.uint64(first + i)] ^ indices[np.uint64(start + i)]
    return differences == 0
