"""Label propagation by the harmonic solution (Zhu, Ghahramani and Lafferty, 2003)."""

from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.learn._solvers.laplacian import LaplacianSolver
from linkmine.learn.propagation.problem import Labelling, LabellingProblem
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_float
from linkmine.sparse.csr import CSRMatrix

_MIN_SCORE_PER_TOL = 10  # a smaller score could be the solver's error


def harmonic(
    graph: Graph,
    labels: Any,
    *,
    gamma: float = 0.0,
    label_weight: float | None = None,
    tol: float = 1e-6,
    threads: int | None = None,
) -> Labelling:
    """Label propagation by the harmonic solution, also known as Laplace learning.

    Each unlabelled node's class scores are the weighted mean of its neighbours'. It gets the label
    that a random walk from it is most likely to hit first.

    Parameters
    ----------
    labels
        ``{id: label}``; a table of ids and labels, or its file; or one value for each node, with
        None or -1 for no label.
    gamma
        Regularisation, added to the Laplacian's diagonal. A walk can then end at any node, so
        confidence decays with distance.
    label_weight
        Selects the soft harmonic solution: a node is tied to its input label by an edge of this
        weight, so its neighbours can override a wrong label.
    tol
        The tolerance on the estimated error of any class score.

    Returns
    -------
    Labelling
        ``node``, ``label`` and ``confidence``, the probability that the walk ends at that label.

    Examples
    --------
    >>> path = Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])
    >>> harmonic(path, {"a": "red", "d": "blue"}).table["label"].to_list()
    ['red', 'red', 'blue', 'blue']
    """
    gamma = check_float("gamma", gamma, 0.0, 1e100)
    tol = check_float("tol", tol, 1e-14, 0.1)
    if label_weight is not None:
        label_weight = check_float("label_weight", label_weight, 1e-100, 1e100)
    problem = LabellingProblem.from_labels(graph, labels, threads)
    return solve_harmonic(problem, tol, gamma, label_weight)


def solve_harmonic(
    problem: LabellingProblem, tol: float, gamma: float = 0.0, label_weight: float | None = None
) -> Labelling:
    """Run `harmonic` on validated arguments."""
    adjacency, labelled, rhs = problem.affinity.adjacency, problem.labelled, problem.build_one_hot()
    is_reached = problem.components >= 0
    is_free = is_reached & (problem.codes < 0) if label_weight is None else is_reached
    indptr, indices, weights, grounding = _eliminate_boundary(
        *adjacency.pattern, adjacency.values(), is_free, rhs
    )
    grounding += gamma * is_free
    if label_weight is not None:
        grounding[labelled] += label_weight
        rhs *= label_weight
    interior = CSRMatrix(indptr, indices, weights, adjacency.n_columns)
    solver = LaplacianSolver(interior, grounding, problem.affinity.threads)
    scores = solver.solve(rhs, tol, "Propagating labels").clip(0, 1)
    if label_weight is None:
        scores[labelled] = rhs[labelled]
    if gamma:
        is_reached = scores.max(axis=1) > _MIN_SCORE_PER_TOL * tol * scores.max()
    notes = [f"Spread {problem} by the {'' if label_weight is None else 'soft '}harmonic solution."]
    if changed_count := int(np.sum(scores[labelled].argmax(axis=1) != problem.codes[labelled])):
        notes.append(f"Their neighbours overrode {pluralize(changed_count, 'input label')}.")
    parameters = {"gamma": gamma, "label_weight": label_weight, "tol": tol}
    return problem.build_result(
        "harmonic", scores, is_reached, notes, **parameters, iterations=solver.iteration_count
    )


@kernel
def _eliminate_boundary(
    indptr: OffsetArray,
    indices: IndexArray,
    weights: Float64Array,
    is_free: BoolArray,
    rhs: Float64Array,
) -> tuple[OffsetArray, IndexArray, Float64Array, Float64Array]:
    """Apply Dirichlet boundary conditions. Return the CSR edges among free nodes, and a grounding.

    An edge from a free node to a fixed one moves into the grounding and ``rhs``. A fixed node gets
    a grounding of 1, so its solution is its row of ``rhs``.
    """
    new_indptr = np.zeros(len(indptr), np.int64)
    new_indices = np.empty(len(indices), np.uint32)
    new_weights = np.empty(len(indices))
    grounding = np.zeros(len(is_free))
    count = 0
    for node in range(len(is_free)):
        grounding[node] = not is_free[node]
        for edge in range(indptr[node], indptr[node + 1] if is_free[node] else 0):
            neighbour = indices[np.uint64(edge)]
            weight = weights[np.uint64(edge)]
            if is_free[neighbour]:
                new_indices[np.uint64(count)] = neighbour
                new_weights[np.uint64(count)] = weight
                count += 1
            else:
                grounding[node] += weight
                for column in range(rhs.shape[1]):
                    rhs[node, column] += weight * rhs[neighbour, column]
        new_indptr[node + 1] = count
    return new_indptr, new_indices[:count], new_weights[:count], grounding
