"""Eclat: project the database on one pivot item at a time, and search each projection with bitsets.

Bitsets are slow on a projection that is large and sparse, or that keeps shrinking as duplicate rows
merge. Such a projection becomes a database, and is projected again.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from linkmine.rules._mining.eclat_bitset import (
    FINISHED,
    OVER_LIMIT,
    Prefix,
    SearchPlan,
    TaskOutput,
    can_extend,
    compute_bit_planes,
    search_bitsets,
)
from linkmine.rules._mining.itemset_table import (
    FREQUENT,
    MAXIMAL,
    Query,
    ResultLimitError,
    grow_buffer,
)
from linkmine.rules._mining.projection import (
    Database,
    Projection,
    WeightedRows,
    count_cooccurrences,
    project_database,
    reduce_rows,
)
from linkmine.rules._mining.records import HEADER_SIZE, PERFECT_EXTENSION, append_record
from linkmine.runtime.arrays import BoolArray, IndexArray, Int64Array, as_readonly
from linkmine.runtime.intrinsics import INTERSECT_LANES
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import Chunks, run_with_polling, split_by_entries
from linkmine.runtime.progress import Progress
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix

_MAX_BITSET_WORDS = 1 << 24  # per thread
_UNLIMITED_BUDGET = 1 << 62


class _Branch(NamedTuple):
    """The pivots ``start:stop`` of a database, with which ``path`` has yet to be extended."""

    database: Database
    start: int
    stop: int
    path: IndexArray
    fixed_count: int


def run_eclat(
    baskets: CSRMatrix, is_allowed: BoolArray, required: IndexArray, query: Query, engine: Engine
) -> list[IndexArray]:
    """Mine the itemsets of ``query`` over the allowed items, and return chunks of records.

    Every basket must contain the ``required`` items, with which each record starts, unflagged.
    """
    if baskets.n_rows < query.min_count:
        return []
    counts = baskets.column_sums.astype(np.int64) * is_allowed
    counts[required] = 0
    perfect = np.flatnonzero(counts == baskets.n_rows).astype(np.uint32)
    counts[perfect] = 0
    flag = np.uint32(PERFECT_EXTENSION if query.kind == FREQUENT else 0)
    path = np.concatenate([required, perfect | flag])
    fixed_count = len(required) if query.kind == FREQUENT else len(path)
    database = _reduce_baskets(baskets, counts, query.min_count, engine.threads)

    can_grow = fixed_count < query.max_length
    chunks = split_by_entries(database.tid_indptr, cost=256) if can_grow else []
    # One counter per task, then one for this thread. Kernels stop when the sum exceeds the limit.
    found_counts = np.zeros(len(chunks) + 1, np.int64)
    root_records = []
    if query.kind != MAXIMAL or not len(database.codes):
        root = np.empty(HEADER_SIZE + len(path), np.uint32)
        size, found_counts[-1] = _record_root(root, path, fixed_count, baskets.n_rows, query)
        root_records.append(root[:size])

    run_tasks = engine.create_runner(
        partial(_run_task, database, chunks, path, fixed_count, query, found_counts)
    )
    with Progress("Mining") as progress:
        try:
            results = run_with_polling(
                lambda: run_tasks(range(len(chunks))),
                lambda: progress.update(np.count_nonzero(found_counts[:-1]) / max(len(chunks), 1)),
            )
        except BaseException:
            found_counts[-1] = query.limit + 1  # stops the running kernels
            raise
    if found_counts[-1] + sum(set_count for _, set_count in results) > query.limit:
        raise ResultLimitError
    return root_records + [records for records, _ in results]


def _reduce_baskets(
    baskets: CSRMatrix, counts: Int64Array, min_count: int, threads: int
) -> Database:
    """Drop the infrequent items, and merge the baskets that become equal."""
    codes = np.flatnonzero(counts >= min_count).astype(np.uint32)
    item_map = np.zeros(len(counts), np.uint32)
    item_map[codes] = np.arange(1, len(codes) + 1)
    indptr, indices, weights, _ = reduce_rows(
        WeightedRows(baskets.indptr, baskets.indices, np.ones(baskets.n_rows, np.int64)),
        tids=as_readonly(np.arange(baskets.n_rows, dtype=np.uint32)),
        item_map=item_map,
        min_item=0,
        excluded_count=0,
        capacity=int(counts[codes].sum()),
    )
    projection = Projection(
        indptr, indices, weights, codes, counts[codes], excluded_count=0, merged_count=0
    )
    return _build_database(projection, threads)


def _build_database(projection: Projection, threads: int | None) -> Database:
    """Build tid-lists, with items renumbered by ascending count, which keeps projections small."""
    first, order = projection.excluded_count, np.arange(len(projection.codes))
    order[first:] = first + np.argsort(projection.counts[first:], kind="stable")
    # A transpose accepts unsorted rows and returns sorted ones.
    unsorted = CSRMatrix(projection.indptr, projection.indices, None, len(order))
    by_item = unsorted.transpose(threads=threads).take(order)
    by_row = by_item.transpose(threads=threads)
    arrays = by_row.indptr, by_row.indices, projection.weights, by_item.indptr, by_item.indices
    return Database(*arrays, projection.codes[order], projection.counts[order], first)


def _run_task(
    database: Database,
    chunks: Chunks,
    path: IndexArray,
    fixed_count: int,
    query: Query,
    found_counts: Int64Array,
    task: int,
) -> tuple[IndexArray, int]:
    """Return one chunk's records and itemset count. Each process has its own ``found_counts``."""
    found_counts = np.require(found_counts, requirements="W")
    found_counts[task] = 0
    root = _Branch(database, *chunks[task], path, fixed_count)
    records = _search_branch(root, query, found_counts, task)
    # A task that the others stopped has an incomplete count, so only the sum shows the overflow.
    is_complete = found_counts.sum() <= query.limit
    return records, int(found_counts[task] if is_complete else query.limit + 1)


