"""``linkmine evaluate``."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import Output, Seed, check_supported_options, omit_none
from linkmine.cli.options.inputs import InteractionInput, expand_option_groups
from linkmine.cli.options.models import MODEL_NAMES_HELP, ModelOptions, add_ranking_models
from linkmine.cli.output import check_output, write_result
from linkmine.io.urls import get_display_name
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


@expand_option_groups
def evaluate(
    data: InteractionInput,
    model_options: ModelOptions,
    output: Output = None,
    model: Annotated[
        list[str] | None,
        Option(help=f"Comma-separated models: {MODEL_NAMES_HELP}. Default: a standard set."),
    ] = None,
    test: Annotated[
        str | None, Option(help="Test set file. All of FILE is then the training set.")
    ] = None,
    split: Annotated[
        str | None, Option(help="Split: time, random or last. Default: time, given timestamps.")
    ] = None,
    share: Annotated[float | None, Option(help="Test fraction, from 0 to 1. Default: 0.2.")] = None,
    at: Annotated[str | None, Option(help="Date or time at which the test set starts.")] = None,
    folds: Annotated[int | None, Option(help="Number of random cross-validation folds.")] = None,
    next_click: Annotated[
        bool, Option("--next-click", help="Evaluate next-item prediction on the latest sessions.")
    ] = False,
    replay: Annotated[
        int | None, Option(help="Number of steps of prequential (test-then-train) evaluation.")
    ] = None,
    k: Annotated[
        int | None, Option("-k", help="Top-k cutoff. Default: 10; 20 with --next-click.")
    ] = None,
    liked: Annotated[
        float | None, Option(help="Minimum relevant rating. Default: mid-scale.")
    ] = None,
    target_event: Annotated[
        list[str] | None,
        Option(
            help="Comma-separated event types that are relevant, such as purchase. Default: all."
        ),
    ] = None,
    include_seen: Annotated[
        bool | None,
        Option(
            help="Whether repeats are relevant and may be listed. Default: only with --next-click."
        ),
    ] = None,
    lists: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="Another system's top-N lists to score. Needs --test or --at. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            help="Model or --lists name that ranking gains are relative to. Default: Popularity."
        ),
    ] = None,
    by_segment: Annotated[
        bool,
        Option("--by-segment", help="Write rows for all, returning and cold-start users."),
    ] = False,
    max_users: Annotated[
        int | None, Option(help="Number of users to sample for ranking metrics.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Offline evaluation of recommenders against popularity, with confidence intervals."""
    from linkmine import recommend
    from linkmine.results.result import Result

    list_files = _parse_list_files(lists or [])
    check_output(output, [data.file, test, *list_files.values(), *model_options.list_files()])
    models = model_options.build_models(model or [], seed, data.encoding)
    options = omit_none(test=test, split=split, share=share, at=at, folds=folds, k=k)
    options |= omit_none(liked=liked, max_users=max_users, steps=replay)
    event_types = [name for names in target_event or () for name in names.split(",")]
    options |= omit_none(target_event=event_types or None, include_seen=include_seen)
    options |= omit_none(lists=list_files or None, baseline=baseline)
    run_evaluation: Any = recommend.evaluate
    if next_click and replay is not None:
        raise InputError("--next-click cannot be used with --replay")
    if by_segment and (next_click or replay is not None):
        raise InputError("--by-segment cannot be used with --next-click or --replay")
    if next_click:
        check_supported_options(options, run_evaluation := recommend.evaluate_next, "--next-click")
    elif replay is not None:
        check_supported_options(options, run_evaluation := recommend.replay, "--replay")
        if len(models) > 1:
            raise InputError("--replay takes one model")
    interactions = data.read()
    if models and not (model or next_click):
        models = add_ranking_models(models, interactions)
    candidates: Any = (models if replay is None else next(iter(models), None)) or None
    if test:
        options["test"] = replace(data, file=test, explicit=interactions.explicit).read()
    result = run_evaluation(interactions, candidates, **options, seed=seed, threads=data.threads)
    if by_segment:
        result = Result(result.by_segment(), result.info)
    write_result(result, output, min_terminal_rows=len(result) if by_segment else 0)


def _parse_list_files(arguments: list[str]) -> dict[str, str]:
    """Parse each ``[NAME=]FILE``. The default name is the file's, without its extensions."""
    files: dict[str, str] = {}
    for argument in arguments:
        # Partition directories and URLs also contain "=".
        match = re.fullmatch(r"([^=/\\:]+)=(.+)", argument)
        if match and not Path(argument).exists():
            name, file = match.groups()
        else:
            name, file = get_display_name(argument).partition(".")[0] or "lists", argument
        if name in files:
            raise InputError(f"--lists has the name {format_value(name)} twice: use NAME=FILE")
        files[name] = file
    return files
