"""Evaluating structured filters on the catalogue, as masks over a model's item codes."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence

import numpy as np

from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import find_indices
from linkmine.runtime.arrays import BoolArray, as_readonly
from linkmine.runtime.messages import format_value, format_values
from linkmine.serve.catalogue import Catalogue, CatalogueColumn
from linkmine.serve.errors import RequestError
from linkmine.serve.schemas import Condition, Filter, Scalar

_CACHE_BYTES = 1 << 25
_MIN_CACHE_SIZE, _MAX_CACHE_SIZE = 16, 2048
_MAX_CACHE_KEY_LENGTH = 4096
_COMPARISONS: dict[str, np.ufunc] = {
    "gt": np.greater,
    "gte": np.greater_equal,
    "lt": np.less,
    "lte": np.less_equal,
}
_EXPECTED_VALUES = {"boolean": "true or false", "category": "strings", "number": "numbers"}


class CatalogueIndex:
    """A catalogue joined to a model's items. An item matches if one of its rows in stock does."""

    def __init__(self, catalogue: Catalogue, item_index: IdIndex) -> None:
        self.catalogue, self._item_index = catalogue, item_index
        self._item_count = item_count = len(item_index.ids)
        indices = find_indices(item_index.ids, catalogue.ids)
        self.matched_count = indices.drop_nulls().n_unique()
        """The number of the model's items that have a row, in stock or not."""
        # Rows that cannot be listed go to one extra code, which every mask drops.
        row_items = indices.fill_null(item_count).to_numpy().astype(np.int64)
        self._row_items = np.where(catalogue.is_in_stock, row_items, item_count)
        self._rows_by_item = np.argsort(self._row_items, kind="stable")
        self._item_indptr = np.cumulative_sum(
            np.bincount(self._row_items, minlength=item_count), include_initial=True
        )
        self._cache = OrderedDict[str, BoolArray]()
        self._cache_size = min(max(_CACHE_BYTES // item_count, _MIN_CACHE_SIZE), _MAX_CACHE_SIZE)
        self._cache_lock = threading.Lock()
        self.eligible_count = int(self.match_filter({}, "filter").sum())

    def match_filter(self, conditions: Filter, field: str) -> BoolArray:
        """Return a read-only mask of the items that meet all ``conditions``, from an LRU cache.

        ``field`` is the filter's path in the request, for errors.
        """
        key = repr(conditions)
        with self._cache_lock:
            if (mask := self._cache.get(key)) is not None:
                self._cache.move_to_end(key)
                return mask
        row_mask = np.ones(len(self._row_items), np.bool_)
        for name, condition in conditions.items():
            row_mask &= self._match_condition(name, condition, f"{field}.{name}")
        mask = as_readonly(self._select_items(row_mask))
        if len(key) <= _MAX_CACHE_KEY_LENGTH:
            with self._cache_lock:
                self._cache[key] = mask
                if len(self._cache) > self._cache_size:
                    self._cache.popitem(last=False)
        return mask

    def get_column(self, name: str, field: str) -> CatalogueColumn:
        """Return an attribute by its case-insensitive name, or raise `RequestError`."""
        if (column := self.catalogue.columns.get(name.strip().casefold())) is None:
            names = format_values(self.catalogue.columns, 30) or "none"
            raise RequestError(
                field, f"the catalogue has no attribute {format_value(name)}. It has {names}"
            )
        return column

    def get_value_codes(self, column: CatalogueColumn, item: int) -> set[int]:
        """Return the values that ``item`` has in ``column``, in all its rows in stock."""
        codes = set[int]()
        for row in self._rows_by_item[self._item_indptr[item] : self._item_indptr[item + 1]]:
            codes.update(column.entry_values[column.indptr[row] : column.indptr[row + 1]].tolist())
        return codes

    def match_value_codes(self, column: CatalogueColumn, codes: Collection[int]) -> BoolArray:
        """Return a mask of the items that have one of the values ``codes`` in ``column``."""
        value_mask = np.zeros(len(column.numbers), np.bool_)
        value_mask[list(codes)] = True
        return self._select_items(column.match_rows(value_mask))

    def _select_items(self, row_mask: BoolArray) -> BoolArray:
        mask = np.zeros(self._item_count + 1, np.bool_)
        mask[self._row_items[row_mask]] = True
        return mask[:-1]

    def _match_condition(self, name: str, condition: Condition, field: str) -> BoolArray:
        """Return a mask of the rows whose column ``name`` meets ``condition``."""
        row_mask = np.ones(len(self._row_items), np.bool_)
        if "in" in condition:
            row_mask &= self._match_any(name, condition["in"], field)
        if "not_in" in condition:
            row_mask &= ~self._match_any(name, condition["not_in"], field)
        for value in condition.get("all", ()):
            row_mask &= self._match_any(name, [value], field)
        if bounds := {key: bound for key, bound in condition.items() if key in _COMPARISONS}:
            column = self.get_column(name, field)
            if column.type not in ("number", "empty"):
                raise RequestError(
                    field, f"{format_value(name)} is a {column.type}, and a range needs a number"
                )
            masks = [_COMPARISONS[key](column.numbers, bound) for key, bound in bounds.items()]
            row_mask &= column.match_rows(np.logical_and.reduce(masks))
        return row_mask

    def _match_any(self, name: str, values: Sequence[Scalar], field: str) -> BoolArray:
        """Return a mask of the rows that have one of ``values`` in the column ``name``."""
        if name.strip().casefold() == self.catalogue.id_name:
            ids = [value for value in values if isinstance(value, int | str)]
            if len(ids) < len(values) or any(isinstance(value, bool) for value in ids):
                raise RequestError(field, f"{format_value(name)} takes integer or string ids")
            return np.isin(self._row_items, list(map(self._item_index.get_code, ids)))
        column = self.get_column(name, field)
        for value in values:
            if not _is_comparable(column, value):
                raise RequestError(
                    field,
                    f"{format_value(name)} takes {_EXPECTED_VALUES[column.type]}, "
                    f"not {format_value(value)}",
                )
        value_mask = np.isin(column.numbers, [v for v in values if not isinstance(v, str)])
        codes = (column.value_codes.get(v.strip()) for v in values if isinstance(v, str))
        value_mask[[code for code in codes if code is not None]] = True
        return column.match_rows(value_mask)


def _is_comparable(column: CatalogueColumn, value: Scalar) -> bool:
    """Return whether ``value`` has a type that ``column`` holds."""
    if column.type == "empty":
        return True
    if isinstance(value, str):  # numbers may have text among them, such as a size XL
        return column.type == "category" or value in column.value_codes
    if isinstance(value, bool) and column.type == "number":
        return bool(np.isin(column.numbers[~np.isnan(column.numbers)], (0, 1)).all())
    return column.type == ("boolean" if isinstance(value, bool) else "number")
