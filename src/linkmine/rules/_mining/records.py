"""Eclat's compressed output, and its expansion into an `ItemsetTable`.

A record is a support count, a length, and that many item codes. A code may be flagged as a perfect
extension: an item in every basket that contains the fixed (unflagged) items. A record represents
its fixed items combined with every subset of its perfect extensions.
"""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.rules._mining.itemset_table import FREQUENT, ItemsetTable, Query
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.intrinsics import SORTED_LANES, copy_row, insert_sorted
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import parallel_map

PERFECT_EXTENSION = 1 << 31
HEADER_SIZE = 2
_MAX_CACHED_PREFIXES = 64


@inlined
def append_record(
    records: IndexArray,
    size: int,
    path: IndexArray,
    length: int,
    fixed_count: int,
    count: int,
    query: Query,
) -> tuple[int, int]:
    """Write ``path[:length]`` at ``records[size]``, if it represents an itemset of ``query``.

    The caller ensures capacity. Returns the new size and the number of itemsets to charge to
    ``query.limit``, in which a very long record counts as several.
    """
    set_count, _ = _count_expansion(fixed_count, length - fixed_count, query)
    if set_count == 0:
        return size, 0
    records[np.uint64(size)] = count
    records[np.uint64(size + 1)] = length
    for i in range(length):
        records[np.uint64(size + HEADER_SIZE + i)] = path[i]
    return size + HEADER_SIZE + length, int(set_count) + (length >> 6)


@inlined
def _count_expansion(fixed_count: int, perfect_count: int, query: Query) -> tuple[float, float]:
    """Count a record's itemsets within the length limits, and the items in them."""
    if (
        query.min_length <= fixed_count
        and fixed_count + perfect_count <= query.max_length
        and perfect_count < 40
    ):
        subset_count = 1 << perfect_count
        return 1.0 * subset_count, subset_count * (fixed_count + perfect_count / 2)
    set_count = 0.0
    entry_count = 0.0
    binomial = 1.0
    for k in range(min(perfect_count, query.max_length - fixed_count) + 1):
        if fixed_count + k >= query.min_length:
            set_count += binomial
            entry_count += binomial * (fixed_count + k)
        binomial = binomial * (perfect_count - k) / (k + 1)
    return min(set_count, 1e15), entry_count  # exact below 1e15, which exceeds any limit


def expand_records(
    chunks: list[IndexArray],
    query: Query,
    optional_count: int,
    item_values: NDArray[Any],
    threads: int | None,
) -> ItemsetTable:
    """List the itemsets of each chunk of records, with items written as ``item_values[code]``.

    The first ``optional_count`` items of a record are expanded as if they were perfect extensions.
    """
    sizes = parallel_map(
        lambda records: _measure_chunk(records, query, optional_count), chunks, threads=threads
    )
    first_rows = list(accumulate((set_count for set_count, _ in sizes), initial=0))
    first_entries = list(accumulate((entry_count for _, entry_count in sizes), initial=0))
    check_memory(24 * first_rows[-1] + item_values.itemsize * first_entries[-1], "The itemsets")
    indptr = np.empty(first_rows[-1] + 1, np.int64)
    counts = np.empty(first_rows[-1], np.int64)
    indptr[0] = 0
    indices = np.empty(first_entries[-1], item_values.dtype)

    def expand_chunk(chunk: int) -> None:
        row, start, stop = first_rows[chunk], first_entries[chunk], first_entries[chunk + 1]
        output = ItemsetTable(indptr[row:], indices[start:stop], counts[row:])
        _expand_chunk(chunks[chunk], query, optional_count, item_values, start, output)

    parallel_map(expand_chunk, range(len(chunks)), threads=threads)
    return ItemsetTable(indptr, indices, counts)


@kernel
def _measure_chunk(records: IndexArray, query: Query, optional_count: int) -> tuple[int, int]:
    """Count the itemsets that ``records`` expand to, and the items in them."""
    total_sets = 0.0
    total_entries = 0.0
    offset = 0
    while offset < len(records):
        start = offset + HEADER_SIZE
        offset = start + records[offset + 1]
        perfect_count = optional_count
        for i in range(start + optional_count, offset):
            perfect_count += records[np.uint64(i)] >> 31
        fixed_count = offset - start - perfect_count
        set_count, entry_count = _count_expansion(fixed_count, perfect_count, query)
        total_sets += set_count
        total_entries += entry_count
    return int(total_sets), int(total_entries)


@kernel
def _expand_chunk(
    records: IndexArray,
    query: Query,
    optional_count: int,
    item_values: NDArray[Any],
    first_entry: int,
    output: ItemsetTable,
) -> None:
    """Enumerate each record's itemsets depth first, into a slice of a table at ``first_entry``.

    Each row of ``stack`` is the previous row with one more item, sorted by ``item_values``, which
    ascend with the codes. Consecutive records mostly share a prefix, whose rows are reused.
    """
    indptr, indices, counts = output
    max_length = 0
    offset = 0
    while offset < len(records):
        max_length = max(max_length, records[offset + 1])
        offset = offset + HEADER_SIZE + records[offset + 1]
    max_perfect_count = max_length if query.kind == FREQUENT else 0
    max_depth = min(max_length, query.max_length, _MAX_CACHED_PREFIXES + max_perfect_count)
    stack = np.empty((max_depth + 1, max_length + SORTED_LANES), item_values.dtype)
    cursors = np.empty(max_depth + 1, np.int64)
    fixed_codes = np.empty(max_length + 1, np.uint32)
    perfect_values = np.empty(max_length + 1, item_values.dtype)
    offset = set_count = entry_count = cached_count = 0
    while offset < len(records):
        count = records[offset]
        start = offset + HEADER_SIZE
        offset = start + records[offset + 1]
        length = perfect_count = 0
        for i in range(start, offset):
            code = records[np.uint64(i)]
            if code >= PERFECT_EXTENSION or i < start + optional_count:
                value = item_values[code & (PERFECT_EXTENSION - 1)]
                perfect_values[np.uint64(perfect_count)] = value
                perfect_count += 1
                continue
            if length >= cached_count or fixed_codes[np.uint64(length)] != code:
                source = min(length, _MAX_CACHED_PREFIXES)
                target = min(length + 1, _MAX_CACHED_PREFIXES)
                insert_sorted(stack, source, target, length, item_values[code])
                fixed_codes[np.uint64(length)] = code
                cached_count = 0
            length += 1
        depth = base_depth = min(length, _MAX_CACHED_PREFIXES)
        cached_count = min(length, _MAX_CACHED_PREFIXES - 1)
        cursor = 0  # the next perfect extension to add
        while True:
            if query.min_length <= length <= query.max_length:
                copy_row(stack, depth, length, indices, entry_count)
                entry_count += length
                indptr[np.uint64(set_count + 1)] = first_entry + entry_count
                counts[np.uint64(set_count)] = count
                set_count += 1
            while depth > base_depth and not _can_grow(length, perfect_count - cursor, query):
                depth -= 1
                length -= 1
                cursor = cursors[np.uint64(depth)] + 1
            if not _can_grow(length, perfect_count - cursor, query):
                break
            insert_sorted(stack, depth, depth + 1, length, perfect_values[np.uint64(cursor)])
            cursors[np.uint64(depth)] = cursor
            depth += 1
            length += 1
            cursor += 1


@inlined
def _can_grow(length: int, remaining: int, query: Query) -> bool:
    """Return whether adding 1 to ``remaining`` items can give a length within the limits."""
    return remaining > 0 and length < query.max_length and length + remaining >= query.min_length
