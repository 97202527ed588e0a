"""A column of integer lists is read like one of text lists, and not as decimal numbers."""

import random

import pytest

import linkmine as lm
from linkmine.io.interactions.ranked_lists import read_ranked_lists

SEPARATORS = [(",", "|"), (",", ";"), (",", " "), ("\t", " ")]


def build_lists(is_ragged):
    rng = random.Random(0)
    return {
        key: rng.sample(range(10, 40), rng.randint(1, 6) if is_ragged else 3)
        for key in range(101, 161)
    }


def format_rows(lists, separator, list_separator, prefix=""):
    return "".join(
        f"{key}{separator}{list_separator.join(f'{prefix}{item}' for item in items)}\n"
        for key, items in lists.items()
    )


def list_pairs(lists):
    return [(key, item) for key, items in lists.items() for item in items]


def read_as_text(read, path):
    """Return the result or the error of ``read``, without the prefix of text items."""
    try:
        result = read(path)
    except lm.InputError as error:
        return type(error)
    if isinstance(result, lm.Schema):
        return result.to_dict()
    rows = result.to_polars().rows()
    return sorted([str(cell).replace("sku", "") for cell in row] for row in rows)


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize(("separator", "list_separator"), SEPARATORS)
@pytest.mark.parametrize(
    ("key_name", "read"), [("user", lm.read_interactions), ("order", lm.read_baskets)]
)
def test_integer_items_read_like_text_items(
    tmp_path, key_name, read, separator, list_separator, is_ragged
):
    lists, header = build_lists(is_ragged), f"{key_name}{separator}items\n"
    integer_path, text_path = tmp_path / "integer.txt", tmp_path / "text.txt"
    integer_path.write_text(header + format_rows(lists, separator, list_separator))
    text_path.write_text(header + format_rows(lists, separator, list_separator, "sku"))
    assert sorted(read(integer_path).to_polars()[:, :2].rows()) == sorted(list_pairs(lists))
    for reader in lm.infer_schema, lm.read_interactions, lm.read_baskets, lm.read_graph:
        assert read_as_text(reader, integer_path) == read_as_text(reader, text_path)


@pytest.mark.parametrize("list_separator", "|; ")
@pytest.mark.parametrize(
    "top", ["", "user,items\n", "user, items\n", "who,top picks\n", "Top 3, May\nuser,items\n"]
)
def test_ranked_lists_keep_their_first_item(tmp_path, top, list_separator):
    lists, path = build_lists(is_ragged=False), tmp_path / "lists.csv"
    path.write_text(top + format_rows(lists, ",", list_separator))
    assert read_ranked_lists(path, {"columns": {}}, threads=1)[0].rows() == list_pairs(lists)


@pytest.mark.parametrize("separator", "|; ")
@pytest.mark.parametrize("header", ["", "from to weight\n"])
@pytest.mark.parametrize("title", ["Trade in May", "Trade, May", "Trade,May", "Users, ratings"])
def test_title_above_decimal_commas_is_skipped(tmp_path, title, header, separator):
    table = header + "".join(f"{node} {node + 1} {node},5\n" for node in range(1, 21))
    path = tmp_path / "trade.txt"
    path.write_text(f"{title}\n{table.replace(' ', separator)}")
    expected = [(node, node + 1, node + 0.5) for node in range(1, 21)]
    assert sorted(lm.read_graph(path, weight=3).to_polars().rows()) == expected


@pytest.mark.parametrize("separator", "|; ")
@pytest.mark.parametrize("top", ["Lengths, May\n", "Lengths,May\nx y z\n"])
def test_decimal_commas_in_first_column_stay_numbers(tmp_path, top, separator):
    title, header = top.split("\n", 1)
    table = header + "".join(f"{row},5 {row % 3} {row % 7}\n" for row in range(20))
    path = tmp_path / "points.txt"
    path.write_text(f"{title}\n{table.replace(' ', separator)}")
    assert lm.read_vectors(path).values[:, 0].tolist() == [row + 0.5 for row in range(20)]


@pytest.mark.parametrize(("list_separator", "prefix"), [("|", ""), (";", "sku"), (" ", "")])
@pytest.mark.parametrize("header", ["", "who,picks\n"])
def test_unnamed_lists_of_users_are_split(tmp_path, header, list_separator, prefix):
    lists, path = build_lists(is_ragged=True), tmp_path / "lists.csv"
    path.write_text(header + format_rows(lists, ",", list_separator, prefix))
    expected = sorted([str(key), str(item)] for key, item in list_pairs(lists))
    assert read_as_text(lm.read_interactions, path) == expected
