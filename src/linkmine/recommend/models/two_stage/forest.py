"""The ranker: LambdaMART trees, trained by LightGBM and evaluated from plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.models.two_stage.features import FEATURE_COUNT
from linkmine.runtime.arrays import BoolArray, Float32Array, IndexArray, Int64Array, as_readonly
from linkmine.runtime.intrinsics import count_trailing_zeros
from linkmine.runtime.jit import kernel
from linkmine.runtime.simd import (
    SIMD_WIDTH,
    blend,
    compare_less,
    full,
    get_vector_count,
    load,
    store,
)

_LEAF_COUNT = 16
_TOTAL_LEARNING_RATE = 10.0  # the learning rate times the number of trees
_MIN_ROWS_PER_THREAD = 100_000  # with fewer, OpenMP's barriers cost more than they gain
_WIDTH = get_vector_count(SIMD_WIDTH)


class RankingExamples(NamedTuple):
    """A row of ``features`` for each candidate. The rows of one query are adjacent."""

    features: Float32Array
    is_relevant: BoolArray
    group_sizes: Int64Array


class _Trees(NamedTuple):
    features: IndexArray
    thresholds: Float32Array
    masks: IndexArray
    leaf_values: Float32Array


@saved_as("forest", "features", "thresholds", "masks", "leaf_values")
@dataclass(frozen=True)
class Forest:
    """Regression trees as bit masks over their leaves, which are numbered from the left.

    A node whose feature exceeds its threshold removes the leaves of its left subtree, and the
    leftmost remaining leaf is the result. So all candidates pass through a node together.
    """

    features: Annotated[IndexArray, "trees", "nodes"]
    thresholds: Annotated[Float32Array, "trees", "nodes"]
    masks: Annotated[IndexArray, "trees", "nodes"]
    leaf_values: Annotated[Float32Array, "trees", "leaves"]

    @classmethod
    def from_trees(cls, trees: list[dict[str, Any]]) -> Self:
        """Convert the ``tree_structure`` entries of a LightGBM model dump."""
        shape = len(trees), _LEAF_COUNT - 1
        forest = cls(
            np.zeros(shape, np.uint32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.uint32),
            np.zeros((len(trees), _LEAF_COUNT), np.float32),
        )
        for index, root in enumerate(trees):
            forest._add_subtree(index, root, 0)
        return forest

    def _add_subtree(self, tree: int, node: dict[str, Any], first_leaf: int) -> int:
        """Store the subtree at ``node``, and return the number of the leaf after its last."""
        if "leaf_value" in node:
            self.leaf_values[tree, first_leaf] = node["leaf_value"]
            return first_leaf + 1
        middle = self._add_subtree(tree, node["left_child"], first_leaf)
        entry, threshold = (tree, node["split_index"]), np.float32(node["threshold"])
        if float(threshold) > node["threshold"]:  # rounding down keeps every float32 comparison
            threshold = np.nextafter(threshold, np.float32(-np.inf))
        self.features[entry], self.thresholds[entry] = node["split_feature"], threshold
        self.masks[entry] = 2**middle - 2**first_leaf
        return self._add_subtree(tree, node["right_child"], middle)

    def check(self) -> None:
        """Raise ``ValueError`` unless a loaded forest is safe for `predict`."""
        checks = (
            self.features.max(initial=0) < FEATURE_COUNT,
            self.masks.max(initial=0) < 2 ** (_LEAF_COUNT - 1),  # no node removes the last leaf
            (self.masks.shape[1] + 1, self.leaf_values.shape[1]) == (_LEAF_COUNT, _LEAF_COUNT),
        )
        if not all(checks):
            raise ValueError("a tree of the ranker is malformed")

    def predict(self, features: Float32Array, counts: Int64Array) -> Float32Array:
        """Score the first ``counts[q]`` candidates of ``features[q, feature, candidate]``."""
        return _sum_leaves(self._trees, features, counts)

    @cached_property
    def _trees(self) -> _Trees:
        arrays: Any = self.features, self.thresholds, self.masks, self.leaf_values
        return _Trees._make(map(as_readonly, arrays))


def train_booster(
    examples: RankingExamples, tree_count: int, rounds: Iterator[int], seed: int, threads: int
) -> Any:
    """Return a LightGBM booster with a tree for each of ``rounds``, which number ``tree_count``."""
    import lightgbm

    parameters = {
        "objective": "lambdarank",
        "lambdarank_truncation_level": 15,
        "learning_rate": min(_TOTAL_LEARNING_RATE / tree_count, 0.2),
        "num_leaves": _LEAF_COUNT,
        "min_data_in_leaf": 100,
        "lambda_l2": 10,
        "feature_fraction": 0.25,
        "max_bin": 63,
        "bin_construct_sample_cnt": 30_000,
        "use_missing": False,
        "deterministic": True,
        "force_col_wise": True,
        "seed": seed,
        "num_threads": min(threads, len(examples.features) // _MIN_ROWS_PER_THREAD + 1),
        "verbosity": -1,
    }
    dataset = lightgbm.Dataset(
        examples.features, examples.is_relevant, group=examples.group_sizes, params=parameters
    )
    booster = lightgbm.Booster(parameters, dataset)
    for _ in rounds:
        booster.update()
    return booster


def convert_booster(booster: Any) -> Forest:
    """Return the trees of a LightGBM booster."""
    return Forest.from_trees([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


@kernel
def _sum_leaves(trees: _Trees, features: Float32Array, counts: Int64Array) -> Float32Array:
    """Return each candidate's sum of leaf values."""
    columns, thresholds, masks, leaf_values = trees
    sums = np.zeros((len(counts), features.shape[2]), np.float32)
    removed_leaves = np.empty((len(masks), SIMD_WIDTH), np.uint32)
    removed_bits = removed_leaves.view(np.float32)
    mask_bits = masks.view(np.float32)
    for query in range(len(counts)):
        for start in range(0, counts[query], SIMD_WIDTH):
            for tree in range(np.uint64(len(masks))):
                removed = full(0.0, _WIDTH)
                for node in range(np.uint64(_LEAF_COUNT - 1)):
                    values = load(features, (query, columns[tree, node], start), _WIDTH)
                    goes_right = compare_less(full(thresholds[tree, node], _WIDTH), values)
                    removed = blend(
                        goes_right, removed | full(mask_bits[tree, node], _WIDTH), removed
                    )
                store(removed_bits, tree, removed)
            for lane in range(np.uint64(SIMD_WIDTH)):
                total = np.float32(0)
                for tree in range(np.uint64(len(masks))):
                    leaf = count_trailing_zeros(~np.uint64(removed_leaves[tree, lane]))
                    total += leaf_values[tree, np.uint64(leaf)]
                sums[query, np.uint64(start) + lane] = total
    return sums
