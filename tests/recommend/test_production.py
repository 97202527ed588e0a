import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from linkmine import recommend as rc
from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import find_indices, ids_from_objects
from tests.helpers import run_python
from tests.recommend import planted
from tests.recommend.test_contract import CASES, fitted

SHOP = (
    "sku;Name;Genres;price\na;Red shoes;x|y;10,5\nb;Red shoe;Y;11\n"
    "c;Blue hat;z;99\nd;Blue hats;z;NA\n"
)
ids = st.lists(st.sampled_from([1, 2, 7, -3, "1", "07", "7.0", "x", 2**63]), min_size=1, max_size=5)


@given(ids, ids)
def test_the_index_matches_as_a_join_does(known, queries):
    known, queries = ids_from_objects(known).unique(maintain_order=True), ids_from_objects(queries)
    index = IdIndex(known)
    for _ in range(2):
        assert (
            index.find(queries).tolist()
            == find_indices(known, queries).cast(int).fill_null(-1).to_list()
        )


events = st.lists(
    st.tuples(
        st.integers(0, 5), st.sampled_from([1, 2, 3, "x"]), st.integers(1, 5), st.integers(0, 9)
    ),
    min_size=1,
    max_size=12,
)


@given(st.lists(events, min_size=2, max_size=4), st.booleans(), st.sampled_from([None, 2.0]))
def test_updated_state_matches_reading_all_rows(batches, explicit, half_life):
    rows = [
        (u, str(i), v, 10 * step + t) for step, batch in enumerate(batches) for u, i, v, t in batch
    ]
    rows[0] = (9, rows[0][1], 5, 0)  # a pair that never repeats, so the scale reaches 5

    def read(subset):
        return lm.Interactions.from_table(subset, 1, 2, 3, 4, explicit=explicit)

    model = rc.Popularity(half_life=half_life).fit(read(rows[: len(batches[0])]))
    for start in range(len(batches[0]), len(rows), 5):
        model.update(
            read(
                sorted(rows[len(batches[0]) :], key=lambda row: row[3])[start - len(batches[0]) :][
                    :5
                ]
            )
        )
    state, expected = model._fitted.state, read(rows).to_polars().cast({"item": str})
    stored = state.to_interactions(model.info["input"], "last").to_polars().cast({"item": str})
    assert sorted(stored[:, :3].rows()) == sorted(expected[:, :3].rows())
    weights = (pl.col("value") >= state.scale.positive_threshold) * 0.5 ** (
        (pl.col("time").max() - pl.col("time")) / (half_life or np.inf)
    )
    shares = dict(
        expected.with_columns(w=weights / len(model.users)).group_by("item").agg(pl.sum("w")).rows()
    )
    assert dict(zip(model.items.cast(str), state.popularity, strict=True)) == pytest.approx(shares)


def draw_news_log(day_count=30, events_per_day=600):
    """Each day brings six articles, which the readers of their topic read for two days."""
    rng, days = np.random.default_rng(0), np.repeat(np.arange(day_count), events_per_day)
    users = rng.integers(300, size=len(days))
    items = (
        6 * (days - rng.integers(2, size=len(days)))
        + users % 3
        + 3 * rng.integers(2, size=len(days))
    )
    return lm.Interactions.from_table(
        pl.DataFrame(
            {
                "user": users,
                "item": items,
                "time": days + np.sort(rng.random((day_count, events_per_day))).ravel(),
            }
        )
    )


def test_replay_shows_drift_and_time_decay_helps():
    data = draw_news_log()
    reference, decayed = (
        rc.replay(data, rc.ALS(factors=8, half_life=days), steps=45) for days in (None, 1)
    )
    assert reference.info["frozen"] < 0.5 * reference.info["updated"]
    assert reference.info["updated"] < decayed.info["updated"] > 0.95 * decayed.info["refitted"]
    assert reference.table["new_items"][-1] == 1
    assert len(reference.plot().axes[0].lines) == 3


