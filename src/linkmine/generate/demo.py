"""Synthetic tables of any size, with string ids, skewed frequencies and planted groups."""

import numpy as np
import polars as pl

from linkmine.runtime.arrays import Int64Array
from linkmine.runtime.memory import check_memory
from linkmine.runtime.validation import check_int, check_seed

__all__ = ["follows", "orders", "ratings", "vectors"]

_TOPICS = ("art", "books", "cars", "chess", "food", "games", "golf", "jazz", "maths", "travel")
_AISLES = ("bakery", "dairy", "drinks", "fish", "frozen", "fruit", "meat", "pasta", "pets", "tea")
_GENRES = ("action", "comedy", "crime", "drama", "family", "horror", "music", "war", "western")
_DIMENSIONS = 16
_START_TIMESTAMP = 1_704_067_200  # 1 January 2024
_SECONDS_PER_YEAR = 365 * 86_400


def follows(rows: int = 100_000, *, seed: int = 0) -> pl.DataFrame:
    """Generate edges from ``follower`` to ``followed``, 70% drawn within the follower's topic."""
    sampler = _CodeSampler(rows, seed)
    n_accounts = rows // 12 + 2 * len(_TOPICS)
    followers = sampler.draw_skewed(n_accounts, 1.5)
    followed = sampler.draw_grouped(followers, len(_TOPICS), n_accounts, 0.7)
    endpoints = {"follower": followers, "followed": followed}
    return pl.DataFrame(
        {name: "@" + _format_ids(_TOPICS, codes) for name, codes in endpoints.items()}
    )


def orders(rows: int = 100_000, *, seed: int = 0) -> pl.DataFrame:
    """Generate ``order`` and ``product`` rows. An order has about six, most from one aisle."""
    sampler = _CodeSampler(rows, seed)
    n_products = int(rows**0.5) + 2 * len(_AISLES)
    baskets = np.sort(sampler.draw_skewed(rows // 6 + 1, 1))
    products = sampler.draw_grouped(baskets, len(_AISLES), n_products, 0.7)
    return pl.DataFrame(
        {"order": _format_ids(["order"], baskets), "product": _format_ids(_AISLES, products)}
    )


def ratings(rows: int = 100_000, *, seed: int = 0) -> pl.DataFrame:
    """Generate a year of ``user``, ``film``, ``rating`` and ``time``. A user favours one genre."""
    sampler = _CodeSampler(rows, seed)
    n_films = int(6 * rows**0.5) + 2 * len(_GENRES)
    users = sampler.draw_skewed(rows // 50 + 2 * len(_GENRES), 1.5)
    films = sampler.draw_grouped(users, len(_GENRES), n_films, 0.6)
    noise = sampler.rng.standard_normal
    is_favoured = (users - films) % len(_GENRES) == 0
    stars = 2.9 + is_favoured + 0.5 * noise(n_films)[films] + 0.7 * noise(rows)
    seconds = pl.Series(_START_TIMESTAMP + np.sort(sampler.draw_skewed(_SECONDS_PER_YEAR, 1)))
    columns = {
        "user": _format_ids(["user"], users),
        "film": _format_ids(_GENRES, films),
        "rating": stars.round().clip(1, 5).astype(np.int64),
        "time": pl.from_epoch(seconds),
    }
    return pl.DataFrame(columns)


def vectors(rows: int = 100_000, labelled: int = 200, *, seed: int = 0) -> pl.DataFrame:
    """Generate a Gaussian mixture: an ``id``, a ``label`` for the first rows, and 16 coordinates.

    An id starts with its true label. The ten centres are the same for every seed.
    """
    rng = _CodeSampler(rows, seed).rng
    codes = np.arange(rows)
    centres = 1.2 * np.random.default_rng(1).standard_normal((len(_TOPICS), _DIMENSIONS))
    points = centres[codes % len(_TOPICS)] + rng.standard_normal((rows, _DIMENSIONS))
    labels = pl.Series(_TOPICS).gather(codes % len(_TOPICS))
    partial_labels = labels.set(pl.Series(codes >= check_int("labelled", labelled, 0)), None)
    coordinates = {f"x{index + 1}": points[:, index].round(3) for index in range(_DIMENSIONS)}
    return pl.DataFrame({"id": _format_ids(_TOPICS, codes), "label": partial_labels, **coordinates})


class _CodeSampler:
    """Draws a code per row. Low codes are frequent, and ``code % n_groups`` is a code's group."""

    def __init__(self, rows: int, seed: int) -> None:
        self._rows = check_int("rows", rows, 1, 2**31)
        check_memory(400 * rows, f"{rows:,} rows")
        self.rng = np.random.default_rng(check_seed(seed))

    def draw_skewed(self, n_codes: int, power: float) -> Int64Array:
        return np.asarray(n_codes * self.rng.random(self._rows) ** power, np.int64)

    def draw_grouped(
        self, owners: Int64Array, n_groups: int, n_codes: int, in_group_probability: float
    ) -> Int64Array:
        """Draw from each owner's group with ``in_group_probability``, and else from all codes."""
        in_group_codes = self.draw_skewed(n_codes // n_groups, 2.5) * n_groups + owners % n_groups
        is_in_group = self.rng.random(self._rows) < in_group_probability
        return np.where(is_in_group, in_group_codes, self.draw_skewed(n_codes, 3))


def _format_ids(groups: tuple[str, ...] | list[str], codes: Int64Array) -> pl.Series:
    numbers = pl.Series(codes // len(groups) + 1).cast(pl.String)
    return pl.Series(groups).gather(codes % len(groups)) + "-" + numbers
