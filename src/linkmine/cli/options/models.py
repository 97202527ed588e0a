"""Options that the recommender commands share."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from linkmine.cli.options.inputs import print_input_summary
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value

if TYPE_CHECKING:
    import polars as pl

    from linkmine.data.features import Features
    from linkmine.data.interactions import Interactions
    from linkmine.recommend.base import Model

MODEL_NAMES_HELP = (
    "popularity, biases, global-effects, item-knn, user-knn, bell-koren, svd, sgd, als, social-mf, "
    "bpr, bayesian-mf, rbm, ease, sparse-ease, graph-filter, chebyshev-filter, rules, content, "
    "hybrid, markov, session-knn, euclidean, linear-sequential, repeat-purchase, trend or two-stage"
)

_SIDE_DATA_OPTIONS = ("friends", "rules", "item_features", "user_features", "text_model")
_MODEL_BY_SIDE_DATA = {"friends": "SocialMF", "rules": "AssociationRules"}

SavedModel = Annotated[str, Argument(metavar="MODEL", help="A .lmk file from linkmine train.")]
ItemFeatures = Annotated[
    list[str] | None,
    Option(help="File of item features, for content, hybrid or two-stage. Repeatable."),
]
ItemKinds = Annotated[
    list[str] | None, Option(help="Type of an item feature, such as year=category. Repeatable.")
]
Titles = Annotated[str | None, Option(help="File of item ids and titles.")]
ListLength = Annotated[int, Option("--top", "-n", min=1, help="Number of items per list.")]
Encoding = Annotated[str | None, Option(help="Encoding of @FILE and --titles. Default: UTF-8.")]


def read_feature_files(
    paths: list[str] | None, entity: str, encoding: str | None, kinds: list[str] | None = None
) -> Features | None:
    """Read the feature files of ``entity`` (user or item), and print their summary."""
    from linkmine.io.features import read_features

    if not paths:
        return None
    column_kinds = dict(_split_pair(text, f"--{entity}-kind") for text in kinds or ())
    return print_input_summary(
        read_features(*paths, of=entity, kinds=column_kinds, encoding=encoding)
    )


def read_optional_titles(path: str | None, encoding: str | None) -> pl.DataFrame | None:
    """Read the item titles at ``path``, if it is set."""
    from linkmine.io.features import read_titles

    return None if path is None else read_titles(path, encoding=encoding)


def add_ranking_models(models: list[Any], data: Interactions) -> list[Model[Any]]:
    """Pair each rating predictor with an implicit-feedback copy, which ranks top-N lists better."""
    from linkmine.recommend.models.rank_and_rate import RankAndRate

    return [
        RankAndRate(replace(model, implicit=True), model)
        if data.explicit and model.settings.get("implicit", True) is None
        else model
        for model in models
    ]


@dataclass(frozen=True)
class ModelOptions:
    """The hyperparameters and side data of the models that a command builds."""

    settings: Annotated[
        list[str] | None, Option("--set", help="Hyperparameter, such as factors=32. Repeatable.")
    ] = None
    friends: Annotated[
        str | None, Option(help="Edge list from truster to trustee, for social-mf.")
    ] = None
    rules: Annotated[str | None, Option(help="A linkmine rules file, for the rules model.")] = None
    item_features: ItemFeatures = None
    user_features: Annotated[
        list[str] | None, Option(help="File of user features, for hybrid. Repeatable.")
    ] = None
    item_kind: ItemKinds = None
    user_kind: Annotated[list[str] | None, Option(help="Like --item-kind, for users.")] = None
    text_model: Annotated[
        str | None,
        Option(
            help="Embedding model for text features: a Hugging Face name or a directory. Default: "
            "tf-idf."
        ),
    ] = None

    def list_files(self) -> list[str]:
        """List the side data files, which the output must not overwrite."""
        paths = self.friends, self.rules, *(self.item_features or ()), *(self.user_features or ())
        return [path for path in paths if path]

    def has_only_features(self) -> bool:
        """Return whether no option is specific to one model, so that models can be compared."""
        return not (self.settings or self.friends or self.rules)

    def read_side_data(self, encoding: str | None) -> dict[str, Any]:
        """Read the side data, by the names of the models' parameters."""
        options = self._get_side_options().items()
        return {name: self._read_side_data(name, value, encoding) for name, value in options}

    def _get_side_options(self) -> dict[str, Any]:
        options = {name: value for name in _SIDE_DATA_OPTIONS if (value := getattr(self, name))}
        for entity in "item", "user":
            if getattr(self, f"{entity}_kind") and f"{entity}_features" not in options:
                raise InputError(f"--{entity}-kind needs --{entity}-features")
        return options

    def build_models(self, names: list[str], seed: int, encoding: str | None) -> list[Model[Any]]:
        """Build the models in ``names``, or else the one that the side data implies."""
        from linkmine.recommend.registry import create_models

        side_options = self._get_side_options()
        implied_names = [_MODEL_BY_SIDE_DATA.get(name, "Hybrid") for name in side_options][:1]
        if not (
            names := [name for comma_separated in names for name in comma_separated.split(",")]
            or implied_names
        ):
            if self.settings:
                raise InputError("--set needs --model")
            return []
        models = create_models(
            names, {"seed": seed} | dict(map(_parse_setting, self.settings or ()))
        )
        if ("friends" in side_options) != any(hasattr(model, "friends") for model in models):
            raise InputError("--friends and --model social-mf need each other")
        for name, argument in side_options.items():
            if not (consumers := [model for model in models if hasattr(model, name)]):
                raise InputError(
                    f"--{name.replace('_', '-')} cannot be used with {', '.join(names)}"
                )
            side_data = self._read_side_data(name, argument, encoding)
            for model in consumers:
                setattr(model, name, side_data)
        return models

    def _read_side_data(self, name: str, argument: Any, encoding: str | None) -> object:
        import linkmine as lm

        match name:
            case "friends":
                return print_input_summary(lm.read_graph(argument, encoding=encoding))
            case "rules":
                return lm.rules.read(argument, encoding=encoding)
            case "item_features":
                return read_feature_files(argument, "item", encoding, self.item_kind)
            case "user_features":
                return read_feature_files(argument, "user", encoding, self.user_kind)
        return argument


def _split_pair(text: str, option: str) -> tuple[str, str]:
    name, separator, value = (part.strip() for part in text.lower().rpartition("="))
    if not separator:
        raise InputError(f"{option} takes NAME=VALUE, not {format_value(text)}")
    return name, value


def _parse_setting(text: str) -> tuple[str, object]:
    name, value = _split_pair(text, "--set")
    parsed: object = {"true": True, "false": False, "none": None}.get(value, value)
    for number_type in (float, int):
        with suppress(ValueError):
            parsed = number_type(value)
    return name.replace("-", "_"), parsed
