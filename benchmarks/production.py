"""Recommenders in production: cold-start items and users, sessions, and incremental updates."""

from pathlib import Path

import numpy as np
import polars as pl


def evaluate_cold_items(ratings, films, build_models):
    """Hold out 20% of the films and rank only those. Yield each model's nDCG@10 and AUC."""
    from linkmine.recommend.metrics import ndcg

    rng = np.random.default_rng(0)
    is_cold = rng.random(ratings.n_items) < 0.2
    train, cold = ratings.select(~is_cold[ratings.events.item_codes]), ratings.items.filter(is_cold)
    liked = ratings.to_polars().filter(pl.col("item").is_in(cold.implode()), pl.col("value") >= 3)
    relevant = dict(liked.group_by("user", maintain_order=True).agg("item").rows())
    for name, model in {"chance": None, **build_models(films)}.items():
        if model is None:
            lists = [rng.permutation(cold) for _ in relevant]
        else:
            table = model.fit(train).recommend(list(relevant), len(cold), allow=cold).table
            lists = table["item"].to_numpy().reshape(len(relevant), -1)
        pairs = list(zip(lists, relevant.values(), strict=True))
        mean_ranks = [
            np.flatnonzero(np.isin(ranking, relevant_items)).mean()
            for ranking, relevant_items in pairs
        ]
        yield (
            name,
            np.mean([ndcg(*pair, 10) for pair in pairs]),
            1 - np.mean(mean_ranks) / len(cold),
        )


def evaluate_cold_users(ratings, models, history_length=5):
    """Hold out 20% of the users, and fold each in from ``history_length`` ratings."""
    from linkmine.recommend.metrics import ndcg

    is_new = np.random.default_rng(0).random(ratings.n_users) < 0.2
    train, new = (ratings.select(side[ratings.events.user_codes]) for side in (~is_new, is_new))
    rows = new.to_polars().sample(fraction=1, shuffle=True, seed=0).partition_by("user")
    for model in models:
        model.fit(train)
        lists = (
            model.recommend(history=dict(user_ratings[:history_length, 1:3].rows())).table
            for user_ratings in rows
        )
        relevant = (
            user_ratings[history_length:].filter(pl.col("value") >= 3)["item"]
            for user_ratings in rows
        )
        yield (
            model.label,
            np.array(
                [
                    ndcg(ranking["item"], relevant_items, 10)
                    for ranking, relevant_items in zip(lists, relevant, strict=True)
                ]
            ),
        )


def generate_timed_events(event_count):
    """Generate timestamped events: users in 50 clusters, and a growing item catalogue."""
    import linkmine as lm

    rng, item_count = np.random.default_rng(0), event_count // 100
    users = (event_count // 30 * rng.random(event_count) ** 1.5).astype(int)
    times = np.linspace(0, 1, event_count)
    items = (item_count * (0.5 + times / 2) * rng.random(event_count) ** 2).astype(int)
    items = np.where(rng.random(event_count) < 0.7, items // 50 * 50 + users % 50, items)
    return lm.Interactions.from_table(
        pl.DataFrame({"user": users, "item": items, "time": 365 * times})
    )


def run(data_directory: Path, scale: float) -> None:
    """Print each table."""
    import linkmine as lm
    from linkmine import recommend as rc

    directory = data_directory / "ratings" / "ml-latest-small"
    ratings = lm.read_interactions(directory / "ratings.csv.gz")
    films = lm.read_features(directory / "movies.csv", directory / "tags.csv", ignore="title")
    genres = lm.read_features(directory / "movies.csv", ignore="title")
    print("\n| new films | attributes | nDCG@10 | mean rank percentile |\n|---|---|--:|--:|")
    for label, features in ("genres and tags", films), ("genres", genres):
        for name, *metrics in evaluate_cold_items(
            ratings,
            features,
            lambda table: {"Content": rc.Content(table), "Hybrid": rc.Hybrid(table, implicit=True)},
        ):
            print(f"| {name} | {label} | {metrics[0]:.3f} | {metrics[1]:.3f} |")

    print("\n| newcomers | nDCG@10 | gain over popularity |\n|---|--:|--:|")
    ndcg_by_model = dict(
        evaluate_cold_users(
            ratings,
            [
                rc.Popularity(),
                rc.ALS(implicit=True),
                rc.EASE(),
                rc.ItemKNN(implicit=True),
                rc.GraphFilter(),
            ],
        )
    )
    for name, values in ndcg_by_model.items():
        gains = values - ndcg_by_model["Popularity"]
        print(
            f"| {name} | {values.mean():.3f} | {gains.mean():.3f} ± "
            f"{gains.std() / len(values) ** 0.5:.3f} |"
        )

    clicks = lm.read_interactions(data_directory / "ratings" / "diginetica_sample.csv")
    for include_seen in (True, False):
        print(rc.evaluate_next(clicks, include_seen=include_seen))

    generated = generate_timed_events(int(2e6 * scale))
    print("\n| log | events a step | frozen | updated | refitted | update ms | refit ms | ratio |")
    print("|---" + "|--:" * 7 + "|")
    for name, log, model, share, steps in [
        ("ml-latest-small", ratings, rc.ALS(implicit=True), 0.5, 20),
        ("ml-latest-small", ratings, rc.ALS(implicit=True), 0.2, 200),
        ("ml-latest-small, half_life=365", ratings, rc.ALS(implicit=True, half_life=365), 0.5, 20),
        (f"generated {2 * scale:g}M", generated, rc.ALS(), 0.1, 10),
        (f"generated {2 * scale:g}M", generated, rc.ALS(), 0.01, 10),
    ]:
        result = rc.replay(log, model, share=share, steps=steps)
        scores = " | ".join(
            f"{result.info[policy]:.4f}" for policy in ("frozen", "updated", "refitted")
        )
        size, update, refit = (
            result.table.select("events", "update_seconds", "refit_seconds").median().row(0)
        )
        print(
            f"| {name} | {size:,.0f} | {scores} | "
            f"{1e3 * update:.1f} | {1e3 * refit:,.0f} | {refit / update:.0f}x |"
        )
