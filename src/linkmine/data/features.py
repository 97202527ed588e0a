"""Side information: attributes of items or users."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from linkmine.runtime.messages import pluralize

FEATURE_KINDS = ("category", "tags", "number", "text", "vector")


@dataclass(frozen=True)
class Attribute:
    """One feature column: its kind, its non-null cells and the id of each. Ids may repeat."""

    name: str
    kind: str
    ids: pl.Series
    cells: pl.Series


@dataclass(frozen=True, repr=False)
class Features:
    """Item or user features (side information). Create them with `linkmine.read_features`.

    Attributes
    ----------
    ids
        The distinct ids of the items or users.
    attributes
        The feature columns.
    info
        ``origin`` and ``notes``.
    """

    ids: pl.Series
    attributes: list[Attribute]
    info: dict[str, Any]

    def __str__(self) -> str:
        return f"{pluralize(len(self.attributes), 'attribute')} of {pluralize(len(self.ids), 'id')}"

    def __repr__(self) -> str:
        return f"<Features: {self}>"
