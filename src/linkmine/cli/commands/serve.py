"""``linkmine serve``."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import omit_none
from linkmine.cli.options.models import SavedModel, Titles, read_optional_titles


def serve(
    model: SavedModel,
    host: Annotated[
        str, Option(help="Bind address. A non-loopback one requires LINKMINE_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="TCP port; 0 selects a free one.")] = 8000,
    titles: Titles = None,
    catalogue: Annotated[
        str | None,
        Option(help="Table of item attributes and stock. Items missing from it are never listed."),
    ] = None,
    catalogue_item: Annotated[str | None, Option(help="Item column of the catalogue.")] = None,
    catalogue_query: Annotated[
        str | None, Option(help="SQL query, if the catalogue is a database.")
    ] = None,
    stock: Annotated[str | None, Option(help="Stock column of the catalogue.")] = None,
    events: Annotated[
        Path | None, Option(help="SQLite event log, created if absent. It enables POST /events.")
    ] = None,
    workers: Annotated[int, Option(min=1, help="Number of processes. Each uses one core.")] = 1,
    encoding: Annotated[
        str | None, Option(help="Encoding of --titles and --catalogue. Default: UTF-8.")
    ] = None,
) -> None:
    """Model serving over HTTP. The model and the catalogue are reloaded when they change."""
    from linkmine.serve import run

    logging.basicConfig(format="%(message)s")
    logging.getLogger("linkmine").setLevel(logging.INFO)
    sys.setswitchinterval(0.0005)  # so that a loading model releases the GIL to requests sooner
    gc.set_threshold(10_000)
    catalogue_options: Any = omit_none(
        item=catalogue_item, stock=stock, query=catalogue_query, encoding=encoding
    )
    run(
        model,
        host=host,
        port=port,
        titles=read_optional_titles(titles, encoding),
        api_key=os.environ.get("LINKMINE_API_KEY"),
        catalogue=catalogue,
        catalogue_options=catalogue_options,
        events=events,
        workers=workers,
    )
