"""Small cases that recommenders commonly get wrong."""

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.factor_scorer import solve_ridge
from linkmine.recommend._core.scorer import SparseProductScorer
from linkmine.recommend.models.knn import WeightedMeanScorer
from linkmine.sparse.csr import CSRMatrix
from tests.helpers import run_python
from tests.recommend import planted
from tests.recommend.planted import compute_all_scores, read_matrix


@pytest.mark.parametrize(
    ("trained", "queried"), [("42", 42), (42, "42"), (42, 42.0), (42, np.int32(42))]
)
def test_id_matches_as_integer_or_string(trained, queried):
    other = "x" if isinstance(trained, str) else 7
    model = rc.ItemKNN().fit(
        lm.Interactions.from_table([(trained, "a"), (other, "a"), (other, "b")])
    )
    assert model.recommend(queried).table.select("user", "item", "fallback").rows() == [
        (trained, "b", False)
    ]
    assert model.predict([(queried, "b")]).table["fallback"].to_list() == [False]
    assert model.recommend("042").table["fallback"].all()


def test_als_with_more_factors_than_data():
    model = rc.ALS(factors=16, regularization=0.1, alpha=10).fit(read_matrix(np.eye(4)))
    np.testing.assert_allclose(compute_all_scores(model), 0.991 * np.eye(4), atol=1e-3)


@pytest.mark.parametrize("model_type", [rc.Popularity, rc.ALS, rc.ItemKNN, rc.EASE])
def test_a_list_is_not_padded(model_type):
    data = lm.Interactions.from_table([("u", "a"), ("u", "b"), ("u", "c"), ("v", "d")])
    assert model_type().fit(data).recommend("u", n=3).table["item"].to_list() == ["d"]


def test_cosine_is_of_whole_vectors():
    data = lm.Interactions.from_table(
        [("a", "u", 5), ("b", "u", 3), ("a", "v", 1), ("c", "v", 4)], explicit=True
    )
    similar = rc.ItemKNN(similarity="cosine", shrinkage=0).fit(data).similar("u")
    assert similar.table["score"].to_list() == [pytest.approx(0.207973, abs=1e-6)]


def test_only_positive_neighbours_count_and_their_ratings_are_centred():
    from linkmine.linalg.spgemm import multiply_top_k
    from linkmine.linalg.top_k import heaps_to_csr

    def matrix(rows):
        row_count, column_count = np.shape(rows)
        columns = np.tile(np.arange(column_count, dtype=np.uint32), row_count)
        return CSRMatrix(
            np.arange(row_count + 1) * column_count, columns, np.ravel(rows), column_count
        )

    retained = multiply_top_k(
        matrix([[1.0]]), matrix([[0.8, -0.7]]), 2, CSRMatrix.empty(1, 2), threads=1
    )
    neighbours, residuals = heaps_to_csr(retained, 2, threads=1), matrix([[5.0 - 4], [1.0 - 3]])
    sides = (SparseProductScorer(neighbours, side) for side in (residuals, residuals.unweighted()))
    scorer = WeightedMeanScorer(Baseline(3, 1, np.zeros(1), np.zeros(1)), *sides, damping=0)
    assert scorer.score_pairs(*np.zeros((2, 1), np.uint32), threads=1).tolist() == [4]


def test_neighbours_for_200_000_users():
    users = np.repeat(np.arange(200_000), 3)
    items = users // 4 + np.tile([0, 1, 2], 200_000)
    model = rc.UserKNN(neighbours=10).fit(
        lm.Interactions.from_table(pl.DataFrame({"user": users, "item": items}))
    )
    assert set(model.recommend(400, n=2).table["item"]) == {99, 103}


def test_fold_in_is_a_ridge_regression():
    items = np.array([[1, 0], [0, 1], [1, 1], [2, -1]])
    vector = solve_ridge(items[:3], [4, 2, 5], 1)
    assert [*vector, items[3] @ vector] == pytest.approx([2.5, 1.5, 3.5])


