from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_moons

import linkmine as lm
from linkmine.io.lmk.container import read_container, write_container
from linkmine.io.source import Source
from linkmine.learn import OnlineHarmonic

SCALES = {"width": 0.3, "reach": 0.8, "gamma": 0.01}


def solve_dense(points, counts, codes, width, reach, gamma):
    distances, is_free = cdist(points, points), codes < 0
    weights = (
        np.exp(-(distances**2) / (2 * width**2)) * (distances <= reach) * np.outer(counts, counts)
    )
    matrix = np.diag(weights.sum(axis=1) + gamma * counts) - weights
    scores = np.eye(codes.max() + 1)[codes] * ~is_free[:, None]
    scores[is_free] = np.linalg.solve(matrix[is_free][:, is_free], weights[is_free] @ scores)
    return scores


def test_predictions_match_the_batch_solution_without_merging():
    points = np.random.default_rng(0).random((90, 2))
    points[50] = points[20]
    labels = {0: "a", 1: "b", 40: "c", 70: "a"}
    learner = OnlineHarmonic(100, **SCALES, tol=1e-9, min_confidence=0)
    for step, point in enumerate(points):
        answer = learner.step(point, labels.get(step))
        if step > 1:
            graph = lm.learn.epsilon_graph(points[: step + 1], 0.8, width=0.3)
            seen_labels = {node: name for node, name in labels.items() if node <= step}
            _, name, confidence = lm.learn.harmonic(
                graph, seen_labels, gamma=0.01, tol=1e-10
            ).table.row(-1)
            assert answer == (name, pytest.approx(confidence, abs=1e-6))


@given(st.integers(0, 1000), st.integers(5, 30))
def test_merging_solves_the_weighted_system_in_bounded_memory(seed, max_size):
    rng = np.random.default_rng(seed)
    learner, inserted_count = OnlineHarmonic(max_size, **SCALES, tol=1e-8), 0
    for step in range(120):
        point = rng.random(2)
        label = step % 4 if step < 2 or rng.random() < 0.1 else None
        answer, summary = learner.step(point, label), learner._summary
        inserted_count += learner.info["points"] > inserted_count
        points, counts, codes = (
            array[: summary.size] for array in (summary.points, summary.counts, summary.codes)
        )
        assert (summary.size <= max_size, counts.sum()) == (True, inserted_count)
        assert set(codes) - {-1} == set(range(len(learner.classes)))
        if answer.confidence:
            scores = solve_dense(points, counts, codes, **SCALES).max(axis=1)
            assert np.abs(scores - answer.confidence).min() < 1e-6
    assert pdist(points[codes < 0]).min(initial=9) > learner.radius > 0


def test_an_outlier_changes_nothing(tmp_path):
    learner = OnlineHarmonic().fit([[0], [1], [0.3]], ["a", "b", None])
    lm.save(learner, tmp_path / "before.lmk")
    assert learner.step([50]) == (None, 0)
    lm.save(learner, tmp_path / "after.lmk")
    assert (tmp_path / "before.lmk").read_bytes() == (tmp_path / "after.lmk").read_bytes()
    assert learner.step([50], "c") == ("c", 1)
    assert learner.step([50.1]).label == "c"


def test_beats_the_nearest_label_on_two_moons():
    points, classes = make_moons(3000, noise=0.06, random_state=0)
    examples = np.array([[-1, 0], [2, 0.5]])
    learner = OnlineHarmonic(150, width=0.07, reach=0.4).fit(examples, [0, 1])
    predictions = learner.stream(points).table["label"].to_numpy()
    assert np.mean(predictions[1000:] == classes[1000:]) > 0.99
    assert np.mean(cdist(points, examples).argmin(axis=1) == classes) < 0.85


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_saved_learner_resumes(metric, tmp_path):
    points = np.random.default_rng(0).random((600, 3))
    learner = OnlineHarmonic(40, metric=metric, tol=1e-9).fit(
        points[:300], [*"abcabc", *[None] * 294]
    )
    lm.save(learner, tmp_path / "state.lmk")
    resumed = lm.load(tmp_path / "state.lmk")
    assert resumed.info == learner.info
    expected, actual = (model.stream(points[300:]).table for model in (learner, resumed))
    assert expected["label"].equals(actual["label"])
    np.testing.assert_allclose(expected["confidence"], actual["confidence"], atol=1e-6)


def test_saved_class_code_out_of_range_is_rejected(tmp_path):
    OnlineHarmonic().fit([[0], [1]], ["a", "b"]).save(path := tmp_path / "state.lmk")
    contents = read_container(Source(path))
    write_container(contents._replace(arrays={**contents.arrays, "codes": np.array([0, 2])}), path)
    with pytest.raises(lm.InputError, match="out of range"):
        lm.load(path)


def test_learner_stays_usable_after_invalid_input():
    learner = OnlineHarmonic(3).fit([[0, 0], [1, 1]], ["a", "b"])
    for point, name, message in [
        ([1], None, "one length"),
        ([1, np.nan], None, "holds NaN"),
        (["a", "b"], None, "real numbers"),
        ([2, 2], "c", "centres=3 is too small"),
    ]:
        with pytest.raises(lm.InputError, match=message):
            learner.step(point, name)
    assert learner.step([0.1, 0]).label == "a"
    with pytest.raises(lm.InputError, match="two classes"):
        OnlineHarmonic().fit([[0], [1]], ["a", "a"])


def test_format_version_1_loads():
    learner = lm.load(Path(__file__).with_name("online-v1.lmk"))
    assert (learner.info["points"], learner.classes) == (7, ["a", "b"])
    assert learner.step([0.3]).label == "a"


def test_label_mapping_is_read_by_row_index():
    points, labels = np.array([[0.0], [0.1], [5.0], [5.1]]), {3: "high", 0: "low"}
    learner = lm.learn.OnlineHarmonic().fit(points, labels)
    assert (learner.classes, learner.step([4.9]).label) == (["low", "high"], "high")
    assert lm.read_vectors(points, labels=labels).labels.to_list() == ["low", None, None, "high"]
