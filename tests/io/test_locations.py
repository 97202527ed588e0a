"""Local files, globs, directories, archives, file objects and Arrow streams."""

import bz2
import gc
import gzip
import io
import lzma
import os
import tarfile
import tracemalloc
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine.cli.output import check_output, generate_output_path
from linkmine.io.locations import list_sources
from linkmine.io.source import Source
from linkmine.io.table import columnar
from linkmine.io.table.formats import TABLE_FORMATS
from linkmine.io.table.reader import resolve_table_format
from linkmine.runtime import memory
from linkmine.runtime.errors import InputError
from tests.helpers import run_python
from tests.io.source_helpers import (
    CSV,
    FRAME,
    ROWS,
    build_zip,
    collect_rows,
    open_tables,
    read_rows,
    serialize_frame,
)

CODECS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
CONTENTS = {
    ".csv": CSV,
    ".parquet": serialize_frame(FRAME),
    ".jsonl": serialize_frame(FRAME, "write_ndjson"),
    ".feather": serialize_frame(FRAME, "write_ipc"),
    ".arrows": serialize_frame(FRAME, "write_ipc_stream"),
    ".xlsx": serialize_frame(FRAME, "write_excel"),
}


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)

    return write


def list_names(data):
    return [source.name for source in list_sources(data, {})]


@pytest.mark.parametrize("suffix", CONTENTS)
def test_every_format_is_read_from_every_container(write_file, suffix):
    content = CONTENTS[suffix]
    assert read_rows(write_file(content, f"edges{suffix}")) == ROWS
    assert read_rows(write_file(content, "edges")) == ROWS
    assert read_rows(io.BytesIO(content)) == ROWS
    assert read_rows(write_file(build_zip({f"edges{suffix}": content}), "edges.zip")) == ROWS
    for codec_suffix, codec in CODECS.items():
        path = write_file(codec.compress(content), f"edges{suffix}{codec_suffix}")
        assert (read_rows(path), Source(path).suffix) == (ROWS, suffix)
    assert resolve_table_format(Source(path)) in TABLE_FORMATS


@pytest.mark.parametrize("suffix", CODECS)
def test_concatenated_frames_are_read_and_truncation_is_reported(write_file, suffix):
    compress = CODECS[suffix].compress
    assert read_rows(write_file(compress(CSV) + compress(b"cy,di\n"))) == [*ROWS, ("cy", "di")]
    with pytest.raises(InputError, match="truncated or damaged"):
        read_rows(write_file(compress(CSV * 500)[:-9]))


@given(
    st.sampled_from(
        [*(codec.compress(CSV) for codec in CODECS.values())]
        + [build_zip({"a.csv": CSV}, method) for method in (0, 8, 12, 14, 93)]
    ),
    st.integers(0, 1000),
    st.integers(0, 255),
)
def test_a_corrupt_byte_raises_only_input_errors(write_file, content, offset, value):
    corrupted = bytearray(content)
    corrupted[offset % len(content)] = value
    try:
        read_rows(write_file(bytes(corrupted), "edges.zip"))
    except InputError as error:
        assert "edges.zip" in str(error)  # noqa: PT017


@pytest.mark.parametrize("compress", [zstd.compress, lambda data: build_zip({"a.csv": data})])
def test_decompression_is_streamed(write_file, compress):
    path = write_file(compress(b"ann,bo\n" * 5_000_000))
    tracemalloc.start()
    (source,) = list_sources(path, {})
    with source.open_binary() as stream:
        size = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, peak < 3_000_000) == (35_000_000, True)


def test_content_larger_than_memory_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 1000)
    with pytest.raises(InputError, match="memory"):
        Source(write_file(gzip.compress(CSV * 100))).get_content()


def test_zip_members_are_sorted_and_auxiliary_files_skipped(write_files):
    skipped = ["__MACOSX/._2.csv", "d/.DS_Store", "README.txt", "d/_SUCCESS"]
    members = {"d/10.csv": CSV, "d/2.csv.gz": gzip.compress(CSV), "d/": b""}
    write_files({"a.zip": build_zip(members | dict.fromkeys(skipped, b"\0"))})
    assert (
        list_names("a.zip") == list_names(Source("a.zip")) == ["a.zip/d/2.csv.gz", "a.zip/d/10.csv"]
    )
    assert read_rows("a.zip") == ROWS * 2


def test_npz_is_not_an_archive(write_file):
    np.savez(buffer := io.BytesIO(), x=np.eye(2))
    for name in ("vectors.npz", "vectors"):
        assert list_names(path := write_file(buffer.getvalue(), name)) == [str(path)]


