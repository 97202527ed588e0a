"""The phases of the Leiden algorithm (Traag, Waltman and van Eck, 2019)."""

from typing import NamedTuple

import numpy as np

from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, OffsetArray
from linkmine.runtime.jit import inlined, kernel, subroutine
from linkmine.runtime.random import random_below

_MIN_RELATIVE_GAIN = 1e-12  # below this, rounding could move a node back and forth forever
_MAX_SHUFFLE_BLOCKS = 4096  # shuffling blocks of nodes preserves a large graph's locality


class Level(NamedTuple):
    """One level's graph: symmetric CSR without self-loops, in any order within a row."""

    indptr: OffsetArray
    indices: IndexArray
    weights: Int64Array | None
    """Integers, since repeated float additions to one cell stall on each other's latency."""
    masses: Float64Array
    """The weight expected between two communities is the product of their masses."""


class RefinedPartition(NamedTuple):
    """A level's subcommunities, which become the nodes of the next level."""

    membership: IndexArray
    members: IndexArray
    member_offsets: OffsetArray
    """Subcommunity ``s`` is ``members[member_offsets[s]:member_offsets[s + 1]]``."""
    entry_offsets: OffsetArray
    masses: Float64Array
    communities: IndexArray


class WeightAccumulator(NamedTuple):
    """A sparse accumulator: the edge weight to each label, and the labels with nonzero weight."""

    weights: Int64Array
    labels: IndexArray


@subroutine
def _allocate_accumulator(n_labels: int) -> WeightAccumulator:
    """Return an empty accumulator for labels below ``n_labels``."""
    return WeightAccumulator(np.zeros(n_labels, np.int64), np.empty(n_labels + 1, np.uint32))


@inlined
def _get_edge_weight(weights: Int64Array | None, edge: int) -> int:
    """Return the weight of ``edge``, or 1 if there are no weights."""
    if weights is None:
        return 1
    return weights[edge]  # type: ignore[no-any-return]


@inlined
def _accumulate_row(
    level: Level, node: np.uint32, labels: IndexArray, accumulator: WeightAccumulator, n_labels: int
) -> int:
    """Add a node's edge weights by neighbour label, and return the new count of labels in use."""
    for edge in range(np.uint64(level.indptr[node]), np.uint64(level.indptr[np.int64(node) + 1])):
        label = labels[level.indices[edge]]
        previous_weight = accumulator.weights[label]
        accumulator.labels[np.uint64(n_labels)] = label
        accumulator.weights[label] = previous_weight + _get_edge_weight(level.weights, edge)
        n_labels += previous_weight == 0
    return n_labels


