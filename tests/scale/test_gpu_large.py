"""Large inputs with the production constants, which are too slow for the simulator."""

import numpy as np
import pytest

import linkmine as lm
from linkmine import recommend as rc
from tests.scale.ranking import RANKINGS, assert_same_ranking, build_hub_graph
from tests.scale.simulated_gpu import has_gpu

pytestmark = pytest.mark.skipif(not has_gpu(), reason="no GPU")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ranking", RANKINGS)
def test_rankings(ranking, weighted):
    assert_same_ranking(ranking, build_hub_graph(1_500_000, 6_000_000, weighted), "gpu")


@pytest.mark.parametrize(
    "hyperparameters", [{}, {"implicit": True}, {"implicit": True, "factors": 200}]
)
def test_als_and_its_recommendations(hyperparameters):
    data = lm.read_interactions(lm.generate.demo.ratings(300_000))
    on_cpu, on_gpu = (rc.ALS(**hyperparameters).fit(data, engine=name) for name in (None, "gpu"))
    expected, actual = (model.predict(data)["prediction"].to_numpy() for model in (on_cpu, on_gpu))
    assert np.abs(actual - expected).mean() < 0.01 * expected.std()
    for n in 10, 100:
        expected, actual = (on_gpu.recommend(n=n, engine=name) for name in (None, "gpu"))
        np.testing.assert_allclose(actual["score"], expected["score"], atol=1e-4)
        assert (actual["item"] == expected["item"]).mean() > 0.995


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours(metric):
    points = lm.generate.demo.vectors(30_000)
    expected, actual = (
        lm.learn.neighbours(points, metric=metric, engine=name) for name in (None, "gpu")
    )
    assert (actual["neighbour"] == expected["neighbour"]).mean() > 0.999
