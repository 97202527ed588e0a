"""TrustRank and spam mass (Gyöngyi and others, VLDB 2004 and 2006), which expose link farms."""

from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.rank._convergence import build_node_result, prepare_graph
from linkmine.rank.pagerank import Restart, pagerank
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize

_MIN_SUSPECT_MASS = 0.9
_MIN_SUSPECT_PAGERANK_RATIO = 10


def trustrank(
    graph: Graph,
    trusted: Restart,
    damping: float = 0.85,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    max_iterations: int = 10_000,
    threads: int | None = None,
) -> Result:
    """Compute TrustRank: PageRank personalised to nodes that are known to be trustworthy.

    This is `pagerank`, with its arguments and result, and ``trusted`` as the personalisation
    vector.
    """
    if trusted is None:
        raise InputError("TrustRank needs the ids of some trusted nodes")
    graph = prepare_graph(graph, weighted)
    result = pagerank(graph, damping, trusted, tol, max_iterations=max_iterations, threads=threads)
    return Result(result.table, {**result.info, "method": "trustrank"}, result.order)


def spam_mass(
    graph: Graph,
    trusted: Restart,
    damping: float = 0.85,
    tol: float = 1e-6,
    *,
    weighted: bool = True,
    max_iterations: int = 10_000,
    threads: int | None = None,
) -> Result:
    """Compute relative spam mass: the fraction of each node's PageRank that TrustRank lacks.

    The arguments are those of `trustrank`. The trusted nodes should cover every legitimate part of
    the graph: a part that they do not reach looks like a link farm.

    Returns
    -------
    Result
        Columns ``node``; ``score``, which is (pagerank - trustrank) / pagerank; ``pagerank``;
        ``trustrank``; ``excess``, their difference; and ``suspect``: a score of 0.9 or more with
        at least ten times the lowest PageRank, since an obscure node scores high without being
        spam. `Result.top` lists suspects first, by excess.
    """
    graph = prepare_graph(graph, weighted)
    options: dict[str, Any] = {"max_iterations": max_iterations, "threads": threads}
    trust_result = trustrank(graph, trusted, damping, tol, **options)
    pagerank_result = pagerank(graph, damping, None, tol, **options)
    pagerank_scores = pagerank_result.table["score"].to_numpy()
    trust_scores = trust_result.table["score"].to_numpy()
    excess = pagerank_scores - trust_scores
    mass = excess / pagerank_scores
    is_prominent = pagerank_scores >= _MIN_SUSPECT_PAGERANK_RATIO * pagerank_scores.min()
    is_suspect = (mass >= _MIN_SUSPECT_MASS) & is_prominent
    n_suspects = int(np.count_nonzero(is_suspect))
    note = (
        f"Spam mass is the fraction of PageRank that TrustRank lacks. Suspect: "
        f"{pluralize(n_suspects, 'node')} with at least {_MIN_SUSPECT_MASS:.0%} and "
        f"{_MIN_SUSPECT_PAGERANK_RATIO} times the lowest PageRank."
    )
    columns = {"score": mass, "pagerank": pagerank_scores, "trustrank": trust_scores}
    return build_node_result(
        graph,
        "spam_mass",
        columns | {"excess": excess, "suspect": is_suspect},
        [*pagerank_result.info["notes"], *trust_result.info["notes"], note],
        ["suspect", "excess"],
        damping=damping,
        tol=tol,
        suspects=n_suspects,
        error_bound=pagerank_result.info["error_bound"] + trust_result.info["error_bound"],
    )
