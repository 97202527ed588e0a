"""Diffusion models: validation of their options, and the probability of each edge."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from linkmine.data.edge_merging import ADDITIVE_RULES
from linkmine.data.graph import Graph, check_graph
from linkmine.data.ids.mapping import scatter_by_id
from linkmine.influence._diffusion.live_edge_sampling import (
    INDEPENDENT_CASCADE,
    THRESHOLD_FORWARD,
    THRESHOLD_REVERSE,
    LiveEdgeGraph,
)
from linkmine.io.schema import lexicon
from linkmine.io.schema.names import parse_name
from linkmine.runtime.arrays import Float64Array, as_float32
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import format_option, format_value, pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.simd import SIMD_WIDTH
from linkmine.runtime.validation import check_choice, check_float, check_seed
from linkmine.sparse.csr import CSRMatrix

_MODELS = {"cascade": "independent cascade", "threshold": "linear threshold"}
_PROBABILITY_RULES = {
    "degree": "1 / the number of edges into its target",
    "weight": "its weight",
    "share": "its weight / the total weight into its target",
}
_WEIGHT_SUM_TOLERANCE = 1e-6


class Options(TypedDict, total=False):
    """Diffusion model options, which `spread`, `seeds`, `celf` and `compare` accept.

    Attributes
    ----------
    probability
        An edge's activation probability, or its weight under linear threshold: ``"degree"`` (the
        default) for 1 / in-degree, a constant, ``"weight"`` for the edge weight, or ``"share"``
        for the edge weight over the total weight into its target. A column named ``probability``
        is used by default.
    reverse
        Influence runs along the edges. Pass True if they read "a follows b". That is the default
        if the columns have names such as ``follower`` and ``followed``.
    targets
        The nodes that count towards the spread, or ``{node: weight}``. By default each counts 1.
    seed, threads
        The same random seed gives the same result for any number of threads.
    """

    probability: float | str | None
    reverse: bool | None
    targets: Iterable[object] | Mapping[Any, float] | None
    seed: int
    threads: int | None


class DiffusionModel:
    """Independent cascade or linear threshold on a graph.

    An edge's probability is its weight, or 1, times its target's entry in ``_scales``.
    """

    def __init__(
        self,
        graph: Graph,
        model: str,
        *,
        probability: float | str | None = None,
        reverse: bool | None = None,
        targets: Iterable[object] | Mapping[Any, float] | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.graph, self.threads = check_graph(graph), resolve_thread_count(threads)
        self.name = check_choice("model", model, list(_MODELS))
        self.rng = np.random.default_rng(check_seed(seed))
        self.node_weights = None if targets is None else scatter_by_id(graph.ids, targets, "target")
        if self.node_weights is not None and not self.node_weights.any():
            raise InputError("targets must contain a positive weight, but no target has one")
        roles = graph.metadata.schema.roles
        source, target, weight = (
            parse_name(str(roles.get(role))) for role in ("source", "target", "weight")
        )
        if probability is None:
            has_probabilities = graph.weighted and weight.match(lexicon.PROBABILITY)
            probability = "weight" if has_probabilities else "degree"
        if reverse is None:
            reverse = source.mentions(lexicon.FOLLOWER) or target.mentions(lexicon.FOLLOWED)
        self.probability: Any = (
            check_choice("probability", probability, list(_PROBABILITY_RULES))
            if isinstance(probability, str)
            else check_float("probability", probability, 0.0, 1.0)
        )
        self._reverse = bool(reverse) and graph.directed
        self._uses_weights = probability in ("weight", "share")
        if self._uses_weights and not graph.weighted:
            raise InputError(
                f"probability={probability!r} needs weights: "
                f"name their column with {format_option('weight')}"
            )
        self._scales = self._compute_scales()

    @cached_property
    def in_edges(self) -> CSRMatrix:
        """For each node, the nodes that can influence it."""
        return self._select_edges(outgoing=self._reverse)

    @cached_property
    def out_edges(self) -> CSRMatrix:
        """For each node, the nodes that it can influence."""
        if not self.graph.directed:
            return self.in_edges
        return self._select_edges(outgoing=not self._reverse)

    @cached_property
    def forward_graph(self) -> LiveEdgeGraph:
        return self._build_live_edge_graph(self.out_edges, rows_are_targets=False)

    @cached_property
    def reverse_graph(self) -> LiveEdgeGraph:
        return self._build_live_edge_graph(self.in_edges, rows_are_targets=True)

    @property
    def total_weight(self) -> float:
        """The spread if every node is activated."""
        return float(self.graph.n_nodes if self.node_weights is None else self.node_weights.sum())

    @property
    def info(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "probability": self.probability,
            "reverse": self._reverse,
            "input": self.graph.info,
        }

    def compute_one_hop_spread(self) -> Float64Array:
        """Return each node's expected spread after one step, as the only seed."""
        edges = self.out_edges
        weights = np.ones(self.graph.n_nodes) if self.node_weights is None else self.node_weights
        gains = (self._scales * weights)[edges.indices]
        return weights + edges.row_sums(gains if edges.weights is None else gains * edges.weights)

    def list_notes(self) -> list[str]:
        """Describe the direction, the model and the use of weights."""
        if not self.graph.directed:
            direction = "both ways along each edge"
        elif self._reverse:
            direction = "against the edges, from target to source"
        else:
            option = format_option("reverse", True)
            direction = f"along the edges; if they read 'a follows b', pass {option}"
        rule = _PROBABILITY_RULES.get(self.probability, self.probability)
        notes = [
            f"Influence runs {direction}.",
            f"The model is {_MODELS[self.name]}, and an edge's probability is {rule}.",
        ]
        if self.graph.weighted and not self._uses_weights:
            notes.append(f"Weights were not used: see {format_option('probability')}.")
        if self.graph.weighted and not self.graph.incoming.values().all():
            notes.append("Edges of weight 0 carry no influence.")
        return notes

    def _select_edges(self, *, outgoing: bool) -> CSRMatrix:
        """Drop self-loops and zero-weight edges, and the weights if they are unused."""
        graph = self.graph
        edges = (graph.outgoing(threads=self.threads) if outgoing else graph.incoming).drop_zeros()
        edges = edges if self._uses_weights else edges.unweighted()
        return edges.drop_diagonal() if graph.n_loops else edges

    def _compute_scales(self) -> Float64Array:
        edges = self.in_edges
        totals = edges.degrees() if edges.weights is None else edges.row_sums(edges.weights)
        if self.probability in ("degree", "share"):
            return np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        if self.probability == "weight":
            self._check_probabilities(edges)
        scales = np.full(len(totals), 1.0 if self.probability == "weight" else self.probability)
        if self.name == "threshold" and (sums := scales * totals).max() > 1 + _WEIGHT_SUM_TOLERANCE:
            node = format_value(self.graph.ids[int(sums.argmax())])
            option = format_option("probability", "share" if self._uses_weights else "degree")
            raise InputError(
                f"the threshold weights into {node} add up to {sums.max():g}, "
                f"but must not exceed 1. Normalise them with {option}"
            )
        return scales

    def _check_probabilities(self, edges: CSRMatrix) -> None:
        repeat_count = self.graph.metadata.repeat_count
        if repeat_count and self.graph.metadata.repeats in ADDITIVE_RULES:
            raise InputError(
                f"{pluralize(repeat_count, 'repeated edge')} had their weights added up, which is "
                "wrong for probabilities. List each edge once or, if its probability depends on "
                "the direction, read the graph as directed"
            )
        if edges.values().max(initial=0) > 1:
            edge = int(edges.values().argmax())
            source, target = (
                format_value(self.graph.ids[int(nodes[edge])])
                for nodes in (edges.indices, edges.row_indices())
            )
            raise InputError(
                f"the probability from {source} to {target} is {edges.values()[edge]:g}, outside 0 "
                f"to 1. To normalise the weights, pass {format_option('probability', 'share')}"
            )

    def _build_live_edge_graph(self, edges: CSRMatrix, *, rows_are_targets: bool) -> LiveEdgeGraph:
        rule = INDEPENDENT_CASCADE
        if self.name == "threshold":
            rule = THRESHOLD_REVERSE if rows_are_targets else THRESHOLD_FORWARD
        is_constant = not isinstance(self.probability, str) and rule == INDEPENDENT_CASCADE
        # If all the edges of a row have one probability, they need no intervals.
        is_uniform = edges.weights is None and (rows_are_targets or is_constant)
        padded_length = edges.n_entries + SIMD_WIDTH
        maxima = as_float32(self._scales)
        if is_uniform and rule == THRESHOLD_REVERSE:  # rounded down, the top draws would miss
            np.nextafter(maxima, np.float32(1), where=maxima < self._scales, out=maxima)
        graph = LiveEdgeGraph(
            indptr=edges.indptr,
            indices=np.concatenate([edges.indices, np.zeros(SIMD_WIDTH, np.uint32)]),
            lower=np.zeros(padded_length if rule == THRESHOLD_FORWARD else 0, np.float32),
            upper=np.zeros(0 if is_uniform else padded_length, np.float32),
            max_probability=maxima,
            rule=rule,
        )
        if not is_uniform:
            _fill_intervals(graph, edges.weights, self._scales, rows_are_targets)
        return graph


@kernel
def _fill_intervals(
    graph: LiveEdgeGraph, weights: Float64Array | None, scales: Float64Array, rows_are_targets: bool
) -> None:
    """Give each edge an interval as long as its probability, and each row its maximum.

    Intervals start at 0 under independent cascade. Under linear threshold those into one target
    are consecutive, so that a draw falls in at most one.
    """
    indptr, indices, lower, upper, max_probability, rule = graph
    cumulative = np.zeros(len(scales))
    for row in range(len(scales)):
        row_max = 0.0
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            target = np.uint32(row) if rows_are_targets else indices[edge]
            probability = scales[target] * (1.0 if weights is None else weights[edge])
            end = probability
            if rule != INDEPENDENT_CASCADE:
                if len(lower):
                    lower[edge] = cumulative[target]
                end += cumulative[target]
                cumulative[target] = end
            upper[edge] = end
            row_max = max(row_max, probability)
        max_probability[row] = row_max
