"""Hyperparameters: dataclass fields that declare their valid values and their search step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from linkmine.runtime.validation import check_choice, check_float, check_int


@dataclass(frozen=True)
class HyperparameterSpec:
    """Either ``choices`` or a closed range, which is of integers if ``minimum`` is an integer."""

    minimum: float
    maximum: float
    choices: Sequence[object]
    step: float | None
    """The factor by which `auto` increases and decreases the value."""

    def check(self, name: str, value: Any) -> Any:
        """Return ``value`` as a built-in type, or raise `InputError`."""
        if self.choices:
            return check_choice(name, value, self.choices)
        if isinstance(self.minimum, int):
            return check_int(name, value, self.minimum, int(self.maximum))
        return check_float(name, value, self.minimum, self.maximum)

    def list_adjacent_values(self, value: float) -> list[float]:
        """Return the valid values one ``step`` above and below ``value``."""
        if self.step is None or not value:
            return []
        round_value = round if isinstance(self.minimum, int) else round_significant
        values = round_value(value * self.step), round_value(value / self.step)
        return [v for v in values if self.minimum <= v <= self.maximum and v != value]


def hyperparameter(
    default: Any,
    minimum: float = 0.0,
    maximum: float = 1e12,
    *,
    choices: Sequence[object] = (),
    step: float | None = None,
) -> Any:
    """Declare a dataclass field as a hyperparameter. A default of None depends on the data."""
    spec = HyperparameterSpec(minimum, maximum, choices, step)
    return field(default=default, metadata={"spec": spec})


def round_significant(value: float) -> float:
    """Round to two significant digits, so that a derived default is easy to read and retype."""
    return float(f"{value:.2g}")


def format_call(name: str, arguments: Mapping[str, object]) -> str:
    """Format a constructor call with keyword ``arguments``."""
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
