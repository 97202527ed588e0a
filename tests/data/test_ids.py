import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import InputError
from linkmine.data.ids import string_hash_table
from linkmine.data.ids.encoder import IdEncoder
from linkmine.data.ids.index import IdIndex
from linkmine.data.ids.mapping import find_codes, ids_from_objects, ids_from_text
from linkmine.data.ids.string_views import StringViews

id_strings = st.one_of(
    st.integers(0, 20).map(str),
    st.integers(-(2**63) - 2, 2**63 + 2).map(str),
    st.sampled_from(["007", "+7", "-0", "7.0", "1e3", "NA", "é", "a" * 30, str(-(2**63))]),
    st.text("0189-/:", min_size=1, max_size=20),
)


def is_canonical_integer(text):
    return (
        text.removeprefix("-").isdigit()
        and str(int(text)) == text
        and -(2**63) <= int(text) < 2**63
    )


@given(st.lists(id_strings, min_size=1))
def test_ids_are_integers_only_if_every_one_round_trips(texts):
    expected = [int(text) for text in texts] if all(map(is_canonical_integer, texts)) else texts
    assert ids_from_text(pl.Series(texts)).to_list() == expected


@given(st.lists(st.lists(id_strings, min_size=1, max_size=6), min_size=1, max_size=5))
def test_encoding_is_independent_of_batch_boundaries(batches):
    encoder = IdEncoder(1, from_text=True, threads=2)
    for batch in batches:
        encoder.add(pl.Series(batch))
    ids, (codes,) = encoder.finish()
    texts = [text for batch in batches for text in batch]
    assert [str(value) for value in ids.gather(codes)] == texts
    assert ids.to_list() == (
        sorted(set(ids)) if ids.dtype == pl.Int64 else list(dict.fromkeys(texts))
    )
    assert (ids.dtype == pl.Int64) == all(map(is_canonical_integer, texts))


@pytest.mark.parametrize("all_hashes_equal", [False, True])
def test_hash_table_distinguishes_strings_across_resizes(monkeypatch, all_hashes_equal):
    if all_hashes_equal:
        monkeypatch.setattr(string_hash_table, "_hash_strings", lambda *arrays: arrays[-1].fill(5))
    numbers = np.random.default_rng(0).integers(0, 12_000, 30_000)
    values = pl.Series(["x" * (n % 23) + f"{n}" + "\0" * (n % 3) for n in numbers] + ["y" * 10**6])
    table = string_hash_table.StringHashTable()
    codes = [
        table.encode(StringViews.from_series(values[start : start + 700]))
        for start in range(0, len(values), 700)
    ]
    assert table.get_strings().to_list() == list(dict.fromkeys(values))
    assert (
        table.get_strings().to_series().gather(np.concatenate(codes)).to_list() == values.to_list()
    )


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([np.int32(1), 2.0], [1, 2]),
        (["1", "2"], ["1", "2"]),
        ([1, "a"], ["1", "a"]),
        ([2**64, 1], [str(2**64), "1"]),
        ([(0, 1)], ["(0, 1)"]),
    ],
)
def test_python_objects_become_ids(objects, expected):
    assert ids_from_objects(objects).to_list() == expected


def test_integer_and_string_ids_match_only_in_canonical_form():
    assert find_codes(pl.Series([7, 42]), ["42", "7"], "node").tolist() == [1, 0]
    assert find_codes(pl.Series(["007", "42"]), [42], "node").tolist() == [1]
    with pytest.raises(InputError, match="1 unknown node id: '007'"):
        find_codes(pl.Series([7, 42]), ["007"], "node")


def test_integer_ids_are_found_after_the_index_is_extended_with_text():
    index = IdIndex(pl.Series([7, 8]))
    assert index.extend(pl.Series([9])).tolist() == [2]
    assert index.extend(pl.Series(["x"])).tolist() == [3]
    assert index.id_list == ["7", "8", "9", "x"]
    assert index.find(pl.Series(["8", "x", "9"])).tolist() == [1, 3, 2]
