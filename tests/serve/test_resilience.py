"""Stalled clients, failed loads, and mounting in another application."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from fastapi import FastAPI

import linkmine as lm
from linkmine import recommend as rc
from linkmine.serve import create_app, reloader
from linkmine.serve.middleware import AccessMiddleware
from tests.serve.test_server import KEY, send_request

SERVER_SCRIPT = """
import logging, resource, sys
from linkmine.serve import connections, middleware, run
connections.READ_TIMEOUT = middleware.READ_TIMEOUT = {timeout}
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
logging.basicConfig(level="INFO")
run(sys.argv[1], port=0)
"""
HALF_SENT_POST = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"


@pytest.fixture
def model_path(tmp_path):
    rc.Popularity().fit(lm.read_interactions([("ann", "a"), ("bo", "b")])).save(tmp_path / "m.lmk")
    return tmp_path / "m.lmk"


@contextmanager
def start_server(model_path, timeout):
    """Yield the process, its port, and a function that opens a connection and sends bytes."""
    command = [sys.executable, "-c", SERVER_SCRIPT.format(timeout=timeout), model_path]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        port = next(
            int(match[1]) for line in process.stderr if (match := re.search(r"1:(\d+),", line))
        )

        def connect(content):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            client.sendall(content)
            return client

        yield process, port, connect


def test_stalled_connections_are_closed(model_path):
    with start_server(model_path, 0.5) as (_, _, connect):
        silent, half_header, half_body = map(connect, (b"", b"GET /health HT", HALF_SENT_POST))
        assert silent.recv(99) == half_header.recv(99) == b""
        assert half_body.recv(99).startswith(b"HTTP/1.1 408")


def test_stalled_connections_block_neither_others_nor_shutdown(model_path):
    with start_server(model_path, 3600) as (process, port, connect):
        for index in range(400):
            connect(HALF_SENT_POST * (index % 2))
            if index % 50 == 0:
                assert send_request(port, "/health")[0] == 200
        assert send_request(port, "/recommend?user=ann")[0] == 200
        process.terminate()
        process.communicate(timeout=60)


def send_asgi_get(app, path, root_path="", client="127.0.0.1", **headers):
    """Send a request straight to an ASGI application, with no lifespan events."""
    messages = []
    fields = [
        (name.encode(), value.encode()) for name, value in (headers | {"host": "localhost"}).items()
    ]
    scope = {
        "type": "http",
        "method": "GET",
        "path": path,
        "root_path": root_path,
        "client": (client, 1),
    }

    async def send(message):
        messages.append(message)

    asyncio.run(app(scope | {"headers": fields, "query_string": b"user=ann"}, None, send))
    return messages[0]["status"], json.loads(messages[1]["body"])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_mounted_application_reloads_and_retries(model_path, monkeypatch):
    (parent := FastAPI()).mount("/models", create_app(model_path, api_key=KEY))
    failures, load_model = [MemoryError()] * 2, reloader.load_model

    def fail_twice(path):
        if path == model_path and failures:
            raise failures.pop()
        return load_model(path)

    monkeypatch.setattr(reloader, "load_model", fail_twice)
    lm.load(model_path).update([("cy", "c")]).save(model_path)
    expected = 200, {"status": "ok", "model": "Popularity", "version": 2}
    wait_until(lambda: send_asgi_get(parent, "/models/health") == expected)
    assert not failures


def test_api_key_with_root_path_and_case_insensitive_scheme(model_path):
    app = create_app(model_path, api_key=KEY)
    assert send_asgi_get(app, "/api/health", "/api")[0] == 200
    assert send_asgi_get(app, "/api/recommend", "/api")[0] == 401
    assert send_asgi_get(app, "/recommend", authorization=f"Basic {KEY}")[0] == 401
    for scheme in "Bearer", "bearer", "BEARER":
        assert send_asgi_get(app, "/recommend", authorization=f"{scheme} {KEY}")[0] == 200


def test_large_requests_are_serialised_and_small_ones_are_not():
    events = []

    async def handle_request(scope, receive, send):
        size = len((await receive())["body"])
        events.append(size)
        await asyncio.sleep(0)
        events.append(-size)

    async def send_post(middleware, size):
        async def receive():
            return {"body": bytes(size)}

        scope = {"type": "http", "method": "POST", "headers": [(b"host", b"localhost")]}
        await middleware(scope, receive, None)

    async def send_all():
        middleware = AccessMiddleware(handle_request, None)
        await asyncio.gather(*(send_post(middleware, size) for size in (50_000, 60_000, 9)))

    asyncio.run(send_all())
    assert events == [50_000, 9, -50_000, -9, 60_000, -60_000]


def test_without_a_key_remote_and_proxied_requests_are_rejected(model_path):
    app = create_app(model_path)
    assert send_asgi_get(app, "/recommend")[0] == 200
    assert send_asgi_get(app, "/recommend", client="192.0.2.1")[0] == 403
    assert send_asgi_get(app, "/recommend", **{"x-forwarded-for": "192.0.2.1"})[0] == 403
