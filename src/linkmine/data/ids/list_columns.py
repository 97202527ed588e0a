"""Zero-copy construction of Polars list columns of ids."""

from typing import Any

import nanoarrow
import polars as pl
from numpy.typing import NDArray

from linkmine.runtime.arrays import OffsetArray, as_readonly


class ListColumnBuilder:
    """Build list columns of ids in the narrowest dtype, because a result can have 10^8 lists.

    String ids become a Polars ``Enum``, and integers the smallest of Int16, Int32 and Int64.

    Attributes
    ----------
    physical_ids
        The physical value of each code in a list column. Kernels write these values.
    """

    def __init__(self, ids: pl.Series) -> None:
        self._enum = pl.Enum(ids) if ids.dtype == pl.String else None
        if self._enum is None:
            candidates = (ids.cast(dtype, strict=False) for dtype in (pl.Int16, pl.Int32, pl.Int64))
            physical = next(physical for physical in candidates if not physical.has_nulls())
        else:
            physical = ids.cast(self._enum).to_physical()
        self.physical_ids: NDArray[Any] = as_readonly(physical.to_numpy())

    def build_column(self, indptr: OffsetArray, physical_values: NDArray[Any]) -> pl.Series:
        """Build the column whose row ``i`` is ``physical_values[indptr[i]:indptr[i + 1]]``."""
        value_type = getattr(nanoarrow, physical_values.dtype.name)()
        values = nanoarrow.c_array_from_buffers(
            value_type, len(physical_values), [None, physical_values]
        )
        list_type = nanoarrow.large_list(value_type)
        array = nanoarrow.c_array_from_buffers(
            list_type, len(indptr) - 1, [None, indptr], children=[values]
        )
        lists = pl.Series(array)
        return lists if self._enum is None else lists.list.eval(pl.element().cat.to(self._enum))
