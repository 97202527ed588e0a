"""Model selection and hyperparameter search on a validation split, within a cost budget."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from linkmine.data.interactions import Interactions, as_interactions
from linkmine.recommend._core.id_lookup import find_codes
from linkmine.recommend._core.objectives import OBJECTIVES
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.bootstrap import (
    RANKING_METRICS,
    RATING_METRICS,
    MetricAccumulator,
    compute_gain,
    format_gain,
)
from linkmine.recommend.evaluation.objective_space import SearchSpace
from linkmine.recommend.evaluation.search_space import CostModel
from linkmine.recommend.evaluation.validation import Validation
from linkmine.recommend.models.knn import ItemKNN
from linkmine.recommend.models.popularity import Popularity
from linkmine.recommend.models.rank_and_rate import RankAndRate
from linkmine.recommend.models.sequential.trend import Trend
from linkmine.recommend.models.two_stage.model import TwoStage
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import ConvergenceError, InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.progress import Progress, suppress_progress
from linkmine.runtime.validation import check_choice, check_float, check_int

_RATER_BUDGET_FRACTIONS = {"next-period": 0.5, "next-item": 0.25, "next-basket": 0.25}
_MIN_TUNED_RATIO = 0.85  # of the best ranking metric; tuning closes no wider gap
_TUNED_FAMILY_COUNT = 3
_MAX_PARAMETER_COUNT = 50_000_000  # of 4 bytes each, in a tuned model
_REFIT_COST_FACTOR = 1.4  # relative to a fit on the training split
_MAX_FALLBACK_RISE = 0.2  # from a trial to its refit, as a fraction of the listed items
_CHECKED_USER_COUNT = 500


def auto(
    data: Interactions,
    seconds: float = 60,
    *,
    objective: str = "next-period",
    models: Model[Any] | str | Iterable[Model[Any] | str] | None = None,
    item_features: Any = None,
    user_features: Any = None,
    text_model: str | None = None,
    metric: str | None = None,
    k: int = 10,
    seed: int = 0,
    threads: int | None = None,
) -> Model[Any]:
    """Select a model and its hyperparameters on a validation split, and fit it to all the data.

    The standard models are tried with their defaults. Then the best are tuned by coordinate search,
    for as long as the gain exceeds its standard error. The notes in ``model.info`` justify the
    selection, and ``info["trials"]`` lists every trial. The same data, ``seed`` and ``seconds``
    give the same model, however busy the machine is.

    Parameters
    ----------
    seconds
        The budget, as the time that two cores would need for the estimated work. A slow machine
        takes longer. It ends sooner if there is nothing left to try.
    objective
        What the lists predict. ``next-period``: the new items that a user will interact with.
        ``next-item``: the very next one. ``next-basket``: all purchases, repeats included.
    models
        The models to choose among, or their names, in place of the standard ones.
    item_features, user_features, text_model
        As for `Hybrid`. The standard models that use attributes then join the selection.
    metric
        ``ndcg``, ``precision``, ``recall``, ``map``, ``mrr``, ``rmse`` or ``mae``. By default nDCG
        decides. For ratings, RMSE then picks a second model to predict with: see `RankAndRate`.
    k
        The length of the lists that are evaluated.
    """
    budget, k = check_float("seconds", seconds, 0.0, 1e9), check_int("k", k, 1, 2**31)
    data, objective = as_interactions(data), check_choice("objective", objective, OBJECTIVES)
    space = SearchSpace.create(data, objective, models, item_features, user_features, text_model)
    if metric is None:
        metrics = ["rmse"] * space.predicts_ratings + ["ndcg"]
    else:
        choices = RANKING_METRICS + RATING_METRICS * space.predicts_ratings
        metrics = [check_choice("metric", str(metric).lower(), choices)]
    best_models: list[Model[Any]] = []
    notes: list[str] = []
    trials = []

    @cache
    def validate_for(target: str) -> Validation | None:
        return Validation.create(data, target, k, seed, threads)

    for name in metrics:
        is_rating = name in RATING_METRICS
        if (validation := validate_for("next-period" if is_rating else objective)) is None:
            model = replace(space.get_default(is_rating), seed=seed)
            best_models.append(_fit_selected(model, data, objective, threads))
            if name == metrics[-1]:
                notes.append(
                    f"There is too little to compare models on, so {model.name} was taken."
                )
            continue
        fraction = 1 if name == metrics[-1] else _RATER_BUDGET_FRACTIONS[objective]
        search = _Search(validation, name, fraction * budget)
        search.run(space)
        best_models.append(search.refit(data, objective))
        notes += [note for note in validation.notes if note not in notes]
        notes += search.explain(best_models[-1])
        budget -= search.spent
        trials += search.trials
    model = best_models[-1]
    if len(best_models) == 2:
        model = RankAndRate.from_fitted(ranker=model, rater=best_models[0])
    model.info.update(objective=objective, trials=trials, notes=notes + model.info["notes"])
    model.threads = threads
    return model


def _fit_selected(
    model: Model[Any], data: Interactions, objective: str, threads: int | None
) -> Model[Any]:
    """Fit a copy of ``model``, which lists repeats if ``objective`` counts them."""
    model = replace(model)
    model._selection_objective = objective
    return model.fit(data, threads=threads)


@dataclass(frozen=True, eq=False)
class _Trial:
    model: Model[Any]
    hyperparameters: Mapping[str, Any]
    """With the data-dependent defaults resolved."""
    estimates: Float64Array


class _Search:
    """Searches for the best model by one metric, and reserves enough budget to refit it."""

    def __init__(self, validation: Validation, metric: str, budget: float) -> None:
        self._validation, self._metric, self._budget = validation, metric, budget
        self._costs = CostModel(
            validation.partition.train, validation.evaluator.counts["ranked_users"]
        )
        self._leaders: list[_Trial] = []  # the best of each family, the baseline's first
        self._tried: set[str] = set()
        self._rejections: list[str] = []
        self.spent = 0.0
        self.trials: list[dict[str, Any]] = []

    def run(self, space: SearchSpace) -> None:
        """Run the trials. The baseline and the cheapest other model are tried on any budget."""
        validation = self._validation
        baseline, *candidates = (
            replace(model, seed=validation.seed)
            for model in space.list_candidates(validation.partition, self._metric in RATING_METRICS)
        )
        personalised = [model for model in candidates if not isinstance(model, Popularity | Trend)]
        cheapest = min(personalised or candidates, key=lambda m: sum(self._costs.estimate(m)))
        with Progress("Choosing a model") as self._progress:
            trial = self._run_trial(baseline, is_required=True)
            assert trial is not None, "the first trial raises if it fails"
            self._baseline = trial
            self._leaders.append(trial)
            for model in candidates:
                is_required = model is cheapest or (
                    model is candidates[-1] and len(self._leaders) == 1 and space.models is not None
                )
                if trial := self._run_trial(model, is_required=is_required):
                    self._leaders.append(trial)
            if space.models is not None and baseline.label not in (m.label for m in candidates):
                self._leaders.remove(self._baseline)
                if not self._leaders:
                    raise InputError(f"no model could be fitted: {self.trials[-1]['outcome']}")
            leaders = self._sort_leaders()[:_TUNED_FAMILY_COUNT]
            # Tuning gains a few percent, which is less than a winning ensemble's usual lead.
            for leader in leaders * (not isinstance(leaders[0].model, TwoStage)):
                if leader.estimates[0] >= _MIN_TUNED_RATIO * leaders[0].estimates[0]:
                    self._tune_family(self._leaders.index(leader))

    def refit(self, data: Interactions, objective: str) -> Model[Any]:
        """Fit the best model to all of ``data``, or the next best if that fit is rejected."""
        while True:
            best = self._sort_leaders()[0]
            self.spent += _REFIT_COST_FACTOR * self._costs.estimate(best.model).fit
            try:
                fitted = _fit_selected(best.model, data, objective, self._validation.threads)
                problem = self._check_refit(best.model, fitted)
            except (ConvergenceError, InputError) as error:
                if len(self._leaders) == 1:
                    raise
                problem = str(error)
            if problem is None or len(self._leaders) == 1:
                return fitted
            self._rejections.append(f"{best.model.label} was rejected on all the data: {problem}.")
            self._leaders.remove(best)

    def _check_refit(self, model: Model[Any], fitted: Model[Any]) -> str | None:
        """Return a reason if ``fitted`` has far more fallbacks than the trial of ``model``."""
        train, threads = self._validation.partition.train, self._validation.threads
        users = train.users.gather_every(train.n_users // _CHECKED_USER_COUNT + 1)

        def measure_fallback(candidate: Model[Any]) -> float:
            predictor = Predictor.for_ranking(candidate, threads)
            batch = predictor.select_users(find_codes(predictor.state.user_index, users))
            return float(
                predictor.recommend(
                    batch, self._validation.k, self._validation.includes_repeats
                ).is_fallback.mean()
            )

        if (
            self._metric in RATING_METRICS
            or (after := measure_fallback(fitted)) <= _MAX_FALLBACK_RISE
        ):
            return None
        before = measure_fallback(replace(model).fit(train, threads=threads))
        is_worse = after > before + _MAX_FALLBACK_RISE
        return f"its lists are {after:.0%} fallback, and were {before:.0%}" if is_worse else None

    def explain(self, selected: Model[Any]) -> list[str]:
        """Return the notes that justify the selection of ``selected``."""
        best, *others = self._sort_leaders()
        references = {t.model.label: t for t in (*others[:1], self._baseline) if t is not best}
        comparisons = [
            format_gain(self._metric, self._validation.k, best.estimates, reference.estimates, name)
            for name, reference in references.items()
        ]
        role = "predicts ratings" if self._metric in RATING_METRICS else "makes the lists"
        skipped = [row["model"] for row in self.trials if row["outcome"] == "no time"]
        trial_count = len(self.trials) - len(skipped)
        notes = [f"{selected!r} {role}, as the best of {pluralize(trial_count, 'trial')}."]
        notes += [f"It {comparison}." for comparison in comparisons]
        failed = (row for row in self.trials if row["outcome"] not in ("measured", "no time"))
        notes += [f"{row['model']} failed: {row['outcome']}." for row in failed] + self._rejections
        if skipped:
            notes.append(
                f"There was no time for {', '.join(skipped[:4])}{' and more' * (len(skipped) > 4)}."
            )
        return notes

    def _sort_leaders(self) -> list[_Trial]:
        sign = 1 if self._metric in RATING_METRICS else -1
        return sorted(self._leaders, key=lambda trial: sign * trial.estimates[0])

    def _tune_family(self, index: int) -> None:
        """Tune one family by coordinate search, while a step's gain exceeds its standard error."""
        improved = True
        while improved:
            improved, leader = False, self._leaders[index]
            for variant in self._iter_variants(leader):
                if trial := self._run_trial(variant):
                    gains = compute_gain(self._metric, trial.estimates, leader.estimates)
                    if improved := gains[0] > gains.std():
                        self._leaders[index] = trial
                        break

    def _iter_variants(self, leader: _Trial) -> Iterator[Model[Any]]:
        """Yield the untried models one step from ``leader``, unless they grow past the size cap."""
        train = self._validation.partition.train
        rows = train.n_items + train.n_users * (not isinstance(leader.model, ItemKNN))
        for name, spec in leader.model.get_hyperparameter_specs().items():
            for value in spec.list_adjacent_values(leader.hyperparameters[name]):
                change: dict[str, Any] = {name: value}
                size = rows * value * {"factors": 1, "neighbours": 3}.get(name, 0)
                label = replace(leader.model, **{**leader.hyperparameters, **change}).label
                is_small = size <= _MAX_PARAMETER_COUNT or value < leader.hyperparameters[name]
                if is_small and label not in self._tried:
                    yield replace(leader.model, **change)

    def _run_trial(self, model: Model[Any], *, is_required: bool = False) -> _Trial | None:
        """Fit and score a model, unless it has been, or no budget would be left for a refit."""
        if model.label in self._tried:
            return None
        self._tried.add(model.label)
        cost = self._costs.estimate(model)
        reserved = max(
            [cost.fit, *(self._costs.estimate(t.model).fit for t in self._sort_leaders()[:1])]
        )
        trial, outcome, seconds = None, "no time", 0.0
        if is_required or self.spent + sum(cost) + _REFIT_COST_FACTOR * reserved <= self._budget:
            seconds = sum(cost)
            try:
                with suppress_progress():
                    trial, outcome = self._measure_model(model), "measured"
            except (ConvergenceError, InputError) as error:  # it diverged, or needs too much memory
                if not self._leaders:
                    raise
                outcome = str(error)
        self.spent += seconds
        value = float(trial.estimates[0]) if trial else None
        row = {"model": model.label, "metric": self._metric, "value": value, "outcome": outcome}
        self.trials.append(row | {"seconds": round(seconds, 3)})
        self._progress.update(min(self.spent / max(self._budget, 1e-9), 1))
        return trial

    def _measure_model(self, model: Model[Any]) -> _Trial:
        validation, result = self._validation, MetricAccumulator()
        fitted = replace(model).fit(validation.partition.train, threads=validation.threads)
        if self._metric in RATING_METRICS:
            validation.evaluator.measure_ratings(fitted, result, validation.threads)
        else:
            validation.evaluator.measure_ranking(fitted, result, validation.threads)
        estimates = validation.bootstrap.estimate_metric(self._metric, result.totals[self._metric])
        hyperparameters = fitted._fitted.metadata.hyperparameters
        self._tried.add(replace(model, **hyperparameters).label)
        return _Trial(model, hyperparameters, estimates)
