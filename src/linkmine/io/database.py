"""Read-only SQL queries on SQLite and PostgreSQL."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import polars as pl

from linkmine.io.source import Source
from linkmine.io.table.columnar import FrameSource
from linkmine.io.table.python_values import build_column, concatenate_columns
from linkmine.io.table.table import make_names_unique
from linkmine.io.urls import call_with_redaction, get_scheme, redact_location
from linkmine.runtime.errors import InputError, check_packages, summarize_error
from linkmine.runtime.messages import format_option, format_values, pluralize

if TYPE_CHECKING:
    import sqlite3

    import psycopg

SQLITE_SIGNATURE = b"SQLite format 3\0"
_FETCH_ROWS = 1 << 16
_CONNECT_TIMEOUT_SECONDS = 30
_SQLITE_TABLES = r"""
    SELECT name, '"' || replace(name, '"', '""') || '"' FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name
"""
_POSTGRES_TABLES = """
    SELECT name, name FROM (
        SELECT c.oid::regclass::text AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
            AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
    ) AS tables ORDER BY 1
"""


class QueryResult(FrameSource):
    """The rows of a query, which ran once."""


def is_postgres_url(location: str) -> bool:
    """Recognise libpq's schemes, also with a driver name as SQLAlchemy writes them."""
    return (get_scheme(location) or "").partition("+")[0] in ("postgresql", "postgres")


def is_connection(data: object) -> bool:
    """Recognise a DB-API connection."""
    return callable(getattr(data, "cursor", None))


def query_connection(connection: Any, query: str | None) -> QueryResult:
    """Run a query on the caller's connection, which stays open and in its transaction state."""
    run_query: Callable[[Any, str, str | None], QueryResult]
    # A driver that is not imported has made no connection.
    if (driver := sys.modules.get("sqlite3")) and isinstance(connection, driver.Connection):
        name, run_query = "the SQLite database", _query_sqlite
    elif (driver := sys.modules.get("psycopg")) and isinstance(connection, driver.Connection):
        name, run_query = "the PostgreSQL database", _query_postgres
    else:
        raise InputError(
            f"cannot query a {type(connection).__module__}.{type(connection).__name__}: "
            "pass a sqlite3 or psycopg 3 connection, a database URL, or a data frame"
        )
    try:
        return run_query(connection, name, query)
    except driver.Error as error:
        raise InputError(f"cannot read {name}: {summarize_error(error)}") from None


def query_sqlite_file(source: Source, query: str | None) -> QueryResult:
    """Open a SQLite file read-only and run a query."""
    import sqlite3

    uri = f"{source.get_local_path().absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")  # SQLite's advice for foreign files
            return _query_sqlite(connection, source.name, query)
    except sqlite3.Error as error:
        raise InputError(f"cannot read {source.name}: {summarize_error(error)}") from None


def query_postgres_url(url: str, query: str | None) -> QueryResult:
    """Connect to PostgreSQL and run a query."""
    check_packages("Reading from PostgreSQL", "psycopg")
    import psycopg

    def connect_and_query() -> QueryResult:
        has_timeout = "connect_timeout=" in url or "PGCONNECT_TIMEOUT" in os.environ
        with psycopg.connect(
            re.sub(r"^[^:]+", "postgresql", url),
            connect_timeout=None if has_timeout else _CONNECT_TIMEOUT_SECONDS,
        ) as connection:
            return _query_postgres(connection, redact_location(url), query)

    return call_with_redaction(url, connect_and_query)


def _query_sqlite(connection: sqlite3.Connection, name: str, query: str | None) -> QueryResult:
    was_in_transaction = connection.in_transaction
    with closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        (was_query_only,) = cursor.execute("PRAGMA query_only").fetchone()
        cursor.execute("PRAGMA query_only = ON")
        try:
            cursor.execute(query or _select_only_table(cursor.execute(_SQLITE_TABLES), name))
            return _fetch_result(cursor, name)
        finally:
            cursor.execute(f"PRAGMA query_only = {was_query_only}")
            if connection.in_transaction and not was_in_transaction:
                cursor.execute("ROLLBACK")  # sqlite3 begins one before a rejected write


def _query_postgres(
    connection: psycopg.Connection[Any], name: str, query: str | None
) -> QueryResult:
    from psycopg.rows import tuple_row

    # Inside the caller's transaction this is a savepoint, whose rollback also ends READ ONLY.
    with connection.transaction(force_rollback=True):
        with connection.cursor(row_factory=tuple_row) as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            query = query or _select_only_table(cursor.execute(_POSTGRES_TABLES), name)
        # A server-side cursor sends rows in batches and accepts only one statement.
        with connection.cursor("linkmine", row_factory=tuple_row) as server_cursor:
            server_cursor.execute(query.encode(connection.info.encoding))
            return _fetch_result(server_cursor, name)


def _select_only_table(cursor: Any, name: str) -> str:
    """Return a query for the only table. ``cursor`` yields names and their quoted forms."""
    tables = cursor.fetchall()
    if not tables:
        raise InputError(f"{name} has no tables")
    if len(tables) > 1:
        raise InputError(
            f"{name} has {pluralize(len(tables), 'table')}: "
            f"{format_values((t for t, _ in tables), 20)}. "
            f"Choose the rows with {format_option('query')}, such as SELECT * FROM {tables[0][1]}"
        )
    return f"SELECT * FROM {tables[0][1]}"


def _fetch_result(cursor: Any, name: str) -> QueryResult:
    """Fetch all rows. Polars' `read_database` would round large integers beside floats."""
    names = make_names_unique(column[0] or " " for column in cursor.description or ())
    chunks = []
    while names and (rows := cursor.fetchmany(_FETCH_ROWS)):
        chunks.append([build_column(values) for values in zip(*rows, strict=True)])
    if not chunks:
        raise InputError(f"the query on {name} returned no rows")
    columns = map(concatenate_columns, zip(*chunks, strict=True))
    if len(set(names)) < len(names):
        raise InputError(f"the query on {name} repeats column names: {format_values(names, 20)}")
    return QueryResult(name, pl.DataFrame(dict(zip(names, columns, strict=True))))
