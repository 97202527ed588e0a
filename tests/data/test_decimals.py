import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from linkmine.data.ids.string_views import StringViews
from linkmine.io.table.decimals import parse_short_decimals


def parse_decimals(text, decimal_separator="."):
    return parse_short_decimals(StringViews.from_series(pl.Series(["1", text])), decimal_separator)


@given(st.from_regex(r"-?[0-9]{1,7}\.?[0-9]{0,8}", fullmatch=True), st.sampled_from(".,"))
def test_short_decimals_match_python_rounding(text, decimal_separator):
    assert (
        parse_decimals(text.replace(".", decimal_separator), decimal_separator)[1].hex()
        == float(text).hex()
    )


@given(st.text("019.,-+e ", max_size=20))
@example("0.1234567890123456")
@example("-")
def test_other_strings_parse_exactly_or_fall_back(text):
    numbers = parse_decimals(text)
    assert numbers is None or numbers[1] == float(text)
