"""Fast path for parsing decimals of up to 15 digits, with at most one decimal separator.

Those digits and the power of ten are both exact as floats, so one division rounds correctly
(Clinger, PLDI 1990). With Polars's parser instead, 2M half-star ratings take 1.4 times as long
to read.
"""

import numpy as np

from linkmine.data.ids.string_views import StringViews, unpack_range
from linkmine.runtime.arrays import ByteArray, Float64Array, UInt64Array
from linkmine.runtime.jit import kernel

_MAX_DIGITS = 15
_ZERO, _MINUS = b"0-"


def parse_short_decimals(cells: StringViews, separator: str) -> Float64Array | None:
    """Return the numbers, or None if any cell is longer or has another format."""
    numbers = np.empty(len(cells))
    return numbers if _parse_decimals(cells.text, cells.ranges, ord(separator), numbers) else None


@kernel
def _parse_decimals(
    text: ByteArray, ranges: UInt64Array, separator: int, numbers: Float64Array
) -> bool:
    """Fill ``numbers``, and return False at the first cell that is not a short decimal."""
    for row in range(len(ranges)):
        start, length = unpack_range(ranges[row])
        is_negative = length > 0 and text[start] == _MINUS
        significand = 0
        digit_count = 0
        separator_count = 0
        divisor = 1
        for offset in range(start + is_negative, start + length):
            byte = text[np.uint64(offset)]
            if byte == separator:
                separator_count += 1
            elif _ZERO <= byte <= _ZERO + 9 and digit_count < _MAX_DIGITS:
                significand = 10 * significand + byte - _ZERO
                digit_count += 1
                divisor *= 10 if separator_count else 1
            else:
                return False
        if separator_count > 1 or not digit_count:
            return False
        numbers[row] = -(significand / divisor) if is_negative else significand / divisor
    return True
