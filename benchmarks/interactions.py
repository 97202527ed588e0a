"""Benchmark interactions, their train/test splits, and metrics independent of linkmine."""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

FILES = {
    "ml-latest-small": ("ml-latest-small/ratings.csv.gz", {}),
    "FilmTrust": ("filmtrust/ratings.txt", {"separator": " ", "has_header": False}),
    "Last.fm": ("lastfm-2k/user_artists.dat.gz", {"separator": "\t", "columns": [0, 1]}),
    "Diginetica": ("diginetica_sample.csv", {"separator": ";", "columns": [0, 2]}),
}
_MAX_EVALUATED_USERS = 3000


def load_train_test(
    data_directory: Path, name: str, shift: int = 0
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return training and test tables: the published split, or else an 80/20 one by row."""
    if name == "Gowalla":
        train, valid, test = (
            _read_adjacency_lists(data_directory / "ratings/gowalla" / f"{part}.txt.gz")
            for part in ("train", "valid", "test")
        )
        return pl.concat([train, valid]), test
    if name == "Yelp2018":
        train, test = (
            _read_adjacency_lists(data_directory / "ratings/yelp2018" / f"{part}.txt.gz")
            for part in ("train", "test")
        )
        return train, test
    file, options = FILES[name]
    table = pl.read_csv(data_directory / "ratings" / file, infer_schema_length=None, **options)[
        :, :3
    ]
    return hold_out_every_fifth(
        table.rename(dict(zip(table.columns, ["user", "item", "rating"], strict=False))), shift
    )


def _read_adjacency_lists(path: Path) -> pl.DataFrame:
    with gzip.open(path, "rt") as file:
        rows = [
            (user, item)
            for user, *items in (map(int, line.split()) for line in file)
            for item in items
        ]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


def hold_out_every_fifth(table: pl.DataFrame, shift: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_test = np.arange(1, table.height + 1) % 5 == shift
    return table.filter(~is_test), table.filter(is_test)


def generate_interactions(
    row_count: int, user_count: int, item_count: int, *, rated: bool, seed: int = 0
) -> pl.DataFrame:
    """Generate skewed users who each favour 3 of 50 genres, and rate by 8 latent factors."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, user_count)
    users = rng.choice(user_count, row_count, p=activity / activity.sum())
    favourite_genres = rng.integers(50, size=(user_count, 3))[
        users, rng.integers(3, size=row_count)
    ]
    genres = np.where(
        rng.random(row_count) < 0.7, favourite_genres, rng.integers(50, size=row_count)
    )
    ranks = (item_count // 50 * rng.random(row_count) ** 3).astype(np.int64)
    items = rng.permutation(item_count)[50 * ranks + genres]
    table = pl.DataFrame({"user": users, "item": items})
    if rated:
        ratings = rng.normal(3.5, 0.7, row_count) + rng.normal(0, 0.4, user_count)[users]
        ratings += rng.normal(0, 0.4, item_count)[items]
        for _ in range(8):
            ratings += (
                rng.normal(0, 0.45, user_count)[users] * rng.normal(0, 0.45, item_count)[items]
            )
        table = table.with_columns(rating=ratings.round().clip(1, 5))
    return table.unique(["user", "item"], keep="first", maintain_order=True)


class TrainTestMatrices(NamedTuple):
    """A training matrix without empty rows or columns, and the test entries that fall inside it."""

    train: csr_matrix
    test: csr_matrix

    @classmethod
    def from_tables(cls, train: pl.DataFrame, test: pl.DataFrame) -> TrainTestMatrices:
        users, items = (train[name].unique().sort() for name in ("user", "item"))

        def build_matrix(table):
            table = table.unique(["user", "item"], keep="last", maintain_order=True).filter(
                pl.col("user").is_in(users.implode()), pl.col("item").is_in(items.implode())
            )
            coordinates = users.search_sorted(table["user"]), items.search_sorted(table["item"])
            values = table["rating"].to_numpy() if "rating" in table else np.ones(table.height)
            return csr_matrix((np.float32(values), coordinates), (len(users), len(items)))

        return cls(build_matrix(train), build_matrix(test))

    @property
    def evaluated_users(self) -> np.ndarray:
        """A sample of the users who have test entries."""
        users = np.flatnonzero(np.diff(self.test.indptr))
        return users[:: len(users) // _MAX_EVALUATED_USERS + 1]

    def select_top_ten(self, scores: np.ndarray) -> np.ndarray:
        """Return the top 10 unseen items from the scores of `evaluated_users`."""
        scores[self.train[self.evaluated_users].nonzero()] = -np.inf
        top_items = np.argpartition(-scores, 10)[:, :10]
        return np.take_along_axis(
            top_items, np.argsort(-np.take_along_axis(scores, top_items, 1)), 1
        )

    def compute_ndcg(self, lists: np.ndarray) -> float:
        """Return nDCG@10 of the lists of `evaluated_users`, which are padded with -1."""
        relevant, discounts = self.test[self.evaluated_users], 1 / np.log2(np.arange(2, 12))
        hits = (relevant[np.arange(len(lists))[:, None], lists].toarray() != 0) & (lists >= 0)
        return float(
            np.mean(
                hits @ discounts / discounts.cumsum()[np.diff(relevant.indptr).clip(max=10) - 1]
            )
        )

    def compute_rmse(self, predictions: np.ndarray) -> float:
        """Return the RMSE of predictions for the test entries, in CSR order."""
        clipped = np.clip(predictions, self.train.data.min(), self.train.data.max())
        return float(np.sqrt(np.mean((clipped - self.test.data) ** 2)))
