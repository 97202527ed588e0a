"""``linkmine train``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from linkmine.cli.options.common import Engine, Seed
from linkmine.cli.options.inputs import InteractionInput, expand_option_groups
from linkmine.cli.options.models import MODEL_NAMES_HELP, ModelOptions, add_ranking_models
from linkmine.cli.output import check_output, generate_output_path, print_note
from linkmine.runtime.errors import InputError


@expand_option_groups
def train(
    data: InteractionInput,
    model_options: ModelOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .lmk file. Default: a new one named after FILE."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help=f"Model, or several to select among: {MODEL_NAMES_HELP}. Default: by validation."
        ),
    ] = None,
    objective: Annotated[
        str | None,
        Option(
            help="What to predict: next-period (default), next-item, or next-basket, which "
            "lists repeat purchases."
        ),
    ] = None,
    seconds: Annotated[
        float | None, Option(help="Selection budget, in seconds on two cores. Default: 60.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="Selection metric. Default: ndcg, and also rmse for ratings.")
    ] = None,
    seed: Seed = 0,
    engine: Engine = None,
) -> None:
    """Collaborative filtering: fit and save a recommender, by default with model selection."""
    from linkmine.recommend import auto

    output = output or generate_output_path(data.file, ".lmk")
    check_output(output, [data.file, *model_options.list_files()], [".lmk"])
    is_selection = seconds is not None or metric or (model or "").count(",")
    features, models = {}, []
    if model or engine or not model_options.has_only_features():
        models = model_options.build_models([model] if model else [], seed, data.encoding)
    else:
        features = model_options.read_side_data(data.encoding)
    if objective and models and "objective" in models[0].settings and not is_selection:
        models[0].objective = objective  # type: ignore[attr-defined]
    else:
        is_selection = is_selection or objective or not models
    if engine and is_selection:
        raise InputError("--engine needs --model als, and excludes model selection")
    with data.select_storage(engine):
        interactions = data.read()
    if is_selection:
        recommender = auto(
            interactions,
            60 if seconds is None else seconds,
            objective=objective or "next-period",
            models=models or None,
            **features,
            metric=metric,
            seed=seed,
            threads=data.threads,
        )
    else:
        models = models if model else add_ranking_models(models, interactions)
        recommender = models[0].fit(interactions, engine=engine, threads=data.threads)
        print_note(f"Fitted {recommender!r}.")
    recommender.save(output)
    print_note(*recommender.info["notes"], f"Wrote {output}.")
