"""Bell and Koren's global effects (ICDM 2007), each fitted to the residuals of earlier ones."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from linkmine.io.table.times import convert_to_days
from linkmine.recommend._core.baseline import DEFAULT_SHRINKAGE
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.factor_scorer import FactorScorer
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.sparse.csr import CSRMatrix


class _Effect(NamedTuple):
    """Each ``owner``, a user or an item, has a slope on one ``variable`` of a rating."""

    owner: str
    variable: str


class _Tables(NamedTuple):
    """A column for each user or item, and a row for each of `_EFFECTS` or `_COVARIATES`."""

    slopes: Float64Array
    centres: Float64Array
    covariates: Float64Array


_EFFECTS = [
    _Effect("item", "one"),
    _Effect("user", "one"),
    _Effect("user", "user time"),
    _Effect("user", "item time"),
    _Effect("item", "item time"),
    _Effect("item", "user time"),
    _Effect("user", "item mean"),
    _Effect("user", "item support"),
    _Effect("item", "user mean"),
    _Effect("item", "user support"),
]
_TIME_EFFECTS = [index for index, effect in enumerate(_EFFECTS) if "time" in effect.variable]
_COVARIATES = ("mean", "support", "first time", "last time")
_MIN_SHRINKAGE = 1.0  # in ratings; it also keeps the noise from being estimated as 0


@saved_as(
    "global_effects",
    "mean",
    "penalties",
    "user_slopes",
    "user_centres",
    "user_covariates",
    "item_slopes",
    "item_centres",
    "item_covariates",
)
@dataclass(frozen=True)
class EffectsScorer(FactorScorer):
    """The time-independent effects as factors, and all effects as tables with one row each."""

    mean: float
    penalties: Annotated[Float64Array, "effects"]
    user_slopes: Annotated[Float64Array, "effects", "users"]
    user_centres: Annotated[Float64Array, "effects", "users"]
    user_covariates: Annotated[Float64Array, "covariates", "users"]
    item_slopes: Annotated[Float64Array, "effects", "items"]
    item_centres: Annotated[Float64Array, "effects", "items"]
    item_covariates: Annotated[Float64Array, "covariates", "items"]

    def check(self) -> None:
        if (len(self.penalties), len(self.user_covariates)) != (len(_EFFECTS), len(_COVARIATES)):
            raise ValueError("the number of effects or covariates is wrong")

    def get_tables(self, owner: str) -> _Tables:
        """Return the users' or the items' slopes, centres and covariates."""
        if owner == "user":
            return _Tables(self.user_slopes, self.user_centres, self.user_covariates)
        return _Tables(self.item_slopes, self.item_centres, self.item_covariates)

    def compute_variable(
        self, effect: _Effect, codes: dict[str, Any], times: Float64Array | None
    ) -> Any:
        """Return an effect's variable for some ratings, before it is centred."""
        if effect.variable == "one":
            return np.ones(len(codes["item"]))
        subject, covariate = effect.variable.split()
        mean, support, first, last = self.get_tables(subject).covariates
        entities = codes[subject]
        if covariate != "time":
            return (mean if covariate == "mean" else support)[entities]
        # A trend is not extrapolated past the last rating.
        assert times is not None
        elapsed = times.clip(first[entities], last[entities]) - first[entities]
        return np.sqrt(convert_to_days(elapsed, last.max()))

    def compute_effect(self, index: int, codes: dict[str, Any], times: Float64Array | None) -> Any:
        """Return what one effect adds to some ratings."""
        effect = _EFFECTS[index]
        slopes, centres, _ = self.get_tables(effect.owner)
        entities = codes[effect.owner]
        centred = self.compute_variable(effect, codes, times) - centres[index, entities]
        return slopes[index, entities] * centred

    def predict_pairs(
        self, users: IndexArray, items: IndexArray, times: Float64Array | None, *, threads: int
    ) -> Any:
        codes = {"user": users, "item": items}
        indices = [] if times is None else _TIME_EFFECTS
        time_effects = sum(self.compute_effect(index, codes, times) for index in indices)
        return self.score_pairs(users, items, threads=threads) + time_effects


