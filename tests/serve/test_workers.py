"""Several worker processes: shared events and metrics, model swaps, SIGKILL and shutdown."""

import itertools
import json
import os
import re
import selectors
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException

import pytest
from prometheus_client.parser import text_string_to_metric_families

import linkmine as lm
from linkmine import recommend as rc
from tests.serve.client import Client
from tests.serve.test_events import get_amounts
from tests.serve.test_resilience import wait_until
from tests.serve.test_server import send_request

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")


@contextmanager
def start_workers(directory):
    """Yield the supervisor, its port, and the process ids of its two workers."""
    pairs = [("ann", "a"), ("bo", "b"), ("bo", "c")]
    rc.Popularity().fit(lm.read_interactions(pairs)).save(directory / "model.lmk")
    (directory / "stock.csv").write_text("item,stock\na,1\nb,1\nc,0\n")
    arguments = "serve model.lmk --events events.db --catalogue stock.csv --workers 2 --port 0"
    with subprocess.Popen(
        [sys.executable, "-m", "linkmine", *arguments.split()],
        cwd=directory,
        env=os.environ | {"TMPDIR": str(directory)},
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            output = ""
            while not (match := re.search(r"127.0.0.1:(\d+)", output)):
                line = process.stderr.readline()
                assert line, output
                output += line
            yield process, int(match[1]), set(map(int, re.findall(r"Worker (\d+)", output)))
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def send_to_other_worker(port, worker, path, body=None):
    """Suspend ``worker``, and send a request on a connection that is served nevertheless."""
    with ExitStack() as stack:
        os.kill(worker, signal.SIGSTOP)
        stack.callback(os.kill, worker, signal.SIGCONT)
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(30):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", port, timeout=60)))
            connection.request("GET", "/health")
            selector.register(connection.sock, selectors.EVENT_READ, connection)
        connection = selector.select(60)[0][0].data
        connection.getresponse().read()
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, content, {"Content-Type": "application/json"})
        return json.loads(connection.getresponse().read())


def read_metric(port, name, **labels):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"linkmine_{name}" and labels.items() <= sample.labels.items()
    )


def test_workers_share_events_metrics_and_model_swaps_and_stop_cleanly(tmp_path, linkmine):
    def fetch_items(suspended, user):
        response = send_to_other_worker(port, suspended, f"/recommend?user={user}")
        return [entry["item"] for entry in response["items"]]

    with start_workers(tmp_path) as (process, port, (first, second)):
        for user, writer, reader in ("cy", first, second), ("di", second, first):
            assert fetch_items(writer, user) == ["a", "b"]
            send_to_other_worker(port, reader, "/events", {"events": [{"user": user, "item": "a"}]})
            assert fetch_items(writer, user) == ["b"]
            send_request(port, f"/{user}")
        with pytest.raises(lm.InputError, match="cannot listen"):
            lm.serve.run(tmp_path / "model.lmk", port=port, workers=2)
        assert read_metric(port, "requests_total", route="/recommend", status="200") == 4
        assert read_metric(port, "request_duration_seconds_count", route="/recommend") == 4
        assert read_metric(port, "requests_total", route="other", status="404") == 2
        assert read_metric(port, "workers") == read_metric(port, "unlearnt_events") == 2
        linkmine("update", "model.lmk", "--events", "events.db", "-o", "model.lmk")
        wait_until(
            lambda: read_metric(port, "reloads_total", source="model", outcome="loaded") == 2
        )
        assert read_metric(port, "unlearnt_events") == 0
        os.kill(first, signal.SIGKILL)
        next(line for line in process.stderr if f"Replacing worker {first}" in line)
        wait_until(lambda: read_metric(port, "workers") == 2)
        assert read_metric(port, "events_total") == 2
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]  # every worker closed the pipe
        assert not list(tmp_path.glob("linkmine-metrics-*"))


def test_acknowledged_events_survive_sigkill_and_are_learnt_once(tmp_path, linkmine):
    attempted, acknowledged, keys = [], [], itertools.count()

    def post_until_killed():
        with suppress(OSError, HTTPException):
            for key in keys:
                attempted.append(event := {"user": "cy", "item": "a", "id": key})
                assert send_request(port, "/events", {"events": [event]})[0] == 200
                acknowledged.append(str(key))

    with ThreadPoolExecutor(4) as pool, start_workers(tmp_path) as (process, port, workers):
        futures = [pool.submit(post_until_killed) for _ in range(4)]
        wait_until(lambda: len(acknowledged) > 40 or any(future.done() for future in futures))
        for process_id in process.pid, workers.pop():
            os.kill(process_id, signal.SIGKILL)
        process.communicate(timeout=60)  # the other worker exits by itself
        assert [future.result() for future in futures] == [None] * 4
    with closing(sqlite3.connect(tmp_path / "events.db")) as database:
        stored = {key for (key,) in database.execute("SELECT key FROM events")}
    assert stored >= set(acknowledged)
    client = Client(tmp_path / "model.lmk", events=tmp_path / "events.db")
    assert client.post_events(*attempted)[1]["duplicates"] == len(stored)
    for _ in range(2):
        assert linkmine("update", "model.lmk", "--events", "events.db", "-o", "model.lmk")[0] == 0
        assert get_amounts(lm.load(tmp_path / "model.lmk"))["cy", "a"] == len(attempted)
