"""Monotone submodular objectives for `lazy_greedy`: facility location and coverage."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.ids.mapping import generate_ids, parse_declared_ids
from linkmine.influence.submodular.lazy_greedy import SubmodularState
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray, as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import format_value
from linkmine.runtime.validation import check_float
from linkmine.sparse.csr import CSRMatrix


class Objective:
    """A set function over `items`. Subclass it if marginal gains are cheaper than values."""

    items: pl.Series

    def start(self) -> SubmodularState:
        """Return an empty set, with ``gains(indices)``, ``add(index)`` and ``is_quick_in_bulk``."""
        raise NotImplementedError


class FacilityLocation(Objective):
    """Facility location: the sum, over clients, of the maximum benefit from any selected item.

    Parameters
    ----------
    benefits
        A non-negative dense or sparse matrix, such as similarities, with a row for each item and a
        column for each client.
    items
        The ids of the rows. By default they count from 0.
    """

    def __init__(self, benefits: Any, items: Iterable[object] | None = None) -> None:
        from scipy.sparse import coo_array

        matrix = coo_array(benefits if hasattr(benefits, "tocoo") else np.asarray(benefits, float))
        if matrix.ndim != 2 or not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
            raise InputError("benefits must be a matrix of finite, non-negative numbers")
        rows, columns = (indices.astype(np.uint32) for indices in matrix.coords)
        row_count, column_count = matrix.shape
        self._benefits = CSRMatrix.from_entries(
            rows, columns, matrix.data.astype(float), (row_count, column_count), threads=None
        )
        if items is None:
            self.items = generate_ids(row_count, 0, "the matrix")
        else:
            self.items = parse_declared_ids(items, row_count, "the matrix")

    def start(self) -> SubmodularState:
        return FacilityLocationState(self._benefits)


class Coverage(Objective):
    """Maximum coverage: the number, or total weight, of the elements in any selected set.

    Parameters
    ----------
    sets
        ``{item: its elements}``.
    weights
        ``{element: weight}``. An element that is missing from it has weight 0.
    """

    def __init__(
        self, sets: Mapping[Any, Iterable[Hashable]], weights: Mapping[Any, float] | None = None
    ) -> None:
        for item, elements in sets.items():
            if isinstance(elements, str | bytes) or not isinstance(elements, Iterable):
                raise InputError(
                    f"sets[{item!r}] must be a collection, not {format_value(elements)}"
                )
        lists = [list(elements) for elements in sets.values()]
        index = dict[Hashable, int]()
        columns = [index.setdefault(element, len(index)) for row in lists for element in row]
        sizes = np.array(list(map(len, lists)), np.int64)
        rows = np.repeat(np.arange(len(lists), dtype=np.uint32), sizes)
        self.items = parse_declared_ids(list(sets), len(lists), "the sets")
        self._sets = CSRMatrix.from_entries(
            rows, np.array(columns, np.uint32), None, (len(lists), len(index)), threads=None
        )
        if weights is not None:
            values = [check_float("a weight", weights.get(element, 0)) for element in index]
            self._sets = replace(self._sets, weights=np.array(values)[self._sets.indices])

    def start(self) -> SubmodularState:
        if self._sets.weights is None:
            return CoverageState(self._sets)
        return FacilityLocationState(self._sets)


class FacilityLocationState:
    """The maximum benefit of each client (column) over the items (rows) selected so far."""

    is_quick_in_bulk = True

    def __init__(self, benefits: CSRMatrix, dtype: type = np.float64) -> None:
        self._benefits = benefits
        self.max_benefits: NDArray[Any] = np.zeros(benefits.n_columns, dtype)

    def gains(self, items: Int64Array) -> Float64Array:
        matrix = self._benefits
        return _compute_gains(
            as_readonly(items), *matrix.pattern, matrix.weights, self.max_benefits
        )

    def add(self, item: int) -> None:
        row = self._benefits.slice_rows(item, item + 1)
        self.max_benefits[row.indices] = np.maximum(self.max_benefits[row.indices], row.values())


class CoverageState(FacilityLocationState):
    """The special case in which every benefit is 1, with one byte for each column."""

    def __init__(self, sets: CSRMatrix) -> None:
        super().__init__(sets, np.uint8)
        self._is_empty = True

    def gains(self, items: Int64Array) -> Float64Array:
        if self._is_empty:
            return self._benefits.degrees()[items].astype(float)
        return super().gains(items)

    def add(self, item: int) -> None:
        self.max_benefits[self._benefits.slice_rows(item, item + 1).indices] = 1
        self._is_empty = False


@kernel
def _compute_gains(
    items: Int64Array,
    indptr: OffsetArray,
    indices: IndexArray,
    benefits: Float64Array | None,
    max_benefits: Float64Array,
) -> Float64Array:
    """Return each item's total benefit above ``max_benefits``. None means benefits of 1."""
    gains = np.zeros(len(items))
    for index, item in enumerate(items):
        total = 0.0
        uncovered_count = 0
        for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
            if benefits is None:
                uncovered_count += max_benefits[indices[entry]] == 0
            else:
                total += max(benefits[entry] - max_benefits[indices[entry]], 0.0)
        gains[index] = total + uncovered_count
    return gains
