"""Label propagation as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np

from linkmine.data.labels import parse_partial_labels
from linkmine.data.vectors import Vectors
from linkmine.learn.neighbours.exact import search_exactly
from linkmine.learn.neighbours.graphs import compute_gaussian_weights, knn_graph
from linkmine.learn.neighbours.metric import MetricTransform
from linkmine.learn.propagation.label_propagation import label
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import check_packages

check_packages("GraphClassifier", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402


class GraphClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Semi-supervised classifier by label propagation on the `knn_graph` of the training points.

    A new point is classified by its nearest training points. In ``y``, None, NaN or -1 marks an
    unlabelled point.

    Parameters
    ----------
    k, metric, threads
        As for `knn_graph`.
    method
        As for `label`.

    Attributes
    ----------
    classes_
        The classes, sorted.
    transduction_, label_distributions_
        Each training point's class and class scores. A point with no path to a labelled point is
        treated as a new point.
    labelling_
        The result of `label`, in which such a point is unlabelled.
    """

    def __init__(
        self,
        k: int = 10,
        method: str = "auto",
        metric: str = "euclidean",
        threads: int | None = None,
    ) -> None:
        self.k, self.method, self.metric, self.threads = k, method, metric, threads

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Propagate the labels to all training points."""
        values = validate_data(self, X, accept_sparse="csr", ensure_min_samples=2)
        vectors = Vectors.from_array(values)
        has_mixed_types = isinstance(y, list) and len({*map(type, y)}) > 1
        y = column_or_1d(np.array(y, object) if has_mixed_types else y, warn=True)
        is_labelled = parse_partial_labels(y, len(vectors), []).is_not_null().to_numpy()
        targets = np.array(y[is_labelled].tolist()) if y.dtype == object else y[is_labelled]
        check_classification_targets(targets)
        self.classes_, codes = np.unique(targets, return_inverse=True)
        graph = knn_graph(vectors, self.k, metric=self.metric, threads=self.threads)
        labels = dict(zip(np.flatnonzero(is_labelled).tolist(), codes.tolist(), strict=True))
        self.labelling_ = label(graph, labels, self.method, threads=self.threads)
        self._transform = MetricTransform(vectors, self.metric, standardize=False)
        points, scores = self._transform.points, self.labelling_.shares.copy()
        is_reached = scores.any(axis=1)
        self._points, self._scores = points[is_reached], scores[is_reached]
        if not is_reached.all():
            scores[~is_reached] = self._average_neighbour_scores(points[~is_reached])
        self.label_distributions_, self.transduction_ = scores, self.classes_[scores.argmax(axis=1)]
        return self

    def predict_proba(self, X: Any) -> Float64Array:  # noqa: N803
        """Return, for each new point, the weighted mean of its neighbours' class scores."""
        check_is_fitted(self)
        values = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._average_neighbour_scores(self._transform.apply(Vectors.from_array(values)))

    def predict(self, X: Any) -> Any:  # noqa: N803
        """Return each new point's class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _average_neighbour_scores(self, queries: Any) -> Float64Array:
        k = min(self.k, len(self._scores))
        indices, sq_distances, _ = search_exactly(self._points, queries, k, threads=self.threads)
        weights = compute_gaussian_weights(sq_distances, sq_distances[:, -1:])
        sums = sum(weights[:, rank, None] * self._scores[indices[:, rank]] for rank in range(k))
        return sums / np.sum(sums, axis=1, keepdims=True)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
