"""Concurrent runs, signals and overwritten files lose nothing."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.io import atomic_write
from linkmine.io.writers import write_table
from tests.recommend import planted

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")
LABELLED = "x,y,label\n0,0,low\n0.5,0,low\n5,5,high\n5.5,5,high\n"


@contextmanager
def start_command(directory, *arguments, **options):
    command = [sys.executable, "-m", "linkmine", *map(str, arguments)]
    options = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE) | options
    # A shell's background jobs inherit an ignored SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=directory, text=True, **options) as process:
        signal.signal(signal.SIGINT, previous_handler)
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def model_path(tmp_path):
    rc.Popularity().fit(lm.read_interactions([("ann", "a"), ("bo", "b")])).save(tmp_path / "m.lmk")
    return tmp_path / "m.lmk"


def test_concurrent_updates_are_both_applied(tmp_path, model_path):
    os.mkfifo(tmp_path / "slow.csv")
    (tmp_path / "quick.csv").write_text("user,item\ndi,a\n")
    with start_command(tmp_path, "update", "m.lmk", "slow.csv", "-o", "m.lmk") as first:
        pipe = (tmp_path / "slow.csv").open("w")  # which returns once the model has been loaded
        arguments = "update", "m.lmk", "quick.csv", "-o", "m.lmk"
        environment = os.environ | {"LINKMINE_PROGRESS": "1"}
        with start_command(tmp_path, *arguments, stderr=subprocess.PIPE, env=environment) as second:
            assert second.stderr.readline().startswith("Waiting for another process")
            with pipe:
                pipe.write("user,item\ncy,a\n")
            assert (first.wait(300), second.wait(300)) == (0, 0)
    assert lm.load(model_path).users.to_list() == ["ann", "bo", "cy", "di"]
    assert {path.name for path in tmp_path.iterdir()} == {"m.lmk", "slow.csv", "quick.csv"}


def test_saving_over_another_update_raises(model_path):
    first, second = lm.load(model_path), lm.load(model_path)
    first.update([("cy", "a")]).save(model_path)
    first.update([("di", "a")]).save(model_path)
    with pytest.raises(lm.InputError, match="has changed since"):
        second.update([("ed", "a")]).save(model_path)
    assert len(lm.load(model_path).users) == 4


@pytest.mark.parametrize("output", [[], ["-o", "m.lmk"], ["-o", "copy.lmk"]])
def test_updated_model_inherits_file_mode(linkmine, write_file, model_path, output):
    model_path.chmod(0o600)
    assert linkmine("update", "m.lmk", write_file("user,item\ncy,a\n", "new.csv"), *output)[0] == 0
    assert model_path.with_name(output[1] if output else "m-2.lmk").stat().st_mode & 0o777 == 0o600


def test_loaded_objects_do_not_depend_on_their_file(tmp_path):
    data, path = planted.build_interactions(False), tmp_path / "saved.lmk"
    graph = lm.generate.copying(3000, 3)
    for saved, query in (
        (rc.ALS(factors=4).fit(data), lambda model: model.recommend().table),
        (data, lambda interactions: interactions.to_polars()),
        (graph, lambda graph: graph.to_polars()),
    ):
        lm.save(saved, path)
        loaded = lm.load(path)
        path.write_bytes(bytes(path.stat().st_size))  # in place, as cp does
        assert query(loaded).equals(query(saved))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_idle_stream_saves_on_a_signal_and_resumes(tmp_path, write_file, name):
    write_file(LABELLED, "start.csv")
    for expected_point_count in 5, 6:
        with start_command(tmp_path, "stream", "start.csv", "--state", "s.lmk") as process:
            print("0.1,0.1", file=process.stdin, flush=True)
            assert [process.stdout.readline()[:5] for _ in range(2)] == ["node,", "0,low"]
            time.sleep(0.1)
            process.send_signal(getattr(signal, name))
            assert process.wait(60) == 128 + getattr(signal, name)
        assert lm.load(tmp_path / "s.lmk").info["points"] == expected_point_count


def test_stream_does_not_overwrite_unrelated_state(linkmine, write_file, model_path):
    lm.learn.OnlineHarmonic().fit([[0, 0], [1, 1]], ["a", "b"]).save("other.lmk")
    for path, message in (model_path, "no online learner"), ("other.lmk", "from other vectors"):
        original_bytes = (model_path.parent / path).read_bytes()
        exit_code, _, error = linkmine("stream", write_file(LABELLED, "start.csv"), "--state", path)
        assert (exit_code, message in error) == (2, True)
        assert (model_path.parent / path).read_bytes() == original_bytes


def test_sigterm_leaves_no_partial_file(tmp_path):
    script = """
import os, signal, sys, time
from linkmine.cli.app import main
os.fsync = lambda _: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(60))
sys.argv = ["linkmine", "demo", "follows", "-o", "out.csv"]
main()
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=300).returncode == 143
    )
    assert list(tmp_path.iterdir()) == []


def test_unwritable_output_fails_before_reading(linkmine, monkeypatch):
    assert "name too long" in linkmine("rank", "missing.csv", "-o", "x" * 300 + ".csv")[2]

    def raise_permission_error(**_):  # root may write anywhere
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(atomic_write.tempfile, "TemporaryFile", raise_permission_error)
    assert (
        "cannot write out.csv: Permission denied" in linkmine("rank", "no.csv", "-o", "out.csv")[2]
    )


def test_xlsx_cell_limit_counts_utf16_code_units(tmp_path):
    write_table(pl.DataFrame({"text": ["😀" * 16_383]}), tmp_path / "a.xlsx")
    assert pl.read_excel(tmp_path / "a.xlsx").item() == "😀" * 16_383
    with pytest.raises(lm.InputError, match="at most 32,767"):
        write_table(pl.DataFrame({"text": ["😀" * 20_000]}), tmp_path / "a.xlsx")


@pytest.mark.parametrize("command", ["generate rewire --like edges.csv", "stream start.csv"])
def test_a_terminal_gets_no_escape_codes_from_ids(tmp_path, write_file, command):
    write_file("source,target\na\x1b[2J,b\nc,d\n", "edges.csv")
    write_file(LABELLED.replace("low", "a\x1b[2J"), "start.csv")
    reader, writer = os.openpty()
    with start_command(tmp_path, *command.split(), stdout=writer) as process:
        process.communicate("0,0\n", timeout=300)
    output = os.read(reader, 1 << 16)
    os.close(reader), os.close(writer)
    assert (rb"a\x1b[2J" in output, b"\x1b" in output) == (True, False)


def test_generated_table_round_trips(linkmine):
    assert linkmine("generate", "erdos-renyi", "-n", 50, "-m", 20, "-o", "g.csv")[0] == 0
    graph = lm.read_graph("g.csv")
    assert (graph.n_nodes, graph.n_edges, graph.directed) == (50, 20, False)
