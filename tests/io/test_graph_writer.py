import csv
import json
from datetime import datetime

import networkx as nx
import openpyxl
import polars as pl
import pytest

from linkmine import Graph, InputError, write_graph
from linkmine.io.writers import TABLE_WRITERS, write_table
from tests.graph_builders import TYPED_COLUMNS, build_attributed_graph, build_edges


@pytest.fixture
def write_csv(tmp_path):
    def write(edges, *, strict=False, **options):
        path = tmp_path / "graph.csv"
        losses = write_graph(Graph.assemble(edges, **options), path, strict=strict)
        return path.read_text().splitlines(), losses

    return write


def test_a_table_has_a_row_for_each_record_and_isolated_node(write_csv):
    edges = build_edges(
        [("a", "b", 100), ("a", "b", 150)],
        ids=["a", "b", "c"],
        node_columns={"city": ["Oslo", None, "Rome"]},
        edge_columns={"since": [2001, 2002]},
        weight_name="length",
        weight_role="cost",
    )
    header, isolated = "source,target,length,since,source.city,target.city", "c,,,,Rome,"
    assert write_csv(edges) == (
        [header, "a,b,100.0,2001,Oslo,", "a,b,150.0,2002,Oslo,", isolated],
        [],
    )
    merged = next(csv.reader(write_csv(edges, repeats="max")[0][1:]))
    assert merged == ["a", "b", "150.0", "[2001,2002]", "Oslo", ""]


def test_a_strict_table_keeps_direction_and_isolated_nodes(write_csv):
    edges = build_edges([(1, 2)], ids=[1, 2, 3], directed=False)
    assert write_csv(edges, strict=True) == (
        ["source,target,Type", "1,2,Undirected", "3,,Undirected"],
        [],
    )
    assert write_csv(edges) == (
        ["source,target", "1,2"],
        [
            "A table of edges leaves out the 1 node without any.",
            "A table of edges does not say that they are undirected.",
        ],
    )


def test_the_weight_column_is_named_by_its_role(write_csv):
    assert write_csv(build_edges([(1, 2, 3)], weight_name="x"))[0][0] == "source,target,weight"
    signed = {"weight_name": "trust", "edge_columns": {"trust": [-4, 2]}}
    edges = build_edges([(1, 2, 0), (2, 1, 2)], weight_role="strength", **signed)
    assert write_csv(edges)[0] == ["source,target,trust", "1,2,-4", "2,1,2"]
    clashing = build_edges([(1, 2)], edge_columns={"weight": [1], "source": ["web"], "=x": [0]})
    assert write_csv(clashing)[0][0] == "source,target,weight_attribute,source_attribute,'=x"


@pytest.mark.parametrize("suffix", TABLE_WRITERS)
def test_every_type_is_writable_in_every_table_format(tmp_path, suffix):
    graph = build_attributed_graph()
    assert write_graph(graph, tmp_path / f"graph{suffix}", strict=True) == []
    write_table(graph.edge_attributes, tmp_path / f"lists{suffix}")


def test_cells_hold_dates_lists_and_structs(tmp_path):
    table = pl.DataFrame(TYPED_COLUMNS)
    for suffix in ".csv", ".xlsx", ".json":
        write_table(table, tmp_path / f"table{suffix}")
    first, second, _ = csv.DictReader((tmp_path / "table.csv").read_text("utf-8").splitlines())
    assert (first["day"], first["duration"], first["category"]) == ("2024-02-29", "PT1H", "'=x")
    assert json.loads(first["record"]) == {"x": 1, "y": ["01"]}
    assert (json.loads(first["tags"]), second["tags"]) == (["a", None], "")
    header, row, *_ = openpyxl.load_workbook(tmp_path / "table.xlsx").active.values
    cells = dict(zip(header, row, strict=True))
    assert (cells["moment"], cells["born"]) == (datetime(2024, 2, 29, 12, 30), "1624-07-01")
    assert datetime.fromisoformat(cells["zoned"]) == table["zoned"][0]
    assert (cells["^wide$"], cells["*"]) == (str(2**64 - 1), 1)
    assert json.loads((tmp_path / "table.json").read_bytes())[0]["days"] == [["2020-01-02"], []]


def test_format_overrides_the_extension(tmp_path):
    write_graph(graph := Graph.from_edges([(1, 2)]), path := tmp_path / "graph.data", format="tsv")
    assert path.read_text() == "source\ttarget\n1\t2\n"
    with pytest.raises(InputError, match="cannot write the format 'dot'"):
        write_graph(graph, path, format="dot")


def test_a_strict_write_rejects_a_loss_and_writes_nothing(tmp_path):
    graph, path = Graph.from_edges([("a", "b")]), tmp_path / "graph.mtx"
    with pytest.raises(InputError, match=r"holds no ids.*--allow-loss"):
        write_graph(graph, path, strict=True)
    assert not list(tmp_path.iterdir())
    assert "holds no ids" in write_graph(graph, path)[0]


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("graphml", nx.read_graphml),
        ("node-link", lambda path: nx.node_link_graph(json.loads(path.read_bytes()))),
    ],
)
def test_networkx_reads_the_records_and_attributes(tmp_path, format, read):
    columns = {"node_columns": {"city": ["Oslo", "Rome"]}, "edge_columns": {"since": [2001, 2002]}}
    graph = Graph.assemble(build_edges([("a", "b", 1), ("a", "b", 2)], **columns))
    path = tmp_path / "graph.data"
    assert write_graph(graph, path, format=format, strict=True) == []
    network = read(path)
    assert dict(network.nodes(data="city")) == {"a": "Oslo", "b": "Rome"}
    assert [(row["weight"], row["since"]) for *_, row in network.edges(data=True)] == [
        (1, 2001),
        (2, 2002),
    ]
