"""Class labels for semi-supervised learning, where some labels are missing."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import decode_ids, ids_from_column, ids_from_objects, ids_from_text
from linkmine.data.ids.unicode_normalization import describe_similar_ids, normalise_equivalent_ids
from linkmine.data.shapes import check_one_dimension, check_scalars, is_pandas_series
from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_values, pluralize

LABEL_NAMES = ("label", "labels", "class", "category", "target", "species", "topic", "outcome", "y")
_NULL_WORDS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")
_MISSING_MARKERS = (*_NULL_WORDS, "unknown", "unlabelled", "unlabeled")
_FLOAT_LITERAL = re.compile(r"-?\d+([.,]\d*(e[-+]?\d+)?|e[-+]\d+)", re.IGNORECASE)
_OPTIONAL_BOOL = bool | np.bool_ | None


class EncodedLabels(NamedTuple):
    """The sorted classes, and each item's class index, or -1 if it is unlabelled."""

    classes: pl.Series
    codes: Int64Array

    @classmethod
    def from_labels(cls, labels: pl.Series) -> EncodedLabels:
        """Encode ``labels``, in which null means unlabelled."""
        is_known = labels.is_not_null().to_numpy() if labels.has_nulls() else slice(None)
        known = labels.drop_nulls() if labels.has_nulls() else labels
        classes, codes = np.unique(known.to_numpy()), np.full(len(labels), -1)
        codes[is_known] = classes.searchsorted(known.to_numpy())
        return cls(pl.Series("label", classes.tolist(), labels.dtype), codes)

    def decode(self) -> pl.Series:
        """Return each item's class, or null."""
        if self.codes.min(initial=0) >= 0:
            return decode_ids(self.classes, self.codes)
        return self.classes.extend_constant(None, 1).gather(self.codes)


def is_missing_label(cell: object) -> bool:
    """Test whether ``cell`` is None or a missing-value marker such as ``n/a``."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING_MARKERS)


def normalise_label(label: str) -> str:
    """Format an integral float as an integer: pandas writes ``2.0``, and NumPy ``2.000e+00``."""
    if _FLOAT_LITERAL.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def as_labels(data: Any) -> pl.Series:
    """Convert ``data`` to integer, string or boolean labels, with null for a missing one."""
    if isinstance(data, np.ndarray) and data.size == max(data.shape, default=1):
        data = data.ravel()
    check_one_dimension(data, "labels")
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        data = pl.Series(data)
    elif is_pandas_series(data):
        data = data.astype(object).where(data.notna(), None)
    if not isinstance(data, pl.Series):
        values = list(data)
        check_scalars(values, "labels", allow_tuples=False)
        data = ids_from_objects(values)
        if data.dtype == pl.String and all(isinstance(value, _OPTIONAL_BOOL) for value in values):
            data = data == "True"
        elif data.has_nulls() and not any(isinstance(value, str) for value in values):
            integers = data.cast(pl.Int64, strict=False)
            data = integers if integers.count() == data.count() else data
    labels = data if data.dtype == pl.Boolean else ids_from_column(data)
    if labels.dtype == pl.String:
        labels = labels.set(_find_missing_labels(labels), None)
    return labels.alias("label")


def is_code_like(marker: str, others: pl.Series) -> bool:
    """Test whether ``marker`` is an upper-case code like most ``others``: ``NA`` beside ``EU``."""
    is_upper_case = others.str.contains(r"^[A-Z]{2,6}$")
    return marker.isalpha() and marker.isupper() and 2 * is_upper_case.sum() > len(others)


def _find_missing_labels(labels: pl.Series) -> pl.Series:
    """Return a mask of the nulls and missing-value markers in ``labels``."""
    is_marker = labels.str.strip_chars().str.to_lowercase().is_in(_MISSING_MARKERS).fill_null(True)
    is_na = labels.eq_missing("NA")
    if is_na.any() and is_code_like("NA", labels.filter(~is_marker).unique()):
        return is_marker & ~is_na
    return is_marker


def parse_labels(
    cells: pl.Series, notes: list[str], nulls: Sequence[str] | None = None
) -> pl.Series:
    """Parse a file's labels. Values in ``nulls`` (default: common markers) become null."""
    if nulls is not None:
        cells = cells.set(cells.cast(pl.String).is_in(["", *nulls]).fill_null(True), None)
    if cells.dtype != pl.String:
        return as_labels(cells)
    cells = cells.str.strip_chars()
    is_missing = _find_missing_labels(cells) if nulls is None else cells.is_null()
    if markers := list(filter(None, cells.filter(is_missing).unique(maintain_order=True))):
        notes.append(f"Took {format_values(markers)} for no label.")
    cells = cells.set(is_missing, None)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return as_labels(cells)
    classes = ids_from_text(pl.Series([normalise_label(name) for name in distinct]))
    if classes.dtype == pl.String:
        classes = normalise_equivalent_ids(distinct)
    notes += describe_similar_ids(classes.unique().sort(), "labels")
    return cells.replace_strict(distinct, classes, default=None).alias("label")


def parse_partial_labels(data: Any, item_count: int, notes: list[str]) -> pl.Series:
    """Parse one label per item. Without nulls, -1 means unlabelled, unless classes are signed."""
    if isinstance(data, str | bytes | Mapping | Set) or not isinstance(data, Iterable):
        raise InputError("labels must be {id: label}, a table, a file, or one for each item")
    labels = as_labels(data)
    if len(labels) != item_count:
        raise InputError(
            f"there are {pluralize(item_count, 'item')} but {pluralize(len(labels), 'label')}"
        )
    if labels.dtype != pl.Boolean and not labels.has_nulls():
        is_missing = labels == (-1 if labels.dtype == pl.Int64 else "-1")
        has_negatives = labels.dtype == pl.Int64 and (labels < -1).any()
        if is_missing.any() and not has_negatives and set(labels.unique()) != {-1, 1}:
            notes.append("Took -1 for no label.")
            return labels.set(is_missing, None)
    return labels
