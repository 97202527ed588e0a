import numpy as np
import pytest
from scipy import optimize, special

import linkmine as lm
from linkmine.network import power_law


def test_alpha_is_the_exact_discrete_mle():
    degrees = [1] * 60 + [2] * 15 + [3] * 7 + [4] * 4 + [5, 5, 7, 10, 20]
    assert power_law(degrees, xmin=1).info["alpha"] == pytest.approx(2.2940, abs=5e-5)


@pytest.mark.parametrize("alpha", [1.3, 2.5, 6])
@pytest.mark.parametrize("xmin", [1, 2, 3])
def test_fit_matches_scipy_zeta(alpha, xmin):
    values = np.random.default_rng(0).zipf(alpha, 20_000).clip(max=10**6)
    tail, info = values[values >= xmin], power_law(values, xmin, resamples=0).info
    optimum = optimize.minimize_scalar(
        lambda a: a * np.log(tail).mean() + np.log(special.zeta(a, xmin)),
        bounds=(1.01, 20),
        options={"xatol": 1e-8},
    )
    assert info["alpha"] == pytest.approx(optimum.x, abs=1e-4)
    steps = np.unique(np.concatenate([tail, tail + 1]))
    observed = 1 - np.searchsorted(np.sort(tail), steps) / len(tail)
    assert info["ks"] == pytest.approx(
        np.abs(observed - special.zeta(optimum.x, steps) / special.zeta(optimum.x, xmin)).max(),
        abs=1e-5,
    )


def test_false_rejection_rate_is_calibrated():
    draws = (np.random.default_rng(seed).zipf(2.3, 2000) for seed in range(60))
    infos = [power_law(values, resamples=100).info for values in draws]
    assert np.mean([info["p"] for info in infos]) == pytest.approx(0.5, abs=0.12)
    assert sum(info["verdict"] == "plausible" for info in infos) >= 46
    assert all(info["rivals"]["exponential"]["ratio"] > 0 for info in infos)


@pytest.mark.parametrize(("distribution", "parameter"), [("poisson", 8), ("geometric", 0.1)])
def test_alternative_distributions_are_identified(distribution, parameter):
    values = getattr(np.random.default_rng(0), distribution)(parameter, 20_000)
    assert power_law(values).info["verdict"] == "not a power law"
    alternatives = power_law(values, xmin=1, resamples=0).info["rivals"]
    assert (
        min(alternatives, key=lambda name: alternatives[name]["ratio"])
        == {"poisson": "Poisson", "geometric": "exponential"}[distribution]
    )


@pytest.mark.parametrize("values", [[], [3, 3, 0], [1.5, 2], [-1, 2], "words", [[1, 2]]])
def test_invalid_data_raises(values):
    with pytest.raises(lm.InputError, match="power law"):
        power_law(values)
