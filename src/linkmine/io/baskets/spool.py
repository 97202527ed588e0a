"""Baskets kept in a temporary file, for inputs that are larger than memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from linkmine.data.baskets import BasketSource, build_basket_info, sort_items
from linkmine.data.ids.encoder import as_string_views, encode_ids
from linkmine.data.ids.mapping import ids_from_text
from linkmine.data.ids.string_hash_table import StringHashTable
from linkmine.data.ids.string_views import Cells, as_series
from linkmine.data.ids.unicode_normalization import normalise_equivalent_ids
from linkmine.runtime.arrays import Int64Array, UInt64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value
from linkmine.sparse.csr import CSRMatrix

_ENTRIES_PER_BLOCK = 1 << 21


class SpooledBaskets(BasketSource):
    """Baskets parsed once and stored on disk at four bytes per entry, with item names in memory."""

    def __init__(
        self, lists: Iterable[tuple[Cells, Int64Array]], origin: str, layout: str, notes: list[str]
    ) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._batches: list[tuple[int, int]] = []  # (basket count, entry count)
        hash_table = StringHashTable()
        for items, lengths in lists:
            self._file.write(lengths.astype(np.uint32).tobytes())
            self._file.write(hash_table.encode(as_string_views(items)).tobytes())
            self._batches.append((len(lengths), len(items)))
        if self.n_baskets >= 2**31:
            raise InputError(
                f"{origin}: {self.n_baskets:,} baskets exceed the limit of {2**31 - 1:,}"
            )
        names = ids_from_text(normalise_equivalent_ids(hash_table.get_strings().to_series()))
        distinct, (merged,) = encode_ids(names)
        items, codes = sort_items(distinct, np.ones(len(distinct), np.bool_))
        self.items, self._codes = items.alias("item"), codes[merged]
        duplicate_count = sum(entries for _, entries in self._batches) - int(self.item_counts.sum())
        self.layout = layout
        self.info = build_basket_info(origin, layout, self.items, duplicate_count, notes)

    @property
    def n_baskets(self) -> int:
        return sum(baskets for baskets, _ in self._batches)

    def iter_blocks(self) -> Iterator[CSRMatrix]:
        offset, lengths, codes = 0, [], []
        for batch_number, (n_baskets, n_entries) in enumerate(self._batches, 1):
            self._file.seek(offset)
            words = np.frombuffer(self._file.read(4 * (n_baskets + n_entries)), np.uint32)
            offset += words.nbytes
            lengths.append(words[:n_baskets])
            codes.append(self._codes[words[n_baskets:]])
            if sum(map(len, codes)) >= _ENTRIES_PER_BLOCK or batch_number == len(self._batches):
                sizes = np.concatenate(lengths)
                rows = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
                shape = len(sizes), self.n_items
                yield CSRMatrix.from_entries(rows, np.concatenate(codes), None, shape, threads=1)
                lengths, codes = [], []


def group_by_order(
    read_batches: Callable[[], Iterable[tuple[Cells, Cells, Int64Array]]], origin: str
) -> Iterator[tuple[Cells, Int64Array]]:
    """Group a long table's batches into baskets. The rows of an order must be contiguous.

    That is checked with an 8-byte hash per order, the only memory that grows with the file.
    """
    batch_hashes = [np.empty(0, np.uint64)]
    last_order = pl.Series(dtype=pl.String)
    items = pl.Series(dtype=pl.String)
    last_length = np.empty(0, np.int64)
    for batch_orders, batch_items, batch_lengths in read_batches():
        # The last order of a batch may continue in the next, so it is carried over.
        orders = pl.concat([last_order, as_series(batch_orders).cast(pl.String)])
        items = pl.concat([items, as_series(batch_items).cast(pl.String)], rechunk=True)
        if orders.is_empty():
            continue
        starts = np.flatnonzero(orders.ne_missing(orders.shift()).to_numpy())
        lengths = np.add.reduceat(np.concatenate([last_length, batch_lengths]), starts)
        batch_hashes.append(orders.gather(starts[:-1]).hash().to_numpy())
        complete_count = int(lengths[:-1].sum())
        yield items[:complete_count], lengths[:-1]
        last_order, items, last_length = orders[-1:], items[complete_count:], lengths[-1:]
    yield items, last_length
    hashes = np.concatenate([*batch_hashes, last_order.hash().to_numpy()])
    hashes.sort()
    if len(repeated_hashes := hashes[1:][hashes[1:] == hashes[:-1]]):
        _check_contiguous((orders for orders, _, _ in read_batches()), repeated_hashes, origin)


def _check_contiguous(batches: Iterable[Cells], repeated_hashes: UInt64Array, origin: str) -> None:
    """Rescan the orders with repeated hashes, and raise for one that is not contiguous."""
    started: set[str] = set()
    last = pl.Series([None], dtype=pl.String)
    for batch in batches:
        orders = pl.concat([last, as_series(batch).cast(pl.String)])
        starts = orders[1:].filter(orders[1:].ne_missing(orders[:-1]))
        last = orders[-1:]
        for order in starts.filter(starts.hash().is_in(pl.Series(repeated_hashes).implode())):
            if order in started:
                raise InputError(
                    f"{origin}: the rows of order {format_value(order)} are not contiguous. "
                    "Sort the file by order, or read it into memory"
                )
            started.add(order)
