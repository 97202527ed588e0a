"""Depth-first search of one projection, with tid-lists as bitsets (Eclat; Zaki, 2000).

A perfect extension joins its itemset without branching: flagged when mining frequent itemsets, and
fixed otherwise. If an excluded item is a perfect extension, neither the itemset nor any descendant
is closed (LCM; Uno, Kiyomi and Arimura, 2004). An itemset with no frequent extension is maximal.
"""

from typing import NamedTuple

import numpy as np

from linkmine.rules._mining.itemset_table import FREQUENT, MAXIMAL, Query, grow_buffer
from linkmine.rules._mining.projection import Projection
from linkmine.rules._mining.records import HEADER_SIZE, PERFECT_EXTENSION, append_record
from linkmine.runtime.arrays import IndexArray, Int64Array, UInt64Array
from linkmine.runtime.intrinsics import INTERSECT_LANES, count_trailing_zeros, intersect_bitsets
from linkmine.runtime.jit import inlined, subroutine

FINISHED, OVER_BUDGET, OVER_LIMIT = range(3)
_SLOT_MASK = (1 << 32) - 1
_WORDS_PER_BATCH = 1 << 23


class Prefix(NamedTuple):
    """The itemset ``path[:length]``, in the form of a record. ``path`` has capacity to grow."""

    path: IndexArray
    length: int
    fixed_count: int


class TaskOutput(NamedTuple):
    """A task's ``records[:size]``, and the number of itemsets that each task has found."""

    records: IndexArray
    size: int
    found_counts: Int64Array
    task: int


class BitPlanes(NamedTuple):
    """The layout of weighted rows in a bitset: a row of weight 5 has a bit in planes 0 and 2."""

    shifts: UInt64Array
    """The plane of each word, by which its popcount is shifted left."""
    first_bits: Int64Array
    """The offset of each plane."""


class SearchPlan(NamedTuple):
    """The bitsets to allocate, whether to count pairs first, and the budget of intersections."""

    slot_count: int
    counts_pairs: bool
    budget: int


class _SearchStack(NamedTuple):
    """The state of a depth-first search. A slot is a row of ``bitsets`` and ``codes``."""

    bitsets: UInt64Array
    shifts: UInt64Array
    codes: IndexArray
    entries: Int64Array
    """``count << 32 | slot`` for each extension of each frame."""
    frames: Int64Array
    """``(start, cursor, stop, length, fixed_count)`` for each depth.

    ``entries[start:cursor]`` are excluded items, and ``entries[cursor:stop]`` are candidates by
    ascending count. The cursor is stored as its complement until the candidates are sorted.
    """
    pair_counts: IndexArray
    """The support of each pair of items, or no rows if pairs are not counted."""
    path: IndexArray


@subroutine
def compute_bit_planes(weights: Int64Array) -> BitPlanes:
    """Lay out rows with ``weights``, starting each plane on a word boundary."""
    first_bits = np.zeros(33, np.int64)
    for weight in weights:
        while weight:
            first_bits[count_trailing_zeros(np.uint64(weight)) + 1] += 1
            weight &= weight - 1
    for plane in range(32):
        first_bits[plane + 1] = first_bits[plane] + ((first_bits[plane + 1] + 63) & ~63)
    vector_count = ((first_bits[32] >> 6) + INTERSECT_LANES - 1) // INTERSECT_LANES
    shifts = np.zeros(vector_count * INTERSECT_LANES, np.uint64)
    for plane in range(32):
        for word in range(first_bits[plane] >> 6, first_bits[plane + 1] >> 6):
            shifts[word] = plane
    return BitPlanes(shifts, first_bits)


@inlined
def _fill_bitsets(projection: Projection, next_bits: Int64Array, bitsets: UInt64Array) -> None:
    """Write each item's tid-list, advancing each plane's cursor in ``next_bits``."""
    indptr = projection.indptr
    for item in range(len(projection.codes)):
        for word in range(bitsets.shape[1]):
            bitsets[item, word] = 0
    for row in range(len(projection.weights)):
        weight = projection.weights[row]
        while weight:
            plane = count_trailing_zeros(np.uint64(weight))
            word = next_bits[plane] >> 6
            bit = np.uint64(1) << np.uint64(next_bits[plane] & 63)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                bitsets[projection.indices[entry], np.uint64(word)] |= bit
            next_bits[plane] += 1
            weight &= weight - 1


