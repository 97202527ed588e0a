"""What a graph holds besides its ids and adjacency matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Modes, WeightRole
from linkmine.runtime.arrays import BoolArray, Float64Array, IndexArray, Int64Array


@dataclass(frozen=True, eq=False)
class EdgeRecords:
    """Edges in input order, before parallel ones are merged. Endpoints are node codes."""

    sources: IndexArray
    targets: IndexArray
    weights: Float64Array | None
    attributes: AttributeTable | None = None

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def attribute_names(self) -> list[str]:
        return self.attributes.names if self.attributes else []

    def take_rows(self, indices: Int64Array) -> EdgeRecords:
        """Return the records at ``indices``, without building their attributes."""
        return EdgeRecords(
            self.sources[indices],
            self.targets[indices],
            None if self.weights is None else self.weights[indices],
            self.attributes and self.attributes.take_rows(indices),
        )


@dataclass(frozen=True)
class TableSchema:
    """How a table was read as a graph. The fields are those of `linkmine.Schema`."""

    layout: str | None = None
    roles: Mapping[str, Any] = field(default_factory=dict)
    unused: Sequence[str | int] = ()

    @classmethod
    def from_dict(cls, schema: Mapping[str, Any] | None) -> TableSchema:
        """Convert the result of `Schema.to_dict`, or None if the input was not a table."""
        fields = dict(schema or {})
        return cls(fields.get("layout"), dict(fields.get("roles", {})), fields.get("unused", ()))


@dataclass(frozen=True, eq=False)
class GraphMetadata:
    """Attributes, edge records and column roles. Fields named as in `Edges` mean the same."""

    node_attributes: AttributeTable | None = None
    records: EdgeRecords | None = None
    """None if the edges of the adjacency matrix carry the same information."""
    weight_name: str | None = None
    weight_role: WeightRole | None = None
    cost_name: str | None = None
    modes: Modes | None = None
    repeats: str | None = None
    """The rule that the caller chose for merging parallel records."""
    has_summed_weights: bool = False
    """Whether parallel records were summed and then discarded, as in a version 1 file."""
    schema: TableSchema = field(default_factory=TableSchema)
    record_count: int = 0
    """The number of records before the last merge. A subgraph inherits it."""
    repeat_count: int = 0
    """How many of those were merged into an earlier record."""

    @property
    def edge_attribute_names(self) -> list[str]:
        return [] if self.records is None else self.records.attribute_names

    def drop_weights(self) -> GraphMetadata:
        """Return the metadata of the same graph without weights."""
        return replace(
            self,
            records=None if self.records is None else replace(self.records, weights=None),
            weight_name=None,
            weight_role=None,
            repeats=None if self.repeats == "count" else self.repeats,
            has_summed_weights=False,
        )

    def reverse_records(self) -> GraphMetadata:
        """Swap the source and target of every record."""
        if (records := self.records) is None:
            return self
        swapped = replace(records, sources=records.targets, targets=records.sources)
        return replace(self, records=swapped)

    def select_nodes(self, codes: NDArray[Any], new_codes: Int64Array) -> GraphMetadata:
        """Keep the nodes in ``codes``. ``new_codes`` maps each old code to its new one, or -1."""
        if (records := self.records) is not None:
            is_kept: BoolArray = new_codes >= 0
            rows = np.flatnonzero(is_kept[records.sources] & is_kept[records.targets])
            records = records.take_rows(rows)
            sources = new_codes[records.sources].astype(np.uint32)
            targets = new_codes[records.targets].astype(np.uint32)
            records = replace(records, sources=sources, targets=targets)
        return replace(
            self,
            node_attributes=self.node_attributes and self.node_attributes.take_rows(codes),
            records=records,
            modes=self.modes and Modes(self.modes.names, self.modes.is_second[codes]),
        )
