"""A composite of two models, since the best rating predictors rank poorly."""

from dataclasses import dataclass, replace
from typing import Any, Self

from linkmine.data.interactions import Interactions
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend.base import Model
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError


@dataclass(eq=False, repr=False)
class RankAndRate(Model[Scorer]):
    """Make top-N recommendations with ``ranker``, and predict ratings with ``rater``."""

    ranker: Model[Any]
    rater: Model[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.ranker, Model) and isinstance(self.rater, Model)):
            raise InputError("RankAndRate takes two models, as in RankAndRate(EASE(), SGD())")

    @classmethod
    def from_fitted(
        cls, ranker: Model[Any], rater: Model[Any], info: dict[str, Any] | None = None
    ) -> Self:
        """Combine two models that are already fitted."""
        return cls(ranker, rater)._combine_results(info)

    def fit(self, data: Interactions, *, engine: Any = None, threads: int | None = None) -> Self:
        threads = self._resolve_threads(threads)
        self.ranker, self.rater = (
            replace(model).fit(data, engine=engine, threads=threads)
            for model in (self.ranker, self.rater)
        )
        return self._combine_results()

    def update(
        self, data: Any = None, *, item_features: Any = None, threads: int | None = None
    ) -> Self:
        data = None if data is None else self._read_update(data)
        self._is_updated, threads = True, self._resolve_threads(threads)
        self.ranker.update(data, item_features=item_features, threads=threads)
        if Capability.ITEM_FEATURES not in self.rater.capabilities:
            item_features = None
        self.rater.update(data, item_features=item_features, threads=threads)
        return self._combine_results()

    def predict(self, pairs: Any, *, threads: int | None = None, **columns: Any) -> Result:
        return self.rater.predict(pairs, threads=self._resolve_threads(threads), **columns)

    def check_no_leakage(self) -> None:
        self.ranker.check_no_leakage()

    def state_dict(self, prefix: str) -> dict[str, Any]:
        return {
            f"{prefix}:": self.name,
            f"{prefix}.info": self.info,
            **self.ranker.state_dict(f"{prefix}.ranker"),
            **self.rater.state_dict(f"{prefix}.rater"),
        }

    def __repr__(self) -> str:
        return f"{self.name}({self.ranker!r}, {self.rater!r})"

    @property
    def recommends_repeats(self) -> bool:
        return self.ranker.recommends_repeats

    @property
    def _ranker(self) -> Model[Any]:
        return self.ranker._ranker

    @property
    def _rater(self) -> Model[Any]:
        return self.rater._rater

    def _read_update(self, data: Any) -> Interactions:
        return self.rater._read_update(self.ranker._read_update(data))

    def _combine_results(self, info: dict[str, Any] | None = None) -> Self:
        """Adopt the ranker's fitted state, with ``info`` or else one that describes both models."""
        fitted = self.ranker._fitted
        info = info or {
            "method": self.name,
            "settings": {},
            "repeats": fitted.metadata.repeats,
            "input": fitted.metadata.input_info,
            "notes": list(dict.fromkeys(self.ranker.info["notes"] + self.rater.info["notes"])),
        }
        self._fit_result = replace(fitted, info=info)
        return self
