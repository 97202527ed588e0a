import itertools

import pytest

from linkmine.runtime import progress


def run_long_task(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)
    with progress.Progress("Counting [red]") as task:
        for step in range(10):
            task.update(step / 10)


@pytest.mark.parametrize(("setting", "is_logged"), [("1", True), ("0", False), (None, False)])
def test_a_log_gets_lines_only_on_request(monkeypatch, capsys, setting, is_logged):
    monkeypatch.delenv(progress.PROGRESS_VARIABLE, raising=False)
    if setting:
        monkeypatch.setenv(progress.PROGRESS_VARIABLE, setting)
    run_long_task(monkeypatch)
    assert ("Counting [red]: 0%" in capsys.readouterr().err) == is_logged


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.delenv(progress.PROGRESS_VARIABLE, raising=False)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_is_terminal", lambda: True)
    run_long_task(monkeypatch)
    output = capsys.readouterr().err
    assert "Counting [red]" in output
    assert "90%" in output


def test_a_short_task_prints_nothing(monkeypatch, capsys):
    monkeypatch.setenv(progress.PROGRESS_VARIABLE, "1")
    monkeypatch.setattr(progress, "monotonic", lambda: 0.0)
    with progress.Progress("Counting") as task:
        task.update(0.5)
    assert capsys.readouterr().err == ""
