"""Small exports of kinds that are easy to misread, from Python and from the command line."""

import json
from datetime import UTC, datetime
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

import linkmine as lm
from tests.helpers import list_edges

CASES = Path(__file__).with_name("cases")
GRAPHS, INTERACTIONS = CASES / "graphs", CASES / "interactions"
TRIANGLE = [("ann", "bo"), ("bo", "cy"), ("cy", "ann")]


def to_seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "is_directed", "expected"),
    [
        ("r-row-names.txt", True, TRIANGLE),
        ("unfamiliar-header.csv", True, TRIANGLE),
        ("time-first.dat", True, [(1, 2), (1, 3), (2, 3), (3, 4)]),
        (
            "headerless-wide.dat",
            True,
            [("JFK", "LAX"), ("JFK", "LHR"), ("LAX", "JFK"), ("LHR", "JFK")],
        ),
        ("hash-header.txt", False, [(11, 22), (11, 33), (22, 33)]),
        ("chance-overlap.csv", True, [(1, 10), (2, 20), (3, 30)]),
        ("string.tsv", False, [("HUB", other, 0.9) for other in "XYZ"]),
        ("both-directions.tsv", False, [("A", "B", 0.9)]),
        ("undirected-comment.edges", False, [(1, 2), (1, 3), (1, 4)]),
        ("null-endpoint.csv", True, [("bo", "ann"), ("cy", "ann")]),
        ("cited-by.csv", True, [(2, 1), (3, 1), (4, 1)]),
        ("totals-row.csv", True, [("a", "b", 1), ("b", "c", 2)]),
        ("trade.csv", True, [("DE", "US"), ("FR", "DE"), ("US", "DE"), ("US", "FR")]),
    ],
)
def test_graphs(name, is_directed, expected):
    graph = lm.read_graph(GRAPHS / name)
    assert (graph.directed, list_edges(graph)) == (is_directed, expected)
    assert lm.infer_schema(GRAPHS / name).kind == "graph"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("r-matrix.csv", [[1, 0.3, 0.2], [0.3, 1, 0.5], [0.2, 0.5, 1]]),
        ("labelled-matrix.csv", [[1.1, 4.3, 0], [1.4, 2, 1.1], [1, 0, 3.1]]),
    ],
)
def test_adjacency_matrices(name, expected):
    graph = lm.read_graph(GRAPHS / name)
    assert (graph.ids.to_list(), graph.to_scipy().toarray().tolist()) == (list("ABC"), expected)


def test_times_are_no_weights_when_the_endpoints_are_named():
    assert not lm.read_graph(GRAPHS / "time-first.dat", source=2, target=3).weighted


def test_a_null_endpoint_leaves_the_other_node():
    assert sorted(lm.read_graph(GRAPHS / "null-endpoint.csv").ids) == ["ann", "bo", "cy", "di"]


def test_two_modes_keep_equal_ids_apart():
    graph = lm.read_graph(GRAPHS / "two-mode.csv")
    assert graph.node_attributes["mode"].to_list() == ["paper"] * 2 + ["author"] * 4
    assert lm.read_graph(GRAPHS / "two-mode.csv", bipartite=False).n_nodes == 5


def test_repeats_are_counted_and_their_dates_kept():
    graph = lm.read_graph(GRAPHS / "mail-log.csv", repeats="count")
    assert list_edges(graph) == [("ann", "bo", 3), ("ann", "cy", 1)]
    assert graph.edge_records["date"].to_list() == [f"2020-01-0{day}" for day in range(1, 5)]


@pytest.mark.parametrize(
    ("name", "reader", "option", "size"),
    [
        ("baskets/daily-tickets.csv", lm.read_baskets, "--order date --order ticket", "2 baskets"),
        ("vectors/numeric-id.csv", lm.read_vectors, "--id patient", "4 vectors of 2 numbers"),
    ],
)
def test_a_question_offers_the_right_reading(name, reader, option, size):
    with pytest.raises(lm.AmbiguousSchemaError, match=option) as raised:
        reader(CASES / name)
    assert str(reader(CASES / name, **raised.value.readings[0].options)).startswith(size)


