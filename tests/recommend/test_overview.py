import polars as pl
import pytest
from polars.testing import assert_frame_equal

import linkmine as lm
from linkmine.recommend import overview

LOG = lm.generate.demo.ratings(3000).unique(["user", "film"], maintain_order=True)
DATA, stars = lm.read_interactions(LOG), pl.col("rating")


def assert_same(result, expected):
    assert_frame_equal(result.table, expected, check_dtypes=False, check_row_order=False)


def test_users_and_items_match_a_group_by():
    ends = {"lowest": stars.min(), "highest": stars.max()}
    assert_same(
        overview.users(DATA), LOG.group_by("user").agg(items=pl.len(), mean=stars.mean(), **ends)
    )
    squared = LOG.with_columns(square=(stars - stars.mean().over("film")) ** 2)
    padded = {
        name: (pl.sum(name) + 10 * squared[name].mean()) / (pl.len() + 10)
        for name in ("rating", "square")
    }
    expected = squared.group_by(item="film").agg(
        users=pl.len(), mean=stars.mean(), loved=padded["rating"], divisive=padded["square"].sqrt()
    )
    assert_same(overview.items(DATA), expected)


def test_periods_count_and_average():
    rows = [("u", "a", 1, 0), ("u", "b", 2, 1), ("v", "a", 5, 30)]
    data = lm.Interactions.from_table(rows, 1, 2, 3, 4, explicit=True)
    assert overview.periods(data, 3).table.rows() == [(5, 2, 1.5), (15, 0, None), (25, 1, 5)]
    with pytest.raises(lm.InputError, match="has no times"):
        overview.periods(lm.Interactions.from_table([("u", "a")]))
