import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from linkmine.cli.app import main
from linkmine.runtime.progress import PROGRESS_VARIABLE

ROOT = Path(__file__).parent

# No deadline, because a first call compiles. Files made by fixtures are rewritten by each example.
settings.register_profile(
    "linkmine",
    deadline=None,
    derandomize=True,
    max_examples=int(os.environ.get("LINKMINE_EXAMPLES", "60")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("linkmine")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public datasets, which size or licence keeps out of the repository."""
    directory = Path(os.environ.get("LINKMINE_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no directory of real data: set LINKMINE_DATA")
    return directory


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes, exactly as given, and return the path."""

    def write_content(content, name="edges.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture(autouse=True)
def _run_manual_in_scratch_directory(request):
    if request.node.path.suffix == ".md":
        directory = request.getfixturevalue("working_directory")
        request.getfixturevalue("monkeypatch").chdir(directory)


@pytest.fixture
def working_directory(tmp_path):
    """A scratch directory that holds the examples, as a checkout does."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


@pytest.fixture
def linkmine(monkeypatch, capsys, tmp_path):
    """Run the CLI in this process, and return its exit code, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(PROGRESS_VARIABLE, "0")

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["linkmine", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        gc.unfreeze()  # a command freezes the collector as it ends, which misleads Hypothesis
        return exit_info.value.code, *capsys.readouterr()

    return run_command
