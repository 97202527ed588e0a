"""The components of a report. Every string here is plain text, which the template escapes."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from linkmine.runtime.errors import LinkmineError

SECTION_ERRORS = (LinkmineError, MemoryError)
"""The errors that fail one section instead of the whole report."""


@dataclass(frozen=True)
class CommandFormatter:
    """Formats the commands that reproduce a report, from the input's path and reading options."""

    arguments: Sequence[str]

    def with_options(self, *options: str) -> CommandFormatter:
        """Return a copy with further reading options."""
        return CommandFormatter([*self.arguments, *options])

    def format(self, command: str, *options: str) -> str:
        """Return the shell command line of ``command`` on the input."""
        return shlex.join(["linkmine", command, *self.arguments, *options])


@dataclass(frozen=True)
class Leaderboard:
    """The top rows by one measure. If there are none, ``note`` gives the reason."""

    title: str
    description: str
    rows: Sequence[tuple[str, float]]
    note: str = ""
    command: str = ""


@dataclass(frozen=True)
class Heatmap:
    """A shaded matrix with a value from -1 to 1, and a caption, for each pair of ``names``."""

    names: list[str]
    cells: dict[tuple[str, str], tuple[float, str]]


@dataclass(frozen=True)
class Table:
    """A table whose first ``text_column_count`` columns are text, and the rest numeric."""

    headings: list[str]
    rows: list[list[str]]
    text_column_count: int


@dataclass(frozen=True)
class Section:
    """One topic. Its findings go at the top of the page; other fields render in field order."""

    title: str
    findings: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    paragraphs: list[str] = field(default_factory=list)
    figure: Figure | None = None
    leaderboards: list[Leaderboard] = field(default_factory=list)
    table: Table | None = None
    heatmap: Heatmap | None = None
    command: str = ""
    """The commands that reproduce the section, one per line."""


def compute_sections[*Arguments](
    title: str, compute: Callable[[*Arguments], Section | list[Section]], *arguments: *Arguments
) -> list[Section]:
    """Return ``compute(*arguments)``, or if it fails a section ``title`` with the cause."""
    try:
        sections = compute(*arguments)
    except SECTION_ERRORS as error:
        return [build_failure_section(title, error)]
    return sections if isinstance(sections, list) else [sections]


def build_failure_section(title: str, error: BaseException) -> Section:
    """Return a section that says why it could not be computed."""
    return Section(title, paragraphs=[f"This could not be computed: {describe_error(error)}."])


def describe_error(error: BaseException) -> str:
    """Return the cause of one of `SECTION_ERRORS` as a clause."""
    return str(error).rstrip(".") if isinstance(error, LinkmineError) else "memory ran out"