@pytest.mark.parametrize(
    ("name", "reader", "flag", "options", "size"),
    [
        (
            "graphs/header-like-first-edge.csv",
            lm.read_graph,
            "--no-header",
            {"header": False},
            "3 edges",
        ),
        (
            "interactions/stray-quotes.tsv",
            lm.read_interactions,
            "--no-quotes",
            {"quotes": False},
            "3 inter",
        ),
        ("vectors/class-minus-one.csv", lm.read_vectors, "--nulls ''", {"nulls": ""}, "5 labelled"),
    ],
)
def test_a_question_names_the_option(name, reader, flag, options, size):
    with pytest.raises(lm.InputError, match=flag):
        reader(CASES / name)
    assert size in str(reader(CASES / name, **options))


@pytest.mark.parametrize("names", [("edges.csv", "nodes.csv"), ("nodes.csv", "edges.csv")])
def test_convert_recognises_a_table_of_nodes(linkmine, names):
    assert linkmine("convert", *(GRAPHS / name for name in names), "-o", "g.graphml")[0] == 0
    graph = lm.read_graph("g.graphml")
    assert list_edges(graph) == [("a", "b"), ("b", "c")]
    assert graph.node_attributes.rows() == [("a", "Ann", "f"), ("b", "Bob", "m"), ("c", "Cy", "m")]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".gexf", ".gml", ".lmk"])
def test_paths_take_the_least_length_after_a_round_trip(linkmine, suffix):
    assert linkmine("convert", GRAPHS / "parallel-roads.graphml", "-o", f"roads{suffix}")[0] == 0
    for path in GRAPHS / "parallel-roads.graphml", f"roads{suffix}":
        assert linkmine("path", path, "a", "c")[1].splitlines()[-1] == "2,c,110.0"
    assert linkmine("path", GRAPHS / "length.csv", "a", "c")[1].splitlines()[-1] == "2,c,2.0"


def test_convert_keeps_attributes(linkmine):
    linkmine("convert", GRAPHS / "attributes.graphml", "-o", "g.gexf")
    graph = lm.read_graph("g.gexf")
    assert graph.node_attributes["city"][0] == "Oslo"
    assert graph.edge_attributes["since"].count() == 1


def test_restart_weights_come_from_the_file(linkmine):
    restart = f"@{GRAPHS / 'restart-weights.csv'}"
    rows = linkmine("rank", GRAPHS / "string.tsv", "--restart", restart)[1]
    scores = dict(pl.read_csv(rows.encode()).rows())
    expected = lm.rank.pagerank(lm.read_graph(GRAPHS / "string.tsv"), restart={"HUB": 1, "X": 1000})
    assert scores == pytest.approx(dict(expected.table.rows()))


@pytest.mark.parametrize("name", ["interactions/convert.csv", "baskets/convert.csv"])
def test_convert_keeps_rows_and_columns(linkmine, name):
    assert linkmine("convert", CASES / name, "-o", "out.tsv")[0] == 0
    assert Path("out.tsv").read_text() == (CASES / name).read_text().replace(",", "\t")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("discount.csv", [(1, "a", 1), (1, "b", 1), (2, "b", 1), (2, "c", 1)]),
        ("refund.csv", [(1, "a", 1), (1, "b", 1), (2, "a", 1), (2, "c", 1)]),
        ("stock-quantity.csv", [("ann", "tea", 1), ("ann", "jam", 1), ("bo", "tea", 1)]),
        ("product-rating.csv", [(1, "a", 1), (1, "b", 3), (2, "b", 1), (2, "c", 1), (3, "a", 2)]),
        ("date-and-time.csv", [("ann", "Heat", 5), ("bo", "Up", 4)]),
        (
            "item-first.csv",
            [("ann", "Merlot", 5), ("ann", "Rioja", 3), ("bo", "Merlot", 4), ("cy", "Rioja", 1)],
        ),
        ("events.csv", [("ann", "phone", 1), ("bo", "phone", 1), ("bo", "case", 5)]),
        ("thumbs.csv", [("ann", "Heat", 1), ("bo", "Up", 1)]),
        ("votes.csv", [("ann", "Heat", 1), ("ann", "Up", -1), ("bo", "Heat", -1), ("bo", "Up", 1)]),
        ("cancelled.csv", [("ann", "lamp", 1), ("bo", "lamp", 1)]),
        ("unrated-marker.csv", [(1, 21, 9), (2, 21, 8), (3, 20, 10)]),
        ("headerless-category.csv", [(1, 2268318, 1), (1, 2333346, 1), (2, 2268318, 5)]),
        ("retailrocket.csv", [(1, 10, 1), (1, 11, 5), (2, 10, 1)]),
        ("ratings.mtx", [(1, 1, 5), (2, 2, 3)]),
        ("nan-field.jsonl", [(1, 2, 4), (2, 2, 3)]),
    ],
)
def test_interactions(name, expected):
    rows = lm.read_interactions(INTERACTIONS / name).to_polars().iter_rows(named=True)
    assert [(row["user"], row["item"], row.get("value", 1)) for row in rows] == expected


