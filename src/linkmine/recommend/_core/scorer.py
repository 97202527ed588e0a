"""Scorers: the fitted parameters of a model, and the scoring of user codes against item codes."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from linkmine.linalg.gemm import round_up_to_tile
from linkmine.linalg.spgemm import accumulate_product, multiply_top_k
from linkmine.linalg.top_k import TopK, allocate_heaps, push_rows
from linkmine.recommend._core.state_dict import saved_as
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray
from linkmine.runtime.parallel import Chunks, run_chunks, split_by_size, split_evenly
from linkmine.runtime.simd import aligned_zeros, round_up_to_simd_width
from linkmine.scale.engine import Engine
from linkmine.sparse.csr import CSRMatrix


class Scorer:
    """Subclasses are dataclasses whose annotations name their arrays' shapes, for `state_dict`.

    Each overrides `fill_rows` or `score_pairs`, and further methods where that is faster.
    """

    scores_per_block: ClassVar[int] = 1 << 19
    engines: ClassVar[tuple[str, ...]] = ()

    @property
    def n_items(self) -> int:
        raise NotImplementedError

    def to_engine(self, engine: Engine) -> Scorer:
        """Return an equivalent scorer that runs on ``engine``: memory, or one of ``engines``."""
        return self

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        """Write the scores of ``users`` for all items to zeroed, padded rows, on this thread."""
        items = np.tile(np.arange(self.n_items, dtype=np.uint32), len(users))
        scores = self.score_pairs(np.repeat(users, self.n_items), items, threads=1)
        out[:, : self.n_items] = scores.reshape(len(users), -1)

    def score_rows(self, users: IndexArray) -> Float32Array:
        """Return the rows of `fill_rows` in a new array."""
        scores = aligned_zeros(len(users), round_up_to_tile(self.n_items))
        if len(users):
            self.fill_rows(users, scores)
        return scores

    def score_pairs(
        self, users: IndexArray, items: IndexArray, *, threads: int | None
    ) -> Float32Array:
        """Score each pair ``(users[i], items[i])``."""
        order = np.argsort(users)
        distinct, counts = np.unique(users, return_counts=True)
        indptr = np.cumulative_sum(counts, include_initial=True)
        scores = np.empty(len(users), np.float32)

        def score_block(start: int, stop: int) -> None:
            pairs = order[indptr[start] : indptr[stop]]
            rows = np.repeat(np.arange(stop - start), counts[start:stop])
            scores[pairs] = self.score_rows(distinct[start:stop])[rows, items[pairs]]

        run_chunks(score_block, self._split_users(len(distinct)), threads=threads)
        return scores

    def predict_pairs(
        self, users: IndexArray, items: IndexArray, times: Float64Array | None, *, threads: int
    ) -> Float32Array | Float64Array:
        """Return `score_pairs`, plus any effects that depend on ``times``."""
        return self.score_pairs(users, items, threads=threads)

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        """Find each user's top ``n`` items outside that user's row of ``excluded``."""
        heaps = allocate_heaps(len(users), n)

        def search_block(start: int, stop: int) -> None:
            scores = self.score_rows(users[start:stop])
            mask = excluded.slice_rows(start, stop)
            scores[mask.row_indices(), mask.indices] = -np.inf
            push_rows(scores, self.n_items, heaps[start:stop])

        run_chunks(search_block, self._split_users(len(users)), threads=threads)
        return TopK.from_heaps(heaps)

    def top_k_users(
        self,
        items: IndexArray,
        users: IndexArray,
        n: int,
        excluded: CSRMatrix,
        *,
        threads: int | None,
    ) -> TopK:
        """Find each item's top ``n`` among ``users``, outside that item's row of ``excluded``."""
        heaps, width = allocate_heaps(len(items), n), round_up_to_simd_width(excluded.n_columns)
        for start, stop in split_evenly(len(items), cost=len(users)):
            mask = excluded.slice_rows(start, stop)
            scores = np.full((stop - start, width), -np.inf, np.float32)
            pairs = np.tile(users, stop - start), np.repeat(items[start:stop], len(users))
            scores[:, users] = self.score_pairs(*pairs, threads=threads).reshape(stop - start, -1)
            scores[mask.row_indices(), mask.indices] = -np.inf
            push_rows(scores, mask.n_columns, heaps[start:stop])
        return TopK.from_heaps(heaps)

    def check(self) -> None:
        """Raise ``ValueError`` if a loaded state breaks an invariant that shapes do not express."""

    def _split_users(self, user_count: int) -> Chunks:
        max_block_size = max(self.scores_per_block // self.n_items, 1)
        min_block_count = min(len(split_evenly(user_count, cost=self.n_items)), 4)
        block_size = min(max_block_size, -(-user_count // min_block_count) or 1)
        return split_by_size(user_count, block_size)


@saved_as("sparse_product", "left", "right")
@dataclass(frozen=True)
class SparseProductScorer(Scorer):
    """Scores ``left @ right``. Only positive scores are recommended."""

    left: Annotated[CSRMatrix, "users", "inner"]
    right: Annotated[CSRMatrix, "inner", "items"]

    @property
    def n_items(self) -> int:
        return self.right.n_columns

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        accumulate_product(self.left.take(users), self.right, out)

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        heaps = multiply_top_k(self.left.take(users), self.right, n, excluded, threads=threads)
        return TopK.from_heaps(heaps, threads=threads)

    def find_nearest_items(self, items: IndexArray, n: int, *, threads: int | None) -> TopK:
        """Find the largest off-diagonal weights in rows ``items`` of an item-item ``right``."""
        one_hot = CSRMatrix.one_hot(items, self.n_items)
        return TopK.from_heaps(multiply_top_k(one_hot, self.right, n, one_hot, threads=threads))
