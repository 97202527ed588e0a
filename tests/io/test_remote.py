"""URLs: an HTTP server and an S3-compatible one on 127.0.0.1, and fsspec's memory file system."""

import base64
import gzip
import os
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import pytest

import linkmine as lm
from linkmine.io.locations import list_sources
from linkmine.io.source import Source
from linkmine.io.urls import call_with_redaction, get_display_name, redact_location, redact_url
from linkmine.runtime import errors
from linkmine.runtime.errors import InputError, MissingPackageError
from tests.io.source_helpers import (
    CSV,
    FRAME,
    ROWS,
    assert_no_secret,
    build_zip,
    open_tables,
    read_rows,
    serialize_frame,
)

SECRET = "hunter2"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        path = urlsplit(self.path).path
        content = {"/a%20b.csv.gz": gzip.compress(CSV), "/a.zip": build_zip({"a.csv": CSV})}
        self.send_response({"/missing.csv": 404, "/private.csv": 403, "/loop": 302}.get(path, 200))
        self.send_header("Location", self.path)
        if path == "/truncated.csv":
            self.send_header("Content-Length", "999")
        self.end_headers()
        self.wfile.write(b"" if path == "/empty.csv" else content.get(path, CSV))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def http_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def s3_bucket(monkeypatch):
    if "LINKMINE_TEST_S3_URL" not in os.environ:
        pytest.skip("no S3 server: see tests/servers.sh")
    server = urlsplit(os.environ["LINKMINE_TEST_S3_URL"])
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": server.username,
        "AWS_SECRET_ACCESS_KEY": server.password,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    filesystem = fsspec.filesystem("s3")
    filesystem.mkdir(bucket := uuid.uuid4().hex)
    yield f"s3://{bucket}"
    filesystem.rm(bucket, recursive=True)


@pytest.fixture
def memory_bucket():
    yield (root := f"memory://{uuid.uuid4().hex}")
    fsspec.filesystem("memory").rm(root, recursive=True)


@pytest.mark.parametrize("fixture", ["memory_bucket", "s3_bucket"])
def test_files_globs_and_directories_in_an_object_store(request, fixture):
    root = request.getfixturevalue(fixture)
    files = {
        "logs/2.csv": CSV,
        "logs/10.csv.gz": gzip.compress(b"source,target\ncy,di\n"),
        "a[1].zip": build_zip({"a.csv": CSV}),
        "table/day=1/part-0.parquet": serialize_frame(FRAME),
        "table/day=2/part-0.parquet": serialize_frame(FRAME),
        "table/_SUCCESS": b"",
    }
    for name, content in files.items():
        fsspec.url_to_fs(root)[0].pipe_file(f"{root}/{name}", content)
    assert read_rows(f"{root}/logs/2.csv") == read_rows(f"{root}/a[1].zip") == ROWS
    assert read_rows(f"{root}/logs/?.csv") == ROWS
    assert read_rows(f"{root}/logs/*") == read_rows(f"{root}/logs/") == [*ROWS, ("cy", "di")]
    assert read_rows(f"{root}/table") == [(*row, day) for day in (1, 2) for row in ROWS]
    assert list_sources(f"{root}/logs", {})[0].name.endswith(f"{root[-32:]}/logs/2.csv")
    for name in ("missing.csv", "*.tsv"):
        with pytest.raises(InputError, match=f"cannot read {root}"):
            list_sources(f"{root}/{name}", {})


def test_presigned_s3_urls_are_read_and_redacted(s3_bucket):
    filesystem = fsspec.filesystem("s3", config_kwargs={"signature_version": "s3v4"})
    filesystem.pipe_file(f"{s3_bucket}/a b.csv", CSV)
    url = filesystem.sign(f"{s3_bucket}/a b.csv")
    assert read_rows(url) == ROWS
    assert open_tables(url)[0].origin == url.partition("?")[0]
    with pytest.raises(InputError) as caught:
        list_sources(f"s3://key:{SECRET}@bucket/a.csv", {})
    assert_no_secret(caught.value, SECRET)


def test_http_sends_credentials_once_and_names_omit_them(http_server, tmp_path):
    query = f"?signature={SECRET}%2F%7E"
    graph = lm.read_graph(f"http://ann:{SECRET}%40@{http_server.address}/a b.csv.gz{query}")
    authorization = f"Basic {base64.b64encode(f'ann:{SECRET}@'.encode()).decode()}"
    assert http_server.requests == [(f"/a%20b.csv.gz{query}", authorization)]
    assert graph.to_polars().rows() == ROWS
    lm.save(graph, tmp_path / "a.lmk")
    assert SECRET not in str(graph.info)
    assert SECRET.encode() not in (tmp_path / "a.lmk").read_bytes()
    assert read_rows(f"http://{http_server.address}/a.zip?download=1") == ROWS


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.csv", "not found"),
        ("private.csv", "HTTP status 403"),
        ("truncated.csv", "cannot read"),
        ("empty.csv", "is empty"),
        ("loop", "cannot read"),
    ],
)
def test_http_errors_omit_credentials(http_server, name, message):
    with pytest.raises(InputError, match=message) as caught:
        list_sources(f"http://ann:{SECRET}@{http_server.address}/{name}?token={SECRET}", {})
    assert_no_secret(caught.value, SECRET)


def test_unusable_urls_omit_credentials():
    for location in (f"unknown://ann:{SECRET}@x/a.csv", Path(f"http://ann:{SECRET}@x/a.csv")):
        for open_location in (Source, lambda location: list_sources(location, {})):
            with pytest.raises(InputError, match="cannot read") as caught:
                open_location(location)
            assert_no_secret(caught.value, SECRET)


@pytest.mark.parametrize(
    ("url", "redacted", "display_name"),
    [
        ("d/a?b#c.csv", "d/a?b#c.csv", "a?b#c.csv"),
        ("https://h/v@2/a.csv", "https://h/v@2/a.csv", "a.csv"),
        ("https://h/a.csv?sig=x/y&to=a@b#z", "https://h/a.csv", "a.csv"),
        ("https://token@h", "https://***@h", "h"),
        ("postgresql://u:p@ss/w#d@h:1/db?password=x", "postgresql://***@h:1/db", "db"),
        ("postgresql://u:my password@h/db", "postgresql://***@h/db", "db"),
        ("https://h:1/a.csv?to=a@b&sig=x", "https://***", "***"),
        ("zip://a.csv::ftp://u:p@h/b.zip?x=1", "zip://a.csv::ftp://***@h/b.zip", "a.csv"),
    ],
)
def test_redaction(url, redacted, display_name):
    assert redact_url(f"cannot read {url} now") == f"cannot read {redacted} now"
    assert redact_location(url) == redact_location(redacted) == redacted
    assert get_display_name(url) == display_name


def test_password_fragments_in_a_client_error_are_masked():
    def raise_error():
        raise OSError("failed to resolve host 'second@h'; invalid port 'First'")

    with pytest.raises(InputError, match="failed to resolve host") as caught:
        call_with_redaction("postgresql://u:first@Second@h/db", raise_error)
    for fragment in ("first", "second"):
        assert_no_secret(caught.value, fragment)


@pytest.mark.parametrize(
    ("scheme", "package"), [("s3", "s3fs"), ("http", "aiohttp"), ("postgresql", "'psycopg")]
)
def test_a_missing_extra_names_the_install_command(monkeypatch, scheme, package):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    for module in ("s3fs", "aiohttp", "psycopg"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingPackageError, match=f"^[^\n]*pip install {package}[^\n]*$"):
        list_sources(f"{scheme}://127.0.0.1/a.csv", {})
