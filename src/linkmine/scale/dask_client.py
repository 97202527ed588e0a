"""Connecting to a Dask cluster, or starting a local one."""

import atexit
import logging
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster, Security
from distributed.core import Status

from linkmine.runtime.errors import InputError
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.progress import log_progress

_LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT = 4
_STARTUP_TIMEOUT = 60
_MAX_LOCAL_WORKERS = 4
_clients: dict[Any, Any] = {}


def resolve_client(target: Any) -> Any:
    """Return a client for ``target``: a client, a cluster, a scheduler address or None.

    None means the current client, or else a new local cluster. Clients that are created here are
    cached until the process exits.
    """
    if isinstance(target, Client):
        if target.status != "running":
            raise InputError("that Dask client is closed")
        return target
    if not isinstance(target, str | None) and target.status != Status.running:
        raise InputError("that Dask cluster is closed")
    if target not in _clients or _clients[target].status != "running":
        if target is None:
            with suppress(ValueError):  # there is no current client
                return Client.current()
        _clients[target] = _start_local_cluster() if target is None else _connect(target)
    return _clients[target]


def _connect(address: Any) -> Any:
    is_tls = isinstance(address, str) and address.lower().startswith(("tls://", "wss://"))
    if is_tls and not Security().tls_ca_file:
        raise InputError(
            f"{address} needs TLS settings. Set distributed.comm.tls.ca-file, client.cert and "
            "client.key in Dask's configuration, or pass a Client that has them"
        )
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    atexit.register(client.close)
    return client


def _start_local_cluster() -> Any:
    """Start workers as subprocesses, because Dask's own spawning re-runs the user's script.

    A scheduler executes any code that it receives, so a temporary TLS key excludes the machine's
    other users.
    """
    core_count = resolve_thread_count(None)
    n_workers, web_address = min(core_count, _MAX_LOCAL_WORKERS), f"{_LOOPBACK}:0"
    log_progress(f"Starting {n_workers} Dask workers on this machine.")
    atexit.register((stack := ExitStack()).close)
    security = Security.temporary()
    key_directory = tempfile.TemporaryDirectory()
    key_path = Path(stack.enter_context(key_directory), "cluster.pem")
    key_path.write_text(security.tls_worker_key + security.tls_worker_cert)
    scheduler_options = {"dashboard": False, "dashboard_address": web_address}
    cluster = stack.enter_context(
        LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tls://",
            security=security,
            dashboard_address=None,
            scheduler_kwargs=scheduler_options,
            silence_logs=logging.CRITICAL,
        )
    )
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", _LOOPBACK, "--no-nanny", "--no-dashboard"]
    command += ["--dashboard-address", web_address]
    command += [f"--nthreads={core_count // n_workers}", "--memory-limit=0", "--death-timeout=10"]
    command += ["--protocol=tls", f"--tls-ca-file={key_path}", f"--tls-cert={key_path}"]
    command += [f"--tls-key={key_path}"]
    for _ in range(n_workers):
        worker = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        stack.enter_context(worker)
        stack.callback(worker.kill)
    client = Client(cluster.scheduler_address, security=security, set_as_default=False)
    stack.enter_context(client)
    client.wait_for_workers(n_workers, _STARTUP_TIMEOUT)
    key_directory.cleanup()  # every worker has read the key, which Ctrl-C would leave on disk
    return client
