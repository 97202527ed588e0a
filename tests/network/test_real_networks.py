"""Published and recomputed statistics of public graphs."""

import numpy as np
import pytest

import linkmine as lm

STATISTIC_NAMES = (
    "simple_edges",
    "loops",
    "largest_component",
    "triangles",
    "mean_clustering",
    "transitivity",
    "diameter",
    "mean_distance",
)
EXPECTED_STATISTICS = {
    "wiki-Vote.txt.gz": (100_762, 0, 7066, 608_389, 0.1409, 0.1255, 7),
    "ca-GrQc.txt.gz": (14_484, 12, 4158, 48_260, 0.5296, 0.6298, 17, 6.049),
    "facebook_combined.txt.gz": (88_234, 0, 4039, 1_612_010, 0.6055, 0.5192, 8, 3.693),
    "email-Eu-core.txt": (16_064, 642, 986, 105_461, 0.3994, 0.2674, 7, 2.587),
    "NDwww.net.gz": (1_090_108, 27_455, 325_729, 8_910_005, 0.2346, 0.0877),
    "Erdos02.net": (11_850, 0, 6927, 5973, 0.1239, 0.0357, 4, 3.776),
    "polblogs.gml.gz": (16_715, 3, 1222, 101_043, 0.2627, 0.2260, 8),
    "power.gml.gz": (6594, 0, 4941, 651, 0.080, 0.1032, 46, 18.989),
    "netscience.mtx": (2742, 0, 379, 3764, 0.6378, 0.6934, 17, 5.823),
    "airlines.graphml": (1297, 0, 235, 3688, 0.5579, 0.2170, 4, 2.318),
    "wikispeedia-links.tsv.gz": (106_537, 110, 4589, 550_545, 0.2749, 0.1029),
}
LARGEST_STRONG_COMPONENTS = {
    "wiki-Vote.txt.gz": 1300,
    "email-Eu-core.txt": 803,
    "NDwww.net.gz": 53_968,
    "polblogs.gml.gz": 793,
    "wikispeedia-links.tsv.gz": 4051,
}


@pytest.mark.parametrize("name", EXPECTED_STATISTICS)
def test_summaries(real_data, name):
    info = lm.network.summary(lm.read_graph(real_data / "graphs" / name)).info
    expected = dict(zip(STATISTIC_NAMES, EXPECTED_STATISTICS[name], strict=False))
    assert {statistic: info[statistic] for statistic in expected} == pytest.approx(
        expected, abs=5e-4
    )
    if name in LARGEST_STRONG_COMPONENTS:
        assert info["largest_strong_component"] == LARGEST_STRONG_COMPONENTS[name]


@pytest.mark.parametrize("directed", [True, False])
def test_graphalytics(real_data, directed):
    def load_case(algorithm):
        stem = real_data / "graphs/graphalytics" / algorithm / ("dir" if directed else "undir")
        graph = lm.read_graph(f"{stem}-input", directed, format="adjlist")
        expected = dict(np.loadtxt(f"{stem}-output").tolist())
        return graph, [expected[node] for node in graph.ids]

    graph, expected = load_case("bfs")
    assert (
        lm.network.distances_from(graph, 1)
        .table["distance"]
        .fill_null(2**63 - 1)
        .cast(float)
        .to_list()
        == expected
    )
    graph, expected = load_case("lcc")
    assert lm.network.clustering(graph, directed=True).table[
        "clustering"
    ].to_list() == pytest.approx(expected, abs=1e-6)
    graph, expected = load_case("wcc")
    actual = lm.network.components(graph).table["component"]
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))


def test_moby_dick_word_frequencies(real_data):
    info = lm.network.power_law(np.loadtxt(real_data / "graphs/words.txt")).info
    assert (info["xmin"], info["verdict"]) == (7, "plausible")
    assert (info["alpha"], info["ks"]) == pytest.approx((1.95273, 0.00825), abs=1e-5)
