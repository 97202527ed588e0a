"""The model classes by name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from linkmine.recommend.base import Model
from linkmine.recommend.models.als.hybrid import Hybrid
from linkmine.recommend.models.als.model import ALS
from linkmine.recommend.models.als.social import SocialMF
from linkmine.recommend.models.association_rules import AssociationRules
from linkmine.recommend.models.bell_koren import BellKoren
from linkmine.recommend.models.biases import Biases
from linkmine.recommend.models.chebyshev_filter import ChebyshevFilter
from linkmine.recommend.models.content import Content
from linkmine.recommend.models.ease import EASE
from linkmine.recommend.models.factorization.bayesian import BayesianMF
from linkmine.recommend.models.factorization.bpr import BPR
from linkmine.recommend.models.factorization.sgd import SGD
from linkmine.recommend.models.factorization.svd import SVD
from linkmine.recommend.models.global_effects import GlobalEffects
from linkmine.recommend.models.graph_filter import GraphFilter
from linkmine.recommend.models.knn import ItemKNN, UserKNN
from linkmine.recommend.models.popularity import Popularity
from linkmine.recommend.models.rbm import RBM
from linkmine.recommend.models.sequential.euclidean import EuclideanEmbedding
from linkmine.recommend.models.sequential.linear import LinearSequential
from linkmine.recommend.models.sequential.repeat import RepeatPurchase
from linkmine.recommend.models.sequential.sessions import Markov, SessionKNN
from linkmine.recommend.models.sequential.trend import Trend
from linkmine.recommend.models.sparse_ease import SparseEASE
from linkmine.recommend.models.two_stage.model import TwoStage
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values

MODELS: dict[str, type[Model[Any]]] = {
    model_type.__name__: model_type
    for model_type in (
        *(Popularity, Biases, GlobalEffects),
        *(ItemKNN, UserKNN, BellKoren),
        *(SVD, SGD, ALS, SocialMF, BPR, BayesianMF),
        *(RBM, EASE, SparseEASE, GraphFilter, ChebyshevFilter, AssociationRules),
        *(Content, Hybrid, Markov, SessionKNN, EuclideanEmbedding),
        *(LinearSequential, RepeatPurchase, Trend, TwoStage),
    )
}


def create_models(names: Sequence[str], settings: Mapping[str, object]) -> list[Model[Any]]:
    """Construct models from case-insensitive ``names`` such as ``item-knn``.

    Each model receives those of ``settings`` that are among its hyperparameters.
    """
    aliases = {name.lower(): model_type for name, model_type in MODELS.items()}
    aliases |= {"euclidean": EuclideanEmbedding, "rules": AssociationRules}
    model_types = []
    for name in names:
        if (model_type := aliases.get(re.sub(r"[-_\s]", "", name.lower()))) is None:
            raise InputError(f"there is no model {format_value(name)}: use {', '.join(MODELS)}")
        model_types.append(model_type)
    specs = [model_type.get_hyperparameter_specs() for model_type in model_types]
    valid = dict.fromkeys(name for spec in specs for name in spec)
    if unknown := [name for name in settings if name not in valid]:
        raise InputError(f"there is no setting {format_values(unknown)}, only {', '.join(valid)}")
    arguments: Any = ({k: v for k, v in settings.items() if k in spec} for spec in specs)
    return [
        model_type(**keywords) for model_type, keywords in zip(model_types, arguments, strict=True)
    ]
