import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkmine as lm
from linkmine.influence import celf, compare, seeds, spread
from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.influence._diffusion.rr_sets import RRSetCollection
from linkmine.scale.engine import Engine
from tests.helpers import generate_skewed_edges
from tests.influence import oracle

MODELS = ["cascade", "threshold"]
HUBS = lm.Graph.from_edges(
    [(hub, leaf) for hub, leaves in {"A": "1234", "B": "123", "C": "56"}.items() for leaf in leaves]
)


def get_nodes(result):
    return result.table["node"].to_list()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("probability", ["degree", "share"])
def test_rr_set_coverage_matches_forward_spread(model, probability):
    edges = np.vstack([generate_skewed_edges(400, 3000), [(node, 7) for node in range(400)]])
    graph = lm.Graph.from_edges(np.column_stack([edges, np.arange(len(edges)) % 3 + 1]))
    options = {
        "probability": probability,
        "targets": {node: 50 if node == 7 else node % 4 for node in range(400)},
    }
    rr_sets = RRSetCollection(
        diffusion := DiffusionModel(graph, model, **options), np.empty(0, np.uint32), Engine(None)
    )
    rr_sets.grow(400_000, np.inf, np.inf)
    fractions = rr_sets.build_index().degrees() / 400_000
    for node in (0, 7, 100, 399):
        forward = spread(graph, [node], 40_000, model, **options).info
        stderr = np.hypot(
            forward["stderr"], diffusion.total_weight * np.sqrt(fractions[node] / 400_000)
        )
        assert abs(fractions[node] * diffusion.total_weight - forward["mean"]) < 4 * stderr


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("select", [seeds, celf])
@settings(max_examples=15)
@given(data=st.data())
def test_selection_is_greedy_and_the_certified_ratio_holds(model, select, data):
    edges = data.draw(oracle.edge_probabilities(model))
    graph = lm.Graph.from_edges([(*pair, probability) for pair, probability in edges.items()])
    result = select(graph, 2, model, probability="weight")
    exact = {pair: oracle.compute_spread(edges, model, pair) for pair in combinations(graph.ids, 2)}
    actual = oracle.compute_spread(edges, model, get_nodes(result))
    single_spreads = [oracle.compute_spread(edges, model, [n]) for n in graph.ids]
    assert abs(result.info["mean"] - actual) <= 4.5 * result.info["stderr"] + 1e-9
    assert actual >= (result.info["certified"] - 0.03) * max(exact.values())
    assert actual >= 0.75 * max(exact.values())
    assert result.table["gain"][0] <= max(single_spreads) + 0.1
    assert result.table["gain"][0] >= result.table["gain"][1] >= 0


@pytest.mark.parametrize("select", [seeds, celf])
def test_overlap_is_not_counted_twice(select):
    assert select(HUBS, 3, probability=1).table.rows() == [("A", 5, 5), ("C", 3, 8), ("B", 1, 9)]
    assert select(HUBS, 9, probability=1).table["gain"].to_list() == [5, 3, 1, 0, 0, 0, 0, 0, 0]
    assert len(select(HUBS)) == 9


@pytest.mark.parametrize("select", [seeds, celf])
def test_selection_constraints(select):
    assert get_nodes(select(HUBS, 2, probability=1, barred=["A"])) == ["B", "C"]
    assert get_nodes(select(HUBS, 1, probability=1, targets={"5": 9, "1": 1, "2": 1})) in (
        ["C"],
        ["5"],
    )
    after = select(HUBS, 1, probability=1, chosen=["B"])
    assert (after.table.rows(), after.info["spread_before"]) == ([("C", 3, 7)], 4)
    # Gain alone would select A here, and gain per cost alone would select 1 below.
    assert get_nodes(select(HUBS, probability=1, costs={"A": 10, "B": 5, "C": 5}, budget=10)) == [
        "B",
        "C",
    ]
    expensive = select(HUBS, probability=1, costs={"A": 10, "1": 1}, budget=10)
    assert expensive.table.rows() == [("A", 5, 5, 10)]
    assert "Excluded 7 nodes without a cost." in expensive.info["notes"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 10}, "k is 10, but there are only 9 nodes"),
        ({"k": 9, "barred": "A"}, "only 8 nodes"),
        ({"k": 0}, "k must be an integer from 1"),
        ({"barred": ["Z"]}, "unknown barred id: 'Z'"),
        ({"barred": ["A"], "chosen": ["A"]}, "both barred and chosen"),
        ({"budget": 3}, "pass both costs"),
        ({"costs": {"A": 5}, "budget": 3}, "no node has a cost within the budget of 3"),
        ({"costs": {"A": 0}, "budget": 3}, "cost value of 'A'"),
        ({"epsilon": 0}, "epsilon must be"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(lm.InputError, match=message):
        seeds(HUBS, **options)


@pytest.mark.parametrize("probability", [None, 0.002, 0.3])
def test_never_worse_than_the_highest_degrees(probability):
    """RR sets are least informative with little memory, or with a tiny or near-total spread."""
    graph = lm.Graph.from_edges(generate_skewed_edges(20_000, 100_000), directed=False)
    by_degree = lm.rank.degree(graph).top(20)["node"]
    actual_info, baseline_info = (
        spread(
            graph, nodes, 300 if probability == 0.3 else 10_000, probability=probability, seed=1
        ).info
        for nodes in (get_nodes(seeds(graph, 20, probability=probability, memory=0.002)), by_degree)
    )
    assert actual_info["mean"] >= baseline_info["mean"] - 3 * np.hypot(
        actual_info["stderr"], baseline_info["stderr"]
    )


def test_huge_rr_sets_respect_the_memory_limit_and_find_small_gains():
    stars = [(-hub, -1000 * hub - leaf) for hub in (1, 2, 3) for leaf in range(300)]
    graph = lm.Graph.from_edges(
        np.vstack([generate_skewed_edges(30_000, 200_000), stars]), directed=False
    )
    seeds(HUBS, 1)  # compile first
    tracemalloc.start()
    result = seeds(graph, 4, probability=0.6, memory=0.05, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert sorted(get_nodes(result)[1:]) == [-3, -2, -1]
    assert result.info["certified"] > 0.9


@pytest.mark.parametrize("select", [seeds, celf])
def test_result_is_independent_of_thread_count(select):
    graph = lm.Graph.from_edges(generate_skewed_edges(500, 2500))
    serial, parallel = (select(graph, 5, threads=threads) for threads in (1, 5))
    assert (serial.info, serial.table.rows()) == (parallel.info, parallel.table.rows())


def test_compare_estimates_each_prefix():
    result = compare(HUBS, 3, probability=1)
    assert result.summary().select("greedy", "degree", "closeness").rows() == [
        (5, 5, 5),
        (8, 6, 6),
        (9, 9, 9),
    ]
    assert result.table.filter(method="pagerank")["node"][0] in "AC"
    assert len(result.plot().axes[0].lines) == 5
    noisy = compare(HUBS, 1, probability=0.5).table.row(0, named=True)
    assert (noisy["spread"], noisy["stderr"]) == pytest.approx((3, 0.01), rel=0.03)
