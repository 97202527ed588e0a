"""What a file says about itself decides the result, with no option."""

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine.io.lmk import container


@pytest.mark.parametrize(
    ("reverse", "expected"), [(None, {"star"}), (False, {"fan0", "fan1", "fan2"})]
)
def test_influence_runs_from_the_followed(write_file, reverse, expected):
    graph = lm.read_graph(
        write_file("follower,followed\n" + "".join(f"fan{n},star\n" for n in range(3)))
    )
    assert lm.influence.seeds(graph, 1, reverse=reverse)["node"].item() in expected


def test_a_column_of_probabilities_is_used(write_file):
    rows = [f"weak,a{n},0.001" for n in range(10)] + [f"strong,b{n},0.9" for n in range(5)]
    graph = lm.read_graph(write_file("\n".join(["source,target,probability", *rows])))
    assert lm.influence.seeds(graph, 1)["node"].item() == "strong"


def test_orders_of_different_partitions_stay_distinct(tmp_path):
    for store, items in ("A", ("tea", "milk")), ("B", ("beer", "nuts")):
        (directory := tmp_path / f"store={store}").mkdir()
        rows = (f"{order},{item}\n" for order in range(1, 40) for item in items)
        (directory / "orders.csv").write_text("order,item\n" + "".join(rows))
    assert lm.read_baskets(tmp_path).n_baskets == 78
    assert lm.read_baskets(tmp_path, where="store = 'B'").items.to_list() == ["beer", "nuts"]


def test_two_graphs_with_one_node_id_are_not_merged(write_file):
    path = write_file(
        "<graphml>" + '<graph><node id="n0"/></graph>' * 2 + "</graphml>", "a.graphml"
    )
    with pytest.raises(lm.InputError, match="'n0' is in two graphs"):
        lm.read_graph(path)


@pytest.mark.parametrize("query", ["绿茶", "茶"])
def test_search_finds_words_in_text_without_spaces(query):
    documents = lm.read_documents({"a": "我喜欢喝绿茶和水", "b": "今天天气很好"})
    assert lm.rank.search(documents, query)["node"].to_list() == ["a"]


@pytest.mark.parametrize("item_format", ["P{}", "9000{}"])
def test_two_unnamed_columns_of_different_ids_ask_for_the_kind(write_file, item_format):
    rows = (f"{row // 3},{item_format.format(row * 7 % 23)}\n" for row in range(90))
    with pytest.raises(lm.AmbiguousSchemaError, match=r"--as graph.*--as baskets"):
        lm.infer_schema(write_file("".join(rows)))


def test_the_schema_of_a_graph_without_edges(write_file):
    schema = lm.infer_schema(write_file("source,target,Type\na,,Undirected\nb,,Undirected\n"))
    assert (schema.roles["source"], schema.roles["target"]) == ("source", "target")


def test_a_printed_graph_round_trips(linkmine, write_file):
    _, output, _ = linkmine("generate", "erdos-renyi", "-n", 50, "-m", 20)
    assert str(lm.read_graph(write_file(output))) == "50 nodes, 20 edges, undirected"


SIGNED = "source,target,rating\na,b,5\nb,c,5\nc,d,5\na,d,-9\na,e,-9\ne,f,5\nb,e,5\n"


def test_paths_follow_positive_edges(write_file):
    graph = lm.read_graph(write_file(SIGNED))
    assert lm.network.path(graph, "a", "d")["node"].to_list() == list("abcd")
    assert lm.network.path(graph, "a", "d", weighted=False)["node"].to_list() == list("ad")


@pytest.mark.parametrize(
    ("method", "expected"), [("common-neighbours", {"c"}), ("pagerank", {"c", "f"})]
)
def test_negative_edges_are_neither_evidence_nor_candidates(write_file, method, expected):
    result = lm.network.links(lm.read_graph(write_file(SIGNED)), method=method, nodes=["a"])
    assert set(result["candidate"]) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_orders_are_held_out(write_file, step):
    rows = [f"#{number},tea\n#{number},milk\n" for number in range(995, 1005)][::step]
    _, held_out = lm.read_baskets(write_file("order,item\n" + "".join(rows))).split(0.2)
    assert set(held_out.ids) == {"#1003", "#1004"}


@pytest.mark.parametrize(
    ("names", "is_scaled"),
    [(["age", "income", "height"], True), (["x", "y", "z"], False), (["PC1", "PC2", "PC3"], False)],
)
def test_one_unit_does_not_decide_the_neighbours(names, is_scaled):
    values = np.random.default_rng(0).normal(size=(60, 3)) * [1, 1000, 1]
    points = values / values.std(axis=0) if is_scaled else values
    expected = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    table = pl.DataFrame(values, names)
    assert lm.learn.neighbours(table, 1)["neighbour"].to_list() == expected.tolist()
    unscaled = lm.learn.neighbours(table, 1, standardize=False)
    assert unscaled.table.equals(lm.learn.neighbours(values, 1).table)


def test_large_data_does_not_depend_on_its_file(tmp_path, monkeypatch):
    expected = lm.generate.erdos_renyi(500, m=5000)
    lm.save(expected, path := tmp_path / "graph.lmk")
    monkeypatch.setattr(container, "get_memory_limit", lambda: 1000)
    loaded = lm.load(path)
    with path.open("r+b") as stream:
        stream.write(bytes(path.stat().st_size))
    assert loaded.to_polars().equals(expected.to_polars())
    assert list(tmp_path.iterdir()) == [path]


def test_coverage_rejects_a_string_of_elements():
    with pytest.raises(lm.InputError, match="must be a collection"):
        lm.influence.Coverage({"a": "north", "b": ["south"]})


def test_added_ids_cannot_rename_present_ones():
    interactions = lm.Interactions.from_table([("u", "a"), ("v", "b")])
    assert len(interactions.with_ids(items=pl.Series(["a", "b", "c"])).items) == 3
    with pytest.raises(lm.InputError, match="items must start with"):
        interactions.with_ids(items=pl.Series(["b", "a", "c"]))


@pytest.mark.parametrize(
    ("read", "header", "row"),
    [
        (lm.read_graph, "Source,Target,Type,Weight", "n{},,Undirected,{}"),
        (lm.read_graph, "Source,Type,Weight", "n{},Undirected,{}"),
        (lm.read_baskets, "InvoiceNo,Quantity", "{},{}"),
        (lm.read_baskets, "InvoiceNo,Description,Quantity", "{},,{}"),
    ],
)
def test_no_other_column_replaces_missing_ids(write_file, read, header, row):
    rows = (row.format(index // 3, 1 + index % 4) for index in range(30))
    with pytest.raises(lm.InputError, match=r"no column holds the ids|cannot tell which columns"):
        read(write_file("\n".join([header, *rows]), "table.csv"))
