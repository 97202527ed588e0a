"""Recommenders, from a matrix in memory to a fitted model, lists or predictions.

Accuracy is held-out nDCG@10 or RMSE. A peer runs its cheapest equally accurate setting.
"""

import os
import pickle
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.interactions import (
    TrainTestMatrices,
    generate_interactions,
    hold_out_every_fifth,
    load_train_test,
)
from benchmarks.protocol import Case, Contender, Job, Trial

FACTORS, THREADS = 64, os.process_cpu_count()


def generate_cases(job_name, names, sizes, rated, data, scratch, scale):
    def build_case(load_tables):
        tables = (table if rated else table.select("user", "item") for table in load_tables())
        (path := scratch / "problem.pickle").write_bytes(
            pickle.dumps(TrainTestMatrices.from_tables(*tables))
        )
        case = Case("", path, _resolve_hyperparameters(job_name, path))
        trial = JOBS[job_name].contenders["linkmine"].prepare(case, None)
        return path, case.parameters, np.asarray(trial.extract_answer(trial.run()))

    for name in names if data is not None and (data / "ratings").exists() else ():
        yield name, partial(build_case, partial(load_train_test, data, name))
    for rows, users, items in sizes:
        shape = int(rows * scale), int(users * scale), items
        yield (
            f"generated {shape[0] / 1e6:g}M",
            partial(
                build_case,
                lambda shape=shape: hold_out_every_fifth(
                    generate_interactions(*shape, rated=rated)
                ),
            ),
        )


def _resolve_hyperparameters(job_name, path):
    """Return linkmine's resolved defaults, so that every library solves the same problem."""
    import linkmine as lm

    if job_name not in ("als", "top-10", "item-knn", "ease"):
        return {}
    model_class = {"item-knn": lm.recommend.ItemKNN, "ease": lm.recommend.EASE}.get(
        job_name, partial(lm.recommend.ALS, factors=FACTORS)
    )
    model = model_class().fit(lm.Interactions.from_scipy(pickle.loads(path.read_bytes()).train))
    vectors = (
        {"users": model.user_factors, "items": model.item_factors} if job_name == "top-10" else {}
    )
    return model.info["settings"] | vectors


def _load_split(case: Case) -> TrainTestMatrices:
    return pickle.loads(case.path.read_bytes())


def _evaluate_factors(split, users, items):
    return split.compute_ndcg(split.select_top_ten(users[split.evaluated_users] @ items.T))


def _evaluate_lists(split, lists):
    return split.compute_ndcg(lists[split.evaluated_users])


def _evaluate_table(split, table):
    lists = np.full((split.train.shape[0], 10), -1)
    lists[table["user"], table["rank"] - 1] = table["item"]
    return _evaluate_lists(split, lists)


def prepare_linkmine(name, stage, case: Case, _, **settings) -> Trial:
    import polars as pl

    import linkmine as lm

    split, model_class = _load_split(case), getattr(lm.recommend, name)
    data = lm.Interactions.from_scipy(split.train, explicit=stage.endswith("rate"))
    pairs = pl.DataFrame(dict(zip(["user", "item"], split.test.tocoo().coords, strict=True)))
    matrix = data.by_user

    def fit():
        data.by_user = replace(matrix)  # drops what an earlier fit cached
        return model_class(**settings).fit(data)

    def predict(model):
        return model.predict(pairs).table["prediction"].to_numpy()

    if stage == "fit to rate":
        return Trial(fit, lambda model: split.compute_rmse(predict(model)))
    if stage == "fit and rate":
        return Trial(lambda: predict(fit()), split.compute_rmse)
    if stage == "fit":
        return Trial(
            fit, lambda model: _evaluate_table(split, model.recommend(split.evaluated_users).table)
        )
    if stage == "fit and list":
        return Trial(lambda: fit().recommend().table, partial(_evaluate_table, split))
    model = fit()

    def recommend():
        # A new scorer has no cached item index.
        model._fit_result = replace(model._fit_result, scorer=replace(model._fit_result.scorer))
        return model.recommend().table

    return Trial(recommend, partial(_evaluate_table, split))


