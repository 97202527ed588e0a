"""k-means clustering, with several greedy k-means++ initialisations."""

import numpy as np

from linkmine.linalg.gemm import pack_panels
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import parallel_map, run_interruptible
from linkmine.runtime.random import draw_stream_key, random_float64
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    SimdVector,
    aligned_zeros,
    blend,
    compare_less,
    dot,
    full,
    get_vector_count,
    load,
    round_up_to_simd_width,
    store,
)

_WIDTH = get_vector_count(SIMD_WIDTH)
_RESTART_COUNT = 10
_MAX_ITERATIONS = 100
_SAMPLES_PER_CENTRE = 200  # the restarts run on a sample
_TOLERANCE = 1e-4  # on the relative decrease of the inertia


def run_kmeans(points: Float64Array, k: int, rng: np.random.Generator, threads: int) -> IndexArray:
    """Return each point's cluster."""
    sample = _pack_points(points[rng.permutation(len(points))[: _SAMPLES_PER_CENTRE * k]])
    keys = [draw_stream_key(rng) for _ in range(_RESTART_COUNT)]

    def fit_sample(key: np.uint64) -> tuple[float, Float32Array]:
        centres = _initialise_centres(*sample, k, key)
        return _run_lloyd(*sample, centres)[0], centres

    def fit_all_points() -> IndexArray:
        _, centres = min(parallel_map(fit_sample, keys, threads=threads), key=lambda fit: fit[0])
        return _run_lloyd(*_pack_points(points), centres)[1]

    return run_interruptible(fit_all_points, n_entries=points.size * k // 64)


def _pack_points(points: Float64Array) -> tuple[Float32Array, Float32Array]:
    """Return the points as padded rows, and as panels with one point in each SIMD lane."""
    rows = aligned_zeros(len(points), round_up_to_simd_width(points.shape[1]))
    rows[:, : points.shape[1]] = points
    return rows, pack_panels(points.T, SIMD_WIDTH)


@inlined
def _compute_squared_distances(panel: Float32Array, centre: Float32Array) -> SimdVector:
    """Return the squared distance from each point of ``panel`` to ``centre``."""
    total = full(0.0, _WIDTH)
    for axis in range(len(panel)):
        difference = load(panel, axis, _WIDTH) - centre[axis]
        total += difference * difference
    return total


@kernel
def _initialise_centres(
    rows: Float32Array, panels: Float32Array, k: int, key: np.uint64
) -> Float32Array:
    """Run greedy k-means++: sample candidates by squared distance, and keep the least inertia."""
    point_count = len(rows)
    trial_count = 2 + int(np.log(k))
    centres = np.empty((k, rows.shape[1]), np.float32)
    min_distances = np.zeros(len(panels) * SIMD_WIDTH, np.float32)
    trial_distances = min_distances.copy()
    for point in range(point_count):
        min_distances[point] = 1e9
    cumulative = np.empty(point_count)
    for centre in range(k):
        total = 0.0
        for point in range(point_count):
            total += min_distances[point]
            cumulative[point] = total
        best = 0
        min_inertia = np.inf
        for trial in range(trial_count):
            target = random_float64(key, centre * trial_count + trial) * total
            candidate = 0
            for point in range(point_count - 1):
                candidate += cumulative[point] <= target
            inertia = _update_min_distances(panels, rows[candidate], min_distances, trial_distances)
            if inertia < min_inertia:
                best = candidate
                min_inertia = inertia
        _update_min_distances(panels, rows[best], min_distances, min_distances)
        for axis in range(rows.shape[1]):
            centres[centre, axis] = rows[best, axis]
    return centres


@inlined
def _update_min_distances(
    panels: Float32Array, centre: Float32Array, min_distances: Float32Array, out: Float32Array
) -> float:
    """Set ``out`` to the minimum squared distances with ``centre`` added, and return their sum."""
    total = full(0.0, _WIDTH)
    for panel in range(len(panels)):
        previous = load(min_distances, panel * SIMD_WIDTH, _WIDTH)
        distances = _compute_squared_distances(panels[panel], centre)
        minima = blend(compare_less(distances, previous), distances, previous)
        store(out, panel * SIMD_WIDTH, minima)
        total += minima
    return float(dot(total, full(1.0, _WIDTH)))


@kernel
def _run_lloyd(
    rows: Float32Array, panels: Float32Array, centres: Float32Array
) -> tuple[float, IndexArray]:
    """Update ``centres`` by Lloyd's algorithm. Return the inertia and each point's cluster."""
    clusters = np.zeros(len(rows), np.uint32)
    lanes = np.empty((2, SIMD_WIDTH), np.float32)
    inertia = np.inf
    for _ in range(_MAX_ITERATIONS):
        sums = np.zeros(centres.shape, np.float32)
        sizes = np.zeros(len(centres), np.int64)
        previous_inertia = inertia
        inertia = 0.0
        for panel in range(len(panels)):
            nearest = full(0.0, _WIDTH)
            minima = full(np.inf, _WIDTH)
            for centre in range(len(centres)):
                distances = _compute_squared_distances(panels[panel], centres[centre])
                is_nearer = compare_less(distances, minima)
                nearest = blend(is_nearer, full(centre, _WIDTH), nearest)
                minima = blend(is_nearer, distances, minima)
            store(lanes, 0, nearest)
            store(lanes, 1, minima)
            for point in range(panel * SIMD_WIDTH, min((panel + 1) * SIMD_WIDTH, len(rows))):
                lane = point - panel * SIMD_WIDTH
                cluster = np.uint32(lanes[0, lane])
                clusters[point] = cluster
                sizes[cluster] += 1
                inertia += lanes[1, lane]
                for axis in range(0, rows.shape[1], SIMD_WIDTH):
                    total = load(sums, (cluster, axis), _WIDTH) + load(rows, (point, axis), _WIDTH)
                    store(sums, (cluster, axis), total)
        if inertia >= previous_inertia * (1 - _TOLERANCE):
            break
        for centre, size in enumerate(sizes):
            for axis in range(rows.shape[1] if size else 0):
                centres[centre, axis] = sums[centre, axis] / size
    return inertia, clusters
