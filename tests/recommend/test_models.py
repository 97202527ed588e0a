"""Each model against a dense computation of its definition."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import linkmine as lm
from linkmine import recommend as rc
from tests.recommend import planted
from tests.recommend.planted import (
    compute_all_scores,
    draw_binary_matrix,
    draw_rating_matrix,
    read_matrix,
)

sizes, seeds = st.integers(2, 40), st.integers(0, 100)


def solve_biases(ratings, shrinkage):
    users, items = ratings.nonzero()
    design = np.hstack([np.eye(ratings.shape[0])[users], np.eye(ratings.shape[1])[items]])
    mean = ratings[users, items].mean()
    penalty = shrinkage * np.eye(design.shape[1])
    biases = np.linalg.solve(design.T @ design + penalty, design.T @ (ratings[users, items] - mean))
    return mean + biases[: len(ratings), None] + biases[len(ratings) :]


def compute_default_baseline(ratings):
    return compute_all_scores(rc.Biases(iterations=3).fit(read_matrix(ratings, explicit=True)))


def compute_similarities(vectors, shrinkage, jaccard=False):
    products, squares = vectors @ vectors.T, (vectors**2).sum(axis=1)
    below = (
        squares[:, None] + squares - products if jaccard else np.sqrt(np.outer(squares, squares))
    )
    return (products / (below + shrinkage)).clip(0) * (1 - np.eye(len(vectors)))


def test_popularity_halves_with_each_half_life():
    rows = [("u", "old", "2020-01-01"), ("v", "old", "2020-01-01"), ("u", "new", "2020-01-21")]
    data = lm.Interactions.from_table(rows)
    reference, decayed = (
        rc.Popularity(half_life=days).fit(data).recommend(history=["new"], include_seen=True)
        for days in (None, 10)
    )
    assert reference.table.select("item", "score").rows() == [("old", 1), ("new", 0.5)]
    assert decayed.table.select("item", "score").rows() == [("new", 0.5), ("old", 0.25)]
    with pytest.raises(lm.InputError, match="half_life needs times"):
        rc.Popularity(half_life=1).fit(read_matrix([[1]]))


@given(sizes, sizes, seeds)
def test_biases_solve_the_ridge_regression(user_count, item_count, seed):
    ratings = draw_rating_matrix(user_count, item_count, seed=seed)
    model = rc.Biases(shrinkage=2, iterations=200).fit(read_matrix(ratings, explicit=True))
    np.testing.assert_allclose(compute_all_scores(model), solve_biases(ratings, 2), atol=1e-4)


def test_global_effects_find_planted_trends():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((200, 100)) < 0.6)
    days, support = rng.integers(0, 400, len(users)), np.log(np.bincount(items))[items]
    drift, preferences = rng.normal(0, 0.1, 200), rng.normal(0, 5, 200)
    ratings = drift[users] * np.sqrt(days) + preferences[users] * (support - support.mean())
    table = pl.DataFrame(
        {
            "user": users,
            "item": items,
            "time": 1.6e9 + 86400 * days,
            "rating": ratings + rng.normal(0, 0.1, len(days)),
        }
    )
    model = rc.GlobalEffects().fit(lm.Interactions.from_table(table))
    errors = model.info["effects"]
    assert list(errors.values()) == sorted(errors.values(), reverse=True)
    assert errors["user on user time"] < 0.7 * errors["user"]
    assert errors["user on item support"] < 0.7 * errors["user on item mean"]
    timed, timeless = (
        rc.metrics.rmse(model.predict(pairs).table["prediction"], ratings)
        for pairs in (table, table.drop("time"))
    )
    assert timed < 0.2 < 0.4 < timeless


@given(sizes, sizes, seeds, st.sampled_from(["cosine", "jaccard"]))
def test_implicit_knn_sums_similarities(user_count, item_count, seed, similarity):
    positives = draw_binary_matrix(user_count, item_count, seed=seed)
    settings = {"similarity": similarity, "shrinkage": 3}
    by_items, by_users = (
        model_type(**settings).fit(read_matrix(positives))
        for model_type in (rc.ItemKNN, rc.UserKNN)
    )
    jaccard = similarity == "jaccard"
    np.testing.assert_allclose(
        compute_all_scores(by_items),
        positives @ compute_similarities(positives.T, 3, jaccard),
        atol=1e-5,
    )
    np.testing.assert_allclose(
        compute_all_scores(by_users),
        compute_similarities(positives, 3, jaccard) @ positives,
        atol=1e-5,
    )


@pytest.mark.parametrize("model_type", [rc.ItemKNN, rc.UserKNN])
@pytest.mark.parametrize("k", [3, 100])
def test_explicit_knn_averages_centred_ratings(model_type, k):
    ratings = draw_rating_matrix(30, 25)
    rated, baseline = ratings > 0, compute_default_baseline(ratings)
    orient = np.transpose if model_type is rc.ItemKNN else np.asarray
    residuals = orient((ratings - baseline) * rated)
    weights = compute_similarities(residuals / ratings[rated].std(), 4)
    weights[weights.argsort(axis=1).argsort(axis=1) < len(weights) - k] = 0
    expected = baseline + orient(weights @ residuals / (weights @ orient(rated) + 0.1))
    model = model_type(neighbours=k, shrinkage=4, damping=0.1).fit(
        read_matrix(ratings, explicit=True)
    )
    np.testing.assert_allclose(compute_all_scores(model), expected, atol=1e-4)


def test_old_events_have_lower_weight():
    rows = [(1, "a", 0), (1, "c", 30), (2, "a", 30), (2, "b", 30), (3, "c", 30), (3, "d", 30)]
    data = lm.Interactions.from_table(rows, time=3)
    lists = rc.ItemKNN(half_life=10).fit(data).recommend(1).table
    assert lists["item"].to_list() == ["d", "b"]
    assert lists["score"][0] == pytest.approx(8 * lists["score"][1])


def test_bell_koren_solves_a_nonnegative_regression():
    ratings = draw_rating_matrix(60, 12, density=0.7)
    rated, baseline = (ratings > 0) * 1.0, compute_default_baseline(ratings)
    residuals = (ratings - baseline) * rated
    prior = 20 * np.eye(12) * (residuals**2).sum() / rated.sum()
    products = (residuals.T @ residuals + prior) / (rated.T @ rated + 20)
    expected = baseline.copy()
    for user, item in np.ndindex(ratings.shape):
        pair_similarities = (
            products[item] / np.sqrt(products.diagonal()) * rated[user] * (np.arange(12) != item)
        )
        nearest = [
            other for other in np.argsort(-pair_similarities)[:4] if pair_similarities[other] > 0
        ]
        if nearest:
            root = np.linalg.cholesky(products[np.ix_(nearest, nearest)])
            weights, _ = nnls(root.T, np.linalg.solve(root, products[item, nearest]))
            expected[user, item] += weights @ residuals[user, nearest]
    model = rc.BellKoren(neighbours=4, shrinkage=20).fit(read_matrix(ratings, explicit=True))
    np.testing.assert_allclose(compute_all_scores(model), expected, atol=2e-3)


def test_bell_koren_counts_near_duplicates_once():
    rng = np.random.default_rng(0)
    duplicates, other = rng.normal(size=(2, 2000))
    noise = rng.normal(0, 0.05, (2000, 7))
    ratings = 10 + noise + np.column_stack([(duplicates + other) / 2, other, *[duplicates] * 5])
    ratings = np.hstack([ratings, 10 + rng.normal(size=(2000, 60))])
    history = {1: 8} | dict.fromkeys(range(2, 7), 12) | dict.fromkeys(range(7, 67), 10)
    models = (rc.BellKoren(), rc.ItemKNN(damping=0))
    joint, separate = (
        compute_all_scores(m.fit(read_matrix(ratings, explicit=True)), history)[0] for m in models
    )
    assert abs(joint - 10) < 0.2
    assert separate > 11


@pytest.mark.parametrize("shape", [(40, 30), (12, 50)])
def test_svd_projects_onto_the_leading_vectors(shape):
    positives = draw_binary_matrix(*shape)
    _, values, vectors = np.linalg.svd(positives)
    model = rc.SVD(factors=4, iterations=30).fit(read_matrix(positives))
    np.testing.assert_allclose(model.info["singular_values"], values[:4], rtol=1e-4)
    np.testing.assert_allclose(
        compute_all_scores(model), positives @ vectors[:4].T @ vectors[:4], atol=1e-3
    )


@pytest.mark.parametrize("factors", [3, 16, 40])
def test_implicit_als_converges_to_a_stationary_point(factors):
    amounts = draw_rating_matrix(50, 35, density=0.2)
    model = rc.ALS(factors=factors, regularization=2, alpha=4, iterations=150).fit(
        read_matrix(amounts)
    )
    confidence = 1 + 4 * np.log2(1 + amounts / np.median(amounts[amounts > 0]))
    users, items = model.user_factors, model.item_factors
    fit_errors = confidence * ((amounts > 0) - users @ items.T)
    np.testing.assert_allclose(fit_errors @ items, 2 * users, atol=0.02)
    np.testing.assert_allclose(fit_errors.T @ users, 2 * items, atol=0.02)
    history = {item: amount for item, amount in enumerate(amounts[3]) if amount}
    np.testing.assert_allclose(
        compute_all_scores(model, history), compute_all_scores(model)[3], atol=0.01
    )


@pytest.mark.parametrize(
    "model", [rc.ALS(iterations=200), rc.SGD(iterations=3000, learning_rate=0.02)]
)
def test_explicit_factors_converge_to_a_zero_gradient(model):
    ratings = draw_rating_matrix(40, 30)
    model.factors, model.regularization = 3, 0.8
    model.fit(read_matrix(ratings, explicit=True))
    rated, deviation = ratings > 0, ratings[ratings > 0].std()
    users, items = model.user_factors / deviation, model.item_factors
    fit_errors = (ratings - compute_all_scores(model)) * rated / deviation
    assert np.abs(users).max() > 0.3
    np.testing.assert_allclose(
        fit_errors @ items, 0.8 * np.sqrt(rated.sum(1))[:, None] * users, atol=0.05
    )
    np.testing.assert_allclose(
        fit_errors.T @ users, 0.8 * np.sqrt(rated.sum(0))[:, None] * items, atol=0.05
    )


def test_social_gradient_includes_both_endpoints_with_normalised_weights():
    positives, rng = draw_binary_matrix(30, 20), np.random.default_rng(1)
    trust = (rng.random((30, 30)) < 0.08) * rng.integers(1, 4, (30, 30)) * (1 - np.eye(30))
    settings = {"factors": 4, "regularization": 1, "alpha": 3, "iterations": 600}
    model = rc.SocialMF(lm.Graph.from_scipy(trust), strength=2, **settings).fit(
        read_matrix(positives)
    )
    differences = (np.eye(30) - trust / trust.sum(axis=1, keepdims=True).clip(1))[trust.any(axis=1)]
    users, items = model.user_factors, model.item_factors
    fit_errors = (1 + 3 * positives) * (positives - users @ items.T)
    np.testing.assert_allclose(
        fit_errors @ items, users + 2 * differences.T @ differences @ users, atol=0.02
    )


def test_social_mf_with_zero_strength_equals_als():
    social, reference = rc.SocialMF(planted.build_friend_graph(), strength=0), rc.ALS()
    assert (
        social.fit(planted.build_interactions(True))
        .recommend()
        .table.equals(reference.fit(planted.build_interactions(True)).recommend().table)
    )
    with pytest.raises(lm.InputError, match="needs a Graph"):
        rc.SocialMF().fit(planted.build_interactions(True))


def test_bpr_never_samples_a_positive_as_negative():
    model = rc.BPR().fit(read_matrix(np.ones((5, 4))))  # no negative exists, so no vector changes
    assert np.array_equal(
        model.item_factors, rc.BPR(learning_rate=0).fit(read_matrix(np.ones((5, 4)))).item_factors
    )


def test_bayesian_mf_error_approaches_the_noise_level():
    rng = np.random.default_rng(0)
    truth = 50 + 5 * rng.normal(size=(300, 3)) @ rng.normal(size=(3, 200))
    seen = rng.random(truth.shape) < 0.25
    model = rc.BayesianMF().fit(
        read_matrix(seen * (truth + rng.normal(0, 3, truth.shape)), explicit=True)
    )
    # 1,500 numbers fitted to 15,000 ratings leave about 3 * sqrt(0.1) of the noise.
    assert rc.metrics.rmse(compute_all_scores(model)[~seen], truth[~seen]) < 1.4


def test_bayesian_mf_learns_from_the_rating_pattern():
    """Kind users rate one half of the items and harsh users the other, but each rates only two."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(3000), 2)
    items = np.where(np.arange(6000) % 2, 2 * rng.integers(10, size=6000) + users % 2, 20)
    ratings = np.where(items == 20, 2 * (users % 2) - 1, 0) + rng.normal(0, 0.5, 6000)
    table = pl.DataFrame({"user": users, "item": items, "rating": ratings})
    held = (items == 20) & (users < 300)
    model = rc.BayesianMF().fit(lm.Interactions.from_table(table.filter(~held)))
    assert (
        rc.metrics.rmse(model.predict(table.filter(held)).table["prediction"], ratings[held]) < 0.7
    )


