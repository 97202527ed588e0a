"""These run on a GPU where there is one, and else on a simulation of CuPy."""

import sys
from importlib import import_module

import numpy as np
import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.linalg.top_k import INVALID_INDEX
from linkmine.sparse.csr import CSRMatrix
from tests.recommend import planted
from tests.scale import simulated_gpu
from tests.scale.ranking import RANKINGS, assert_same_ranking, build_hub_graph


@pytest.fixture(scope="module")
def gpu_module():
    with pytest.MonkeyPatch.context() as patch:
        if not simulated_gpu.has_gpu():
            for name, module in simulated_gpu.create_modules(lambda: 1e10).items():
                patch.setitem(sys.modules, name, module)
        gpu = import_module("linkmine.scale.gpu")
        # So that a small graph has several blocks, segmented rows, and several transfers.
        patch.setattr(gpu, "_ENTRIES_PER_BLOCK", 150)
        patch.setattr(gpu, "_MAX_SHORT_ROW_LENGTH", 4)
        patch.setattr(gpu, "_STAGING_BYTES", 512)
        patch.setattr(gpu, "_SCORES_PER_BATCH", 2000)
        patch.setattr(gpu, "_GROUP_SIZE", 10)
        yield gpu


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ranking", RANKINGS)
def test_rankings(gpu_module, ranking, weighted):
    assert_same_ranking(ranking, build_hub_graph(60, 200, weighted), "gpu")


@pytest.mark.parametrize("rated", [False, True])
def test_als(gpu_module, rated):
    data = planted.read_matrix(planted.draw_rating_matrix(20, 15), explicit=rated)
    on_cpu, on_gpu = (
        rc.ALS(factors=4, iterations=2).fit(data, engine=name) for name in (None, "gpu")
    )
    np.testing.assert_allclose(
        planted.compute_all_scores(on_gpu), planted.compute_all_scores(on_cpu), atol=2e-3
    )


@pytest.mark.parametrize("n", [3, 90])
def test_top_n_recommendations(gpu_module, n):
    model = rc.ALS(factors=8).fit(planted.build_interactions(False))
    on_cpu, on_gpu = (model.recommend(n=n, engine=name).table for name in (None, "gpu"))
    assert on_gpu.select("user", "rank", "fallback").equals(
        on_cpu.select("user", "rank", "fallback")
    )
    np.testing.assert_allclose(on_gpu["score"], on_cpu["score"], atol=1e-5)
    assert (on_gpu["item"] == on_cpu["item"]).mean() > 0.99


def test_top_k_breaks_ties_by_index_and_skips_excluded_items(gpu_module):
    generator = np.random.default_rng(0)
    queries, items = (generator.integers(-1, 2, (n, 2)).astype(np.float32) for n in (12, 95))
    is_excluded = generator.random((12, 95)) < np.linspace(0.3, 1, 12)[:, None] ** 0.2
    pairs = (codes.astype(np.uint32) for codes in np.nonzero(is_excluded))
    excluded = CSRMatrix.from_entries(*pairs, None, is_excluded.shape, threads=1)
    scores = np.where(is_excluded, -np.inf, queries @ items.T)
    order = np.argsort(-scores, kind="stable")[:, :4]
    expected = np.where(np.take_along_axis(is_excluded, order, 1), INVALID_INDEX, order)
    assert np.array_equal(
        gpu_module.GpuEngine(1).search_top_k(queries, items, 4, excluded).indices, expected
    )


def test_neighbours(gpu_module):
    points = np.random.default_rng(0).normal(size=(150, 9))
    assert lm.learn.neighbours(points, 4, engine="gpu").table.equals(
        lm.learn.neighbours(points, 4).table
    )


def test_insufficient_device_memory_raises(gpu_module, monkeypatch):
    monkeypatch.setattr(gpu_module, "_get_free_bytes", lambda: 1000.0)
    with pytest.raises(lm.InputError, match="on the GPU, which has"):
        lm.rank.pagerank(build_hub_graph(60, 200, False), engine="gpu")


def test_a_missing_gpu_raises(gpu_module, monkeypatch):
    def raise_cuda_error():
        raise gpu_module.cupy.cuda.runtime.CUDARuntimeError(100)

    monkeypatch.setattr(gpu_module.cupy.cuda.runtime, "memGetInfo", raise_cuda_error)
    with pytest.raises(lm.InputError, match="no usable GPU"):
        lm.rank.pagerank(build_hub_graph(60, 200, False), engine="gpu")
