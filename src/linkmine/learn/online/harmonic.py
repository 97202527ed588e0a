"""Online harmonic solution on a quantised graph (Valko, Kveton, Huang and Ting, 2010)."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from linkmine.data.labels import as_labels
from linkmine.data.vectors import Vectors
from linkmine.io.atomic_write import FileVersion
from linkmine.io.labels import read_labels
from linkmine.io.lmk.container import Contents, write_container
from linkmine.io.source import PathLike
from linkmine.io.vectors.reader import read_vectors
from linkmine.learn.neighbours.metric import METRICS, MetricTransform, check_dimension
from linkmine.learn.online.k_centre import UNLABELLED, OnlineKCentre
from linkmine.learn.online.quantised_solver import GraphScales, QuantisedSolver
from linkmine.learn.propagation.problem import check_class_count
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import pluralize
from linkmine.runtime.progress import Progress
from linkmine.runtime.validation import check_choice, check_float, check_int

_check_positive = partial(check_float, minimum=1e-100, maximum=1e100)
_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    "centres": partial(check_int, minimum=3, maximum=20_000),
    "width": _check_positive,
    "reach": _check_positive,
    "gamma": _check_positive,
    "growth": partial(check_float, minimum=1.001, maximum=10.0),
    "min_confidence": partial(check_float, maximum=1.0),
    "metric": partial(check_choice, choices=METRICS),
    "tol": partial(check_float, minimum=1e-12, maximum=0.1),
}
# The spacing is the typical distance from a labelled point to the nearest other.
_REACH_PER_SPACING = 1.5
_WIDTH_PER_SPACING = 0.17
_MAX_REACH_PER_WIDTH = 11  # beyond this, a similarity is too small for float32


class Answer(NamedTuple):
    """A point's predicted class, or None for unknown, and the largest class score."""

    label: Any
    confidence: float


