"""Results are valid input to other functions and commands, without conversion."""

import networkx as nx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from tests.helpers import edge_lists, list_edges, parse_graph

GRAPH = parse_graph("a-b b-c c-a c-d d-e e-f f-d f-g")


@given(edge_lists, st.booleans(), st.data())
def test_subgraph_matches_networkx(edges, directed, data):
    graph = lm.Graph.from_edges(edges, directed)
    nodes = data.draw(st.lists(st.sampled_from(graph.ids.to_list())))
    actual, expected = graph.subgraph(nodes).to_networkx(), graph.to_networkx().subgraph(nodes)
    assert nx.utils.graphs_equal(actual, expected.copy())


def test_a_result_is_accepted_as_a_list_of_ids():
    groups = lm.network.communities(GRAPH)
    small = groups.where(community=1)
    assert GRAPH.subgraph(small).ids.to_list() == ["a", "b", "c"]
    assert lm.influence.spread(GRAPH, small.top(2), probability=0).info["mean"] == 2
    assert lm.influence.spread(GRAPH, "a", targets=small, probability=1).info["mean"] == 3
    assert pl.DataFrame(small).equals(small.table)
    for filters, message in ({"group": 1}, "no column 'group'"), ({"community": "x"}, "compare"):
        with pytest.raises(lm.InputError, match=message):
            groups.where(**filters)


def test_a_result_with_weights_is_rejected_as_ambiguous():
    with pytest.raises(lm.InputError, match="ids or weights"):
        lm.rank.pagerank(GRAPH, restart=lm.rank.degree(GRAPH))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_a_written_result_names_nodes_on_the_command_line(linkmine, suffix):
    lm.write_graph(GRAPH, "g.lmk")
    assert linkmine("communities", "g.lmk", "--only", 1, "-o", f"few.{suffix}")[0] == 0
    _, rows, _ = linkmine("rank", "g.lmk", "--by", "degree", "--within", f"@few.{suffix}")
    assert rows.split() == ["node,score", "a,2", "b,2", "c,2"]


def get_top_n_builders():
    log = lm.read_interactions(lm.generate.demo.ratings(900))
    numbered = log.to_polars().with_columns(pl.col("item").rank("dense"))
    return {
        "similar": lambda: lm.recommend.EASE().fit(log).similar(n=3),
        "numbered": lambda: lm.recommend.EASE().fit(lm.read_interactions(numbered)).similar(n=3),
        "links": lambda: lm.network.links(lm.generate.barabasi_albert(60, 2), 3),
    }


@pytest.mark.parametrize("name", ["similar", "numbered", "links"])
def test_top_n_lists_are_read_as_a_weighted_graph(linkmine, name):
    result = get_top_n_builders()[name]()
    expected = sorted(result.table.drop("rank").rows())
    assert list_edges(lm.read_graph(result)) == expected
    result.write("lists.csv")
    code, _, notes = linkmine("cluster", "lists.csv", "-k", 2, "--largest")
    assert (code, f"{len(expected)} edges, directed, weighted" in notes) == (0, True)


def test_a_basket_per_line_file_trains_a_recommender(linkmine, write_file):
    lines = ["tea,milk"] * 9 + ["jam", "tea,milk,jam,bun", "bun,jam,egg"] * 3
    path = write_file("\n".join(lines), "baskets.csv")
    assert linkmine("rules", path, "-o", "rules.csv")[0] == 0
    assert linkmine("train", path, "--rules", "rules.csv", "-o", "m.lmk")[0] == 0
    assert linkmine("recommend", "m.lmk", "--history", "tea", "-n", 1)[1].count(",milk,1.0,") == 1


def test_a_sample_of_vectors_keeps_values_and_all_labelled_rows():
    vectors = lm.read_vectors(table := lm.generate.demo.vectors(500, 20))
    sample = vectors.sample(60)
    rows = table.filter(pl.col("id").is_in(sample.ids.implode()))
    assert (len(sample), sample.labels.count()) == (60, 20)
    assert sample.values == pytest.approx(rows[:, 2:].to_numpy())
    assert sample.labels.to_list() == rows["label"].to_list()


def test_a_result_is_accepted_as_an_allow_list(linkmine):
    model = lm.recommend.EASE().fit(lm.read_interactions(lm.generate.demo.ratings(900)))
    similar = model.similar("war-1", 3)
    groups = lm.network.communities(lm.read_graph(model.similar())).where(community=0)
    model.save("m.lmk")
    for result, expected in (similar, similar["similar"]), (groups, groups["node"]):
        recommendations = model.recommend("user-1", 999, allow=result, include_seen=True)
        assert sorted(recommendations["item"]) == sorted(expected)
        result.write("ids.csv")
        options = "--user user-1 -n 999 --include-seen --allow @ids.csv"
        rows = linkmine("recommend", "m.lmk", *options.split())[1]
        assert sorted(pl.read_csv(rows.encode())["item"]) == sorted(expected)
    pl.DataFrame({"title": ["war-1"], "price": [2]}).write_csv("ids.csv")
    assert "none named item" in linkmine("recommend", "m.lmk", "--block", "@ids.csv")[2]


@pytest.mark.parametrize("command", ["influence --seeds", "rank --within", "links --node"])
def test_an_output_never_overwrites_an_input_id_list(linkmine, write_file, command):
    name, option = command.split()
    path = write_file("a\nb\n", "ids.csv")
    code, _, notes = linkmine(name, write_file("a b\nb c\n"), option, "@ids.csv", "-o", path)
    assert (code, "is the input" in notes, path.read_text()) == (2, True, "a\nb\n")


@pytest.mark.parametrize("kind", ["orders", "ratings"])
def test_a_saved_table_is_accepted_by_every_command_for_its_type(linkmine, kind):
    getattr(lm.generate.demo, kind)(900).write_csv("log.csv")
    assert linkmine("convert", "log.csv", "-o", "log.lmk")[0] == 0
    assert linkmine("train", "log.lmk", "--model", "ease", "-o", "m.lmk")[0] == 0
    assert linkmine("describe", "log.lmk")[1] == linkmine("describe", "log.csv")[1]
    assert linkmine("predict", "m.lmk", "log.lmk")[1].startswith("user,item,prediction")
    columns = ["--order", 1, "--item", 2]
    assert linkmine("rules", "log.lmk")[1] == linkmine("rules", "log.csv", *columns)[1] != ""
    assert linkmine("describe", "log.csv")[1].startswith("size" if kind == "orders" else "item")


@pytest.mark.parametrize("stem", ["x", "pixel", "feature_"])
def test_numbered_integer_columns_are_read_as_vectors(linkmine, stem):
    table = lm.generate.demo.vectors(200, 50).with_columns((pl.col(float) * 9 + 50).cast(int))
    table.rename(lambda name: name.replace("x", stem)).write_csv("points.csv")
    assert "200 vectors of 16 numbers" in linkmine("label", "points.csv")[2]
