"""Neighbours, labelling and spectral clustering. Answers are accuracies, and NMI for clusters."""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.protocol import Case, Contender, Job, Trial

REAL = ("olivetti", "pendigits", "usps", "cora")
K, LABELS_PER_CLASS = 10, 5


def generate_manifolds(n_points, n_dimensions=64, n_classes=10):
    """Sample each class from a four-dimensional manifold, with noise that makes them overlap."""
    rng = np.random.default_rng(0)
    classes, points = rng.integers(n_classes, size=n_points), np.empty((n_points, n_dimensions))
    for code in range(n_classes):
        latent = rng.normal(size=(np.sum(classes == code), 4))
        projection = rng.normal(size=(4, n_dimensions)) / 3
        points[classes == code] = np.sin(latent @ projection + rng.normal(size=n_dimensions) / 8)
    return (points + rng.normal(size=points.shape) / 3).astype(np.float32), classes


def iter_cases(task, data, scratch, scale):
    def build_case(name):
        import linkmine as lm

        if name in REAL:
            arrays = np.load(data / "vectors" / f"{name}.npz")
            points, classes = arrays["X"].astype(np.float32), arrays["y"].astype(int)
        else:
            points, classes = generate_manifolds(n_points)
        if task == "neighbours":
            np.save(path := scratch / "points.npy", points)
            return path, {}, np.array(1.0)
        is_citation_graph = name == "cora"
        graph = (
            lm.Graph.from_edges(arrays["edges"], False)
            if is_citation_graph
            else lm.learn.knn_graph(points, K)
        )
        kept = np.flatnonzero(lm.network.components(graph).table["component"] == 0)
        sparse.save_npz(path := scratch / "adjacency.npz", graph.to_scipy()[kept][:, kept], False)
        classes, rng = classes[kept], np.random.default_rng(0)
        members = (np.flatnonzero(classes == code) for code in np.unique(classes))
        labelled = np.concatenate([rng.choice(nodes, LABELS_PER_CLASS, False) for nodes in members])
        parameters = {"task": task, "classes": classes, "known": labelled}
        trial = prepare_graphlearning(Case("", path, parameters), None)
        return path, parameters, np.array(trial.extract_answer(trial.run()))

    n_points = int(scale * 40_000)
    for name in REAL[: -1 if task == "neighbours" else None]:
        if data is not None and (data / "vectors" / f"{name}.npz").exists():
            yield name, partial(build_case, name)
    yield f"sheets {n_points:,} x 64", partial(build_case, "sheets")


def _load_case(case):
    from sklearn.metrics import normalized_mutual_info_score

    task, classes, labelled = case.parameters.values()

    def compute_score(predictions):
        if task == "spectral":
            return normalized_mutual_info_score(classes, np.asarray(predictions))
        return np.delete(np.asarray(predictions) == classes, labelled).mean()

    return sparse.csr_matrix(sparse.load_npz(case.path)), task, classes, labelled, compute_score


def prepare_linkmine(case: Case, _) -> Trial:
    import linkmine as lm

    matrix, task, classes, labelled, compute_score = _load_case(case)
    graph = lm.Graph.from_scipy(matrix, False)
    if task == "spectral":
        k = classes.max() + 1
        return Trial(lambda: lm.learn.spectral_clustering(graph, k).table["cluster"], compute_score)
    labels = dict(zip(labelled.tolist(), classes[labelled].tolist(), strict=True))
    propagate = lm.learn.poisson if task == "poisson" else lm.learn.harmonic
    return Trial(lambda: propagate(graph, labels).table["label"], compute_score)


def prepare_graphlearning(case: Case, _) -> Trial:
    from graphlearning import clustering, ssl

    matrix, task, classes, labelled, compute_score = _load_case(case)
    if task == "spectral":
        return Trial(
            lambda: clustering.spectral(matrix, classes.max() + 1).fit_predict(), compute_score
        )
    method = ssl.poisson if task == "poisson" else ssl.laplace
    return Trial(lambda: method(matrix).fit_predict(labelled, classes[labelled]), compute_score)


