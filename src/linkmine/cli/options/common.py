"""Options that most commands share, and forwarding of options to library functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option

from linkmine.runtime.errors import InputError

Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        help="A .csv, .tsv, .parquet, .json, .jsonl or .xlsx file. Default: standard output.",
    ),
]
Top = Annotated[
    int | None, Option("--top", "-n", min=0, help="Number of rows. Default: 20 on a TTY, else all.")
]
Seed = Annotated[int, Option(min=0, help="Random seed. It determines the result.")]
Engine = Annotated[
    str | None,
    Option(
        help="Execution engine: memory, disk, gpu, dask, or a Dask scheduler's address. "
        "Default: the local CPU."
    ),
]
Memory = Annotated[
    float | None,
    Option(help="Memory limit in GB. Spills to the output directory. Default: half of RAM."),
]
Threads = Annotated[
    int | None, Option(help="Thread count; does not affect results. Default: all cores.")
]
IDS_HELP = "Repeatable; @FILE reads one id per line, or a result."


def get_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature of ``function``, tolerating ``TYPE_CHECKING``-only annotations."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def omit_none(**options: Any) -> dict[str, Any]:
    """Return the options that are set, so that the callee's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def check_supported_options(
    names: Iterable[str], function: Callable[..., object], mode: str
) -> None:
    """Raise unless ``function``, which implements ``mode``, accepts all of ``names``."""
    parameters = get_signature(function).parameters
    accepted = set(parameters)
    for parameter in parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:  # **options: Unpack[SomeTypedDict]
            accepted |= set(get_args(parameter.annotation)[0].__annotations__)
    for name in names:
        if name not in accepted:
            raise InputError(f"--{name.replace('_', '-')} cannot be used with {mode}")
