"""Parsing of command-line id lists, and of ``@FILE`` tables of ids and values."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from math import isnan

import polars as pl

from linkmine.data.ids.mapping import find_id_column, find_indices, ids_from_objects
from linkmine.io.csv.text_file import TextFile
from linkmine.io.csv.tokenizer import WHITESPACE
from linkmine.io.locations import list_sources
from linkmine.io.schema.names import is_familiar, mentions
from linkmine.io.source import PathLike, Source
from linkmine.io.table.loader import open_table
from linkmine.io.table.numbers import NumberReader, is_number
from linkmine.io.table.options import TableOptions
from linkmine.io.table.reader import resolve_table_format
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values

_VALUE_NAMES = ("cost", "costs", "price", "fee", "worth", "value", "weight")
_ID_NAMES = ["node", "item", "user", "location"]
_WEIGHT_NAMES = ("score", "weight", "value", "rating", "probability")
# Numeric columns of results that label or order rows, and so are never weights.
_LABEL_NAMES = ("community", "component", "cluster", "core", "label", "distance", "rank", "step")


def expand_ids(arguments: Sequence[str], known_ids: pl.Series, encoding: str | None) -> list[str]:
    """Expand ``@FILE`` to the ids that the file lists, and ``a,b`` to its parts.

    A word that is itself a known id, such as ``@alice`` or ``Smith, J.``, is not expanded.
    """
    ids = []
    for argument, is_known in zip(arguments, _are_known(arguments, known_ids), strict=True):
        if is_known:
            ids.append(argument)
        elif argument.startswith("@"):
            for source in _open_sources(argument[1:], encoding):
                ids += _read_ids(source, known_ids)
        else:
            ids += [part.strip() for part in argument.split(",")]
    return ids


def expand_weighted_ids(
    arguments: Sequence[str], known_ids: pl.Series, encoding: str | None
) -> tuple[list[str] | dict[str, float], list[str]]:
    """Expand as `expand_ids` does, but keep the weights of a table of ids and scores.

    If any ``@FILE`` has weights the result is a mapping, in which every other id has weight 1.
    Also return notes on the numeric columns that were used or ignored.
    """
    ids, weights, notes = list[str](), dict[str, float](), list[str]()
    for argument, is_known in zip(arguments, _are_known(arguments, known_ids), strict=True):
        if is_known or not argument.startswith("@"):
            ids += expand_ids([argument], known_ids, encoding)
            continue
        for source in _open_sources(argument[1:], encoding):
            if (pairs := _read_weights(source, known_ids, notes)) is None:
                ids += _read_ids(source, known_ids)
            for name, weight in pairs or ():
                weights[name] = weights.get(name, 0) + weight
    return (dict.fromkeys(ids, 1.0) | weights if weights else ids), notes


def _open_sources(location: PathLike, encoding: str | None) -> list[Source]:
    return list_sources(location, {"encoding": encoding}) or []


def _read_weights(
    source: Source, known_ids: pl.Series, notes: list[str]
) -> list[tuple[str, float]] | None:
    """Read each id and its weight, or return None if the file has no column of weights."""
    with suppress(InputError):  # known ids may hold any separator
        if _are_known(_read_id_list(source, known_ids), known_ids).all():
            return None
    try:
        table = open_table(source, None, {}, [*_ID_NAMES, *_WEIGHT_NAMES])
    except InputError:
        return None
    names = [name.strip().lower() for name in table.columns]
    id_name = find_id_column(names, of_users=known_ids.name == "user")
    columns = table.list_nonempty_columns()
    id_column = (
        names.index(id_name) if id_name else _find_known_id_column(table, known_ids, _WEIGHT_NAMES)
    )
    numeric = [
        column
        for column in columns
        if column != id_column
        and find_id_column([names[column]], of_users=False) is None
        and (names[column] or not table.has_header)  # pandas leaves its index unnamed
        and any(map(is_number, table.sample_column(column)))
    ]
    candidates = [column for column in numeric if names[column] in _WEIGHT_NAMES] or numeric
    if len(candidates) != 1 or names[candidates[0]] in _LABEL_NAMES:
        if numeric:
            ignored = format_values(table.columns[column] for column in numeric)
            notes.append(
                f"Every id in {source.name} has weight 1, ignoring {ignored}. "
                "To use a column as weights, name it 'weight'."
            )
        return None
    (column,) = candidates
    notes.append(f"The ids in {source.name} are weighted by {table.format_column(column)}.")
    return [(name, weight) for _, _, name, weight in _iter_values(table, id_column, column)]


def read_values(
    path: PathLike, known_ids: pl.Series, options: TableOptions, *, alone: float | None = None
) -> dict[str, float]:
    """Read a table with an id and a number per row. In a plain id list, each id gets ``alone``."""
    sources = _open_sources(path, options.get("encoding"))
    if alone is not None:
        with suppress(InputError):  # a table of several columns
            ids = [name for source in sources for name in _read_id_list(source, known_ids)]
            if 2 * _are_known(ids, known_ids).sum() >= len(ids):
                return dict.fromkeys(ids, alone)
    table = open_table(sources, None, {"decimal": options.get("decimal")}, _VALUE_NAMES)
    id_column, column = _find_id_and_value_columns(table, known_ids)
    values = dict[str, float]()
    for batch, row, name, value in _iter_values(table, id_column, column):
        if values.setdefault(name, value) != value and not isnan(value):
            raise table.make_error(batch, row, f"{format_value(name)} has two different values")
    return values


def _iter_values(
    table: Table, id_column: int, column: int
) -> Iterator[tuple[Batch, int, str, float]]:
    """Yield each row's batch, its index in the batch, its id and its number."""
    numbers = NumberReader(table, column)
    for batch in table.batches:
        names = table.read_id_series(batch, id_column).cast(pl.String)
        for row, (name, value) in enumerate(zip(names, numbers.read(batch).tolist(), strict=True)):
            yield batch, row, name, value
    numbers.finish()


