"""An additive multilevel preconditioner for a grounded Laplacian, built by aggregation.

Strongly connected nodes are aggregated, level by level, into a tree. A residual is restricted up
the tree, solved exactly on the coarsest level, and prolonged down again, with each level adding
its Jacobi correction.
"""

from typing import NamedTuple

import numpy as np

from linkmine.linalg.gemm import limit_blas_threads
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray, as_readonly
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.simd import SIMD_WIDTH, full_float64, get_vector_count, load, store

_WIDTH = get_vector_count(SIMD_WIDTH)
_MAX_COARSEST_NODES = 100
_SIZE_PENALTY = 0.25  # per node that joins an aggregate
_RIDGE = 1e-14  # keeps the coarsest matrix invertible where its grounding is lost to rounding


class GroundedLaplacian(NamedTuple):
    """The Laplacian of a symmetric CSR adjacency matrix, plus ``grounding`` on its diagonal."""

    indptr: OffsetArray
    indices: IndexArray
    weights: Float64Array
    grounding: Float64Array


class Hierarchy(NamedTuple):
    """The nodes of all levels, finest first. A final dummy node is the parent of isolated nodes."""

    parents: IndexArray
    inverse_diagonal: Float64Array
    coarsest_inverse: Float64Array


def build_hierarchy(matrix: GroundedLaplacian, degrees: Float64Array) -> Hierarchy:
    """Coarsen ``matrix``, of these weighted ``degrees``, until it is small enough to invert."""
    parents: list[Int64Array] = []
    diagonals: list[Float64Array] = []
    offset = 0
    while len(degrees) > _MAX_COARSEST_NODES or not parents:
        aggregates, aggregate_count = _aggregate_nodes(matrix)
        offset += len(degrees)
        parents.append(np.where(aggregates < 0, -1, aggregates + offset))
        diagonals.append(degrees + matrix.grounding)
        indptr, indices, weights, grounding, degrees = _contract_aggregates(
            matrix, aggregates, aggregate_count
        )
        matrix = GroundedLaplacian(
            as_readonly(indptr), as_readonly(indices), as_readonly(weights), grounding
        )
    size, scales = len(degrees), np.sqrt(degrees + matrix.grounding)
    coarsest = np.eye(size) * (1 + _RIDGE)
    rows = np.repeat(np.arange(size), np.diff(matrix.indptr))
    coarsest[rows, matrix.indices] = -matrix.weights / scales[rows] / scales[matrix.indices]
    with limit_blas_threads():
        inverse = np.linalg.inv(coarsest) / scales / scales[:, None]
    all_parents = np.concatenate(parents) % (offset + size + 1)  # maps -1 to the dummy node
    return Hierarchy(all_parents.astype(np.uint32), 1 / np.concatenate(diagonals), inverse)


@kernel
def _aggregate_nodes(matrix: GroundedLaplacian) -> tuple[Int64Array, int]:
    """Join each unassigned node to its heaviest neighbour, discounted by that aggregate's size.

    Return each node's aggregate, which is -1 for an isolated node, and the number of aggregates.
    """
    indptr, indices, weights, grounding = matrix
    node_count = len(grounding)
    aggregates = np.full(node_count, -1)
    discounts = np.ones(node_count + 1)  # indexed by aggregate + 1, so unassigned nodes get 1
    aggregate_count = 0
    for node in range(node_count):
        if aggregates[node] >= 0 or indptr[node] == indptr[node + 1]:
            continue
        best = 0
        max_score = -1.0
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            score = weights[edge] * discounts[np.uint64(aggregates[indices[edge]] + 1)]
            if score > max_score:
                best = int(np.int64(indices[edge]))
                max_score = score
        if aggregates[best] < 0:
            aggregates[best] = aggregate_count
            aggregate_count += 1
        aggregate = aggregates[best]
        aggregates[node] = aggregate
        discounts[aggregate + 1] = 1 / (1 / discounts[aggregate + 1] + _SIZE_PENALTY)
    return aggregates, aggregate_count


@kernel
def _contract_aggregates(
    matrix: GroundedLaplacian, aggregates: Int64Array, aggregate_count: int
) -> tuple[OffsetArray, IndexArray, Float64Array, Float64Array, Float64Array]:
    """Return the fields and degrees of the `GroundedLaplacian` with a node for each aggregate."""
    indptr, indices, weights, grounding = matrix
    first_member = np.full(aggregate_count, -1)
    next_member = np.empty(len(aggregates), np.int64)
    for node, aggregate in enumerate(aggregates):
        if aggregate >= 0:
            next_member[node] = first_member[aggregate]
            first_member[aggregate] = node
    new_indptr = np.zeros(aggregate_count + 1, np.int64)
    new_indices = np.empty(len(indices) + 1, np.uint32)
    new_weights = np.empty(len(indices))
    new_grounding = np.zeros(aggregate_count)
    degrees = np.zeros(aggregate_count)
    accumulator = np.zeros(aggregate_count)
    for aggregate in range(aggregate_count):
        node = first_member[aggregate]
        end = np.uint64(new_indptr[aggregate])
        accumulator[aggregate] = 1  # nonzero, so that no self-loop is appended
        while node >= 0:
            new_grounding[aggregate] += grounding[node]
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                neighbour = np.uint32(aggregates[indices[edge]])
                new_indices[end] = neighbour
                end += np.uint64(accumulator[neighbour] == 0)
                accumulator[neighbour] += weights[edge]
            node = next_member[node]
        new_indptr[aggregate + 1] = end
        accumulator[aggregate] = 0
        for entry in range(new_indptr[aggregate], new_indptr[aggregate + 1]):
            new_weights[entry] = accumulator[new_indices[entry]]
            accumulator[new_indices[entry]] = 0
            degrees[aggregate] += new_weights[entry]
    entry_count = new_indptr[-1]
    return new_indptr, new_indices[:entry_count], new_weights[:entry_count], new_grounding, degrees


@inlined
def apply_coarse_levels(
    hierarchy: Hierarchy, fine_count: int, residual: Float64Array, correction: Float64Array
) -> None:
    """Restrict the second level's ``residual`` upwards, and compute ``correction`` downwards.

    The rows of both arrays start at the second level.
    """
    parents, inverse_diagonal, coarsest_inverse = hierarchy
    middle_count = len(parents) - fine_count
    for node in range(middle_count):
        parent = np.uint64(parents[fine_count + node] - fine_count)
        store(residual, parent, load(residual, parent, _WIDTH) + load(residual, node, _WIDTH))
    for node in range(len(coarsest_inverse)):
        total = full_float64(0, _WIDTH)
        for other in range(len(coarsest_inverse)):
            total += load(residual, middle_count + other, _WIDTH) * coarsest_inverse[node, other]
        store(correction, middle_count + node, total)
    for node in range(middle_count - 1, -1, -1):
        prolonged = load(correction, np.uint64(parents[fine_count + node] - fine_count), _WIDTH)
        jacobi = load(residual, node, _WIDTH) * inverse_diagonal[fine_count + node]
        store(correction, node, jacobi + prolonged)