def prepare_implicit_als(case: Case, _) -> Trial:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    split, parameters = _load_split(case), case.parameters

    def run():
        model = AlternatingLeastSquares(
            FACTORS,
            parameters["regularization"],
            1 + parameters["alpha"],
            iterations=parameters["iterations"],
            random_state=0,
        )
        model.fit(split.train, show_progress=False)
        return model

    return Trial(
        run, lambda model: _evaluate_factors(split, model.user_factors, model.item_factors)
    )


def prepare_irspack_als(case: Case, steps) -> Trial:
    from irspack import IALSRecommender

    split, parameters = _load_split(case), case.parameters
    build_model = partial(
        IALSRecommender,
        split.train,
        FACTORS,
        1 / parameters["alpha"],
        parameters["regularization"] / parameters["alpha"],
        nu=0,
        loss_type="ORIGINAL",
        max_cg_steps=steps,
        train_epochs=parameters["iterations"],
        n_threads=THREADS,
    )
    return Trial(
        lambda: build_model().learn(),
        lambda model: _evaluate_factors(
            split, model.get_user_embedding(), model.get_item_embedding()
        ),
    )


def prepare_rusket_als(case: Case, steps) -> Trial:
    import rusket

    split, parameters = _load_split(case), case.parameters
    build_model = partial(
        rusket.ALS,
        FACTORS,
        parameters["regularization"],
        parameters["alpha"],
        parameters["iterations"],
        cg_iters=steps,
    )
    return Trial(
        lambda: build_model().fit(split.train),
        lambda model: _evaluate_factors(split, model.user_factors, model.item_factors),
    )


def prepare_implicit_top(case: Case, _) -> Trial:
    from implicit.cpu.topk import topk

    split, parameters = _load_split(case), case.parameters
    run = partial(
        topk, parameters["items"], parameters["users"], 10, filter_query_items=split.train
    )
    return Trial(run, lambda results: _evaluate_lists(split, results[0]))


def prepare_cornac_sgd(case: Case, hyperparameters) -> Trial:
    import cornac

    split, (epochs, learning_rate, regularization) = _load_split(case), hyperparameters
    train, (users, items) = split.train.tocoo(), split.test.tocoo().coords
    order = np.random.default_rng(0).permutation(train.nnz)
    id_maps = [{index: index for index in range(size)} for size in train.shape]
    triples = (
        train.row[order].astype(int),
        train.col[order].astype(int),
        train.data[order].astype(float),
    )
    data = cornac.data.Dataset(*train.shape, *id_maps, triples)
    build_model = partial(
        cornac.models.MF,
        k=FACTORS,
        max_iter=epochs,
        learning_rate=learning_rate,
        lambda_reg=regularization,
        num_threads=THREADS,
    )

    def compute_rmse(model):
        dot_products = np.einsum("ij,ij->i", model.u_factors[users], model.i_factors[items])
        return split.compute_rmse(
            model.global_mean + model.u_biases[users] + model.i_biases[items] + dot_products
        )

    return Trial(lambda: build_model().fit(data), compute_rmse)


def prepare_rusket_bpr(case: Case, hyperparameters) -> Trial:
    import rusket

    split, (epochs, learning_rate) = _load_split(case), hyperparameters
    return Trial(
        lambda: rusket.BPR(FACTORS, learning_rate, 0.01, epochs).fit(split.train),
        lambda model: _evaluate_factors(split, model.user_factors, model.item_factors),
    )


def prepare_implicit_bpr(case: Case, hyperparameters) -> Trial:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    split, (epochs, learning_rate) = _load_split(case), hyperparameters

    def run():
        model = BayesianPersonalizedRanking(FACTORS - 1, learning_rate, 0.01, iterations=epochs)
        model.fit(split.train, show_progress=False)
        return model

    return Trial(
        run, lambda model: _evaluate_factors(split, model.user_factors, model.item_factors)
    )


