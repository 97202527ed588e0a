"""``linkmine recommend``."""

from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import (
    IDS_HELP,
    Engine,
    Output,
    Threads,
    check_supported_options,
    omit_none,
)
from linkmine.cli.options.models import (
    Encoding,
    ListLength,
    SavedModel,
    Titles,
    read_optional_titles,
)
from linkmine.cli.output import check_output, print_note, write_result
from linkmine.runtime.errors import InputError


def recommend(
    model: SavedModel,
    user: Annotated[list[str] | None, Option(help=f"User id. {IDS_HELP} Default: all.")] = None,
    history: Annotated[
        list[str] | None,
        Option(help=f"Item that a new user liked or clicked, oldest first. {IDS_HELP}"),
    ] = None,
    item: Annotated[
        list[str] | None, Option(help=f"Item to list users for instead. {IDS_HELP}")
    ] = None,
    group: Annotated[list[str] | None, Option(help=f"Member of a group. {IDS_HELP}")] = None,
    strategy: Annotated[
        str | None,
        Option(help="Group aggregation: average (default), least-misery or most-pleasure."),
    ] = None,
    attribute: Annotated[
        list[str] | None, Option(help="New user's feature for hybrid, such as age=30. Repeatable.")
    ] = None,
    allow: Annotated[list[str] | None, Option(help=f"Allow-list item. {IDS_HELP}")] = None,
    block: Annotated[list[str] | None, Option(help=f"Block-list item. {IDS_HELP}")] = None,
    reasons: Annotated[int, Option(min=0, help="Number of history items to explain by.")] = 0,
    titles: Titles = None,
    top: ListLength = 10,
    include_seen: Annotated[
        bool | None,
        Option(
            "--include-seen/--exclude-seen",
            help="List items from the user's history. Default: only for a next-basket model.",
        ),
    ] = None,
    output: Output = None,
    encoding: Encoding = None,
    engine: Engine = None,
    threads: Threads = None,
) -> None:
    """Top-N recommendation: list the best items per user with a trained model."""
    from linkmine.io.id_lists import expand_ids, expand_weighted_ids
    from linkmine.recommend.serialization import load_model

    if sum(map(bool, (user or history or attribute, item, group))) > 1:
        raise InputError("--group and --item exclude each other, --user and --history")
    check_output(output, [model, titles])
    recommender = load_model(model)
    item_arguments = {"history": history, "allow": allow, "block": block, "items": item}
    options: dict[str, Any] = {
        name: expand_ids(arguments, recommender.items, encoding)
        for name, arguments in item_arguments.items()
        if arguments
    }
    if history and recommender.learned_from_ratings:
        options["history"], notes = expand_weighted_ids(history, recommender.items, encoding)
        print_note(*notes)
    if users := user or group:
        options["users"] = expand_ids(users, recommender.users, encoding)
    options |= omit_none(strategy=strategy, reasons=reasons or None, engine=engine, threads=threads)
    options |= omit_none(titles=read_optional_titles(titles, encoding))
    if attribute:
        options["attributes"] = dict(pair.partition("=")[::2] for pair in attribute)
    query: Any = (
        recommender.audience
        if item
        else recommender.recommend_group
        if group
        else recommender.recommend
    )
    check_supported_options(
        options, query, "--item" if item else "--group" if group else "--user or --history"
    )
    options |= omit_none(include_seen=include_seen)
    write_result(query(n=top, **options), output, min_terminal_rows=top)
