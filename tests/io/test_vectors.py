import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from scipy import io, sparse

import linkmine as lm
from tests.helpers import infer_kind

VALUES = [[0.5, 1.0], [2.25, -3.0], [4.0, 5.5]]


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,label\n007,0.5,1,cat\nx,2.25,-3,\ny,4,5.5,dog\n",
        "\ufeffPets\r\n\r\nClass;Name;A;B\r\ncat;007;0,5;1\r\n?;x;2,25;-3\r\n"
        ";;;\r\ndog;y;4;5,5\r\n",
        ",a,b,species\n007,0.5,1,cat\nx,2.25,-3,NA\ny,4,5.5,dog\n",
        'id,embedding,label\n007,"[0.5, 1]",cat\nx,"[2.25, -3]",\ny,[4 5.5],dog\n',
        '{"id":"007","v":[0.5,1],"label":"cat"}\n{"id":"x","v":[2.25,-3]}\n'
        '{"id":"y","v":[4,5.5],"label":"dog"}',
    ],
)
def test_tables(write_file, text):
    vectors = lm.read_vectors(write_file(text))
    assert vectors.values.tolist() == VALUES
    assert (vectors.ids.to_list(), vectors.labels.to_list()) == (
        ["007", "x", "y"],
        ["cat", None, "dog"],
    )


def test_columns_can_be_named_and_coordinates_are_no_labels(write_file):
    path = write_file("x,y,t,kind\n1,2,3,0\n4,5,6,1\n")
    assert lm.read_vectors(path).columns == ["x", "y", "t", "kind"]
    vectors = lm.read_vectors(path, labels="KIND", ignore=3)
    assert (vectors.values.tolist(), vectors.labels.to_list()) == ([[1, 2], [4, 5]], [0, 1])
    assert lm.read_vectors(write_file("the 0.5 1\nof 2.25 -3\nand 4 5.5\n")).ids.to_list() == [
        "the",
        "of",
        "and",
    ]


def test_frames_and_array_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    (tmp_path / "b.npy.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    np.savez(tmp_path / "c.npz", X=VALUES, y=[1, -1, 2], ids=[b"a", b"b", b"c"], edges=[[0, 1]])
    sparse.save_npz(tmp_path / "d.npz", sparse.csc_array(VALUES))
    io.mmwrite(tmp_path / "e.mtx", sparse.coo_array(VALUES))
    pl.DataFrame({"v": np.array(VALUES, np.float32)}).write_parquet(tmp_path / "f.parquet")
    for source in (*tmp_path.iterdir(), pd.DataFrame(VALUES), pl.Series(VALUES)):
        assert sparse.csr_array(lm.read_vectors(source).values).toarray().tolist() == VALUES
    archive = lm.read_vectors(tmp_path / "c.npz")
    assert (archive.ids.to_list(), archive.labels.to_list()) == (list("abc"), [1, None, 2])


def test_a_directory_of_images(tmp_path):
    for name, mode, size, colour in [
        ("ann/1.PNG", "L", (128, 64), 10),
        ("bo/1.png", "RGBA", (30, 30), (0, 0, 0, 0)),
        ("new.tif", "I;16", (8, 8), 257 * 20),
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new(mode, size, colour).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("hello")
    vectors = lm.read_vectors(tmp_path)
    assert vectors.ids.to_list() == ["ann/1.PNG", "bo/1.png", "new.tif"]
    assert vectors.labels.to_list() == ["ann", "bo", None]
    np.testing.assert_allclose(
        vectors.values, np.repeat([[10], [255], [20]], 64 * 32, 1), rtol=1e-5
    )
    (tmp_path / "broken.jpg").write_text("hello")
    with pytest.raises(lm.InputError, match=r"broken\.jpg as an image"):
        lm.read_vectors(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n7,8\n9,1\n", "line 3: 'b' holds nothing"),
        ("a,b\n1,2\n3,4\nx,5\n6,7\n8,9\n1,1\n", "line 4: 'a' holds 'x'"),
        ("a,b\n1,2\n3,nan\n", "vector of 1 holds NaN"),
        ('{"v":[1,2]}\n{"v":[1]}', "row 2: this vector has 1 number"),
        ("from,to\nann,bo\nbo,cy\n", "no numeric columns"),
        (b"\x93NUMPY\x01\x00junk", "not a valid NumPy file"),
    ],
)
def test_invalid_input_is_rejected(write_file, text, message):
    with pytest.raises(lm.InputError, match=message):
        lm.read_vectors(write_file(text))


def test_pickles_and_out_of_range_indices_are_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    np.savez(tmp_path / "b.npz", format="csr", shape=[1, 2], data=[1.0], indices=[9], indptr=[0, 1])
    for path in tmp_path.iterdir():
        with pytest.raises(lm.InputError, match="not a valid"):
            lm.read_vectors(path)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("x,y\n0.5,1.5\n2.5,3.5\n1.5,1\n", "vectors"),
        ("9 3 7 1 8 2\n4 4 0 9 1 5\n1 9 3 0 2 2\n", "vectors"),
        ("id,a,b,label\nx,0.5,1,cat\ny,2,3.5,\nz,1,1,\n", "vectors"),
        ("1 2 0.5\n2 3 1.5\n3 1 2.5\n1 3 1\n", "graph"),
        ("source,target,weight,length\na,b,0.5,1.5\nc,b,0.25,2.5\nd,a,1,1\n", "graph"),
        ("1 2\n2 3\n3 4\n", "graph"),
    ],
)
def test_vectors_are_distinguished_from_graphs(write_file, text, kind):
    assert (
        infer_kind(write_file(text), ["graph", "vectors"]) == infer_kind(write_file(text)) == kind
    )


def test_a_header_over_a_mostly_empty_last_column(write_file):
    vectors = lm.read_vectors(write_file("wide,tall,sort\n1,2,fir\n2,3,fir\n" + "3,4,\n" * 20))
    assert (vectors.columns, vectors.labels.count()) == (["wide", "tall"], 2)


@pytest.mark.parametrize("columns", [[0, 1], [2019, 2020]])
def test_what_pandas_writes(tmp_path, columns):
    frame, path = pd.DataFrame(VALUES, columns=columns), tmp_path / "frame.csv"
    for written, index in (frame, False), (frame, True), (frame.set_axis([0, 1, 0]), True):
        written.to_csv(path, index=index)
        assert lm.read_vectors(path).values.tolist() == VALUES
    frame.assign(id=[7, 8, 9]).to_csv(path)
    assert lm.read_vectors(path).ids.to_list() == [7, 8, 9]
    assert lm.read_vectors(frame.set_axis(pd.Index([5, 3, 9], name="cust"))).ids.to_list() == [
        5,
        3,
        9,
    ]


def test_an_array_takes_labels_but_has_no_columns():
    assert lm.read_vectors(VALUES, labels=[1, None, 2]).labels.to_list() == [1, None, 2]
    with pytest.raises(lm.InputError, match="no columns for ignore"):
        lm.read_vectors(VALUES, ignore=2)
