"""Label propagation with automatic method selection, and its cross-validation."""

from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.data.labels import EncodedLabels
from linkmine.learn.propagation.harmonic import solve_harmonic
from linkmine.learn.propagation.poisson import solve_poisson
from linkmine.learn.propagation.problem import COARSE_TOLERANCE, Labelling, LabellingProblem
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.validation import check_choice, check_float, check_seed

_METHODS = ("auto", "harmonic", "poisson")
_MIN_CONTRAST = 0.25
_IMBALANCE_MARGIN = 0.05  # a fraction of the unlabelled nodes
_FOLD_COUNT = 5


def label(
    graph: Graph,
    labels: Any,
    method: str = "auto",
    *,
    tol: float = 1e-6,
    threads: int | None = None,
) -> Labelling:
    """Label propagation by `harmonic` or, where that is degenerate, by `poisson`.

    ``info["contrast"]`` is the variance of the harmonic class scores over its maximum. The harmonic
    solution is used if that is at least 0.25, and also if Poisson learning inflates a rare class.
    """
    method = check_choice("method", str(method).lower(), _METHODS)
    tol = check_float("tol", tol, 1e-14, 0.1)
    return _propagate_labels(LabellingProblem.from_labels(graph, labels, threads), method, tol)


def _propagate_labels(problem: LabellingProblem, method: str, tol: float) -> Labelling:
    if method == "poisson":
        return solve_poisson(problem, tol)
    result = solve_harmonic(problem, tol)
    if method == "harmonic":
        return result
    contrast = _compute_contrast(problem, result)
    assessment = "is not degenerate"
    if contrast < _MIN_CONTRAST:
        poisson_result = solve_poisson(problem, tol)
        assessment = "is degenerate, but preserves the class proportions better"
        max_imbalance = _compute_imbalance(problem, result) + _IMBALANCE_MARGIN
        if _compute_imbalance(problem, poisson_result) < max_imbalance:
            result, assessment = poisson_result, "is degenerate"
    note = f"The harmonic solution {assessment}: its contrast is {contrast:.2f}."
    result.info = {**result.info, "contrast": contrast, "notes": [*result.info["notes"], note]}
    return result


def _compute_contrast(problem: LabellingProblem, result: Labelling) -> float:
    """Pool the variance within components, because a component with one class is uninformative."""
    nodes = problem.find_free_nodes()
    components, scores = problem.components[nodes], result.shares[nodes]
    sizes = np.bincount(components).clip(1)
    # Sums of squares: between the components, within them, and the latter for one-hot scores.
    between = sum(
        float(np.sum(np.bincount(components, column) ** 2 / sizes)) for column in scores.T
    )
    within, max_within = float(np.einsum("ij,ij", scores, scores) - between), len(nodes) - between
    return within / max_within if max_within > 1e-4 * len(nodes) else 1.0


def _compute_imbalance(problem: LabellingProblem, result: Labelling) -> float:
    """Return the total variation between predicted and labelled class proportions, by component."""
    nodes, counts = problem.find_free_nodes(), problem.class_counts
    predicted = np.zeros_like(counts)
    np.add.at(predicted, (problem.components[nodes], result.shares.argmax(axis=1)[nodes]), 1)
    expected = counts * (predicted.sum(axis=1) / counts.sum(axis=1))[:, None]
    return float(np.abs(predicted - expected).sum() / 2 / predicted.sum())


def check_labels(
    graph: Graph, labels: Any, method: str = "auto", *, seed: int = 0, threads: int | None = None
) -> Result:
    """Stratified 5-fold cross-validation of `label`, which also detects mislabelled nodes.

    Returns
    -------
    Result
        For each labelled ``node``: its ``label``, the held-out prediction ``found``, its
        ``confidence``, and ``doubt``, the score of that class minus the score of ``label``. Likely
        errors rank first. ``info`` has the ``accuracy`` and its ``stderr``.
    """
    problem = LabellingProblem.from_labels(graph, labels, threads)
    rng = np.random.default_rng(check_seed(seed))
    nodes, targets, classes = problem.labelled, problem.codes[problem.labelled], problem.classes
    method = check_choice("method", str(method).lower(), _METHODS)
    if np.bincount(targets).max() < 2:
        raise InputError("cross-validation needs at least two labels of a class")
    folds = np.lexsort((rng.random(len(nodes)), targets)).argsort() % _FOLD_COUNT
    scores = np.zeros((len(nodes), len(classes)))
    for fold in np.unique(folds):
        held_out, codes = nodes[folds == fold], problem.codes.copy()
        codes[held_out] = -1
        training = LabellingProblem(problem.affinity, classes, codes, [])
        result = _propagate_labels(training, method, COARSE_TOLERANCE)
        scores[folds == fold] = result.shares[held_out]
    confidences, predictions = scores.max(axis=1), scores.argmax(axis=1)
    table = {
        "node": graph.ids.gather(nodes),
        "label": classes.gather(targets),
        "found": EncodedLabels(classes, np.where(confidences > 0, predictions, -1)).decode(),
        "confidence": confidences,
        "doubt": confidences - scores[np.arange(len(nodes)), targets],
    }
    accuracy = float(np.mean((predictions == targets) & (confidences > 0)))
    stderr = (accuracy * (1 - accuracy) / len(nodes)) ** 0.5
    note = f"The 5-fold cross-validation accuracy on {problem} is {accuracy:.1%} ± {stderr:.1%}."
    notes = [*problem.notes, note]
    info = problem.affinity.build_info("check_labels", notes, accuracy=accuracy, stderr=stderr)
    return Result(pl.DataFrame(table), info, ["doubt"])
