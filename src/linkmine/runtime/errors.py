"""Exception classes, and helpers that build their messages."""

from importlib.util import find_spec

# Import names that differ from the name to install.
_PIP_REQUIREMENTS = {
    "cupy": "'cupy-cuda13x[ctk]'",
    "faiss": "faiss-cpu",
    "psycopg": "'psycopg[binary]'",
    "sklearn": "scikit-learn",
}


class LinkmineError(Exception):
    """Base class of every error below."""


class InputError(LinkmineError, ValueError):
    """A file, table or argument cannot be used. The message names the cause and the remedy."""


class ConvergenceError(LinkmineError, ArithmeticError):
    """An iterative method did not reach its tolerance."""


class MissingPackageError(LinkmineError, ImportError):
    """An optional package is needed and is not installed."""


def summarize_error(error: BaseException, message: str | None = None) -> str:
    """Return the first line of a library's error message, or of ``message`` if that is given."""
    text = str(error) if message is None else message
    return (text.strip() or type(error).__name__).splitlines()[0][:200]


def check_packages(purpose: str, *packages: str) -> None:
    """Raise, naming the install command, unless all these optional packages are installed."""
    if missing := " ".join(
        _PIP_REQUIREMENTS.get(name, name) for name in packages if not find_spec(name)
    ):
        raise MissingPackageError(f"{purpose} needs more packages: pip install {missing}")
