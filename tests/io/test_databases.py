"""SQL queries on SQLite, and on a PostgreSQL server on 127.0.0.1."""

import datetime
import gzip
import os
import sqlite3
import uuid
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest
from psycopg.rows import dict_row

from linkmine.io import database
from linkmine.io.locations import list_sources
from linkmine.runtime.errors import InputError
from tests.io.source_helpers import ROWS, assert_no_secret, open_tables, read_rows

TABLE = '"my ""edges"""'
SETUP = f"""
    CREATE TABLE {TABLE} (source text, target text);
    INSERT INTO {TABLE} VALUES ('ann', 'bo'), ('bo', 'cy');
"""
BIG = 2**62 + 1


@pytest.fixture
def sqlite_path(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop #1.db")) as connection:
        connection.executescript(SETUP)
    return path


@pytest.fixture
def postgres_url():
    if not (url := os.environ.get("LINKMINE_TEST_POSTGRES_URL")):
        pytest.skip("no PostgreSQL server: see tests/servers.sh")
    name = f"test_{uuid.uuid4().hex}"
    database_url = f"{url.rpartition('/')[0]}/{name}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with psycopg.connect(database_url) as connection:
            connection.execute(SETUP)
        yield database_url
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def location_and_connection(request):
    is_sqlite = request.param == "sqlite"
    location = request.getfixturevalue("sqlite_path" if is_sqlite else "postgres_url")
    with closing((sqlite3 if is_sqlite else psycopg).connect(location)) as connection:
        yield location, connection


def test_only_one_table_needs_no_query(location_and_connection):
    location, connection = location_and_connection
    connection.row_factory = dict_row if isinstance(location, str) else sqlite3.Row
    assert read_rows(location) == read_rows(connection) == ROWS
    connection.execute("CREATE TABLE nodes (id text)")
    connection.commit()
    for data in location_and_connection:
        with pytest.raises(InputError, match=r"has 2 tables: .*edges.*'nodes'.*--query"):
            list_sources(data, {})
        assert read_rows(data, query=f"SELECT * FROM {TABLE} WHERE source LIKE 'a%';") == ROWS[:1]


def test_a_query_runs_once(location_and_connection):
    location, connection = location_and_connection
    query = f"SELECT source, source FROM {TABLE}"
    sources = list_sources(location, {"query": query})
    connection.execute(f"DROP TABLE {TABLE}")
    connection.commit()
    assert open_tables(sources, query=query)[0].columns == ["source", "source 2"]
    assert read_rows(sources, query=query) == [("ann", "ann"), ("bo", "bo")]
    with pytest.raises(InputError, match="has no tables"):
        list_sources(location, {})


@pytest.mark.parametrize(
    "query",
    [
        f"DELETE FROM {TABLE} RETURNING *",
        f"DROP TABLE {TABLE}",
        f"SELECT 1; COMMIT; DELETE FROM {TABLE}",
        "SELECT * FROM missing",
        f"SELECT * FROM {TABLE} WHERE 1 = 0",
    ],
)
def test_writes_and_bad_queries_are_rejected(location_and_connection, query):
    for data in location_and_connection:
        with pytest.raises(InputError):
            list_sources(data, {"query": query})
        assert read_rows(data) == ROWS


def test_the_callers_transaction_is_preserved(location_and_connection):
    location, connection = location_and_connection
    connection.execute(f"DELETE FROM {TABLE} WHERE source = 'bo'")
    assert read_rows(connection) == ROWS[:1]
    assert read_rows(location) == ROWS
    connection.execute(f"INSERT INTO {TABLE} VALUES ('cy', 'di')")
    connection.commit()
    assert read_rows(location) == [ROWS[0], ("cy", "di")]


def test_sqlite_urls_and_compressed_files(sqlite_path, write_file, monkeypatch):
    monkeypatch.chdir(sqlite_path.parent)
    path = write_file(sqlite_path.read_bytes(), "a.db")
    compressed = write_file(gzip.compress(path.read_bytes()))
    for location in ("sqlite:///a.db", f"sqlite:///{path}", compressed):
        assert read_rows(location) == ROWS
    for location in ("sqlite:///missing.db", write_file(path.read_bytes()[:200])):
        with pytest.raises(InputError, match="cannot read"):
            list_sources(location, {})
    assert not path.with_name("missing.db").exists()


@pytest.mark.parametrize("fetch_rows", [1, 2, 100])
def test_sqlite_mixed_types_survive(sqlite_path, monkeypatch, fetch_rows):
    monkeypatch.setattr(database, "_FETCH_ROWS", fetch_rows)
    query = f"""VALUES ({BIG}, {BIG}, 7, 1, NULL), ({BIG + 1}, 0.5, '007', 2.5, NULL),
        (2.0, NULL, x'ff', NULL, 3)"""
    assert read_rows(sqlite_path, query=query) == [
        (BIG, str(BIG), "7", 1.0, None),
        (BIG + 1, "0.5", "007", 2.5, None),
        (2, None, "ff", None, 3),
    ]


def test_postgres_types(postgres_url):
    identifier = str(uuid.uuid4())
    query = f"""SELECT {BIG}::bigint, 1e40::numeric + 1, 4.50::numeric, '{identifier}'::uuid,
        '2026-01-02 03:00+01'::timestamptz, '2026-01-02'::date, ARRAY['a', 'b'],
        '{{"a": [1, "x"]}}'::jsonb, true, NULL::text"""
    time = datetime.datetime(2026, 1, 2, 2, tzinfo=datetime.UTC)
    numbers, nested = (BIG, str(10**40 + 1), 4.5), (["a", "b"], {"a": ["1", "x"]})
    expected = [(*numbers, identifier, time, time.date(), *nested, True, None)]
    assert read_rows(postgres_url.replace(":", "+psycopg:", 1), query=query) == expected


def test_postgres_transaction_is_read_only(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("CREATE SEQUENCE counter")
        for data in (postgres_url, connection):
            with pytest.raises(InputError, match="read-only transaction"):
                list_sources(data, {"query": "SELECT nextval('counter')"})


def test_postgres_password_is_in_no_name_or_error(postgres_url):
    password = urlsplit(postgres_url).password
    in_query = f"{postgres_url.replace(f':{password}', '')}?password={password}"
    for url in (postgres_url, in_query):
        assert password not in open_tables(url)[0].origin
        for secret in ("hunter2", "hunter2%zz"):
            with pytest.raises(InputError, match="cannot read postgresql://") as caught:
                list_sources(url.replace(password, secret), {})
            assert_no_secret(caught.value, "hunter2")


def test_other_drivers_are_rejected():
    class Connection:
        def cursor(self):
            raise AssertionError

    with pytest.raises(InputError, match="sqlite3 or psycopg 3"):
        list_sources(Connection(), {})
