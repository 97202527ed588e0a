"""``linkmine describe``."""

from importlib import import_module
from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Output, Seed, Top, check_supported_options, get_signature
from linkmine.cli.options.dataset_kinds import Kind, StatisticsInput, get_dataset_kind, read_dataset
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.output import check_output, write_result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_STATISTICS_BY_KIND = {
    "graph": (
        "summary clustering components strong-components cores distances power-law odd-nodes "
        "verdict"
    ),
    "ratings": "items users periods item-map",
    "baskets": "sizes",
}
_PACKAGE_BY_KIND = {"graph": "network", "ratings": "recommend.overview", "baskets": "rules"}
_CHOICES = "; ".join(
    f"of {kind}: {names.replace(' ', ', ')}" for kind, names in _STATISTICS_BY_KIND.items()
)


@expand_option_groups
def describe(
    data: StatisticsInput,
    show: Annotated[
        str | None, Option(help=f"Statistic, {_CHOICES}. Default: the first for FILE's kind.")
    ] = None,
    output: Output = None,
    top: Top = None,
    samples: Annotated[
        int | None, Option(help="Number of BFS sources for distances. Default: all, if fast.")
    ] = None,
    seed: Seed = 0,
    kind: Kind = None,
) -> None:
    """Descriptive statistics of a network, of users and items, or of basket sizes."""
    check_output(output, data.file)
    kind = kind and kind.lower()
    dataset = read_dataset(data, kind) if show is None else None
    statistic = (
        _STATISTICS_BY_KIND[get_dataset_kind(dataset)].split()[0]
        if show is None
        else show.lower().replace("_", "-")
    )
    kinds = (
        name
        for name, names in _STATISTICS_BY_KIND.items()
        if statistic in names.split() and kind in (None, name)
    )
    if not (kind := next(kinds, None)):
        raise InputError(f"cannot show {format_value(show)}. The choices are, {_CHOICES}")
    package = import_module(f"linkmine.{_PACKAGE_BY_KIND[kind]}")
    compute = getattr(package, statistic.removeprefix("strong-").replace("-", "_"))
    arguments = {"samples": samples, "seed": seed, "strong": statistic.startswith("strong")}
    options: dict[str, object] = {name: value for name, value in arguments.items() if value}
    check_supported_options(options, compute, statistic)
    if "threads" in get_signature(compute).parameters:
        options["threads"] = data.threads
    write_result(compute(dataset or read_dataset(data, kind), **options), output, top)
