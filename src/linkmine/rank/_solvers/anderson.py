"""Fixed-point iteration with Anderson acceleration (Walker and Ni, SIAM J. Numer. Anal., 2011)."""

from collections.abc import Iterator

import numpy as np

from linkmine.rank._solvers.linear_system import CSRSystem, OperatorSystem
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.jit import kernel
from linkmine.scale.engine import IterationStats, Vector

_MAX_DEPTH = 5
_RESERVED_VECTORS = 3
_VECTORS_PER_ITERATE = 1.5  # the iterate in float64, and its change in float32
_MAX_STALLED_ITERATIONS = 8


def iterate_anderson(system: CSRSystem | OperatorSystem) -> Iterator[tuple[Vector, IterationStats]]:
    """Yield the unknowns after each sweep, indefinitely. The caller tests for convergence.

    Each sweep starts from the affine combination of recent iterates that minimises the combined
    change. Acceleration can stall on long chains; plain sweeps, which always converge, then take
    over until the change reaches a new minimum.
    """
    guess = system.create_initial_guess()
    engine = system.engine
    vector_budget = engine.get_vector_budget(len(guess) or 1) - _RESERVED_VECTORS
    depth = int(min(max(vector_budget / _VECTORS_PER_ITERATE, 2), _MAX_DEPTH))
    iterates = engine.xp.empty((depth, len(guess)))
    changes = engine.xp.empty((depth, len(guess)), np.float32)  # used only for the coefficients
    gram = np.empty((depth, depth))
    history_length, n_stalled, min_change = 0, 0, np.inf
    while True:
        slot = history_length % depth
        stats = system.run_sweep(guess, iterates[slot], changes[slot])
        yield iterates[slot], stats
        n_stalled = 0 if stats.total_change < min_change else n_stalled + 1
        min_change = min(min_change, stats.total_change)
        if n_stalled >= _MAX_STALLED_ITERATIONS:
            guess[:] = iterates[slot]
            history_length = 0
            continue
        history_length += 1
        dot_products = engine.dot_rows(changes[:history_length], changes[slot])
        engine.combine_rows(iterates, _solve_mixing_coefficients(gram, dot_products, slot), guess)


@kernel
def _solve_mixing_coefficients(
    gram: Float64Array, dot_products: Float64Array, newest: int
) -> Float64Array:
    """Update row ``newest`` of ``gram``, and minimise ``c @ gram @ c`` subject to sum(c) = 1."""
    size = len(dot_products)
    for index in range(size):
        gram[newest, index] = dot_products[index]
        gram[index, newest] = dot_products[index]
    matrix = gram.copy()
    coefficients = np.ones(size)
    for pivot in range(size):
        matrix[pivot, pivot] *= 1 + 1e-12
    for pivot in range(size):  # Gauss-Jordan; a positive definite matrix needs no row exchanges
        for row in range(size):
            if row != pivot:
                ratio = matrix[row, pivot] / matrix[pivot, pivot]
                coefficients[row] -= ratio * coefficients[pivot]
                for column in range(size):
                    matrix[row, column] -= ratio * matrix[pivot, column]
    total = 0.0
    for row in range(size):
        coefficients[row] /= matrix[row, row]
        total += coefficients[row]
    is_valid = 0 < total < np.inf
    for row in range(size):
        coefficients[row] = coefficients[row] / total if is_valid else 1.0 * (row == newest)
    return coefficients
