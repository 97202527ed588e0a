"""Containers of market baskets (transactions), for frequent itemset and rule mining."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from linkmine.data.columns import Column, is_frame
from linkmine.data.entries import BasketEntries, build_basket_entries
from linkmine.data.ids.list_columns import ListColumnBuilder
from linkmine.data.ids.mapping import ids_from_objects
from linkmine.data.ids.unicode_normalization import describe_similar_ids
from linkmine.data.shapes import check_scalars, is_boolean_mask, list_members
from linkmine.runtime.arrays import BoolArray, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.sparse.csr import CSRMatrix


class BasketSource(ABC):
    """A re-iterable sequence of baskets, read one block at a time.

    Attributes
    ----------
    items
        The item ids in ascending order: integers or strings.
    layout
        The input layout: ``long``, ``lines``, ``onehot`` or ``attributes``.
    first_values
        The item that encodes each attribute's first value.
    info
        Input metadata: ``origin``, ``layout``, ``repeats_merged`` and ``notes``.
    """

    items: pl.Series
    layout: str
    first_values: Sequence[str] = ()
    info: Mapping[str, Any]

    @property
    @abstractmethod
    def n_baskets(self) -> int: ...

    @abstractmethod
    def iter_blocks(self) -> Iterator[CSRMatrix]:
        """Yield blocks of consecutive baskets: one row per basket, one column per item."""

    @property
    def n_items(self) -> int:
        return len(self.items)

    @cached_property
    def item_counts(self) -> Int64Array:
        """The number of baskets that contain each item (its support count)."""
        counts = sum((block.column_sums for block in self.iter_blocks()), np.zeros(self.n_items))
        return counts.astype(np.int64)

    @cached_property
    def list_builder(self) -> ListColumnBuilder:
        """The builder of list columns, cached so that all results have the same dtype."""
        return ListColumnBuilder(self.items)

    def __str__(self) -> str:
        return f"{pluralize(self.n_baskets, 'basket')} of {pluralize(self.n_items, 'item')}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"


class Baskets(BasketSource):
    """Market baskets (transactions): sets of items, stored in memory as a sparse matrix.

    Create them with `linkmine.read_baskets` or a ``from_*`` method.

    Attributes
    ----------
    ids
        Each basket's order id, or its 1-based number. Integer ids are in ascending order, and
        string ids in order of first appearance.
    contents
        A CSR matrix whose row ``i`` holds the indices in ``items`` of the items in basket ``i``.
    unused_columns
        The columns of the input table that were not read.
    """

    def __init__(
        self,
        ids: pl.Series,
        items: pl.Series,
        contents: CSRMatrix,
        info: Mapping[str, Any],
        layout: str = "lines",
        first_values: Sequence[str] = (),
        unused_columns: Sequence[str | int] = (),
    ) -> None:
        self.ids = ids.alias("basket")
        self.items = items.alias("item")
        self.contents = contents
        self.info = info
        self.layout = layout
        self.first_values = first_values
        self.unused_columns = unused_columns

    @classmethod
    def from_lists(cls, baskets: Iterable[Iterable[object]], *, threads: int | None = None) -> Self:
        """Build baskets from one collection of items per basket. Empty baskets are kept.

        An array of zeros and ones is a one-hot table, whose items are its column numbers from 0.

        Examples
        --------
        >>> Baskets.from_lists([["tea", "milk"], ["tea", "tea"], []])
        <Baskets: 3 baskets of 2 items>
        """
        if isinstance(baskets, str | bytes | Mapping) or is_frame(baskets):
            raise InputError(
                "from_lists takes a list of lists; from_table takes tables, read_baskets files"
            )
        if isinstance(baskets, np.ndarray) and baskets.ndim == 2 and np.isin(baskets, (0, 1)).all():
            baskets = map(np.flatnonzero, baskets)
        flat_items: list[object] = []
        indptr = [0]
        for basket in baskets:
            if isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
                raise InputError(
                    f"basket {len(indptr)} is {format_value(basket)}, not a collection of items"
                )
            if not isinstance(basket, list) and isinstance(basket, Mapping):
                if any(isinstance(value, str) for value in basket.values()):
                    raise InputError(
                        f"basket {len(indptr)} is the record {format_value(basket)}, not a "
                        "collection of items: pass records as a table, such as "
                        "polars.DataFrame(records)"
                    )
                flat_items.extend(list_members(basket))
            else:
                flat_items.extend(basket)
            indptr.append(len(flat_items))
        check_scalars(flat_items, "the items of a basket")
        if is_boolean_mask(flat_items):
            raise InputError("the baskets hold booleans: pass one-hot rows as a NumPy array")
        items = ids_from_objects(flat_items)
        if items.has_nulls():
            basket_number = np.searchsorted(indptr, items.is_null().arg_true()[0], "right")
            raise InputError(f"basket {basket_number} holds None or NaN, which is not a valid item")
        entries = build_basket_entries(
            [(items, np.diff(indptr))], "the lists", [], from_text=False, threads=threads
        )
        return cls.assemble(entries, threads=threads)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        layout: str | None = None,
        order: Column | Sequence[Column] | None = None,
        item: Column | None = None,
        ignore: Column | Sequence[Column] = (),
        bins: int = 3,
        binning: str = "frequency",
        threads: int | None = None,
    ) -> Baskets:
        """Read a Polars, pandas or Arrow table, with the options of `linkmine.read_baskets`."""
        if not is_frame(table):
            raise InputError(
                "from_table takes a Polars, pandas or Arrow table; from_lists takes lists"
            )
        from linkmine.io.baskets.reader import read_baskets

        options: dict[str, Any] = {"layout": layout, "order": order, "item": item, "ignore": ignore}
        return read_baskets(table, **options, bins=bins, binning=binning, threads=threads)

    @classmethod
    def assemble(cls, entries: BasketEntries, *, threads: int | None = None) -> Self:
        """Sort ``entries``, merge duplicates, and drop items that occur in no basket."""
        threads = resolve_thread_count(threads)
        is_used = np.zeros(len(entries.items), np.bool_)
        is_used[entries.item_codes] = True
        items, codes = sort_items(entries.items, is_used)
        shape = (len(entries.ids), len(items))
        contents = CSRMatrix.from_entries(
            entries.basket_codes, codes[entries.item_codes], None, shape, threads=threads
        )
        duplicate_count = len(entries.item_codes) - contents.n_entries
        info = build_basket_info(
            entries.origin, entries.layout, items, duplicate_count, entries.notes
        )
        info |= {"first_values": list(entries.first_values), "schema": entries.schema}
        unused = entries.schema["unused"] if entries.schema else ()
        return cls(entries.ids, items, contents, info, entries.layout, entries.first_values, unused)

    @property
    def n_baskets(self) -> int:
        return self.contents.n_rows

    def iter_blocks(self) -> Iterator[CSRMatrix]:
        yield self.contents

    def split(self, share: float, seed: int | None = None) -> tuple[Baskets, Baskets]:
        """Split into training and holdout baskets, with the fraction ``share`` in the holdout.

        The holdout is the last baskets, or a random sample if ``seed`` is set. If the order
        numbers descend, as in ``#1003``, ``#1002``, the first baskets count as the last.
        """
        holdout_count = round(share * self.n_baskets) if 0 < share < 1 else 0
        if not 0 < holdout_count < self.n_baskets:
            raise InputError(
                f"holding out {share} of {pluralize(self.n_baskets, 'basket')} "
                "leaves the training or holdout set empty"
            )
        rows = np.arange(self.n_baskets)
        if seed is not None:
            rows = np.random.default_rng(seed).permutation(rows)
        elif _are_descending(self.ids):
            rows = rows[::-1]
        return self._take(np.sort(rows[:-holdout_count])), self._take(
            np.sort(rows[-holdout_count:])
        )

    def _take(self, rows: Int64Array) -> Baskets:
        ids, contents = self.ids.gather(rows), self.contents.take(rows)
        return Baskets(
            ids,
            self.items,
            contents,
            self.info,
            self.layout,
            self.first_values,
            self.unused_columns,
        )

    def to_polars(self) -> pl.DataFrame:
        """Return one row of ``basket`` and ``item`` per entry. Empty baskets have no rows."""
        return pl.DataFrame(
            [self.ids.gather(self.contents.row_indices()), self.items.gather(self.contents.indices)]
        )

    def to_lists(self) -> list[list[Any]]:
        """Return each basket's items as a list, in ascending order."""
        values = self.list_builder.physical_ids[self.contents.indices]
        return self.list_builder.build_column(self.contents.indptr, values).to_list()


def _are_descending(ids: pl.Series) -> bool:
    """Test whether over 90% of the ids' numeric suffixes decrease, as in a newest-first export."""
    numbers = ids.cast(pl.String).str.extract(r"(\d{1,18})$").cast(pl.Int64, strict=False)
    return (numbers.diff() < 0).sum() > 0.9 * (len(ids) - 1)


def sort_items(items: pl.Series, keep: BoolArray) -> tuple[pl.Series, IndexArray]:
    """Sort the ``items`` that ``keep`` selects. Also return the map from old to new codes."""
    order = items.arg_sort().to_numpy()
    order = order[keep[order]]
    codes = np.zeros(len(items), np.uint32)
    codes[order] = np.arange(len(order), dtype=np.uint32)
    return items.gather(order), codes


def build_basket_info(
    origin: str, layout: str, items: pl.Series, duplicate_count: int, notes: list[str]
) -> dict[str, Any]:
    """Build `BasketSource.info`."""
    if duplicate_count > 0:
        note = f"Items repeated within a basket ({duplicate_count:,}) were merged and count once."
        notes = [*notes, note]
    return {
        "origin": origin,
        "layout": layout,
        "repeats_merged": duplicate_count,
        "notes": [*notes, *describe_similar_ids(items)],
    }
