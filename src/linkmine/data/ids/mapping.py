"""External ids (64-bit integers or strings), and their mapping to dense codes."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.ids.string_views import StringViews
from linkmine.data.ids.unicode_normalization import ID_WHITESPACE, UNICODE_FORMS, is_ascii
from linkmine.data.shapes import (
    check_one_dimension,
    check_ordered,
    check_scalars,
    check_unkeyed,
    is_boolean_mask,
    is_pandas_series,
)
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float64Array, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values, pluralize

type Id = int | str

MAX_IDS = 2**31 - 1
_MAX_SCALAR_LOOKUPS = 32
_BYTES_PER_ID = 64  # the id, its offsets and the vectors that any analysis allocates


def check_id_capacity(id_count: int, origin: str) -> None:
    """Raise if ``id_count`` exceeds `MAX_IDS` or the available memory."""
    if id_count > MAX_IDS:
        raise InputError(f"{origin}: {id_count:,} ids exceed the limit of {MAX_IDS:,}")
    get_allocator().check_capacity(id_count * _BYTES_PER_ID, f"{origin}: {id_count:,} ids")


def generate_ids(id_count: int, first: int, origin: str) -> pl.Series:
    """Return ``id_count`` consecutive ids from ``first``, for a source that has only a count."""
    check_id_capacity(id_count, origin)
    return pl.Series(get_allocator().arange(first, id_count, np.int64))


def decode_ids(ids: pl.Series, codes: NDArray[np.integer[Any]]) -> pl.Series:
    """Return ``ids[codes]``. Polars' ``gather`` is avoided where its 0.1 ms overhead dominates."""
    if ids.dtype == pl.Int64 and not ids.has_nulls():
        return pl.Series(ids.name, ids.to_numpy().take(codes))
    if len(codes) <= _MAX_SCALAR_LOOKUPS:
        return pl.Series(ids.name, [ids[code] for code in codes.tolist()], ids.dtype)
    return ids.gather(codes)


def ids_from_objects(objects: Iterable[object]) -> pl.Series:
    """Convert objects to Int64 ids if all are integers, else String. None and NaN become null."""
    values: list[Any] = objects if isinstance(objects, list) else list(objects)
    value_types = set(map(type, values))
    if value_types == {str}:
        return pl.Series(values, dtype=pl.String)
    are_integers = value_types <= {int}
    if are_integers and -(2**63) <= min(values, default=0) <= max(values, default=0) < 2**63:
        return pl.Series(values, dtype=pl.Int64)
    text = pl.Series([_format_id(value) for value in values], dtype=pl.String)
    has_strings = any(issubclass(value_type, str) for value_type in value_types)
    return text if has_strings else ids_from_text(text)


def _format_id(value: object) -> str | None:
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        if value.is_integer():
            return str(int(value))
    return None if value is None else str(value)


def ids_from_column(column: pl.Series) -> pl.Series:
    """Convert a typed column to ids. Floats that are all integral become integers."""
    if column.dtype in (pl.Int64, pl.String):
        return column
    if column.dtype in (pl.Object, pl.Duration):
        return ids_from_objects(column.to_list())
    if column.dtype.is_nested():
        raise InputError(f"{format_value(column.name)} holds lists or records, not single values")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_numeric():
        integers = column.cast(pl.Int64, strict=False)
        if integers.eq_missing(column).all():
            return integers
    return column.cast(pl.String)


def _convert_to_ids(objects: Iterable[object]) -> pl.Series:
    return ids_from_column(objects) if isinstance(objects, pl.Series) else ids_from_objects(objects)


def ids_from_text(text: pl.Series) -> pl.Series:
    """Parse ``text`` as integers if every id round-trips exactly. Otherwise return ``text``."""
    integers = StringViews.from_series(text).to_integers()
    return text if integers is None else pl.Series(integers)


def check_distinct(ids: pl.Series, origin: str) -> pl.Series:
    """Return ``ids``, or raise `InputError` if it has nulls or duplicates."""
    if ids.has_nulls():
        raise InputError(f"{origin}: an id is missing")
    if ids.n_unique() < len(ids):
        repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
        raise InputError(f"{origin}: ids must differ, but these repeat: {format_values(repeated)}")
    return ids


