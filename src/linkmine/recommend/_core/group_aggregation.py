"""Group recommendation by aggregating the members' scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linkmine.linalg.top_k import TopK, allocate_heaps
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.top_n import UserBatch
from linkmine.runtime.arrays import Float32Array, IndexArray
from linkmine.runtime.memory import check_memory
from linkmine.runtime.validation import check_choice
from linkmine.sparse.csr import CSRMatrix

_STRATEGIES: dict[str, Any] = {"average": np.mean, "least-misery": np.min, "most-pleasure": np.max}


@dataclass(frozen=True)
class GroupScorer(Scorer):
    """Aggregates ``scores``, which has a row for each member. The mean score breaks ties."""

    scores: Float32Array
    strategy: str
    are_ratings: bool

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        is_eligible = np.array(self.scores.any(axis=0) | self.are_ratings)
        is_eligible[excluded.indices] = False
        items, top = np.flatnonzero(is_eligible), TopK.from_heaps(allocate_heaps(1, n))
        if count := min(n, len(items)):
            scores = self.scores[:, items]
            if not self.are_ratings:  # or the member with the longest history would dominate
                scores = scores - scores.min(axis=1, keepdims=True)
                scores /= scores.max(axis=1, keepdims=True).clip(1e-30)
            combined = _STRATEGIES[self.strategy](scores, axis=0)
            candidates = np.flatnonzero(combined >= np.partition(combined, -count)[-count])
            order = np.lexsort((-scores[:, candidates].mean(axis=0), -combined[candidates]))
            best = candidates[order[:n]]
            top.indices[0, : len(best)], top.scores[0, : len(best)] = items[best], combined[best]
        return top


def parse_strategy(strategy: str) -> str:
    """Return the canonical name of ``strategy``, or raise `InputError`."""
    normalised = str(strategy).lower().replace("_", "-").replace(" ", "-")
    return check_choice("strategy", normalised, list(_STRATEGIES))


def aggregate_group(members: UserBatch, strategy: str, *, are_ratings: bool) -> UserBatch:
    """Return one pseudo-user, who has seen the items that any of ``members`` has."""
    codes, item_count = np.unique(members.codes[members.is_warm]), members.scorer.n_items
    check_memory(12 * len(codes) * item_count, f"a group of {len(codes):,}")
    seen = CSRMatrix.from_row(np.unique(members.seen.indices), None, item_count)
    scorer = GroupScorer(members.scorer.score_rows(codes)[:, :item_count], strategy, are_ratings)
    return UserBatch(np.zeros(1, np.uint32), np.array([len(codes) > 0]), seen, scorer)
