"""The online learner: its error decomposition, and the time and memory of a step."""

from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.linalg import solve

from benchmarks.worker import get_peak_bytes


def compute_similarities(sq_distances, info):
    return np.exp(sq_distances / (-2 * info["width"] ** 2)) * (sq_distances <= info["reach"] ** 2)


def solve_batch(similarities, counts, codes, gamma):
    """Build the weighted system on some centres and solve it, by Cholesky factorisation."""
    weights, free = similarities * counts * counts[:, None], codes < 0
    np.fill_diagonal(weights, 0)
    matrix = -weights[np.ix_(free, free)]
    degrees = weights.sum(axis=1)
    np.fill_diagonal(matrix, (degrees + np.maximum(gamma * counts, 1e-10 * degrees))[free])
    rhs = weights[np.ix_(free, ~free)] @ np.eye(codes.max() + 1)[codes[~free]]
    return solve(matrix, rhs, assume_a="pos", check_finite=False)


def decompose_error(name, points, classes, n_labels, sizes):
    """Compare batch with the truth, online with batch, and quantised with online."""
    from scipy.spatial.distance import cdist

    from linkmine.learn import OnlineHarmonic

    rng = np.random.default_rng(0)
    members = (np.flatnonzero(classes == code) for code in np.unique(classes))
    labelled = np.concatenate([rng.choice(rows, n_labels, False) for rows in members])
    unlabelled = np.delete(np.arange(len(points)), labelled)
    stream = rng.permutation(unlabelled)[: sizes[-1] - len(labelled)]
    info = OnlineHarmonic().fit(points[labelled], classes[labelled]).info

    def predict_online(centres):
        learner = OnlineHarmonic(centres).fit(points[labelled], classes[labelled])
        return learner.stream(points[stream]).table["label"].fill_null(-1).to_numpy()

    all_points = points[np.append(labelled, stream)]
    codes = np.append(classes[labelled], -np.ones_like(stream))
    similarities = compute_similarities(cdist(all_points, all_points, "sqeuclidean"), info)
    batch = solve_batch(similarities, np.ones(len(all_points)), codes, info["gamma"]).argmax(1)
    nearest = classes[labelled][cdist(points[stream], points[labelled]).argmin(axis=1)]
    truth, exact = classes[stream], predict_online(sizes[-1])
    for size in sizes:
        actual = exact if size == sizes[-1] else predict_online(size)
        pairs = (batch, truth), (exact, batch), (actual, exact), (actual, truth), (nearest, truth)
        print(f"| {name} | {size} | {' | '.join(f'{np.mean(a != b):.1%}' for a, b in pairs)} |")


def time_steps(points, classes, n_steps):
    """Stream digits with fresh noise, and time a batch solve at each checkpoint."""
    from linkmine.learn import OnlineHarmonic

    rng, step_count = np.random.default_rng(0), 0
    learner = OnlineHarmonic().fit(points[:50], classes[:50])
    print("\n| points | centres | step, µs | afresh, µs | ratio | peak MB |")
    print("|--:" * 6 + "|")
    for stop in (n_steps // 100, n_steps // 10, n_steps):
        seconds = 0.0
        for _ in range(step_count, stop, 1000):
            noisy = rng.choice(points, 1000) + rng.normal(size=(1000, points.shape[1]))
            start = perf_counter()
            for point in noisy:
                learner.step(point)
            seconds += perf_counter() - start
        summary, size, times = learner._summary, learner._summary.size, []
        similarities = compute_similarities(summary.sq_distances[:size, :size], learner.info)
        for _ in range(20):
            start = perf_counter()
            solve_batch(similarities, summary.counts[:size], summary.codes[:size], 1e-6)
            times.append(perf_counter() - start)
        step_micros, batch_micros = 1e6 * seconds / (stop - step_count), 1e6 * np.median(times)
        timings = f"{step_micros:.0f} | {batch_micros:,.0f} | {batch_micros / step_micros:.1f}x"
        print(f"| {stop:,} | {size} | {timings} | {get_peak_bytes() / 1e6:.0f} |", flush=True)
        step_count = stop


def run(data: Path, scale: float) -> None:
    """Print both tables."""
    datasets = (np.load(data / "vectors" / f"{name}.npz") for name in ("olivetti", "pendigits"))
    faces, digits = ((arrays["X"].astype(float), arrays["y"].astype(int)) for arrays in datasets)
    time_steps(*digits, int(1e6 * scale))
    print("\n| data | centres | offline | online | quantisation | error | nearest label's error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    decompose_error("olivetti", *faces, 3, (100, 200, 300, 400))
    decompose_error("pendigits", *digits, 3, (50, 100, 250, 500, 1000))