def parse_declared_ids(objects: Iterable[object], id_count: int, origin: str) -> pl.Series:
    """Convert ``objects`` to ids, and check that they are ``id_count`` distinct values."""
    check_ordered(objects, f"the ids of {origin}")
    check_one_dimension(objects, f"the ids of {origin}")
    ids = check_distinct(_convert_to_ids(objects), origin)
    if len(ids) != id_count:
        raise InputError(f"{origin} needs {pluralize(id_count, 'id')}, not {len(ids):,}")
    return ids


def resolve_row_ids(objects: Iterable[object] | None, count: int, origin: str) -> pl.Series:
    """Return the declared ids ``objects``, or by default the row indices."""
    if objects is None:
        return generate_ids(count, 0, origin)
    return parse_declared_ids(objects, count, origin)


def find_indices(ids: pl.Series, queries: pl.Series) -> pl.Series:
    """Return the index of each of ``queries`` in ``ids``, or null. ``42`` matches ``"42"``.

    An integer also matches ``"42.0"``, as pandas writes an integer column with nulls. Unicode
    forms NFC and NFD match each other, and surrounding whitespace is ignored.
    """
    indices = _match_ids(ids, queries)
    if indices.has_nulls() and pl.String in (ids.dtype, queries.dtype):
        stripped_ids, stripped_queries = (
            column.str.strip_chars(ID_WHITESPACE) if column.dtype == pl.String else column
            for column in (ids, queries)
        )
        if not (stripped_ids.equals(ids) and stripped_queries.equals(queries)):
            # Saved and declared ids may differ in whitespace alone, and then the first matches.
            first_indices = stripped_ids.arg_unique()
            matches = _match_ids(stripped_ids.gather(first_indices), stripped_queries)
            indices = indices.fill_null(first_indices.gather(matches))
    return indices


def _match_ids(ids: pl.Series, queries: pl.Series) -> pl.Series:
    if ids.dtype == pl.Int64 or all(part.str.ends_with(".0").all() for part in (ids[:1], ids)):
        ids, queries = (
            column.str.strip_suffix(".0") if column.dtype == pl.String else column
            for column in (ids, queries)
        )
    if queries.dtype != ids.dtype:
        converted = queries.cast(ids.dtype, strict=False)
        queries = converted.set(converted.cast(queries.dtype).ne_missing(queries), None)
    indices = _find_exact_indices(ids, queries)
    if ids.dtype == pl.String and indices.has_nulls():
        unmatched = queries.set(indices.is_not_null(), None)
        for form in () if is_ascii(unmatched) else UNICODE_FORMS:
            indices = indices.fill_null(_find_exact_indices(ids, unmatched.str.normalize(form)))
    return indices


def _find_exact_indices(ids: pl.Series, queries: pl.Series) -> pl.Series:
    table = ids.to_frame("id").with_row_index("position")
    if 100 * len(queries) < len(ids):  # for few queries, a scan is faster than hashing every id
        table = table.filter(ids.is_in(queries.implode()))
    joined = queries.to_frame("id").join(table, on="id", how="left", maintain_order="left")
    return joined["position"]


def find_codes(ids: pl.Series, queries: Iterable[object], role: str) -> IndexArray:
    """Return the code of each of ``queries``, or raise `InputError` for unknown ids."""
    query_ids = _convert_to_ids(queries)
    if ids.dtype == query_ids.dtype == pl.Int64 and len(ids) and not query_ids.has_nulls():
        # Integer ids are usually sorted, so try a binary search first.
        id_values, query_values = ids.to_numpy(), query_ids.to_numpy()
        codes = id_values.searchsorted(query_values).clip(max=len(ids) - 1)
        if np.array_equal(id_values[codes], query_values):
            return codes.astype(np.uint32)
    indices = find_indices(ids, query_ids)
    if indices.has_nulls():
        unknown = query_ids.filter(indices.is_null())
        raise InputError(
            f"{pluralize(len(unknown), f'unknown {role} id')}: {format_values(unknown)}"
        )
    return indices.to_numpy().astype(np.uint32)


