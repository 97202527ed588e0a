"""The ``linkmine`` entry point: command registration, error reporting and exit codes."""

import atexit
import gc
import os
import shlex
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import linkmine
from linkmine.cli.output import print_note, protect_id_files
from linkmine.io.urls import redact_message
from linkmine.runtime import progress
from linkmine.runtime.errors import ConvergenceError, InputError, LinkmineError
from linkmine.runtime.signals import termination_handler

# In the order of --help. Each is a function in the module of the same name.
_COMMAND_NAMES = (
    "report inspect rank search describe communities links path generate rules itemsets suggest "
    "train update evaluate recommend predict similar serve "
    "influence sensors label stream cluster embed sparsify convert demo compile"
)


class _RedactingGroup(TyperGroup):
    """Redacts usage errors, which quote arguments and which Typer prints without `print_note`."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = redact_message(error.message)
            raise


app = typer.Typer(
    cls=_RedactingGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for name in _COMMAND_NAMES.split():
    command = getattr(import_module(f"linkmine.cli.commands.{name}"), name)
    app.command()(protect_id_files(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"linkmine {linkmine.__version__}")
        raise typer.Exit


_VERSION_OPTION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version."
)


@app.callback()
def _parse_global_options(version: Annotated[bool, _VERSION_OPTION] = False) -> None:
    """Graph mining, association rules and recommenders. Columns and defaults are inferred."""


def _run_with_schema_prompt(arguments: list[str]) -> None:
    """Run a command. On a TTY, prompt for the schema of an ambiguous file and retry."""
    while True:
        try:
            app(arguments, prog_name="linkmine")
        except InputError as error:
            candidates = getattr(error, "readings", [])
            if not (candidates and sys.stdin.isatty() and sys.stderr.isatty()) or "-" in arguments:
                raise
            print_note(*str(error).split("\n"))
            prompt = f"Reading (1 to {len(candidates)}, or Enter to stop): "
            print(prompt, end="", file=sys.stderr, flush=True)
            choices = {str(number): candidate for number, candidate in enumerate(candidates, 1)}
            if (selected := choices.get(sys.stdin.readline().strip())) is None:
                sys.exit(2)
            arguments = [arguments[0], *shlex.split(selected.format_flags()), *arguments[1:]]


def main() -> None:
    """Run a command. Exit with 2 for invalid input, 1 for a failure, and 128 + n for signal n."""
    os.environ.setdefault(progress.PROGRESS_VARIABLE, "1")
    # Importing Numba makes millions of long-lived objects, which the collector need not scan.
    gc.set_threshold(500_000)
    try:
        with termination_handler.install():
            _run_with_schema_prompt(sys.argv[1:])
    except KeyboardInterrupt:  # at the prompt; Typer handles it inside a command
        sys.exit(128 + termination_handler.signal_number)
    except (LinkmineError, MemoryError, OSError) as error:
        message = f"error: {'out of memory' if isinstance(error, MemoryError) else error}"
        print_note(*message.split("\n") if hasattr(error, "readings") else [message])
        sys.exit(1 if isinstance(error, ConvergenceError | MemoryError | OSError) else 2)
    except SystemExit as exit_request:
        if exit_request.code == 130:  # without waiting for a long kernel on another thread
            atexit._run_exitfuncs()  # delete temporary files and stop local workers
            os._exit(128 + termination_handler.signal_number)
        raise
    finally:
        gc.freeze()
