"""Online k-centre clustering by the doubling algorithm (Charikar and others, 1997)."""

import numpy as np

from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.jit import kernel, summing_kernel

UNLABELLED = -1
_FILL_AFTER_MERGE = 0.95  # leaves free rows so that merges, which rebuild the solver, stay rare


class OnlineKCentre:
    """Centres with counts and class codes, in the first ``size`` rows of each array.

    One extra row holds the centre that triggers a merge. Centres are more than ``radius`` apart,
    unless they have different labels.
    """

    def __init__(self, max_size: int, dimension: int) -> None:
        self.max_size, self.size, self.radius = max_size, 0, 0.0
        self.points = np.zeros((max_size + 1, dimension))
        self.sq_distances = np.zeros((max_size + 1, max_size + 1))
        self.counts, self.codes = np.zeros(max_size + 1), np.zeros(max_size + 1, np.int64)

    def find_nearest(self, point: Float64Array, code: int) -> tuple[int, float]:
        """Return the nearest centre whose class allows ``code``, and its squared distance."""
        size = self.size
        return _find_nearest(self.points, self.codes, size, point, code, self.sq_distances[size])

    def add_centre(self, point: Float64Array, code: int) -> int:
        """Append the point last passed to `find_nearest`, and return its index."""
        index = self.size
        self.size += 1
        self.points[index], self.counts[index], self.codes[index] = point, 1, code
        self.sq_distances[index, index] = 0
        self.sq_distances[:index, index] = self.sq_distances[index, :index]
        return index

    def merge_centres(self, growth: float) -> Int64Array:
        """Multiply the radius by ``growth`` until rows are freed. Return the new indices."""
        size, codes = self.size, self.codes[: self.size]
        is_conflict = (codes[:, None] != codes) & (np.minimum.outer(codes, codes) != UNLABELLED)
        is_excluded = is_conflict | np.eye(size, dtype=np.bool_)
        sq_distances = np.where(is_excluded, np.inf, self.sq_distances[:size, :size])
        # Labelled centres have priority, and then those with the largest counts.
        order, assignments = np.lexsort((-self.counts[:size], codes == UNLABELLED)), np.arange(size)
        self.radius = self.radius or float(np.sqrt(sq_distances.min()))
        target_size = max(_FILL_AFTER_MERGE * self.max_size, codes.max() + 1)
        while np.sum(assignments == np.arange(size)) > target_size:
            self.radius *= growth
            assignments = _assign_centres(sq_distances, order, self.radius**2)
        kept, new_indices = np.unique(assignments, return_inverse=True)
        self.size = len(kept)
        self.counts[: self.size] = np.bincount(new_indices, self.counts[:size])
        self.points[: self.size], self.codes[: self.size] = self.points[kept], codes[kept]
        self.sq_distances[: self.size, : self.size] = self.sq_distances[np.ix_(kept, kept)]
        return new_indices


@summing_kernel
def _find_nearest(
    points: Float64Array,
    codes: Int64Array,
    size: int,
    point: Float64Array,
    code: int,
    sq_distances: Float64Array,
) -> tuple[int, float]:
    """Fill ``sq_distances``, and return the nearest compatible centre (or -1) and its entry."""
    nearest = -1
    minimum = np.inf
    for centre in range(size):
        sq_distance = 0.0
        for axis in range(len(point)):
            sq_distance += (points[centre, axis] - point[axis]) ** 2
        sq_distances[centre] = sq_distance
        if sq_distance < minimum and (code == UNLABELLED or codes[centre] in (code, UNLABELLED)):
            nearest = centre
            minimum = sq_distance
    return nearest, minimum


@kernel
def _assign_centres(sq_distances: Float64Array, order: Int64Array, sq_radius: float) -> Int64Array:
    """Assign each centre in ``order`` to the nearest kept one within the radius, or keep it."""
    assignments = np.empty(len(order), np.int64)
    kept = np.empty(len(order), np.int64)
    kept_count = 0
    for centre in order:
        assignments[centre] = centre
        minimum = sq_radius
        for other in kept[:kept_count]:
            if sq_distances[centre, other] <= minimum:
                assignments[centre] = other
                minimum = sq_distances[centre, other]
        kept[kept_count] = centre
        kept_count += assignments[centre] == centre
    return assignments
