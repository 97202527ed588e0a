"""Shortest paths and triangles, on simple graphs in memory. igraph gives the reference."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.graphs import generate_rmat
from benchmarks.protocol import Case, Contender, Job, Trial

REAL_GRAPHS = {
    "facebook": "facebook_combined.txt.gz",
    "ca-GrQc": "ca-GrQc.txt.gz",
    "power": "power.gml.gz",
    "wiki-Vote": "wiki-Vote.txt.gz",
}
SAMPLES = 256
SIZES = {
    "sampled-betweenness": (1e6, 200),
    "triangles": (4e6, 1000),
    "communities": (2e6, 500),
    "links": (3e5, 500),
}


def _build_grid(side):
    line = sparse.eye_array(side, k=1)
    return sparse.kron(line, sparse.eye_array(side)) + sparse.kron(sparse.eye_array(side), line)


def generate_cases(task, data, scratch, scale):
    def read_matrix(file):
        import linkmine as lm

        return lm.read_graph(data / "graphs" / file).to_scipy()

    def build_rmat_matrix(n_edges):
        endpoints = generate_rmat(n_edges)
        return sparse.coo_array((np.ones(n_edges), endpoints), (1 + np.max(endpoints),) * 2)

    def build_case(build_matrix, directed):
        matrix = sparse.csr_array(build_matrix())
        adjacency = (
            sparse.triu(matrix, 1) + sparse.tril(matrix, -1)
            if directed
            else sparse.triu(matrix + matrix.T, 1)
        )
        adjacency = sparse.csr_array(adjacency)
        adjacency.eliminate_zeros()
        adjacency.data = np.random.default_rng(0).integers(1, 10, adjacency.nnz).astype(float)
        sparse.save_npz(path := scratch / "links.npz", adjacency, compressed=False)
        parameters = {"task": task, "directed": directed}
        trial = (prepare_scipy if task == "links" else prepare_igraph)(
            Case("", path, parameters), None
        )
        return path, parameters, np.asarray(trial.extract_answer(trial.run()), float)

    uses_direction = task not in ("triangles", "diameter", "communities", "links")
    for name, file in REAL_GRAPHS.items():
        if data is not None and (data / "graphs" / file).exists():
            yield (
                name,
                partial(
                    build_case, partial(read_matrix, file), uses_direction and name == "wiki-Vote"
                ),
            )
    n_edges = int(scale * (SIZES.get(task, (1e5, 80))[0]))
    yield (
        f"R-MAT {n_edges / 1e6:g}M",
        partial(build_case, partial(build_rmat_matrix, n_edges), False),
    )
    side = int(scale**0.5 * (SIZES.get(task, (1e5, 80))[1]))
    yield f"grid {side} x {side}", partial(build_case, partial(_build_grid, side), False)


def _load_case(case):
    adjacency = sparse.load_npz(case.path).tocoo()
    return adjacency, *case.parameters.values()


def _sample_sources(adjacency):
    """Draw the sources that linkmine does, and the factor that scales their paths up."""
    n_nodes = adjacency.shape[0]
    return np.random.default_rng(0).choice(n_nodes, SAMPLES, replace=False), n_nodes / SAMPLES


def prepare_linkmine(case: Case, _) -> Trial:
    import linkmine as lm

    adjacency, task, directed = _load_case(case)
    graph = lm.Graph.from_scipy(adjacency, directed)

    def copy_without_caches():
        return lm.Graph(graph.ids, replace(graph.incoming), directed=directed, info=graph.info)

    if task == "communities":
        return Trial(
            lambda: lm.network.communities(copy_without_caches(), weighted=False).table[
                "community"
            ],
            partial(_compute_modularity, case),
        )
    return Trial(
        {
            "links": lambda: [
                lm.network.links(copy_without_caches(), 10, "common-neighbours")
                .table["score"]
                .sum()
            ],
            "betweenness": lambda: lm.rank.betweenness(copy_without_caches()).table["score"],
            "sampled-betweenness": lambda: lm.rank.betweenness(
                copy_without_caches(), SAMPLES
            ).table["score"],
            "weighted-betweenness": lambda: lm.rank.betweenness(
                copy_without_caches(), weighted=True
            ).table["score"],
            "harmonic": lambda: lm.rank.harmonic_centrality(copy_without_caches()).table["score"],
            "triangles": lambda: lm.network.clustering(copy_without_caches()).table["clustering"],
            "diameter": lambda: [lm.network.diameter(copy_without_caches())],
        }[task]
    )


def prepare_igraph(case: Case, _) -> Trial:
    from igraph import Graph

    adjacency, task, directed = _load_case(case)
    graph = Graph(adjacency.shape[0], np.column_stack(adjacency.coords), directed)
    lengths = adjacency.data.tolist()
    if task == "sampled-betweenness":
        sources, scale = _sample_sources(adjacency)
        return Trial(partial(graph.betweenness, sources=sources), partial(np.multiply, scale))
    if task == "communities":
        return Trial(
            lambda: graph.community_leiden("modularity").membership,
            partial(_compute_modularity, case),
        )
    return Trial(
        {
            "betweenness": graph.betweenness,
            "weighted-betweenness": partial(graph.betweenness, weights=lengths),
            "harmonic": partial(graph.harmonic_centrality, mode="out", normalized=False),
            "triangles": partial(graph.transitivity_local_undirected, mode="zero"),
            "diameter": lambda: [graph.diameter()],
        }[task]
    )


def _compute_modularity(case, labels):
    adjacency, labels = sparse.load_npz(case.path).tocoo(), np.asarray(labels)
    degree_fractions = np.bincount(labels[np.concatenate(adjacency.coords)]) / (2 * adjacency.nnz)
    return (
        np.mean(labels[adjacency.row] == labels[adjacency.col])
        - degree_fractions @ degree_fractions
    )


def prepare_scipy(case: Case, _) -> Trial:
    """Count common neighbours in blocks of rows. The answer is the sum of each row's best ten."""
    adjacency = sparse.csr_array(sparse.load_npz(case.path) != 0, dtype=np.float32)
    adjacency = adjacency + adjacency.T
    excluded = adjacency + sparse.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")

    def run():
        top_scores = []
        for start in range(0, adjacency.shape[0], 2000):
            block = adjacency[start : start + 2000] @ adjacency
            block = block - block.multiply(excluded[start : start + 2000])
            rows = np.split(block.data, block.indptr[1:-1])
            top_scores += [
                row if len(row) <= 10 else row[np.argpartition(-row, 10)[:10]] for row in rows
            ]
        return top_scores

    return Trial(run, lambda top_scores: [np.concatenate(top_scores).sum(dtype=float)])


