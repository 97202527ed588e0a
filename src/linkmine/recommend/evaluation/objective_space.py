"""The models that `auto` starts from, for an objective, a split and any side features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from linkmine.data.features import Features
from linkmine.data.interactions import Interactions
from linkmine.io.table.times import convert_to_days
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.search_space import list_rankers, list_raters
from linkmine.recommend.evaluation.splits import Split
from linkmine.recommend.hyperparameters import round_significant
from linkmine.recommend.models.als.hybrid import Hybrid
from linkmine.recommend.models.biases import Biases
from linkmine.recommend.models.content import Content, add_feature_ids, load_features
from linkmine.recommend.models.factorization.bayesian import BayesianMF
from linkmine.recommend.models.knn import ItemKNN
from linkmine.recommend.models.popularity import Popularity
from linkmine.recommend.models.sequential.linear import LinearSequential
from linkmine.recommend.models.sequential.repeat import RepeatPurchase
from linkmine.recommend.models.sequential.sessions import Markov, SessionKNN
from linkmine.recommend.models.sequential.trend import Trend
from linkmine.recommend.models.sparse_ease import SparseEASE
from linkmine.recommend.models.two_stage.model import TwoStage
from linkmine.recommend.registry import create_models
from linkmine.runtime.arrays import subsample
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option

_MIN_TWO_STAGE_EVENTS = 10_000  # with fewer, its ranker has too little to learn from


@dataclass(frozen=True)
class SearchSpace:
    """The caller's ``models``, or else the standard ones."""

    objective: str
    has_ratings: bool
    models: list[Model[Any]] | None
    item_features: Features | None
    user_features: Features | None
    text_model: str | None

    @classmethod
    def create(
        cls,
        data: Interactions,
        objective: str,
        models: Any,
        item_features: Any,
        user_features: Any,
        text_model: str | None,
    ) -> Self:
        """Validate the arguments of `auto`, and read the features once."""
        items, users = (
            None if source is None else load_features(source, role, "auto")
            for source, role in ((item_features, "item"), (user_features, "user"))
        )
        if text_model is not None and items is None and users is None and models is None:
            raise InputError(
                f"{format_option('text_model')} needs {format_option('item_features')}"
            )
        add_feature_ids(data, users, items)  # which raises if no id matches
        space = cls(objective, data.explicit, None, items, users, text_model)
        if models is None:
            return space
        is_single = isinstance(models, str) or not isinstance(models, Iterable)
        models = [space._configure_model(model) for model in ([models] if is_single else models)]
        if not models:
            raise InputError("models is empty: pass at least one model, or None")
        return replace(space, models=models)

    @property
    def predicts_ratings(self) -> bool:
        """Whether a model in the space can be fitted to predict ratings."""
        return self.has_ratings and (self.models is None or any(map(_can_rate, self.models)))

    def get_default(self, is_rating: bool) -> Model[Any]:
        """Return the model to take without a comparison."""
        if self.models is not None:
            return self._filter_models(self.models, is_rating)[0]
        rankers = {"next-item": LinearSequential(), "next-basket": RepeatPurchase()}
        if self.item_features is not None or self.user_features is not None:
            return self._filter_models([self._create_hybrid()], is_rating)[0]
        return BayesianMF() if is_rating else rankers.get(self.objective, ItemKNN(implicit=True))

    def list_candidates(self, partition: Split, is_rating: bool) -> list[Model[Any]]:
        """List the baseline, then the models in the order in which they get the budget."""
        if self.models is not None:
            return [
                Biases() if is_rating else Popularity(),
                *self._filter_models(self.models, is_rating),
            ]
        baseline, *models = list_raters() if is_rating else self._list_rankers(partition)
        side_models: list[Model[Any]] = []
        if self.item_features is not None or self.user_features is not None:
            side_models.append(self._create_hybrid())
        if self.item_features is not None:
            side_models.append(Content(self.item_features, self.text_model))
        return [baseline, *models[:2], *self._filter_models(side_models, is_rating), *models[2:]]

    def _list_rankers(self, partition: Split) -> list[Model[Any]]:
        train = partition.train
        baseline, *models = list_rankers(train)
        is_ordered, times = partition.method != "random", train.events.times
        two_stage: list[Model[Any]] = []
        if len(train.events) >= _MIN_TWO_STAGE_EVENTS and (is_ordered or times is None):
            two_stage = [TwoStage(self.item_features, self.text_model, objective=self.objective)]
        if self.objective == "next-item":
            return [baseline, LinearSequential(), *two_stage, Markov(), SessionKNN(), SparseEASE()]
        if self.objective == "next-basket":
            return [baseline, RepeatPurchase(), *two_stage, Trend(), SparseEASE()]
        if partition.method == "time" and times is not None:
            start, end = np.quantile(subsample(times), [0.001, 0.999], method="nearest")
            if start < end:
                days = float(convert_to_days(end - start, end))
                half_life = max(round_significant(days / 16), 1e-6)
                decayed = [m for m in (baseline, *models) if isinstance(m, Popularity | ItemKNN)]
                models += [*(replace(model, half_life=half_life) for model in decayed), Trend()]
        if two_stage:  # which gets the budget first, after the cheap model that it builds on
            models = [SparseEASE(), *two_stage, *models]
        return [baseline, *models, *[LinearSequential()] * is_ordered]

    def _create_hybrid(self) -> Hybrid:
        return Hybrid(self.item_features, self.user_features, self.text_model)

    def _configure_model(self, model: object) -> Model[Any]:
        """Construct ``model`` if it is a name, and give it the objective and any features."""
        model = create_models([model], {})[0] if isinstance(model, str) else model
        if not isinstance(model, Model):
            raise InputError(f"models takes models such as ALS(), or their names, not {model!r}")
        model.check_no_leakage()
        names = "item_features", "user_features", "text_model"
        changes = {name: getattr(self, name) for name in names if getattr(model, name, 0) is None}
        if isinstance(model, TwoStage):
            changes["objective"] = self.objective
        return replace(model, **changes)

    def _filter_models(self, models: list[Model[Any]], is_rating: bool) -> list[Model[Any]]:
        """Keep the rating predictors, or else treat ratings as implicit feedback where possible."""
        if is_rating:
            return list(filter(_can_rate, models))
        implicit: dict[str, Any] = {"implicit": True}
        return [
            replace(model, **implicit)
            if self.has_ratings and model.settings.get("implicit", True) is None
            else model
            for model in models
        ]


def _can_rate(model: Model[Any]) -> bool:
    return model.learns_from != "likes" and not model.settings.get("implicit")