def _search_branch(root: _Branch, query: Query, found_counts: Int64Array, task: int) -> IndexArray:
    """Search depth first, pushing each projection that `_search_pivots` returns as a new branch."""
    records, size = np.empty(1 << 12, np.uint32), 0
    stack = [root]
    while stack and found_counts.sum() <= query.limit:
        branch = stack.pop()
        path = np.concatenate([branch.path, branch.database.codes])
        prefix = Prefix(path, len(branch.path), branch.fixed_count)
        output = TaskOutput(records, size, found_counts, task)
        pivot, length, fixed_count, records, size, projection = _search_pivots(
            branch.start, branch.stop, branch.database, prefix, query, _MAX_BITSET_WORDS, output
        )
        if projection is not None:
            stack.append(branch._replace(start=pivot + 1))
            child = _build_database(projection, threads=1)
            pivots = (child.excluded_count, len(child.codes))
            stack.append(_Branch(child, *pivots, path[:length], fixed_count))
    return records[:size]


@kernel
def _record_root(
    records: IndexArray, path: IndexArray, fixed_count: int, count: int, query: Query
) -> tuple[int, int]:
    """Write the record of the items that every basket contains."""
    return append_record(records, 0, path, len(path), fixed_count, count, query)


@kernel
def _search_pivots(
    start: int,
    stop: int,
    database: Database,
    prefix: Prefix,
    query: Query,
    max_words: int,
    output: TaskOutput,
) -> tuple[int, int, int, IndexArray, int, Projection | None]:
    """Search the subtree of each pivot, until one's projection is cheaper to project again.

    Returns that pivot, the length and fixed count of its path, the records, their size, and its
    projection. The projection is None when no pivot is left to search.
    """
    path, prefix_length, prefix_fixed_count = prefix
    records, size, found_counts, task = output
    item_count = len(database.codes)
    pair_counts = np.zeros(item_count, np.int64)
    item_map = np.zeros(item_count, np.uint32)
    cooccurring = np.empty(item_count + 1, np.uint32)
    extensions = np.empty(item_count, np.uint32)
    for pivot in range(start, stop):
        count = database.counts[pivot]
        path[prefix_length] = database.codes[pivot]
        length = prefix_length + 1
        fixed_count = prefix_fixed_count + 1
        seen_count = 0
        if query.kind != FREQUENT or fixed_count < query.max_length:
            seen_count = count_cooccurrences(database, pivot, query, pair_counts, cooccurring)
        is_subsumed, extension_count, excluded_count, perfect_count = _partition_extensions(
            database, pivot, cooccurring[:seen_count], pair_counts, query, extensions, path[length:]
        )
        length += perfect_count
        fixed_count += perfect_count * (query.kind != FREQUENT)
        if not is_subsumed and (query.kind != MAXIMAL or extension_count == 0):
            if size + HEADER_SIZE + length > len(records):
                records = grow_buffer(records, size, HEADER_SIZE + length)
            size, set_count = append_record(records, size, path, length, fixed_count, count, query)
            found_counts[task] += set_count
        if (
            not is_subsumed
            and extension_count > excluded_count
            and can_extend(length + extension_count - excluded_count, fixed_count, query)
        ):
            projection = project_database(
                database, pivot, extensions[:extension_count], excluded_count, pair_counts, item_map
            )
            planes = compute_bit_planes(projection.weights)
            plan = _plan_search(projection, len(planes.shifts), query, max_words)
            if plan.budget == 0:
                return pivot, length, fixed_count, records, size, projection
            previous_size = size
            previous_found = found_counts[task]
            child_prefix = Prefix(path, length, fixed_count)
            child_output = TaskOutput(records, size, found_counts, task)
            status, records, size = search_bitsets(
                projection, planes, plan, child_prefix, query, child_output
            )
            if status == OVER_LIMIT:
                break
            if status != FINISHED:  # roll back the partial search
                found_counts[task] = previous_found
                return pivot, length, fixed_count, records, previous_size, projection
        for item in cooccurring[:seen_count]:
            pair_counts[item] = 0
        if pivot % 16 == 0 and found_counts.sum() > query.limit:
            break
    return stop, 0, 0, records, size, None