def prepare_graph_tool(case: Case, _) -> Trial:
    from graph_tool import Graph, centrality

    adjacency, task, directed = _load_case(case)
    graph = Graph(adjacency.shape[0], directed=directed)
    graph.add_edge_list(np.column_stack(adjacency.coords))
    lengths = (
        graph.new_edge_property("double", vals=adjacency.data)
        if task.startswith("weighted")
        else None
    )
    if task == "sampled-betweenness":
        sources, scale = _sample_sources(adjacency)
        return Trial(lambda: scale * centrality.betweenness(graph, sources, norm=False)[0].a)
    return Trial(lambda: centrality.betweenness(graph, weight=lengths, norm=False)[0].a.copy())


def prepare_networkit(case: Case, _) -> Trial:
    import networkit as nk

    adjacency, task, _ = _load_case(case)
    graph = nk.GraphFromCoo(
        tuple(endpoints.astype(np.int64) for endpoints in adjacency.coords), adjacency.shape[0]
    )
    if task == "communities":
        return Trial(
            lambda: nk.community.ParallelLeiden(graph, 2).run().getPartition().getVector(),
            partial(_compute_modularity, case),
        )
    if task == "triangles":
        return Trial(
            lambda: nk.centrality.LocalClusteringCoefficient(graph, turbo=True).run().scores()
        )
    return Trial(
        lambda: nk.distance.Diameter(graph, nk.distance.DiameterAlgo.EXACT).run().getDiameter()[:1]
    )


def build_job(task, target, **peers):
    contenders = {"linkmine": prepare_linkmine, **peers}
    return Job(
        partial(generate_cases, task),
        {name.replace("_", "-"): Contender(prepare) for name, prepare in contenders.items()},
        target,
        error=lambda answer, reference: float(
            np.abs(answer - reference).max() / max(reference.max(), 1)
        ),
        tolerance=1e-9,
    )


JOBS = {
    "betweenness": build_job(
        "betweenness", 8, igraph=prepare_igraph, graph_tool=prepare_graph_tool
    ),
    "sampled-betweenness": build_job(
        "sampled-betweenness", 4, igraph=prepare_igraph, graph_tool=prepare_graph_tool
    ),
    "weighted-betweenness": build_job(
        "weighted-betweenness", 8, igraph=prepare_igraph, graph_tool=prepare_graph_tool
    ),
    "harmonic": build_job("harmonic", 20, igraph=prepare_igraph),
    "triangles": build_job("triangles", 3, NetworKit=prepare_networkit, igraph=prepare_igraph),
    "links": build_job("links", 8, SciPy=prepare_scipy),
    "communities": replace(
        build_job("communities", 2, NetworKit=prepare_networkit, igraph=prepare_igraph),
        error=lambda modularity, reference: float(reference - modularity),
        tolerance=0.002,
        is_accuracy_metric=True,
    ),
    "diameter": build_job("diameter", 1, NetworKit=prepare_networkit),
}
