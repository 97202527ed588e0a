"""Edge lists in input order, before they are sorted and merged into a graph."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.attribute_table import AttributeTable
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

# Sums and quotients of weights in this range stay finite.
MIN_WEIGHT, MAX_WEIGHT = 1e-300, 1e100


type WeightRole = Literal["cost", "strength"]


class Modes(NamedTuple):
    """The two node sets of a two-mode (bipartite) graph."""

    names: tuple[str, str]
    is_second: BoolArray
    """For each node, whether it belongs to the second mode."""


@dataclass(frozen=True)
class Edges:
    """Edge ``i`` runs from ``ids[sources[i]]`` to ``ids[targets[i]]``."""

    origin: str
    ids: pl.Series
    sources: IndexArray
    targets: IndexArray
    weights: Float64Array | None = None
    directed: bool | None = None
    """The directedness that the source declares, if any."""
    notes: list[str] = field(default_factory=list)
    node_attributes: AttributeTable | None = None
    """A row for each of ``ids``."""
    edge_attributes: AttributeTable | None = None
    """A row for each edge record. It has the weight column only if the weights differ from it."""
    weight_name: str | None = None
    """The column or attribute that the weights came from, if it has a name."""
    weight_role: WeightRole | None = None
    """What the weights measure, if that is known."""
    cost_name: str | None = None
    """The numeric edge attribute that is the cost of an edge in a path."""
    modes: Modes | None = None
    schema: dict[str, Any] | None = None
    """The resolved schema of a table, from `Schema.to_dict`."""

    def take_records(self, indices: Int64Array) -> Edges:
        """Return the edge records at ``indices``, with all nodes."""
        return replace(
            self,
            sources=self.sources[indices],
            targets=self.targets[indices],
            weights=None if self.weights is None else self.weights[indices],
            edge_attributes=self.edge_attributes and self.edge_attributes.take_rows(indices),
        )

    def recode(self, ids: pl.Series, codes: IndexArray) -> Edges:
        """Return the edges over ``ids``. ``codes`` maps each old node code to its new one."""
        return replace(self, ids=ids, sources=codes[self.sources], targets=codes[self.targets])

    def check_weights(self, weights: Float64Array | None) -> None:
        """Raise for the first invalid element of ``weights``, naming its edge."""
        if weights is not None and (invalid := find_invalid_weight(weights)) is not None:
            index, problem = invalid
            endpoints = self.ids.gather([self.sources[index], self.targets[index]])
            edge = " to ".join(map(format_value, endpoints))
            raise InputError(f"{self.origin}, edge {edge}: {problem}")

    def with_directions(self, undirected: BoolArray) -> Edges:
        """Apply per-edge directedness. In a mixed graph, an undirected edge becomes two arcs."""
        if undirected.all() or not undirected.any():
            return replace(self, directed=not undirected.any())
        note = f"Of mixed edges, the {undirected.sum():,} undirected ones became two arcs each."
        mutual = np.flatnonzero(undirected & (self.sources != self.targets))
        return replace(
            self.take_records(np.append(np.arange(len(self.sources)), mutual)),
            sources=np.concatenate([self.sources, self.targets[mutual]]),
            targets=np.concatenate([self.targets, self.sources[mutual]]),
            directed=True,
            notes=[*self.notes, note],
        )


def find_invalid_weight(weights: Float64Array) -> tuple[int, str] | None:
    """Return the index of the first invalid weight and the reason, or None if all are valid."""
    is_valid = (weights == 0) | ((weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT))
    if is_valid.all():
        return None
    index = int(is_valid.argmin())
    weight = weights[index]
    if np.isnan(weight):
        return index, "the weight is NaN, not a number"
    if weight < 0:
        return index, f"the weight {weight:g} is negative"
    return index, f"the weight {weight:g} is outside {MIN_WEIGHT:g} to {MAX_WEIGHT:g}"