def prepare_similaripy_knn(case: Case, _) -> Trial:
    import similaripy

    split, parameters = _load_split(case), case.parameters
    quiet = {"verbose": False, "format_output": "csr"}

    def run():
        weights = similaripy.cosine(
            split.train.T, k=parameters["neighbours"] + 1, shrink=parameters["shrinkage"], **quiet
        )
        return similaripy.dot_product(split.train, weights, k=10, filter_cols=split.train, **quiet)

    return Trial(
        run,
        lambda top_scores: split.compute_ndcg(
            split.select_top_ten(top_scores[split.evaluated_users].toarray())
        ),
    )


def prepare_implicit_knn(case: Case, _) -> Trial:
    from implicit.nearest_neighbours import CosineRecommender

    split = _load_split(case)
    train = split.train.astype(np.float64)

    def run():
        model = CosineRecommender(case.parameters["neighbours"] + 1)
        model.fit(train, show_progress=False)
        return model.recommend(np.arange(train.shape[0]), train, 10)[0]

    return Trial(run, partial(_evaluate_lists, split))


def _recommend_in_blocks(split, compute_scores):
    """Select the top 10 as irspack's own recommendation code does."""
    from irspack.utils.id_mapping import retrieve_recommend_from_score

    lists = []
    for start in range(0, split.train.shape[0], 2048):
        seen = split.train[start : start + 2048]
        scores = compute_scores(seen)
        scores[seen.nonzero()] = -np.inf
        lists += retrieve_recommend_from_score(scores, [], 10, THREADS)
    return lists


def _evaluate_scored_lists(split, lists):
    return _evaluate_lists(split, np.array([[item for item, _ in row] for row in lists]))


def prepare_irspack_ease(case: Case, _) -> Trial:
    from irspack import DenseSLIMRecommender

    split = _load_split(case)

    def run():
        model = DenseSLIMRecommender(split.train, case.parameters["regularization"]).learn()
        weights = np.ascontiguousarray(model.W)
        return _recommend_in_blocks(split, lambda seen: seen @ weights)

    return Trial(run, partial(_evaluate_scored_lists, split))


def prepare_rusket_ease(case: Case, _) -> Trial:
    import rusket

    split = _load_split(case)

    def run():
        model = rusket.EASE(case.parameters["regularization"]).fit(split.train, max_memory_gb=16)
        return _recommend_in_blocks(split, lambda seen: seen @ model.item_weights)

    return Trial(run, partial(_evaluate_scored_lists, split))


def prepare_surprise_knn(case: Case, _) -> Trial:
    import pandas as pd
    import surprise

    split = _load_split(case)
    train, test = split.train.tocoo(), split.test.tocoo()
    reader = surprise.Reader(rating_scale=(train.data.min(), train.data.max()))
    table = pd.DataFrame({"user": train.row, "item": train.col, "rating": train.data})
    data = surprise.Dataset.load_from_df(table, reader).build_full_trainset()
    test_triples = list(zip(test.row.tolist(), test.col.tolist(), test.data.tolist(), strict=True))
    options = {"name": "pearson_baseline", "user_based": False}
    return Trial(
        lambda: (
            surprise.KNNBaseline(sim_options=options, verbose=False).fit(data).test(test_triples)
        ),
        lambda results: split.compute_rmse([prediction.est for prediction in results]),
    )


def prepare_myfm_gibbs(case: Case, _) -> Trial:
    import myfm
    from scipy import sparse

    split = _load_split(case)
    train, test = split.train.tocoo(), split.test.tocoo()

    def build_implicit_features(matrix):
        scales = sparse.diags(np.diff(matrix.indptr) ** -0.5)
        return sparse.hstack([sparse.eye(matrix.shape[0]), scales @ (matrix != 0)], format="csr")

    relations = build_implicit_features(split.train), build_implicit_features(split.train.T.tocsr())
    blocks = [
        [myfm.RelationBlock(*pair) for pair in zip(part.coords, relations, strict=True)]
        for part in (train, test)
    ]

    def run():
        model = myfm.MyFMRegressor(10).fit(
            None,
            train.data,
            blocks[0],
            n_iter=200,
            n_kept_samples=180,
            group_shapes=[*train.shape, *train.shape[::-1]],
        )
        return model.predict(None, blocks[1], n_workers=THREADS)

    return Trial(run, split.compute_rmse)