@dataclass(kw_only=True, eq=False, repr=False)
class GlobalEffects(Model[EffectsScorer]):
    """Global effects: predict ratings from ten linear effects, without latent factors.

    After a bias for each item and user, each user and then each item gets a slope on the square
    root of the days since the user's first rating and since the item's. Then each user gets one on
    the item's mean rating and the logarithm of its number of ratings, and each item on the user's.
    The shrinkage of the slopes is estimated from their variance, so there is no hyperparameter.

    Time counts only where the pairs given to `predict` have one. ``info["effects"]`` holds the
    training RMSE after each effect.
    """

    learns_from = "ratings"
    uses_time = True
    capabilities = Capability.NONE

    def _fit(self, context: FitContext) -> EffectsScorer:
        matrix, times = context.matrix, context.data.times
        ratings, codes = matrix.values(), {"user": matrix.row_indices(), "item": matrix.indices}
        mean = float(ratings.mean())
        tables = [
            table
            for entities, size in zip(codes.values(), context.shape, strict=True)
            for table in (
                *np.zeros((2, len(_EFFECTS), size)),
                _compute_covariates(entities, ratings - mean, times, size),
            )
        ]
        vectors = FactorScorer.from_rank_one_terms((0, 0), shape=context.shape)
        scorer = EffectsScorer(
            vectors.users, vectors.items, 0, mean, np.zeros(len(_EFFECTS)), *tables
        )
        residuals, errors = ratings - mean, {}
        for index in context.iter_epochs(len(_EFFECTS)):
            effect = _EFFECTS[index]
            if index not in _TIME_EFFECTS or times is not None:
                slopes, centres, _ = scorer.get_tables(effect.owner)
                entities = codes[effect.owner]
                variable = scorer.compute_variable(effect, codes, times)
                if effect.variable.endswith("mean"):  # a rating must not explain itself
                    counts = np.bincount(others := codes[effect.variable.split()[0]])[others]
                    variable += (variable - (ratings - mean)) / (counts - 1 + DEFAULT_SHRINKAGE)
                if effect.variable != "one":
                    centres[index] = np.bincount(entities, variable) / np.bincount(entities)
                variable -= centres[index, entities]
                slopes[index], scorer.penalties[index] = _fit_shrunken_slopes(
                    entities, variable, residuals
                )
                residuals -= slopes[index, entities] * variable
                errors[" on ".join(effect).removesuffix(" on one")] = float(
                    np.sqrt(np.mean(residuals**2))
                )
        context.statistics["effects"] = errors
        _fill_vectors(scorer.users, _build_user_columns(scorer, scorer.get_tables("user")))
        _fill_vectors(scorer.items, _build_item_columns(scorer))
        return scorer

    def _fold_in_user(self, history: CSRMatrix) -> FactorScorer:
        scorer, ratings = self._fitted.scorer, history.values()
        slopes, centres = np.zeros((2, len(_EFFECTS), 1))
        covariates = _compute_covariates(history.row_indices(), ratings - scorer.mean, None, 1)
        tables = _Tables(slopes, centres, covariates)
        # Each slope is fitted to the current residuals, so the vector is rebuilt after each.
        for index, effect in enumerate(_EFFECTS):
            if effect.owner == "user" and index not in _TIME_EFFECTS:
                vector = np.column_stack(_build_user_columns(scorer, tables))[0]
                residuals = ratings - scorer.items[history.indices, : len(vector)] @ vector
                variable = scorer.compute_variable(effect, {"item": history.indices}, None)
                centres[index] = variable.mean() * (effect.variable != "one")
                variable = variable - centres[index]
                weight = variable @ variable + scorer.penalties[index]
                slopes[index] = variable @ residuals / weight
        return scorer.with_user(np.column_stack(_build_user_columns(scorer, tables))[0])


def _compute_covariates(
    owners: IndexArray, centred: Float64Array, times: Float64Array | None, size: int
) -> Float64Array:
    """Return the rows that `_COVARIATES` names."""
    counts = np.bincount(owners, minlength=size)
    first, last = np.zeros((2, size))
    if times is not None:
        first[:], last[:] = np.inf, -np.inf
        np.minimum.at(first, owners, times)
        np.maximum.at(last, owners, times)
    return np.array(
        [np.bincount(owners, centred) / (counts + DEFAULT_SHRINKAGE), np.log(counts), first, last]
    )


def _fit_shrunken_slopes(
    owners: IndexArray, variable: Float64Array, residuals: Float64Array
) -> tuple[Float64Array, float]:
    """Fit a slope for each owner under a normal prior, whose variance is estimated from the data.

    Also return the ridge penalty that is equivalent: the noise variance over the prior variance.
    """
    products = np.bincount(owners, variable * residuals)
    squares = np.bincount(owners, variable**2)
    mean_square = float(np.mean(variable**2))
    if mean_square < 1e-18:
        return np.zeros(len(products)), 1e18
    # With prior variance v, a product has variance v * square**2 + noise * square.
    noise, penalty = float(np.mean(residuals**2)), 10 * mean_square
    for _ in range(10):
        weights = (squares + penalty) ** -2
        variance = weights @ (products**2 - noise * squares) / (weights @ squares**2)
        ratio = noise / max(float(variance), 1e-30)
        penalty = float(np.clip(ratio, _MIN_SHRINKAGE * mean_square, 1e6 * mean_square))
    return products / (squares + penalty), penalty


def _split_slopes(owner: str, tables: _Tables) -> tuple[Float64Array, list[Float64Array]]:
    """Split an owner's time-independent effects into a constant and slopes on covariates."""
    slopes, centres, _ = tables
    bias, *others = (
        index
        for index, effect in enumerate(_EFFECTS)
        if effect.owner == owner and index not in _TIME_EFFECTS
    )
    return slopes[bias] - (slopes[others] * centres[others]).sum(axis=0), list(slopes[others])


def _build_user_columns(scorer: EffectsScorer, tables: _Tables) -> list[Float64Array]:
    constant, slopes = _split_slopes("user", tables)
    return [scorer.mean + constant, np.ones(len(constant)), *slopes, *tables.covariates[:2]]


def _build_item_columns(scorer: EffectsScorer) -> list[Float64Array]:
    constant, slopes = _split_slopes("item", scorer.get_tables("item"))
    return [np.ones(len(constant)), constant, *scorer.item_covariates[:2], *slopes]


def _fill_vectors(vectors: Any, columns: list[Float64Array]) -> None:
    vectors[:, : len(columns)] = np.column_stack(columns)
