"""Top-N recommendation: exclusion of seen and blocked items, and the popularity fallback."""

from dataclasses import dataclass, field

import numpy as np

from linkmine.linalg.top_k import INVALID_INDEX, TopK, allocate_heaps
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.training_state import TrainingState
from linkmine.runtime.arrays import BoolArray, IndexArray, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import split_by_size
from linkmine.sparse.build import find_entry
from linkmine.sparse.csr import CSRMatrix

_EXCLUSION_BATCH_SIZE = 1 << 22


@dataclass(frozen=True)
class UserBatch:
    """The users of a query. ``scorer`` accepts only the ``codes`` for which ``is_warm`` is set."""

    codes: IndexArray
    is_warm: BoolArray
    seen: CSRMatrix
    scorer: Scorer
    notes: list[str] = field(default_factory=list)

    @property
    def unknown_count(self) -> int:
        return int(np.count_nonzero(self.codes == INVALID_INDEX))


@dataclass(frozen=True)
class TopNLists:
    """A row of item codes for each user of ``batch``."""

    batch: UserBatch
    top: TopK
    is_fallback: BoolArray
    notes: list[str]


def compute_top_n(
    state: TrainingState,
    batch: UserBatch,
    n: int,
    include_seen: bool,
    blocked: IndexArray | None,
    threads: int,
) -> TopNLists:
    """Rank items for the warm users, and complete every list with popular items."""

    def rank(rows: slice, excluded: CSRMatrix) -> tuple[TopK, BoolArray]:
        top = _rank_warm(batch.scorer, batch.codes[rows], batch.is_warm[rows], n, excluded, threads)
        is_empty = ~top.valid_mask
        if is_empty[:, -1:].any():
            _append_popular(top.indices, state.popularity_order, excluded.indptr, excluded.indices)
            top.scores[is_empty] = 0
        return top, is_empty

    user_count = len(batch.codes)
    seen = CSRMatrix.empty(user_count, len(state.items)) if include_seen else batch.seen
    if blocked is not None and len(blocked) and user_count:
        top = TopK.from_heaps(allocate_heaps(user_count, n))
        is_fallback = np.empty((user_count, n), np.bool_)
        for start, stop in split_by_size(user_count, _EXCLUSION_BATCH_SIZE // len(blocked) + 1):
            rows = slice(start, stop)
            excluded = _add_columns(seen.slice_rows(start, stop), blocked, threads)
            chunk, is_fallback[rows] = rank(rows, excluded)
            top.indices[rows], top.scores[rows] = chunk.indices, chunk.scores
    else:
        top, is_fallback = rank(slice(None), seen)
    notes = []
    if is_fallback.any() and (
        count := int((is_fallback & top.valid_mask)[batch.is_warm].any(axis=1).sum())
    ):
        notes.append(f"Popular items complete {pluralize(count, 'list')}, marked as fallback.")
    return TopNLists(batch, top, is_fallback, notes)


def _rank_warm(
    scorer: Scorer, users: IndexArray, is_warm: BoolArray, n: int, excluded: CSRMatrix, threads: int
) -> TopK:
    """Return the top ``n`` items of each warm user, and an empty row for each other."""
    if is_warm.all():
        return scorer.top_k(users, n, excluded, threads=threads)
    top, rows = TopK.from_heaps(allocate_heaps(len(users), n)), np.flatnonzero(is_warm)
    if len(rows):
        warm = scorer.top_k(users[rows], n, excluded.take(rows), threads=threads)
        top.indices[rows], top.scores[rows] = warm.indices, warm.scores
    return top


def _add_columns(matrix: CSRMatrix, columns: IndexArray, threads: int) -> CSRMatrix:
    """Return the sparsity pattern of ``matrix``, with ``columns`` set in every row."""
    new_rows = np.repeat(np.arange(matrix.n_rows, dtype=np.uint32), len(columns))
    rows = np.append(new_rows, matrix.row_indices())
    indices = np.append(np.tile(columns, matrix.n_rows), matrix.indices)
    shape = matrix.n_rows, matrix.n_columns
    return CSRMatrix.from_entries(rows, indices, None, shape, threads=threads)


@kernel
def _append_popular(
    lists: IndexArray, order: IndexArray, indptr: OffsetArray, indices: IndexArray
) -> None:
    """Fill each row of ``lists`` from ``order``, skipping the items in its CSR row."""
    is_listed = np.zeros(len(order), np.bool_)
    for row, items in enumerate(lists):
        length = 0
        while length < len(items) and items[length] != INVALID_INDEX:
            is_listed[items[length]] = True
            length += 1
        for item in order:
            if length == len(items):
                break
            is_excluded = find_entry(indices, indptr[row], indptr[row + 1], item) >= 0
            if not is_listed[item] and not is_excluded:
                items[length] = item
                length += 1
        for item in items[:length]:
            is_listed[item] = False
