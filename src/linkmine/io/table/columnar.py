"""Parquet files and directories, Arrow IPC files and Arrow streams as tables."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from linkmine.data.ids.mapping import ids_from_text
from linkmine.io.expansion import check_expansion
from linkmine.io.source import Source
from linkmine.io.table.python_values import MAX_EXACT_INTEGER
from linkmine.io.table.table import Batch, Table, iter_batches, table_from_frame
from linkmine.runtime.errors import InputError, summarize_error
from linkmine.runtime.messages import format_value, format_values
from linkmine.runtime.progress import Progress

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_ROWS_PER_CHUNK = 1 << 22
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class TableSource(Source):
    """A source that is a typed table. Its content as bytes is empty."""

    def __init__(self, name: str) -> None:
        self._set_name(name, None)
        self.suffix, self.stored_size = "", 0

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        with io.BytesIO() as raw:
            yield raw

    def get_fraction_read(self) -> float:
        return 1.0


class FrameSource(TableSource):
    """A table in memory: a consumed Arrow stream or the result of a query."""

    table_format = "arrow"

    def __init__(self, name: str, frame: pl.DataFrame) -> None:
        super().__init__(name)
        self.frame = frame


class ParquetDataset(TableSource):
    """Parquet files that form one table, with their hive partition values."""

    table_format = "parquet"

    def __init__(self, name: str, files: Sequence[Source], paths: Sequence[str]) -> None:
        super().__init__(name)
        self.files = files
        self.partitions = list(map(parse_partitions, paths))


def parse_partitions(path: str) -> dict[str, str | None]:
    """Return the ``key=value`` directories of a path. Polars would read the id 007 as 7."""
    pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def consume_arrow_stream(data: Any) -> FrameSource | None:
    """Read an object with ``__arrow_c_stream__``. Return None if it is a single column."""
    import nanoarrow

    try:
        stream = nanoarrow.c_array_stream(data)
        if stream.get_schema().format != "+s":  # record batches are exported as structs
            return None
        return FrameSource("the Arrow stream", pl.DataFrame(stream))
    except (*POLARS_ERRORS, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read the Arrow stream: {summarize_error(error)}") from None


def read_arrow(source: Source) -> Table:
    """Read a table in memory, or an IPC file (Feather version 2) or stream."""
    if isinstance(source, FrameSource):
        return _build_table(iter([source.frame]), source.name)
    path = source.get_local_path()
    with source.translate_errors("Arrow IPC", *POLARS_ERRORS):
        if source.head.startswith(b"\xff\xff\xff\xff"):
            return _build_table(iter([pl.read_ipc_stream(path)]), source.name)
        scan = pl.scan_ipc(path, glob=False, hive_partitioning=False)
    return _build_table(_iter_chunks(source, scan, "Arrow IPC"), source.name)


def read_parquet(source: Source) -> Table:
    """Read a file or a dataset, a chunk of rows at a time."""
    if isinstance(source, ParquetDataset):
        return _build_table(_merge_small_chunks(_iter_dataset_chunks(source)), source.name)
    table = _build_table(_iter_chunks(source, _scan_parquet(source), "parquet"), source.name)
    with source.translate_errors("parquet", *POLARS_ERRORS, ValueError):
        metadata = json.loads(pl.read_parquet_metadata(source.get_local_path()).get("pandas", "{}"))
    table.index_names = tuple(n for n in metadata.get("index_columns", ()) if n in table.columns)
    return table


def _scan_parquet(source: Source) -> pl.LazyFrame:
    return pl.scan_parquet(source.get_local_path(), glob=False, hive_partitioning=False)


def _iter_chunks(source: Source, scan: pl.LazyFrame, format_name: str) -> Iterator[pl.DataFrame]:
    """Yield at least one chunk, which has the schema even if there are no rows."""
    with source.translate_errors(format_name, *POLARS_ERRORS):
        first = scan.head(_ROWS_PER_CHUNK).collect()
    yield first
    if first.height < _ROWS_PER_CHUNK:
        return
    with source.translate_errors(format_name, *POLARS_ERRORS), Progress("Reading") as progress:
        row_count = scan.select(pl.len()).collect().item()
        check_expansion(source.name, row_count * first.width, source.stored_size, "Save it as CSV")
        for start in range(_ROWS_PER_CHUNK, row_count, _ROWS_PER_CHUNK):
            yield scan.slice(start, _ROWS_PER_CHUNK).collect()
            progress.update(min(1.0, (start + _ROWS_PER_CHUNK) / row_count))


def _iter_dataset_chunks(dataset: ParquetDataset) -> Iterator[pl.DataFrame]:
    scans = list(map(_scan_parquet, dataset.files))
    schema = _unify_schemas(dataset, scans)
    keys = dict.fromkeys(chain.from_iterable(dataset.partitions))
    partition_columns = [
        _build_partition_column([values.get(key) for values in dataset.partitions]).alias(key)
        for key in keys
        if key not in schema  # some writers also store the column in the files
    ]
    for index, (file, scan) in enumerate(zip(dataset.files, scans, strict=True)):
        for chunk in _iter_chunks(file, scan, "parquet"):
            with file.translate_errors("parquet", *POLARS_ERRORS):
                columns = [_cast_exactly(chunk[name], schema[name], file.name) for name in schema]
            columns += [values.new_from_index(index, chunk.height) for values in partition_columns]
            yield pl.DataFrame(columns)


def _build_partition_column(values: list[str | None]) -> pl.Series:
    text = pl.Series(values, dtype=pl.String)
    return text.cast(ids_from_text(text.drop_nulls()).dtype)


def _unify_schemas(dataset: ParquetDataset, scans: Sequence[pl.LazyFrame]) -> pl.Schema:
    """Return the common supertype of each column. The files must have the same column names."""
    schemas: list[pl.Schema] = []
    for file, scan in zip(dataset.files, scans, strict=True):
        with file.translate_errors("parquet", *POLARS_ERRORS):
            schemas.append(schema := scan.collect_schema())
        if difference := schema.keys() ^ schemas[0].keys():
            raise InputError(
                f"{file.name} and {dataset.files[0].name} are not parts of one table: "
                f"only one of them has {format_values(sorted(difference))}"
            )
    try:
        return pl.concat([schema.to_frame() for schema in schemas], how="diagonal_relaxed").schema
    except POLARS_ERRORS as error:
        raise InputError(
            f"the files of {dataset.name} have incompatible column types: {summarize_error(error)}"
        ) from None


def _cast_exactly(column: pl.Series, dtype: pl.DataType, origin: str) -> pl.Series:
    if column.dtype == dtype:
        return column
    converted = column.cast(dtype)
    is_promoted = column.dtype.is_integer() and dtype.is_float()
    if is_promoted and (converted.abs() >= MAX_EXACT_INTEGER).any():
        raise InputError(
            f"{origin}: {format_value(column.name)} has integers that would be rounded, "
            "because another file stores the column as floats"
        )
    return converted


def _merge_small_chunks(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Concatenate small files, so that the table's sample does not come from one partition."""
    pending: list[pl.DataFrame] = []
    row_count = 0
    for chunk in chunks:
        pending.append(chunk)
        row_count += chunk.height
        if row_count >= _ROWS_PER_CHUNK:
            yield pl.concat(pending, rechunk=True)
            pending, row_count = [], 0
    if pending:
        yield pl.concat(pending, rechunk=True)


def _build_table(chunks: Iterator[pl.DataFrame], origin: str) -> Table:
    """Wrap chunks of rows. An unnamed pandas index comes first, without a name, as in a CSV."""
    frames = map(_move_pandas_index, chunks)
    first = next(frames)
    try:
        table = table_from_frame(first, origin)
    except (*POLARS_ERRORS, ValueError, OverflowError) as error:  # such as a date after 9999
        raise InputError(f"cannot read {origin}: {summarize_error(error)}") from None
    table.columns = ["" if _PANDAS_INDEX.fullmatch(name) else name for name in table.columns]

    def iter_later_batches(start: int) -> Iterator[Batch]:
        for frame in frames:
            yield from iter_batches(frame, range(start, start + frame.height))
            start += frame.height

    table.batches = chain(table.batches, iter_later_batches(first.height + 1))
    return table


def _move_pandas_index(frame: pl.DataFrame) -> pl.DataFrame:
    if not any(map(_PANDAS_INDEX.fullmatch, frame.columns)):
        return frame
    return pl.DataFrame(sorted(frame, key=lambda column: not _PANDAS_INDEX.fullmatch(column.name)))
