"""Comparison of influence maximisation with centrality and random baselines."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import find_codes
from linkmine.influence._diffusion.model import DiffusionModel, Options
from linkmine.influence._diffusion.monte_carlo import Simulator
from linkmine.influence._diffusion.spread_estimation import DEFAULT_MAX_WORK, MAX_RUNS
from linkmine.influence.imm import select_seeds, sort_by_score
from linkmine.influence.submodular.constraints import resolve_constraints
from linkmine.rank import harmonic_centrality, pagerank
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.messages import pluralize
from linkmine.sparse.multi_source_bfs import SOURCES_PER_BATCH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_CLOSENESS_WORK = 10_000_000  # nodes and edges, summed over the batches of sources


class Comparison(Result):
    """For each ``method`` and ``k``: the ``node`` added, and the ``spread`` with its ``stderr``."""

    def summary(self) -> pl.DataFrame:
        """Return a row for each k, and a column of spreads for each method."""
        return self.table.pivot("method", index="k", values="spread")

    def preview(self, n: int = 10) -> tuple[pl.DataFrame, int]:
        summary = self.summary()
        rows = np.unique(np.geomspace(1, summary.height, min(n, 8) + 1).round().astype(int) - 1)
        return summary[rows], len(rows)

    def plot(self, n: int = 20) -> Figure:
        """Plot spread against k for each method, with 95% confidence intervals."""
        from linkmine.results.plots import plot_lines

        margins = self.table.pivot("method", index="k", values="stderr") * 1.96
        return plot_lines(self.summary(), "seeds", "expected reach", margins)


def compare(
    graph: Graph, k: int | None = None, model: str = "cascade", **options: Unpack[Options]
) -> Comparison:
    """Compare influence maximisation with degree, PageRank, closeness and random baselines.

    Estimates the spread of each method's first 1 to ``k`` seeds. The baselines follow the direction
    of influence: out-degree, PageRank on the reversed graph, and harmonic closeness to the other
    nodes, or on a large graph to a sample of them. All methods are simulated with common random
    numbers. The parameters are those of `seeds`.
    """
    diffusion = DiffusionModel(graph, model, **options)
    constraints = resolve_constraints(graph.ids, k)
    candidates, k = constraints.space.candidates, constraints.space.k
    rankings: dict[str, NDArray[Any]] = {
        "greedy": find_codes(graph.ids, select_seeds(diffusion, constraints).table["node"], "seed"),
        "degree": sort_by_score(candidates, diffusion.out_edges.degrees()),
        "pagerank": sort_by_score(candidates, _compute_reverse_pagerank(diffusion)),
        "closeness": sort_by_score(candidates, _compute_closeness(diffusion)),
        "random": diffusion.rng.choice(candidates, k, replace=False),
    }
    simulator, tables = Simulator(diffusion), []
    runs, max_work = MAX_RUNS, DEFAULT_MAX_WORK + 4 * graph.n_edges
    for method, ranking in rankings.items():
        seeds = ranking[:k].astype(np.uint32)
        simulation = simulator.simulate(seeds, runs, initial_count=0, max_work=max_work)
        runs, max_work = len(simulation.spreads), np.inf  # the first method sets the run count
        columns = {
            "method": method,
            "k": np.arange(1, k + 1),
            "node": graph.ids.gather(seeds),
            "spread": simulation.gains.cumsum()[1:],
            "stderr": simulation.stderrs[1:],
        }
        tables.append(pl.DataFrame(columns))
    table = pl.concat(tables)
    spreads = dict(table.filter(k=k).select("method", "spread").rows())
    best_baseline = max(list(spreads)[1:], key=spreads.__getitem__)
    note = (
        f"With {pluralize(k, 'seed')}, greedy selection has a spread of {spreads['greedy']:,.1f}, "
        f"against {spreads[best_baseline]:,.1f} by {best_baseline}, the best baseline, "
        f"and {spreads['random']:,.1f} at random."
    )
    info = {
        "method": "compare",
        **diffusion.info,
        "runs": runs,
        "spreads": spreads,
        "verdict": note,
        "notes": [*diffusion.list_notes(), note],
    }
    return Comparison(table, info)


def _compute_reverse_pagerank(model: DiffusionModel) -> Float64Array:
    graph = Graph(model.graph.ids, model.out_edges, directed=True, info=model.graph.info)
    return pagerank(graph, threads=model.threads).table["score"].to_numpy()


def _compute_closeness(model: DiffusionModel) -> Float64Array:
    edges = model.in_edges.unweighted()
    graph = Graph(model.graph.ids, edges, directed=True, info=model.graph.info)
    batch_count = max(_MAX_CLOSENESS_WORK // (graph.n_edges + graph.n_nodes), 1)
    result = harmonic_centrality(graph, SOURCES_PER_BATCH * batch_count, threads=model.threads)
    return result.table["score"].to_numpy()
