"""Random graph models with independent edges."""

from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement, product
from math import log1p, sqrt
from typing import Any

import numpy as np

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import MAX_IDS
from linkmine.data.shapes import check_ordered
from linkmine.generate._base import build_graph, prepare_generator
from linkmine.runtime.allocator import get_allocator
from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.random import draw_stream_key, random_float32
from linkmine.runtime.validation import check_float, check_int
from linkmine.sparse.csr import expand_indptr

_MAX_BLOCKS = 1000
_DRAW_BATCH_SIZE = 1 << 20
_MAX_GAP = 2.0**62


def erdos_renyi(
    n: int,
    p: float | None = None,
    *,
    m: int | None = None,
    directed: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> Graph:
    """Generate an Erdős-Rényi graph on ``n`` nodes: G(n, p), or G(n, m).

    Each pair is an edge with probability ``p``, or else ``m`` pairs are drawn uniformly.

    Examples
    --------
    >>> erdos_renyi(100, m=250)
    <Graph: 100 nodes, 250 edges, undirected>
    """
    n = check_int("n", n, 1, MAX_IDS)
    n_pairs = _count_pairs(n, directed)
    if (p is None) == (m is None):
        raise InputError("give exactly one of p, the edge probability, and m, the edge count")
    if m is None:
        p = check_float("p", p, 0.0, 1.0)
        rng = prepare_generator("Erdős-Rényi", n, n_pairs * p, seed)
        pairs = sample_bernoulli_indices(n_pairs, p, rng)
    else:
        m = check_int("m", m, 0, n_pairs)
        pairs = _sample_pairs_uniformly(n_pairs, m, prepare_generator("Erdős-Rényi", n, m, seed))
    sources, targets = _decode_pairs(pairs, n, directed)
    return build_graph("Erdős-Rényi", n, sources, targets, directed=directed, threads=threads)


def _sample_pairs_uniformly(n_pairs: int, n_edges: int, rng: np.random.Generator) -> Int64Array:
    """Oversample by Bernoulli trials, and drop the surplus uniformly at random."""
    pairs = np.empty(0, np.int64)
    while len(pairs) < n_edges:
        probability = min((n_edges + 4 * sqrt(n_edges)) / n_pairs, 1)
        pairs = sample_bernoulli_indices(n_pairs, probability, rng)
    is_kept = get_allocator().empty(len(pairs), np.bool_)
    is_kept.fill(True)
    is_kept[rng.choice(len(pairs), len(pairs) - n_edges, replace=False)] = False
    return get_allocator().take(pairs, is_kept)


def stochastic_blocks(
    sizes: Sequence[int],
    chances: Any,
    *,
    directed: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> Graph:
    """Generate a stochastic block model graph, with edge probabilities ``chances[i][j]``.

    That is the probability of an edge from a node of block ``i`` to one of block ``j``. The nodes
    are numbered block by block, and there may be up to 1,000 blocks.
    """
    check_ordered(sizes, "sizes")
    sizes = [check_int("a block's size", size, 1, MAX_IDS) for size in sizes]
    n_blocks = check_int("the number of blocks", len(sizes), 1, _MAX_BLOCKS)
    chances = np.asarray(chances, float)
    if chances.shape != (n_blocks, n_blocks) or not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"chances must be a {n_blocks} x {n_blocks} matrix of numbers from 0 to 1")
    if not directed and not np.array_equal(chances, chances.T):
        raise InputError("chances must be symmetric, unless the graph is directed")
    model, n_edges = "stochastic blocks", sizes @ chances @ sizes / (1 if directed else 2)
    rng = prepare_generator(model, sum(sizes), n_edges, seed)
    block_starts = [0, *accumulate(sizes)]
    allocator = get_allocator()
    endpoints = []
    blocks = range(n_blocks)
    for source_block, target_block in (
        product(blocks, blocks) if directed else combinations_with_replacement(blocks, 2)
    ):
        probability = chances[source_block, target_block]
        n_rows, n_columns = sizes[source_block], sizes[target_block]
        if source_block == target_block:
            pairs = sample_bernoulli_indices(_count_pairs(n_rows, directed), probability, rng)
            sources, targets = _decode_pairs(pairs, n_rows, directed)
        else:
            pairs = sample_bernoulli_indices(n_rows * n_columns, probability, rng)
            sources, targets = allocator.empty((2, len(pairs)), np.uint32)
            np.divmod(pairs, n_columns, out=(sources, targets), casting="unsafe")
        sources += block_starts[source_block]
        targets += block_starts[target_block]
        endpoints.append((sources, targets))
    sources, targets = map(allocator.concatenate, zip(*endpoints, strict=True))
    return build_graph(model, sum(sizes), sources, targets, directed=directed, threads=threads)


def chung_lu(degrees: Any, *, seed: int = 0, threads: int | None = None) -> Graph:
    """Generate a Chung-Lu graph with the expected ``degrees``.

    Nodes ``i`` and ``j`` are adjacent with probability ``1 - exp(-degrees[i] * degrees[j] /
    sum(degrees))``. A node's expected degree is lower than requested where such a probability
    approaches 1.
    """
    weights = np.asarray(degrees, float)
    if weights.ndim != 1 or not len(weights) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("degrees must be a list of finite numbers, none of them negative")
    rng = prepare_generator("Chung-Lu", len(weights), weights.sum() / 2, seed)
    n_edges = rng.poisson(weights.sum() / 2)
    probabilities = weights / (weights.sum() or 1)
    counts = (rng.multinomial(n_edges, probabilities) for _ in range(2))
    sources, targets = (expand_indptr(np.append(0, count.cumsum())) for count in counts)
    rng.shuffle(targets)
    return build_graph("Chung-Lu", len(weights), sources, targets, directed=False, threads=threads)


def rmat(
    scale: int,
    m: int,
    shares: Sequence[float] = (0.57, 0.19, 0.19, 0.05),
    *,
    directed: bool = True,
    seed: int = 0,
    threads: int | None = None,
) -> Graph:
    """Generate an R-MAT graph on ``2 ** scale`` nodes from ``m`` recursive quadrant draws.

    ``shares`` are the quadrant probabilities, by default Graph500's. Self-loops and duplicate edges
    are dropped.
    """
    scale = check_int("scale", scale, 1, 30)
    m = check_int("m", m, 0)
    shares = [check_float("each of shares", probability, 0.0, 1.0) for probability in shares]
    thresholds = np.cumsum(shares, dtype=np.float32)
    if len(thresholds) != 4 or abs(thresholds[-1] - 1) > 1e-6:
        raise InputError("shares must be four numbers that add up to 1")
    key = draw_stream_key(prepare_generator("R-MAT", 2**scale, m, seed))
    endpoints = get_allocator().empty((2, m), np.uint32)
    chunks = split_evenly(m, cost=scale)
    run_chunks(_sample_rmat_edges, chunks, key, scale, thresholds, endpoints, threads=threads)
    return build_graph("R-MAT", 2**scale, *endpoints, directed=directed, threads=threads)


@kernel
def _sample_rmat_edges(
    start: int,
    stop: int,
    key: np.uint64,
    scale: int,
    thresholds: Float32Array,
    endpoints: IndexArray,
) -> None:
    """Draw one bit of both endpoints per level. ``thresholds`` are cumulative probabilities."""
    first = thresholds[0]
    second = thresholds[1]
    third = thresholds[2]
    for edge in range(start, stop):
        source = 0
        target = 0
        for level in range(scale):
            draw = random_float32(key, edge * scale + level)
            source += int(draw >= second) << level
            # The second and fourth quadrants form the right half.
            target += int((draw >= first) ^ (draw >= second) ^ (draw >= third)) << level
        endpoints[0, edge] = source
        endpoints[1, edge] = target


def sample_bernoulli_indices(
    n_trials: int, probability: float, rng: np.random.Generator
) -> Int64Array:
    """Return the indices of the successful Bernoulli trials, by geometric skipping."""
    if probability in (0, 1):
        return get_allocator().arange(0, n_trials if probability else 0, np.int64)
    batches, last = [], -1
    while last < n_trials:
        expected = min((n_trials - last) * probability, _DRAW_BATCH_SIZE)
        exponentials = rng.standard_exponential(int(expected + 4 * sqrt(expected)) + 1)
        indices = _accumulate_gaps(last, exponentials, -log1p(-probability), n_trials)
        batches.append(get_allocator().spill(indices))
        last = int(batches[-1][-1])
    indices = get_allocator().concatenate(batches)
    return indices[: np.searchsorted(indices, n_trials)]


@kernel
def _accumulate_gaps(
    last: int, exponentials: Float64Array, rate: float, n_trials: int
) -> Int64Array:
    """Turn exponential draws into trial indices after ``last``, capped at ``n_trials``."""
    indices = np.empty(len(exponentials), np.int64)
    scale = min(1 / rate, 1e300)
    for draw, exponential in enumerate(exponentials):
        last = min(last + 1 + int(min(exponential * scale, _MAX_GAP)), n_trials)
        indices[draw] = last
    return indices


def _count_pairs(n_nodes: int, directed: bool) -> int:
    return n_nodes * (n_nodes - 1) // (1 if directed else 2)


def _decode_pairs(pairs: Int64Array, n_nodes: int, directed: bool) -> tuple[Any, Any]:
    """Convert pair indices to sources and targets."""
    sources, targets = get_allocator().empty((2, len(pairs)), np.uint32)
    arguments = pairs, n_nodes, directed, sources, targets
    run_chunks(_decode_pair_range, split_evenly(len(pairs)), *arguments, threads=1)
    return sources, targets


@kernel
def _decode_pair_range(
    start: int,
    stop: int,
    pairs: Int64Array,
    n_nodes: int,
    directed: bool,
    rows: IndexArray,
    columns: IndexArray,
) -> None:
    """Decode pair indices: off-diagonal cells by column, or if undirected lower ones by row."""
    if directed:
        for index in range(start, stop):
            column, row = divmod(pairs[index], n_nodes - 1)
            rows[index] = row + (row >= column)
            columns[index] = column
        return
    for cell in range(np.uint64(start), np.uint64(stop)):
        row = int(np.sqrt(2.0 * pairs[cell]))  # the row, or the one before
        row += (row * (row + 1) >> 1) <= pairs[cell]
        rows[cell] = row
        columns[cell] = pairs[cell] - (row * (row - 1) >> 1)
