"""Dictionary encoding of a stream of ids into dense codes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.ids.mapping import check_id_capacity
from linkmine.data.ids.string_hash_table import StringHashTable
from linkmine.data.ids.string_views import Cells, StringViews, as_series
from linkmine.data.ids.unicode_normalization import normalise_ids
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import BoolArray, IndexArray, Int64Array
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import parallel_map

_MIN_PARALLEL_SIZE = 1 << 20


class IdEncoder:
    """Encode columns that share one id space, batch by batch.

    Integer ids get codes in ascending order. They are buffered until `finish`, when their range is
    known: a dense range is encoded with a lookup table, a sparse one with a hash table. String ids
    are hashed immediately, and get codes in row-major order of first appearance.
    """

    def __init__(
        self, column_count: int, *, from_text: bool, threads: int | None, normalise: bool = True
    ) -> None:
        self._normalise = normalise
        self._column_count = column_count
        self._has_series = False  # the tokenizer has already stripped string views
        self._from_text = from_text
        self._threads = threads
        self._hash_table: StringHashTable | None = None
        self._batches: list[NDArray[Any]] = []  # row-major integer ids or hash table codes
        self._max_id = 0
        self._allocator = get_allocator()

    def add(self, *columns: Cells) -> None:
        """Append a batch of each column: `StringViews`, Int64 or String, without nulls."""
        ids = interleave_columns(columns)
        self._has_series |= not all(isinstance(column, StringViews) for column in columns)
        if self._hash_table is None:
            if (integers := self._as_integers(ids)) is not None:
                # As uint64, a negative id exceeds 2**63, which selects the sparse encoding.
                max_id = int(integers.view(np.uint64).max(initial=0))
                self._max_id = max(self._max_id, max_id)
                downcast = integers.astype(np.uint32 if max_id < 2**32 else np.int64)
                self._batches.append(self._allocator.spill(downcast))
                return
            self._hash_table = StringHashTable()
            for index, batch in enumerate(self._batches):
                self._batches[index] = self._encode_batch(
                    self._hash_table, as_string_views(pl.Series(batch))
                )
        self._batches.append(self._encode_batch(self._hash_table, as_string_views(ids)))

    def finish(self) -> tuple[pl.Series, list[IndexArray]]:
        """Return the distinct ids, and each column's codes."""
        value_count = sum(map(len, self._batches))
        threads = self._threads if value_count > _MIN_PARALLEL_SIZE else 1
        if self._hash_table is not None:
            ids = self._hash_table.get_strings().to_series().fill_null("")
            code_map = np.arange(len(ids), dtype=np.uint32)
            if (
                self._normalise
                and (normalised := normalise_ids(ids, strip=self._has_series)) is not ids
            ):
                ids, (code_map,) = encode_ids(normalised)
        elif self._max_id < min(4 * value_count + 65_536, 2**32):
            is_present = self._allocator.zeros(self._max_id + 1, np.bool_)
            parallel_map(
                lambda batch: _mark_present(batch, is_present), self._batches, threads=threads
            )
            code_map = self._allocator.empty(len(is_present), np.uint32)
            distinct_ids = self._allocator.empty(int(np.count_nonzero(is_present)) + 1, np.int64)
            _assign_codes(is_present, code_map, distinct_ids)
            ids = pl.Series(distinct_ids[:-1])
        else:
            ids, code_map = self._encode_sparse_integers()
        check_id_capacity(len(ids), "the table")

        columns = self._allocator.empty(
            (self._column_count, value_count // self._column_count), np.uint32
        )
        first_rows = accumulate(
            (len(batch) // self._column_count for batch in self._batches), initial=0
        )
        tasks = list(zip(self._batches, first_rows, strict=False))
        parallel_map(lambda task: _remap_codes(*task, code_map, columns), tasks, threads=threads)
        self._batches = []
        return ids, list(columns)

    def _encode_batch(self, hash_table: StringHashTable, ids: StringViews) -> IndexArray:
        codes = self._allocator.spill(hash_table.encode(ids))
        self._allocator.check_resident_capacity(
            2 * hash_table.n_bytes, "string or sparse integer ids"
        )
        return codes

    def _as_integers(self, ids: Cells) -> Int64Array | None:
        if isinstance(ids, pl.Series) and ids.dtype == pl.Int64:
            return ids.to_numpy()
        return as_string_views(ids).to_integers() if self._from_text else None

    def _encode_sparse_integers(self) -> tuple[pl.Series, IndexArray]:
        hash_table = StringHashTable()
        for index, batch in enumerate(self._batches):
            self._batches[index] = self._encode_batch(
                hash_table, StringViews.from_words(batch.astype(np.int64))
            )
        ids, code_map = np.unique(hash_table.get_first_words().view(np.int64), return_inverse=True)
        return pl.Series(ids), code_map.astype(np.uint32)


def encode_ids(*columns: pl.Series) -> tuple[pl.Series, list[IndexArray]]:
    """Encode complete Int64 or String columns of equal length. See `IdEncoder.finish`."""
    encoder = IdEncoder(len(columns), from_text=False, threads=1, normalise=False)
    encoder.add(*columns)
    return encoder.finish()


def as_string_views(ids: Cells) -> StringViews:
    """Convert ``ids`` to `StringViews`, the key type of the hash table."""
    return ids if isinstance(ids, StringViews) else StringViews.from_series(ids.cast(pl.String))


def interleave_columns(columns: Sequence[Cells]) -> Cells:
    """Flatten equally long ``columns`` in row-major order."""
    if len(columns) == 1:
        return columns[0]
    views = [column for column in columns if isinstance(column, StringViews)]
    if len(views) == len(columns) and np.may_share_memory(views[0].text, views[-1].text):
        # The columns view one buffer, so no text is copied.
        return StringViews(
            views[0].text, np.column_stack([column.ranges for column in views]).ravel()
        )
    series = [as_series(column) for column in columns]
    if all(column.dtype == pl.Int64 for column in series):
        return pl.Series(np.column_stack([column.to_numpy() for column in series]).ravel())
    joined = StringViews.from_series(pl.concat([column.cast(pl.String) for column in series]))
    return StringViews(joined.text, joined.ranges.reshape(len(columns), -1).T.ravel())


@kernel
def _mark_present(values: IndexArray, is_present: BoolArray) -> None:
    """Set ``is_present`` at each of ``values``."""
    for value in values:
        if not is_present[value]:  # a redundant write would invalidate other cores' caches
            is_present[value] = True


@kernel
def _assign_codes(is_present: BoolArray, codes: IndexArray, ids: Int64Array) -> None:
    """Assign ascending codes to the present values, and list them in ``ids``.

    The loop is branchless, so ``ids`` needs one element of padding.
    """
    id_count = 0
    for value in range(len(is_present)):
        codes[value] = id_count
        ids[np.uint64(id_count)] = value
        id_count += is_present[value]


@kernel
def _remap_codes(
    batch: IndexArray, first_row: int, code_map: IndexArray, columns: IndexArray
) -> None:
    """Map the row-major ``batch`` through ``code_map`` into ``columns``, from ``first_row``."""
    column_count = len(columns)
    for column in range(column_count):
        out = columns[column, first_row:]
        for row in range(len(batch) // column_count):
            out[row] = code_map[batch[np.uint64(row * column_count + column)]]