def find_id_column(names: Collection[object], *, of_users: bool) -> str | None:
    """Return the name of a result's column of output ids, in preference to its query ids."""
    preferred = ("user",) if of_users else ("similar", "item")
    candidates = (*preferred, "candidate", "neighbour", "node", "location")
    return next((name for name in candidates if name in names), None)


def as_ids(queries: Any, role: str) -> pl.Series:
    """Convert one id, a collection of ids, or a table or result with an id column to ids."""
    if len(getattr(queries, "shape", ())) > 1:
        name = find_id_column(getattr(queries, "columns", ()), of_users=role == "user")
        is_result = isinstance(getattr(queries, "table", None), pl.DataFrame)
        # In any other table, users and items may come with ratings, which would be lost.
        if name is None or (name in ("user", "item") and not is_result):
            raise InputError(f"expected {role} ids, not a table: pass its column of them")
        queries = queries[name]
    if isinstance(queries, pl.Series):
        ids, is_mask = ids_from_column(queries), queries.dtype == pl.Boolean
    else:
        check_unkeyed(queries, f"the {role} ids")
        is_collection = isinstance(queries, Iterable) and not isinstance(queries, str | bytes)
        values = list(queries) if is_collection else [queries]
        check_scalars(values, f"the {role} ids")
        ids, is_mask = ids_from_objects(values), is_boolean_mask(values)
        if isinstance(queries, Mapping):
            is_mask = is_boolean_mask(flags := list(queries.values())) and not all(flags)
    if is_mask:
        raise InputError(f"expected {role} ids, not a boolean mask: pass the ids that it selects")
    if ids.has_nulls():
        raise InputError(f"one of the {role} ids is missing")
    return ids


def resolve_codes(ids: pl.Series, queries: Any, role: str) -> IndexArray:
    """Return the codes of ``queries``, which is anything that `as_ids` accepts."""
    query_ids = as_ids(queries, role)
    is_aligned = isinstance(queries, np.ndarray) and len(query_ids) == len(ids) > 2
    if is_aligned and query_ids.dtype == pl.Int64 and query_ids.is_between(0, 1).all():
        raise InputError(
            f"expected {role} ids, not a mask of zeros and ones: pass the ids that it selects"
        )
    return find_codes(ids, query_ids, role)


def align_by_index(values: Any, ids: pl.Series) -> Any:
    """Reorder a pandas Series whose index is a permutation of ``ids``. Return others unchanged.

    An index of shuffled row numbers, as ``sort_values`` leaves, does not count as ids.
    """
    if not is_pandas_series(values) or len(values) != len(ids) or not len(ids):
        return values
    index = ids_from_objects(values.index)
    is_row_numbers = index.dtype == pl.Int64 and index.is_between(0, len(ids) - 1).all()
    if is_row_numbers or index.n_unique() < len(ids):
        return values
    rows = find_indices(index, ids)
    return values if rows.has_nulls() else values.iloc[rows.to_numpy()]


def scatter_by_id(
    ids: pl.Series, argument: Any, role: str, *, positive: bool = False
) -> Float64Array:
    """Return a dense vector over ``ids`` from ``{id: value}``, or from ids that each get 1.

    All other elements are 0.
    """
    if isinstance(table := getattr(argument, "table", argument), pl.DataFrame):
        if table.width == 2 or any(dtype.is_float() for dtype in table.dtypes):
            raise InputError(
                f"the table could hold ids or weights: pass its id column as {role}, or a dict"
            )
    elif hasattr(argument, "to_dict"):
        raise InputError(
            f"a series could hold ids or weights: pass its .tolist() or .to_dict() as {role}"
        )
    queries = argument.keys() if isinstance(argument, Mapping) else argument
    codes, values = resolve_codes(ids, queries, role), np.zeros(len(ids))
    if isinstance(argument, Mapping):
        weights = pl.Series(list(argument.values()), dtype=pl.Float64, strict=False).to_numpy()
        is_valid = np.isfinite(weights) & (weights > 0 if positive else weights >= 0)
        if not is_valid.all():
            name, value = list(argument.items())[is_valid.argmin()]
            raise InputError(
                f"the {role} value of {format_value(name)} is {format_value(value)}, "
                f"but must be a finite number that is {'positive' if positive else 'not negative'}"
            )
        np.add.at(values, codes, weights)
    else:
        values[codes] = 1
    return values
