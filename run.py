"""Run linkmine or its checks from a checkout, first installing what they need into ``.venv``.

python3 run.py report examples/les-miserables.csv -o report.html    any linkmine command
python3 run.py test [PYTEST ARGUMENTS]
python3 run.py lint
python3 run.py bench [ARGUMENTS]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")

# Each task's extra and commands. Command-line arguments are appended to the last command.
TASKS = {
    "test": (
        "test",
        [["pytest", "--numprocesses=logical", "--maxprocesses=4", "--dist=loadgroup"]],
    ),
    "lint": (
        "lint",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
    "bench": ("bench", [["python", "-m", "benchmarks"]]),
}


def install_project(extra: str | None) -> None:
    """Install the checkout, unless that was done already for this ``pyproject.toml``."""
    expected_digest = hashlib.sha256(
        (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    ).hexdigest()
    stamp_file = VENV_DIRECTORY / f"installed-{extra or 'linkmine'}"
    if stamp_file.exists() and stamp_file.read_text() == expected_digest:
        return
    print(f"Installing into {VENV_DIRECTORY}. Later runs skip this step.", file=sys.stderr)
    if not VENV_DIRECTORY.exists():
        venv.create(VENV_DIRECTORY, with_pip=True)
    requirement = f".[{extra}]" if extra else "."
    pip = [BIN_DIRECTORY / "python", "-m", "pip", "install", "--quiet", "--editable", requirement]
    subprocess.run(pip, cwd=ROOT, stdout=sys.stderr, check=True)
    stamp_file.write_text(expected_digest)


def main(arguments: list[str]) -> None:
    """Run a task, or else pass the arguments to ``linkmine``."""
    if arguments and arguments[0] in TASKS:
        extra, commands = TASKS[arguments[0]]
        commands, working_directory = [*commands[:-1], commands[-1] + arguments[1:]], ROOT
    else:
        extra, commands, working_directory = None, [["linkmine", *arguments]], None
    install_project(extra)
    for program, *options in commands:
        subprocess.run([BIN_DIRECTORY / program, *options], cwd=working_directory, check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("linkmine needs Python 3.14 or later.")
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
