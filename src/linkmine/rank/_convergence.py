"""Solver options, convergence monitoring, and the input and output steps that measures share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, log
from typing import Any

import polars as pl
from numpy.typing import NDArray

from linkmine.data.edge_costs import EdgeCosts, resolve_edge_costs
from linkmine.data.graph import Graph, check_graph
from linkmine.linalg.spmv import rescale_weights
from linkmine.results.result import Result
from linkmine.runtime.errors import ConvergenceError, InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.progress import Progress
from linkmine.scale.engine import Engine, LinearOperator
from linkmine.scale.factory import create_engine

_MAX_IN_MEMORY_NODES = 25_000_000
_MAX_IN_MEMORY_EDGES = 500_000_000


@dataclass(frozen=True)
class SolverOptions:
    """The tolerance, iteration limit and engine of an iterative solver."""

    tol: float
    max_iterations: int
    engine: Engine
    eigenvalue_only: bool = False
    """For eigenproblems: ``tol`` bounds the relative residual, not the eigenvector's error."""

    def __post_init__(self) -> None:
        if not 1e-15 <= self.tol < 1:
            raise InputError(f"tol must be at least 1e-15 and below 1, not {self.tol}")
        if self.max_iterations < 1:
            raise InputError(f"max_iterations must be at least 1, not {self.max_iterations}")

    @property
    def threads(self) -> int:
        return self.engine.threads


class ConvergenceMonitor(Progress):
    """Count a solver's iterations, report progress, and raise `ConvergenceError` at the limit."""

    def __init__(self, method: str, options: SolverOptions) -> None:
        super().__init__(method)
        self._options = options
        self.iterations = 0

    def record_iteration(self, error: float) -> None:
        """Record one iteration whose estimated ``error`` is still above the tolerance."""
        self.iterations += 1
        tol = self._options.tol
        if self.iterations >= self._options.max_iterations or not isfinite(error):
            raise ConvergenceError(
                f"{self.task} stopped after {pluralize(self.iterations, 'iteration')} with an "
                f"error of about {error:.1e}, short of tol={tol:g}. Raise tol or max_iterations"
            )
        self.update(log(max(error, tol)) / log(tol))


def select_engine(graph: Graph, engine: Any, threads: int | None, method: str) -> Engine:
    """Create the engine. The default is ``disk`` for a graph too large for in-memory solvers."""
    if graph.n_nodes > _MAX_IN_MEMORY_NODES or graph.incoming.n_entries > _MAX_IN_MEMORY_EDGES:
        engine = "disk" if engine is None else engine
    return create_engine(engine, threads, method)


def create_adjacency_operator(
    graph: Graph, engine: Engine, *, rescale: bool = False
) -> tuple[LinearOperator, float]:
    """Return the adjacency matrix as a linear operator, and the divisor applied to its weights."""
    transform = rescale_weights if rescale else lambda matrix: (matrix, 1.0)
    incoming, weight_unit = transform(graph.incoming)
    operator = engine.create_operator(
        incoming, lambda: transform(graph.outgoing(threads=engine.threads))[0]
    )
    return operator, weight_unit


def prepare_graph(graph: Graph, weighted: bool = True) -> Graph:
    """Validate ``graph``, and drop its weights unless ``weighted``."""
    check_graph(graph)
    return graph if weighted else graph.unweighted()


def resolve_lengths(graph: Graph, weighted: bool, threads: int | None) -> EdgeCosts:
    """Return the edge lengths of a path measure: if ``weighted``, the cost attribute or weights."""
    prefers_attribute = weighted and check_graph(graph).metadata.cost_name is not None
    return resolve_edge_costs(graph, None if prefers_attribute else weighted, threads=threads)


def build_node_result(
    graph: Graph,
    method: str,
    columns: Mapping[str, NDArray[Any] | pl.Series],
    notes: list[str],
    order: Sequence[str] = ("score",),
    /,
    **statistics: object,
) -> Result:
    """Build a `Result` with one row per node, labelled with the graph's ids."""
    info = {"method": method, **statistics, "weighted": graph.weighted, "input": graph.info}
    return Result(pl.DataFrame({"node": graph.ids, **columns}), info | {"notes": notes}, order)
