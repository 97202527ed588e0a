"""Monte Carlo simulation of diffusion, with common random numbers for all seed sets."""

from dataclasses import dataclass
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from linkmine.influence._diffusion.batch_scheduler import BatchScheduler
from linkmine.influence._diffusion.live_edge_sampling import (
    LiveEdgeGraph,
    TraversalScratch,
    clear_visited,
    enqueue_node,
    expand_frontier,
    unpack_entry,
)
from linkmine.influence._diffusion.model import DiffusionModel
from linkmine.runtime.arrays import Float64Array, IndexArray, Int64Array, UInt64Array, as_readonly
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks
from linkmine.runtime.progress import Progress
from linkmine.runtime.random import draw_stream_key, random_bits
from linkmine.runtime.scratch import ScratchPool

RESET_AFTER_RUN, RESET_AFTER_GROUP, NEVER_RESET = range(3)


class SeedGroups(NamedTuple):
    """Seeds to activate group by group. Group ``i`` is ``seeds[indptr[i]:indptr[i + 1]]``."""

    indptr: Int64Array
    seeds: IndexArray
    reset_mode: int
    """When the nodes that a group activates become inactive again."""


class SimulationChunk(NamedTuple):
    """The spread of each run in a chunk, and sums over those runs."""

    spreads: Float64Array
    group_sums: Float64Array
    """For each seed group, its marginal gain (row 0) and the squared spread so far (row 1)."""
    step_sums: Float64Array
    work: int


@dataclass(frozen=True)
class SimulationResult:
    """The spread of each run, and means over the runs."""

    spreads: Float64Array
    gains: Float64Array
    stderrs: Float64Array
    """The standard error of the spread after each seed group."""
    step_gains: Float64Array
    activation_probabilities: Float64Array
    work: int


class SimulationScratch(NamedTuple):
    """One thread's buffers and accumulators."""

    traversal: TraversalScratch
    visited: UInt64Array
    """One row under `RESET_AFTER_RUN`, and otherwise one for each batch of worlds."""
    activation_counts: Int64Array
    step_sums: Float64Array

    @classmethod
    def allocate(cls, graph: LiveEdgeGraph) -> SimulationScratch:
        node_count = len(graph.max_probability)
        return cls(
            traversal=TraversalScratch.allocate(graph),
            visited=np.zeros((1, node_count), np.uint64),
            activation_counts=np.zeros(node_count, np.int64),
            step_sums=np.zeros(node_count + 1),
        )


class Simulator:
    """Simulates diffusion in one fixed, unbounded sequence of worlds."""

    def __init__(self, model: DiffusionModel) -> None:
        self.graph, self._key = model.forward_graph, draw_stream_key(model.rng)
        self._threads = model.threads
        weights = model.node_weights
        self._weights = as_readonly(np.empty(0) if weights is None else weights)

    def simulate(
        self,
        seeds: IndexArray,
        runs: int,
        *,
        initial_count: int,
        max_work: float = inf,
        min_runs: int = 16,
    ) -> SimulationResult:
        """Activate the first ``initial_count`` seeds together, and then the others one by one.

        Stops short of ``runs`` once it has reached both ``max_work`` and ``min_runs``.
        """
        indptr = np.append(0, np.arange(initial_count, len(seeds) + 1))
        groups = SeedGroups(indptr, as_readonly(seeds), RESET_AFTER_RUN)
        scheduler = BatchScheduler()
        pool = ScratchPool(lambda: SimulationScratch.allocate(self.graph))
        chunks: list[SimulationChunk] = []

        def draw_chunk(start: int, stop: int) -> SimulationChunk:
            with pool.borrow() as scratch:
                return self.simulate_chunk(start, stop, groups, scratch)

        draw, run_count = partial(run_chunks, draw_chunk, threads=self._threads), 0
        with Progress("Simulating") as progress:
            while run_count < runs and (scheduler.work < max_work or run_count < min_runs):
                chunks += scheduler.draw_batch(draw, runs, max_work - scheduler.work)
                run_count = scheduler.sample_count
                progress.update(max(run_count / runs, scheduler.work / max_work))
        step_sums = np.zeros(max(len(chunk.step_sums) for chunk in chunks))
        for chunk in chunks:
            step_sums[: len(chunk.step_sums)] += chunk.step_sums
        gains, mean_squares = np.sum([chunk.group_sums for chunk in chunks], axis=0) / run_count
        activation_counts = np.sum([scratch.activation_counts for scratch in pool.buffers], axis=0)
        return SimulationResult(
            spreads=np.concatenate([chunk.spreads for chunk in chunks]),
            gains=gains,
            stderrs=np.sqrt((mean_squares - gains.cumsum() ** 2).clip(0) / (run_count - 1)),
            step_gains=step_sums / run_count,
            activation_probabilities=activation_counts / run_count,
            work=scheduler.work,
        )

    def simulate_chunk(
        self, start: int, stop: int, groups: SeedGroups, scratch: SimulationScratch
    ) -> SimulationChunk:
        """Simulate worlds ``start`` to ``stop`` on the calling thread."""
        spreads, group_sums, step_count, work = _simulate_worlds(
            start, stop, self.graph, self._key, self._weights, groups, scratch
        )
        step_sums = scratch.step_sums[:step_count].copy()
        scratch.step_sums[:step_count] = 0
        return SimulationChunk(spreads, group_sums, step_sums, work)


