import polars as pl
import pytest

import linkmine as lm
from linkmine.results.plots import render_svg
from linkmine.runtime import errors


@pytest.fixture
def result():
    table = pl.DataFrame({"node": ["<b>", "$x$", "c\x1b[2J", "d"], "score": [1.0, 2.0, 2.0, 0.5]})
    return lm.Result(table, {"method": "test", "notes": ["A <note>."]}, ["score"])


def test_top_sorts_with_ties_in_node_order(result):
    assert result.top(3)["node"].to_list() == ["$x$", "c\x1b[2J", "<b>"]
    assert result.top(1, by="node")["node"].to_list() == ["d"]
    assert (result.top(None).height, result.top(99).height, result.top(0).height) == (4, 4, 0)
    with pytest.raises(lm.InputError, match="no column 'x'"):
        result.top(by="x")


def test_ties_keep_their_order_in_a_large_table():
    table = pl.DataFrame({"node": range(200_000), "score": [0, 1] * 100_000})
    assert lm.Result(table, {}, ["score"]).top(3)["node"].to_list() == [1, 3, 5]


def test_ids_stay_text_in_terminals_notebooks_and_plots(result):
    assert repr(result).splitlines()[:4] == [
        "A <note>.",
        "node         score",
        "$x$        2.00000",
        "c\\x1b[2J   2.00000",
    ]
    assert "<td>&lt;b&gt;</td>" in result._repr_html_()
    assert "<note>" not in result._repr_html_()
    svg = render_svg(result.plot())
    assert ">$x$<" in svg
    assert "&lt;b&gt;" in svg


def test_writing_and_pandas_keep_node_order(result, tmp_path):
    result.write(path := tmp_path / "scores.parquet")
    assert pl.read_parquet(path).equals(result.table)
    assert result.to_pandas()["score"].tolist() == [1.0, 2.0, 2.0, 0.5]


def test_a_missing_extra_names_the_install_command(result, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install pandas pyarrow"):
        result.to_pandas()
