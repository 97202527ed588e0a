"""An open-addressing hash table of itemsets, with additive Zobrist hashing.

An itemset's hash is the sum of its items' random keys, so a subset's hash is one subtraction away.
The table is rebuilt with new keys until no two itemsets collide. Looking up an itemset that is
known to be present, as every subset of a frequent itemset is, is therefore exact.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from linkmine.rules._mining.itemset_table import ItemsetTable
from linkmine.runtime.arrays import UInt64Array
from linkmine.runtime.intrinsics import prefetch
from linkmine.runtime.jit import inlined, kernel

_PREFETCH_DISTANCE = 16


class ItemsetHashTable(NamedTuple):
    """The Zobrist key of each item, the hash of each itemset, and the slots.

    A slot is two words: the hash, and ``(row + 1) << 32 | count``, which is 0 in an empty slot.
    """

    keys: UInt64Array
    hashes: UInt64Array
    slots: UInt64Array


def build_hash_table(itemsets: ItemsetTable, item_count: int) -> ItemsetHashTable:
    """Index ``itemsets``, which must be distinct."""
    for seed in count():
        keys = _draw_zobrist_keys(item_count, seed)
        slots = np.zeros((1 << (2 * itemsets.row_count).bit_length(), 2), np.uint64)
        hash_table = ItemsetHashTable(keys, np.empty(itemsets.row_count, np.uint64), slots)
        if _insert_itemsets(itemsets, hash_table):
            break
    return hash_table


def _draw_zobrist_keys(item_count: int, seed: int) -> UInt64Array:
    return np.random.default_rng(seed).integers(0, 2**64, item_count, np.uint64)


@kernel
def _insert_itemsets(itemsets: ItemsetTable, hash_table: ItemsetHashTable) -> bool:
    """Hash and insert every itemset. Return False if two hashes collide."""
    indptr, indices, counts = itemsets
    keys, hashes, slots = hash_table
    for row in range(len(counts)):
        set_hash = np.uint64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            set_hash += keys[indices[entry]]
        hashes[row] = set_hash
    for row in range(len(counts)):
        prefetch_slot(slots, hashes[min(row + _PREFETCH_DISTANCE, len(counts) - 1)])
        slot = _find_slot(slots, hashes[row])
        if slots[slot, 1]:
            return False
        slots[slot, 0] = hashes[row]
        slots[slot, 1] = np.uint64(row + 1) << np.uint64(32) | np.uint64(counts[row])
    return True


@inlined
def _find_slot(slots: UInt64Array, set_hash: np.uint64) -> np.uint64:
    """Probe linearly for the slot with ``set_hash``, or else the first empty one."""
    mask = np.uint64(len(slots) - 1)
    slot = set_hash & mask
    while slots[slot, 0] != set_hash and slots[slot, 1]:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def prefetch_slot(slots: UInt64Array, set_hash: np.uint64) -> None:
    """Prefetch the first slot that a lookup of ``set_hash`` probes."""
    prefetch(slots, np.uint64(2) * (set_hash & np.uint64(len(slots) - 1)))


@inlined
def get_count(slots: UInt64Array, set_hash: np.uint64) -> int:
    """Return the support count of the itemset with ``set_hash``, or 0."""
    return int(np.int64(np.uint32(slots[_find_slot(slots, set_hash), 1])))


@inlined
def find_row(slots: UInt64Array, set_hash: np.uint64) -> int:
    """Return the row of the itemset with ``set_hash``, or -1."""
    return int(np.int64(slots[_find_slot(slots, set_hash), 1] >> np.uint64(32))) - 1
