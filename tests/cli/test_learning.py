import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

IRIS = "examples/iris.csv"
SPECIES = np.repeat(load_iris().target_names, 50)

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda text: monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()))
    )


def test_label_uses_inline_labels_and_suggests_queries(linkmine):
    exit_code, output, stderr = linkmine("label", IRIS)
    assert (exit_code, "Label these next: 'f" in stderr) == (0, True)
    assert np.mean(pl.read_csv(output.encode())["label"].to_numpy() == SPECIES) > 0.88
    assert linkmine("label", IRIS, "--suggest", 3)[1].count("\n") == 4
    assert "cross-validation accuracy" in linkmine("label", IRIS, "--check")[2]


def test_label_takes_a_graph_and_a_file_of_labels(linkmine, write_file):
    graph, labels = write_file("a b\nb c\nc d\nx y\n"), write_file("a,red\nd,blue\n", "labels.csv")
    rows = pl.read_csv(linkmine("label", graph, labels, "--gamma", 1)[1].encode()).rows()
    assert (rows[1], rows[4]) == (("b", "red", pytest.approx(3 / 8)), ("x", None, None))
    assert "has no labels" in linkmine("label", graph)[2]
    assert (
        "--mutual is for vectors"
        in linkmine("label", graph, labels, "--as", "graph", "--mutual")[2]
    )
    assert (
        "the weight -1 is negative" in linkmine("label", write_file("a b -1\nb c 2\n"), labels)[2]
    )


def test_cluster_embed_and_sparsify(linkmine, tmp_path):
    sizes = pl.read_csv(linkmine("cluster", IRIS, "-k", 2)[1].encode())["size"]
    assert set(sizes) == {50, 100}
    exit_code, output, _ = linkmine("embed", IRIS, "--radius", 2, "--plot", "map.png")
    assert (exit_code, output.partition("\n")[0]) == (0, "node,x1,x2,label")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert linkmine("sparsify", IRIS, "--edges", 148)[1].count("\n") == 149
    assert "cannot be used with --radius" in linkmine("cluster", IRIS, "--radius", 1, "--mutual")[2]


def test_report_detects_vectors(linkmine, tmp_path):
    assert "Detected vectors" in linkmine("report", IRIS)[2]
    page = (tmp_path / "iris.html").read_text()
    assert all(
        phrase in page for phrase in ("label next", "linkmine cluster iris.csv", "Spread 12 labels")
    )


@pytest.mark.parametrize(
    "text",
    [
        "5 3.3 1.5 0.3\n\n20 20 20 20\n20 20 20 20 =new\n20 20 20 20.1\n",
        "\ufeffPetal_Width;sepal_length;sepal_width;petal_length;Label\r\n0,3;5;3,3;1,5;\r\n"
        "20;20;20;20;\r\n20;20;20;20;=new\r\n20,1;20;20;20;NA\r\n",
        '[5,3.3,1.5,0.3]\n{"v":[20,20,20,20]}\n{"v":[20,20,20,20],"label":"=new"}\n[20,20,20,20.1]',
    ],
)
def test_stream(linkmine, set_stdin, text):
    set_stdin(text)
    table = pl.read_csv(linkmine("stream", IRIS)[1].encode())
    assert table["label"].to_list() == ["setosa", None, "'=new", "'=new"]
    assert table["unknown"].to_list() == [False, True, False, False]


def test_invalid_line_stops_the_stream_and_saves_state(linkmine, set_stdin):
    set_stdin("20,20,20,20,giant\n1,2,3\n")
    exit_code, _, stderr = linkmine("stream", IRIS, "--state", "state.lmk")
    assert (exit_code, "line 2: it has 3 numbers, and vectors have 4" in stderr) == (2, True)
    set_stdin("20,20,20,20.1\n")
    assert ",giant," in linkmine("stream", "state.lmk")[1]


def test_stream_flushes_each_prediction(working_directory):
    command, pipe = [sys.executable, "-m", "linkmine", "stream", IRIS], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=working_directory, stdin=pipe, stdout=pipe, text=True
    ) as process:
        assert process.stdout.readline() == "node,label,confidence,unknown\n"
        print("5,3.3,1.5,0.3", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("0,setosa,")
