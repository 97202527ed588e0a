"""Random graph generation, into each library's graph type. The edge count is checked."""

from functools import partial

import numpy as np

from benchmarks.protocol import Case, Contender, Job, Trial

DEGREE = 10


def generate_cases(data, scratch, scale):
    def build_case(model, n):
        return scratch, dict(enumerate((model, n))), np.array(n * DEGREE / 2)

    for model in ("erdos-renyi", "barabasi-albert", "watts-strogatz"):
        for n in (10_000, int(1e6 * scale)):
            yield f"{model} {n:,}", partial(build_case, model, n)


def prepare_linkmine(case: Case, _) -> Trial:
    from linkmine import generate

    model, n = case.parameters.values()
    factories = {
        "erdos-renyi": partial(generate.erdos_renyi, n, DEGREE / n),
        "barabasi-albert": partial(generate.barabasi_albert, n, DEGREE // 2),
        "watts-strogatz": partial(generate.watts_strogatz, n, DEGREE, 0.1),
    }
    return Trial(factories[model], lambda graph: graph.n_edges)


def prepare_networkit(case: Case, _) -> Trial:
    from networkit import generators

    model, n = case.parameters.values()
    factories = {
        "erdos-renyi": partial(generators.ErdosRenyiGenerator, n, DEGREE / n),
        "barabasi-albert": partial(generators.BarabasiAlbertGenerator, DEGREE // 2, n),
        "watts-strogatz": partial(generators.WattsStrogatzGenerator, n, DEGREE // 2, 0.1),
    }
    return Trial(lambda: factories[model]().generate(), lambda graph: graph.numberOfEdges())


def prepare_rustworkx(case: Case, _) -> Trial:
    import rustworkx as rx

    model, n = case.parameters.values()
    factories = {
        "erdos-renyi": partial(rx.undirected_gnp_random_graph, n, DEGREE / n),
        "barabasi-albert": partial(rx.barabasi_albert_graph, n, DEGREE // 2),
    }
    if model not in factories:
        raise ImportError(model)
    return Trial(factories[model], lambda graph: graph.num_edges())


JOBS = {
    "generate": Job(
        generate_cases,
        {
            "linkmine": Contender(prepare_linkmine),
            "NetworKit": Contender(prepare_networkit),
            "rustworkx": Contender(prepare_rustworkx),
        },
        2,
        error=lambda edges, expected: float(abs(edges / expected - 1)),
        tolerance=0.02,
    )
}
