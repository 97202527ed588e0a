"""A hash table that numbers distinct strings in order of first appearance."""

import secrets
from typing import NamedTuple

import numpy as np

from linkmine.data.ids.string_views import StringViews, pack_range, unpack_range
from linkmine.runtime.arrays import ByteArray, IndexArray, UInt64Array
from linkmine.runtime.intrinsics import load_word, prefetch
from linkmine.runtime.jit import inlined, kernel

_HALF_WORD_BITS = np.uint64(32)
_OFFSET_BITS = np.uint64(36)
_OFFSET_MASK = np.uint64((1 << 36) - 1)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PREFETCH_DISTANCE = 8  # in rows


class _TableState(NamedTuple):
    """The fields of a `StringHashTable`, as a kernel argument."""

    slots: UInt64Array
    pool: UInt64Array
    size: int
    pool_used: int


class StringHashTable:
    """An open-addressing hash table from strings to codes, with a full comparison of each match.

    The pool has one record per string: a header word with its length and code, then its bytes,
    zero-padded to 64-bit words. A slot packs 28 bits of the hash and the record's offset, so a
    lookup usually touches two cache lines, and both are prefetched.
    """

    def __init__(self) -> None:
        self._slots: UInt64Array = np.zeros(1 << 14, np.uint64)
        self._pool: UInt64Array = np.empty(1 << 14, np.uint64)
        self._size = 0
        self._pool_used = 1  # offset 0 is reserved, so that 0 marks an empty slot
        # A random seed prevents hash flooding. The codes do not depend on it.
        self._seed = np.uint64(secrets.randbits(64))

    @property
    def n_bytes(self) -> int:
        return self._slots.nbytes + self._pool.nbytes

    def encode(self, strings: StringViews) -> IndexArray:
        """Return the code of each of ``strings``, inserting those that are new."""
        hashes = np.empty(len(strings), np.uint64)
        codes = np.empty(len(strings), np.uint32)
        _hash_strings(strings.text, strings.ranges, self._seed, hashes)
        row = 0
        while True:
            state = _TableState(self._slots, self._pool, self._size, self._pool_used)
            row, self._size, self._pool_used = _find_or_insert(
                row, strings.text, strings.ranges, hashes, state, codes
            )
            if row == len(strings):
                return codes
            if 2 * self._size >= len(self._slots):
                self._grow_slots()
            else:
                self._pool = np.concatenate([self._pool, np.empty_like(self._pool)])

    def get_strings(self) -> StringViews:
        """Return the distinct strings in code order."""
        ranges = np.empty(self._size, np.uint64)
        _list_records(self._pool, ranges)
        return StringViews(self._pool[: self._pool_used + 1].view(np.uint8), ranges)

    def get_first_words(self) -> UInt64Array:
        """Return the first eight bytes of each of `get_strings`."""
        return self._pool[self.get_strings().get_starts() // 8]

    def _grow_slots(self) -> None:
        strings, hashes = self.get_strings(), np.empty(self._size, np.uint64)
        _hash_strings(strings.text, strings.ranges, self._seed, hashes)
        self._slots = np.zeros(4 * len(self._slots), np.uint64)
        _reinsert_records(hashes, strings.get_starts() // 8 - 1, self._slots)


@inlined
def _load_masked_word(text: ByteArray, start: int, length: int, index: int) -> np.uint64:
    """Return the 64-bit word at ``index`` of a string, zero-padded past its ``length``."""
    padding_bits = np.uint64(max(8 * (8 * index + 8 - length), 0))
    return load_word(text, start + 8 * index) & (~np.uint64(0) >> padding_bits)


@kernel
def _hash_strings(
    text: ByteArray, ranges: UInt64Array, seed: np.uint64, hashes: UInt64Array
) -> None:
    """Fill ``hashes`` with a multiply-xorshift hash of each string."""
    for row in range(len(ranges)):
        start, length = unpack_range(ranges[row])
        state = seed + np.uint64(length)
        for index in range((length + 7) >> 3):
            state = (state ^ _load_masked_word(text, start, length, index)) * _MULTIPLIER
            state ^= state >> _HALF_WORD_BITS
        state *= _MULTIPLIER
        hashes[row] = state ^ (state >> _HALF_WORD_BITS)


@kernel
def _find_or_insert(
    first_row: int,
    text: ByteArray,
    ranges: UInt64Array,
    hashes: UInt64Array,
    state: _TableState,
    codes: IndexArray,
) -> tuple[int, int, int]:
    """Fill ``codes`` from ``first_row`` by linear probing, inserting new strings.

    Returns the next row and the new ``size`` and ``pool_used``. That row is before the end if the
    load factor reached 1/2 or the pool is full.
    """
    slots, pool, size, pool_used = state
    mask = np.uint64(len(slots) - 1)
    last_row = len(ranges) - 1
    for row in range(first_row, len(ranges)):
        prefetch(slots, hashes[np.uint64(min(row + 2 * _PREFETCH_DISTANCE, last_row))] & mask)
        upcoming_hash = hashes[np.uint64(min(row + _PREFETCH_DISTANCE, last_row))]
        prefetch(pool, slots[upcoming_hash & mask] & _OFFSET_MASK)
        start, length = unpack_range(ranges[np.uint64(row)])
        word_count = (length + 7) >> 3
        key_hash = hashes[np.uint64(row)]
        slot = key_hash & mask
        while slots[slot]:
            record = slots[slot] & _OFFSET_MASK
            hash_matches = (slots[slot] ^ key_hash) >> _OFFSET_BITS == 0
            if hash_matches and pool[record] >> _HALF_WORD_BITS == length:
                equal_count = 0
                while equal_count < word_count:
                    stored_word = pool[record + np.uint64(1 + equal_count)]
                    if stored_word != _load_masked_word(text, start, length, equal_count):
                        break
                    equal_count += 1
                if equal_count == word_count:
                    break
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            if 2 * size >= len(slots) or pool_used + word_count + 2 > len(pool):
                return row, size, pool_used
            slots[slot] = key_hash & ~_OFFSET_MASK | np.uint64(pool_used)
            pool[pool_used] = np.uint64(length) << _HALF_WORD_BITS | np.uint64(size)
            for index in range(word_count):
                pool[pool_used + 1 + index] = _load_masked_word(text, start, length, index)
            size += 1
            pool_used += 1 + word_count
        codes[np.uint64(row)] = np.uint32(pool[slots[slot] & _OFFSET_MASK])
    return len(ranges), size, pool_used


@kernel
def _reinsert_records(hashes: UInt64Array, record_offsets: UInt64Array, slots: UInt64Array) -> None:
    """Insert every record into the empty table ``slots``."""
    mask = np.uint64(len(slots) - 1)
    for code in range(len(hashes)):
        slot = hashes[code] & mask
        while slots[slot]:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = hashes[code] & ~_OFFSET_MASK | record_offsets[code]


@kernel
def _list_records(pool: UInt64Array, ranges: UInt64Array) -> None:
    """Fill ``ranges`` with the byte range of each string in ``pool``."""
    record = 1
    for code in range(len(ranges)):
        length = np.int64(pool[record] >> _HALF_WORD_BITS)
        ranges[code] = pack_range(8 * (record + 1), int(length))
        record += 1 + ((int(length) + 7) >> 3)