def build_job(name, target, reference, peers, real_names, sizes):
    rated = reference.args[1].endswith("rate")
    return Job(
        partial(generate_cases, name, real_names, sizes, rated),
        {"linkmine": Contender(reference), **peers},
        target,
        error=lambda metric, reference: float(
            metric / reference - 1 if rated else 1 - metric / reference
        ),
        tolerance=0.003 if rated else 0.02,
        is_accuracy_metric=True,
    )


IMPLICIT_DATASETS, EXPLICIT_DATASETS = (
    ("Last.fm", "ml-latest-small", "Gowalla"),
    ("ml-latest-small", "FilmTrust"),
)
LARGE_SHAPES, NARROW_SHAPES = [(6e6, 100_000, 20_000)], [(2e6, 30_000, 8000)]
BPR_GRID = ((50, 0.1), (100, 0.05), (100, 0.1), (100, 0.2))
SGD_GRID = ((20, 0.02, 0.05), (30, 0.02, 0.05), (30, 0.01, 0.05), (60, 0.01, 0.08))
JOBS = {
    name: build_job(name, *rest)
    for name, rest in {
        "als": (
            4,
            partial(prepare_linkmine, "ALS", "fit", factors=FACTORS),
            {
                "rusket": Contender(prepare_rusket_als, (2, 3, 5)),
                "irspack": Contender(prepare_irspack_als, (2, 3, 5)),
                "implicit": Contender(prepare_implicit_als),
            },
            IMPLICIT_DATASETS,
            LARGE_SHAPES,
        ),
        "top-10": (
            10,
            partial(prepare_linkmine, "ALS", "list", factors=FACTORS),
            {"implicit": Contender(prepare_implicit_top)},
            IMPLICIT_DATASETS,
            LARGE_SHAPES,
        ),
        "sgd": (
            8,
            partial(prepare_linkmine, "SGD", "fit to rate", factors=FACTORS),
            {"cornac": Contender(prepare_cornac_sgd, SGD_GRID)},
            (),
            [(1.4e6, 6000, 4000), (1.2e7, 70_000, 10_000)],
        ),
        "bpr": (
            4,
            partial(prepare_linkmine, "BPR", "fit"),
            {
                "rusket": Contender(prepare_rusket_bpr, BPR_GRID),
                "implicit": Contender(prepare_implicit_bpr, BPR_GRID),
            },
            IMPLICIT_DATASETS,
            NARROW_SHAPES,
        ),
        "item-knn": (
            5,
            partial(prepare_linkmine, "ItemKNN", "fit and list"),
            {
                "similaripy": Contender(prepare_similaripy_knn),
                "implicit": Contender(prepare_implicit_knn),
            },
            IMPLICIT_DATASETS,
            LARGE_SHAPES,
        ),
        "ease": (
            2,
            partial(prepare_linkmine, "EASE", "fit and list"),
            {"irspack": Contender(prepare_irspack_ease), "rusket": Contender(prepare_rusket_ease)},
            IMPLICIT_DATASETS[1:2],
            NARROW_SHAPES,
        ),
        "bell-koren": (
            8,
            partial(prepare_linkmine, "BellKoren", "fit and rate"),
            {"Surprise": Contender(prepare_surprise_knn)},
            EXPLICIT_DATASETS,
            [(3e5, 3000, 2000)],
        ),
        "bayesian": (
            5,
            partial(prepare_linkmine, "BayesianMF", "fit and rate"),
            {"myfm": Contender(prepare_myfm_gibbs)},
            EXPLICIT_DATASETS,
            [(3e5, 3000, 2000)],
        ),
    }.items()
}
