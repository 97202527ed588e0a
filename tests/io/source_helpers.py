"""Read any location as the readers do, and check errors for credentials."""

import io
import zipfile

import polars as pl

from linkmine.io.locations import list_sources
from linkmine.io.table.reader import read_table, resolve_table_format

CSV = b"source,target\nann,bo\nbo,cy\n"
ROWS = [("ann", "bo"), ("bo", "cy")]
FRAME = pl.DataFrame(ROWS, schema=["source", "target"], orient="row")


def open_tables(data, **options):
    return [
        read_table(source, resolve_table_format(source), options)
        for source in list_sources(data, options)
    ]


def collect_rows(table):
    return [
        row
        for batch in table.batches
        for row in zip(
            *(batch.get_series(c).to_list() for c in range(len(table.columns))), strict=True
        )
    ]


def read_rows(data, **options):
    return [row for table in open_tables(data, **options) for row in collect_rows(table)]


def serialize_frame(frame, method="write_parquet"):
    getattr(frame, method)(buffer := io.BytesIO())
    return buffer.getvalue()


def build_zip(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def assert_no_secret(error, secret):
    """Check an exception and its whole chain, including a suppressed context."""
    assert secret.lower() not in f"{error} {error!r}".lower()
    for chained in filter(None, (error.__cause__, error.__context__)):
        assert_no_secret(chained, secret)
