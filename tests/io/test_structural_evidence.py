"""Tables whose names or column order suggest another reading than their structure does."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import linkmine as lm
from tests.helpers import list_edges


@pytest.fixture
def write_rows(tmp_path):
    def write(rows):
        lines = rows.split("/") if isinstance(rows, str) else (",".join(map(str, r)) for r in rows)
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("corner", ["", "gene"])
@pytest.mark.parametrize("size", [4, 120])
@pytest.mark.parametrize("prefix", ["", "N"])
def test_matrices_with_coded_labels(write_rows, corner, size, prefix):
    matrix = np.random.default_rng(0).integers(0, 4, (size, size)) * (1 - np.eye(size, dtype=int))
    labels = [f"{prefix}{1000 + 7 * index}" for index in range(size)]
    rows = [[corner, *labels], *([label, *row] for label, row in zip(labels, matrix, strict=True))]
    assert (lm.read_graph(write_rows(rows)).to_scipy().toarray() == matrix).all()


@pytest.mark.parametrize("header", ["tail,head", "head,tail", "V1,V2", "Column1,Column2"])
def test_edges_run_from_the_first_column(write_rows, header):
    graph = lm.read_graph(write_rows(f"{header}/ann,bo/bo,cy/cy,di"), header=True)
    assert (graph.directed, list_edges(graph)) == (
        True,
        [("ann", "bo"), ("bo", "cy"), ("cy", "di")],
    )


def test_the_attributes_of_endpoints_are_no_endpoints(write_rows):
    path = write_rows("source,target,source.name,target.name/1,2,ann,bo/2,3,bo,cy")
    schema = lm.infer_schema(path)
    assert (schema.kind, schema.roles) == ("graph", {"source": "source", "target": "target"})


def test_a_row_counter_does_not_hide_the_weights(write_rows):
    rows = [(row, f"n{row % 13}", f"n{(row * 5 + 1) % 13}", 2 + row % 3) for row in range(1, 100)]
    schema = lm.infer_schema(write_rows(rows), "graph")
    assert schema.roles == {"source": 2, "target": 3, "weight": 4}


def test_loops_at_the_rate_of_chance_may_be_two_modes(write_rows):
    with pytest.raises(lm.AmbiguousSchemaError, match="--bipartite"):
        lm.read_graph(write_rows("director,board/2,4/3,1/2,1/1,1/3,3/1,4"))


@pytest.mark.parametrize(
    ("text", "role", "expected"),
    [
        (
            "Buyer,Units,Rating,SKU/a,1,2.1,4/b,4,2.3,1/c,1,2.7,2/b,4,3.1,3/b,1,2.1,4/b,4,2.7,2",
            "value",
            "Units",
        ),
        (
            "member,book,borrowed_on,created_at/1,a,2024-03-14,2021-01-27/2,b,2024-07-14,2023-04-06"
            "/1,b,2024-08-21,2021-01-27/1,c,2024-08-10,2021-01-27/2,c,2024-03-08,2023-04-06",
            "time",
            "borrowed_on",
        ),
        ("account,comment_id,polarity/1,a,+1/1,b,-1/2,a,-1/2,c,+1/3,b,+1", "value", "polarity"),
        ("shopper,item,qty_refunded/1,a,0/1,b,1/2,a,0/2,c,0", "status", None),
    ],
)
def test_roles_of_interactions(write_rows, text, role, expected):
    assert lm.infer_schema(write_rows(text), "ratings").roles.get(role) == expected


def test_a_negated_phrase_is_not_counted_as_positive(write_rows):
    path = write_rows("utilisateur,film,avis/1,a,j'aime/2,a,je n'aime pas/1,b,j'aime")
    with pytest.raises(lm.InputError, match="event types of unknown meaning"):
        lm.read_interactions(path)


@pytest.mark.parametrize("first_columns", [("row", "user"), ("stars", "user"), ("user", "stars")])
def test_a_counter_or_a_scale_is_no_id_without_a_header(write_rows, first_columns):
    generator = np.random.default_rng(0)
    columns = {
        "row": range(1, 301),
        "stars": generator.integers(1, 6, 300),
        "user": [f"x{number}" for number in generator.integers(0, 60, 300)],
        "item": generator.integers(5000, 5080, 300),
    }
    rows = zip(*(columns[name] for name in (*first_columns, "item")), strict=True)
    roles = lm.infer_schema(write_rows(rows), "ratings").roles
    assert (roles["user"], roles["item"]) == (first_columns.index("user") + 1, 3)


def test_tickets_restart_on_each_business_day(write_rows):
    rows = [
        (f"2024-03-{day}", ticket, dish)
        for day in range(10, 20)
        for ticket in range(1, 11)
        for dish in (f"soup {day % 3}", f"pie {ticket * day % 7}")
    ]
    assert (
        len(lm.read_baskets(write_rows([("business_day", "check_no", "dish"), *rows])).to_lists())
        == 100
    )


@pytest.mark.parametrize("order_count", [100, 600])
def test_line_numbers_identify_the_order(write_rows, order_count):
    generator = np.random.default_rng(0)
    rows = [
        (generator.integers(100, 180), line + 1, order % 30, order)
        for order in range(order_count)
        for line in range(1 + order % 4)
    ]
    path = write_rows(
        [("produto", "linha", "cliente", "nota_fiscal"), *generator.permutation(rows)]
    )
    assert lm.infer_schema(path, "baskets").roles["order"] == "nota_fiscal"


def test_a_last_column_of_a_few_integers_holds_classes(write_rows):
    points = np.random.default_rng(0).normal(size=(50, 3))
    rows = [(*point, index % 5 - 2) for index, point in enumerate(points)]
    vectors = lm.read_vectors(write_rows([("x1", "x2", "x3", "sinif"), *rows]))
    assert vectors.labels.to_list() == [row[-1] for row in rows]


def test_a_named_pandas_index_holds_the_ids(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [0.1, 0.3, 0.2]})
    frame.set_index(pd.Index([4, 9, 7], name="Probe")).to_parquet(tmp_path / "points.parquet")
    assert lm.read_vectors(tmp_path / "points.parquet").ids.to_list() == [4, 9, 7]


def test_numbers_under_a_header_in_an_unknown_language_may_be_weights(write_rows):
    path = write_rows("Kaynak,Hedef,Agirlik/ann,bo,14/bo,cy,3/cy,ann,8")
    with pytest.raises(lm.AmbiguousSchemaError, match="--weight Agirlik"):
        lm.read_graph(path)


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (lm.read_graph, "target,weight,date/a,1.5,2024-01-13/b,2,2024-02-14/c,4,2024-03-25"),
        (lm.read_baskets, "Order,Item,Quantity,Price/1,,2,3.5/1,,1,4.25/2,,1,3.5/2,,3,9.5"),
        (lm.read_interactions, "item,rating,date/a,4.5,2024-01-13/b,3,2024-02-14/a,2,2024-03-25"),
    ],
)
def test_dates_and_quantities_do_not_replace_missing_ids(write_rows, reader, text):
    with pytest.raises(lm.InputError, match="no column holds the ids"):
        reader(write_rows(text))


def draw_two_modes(row_count=300):
    """Return the columns of a log of 40 groups and 25 items, with a count and a Unix time."""
    random = np.random.default_rng(0)
    groups = np.sort(random.integers(370_000, 370_040, row_count))
    items = [f"Ware{chr(97 + code)}" for code in random.integers(0, 25, row_count)]
    times = random.integers(1_700_000_000, 1_710_000_000, row_count)
    return groups, items, random.geometric(0.6, row_count), times


@pytest.mark.parametrize("header", [[("Paragon", "Towar", "Ilość")], []])
def test_two_modes_without_further_evidence_ask_for_the_kind(write_rows, header):
    with pytest.raises(lm.AmbiguousSchemaError) as error:
        lm.infer_schema(write_rows([*header, *zip(*draw_two_modes()[:3], strict=True)]))
    assert {"graph", "ratings"} <= {reading.kind for reading in error.value.readings}


def test_two_modes_with_times_are_events(write_rows):
    groups, items, _, times = draw_two_modes()
    rows = sorted(zip(groups, items, times, strict=True), key=lambda row: row[2])
    schema = lm.infer_schema(write_rows(rows))
    assert (schema.kind, schema.roles) == ("ratings", {"user": 1, "item": 2, "time": 3})


@pytest.mark.parametrize(
    ("header", "expected"), [("n", "n"), ("fare_amount,tip_amount,total_amount", None)]
)
def test_the_weight_among_other_numbers(write_rows, header, expected):
    cells = ",2" * len(header.split(","))
    path = write_rows(f"from,to,{header}/a,b{cells}/b,c{cells}")
    assert lm.infer_schema(path).roles.get("weight") == expected


@pytest.mark.parametrize("is_grouped", [False, True])
def test_class_numbers_before_measurements(write_rows, linkmine, is_grouped):
    random = np.random.default_rng(0)
    classes = random.integers(1, 4, 90)
    classes = np.sort(classes) if is_grouped else classes
    path = write_rows(zip(classes, *random.random((4, 90)).round(3), strict=True))
    if is_grouped:
        assert lm.read_vectors(path).labels.to_list() == classes.tolist()
    else:
        with pytest.raises(lm.AmbiguousSchemaError, match=r"--labels 1; or \(2\) --no-labels"):
            lm.read_vectors(path)
    assert lm.read_vectors(path, labels=False).values.shape == (90, 5)
    assert "vectors of 5 numbers" in linkmine("cluster", path, "--no-labels", "-k", 3)[2]


def list_dependencies():
    """Each package depends on the core, and on a few earlier packages."""
    random = np.random.default_rng(0)
    return [(n, m) for n in range(1, 90) for m in {0, *(n * random.random(3) ** 4).astype(int)}]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([sorted(pair) for pair in nx.les_miserables_graph().edges], False),
        (nx.les_miserables_graph().edges, False),
        ([*nx.les_miserables_graph().edges, ("Valjean", "Napoleon")], True),
        (nx.bfs_tree(nx.balanced_tree(2, 7), 0).edges, True),
        (list_dependencies(), True),
    ],
    ids=["alphabetical", "networkx", "cycle", "tree", "dependencies"],
)
def test_one_way_lists_of_names(write_rows, pairs, expected):
    letters = str.maketrans("0123456789", "abcdefghij")
    rows = [[str(node).translate(letters) for node in pair] for pair in pairs]
    path = write_rows([("Source", "Target"), *rows])
    assert lm.read_graph(path).directed is expected
    assert lm.read_graph(path, directed=True).directed


def test_a_cell_of_two_lines_sets_no_title_apart(write_rows):
    graph = lm.read_graph(write_rows('ann,"b\no"/node,link/cy,di'), separator=",")
    assert graph.n_edges == 3


def test_lists_of_similar_items_are_a_graph_though_few_ids_are_shared(write_rows):
    rows = [
        (f"film{n}", rank, f"film{99 + n % 7 + rank}", 1 / rank)
        for n in range(101)
        for rank in (1, 2, 3)
    ]
    assert (
        lm.infer_schema(write_rows([("item", "rank", "similar", "score"), *rows])).kind == "graph"
    )


@pytest.mark.parametrize(
    ("order_ids", "item_ids"),
    [
        (range(1, 51), range(1, 16)),
        (range(1, 61), range(1, 121)),
        (range(100_003, 900_000, 16_001), range(100_019, 900_000, 15_013)),
    ],
)
def test_unnamed_pairs_of_two_sets_of_numbers_ask_for_the_kind(write_rows, order_ids, item_ids):
    rng = np.random.default_rng(0)
    rows = [(order, item) for order in order_ids for item in rng.choice(item_ids, 6, replace=False)]
    with pytest.raises(lm.AmbiguousSchemaError, match=r"--as graph.*--as baskets"):
        lm.infer_schema(write_rows(rows))


@pytest.mark.parametrize("node_count", [30, 300, 3000])
@pytest.mark.parametrize("generate", [nx.gnm_random_graph, nx.barabasi_albert_graph])
def test_unnamed_edges_do_not_ask_for_the_kind(write_rows, node_count, generate):
    size = 4 * node_count if generate is nx.gnm_random_graph else 3
    assert lm.infer_schema(write_rows(generate(node_count, size, seed=0).edges)).kind == "graph"


def test_a_few_rows_with_loops_are_not_taken_for_a_graph(write_rows):
    votes = write_rows("voter,post,direction/3,4,1/3,2,-1/1,1,1/2,4,1/2,2,-1/3,1,1")
    assert lm.infer_schema(votes).kind == "ratings"
    ratings = write_rows("1,1,4,1714018399/1,3,4,1717572641/1,4,5,1725309613/2,1,4,1720545474")
    with pytest.raises(lm.AmbiguousSchemaError, match="--as ratings"):
        lm.infer_schema(ratings)