def test_a_failed_update_changes_nothing():
    model = rc.ALS(half_life=30).fit(planted.build_interactions(False))
    before = model.recommend().table
    with pytest.raises(lm.InputError, match="needs times"):
        model.update([("new", "i1")])
    with pytest.raises(lm.InputError, match="learned from events"):
        model.update(planted.build_interactions(True))
    assert model.recommend().table.equals(before)


@pytest.mark.parametrize("model", [rc.ItemKNN(), rc.EASE(), rc.ALS(factors=3)])
def test_explanation_fractions_match_the_score_terms(model):
    model.fit(planted.build_interactions(False))
    history = ["i0", "i3", "i6"]
    _, _, item, _, _, because, shares = model.recommend(history=history, reasons=3).table.row(0)
    if isinstance(model, rc.ALS):
        vectors = dict(zip(model.items, model.item_factors, strict=True))
        alpha = model.info["settings"]["alpha"]
        rows = np.array([vectors[entry] for entry in because])
        system = model.item_factors.T @ model.item_factors + alpha * rows.T @ rows
        parts = rows @ np.linalg.solve(
            system + model.info["settings"]["regularization"] * np.eye(3), vectors[item]
        )
    else:
        parts = np.array(
            [
                model.recommend(history=[entry], allow=[item]).table["score"].item()
                for entry in because
            ]
        )
    np.testing.assert_allclose(shares, parts / parts.sum(), rtol=1e-3)


def test_attributes_are_read_by_kind_and_titles_are_joined(write_file):
    features = lm.read_features(
        shop := write_file(SHOP, "shop.csv"),
        write_file("userId,sku,tag,timestamp\n1,a,Sale,1445714994\n2,c,sale,1445714995\n"),
    )
    assert [entry.kind for entry in features.attributes] == ["text", "tags", "number", "tags"]
    model = rc.Content(features).fit(lm.Interactions.from_table([("ann", "a"), ("bo", "c")]))
    table = model.recommend(n=1, reasons=1, titles=shop).table
    assert table.select("item", "title", "because_titles").rows() == [
        ("b", "Red shoe", ["Red shoes"]),
        ("d", "Blue hats", ["Blue hat"]),
    ]
    assert model.similar("d", 1, titles={"c": "Hat"}).table["title"].item() == "Hat"


