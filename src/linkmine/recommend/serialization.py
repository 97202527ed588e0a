"""Loading a saved model."""

from collections.abc import Mapping
from typing import Any

from linkmine.io.interactions.recall import get_recorded_schema, is_valid_schema
from linkmine.io.lmk.container import DESERIALIZATION_ERRORS, Contents, read_container
from linkmine.io.source import PathLike, Source
from linkmine.recommend.base import Model
from linkmine.recommend.models.rank_and_rate import RankAndRate
from linkmine.recommend.registry import MODELS
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


def load_model(path: PathLike) -> Model[Any]:
    """Load the model in ``path``. Raise `InputError` if the file holds anything else."""
    source = Source(path)
    return unpack_model(read_container(source), source)


def unpack_model(contents: Contents, source: Source) -> Model[Any]:
    """Rebuild a model, and validate everything that its kernels rely on."""
    contents.check_kind("model", source)
    with source.translate_errors("linkmine", *DESERIALIZATION_ERRORS, AttributeError):
        model = _restore_model({**contents.parameters, **contents.arrays}, "model")
    model._file_version = contents.file_version
    return model


def _restore_model(values: Mapping[str, Any], prefix: str) -> Model[Any]:
    name, info = values[f"{prefix}:"], values[f"{prefix}.info"]
    _check_info(info)
    if name == RankAndRate.__name__:
        ranker, rater = (_restore_model(values, f"{prefix}.{role}") for role in ("ranker", "rater"))
        return RankAndRate.from_fitted(ranker, rater, info)
    if name not in MODELS:
        raise InputError(f"this linkmine has no model {format_value(name)}. Upgrade linkmine")
    return MODELS[name].from_state_dict(values, prefix)


def _check_info(info: Mapping[str, Any]) -> None:
    """Validate the entries of ``info`` that queries and updates depend on."""
    checks = (
        isinstance(info["settings"], dict),
        isinstance(info["input"]["origin"], str),
        isinstance(info["notes"], list),
        isinstance(info.get("input_digests", []), list),
        is_valid_schema(get_recorded_schema(info["input"])),
    )
    if not all(checks):
        raise ValueError("the model's info is malformed")
