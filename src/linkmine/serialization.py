"""Saving and loading graphs, baskets, interactions, fitted models and online learners."""

from typing import TYPE_CHECKING, Any

from linkmine.data.baskets import Baskets
from linkmine.data.graph import Graph
from linkmine.data.interactions import Interactions
from linkmine.io.lmk.container import DESERIALIZATION_ERRORS, read_container, write_container
from linkmine.io.lmk.datasets import (
    pack_baskets,
    pack_graph,
    pack_interactions,
    unpack_baskets,
    unpack_graph,
    unpack_interactions,
)
from linkmine.io.source import PathLike, Source
from linkmine.runtime.errors import InputError

if TYPE_CHECKING:
    from linkmine.learn.online.harmonic import OnlineHarmonic
    from linkmine.recommend.base import Model


def save(
    thing: Graph | Baskets | Interactions | Model[Any] | OnlineHarmonic, path: PathLike
) -> None:
    """Save a graph, baskets, interactions or a fitted model, by convention as ``NAME.lmk``.

    An existing file is replaced atomically.
    """
    if isinstance(thing, Graph):
        write_container(pack_graph(thing), path)
    elif isinstance(thing, Baskets):
        write_container(pack_baskets(thing), path)
    elif isinstance(thing, Interactions):
        write_container(pack_interactions(thing), path)
    elif hasattr(thing, "save"):
        thing.save(path)
    else:
        raise InputError(
            f"save takes a Graph, Baskets, Interactions or a model, not a {type(thing).__name__}; "
            "a Result has .write"
        )


def load(path: PathLike) -> Any:
    """Load an object that `save` wrote. The file is validated, and no code in it is executed.

    The result does not depend on the file, unless it is data that is opened inside
    `linkmine.scale.on_disk`, which is memory-mapped. Elsewhere, data that is larger than a quarter
    of the memory is copied to a temporary file.
    """
    source = Source(path)
    contents = read_container(source)
    if contents.kind == "graph":
        return unpack_graph(contents, source)
    if contents.kind == "baskets":
        return unpack_baskets(contents, source)
    if contents.kind == "interactions":
        return unpack_interactions(contents, source)
    if contents.kind == "online harmonic":
        from linkmine.learn.online.harmonic import OnlineHarmonic

        with source.translate_errors("linkmine", *DESERIALIZATION_ERRORS):
            return OnlineHarmonic.restore(contents)
    from linkmine.recommend.serialization import unpack_model

    return unpack_model(contents, source)