@dataclass
class OnlineHarmonic:
    """Online semi-supervised learning: the harmonic solution on a stream, in bounded memory.

    Each point is classified on arrival and added to a summary of centres with counts.

    Parameters
    ----------
    centres
        The maximum number of centres. A point within the radius of one only increments its count.
        On overflow, the radius is multiplied by ``growth`` and centres merge, unless their labels
        differ.
    width, reach
        Centres at a distance d of at most ``reach`` have similarity ``exp(-d² / (2 width²))``. A
        point farther than ``reach`` from all centres is unknown, and is discarded. By default both
        are estimated from the distances between the labelled points before the first merge.
    gamma
        The regularisation, which makes confidence decay with distance. By default, the similarity
        at ``reach``.
    min_confidence
        The confidence below which a prediction is unknown.
    metric
        ``euclidean``, or ``cosine``, which measures distances between unit vectors.
    tol
        The maximum error of a confidence.

    Examples
    --------
    >>> learner = OnlineHarmonic().fit([[0.0], [1.0]], ["low", "high"])
    >>> learner.step([0.2]).label, learner.step([9.0]).label
    ('low', None)
    """

    centres: int = 500
    width: float | None = None
    reach: float | None = None
    gamma: float | None = None
    growth: float = 1.1
    min_confidence: float = 0.01
    metric: str = "euclidean"
    tol: float = 1e-4

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None or name not in GraphScales._fields:
                setattr(self, name, _VALIDATORS[name](name, value))
        self.classes: list[Any] = []
        self.columns: list[str] = []
        self.origin_digest: str | None = None
        """Identifies the file and the options that ``linkmine stream`` started from."""
        self._file_version: FileVersion | None = None
        self._summary: OnlineKCentre | None = None
        self._scales: GraphScales | None = None
        self._solver: QuantisedSolver | None = None

    @property
    def radius(self) -> float:
        return self._summary.radius if self._summary else 0.0

    @property
    def n_dimensions(self) -> int:
        return self._summary.points.shape[1] if self._summary else 0

    @property
    def info(self) -> dict[str, Any]:
        """The number of ``centres``, the number of ``points`` they represent, and the scales."""
        scales = self._resolve_scales()
        centre_count = self._summary.size if self._summary else 0
        point_count = int(self._summary.counts[:centre_count].sum()) if self._summary else 0
        stats = {"centres": centre_count, "points": point_count, "radius": self.radius}
        return stats | (scales._asdict() if scales else {})

    def fit(self, vectors: Any, labels: Any = None) -> Self:
        """Insert the labelled vectors, and then the unlabelled ones.

        ``labels`` is as for `label`: one for each vector, ``{id: label}``, a table or a file.
        """
        data, points, row_labels = self._read_input(vectors, labels)
        for row in np.argsort(row_labels.is_null().to_numpy(), kind="stable").tolist():
            self._insert_point(_get_dense_row(points, row), row_labels[row])
        check_class_count(self.classes)
        self.columns = self.columns or data.columns
        return self

    def step(self, vector: Any, label: Any = None) -> Answer:
        """Insert one point, with its label if it has one, and predict its class."""
        point = np.asarray(vector.toarray() if hasattr(vector, "toarray") else vector).ravel()
        if self.metric == "cosine" or not _is_valid_point(point):
            vectors = Vectors.from_array([point], origin="the point")  # converts it, or raises
            point = MetricTransform(vectors, self.metric, standardize=False).points[0]
        label = None if label is None else as_labels([label]).item()
        return self._insert_and_predict(point.astype(float), label)

    def stream(self, vectors: Any, labels: Any = None) -> Result:
        """Call `step` on each vector in order. Returns ``node``, ``label`` and ``confidence``."""
        data, points, row_labels = self._read_input(vectors, labels)
        answers = []
        with Progress("Labelling") as progress:
            for row, label in enumerate(row_labels):
                answers.append(self._insert_and_predict(_get_dense_row(points, row), label))
                progress.update(row / len(row_labels))
        predictions, confidences = zip(*answers, strict=True)
        table = pl.DataFrame(
            {"node": data.ids, "label": as_labels(predictions), "confidence": confidences}
        )
        unknown_count = table["label"].null_count()
        note = f"Of {pluralize(table.height, 'point')}, {unknown_count:,} are unknown."
        info = {"method": "online_harmonic", **self.info, "input": data.info, "notes": [note]}
        return Result(table, info)

    def _read_input(self, vectors: Any, labels: Any) -> tuple[Vectors, Any, pl.Series]:
        data = read_vectors(vectors)
        labels = data.labels if labels is None else read_labels(labels, data.ids, [], {}).decode()
        points = MetricTransform(data, self.metric, standardize=False).points
        return data, points, pl.repeat(None, len(data), eager=True) if labels is None else labels

    def _insert_and_predict(self, point: Float64Array, label: Any) -> Answer:
        centre, summary = self._insert_point(point, label), self._summary
        if centre is None or summary is None:
            return Answer(None, 0.0)
        if summary.codes[centre] != UNLABELLED:
            return Answer(self.classes[summary.codes[centre]], 1.0)
        if not self.classes or self._scales is None:
            return Answer(None, 0.0)
        self._solver = self._solver or QuantisedSolver(summary, self._scales)
        scores = self._solver.compute_scores(centre, len(self.classes), self.tol)
        code = scores.argmax()
        confidence = min(max(float(scores[code]), 0.0), 1.0)
        is_confident = confidence >= max(self.min_confidence, self.tol)
        return Answer(self.classes[code] if is_confident else None, confidence)

    def _insert_point(self, point: Float64Array, label: Any) -> int | None:
        """Return the centre that now represents ``point``, or None for an outlier."""
        summary = self._summary or self._allocate_summary(len(point))
        check_dimension(len(point), summary.points.shape[1])
        code = UNLABELLED if self._is_missing_label(label) else self._encode_label(label)
        centre, sq_distance = summary.find_nearest(point, code)
        if code == UNLABELLED:
            scales = self._resolve_scales()
            if scales is None or sq_distance > scales.reach**2:
                return None
        elif not summary.radius:
            self._scales = self._solver = None
        self._summary = summary
        if sq_distance <= summary.radius**2:
            summary.counts[centre] += 1
            if code not in (UNLABELLED, summary.codes[centre]):
                summary.codes[centre], self._solver = code, None
            elif self._solver:
                self._solver.increment_count(centre)
            return centre
        centre = summary.add_centre(point, code)
        if summary.size > summary.max_size:
            self._resolve_scales()  # before the merge changes the labelled points' spacing
            centre, self._solver = int(summary.merge_centres(self.growth)[centre]), None
        elif self._solver:
            self._solver.add_centre(centre)
        return centre

    def _is_missing_label(self, label: Any) -> bool:
        """Treat -1 as missing, unless the classes so far could be 1 and -1."""
        return label is None or (
            str(label) == "-1" and not {*map(str, self.classes)} <= {"1", "-1"}
        )

    def _allocate_summary(self, dimension: int) -> OnlineKCentre:
        check_memory((self.centres + 1) * 8 * (dimension + 6 * self.centres), "the centres")
        return OnlineKCentre(self.centres, dimension)

    def _encode_label(self, label: Any) -> int:
        """Return the index of a class, adding it if it is new. ``7`` and ``"7"`` are one class."""
        names = list(map(str, self.classes))
        if str(label) in names:
            return names.index(str(label))
        if len(names) >= self.centres - 1:
            raise InputError(f"centres={self.centres} is too small for {len(names) + 1:,} classes")
        self.classes.append(label)
        return len(names)

    def _resolve_scales(self) -> GraphScales | None:
        """Estimate the scales that were not specified, once there are enough labelled points."""
        if self._scales is None and (spacing := self._estimate_spacing()):
            width = self.width or _WIDTH_PER_SPACING * spacing
            reach = min(self.reach or _REACH_PER_SPACING * spacing, _MAX_REACH_PER_WIDTH * width)
            gamma = self.gamma or float(np.exp(-((reach / width) ** 2) / 2))
            self._scales = GraphScales(width, reach, gamma)
        return self._scales

    def _estimate_spacing(self) -> float | None:
        if self.reach:
            return self.reach / _REACH_PER_SPACING
        if self.width:
            return self.width / _WIDTH_PER_SPACING
        if (summary := self._summary) is None:
            return None
        labelled = np.flatnonzero(summary.codes[: summary.size] != UNLABELLED)
        sq_distances = summary.sq_distances[np.ix_(labelled, labelled)]
        minima = sq_distances.min(axis=1, where=sq_distances > 0, initial=np.inf)
        if not np.isfinite(minima).any():
            return None
        median, upper_quantile = np.sqrt(np.quantile(minima, [0.5, 0.98], method="lower"))
        return float(max(median, upper_quantile / _REACH_PER_SPACING))

    def compute_digest(self) -> str:
        """Return a hash of the hyperparameters, the classes and the centres."""
        digest = hashlib.sha256(repr((asdict(self), self.classes, self.columns)).encode())
        if (summary := self._summary) is not None:
            digest.update(summary.points[: summary.size].tobytes())
            digest.update(summary.codes[: summary.size].tobytes())
        return digest.hexdigest()

    def save(self, path: PathLike) -> None:
        """Save the state atomically. `linkmine.load` restores it."""
        if (summary := self._summary) is None:
            raise InputError("there is nothing to save until the learner has a labelled point")
        parameters = {
            "settings": asdict(self),
            "scales": self._resolve_scales(),
            "classes": self.classes,
            "columns": self.columns,
            "radius": summary.radius,
            "origin_digest": self.origin_digest,
        }
        arrays: dict[str, Any] = {
            "points": summary.points[: summary.size],
            "counts": summary.counts[: summary.size],
            "codes": summary.codes[: summary.size],
        }
        write_container(Contents("online harmonic", parameters, arrays, self._file_version), path)

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        """Invert `save`. Raises ``ValueError`` for contents that would be unsafe in a kernel."""
        parameters, arrays = contents.parameters, contents.arrays
        self = cls(**parameters["settings"])
        self.origin_digest = parameters["origin_digest"]
        self._file_version = contents.file_version
        points = Vectors.from_array(arrays["points"]).values
        self.classes = list(parameters["classes"])
        self.columns = list(map(str, parameters["columns"]))
        counts, codes = arrays["counts"], arrays["codes"]
        if codes.dtype != np.int64 or not counts.shape == codes.shape == (len(points),):
            raise ValueError("its arrays have the wrong type or length")
        in_range = (counts >= 1) & (counts < 2**53)
        in_range &= (codes >= UNLABELLED) & (codes < len(self.classes))
        if not in_range.all() or len(points) > self.centres or len(self.classes) >= self.centres:
            raise ValueError("its counts or classes are out of range")
        self._summary = summary = self._allocate_summary(points.shape[1])
        for point, code in zip(points.astype(float), codes.tolist(), strict=True):
            if summary.find_nearest(point, code)[1] == 0:  # a radius of 0 would then never grow
                raise ValueError("two of its centres coincide")
            summary.add_centre(point, code)
        summary.counts[: summary.size] = counts
        if parameters["radius"] != 0:
            summary.radius = _check_saved_scale(parameters["radius"])
        if parameters["scales"] is not None:
            self._scales = GraphScales(*map(_check_saved_scale, parameters["scales"]))
        return self


def _check_saved_scale(value: Any) -> float:
    if not 1e-200 <= value <= 1e150:  # it must grow when multiplied, and have a finite square
        raise ValueError("a scale is out of range")
    return float(value)


def _is_valid_point(point: Any) -> bool:
    return point.dtype.kind in "biuf" and len(point) > 0 and float(np.abs(point).max()) <= 1e100


def _get_dense_row(points: Any, row: int) -> Float64Array:
    values = points[row] if isinstance(points, np.ndarray) else points[[row]].toarray()[0]
    return values.astype(float)  # type: ignore[no-any-return]
