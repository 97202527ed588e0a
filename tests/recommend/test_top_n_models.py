"""`SparseEASE` and `ChebyshevFilter` against dense computations of their definitions."""

import numpy as np
import polars as pl
import pytest
from scipy.interpolate import BarycentricInterpolator

import linkmine as lm
from linkmine import recommend as rc
from tests.recommend.planted import compute_all_scores, draw_binary_matrix, read_matrix


def compute_weighted_gram(positives, user_normalization):
    user_counts = positives.sum(axis=1)
    weights = user_counts**-user_normalization
    weights *= user_counts.sum() / (weights @ user_counts)
    return positives.T * weights @ positives


@pytest.mark.parametrize("item_count", [5, 65, 150])
def test_sparse_ease_with_all_neighbours_matches_the_closed_form(item_count):
    positives = draw_binary_matrix(200, item_count, density=0.4)
    counts = positives.sum(axis=0)
    inverse = np.linalg.inv(compute_weighted_gram(positives, 0.5) + np.diag(0.3 * (counts + 15)))
    weights = (np.eye(item_count) - inverse / inverse.diagonal()) * (
        counts[:, None] / counts
    ) ** 0.2
    model = rc.SparseEASE(
        neighbours=200, regularization=0.3, item_normalization=0.2, user_normalization=0.5
    ).fit(read_matrix(positives))
    np.testing.assert_allclose(compute_all_scores(model), positives @ weights.clip(0), atol=1e-4)


def test_sparse_ease_regresses_each_item_on_its_nearest_neighbours():
    positives = draw_binary_matrix(300, 40)
    gram, counts = compute_weighted_gram(positives, 0.3), positives.sum(axis=0)
    weights = np.zeros((40, 40))
    for item in range(40):
        similarities = gram[item] / np.sqrt(counts) * (np.arange(40) != item)
        nearest = np.argsort(-similarities)[:7]
        system = gram[np.ix_(nearest, nearest)] + np.diag(2 * (counts[nearest] + 15))
        weights[nearest, item] = np.linalg.solve(system, gram[nearest, item])
    model = rc.SparseEASE(
        neighbours=7, regularization=2, item_normalization=0, user_normalization=0.3
    ).fit(read_matrix(positives))
    np.testing.assert_allclose(compute_all_scores(model), positives @ weights.clip(0), atol=1e-4)


def compute_filter_weights(positives, model):
    """Return the item-item matrix of a `ChebyshevFilter`, from a dense eigendecomposition."""
    counts = positives.sum(axis=0)
    scaled = positives * positives.sum(axis=1, keepdims=True) ** -0.3 / np.sqrt(counts + 10)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    nodes = (1 + np.cos(np.pi * (np.arange(model.order + 1) + 0.5) / (model.order + 1))) / 2
    targets = nodes / (nodes + model.cutoff) * (1 + model.cutoff)
    gains = BarycentricInterpolator(nodes, targets)(eigenvalues / eigenvalues[-1])
    gains[-model.factors :] += model.ideal_weight
    ratios = (counts[:, None] / counts) ** (model.item_normalization - 0.5)
    sparse_ease = rc.SparseEASE(item_normalization=model.item_normalization)
    sparse_ease.fit(read_matrix(positives))
    sparse_weights = [compute_all_scores(sparse_ease, [item]) for item in range(len(counts))]
    return eigenvectors * gains @ eigenvectors.T * ratios + model.ease_weight * np.array(
        sparse_weights
    )


@pytest.fixture(scope="module", params=[1, 4, 12])
def fitted_filter(request):
    """The positives, a fitted model and its dense weights. The SVD is exact at this size."""
    positives = draw_binary_matrix(45, 30, density=0.2)
    model = rc.ChebyshevFilter(
        order=request.param, factors=5, cutoff=0.2, item_normalization=0.3, ease_weight=0.7
    )
    return positives, model.fit(read_matrix(positives)), compute_filter_weights(positives, model)


def test_chebyshev_filter_matches_its_transfer_function(fitted_filter):
    positives, model, weights = fitted_filter
    np.testing.assert_allclose(compute_all_scores(model), positives @ weights, atol=1e-4)
    np.testing.assert_allclose(
        compute_all_scores(model, [2, 7]), weights[2] + weights[7], atol=1e-4
    )


@pytest.mark.parametrize(("user_count", "item_count"), [(45, 30), (20, 30)])
def test_chebyshev_filter_scores_pairs_by_item_or_by_user(fitted_filter, user_count, item_count):
    positives, model, weights = fitted_filter
    pairs = np.random.default_rng(0).integers([user_count, item_count], size=(400, 2))
    predictions = model.predict([tuple(pair) for pair in pairs.tolist()])["prediction"]
    np.testing.assert_allclose(predictions, (positives @ weights)[*pairs.T], atol=1e-4)


def test_chebyshev_filter_explains_with_the_terms_of_the_score(fitted_filter):
    positives, model, weights = fitted_filter
    table = model.recommend(3, n=20, reasons=1).table
    assert len(table) > 16
    for item, because, shares in table.select("item", "because", "shares").iter_rows():
        terms = (positives[3] * weights[:, item]).clip(0)
        if terms.max() > 1e-3:
            assert because == [terms.argmax()]
            assert shares == pytest.approx([terms.max() / terms.sum()], abs=1e-2)


@pytest.mark.parametrize("model_type", [rc.SparseEASE, rc.ChebyshevFilter])
def test_large_catalogue_needs_no_dense_item_matrix(model_type):
    """A dense matrix over these 200,000 items would take 160 GB."""
    items = np.arange(200_000)
    table = pl.DataFrame({"user": items // 4, "item": items})
    model = model_type(**{"factors": 2} if model_type is rc.ChebyshevFilter else {})
    model.fit(lm.Interactions.from_table(table))
    assert sorted(model.recommend(history=[9], n=3)["item"]) == [8, 10, 11]
