"""Builders of `Edges` with attributes, which bypass the readers."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

from linkmine import Graph
from linkmine.data.attribute_table import AttributeTable
from linkmine.data.edges import Edges, Modes


def build_edges(rows, *, ids=None, node_columns=None, edge_columns=None, **fields):
    """Build `Edges` from pairs or weighted triples. By default the ids ascend."""
    ids = ids or sorted({node for row in rows for node in row[:2]})
    indices = {node: index for index, node in enumerate(ids)}
    sources, targets = (np.array([indices[row[i]] for row in rows], np.uint32) for i in (0, 1))
    weights = np.array([row[2] for row in rows], float) if len(rows[0]) == 3 else None
    for name, columns in ("node_attributes", node_columns), ("edge_attributes", edge_columns):
        if columns is not None:
            series = [pl.Series(key, values) for key, values in columns.items()]
            fields[name] = AttributeTable.from_frame(pl.DataFrame(series))
    return Edges("the test", pl.Series(ids), sources, targets, weights, **fields)


def build_two_mode_graph():
    """Build a graph of 2 papers and 3 authors."""
    rows = [("p1", "ann"), ("p1", "bo"), ("p2", "bo"), ("p2", "cy")]
    modes = Modes(("paper", "author"), np.arange(5) >= 2)
    return Graph.assemble(build_edges(rows, ids=["p1", "p2", "ann", "bo", "cy"], modes=modes))


TYPED_COLUMNS = [
    pl.Series("text", ["é", None, "=1+1"]),
    pl.Series("*", [1, None, -3], pl.Int8),
    pl.Series("^wide$", [2**64 - 1, 0, None], pl.UInt64),
    pl.Series("float", [0.5, None, 2.0], pl.Float32),
    pl.Series("flag", [True, None, False]),
    pl.Series("day", [date(2024, 2, 29), None, date(1950, 1, 1)]),
    pl.Series("born", [date(1624, 7, 1), None, None]),
    pl.Series("moment", [datetime(2024, 2, 29, 12, 30), None, None], pl.Datetime("ms")),
    pl.Series("zoned", [datetime(2024, 1, 1, tzinfo=UTC)] * 3).dt.convert_time_zone("Asia/Tokyo"),
    pl.Series("clock", [time(23, 59), None, time(0)]),
    pl.Series("duration", [timedelta(hours=1), None, timedelta(0)]),
    pl.Series("price", [Decimal("1.50"), None, Decimal(2)]),
    pl.Series("bytes", [b"\xff", None, b""]),
    pl.Series("category", ["=x", None, "y"], pl.Categorical),
    pl.Series("level", ["low", None, "low"], pl.Enum(["low", "high"])),
    pl.Series("nothing", [None] * 3),
    pl.Series("no text", [None] * 3, pl.String),
    pl.Series("tags", [["a", None], None, []]),
    pl.Series("days", [[[date(2020, 1, 2)], []], [None], None]),
    pl.Series("empty lists", [[], [], []], pl.List(pl.Int64)),
    pl.Series("record", [{"x": 1, "y": [b"\x01"]}, None, {"x": None, "y": None}]),
]


def build_attributed_graph():
    """Build a two-mode graph with parallel records, roles, and attributes of every type."""
    table = AttributeTable.from_frame(pl.DataFrame(TYPED_COLUMNS))
    edges = build_edges(
        [("p", "ann", 2), ("ann", "p", 3), ("p", "bo", 1)],
        ids=["p", "ann", "bo"],
        node_attributes=table,
        edge_attributes=table,
        modes=Modes(("paper", "author"), np.arange(3) > 0),
        weight_name="pages",
        weight_role="strength",
        cost_name="float",
        schema={"kind": "graph"},
    )
    return Graph.assemble(edges, directed=False, repeats="sum")