@inlined
def _count_pairs(projection: Projection, pair_counts: IndexArray) -> None:
    """Count all pairs of items. In sparse rows most are infrequent, and need no intersection."""
    for row in range(len(projection.weights)):
        items = projection.indices[projection.indptr[row] : projection.indptr[row + 1]]
        weight = projection.weights[row]
        for first in items:
            for second in items:
                pair_counts[first, second] += weight


@inlined
def _shell_sort(entries: Int64Array, start: int, stop: int) -> None:
    """Sort ``entries[start:stop]``, which is usually short. NumPy's sort is slow to compile."""
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for index in range(start + gap, stop):
            entry = entries[np.uint64(index)]
            while index >= start + gap and entries[np.uint64(index - gap)] > entry:
                entries[np.uint64(index)] = entries[np.uint64(index - gap)]
                index -= gap
            entries[np.uint64(index)] = entry
        gap //= 3


@subroutine
def search_bitsets(
    projection: Projection,
    planes: BitPlanes,
    plan: SearchPlan,
    prefix: Prefix,
    query: Query,
    output: TaskOutput,
) -> tuple[int, IndexArray, int]:
    """Record every itemset that extends ``prefix``. Return the status, the records and their size.

    The search runs in batches, between which it grows the buffer and checks the limit and budget.
    """
    shifts, first_bits = planes
    slot_count, counts_pairs, budget = plan
    path, length, fixed_count = prefix
    records, size, found_counts, task = output
    item_count = len(projection.codes)
    bitsets = np.empty((slot_count, len(shifts)), np.uint64)
    codes = np.empty(slot_count, np.uint32)
    entries = np.empty(slot_count, np.int64)
    frames = np.empty((item_count + 1, 5), np.int64)
    pair_counts = np.zeros((item_count * counts_pairs, item_count), np.uint32)
    _fill_bitsets(projection, first_bits, bitsets)
    if counts_pairs:
        _count_pairs(projection, pair_counts)
    for slot in range(item_count):
        codes[slot] = projection.codes[slot]
        entries[slot] = projection.counts[slot] << 32 | slot
    _store_frame(frames, 0, 0, ~projection.excluded_count, item_count, length, fixed_count)
    stack = _SearchStack(bitsets, shifts, codes, entries, frames, pair_counts, path)
    depth = 0
    max_record_size = HEADER_SIZE + length + item_count
    work_per_batch = _WORDS_PER_BATCH // (len(shifts) + 32)
    while True:
        if size + max_record_size > len(records):
            records = grow_buffer(records, size, max_record_size)
        depth, size, set_count, work = _resume_search(
            stack, depth, query, records, size, max_record_size, min(work_per_batch, budget)
        )
        found_counts[task] += set_count
        budget -= work
        if depth < 0:
            return FINISHED, records, size
        if found_counts.sum() > query.limit:
            return OVER_LIMIT, records, size
        if budget <= 0:
            return OVER_BUDGET, records, size


