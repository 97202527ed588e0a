"""``linkmine compile``."""

import subprocess
import sys
import tempfile
from typing import Annotated

from typer import Argument, Option

from linkmine.cli.output import print_note
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_values

_TIMEOUT_SECONDS = 3600


def compile(
    commands: Annotated[
        list[str] | None,
        Argument(metavar="[COMMAND]...", help="Commands to compile. Default: all."),
    ] = None,
    processes: Annotated[int | None, Option(help="Process count. Default: all cores.")] = None,
) -> None:
    """Ahead-of-time compilation: fill the kernel cache, as when building a container image."""
    from linkmine.cli.warmup import SCRIPTS
    from linkmine.runtime.parallel import parallel_map

    requested = {name.lower() for name in commands or ()}
    supported = {name for names in SCRIPTS for name in names.split()}
    if unknown := sorted(requested - supported):
        raise InputError(
            f"cannot compile {format_values(unknown)}: use {', '.join(sorted(supported))}"
        )

    def run_warmup(names: str) -> None:
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-m", "linkmine.cli.warmup", names]
            try:
                process = subprocess.run(
                    command,
                    cwd=directory,
                    input="",
                    capture_output=True,
                    text=True,
                    timeout=_TIMEOUT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"compiling {names} took over {_TIMEOUT_SECONDS:,} s") from None
        if process.returncode:
            raise ChildProcessError(f"compiling {names} failed: {process.stderr.strip()[-300:]}")
        print_note(f"Compiled {names.replace(' ', ', ')}.")

    script_keys = [names for names in SCRIPTS if not requested or requested & set(names.split())]
    parallel_map(run_warmup, script_keys, threads=processes)
