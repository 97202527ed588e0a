"""The sections that fit recommenders: an item map, and an offline evaluation."""

from linkmine.data.interactions import Interactions
from linkmine.recommend import ALS, EASE, SGD, BayesianMF, ItemKNN, evaluate, overview
from linkmine.recommend.evaluation.holdout import list_default_models
from linkmine.report.components import CommandFormatter, Section, Table, compute_sections
from linkmine.results.display import format_cell
from linkmine.results.plots import plot_labelled_points

_MIN_PAIRS = 50
_MAX_MAPPED_ITEMS = 400
_MAX_TEST_USERS = 2000
_SECONDS_PER_MODEL = 5


def build_sections(data: Interactions, cli: CommandFormatter, threads: int | None) -> list[Section]:
    """Map the items and compare models, unless there is too little data."""
    if data.n_pairs < _MIN_PAIRS or min(data.n_users, data.n_items) < 4:
        return [Section("Recommending", paragraphs=["The data is too small to compare models."])]
    return [
        *compute_sections("A map of the items", _build_map_section, data, cli, threads),
        *compute_sections("Recommending", _build_evaluation_section, data, cli, threads),
    ]


def _build_map_section(data: Interactions, cli: CommandFormatter, threads: int | None) -> Section:
    result = overview.item_map(data, threads=threads)
    popular = result.top(_MAX_MAPPED_ITEMS)
    names = [format_cell(name) for name in popular["item"]]
    caption = f"The {len(popular):,} most popular items, by their leading latent factors."
    return Section(
        "A map of the items",
        paragraphs=[" ".join([caption, *result.info["notes"]])],
        figure=plot_labelled_points(popular[:, 2:].to_numpy(), names, "factor 2", "factor 3"),
        command=cli.format("describe", "--show", "item-map"),
    )


def _build_evaluation_section(
    data: Interactions, cli: CommandFormatter, threads: int | None
) -> Section:
    # Reversed, so that of two ItemKNN models with one name, the ranking one is kept.
    models = {
        model.name: model
        for model in reversed(list_default_models(data, _SECONDS_PER_MODEL, _MAX_TEST_USERS))
        if isinstance(model, ALS | EASE | ItemKNN | SGD | BayesianMF)
    }
    result = evaluate(data, models, max_users=_MAX_TEST_USERS, threads=threads)
    summary = result.preview()[0]  # by segment, if the test has both
    conclusions = [text for text in result.info["verdicts"] if "cold-start" not in text]
    metrics = [
        name for name in ("ndcg", "precision", "recall", "coverage", "rmse") if name in summary
    ]
    labels = [name for name in ("segment", "model") if name in summary]
    groups = summary.partition_by("segment") if "segment" in summary else [summary]
    rows = [
        [
            *row[: len(labels)],
            *("" if value is None else f"{value:.4f}" for value in row[len(labels) :]),
        ]
        for group in groups
        for row in group.sort(metrics[0], descending=True).select(*labels, *metrics).rows()
    ]
    options = ["--max-users", str(_MAX_TEST_USERS), "--model", ",".join(models) or "Popularity"]
    if any(model.settings.get("implicit") for model in models.values()):
        options += ["--set", "implicit=true"]
    protocol = " ".join(note for note in result.info["notes"] if note not in conclusions)
    return Section(
        "Recommending",
        [f"On held-out data, {conclusion}" for conclusion in conclusions],
        paragraphs=[f"{protocol} Each list holds 10 items, and the lines are 95% intervals."],
        figure=result.plot(segment="returning" if "segment" in summary else "all"),
        table=Table([*labels, *metrics], rows, text_column_count=len(labels)),
        command=cli.format("evaluate", *options),
    )
