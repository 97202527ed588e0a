import io

import networkx as nx
import polars as pl
import pytest

EDGES = [("HUB", "A"), ("A", "X"), ("X", "B"), ("B", "HUB"), ("B", "A")]
WEIGHTS, UNIFORM = {"HUB": 1, "X": 1000}, {"HUB": 1, "X": 1}


@pytest.fixture
def run_rank(linkmine, write_file):
    edges = write_file("source,target\n" + "".join(f"{a},{b}\n" for a, b in EDGES), "edges.csv")
    return lambda *options: linkmine("rank", edges, *options)


def assert_personalised_pagerank(output, weights):
    expected = nx.pagerank(nx.DiGraph(EDGES), personalization=weights, tol=1e-12, max_iter=999)
    assert dict(pl.read_csv(io.StringIO(output)).rows()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "weights", "note"),
    [
        ("node,score\nHUB,1\nX,1000\n", WEIGHTS, "weighted by 'score'"),
        ("HUB\t1\nX\t1000\n", WEIGHTS, "weighted by column 2"),
        ("fold change,gene\n0.001,HUB\n1,X\n", WEIGHTS, "weighted by 'fold change'"),
        (",node,p\n0,HUB,1\n1,X,1000\n", WEIGHTS, "weighted by 'p'"),
        ("node,size,weight\nHUB,5,1\nX,5,400\nX,5,600\n", WEIGHTS, "weighted by 'weight'"),
        ("node,community\nHUB,0\nX,3\n", UNIFORM, "ignoring 'community'"),
        ("node,gain,spread\nHUB,2,2\nX,1,3\n", UNIFORM, "ignoring 'gain', 'spread'"),
        ("node\nHUB\nX\n", UNIFORM, "2 chosen nodes"),
    ],
)
def test_score_column_weights_the_personalisation_vector(run_rank, write_file, text, weights, note):
    path = write_file(text, "restart.csv")
    for options in ["--restart", f"@{path}"], ["--by", "trustrank", "--trusted", f"@{path}"]:
        _, output, stderr = run_rank(*options)
        assert note in " ".join(stderr.split())
        assert_personalised_pagerank(output, weights)


def test_other_ids_have_weight_1_and_negative_scores_are_rejected(run_rank, write_file):
    path = write_file("node,score\nX,1000\n", "restart.csv")
    assert_personalised_pagerank(run_rank("--restart", f"@{path}", "--restart", "HUB")[1], WEIGHTS)
    exit_code, _, stderr = run_rank(
        "--restart", f"@{write_file('node,score\nX,-1\n', 'restart.csv')}"
    )
    assert (exit_code, "not negative" in " ".join(stderr.split())) == (2, True)
