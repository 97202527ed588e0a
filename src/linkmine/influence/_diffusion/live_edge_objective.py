"""The mean spread over a fixed set of worlds, as a submodular function of the seed set."""

import numpy as np

from linkmine.influence._diffusion.live_edge_sampling import get_world_batch_size
from linkmine.influence._diffusion.monte_carlo import (
    NEVER_RESET,
    RESET_AFTER_GROUP,
    SeedGroups,
    SimulationChunk,
    SimulationScratch,
    Simulator,
)
from linkmine.runtime.arrays import Float64Array, Int64Array, as_readonly
from linkmine.runtime.memory import check_memory
from linkmine.runtime.parallel import run_chunks, split_by_size
from linkmine.runtime.scratch import ScratchPool

_WORK_PER_BATCH = 1 << 22
_MAX_CHUNKS = 8


def estimate_state_bytes(world_count: int, node_count: int) -> int:
    """Return the memory that a `SpreadState` needs."""
    return 8 * node_count * -(-world_count // get_world_batch_size(node_count))


class SpreadState:
    """The nodes that the seeds so far activate in each world. A `SubmodularState`."""

    is_quick_in_bulk = False

    def __init__(self, simulator: Simulator, world_count: int, threads: int) -> None:
        node_count = len(simulator.graph.max_probability)
        check_memory(estimate_state_bytes(world_count, node_count), f"{world_count:,} worlds")
        batch_size = get_world_batch_size(node_count)
        batch_count = -(-world_count // batch_size)
        self._visited = np.zeros((batch_count, node_count), np.uint64)
        self._chunks = split_by_size(world_count, batch_size * -(-batch_count // _MAX_CHUNKS))
        self._simulator, self._world_count, self._threads = simulator, world_count, threads
        self._pool = ScratchPool(lambda: SimulationScratch.allocate(simulator.graph))

    def gains(self, items: Int64Array) -> Float64Array:
        gains, start, size = np.empty(len(items)), 0, 1
        while start < len(items):
            batch = slice(start, start + size)
            gains[batch], work = self._activate(items[batch], RESET_AFTER_GROUP)
            start += size
            size = min(4 * size, size * _WORK_PER_BATCH // (work + 1) + 1)
        return gains

    def add(self, item: int) -> None:
        self._activate(np.array([item]), NEVER_RESET)

    def _activate(self, items: Int64Array, reset_mode: int) -> tuple[Float64Array, int]:
        """Activate each item in turn. Return their mean marginal gains and the work done."""
        seeds = as_readonly(items.astype(np.uint32))
        groups = SeedGroups(np.arange(len(seeds) + 1), seeds, reset_mode)

        def simulate(start: int, stop: int) -> SimulationChunk:
            with self._pool.borrow() as scratch:
                scratch = scratch._replace(visited=self._visited)
                return self._simulator.simulate_chunk(start, stop, groups, scratch)

        chunks = run_chunks(simulate, self._chunks, threads=self._threads)
        gain_sums = np.sum([chunk.group_sums[0] for chunk in chunks], axis=0)
        return gain_sums / self._world_count, sum(chunk.work for chunk in chunks)
