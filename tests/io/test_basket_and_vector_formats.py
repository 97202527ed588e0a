"""ARFF, Orange, word2vec and LIBSVM."""

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from linkmine import InputError
from linkmine.io.baskets.formats import read_arff_table, read_orange_table
from linkmine.io.formats import detect_format
from linkmine.io.source import Source
from linkmine.io.vectors.formats import read_vector_format
from tests.io.format_helpers import list_baskets, read_basket_input

NOMINAL = "@relation r\n@attribute d {p,q}\n@attribute c {a,b}\n@data\n"


def make_arff(types, rows):
    declarations = "".join(f"@attribute {name} {kind}\n" for name, kind in types.items())
    return f"@relation r\n{declarations}@data\n{rows}\n"


def read_vectors(path, format=None):
    source = Source(path)
    return read_vector_format(source, format or detect_format(source))


@pytest.mark.parametrize(
    "rows",
    [
        "p a\nq\tb\n",
        "p,a % first\n%\nq,b\n",
        "p,a,\nq,b,\n",
        "p,a,{5}\nq,b,{1}\n",
        "'p',\"a\"\n{0 q,1 b}",
    ],
)
def test_arff_row_syntax(write_file, rows):
    expected = {"d": ["p", "q"], "c": ["a", "b"]}
    assert read_basket_input(write_file(NOMINAL + rows)) == ("attributes", expected)


@pytest.mark.parametrize(
    ("kind", "rows", "expected"),
    [
        ("integer", "1.5\n1.9\n2.5", [1.5, 1.9, 2.5]),
        ("integer [0,9]", "4\n?", [4, None]),
        ("REAL % comment", "'1e3'\n-.5", [1000.0, -0.5]),
        ("string", "a\xa0b", ["a\xa0b"]),
        ("numeric {0.5}", "1", [1.0]),
        ("string", r"'it\'s 5%, {a}\n'" + "\n'?'\n?\n''", ["it's 5%, {a}\n", "?", None, ""]),
        ('date "yyyy-MM-dd HH:mm"', '"2001-04-03 12:12"', ["2001-04-03 12:12"]),
        ("{'a b' , 007\n, 7}", "'a b'\n007\n7", ["a b", "007", "7"]),
        ("relational\n@attribute inner numeric\n@end v", r'"1\n2"', ["1\n2"]),
    ],
)
def test_arff_attribute_types(write_file, kind, rows, expected):
    _, columns = read_basket_input(write_file(make_arff({"v": kind}, rows)))
    assert repr(columns) == repr({"v": expected})


@pytest.mark.parametrize(
    ("first", "row", "layout"), [("{x,y}", "x,f", "attributes"), ("{NO,YES}", "NO,f", "onehot")]
)
def test_arff_is_one_hot_only_if_all_attributes_are_boolean(write_file, first, row, layout):
    assert (
        read_basket_input(write_file(make_arff({"axis": first, "sex": "{f,t}"}, row)))[0] == layout
    )


def test_sparse_arff_omitted_value_is_the_first_declared(write_file):
    types = {"tea": "{yes,no}", "jam": "{no,yes}", "n": "numeric", "axis": "{x,y}", "s": "string"}
    path = write_file(
        make_arff(types, "{1 yes}\n{0 no,1 yes,2 0,3 y}, {2}\n{0 ?,2 3,3 ?,4 'a b'}\n{}")
    )
    assert list_baskets(read_basket_input(path)) == [
        {"tea", "jam", "axis=x"},
        {"jam", "axis=y"},
        {"n", "s=a b"},
        {"tea", "axis=x"},
    ]
    ignoring = read_basket_input(path, ignore=["tea", "axis", 5])
    assert list_baskets(ignoring) == [{"jam"}, {"jam"}, {"n"}, set()]
    _, columns = read_basket_input(path, layout="attributes")
    assert (columns["tea"], columns["n"]) == (["yes", "no", None, "yes"], [0, 0, 3, 0])


