"""``linkmine convert`` keeps the kind, the rows and the columns of its input."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import linkmine as lm
from linkmine.io.csv import blocks
from tests.helpers import list_edges

TABLE_SUFFIXES = [".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx"]
COMPANIES = "source,target,weight\nShell,BP,3\nBP,Eni,4\nEni,Shell,2\n"


@pytest.fixture
def convert(linkmine):
    def convert_file(source, output, *options):
        exit_code, _, stderr = linkmine("convert", source, "-o", output, *options)
        assert exit_code == 0, stderr
        return Path(output)

    return convert_file


@pytest.fixture
def get_convert_error(linkmine):
    def get_message(source, output, *options):
        exit_code, _, stderr = linkmine("convert", source, "-o", output, *options)
        assert exit_code != 0
        assert not Path(output).exists()
        return " ".join(stderr.split())

    return get_message


@pytest.mark.parametrize("suffix", [".parquet", ".json", ".xlsx"])
@pytest.mark.parametrize(
    "items",
    [
        ["1E5", "2e3", "12345"],
        ["1,2", "3,4", "5"],
        ["1.10", "1.20", "3"],
        ["true", "false", "True"],
    ],
)
def test_id_strings_are_preserved(convert, write_file, items, suffix):
    path = write_file("user,item\n" + "".join(f'{u},"{i}"\n' for u in (1, 2) for i in items))
    actual = lm.read_interactions(convert(path, f"out{suffix}")).to_polars()
    assert actual.equals(lm.read_interactions(path).to_polars())
    assert set(actual["item"]) == set(items)


def test_explicit_id_columns_stay_strings(convert, write_file):
    path = write_file("p,q,r\n1.10,2.50,1.50\n1.20,2.60,2\n")
    output = convert(path, "out.parquet", "--source", "p", "--target", "q")
    assert pl.read_parquet(output).rows() == [("1.10", "2.50", 1.5), ("1.20", "2.60", 2.0)]


@pytest.mark.parametrize(
    "cells", [[*(f"{n}.1" for n in range(300)), "1.10"], ["1E5", "2"], ["1,2", "3"], ["1e999", "1"]]
)
def test_other_columns_lose_no_value(convert, write_file, cells):
    rows = "".join(f'a{n},b{n},1.5,"{cell}"\n' for n, cell in enumerate(cells))
    frame = pl.read_parquet(
        convert(write_file("source,target,weight,note\n" + rows), "out.parquet")
    )
    assert frame["note"].to_list() == cells
    assert frame["weight"].dtype == pl.Float64


@pytest.mark.parametrize(("weight", "edge_count"), [(5, 4), (8, 4), (9, 3), (50, 4)])
def test_a_last_row_is_a_total_only_if_it_is_the_sum(convert, write_file, weight, edge_count):
    path = write_file(f"{COMPANIES}Total,BP,{weight}\n")
    assert lm.read_graph(path).n_edges == edge_count
    assert pl.read_csv(convert(path, "out.csv")).height == edge_count


@pytest.mark.parametrize(("weight", "edge_count"), [(9, 501), (1000, 500)])
def test_total_row_is_detected_across_batches(write_file, monkeypatch, weight, edge_count):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 256)
    rows = "".join(f"a{n},b{n},2\n" for n in range(500))
    assert (
        lm.read_graph(write_file(f"source,target,weight\n{rows}Total,BP,{weight}\n")).n_edges
        == edge_count
    )


def test_a_company_named_total_may_lack_an_attribute(write_file):
    path = write_file("source,target,weight,note\nShell,BP,3,x\nTotal,BP,5,\nBP,Eni,4,y\n")
    assert ("Total", "BP", 5) in list_edges(lm.read_graph(path))


def test_a_sparse_last_row_is_kept_and_a_footer_needs_allow_loss(
    convert, get_convert_error, write_file
):
    text = "order,item,qty,note\n1,a,1,x\n1,b,2,y\n2,a,1,z\n"
    assert convert(write_file(text + "\n3,,,\n"), "out.csv").read_text() == text + "3,,,\n"
    path = write_file(text + "\nExported by Ann\n")
    assert "1 row of a footer" in get_convert_error(path, "footer.csv")
    assert convert(path, "footer.csv", "--allow-loss").read_text() == text


def test_ids_that_start_with_a_hash_are_data(convert, write_file):
    path = write_file("user,item\n#1,a\n2,b\n#3,a\n2,a\n")
    for source in (path, convert(path, "out.tsv")):
        rows = lm.read_interactions(source).to_polars().rows()
        assert sorted(rows) == [("#1", "a"), ("#3", "a"), ("2", "a"), ("2", "b")]


@pytest.mark.parametrize("output", ["out.tsv", "out.lmk"])
def test_all_comment_lines_are_counted_and_need_allow_loss(
    convert, get_convert_error, write_file, output
):
    path = write_file("user,item\n#x,a\n2,b\n# y,a\n2,a\n3,a\n")
    assert "2 comment lines" in get_convert_error(path, output)
    convert(path, output, "--allow-loss")


@pytest.mark.parametrize("output", ["out.csv", "out.graphml", "out.lmk"])
def test_reciprocal_rows_are_merged_only_if_equal(convert, get_convert_error, write_file, output):
    text = "source,target,weight,note\na,b,1,x\nb,a,1.0,{}\nb,c,2,z\nc,b,2,z\n"
    assert "both directions" in get_convert_error(
        write_file(text.format("y")), output, "--undirected"
    )
    convert(write_file(text.format("y")), output, "--undirected", "--allow-loss").unlink()
    assert lm.read_graph(convert(write_file(text.format("x")), output, "--undirected")).n_edges == 2


@pytest.mark.parametrize("rows", ["b,NULL,y\n", "b,NULL,\n", "d,,y\ne,,\n"])
def test_a_row_with_a_null_endpoint_needs_allow_loss(convert, get_convert_error, write_file, rows):
    path = write_file(f"source,target,note\na,b,x\n{rows}b,c,z\nc,a,q\n")
    assert "missing endpoint" in get_convert_error(path, "out.graphml")
    assert lm.read_graph(convert(path, "out.graphml", "--allow-loss")).n_edges == 3


@pytest.mark.parametrize(
    "text",
    [
        "source,target\na,b\nc,\nd,\n",
        "source,target,weight,Type,source.x,target.x\na,b,2,Undirected,1,2\n"
        "c,,,Undirected,3,\nd,,,Undirected,4,\n",
    ],
)
def test_node_declaration_row_is_lossless(convert, write_file, text):
    output = convert(write_file(text), "out.graphml", "--source", "source", "--target", "target")
    assert lm.read_graph(output).n_nodes == 4


@pytest.mark.parametrize("output", ["out.lmk", "out.graphml"])
def test_vectors_do_not_become_another_kind(get_convert_error, write_file, output):
    path = write_file("a,b,label\n0.1,0.2,NA\n0.3,0.1,EU\n0.5,0.5,APAC\n")
    assert "holds vectors" in get_convert_error(path, output)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.emb", "3 2\n7 0.5 0.25\n8 1.5 -2\n9 0.125 3\n"),
        ("v.libsvm", "1 1:0.5 3:2\n-1 2:1.5\n1 1:0.25 2:4\n-1 1:0.75 3:0.5\n"),
    ],
)
def test_vector_formats_become_tables_of_vectors(convert, write_file, name, text, suffix):
    expected = lm.read_vectors(path := write_file(text, name))
    actual = lm.read_vectors(output := convert(path, f"out{suffix}"))
    assert lm.infer_schema(output).kind == "vectors"
    assert actual.ids.equals(expected.ids)
    assert np.array_equal(
        actual.values, expected.values.toarray() if expected.is_sparse else expected.values
    )
    assert expected.labels is None or actual.labels.equals(expected.labels)


def test_unused_arrays_need_allow_loss(convert, get_convert_error, tmp_path):
    np.savez(path := tmp_path / "v.npz", x=np.eye(2) / 2, extra=np.arange(2))
    assert "'extra'" in get_convert_error(path, "out.csv")
    assert (
        convert(path, "out.csv", "--allow-loss").read_text() == "id,x0,x1\n0,0.5,0.0\n1,0.0,0.5\n"
    )


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
@pytest.mark.parametrize(
    "text",
    [
        ";A;B;C\nA;1.1;4.3;0.0\nB;1.4;2.0;1.1\nC;1.0;0.0;3.1\n",
        '"A","B","C"\n"A",1,0.3,0.2\n"B",0.3,1,0.5\n"C",0.2,0.5,1\n',
    ],
)
def test_labelled_matrix_round_trips(convert, write_file, text, suffix):
    expected = list_edges(lm.read_graph(path := write_file(text)))
    assert list_edges(lm.read_graph(convert(path, f"out{suffix}"))) == expected


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_unnamed_index_round_trips(convert, tmp_path, suffix):
    frame = pd.DataFrame({"a": [0.5, 1.5, 2.5], "b": [0.1, 0.7, 0.3]}, index=[1007, 1003, 1500])
    frame.to_parquet(path := tmp_path / "v.parquet")
    vectors = lm.read_vectors(convert(path, f"out{suffix}"))
    assert (vectors.ids.to_list(), vectors.columns) == ([1007, 1003, 1500], ["a", "b"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (",source,,target\n0,a,x,b\n1,b,y,c\n", "--source source --target target"),
        ("order,item,quantity\n1,a,3\n1,b,2\n2,a,1\n2,c,7\n", "--order order --item item"),
        ("userId,movieId,rating,timestamp\n1,1,5,881250949\n1,2,3,881250950\n", "--user userId"),
        ("who,what\nann,tea\nbo,tea\nbo,jam\n", "--user who --item what"),
        ("code,a,b\nx,0.10,2\ny,0.20,3\n", "--id code"),
    ],
)
def test_a_table_is_copied_with_role_options(convert, write_file, text, options):
    assert convert(write_file(text), "out.csv", *options.split()).read_text() == text


def test_a_role_option_must_name_a_column(get_convert_error, write_file):
    assert "no column 'who'" in get_convert_error(
        write_file("user,item\n1,a\n2,b\n"), "out.csv", "--user", "who"
    )


def test_integer_times_are_written_as_integers(convert, write_file):
    text = "user,item,time\n1,a,881250949\n2,b,881250950\n"
    assert convert(convert(write_file(text), "out.lmk"), "out.csv").read_text() == text


def test_measure_column_is_numeric_in_any_number_format(convert, write_file):
    path = write_file('source,target,distance\na,b,"2,5"\nb,c,"2,50"\n')
    assert pl.read_parquet(convert(path, "out.parquet"))["distance"].to_list() == [2.5, 2.5]


def test_a_total_includes_items_whose_name_ends_in_total(write_file):
    path = write_file("order,item,qty\n1,tea,2\n1,Colgate Total,1\n2,jam,4\nTotal,items,7\n")
    assert lm.read_baskets(path).to_lists() == [["Colgate Total", "tea"], ["jam"]]
