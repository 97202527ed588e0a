"""Files of format version 1 still load, and give the same results.

``models-v1.zip`` holds one of each model as release 0.1.0 saved it, with its results then. A change
that fails here needs a new format version and a migration, not a new archive.
"""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

import linkmine as lm
from linkmine.recommend.registry import MODELS

LATER_MODELS = {
    "ChebyshevFilter",
    "LinearSequential",
    "RepeatPurchase",
    "SparseEASE",
    "Trend",
    "TwoStage",
}

ARCHIVE = Path(__file__).with_name("models-v1.zip")
with ZipFile(ARCHIVE) as _archive:
    EXPECTED = json.loads(_archive.read("expected.json"))


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_gives_the_same_results_before_and_after_saving_again(name, tmp_path):
    with ZipFile(ARCHIVE) as archive:
        migrated = lm.load(archive.extract(name, tmp_path))
    migrated.save(tmp_path / "current.lmk")
    expected = EXPECTED[name]
    for model in migrated, lm.load(tmp_path / "current.lmk"):
        assert model.label == expected["label"]
        predictions = model.predict(expected["pairs"])["prediction"].to_list()
        assert predictions == pytest.approx(expected["predictions"], abs=1e-4)
        scores = model.recommend(history=expected["history"], n=2)["score"].to_list()
        assert scores == pytest.approx(expected["history_scores"], abs=1e-3)


def test_every_released_model_is_pinned():
    assert {name.split("-")[0] for name in EXPECTED} == {*MODELS, "RankAndRate"} - LATER_MODELS
