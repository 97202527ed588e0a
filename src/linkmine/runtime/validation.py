"""Validation of scalar arguments. Each check returns the value as a built-in type."""

from collections.abc import Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any

from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values

_UNBOUNDED = 2**62  # messages omit a maximum that is this large


def check_int(name: str, value: Any, minimum: int, maximum: int = _UNBOUNDED) -> int:
    """Raise `InputError` unless ``value`` is an integer in the closed range."""
    _check_range(name, value, minimum, maximum, Integral)
    return int(value)


def check_float(name: str, value: Any, minimum: float = 0.0, maximum: float = 1e12) -> float:
    """Raise `InputError` unless ``value`` is a finite number in the closed range."""
    _check_range(name, value, minimum, maximum, Real)
    return float(value)


def check_choice[Choice](name: str, value: Any, choices: Sequence[Choice]) -> Choice:
    """Raise `InputError` unless ``value`` equals one of ``choices``."""
    value = _unwrap_scalar(value)
    if value not in choices:
        raise InputError(
            f"{name} must be one of {format_values(choices)}, not {format_value(value)}"
        )
    return choices[choices.index(value)]


def check_seed(seed: Any) -> int:
    """Raise `InputError` unless ``seed`` can seed a random generator."""
    return check_int("seed", seed, 0, 2**63)


def _check_range(name: str, value: Any, minimum: float, maximum: float, number_type: type) -> None:
    value = _unwrap_scalar(value)
    is_number = isinstance(value, number_type) and not isinstance(value, bool)
    if is_number and minimum <= value <= maximum and isfinite(value):
        return
    is_open = maximum >= _UNBOUNDED and not (is_number and value > maximum)
    noun = "an integer" if number_type is Integral else "a number"
    upper_bound = "up" if is_open else f"to {maximum:,.13g}"
    raise InputError(
        f"{name} must be {noun} from {minimum:g} {upper_bound}, not {format_value(value)}"
    )


def _unwrap_scalar(value: Any) -> Any:
    import numpy as np  # deferred, because the command line imports this module at start-up

    return value.item() if isinstance(value, np.generic) else value
