"""TF-IDF encoding of item or user features as sparse unit vectors."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from linkmine.data.features import Attribute, Features
from linkmine.data.ids.mapping import find_indices
from linkmine.io.table.numbers import parse_formatted_numbers
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value, format_values
from linkmine.sparse.csr import CSRMatrix
from linkmine.text.tokenizer import tokenize_texts

_QUANTILE_COUNT, _MAX_TERMS = 9, 200_000


@saved_as("feature_space", "attributes", "levels", "terms", "idf", "centres", "text_model")
@dataclass(frozen=True)
class FeatureSpace:
    """A fitted TF-IDF vectoriser, which also encodes items that were not in the training data.

    A term is a category, tag or word of one attribute, a quantile of a numeric attribute, or a
    dimension of a dense vector.
    """

    attributes: Annotated[pl.Series, "attributes"]
    """Each attribute, as ``kind:name``."""
    quantiles: Annotated[Float64Array, "attributes", "bins"]
    """The quantiles of each numeric attribute, and zeros for the others."""
    terms: Annotated[pl.Series, "terms"]
    idf: Annotated[Float64Array, "terms"]
    centres: Annotated[Float64Array, "terms"]
    """The mean of each dense dimension, and 0 for other terms."""
    text_model: str

    def __post_init__(self) -> None:
        if self.quantiles.shape[1] != _QUANTILE_COUNT:
            raise ValueError(f"its levels must have {_QUANTILE_COUNT} columns")

    @classmethod
    def fit(
        cls, features: Features, ids: pl.Series, text_model: str | None, threads: int
    ) -> tuple[FeatureSpace, CSRMatrix]:
        """Fit the vocabulary and IDF weights. Also return the matrix with a row per id."""
        attributes = {attribute.name: attribute for attribute in features.attributes[::-1]}
        quantiles = np.zeros((len(attributes), _QUANTILE_COUNT))
        for index, attribute in enumerate(attributes.values()):
            if attribute.kind == "number":
                quantiles[index] = np.quantile(
                    _parse_numbers(attribute), np.linspace(0, 1, _QUANTILE_COUNT)
                )
        names = pl.Series(
            [f"{attribute.kind}:{attribute.name}" for attribute in attributes.values()]
        )
        # The terms, IDF weights and centres are placeholders until the entries are counted.
        space = cls(names, quantiles, names, quantiles[:, 0], quantiles[:, 0], text_model or "")
        entries = space._list_entries(features, ids, threads)
        vocabulary = (
            entries.group_by("term")
            .agg(pl.len(), pl.col("is_dense").first())
            .sort("len", "term", descending=[True, False])
        )
        # A term that occurs in one row contributes to no similarity.
        min_frequency = min(2, vocabulary["len"].max() or 0)
        vocabulary = vocabulary.filter(pl.col("len") >= min_frequency)[:_MAX_TERMS]
        term_indices = (
            find_indices(vocabulary["term"], entries["term"])
            .fill_null(vocabulary.height)
            .to_numpy()
        )
        sums = np.bincount(term_indices, entries["value"].to_numpy(), vocabulary.height + 1)[:-1]
        is_dense, frequencies = vocabulary["is_dense"].to_numpy(), vocabulary["len"].to_numpy()
        idf = np.where(is_dense, 1, np.log1p(len(ids) / frequencies))
        space = replace(
            space, terms=vocabulary["term"], idf=idf, centres=is_dense * sums / frequencies
        )
        return space, space._build_matrix(entries, len(ids), threads)

    def check_attributes(self, features: Features) -> None:
        """Raise `InputError` if ``features`` has an attribute that was not fitted."""
        fitted_names = [name.partition(":")[2] for name in self.attributes]
        for attribute in features.attributes:
            if attribute.name not in fitted_names:
                raise InputError(
                    f"the model has no attribute {format_value(attribute.name)}, "
                    f"only {format_values(fitted_names)}"
                )

    def transform(self, features: Features, ids: pl.Series, threads: int) -> CSRMatrix:
        """Return the matrix with a row per id. Unknown attributes and terms are ignored."""
        return self._build_matrix(self._list_entries(features, ids, threads), len(ids), threads)

    def _list_entries(self, features: Features, ids: pl.Series, threads: int) -> pl.DataFrame:
        """Return a table of ``row``, ``attribute``, ``term`` and sublinear frequency ``value``."""
        fitted = {
            name.partition(":")[2]: (index, name.partition(":")[0])
            for index, name in enumerate(self.attributes)
        }
        parts = []
        for attribute in features.attributes:
            if attribute.name in fitted:
                index, kind = fitted[attribute.name]
                terms = self._extract_terms(
                    replace(attribute, kind=kind), self.quantiles[index], threads
                )
                is_dense = kind == "vector" or (kind == "text" and bool(self.text_model))
                parts.append(
                    terms.select(
                        row=find_indices(ids, attribute.ids).gather(terms["cell"]),
                        attribute=pl.lit(index, pl.UInt32),
                        term=pl.format("{}={}", pl.lit(attribute.name), "term"),
                        value=pl.col("value").cast(pl.Float64),
                        is_dense=pl.lit(is_dense),
                    )
                )
        if not parts:
            raise InputError(
                f"the features have none of the model's attributes: {', '.join(fitted)}"
            )
        groups = (
            pl.concat(parts)
            .drop_nulls()
            .group_by("row", "attribute", "term", "is_dense", maintain_order=True)
        )
        totals = groups.agg(pl.col("value").sum(), n=pl.len())
        value = pl.col("value")
        return totals.with_columns(
            value=pl.when(pl.col("is_dense"))
            .then(value / pl.col("n"))
            .when(value > 1)
            .then(1 + value.log())
            .otherwise(value)
        )

    def _extract_terms(
        self, attribute: Attribute, quantiles: Float64Array, threads: int
    ) -> pl.DataFrame:
        """Return a table of ``cell`` (an index into the cells), ``term`` and ``value``."""
        if attribute.kind == "number":
            # Interpolate between the two nearest quantiles, so that close numbers are similar.
            distinct = np.unique(quantiles)
            positions = np.interp(_parse_numbers(attribute), distinct, np.arange(len(distinct)))
            lower, rows = positions.astype(np.int64), np.arange(len(positions))
            weights = np.append(1 - positions + lower, positions - lower)
            terms = pl.DataFrame(
                {"cell": np.tile(rows, 2), "term": np.append(lower, lower + 1), "value": weights}
            )
            return terms.filter(weights > 0)
        if attribute.kind == "vector" or (attribute.kind == "text" and self.text_model):
            vectors = self._load_vectors(attribute, threads)
            cell_indices, dimensions = np.indices(vectors.shape, np.uint32).reshape(2, -1)
            return pl.DataFrame(
                {"cell": cell_indices, "term": dimensions, "value": vectors.ravel()}
            )
        if attribute.kind == "text":
            words = tokenize_texts(attribute.cells.cast(pl.String), "english")
            return words.select(cell="text", term="word", value=1)
        cells = attribute.cells
        if not cells.dtype.is_nested():
            cells = cells.cast(pl.String)
            if attribute.kind == "tags":
                cells = cells.str.extract_all(
                    r"[^|]+" if cells.str.contains("|", literal=True).any() else r"[^,;]+"
                )
        tokens = cells.to_frame("term").with_row_index("cell")
        tokens = tokens.explode("term") if cells.dtype.is_nested() else tokens
        term = (
            pl.col("term")
            .cast(pl.String)
            .str.normalize("NFKC")
            .str.to_lowercase()
            .str.strip_chars(" \t'\"[]")
        )
        return tokens.select("cell", term.str.strip_suffix(".0"), value=1).filter(
            pl.col("term") != ""
        )

    def _load_vectors(self, attribute: Attribute, threads: int) -> Any:
        if attribute.kind == "text":
            from linkmine.text.embedding import embed_texts

            return embed_texts(
                attribute.cells.cast(pl.String).to_list(), self.text_model, threads=threads
            )
        from linkmine.io.vectors.reader import read_vectors

        return read_vectors(attribute.cells.to_frame("vector")).values

    def _build_matrix(self, entries: pl.DataFrame, row_count: int, threads: int) -> CSRMatrix:
        """Apply IDF weights, and L2-normalise each attribute of a row and then the row."""
        entries = entries.with_columns(code=find_indices(self.terms, entries["term"])).drop_nulls()
        rows, codes = (entries[name].to_numpy().astype(np.uint32) for name in ("row", "code"))
        values = (entries["value"].to_numpy() - self.centres[codes]) * self.idf[codes]
        for groups in (
            rows * np.int64(len(self.attributes)) + entries["attribute"].to_numpy(),
            rows,
        ):
            values /= np.sqrt(np.bincount(groups, values**2))[groups].clip(1e-300)
        return CSRMatrix.from_entries(
            rows, codes, values, (row_count, max(len(self.terms), 1)), threads=threads
        )


def _parse_numbers(attribute: Attribute) -> Float64Array:
    numbers = parse_formatted_numbers(attribute.cells, ".").to_numpy()
    if not (is_finite := np.isfinite(numbers)).all():
        index = int(is_finite.argmin())
        raise InputError(
            f"{format_value(attribute.name)} of {format_value(attribute.ids[index])} is "
            f"{format_value(attribute.cells[index])}, not a number. "
            "Correct it, or ignore the column"
        )
    return numbers
