"""Holdout evaluation and cross-validation, with baselines and confidence intervals."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from time import perf_counter
from typing import TYPE_CHECKING, Any

import polars as pl

from linkmine.data.ids.mapping import find_indices
from linkmine.data.interactions import Interactions, as_interactions
from linkmine.io.interactions.ranked_lists import read_ranked_lists
from linkmine.io.interactions.recall import get_recorded_schema
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation import search_space, splits
from linkmine.recommend.evaluation.bootstrap import (
    RATING_METRICS,
    SEGMENTS,
    Bootstrap,
    MetricAccumulator,
    compare_segments,
    format_metric,
)
from linkmine.recommend.evaluation.evaluator import Evaluator, ListCounts
from linkmine.recommend.models.biases import Biases
from linkmine.recommend.models.popularity import Popularity
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, format_values, pluralize
from linkmine.runtime.validation import check_choice, check_float, check_int

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DEFAULT_FIT_SECONDS = 15
_MIN_NOTED_REPEAT_FRACTION = 0.1
_SEEN_OPTION = format_option("include_seen", True)


class Evaluation(Result):
    """A row for each model and metric.

    ``value`` lies between ``low`` and ``high`` with 95% confidence, and so does ``gain`` between
    ``gain_low`` and ``gain_high``. The gain is the improvement over `Popularity` or, for RMSE and
    MAE, over `Biases`. The table covers all test users, and `by_segment` separates them.
    """

    def __init__(
        self, table: pl.DataFrame, info: Mapping[str, Any], segments: pl.DataFrame | None = None
    ) -> None:
        super().__init__(table, info)
        self._segments = segments

    def by_segment(self) -> pl.DataFrame:
        """Return the table for ``all``, ``returning`` and ``cold-start`` users, under ``segment``.

        Returning users are those in the training split. ``count`` is the number of users or, for
        RMSE and MAE, of ratings. A segment without test users has no rows.
        """
        if self._segments is None:
            raise InputError(f"a result of {self.info['method']} has no user segments")
        return self._segments

    def summary(self, segment: str = "all") -> pl.DataFrame:
        """Return a row for each model and a column for each metric, for one segment of users."""
        return self._get_rows(segment).pivot("metric", index="model", values="value")

    def preview(self, n: int = 10) -> tuple[pl.DataFrame, int]:
        summary = self.summary()
        if self._segments is not None and self._segments["segment"].n_unique() > len(SEGMENTS):
            summary = self._segments.pivot("metric", index=["segment", "model"], values="value")
        return summary, summary.height

    def plot(self, n: int = 20, metric: str | None = None, segment: str = "all") -> Figure:
        """Draw one metric, by default the first, with its intervals, for one segment of users."""
        from linkmine.results.plots import plot_intervals

        rows = self._get_rows(segment)
        measured = rows.drop_nulls()["metric"].unique(maintain_order=True).to_list()
        metric = check_choice("metric", metric or measured[0], measured)
        rows = rows.filter(metric=metric).sort("value", descending=metric not in RATING_METRICS)
        label = format_metric(metric, self.info["k"]) + f", {segment} users" * (segment != "all")
        return plot_intervals(rows.head(n), label)

    def _get_rows(self, segment: str) -> pl.DataFrame:
        if segment == "all":
            return self.table
        rows = self.by_segment()
        check_choice("segment", segment, rows["segment"].unique(maintain_order=True).to_list())
        return rows.filter(segment=segment).drop("segment")


def evaluate(
    data: Interactions,
    models: Model[Any] | Iterable[Model[Any]] | Mapping[str, Model[Any]] | None = None,
    *,
    test: Interactions | None = None,
    split: str | None = None,
    share: float | None = None,
    at: str | float | date | None = None,
    folds: int | None = None,
    k: int = 10,
    liked: float | None = None,
    target_event: str | Iterable[str] | None = None,
    include_seen: bool = False,
    lists: Mapping[str, Any] | None = None,
    baseline: str = "Popularity",
    max_users: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluation:
    """Evaluate models offline: fit copies on a training split, and measure them on the test split.

    All items are ranked. A user who occurs only in the test set gets the fallback, and such an item
    counts as a miss. `Evaluation.by_segment` reports returning and cold-start users separately.

    Parameters
    ----------
    models
        One, several, or a mapping from names. By default, the standard models that fit in seconds.
    test
        A separate test set. All of ``data`` is then for training.
    split, share, at
        How to hold out, as for `split`: by default one cut in time if there are times.
    folds
        Cross-validate on this many random folds instead.
    k
        The length of the lists.
    liked
        The lowest rating that makes an item relevant. By default, the middle of the scale.
    target_event
        One or several event types, such as ``"purchase"``. Only these test events are relevant, and
        only these training events make an item seen. Models are fitted on all events.
    include_seen
        Whether repeats count: seen items can then be relevant, and every model may list them.
    lists
        ``{name: lists}``: other systems' top-N lists, as a file, table or `Result` with a user, an
        item and optionally a rank or score in each row, or with a list for each user; or as
        ``{user: items}``. They need ``test`` or ``at``, and must be made from the training data.
    baseline
        The model or entry of ``lists`` that gains in ranking metrics are relative to.
    max_users
        Rank items for a random sample of this many users.
    """
    data = as_interactions(data)
    for name, value in ("k", k), ("max_users", 1 if max_users is None else max_users):
        check_int(name, value, 1, 2**31)
    check_float("liked", liked or 0, -1e9)
    if liked is not None and not data.explicit:
        raise InputError(f"liked is a rating, and {data.info['origin']} was read as events")
    if sum(option is not None for option in (test, folds, split or at or share)) > 1:
        raise InputError("give only one of a test set, folds and a split")
    if include_seen not in (True, False):
        raise InputError(f"include_seen must be True or False, not {format_value(include_seen)}")
    if lists is not None and test is None and at is None:
        raise InputError(
            f"{format_option('lists')} needs {format_option('test')} or {format_option('at')}, to "
            "match the data that the other system was trained on. In any other split, its training "
            "data may include the held-out events, and this leakage would inflate its scores"
        )
    if test is not None:
        if (test := as_interactions(test)).explicit != data.explicit:
            raise InputError("the training and the test must both be ratings or both be events")
        partitions: Iterable[splits.Split] = [
            splits.Split(data, test, "given", "The test was given.")
        ]
    elif folds is not None:
        partitions = splits.folds(data, folds, seed=seed)
    else:
        partitions = [_split_data(data, split, 0.2 if share is None else share, at, seed)]

    datasets = [data] if test is None else [data, test]
    targets = _resolve_target_events(target_event, datasets)
    models = (
        list_default_models(data, _MAX_DEFAULT_FIT_SECONDS, max_users or data.n_users)
        if models is None
        else models
    )
    labelled = label_models(models, [Popularity(), *[Biases()] * data.explicit])
    for model in labelled.values() if test is None else ():
        model.check_no_leakage()
    external, list_notes = _read_external_lists(lists, labelled, datasets, threads)
    results = {name: MetricAccumulator() for name in [*labelled, *external]}
    check_choice("baseline", baseline, list(results))
    bootstrap, counts, list_counts = None, Counter[str](), dict[str, ListCounts]()
    seconds, representations = dict.fromkeys(labelled, 0.0), {}
    for partition in partitions:
        bootstrap = bootstrap or Bootstrap(data.users if folds else partition.test.users, seed)
        evaluator = Evaluator(
            partition,
            bootstrap,
            k=k,
            relevance_threshold=liked,
            max_users=max_users,
            seed=seed,
            include_seen=include_seen,
            target_events=targets,
        )
        counts.update(evaluator.counts)
        for name, model in labelled.items():
            start = perf_counter()
            fitted = replace(model).fit(partition.train, threads=threads)
            seconds[name] += perf_counter() - start
            representations[name] = repr(fitted)
            evaluator.measure_ranking(fitted, results[name], threads)
            if fitted.predicts_ratings:
                evaluator.measure_ratings(fitted, results[name], threads)
        for name, entries in external.items() if counts["ranked_users"] else ():
            list_counts[name] = evaluator.measure_lists(entries, results[name], threads)
            list_notes += _describe_lists(name, list_counts[name], counts["ranked_users"], k)
    if bootstrap is None or not any(result.totals for result in results.values()):
        reason = "every test pair is also in the training. To count repeats, pass " + _SEEN_OPTION
        if not counts["test_users"]:
            reason = f"the test has no event of type {format_values(targets)}"
        raise InputError(f"nothing can be measured: {reason}")

    segments, summaries = compare_segments(
        results, bootstrap, k, baseline=baseline, external=list(external)
    )
    if counts["cold_users"] == counts["test_users"] and not external:
        summaries = ["Every user in the test is new, so only the models' fallbacks were compared."]
    notes = [partition.note]
    if targets:
        notes.append(f"Only events of type {format_values(targets)} make an item relevant or seen.")
    notes += _describe_counts(counts, folds) + _describe_repeats(counts, include_seen)
    if (include_seen or targets) and partition.method not in ("time", "given"):
        notes.append("This split keeps a pair's events together, so no training pair can be a hit.")
    if data.explicit:
        notes.append(f"Ratings of {evaluator.relevance_threshold:g} and above are relevant.")
    info = {
        "method": "evaluate",
        "split": partition.method,
        "k": k,
        "target_event": targets,
        "include_seen": include_seen,
        "baseline": baseline,
        **counts,
        "models": representations,
        "lists": {name: statistics._asdict() for name, statistics in list_counts.items()},
        "fit_seconds": seconds,
        "verdicts": summaries,
        "input": data.info,
        "notes": [*notes, *list_notes, *summaries],
    }
    return Evaluation(segments.filter(segment="all").drop("segment", "count"), info, segments)


def _resolve_target_events(target_event: Any, datasets: list[Interactions]) -> list[str]:
    """Return the event types of ``datasets`` that ``target_event`` names, in any letter case."""
    if target_event is None:
        return []
    option = format_option("target_event")
    for data in datasets:
        if data.events.type_codes is None:
            advice = f"Read events, with their column of types as {format_option('event')}"
            if "event_counts" in data.info:
                advice = "It was saved without them: convert its source again"
            raise InputError(
                f"{option} needs event types, and {data.info['origin']} has none. {advice}"
            )
    is_collection = isinstance(target_event, Iterable) and not isinstance(target_event, str)
    requested = list(target_event) if is_collection else [target_event]
    types = {name.casefold(): name for data in datasets for name in data.events.type_names}
    keys = {str(name).strip().casefold(): name for name in requested}
    if (unknown := [name for key, name in keys.items() if key not in types]) or not keys:
        raise InputError(
            f"{option} names {format_values(unknown) or 'no type'}, but the event types are "
            f"{format_values(sorted(types.values()), 40)}"
        )
    return sorted(types[key] for key in keys)


def _read_external_lists(
    lists: Mapping[str, Any] | None,
    labelled: Mapping[str, Model[Any]],
    datasets: list[Interactions],
    threads: int | None,
) -> tuple[dict[str, pl.DataFrame], list[str]]:
    """Read each of ``lists``, and check that it shares ids with ``datasets``. Also return notes."""
    if not isinstance(lists, Mapping | None):
        raise InputError(f"lists must be a mapping from names to lists, not {type(lists).__name__}")
    external, notes = {}, []
    for key, source in (lists or {}).items():
        title = f"the lists {format_value(name := str(key))}"
        if name in labelled:
            raise InputError(f"{title} have the name of a model: give them another")
        try:
            entries, reading_notes = read_ranked_lists(
                source, get_recorded_schema(datasets[0].info), threads=threads
            )
        except InputError as error:
            raise InputError(f"cannot read {title}: {error}") from error
        for ids in entries.select("user", "item"):
            distinct = ids.unique(maintain_order=True)
            known = [getattr(data, f"{ids.name}s") for data in datasets]
            if all(find_indices(known_ids, distinct).is_null().all() for known_ids in known):
                raise InputError(
                    f"no {ids.name} of {title} is in the data: they have "
                    f"{format_values(distinct, 3)}, and it has {format_values(known[0], 3)}"
                )
        external[name] = entries
        notes += [f"{name}: {note}" for note in reading_notes]
    return external, notes


def _split_data(
    data: Interactions, method: str | None, test_fraction: float, at: Any, seed: int
) -> splits.Split:
    """Split ``data``. By default, avoid a temporal split whose test users are all new."""
    partition = splits.split(data, method, share=test_fraction, at=at, seed=seed)
    if (
        method is None
        and at is None
        and partition.method == "time"
        and not partition.test.users.is_in(partition.train.users.implode()).any()
    ):
        partition = splits.split(data, "random", share=test_fraction, seed=seed)
        return replace(
            partition, note=f"No user acts on both sides of a cut in time. {partition.note}"
        )
    return partition


def list_default_models(data: Interactions, seconds: float, max_users: int) -> list[Model[Any]]:
    """List the standard models whose estimated time to fit and to list is at most ``seconds``."""
    costs = search_space.CostModel(data, min(data.n_users, max_users))
    candidates = search_space.list_rankers(data) + search_space.list_raters() * data.explicit
    return [model for model in candidates if sum(costs.estimate(model)) <= seconds]


def label_models(models: Any, baselines: list[Model[Any]]) -> dict[str, Model[Any]]:
    """Return ``baselines`` and then ``models``, under distinct labels."""
    models = models if isinstance(models, Iterable) else [models]
    model_list = list(models.values() if isinstance(models, Mapping) else models)
    if invalid := [model for model in model_list if not isinstance(model, Model)]:
        raise InputError(f"expected a model, such as ALS(), not {invalid[0]!r}")
    labelled = {model.name: model for model in baselines}
    baseline_names = set(labelled)
    labels = (
        map(str, models) if isinstance(models, Mapping) else (model.label for model in model_list)
    )
    for label, model in zip(labels, model_list, strict=True):
        if label == model.label and label in baseline_names:
            continue
        labelled[label if label not in labelled else f"{label} {len(labelled) + 1}"] = model
    return labelled


def _describe_counts(counts: Counter[str], folds: int | None) -> list[str]:
    ranked_count, returning_count = counts["ranked_users"], counts["warm_ranked_users"]
    segments = f": {returning_count:,} returning and {ranked_count - returning_count:,} cold-start"
    notes = [
        f"{'Summed over the folds, the' if folds else 'The'} test has "
        f"{pluralize(counts['test_pairs'], 'pair')} of {pluralize(counts['test_users'], 'user')}, "
        f"and lists were made for {ranked_count:,}{segments * (returning_count < ranked_count)}."
    ]
    if counts["cold_users"] or counts["cold_item_pairs"]:
        notes.append(
            f"It counts {pluralize(counts['cold_users'], 'new user')} and "
            f"{pluralize(counts['cold_item_pairs'], 'pair')} with a new item, which get fallbacks."
        )
    return notes


def _describe_repeats(counts: Counter[str], include_seen: bool) -> list[str]:
    repeat_count = counts["repeated_pairs"]
    repeats = f"{pluralize(repeat_count, 'pair')} that the training also holds"
    if include_seen:
        return [f"Seen items may be listed, and the test includes {repeats}."]
    if not repeat_count:
        return []
    # Cold-start users have no repeats, so they would hide how common these are.
    pair_count = counts["test_pairs"] + repeat_count
    returning_fraction = repeat_count / (pair_count - counts["cold_user_pairs"])
    if returning_fraction < _MIN_NOTED_REPEAT_FRACTION:
        return [f"Left out {repeats}."]
    fractions = f"{repeat_count / pair_count:.1%} of the test pairs"
    if counts["cold_user_pairs"]:
        fractions += f", and {returning_fraction:.1%} of those of returning users"
    return [f"Left out {repeats}: {fractions}. To count these repeats, pass {_SEEN_OPTION}."]


def _describe_lists(name: str, counts: ListCounts, user_count: int, k: int) -> list[str]:
    notes = []
    if counts.missing_users:
        notes.append(
            f"{name} has no list for {counts.missing_users:,} of {pluralize(user_count, 'user')} "
            f"({counts.missing_cold_users:,} cold-start), which count as misses."
        )
    if counts.duplicate_items or counts.seen_items:
        notes.append(
            f"Removed {pluralize(counts.duplicate_items, 'duplicate')} and "
            f"{pluralize(counts.seen_items, 'seen item')} from the lists of {name}."
        )
    if counts.short_lists:
        notes.append(
            f"{name} has {pluralize(counts.short_lists, 'list')} of fewer than "
            f"{pluralize(k, 'item')}, whose empty ranks count as misses."
        )
    return notes