def test_unusable_archives_are_rejected(write_file):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        archive.add(write_file(CSV), "a.csv")
    encrypted = bytearray(build_zip({"a.csv": CSV}, zipfile.ZIP_STORED))
    encrypted[encrypted.index(b"PK\x01\x02") + 8] = 1
    for content, message in [
        (build_zip({}), "no data files"),
        (build_zip({"a.csv": CSV})[:-30], "not a valid zip file"),
        (build_zip({"b.zip": build_zip({"a.csv": CSV})}), "extract it first"),
        (tar.getvalue(), "extract it first"),
        (bytes(encrypted), "is encrypted"),
    ]:
        with pytest.raises(InputError, match=message):
            list_sources(write_file(content, "a.zip"), {})


def test_globs_directories_and_lists_have_a_fixed_order(write_files):
    expected = ["d/day2.csv", "d/day10.csv", "d/sub/day1.csv"]
    skipped = ["d/.hidden.csv", "d/_SUCCESS", "d/_temporary/x.csv", "d/README", "d/logo.png"]
    write_files(dict.fromkeys(expected + skipped, CSV) | {"d/empty.csv": b""})
    Path("d/sub/cycle").symlink_to("..")
    assert list_names("d") == list_names(Path("d")) == expected
    Path("d/sub/cycle").unlink()
    assert list_names("./d/**/*.csv") == expected
    assert list_names(("d/sub/day1.csv", "d/day?.csv")) == [expected[2], expected[0]]
    assert read_rows([Path(expected[0]).absolute().as_uri(), io.BytesIO(CSV)]) == ROWS * 2


def test_wildcard_characters_in_existing_names_are_literal(write_files):
    write_files({"a[1].csv": CSV, "a1.csv": b"x", "*.pq": CONTENTS[".parquet"], "b.pq": b"x"})
    write_files({"d[1]/a.csv": CSV})
    for location in ("a[1].csv", "*.pq", "d[1]", "d[1]/*.csv"):
        assert read_rows(location) == ROWS


@pytest.mark.parametrize("location", ["missing.csv", "*.csv", "images", "", "~nobody-here/a.csv"])
def test_locations_without_files_are_reported(write_files, location):
    write_files({"images/a.png": b"x"})
    with pytest.raises(InputError, match="cannot read"):
        list_sources(location, {})


def test_hive_partitions_become_columns(write_files):
    part = CONTENTS[".parquet"]
    write_files(
        {
            "d/year=2025/shop=007/part-0.parquet": part,
            "d/year=2026/shop=a%2Fb/000000_0": part,
            "d/year=__HIVE_DEFAULT_PARTITION__/shop=7/part-0.parquet": part,
            "d/_SUCCESS": b"",
            "d/_metadata": b"PAR1",
            "d/year=2025/.part-0.parquet.crc": b"x",
        }
    )
    partitions = [(2025, "007"), (2026, "a/b"), (None, "7")]
    (table,) = open_tables("d")
    assert table.columns == ["source", "target", "year", "shop"]
    expected = [row + values for values in partitions for row in ROWS]
    assert collect_rows(table) == read_rows("d/*/*/*") == expected
    with pytest.raises(InputError, match="format cannot be 'text'"):
        resolve_table_format(list_sources("d", {})[0], "text")


def test_parquet_rows_keep_their_numbers_across_chunks(write_files, monkeypatch):
    monkeypatch.setattr(columnar, "_ROWS_PER_CHUNK", 3)
    frame = pl.DataFrame({"a": range(1, 15)})
    parts = [frame[:0], frame[:1].cast(pl.Int32), frame[1:7], frame[7:]]
    write_files({f"d/{n}.parquet": serialize_frame(part) for n, part in enumerate(parts)})
    write_files({"whole.parquet": serialize_frame(frame)})
    for location in ("d", "whole.parquet"):
        assert read_rows(location) == frame.rows()
        assert [n for b in open_tables(location)[0].batches for n in b.row_numbers] == [
            *range(1, 15)
        ]


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("2.parquet", {"b": [1]}, "not parts of one table"),
        ("2.parquet", {"a": [0.5]}, "would be rounded"),
        ("_delta_log/0.parquet", {"a": [1]}, "Delta table"),
    ],
)
def test_inconsistent_datasets_are_rejected(write_files, name, columns, message):
    first = serialize_frame(pl.DataFrame({"a": [2**60 + 1]}))
    write_files({"d/1.parquet": first, f"d/{name}": serialize_frame(pl.DataFrame(columns))})
    with pytest.raises(InputError, match=message):
        read_rows("d")


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
def test_unnamed_pandas_index_comes_first_without_a_name(tmp_path, method):
    getattr(pd.DataFrame({"x": [0.5, 1.5, 2.5]}, index=[9, 4, 7]), method)(tmp_path / "a")
    (table,) = open_tables(tmp_path / "a")
    assert (table.columns, collect_rows(table)[0]) == (["", "x"], (9, 0.5))


