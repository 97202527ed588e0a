"""Learning on similarity graphs: semi-supervised classification, clustering and embedding."""

from typing import TYPE_CHECKING

from linkmine.learn.laplacian import laplacian
from linkmine.learn.neighbours.graphs import epsilon_graph, knn_graph, neighbours
from linkmine.learn.online.harmonic import OnlineHarmonic
from linkmine.learn.propagation.active_learning import suggest
from linkmine.learn.propagation.harmonic import harmonic
from linkmine.learn.propagation.label_propagation import check_labels, label
from linkmine.learn.propagation.poisson import poisson
from linkmine.learn.propagation.problem import Labelling
from linkmine.learn.resistance import resistances, sparsify
from linkmine.learn.spectral import Embedding, embed, spectral_clustering

__all__ = [
    "Embedding",
    "Labelling",
    "OnlineHarmonic",
    "check_labels",
    "embed",
    "epsilon_graph",
    "harmonic",
    "knn_graph",
    "label",
    "laplacian",
    "neighbours",
    "poisson",
    "resistances",
    "sparsify",
    "spectral_clustering",
    "suggest",
]

if TYPE_CHECKING:
    from linkmine.learn.estimator import GraphClassifier as GraphClassifier
else:

    def __getattr__(name: str) -> object:
        if name == "GraphClassifier":  # it needs scikit-learn, which is optional and slow to import
            from linkmine.learn.estimator import GraphClassifier

            return GraphClassifier
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
