import io
import signal
import subprocess
import sys

import polars as pl
import pytest

import linkmine as lm
from linkmine.rank.registry import MEASURES
from tests.helpers import list_edges

EDGES = "from,to\na,b\nb,c\nc,b\n@d,b\n"
COMMAND = [sys.executable, "-m", "linkmine"]


def parse_csv(text):
    return pl.read_csv(io.StringIO(text))


def test_pipe_gets_all_rows_sorted_and_notes_go_to_stderr(linkmine, write_file):
    exit_code, stdout, stderr = linkmine("rank", path := write_file(EDGES))
    assert exit_code == 0
    assert parse_csv(stdout).equals(lm.rank.pagerank(lm.read_graph(path)).top(None))
    assert "4 nodes, 4 edges, directed" in stderr
    assert "errors add up to at most" in stderr


def test_tty_gets_a_truncated_table(linkmine, write_file, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = linkmine(
        "rank", write_file("".join(f"{n},0\n" for n in range(50))), "--by", "in-degree"
    )[1].splitlines()
    assert (lines[:2], lines[-1]) == (["node  score", "   0     50"], "and 30 more rows")


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_runs_and_is_in_the_help(linkmine, write_file, name):
    trusted = ["--trusted", "a"] if "trusted" in MEASURES[name].parameters else []
    exit_code, stdout, _ = linkmine("rank", write_file(EDGES), "--by", name, *trusted)
    assert (exit_code, sorted(parse_csv(stdout)["node"])) == (0, ["@d", "a", "b", "c"])
    assert name in linkmine("rank", "--help")[1]


def test_multiple_measures_get_a_column_each(linkmine, write_file):
    _, stdout, stderr = linkmine(
        "rank", write_file(EDGES), "--by", "in-degree, PageRank", "-n", "1"
    )
    assert parse_csv(stdout).columns == ["node", "in-degree", "pagerank"]
    assert parse_csv(stdout).row(0)[:2] == ("b", 3)
    assert "Kendall's tau between in-degree and pagerank" in stderr


def test_ids_accept_repeated_options_commas_and_files(linkmine, write_file):
    path, ids = write_file(EDGES), write_file("a\r\n\r\n@d\r\n", "ids.txt")
    expected = lm.rank.pagerank(lm.read_graph(path), restart=["a", "@d"]).top()
    for options in (
        ["--restart", "a", "--restart", "@d"],
        ["--restart", "a,@d"],
        ["--restart", f"@{ids}"],
    ):
        assert parse_csv(linkmine("rank", path, *options)[1]).equals(expected)


def test_convert_then_rank_the_saved_file(linkmine, write_file, tmp_path):
    path = write_file("*Vertices 2\n*Arcs\n1 2 3\n2 1 4\n", "g.net")
    assert linkmine("convert", path, "--undirected")[0] == 0
    assert list_edges(lm.load("g.lmk")) == [(1, 2, 7.0)]
    assert linkmine("rank", "g.lmk", "-o", "out.parquet")[:2] == (0, "")
    assert pl.read_parquet(tmp_path / "out.parquet")["score"].to_list() == pytest.approx([0.5, 0.5])


def test_default_output_path_never_overwrites(linkmine, write_file, tmp_path):
    existing = write_file("mine", "edges.html")
    assert linkmine("report", write_file("x;y\n" + "a;b\n"), "--header", "--undirected")[0] == 0
    assert existing.read_text() == "mine"
    assert "rank edges.txt --header --undirected --by katz" in (
        tmp_path / "edges-2.html"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("content", "arguments", "exit_code", "message"),
    [
        ("", [], 2, "is empty"),
        (b"\xff\x00\xfe", [], 2, "not UTF-8"),
        ("a,b,-1\n", [], 2, "negative"),
        (EDGES, ["--restart", "zed"], 2, "unknown restart id: 'zed'"),
        (EDGES, ["--by", "fame"], 2, "cannot rank by 'fame'"),
        (EDGES, ["--by", "trustrank"], 2, "--trusted"),
        (EDGES, ["--by", "hits", "--damping", "0.5"], 2, "has no effect on hits"),
        (EDGES, ["--by", "katz", "--alpha", "2"], 2, "alpha must be below 1"),
        (EDGES, ["--format", "saved"], 2, "not a valid linkmine file"),
        (EDGES, ["--max-iterations", "1"], 1, "short of tol"),
    ],
)
def test_failure_prints_one_error_and_preserves_the_output(
    linkmine, write_file, content, arguments, exit_code, message
):
    output = write_file("original", "out.csv")
    result = linkmine("rank", write_file(content), "-o", output, *arguments)
    assert result[:2] == (exit_code, "")
    assert result[2].count("error:") == 1
    assert message in result[2].splitlines()[-1]
    assert output.read_text() == "original"


def test_output_cannot_overwrite_the_input(linkmine, write_file):
    path = write_file(EDGES, "edges.csv")
    assert linkmine("rank", path, "-o", "edges.csv")[0] == 2
    assert path.read_text() == EDGES


def test_stdin_input_and_broken_stdout_pipe():
    edges = "".join(f"{n} {n + 1}\n" for n in range(50_000)).encode()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "rank", "-"], **pipes) as process:
        process.stdin.write(edges)
        process.stdin.close()
        assert process.stdout.readline() == b"node,score\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_long_command_shows_progress_and_exits_on_sigint(write_file):
    output = write_file("original", "out.csv")
    command = [*COMMAND, "rank", write_file(EDGES), "--iterations", str(10**12), "-o", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("PageRank: ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, output.read_text()) == (130, "original")


def test_rank_and_report_on_real_data(linkmine, real_data, tmp_path):
    _, stdout, _ = linkmine("rank", real_data / "graphs/NDwww.net.gz", "-n", "1")
    assert parse_csv(stdout).row(0) == (1963, pytest.approx(0.0054738, abs=1e-6))
    assert linkmine("report", real_data / "graphs/wiki-Vote.txt.gz")[0] == 0
    assert "has 1,300 nodes" in (tmp_path / "wiki-Vote.html").read_text("utf-8")
