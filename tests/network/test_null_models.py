import numpy as np
import pytest

import linkmine as lm
from linkmine import generate
from linkmine.network import verdict

GENERATORS = {
    "Erdős-Rényi": lambda seed: generate.erdos_renyi(2000, 0.004, seed=seed),
    "Watts-Strogatz": lambda seed: generate.watts_strogatz(2000, 8, 0.1, seed=seed),
    "Barabási-Albert": lambda seed: generate.barabasi_albert(2000, 4, seed=seed),
    "copying": lambda seed: generate.copying(2000, 4, 0.8, seed=seed),
    "R-MAT": lambda seed: generate.rmat(11, 10_000, seed=seed),
    "stochastic blocks": lambda seed: generate.stochastic_blocks(
        [250] * 8, 0.0005 + 0.04 * np.eye(8), seed=seed
    ),
    "Chung-Lu": lambda seed: generate.chung_lu(np.repeat([6, 40], [1800, 200]), seed=seed),
    "rewired": lambda seed: generate.rewire(generate.watts_strogatz(2000, 6, 0), seed=seed),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("model", GENERATORS)
def test_verdict_identifies_the_generating_model(model, seed):
    assert verdict(GENERATORS[model](seed)).info["model"] == model


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (
            GENERATORS["Erdős-Rényi"](0),
            "short paths, no heavy tail, about as clustered as its degrees explain",
        ),
        (
            generate.watts_strogatz(1000, 6, 0),
            "long paths, no heavy tail, more clustered than its degrees explain",
        ),
    ],
)
def test_verdict_text(graph, expected):
    assert verdict(graph).info["verdict"] == expected


def test_a_real_social_network_fits_no_model(real_data):
    info = verdict(lm.read_graph(real_data / "graphs/ca-GrQc.txt.gz")).info
    assert (info["verdict"], info["model"]) == (
        "small world, heavy tail, more clustered than its degrees explain",
        None,
    )


@pytest.mark.parametrize("seed", range(8))
def test_sparse_random_edge_list_is_classified_as_erdos_renyi(seed):
    edges = generate.erdos_renyi(300, m=450, seed=seed).to_polars()
    info = verdict(lm.Graph.from_edges(edges, directed=False)).info
    assert (info["model"], info["verdict"]) == (
        "Erdős-Rényi",
        "short paths, no heavy tail, about as clustered as its degrees explain",
    )
