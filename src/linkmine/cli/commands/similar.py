"""``linkmine similar``."""

from typing import Annotated

from typer import Argument

from linkmine.cli.options.common import Output, Threads
from linkmine.cli.options.models import (
    Encoding,
    ListLength,
    SavedModel,
    Titles,
    read_optional_titles,
)
from linkmine.cli.output import check_output, write_result


def similar(
    model: SavedModel,
    items: Annotated[
        list[str] | None,
        Argument(metavar="[ITEM]...", help="Item ids, or @FILE with one per line. Default: all."),
    ] = None,
    top: ListLength = 10,
    titles: Titles = None,
    output: Output = None,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Item-to-item recommendation: list the most similar items with a trained model."""
    from linkmine.io.id_lists import expand_ids
    from linkmine.recommend.serialization import load_model

    check_output(output, [model, titles])
    recommender = load_model(model)
    item_ids = expand_ids(items, recommender.items, encoding) if items else None
    result = recommender.similar(
        item_ids, top, titles=read_optional_titles(titles, encoding), threads=threads
    )
    write_result(result, output, min_terminal_rows=top)
