"""The data classes that define a benchmark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Case:
    """One input, prepared on disk, with whatever its contenders must agree on."""

    name: str
    path: Path
    parameters: dict[str, Any] = field(default_factory=dict)
    reference: np.ndarray | None = None


class Trial(NamedTuple):
    """A prepared contender: the call to time, and an untimed function that extracts its answer."""

    run: Callable[[], Any]
    extract_answer: Callable[[Any], Any] = np.asarray


@dataclass(frozen=True)
class Contender:
    """One library's implementation of a job.

    ``prepare(case, setting)`` imports the library and builds its own form of the input. Settings
    run from fast to accurate, and the first whose answer passes the job's check is the one timed.
    """

    prepare: Callable[[Case, Any], Trial]
    settings: tuple[Any, ...] = (None,)
    target: float | None = None
    """The ratio that linkmine aims at against this peer, if it differs from the job's."""


@dataclass(frozen=True)
class Job:
    """A task, its inputs, the libraries that do it, and the error tolerance of an answer."""

    cases: Callable[[Path | None, Path, float], Iterable[tuple[str, Callable[[], tuple]]]]
    """Given the data directory, a scratch directory and a scale, yields each input's name and a
    function that returns the rest of its `Case`."""
    contenders: dict[str, Contender]
    target: float
    error: Callable[[np.ndarray, np.ndarray], float] = lambda answer, reference: float(
        not np.array_equal(answer, reference)
    )
    tolerance: float = 0.0
    targets_by_input: dict[str, float] = field(default_factory=dict)
    """Other targets, by the first word of an input's name."""
    is_accuracy_metric: bool = False
    """Whether an answer is a measure of accuracy, by which a peer may be worse or better."""
