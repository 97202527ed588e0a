"""Fast path for parsing ISO 8601 times: ``2024-03-31``, with an optional ``T23:59:59.5Z``.

With Polars's parser instead, 2M timed events take 3.7 times as long to read.
"""

import numpy as np

from linkmine.data.ids.string_views import StringViews, unpack_range
from linkmine.runtime.arrays import ByteArray, Float64Array, UInt64Array
from linkmine.runtime.jit import inlined, kernel

_TEMPLATE = np.frombuffer(b"0000-00-00T00:00:00.000000", np.uint8)
_DATE_LENGTH, _DATETIME_LENGTH = len("0000-00-00"), len("0000-00-00T00:00:00")
_ZERO, _SPACE, _UTC = b"0 Z"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_UNIX_EPOCH_DAY = 719_162


def parse_iso_times(cells: StringViews) -> Float64Array | None:
    """Return Unix seconds, or None if any cell has another format or is not a valid time."""
    seconds = np.empty(len(cells))
    return seconds if _parse_timestamps(cells.text, cells.ranges, seconds) else None


@kernel
def _parse_timestamps(text: ByteArray, ranges: UInt64Array, seconds: Float64Array) -> bool:
    """Fill ``seconds``, and return False at the first cell that does not match ``_TEMPLATE``."""
    for row in range(len(ranges)):
        start, length = unpack_range(ranges[row])
        length -= length > _DATETIME_LENGTH and text[start + length - 1] == _UTC
        if not (
            length in (_DATE_LENGTH, _DATETIME_LENGTH)
            or _DATETIME_LENGTH + 1 < length <= len(_TEMPLATE)
        ):
            return False
        cell = text[start : start + length]
        for offset, byte in enumerate(cell):
            expected = _TEMPLATE[offset]
            is_digit = expected == _ZERO and _ZERO <= byte <= _ZERO + 9
            if not (is_digit or byte == expected or (offset == _DATE_LENGTH and byte == _SPACE)):
                return False
        year = _parse_digits(cell, 0, 4)
        month = _parse_digits(cell, 5, 7)
        day = _parse_digits(cell, 8, 10)
        hour = _parse_digits(cell, 11, 13)
        minute = _parse_digits(cell, 14, 16)
        second = _parse_digits(cell, 17, 19)
        if not (year > 1000 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60):
            return False
        days = _count_days_since_epoch(year, month) + day - 1
        if day == 0 or days >= _count_days_since_epoch(year, month + 1):
            return False
        whole_seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
        seconds[row] = (
            whole_seconds * 10**6 + _parse_digits(cell, _DATETIME_LENGTH + 1, len(_TEMPLATE))
        ) / 1e6
    return True


@inlined
def _parse_digits(cell: ByteArray, start: int, stop: int) -> int:
    """Parse the digits in ``cell[start:stop]``, padded with zeros past the end of the cell."""
    number = 0
    for offset in range(start, stop):
        number = 10 * number + (cell[offset] - _ZERO if offset < len(cell) else 0)
    return number


@inlined
def _count_days_since_epoch(year: int, month: int) -> int:
    """Count the days from 1970-01-01 to the first day of ``month``, which is from 1 to 13."""
    last_february = year - (month <= 2)
    leap_days = last_february // 4 - last_february // 100 + last_february // 400
    return int(365 * (year - 1) + leap_days + _DAYS_BEFORE_MONTH[month - 1] - _UNIX_EPOCH_DAY)
