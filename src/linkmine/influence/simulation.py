"""Monte Carlo estimation of the influence spread of a seed set."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import resolve_codes
from linkmine.influence._diffusion.model import DiffusionModel, Options
from linkmine.influence._diffusion.monte_carlo import Simulator
from linkmine.influence._diffusion.spread_estimation import SpreadEstimate
from linkmine.results.result import Result
from linkmine.runtime.validation import check_int


def spread(
    graph: Graph,
    seeds: Iterable[object],
    runs: int = 10_000,
    model: str = "cascade",
    **options: Unpack[Options],
) -> Result:
    """Influence spread by Monte Carlo: the expected number of active nodes, seeds included.

    Parameters
    ----------
    runs
        The number of simulations.
    model
        ``cascade`` (independent cascade): a newly active node gets one attempt to activate each
        neighbour. ``threshold`` (linear threshold): a node is activated once the weight from its
        active neighbours exceeds a uniformly random threshold.
    **options
        ``probability``, ``reverse``, ``targets``, ``seed`` and ``threads``: see `Options`.

    Returns
    -------
    Result
        Each ``node`` and its activation probability, ``chance``. ``info`` has the ``mean`` spread,
        its ``stderr``, its 95% ``interval``, and ``by_step``: the gain of each step, seeds first.

    Examples
    --------
    >>> follows = Graph.from_edges([("a", "s"), ("b", "s"), ("c", "s")])
    >>> round(spread(follows, ["s"], probability=0.5, reverse=True).info["mean"], 1)
    2.5
    """
    diffusion = DiffusionModel(graph, model, **options)
    nodes = np.unique(resolve_codes(graph.ids, seeds, "seed"))
    runs = check_int("runs", runs, 2, 10**8)
    simulation = Simulator(diffusion).simulate(nodes, runs, initial_count=len(nodes))
    estimate = SpreadEstimate.from_runs(simulation.spreads)
    info = {
        "method": "spread",
        **diffusion.info,
        **estimate.info,
        "by_step": simulation.step_gains.tolist(),
        "notes": [*diffusion.list_notes(), estimate.format_note(len(nodes), diffusion)],
    }
    table = pl.DataFrame({"node": graph.ids, "chance": simulation.activation_probabilities})
    return Result(table, info, ["chance"])
