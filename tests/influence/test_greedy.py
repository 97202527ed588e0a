from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine.influence import Coverage, FacilityLocation, lazy_greedy

matrices = st.builds(
    lambda seed, rows: np.random.default_rng(seed).integers(-6, 6, (rows, 9)).clip(0),
    st.integers(0, 10_000),
    st.integers(3, 8),
)


def compute_value(benefits, rows):
    return benefits[list(rows)].max(axis=0, initial=0).sum()


def run_naive_greedy(benefits, k):
    selected = []
    for _ in range(k):
        remaining = [row for row in range(len(benefits)) if row not in selected]
        selected.append(max(remaining, key=lambda row: compute_value(benefits, [*selected, row])))
    return selected


@given(matrices, st.integers(1, 3))
def test_lazy_greedy_matches_naive_greedy_and_bounds_the_optimum(benefits, k):
    optimum = max(compute_value(benefits, rows) for rows in combinations(range(len(benefits)), k))
    from_objective = lazy_greedy(FacilityLocation(benefits), k)
    from_function = lazy_greedy(
        lambda rows: compute_value(benefits, rows), k, items=range(len(benefits))
    )
    assert from_objective.table.rows() == from_function.table.rows()
    assert from_objective.table["item"].to_list() == run_naive_greedy(benefits, k)
    assert (
        (1 - 1 / np.e) * from_objective.info["bound"] - 1e-9
        <= from_objective.info["value"]
        <= optimum
        <= from_objective.info["bound"]
    )
    swapped = lazy_greedy(FacilityLocation(benefits), k, swap=True)
    assert (
        from_objective.info["value"]
        <= swapped.info["value"]
        == compute_value(benefits, swapped.table["item"])
    )
    assert len(swapped) == k


@given(matrices, st.integers(4, 12), st.sampled_from([None, 2]), st.booleans())
def test_budget_is_respected_and_the_bound_holds(benefits, budget, k, swap):
    costs = {row: 1 + (row * 7 + benefits[row, 0]) % 5 for row in range(len(benefits))} | {0: 2}
    result = lazy_greedy(FacilityLocation(benefits), k, costs=costs, budget=budget, swap=swap)
    subsets = (rows for size in range((k or 8) + 1) for rows in combinations(costs, size))
    optimum = max(
        compute_value(benefits, rows) for rows in subsets if sum(map(costs.get, rows)) <= budget
    )
    assert result.table["cost"].sum() <= budget
    assert len(result) <= (k or 8)
    assert (
        result.info["guarantee"] * optimum
        <= result.info["value"]
        <= optimum
        <= result.info["bound"] + 1e-9
    )
    assert result.info["value"] == compute_value(benefits, result.table["item"])


def test_most_gains_are_never_reevaluated():
    rng = np.random.default_rng(0)
    sets = {item: rng.integers(0, 5000, rng.integers(1, 60)).tolist() for item in range(3000)}
    result = lazy_greedy(Coverage(sets), 100)
    assert result.info["value"] == len(
        {element for item in result.table["item"] for element in sets[item]}
    )
    assert result.info["evaluations"] < 0.05 * 100 * 3000  # of what naive greedy needs
    assert len(set(lazy_greedy(Coverage(sets), 3000).table["item"])) == 3000


def test_coverage_with_weights_and_swaps():
    sets = {"middle": list("bcde"), "left": list("abc"), "right": list("def")}
    assert lazy_greedy(Coverage(sets), 2).table.rows() == [("middle", 4, 4), ("left", 1, 5)]
    assert lazy_greedy(Coverage(sets), 2, swap=True).table.rows() == [
        ("left", 3, 3),
        ("right", 3, 6),
    ]
    assert lazy_greedy(Coverage(sets, {"f": 9, "b": 1}), 1).table.rows() == [("right", 9, 9)]
    assert lazy_greedy(Coverage(sets), 1, chosen=["left"]).table.rows() == [("right", 3, 3)]


def test_invalid_objectives_are_rejected():
    with pytest.raises(lm.InputError, match="not monotone"):
        lazy_greedy(lambda selected: -len(selected), 1, items="ab")
    with pytest.raises(lm.InputError, match="not submodular"):
        lazy_greedy(lambda selected: sum(selected) ** 2, 2, items=np.array([1, 2, 3]))
    with pytest.raises(lm.InputError, match="non-negative"):
        FacilityLocation([[1, -1]])