@inlined
def _partition_extensions(
    database: Database,
    pivot: int,
    cooccurring: IndexArray,
    pair_counts: Int64Array,
    query: Query,
    extensions: IndexArray,
    perfect_codes: IndexArray,
) -> tuple[bool, int, int, int]:
    """Write the perfect extensions to ``perfect_codes``, and other frequent ones to ``extensions``.

    Excluded items come first in ``extensions``. Returns whether an excluded item is a perfect
    extension, and otherwise the numbers of extensions, excluded items and perfect extensions.
    """
    extension_count = excluded_count = perfect_count = 0
    for item in cooccurring:
        if item == pivot or pair_counts[item] < query.min_count:
            continue
        if pair_counts[item] == database.counts[pivot]:
            if item < pivot:
                return True, 0, 0, 0
            flag = PERFECT_EXTENSION * (query.kind == FREQUENT)
            perfect_codes[perfect_count] = database.codes[item] | flag
            perfect_count += 1
            continue
        extensions[extension_count] = item
        if item < pivot:
            extensions[extension_count] = extensions[excluded_count]
            extensions[excluded_count] = item
            excluded_count += 1
        extension_count += 1
    return False, extension_count, excluded_count, perfect_count


@inlined
def _plan_search(
    projection: Projection, word_count: int, query: Query, max_words: int
) -> SearchPlan:
    """Compare a bitset search with another projection, by costs in approximate nanoseconds.

    A budget of 0 means that the bitset search should not start.
    """
    item_count = len(projection.codes)
    candidate_count = item_count - projection.excluded_count
    max_length = squared_lengths = 0
    for row in range(len(projection.weights)):
        length = projection.indptr[row + 1] - projection.indptr[row]
        max_length = max(max_length, length)
        squared_lengths += length * length
    slot_count = item_count * (min(max_length, query.max_length) + 2) + 2
    pair_count = candidate_count * (candidate_count // 2 if query.kind == FREQUENT else item_count)
    cost_per_pair = 3 + word_count // INTERSECT_LANES
    bitset_cost = pair_count * cost_per_pair
    counting_cost = squared_lengths + pair_count + item_count * item_count // 8
    entry_count = len(projection.indices)
    projection_cost = 100_000 + 500 * candidate_count + 20 * entry_count + squared_lengths
    if min(bitset_cost, counting_cost) > projection_cost or slot_count * word_count > max_words:
        return SearchPlan(slot_count, False, 0)
    counts_pairs = 2 * counting_cost < bitset_cost and item_count * item_count < max_words
    row_count = len(projection.weights)
    is_shrinking = word_count > 2 * INTERSECT_LANES and 3 * projection.merged_count > row_count
    budget = 1 + projection_cost // cost_per_pair if is_shrinking else _UNLIMITED_BUDGET
    return SearchPlan(slot_count, counts_pairs, budget)
