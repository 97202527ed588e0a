"""The candidate models for model selection, and a cost model based on the size of the data."""

from typing import Any, NamedTuple

import numpy as np

from linkmine.data.interactions import Interactions
from linkmine.recommend.base import Model
from linkmine.recommend.models.als.model import ALS, choose_factor_count
from linkmine.recommend.models.biases import Biases
from linkmine.recommend.models.chebyshev_filter import ChebyshevFilter, choose_filter_rank
from linkmine.recommend.models.ease import EASE
from linkmine.recommend.models.factorization.bayesian import BayesianMF, choose_sampler_size
from linkmine.recommend.models.factorization.sgd import SGD
from linkmine.recommend.models.graph_filter import GraphFilter
from linkmine.recommend.models.knn import ItemKNN, UserKNN
from linkmine.recommend.models.popularity import Popularity
from linkmine.recommend.models.sequential.linear import LinearSequential
from linkmine.recommend.models.sequential.sessions import Markov, SessionKNN
from linkmine.recommend.models.sparse_ease import SparseEASE
from linkmine.recommend.models.two_stage.model import MAX_EXAMPLE_COUNT, MAX_HOLDOUT_COUNT, TwoStage

_MAX_DENSE_SIZE = 12_000  # beyond it, one trial of EASE or GraphFilter costs several better ones


def list_rankers(data: Interactions) -> list[Model[Any]]:
    """List the ranking models: the baseline, then by descending accuracy per unit of time."""
    implicit = data.explicit or None
    is_small = min(data.n_users, data.n_items) <= _MAX_DENSE_SIZE
    return [
        *(Popularity(), ALS(implicit=implicit), ItemKNN(implicit=implicit)),
        *(SparseEASE(), ChebyshevFilter()),
        *([EASE(), GraphFilter()] if is_small else []),
        UserKNN(implicit=implicit),
    ]


def list_raters() -> list[Model[Any]]:
    """List the rating models, ordered as in `list_rankers`."""
    return [Biases(), SGD(), BayesianMF(), ItemKNN()]


class Cost(NamedTuple):
    """Operation counts, converted to the seconds that two modest cores take."""

    fit: float
    scoring: float


class CostModel:
    """Estimates trials on ``data`` that score ``user_count`` users, without reading a clock."""

    def __init__(self, data: Interactions, user_count: int) -> None:
        self._data, self._user_count = data, user_count
        degrees = data.by_user.degrees().astype(np.float64), data.by_user.unweighted().column_sums
        self._item_pair_count, self._user_pair_count = (float(side @ side) for side in degrees)

    def estimate(self, model: Model[Any]) -> Cost:
        """Return the cost of one trial of ``model``."""
        pairs, users, items = self._data.n_pairs, self._data.n_users, self._data.n_items
        rows, degree, events = users + items, pairs / users, len(self._data.events)
        fit = per_user = 0.0
        match model:
            case ALS():
                k = model.factors or choose_factor_count(pairs)
                fit = 2.5e-8 * k * pairs + rows * k * (7e-8 + 5e-10 * k)
                per_user = 4e-12 * k * items
            case ItemKNN() | UserKNN():
                k, is_by_item = model.neighbours or 100, isinstance(model, ItemKNN)
                pair_count = self._item_pair_count if is_by_item else self._user_pair_count
                fit = 4e-9 * pair_count + 3e-8 * k * (items if is_by_item else users)
                per_user = 3e-9 * k * degree
            case EASE():
                size = min(users, items)
                fit = 1e-11 * size**3 + 5e-8 * size**2 + 1e-9 * self._item_pair_count
                per_user = 8e-10 * degree * size
            case SparseEASE():
                k, rms_count = min(model.neighbours, items), (self._user_pair_count / items) ** 0.5
                fit = 3e-9 * self._item_pair_count + items * k**2 * (2e-9 + 2.5e-11 * rms_count)
                per_user = 3e-9 * k * degree
            case ChebyshevFilter():
                k = model.factors or choose_filter_rank(users, items)
                fit = self.estimate(SparseEASE()).fit + k * (3e-9 * pairs + 8e-11 * k * rows)
                per_user = 1.8e-10 * model.order * (pairs + 2 * rows) + 1e-11 * (k + 300) * items
            case GraphFilter():
                fit = 3.6e-10 * model.rounds * items * (pairs + rows)
                per_user = 3e-9 * model.neighbours * degree
            case LinearSequential() | Markov() | SessionKNN():
                k = model.neighbours if isinstance(model, LinearSequential) else 0
                fit = 3e-7 * events + 1e-9 * k * (3 * events + 200 * items)
                per_user = 2e-5
            case TwoStage():
                index = self.estimate(SparseEASE()).fit + 1e-6 * events + 5e-5 * items
                holdouts = min(MAX_HOLDOUT_COUNT, 1 + 25_000 // users)
                per_user = 8e-5 + 4e-10 * items + 4e-7 * min(degree, 200)
                examples = min(3 * events, MAX_EXAMPLE_COUNT)
                fit = (holdouts + 1) * index + 6e-8 * model.trees * examples
                fit += per_user * min(events / 4, 50_000)
            case SGD():
                fit = 1e-9 * model.factors * model.iterations * pairs
            case BayesianMF():
                default_k, sweeps = choose_sampler_size(pairs)
                k = model.factors or default_k
                fit = 1e-8 * sweeps * k * (pairs + rows * k / 2)
        return Cost(fit + 1e-7 * pairs, 0.02 + self._user_count * (per_user + 1e-5))
