"""Label propagation by Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020)."""

from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.learn._solvers.laplacian import LaplacianSolver, compute_grounding
from linkmine.learn.propagation.problem import Labelling, LabellingProblem
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.jit import kernel
from linkmine.runtime.validation import check_float

_INVERSE_TEMPERATURE = 2.0


def poisson(
    graph: Graph, labels: Any, *, tol: float = 1e-6, threads: int | None = None
) -> Labelling:
    """Label propagation by Poisson learning, a graph-based semi-supervised method.

    Solves ``L u = b``, where ``L`` is the graph Laplacian and ``b`` holds the centred one-hot
    labels, and assigns each node the class with the largest potential ``u``. Prefer it with one or
    two labels per class, where the harmonic solution is nearly constant.

    Parameters
    ----------
    labels
        As for `harmonic`. A labelled node keeps its label.
    tol
        The tolerance on the estimated error, relative to the largest potential.

    Returns
    -------
    Labelling
        ``node``, ``label`` and ``confidence``. The class scores are a softmax of the standardised
        potentials: they rank nodes by certainty, and are not calibrated probabilities.
    """
    problem = LabellingProblem.from_labels(graph, labels, threads)
    return solve_poisson(problem, check_float("tol", tol, 1e-14, 0.1))


def solve_poisson(problem: LabellingProblem, tol: float) -> Labelling:
    """Run `poisson` on validated arguments."""
    affinity, labelled, components = problem.affinity, problem.labelled, problem.components
    counts, mean_degree = problem.class_counts, affinity.degrees.mean() or 1
    rhs = problem.build_one_hot()
    rhs[labelled] -= (counts / counts.sum(axis=1, keepdims=True))[components[labelled]]
    rhs *= mean_degree  # so that the potentials are near 1 for any scale of weights
    solver = LaplacianSolver(affinity.adjacency, compute_grounding(affinity), affinity.threads)
    scores = solver.solve(rhs, tol, "Propagating labels")
    degrees = affinity.degrees / mean_degree
    _convert_to_logits(scores, degrees * (problem.codes < 0), degrees, components, counts)
    np.exp(scores, out=scores)
    scores /= np.einsum("ij->i", scores)[:, None]
    scores[labelled] = 0
    scores[labelled, problem.codes[labelled]] = 1
    notes = [f"Spread {problem} by Poisson learning."]
    return problem.build_result(
        "poisson", scores, components >= 0, notes, tol=tol, iterations=solver.iteration_count
    )


@kernel
def _convert_to_logits(
    values: Float64Array,
    free_degrees: Float64Array,
    degrees: Float64Array,
    components: Int64Array,
    class_counts: Float64Array,
) -> None:
    """Standardise potentials in place, by component, and shift each row to a maximum of 0.

    Each class is centred by its degree-weighted mean, and all are scaled by the standard deviation
    over unlabelled nodes. A class with no label in the component gets ``-inf``.
    """
    sums = np.zeros(class_counts.shape)
    volumes = np.full(len(class_counts), 1e-300)
    free_volumes = volumes.copy()
    squared_sums = volumes.copy()
    for node, component in enumerate(components):
        if component >= 0:
            volumes[component] += degrees[node]
            free_volumes[component] += free_degrees[node] * values.shape[1]
            for column in range(values.shape[1]):
                sums[component, column] += degrees[node] * values[node, column]
    for node, component in enumerate(components):
        for column in range(values.shape[1] if component >= 0 else 0):
            values[node, column] -= sums[component, column] / volumes[component]
            squared_sums[component] += free_degrees[node] * values[node, column] ** 2
    for node, component in enumerate(components):
        if component >= 0:
            scale = _INVERSE_TEMPERATURE * np.sqrt(
                free_volumes[component] / squared_sums[component]
            )
            row_max = -np.inf
            for column in range(values.shape[1]):
                is_present = class_counts[component, column] != 0
                values[node, column] = values[node, column] if is_present else -np.inf
                row_max = max(row_max, values[node, column])
            for column in range(values.shape[1]):
                values[node, column] = (values[node, column] - row_max) * scale
