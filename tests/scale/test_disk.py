import errno
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given

import linkmine as lm
from linkmine.io.table import columnar
from linkmine.linalg.spmv import matvec, rmatvec
from linkmine.scale.engine import DiskEngine
from linkmine.sparse.csr import CSRMatrix
from tests.helpers import (
    build_dense_matrix,
    edge_lists,
    generate_skewed_edges,
    get_scores,
    list_edges,
)
from tests.scale.ranking import RANKINGS, assert_same_ranking, build_hub_graph


@pytest.mark.parametrize("n_bytes", [1e9, 0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ranking", RANKINGS)
def test_rankings_with_any_vector_budget(ranking, weighted, n_bytes, monkeypatch):
    monkeypatch.setattr(DiskEngine, "_VECTOR_BUDGET_BYTES", n_bytes)
    assert_same_ranking(ranking, build_hub_graph(100_000, 300_000, weighted), "disk")


@given(edge_lists)
def test_streamed_pagerank_is_within_its_bound(edges):
    matrix = build_dense_matrix(edges)
    out_weights = matrix.sum(axis=1, keepdims=True)
    transition = np.where(out_weights > 0, matrix / out_weights.clip(1e-9), 1 / len(matrix))
    expected = np.linalg.solve(
        np.eye(len(matrix)) - 0.85 * transition.T, np.full(len(matrix), 0.15 / len(matrix))
    )
    result = lm.rank.pagerank(lm.Graph.from_edges(edges), engine="disk")
    assert np.abs(get_scores(result) - expected).sum() <= result.info["error_bound"] <= 1e-6


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("ids", ["{}", "{}000000007", "n{}"])
def test_out_of_core_conversion_matches_in_memory_reading(tmp_path, ids, directed, monkeypatch):
    monkeypatch.setattr(columnar, "_ROWS_PER_CHUNK", 1000)
    table = pl.DataFrame(generate_skewed_edges(500, 6000) + 1, ["source", "target"]).select(
        pl.all().map_elements(ids.format, str), weight=2.5
    )
    table.write_csv(tmp_path / "all.csv")
    table[:2000].write_csv(tmp_path / "a.csv")
    table[2000:].write_parquet(tmp_path / "b.parquet")
    graph = lm.scale.convert(
        [tmp_path / "a.csv", tmp_path / "b.parquet"],
        tmp_path / "g.lmk",
        memory=0,
        directed=directed,
    )
    assert list_edges(graph) == list_edges(lm.read_graph(tmp_path / "all.csv", directed))
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    "draw",
    [
        lambda: lm.generate.copying(3000, 7),
        lambda: lm.generate.rmat(10, 9000),
        lambda: lm.generate.barabasi_albert(3000, 3),
        lambda: lm.generate.erdos_renyi(3000, 0.002),
        lambda: lm.generate.erdos_renyi(3000, m=9000),
        lambda: lm.generate.watts_strogatz(3000, 4, 0.2),
        lambda: lm.generate.stochastic_blocks([900, 500], [[0.01, 0.001], [0.001, 0.02]]),
        lambda: lm.generate.chung_lu(np.arange(2000) % 9),
        lambda: lm.generate.rewire(lm.generate.copying(900, 3), 1),
    ],
)
def test_generators_draw_the_same_graph_into_files(draw, tmp_path):
    with lm.scale.on_disk(tmp_path, memory=0):
        graph = draw()
    assert list_edges(graph) == list_edges(draw())
    base = graph.incoming.indices
    while isinstance(base.base, np.ndarray):
        base = base.base
    assert isinstance(base, np.memmap)


@pytest.mark.parametrize("repeats", ["last", "first", "sum", "mean", "max"])
def test_out_of_core_interactions_match_a_polars_group_by(tmp_path, repeats):
    """The log spans several chunks, and has zero values, duplicates and tied timestamps."""
    draws = np.random.default_rng(0).integers(0, [900, 700, 5, 3], (1_200_000, 4))
    log = pl.DataFrame(draws, ["user", "item", "plays", "time"]).with_columns(
        time=pl.col("time") * 1000 + 16 * 10**11
    )
    with lm.scale.on_disk(tmp_path, memory=0):
        data = lm.read_interactions(log, repeats=repeats)
    expected = (
        log.filter(pl.col("plays") > 0)
        .sort("time", maintain_order=True)
        .group_by("user", "item")
        .agg(value=getattr(pl.col("plays"), repeats)().cast(float), time=pl.max("time") / 1000)
    )
    assert data.to_polars().equals(expected.sort("user", "item"))


def test_spmv_with_entry_offsets_above_32_bits(tmp_path):
    indices = np.memmap(tmp_path / "sparse", np.uint32, "w+", shape=2**32 + 3)
    indices[-4:] = 0, 1, 0, 1
    matrix = CSRMatrix(2**32 + np.array([-1, 1, 3]), np.asarray(indices), None, 2)
    vars(matrix)["chunks"] = [(0, 2)]
    assert (
        matvec(matrix, np.array([1.0, 2]), 1).tolist()
        == rmatvec(matrix, np.array([1.0, 2]), np.empty(2)).tolist()
        == [3, 3]
    )


def test_a_full_disk_is_an_error_and_leaves_nothing(write_file, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", raise_disk_full, raising=False)
    with pytest.raises(lm.InputError, match="No space left"):
        lm.scale.convert(write_file("1 2\n2 3\n"), tmp_path / "g.lmk", memory=0)
    assert [path.name for path in tmp_path.iterdir()] == ["edges.txt"]
    with lm.scale.on_disk(tmp_path), pytest.raises(lm.InputError, match="GB free"):
        lm.generate.rmat(30, 10**14)


def test_a_killed_conversion_leaves_no_graph(write_file, tmp_path):
    code = "import os, linkmine.cli.app as a; os.fsync = lambda _: os.kill(os.getpid(),9); a.main()"
    arguments = ["convert", write_file("1 2\n2 3\n"), "-o", tmp_path / "g.lmk", "--memory", "0"]
    command = [sys.executable, "-c", code, *arguments]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("*.lmk"))


def test_an_unsupported_engine_raises():
    with pytest.raises(lm.InputError, match="betweenness has no engine 'disk': use memory, dask"):
        lm.rank.betweenness(build_hub_graph(9, 9, False), engine="disk")
