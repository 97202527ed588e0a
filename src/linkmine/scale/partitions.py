"""Picklable row partitions, which any process with access to the matrix's file can load."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkmine.runtime.arrays import subsample
from linkmine.runtime.errors import InputError
from linkmine.sparse.csr import CSRMatrix

type PartitionTransform = Callable[[CSRMatrix], CSRMatrix]
"""A picklable transformation that a worker applies to its partition after loading it."""


@dataclass(frozen=True)
class _FileReference:
    path: str
    offset: int
    dtype: str
    length: int
    fingerprint: int

    def load(self) -> NDArray[Any]:
        with suppress(OSError, ValueError):
            array = np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.length))
            if _compute_fingerprint(array) == self.fingerprint:
                return array
        raise InputError(
            f"a worker cannot read the same {self.path}. Save it on storage that all workers share"
        )


@dataclass(frozen=True)
class RowPartition:
    """Rows ``start:stop`` of a matrix. Arrays that are not file-backed are pickled with it."""

    start: int
    stop: int
    n_columns: int
    arrays: tuple[Any, Any, Any]
    recode: PartitionTransform | None

    def load(self) -> CSRMatrix:
        """Load the rows and validate them, because the file may have changed."""
        indptr, indices, weights = (
            array.load() if isinstance(array, _FileReference) else array for array in self.arrays
        )
        shape = self.stop - self.start, self.n_columns
        rows = CSRMatrix.from_untrusted(indptr - indptr[0], indices, weights, shape, signed=True)
        return self.recode(rows) if self.recode else rows


def partition_rows(
    matrix: CSRMatrix, n_partitions: int, recode: PartitionTransform | None = None
) -> list[RowPartition]:
    """Split ``matrix`` into row partitions with approximately equal entry counts."""
    offsets = np.arange(1, n_partitions) * matrix.n_entries // n_partitions
    bounds = sorted({0, *matrix.indptr.searchsorted(offsets).tolist(), matrix.n_rows})
    partitions = []
    for start, stop in pairwise(bounds):
        entries = slice(matrix.indptr[start], matrix.indptr[stop])
        weights = None if matrix.weights is None else _to_file_reference(matrix.weights[entries])
        indptr = _to_file_reference(matrix.indptr[start : stop + 1])
        arrays = indptr, _to_file_reference(matrix.indices[entries]), weights
        partitions.append(RowPartition(start, stop, matrix.n_columns, arrays, recode))
    return partitions


def _to_file_reference(array: NDArray[Any]) -> Any:
    """Return a `_FileReference` if ``array`` is memory-mapped from a named file, else ``array``."""
    base: Any = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    if not (len(array) and isinstance(base, np.memmap) and isinstance(base.filename, str | Path)):
        return array
    offset = base.offset + array.ctypes.data - base.ctypes.data
    return _FileReference(
        str(base.filename), offset, array.dtype.str, len(array), _compute_fingerprint(array)
    )


def _compute_fingerprint(array: NDArray[Any]) -> int:
    return zlib.crc32(subsample(array, 256).tobytes())
