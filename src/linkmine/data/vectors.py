"""The container of feature vectors, with one row per item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import (
    align_by_index,
    find_codes,
    resolve_row_ids,
)
from linkmine.data.labels import as_labels, parse_partial_labels
from linkmine.data.shapes import check_ordered
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, pluralize
from linkmine.runtime.validation import check_int, check_seed

MAX_MAGNITUDE = 1e100  # so that sums of squares stay finite


@dataclass(frozen=True, repr=False, eq=False)
class Vectors:
    """Finite feature vectors. Create them with `linkmine.read_vectors` or `from_array`.

    Attributes
    ----------
    ids
        The id of each row. If the source has none, the row indices.
    values
        An array of floats, or a SciPy ``csr_array``.
    labels
        Each row's class or null, if the source has any.
    columns
        The names of the dimensions, if the source has any.
    info
        ``origin`` and ``notes``.
    unused_columns
        The columns of the input table that were not read.
    """

    ids: pl.Series
    values: Any
    labels: pl.Series | None
    columns: list[str]
    info: dict[str, Any]
    unused_columns: tuple[str | int, ...] = ()

    @classmethod
    def from_array(
        cls,
        array: Any,
        ids: Any = None,
        labels: Any = None,
        *,
        origin: str = "the array",
        columns: list[str] | None = None,
        notes: list[str] | None = None,
    ) -> Self:
        """Wrap rows, an array or a sparse matrix. Each image of an image array becomes a row."""
        values, notes = _as_floats(array, origin), notes or []
        row_count = values.shape[0]
        row_ids = resolve_row_ids(ids, row_count, origin)
        _check_finite(values, row_ids, origin)
        if isinstance(labels, Mapping):
            indices = pl.repeat(None, row_count, dtype=pl.Int64, eager=True)
            indices.scatter(find_codes(row_ids, labels, "node"), np.arange(len(labels)))
            labels = as_labels(labels.values()).gather(indices)
        elif labels is not None:
            labels = parse_partial_labels(align_by_index(labels, row_ids), row_count, notes)
        info = {"origin": origin, "notes": notes}
        return cls(row_ids.alias("node"), values, labels, columns or [], info)

    @property
    def n_dimensions(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def sample(self, n: int, seed: int = 0) -> Vectors:
        """Return a random sample of ``n`` rows, in their original order.

        All labelled rows are included if there are at most ``n / 2`` of them.
        """
        if check_int("the sample", n, 1) >= len(self):
            return self
        sort_keys = np.random.default_rng(check_seed(seed)).random(len(self))
        note = f"Kept a random {n:,} of {len(self):,}"
        if self.labels is not None and 0 < 2 * self.labels.count() <= n:
            sort_keys[self.labels.is_not_null().to_numpy()] = -1
            note += ", with all that have a label"
        rows = np.sort(np.argpartition(sort_keys, n)[:n])
        labels = None if self.labels is None else self.labels.gather(rows)
        info = {**self.info, "notes": [*self.info["notes"], f"{note}."]}
        return replace(
            self, ids=self.ids.gather(rows), values=self.values[rows], labels=labels, info=info
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __str__(self) -> str:
        size = f"{pluralize(len(self), 'vector')} of {pluralize(self.n_dimensions, 'number')}"
        return size if self.labels is None else f"{size}, {self.labels.count():,} labelled"

    def __repr__(self) -> str:
        return f"<Vectors: {self}>"


def _as_floats(array: Any, origin: str) -> Any:
    if is_sparse := hasattr(array, "tocsr"):
        from scipy.sparse import csr_array

        values: Any = csr_array(array, copy=True)
        values.sum_duplicates()
    else:
        values = _as_array(array, origin)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{origin} must hold real numbers, not {values.dtype}")
    if values.ndim < 1 + is_sparse or 0 in values.shape:
        raise InputError(f"{origin} holds no vectors: its shape is {values.shape}")
    values = values.astype(np.float32 if np.can_cast(values.dtype, "f4") else float, copy=False)
    return values if is_sparse else np.ascontiguousarray(values.reshape(len(values), -1))


def _as_array(rows: Any, origin: str) -> Any:
    check_ordered(rows, f"the rows of {origin}")
    if not hasattr(rows, "__array__") or (rows := np.asanyarray(rows)).dtype == object:
        rows = list(rows) if np.iterable(rows) else []
        sizes = [np.size(row) for row in rows]
        if ragged_row := next((row for row, size in enumerate(sizes) if size != sizes[0]), 0):
            raise InputError(
                f"{origin}: vectors must have one length, but row 0 has "
                f"{pluralize(sizes[0], 'number')} and row {ragged_row} has {sizes[ragged_row]:,}"
            )
    return np.ma.filled(rows.astype(float), np.nan) if np.ma.is_masked(rows) else np.asarray(rows)


def _check_finite(values: Any, ids: pl.Series, origin: str) -> None:
    elements = values.ravel() if isinstance(values, np.ndarray) else values.data
    if max(-float(elements.min(initial=0)), float(elements.max(initial=0))) <= MAX_MAGNITUDE:
        return
    index = int((np.abs(elements, dtype=float) <= MAX_MAGNITUDE).argmin())
    is_dense = isinstance(values, np.ndarray)
    row = index // values.shape[1] if is_dense else values.indptr.searchsorted(index, "right") - 1
    formatted = "NaN" if np.isnan(elements[index]) else f"{elements[index]:g}"
    raise InputError(
        f"{origin}: the vector of {format_value(ids[int(row)])} holds {formatted}. "
        f"Values must be finite and within {MAX_MAGNITUDE:g}"
    )
