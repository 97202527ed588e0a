"""Numba intrinsics for instructions that it lacks, as portable LLVM IR. For kernels only."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from linkmine.runtime.arrays import UInt64Array
from linkmine.runtime.jit import inlined  # this import also adds the file to the cache fingerprint


def emit_broadcast(builder: Any, value: Any, lane_count: int) -> Any:
    """Emit the IR that copies a scalar to every lane of a vector."""
    zeros = ir.VectorType(value.type, lane_count)(None)
    first = builder.insert_element(zeros, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lane_count)(None))


def emit_call(builder: Any, name: str, return_type: Any, *values: Any, **flags: Any) -> Any:
    """Emit a call to ``llvm.<name>``, overloaded on the vector type of the last of ``values``."""
    vector_type = values[-1].type
    full_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
    function_type = ir.FunctionType(return_type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, values, **flags)


def _get_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to ``arguments[0][arguments[1]]``."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index])


def _load_word(_: Any, text: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_element_pointer(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, offset), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_element_pointer(context, builder, signature, arguments)
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        read_access, high_locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, read_access, high_locality, data_cache])

    return types.void(array, index), generate


def _count_trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


def _popcount(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


def _intersect(_: Any, left: Any, i: Any, right: Any, j: Any, out: Any, k: Any, shifts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int64 = ir.IntType(64)
        vector_type = ir.VectorType(int64, INTERSECT_LANES)
        shift_array = context.make_array(shifts)(context, builder, arguments[6])
        width = shift_array.nitems
        row_pointers = []
        for n in 0, 2, 4:  # (left, i), (right, j) and (out, k)
            array = context.make_array(signature.args[n])(context, builder, arguments[n])
            index = context.cast(builder, arguments[n + 1], signature.args[n + 1], types.intp)
            row_pointers.append(builder.gep(array.data, [builder.mul(index, width)]))
        row_pointers.append(shift_array.data)
        rows = [builder.bitcast(pointer, vector_type.as_pointer()) for pointer in row_pointers]
        total = cgutils.alloca_once_value(builder, vector_type([0] * INTERSECT_LANES))
        with cgutils.for_range(builder, builder.udiv(width, int64(INTERSECT_LANES))) as loop:
            first, second, result, shift = (builder.gep(start, [loop.index]) for start in rows)
            common = builder.and_(builder.load(first, align=8), builder.load(second, align=8))
            builder.store(common, result, align=8)
            counts = emit_call(builder, "ctpop", vector_type, common)
            weight = builder.shl(counts, builder.load(shift, align=8))
            builder.store(builder.add(builder.load(total), weight), total)
        return emit_call(builder, "vector.reduce.add", int64, builder.load(total))

    return types.int64(left, i, right, j, out, k, shifts), generate


def _get_row_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    """Return a pointer to a matrix row, typed as vectors of `SORTED_LANES` elements."""
    matrix = context.make_array(array_type)(context, builder, array)
    start = builder.gep(matrix.data, [builder.mul(row, builder.extract_value(matrix.shape, 1))])
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), SORTED_LANES)
    return builder.bitcast(start, vector_type.as_pointer())


def _build_lane_indices(first: int) -> Any:
    return ir.VectorType(cgutils.int32_t, SORTED_LANES)(list(range(first, first + SORTED_LANES)))


def _insert_sorted(_: Any, rows: Any, source: Any, target: Any, length: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_row = _get_row_pointer(context, builder, rows, arguments[0], arguments[1])
        target_row = _get_row_pointer(context, builder, rows, arguments[0], arguments[2])
        compare = builder.icmp_signed if rows.dtype.signed else builder.icmp_unsigned
        inserted = emit_broadcast(builder, arguments[4], SORTED_LANES)
        lane_count = arguments[3].type(SORTED_LANES)
        previous = cgutils.alloca_once_value(builder, inserted)
        vector_count = builder.udiv(builder.add(arguments[3], lane_count), lane_count)
        with cgutils.for_range(builder, vector_count) as loop:
            current = builder.load(builder.gep(source_row, [loop.index]), align=1)
            remaining = builder.sub(arguments[3], builder.mul(loop.index, lane_count))
            limit = emit_broadcast(builder, builder.trunc(remaining, cgutils.int32_t), SORTED_LANES)
            is_in_range = builder.icmp_signed("<", _build_lane_indices(0), limit)
            is_unmoved = builder.and_(is_in_range, compare("<", current, inserted))
            shift = _build_lane_indices(SORTED_LANES - 1)
            shifted = builder.shuffle_vector(builder.load(previous), current, shift)
            moved = builder.select(compare("<", shifted, inserted), inserted, shifted)
            result = builder.select(is_unmoved, current, moved)
            builder.store(result, builder.gep(target_row, [loop.index]), align=1)
            builder.store(current, previous)

    return types.void(rows, types.intp, types.intp, types.intp, rows.dtype), generate


def _copy_vector(_: Any, rows: Any, row: Any, out: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = _get_row_pointer(context, builder, rows, *arguments[:2])
        out_array = context.make_array(out)(context, builder, arguments[2])
        target = builder.gep(out_array.data, [arguments[3]])
        builder.store(builder.load(source, align=1), builder.bitcast(target, source.type), align=1)

    return types.void(rows, types.intp, out, types.intp), generate


INTERSECT_LANES = 8
SORTED_LANES = 16

insert_sorted: Callable[[NDArray[Any], int, int, int, Any], None] = intrinsic(_insert_sorted)
"""``insert_sorted(rows, source, target, length, item)``: branchless insertion into a sorted row.

