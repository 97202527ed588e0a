"""Attributes and titles as shops write them."""

import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.io.features import read_titles


@pytest.mark.parametrize(
    ("separator", "cells", "numbers"),
    [
        (",", ['"1,299"', "2", "950"], [1299, 2, 950]),
        (",", ['"$1,299.50"', "$2.00", "$950"], [1299.5, 2, 950]),
        (";", ["1.299,50 €", "2,00 €", "950 €"], [1299.5, 2, 950]),
        (",", [*map(str, range(10)), "call us"], list(range(10))),
        (",", ["1", "2", "\N{FULLWIDTH DIGIT THREE}", "#DIV/0!"], [1, 2, 3]),
    ],
)
def test_prices(write_file, separator, cells, numbers):
    rows = [f"{item}{separator}{cell}" for item, cell in enumerate(cells)]
    (price,) = lm.read_features(write_file("\n".join([f"id{separator}price", *rows]))).attributes
    assert (price.kind, price.cells.to_list()) == ("number", numbers)


def test_ambiguous_price(write_file):
    with pytest.raises(lm.InputError, match="grouped thousands"):
        lm.read_features(write_file("id;price\n1;1,299\n2;950\n"))


@pytest.mark.parametrize("name", ["Title", "shoe"])
def test_names_that_end_in_a_number_are_no_dates(write_file, name):
    assert lm.read_features(write_file(f"id,{name}\n1,Air Max 90\n2,Air Max 95\n")).attributes


def test_title_column_is_the_item_name(write_file):
    path = write_file("product_id,brand_name,product_name\n1,Nike,Air\n2,Nike,Dunk\n")
    assert read_titles(path)["title"].to_list() == ["Air", "Dunk"]
    with pytest.raises(lm.InputError, match="no column of titles"):
        read_titles(write_file("id,size\n1,4\n2,5\n3,XL\n"))


@pytest.fixture(scope="module")
def model():
    user_table = {user: {"age": 20 + user, "city": ["Rome", "Oslo"][user % 2]} for user in range(8)}
    data = lm.Interactions.from_table([(user, user % 3 + k) for user in user_table for k in (0, 1)])
    return rc.Hybrid(user_features=user_table, factors=2).fit(data)


def test_missing_titles_are_noted(model):
    assert "The titles lack 2 listed items." in model.recommend(0, titles={77: "x"}).info["notes"]


@pytest.mark.parametrize("attributes", [{"age": []}, {"age": ["a"]}, {"age": 30, "cty": "Rome"}])
def test_unusable_attributes(model, attributes):
    with pytest.raises(lm.InputError):
        model.recommend(attributes=attributes)


def test_an_unseen_value_gives_the_fallback(model):
    assert model.recommend(attributes={"city": "Paris"}).table["fallback"].all()
