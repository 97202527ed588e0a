"""Out-of-core construction of graphs that are larger than memory."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from linkmine.data.graph import Graph
from linkmine.io.atomic_write import check_destination
from linkmine.io.graphs.reader import read_graph
from linkmine.io.graphs.writer import write_graph
from linkmine.io.source import PathLike
from linkmine.runtime.allocator import FileAllocator, use_allocator
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import get_memory_limit
from linkmine.runtime.validation import check_float


@contextmanager
def on_disk(folder: PathLike | None = None, memory: float | None = None) -> Iterator[None]:
    """Work out of core: graphs read or generated in this block keep large arrays in files.

    Parameters
    ----------
    folder
        The directory for the temporary files. They are unlinked at once, so their space is freed
        with their graph or the process.
    memory
        The approximate memory budget in gigabytes, excluding the page cache. The default is half
        of the memory limit.

    Examples
    --------
    >>> import linkmine as lm
    >>> with on_disk(memory=1):
    ...     lm.generate.copying(1000, 7).n_nodes
    1000
    """
    budget = (
        get_memory_limit() / 2 if memory is None else 1e9 * check_float("memory", memory, 0.0, 1e6)
    )
    if not (directory := Path(folder or tempfile.gettempdir()).expanduser()).is_dir():
        raise InputError(f"folder must be an existing directory, not {directory}")
    with use_allocator(FileAllocator(directory, budget)):
        yield


def convert(
    sources: PathLike | Sequence[PathLike],
    path: PathLike,
    *,
    memory: float | None = None,
    **reading: Any,
) -> Graph:
    """Convert edge files of any size to a saved graph, out of core, and open it.

    Temporary files are created in the directory of ``path``, and ``memory`` is as for `on_disk`.
    The other arguments are those of `linkmine.read_graph`.
    """
    destination = check_destination(path, [".lmk"])
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if destination == Path(source).expanduser().resolve():
            raise InputError(f"{path} is an input: write to another file")
    with on_disk(destination.parent, memory):
        write_graph(read_graph(sources, **reading), path)
        return read_graph(path)
