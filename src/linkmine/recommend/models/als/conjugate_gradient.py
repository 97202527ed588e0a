"""Conjugate gradients on many independent systems at once, in NumPy or CuPy arrays."""

from collections.abc import Callable

import numpy as np

from linkmine.scale.engine import Vector


def solve_batched_cg(
    solution: Vector,
    residual: Vector,
    multiply: Callable[[Vector], Vector],
    dot: Callable[[Vector, Vector], Vector],
    *,
    step_count: int,
    relative_tolerance: float | np.float32,
    absolute_tolerance: float | np.float32,
    preconditioner: Vector | None = None,
) -> None:
    """Improve the float32 ``solution`` in place, and overwrite its ``residual``.

    ``multiply`` applies the system matrices, and ``dot`` returns one inner product for each system,
    in a shape that broadcasts against ``solution``. ``preconditioner`` is an inverse diagonal.
    A system stops once ``r @ z`` is within either tolerance, for ``z = preconditioner * r``.
    """
    direction = residual.copy() if preconditioner is None else residual * preconditioner
    r_dot_z = dot(residual, direction)
    threshold = (r_dot_z * relative_tolerance).clip(absolute_tolerance, None)
    for step in range(step_count):
        product = multiply(direction)
        p_dot_ap = dot(direction, product).clip(absolute_tolerance, None)
        alpha = ((r_dot_z > threshold) * r_dot_z / p_dot_ap).astype(np.float32, copy=False)
        solution += direction * alpha
        if step + 1 < step_count:
            residual -= product * alpha
            z = residual if preconditioner is None else residual * preconditioner
            previous = r_dot_z.clip(absolute_tolerance, None)
            r_dot_z = dot(residual, z)
            direction = z + direction * (r_dot_z / previous).astype(np.float32, copy=False)
