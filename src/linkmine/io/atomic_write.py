"""Writing a file atomically, and without losing a concurrent writer's change."""

import gzip
import os
import secrets
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from linkmine.io.source import PathLike, get_suffix
from linkmine.runtime.errors import InputError
from linkmine.runtime.progress import log_progress

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_LOCK_TIMEOUT = 3600


class FileVersion(NamedTuple):
    """The identity (inode, size, modification time) and mode of a file when it was read."""

    path: Path
    identity: tuple[int, int, int]
    mode: int

    @classmethod
    def read(cls, path: PathLike) -> FileVersion:
        status = (resolved := Path(path).expanduser().resolve()).stat()
        identity = status.st_ino, status.st_size, status.st_mtime_ns
        return cls(resolved, identity, stat.S_IMODE(status.st_mode))

    def is_outdated(self) -> bool:
        """Return whether the path now holds other content."""
        return self.path.exists() and self.read(self.path).identity != self.identity


def check_destination(path: PathLike, suffixes: Collection[str] | None = None) -> Path:
    """Raise early if ``path`` cannot be written. Return the resolved path."""
    if suffixes is not None and get_suffix(path) not in suffixes:
        raise InputError(
            f"cannot infer the format of {path}: its extension must be one of {', '.join(suffixes)}"
        )
    destination = Path(path).expanduser().resolve()  # replace a symlink's target, not the link
    if destination.exists() and not destination.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not destination.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no directory {Path(path).parent}")
    if destination.exists() and not os.access(destination, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    with _translate_errors(path):
        with suppress(FileNotFoundError):
            destination.stat()  # which fails for a name that is too long
        tempfile.TemporaryFile(dir=destination.parent).close()
    return destination


@contextmanager
def open_atomic(path: PathLike, max_mode: int = 0o777) -> Iterator[IO[bytes]]:
    """Open a new file that replaces ``path`` only if the block ends normally.

    A name that ends in ``.gz`` is compressed. A file that is replaced keeps its permissions, and a
    new one grants the group and others at most the permissions in ``max_mode``.
    """
    destination, max_mode = check_destination(path), max_mode | stat.S_IRWXU
    temporary_path = _get_sibling_path(destination, f"{secrets.token_hex(4)}.part")
    try:
        with _translate_errors(path):
            exists = destination.exists()
            mode = stat.S_IMODE(destination.stat().st_mode) if exists else max_mode & 0o666
            with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
                if exists:
                    temporary_path.chmod(mode)  # os.open applied the umask
                if os.fspath(path).lower().endswith(".gz"):
                    with gzip.GzipFile("", "wb", 4, file, mtime=0) as compressed:
                        yield cast(IO[bytes], compressed)
                else:
                    yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_destination(path: PathLike, timeout: float = _LOCK_TIMEOUT) -> Iterator[None]:
    """Exclude other processes and threads that lock ``path``, from reading it to writing it."""
    from filelock import FileLock, Timeout

    lock = FileLock(_get_sibling_path(check_destination(path), "lock"), is_singleton=True)
    with _translate_errors(path):
        try:
            with suppress(Timeout):
                lock.acquire(0)
            if not lock.is_locked:
                if timeout:
                    log_progress(f"Waiting for another process that is updating {path}.")
                lock.acquire(timeout)
        except Timeout:
            raise InputError(f"cannot write {path}: another process is updating it") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1 and os.name == "posix":  # filelock's waiters check for this
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _get_sibling_path(destination: Path, suffix: str) -> Path:
    return destination.with_name(f".{destination.name[:60]}.{suffix}")


@contextmanager
def _translate_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
