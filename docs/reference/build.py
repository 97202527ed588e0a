"""Generate the two reference pages from the code: ``python docs/reference/build.py``."""

import inspect
import re
from annotationlib import Format
from importlib import import_module
from pathlib import Path

import typer

import linkmine
from linkmine.cli.app import app

PACKAGES = (
    "linkmine linkmine.rank linkmine.network linkmine.generate linkmine.generate.demo "
    "linkmine.rules linkmine.recommend linkmine.recommend.metrics linkmine.recommend.overview "
    "linkmine.influence linkmine.learn linkmine.scale linkmine.report linkmine.serve"
)
# Public, but not in ``__all__``, because a star import would then require an optional dependency.
LAZY_NAMES = {"linkmine.learn": ["GraphClassifier"]}
INTERNAL_MEMBERS = {
    *("assemble", "restore", "from_fitted", "preview", "get_hyperparameter_specs"),
    *("state_dict", "from_state_dict", "check_no_leakage"),
}
PROSE_SECTIONS = ("Notes", "References", "See Also")
TABLE_HEADER = "| Argument | Type | Description |\n|---|---|---|\n"


def format_docstring(obj):
    """Convert a NumPy docstring to Markdown, without its examples."""
    text = re.sub(r"``(.+?)``", r"`\1`", inspect.getdoc(obj) or "")
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-+\n", text)
    paragraphs = [summary.partition("\n\n>>> ")[0]]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = body.partition("\n\n>>> ")[0]
        if title in PROSE_SECTIONS:
            paragraphs.append(f"{title}: {body}")
        elif title != "Examples":
            entries = re.findall(r"(?m)^(\S.*)\n((?: .*\n?)*)", body + "\n")
            bullet = "-" if title in ("Parameters", "Attributes") else f"- {title}"
            items = (f"{bullet} `{name}`: {' '.join(entry.split())}" for name, entry in entries)
            paragraphs.append("\n".join(items))
    return "\n\n".join(paragraphs)


def format_signature(name, function):
    """Format a signature without its annotations."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}`"


def list_members(cls, public_objects):
    """List the documented methods and properties of ``cls`` that no public base class covers."""
    covered = {
        ancestor for base in cls.__mro__[1:] if base in public_objects for ancestor in base.__mro__
    }
    # The base classes of the top-level dataset types are internal interfaces.
    bases = [cls] if cls.__name__ in linkmine.__all__ else cls.__mro__
    names = dict.fromkeys(name for base in bases if base not in covered for name in vars(base))
    return [name for name in names if is_documented_member(cls, name)]


def is_documented_member(cls, name):
    """Return whether ``name`` is a public method or property with a docstring from linkmine."""
    if name.startswith("_") or name in INTERNAL_MEMBERS:
        return False
    member = getattr(cls, name)
    function = member.fget if isinstance(member, property) else member
    # Excludes the methods that scikit-learn injects into its subclasses.
    is_linkmine = (getattr(function, "__module__", None) or "").startswith("linkmine.")
    return is_linkmine and inspect.isroutine(function) and bool(function.__doc__)


def get_exports(package):
    """Return the public objects of ``package`` by name."""
    names = [*package.__all__, *LAZY_NAMES.get(package.__name__, ())]
    return {name: getattr(package, name) for name in names}


def generate_python_reference():
    """Yield the paragraphs of the Python reference."""
    yield "# Python reference"
    yield "Every public name, after `import linkmine as lm`. The page is built from the docstrings."
    exports = {package: get_exports(package) for package in map(import_module, PACKAGES.split())}
    public_objects = [obj for objects in exports.values() for obj in objects.values()]
    for package, objects in exports.items():
        yield f"## {package.__name__.replace('linkmine', 'lm', 1)}\n\n{format_docstring(package)}"
        for name, obj in objects.items():
            if inspect.isfunction(inspect.unwrap(obj)):
                yield f"### {name}\n\n{format_signature(name, obj)}\n\n{format_docstring(obj)}"
            elif inspect.isclass(obj):
                yield f"### {name}"
                # Datasets, results and TypedDicts are not constructed by users.
                if package is not linkmine and not (hasattr(obj, "top") or issubclass(obj, dict)):
                    yield format_signature(name, obj)
                yield format_docstring(obj)
                for member_name in list_members(obj, public_objects):
                    member, label = getattr(obj, member_name), f".{member_name}"
                    heading = format_signature(label, member) if callable(member) else f"`{label}`"
                    yield f"**{heading}**\n\n{format_docstring(member)}"


def format_parameter_row(parameter):
    """Format a command's argument or option as a table row."""
    if parameter.opts[0].startswith("-"):
        names = [*parameter.opts, *parameter.secondary_opts]
    else:
        names = [(parameter.metavar or parameter.name).strip("[].").upper()]
    type_name = parameter.bare_type()
    description = parameter.help
    if (
        parameter.default is not None
        and parameter.default is not False
        and "default" not in description.lower()
    ):
        description += f" Default: {parameter.default}."
    return f"| {', '.join(f'`{name}`' for name in names)} | {type_name} | {description} |"


def generate_command_reference():
    """Yield the paragraphs of the command reference. Each help panel is tabulated once."""
    yield "# Command reference"
    yield "The page is built from `linkmine COMMAND --help`."
    rows_by_panel = {}
    for name, command in typer.main.get_command(app).commands.items():
        rows, options_by_panel = [], {}
        for parameter in command.params:
            if panel := parameter.rich_help_panel:
                options_by_panel.setdefault(panel, []).append(f"`{parameter.opts[0]}`")
                rows_by_panel.setdefault(panel, set()).add(format_parameter_row(parameter))
            else:
                rows.append(format_parameter_row(parameter))
        yield f"## {name}\n\n{command.help}\n\n{TABLE_HEADER}" + "\n".join(rows)
        for panel, options in options_by_panel.items():
            anchor = panel.lower().replace(" ", "-").replace("'", "")
            yield f"[{panel}](#{anchor}): {', '.join(options)}."
    for panel, rows in rows_by_panel.items():
        yield f"## {panel}\n\n{TABLE_HEADER}" + "\n".join(sorted(rows))


def build_pages():
    """Return the text of each page by its path."""
    pages = {"python.md": generate_python_reference(), "commands.md": generate_command_reference()}
    return {
        Path(__file__).with_name(name): "\n\n".join(paragraphs) + "\n"
        for name, paragraphs in pages.items()
    }


if __name__ == "__main__":
    for path, text in build_pages().items():
        path.write_text(text, encoding="utf-8")
