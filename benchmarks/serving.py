"""Top-N latency for one user over 100,000 items: in process, and over HTTP during reloads."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

from benchmarks.serving_load import measure_fixed_rate, run_server

ID_COUNT, DURATION_SECONDS = 100_000, 10
WRK_SCRIPT = f"""request = function()
  return wrk.format(nil, "/recommend?user=u" .. math.random(0, {ID_COUNT - 1}))
end"""


def fit_model():
    import linkmine as lm

    rng = np.random.default_rng(0)
    users = rng.integers(ID_COUNT, size=30 * ID_COUNT)
    items = (ID_COUNT * rng.random(30 * ID_COUNT) ** 2).astype(int)
    items = np.where(rng.random(len(users)) < 0.7, items // 50 * 50 + users % 50, items)
    table = pl.DataFrame({"user": users, "item": items}).select(
        user=pl.format("u{}", "user"), item=pl.format("i{}", "item")
    )
    return lm.recommend.ALS(factors=64, iterations=5).fit(lm.Interactions.from_table(table))


def measure_in_process(model, name):
    seconds = []
    for user in model.users[:2000]:
        start = time.perf_counter()
        model.recommend(user)
        seconds.append(time.perf_counter() - start)
    median, p99 = 1e3 * np.quantile(seconds[10:], [0.5, 0.99])
    print(f"Python, {name}: median {median:.2f} ms, p99 {p99:.2f} ms")


def make_unprunable(model):
    """Copy ``model`` with random unit-norm item vectors, so that every item must be scored."""
    fit, copy = model._fitted, replace(model)
    items = np.random.default_rng(0).standard_normal(fit.scorer.items.shape, np.float32)
    items /= np.linalg.norm(items, axis=1, keepdims=True)
    copy._fit_result = replace(fit, scorer=replace(fit.scorer, items=items))
    return copy


def measure_under_heavy_load(url):
    """Time single lists, alone and while eight clients each ask for 10,000 predictions."""
    pairs = [{"user": f"u{index}", "item": f"i{index}"} for index in range(10_000)]
    body, headers = json.dumps({"pairs": pairs}).encode(), {"Content-Type": "application/json"}

    def post_until(deadline):
        request_count = 0
        while time.monotonic() < deadline:
            with urlopen(Request(f"{url}/predict", body, headers), timeout=60) as response:
                request_count += bool(response.read())
        return request_count

    for client_count in 0, 8:
        deadline, seconds = time.monotonic() + DURATION_SECONDS / 2, []
        with ThreadPoolExecutor(8) as pool:
            request_counts = pool.map(post_until, [deadline] * client_count)
            while time.monotonic() < deadline:
                start = time.perf_counter()
                with urlopen(f"{url}/recommend?user=u{len(seconds)}", timeout=60) as response:
                    response.read()
                seconds.append(time.perf_counter() - start)
                time.sleep(0.01)
        median, p99 = 1e3 * np.quantile(seconds, [0.5, 0.99])
        print(
            f"Beside {client_count} heavy clients ({sum(request_counts)} requests): "
            f"median {median:.1f} ms, p99 {p99:.1f} ms"
        )


def measure_over_http(model, directory):
    model.save(path := directory / "model.lmk")
    (directory / "users.lua").write_text(WRK_SCRIPT)
    with run_server(path) as url:
        wrk_command = [
            "wrk",
            "-t1",
            "-c8",
            f"-d{DURATION_SECONDS}s",
            "--latency",
            "-s",
            directory / "users.lua",
            url,
        ]
        with subprocess.Popen(wrk_command, stdout=subprocess.PIPE, text=True) as wrk:
            for _ in range(3):
                time.sleep(DURATION_SECONDS / 4)
                Path(shutil.copy(path, directory / "next.lmk")).replace(path)
            print(wrk.stdout.read())
        measure_under_heavy_load(url)
        with urlopen(f"{url}/health") as health:
            print(health.read().decode())


def run(data: Path, scale: float) -> None:
    """Print the times."""
    measure_in_process(model := fit_model(), "as fitted")
    measure_in_process(make_unprunable(model), "with nothing to prune")
    if not shutil.which("wrk"):
        sys.exit("the server's benchmark needs wrk")
    with tempfile.TemporaryDirectory() as directory:
        measure_over_http(model, Path(directory))
        measure_fixed_rate(Path(directory) / "model.lmk")
