"""Real worker processes on this machine."""

import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend._core.fit_context import FitContext
from linkmine.scale import dask_client, dask_engine
from linkmine.scale.partitions import partition_rows
from tests.recommend import planted
from tests.scale.ranking import RANKINGS, assert_same_ranking, build_hub_graph

pytestmark = [
    pytest.mark.xdist_group("cluster"),
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]
WORKER_START_TIMEOUT = 120


def start_cluster(worker_count, **options):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=0,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with (
        # At this timeout after a kill, the cluster closes that worker's nanny if the worker is
        # down, even if it has been restarted in between and a later test has just killed it.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1d"}),
        start_cluster(2) as cluster,
        Client(cluster, set_as_default=False) as cluster_client,
    ):
        yield cluster_client


@contextmanager
def kill_worker_at_step(client, at_step, monkeypatch):
    """Kill a worker that holds data, once step ``at_step`` is submitted. Its nanny restarts it."""
    client.wait_for_workers(2, WORKER_START_TIMEOUT)
    original_wait, steps = dask_engine.wait, iter(range(10**9))
    pids = client.run(lambda: __import__("os").getpid())

    def wait(futures, timeout):
        if next(steps) == at_step:
            keys_by_worker = client.has_what()
            worker = max(keys_by_worker, key=lambda name: len(keys_by_worker[name]))
            subprocess.run(["kill", "-9", str(pids[worker])], check=True)
        return original_wait(futures, timeout=timeout)

    monkeypatch.setattr(dask_engine, "wait", wait)
    yield
    assert next(steps) > at_step


def build_jobs():
    graph, generator = build_hub_graph(3000, 12_000, True), np.random.default_rng(0)
    baskets = lm.Baskets.from_lists((60 * generator.random((3000, 8)) ** 2).astype(int).tolist())
    return {
        "betweenness": lambda engine: lm.rank.betweenness(graph, engine=engine),
        "itemsets": lambda engine: lm.rules.itemsets(baskets, 5, kind="closed", engine=engine),
        "seeds": lambda engine: lm.influence.seeds(graph, 5, engine=engine),
        "als": lambda engine: (
            rc.ALS(factors=8, iterations=3)
            .fit(planted.build_interactions(False), engine=engine)
            .recommend()
        ),
        "decay": lambda engine: (
            rc.ALS(iterations=3, half_life=50)
            .fit(planted.build_interactions(False), engine=engine)
            .recommend()
        ),
        "ratings": lambda engine: (
            rc.ALS(iterations=3).fit(planted.build_interactions(True), engine=engine).recommend()
        ),
    }


@pytest.mark.parametrize("ranking", RANKINGS)
def test_rankings_of_a_saved_graph(client, ranking, tmp_path):
    lm.save(build_hub_graph(3000, 12_000, True), tmp_path / "g.lmk")
    assert_same_ranking(ranking, lm.load(tmp_path / "g.lmk"), client)


@pytest.mark.parametrize("job", build_jobs())
def test_jobs_are_bit_identical_after_a_worker_dies(client, job, monkeypatch):
    run = build_jobs()[job]
    with kill_worker_at_step(client, 0 if job in ("itemsets", "betweenness") else 2, monkeypatch):
        assert run(client).table.equals(run(None).table)


def test_a_ranking_survives_a_dead_worker(client, monkeypatch):
    with kill_worker_at_step(client, 4, monkeypatch):
        assert_same_ranking(
            "pagerank", build_hub_graph(3000, 12_000, False), client.scheduler.address
        )
    dask_client._clients.pop(client.scheduler.address).close()


def test_the_itemset_limit_applies_on_workers(client):
    with pytest.raises(lm.InputError, match="more than 100 frequent"):
        lm.rules.itemsets(
            lm.Baskets.from_lists([list(range(i, i + 9)) for i in range(9)]),
            1,
            limit=100,
            engine=client,
        )


def test_a_saved_graph_is_sent_by_file_reference(client, tmp_path):
    lm.save(build_hub_graph(3000, 12_000, True), path := tmp_path / "g.lmk")
    with lm.scale.on_disk():
        graph = lm.load(path)
    assert len(pickle.dumps(partition_rows(graph.incoming, 2))) < 2000
    path.unlink()
    with pytest.raises(lm.InputError, match="a worker cannot read the same"):
        lm.rank.pagerank(graph, engine=client)


@pytest.mark.parametrize(
    ("rated", "hyperparameters"), [(False, {}), (True, {}), (True, {"implicit": True})]
)
def test_als_workers_load_saved_interactions(client, rated, hyperparameters, tmp_path, monkeypatch):
    draws = np.random.default_rng(0).integers(1, [2000, 1500, 6], (1_000_000, 3))
    data = lm.Interactions.from_table(draws, 1, 2, 3, explicit=rated)
    lm.save(data, path := tmp_path / "log.lmk")
    with lm.scale.on_disk():
        saved = lm.load(path)
    model, loaders = rc.ALS(factors=8, iterations=1, **hyperparameters), []
    expected = model.fit(data).item_factors
    client.wait_for_workers(2, WORKER_START_TIMEOUT)  # an earlier test may have killed one
    submit_loader = dask_engine.DaskEngine.submit_loader
    monkeypatch.setattr(
        dask_engine.DaskEngine,
        "submit_loader",
        lambda engine, loader: loaders.append(loader) or submit_loader(engine, loader),
    )
    monkeypatch.setattr(type(data.by_user), "transpose", None)
    monkeypatch.setattr(FitContext, "positives", None)
    assert np.array_equal(model.fit(saved, engine=client).item_factors, expected)
    assert len(loaders) == 4
    assert len(pickle.dumps(loaders)) < data.n_pairs / 10


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(dask_client, "_CONNECT_TIMEOUT", 0.3)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        with pytest.raises(lm.InputError, match="cannot reach a Dask scheduler"):
            lm.rank.pagerank(
                build_hub_graph(9, 9, False),
                engine=f"127.0.0.1:{unresponsive_socket.getsockname()[1]}",
            )


def test_a_tls_address_without_settings():
    with pytest.raises(lm.InputError, match="needs TLS settings"):
        lm.rank.pagerank(build_hub_graph(9, 9, False), engine="tls://127.0.0.1:1")


def test_an_adaptive_cluster_object_without_workers():
    with start_cluster(0, processes=False) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert_same_ranking("pagerank", build_hub_graph(300, 1200, False), cluster)
        dask_client._clients.pop(cluster).close()
    with pytest.raises(lm.InputError, match="cluster is closed"):
        lm.rank.pagerank(build_hub_graph(9, 9, False), engine=cluster)


def test_the_cli_starts_a_local_cluster(write_file):
    command = [
        sys.executable,
        "-m",
        "linkmine",
        "rank",
        write_file("a b\nb c\n"),
        "--engine",
        "dask",
    ]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (process.returncode, "c,0.4744" in process.stdout, "Traceback" in process.stderr) == (
        0,
        True,
        False,
    )
