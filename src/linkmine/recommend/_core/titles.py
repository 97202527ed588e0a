"""Joining item titles to recommendation tables."""

from typing import Any

import polars as pl

from linkmine.data.ids.mapping import find_indices
from linkmine.runtime.messages import pluralize


def add_titles(table: pl.DataFrame, titles: Any, notes: list[str]) -> pl.DataFrame:
    """Add the column ``title`` after the item ids, and ``because_titles`` for ``because``."""
    if titles is None:
        return table
    from linkmine.io.features import read_titles

    title_table = read_titles(titles)
    id_column = "similar" if "similar" in table else "item"
    item_titles = title_table["title"].gather(find_indices(title_table["item"], table[id_column]))
    if untitled_count := table[id_column].filter(item_titles.is_null()).n_unique():
        notes.append(f"The titles lack {pluralize(untitled_count, 'listed item')}.")
    table = table.insert_column(table.get_column_index(id_column) + 1, item_titles)
    if "because" not in table:
        return table
    ids = table["because"].explode().drop_nulls().unique()
    names = (
        title_table["title"]
        .gather(find_indices(title_table["item"], ids))
        .fill_null(ids.cast(pl.String))
    )
    to_title = pl.element().replace_strict(ids, names, return_dtype=pl.String)
    return table.with_columns(because_titles=pl.col("because").list.eval(to_title))