@pytest.mark.parametrize("model_type", [rc.Popularity, rc.ItemKNN, rc.Biases])
def test_equal_scores_come_in_item_order(model_type):
    rows = [("u", "x", 3)] + [("v", item, 3) for item in ["x", *map(str, range(99, 0, -1))]]
    lists = (
        model_type().fit(lm.Interactions.from_table(rows, explicit=True)).recommend("u", n=3).table
    )
    assert lists["item"].to_list() == ["99", "98", "97"]


def test_a_new_process_gives_the_same_lists(tmp_path):
    model = rc.ALS().fit(planted.build_interactions(False))
    lm.save(model, path := tmp_path / "model.lmk")
    printed = run_python(
        f"import linkmine as lm; print(lm.load({str(path)!r}).recommend().table.rows())"
    )
    assert printed == str(model.recommend().table.rows())
    with pytest.raises(lm.InputError, match="holds a model, not a graph"):
        lm.read_graph(path)


def test_pairs_are_found_by_the_names_they_were_trained_with(write_file):
    table = planted.build_table(True).select(b="user", a="item", stars="rating")
    model = rc.Biases().fit(lm.Interactions.from_table(table, user="b", item="a"))
    swapped = table.select("a", "b")[:5]
    for pairs in (swapped, swapped.to_pandas(), write_file(swapped.write_csv(), "pairs.csv")):
        assert model.predict(pairs).table[:, :2].rows() == table[:5, :2].rows()
    assert model.predict(swapped[:0]).table.is_empty()


def test_unknown_users_get_decayed_popularity():
    rows = [(1, "old", 0), (2, "old", 0), (3, "new", 100)]
    model = rc.ItemKNN(half_life=10).fit(lm.Interactions.from_table(rows, time=3))
    assert model.recommend("stranger", n=1).table["item"].to_list() == ["new"]


def test_disconnected_items_are_marked_as_fallback():
    model = rc.EASE().fit(lm.Interactions.from_table(list(zip("abcde", "xyzzz", strict=True))))
    assert model.recommend("a").table.select("item", "fallback").rows() == [
        ("z", True),
        ("y", True),
    ]


@pytest.mark.parametrize("outlier", [-99, -1, 99])
def test_outlier_rating_does_not_change_the_positive_threshold(outlier):
    rows = [*planted.build_table(True).drop("time").rows(), ("u1", "odd", outlier)]
    notes = rc.EASE().fit(lm.Interactions.from_table(rows, explicit=True)).info["notes"]
    assert notes == ["It learned from the ratings of 3 and above."]


def test_integers_that_pandas_wrote_as_floats_still_match(write_file):
    model = rc.ItemKNN().fit(lm.read_interactions(write_file("user,item\n7.0,1\n8.0,1\n8.0,2\n")))
    assert model.recommend(7).table.select("item", "fallback").rows() == [(2, False)]
    assert model.predict(write_file("user,item\n7.0,2.0\n", "b.csv")).table[
        "fallback"
    ].to_list() == [False]


def test_predict_notes_the_inferred_columns(write_file):
    model = rc.Popularity().fit(lm.Interactions.from_table([(1, 50), (2, 60)]))
    for text in (",0,1\n0,1,60\n1,2,50\n", "row_id,user_id,thing\n7,1,60\n8,2,50\n"):
        result = model.predict(write_file(text, "pairs.csv"))
        assert result.table[:, :2].rows() == [(1, 60), (2, 50)]
        assert "Found users in" in result.info["notes"][1]


def test_tables_are_rejected_as_id_lists():
    model, table = (
        rc.Popularity().fit(planted.build_interactions(True)),
        planted.build_table(True).to_pandas(),
    )
    with pytest.raises(lm.InputError, match="not a table"):
        model.recommend(table)
    with pytest.raises(lm.InputError, match="items or their values"):
        model.recommend(history=table.set_index("item")["rating"])
    assert not model.recommend(history=table["item"][5:8]).table["fallback"].any()
