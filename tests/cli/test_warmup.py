import sys

from linkmine.cli import warmup
from tests.helpers import run_python


def test_a_compiled_command_does_not_compile_again(tmp_path, write_file):
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "LINKMINE_PROGRESS": "1"}
    source = "import sys; sys.stderr = sys.stdout; from linkmine.cli.app import app; app({})"
    assert "Compiled" in run_python(source.format(["compile", "convert"]), **environment)
    arguments = ["convert", str(write_file("a b\nb c\n")), "-o", str(tmp_path / "graph.lmk")]
    notes = run_python(source.format(arguments), **environment)
    assert ("Wrote" in notes, "Compiling" in notes) == (True, False)


def test_every_warmup_command_runs(linkmine, monkeypatch):
    monkeypatch.setattr(sys, "stdin", sys.stdin)
    monkeypatch.setattr(warmup, "_LARGE_ROW_COUNT", 5000)
    warmup.write_input_files()
    for script in warmup.SCRIPTS.values():
        for line in script:
            exit_code, _, notes = linkmine(*line.split())
            assert exit_code == 0, (line, notes)


def test_unknown_command_is_reported(linkmine):
    exit_code, _, notes = linkmine("compile", "rnak")
    assert (exit_code, "cannot compile 'rnak'" in notes) == (2, True)
