"""Accuracy with default settings on public data, split as in the benchmarks."""

import pytest

import linkmine as lm
from benchmarks.interactions import load_train_test
from linkmine import recommend as rc


def measure_metric(real_data, name, model, metric, k=10):
    train, test = map(lm.Interactions.from_table, load_train_test(real_data, name))
    table = rc.evaluate(train, {"it": model}, test=test, k=k).table
    return table.filter(model="it", metric=metric).row(0, named=True)


def test_bayesian_factors_on_movielens(real_data):
    assert measure_metric(real_data, "ml-latest-small", rc.BayesianMF(), "rmse")["value"] <= 0.812


def test_als_on_lastfm(real_data):
    assert measure_metric(real_data, "Last.fm", rc.ALS(), "ndcg")["value"] >= 0.24


def test_the_graph_filter_on_gowalla(real_data):
    assert measure_metric(real_data, "Gowalla", rc.GraphFilter(), "ndcg", k=20)["value"] >= 0.15


@pytest.mark.parametrize(
    "model_type", [rc.GlobalEffects, rc.ItemKNN, rc.UserKNN, rc.BellKoren, rc.SVD, rc.SGD, rc.ALS]
)
def test_rating_models_beat_biases(real_data, model_type):
    assert measure_metric(real_data, "ml-latest-small", model_type(), "rmse")["gain_low"] > 0


@pytest.mark.parametrize(
    "model_type",
    [rc.ItemKNN, rc.UserKNN, rc.SVD, rc.BPR, rc.EASE, rc.SparseEASE, rc.ChebyshevFilter],
)
def test_implicit_models_beat_popularity(real_data, model_type):
    assert measure_metric(real_data, "Last.fm", model_type(), "ndcg")["gain_low"] > 0.08
