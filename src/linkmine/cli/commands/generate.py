"""``linkmine generate``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.common import Memory, Seed, get_signature, omit_none
from linkmine.cli.options.inputs import print_input_summary
from linkmine.cli.output import check_memory, check_output, print_note, write_graph_output
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

_USAGE_BY_MODEL = {
    "erdos-renyi": "-n with -p or -m",
    "barabasi-albert": "-n -m",
    "watts-strogatz": "-n -k -p",
    "copying": "-n -m, optionally --copy",
    "stochastic-blocks": "--blocks -p --between",
    "rmat": "--scale -m",
    "chung-lu": "--like",
    "rewire": "--like",
    "fiedler": "--like, optionally -n",
}


def generate(
    model: Annotated[
        str, Argument(help="; ".join(f"{name}: {usage}" for name, usage in _USAGE_BY_MODEL.items()))
    ],
    n: Annotated[int | None, Option("-n", help="Number of nodes.")] = None,
    m: Annotated[
        int | None, Option("-m", help="Number of edges, in total or per new node.")
    ] = None,
    k: Annotated[int | None, Option("-k", help="Number of neighbours in the ring lattice.")] = None,
    p: Annotated[float | None, Option("-p", help="Edge or rewiring probability.")] = None,
    copy: Annotated[float | None, Option(help="Edge copying probability. Default: 0.5.")] = None,
    blocks: Annotated[list[int] | None, Option(help="Nodes in a block. Repeatable.")] = None,
    between: Annotated[float | None, Option(help="Edge probability between blocks.")] = None,
    scale: Annotated[int | None, Option(help="Base-2 logarithm of the node count.")] = None,
    like: Annotated[str | None, Option(help="File of the reference graph.")] = None,
    directed: Annotated[
        bool | None,
        Option(
            "--directed/--undirected", help="Default: depends on the model.", show_default=False
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Any format of convert. Default: CSV on standard output."),
    ] = None,
    seed: Seed = 0,
    memory: Memory = None,
) -> None:
    """Random graph generation: sample from a generative model."""
    import numpy as np

    import linkmine as lm
    from linkmine.io.graphs.writer import GRAPH_DESTINATIONS

    if (name := model.lower().replace("_", "-")) not in _USAGE_BY_MODEL:
        raise InputError(f"unknown model {format_value(model)}: use {', '.join(_USAGE_BY_MODEL)}")
    check_output(output, like or "-", GRAPH_DESTINATIONS)
    options = omit_none(n=n, m=m, k=k, p=p, copy=copy, between=between, scale=scale)
    options |= omit_none(directed=directed)
    if blocks:
        options["sizes"] = blocks
        if p is not None and between is not None:
            options["chances"] = np.where(np.eye(len(blocks)), p, between)
            del options["p"], options["between"]
    if like:
        reference = print_input_summary(lm.read_graph(like, options.pop("directed", None)))
        degrees = lm.rank.degree(reference).table["score"] if name == "chung-lu" else None
        options |= {"graph": reference} if degrees is None else {"degrees": degrees}
    generate_graph = getattr(lm.generate, name.replace("-", "_"))
    try:
        get_signature(generate_graph).bind(**options)
    except TypeError:
        raise InputError(f"{name} takes {_USAGE_BY_MODEL[name]}") from None
    check_memory(memory, output)
    with lm.scale.on_disk(output and output.parent, memory):
        graph = generate_graph(**options, seed=seed)
    graph = graph.with_ids(reference.ids) if name == "chung-lu" else graph
    print_note(f"Generated {graph}.")
    write_graph_output(graph, output)