@kernel
def shuffle_nodes(n_nodes: int, key: np.uint64) -> IndexArray:
    """Return a visiting order: blocks of consecutive nodes, in a Fisher-Yates shuffle."""
    block_size = -(-n_nodes // _MAX_SHUFFLE_BLOCKS)
    blocks = np.empty(-(-n_nodes // block_size), np.int64)
    order = np.empty(n_nodes, np.uint32)
    for block in range(len(blocks)):
        swap_index = random_below(key, block, block + 1)
        blocks[block] = blocks[swap_index]
        blocks[swap_index] = block
    index = 0
    for block in range(len(blocks)):
        first = int(blocks[block]) * block_size
        for node in range(first, min(first + block_size, n_nodes)):
            order[index] = node
            index += 1
    return order


@kernel
def move_nodes(level: Level, order: IndexArray, communities: IndexArray) -> None:
    """Run the local moving phase: move each node to the community with the best modularity gain.

    A node is queued again once its neighbours' moves have used up its community's margin.
    """
    n_nodes = len(communities)
    masses = level.masses
    accumulator = _allocate_accumulator(len(communities))
    community_masses = np.zeros(n_nodes)
    sizes = np.zeros(n_nodes, np.uint32)
    for node in range(n_nodes):
        community_masses[communities[node]] += masses[node]
        sizes[communities[node]] += 1
    empty_communities = np.empty(n_nodes + 1, np.uint32)
    n_empty = 0
    for community in range(n_nodes):
        empty_communities[n_empty] = community
        n_empty += sizes[community] == 0
    queue = np.empty(n_nodes + 1, np.uint32)
    next_queue = np.empty(n_nodes + 1, np.uint32)
    margins = np.full(n_nodes, -1.0)  # over the second-best community; negative while queued
    n_queued = n_nodes
    for index in range(n_nodes):
        queue[index] = order[index]
    while n_queued:
        n_next_queued = 0
        for node in queue[:n_queued]:
            current = communities[node]
            mass = masses[node]
            n_labels = _accumulate_row(level, node, communities, accumulator, 0)
            community_masses[current] -= mass
            current_gain = accumulator.weights[current] - mass * community_masses[current]
            best_community = current
            best_gain = current_gain + _MIN_RELATIVE_GAIN * (abs(current_gain) + mass * mass)
            if best_gain < 0 and sizes[current] > 1:
                best_community = empty_communities[n_empty - 1]
                best_gain = 0.0
            second_gain = 0.0
            accumulator.weights[current] = 0
            for community in accumulator.labels[:n_labels]:
                gain = accumulator.weights[community] - mass * community_masses[community]
                accumulator.weights[community] = 0
                second_gain = max(second_gain, min(gain, best_gain))
                is_better = gain > best_gain
                best_community = community if is_better else best_community
                best_gain = gain if is_better else best_gain
            community_masses[best_community] += mass
            # Halved, since a neighbour's move can lower one gain and raise the other.
            margins[node] = max(best_gain - second_gain, 0.0) / 2
            if best_community == current:
                continue
            n_empty -= sizes[best_community] == 0
            communities[node] = best_community
            sizes[current] -= 1
            sizes[best_community] += 1
            empty_communities[n_empty] = current
            n_empty += sizes[current] == 0
            n_next_queued = _requeue_neighbours(
                level, node, communities, margins, next_queue, n_next_queued
            )
        queue, next_queue = next_queue, queue
        n_queued = n_next_queued


@inlined
def _requeue_neighbours(
    level: Level,
    node: np.uint32,
    communities: IndexArray,
    margins: Float64Array,
    queue: IndexArray,
    n_queued: int,
) -> int:
    """Reduce the margins of neighbours outside ``node``'s community; queue those that run out."""
    for edge in range(np.uint64(level.indptr[node]), np.uint64(level.indptr[np.int64(node) + 1])):
        neighbour = level.indices[edge]
        queue[np.uint64(n_queued)] = neighbour
        previous_margin = margins[neighbour]
        is_outside = communities[neighbour] != communities[node]
        margins[neighbour] = previous_margin - _get_edge_weight(level.weights, edge) * is_outside
        n_queued += (previous_margin >= 0) & (margins[neighbour] < 0)
    return n_queued


@kernel
def refine_partition(level: Level, order: IndexArray, communities: IndexArray) -> IndexArray:
    """Run the refinement phase: merge each singleton into its best adjacent subcommunity."""
    n_nodes = len(communities)
    masses = level.masses
    accumulator = _allocate_accumulator(len(communities))
    refined = np.empty(n_nodes, np.uint32)
    subcommunity_masses = masses.copy()
    is_singleton = np.ones(n_nodes, np.bool_)
    for node in range(n_nodes):
        refined[node] = node
    for node in order:
        if not is_singleton[node]:
            continue
        best_subcommunity = node
        best_gain = 0.0
        n_labels = _accumulate_row(level, node, refined, accumulator, 0)
        for subcommunity in accumulator.labels[:n_labels]:
            gain = (
                accumulator.weights[subcommunity] - masses[node] * subcommunity_masses[subcommunity]
            )
            accumulator.weights[subcommunity] = 0
            is_better = (gain > best_gain) & (communities[subcommunity] == communities[node])
            best_subcommunity = subcommunity if is_better else best_subcommunity
            best_gain = gain if is_better else best_gain
        if best_subcommunity != node:
            refined[node] = best_subcommunity
            is_singleton[node] = False
            is_singleton[best_subcommunity] = False
            subcommunity_masses[best_subcommunity] += masses[node]
    return refined


@kernel
def group_subcommunities(
    level: Level, labels: IndexArray, communities: IndexArray
) -> RefinedPartition:
    """Group the nodes by their refined ``labels``, each of which lies within one community."""
    membership, n_subcommunities = _renumber_labels(labels)
    node_communities, _ = _renumber_labels(communities)
    # Sizes are shifted by two, so that advancing the cursors below yields the final offsets.
    member_offsets = np.zeros(n_subcommunities + 2, np.int64)
    entry_offsets = np.zeros(n_subcommunities + 1, np.int64)
    masses = np.zeros(n_subcommunities)
    parent_communities = np.empty(n_subcommunities, np.uint32)
    for node, subcommunity in enumerate(membership):
        member_offsets[np.int64(subcommunity) + 2] += 1
        entry_offsets[np.int64(subcommunity) + 1] += level.indptr[node + 1] - level.indptr[node]
        masses[subcommunity] += level.masses[node]
        parent_communities[subcommunity] = node_communities[node]
    for subcommunity in range(n_subcommunities):
        member_offsets[subcommunity + 2] += member_offsets[subcommunity + 1]
        entry_offsets[subcommunity + 1] += entry_offsets[subcommunity]
    members = np.empty(len(labels), np.uint32)
    cursors = member_offsets[1:]
    for node, subcommunity in enumerate(membership):
        members[cursors[subcommunity]] = node
        cursors[subcommunity] += 1
    return RefinedPartition(
        membership, members, member_offsets[:-1], entry_offsets, masses, parent_communities
    )


@subroutine
def _renumber_labels(labels: IndexArray) -> tuple[IndexArray, int]:
    """Return ``labels`` renumbered consecutively from 0, and the number of distinct ones."""
    new_labels = np.zeros(len(labels), np.uint32)
    renumbered = labels.copy()
    n_used = 0
    for label in labels:
        new_labels[label] = 1
    for index, is_used in enumerate(new_labels):
        new_labels[index] = n_used
        n_used += int(is_used)
    for node, label in enumerate(labels):
        renumbered[node] = new_labels[label]
    return renumbered, n_used


@kernel
def aggregate_rows(
    start: int, stop: int, level: Level, refined: RefinedPartition, indptr: OffsetArray
) -> tuple[IndexArray, Int64Array]:
    """Run the aggregation phase: return the next level's indices and weights for a row range.

    Each row's degree is written to ``indptr[row + 1]``.
    """
    capacity = refined.entry_offsets[stop] - refined.entry_offsets[start] + 1
    indices = np.empty(capacity, np.uint32)
    weights = np.empty(capacity, np.int64)
    accumulator = _allocate_accumulator(len(indptr))
    n_edges = 0
    for subcommunity in range(start, stop):
        n_labels = 0
        row_start = n_edges
        for node in refined.members[
            refined.member_offsets[subcommunity] : refined.member_offsets[subcommunity + 1]
        ]:
            n_labels = _accumulate_row(level, node, refined.membership, accumulator, n_labels)
        for neighbour in accumulator.labels[:n_labels]:
            indices[np.uint64(n_edges)] = neighbour
            weights[np.uint64(n_edges)] = accumulator.weights[neighbour]
            accumulator.weights[neighbour] = 0
            n_edges += neighbour != subcommunity
        indptr[subcommunity + 1] = n_edges - row_start
    return indices[:n_edges], weights[:n_edges]