Sets ``rows[target]`` to ``rows[source, :length]`` with ``item`` inserted in order. Rows need
`SORTED_LANES` elements of padding.
"""

_copy_short_row: Callable[[NDArray[Any], int, NDArray[Any], int], None] = intrinsic(_copy_vector)

intersect_bitsets: Callable[
    [UInt64Array, Any, UInt64Array, Any, UInt64Array, Any, UInt64Array], int
] = intrinsic(_intersect)
"""Set ``out[k] = left[i] & right[j]``, and return its weighted population count.

A set bit in word ``w`` counts ``1 << shifts[w]``. Rows have ``len(shifts)`` words, which must be a
multiple of `INTERSECT_LANES`.
"""

load_word: Callable[[NDArray[np.uint8], int], np.uint64] = intrinsic(_load_word)
"""Load 8 bytes from an unaligned offset, little-endian as on all of Numba's platforms."""

prefetch: Callable[[NDArray[Any], Any], None] = intrinsic(_prefetch)
"""Prefetch ``array[index]`` into the cache. An index that is out of bounds is harmless."""

count_trailing_zeros: Callable[[np.uint64], int] = intrinsic(_count_trailing_zeros)
"""Count the zero bits below the lowest set bit. Return 64 for 0."""

popcount: Callable[[int | np.int64], int] = intrinsic(_popcount)
"""Count the bits that are set."""

LOW_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101)


@inlined
def match_byte(word: np.uint64, byte: int) -> np.uint64:
    """Set the top bit of the first byte of ``word`` that equals ``byte``.

    Higher bytes may hold false positives.
    """
    difference = word ^ (LOW_BIT_OF_EACH_BYTE * np.uint64(byte))
    return (
        (difference - LOW_BIT_OF_EACH_BYTE) & ~difference & (LOW_BIT_OF_EACH_BYTE << np.uint64(7))
    )


@inlined
def copy_row(rows: NDArray[Any], row: int, length: int, out: NDArray[Any], offset: int) -> None:
    """Copy ``rows[row, :length]`` to ``out[offset:]``.

    A short row takes one vector move, which may overwrite the elements of ``out`` that follow it.
    """
    if length <= SORTED_LANES and offset + SORTED_LANES <= len(out):
        _copy_short_row(rows, row, out, offset)
    else:
        for i in range(length):
            out[np.uint64(offset + i)] = rows[np.uint64(row), i]
