"""Rendering of sections as one self-contained HTML page."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePath

import jinja2
from markupsafe import Markup

from linkmine.data.baskets import Baskets
from linkmine.data.graph import Graph
from linkmine.data.interactions import Interactions
from linkmine.data.vectors import Vectors
from linkmine.io.atomic_write import check_destination, open_atomic
from linkmine.io.source import PathLike
from linkmine.report.components import CommandFormatter, Section
from linkmine.results.display import format_cell
from linkmine.results.plots import render_svg
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters

type Reportable = Graph | Baskets | Interactions | Vectors

SUFFIXES = (".html", ".htm")
_KIND_LABELS = {
    "graph": "a graph",
    "baskets": "baskets",
    "ratings": "ratings or events",
    "vectors": "vectors",
}


def render(
    data: Reportable, *, arguments: Sequence[str] = ("FILE",), threads: int | None = None
) -> str:
    """Render a report as self-contained HTML, with no network requests and no scripts.

    Parameters
    ----------
    data
        A non-empty graph, non-empty baskets, interactions (ratings or events), or vectors.
    arguments
        The path and reading options to show in the commands that reproduce each section.
    threads
        Defaults to every available core. The result does not depend on it.
    """
    kind, sections = _build_sections(data, CommandFormatter(arguments), threads)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linkmine.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": format_cell, "svg": lambda figure: Markup(render_svg(figure))}
    return environment.get_template("page.html").render(
        title=escape_control_characters(PurePath(data.info["origin"]).name),
        kind=_KIND_LABELS[kind],
        other_kinds=[other for other in _KIND_LABELS if other != kind],
        sections=sections,
        version=version("linkmine"),
    )


def write(
    data: Reportable,
    path: PathLike,
    *,
    arguments: Sequence[str] = ("FILE",),
    threads: int | None = None,
) -> None:
    """Write the output of `render` to an ``.html`` file, atomically."""
    check_destination(path, SUFFIXES)
    page = render(data, arguments=arguments, threads=threads)
    with open_atomic(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _build_sections(
    data: Reportable, cli: CommandFormatter, threads: int | None
) -> tuple[str, list[Section]]:
    # Lazy imports, so that only the kernels for this type of data are loaded.
    if isinstance(data, Baskets) and data.contents.n_entries:
        from linkmine.report import baskets

        return "baskets", baskets.build_sections(data, cli, threads)
    if isinstance(data, Interactions):
        from linkmine.report import ratings, recommenders

        descriptive = ratings.build_sections(data, cli)
        return "ratings", descriptive + recommenders.build_sections(data, cli, threads)
    if isinstance(data, Vectors):
        from linkmine.report import vectors

        return "vectors", vectors.build_sections(data, cli, threads)
    if isinstance(data, Graph) and data.n_nodes:
        from linkmine.report import graphs

        return "graph", graphs.build_sections(data, cli, threads)
    raise InputError(
        "a report needs a Graph with a node, Baskets with an item, Interactions or Vectors"
    )