def prepare_splu(case: Case, _) -> Trial:
    from scipy.sparse import csgraph, linalg

    matrix, task, classes, labelled, compute_score = _load_case(case)
    one_hot = np.eye(classes.max() + 1)[classes[labelled]]

    def run():
        laplacian = csgraph.laplacian(matrix).tocsr()
        values = np.zeros((len(classes), len(one_hot.T)))
        free = np.delete(np.arange(len(classes)), 0 if task == "poisson" else labelled)
        values[labelled] = one_hot - one_hot.mean(axis=0) if task == "poisson" else one_hot
        rhs = values if task == "poisson" else matrix @ values
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factors = linalg.splu(laplacian[free][:, free].tocsc(), "MMD_AT_PLUS_A", **symmetric)
        values[free] = factors.solve(rhs[free])
        if task == "poisson":
            values[0] = 0
            values -= np.average(values, 0, laplacian.diagonal())
        return values.argmax(axis=1)

    return Trial(run, compute_score)


def prepare_scikit_learn(case: Case, _) -> Trial:
    from sklearn.cluster import spectral_clustering

    matrix, _, classes, _, compute_score = _load_case(case)
    options = {"eigen_solver": "lobpcg", "assign_labels": "cluster_qr", "random_state": 0}
    return Trial(
        lambda: spectral_clustering(matrix, n_clusters=classes.max() + 1, **options), compute_score
    )


def _compute_recall(points, indices):
    """Compute the recall of the first 200 rows, by float64 distances."""
    from scipy.spatial.distance import cdist

    distances = cdist(points[:200], points)
    radii = np.sort(distances)[:, K : K + 1]
    return np.mean(
        np.take_along_axis(distances, np.reshape(indices, (len(points), -1))[:200], 1) <= radii
    )


def prepare_linkmine_neighbours(case: Case, _) -> Trial:
    from linkmine.learn import neighbours

    points = np.load(case.path)
    return Trial(
        lambda: neighbours(points, K, exact=True).table["neighbour"].to_numpy(),
        partial(_compute_recall, points),
    )


def prepare_faiss(case: Case, _) -> Trial:
    from faiss import knn

    points = np.load(case.path)
    return Trial(lambda: knn(points, points, K + 1)[1], partial(_compute_recall, points))


def prepare_brute_force(case: Case, _) -> Trial:
    from sklearn.neighbors import NearestNeighbors

    points, search = np.load(case.path), NearestNeighbors(n_neighbors=K, algorithm="brute")
    return Trial(lambda: search.fit(points).kneighbors()[1], partial(_compute_recall, points))


def build_job(task, target, tolerance, contenders):
    return Job(
        partial(iter_cases, task),
        contenders,
        target,
        error=lambda accuracy, reference: float(reference - accuracy),
        tolerance=tolerance,
        is_accuracy_metric=True,
    )


OURS = {"linkmine": Contender(prepare_linkmine)}
THEIRS = {"graphlearning": Contender(prepare_graphlearning)}
SOLVERS = OURS | THEIRS | {"SciPy splu": Contender(prepare_splu, target=3)}
JOBS = {
    "neighbours": build_job(
        "neighbours",
        1.5,
        0,
        {
            "linkmine": Contender(prepare_linkmine_neighbours),
            "faiss": Contender(prepare_faiss),
            "scikit-learn": Contender(prepare_brute_force),
        },
    ),
    "harmonic-labels": build_job("harmonic", 5, 0.01, SOLVERS),
    "poisson-labels": build_job("poisson", 5, 0.01, SOLVERS),
    "spectral": build_job(
        "spectral", 3, 0.03, OURS | THEIRS | {"scikit-learn": Contender(prepare_scikit_learn)}
    ),
}
