"""Source sampling and the run-time limit of the shortest-path centralities."""

import numpy as np

from linkmine.data.graph import Graph
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option
from linkmine.runtime.validation import check_int, check_seed

_MAX_EXACT_SECONDS = 3600
SECONDS_PER_VISIT = 5e-10
"""Per source, with 16 sources in a batch. An edge counts as one visit, and a node as four."""


def sample_sources(graph: Graph, samples: int | None, seed: int) -> IndexArray | None:
    """Draw ``samples`` nodes without replacement, or return None if that is all of them."""
    if samples is None or check_int("samples", samples, 2) >= graph.n_nodes:
        return None
    rng = np.random.default_rng(check_seed(seed))
    return rng.choice(graph.n_nodes, samples, replace=False).astype(np.uint32)


def check_exact_run_time(method: str, graph: Graph, seconds: float) -> None:
    """Raise `InputError` if an exact computation would take over an hour on two cores."""
    if seconds > _MAX_EXACT_SECONDS:
        raise InputError(
            f"exact {method} could take about {seconds / 3600:,.0f} h on two cores. Estimate it "
            f"with {format_option('samples', 1000)}, "
            f"or force the exact computation with {format_option('samples', graph.n_nodes)}"
        )
