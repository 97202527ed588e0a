"""Scores that are inner products of a user's and an item's vector.

A vector starts with its latent factors. With biases, two more columns follow: a user has (bias, 1)
and an item (1, bias), so that one inner product adds both. The rest is zero padding.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from linkmine.linalg.gemm import compute_gram, limit_blas_threads
from linkmine.linalg.mips import InnerProductIndex, compute_row_norms
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IndexArray,
    as_float32,
    as_readonly,
)
from linkmine.runtime.jit import summing_kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.random import fill_normal
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.scale.engine import DeviceEngine, Engine
from linkmine.sparse.csr import CSRMatrix

MAX_FACTORS = 1024


@saved_as("factors", "users", "items", "factor_count")
@dataclass(frozen=True)
class FactorScorer(Scorer):
    """A vector for each user and item, whose first ``factor_count`` columns are latent factors."""

    users: Annotated[Float32Array, "users", "width"]
    items: Annotated[Float32Array, "items", "width"]
    factor_count: int

    engines = ("gpu",)

    def to_engine(self, engine: Engine) -> FactorScorer:
        if isinstance(engine, DeviceEngine):
            return _DeviceFactorScorer(self.users, self.items, self.factor_count, engine)
        return self

    @classmethod
    def from_rank_one_terms(cls, *terms: tuple[Any, Any], shape: tuple[int, int]) -> FactorScorer:
        """Score a sum of rank-one ``terms``, each a column for the users and one for the items."""
        users, items = (aligned_zeros(size, round_up_to_simd_width(len(terms))) for size in shape)
        for column, (user_values, item_values) in enumerate(terms):
            users[:, column], items[:, column] = user_values, item_values
        return cls(users, items, 0)

    @property
    def n_items(self) -> int:
        return len(self.items)

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        out[:, : self.n_items] = np.einsum("ik,uk->ui", self.items, self.users[users])

    def score_pairs(
        self, users: IndexArray, items: IndexArray, *, threads: int | None
    ) -> Float32Array:
        scores, chunks = np.empty(len(users), np.float32), split_evenly(len(users), cost=16)
        vectors = as_readonly(self.users), as_readonly(self.items)
        codes = as_readonly(users), as_readonly(items)
        run_chunks(_score_pairs, chunks, *vectors, *codes, scores, threads=threads)
        return scores

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        return self._search_index.search(self.users[users], n, excluded, threads=threads)

    def find_nearest_items(self, items: IndexArray, n: int, *, threads: int | None) -> TopK:
        """Find the other items whose factors have the largest cosine with each of ``items``."""
        unit_vectors, index = self._cosine_index
        excluded = CSRMatrix.one_hot(items, self.n_items)
        return index.search(unit_vectors[items], n, excluded, threads=threads)

    def check(self) -> None:
        max_width = round_up_to_simd_width(MAX_FACTORS + 2)
        if not 0 <= self.factor_count <= self.items.shape[1] <= max_width:
            raise ValueError(f"factor_count {self.factor_count} or the width is out of range")

    def with_user(self, vector: Any) -> FactorScorer:
        """Return a scorer of one user, with the unpadded ``vector``."""
        users = aligned_zeros(1, self.items.shape[1])
        users[0, : len(vector)] = vector
        return self.with_users(users)

    def with_users(self, vectors: Float32Array) -> FactorScorer:
        """Return a scorer of the users with the padded ``vectors``. It shares the search index."""
        scorer = FactorScorer(vectors, self.items, self.factor_count)
        vars(scorer)["_search_index"] = self._search_index
        return scorer

    @cached_property
    def item_gram(self) -> Float64Array:
        """``items.T @ items``."""
        return compute_gram(self.items, threads=1)

    @cached_property
    def _cosine_index(self) -> tuple[Float32Array, InnerProductIndex]:
        factors = self.items[:, : self.factor_count]
        unit_vectors = as_float32(factors / compute_row_norms(factors).clip(1e-30)[:, None])
        return unit_vectors, InnerProductIndex(unit_vectors)

    @cached_property
    def _search_index(self) -> InnerProductIndex:
        used_width = np.flatnonzero(self.items.any(axis=0)).max(initial=0) + 1
        return InnerProductIndex(self.items[:, :used_width])


@dataclass(frozen=True)
class _DeviceFactorScorer(FactorScorer):
    device: DeviceEngine

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        return self.device.search_top_k(self.users[users], self.items, n, excluded)


def has_signal(vectors: Float32Array) -> BoolArray:
    """Mark the vectors that have not decayed to rounding noise, and so can rank items."""
    return np.einsum("ij,ij->i", vectors, vectors) > 1e-20  # type: ignore[no-any-return]


def draw_vectors(
    vector_count: int,
    factor_count: int,
    standard_deviation: float,
    rng: np.random.Generator,
    *,
    biases: tuple[float, ...] = (),
    threads: int | None,
) -> Float32Array:
    """Return padded vectors of normally distributed factors, followed by ``biases``."""
    vectors = aligned_zeros(vector_count, round_up_to_simd_width(factor_count + len(biases)))
    fill_normal(vectors, standard_deviation, rng, threads=threads)
    vectors[:, factor_count:] = 0
    vectors[:, factor_count : factor_count + len(biases)] = biases
    return vectors


def build_column_values(
    factor_count: int, factor_value: float | np.float32, *biases: float
) -> Float32Array:
    """Return a padded vector with ``factor_value`` for every factor, followed by ``biases``."""
    vector = aligned_zeros(round_up_to_simd_width(factor_count + len(biases)))
    vector[: factor_count + len(biases)] = [factor_value] * factor_count + list(biases)
    return vector


def solve_ridge(design: Any, targets: Any, penalty: Any, weights: Any = 1.0) -> Float64Array:
    """Solve ``(design.T @ diag(weights) @ design + penalty) @ x = design.T @ targets``.

    ``penalty`` is a matrix, a diagonal or a scalar.

    >>> solve_ridge(np.array([[1, 0], [0, 1], [1, 1]]), [4, 2, 5], 1).round(9).tolist()
    [2.5, 1.5]
    """
    design = np.asarray(design, np.float64)
    penalty = penalty if np.ndim(penalty) == 2 else penalty * np.eye(design.shape[1])
    with limit_blas_threads():
        return solve_semidefinite(design.T * weights @ design + penalty, design.T @ targets)


def solve_semidefinite(matrix: Float64Array, right_hand_side: Any) -> Float64Array:
    """Solve a positive semi-definite system, with the minimum-norm solution if it is singular."""
    jitter = 1e-13 * matrix.trace() + 1e-300
    return np.linalg.solve(matrix + jitter * np.eye(len(matrix)), right_hand_side)


@summing_kernel
def _score_pairs(
    start: int,
    stop: int,
    user_vectors: Float32Array,
    item_vectors: Float32Array,
    users: IndexArray,
    items: IndexArray,
    scores: Float32Array,
) -> None:
    """Set ``scores[pair]`` to the inner product of that pair's user and item vectors."""
    for pair in range(start, stop):
        user = users[pair]
        item = items[pair]
        total = np.float32(0)
        for column in range(user_vectors.shape[1]):
            total += user_vectors[user, column] * item_vectors[item, column]
        scores[pair] = total