def test_a_length_prefix_is_no_item():
    assert lm.read_interactions(INTERACTIONS / "count-first.dat").n_pairs == 14
    assert lm.read_baskets(INTERACTIONS / "count-first.dat").to_lists()[0] == [16, 35, 102]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("signup.csv", ["2024-05-01", "2023-05-01"]),
        ("serial-dates.csv", ["2024-09-08", "2024-09-09", "2024-11-04"]),
        ("date-and-time.csv", ["2024-01-02 18:00", "2024-01-03 10:00"]),
    ],
)
def test_times(name, expected):
    times = lm.read_interactions(INTERACTIONS / name).times
    assert times.tolist() == list(map(to_seconds, expected))


def test_whitespace_around_an_id_is_ignored_everywhere():
    path = INTERACTIONS / "space.csv"
    for data in path, pl.read_csv(path):
        model = lm.recommend.Popularity().fit(lm.read_interactions(data))
        for _ in range(2):  # the second lookup uses a dictionary
            listed = model.recommend(["nobody"], block=pl.Series(["TEA CUP "]))
            assert listed["item"].to_list() == ["SAUCER"]


def test_an_update_reads_dates_as_training_did(linkmine):
    train, fresh = INTERACTIONS / "up-train.csv", INTERACTIONS / "up-fresh.csv"
    linkmine("train", train, "--model", "popularity", "--set", "half_life=9", "-o", "m.lmk")
    assert linkmine("update", "m.lmk", fresh, "-o", "m.lmk")[0] == 0
    model = lm.load("m.lmk")
    assert model.users.to_list() == ["7.0", "8.0", "9.0"]
    assert model._read_update(fresh).times.tolist() == [to_seconds("2024-02-01")]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("returns.csv", [["tea"], ["jam"], ["kettle"], ["toaster"], ["oats"]]),
        ("woocommerce.csv", [["Milk", "Tea"], ["Glue", "Nails"], ["Bread", "Jam", "Tea"]]),
        ("magento.csv", [[55, 56], [55, 56]]),
        ("line-item.csv", [[55, 56], [55, 56]]),
        ("shopify.csv", [["Milk", "Tea"], ["Milk", "Tea"], ["Jam"]]),
        ("stores.csv", [["tea"], ["milk"], ["nails"], ["glue"]]),
        ("unfamiliar-order-column.csv", [["cake", "tea"], ["pie", "tea"], ["cake", "tea"]]),
        ("german.csv", [["milk", "tea"], ["jam", "tea"], ["milk", "tea"]]),
    ],
)
def test_baskets(name, expected):
    path = CASES / "baskets" / name
    assert lm.read_baskets(path).to_lists() == expected
    assert lm.infer_schema(path).kind == "baskets"
    assert lm.stream_baskets(path).n_baskets == len(expected)


