"""Latency of filtered top-10 requests at a fixed rate, through a model swap.

The load is open-loop: arrivals are a Poisson process, and a latency counts from the scheduled time,
so a stalled server delays every request that falls due meanwhile.
"""

import argparse
import gc
import json
import re
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import polars as pl

CONNECTION_COUNT, LIST_LENGTH, CATEGORY_COUNT = 64, 10, 12
MAX_PRICES = (50, 75, 100)
TARGET_P99_MS = 25
RESPONSE_HEAD = re.compile(rb"(?s)content-length: (\d+).*?\r\n\r\n")


@contextmanager
def run_server(*arguments):
    """Run ``linkmine serve`` on a free port, and yield its URL."""
    command = [sys.executable, "-m", "linkmine", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            output = ""
            while not (match := re.search(r"http://[\d.:]+", output)):
                output += (line := server.stderr.readline())
                if not line:
                    sys.exit(output)
            yield match[0]
        finally:
            server.terminate()


def generate_catalogue(items, rng):
    """Give each item a category, a brand and a price. A tenth are out of stock."""
    count = len(items)
    return pl.DataFrame(
        {
            "item": items,
            "category": [f"c{code}" for code in rng.integers(CATEGORY_COUNT, size=count)],
            "brand": [f"b{code}" for code in rng.integers(50, size=count)],
            "price": rng.uniform(1, 100, count).round(2),
            "stock": rng.integers(10, size=count),
        }
    )


def generate_bodies(users, count, rng, options):
    """Ask for random users, each in three adjacent categories and below a price."""
    draws = (rng.integers(size, size=count) for size in (len(users), CATEGORY_COUNT, 3))
    return [
        {
            "user": users[user],
            "n": LIST_LENGTH,
            "filter": {
                "category": [f"c{(category + step) % CATEGORY_COUNT}" for step in range(3)],
                "price": {"lte": MAX_PRICES[price]},
            },
            **options,
        }
        for user, category, price in zip(*draws, strict=True)
    ]


def encode_request(body):
    content = json.dumps(body).encode()
    head = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(content), content)


class PipelinedConnection:
    """Sends without waiting for earlier responses. It is lean, as it shares the server's cores."""

    def __init__(self, address):
        self.socket = socket.create_connection((address.hostname, address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.pending, self.buffer = deque(), b""

    def receive_into(self, responses):
        """Record the arrival time and the body of each complete response."""
        if not (data := self.socket.recv(1 << 16)):
            sys.exit("the server closed a connection")
        self.buffer += data
        while match := RESPONSE_HEAD.search(self.buffer):
            if len(self.buffer) < (stop := match.end() + int(match[1])):
                break
            responses[self.pending.popleft()] = time.perf_counter(), self.buffer[match.end() : stop]
            self.buffer = self.buffer[stop:]


def send_on_schedule(url, requests, offsets, swap_model):
    """Return the start time, and the arrival time and body of each response, by request."""
    connections = [PipelinedConnection(urlsplit(url)) for _ in range(CONNECTION_COUNT)]
    selector, responses = selectors.DefaultSelector(), {}
    for connection in connections:
        selector.register(connection.socket, selectors.EVENT_READ, connection)

    def receive_until(deadline):
        while (timeout := deadline - time.perf_counter()) > 0 and len(responses) < len(requests):
            for key, _ in selector.select(timeout):
                key.data.receive_into(responses)

    start = time.perf_counter()
    for index, (request, offset) in enumerate(zip(requests, offsets, strict=True)):
        receive_until(start + offset)
        if index == len(requests) // 2:
            swap_model()
        connection = connections[index % CONNECTION_COUNT]
        connection.pending.append(index)
        connection.socket.sendall(request)
    receive_until(time.perf_counter() + 30)
    for connection in connections:
        connection.socket.close()
    selector.close()
    return start, responses


def is_valid_response(content, body, rows):
    """Check that a list is full, in stock and within the filter of its request."""
    conditions = body["filter"]
    listed = [rows[entry["item"]] for entry in json.loads(content).get("items", ())]
    return len(listed) == LIST_LENGTH and all(
        row["stock"]
        and row["category"] in conditions["category"]
        and row["price"] <= conditions["price"]["lte"]
        for row in listed
    )


def print_latencies(label, milliseconds):
    median, p99, maximum = np.quantile(milliseconds, [0.5, 0.99, 1], method="higher")
    print(f"{label}: median {median:.1f} ms, p99 {p99:.1f} ms, max {maximum:.1f} ms")


def measure_fixed_rate(
    model_path, workers=2, rate=1000, seconds=30, *, events=False, rerank=False
) -> bool:
    """Print the latencies, and return whether the server met the target."""
    import linkmine as lm

    model, rng = lm.load(model_path), np.random.default_rng(0)
    catalogue = generate_catalogue(model.items, rng)
    options = {"boosts": [{"filter": {"price": {"lt": 20}}, "factor": 2}], "max_per": {"brand": 1}}
    bodies = generate_bodies(model.users.to_list(), rate * seconds, rng, options if rerank else {})
    requests = list(map(encode_request, bodies))
    offsets = np.sort(rng.uniform(0, seconds, len(bodies)))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        served, replacement = (Path(shutil.copy(model_path, directory / f"{i}.lmk")) for i in "ab")
        catalogue.write_csv(directory / "catalogue.csv")
        arguments = ["--catalogue", directory / "catalogue.csv", "--workers", workers]
        with run_server(served, *arguments, *["--events", directory / "events.db"] * events) as url:
            gc.disable()  # a collection in the client would count as latency
            cpu_start = time.process_time()
            start, responses = send_on_schedule(
                url, requests, offsets.tolist(), lambda: replacement.replace(served)
            )
            client_seconds = time.process_time() - cpu_start
            gc.enable()
            with urlopen(f"{url}/metrics") as response:
                match = re.search(rb'reloads_total{outcome="loaded".*} (\d+)', response.read())
    rows = {row["item"]: row for row in catalogue.iter_rows(named=True)}
    milliseconds, valid_count = np.full(len(bodies), np.inf), 0
    for index, (arrival_time, content) in responses.items():
        milliseconds[index] = 1e3 * (arrival_time - start - offsets[index])
        valid_count += is_valid_response(content, bodies[index], rows)
    swap_count = int(match[1]) if match else 0
    print(
        f"{model.name}, {len(model.items):,} items, {workers} workers, {rate:,} requests a second"
    )
    print(f"{valid_count:,} of {len(bodies):,} lists are valid. {swap_count} workers swapped.")
    print(f"The client used {client_seconds / seconds:.0%} of a core.")
    swap_offset = offsets[len(offsets) // 2]
    print_latencies("All requests", milliseconds)
    print_latencies("Before the swap", milliseconds[offsets < swap_offset])
    print_latencies("3 s from the swap", milliseconds[abs(offsets - swap_offset - 1.5) < 1.5])
    is_fast = np.quantile(milliseconds, 0.99, method="higher") < TARGET_P99_MS
    return bool(is_fast) and (valid_count, swap_count) == (len(bodies), workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path", metavar="MODEL", type=Path, help="a saved model")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rate", type=int, default=1000, help="requests a second")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--events", action="store_true", help="look users up in an empty event log")
    parser.add_argument("--rerank", action="store_true", help="add a boost and a diversity cap")
    if not measure_fixed_rate(**vars(parser.parse_args())):
        sys.exit(f"missed the target: valid lists, every worker swapped, p99 < {TARGET_P99_MS} ms")


if __name__ == "__main__":
    main()
