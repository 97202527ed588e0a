import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.influence import spread
from tests.helpers import generate_skewed_edges
from tests.influence import oracle

MODELS = ["cascade", "threshold"]
DIAMOND = lm.Graph.from_edges([tuple(e) for e in ["ab", "ac", "bd", "cd"]])


def build_weighted_graph(edges):
    return lm.Graph.from_edges([(*pair, p) for pair, p in edges.items()])


def is_within_error(result, expected):
    return abs(result.info["mean"] - expected) <= 4.5 * result.info["stderr"] + 1e-9


@pytest.mark.parametrize("model", MODELS)
@given(data=st.data())
def test_activation_probabilities_and_steps_match_enumeration(model, data):
    edges = data.draw(oracle.edge_probabilities(model))
    graph = build_weighted_graph(edges)
    seeds = data.draw(st.sets(st.sampled_from(graph.ids.to_list()), min_size=1, max_size=2))
    result = spread(graph, seeds, 40_000, model, probability="weight")
    exact = oracle.compute_activation_times(edges, model, seeds)
    assert is_within_error(result, sum(exact.values()))
    for node, actual in result.table.rows():
        assert actual == pytest.approx(
            sum(p for (other, _), p in exact.items() if other == node), abs=0.012
        )
    for step, gain in enumerate(result.info["by_step"]):
        assert gain == pytest.approx(
            sum(p for (_, other), p in exact.items() if other == step), abs=0.03
        )
    assert sum(result.info["by_step"]) == pytest.approx(result.info["mean"])


def test_linear_threshold_matches_its_definition():
    """Draw a threshold for each node, and sum the weights of its active neighbours."""
    rng = np.random.default_rng(0)
    weights = (rng.random((60, 60)) < 0.4) * rng.random((60, 60)) * (1 - np.eye(60))
    weights *= 0.9 / weights.sum(axis=0)
    thresholds, is_active = rng.random((20_000, 60)), np.tile(np.arange(60) < 2, (20_000, 1))
    for _ in range(60):
        is_active |= is_active @ weights > thresholds
    result = spread(lm.Graph.from_scipy(weights), [0, 1], 20_000, "threshold", probability="weight")
    np.testing.assert_allclose(result.table["chance"], is_active.mean(axis=0), atol=0.02)


@pytest.mark.parametrize("probability", [0.001, 0.3, "weight"])
def test_the_edges_of_a_hub_are_independent(probability):
    probabilities = np.random.default_rng(0).random(5000) * 0.004
    star = lm.Graph.from_edges([(-1, leaf, p) for leaf, p in enumerate(probabilities)])
    probabilities = probabilities if probability == "weight" else np.full(5000, probability)
    result = spread(star, [-1], 20_000, probability=probability)
    assert is_within_error(result, 1 + probabilities.sum())
    assert 20_000 * result.info["stderr"] ** 2 == pytest.approx(
        (probabilities * (1 - probabilities)).sum(), rel=0.05
    )
    z_scores = (result.table["chance"].to_numpy()[1:] - probabilities) / np.sqrt(
        probabilities * (1 - probabilities) / 20_000
    )
    assert z_scores.std() == pytest.approx(1, abs=0.05)


def test_diamond_graph():
    cascade, threshold = (spread(DIAMOND, ["a"], model=model, probability=0.5) for model in MODELS)
    assert is_within_error(cascade, 2.4375)
    assert is_within_error(threshold, 2.5)
    assert cascade.info["stderr"] == pytest.approx(1.0588 / 100, rel=0.03)
    assert spread(DIAMOND, "a", probability=0.5).info == cascade.info
    assert spread(DIAMOND, "a", probability=0.5, seed=1).info["mean"] != cascade.info["mean"]


@pytest.mark.parametrize(
    ("model", "seeds", "expected"),
    [
        ("threshold", "a", 1.3),
        ("threshold", "b", 2.05),
        ("threshold", "ab", 3.35),
        ("cascade", "ab", 3.14),
    ],
)
def test_weights_of_a_worked_example(model, seeds, expected):
    graph = lm.Graph.from_edges([("a", "c", 0.2), ("b", "c", 0.7), ("c", "d", 0.5)])
    assert is_within_error(spread(graph, list(seeds), model=model, probability="weight"), expected)


def test_reverse_flips_the_direction():
    follows = lm.Graph.from_edges([("a", "s"), ("b", "s"), ("c", "s")])
    forward, backward = (
        spread(follows, ["s"], probability=0.5, reverse=reverse) for reverse in (False, True)
    )
    assert (forward.info["mean"], is_within_error(backward, 2.5)) == (1, True)
    assert "along the edges" in forward.info["notes"][0]
    assert "against the edges" in backward.info["notes"][0]


def test_default_probability_is_inverse_in_degree_without_self_loops():
    star = lm.Graph.from_edges(
        [(0, 1, 9), (0, 2, 1), (0, 3, 1), (0, 3, 1), (0, 0, 1)], directed=False
    )
    assert spread(star, [0]).info["mean"] == 4
    assert is_within_error(spread(star, [1]), 1 + 3 / 3)
    assert is_within_error(spread(star, [1], probability="share"), 1 + 3 * 9 / 12)


def test_only_targets_count():
    assert is_within_error(
        spread(DIAMOND, ["a"], probability=0.5, targets={"b": 10, "d": 100}), 48.75
    )
    assert spread(DIAMOND, ["a"], probability=1, targets=["b", "c"]).info["mean"] == 2
    assert spread(DIAMOND, []).info["mean"] == 0


@pytest.mark.parametrize("model", MODELS)
def test_result_is_independent_of_thread_count(model):
    graph = lm.Graph.from_edges(generate_skewed_edges(3000, 20_000))
    targets = {node: node / 7 for node in range(500)}
    serial, parallel = (
        spread(graph, range(9), 3000, model, targets=targets, threads=n) for n in (1, 5)
    )
    assert (serial.info, serial.table.rows()) == (parallel.info, parallel.table.rows())


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([("a", "b")], {"probability": 1.5}, "probability must be a number from 0 to 1, not 1.5"),
        ([("a", "b")], {"probability": -0.1}, "from 0 to 1"),
        ([("a", "b")], {"probability": float("nan")}, "from 0 to 1"),
        ([("a", "b")], {"probability": "weight"}, "needs weights"),
        ([("a", "b", 2)], {"probability": "weight"}, "from 'a' to 'b' is 2, outside 0 to 1"),
        ([("a", "b", 0.3)] * 2, {"probability": "weight"}, "1 repeated edge had"),
        (
            [("a", "c", 0.6), ("b", "c", 0.6)],
            {"probability": "weight", "model": "threshold"},
            "into 'c' add up to 1.2",
        ),
        ([("a", "c"), ("b", "c")], {"probability": 0.6, "model": "threshold"}, "add up to 1.2"),
        ([("x", "y")], {}, "unknown seed id: 'a'"),
        ([("a", "b")], {"model": "gossip"}, "one of 'cascade', 'threshold'"),
        ([("a", "b")], {"runs": 0}, "runs must be an integer from 2"),
        ([("a", "b")], {"targets": {"a": -1}}, "target value of 'a'"),
        ([("a", "b")], {"targets": []}, "no target"),
    ],
)
def test_invalid_input_is_rejected(edges, options, message):
    with pytest.raises(lm.InputError, match=message):
        spread(lm.Graph.from_edges(edges), ["a"], **options)