def test_a_leading_measurement_is_binned():
    items = lm.read_baskets(CASES / "baskets/numeric-first-column.csv").items
    assert items.str.starts_with("price=").sum() == 3


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("graphs/trade.csv", "3 nodes and 4 directed edges"),
        ("interactions/retailrocket.csv", "2 users"),
        ("baskets/sparse-orders.csv.gz", "3,000 baskets"),
    ],
)
def test_reports(linkmine, name, finding):
    assert linkmine("report", CASES / name, "-o", "page.html")[0] == 0
    assert finding in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pandas-index.parquet", "300 vectors of 3 numbers, 300 labelled"),
        ("node2vec.emb", "300 vectors of 3 numbers"),
        ("class-na.csv", "5 vectors of 2 numbers, 4 labelled"),
        ("libsvm.txt", "3 vectors of 3 numbers, 3 labelled"),
    ],
)
def test_vectors(name, expected):
    assert str(lm.read_vectors(CASES / "vectors" / name)) == expected


def test_embeddings_cluster_by_their_numbers(linkmine):
    rows = linkmine("cluster", CASES / "vectors/node2vec.emb", "-k", 3)[1]
    assert pl.read_csv(rows.encode())["cluster"].value_counts()["count"].to_list() == [100] * 3


def test_inspect_shows_roles_evidence_and_options(linkmine):
    path = CASES / "baskets/woocommerce.csv"
    text = linkmine("inspect", path)[1]
    assert "order: 'Order Number'" in text
    assert "+5.0 'Order Number' is named like 'order'" in text
    assert "options: --layout long --order 'Order Number' --item 'Item Name'" in text
    assert (
        json.loads(linkmine("inspect", path, "--json", "--item", "SKU")[1])["roles"]["item"]
        == "SKU"
    )


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("online-retail.csv.gz", ["20,728 baskets", "10,624", "541,909"]),
        ("superstore.csv.gz", ["5,111 baskets of 1,862 items"]),
        ("retailrocket.csv.gz", ["108,692 items by 283,604 users", "13,625", "4,273"]),
        ("hospital.dat.gz", ["75 nodes, 1,139 edges, undirected"]),
        ("routes.dat.gz", ["3,425 nodes, 37,595 edges"]),
        ("ChicagoSketch_net.tntp", ["933 nodes, 2,950 edges"]),
        ("maisons_laffitte.gml.gz", ["974 nodes, 2,240 edges"]),
        ("bitcoin-otc.csv.gz", ["5,881 nodes, 35,592 edges", "3,563 negative"]),
        ("string_dlbcl.tsv", ["63 nodes, 147 edges, undirected", "by 'combined_score'"]),
        ("dip.sif.gz", ["3,054 nodes, 5,015 edges, undirected"]),
        ("hi-iii.txt.gz", ["5,604 nodes, 23,322 edges, undirected"]),
        ("marvel-bimodal-edges.csv.gz", ["96,104 edges", "two-mode"]),
        ("quaker-edges.csv", ["96 nodes, 162 edges, undirected"]),
        ("quaker-nodes.csv", ["96 baskets", "attribute=value"]),
        ("retweet.edges.gz", ["18,470 nodes, 48,365 edges"]),
    ],
)
def test_published_exports(real_data, name, counts):
    path = real_data / "exports" / name
    readers = {"graph": lm.read_graph, "baskets": lm.read_baskets, "ratings": lm.read_interactions}
    data = readers[lm.infer_schema(path).kind](path)
    text = " ".join([str(data), *data.info["notes"]])
    assert [count for count in counts if count not in text] == []


@pytest.mark.parametrize(
    ("names", "attribute", "expected"),
    [
        (("quaker-edges.csv", "quaker-nodes.csv"), "gender", 0.0873),
        (("retweet.edges.gz", "retweet.nodes.gz"), "column 2", 0.9535),
    ],
)
def test_published_assortativity(real_data, names, attribute, expected):
    graph = lm.read_graph([real_data / "exports" / name for name in names], directed=False)
    actual = nx.attribute_assortativity_coefficient(graph.to_networkx(), attribute)
    assert actual == pytest.approx(expected, abs=1e-4)