def test_content_scores_are_mean_cosines_of_centred_vectors():
    vectors = np.random.default_rng(0).normal(size=(12, 5))
    model = rc.Content(vectors).fit(lm.Interactions.from_table([(0, 0), (0, 1), (1, 2)]))
    units = (vectors - vectors.mean(axis=0)) / np.linalg.norm(
        vectors - vectors.mean(axis=0), axis=1
    )[:, None]
    scores = model.predict([(0, item) for item in range(12)]).table["prediction"]
    np.testing.assert_allclose(scores, units @ units[:2].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("rated", [False, True])
def test_hybrid_embeds_cold_items_and_users(rated, tmp_path):
    user_table = {
        f"u{u}": {"town": "xyz"[u % 3], "age": u % 7} for u in range(planted.USER_COUNT + 1)
    }
    rc.Hybrid(planted.build_item_features(93), user_table, factors=4).fit(
        planted.build_interactions(rated)
    ).save(tmp_path / "m.lmk")
    model = lm.load(tmp_path / "m.lmk").update(item_features=planted.build_item_features(96)[93:])
    for new in (["i90", "i91", "i92"], ["i93", "i94", "i95"]):
        best = model.recommend([f"u{u}" for u in range(30)], 1, allow=new).table
        assert np.mean(planted.get_groups(best["item"]) == planted.get_groups(best["user"])) > 0.9
    for result, group in (
        (model.recommend("u240"), 0),
        (model.recommend(attributes={"Town": "y"}), 1),
    ):
        assert not result.table["fallback"].any()
        assert np.mean(planted.get_groups(result.table["item"]) == group) > 0.8


def test_incompatible_attributes_are_rejected(write_file):
    with pytest.raises(lm.InputError, match="no id of"):
        rc.Content(write_file(SHOP)).fit(planted.build_interactions(False))
    with pytest.raises(lm.InputError, match="needs attributes"):
        rc.Hybrid().fit(planted.build_interactions(False))
    with pytest.raises(lm.InputError, match="no column 'colour'"):
        lm.read_features(write_file(SHOP), ignore="colour")


def test_a_sentence_model_links_texts_that_share_no_word(tmp_path):
    pytest.importorskip("onnxruntime")
    texts = {
        "a": "a small puppy",
        "b": "stock markets fell",
        "c": "young dogs",
        "d": "shares dropped sharply",
    }
    data = lm.Interactions.from_table([("ann", "a"), ("bo", "b")])
    with pytest.raises(lm.InputError, match=r"needs onnx/model\.onnx"):
        rc.Content(texts, str(tmp_path)).fit(data)
    try:
        model = rc.Content(texts, "Xenova/all-MiniLM-L6-v2").fit(data)
    except lm.InputError as error:
        if "its download failed" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    assert model.recommend(n=1).table["item"].to_list() == ["c", "d"]


def draw_sessions(session_count=1500):
    """Sessions step along a ring of items, by one or two."""
    rng = np.random.default_rng(0)
    items = (
        rng.integers(100, size=(session_count, 1))
        + rng.integers(1, 3, (session_count, 4)).cumsum(1)
    ) % 100
    return lm.Interactions.from_table(
        pl.DataFrame({"session": np.repeat(np.arange(session_count), 4), "item": items.ravel()})
    )


def test_session_models_follow_the_latest_clicks():
    data = draw_sessions()
    for model in (rc.Markov(), rc.SessionKNN(), rc.EuclideanEmbedding(factors=7)):
        assert (
            abs(
                model.fit(data).recommend(history=[50, 10, 50, 70, 10], n=1).table["item"].item()
                - 10
            )
            <= 3
        )
    hits = dict(rc.evaluate_next(data, k=8).summary()[:, :2].rows())
    assert hits["Markov"] == 1
    assert min(hits["SessionKNN"], hits["EuclideanEmbedding"]) > 0.8 > 0.15 > hits["Popularity"]


def test_next_item_metrics_match_a_reference_computation():
    clicks = {1: "abc", 2: "abd", 3: "abc", 4: "abdz"}
    rows = [
        (session, item, step)
        for session, items in clicks.items()
        for step, item in list(enumerate(items))[::-1]
    ]
    data = lm.Interactions.from_table(pl.DataFrame(rows, ["session", "item", "step"], orient="row"))
    result = rc.evaluate_next(data, [], share=0.25, k=2)
    assert result.summary().filter(model="Markov").row(0)[1:3] == pytest.approx((2 / 3, 1.5 / 3))
    assert (result.info["clicks"], result.info["cold_clicks"]) == (3, 1)


def test_every_model_gives_the_same_lists_in_a_new_process(tmp_path):
    for number, case in enumerate(CASES):
        fitted(*case).save(tmp_path / f"{number}.lmk")
    run_python(
        f"import linkmine as lm\nfor n in range({len(CASES)}): "
        f"lm.load(rf'{tmp_path}/{{n}}.lmk').recommend().write(rf'{tmp_path}/{{n}}.parquet')"
    )
    for number, case in enumerate(CASES):
        assert pl.read_parquet(tmp_path / f"{number}.parquet").equals(
            fitted(*case).recommend().table
        )


def test_killing_a_save_leaves_the_old_file(tmp_path):
    fitted("ALS", False).save(path := tmp_path / "model.lmk")
    before = path.read_bytes()
    code = (
        "import os, signal, linkmine as lm\n"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
        f"lm.load(r'{path}').update([('new', 'i1')]).save(r'{path}')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before
