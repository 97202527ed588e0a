"""The node numbers and the weights of Pajek and Matrix Market files."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from linkmine.data.edges import Edges, find_invalid_weight
from linkmine.data.ids.string_views import StringViews
from linkmine.io.format_text import make_line_error
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


def parse_indices(
    cells: StringViews, lines: Int64Array, limit: int, name: str, origin: str
) -> IndexArray:
    """Convert numbers from 1 to ``limit`` into codes from 0. ``lines`` has the line of each."""
    numbers = cells.to_integers()
    if numbers is None:
        numbers = cells.to_series().cast(pl.Int64, strict=False).fill_null(0).to_numpy()
    if len(invalid := np.flatnonzero((numbers < 1) | (numbers > limit))):
        (found,) = cells[invalid[:1]].to_list()
        actual = format_value(found) if found else "nothing"
        problem = f"expected {name} from 1 to {limit:,}, and found {actual}"
        raise make_line_error(origin, lines[invalid[0]], problem)
    return (numbers - 1).astype(np.uint32)


def set_weights(
    edges: Edges, weights: Float64Array, format_position: Callable[[int], str]
) -> Edges:
    """Return the edges with validated weights. ``format_position`` locates a record.

    Both formats allow negative values, so only the magnitude is checked.
    """
    if (invalid := find_invalid_weight(np.abs(weights))) is not None:
        index, problem = invalid
        raise InputError(f"{edges.origin}, {format_position(index)}: {problem}")
    return replace(edges, weights=weights)