def test_file_objects_are_read_from_their_position_and_stay_open(write_file):
    text = "source,target\né,bo\n"
    assert read_rows(io.StringIO(text), encoding="cp1252") == [("é", "bo")]
    assert read_rows(io.BytesIO(text.encode("cp1252")), encoding="cp1252") == [("é", "bo")]
    with write_file(b"skipped\n" + CSV, "a.csv").open("rb") as stream:
        stream.readline()
        (source,) = list_sources(stream, {})
        assert not stream.closed
    assert (source.suffix, source.head) == (".csv", CSV)
    with pytest.raises(InputError, match="closed file"):
        list_sources(stream, {})
    temporary_path = source.path
    del source
    gc.collect()
    assert not temporary_path.exists()


def test_pipes_and_arrow_streams_can_be_read_twice():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, gzip.compress(CSV))
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, "rb") as pipe:
        for data in (pipe, FRAME.to_arrow().to_reader()):
            sources = list_sources(data, {})
            assert read_rows(sources) == read_rows(sources) == ROWS


def test_in_memory_data_names_no_sources():
    frames = [FRAME, FRAME.lazy(), FRAME.to_pandas(), FRAME.to_arrow()]
    columns = [FRAME["source"], pd.Series([[1], "a"]), pa.chunked_array([[1]]), np.eye(2)]
    for data in [*frames, *columns, ROWS, [["a", "b"]], [], {"a": 1}, iter(ROWS), None]:
        assert list_sources(data, {}) is None


def test_query_needs_a_database(write_file):
    for data in (write_file(CSV), FRAME, FRAME.to_arrow().to_reader()):
        with pytest.raises(InputError, match="needs a SQLite or PostgreSQL database"):
            list_sources(data, {"query": "SELECT 1"})


def test_local_files_import_no_client_library(write_file):
    code = f"""
import sys
from linkmine.io.locations import list_sources
list_sources([{str(write_file(CSV))!r}, {str(write_file(CSV).parent)!r} + "/*"], {{}})
print(sorted({{"fsspec", "aiohttp", "psycopg", "sqlite3"}} & sys.modules.keys()))"""
    assert run_python(code) == "[]"


@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=300),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16", "gzip"]),
    st.integers(1, 6),
    st.integers(1, 200),
)
def test_samples_are_distinct_whole_lines(
    write_file, lengths, newline, codec, block_count, block_size
):
    lines = [f"{number},{'é' * length}" for number, length in enumerate(lengths)]
    text = newline.join(["header", *lines])
    content = gzip.compress(text.encode()) if codec == "gzip" else text.encode(codec)
    source = Source(write_file(content), None if codec == "gzip" else codec)
    blocks = source.sample_text(block_count, block_size)
    if len("\n".join(["header", *lines])) < block_count * block_size:
        assert blocks == []
        return
    indices = [lines.index(line) for block in blocks for line in block.splitlines()]
    assert indices == sorted(set(indices))
    assert indices[-1] == len(lines) - 1
    assert len(blocks) <= block_count


def test_samples_span_a_plain_file_and_the_prefix_of_a_compressed_one(write_file):
    content = "".join(f"{number:099}\n" for number in range(100_000)).encode()
    blocks = Source(write_file(content)).sample_text(4, 1050)
    assert [int(block.split()[-1]) for block in blocks] == [24_999, 49_999, 74_999, 99_999]
    assert set(map(len, blocks)) == {1000}
    last_line = Source(write_file(zstd.compress(content))).sample_text(4, 1050)[-1].split()[-1]
    assert (len(last_line), int(last_line)) == (99, 83_885)


def test_an_output_never_replaces_an_input(write_files):
    write_files({"d/a.csv": CSV, "other.csv": CSV})
    uri = Path("d/a.csv").absolute().as_uri()
    for location in (
        "d/a.csv",
        "d",
        "d/*.csv",
        "**/a.*",
        uri,
        "sqlite:///d/a.csv",
        f"zip://x::{uri}",
    ):
        with pytest.raises(InputError, match="is the input"):
            check_output(Path("d/a.csv"), location)
        check_output(Path("other.csv"), location)
        check_output(Path("d/new.csv"), location)
    check_output(Path("other.csv"), "memory://other.csv")
    with pytest.raises(InputError, match=r"cannot write s3:/\*\*\*@bucket/a.csv"):
        check_output(Path("s3://key:secret@bucket/a.csv"), "-")


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("-", "linkmine"),
        ("d/edges.csv.zst", "edges"),
        ("d/*.csv", "linkmine"),
        ("d/day-*.csv", "day"),
        ("d/events/", "events"),
        ("http://ann:secret@127.0.0.1/a%20b.csv?signature=x/y", "a b"),
        ("postgresql://ann:secret@127.0.0.1/shop", "shop"),
    ],
)
def test_default_output_names(write_files, location, expected):
    assert generate_output_path(location, ".html") == Path(f"{expected}.html")
