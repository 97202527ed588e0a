"""The sparse text format of LIBSVM and SVMlight."""

from dataclasses import replace

import polars as pl

from linkmine.data.ids.mapping import MAX_IDS, ids_from_column
from linkmine.data.vectors import Vectors
from linkmine.io.format_text import make_line_error, read_text
from linkmine.io.literals import parse_literals, parse_numbers
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


def read_libsvm(source: Source) -> Vectors:
    """Read a label and ``index:value`` pairs on each line. Indices start at 1 unless one is 0."""
    from scipy.sparse import csr_array

    text = pl.col("text")
    rows = (
        pl.DataFrame({"text": read_text(source).split("\n")})
        .with_row_index("line", 1)
        .with_columns(text.str.replace("#.*", "").str.strip_chars())
        .filter(text != "")
        .with_row_index("row")
        .with_columns(label=text.str.extract(r"^([^\s:]+)(?:\s|$)"))
    )
    features = text.str.replace(r"^[^\s:]+(?:\s|$)", "").str.extract_all(r"\S+")
    pairs = (
        rows.select("row", "line", features)
        .explode("text")
        .filter(~text.str.starts_with("qid:"))
        .with_columns(pair=text.str.splitn(":", 2).struct.rename_fields(["index", "value"]))
        .unnest("pair")
    )
    indices, lines = pairs["index"].cast(pl.Int64, strict=False), pairs["line"].to_numpy()
    is_valid = indices.is_between(0, MAX_IDS - 1) & (pairs["value"] != "")
    if (is_invalid := ~is_valid.fill_null(False)).any():
        index = is_invalid.arg_true()[0]
        problem = f"expected LIBSVM's index:value, and found {format_value(pairs['text'][index])}"
        raise make_line_error(source.name, lines[index], problem)
    if pairs.is_empty():
        raise InputError(f"{source.name} has no index:value pairs, so it is not a LIBSVM file")
    columns = indices.to_numpy()
    first_index = min(int(columns.min()), 1)
    values = parse_numbers(pairs["value"], lines, source.name)
    matrix = csr_array(
        (values, (pairs["row"].to_numpy(), columns - first_index)),
        shape=(rows.height, int(columns.max()) + 1 - first_index),
    )
    if matrix.nnz < len(values):
        index = (~pl.DataFrame([pairs["row"], indices]).is_unique()).arg_true()[0]
        raise make_line_error(source.name, lines[index], f"the index {indices[index]} is repeated")
    notes = [f"Read as LIBSVM: a label, then index:value pairs with indices from {first_index}."]
    vectors = Vectors.from_array(matrix, origin=source.name, notes=notes)
    # Set directly, because from_array would take the class -1 for a missing label.
    return replace(vectors, labels=_parse_labels(rows["label"]))


def _parse_labels(literals: pl.Series) -> pl.Series | None:
    if not literals.count():
        return None
    labels = parse_literals(literals.to_list(), "inferred", lambda _, problem: InputError(problem))
    return ids_from_column(labels).alias("label")
