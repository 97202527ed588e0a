"""PageRank, HITS and Katz, each to an L1 error of 1e-6 on scores that sum to 1.

Every library starts from its own graph object. A peer gets the loosest tolerance that reaches the
error, found by search; linkmine runs with its defaults. Its time includes the labelled result and
everything that it would otherwise cache from an earlier call, such as the transposed graph.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

from benchmarks.graphs import all_graphs
from benchmarks.protocol import Case, Contender, Job, Trial

TOLERANCES = tuple(10 ** (-half / 2) for half in range(2, 25))


def generate_cases(solve, data, scratch, scale):
    def build_case(edges):
        sources, targets = edges()
        n_nodes = max(sources.max(), targets.max()) + 1
        matrix = sp.csr_array((np.ones(len(sources), bool), (sources, targets)), (n_nodes, n_nodes))
        sp.save_npz(path := scratch / "graph.npz", matrix, compressed=False)
        return path, *solve(matrix.astype(float))

    for name, edges in all_graphs(data, scale):
        yield name, partial(build_case, edges)


def sum_neumann_series(matrix):
    """Sum ones, matrix @ ones, and so on, until the terms no longer matter."""
    total = term = np.ones(matrix.shape[0])
    while term.sum() > 1e-11 * total.sum():
        term = matrix @ term
        total = total + term
    return total


def solve_pagerank(matrix):
    return {}, sum_neumann_series(
        matrix.T @ sp.diags_array(0.85 / np.maximum(matrix.sum(axis=1), 1))
    )


def solve_authorities(matrix):
    return {}, svds(matrix, 1, rng=0)[2][0]


def solve_katz(matrix):
    alpha = 0.5 / svds(matrix, 1, tol=1e-3, rng=0)[1][0]
    return {"alpha": float(alpha)}, sum_neumann_series(alpha * matrix.T)


def compute_l1_error(answer, reference):
    return float(np.abs(answer / answer.sum() - reference / reference.sum()).sum())


def prepare_linkmine(method, column, case: Case, tol) -> Trial:
    import linkmine as lm

    graph, rank = lm.Graph.from_scipy(sp.load_npz(case.path)), getattr(lm.rank, method)

    def run():
        uncached_graph = lm.Graph(
            graph.ids, replace(graph.incoming), directed=True, info=graph.info
        )
        return rank(uncached_graph, **case.parameters, **({"tol": tol} if tol else {}))

    return Trial(run, lambda result: result.table[column].to_numpy())


def cache_by_case(build):
    """Cache a peer's graph across the tolerances of a case."""
    graphs_by_case = {}

    def get_graph(case: Case):
        if case.name not in graphs_by_case:
            matrix = sp.load_npz(case.path).tocoo()
            graphs_by_case[case.name] = build(matrix.shape[0], np.column_stack(matrix.coords))
        return graphs_by_case[case.name]

    return get_graph


@cache_by_case
def build_igraph_graph(n_nodes, edges):
    import igraph

    return igraph.Graph(n_nodes, edges, directed=True)


@cache_by_case
def build_networkit_graph(n_nodes, edges):
    import networkit

    graph = networkit.Graph(n_nodes, directed=True)
    graph.addEdges(tuple(np.ascontiguousarray(edges.T, np.uint64)))
    return graph


@cache_by_case
def build_graph_tool_graph(n_nodes, edges):
    import graph_tool

    graph = graph_tool.Graph(n_nodes)
    graph.add_edge_list(edges)
    return graph


def prepare_igraph(method, case: Case, _) -> Trial:
    return Trial(getattr(build_igraph_graph(case), method))


def prepare_networkit_pagerank(sinks, case: Case, tol) -> Trial:
    """Both treatments of dangling nodes give the same normalised scores; either can be faster."""
    from networkit import centrality

    graph, handling = build_networkit_graph(case), getattr(centrality.SinkHandling, sinks)
    rank = partial(centrality.PageRank, graph, 0.85, tol, distributeSinks=handling)
    return Trial(lambda: rank().run(), lambda run: run.scores())


