"""The manual's shell examples run, its links resolve, and its reference is current.

Doctest runs its Python.
"""

import re
import runpy
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
parametrize_pages = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def fetch_url(url, server):
    while server.poll() is None:
        try:
            with build_opener(ProxyHandler({})).open(url) as response:
                return response.read()
        except OSError as error:
            if not isinstance(getattr(error, "reason", None), ConnectionRefusedError):
                raise
            time.sleep(0.1)
    pytest.fail("the server exited")


@parametrize_pages
def test_commands_run(page, working_directory, linkmine, monkeypatch):
    examples = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8")))
    examples = re.sub(r"(?<=--port )8000|(?<=:)8000", find_free_port(), examples)
    command_pattern = (
        r"(?m)^(linkmine|curl|python3 run.py(?! test| lint| bench)) (.*?)( &)?(?: < (\S+).*)?$"
    )
    with ExitStack() as stack:
        server = None
        for program, arguments, in_background, stdin_path in re.findall(command_pattern, examples):
            argv = shlex.split(arguments, comments=True)
            if program == "curl":
                assert fetch_url(argv[0], server)
            elif in_background:
                command = [sys.executable, "-m", "linkmine", *argv]
                server = stack.enter_context(subprocess.Popen(command))
                stack.callback(server.terminate)
            else:
                if stdin_path:
                    monkeypatch.setattr(sys, "stdin", stack.enter_context(Path(stdin_path).open()))
                exit_code, _, stderr = linkmine(*argv)
                assert exit_code == 0, stderr


@parametrize_pages
def test_links_resolve_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target_path = page.parent / (target or page.name)
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target_path.read_text("utf-8").lower())
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            }


def test_reference_is_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs/reference/build.py"))[
        "build_pages"
    ]().items():
        assert path.read_text("utf-8") == text, "run python docs/reference/build.py"
