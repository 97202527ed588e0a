"""Disk and Dask: ``python -m benchmarks.scaling disk|dense|events|cluster SIZE``."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import polars as pl

import linkmine as lm
from benchmarks.production import generate_timed_events
from linkmine.recommend import ALS
from linkmine.recommend.metrics import ndcg

EDGES_PER_NODE = 7
ALS_HYPERPARAMETERS = {"factors": 64, "iterations": 10, "alpha": 10.0}


def time_call(function):
    start = perf_counter()
    outcome = function()
    return perf_counter() - start, outcome


def run_command(*command_arguments):
    """Run the CLI. Return the seconds, the peak anonymous bytes and the last line of stderr."""
    start, peak = perf_counter(), 0
    with tempfile.TemporaryFile("w+") as stderr:
        arguments = [sys.executable, "-m", "linkmine", *map(str, command_arguments)]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=stderr) as process:
            while process.poll() is None:
                with suppress(OSError, TypeError):  # it has just ended
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1]))
                sleep(0.02)
        stderr.seek(0)
        if process.returncode:
            sys.exit(stderr.read())
        return perf_counter() - start, peak, stderr.read().splitlines()[-1]


def write_crawl(n_nodes, directory):
    """Write a million nodes per file. Half their edges are local, and half go to popular nodes."""
    generator = np.random.default_rng(0)
    for start in range(0, n_nodes, 10**6):
        sources = np.arange(start, min(start + 10**6, n_nodes)).repeat(EDGES_PER_NODE)
        draws = generator.random(len(sources))
        nearby = (sources + (draws * 4000).astype(int) - 1000) % n_nodes
        targets = np.where(draws < 0.5, nearby, (n_nodes * (2 * draws - 1) ** 4).astype(int))
        path = Path(directory, f"{start}.parquet")
        pl.DataFrame({"source": sources, "target": targets}).write_parquet(path, compression="lz4")
        yield path


def benchmark_disk(n_nodes):
    """Generate a web graph, then convert and rank a crawl, in a temporary directory."""
    print("| nodes | command | seconds | ns an edge | peak GB | note |\n|--:|---|--:|--:|--:|---|")
    for size in 1000, n_nodes:  # the first compiles
        with tempfile.TemporaryDirectory() as directory:
            crawl, graph = list(write_crawl(size, directory)), Path(directory, "web.lmk")
            memory = ("--memory", 4e-8 * size)
            for command_arguments in (
                ("generate", "copying", "-n", size, "-m", EDGES_PER_NODE, "-o", graph, *memory),
                ("convert", *crawl, "-o", graph, *memory),
                ("rank", graph, "--engine", "disk", "--top", 10),
            ):
                seconds, peak, note = run_command(*command_arguments)
                nanoseconds_per_edge = 1e9 * seconds / size / EDGES_PER_NODE
                cells = f"{seconds:.1f} | {nanoseconds_per_edge:.0f} | {peak / 1e9:.2f} | {note}"
                print(f"| {size:,} | {command_arguments[0]} | {cells} |", flush=True)


def benchmark_dense(n_nodes):
    """Save and rank a complete graph, except that only node 0 has an edge to the last node.

    From 65,537 nodes it has more than 2**32 edges.
    """
    from linkmine.sparse.csr import CSRMatrix

    n, damping = n_nodes, 0.85
    with tempfile.TemporaryDirectory() as directory:
        indices = np.memmap(f"{directory}/columns", np.uint32, "w+", shape=n * (n - 1) + 1)
        indices[:-1].reshape(n - 1, n)[:] = np.arange(n, dtype=np.uint32)
        matrix = CSRMatrix(np.append(n * np.arange(n), len(indices)), np.asarray(indices), None, n)
        info = lm.generate.copying(10, 1).info
        lm.save(
            lm.Graph(pl.Series(range(n)), matrix, directed=True, info=info), f"{directory}/all.lmk"
        )
        del matrix, indices
        Path(directory, "columns").unlink()
        seconds, peak, note = run_command(
            "rank", f"{directory}/all.lmk", "-o", f"{directory}/scores.csv"
        )
        actual = pl.read_csv(f"{directory}/scores.csv").sort("node")["score"].to_numpy()
    common_score = (1 - (1 - damping) / n) / (n - 1 + damping / n)
    expected = np.append(np.full(n - 1, common_score), 1 - (n - 1) * common_score)
    error = np.abs(actual - expected).sum()
    print(f"{seconds:.0f} s, {peak / 1e9:.2f} GB, off by {error:.0e}. {note}")
    assert error <= 1e-6


def benchmark_events(n_events):
    """Convert a log of 200 plays per user, and fit ALS to it with and without Dask workers."""
    print("| events | command | seconds | the caller's peak GB |\n|--:|---|--:|--:|")
    for size in 10_000, n_events:  # the first compiles
        with tempfile.TemporaryDirectory() as directory:
            log, saved, model = (
                Path(directory, name) for name in ("log.parquet", "a.lmk", "b.lmk")
            )
            draws = np.random.default_rng(0).random((3, size), np.float32)
            columns = size / 200 * draws[0], size / 500 * draws[1] ** 2, 1 + 20 * draws[2] ** 4
            table = pl.DataFrame(dict(zip(("user", "item", "plays"), columns, strict=True)))
            table.cast(pl.Int32).write_parquet(log)
            del draws, columns, table
            fit = ("train", saved, "-o", model, "--model", "als", "--set", "factors=32")
            for name, command_arguments in {
                "convert": ("convert", log, "-o", saved, "--memory", 0.2),
                "train --engine dask": (*fit, "--engine", "dask"),
                "train": fit,
            }.items():
                seconds, peak, _ = run_command(*command_arguments)
                print(f"| {size:,} | {name} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)


def fit_linkmine(train, engine, **hyperparameters):
    model = ALS(**ALS_HYPERPARAMETERS | hyperparameters)
    model.fit(train, engine=engine)
    seconds, _ = time_call(lambda: model.fit(train, engine=engine))
    return seconds, model.user_factors, model.item_factors


def fit_spark(train, regularization):
    from pyspark.ml import recommendation
    from pyspark.sql import SparkSession

    cores, matrix = os.process_cpu_count(), train.by_user
    loopback_options = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    options = {"spark.ui.enabled": "false", "spark.driver.memory": "8g", **loopback_options}
    options["spark.ui.showConsoleProgress"] = "false"
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with SparkSession.builder.master(f"local[{cores}]").config(map=options).getOrCreate() as spark:
        with tempfile.TemporaryDirectory() as directory:
            pairs = {"user": matrix.row_indices(), "item": matrix.indices, "rating": 1}
            pl.DataFrame(pairs).cast(pl.Int32).write_parquet(path := f"{directory}/pairs.parquet")
            rows = spark.read.parquet(path).repartition(cores).cache()
            als = recommendation.ALS(
                rank=ALS_HYPERPARAMETERS["factors"],
                alpha=ALS_HYPERPARAMETERS["alpha"],
                regParam=regularization,
                implicitPrefs=True,
                numUserBlocks=cores,
                numItemBlocks=cores,
                seed=0,
            )
            als.setMaxIter(1).fit(rows)
            seconds, model = time_call(
                lambda: als.setMaxIter(ALS_HYPERPARAMETERS["iterations"]).fit(rows)
            )
        factor_matrices = [np.zeros((n, als.getRank())) for n in (matrix.n_rows, matrix.n_columns)]
        for factors, frame in zip(
            factor_matrices, (model.userFactors, model.itemFactors), strict=True
        ):
            for code, vector in frame.collect():
                factors[code] = vector
    return seconds, *factor_matrices


def compare_als(n_events, contenders):
    """Fit on 90% of the events, and evaluate 2,000 users' top 10 on the rest."""
    log = generate_timed_events(n_events)
    is_test = np.random.default_rng(1).random(len(log.events)) < 0.1
    train = log.select(~is_test)
    relevant_items = dict(log.select(is_test).to_polars().group_by("user").agg("item").rows())
    ids, items = train.users.to_list(), train.items.to_numpy()
    test_users = [
        code for code in range(0, len(ids), len(ids) // 2000 + 1) if ids[code] in relevant_items
    ]
    print("| ALS | seconds | nDCG@10 |\n|---|--:|--:|")
    for name, fit in contenders.items():
        seconds, users, vectors = fit(train)
        scores = users[test_users] @ vectors.T
        seen = train.by_user.take(np.array(test_users, np.uint32))
        scores[seen.row_indices(), seen.indices] = -np.inf
        top_items = items[np.argsort(-scores)[:, :10]]
        quality = np.mean(
            [
                ndcg(ranked, relevant_items[ids[user]], 10)
                for ranked, user in zip(top_items, test_users, strict=True)
            ]
        )
        print(f"| {name} | {seconds:.2f} | {quality:.4f} |", flush=True)


def benchmark_cluster(n_events):
    """Time ALS and PageRank on local workers, and Spark's ALS on as many cores."""
    contenders = {engine: partial(fit_linkmine, engine=engine) for engine in ("memory", "dask")}
    compare_als(n_events, contenders | {"Spark MLlib": partial(fit_spark, regularization=0.1)})
    with tempfile.TemporaryDirectory() as directory:
        lm.save(lm.generate.copying(5 * n_events, EDGES_PER_NODE), path := f"{directory}/web.lmk")
        with lm.scale.on_disk():
            graph = lm.load(path)
        compare_pagerank(graph, ("memory", "disk", "dask"))


def compare_pagerank(graph, engines):
    """Time warm runs, and check each against the first."""
    print(f"\n| PageRank, {graph.n_nodes:,} nodes | seconds | iterations | L1 distance |")
    print("|---|--:|--:|--:|")
    first = None
    for engine in engines:
        rank = partial(lm.rank.pagerank, graph, engine=engine)
        rank()
        seconds, result = time_call(rank)
        scores = result.table["score"].to_numpy()
        first = scores if first is None else first
        distance = np.abs(scores - first).sum()
        print(f"| {engine} | {seconds:.2f} | {result.info['iterations']} | {distance:.0e} |")
        assert distance <= 2e-6
    return first


if __name__ == "__main__":
    globals()[f"benchmark_{sys.argv[1]}"](int(float(sys.argv[2])))
