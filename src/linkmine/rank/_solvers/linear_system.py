"""The linear system of PageRank and Katz centrality, and its Jacobi or Gauss-Seidel sweep."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkmine.linalg.spmv import dot_sparse_row, matvec
from linkmine.runtime.arrays import Float64Array, IndexArray, OffsetArray
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import Chunks, run_chunks, split_by_entries
from linkmine.scale.engine import Engine, IterationStats, LinearOperator, Vector
from linkmine.sparse.csr import CSRMatrix

# Up to this many edges, single-threaded Gauss-Seidel is faster than multi-threaded Jacobi: it needs
# about half as many sweeps.
_MAX_GAUSS_SEIDEL_EDGES = 1 << 21


class _Equations(NamedTuple):
    """The equations of a `CSRSystem`. ``nodes``, ``base`` and ``scale`` are indexed by unknown."""

    nodes: OffsetArray
    indptr: OffsetArray
    indices: IndexArray
    base: Float64Array
    scale: Float64Array
    contributions: Float64Array
    """``scale * x`` for every node: what it contributes along an edge of weight 1."""
    is_gauss_seidel: bool


class CSRSystem:
    """``x[i] = base[i] + sum of weight * scale[j] * x[j]`` over the edges from j to i.

    Only nodes with both in-edges and out-edges are unknowns. A node without in-edges equals its
    base, and one without out-edges affects no other, so `expand_solution` fills it in at the end.
    """

    def __init__(
        self, adjacency: CSRMatrix, base: Float64Array, scale: Float64Array, engine: Engine
    ) -> None:
        base, scale = (np.broadcast_to(vector, adjacency.n_rows) for vector in (base, scale))
        is_unknown = (adjacency.degrees() > 0) & (adjacency.column_sums > 0) & (scale > 0)
        nodes = np.flatnonzero(is_unknown)
        is_gauss_seidel = adjacency.n_entries <= _MAX_GAUSS_SEIDEL_EDGES
        self.engine = engine
        self._adjacency = adjacency
        self._base = base
        self._equations = _Equations(
            nodes, *adjacency.pattern, base[nodes], scale[nodes], base * scale, is_gauss_seidel
        )
        self._chunks: Chunks = [(0, len(nodes))]
        if not is_gauss_seidel:
            self._chunks = split_by_entries(np.append(adjacency.indptr[nodes], adjacency.n_entries))

    def create_initial_guess(self) -> Float64Array:
        """Return a starting value for the unknowns."""
        return self._equations.base.copy()

    def run_sweep(
        self, guess: Float64Array, output: Float64Array, change: NDArray[np.float32]
    ) -> IterationStats:
        """Evaluate each equation into ``output``, and the difference into ``change``."""
        self._update_contributions(guess)
        arguments = self._equations, self._adjacency.weights, guess, output, change
        parts = run_chunks(_sweep_rows, self._chunks, *arguments, threads=self.engine.threads)
        return IterationStats(*parts[0]) if len(parts) == 1 else IterationStats.combine(parts)

    def expand_solution(self, unknowns: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Evaluate every node's equation. Return the values and the residual."""
        self._update_contributions(unknowns)
        nodes = self._equations.nodes
        values = matvec(self._adjacency, self._equations.contributions, self.engine.threads)
        values += self._base
        residual = np.zeros(len(values))
        residual[nodes] = values[nodes] - unknowns
        return values, residual

    def _update_contributions(self, unknowns: Float64Array) -> None:
        equations = self._equations
        arrays = equations.nodes, unknowns, equations.scale, equations.contributions
        run_chunks(_scatter_contributions, self._chunks, *arrays, threads=self.engine.threads)


class OperatorSystem:
    """The same equations for every node, on any engine, with the minimum number of vectors.

    The guess's array is reused for the scaled contributions, and at the end for the residual.
    """

    def __init__(
        self, adjacency: LinearOperator, n_nodes: int, base: Vector, scale: Vector, engine: Engine
    ) -> None:
        self._adjacency, self._base, self._scale, self.engine = adjacency, base, scale, engine
        self._guess = engine.xp.empty(n_nodes)

    def create_initial_guess(self) -> Vector:
        """Return a starting value for the unknowns."""
        self._guess[:] = self._base
        return self._guess

    def run_sweep(self, guess: Vector, output: Vector, change: Vector) -> IterationStats:
        """Evaluate each equation into ``output``, and the difference into ``change``."""
        guess *= self._scale
        self._adjacency.matvec(guess, output)
        return self.engine.compute_residual(self._base, self._scale, guess, output, change)

    def expand_solution(self, unknowns: Vector) -> tuple[Vector, Vector]:
        """Evaluate every node's equation. Return the values and the residual."""
        xp, scratch = self.engine.xp, self._guess
        values = xp.empty(len(scratch))
        self._adjacency.matvec(xp.multiply(unknowns, self._scale, out=scratch), values)
        values += self._base
        for chunk in self.engine.split_range(len(values)):
            has_out_edges = slice_broadcast(self._scale, chunk) > 0
            scratch[chunk] = (values[chunk] - unknowns[chunk]) * has_out_edges
        return values, scratch


def create_linear_system(
    adjacency: CSRMatrix, operator: LinearOperator, base: Vector, scale: Vector, engine: Engine
) -> CSRSystem | OperatorSystem:
    """Create the system that suits ``engine``. A one-element base or scale is broadcast."""
    if engine.is_in_memory:
        return CSRSystem(adjacency, base, scale, engine)
    return OperatorSystem(operator, adjacency.n_rows, base, scale, engine)


def slice_broadcast(vector: Vector, chunk: slice) -> Vector:
    """Slice ``vector``, unless it has one element, which is broadcast."""
    return vector if len(vector) == 1 else vector[chunk]


@kernel
def _scatter_contributions(
    start: int,
    stop: int,
    nodes: OffsetArray,
    unknowns: Float64Array,
    scale: Float64Array,
    contributions: Float64Array,
) -> None:
    """Set the contribution of each unknown's node to its scaled value."""
    for index in range(np.uint64(start), np.uint64(stop)):
        contributions[np.uint64(nodes[index])] = unknowns[index] * scale[index]


@kernel
def _sweep_rows(
    start: int,
    stop: int,
    equations: _Equations,
    weights: Float64Array | None,
    guess: Float64Array,
    output: Float64Array,
    change: NDArray[np.float32],
) -> tuple[float, float, float]:
    """Sweep a range of unknowns, and return the fields of its `IterationStats`."""
    nodes, indptr, indices, base, scale, contributions, is_gauss_seidel = equations
    total_change = 0.0
    largest_change = 0.0
    total = 0.0
    for index in range(np.uint64(start), np.uint64(stop)):
        node = np.uint64(nodes[index])
        value = base[index] + dot_sparse_row(
            indptr[node], indptr[node + np.uint64(1)], indices, weights, contributions
        )
        if is_gauss_seidel:
            contributions[node] = value * scale[index]
        difference = value - guess[index]
        output[index] = value
        change[index] = difference
        total_change += abs(difference)
        largest_change = max(largest_change, abs(difference))
        total += value
    return total_change, largest_change, total
