"""End-to-end command times: start-up, cold kernel cache, large files and SIGINT latency."""

import os
import signal
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import polars as pl

from benchmarks.graphs import generate_rmat, generate_sites, write_edge_list
from benchmarks.interactions import generate_interactions
from benchmarks.mining import generate_order_lines
from linkmine.generate import demo

_EXAMPLES = Path(__file__).parents[1] / "examples"
_LINKMINE = [sys.executable, "-m", "linkmine"]
_DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# A child's peak memory starts at its parent's, so a small wrapper process starts it.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_command(label: str, command: list, runs: int = 5, **environment: str) -> None:
    wrapper = [sys.executable, "-c", _MEASURE_SCRIPT, *command]
    outputs = [
        subprocess.check_output(wrapper, env=os.environ | environment).split() for _ in range(runs)
    ]
    seconds, peak = (statistics.median(map(float, column)) for column in zip(*outputs, strict=True))
    unit = 1024 if sys.platform == "linux" else 1
    print(f"| {label} | {seconds:.2f} | {peak * unit / 1e6:,.0f} |", flush=True)


def measure_interrupt_latency(command: list, delays: list[float]) -> float:
    """Send SIGINT after each of ``delays`` seconds, and return the longest time to exit."""
    latencies = []
    for delay in delays:
        with subprocess.Popen(command, **_DISCARD_OUTPUT) as process:
            sleep(delay)
            start = perf_counter()
            process.send_signal(signal.SIGINT)
        latencies.append(perf_counter() - start)
    return max(latencies)


def run(scratch: Path, scale: float) -> None:
    print("\n| command | seconds | peak MB |\n|---|--:|--:|")
    measure_command("import linkmine", [sys.executable, "-c", "import linkmine"])
    measure_command("linkmine --help", [*_LINKMINE, "--help"])
    model = scratch / "model.lmk"
    small, page = _EXAMPLES / "les-miserables.csv", ["-o", scratch / "report.html"]
    for name, arguments in {
        "rank": [small],
        "report": [small, *page],
        "rules": [_EXAMPLES / "southern-women.csv"],
        "train": [_EXAMPLES / "southern-women.csv", "-o", model],
        "recommend": [model],
        "evaluate": [_EXAMPLES / "southern-women.csv"],
        "influence": [small],
        "describe": [small],
        "label": [_EXAMPLES / "iris.csv"],
    }.items():
        command, cache = [*_LINKMINE, name, *arguments], str(scratch / f"cache-{name}")
        measure_command(
            f"{name}, small file, first run ever", command, runs=1, NUMBA_CACHE_DIR=cache
        )
        measure_command(f"{name}, small file", command, NUMBA_CACHE_DIR=cache)
    measure_command(
        "compile", [*_LINKMINE, "compile"], runs=1, NUMBA_CACHE_DIR=str(scratch / "cache")
    )
    subprocess.run([*_LINKMINE, "compile"], check=True, **_DISCARD_OUTPUT)
    edge_count = int(16e6 * scale)
    for ids in ("integer", "text"):
        large = write_edge_list(
            partial(generate_rmat, edge_count), scratch / "edges.tsv", text_ids=ids == "text"
        )
        measure_command(
            f"rank, {edge_count / 1e6:g}M edges, {ids} ids", [*_LINKMINE, "rank", large], runs=3
        )
    for name, generate_edges in ("R-MAT", generate_rmat), ("sites", generate_sites):
        largest = write_edge_list(
            partial(generate_edges, int(52e6 * scale)), scratch / "many.tsv", text_ids=False
        )
        generate_edges.cache_clear()
        for options in [], ["--probability", "0.5"]:
            label = f"{' '.join(['influence', *options])}, {name}, {52 * scale:g}M edges"
            measure_command(label, [*_LINKMINE, "influence", largest, *options], runs=1)
    orders, products = generate_order_lines(int(5e6 * scale))
    lines = pl.DataFrame({"order_id": orders, "product": products}).with_columns(
        pl.format("sku{}", "product").alias("product")
    )
    lines.write_csv(sales := scratch / "sales.csv")
    for name, arguments in {
        "rules": [],
        "rules --low-memory": ["--low-memory"],
    }.items():
        measure_command(
            f"{name}, {len(lines) / 1e6:g}M order lines",
            [*_LINKMINE, name.split()[0], sales, *arguments],
            runs=3,
        )
    ratings = generate_interactions(int(11e6 * scale), int(2e5 * scale), 50_000, rated=True)
    ratings = ratings.with_columns(user=pl.format("u{}", "user"), item=pl.format("p{}", "item"))
    ratings.write_csv(log := scratch / "ratings.csv")
    for label, arguments in {
        "train --model als --implicit": ["--model", "als", "--implicit", "-o", model],
        "train": ["-o", model],
    }.items():
        measure_command(
            f"{label}, {len(ratings) / 1e6:.0f}M ratings",
            [*_LINKMINE, "train", log, *arguments],
            runs=1,
        )
        measure_command("recommend to everyone from that", [*_LINKMINE, "recommend", model], runs=1)
    for kind in demo.__all__:
        getattr(demo, kind)(int(1e7 * scale)).write_csv(table := scratch / "demo.csv")
        measure_command(
            f"report, {10 * scale:g}M demo {kind}", [*_LINKMINE, "report", table, *page], runs=1
        )
    measure_command(
        f"describe, {edge_count / 1e6:g}M edges, text ids", [*_LINKMINE, "describe", large], runs=1
    )
    report = [*_LINKMINE, "report", large, *page]
    measure_command(f"report, {edge_count / 1e6:g}M edges, text ids", report, runs=1)
    latency = measure_interrupt_latency(report, [0.3 * 1.6**step for step in range(10)])
    print(f"| Ctrl-C in that report, slowest of 10 | {latency:.2f} | |")
