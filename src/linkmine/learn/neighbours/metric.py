"""Transformation of vectors so that Euclidean distance orders them as the requested metric does."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from linkmine.data.vectors import Vectors
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value
from linkmine.runtime.validation import check_choice

METRICS = ("euclidean", "cosine")
_DOMINANT_VARIANCE_FRACTION = 0.9


class MetricTransform:
    """Optional standardisation, fitted to ``vectors``, and normalisation for the cosine metric."""

    def __init__(self, vectors: Vectors, metric: str, standardize: bool | None) -> None:
        self.metric = check_choice("metric", str(metric).lower(), METRICS)
        self._reference = vectors
        self._means, self._stds = None, None
        self._dominant_column = None if standardize else _find_dominant_column(vectors)
        if standardize is None and self._dominant_column and self.metric == "euclidean":
            standardize = _have_different_units(vectors.columns)
        if standardize and vectors.is_sparse:
            raise InputError("standardize would make a sparse matrix dense: pass its .toarray()")
        if standardize:
            stds = vectors.values.std(axis=0, dtype=float)
            self._means = vectors.values.mean(axis=0, dtype=float)
            self._stds = np.where(np.ptp(vectors.values, axis=0) > 0, stds, 1)
        self.points = self.apply(vectors)

    def apply(self, vectors: Vectors) -> Any:
        """Transform ``vectors``. The result is sparse if `points` is."""
        values, reference = vectors.values, self._reference
        check_dimension(vectors.n_dimensions, reference.n_dimensions)
        if vectors.is_sparse != reference.is_sparse:
            values = values.toarray() if vectors.is_sparse else type(reference.values)(values)
        if self._means is not None:
            values = ((values - self._means) / self._stds).astype(values.dtype)
        if self.metric == "euclidean":
            return values
        if reference.is_sparse:
            norms = np.sqrt(values.astype(float).power(2).sum(axis=1))
        else:
            norms = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=float))
        if not norms.all():
            name = format_value(vectors.ids[int(norms.argmin())])
            raise InputError(f"the vector of {name} is all zeros, so its cosine is undefined")
        normalised = values / norms[:, None].astype(values.dtype)
        return normalised.tocsr() if reference.is_sparse else normalised

    def to_metric_distances(self, sq_distances: Float64Array) -> Float64Array:
        """Convert squared Euclidean distances to the metric. Cosine distance is 1 - the cosine."""
        return np.sqrt(sq_distances) if self.metric == "euclidean" else sq_distances / 2

    def to_sq_distance(self, distance: float) -> float:
        """Invert `to_metric_distances`."""
        return distance * distance if self.metric == "euclidean" else 2 * distance

    def list_notes(self) -> list[str]:
        """Report any standardisation, and any column that dominates the distances."""
        scaling_note = "Each column was scaled to a standard deviation of 1"
        if self._dominant_column is None:
            return [] if self._means is None else [f"{scaling_note}."]
        name, fraction = self._dominant_column
        if self._means is not None:
            return [
                f"{scaling_note}, since {name} would make up {fraction:.0%} of the distances. "
                f"If the columns have one unit, pass {format_option('standardize', False)}."
            ]
        return [
            f"{name} makes up {fraction:.0%} of the distances. If the columns' units "
            f"differ, pass {format_option('standardize', True)}."
        ]


def _find_dominant_column(vectors: Vectors) -> tuple[str, float] | None:
    """Return the name of a column that has nearly all the variance, and its fraction of it."""
    if vectors.is_sparse or vectors.n_dimensions < 2 + (not vectors.columns):
        return None
    variances = vectors.values[:: len(vectors) // 2000 + 1].var(axis=0, dtype=float)
    index = int(variances.argmax())
    if variances[index] <= _DOMINANT_VARIANCE_FRACTION * variances.sum():
        return None
    name = format_value(vectors.columns[index]) if vectors.columns else f"Column {index + 1}"
    return name, float(variances[index] / variances.sum())


def _have_different_units(names: Sequence[str]) -> bool:
    """Distinguish named measurements from coordinates and numbered dimensions, such as ``PC1``."""
    stems = {re.sub(r"[\W\d_]", "", name) for name in names}
    return len(stems) > 2 and any(len(stem) > 1 for stem in stems)


def check_dimension(actual: int, expected: int) -> None:
    """Raise `InputError` unless new vectors have the dimension of the earlier ones."""
    if actual != expected:
        raise InputError(
            f"vectors must have one length, but these have {actual:,} dimensions "
            f"and the earlier ones had {expected:,}"
        )
