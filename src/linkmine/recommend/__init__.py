"""Recommender models with one interface, their evaluation, and model selection."""

from linkmine.recommend import metrics, overview
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.holdout import Evaluation, evaluate
from linkmine.recommend.evaluation.model_selection import auto
from linkmine.recommend.evaluation.next_item import evaluate_next
from linkmine.recommend.evaluation.prequential import Replay, replay
from linkmine.recommend.evaluation.splits import Split, folds, split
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
from linkmine.recommend.models.rank_and_rate import RankAndRate
from linkmine.recommend.models.rbm import RBM
from linkmine.recommend.models.sequential.euclidean import EuclideanEmbedding
from linkmine.recommend.models.sequential.linear import LinearSequential
from linkmine.recommend.models.sequential.repeat import RepeatPurchase
from linkmine.recommend.models.sequential.sessions import Markov, SessionKNN
from linkmine.recommend.models.sequential.trend import Trend
from linkmine.recommend.models.sparse_ease import SparseEASE
from linkmine.recommend.models.two_stage.model import TwoStage

__all__ = [
    "ALS",
    "BPR",
    "EASE",
    "RBM",
    "SGD",
    "SVD",
    "AssociationRules",
    "BayesianMF",
    "BellKoren",
    "Biases",
    "ChebyshevFilter",
    "Content",
    "EuclideanEmbedding",
    "Evaluation",
    "GlobalEffects",
    "GraphFilter",
    "Hybrid",
    "ItemKNN",
    "LinearSequential",
    "Markov",
    "Model",
    "Popularity",
    "RankAndRate",
    "RepeatPurchase",
    "Replay",
    "SessionKNN",
    "SocialMF",
    "SparseEASE",
    "Split",
    "Trend",
    "TwoStage",
    "UserKNN",
    "auto",
    "evaluate",
    "evaluate_next",
    "folds",
    "metrics",
    "overview",
    "replay",
    "split",
]