def test_arff_table_keeps_instance_weights(write_file):
    table = read_arff_table(Source(write_file(NOMINAL + "p,a,{5}\nq,b\n")))
    assert table.columns == ["d", "c", "instance_weight"]
    assert table.sample == [("p", "a", 5), ("q", "b", 1)]


@pytest.mark.parametrize(
    "header",
    ["colour\tsize\tname\nd\tc\tstring\nclass\t\tmeta\n", "cD#colour\tC#size\tmS#name\n"],
)
def test_orange_table_headers(write_file, header):
    path = write_file(header + "red\t1.5\tAnn\n?\t2\n", "data.tab")
    assert read_basket_input(path) == ("attributes", {"colour": ["red", None], "size": [1.5, 2]})
    assert read_orange_table(Source(path)).columns == ["colour", "size", "name"]


def test_orange_basket_amounts(write_file):
    path = write_file(
        "tea, milk, jam=5\ntea, jam=3, jam=2, olive oil\n\njam, milk=0\n", "shop.basket"
    )
    expected = [{"tea", "milk", "jam"}, {"tea", "jam", "olive oil"}, {"jam"}]
    assert list_baskets(read_basket_input(path)) == expected


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("arff", NOMINAL + "p\n", "line 5: not a valid ARFF file: expected 2 values, not 1"),
        ("arff", NOMINAL + "p,a\np,z\n", "line 6.*'c' holds 'z'"),
        ("arff", NOMINAL + "p,'a\n", "line 5.*not closed"),
        ("arff", NOMINAL + "{2 a}\n", "line 5.*from 0 to 1"),
        ("arff", NOMINAL + "{0 p, 0 q}\n", "line 5.*each index once"),
        ("arff", make_arff({"v": "numeric"}, "x"), "line 4: expected a number"),
        ("arff", make_arff({"v": "money"}, "1"), "line 2.*not an attribute type"),
        ("arff", make_arff({"v": "{a,b"}, "a"), "line 2.*not closed"),
        ("arff", "@relation r\n", "no @data"),
        ("orange-tab", "a\nc\n\nx\n", "line 4: expected a number"),
        ("orange-basket", "tea=x\n", "line 1: the amount of 'tea'"),
    ],
)
def test_invalid_basket_file_raises_input_error(write_file, format, text, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_basket_input(write_file(text), format)


@pytest.mark.parametrize("ids", [[246, 122], ['"', "#"]])
@pytest.mark.parametrize("dimension", [1, 3, 300])
def test_word2vec_ids_are_not_dimensions(write_file, ids, dimension):
    values = np.random.default_rng(0).normal(size=(2, dimension)).round(6)
    lines = [f"{name} {' '.join(map(str, row))} \n" for name, row in zip(ids, values, strict=True)]
    vectors = read_vectors(write_file(f"2 {dimension}\n{''.join(lines)}"))
    assert vectors.ids.to_list() == ids
    assert np.array_equal(vectors.values, values)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_matches_scikit_learn(tmp_path, zero_based):
    values, labels = np.array([[0.5, 0, 0.2], [0, 0, 0], [0, 1e-9, 3]]), [1, -1, 0]
    path = str(tmp_path / "data.txt")
    dump_svmlight_file(values, labels, path, zero_based=zero_based, comment="x", query_id=[1, 1, 2])
    vectors = read_vectors(path)
    assert (vectors.is_sparse, vectors.labels.to_list()) == (True, labels)
    assert np.allclose(vectors.values.toarray(), values, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("word2vec", "a 1 2\n", "line 1: expected word2vec's vector count"),
        ("word2vec", "2 2\na 1.5 2\nb 1\n", "line 3: expected an id and 2 numbers"),
        ("word2vec", "3 2\na 1.5 2\n", "declares 3 vectors and has 1"),
        ("libsvm", "1 1:2\n\n1 x\n", "line 3: expected LIBSVM's index:value"),
        ("libsvm", "1 1:2 1:3\n", "line 1: the index 1 is repeated"),
    ],
)
def test_invalid_vector_file_raises_input_error(write_file, format, text, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_vectors(write_file(text), format)