@kernel
def _simulate_worlds(
    start: int,
    stop: int,
    graph: LiveEdgeGraph,
    key: np.uint64,
    node_weights: Float64Array,
    groups: SeedGroups,
    scratch: SimulationScratch,
) -> tuple[Float64Array, Float64Array, int, int]:
    """Return `SimulationChunk`'s ``spreads`` and ``group_sums``, the step count and the work."""
    indptr, seeds, reset_mode = groups
    traversal, visited_by_batch, activation_counts, step_sums = scratch
    world_keys = traversal.world_keys
    queue = traversal.queue
    group_count = len(indptr) - 1
    spreads = np.zeros(stop - start)
    group_sums = np.zeros((2, group_count))
    no_sentinels = np.zeros(0, np.bool_)
    batch_size = len(world_keys)
    step_count = 1
    work = 0
    for first in range(start, stop, batch_size):
        visited = visited_by_batch[0 if reset_mode == RESET_AFTER_RUN else first // batch_size]
        batch_spreads = spreads[first - start : first - start + batch_size]
        tail = 0
        for world in range(len(batch_spreads)):
            world_keys[world] = random_bits(key, first + world)
        for group in range(group_count):
            head = tail
            step = 0
            for seed in seeds[indptr[group] : indptr[group + 1]]:
                for world in range(len(batch_spreads)):
                    tail = enqueue_node(seed, np.uint64(world), visited, queue, tail)
            while head < tail:
                gain = _count_active(
                    queue[head:tail], node_weights, batch_spreads, activation_counts
                )
                group_sums[0, group] += gain
                step_sums[step] += gain
                step += 1
                end = tail
                tail, _, step_work = expand_frontier(
                    graph, traversal, visited, head, tail, no_sentinels, np.uint64(0)
                )
                head = end
                work += step_work
                step_count = max(step_count, step)
            for spread in batch_spreads:
                group_sums[1, group] += spread * spread
            is_last = group == group_count - 1
            if reset_mode == RESET_AFTER_GROUP or (reset_mode == RESET_AFTER_RUN and is_last):
                clear_visited(queue[:tail], visited)
                tail = 0
    return spreads, group_sums, step_count, work


@inlined
def _count_active(
    frontier: UInt64Array, node_weights: Float64Array, spreads: Float64Array, counts: Int64Array
) -> float:
    """Add newly activated nodes to ``spreads`` and ``counts``, and return their total weight."""
    total = 0.0
    for entry in frontier:
        node, world = unpack_entry(entry)
        weight = node_weights[node] if len(node_weights) else 1.0
        spreads[world] += weight
        counts[node] += 1
        total += weight
    return total
