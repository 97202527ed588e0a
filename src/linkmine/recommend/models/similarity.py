"""Top-k cosine and Jaccard similarity of sparse rows, without the all-pairs matrix."""

import numpy as np

from linkmine.linalg.spgemm import SimilarityNormalizer, multiply_top_k
from linkmine.runtime.arrays import Float32Array, IndexArray, UInt64Array
from linkmine.sparse.csr import CSRMatrix

MAX_NEIGHBOURS = 10_000


def find_similar_rows(
    vectors: CSRMatrix,
    transposed: CSRMatrix,
    k: int,
    shrinkage: float,
    *,
    jaccard: bool = False,
    rows: IndexArray | None = None,
    threads: int | None,
) -> UInt64Array:
    """Return top-``k`` heaps of the most similar other rows, for ``rows`` (default: all).

    The similarity is cosine or Jaccard, with ``shrinkage`` added to the denominator.
    """
    queries = vectors if rows is None else vectors.take(rows)
    codes = np.arange(vectors.n_rows, dtype=np.uint32) if rows is None else rows
    excluded = CSRMatrix.one_hot(codes, vectors.n_rows)
    normalizer = SimilarityNormalizer(
        _compute_row_sizes(queries, jaccard),
        _compute_row_sizes(vectors, jaccard),
        np.float32(shrinkage),
        jaccard,
    )
    return multiply_top_k(queries, transposed, k, excluded, normalizer, threads=threads)


def find_similar_to_query(
    query: CSRMatrix,
    vectors: CSRMatrix,
    transposed: CSRMatrix,
    k: int,
    shrinkage: float,
    *,
    jaccard: bool,
) -> UInt64Array:
    """Like `find_similar_rows`, for ``query`` rows that are not in ``vectors``."""
    sizes = _compute_row_sizes(query, jaccard), _compute_row_sizes(vectors, jaccard)
    normalizer = SimilarityNormalizer(*sizes, np.float32(shrinkage), jaccard)
    excluded = CSRMatrix.empty(query.n_rows, vectors.n_rows)
    return multiply_top_k(query, transposed, k, excluded, normalizer, threads=1)


def _compute_row_sizes(vectors: CSRMatrix, jaccard: bool) -> Float32Array:
    """Return each row's L2 norm, or for Jaccard its squared norm (the size of a binary row)."""
    squared_norms = (
        vectors.degrees() if vectors.weights is None else vectors.row_sums(vectors.weights**2)
    )
    return (squared_norms if jaccard else np.sqrt(squared_norms)).astype(np.float32)
