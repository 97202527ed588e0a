"""Creating an `Engine` from the public ``engine`` argument."""

from collections.abc import Collection
from typing import Any

from linkmine.runtime.errors import InputError, check_packages
from linkmine.runtime.messages import format_value
from linkmine.scale.engine import DiskEngine, Engine

ALL_ENGINES = ("disk", "dask", "gpu")


def create_engine(
    engine: Any, threads: int | None, task: str, supported: Collection[str] = ALL_ENGINES
) -> Engine:
    """Return the engine that ``engine`` names, or raise if ``task`` does not support it.

    ``engine`` is None, ``memory``, ``disk``, ``gpu``, ``dask``, or a Dask address, client or
    cluster.
    """
    if engine is None:
        return Engine(threads)
    if isinstance(engine, Engine):
        return engine
    is_string = isinstance(engine, str)
    is_cluster = ":" in engine if is_string else hasattr(engine, "scheduler_info")
    name = "dask" if is_cluster else engine.lower() if is_string else None
    if name != "memory" and name not in supported:
        dask_hint = ", or a Dask scheduler's address or client" * ("dask" in supported)
        choices = ", ".join(["memory", *supported])
        raise InputError(f"{task} has no engine {format_value(engine)}: use {choices}{dask_hint}")
    if name == "dask":
        check_packages("The dask engine", "distributed")
        from linkmine.scale.dask_client import resolve_client
        from linkmine.scale.dask_engine import DaskEngine

        return DaskEngine(resolve_client(engine if is_cluster else None), threads)
    if name == "gpu":
        check_packages("The gpu engine", "cupy")
        from linkmine.scale.gpu import GpuEngine

        return GpuEngine(threads)
    return DiskEngine(threads) if name == "disk" else Engine(threads)
