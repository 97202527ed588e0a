import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import normalized_mutual_info_score

import linkmine as lm

# graphlearning 1.7.5 on the same graphs and draws: Laplace, then Poisson.
ACCURACIES = {
    ("olivetti", 1): (63.6, 64.8),
    ("olivetti", 5): (88.1, 80.6),
    ("pendigits", 1): (78.0, 80.3),
    ("pendigits", 5): (92.4, 88.7),
    ("usps", 1): (41.3, 88.5),
    ("usps", 5): (90.8, 92.9),
    ("cora", 1): (22.0, 57.0),
    ("cora", 5): (54.2, 67.0),
}


@cache
def load_largest_component(path):
    vectors = lm.read_vectors(path)
    if path.stem == "cora":
        with np.load(path) as arrays:
            graph = lm.Graph.from_edges(arrays["edges"], False)
    else:
        graph = lm.learn.knn_graph(vectors)
    kept = np.flatnonzero(lm.network.components(graph).table["component"] == 0)
    matrix = sparse.csr_array(graph.to_scipy()[kept][:, kept])
    return lm.Graph.from_scipy(matrix, False), vectors.labels.to_numpy()[kept]


def sample_labelled_nodes(classes, n, seed):
    rng = np.random.default_rng(seed)
    return np.concatenate(
        [
            rng.choice(np.flatnonzero(classes == code), n, replace=False)
            for code in np.unique(classes)
        ]
    )


@pytest.mark.parametrize(("name", "n"), ACCURACIES)
def test_accuracies(real_data, name, n):
    (graph, classes), scores = load_largest_component(real_data / "vectors" / f"{name}.npz"), []
    for seed in range(10):
        labelled = sample_labelled_nodes(classes, n, seed)
        labels = dict(zip(labelled, classes[labelled], strict=True))
        results = (
            lm.learn.label(graph, labels, method) for method in ("harmonic", "poisson", "auto")
        )
        scores.append(
            [
                np.delete(result.table["label"].to_numpy() == classes, labelled).mean()
                for result in results
            ]
        )
    *single_methods, auto = 100 * np.mean(scores, axis=0)
    assert single_methods == pytest.approx(ACCURACIES[name, n], abs=1)
    assert auto > max(single_methods) - 2


@pytest.mark.parametrize(("name", "min_nmi"), [("pendigits", 0.83), ("usps", 0.80)])
def test_spectral_clusters(real_data, name, min_nmi):
    graph, classes = load_largest_component(real_data / "vectors" / f"{name}.npz")
    assert (
        normalized_mutual_info_score(
            classes, lm.learn.spectral_clustering(graph, 10).table["cluster"]
        )
        >= min_nmi
    )


@pytest.mark.parametrize("name", ["olivetti", "pendigits"])
def test_online_beats_the_nearest_label(real_data, name):
    vectors, gains = lm.read_vectors(real_data / "vectors" / f"{name}.npz"), []
    points, classes = vectors.values, vectors.labels.to_numpy()
    for seed in range(3):
        labelled = sample_labelled_nodes(classes, 3, seed)
        stream = np.random.default_rng(seed).permutation(
            np.delete(np.arange(len(points)), labelled)
        )[:1000]
        learner = lm.learn.OnlineHarmonic().fit(points[labelled], classes[labelled])
        predictions = learner.stream(points[stream]).table["label"].to_numpy()
        nearest = classes[labelled][cdist(points[stream], points[labelled]).argmin(axis=1)]
        gains.append(np.mean(predictions == classes[stream]) - np.mean(nearest == classes[stream]))
    assert np.mean(gains) > 0.01


def test_faces_example_trades_recognition_for_rejection(real_data, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "recognise_faces.py")
    example["main"](real_data / "vectors" / "olivetti.npz")
    rows = np.loadtxt(capsys.readouterr().out.replace("%", "").splitlines()[1:])
    assert rows[0, 1] > 75
    assert rows[-1, 4] > 70
