"""Accuracy on public data: each recommender's defaults, social regularisation, and search."""

from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean

import polars as pl

from benchmarks.interactions import load_train_test

_COLD_USER_MAX_RATINGS = 5
_SKIPPED_MODELS = ("SocialMF", "Content", "Hybrid")  # which need side data
_DATASETS_BY_METRIC = {
    "rmse": [("ml-latest-small", 10), ("FilmTrust", 10)],
    "ndcg": [
        ("Last.fm", 10),
        ("ml-latest-small", 10),
        ("FilmTrust", 10),
        ("Diginetica", 10),
        ("Yelp2018", 20),
        ("Gowalla", 20),
    ],
}


def _evaluate_model(train, test, model, metric, k):
    """Return the model's row for ``metric``, and its fit time in seconds."""
    import linkmine as lm

    result = lm.recommend.evaluate(train, {"it": model}, test=test, k=k)
    row = result.table.filter(model="it", metric=metric).row(0, named=True)
    return row, result.info["fit_seconds"]["it"]


def _to_interactions(tables, metric):
    import linkmine as lm

    return [
        lm.Interactions.from_table(table, value=None if metric == "rmse" else False)
        for table in tables
    ]


def _print_model_table(data_directory: Path, metric: str) -> None:
    from linkmine.recommend.registry import MODELS

    datasets = _DATASETS_BY_METRIC[metric]
    splits = {
        name: _to_interactions(load_train_test(data_directory, name), metric)
        for name, _ in datasets
    }
    print(f"\n| {metric} | {' | '.join(splits)} | seconds, {datasets[-1][0]} |")
    print("|---|" + "--:|" * (len(splits) + 1))
    for name, model_class in MODELS.items():
        if (
            name in _SKIPPED_MODELS
            or model_class.uses_order
            or model_class.learns_from == ("likes" if metric == "rmse" else "ratings")
        ):
            continue
        cells = []
        for data_name, k in datasets:
            row, seconds = _evaluate_model(*splits[data_name], model_class(), metric, k)
            is_insignificant = row["gain_low"] <= 0 and name not in ("Popularity", "Biases")
            cells.append(f"{row['value']:.4f}" + " †" * is_insignificant)
        print(f"| {name} | {' | '.join(cells)} | {seconds:.2f} |", flush=True)


def _split_filmtrust_groups(train, test, graph):
    is_truster = pl.col("user").is_in(graph.to_polars()["source"].implode())
    cold_users = (
        train.group_by("user")
        .len()
        .filter(pl.col("len") <= _COLD_USER_MAX_RATINGS)["user"]
        .implode()
    )
    return {
        "all": (train, test),
        "who trust someone": (train, test.filter(is_truster)),
        f"of those, with up to {_COLD_USER_MAX_RATINGS} ratings": (
            train,
            test.filter(is_truster, pl.col("user").is_in(cold_users)),
        ),
    }


def _split_lastfm_groups(train, test, _):
    """Simulate cold users: nearly all have 40 training artists, so truncate every fifth to 3."""
    is_truncated, is_in_first_three = (
        pl.col("user") % 5 == 0,
        pl.int_range(pl.len()).over("user") < 3,
    )
    truncated = train.sample(fraction=1, shuffle=True, seed=0).filter(
        ~is_truncated | is_in_first_three
    )
    return {"all": (train, test), "cut to 3 artists": (truncated, test.filter(is_truncated))}


def _print_social_table(data_directory: Path) -> None:
    """Average over 5 folds, because the user groups are small."""
    import linkmine as lm

    print("\n| data | users | metric | ALS | SocialMF |\n|---|---|---|--:|--:|")
    for name, file, metric, split_groups in (
        ("FilmTrust", "filmtrust/trust.txt", "rmse", _split_filmtrust_groups),
        ("Last.fm", "lastfm-2k/user_friends.dat", "ndcg", _split_lastfm_groups),
    ):
        graph = lm.read_graph(data_directory / "ratings" / file)
        folds = [
            split_groups(*load_train_test(data_directory, name, shift), graph) for shift in range(5)
        ]
        for label in folds[0]:
            means = (
                fmean(
                    _evaluate_model(*_to_interactions(fold[label], metric), model, metric, 10)[0][
                        "value"
                    ]
                    for fold in folds
                )
                for model in (lm.recommend.ALS(), lm.recommend.SocialMF(graph))
            )
            print(
                f"| {name} | {label} | {metric} | {' | '.join(f'{mean:.4f}' for mean in means)} |"
            )


def evaluate_search_on_cacm(data_directory: Path, scoring: str, rerank: str) -> tuple[float, float]:
    """Return the mean average precision and nDCG@10 over the queries that have judgments."""
    import linkmine as lm
    from linkmine.recommend.metrics import average_precision, ndcg

    directory, relevant = data_directory / "graphs/cacm", defaultdict(set)
    for line in (directory / "qrels.text").read_text().splitlines():
        query, document, *_ = map(int, line.split())
        relevant[query].add(document)
    index = lm.rank.SearchIndex(directory / "cacm.all.gz", scoring=scoring)
    queries = lm.read_documents(directory / "query.text")
    rankings = {
        query: index.search(text, 1000, rerank=rerank).table["node"].to_list()
        for query, text in zip(queries.ids, queries.texts, strict=True)
        if query in relevant
    }
    return tuple(
        fmean(metric(ranking, relevant[query], k) for query, ranking in rankings.items())
        for metric, k in ((average_precision, 1000), (ndcg, 10))
    )


def _print_search_table(data_directory: Path) -> None:
    print("\n| scoring | rerank | MAP | nDCG@10 |\n|---|---|--:|--:|")
    for options in product(("bm25", "tfidf"), ("none", "neighbours", "pagerank", "hits")):
        print(
            "| {} | {} | {:.4f} | {:.4f} |".format(
                *options, *evaluate_search_on_cacm(data_directory, *options)
            )
        )


def run(data_directory: Path, scale: float = 1) -> None:
    _print_social_table(data_directory)
    for metric in _DATASETS_BY_METRIC:
        _print_model_table(data_directory, metric)
    _print_search_table(data_directory)