def _read_ids(source: Source, known_ids: pl.Series) -> list[str]:
    """Read a list of ids, or their column in a table such as a result."""
    try:
        table = open_table(source, None, {}, _ID_NAMES)
    except InputError:
        return _read_id_list(source, known_ids)
    if not (table.has_header and len(table.list_nonempty_columns()) > 1):
        return _read_id_list(source, known_ids)
    names = [name.strip().lower() for name in table.columns]
    if name := find_id_column(names, of_users=known_ids.name == "user"):
        return _read_id_column(table, names.index(name))
    if not _are_known(ids := _read_id_list(source, known_ids), known_ids).any():
        raise InputError(f"{source.name} has several columns, and none named {known_ids.name}")
    return ids


def _read_id_list(source: Source, known_ids: pl.Series) -> list[str]:
    """Return a table's only column, or else a file's lines, without a heading such as ``node``."""
    if resolve_table_format(source) != "text":
        ids = _read_single_column(open_table(source, None, {}))
    else:
        with source.open_text() as stream:
            ids = [line.strip() for line in stream if not line.isspace()]
        if not _are_known(ids, known_ids).all():  # known ids may hold any separator or quote
            with suppress(InputError):
                ids = _read_single_column(_open_lines(source))
    leading_count = next(iter(_are_known(ids, known_ids).arg_true()), 1)
    header_ends = (end for end, name in enumerate(ids[:leading_count], 1) if _is_header(name))
    return ids[next(header_ends, 0) :]


def _open_lines(source: Source) -> Table:
    """Open text with every row as data, and with spaces as part of an id."""
    options: TableOptions = {"header": False, "skip_rows": 0, "comment": ""}
    text = TextFile(source, options)
    if text.dialect.separator == WHITESPACE:
        text = TextFile(source, {**options, "separator": "\t"})
    return text.to_table()


def _read_single_column(table: Table) -> list[str]:
    if len(columns := table.list_nonempty_columns()) != 1:
        raise InputError(f"{table.origin} needs just one column, of ids")
    return _read_id_column(table, columns[0])


def _read_id_column(table: Table, column: int) -> list[str]:
    cells = (table.read_id_series(batch, column).cast(pl.String) for batch in table.batches)
    return list(chain.from_iterable(cells))


def _are_known(ids: Sequence[str], known_ids: pl.Series) -> pl.Series:
    return find_indices(known_ids, pl.Series(ids, dtype=pl.String)).is_not_null()


def _is_header(argument: str) -> bool:
    return is_familiar(argument) and not any(map(str.isdigit, argument))


def _split_columns(table: Table, value_names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Return the columns named like values, and the other columns except an unnamed index."""
    columns = table.list_nonempty_columns()
    by_name = [c for c in columns if mentions(table.columns[c], value_names)]
    others = [c for c in columns if c not in by_name and (table.columns[c] or not table.has_header)]
    return by_name, others


def _find_known_id_column(table: Table, known_ids: pl.Series, value_names: tuple[str, ...]) -> int:
    """Find the first column of known ids that is not named as values."""
    _, others = _split_columns(table, value_names)
    samples = ((c, ids_from_objects(table.sample_column(c))) for c in others)
    matches = (c for c, ids in samples if find_indices(known_ids, ids).count())
    return next(matches, others[0] if others else 0)


def _find_id_and_value_columns(table: Table, known_ids: pl.Series) -> tuple[int, int]:
    """Return the first column of known ids, and the column of their values."""
    by_name, others = _split_columns(table, _VALUE_NAMES)
    id_column = _find_known_id_column(table, known_ids, _VALUE_NAMES)
    numeric = by_name or [
        c for c in others if c != id_column and any(map(is_number, table.sample_column(c)))
    ]
    if len(numeric) != 1:
        raise InputError(
            f"{table.origin} needs a column of ids and one of numbers, such as cost or worth"
        )
    return id_column, numeric[0]
