"""Rank, explain and mine tables of links: your files in, your ids out, with the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

from linkmine.runtime import fork as _fork  # noqa: F401  # registers its hooks
from linkmine.runtime.errors import ConvergenceError, InputError, LinkmineError

if TYPE_CHECKING:
    from linkmine import generate, influence, learn, network, rank, recommend, report, rules, scale
    from linkmine import serve as serve
    from linkmine.data.baskets import Baskets
    from linkmine.data.features import Features
    from linkmine.data.graph import Graph
    from linkmine.data.interactions import Interactions
    from linkmine.data.scenarios import Scenarios
    from linkmine.data.vectors import Vectors
    from linkmine.io.baskets.reader import read_baskets, stream_baskets
    from linkmine.io.documents import Documents, read_documents
    from linkmine.io.features import read_features
    from linkmine.io.graphs.reader import read_graph
    from linkmine.io.graphs.writer import write_graph
    from linkmine.io.inference import infer_schema
    from linkmine.io.interactions.reader import read_interactions
    from linkmine.io.scenarios import read_scenarios
    from linkmine.io.schema.schema import AmbiguousSchemaError, Schema
    from linkmine.io.vectors.reader import read_vectors
    from linkmine.results.result import Result
    from linkmine.serialization import load, save

__version__ = "0.1.0"

__all__ = [
    "AmbiguousSchemaError",
    "Baskets",
    "ConvergenceError",
    "Documents",
    "Features",
    "Graph",
    "InputError",
    "Interactions",
    "LinkmineError",
    "Result",
    "Scenarios",
    "Schema",
    "Vectors",
    "generate",
    "infer_schema",
    "influence",
    "learn",
    "load",
    "network",
    "rank",
    "read_baskets",
    "read_documents",
    "read_features",
    "read_graph",
    "read_interactions",
    "read_scenarios",
    "read_vectors",
    "recommend",
    "report",
    "rules",
    "save",
    "scale",
    "stream_baskets",
    "write_graph",
]

# NumPy, Numba and Polars take half a second to import, so each name is imported on first use.
_SUBPACKAGES = {
    "generate",
    "influence",
    "learn",
    "network",
    "rank",
    "recommend",
    "report",
    "rules",
    "scale",
    "serve",
}
_MODULE_BY_NAME = {
    "AmbiguousSchemaError": "io.schema.schema",
    "Baskets": "data.baskets",
    "Documents": "io.documents",
    "Features": "data.features",
    "Graph": "data.graph",
    "Interactions": "data.interactions",
    "Result": "results.result",
    "Scenarios": "data.scenarios",
    "Schema": "io.schema.schema",
    "Vectors": "data.vectors",
    "infer_schema": "io.inference",
    "load": "serialization",
    "read_baskets": "io.baskets.reader",
    "read_documents": "io.documents",
    "read_features": "io.features",
    "read_graph": "io.graphs.reader",
    "read_interactions": "io.interactions.reader",
    "read_scenarios": "io.scenarios",
    "read_vectors": "io.vectors.reader",
    "save": "serialization",
    "stream_baskets": "io.baskets.reader",
    "write_graph": "io.graphs.writer",
}

if not TYPE_CHECKING:  # a visible __getattr__ would stop type checkers from catching misspellings

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"{__name__}.{name}")
        if name in _MODULE_BY_NAME:
            globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
