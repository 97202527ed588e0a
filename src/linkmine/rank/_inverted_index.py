"""An inverted index with BM25 or TF-IDF term weights."""

from dataclasses import replace

import numpy as np
import polars as pl
import Stemmer

from linkmine.data.ids.encoder import encode_ids
from linkmine.data.ids.mapping import find_indices
from linkmine.linalg.spgemm import accumulate_product
from linkmine.runtime.arrays import Float64Array
from linkmine.runtime.validation import check_choice
from linkmine.sparse.csr import CSRMatrix
from linkmine.text.tokenizer import tokenize_texts

_BM25_K1 = 1.2
_BM25_B = 0.75


class InvertedIndex:
    """An inverted index. Terms are runs of letters and digits, lower-cased and stemmed."""

    def __init__(self, texts: pl.Series, scoring: str, language: str | None) -> None:
        self._scoring = check_choice("scoring", scoring, ("bm25", "tfidf"))
        self._language = check_choice("language", language, [None, *Stemmer.algorithms()])
        tokens = tokenize_texts(texts, self._language)
        self._terms, (codes,) = encode_ids(tokens["word"])
        shape = len(self._terms), len(texts)
        counts = CSRMatrix.from_entries(
            codes, tokens["text"].to_numpy(), np.ones(len(codes)), shape, threads=None
        )
        doc_counts = counts.degrees()
        frequencies = counts.values()
        if scoring == "bm25":
            self._idf = np.log1p((len(texts) - doc_counts + 0.5) / (doc_counts + 0.5))
            lengths = counts.column_sums / (counts.column_sums.mean() or 1)
            length_norms = 1 - _BM25_B + _BM25_B * lengths[counts.indices]
            weights = frequencies * (_BM25_K1 + 1) / (frequencies + _BM25_K1 * length_norms)
        else:
            self._idf = 1 + np.log(len(texts) / doc_counts)
            weights = (1 + np.log(frequencies)) * self._idf[counts.row_indices()]
            weights /= np.sqrt(np.bincount(counts.indices, weights**2))[counts.indices]
        self._postings = replace(counts, weights=weights)

    def score_documents(self, query: str) -> Float64Array:
        """Return each document's score, which is 0 if it contains no term of ``query``."""
        query_tokens = tokenize_texts(pl.Series([query]), self._language)["word"]
        codes = find_indices(self._terms, query_tokens).drop_nulls().to_numpy()
        query_terms, frequencies = np.unique(codes.astype(np.uint32), return_counts=True)
        if self._scoring == "bm25":
            weights = self._idf[query_terms] * frequencies
        else:
            weights = self._idf[query_terms] * (1 + np.log(frequencies))
            weights /= np.linalg.norm(weights) or 1
        scores = np.zeros((1, self._postings.n_columns), np.float32)
        query_row = CSRMatrix.from_row(query_terms, weights, len(self._terms))
        accumulate_product(query_row, self._postings, scores)
        return scores.ravel().astype(np.float64)