@given(st.integers(1, 90), st.integers(1, 90), seeds)
def test_primal_and_dual_ease_match_the_closed_form(user_count, item_count, seed):
    positives = draw_binary_matrix(user_count, item_count, seed=seed)
    inverse = np.linalg.inv(positives.T @ positives + 3 * np.eye(item_count))
    weights = np.eye(item_count) - inverse / inverse.diagonal()
    model = rc.EASE(regularization=3).fit(read_matrix(positives))
    scores = model.predict(np.argwhere(positives >= 0)).table["prediction"].to_numpy()
    np.testing.assert_allclose(scores.reshape(positives.shape), positives @ weights, atol=2e-4)
    history = sorted({0, item_count // 2})
    new = model.recommend(history=history, n=item_count, include_seen=True).table.filter(
        fallback=False
    )
    expected = weights[history].sum(axis=0)
    assert len(new) >= (expected > 1e-3).sum()
    np.testing.assert_allclose(new["score"], expected[new["item"]], atol=2e-4)


def test_ease_rejects_data_that_exceeds_memory():
    data = lm.Interactions.from_table(
        pl.DataFrame({"user": range(600_000), "item": range(600_000)})
    )
    with pytest.raises(lm.InputError, match="EASE on 600,000 items would need 1,800 GB"):
        rc.EASE().fit(data)


def test_graph_filter_matches_its_polynomial():
    positives = draw_binary_matrix(50, 70, density=0.1)
    scales = positives.sum(axis=0) ** -0.4
    scaled = positives * positives.sum(axis=1, keepdims=True) ** -0.4 * scales
    scaled /= np.linalg.norm(scaled, 2)
    passed = -np.linalg.matrix_power(np.eye(70) - scaled.T @ scaled, 3) * (1 - np.eye(70))
    weights = (passed * np.sqrt(scales[:, None] / scales)).clip(0)
    model = rc.GraphFilter(rounds=3, normalization=0.4).fit(read_matrix(positives))
    np.testing.assert_allclose(compute_all_scores(model), positives @ weights, atol=1e-4)


@pytest.mark.parametrize("model_type", [rc.SGD, rc.BPR, rc.RBM])
def test_divergence_raises_and_keeps_the_earlier_fit(model_type):
    model = model_type().fit(planted.build_interactions(True))
    before = model.recommend().table
    model.learning_rate = 1e5
    with pytest.raises(lm.ConvergenceError, match=r"diverged\. Lower learning_rate"):
        model.fit(planted.build_interactions(True))
    assert model.recommend().table.equals(before)


def test_rating_models_reject_implicit_feedback():
    for model in (rc.BayesianMF(), rc.ALS(implicit=False), rc.ItemKNN(similarity="pearson")):
        with pytest.raises(lm.InputError, match="needs ratings"):
            model.fit(planted.build_interactions(False))


def test_negative_rating_is_seen_but_not_fitted():
    rows = [("hater", "a", 1), ("fan", "a", 5), ("fan", "b", 5), ("x", "c", 5), ("y", "c", 4)]
    result = rc.EASE().fit(lm.Interactions.from_table(rows)).recommend("hater")
    assert result.table.select("item", "fallback").rows() == [("c", True), ("b", True)]
    assert "liked nothing" in result.info["notes"][0]
