"""``linkmine influence``."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import (
    IDS_HELP,
    Engine,
    Output,
    Seed,
    check_supported_options,
    omit_none,
)
from linkmine.cli.options.constraints import Barred, Budget, Chosen, Costs, read_constraints
from linkmine.cli.options.inputs import GraphInput, expand_option_groups
from linkmine.cli.output import check_output, write_plot, write_result
from linkmine.runtime.errors import InputError

_PROBABILITY_HELP = (
    "Edge activation probability: a number, a column name, weight, share (weight / total "
    "in-weight of the target) or degree (1 / in-degree, the default)."
)


@expand_option_groups
def influence(
    data: GraphInput,
    k: Annotated[int | None, Option("-k", help="Number of seeds. Default: 50.")] = None,
    output: Output = None,
    model: Annotated[
        str, Option(help="Diffusion model: cascade (IC) or threshold (LT).")
    ] = "cascade",
    probability: Annotated[str | None, Option(help=_PROBABILITY_HELP)] = None,
    reverse: Annotated[
        bool | None,
        Option(help="Reverse the edges, as for 'a follows b'. Default: inferred from the header."),
    ] = None,
    seeds: Annotated[
        list[str] | None,
        Option(help=f"Seed whose spread to estimate, instead of selecting. {IDS_HELP}"),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Add degree, PageRank, closeness and random baselines.")
    ] = False,
    celf: Annotated[bool, Option("--celf", help="Use CELF instead of IMM. Much slower.")] = False,
    plot: Annotated[Path | None, Option(help="Plot file: .png, .svg or .pdf.")] = None,
    targets: Annotated[
        str | None, Option(help="File of target nodes, with optional weights. Default: all nodes.")
    ] = None,
    costs: Costs = None,
    budget: Budget = None,
    barred: Barred = None,
    chosen: Chosen = None,
    runs: Annotated[
        int | None, Option(help="Monte Carlo runs. Default: 10000 with --seeds, 1000 with --celf.")
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="IMM's approximation error. Default: 0.1.")
    ] = None,
    memory: Annotated[float | None, Option(help="RR set memory limit in GB. Default: 1.")] = None,
    seed: Seed = 0,
    engine: Engine = None,
) -> None:
    """Influence maximisation: select the seeds with the largest spread, or estimate a spread."""
    import linkmine as lm
    from linkmine.io.atomic_write import FIGURE_SUFFIXES
    from linkmine.io.id_lists import expand_ids, read_values

    modes: dict[str, Any] = {
        "--seeds": seeds and lm.influence.spread,
        "--compare": compare and lm.influence.compare,
        "--celf": celf and lm.influence.celf,
    }
    selected = [pair for pair in modes.items() if pair[1]]
    (mode, function), *conflicts = selected or [("IMM", lm.influence.seeds)]
    if conflicts:
        raise InputError(f"{mode} cannot be used with {conflicts[0][0]}")
    options = omit_none(k=k, runs=runs, epsilon=epsilon, memory=memory)
    options |= omit_none(budget=budget, engine=engine)
    constraints = {"costs": costs, "barred": barred, "chosen": chosen}
    check_supported_options([*options, *filter(constraints.get, constraints)], function, mode)
    check_output(output, [data.file, costs, targets])
    check_output(plot, [data.file, costs, targets], FIGURE_SUFFIXES)

    edge_probability = _parse_probability(probability)
    if isinstance(edge_probability, str) and edge_probability not in ("degree", "weight", "share"):
        data, edge_probability = replace(data, weight=probability), "weight"
    graph = data.read()
    options |= read_constraints(graph.ids, costs, barred, chosen, data.get_side_options())
    if seeds:
        options["seeds"] = expand_ids(seeds, graph.ids, data.encoding)
    if targets:
        options["targets"] = read_values(targets, graph.ids, data.get_side_options(), alone=1.0)
    options |= {"model": model, "probability": edge_probability, "reverse": reverse}
    result = function(graph, seed=seed, threads=data.threads, **options)
    write_plot(result, plot)
    write_result(result, output, min_terminal_rows=0 if seeds else len(result))


def _parse_probability(text: str | None) -> float | str | None:
    if text is None:
        return None
    with suppress(ValueError):
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    return text.lower()
