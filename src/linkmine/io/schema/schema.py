"""A reading of a table: its kind, its layout and its column roles, with the evidence for them."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters, format_values

type Kind = Literal["graph", "baskets", "ratings", "vectors"]
type Pins = Mapping[str, Any]
"""The reader arguments that fix parts of a schema, such as ``item`` and ``layout``."""

_NEGATED_FLAGS = {"directed": "--undirected", "explicit": "--implicit"}


class Evidence(NamedTuple):
    """An observation, and how far it favours a reading (above 0) or counts against it."""

    score: float
    text: str


@dataclass(frozen=True)
class Schema:
    """How a file or table is read. Get one from `linkmine.infer_schema`.

    Attributes
    ----------
    kind
        ``graph``, ``baskets``, ``ratings`` (or events), or ``vectors``.
    layout
        How the rows hold the data, or the name of a format that declares it.
    roles
        For each role that is filled, its columns: names, or positions from 1 if there are none.
    unused
        The columns that are not part of the data. A graph keeps them as edge attributes.
    evidence
        The observations that decided, as pairs of a score and a sentence.
    options
        The arguments that make the kind's reader take this reading without inference.
    """

    kind: Kind
    layout: str
    indices: dict[str, list[int]] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    kind_evidence: Evidence = Evidence(0, "")  # noqa: RUF009
    settings: dict[str, Any] = field(default_factory=dict)
    """Decisions other than columns, such as ``list_separator``."""
    column_names: list[str | int] = field(default_factory=list)
    unused: list[str | int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return sum(item.score for item in self.evidence)

    @property
    def roles(self) -> dict[str, Any]:
        roles = {
            role: [self.column_names[i] for i in columns] for role, columns in self.indices.items()
        }
        return {
            role: columns[0] if len(columns) == 1 else columns
            for role, columns in roles.items()
            if columns
        }

    def get_index(self, role: str) -> int | None:
        """Return the position from 0 of the first column in ``role``, or None."""
        return next(iter(self.indices.get(role, ())), None)

    def assign(self, role: str, indices: list[int], *evidence: Evidence) -> Schema:
        """Return this reading with ``role`` given to the columns at ``indices``."""
        return replace(
            self, indices=self.indices | {role: indices}, evidence=[*self.evidence, *evidence]
        )

    def format_flags(self) -> str:
        """Return `options` as command-line arguments."""
        words = []
        for name, value in self.options.items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(value, bool):
                words.append(flag if value else _NEGATED_FLAGS.get(name, f"--no-{flag[2:]}"))
            else:
                values = value if isinstance(value, list) else [value]
                words += [word for element in values for word in (flag, str(element))]
        return shlex.join(words)

    def format_arguments(self) -> str:
        """Return `options` as Python arguments."""
        return ", ".join(
            f"{'kind' if name == 'as' else name}={value!r}" for name, value in self.options.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the evidence, as ``info["schema"]`` has it."""
        return {
            name: getattr(self, name) for name in ("kind", "layout", "roles", "unused", "options")
        }

    def __str__(self) -> str:
        roles = {
            role: columns
            if not isinstance(columns, list) or len(columns) < 9
            else [*columns[:8], "..."]
            for role, columns in self.roles.items()
        }
        evidence = [self.kind_evidence, *sorted(self.evidence, reverse=True)]
        lines = [
            f"kind: {self.kind}",
            f"layout: {self.layout}",
            *(f"{role}: {columns!r}" for role, columns in roles.items()),
            *[f"unused: {format_values(self.unused, 30)}"] * bool(self.unused),
            "evidence:",
            *(f"  {score:+.1f} {text}" for score, text in evidence if score),
            f"options: {self.format_flags()}",
        ]
        return "\n".join(map(escape_control_characters, lines))

    def __repr__(self) -> str:
        return f"<Schema: {self.kind}, {self.layout}, {self.format_arguments()}>"


class AmbiguousSchemaError(InputError):
    """A table has several plausible readings, which are in ``readings`` as `Schema` objects."""

    def __init__(self, message: str, readings: list[Schema] | None = None) -> None:
        super().__init__(message)
        self.readings = readings or []
