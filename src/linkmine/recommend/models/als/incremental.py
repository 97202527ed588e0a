"""Incremental ALS: solve again for only the vectors that an update affects."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.linalg.gemm import compute_gram, limit_blas_threads, multiply
from linkmine.recommend._core.factor_scorer import FactorScorer, has_signal
from linkmine.recommend._core.fit_result import FitResult
from linkmine.recommend._core.interaction_store import InteractionStore, UpdateBatch
from linkmine.recommend.models.als.solver import (
    build_explicit_losses,
    build_implicit_loss,
    solve_half_epoch,
)
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, as_readonly
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.dynamic_csr import ensure_capacity

USERS, ITEMS = 0, 1
_CG_STEPS = 3
_GRAM_TOLERANCE = 0.01  # relative to the regularization
_ITEM_GROWTH_FACTOR = 1.1  # between two solves of an item, which amortises those of a popular one


class ALSUpdater:
    """Holds growable copies of the vectors, in lists that `USERS` and `ITEMS` index."""

    def __init__(self, fitted: FitResult[Any], store: InteractionStore) -> None:
        scorer: FactorScorer = fitted.scorer
        self._store, self._baseline = store, fitted.state.baseline
        self._hyperparameters, self._k = fitted.metadata.hyperparameters, scorer.factor_count
        self._template = replace(
            scorer, users=scorer.users[:0].copy(), items=scorer.items[:0].copy()
        )
        self._vectors = [
            ensure_capacity(as_readonly(side), 0) for side in (scorer.users, scorer.items)
        ]
        self._grams = [compute_gram(side, threads=None) for side in self._vectors]
        self._bases: list[tuple[Float64Array, Float64Array, Float64Array] | None] = [None, None]

    def __call__(self, batch: UpdateBatch, threads: int) -> FactorScorer:
        """Solve for the users in ``batch``, and for the items with enough new events."""
        self._grow_vectors(batch)
        store, (user_count, item_count) = self._store, self._store.shape
        if batch.embedded_items is not None:
            codes, vectors = batch.embedded_items
            is_cold = (codes >= batch.old_item_count) | (store.by_item.lengths[codes] == 0)
            mask = is_cold & vectors.any(axis=1)
            self._set_vectors(ITEMS, codes[mask], vectors[mask], threads)
        users, items = self._select_stale_rows(batch)
        self._solve_rows(USERS, users, threads)
        self._solve_rows(ITEMS, items, threads)
        users_of_new_items = _sort_unique(batch.users[batch.items >= batch.old_item_count])
        self._solve_rows(USERS, users_of_new_items, threads)
        user_vectors, item_vectors = self._vectors
        new_users = users[users >= batch.old_user_count]
        # A new user with only new items still has a zero vector.
        store.is_warm[new_users] &= user_vectors[new_users].any(axis=1)
        if store.decay is not None:
            store.is_warm[users] = has_signal(user_vectors[users])
        return replace(
            self._template, users=user_vectors[:user_count], items=item_vectors[:item_count]
        )

    def _grow_vectors(self, batch: UpdateBatch) -> None:
        """Give new users and items zero factors and biases."""
        (user_count, item_count), k = self._store.shape, self._k
        users = self._vectors[USERS] = ensure_capacity(self._vectors[USERS], user_count)
        items = self._vectors[ITEMS] = ensure_capacity(self._vectors[ITEMS], item_count)
        if (baseline := self._baseline) is not None:
            users[batch.old_user_count : user_count, k : k + 2] = (
                baseline.mean,
                baseline.standard_deviation,
            )
            items[batch.old_item_count : item_count, k] = 1

    def _select_stale_rows(self, batch: UpdateBatch) -> tuple[IndexArray, IndexArray]:
        """Select users and items by fixed thresholds of time and size, which survive a reload."""
        if batch.needs_full_refresh:
            user_count, item_count = self._store.shape
            return np.arange(user_count, dtype=np.uint32), np.arange(item_count, dtype=np.uint32)
        items, added = np.unique(batch.items, return_counts=True)
        sizes = self._store.by_item.lengths[items]
        before, after = np.log([sizes - added + 0.5, sizes + 0.5]) // np.log(_ITEM_GROWTH_FACTOR)
        return _sort_unique(np.append(batch.users, batch.returning_users)), items[before < after]

    def _apply_prior(self, side: int, rows: NDArray[Any], solved: Float32Array) -> Float32Array:
        """Return the vectors to store, given those solved from the events alone."""
        return solved

    def _set_vectors(
        self, side: int, rows: NDArray[Any], vectors: Float32Array, threads: int
    ) -> None:
        """Replace the vectors at ``rows``, and keep the Gram matrix current."""
        if self._baseline is None:
            self._grams[side] += compute_gram(vectors, threads=threads)
            self._grams[side] -= compute_gram(self._vectors[side][rows], threads=threads)
        self._vectors[side][rows] = vectors

    def _solve_rows(self, side: int, rows: NDArray[Any], threads: int) -> None:
        if not len(rows):
            return
        matrix = self._store.get_feedback(rows, by_item=side == ITEMS, threads=threads)
        fixed = self._vectors[1 - side]
        if 8 * matrix.n_entries < matrix.n_columns:  # transform only the fixed vectors in use
            used, indices = np.unique(matrix.indices, return_inverse=True)
            matrix = CSRMatrix(matrix.indptr, indices.astype(np.uint32), matrix.weights, len(used))
            fixed = fixed[used]
        solve = self._solve_implicit if self._baseline is None else self._solve_explicit
        solved = solve(side, self._vectors[side][rows], matrix, fixed[: matrix.n_columns], threads)
        self._set_vectors(side, rows, self._apply_prior(side, rows, solved), threads)

    def _solve_implicit(
        self, side: int, free: Float32Array, matrix: CSRMatrix, fixed: Float32Array, threads: int
    ) -> Float32Array:
        eigenvalues, eigenvectors = self._get_eigenbasis(1 - side)
        free = multiply(free, eigenvectors, threads=threads)
        fixed = multiply(fixed, eigenvectors, threads=threads)
        loss = build_implicit_loss(eigenvalues.clip(0), self._hyperparameters)
        solve_half_epoch(free, matrix, fixed, loss, _CG_STEPS, threads=threads)
        return multiply(free, eigenvectors.T, threads=threads)

    def _get_eigenbasis(self, side: int) -> tuple[Float64Array, Float64Array]:
        """Diagonalise a side's Gram matrix, or reuse the last result if it has hardly changed."""
        current, cached = self._grams[side], self._bases[side]
        tolerance = _GRAM_TOLERANCE * self._hyperparameters["regularization"]
        if cached is None or np.abs(current - cached[0]).max() > tolerance:
            with limit_blas_threads():
                eigenvalues, eigenvectors = np.linalg.eigh(current[: self._k, : self._k])
            padded = np.pad(eigenvectors, (0, len(current) - self._k))
            cached = self._bases[side] = current.copy(), eigenvalues, padded
        return cached[1:]

    def _solve_explicit(
        self, side: int, free: Float32Array, matrix: CSRMatrix, fixed: Float32Array, threads: int
    ) -> Float32Array:
        """Solve on standardised ratings. User vectors are stored on the original scale."""
        baseline, k = self._baseline, self._k
        assert baseline is not None
        shift, scale = np.zeros(free.shape[1], np.float32), np.float32(baseline.standard_deviation)
        shift[k] = baseline.mean
        if side == USERS:
            free = (free - shift) / scale
        else:
            fixed = (fixed - shift) / scale
        loss = build_explicit_losses(k, self._hyperparameters["regularization"])[side]
        solve_half_epoch(
            free, baseline.standardise(matrix), fixed, loss, 2 * _CG_STEPS, threads=threads
        )
        return free * scale + shift if side == USERS else free


def _sort_unique(codes: IndexArray) -> IndexArray:
    """Return ``np.unique(codes)`` by sorting, which is several times faster than its hashing."""
    ordered = np.sort(codes)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
