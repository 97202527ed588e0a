"""Evenly spaced blocks of whole lines from a seekable UTF-8 stream."""

import os
from typing import IO

_MAX_WINDOW_SIZE = 1 << 22


def sample_line_blocks(stream: IO[bytes], block_count: int, block_size: int) -> list[str]:
    """Return the last ``block_size`` bytes or so of each of ``block_count`` equal ranges.

    A block grows until it has one whole line. A range without one yields no block.
    """
    size = stream.seek(0, os.SEEK_END)
    blocks = []
    min_offset = 0  # the line break that ends the previous block
    for index in range(1, block_count + 1):
        end, window_size = size * index // block_count, block_size
        while True:
            start = stream.seek(max(end - window_size, min_offset))
            window = stream.read(end - start)
            normalised = window.replace(b"\r", b"\n")
            first = normalised.find(b"\n") + 1
            last = len(window) if end == size else normalised.rfind(b"\n") + 1
            if first and (lines := window[first:last].lstrip(b"\r\n")):
                blocks.append(lines.decode().replace("\r\n", "\n").replace("\r", "\n"))
                min_offset = start + last - 1
                break
            if start == min_offset or window_size >= _MAX_WINDOW_SIZE:
                break
            window_size = 2 * window_size + 1
    return blocks
