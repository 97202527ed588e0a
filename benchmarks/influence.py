"""Seeds and simulation under 1 / in-degree. The answer is a spread, as estimated by cynetdiff."""

import os
from array import array
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.graphs import generate_rmat, generate_sites
from benchmarks.protocol import Case, Contender, Job, Trial

K, THREADS = 50, os.process_cpu_count()
REAL = {
    "NetHEPT": "influence/nethept.txt.gz",
    "NetPHY": "influence/netphy.txt.gz",
    "wiki-Vote": "graphs/wiki-Vote.txt.gz",
}
_MAX_REFERENCE_ACTIVATIONS = 1e7  # summed over the runs


def _build_weighted_cascade(matrix):
    """Drop self-loops and duplicates, and give each edge 1 over its target's in-degree."""
    adjacency = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))
    adjacency.data = 1 / np.bincount(adjacency.indices)[adjacency.indices]
    return adjacency


def simulate_reference(matrix, model, seeds, runs):
    """Return the spread of each of cynetdiff's runs."""
    simulator = _create_cynetdiff_model(_build_weighted_cascade(matrix), model)
    simulator.set_seeds(seeds)
    return _simulate_spreads(simulator, runs)


def _create_cynetdiff_model(adjacency, model):
    from cynetdiff.models import IndependentCascadeModel, LinearThresholdModel

    edges = (array("I", adjacency.indptr[:-1]), array("I", adjacency.indices))
    probabilities = array("f", adjacency.data)
    if model == "cascade":
        return IndependentCascadeModel(*edges, activation_probs=probabilities, rng=0)
    return LinearThresholdModel(*edges, influence=probabilities, rng=0)


def _simulate_spreads(simulator, runs):
    spreads = np.empty(runs)
    for run in range(runs):
        simulator.reset_model()
        simulator.advance_until_completion()
        spreads[run] = simulator.get_num_activated_nodes()
    return spreads


def iter_cases(task, model, data, scratch, scale):
    def load_graph(file):
        import linkmine as lm

        return lm.read_graph(data / file, directed="influence" not in file).to_scipy()

    def generate_graph(draw, n_edges):
        sources, targets = draw(n_edges)
        size = 1 + max(sources.max(), targets.max())
        return sparse.coo_array((np.ones(n_edges), (sources, targets)), (size, size))

    def build_case(draw):
        adjacency = _build_weighted_cascade(draw())
        sparse.save_npz(path := scratch / "adjacency.npz", adjacency, compressed=False)
        seeds = np.argsort(-np.diff(adjacency.indptr), kind="stable")[:K].tolist()
        mean_spread = simulate_reference(adjacency, model, seeds, 5).mean()
        runs = int(min(_MAX_REFERENCE_ACTIVATIONS / mean_spread, 10_000))
        parameters = {"model": model, "seeds": seeds, "runs": runs}
        trial = (prepare_linkmine_seeds if task == "seeds" else prepare_cynetdiff_spread)(
            Case("", path, parameters), None
        )
        return path, parameters, np.asarray(trial.extract_answer(trial.run()))

    for name, file in REAL.items():
        if data is not None and (data / file).exists():
            yield name, partial(build_case, partial(load_graph, file))
    n_edges = int(1e6 * scale)
    for name, draw in ("R-MAT", generate_rmat), ("sites", generate_sites):
        generate = partial(generate_graph, draw, n_edges)
        yield f"{name} {n_edges / 1e6:g}M", partial(build_case, generate)


def _estimate_spread(case, seeds):
    return simulate_reference(
        sparse.load_npz(case.path), case.parameters["model"], list(seeds), case.parameters["runs"]
    ).mean()


def _create_graph_factory(case):
    """Return a function that builds the graph without the caches of earlier calls."""
    from dataclasses import replace

    import linkmine as lm

    graph = lm.Graph.from_scipy(sparse.load_npz(case.path) != 0)
    return lambda: lm.Graph(graph.ids, replace(graph.incoming), directed=True, info=graph.info)


def prepare_linkmine_seeds(case: Case, _) -> Trial:
    import linkmine as lm

    create_graph = _create_graph_factory(case)
    return Trial(
        lambda: lm.influence.seeds(create_graph(), K, case.parameters["model"]),
        lambda result: _estimate_spread(case, result.table["node"]),
    )


def prepare_linkmine_spread(case: Case, _) -> Trial:
    import linkmine as lm

    create_graph = _create_graph_factory(case)
    return Trial(lambda: lm.influence.spread(create_graph(), **case.parameters).info["mean"])


def _load_pynetim_graph(case):
    from pynetim import IMGraph

    adjacency = sparse.load_npz(case.path).tocoo()
    return IMGraph(
        list(zip(adjacency.row.tolist(), adjacency.col.tolist(), strict=True)),
        adjacency.data.tolist(),
        renumber=False,
    )


def prepare_pynetim_seeds(case: Case, epsilon) -> Trial:
    from pynetim import IMMAlgorithm

    graph = _load_pynetim_graph(case)
    model = "IC" if case.parameters["model"] == "cascade" else "LT"
    return Trial(
        lambda: IMMAlgorithm(graph, model, epsilon, random_seed=0).run(K),
        partial(_estimate_spread, case),
    )


def prepare_pynetim_spread(case: Case, _) -> Trial:
    from pynetim import IndependentCascadeModel, LinearThresholdModel

    model, seeds, runs = case.parameters.values()
    simulator = (IndependentCascadeModel if model == "cascade" else LinearThresholdModel)(
        _load_pynetim_graph(case), set(seeds)
    )
    return Trial(partial(simulator.run_monte_carlo_diffusion, runs, 0, True, THREADS))


def prepare_cynetdiff_spread(case: Case, _) -> Trial:
    model, seeds, runs = case.parameters.values()
    simulator = _create_cynetdiff_model(sparse.load_npz(case.path), model)
    simulator.set_seeds(seeds)
    return Trial(lambda: _simulate_spreads(simulator, runs).mean())


JOBS = {}
for model, target in ("cascade", 3), ("threshold", 2):
    JOBS[f"seeds-{model}"] = Job(
        partial(iter_cases, "seeds", model),
        {
            "linkmine": Contender(prepare_linkmine_seeds),
            "pynetim IMM": Contender(prepare_pynetim_seeds, (0.1,)),
        },
        10,
        error=lambda spread, ours: float(1 - spread / ours),
        tolerance=0.01,
        is_accuracy_metric=True,
    )
    JOBS[f"spread-{model}"] = Job(
        partial(iter_cases, "spread", model),
        {
            "linkmine": Contender(prepare_linkmine_spread),
            "pynetim": Contender(prepare_pynetim_spread),
            "cynetdiff": Contender(prepare_cynetdiff_spread),
        },
        target,
        error=lambda spread, reference: float(abs(1 - spread / reference)),
        tolerance=0.02,
    )
