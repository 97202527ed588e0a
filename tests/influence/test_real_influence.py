"""Published results for two co-authorship networks and a water distribution network."""

from functools import cache

import numpy as np
import pytest

import linkmine as lm
from benchmarks.influence import simulate_reference

# The spread of the 50 highest degrees, and 99% of IMM's.
CASES = [
    ("nethept", "cascade", 850, 955),
    ("nethept", "threshold", 1184, 1285),
    ("netphy", "cascade", 871, 1400),
    ("netphy", "threshold", 1481, 2085),
]


@cache
def load_graph(directory, name):
    return lm.read_graph(directory / f"influence/{name}.txt.gz", directed=False)


@pytest.mark.parametrize(("name", "model", "degree_spread", "min_spread"), CASES)
def test_spreads_match_published_values(real_data, name, model, degree_spread, min_spread):
    graph = load_graph(real_data, name)
    by_degree = lm.influence.compare(graph, 50, model).table.filter(method="degree")["node"]
    assert lm.influence.spread(graph, by_degree, model=model).info["mean"] == pytest.approx(
        degree_spread, rel=0.01
    )
    selected = lm.influence.seeds(graph, 50, model).table["node"]
    assert lm.influence.spread(graph, selected, model=model, seed=1).info["mean"] >= min_spread


@pytest.mark.parametrize("model", ["cascade", "threshold"])
def test_spread_matches_cynetdiff(real_data, model):
    pytest.importorskip("cynetdiff")
    graph = load_graph(real_data, "nethept")
    result = lm.influence.seeds(graph, 50, model)
    matrix = graph.to_scipy()
    spreads = simulate_reference(
        matrix, model, graph.ids.search_sorted(result.table["node"]).to_list(), 3000
    )
    stderr = np.hypot(spreads.std() / np.sqrt(3000), result.info["stderr"])
    assert abs(spreads.mean() - result.info["mean"]) < 4 * stderr


def test_net3_sensor_placement(real_data):
    data = lm.read_scenarios(real_data / "influence/net3_impact.csv.gz")
    greedy, swapped = (lm.influence.sensors(data, 5, swap=swap) for swap in (False, True))
    assert greedy.table["location"].to_list() == [4, 19, 65, 16, 28]
    assert (greedy.info["impact_before"], greedy.info["impact"]) == pytest.approx(
        (47_126.33, 8822.19), abs=0.005
    )
    assert sorted(swapped.table["location"]) == [16, 21, 28, 38, 65]
    assert (
        swapped.info["lower_bound"] <= swapped.info["impact"] == pytest.approx(8655.81, abs=0.005)
    )
    assert lm.influence.sensors(data, 10, swap=False).info["impact"] == pytest.approx(
        5300.36, abs=0.005
    )
