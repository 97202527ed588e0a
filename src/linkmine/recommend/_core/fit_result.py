"""The state that a fit leaves on a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from linkmine.io.interactions.recall import get_recorded_schema
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.training_state import TrainingState


@dataclass(frozen=True)
class FitMetadata:
    """The configuration of a fit that queries and updates need. It is saved as part of ``info``."""

    hyperparameters: Mapping[str, Any]
    """With the data-dependent defaults resolved."""
    half_life: float | None
    repeats: str | None
    """The rule for merging repeated pairs, which old files do not record."""
    input_info: Mapping[str, Any]
    """The reader's description of the training data."""
    input_digests: list[str]
    """The digests of the files that have been applied, oldest first."""
    log_positions: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    """For the id of each event log, the position of the last event that has been learnt."""

    @classmethod
    def from_info(cls, info: Mapping[str, Any], half_life: float | None) -> Self:
        """Restore the fields from the ``info`` of a saved model."""
        digests = list(info.get("input_digests", []))
        positions = {key: int(value) for key, value in info.get("log_positions", {}).items()}
        settings, repeats = dict(info["settings"]), info.get("repeats")
        return cls(settings, half_life, repeats, info["input"], digests, log_positions=positions)

    @property
    def schema(self) -> Mapping[str, Any]:
        """The schema of the training data, for reading later tables in the same way."""
        return get_recorded_schema(self.input_info)


@dataclass(frozen=True)
class FitResult[ScorerType: Scorer]:
    """A fitted model's state. ``info`` is for users: code reads ``metadata``."""

    state: TrainingState
    scorer: ScorerType
    metadata: FitMetadata
    info: dict[str, Any]
