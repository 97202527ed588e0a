import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from linkmine.linalg import gemm, spgemm
from linkmine.linalg.mips import InnerProductIndex
from linkmine.linalg.top_k import INVALID_INDEX, TopK, allocate_heaps, heaps_to_csr, push_rows
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import fill_normal
from linkmine.runtime.simd import aligned_zeros
from linkmine.sparse.csr import CSRMatrix

lengths, widths, seeds = st.integers(1, 300), st.sampled_from([16, 48, 128]), st.integers(0, 1000)


def draw_small_integers(generator, *shape):
    """Products of these are exact, and often tie."""
    return generator.integers(-3, 4, shape).astype(np.float32)


def to_csr(matrix):
    rows = csr_array(matrix)
    return CSRMatrix(
        np.int64(rows.indptr), np.uint32(rows.indices), np.float64(rows.data), matrix.shape[1]
    )


def select_top_k_by_sorting(scores, k, allowed):
    """Sort each row by decreasing score, then by column."""
    rows = [
        [column for column in np.argsort(-row, kind="stable") if row_allowed[column]][:k]
        for row, row_allowed in zip(scores, allowed, strict=True)
    ]
    return [row + [INVALID_INDEX] * (k - len(row)) for row in rows]


@given(lengths, widths, widths, seeds)
def test_dense_products(n_rows, depth, n_columns, seed):
    generator = np.random.default_rng(seed)
    left, right = (
        draw_small_integers(generator, n_rows, depth),
        draw_small_integers(generator, depth, n_columns),
    )
    assert np.array_equal(gemm.multiply(left, right, threads=2), left @ right)
    assert np.array_equal(gemm.compute_gram(left, threads=2), left.T @ left)


@pytest.mark.parametrize("size", [1, 64, 257, 700])
def test_inverse(size):
    root = np.random.default_rng(0).normal(size=(size, size))
    original, matrix = root @ root.T + size * np.eye(size), gemm.allocate_padded_square(size)
    matrix[:size, :size] = original
    gemm.invert_in_place(matrix, Progress("inverting"), threads=2)
    np.testing.assert_allclose(matrix[:size, :size] @ original, np.eye(size), atol=1e-4)


@given(lengths, lengths, st.integers(1, 20), st.integers(1, 70), seeds)
def test_maximum_inner_product_search(n_queries, n_candidates, depth, k, seed):
    generator = np.random.default_rng(seed)
    queries = draw_small_integers(generator, n_queries, depth)
    vectors = draw_small_integers(generator, n_candidates, depth) * np.float32(
        2.0 ** generator.integers(-4, 4, (n_candidates, 1))
    )
    excluded, scores = generator.random((n_queries, n_candidates)) < 0.2, queries @ vectors.T
    result = InnerProductIndex(vectors).search(queries, k, to_csr(excluded), threads=2)
    assert result.indices.tolist() == select_top_k_by_sorting(scores, k, ~excluded)
    assert np.array_equal(
        result.scores[result.valid_mask],
        scores[result.valid_mask.nonzero()[0], result.indices[result.valid_mask]],
    )

    padded = np.pad(np.where(excluded, -np.inf, scores), [(0, 0), (0, 16)])
    heaps = allocate_heaps(n_queries, k)
    push_rows(padded, n_candidates, heaps)
    assert np.array_equal(TopK.from_heaps(heaps).indices, result.indices)


@given(st.integers(1, 30), st.integers(1, 30), lengths, st.integers(1, 70), seeds)
def test_sparse_products(n_rows, depth, n_columns, k, seed):
    generator = np.random.default_rng(seed)
    left, right = (
        draw_small_integers(generator, *shape) * (generator.random(shape) < 0.4)
        for shape in ((n_rows, depth), (depth, n_columns))
    )
    excluded, product = generator.random((n_rows, n_columns)) < 0.2, left @ right
    heaps = spgemm.multiply_top_k(to_csr(left), to_csr(right), k, to_csr(excluded), threads=2)
    expected = select_top_k_by_sorting(product, k, ~excluded & (product > 0))
    rows = heaps_to_csr(heaps.copy(), n_columns, threads=2)
    assert TopK.from_heaps(heaps).indices.tolist() == expected
    assert rows.indices.tolist() == [
        column for row in expected for column in sorted(row) if column != INVALID_INDEX
    ]
    assert np.array_equal(rows.weights, product[rows.row_indices(), rows.indices])

    spgemm.accumulate_product(to_csr(left), to_csr(right), out := np.zeros_like(product))
    assert np.array_equal(out, product)
    padded = np.pad(right, [(0, 0), (0, -n_columns % 16)])
    assert np.array_equal(spgemm.multiply_dense(to_csr(left), padded, threads=2), left @ padded)


def test_normal_draws_have_the_expected_moments_and_are_uncorrelated():
    draws = aligned_zeros(100_000, 16)
    fill_normal(draws, 2, np.random.default_rng(0), threads=2)
    assert draws.ctypes.data % 64 == 0
    assert [draws.mean(), draws.std(), np.mean((draws / 2) ** 4)] == pytest.approx(
        [0, 2, 3], abs=0.03
    )
    assert np.abs(np.corrcoef(draws.T) - np.eye(16)).max() < 0.02
