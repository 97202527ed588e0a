"""Every reader takes every location, and no message shows a password."""

import io
import sqlite3
from contextlib import closing

import polars as pl
import pytest

import linkmine as lm
from linkmine.io.id_lists import expand_ids, read_values
from tests.io.source_helpers import assert_no_secret, build_zip

EDGES = "source,target\na,b\nb,c\nc,d\n"
URL = "http://ann:SEKRET@127.0.0.1:1/labels.csv"
SECRET_ARGUMENTS = [
    URL,
    URL.replace("SEKRET", "SEKRET" * 20),
    "host=127.0.0.1 password=SEKRET dbname=shop",
    "password = 'a SEKRET' host=127.0.0.1",
]


@pytest.fixture(params=["directory", "glob", "zip", "file object"])
def write_shards(request, tmp_path):
    """Return a function that writes a shard for each row and one with no rows, and locates them."""

    def write(header, *rows):
        shards = {f"{n}.csv": f"{header}\n{row}\n" for n, row in enumerate(["", *rows])}
        if request.param == "file object":
            return io.StringIO("\n".join([header, *rows, ""]))
        if request.param == "zip":
            (path := tmp_path / "shards.zip").write_bytes(build_zip(shards))
            return path
        (directory := tmp_path / "shards").mkdir()
        for name, text in shards.items():
            (directory / name).write_text(text)
        return directory if request.param == "directory" else str(directory / "*.csv")

    return write


def test_a_header_only_shard_adds_no_edges(write_shards):
    graph = lm.read_graph(write_shards("source,target,weight", "a,b,1\nb,c,2", "c,a,3"))
    assert graph.to_polars().rows() == [("a", "b", 1), ("b", "c", 2), ("c", "a", 3)]


def test_a_headerless_shard_of_one_repeated_row_is_kept(write_file):
    graph = lm.read_graph(
        [write_file("a,b,1\nb,c,2\na,c,1\n", "1.csv"), write_file("a,b,1\n", "2.csv")]
    )
    assert graph.to_polars().row(0) == ("a", "b", 2)


def test_features_are_read_from_shards(write_shards):
    features = lm.read_features(write_shards("id,genre", "a,jazz\nb,folk", "c,jazz"))
    assert features.ids.to_list() == ["a", "b", "c"]


def test_documents_are_read_from_shards(write_shards):
    documents = lm.read_documents(write_shards("id,text", "a,red fox\nb,old dog", "c,big cat"))
    assert documents.texts.to_list() == ["red fox", "old dog", "big cat"]


def test_labels_are_read_from_shards(write_shards, write_file):
    result = lm.learn.label(
        lm.read_graph(write_file(EDGES)), write_shards("node,label", "a,x", "d,y")
    )
    assert dict(result.table.select("node", "label").rows()) == dict(
        zip("abcd", "xxyy", strict=True)
    )


def test_rules_are_read_from_shards(write_shards):
    rules = lm.rules.read(
        write_shards("antecedent,consequent,confidence,lift", "[1],[2],0.5,2", "[2],[1],1,2")
    )
    assert rules.table.rows() == [([1], [2], 0.5, 2), ([2], [1], 1, 2)]


def test_rules_are_read_from_sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "rules.db")) as connection:
        connection.executescript(
            "CREATE TABLE rules (antecedent, consequent, confidence, lift);"
            "INSERT INTO rules VALUES ('[1]', '[2]', 0.5, 2.0), ('[2]', '[1]', 1.0, 2.0);"
        )
    assert lm.rules.read(path).table.height == 2
    rules = lm.rules.read(path, query="SELECT * FROM rules WHERE confidence < 1")
    assert rules.table.rows() == [([1], [2], 0.5, 2)]


def test_id_lists_are_read_from_a_glob(write_file, tmp_path):
    write_file("node,cost\na,1\n", "1.csv")
    write_file("node,cost\nb,2\n", "2.csv")
    known, pattern = pl.Series("node", ["a", "b"]), str(tmp_path / "*.csv")
    assert expand_ids([f"@{pattern}"], known, None) == ["a", "b"]
    assert read_values(pattern, known, {}) == {"a": 1, "b": 2}


@pytest.mark.parametrize("argument", [*SECRET_ARGUMENTS, "http://127.0.0.1:1/a.csv?token=SEKRET"])
@pytest.mark.parametrize("command", [["label", "--labels"], ["rank", "--source"], ["rank"]])
def test_a_command_does_not_print_a_secret(linkmine, write_file, command, argument):
    code, out, error = linkmine(command[0], write_file(EDGES), *command[1:], argument)
    assert code == 2
    assert "SEKRET" not in out + error


@pytest.mark.parametrize("argument", SECRET_ARGUMENTS)
@pytest.mark.parametrize("name", ["source", "format", "repeats"])
def test_an_exception_does_not_quote_a_password(write_file, name, argument):
    with pytest.raises(lm.InputError) as raised:
        lm.read_graph(write_file(EDGES), **{name: argument})
    assert_no_secret(raised.value, "SEKRET")


def test_a_connection_string_is_rejected_without_its_password():
    with pytest.raises(lm.InputError, match="postgresql:// URL") as raised:
        lm.read_graph("host=127.0.0.1 password=SEKRET dbname=shop")
    assert_no_secret(raised.value, "SEKRET")
