"""Basket entries in input order, before they are sorted and merged."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.string_views import Cells
from linkmine.runtime.arrays import IndexArray, Int64Array


@dataclass(frozen=True)
class BasketEntries:
    """Entry ``i`` puts ``items[item_codes[i]]`` in the basket ``ids[basket_codes[i]]``."""

    origin: str
    layout: str
    ids: pl.Series
    items: pl.Series
    basket_codes: IndexArray
    item_codes: IndexArray
    notes: list[str]
    first_values: list[str] = field(default_factory=list)
    """The item that encodes each attribute's first value."""
    schema: dict[str, Any] | None = None


def generate_basket_ids(basket_count: int) -> pl.Series:
    """Return the ids 1 to ``basket_count``, which match row numbers."""
    return pl.Series(np.arange(1, basket_count + 1))


def build_basket_entries(
    batches: Iterable[tuple[Cells, Int64Array]],
    origin: str,
    notes: list[str],
    *,
    from_text: bool,
    threads: int | None,
) -> BasketEntries:
    """Build entries from batches, each a pair of concatenated items and basket lengths."""
    encoder = IdEncoder(1, from_text=from_text, threads=threads)
    lengths = [np.empty(0, np.int64)]
    for items, batch_lengths in batches:
        encoder.add(items)
        lengths.append(batch_lengths)
    item_ids, (item_codes,) = encoder.finish()
    sizes = np.concatenate(lengths)
    basket_codes = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    return BasketEntries(
        origin, "lines", generate_basket_ids(len(sizes)), item_ids, basket_codes, item_codes, notes
    )
