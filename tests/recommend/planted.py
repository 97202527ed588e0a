"""Synthetic data with planted groups, and helpers that read a model's scores."""

from functools import cache

import numpy as np
import polars as pl

import linkmine as lm

USER_COUNT, ITEM_COUNT, GROUP_COUNT = 240, 90, 3


@cache
def build_table(rated):
    """Users favour the items of their own group, and rate those higher. Ids are text."""
    rng = np.random.default_rng(0)
    users, items = np.indices((USER_COUNT, ITEM_COUNT)).reshape(2, -1)
    is_same_group = users % GROUP_COUNT == items % GROUP_COUNT
    quality = rng.normal(0, 0.5, ITEM_COUNT)[items]
    ratings = 2.2 + 1.8 * is_same_group + quality + rng.normal(0, 0.4, len(is_same_group))
    is_observed = (
        rng.random(len(is_same_group))
        < np.where(is_same_group, 0.5, 0.25 if rated else 0.03) + 0.05 * quality
    )
    frame = pl.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in items],
            "rating": ratings.round().clip(1, 5),
            "time": 1.6e9 + rng.integers(0, 3e7, len(is_same_group)),
        }
    )
    return (
        frame.filter(is_observed)
        .drop([] if rated else ["rating"])
        .sample(fraction=1, shuffle=True, seed=0)
    )


@cache
def build_interactions(rated):
    return lm.Interactions.from_table(build_table(rated))


def build_friend_graph():
    """Each user trusts two others of their group."""
    steps = (GROUP_COUNT, 2 * GROUP_COUNT)
    edges = [(f"u{u}", f"u{(u + step) % USER_COUNT}") for u in range(USER_COUNT) for step in steps]
    return lm.Graph.from_edges(edges)


def build_item_features(item_count=ITEM_COUNT):
    """An item's colour identifies its group, and its price is noise."""
    items, rng = np.arange(item_count), np.random.default_rng(0)
    colours = np.array(["red", "green", "blue"])[items % GROUP_COUNT]
    return pl.DataFrame(
        {"item": [f"i{i}" for i in items], "colour": colours, "price": rng.random(item_count)}
    )


def get_groups(ids):
    return np.array([int(name[1:]) % GROUP_COUNT for name in ids])


def read_matrix(matrix, explicit=False):
    return lm.Interactions.from_scipy(np.asarray(matrix, float), explicit=explicit)


def draw_binary_matrix(user_count, item_count, density=0.3, seed=0):
    """Return a 0/1 matrix with no empty row or column."""
    matrix = np.random.default_rng(seed).random((user_count, item_count)) < density
    indices = np.arange(max(user_count, item_count))
    matrix[indices % user_count, indices % item_count] = True
    return matrix.astype(float)


def draw_rating_matrix(user_count, item_count, density=0.5, seed=0):
    ratings = np.random.default_rng(seed + 1).integers(1, 6, (user_count, item_count))
    return draw_binary_matrix(user_count, item_count, density, seed) * ratings


def compute_all_scores(model, history=None):
    """Return the unclipped score of every user, or of one folded-in user, for every item."""
    rows = model.recommend(n=len(model.items), history=history, include_seen=True).table
    if history is not None:
        return rows.sort("item")["score"].to_numpy()
    return rows.sort("user", "item")["score"].to_numpy().reshape(len(model.users), -1)