@inlined
def _resume_search(
    stack: _SearchStack,
    depth: int,
    query: Query,
    records: IndexArray,
    size: int,
    max_record_size: int,
    max_work: int,
) -> tuple[int, int, int, int]:
    """Search from ``depth`` until it ends, ``max_work`` is spent, or ``records`` is full.

    Returns the depth reached (-1 at the end), the new size, the itemsets found and the work done.
    """
    bitsets, shifts, codes, entries, frames, pair_counts, path = stack
    all_frequent = query.kind == FREQUENT
    set_count = work = 0
    while depth >= 0 and work < max_work and size + max_record_size <= len(records):
        frame = frames[np.uint64(depth)]
        start = frame[0]
        cursor = frame[1]
        stop = frame[2]
        length = frame[3]
        fixed_count = frame[4]
        work += stop - start
        if cursor < 0:
            cursor = ~cursor
            _shell_sort(entries, cursor, stop)
            count = 0
            if query.kind == MAXIMAL:
                count = _intersect_entries(entries, cursor, stop, bitsets, shifts, query)
            # Lookahead: if the union of the candidates is frequent, only it can be maximal.
            if count >= query.min_count:
                if not _has_extension(entries, start, cursor, stop, bitsets, shifts, query):
                    for index in range(cursor, stop):
                        path[length + index - cursor] = codes[entries[index] & _SLOT_MASK]
                    length += stop - cursor
                    size, added = append_record(records, size, path, length, length, count, query)
                    set_count += added
                depth -= 1
                continue

        # Add the candidate at the cursor, and build its child frame from slot `stop` upwards.
        slot = entries[np.uint64(cursor)] & _SLOT_MASK
        count = entries[np.uint64(cursor)] >> 32
        path[np.uint64(length)] = codes[np.uint64(slot)]
        length += 1
        fixed_count += 1
        child_cursor = child_stop = stop
        first = cursor + 1 if all_frequent else start
        last = first if all_frequent and fixed_count >= query.max_length else stop
        has_pairs = depth == 0 and len(pair_counts) > 0
        is_subsumed = False
        for index in range(first, last):
            other = entries[np.uint64(index)] & _SLOT_MASK
            if index == cursor:
                child_cursor = child_stop
            elif not has_pairs or pair_counts[np.uint64(slot), np.uint64(other)] >= query.min_count:
                joint_count = intersect_bitsets(
                    bitsets, slot, bitsets, other, bitsets, child_stop, shifts
                )
                if joint_count < count:
                    entries[np.uint64(child_stop)] = joint_count << 32 | child_stop
                    codes[np.uint64(child_stop)] = codes[np.uint64(other)]
                    child_stop += joint_count >= query.min_count
                elif index > cursor:
                    flag = PERFECT_EXTENSION * all_frequent
                    path[np.uint64(length)] = codes[np.uint64(other)] | flag
                    length += 1
                    fixed_count += not all_frequent
                else:
                    is_subsumed = True
                    break
        frame[1] = cursor + 1
        depth -= cursor + 1 == stop  # the last candidate has no later ones, so no child frame
        if not is_subsumed and (query.kind != MAXIMAL or child_stop == stop):
            size, added = append_record(records, size, path, length, fixed_count, count, query)
            set_count += added
        if (
            not is_subsumed
            and child_cursor < child_stop
            and can_extend(length + child_stop - child_cursor, fixed_count, query)
        ):
            depth += 1
            _store_frame(frames, depth, stop, ~child_cursor, child_stop, length, fixed_count)
    return depth, size, set_count, work


@inlined
def _store_frame(
    frames: Int64Array, depth: int, start: int, cursor: int, stop: int, length: int, fixed: int
) -> None:
    """Write row ``depth`` of `_SearchStack.frames`."""
    frame = frames[np.uint64(depth)]
    frame[0] = start
    frame[1] = cursor
    frame[2] = stop
    frame[3] = length
    frame[4] = fixed


@inlined
def can_extend(reachable_length: int, fixed_count: int, query: Query) -> bool:
    """Return whether an extension of an itemset can be within the length limits."""
    return fixed_count < query.max_length and reachable_length >= query.min_length


@inlined
def _intersect_entries(
    entries: Int64Array,
    start: int,
    stop: int,
    bitsets: UInt64Array,
    shifts: UInt64Array,
    query: Query,
) -> int:
    """Intersect ``entries[start:stop]`` into slot ``stop``, and return the count.

    Stops early below ``query.min_count``. A single entry gives 0.
    """
    slot = entries[start] & _SLOT_MASK
    count = 0
    for index in range(start + 1, stop):
        other = entries[index] & _SLOT_MASK
        count = intersect_bitsets(bitsets, slot, bitsets, other, bitsets, stop, shifts)
        slot = stop
        if count < query.min_count:
            break
    return count


@inlined
def _has_extension(
    entries: Int64Array,
    start: int,
    stop: int,
    slot: int,
    bitsets: UInt64Array,
    shifts: UInt64Array,
    query: Query,
) -> bool:
    """Return whether one of ``entries[start:stop]`` is a frequent extension of ``slot``."""
    for index in range(start, stop):
        other = entries[index] & _SLOT_MASK
        count = intersect_bitsets(bitsets, slot, bitsets, other, bitsets, slot + 1, shifts)
        if count >= query.min_count:
            return True
    return False