def prepare_networkit_katz(case: Case, tol) -> Trial:
    from networkit.centrality import KatzCentrality

    graph, alpha = build_networkit_graph(case), case.parameters["alpha"]

    def extract_scores(run):
        # NetworKit leaves out the walk of length 0 and scales the rest; one equation undoes both.
        scores, matrix = np.array(run.scores()), sp.load_npz(case.path).astype(float)
        gain = scores - alpha * (matrix.T @ scores)
        inputs = np.column_stack([np.ones(len(scores)), matrix.sum(axis=0)])
        constant, per_edge = np.linalg.lstsq(inputs, gain)[0]
        return scores + per_edge / alpha if abs(per_edge) > 1e-9 * abs(constant) else scores

    return Trial(lambda: KatzCentrality(graph, alpha, 1, tol).run(), extract_scores)


def prepare_graph_tool(method, case: Case, tol) -> Trial:
    from graph_tool import centrality

    graph, options = (
        build_graph_tool_graph(case),
        {"epsilon": tol, "max_iter": 5000, **case.parameters},
    )
    if method == "hits":
        return Trial(lambda: centrality.hits(graph, **options), lambda outcome: outcome[1].a)
    return Trial(lambda: getattr(centrality, method)(graph, **options), lambda scores: scores.a)


def prepare_scikit_network_hits(case: Case, tol) -> Trial:
    from sknetwork.linalg import LanczosSVD
    from sknetwork.ranking import HITS

    matrix = sp.csr_matrix(sp.load_npz(case.path), dtype=float)
    return Trial(lambda: HITS(LanczosSVD(tol=tol)).fit(matrix), lambda fitted: fitted.scores_col_)


def prepare_scikit_network_katz(case: Case, steps) -> Trial:
    from sknetwork.ranking import Katz

    matrix, alpha = sp.csr_matrix(sp.load_npz(case.path), dtype=float), case.parameters["alpha"]
    return Trial(lambda: Katz(alpha, steps).fit(matrix), lambda fitted: 1 + fitted.scores_)


def build_job(solve, target, contenders):
    return Job(partial(generate_cases, solve), contenders, target, compute_l1_error, tolerance=1e-6)


JOBS = {
    "pagerank": build_job(
        solve_pagerank,
        3,
        {
            "linkmine": Contender(partial(prepare_linkmine, "pagerank", "score")),
            "igraph": Contender(partial(prepare_igraph, "pagerank")),
            "NetworKit": Contender(
                partial(prepare_networkit_pagerank, "DistributeSinks"), TOLERANCES[8:]
            ),
            "NetworKit, leaking": Contender(
                partial(prepare_networkit_pagerank, "NoSinkHandling"), TOLERANCES[8:]
            ),
            "graph-tool": Contender(partial(prepare_graph_tool, "pagerank"), TOLERANCES[6:]),
        },
    ),
    "hits": build_job(
        solve_authorities,
        4,
        {
            "linkmine": Contender(partial(prepare_linkmine, "hits", "authority")),
            "scikit-network": Contender(prepare_scikit_network_hits, TOLERANCES[::2]),
            "igraph": Contender(partial(prepare_igraph, "authority_score")),
            "graph-tool": Contender(partial(prepare_graph_tool, "hits"), TOLERANCES[4:]),
        },
    ),
    "katz": build_job(
        solve_katz,
        4,
        {
            "linkmine": Contender(partial(prepare_linkmine, "katz", "score")),
            "linkmine, loosest tol": Contender(
                partial(prepare_linkmine, "katz", "score"), TOLERANCES
            ),
            "NetworKit": Contender(prepare_networkit_katz, TOLERANCES),
            "scikit-network": Contender(prepare_scikit_network_katz, tuple(range(4, 40))),
            "graph-tool": Contender(partial(prepare_graph_tool, "katz"), TOLERANCES),
        },
    ),
}
