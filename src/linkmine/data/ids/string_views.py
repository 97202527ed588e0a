"""Zero-copy string views: byte ranges of one buffer, which kernels can read."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.runtime.arrays import ByteArray, Int64Array, UInt64Array, as_readonly
from linkmine.runtime.errors import InputError
from linkmine.runtime.intrinsics import LOW_BIT_OF_EACH_BYTE, load_word
from linkmine.runtime.jit import inlined, kernel

PADDING = bytes(8)
"""The suffix of every buffer, so that a 64-bit load at any offset stays in bounds."""

_LENGTH_BITS = np.uint64(28)
_MAX_LENGTH = np.uint64((1 << 28) - 1)
_ZERO, _MINUS = ord("0"), ord("-")


@dataclass(frozen=True, eq=False)
class StringViews:
    """A column of UTF-8 strings. Each of ``ranges`` packs a start in ``text`` and a length."""

    text: ByteArray
    ranges: UInt64Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", as_readonly(self.text))
        object.__setattr__(self, "ranges", as_readonly(self.ranges))

    @classmethod
    def from_series(cls, strings: pl.Series) -> Self:
        """Copy Polars strings. A null becomes an empty string."""
        lengths = strings.str.len_bytes().fill_null(0).to_numpy().astype(np.uint64)
        if lengths.max(initial=0) > _MAX_LENGTH:
            raise InputError(f"an id is past the limit of {_MAX_LENGTH:,} bytes")
        text = strings.str.join("").cast(pl.Binary).item() + PADDING
        return cls(
            np.frombuffer(text, np.uint8), (lengths.cumsum() - lengths) << _LENGTH_BITS | lengths
        )

    @classmethod
    def from_words(cls, words: Int64Array) -> Self:
        """View each integer as an 8-byte string."""
        starts = np.arange(0, 8 * len(words), 8, dtype=np.uint64)
        return cls(np.append(words, 0).view(np.uint8), starts << _LENGTH_BITS | np.uint64(8))

    def __len__(self) -> int:
        return len(self.ranges)

    def __getitem__(self, rows: slice | NDArray[Any]) -> StringViews:
        return StringViews(self.text, self.ranges[rows])

    def get_starts(self) -> UInt64Array:
        return self.ranges >> _LENGTH_BITS

    def get_lengths(self) -> UInt64Array:
        return self.ranges & _MAX_LENGTH

    def starts_with(self, character: str) -> NDArray[np.bool_]:
        """Return a mask of the strings that start with the ASCII ``character``."""
        is_match: NDArray[np.bool_] = self.text[self.get_starts().view(np.int64)] == ord(character)
        return is_match & (self.get_lengths() > 0)

    def find(self, string: str) -> Int64Array:
        """Return the indices of the strings that equal ``string``."""
        query = string.encode()
        rows = np.flatnonzero(self.get_lengths() == len(query))
        for offset, byte in enumerate(query):
            if len(rows):
                starts = (self.ranges[rows] >> _LENGTH_BITS).view(np.int64)
                rows = rows[self.text[offset:][starts] == byte]
        return rows

    def extend_to(self, later: StringViews) -> StringViews:
        """Extend each non-empty string to the end of its row of ``later``, in the same buffer."""
        lengths = (later.get_starts() + later.get_lengths() - self.get_starts()) * (
            self.get_lengths() > 0
        )
        return StringViews(self.text, self.get_starts() << _LENGTH_BITS | lengths)

    def drop_first_byte(self, rows: Int64Array) -> StringViews:
        """Remove the first byte of the strings at ``rows``."""
        ranges = self.ranges.copy()
        ranges[rows] += (np.uint64(1) << _LENGTH_BITS) - np.uint64(1)
        return StringViews(self.text, ranges)

    def to_list(self) -> list[str]:
        """Return Python strings. For few rows this is faster than `to_series`."""
        text = self.text.data
        pairs = zip(self.get_starts().tolist(), self.get_lengths().tolist(), strict=True)
        return [str(text[start : start + length], "utf-8") for start, length in pairs]

    def to_series(self) -> pl.Series:
        """Return Polars strings, with null for an empty one."""
        lengths = self.get_lengths()
        buffer = pl.lit(pl.Series([self.text.tobytes()]))
        slices = buffer.bin.slice(pl.Series(self.get_starts()), pl.Series(lengths))
        strings = pl.select(slices.cast(pl.String)).to_series()
        return strings if lengths.all() else strings.set(pl.Series(lengths == 0), None)

    def to_integers(self) -> Int64Array | None:
        """Parse the strings as int64, or return None unless every one round-trips exactly."""
        integers = np.empty(len(self), np.int64)
        return integers if _parse_integers(self.text, self.ranges, integers) else None


type Cells = pl.Series | StringViews
"""A batch of one column: a typed Series, or views into a text file."""


def as_series(cells: Cells) -> pl.Series:
    """Convert ``cells`` to a Polars Series."""
    return cells.to_series() if isinstance(cells, StringViews) else cells


@inlined
def pack_range(start: int, length: int) -> np.uint64:
    """Pack ``start`` and ``length`` into an element of `StringViews.ranges`."""
    return np.uint64(start) << _LENGTH_BITS | np.uint64(length)


@inlined
def unpack_range(packed: np.uint64) -> tuple[Any, Any]:
    """Return the start and length in an element of `StringViews.ranges`."""
    return np.int64(packed >> _LENGTH_BITS), np.int64(packed & _MAX_LENGTH)


@kernel
def _parse_integers(text: ByteArray, ranges: UInt64Array, integers: Int64Array) -> bool:
    """Fill ``integers``. Return False at the first string that is not a canonical int64."""
    for row in range(len(ranges)):
        start, length = unpack_range(ranges[row])
        is_negative = text[np.uint64(start)] == _MINUS
        if is_negative:
            start += 1
            length -= 1
        has_leading_zero = text[np.uint64(start)] == _ZERO and (length > 1 or is_negative)
        if has_leading_zero or not 0 < length <= 19:
            return False
        head_length = ((length - 1) & 7) + 1
        value, error_bits = _parse_digits(text, start, head_length)
        if length > 8:
            for group_start in range(start + head_length, start + length, 8):
                group_value, group_error_bits = _parse_digits(text, group_start, 8)
                value = value * np.uint64(10**8) + group_value
                error_bits |= group_error_bits
            error_bits |= (value - np.uint64(is_negative)) >> np.uint64(63)  # overflow
        if error_bits:
            return False
        integers[row] = -np.int64(value) if is_negative else np.int64(value)
    return True


@inlined
def _parse_digits(text: ByteArray, start: int, length: int) -> tuple[np.uint64, np.uint64]:
    """Parse up to eight digits with SWAR. The second result is nonzero for any non-digit."""
    digits = (load_word(text, start) ^ LOW_BIT_OF_EACH_BYTE * np.uint64(_ZERO)) << np.uint64(
        64 - 8 * length
    )
    error_bits = (
        digits | digits + LOW_BIT_OF_EACH_BYTE * np.uint64(6)
    ) & LOW_BIT_OF_EACH_BYTE * np.uint64(0xF0)
    pairs = (digits * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    quads = (pairs * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return quads * np.uint64(10_000 << 32 | 1) >> np.uint64(32), error_bits
