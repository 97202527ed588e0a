"""Fixed-length SIMD vectors that stay in registers. For kernels only.

The length is a compile-time constant: a `VectorCount` is a tuple with one element per `SIMD_WIDTH`
floats, and Numba compiles a kernel once for each tuple length. LLVM maps each group of `SIMD_WIDTH`
lanes to the machine's vector registers.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Protocol, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray
from linkmine.runtime.intrinsics import emit_broadcast, emit_call, prefetch
from linkmine.runtime.jit import inlined  # this import also adds the file to the cache fingerprint

SIMD_WIDTH = 16
type VectorCount = tuple[int, ...]
type Scalar = float | np.floating[Any]

_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_VECTOR_TYPES = {
    types.float32: _FLOAT32_VECTOR,
    types.float64: ir.VectorType(ir.DoubleType(), SIMD_WIDTH),
}
_INT32_VECTOR = ir.VectorType(cgutils.int32_t, SIMD_WIDTH)
_FMA_FLAGS = ("contract",)
_CACHE_LINE_BYTES = 64


class SimdVector(Protocol):
    """A vector with lane-wise arithmetic. A scalar operand is broadcast to every lane.

    ``|`` and ``^`` treat 32-bit lanes as raw bits.
    """

    def __add__(self, other: Self | Scalar) -> Self: ...
    def __sub__(self, other: Self | Scalar) -> Self: ...
    def __mul__(self, other: Self | Scalar) -> Self: ...
    def __truediv__(self, other: Self | Scalar) -> Self: ...
    def __or__(self, other: Self) -> Self: ...
    def __xor__(self, other: Self) -> Self: ...


def round_up_to_simd_width(length: int) -> int:
    """Round ``length`` up to a multiple of `SIMD_WIDTH`."""
    return -(-length // SIMD_WIDTH) * SIMD_WIDTH


def get_vector_count(length: int) -> VectorCount:
    """Return the `VectorCount` that holds ``length`` floats."""
    return (0,) * (round_up_to_simd_width(length) // SIMD_WIDTH)


def aligned_zeros(*shape: int) -> Float32Array:
    """Return float32 zeros aligned to a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + SIMD_WIDTH, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def aligned_zeros_float64(*shape: int) -> Float64Array:
    """Return `aligned_zeros` of dtype float64."""
    return aligned_zeros(*shape[:-1], 2 * shape[-1]).view(np.float64)


class _SimdType(types.Type):  # type: ignore[misc]
    def __init__(self, vector_count: int, dtype: Any = types.float32) -> None:
        self.vector_count = vector_count
        self.dtype = dtype
        super().__init__(f"{dtype}x{SIMD_WIDTH * vector_count}")


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _SimdType) -> None:
        llvm_type = ir.ArrayType(_VECTOR_TYPES[lanes.dtype], lanes.vector_count)
        super().__init__(manager, lanes, llvm_type)


def _unpack_vectors(
    context: Any, builder: Any, numba_type: Any, value: Any, like: Any
) -> Sequence[Any]:
    """Split a `SimdVector` into LLVM vectors, or broadcast a scalar to the type ``like``."""
    if isinstance(numba_type, _SimdType):
        return list(cgutils.unpack_tuple(builder, value, like.vector_count))
    scalar = context.cast(builder, value, numba_type, like.dtype)
    return [emit_broadcast(builder, scalar, SIMD_WIDTH)] * like.vector_count


def _pair_vectors(context: Any, builder: Any, signature: Any, arguments: Any, like: Any) -> Any:
    """Return the pairs of LLVM vectors for the two operands of a lane-wise operation."""
    operands = zip(signature.args, arguments, strict=True)
    return zip(*(_unpack_vectors(context, builder, *pair, like) for pair in operands), strict=True)


def _get_vector_pointers(
    context: Any, builder: Any, signature: Any, arguments: Any, vector_count: int
) -> Any:
    """Return pointers to the vectors from ``arguments[0][arguments[1]]``. Missing indices are 0."""
    (numba_type, index_type, *_), (array, index, *_) = signature.args, arguments
    indices = [(index, index_type)]
    if isinstance(index_type, types.BaseTuple):
        indices = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    values = [context.cast(builder, *operand, types.intp) for operand in indices]
    *outer, inner = values + [cgutils.intp_t(0)] * (numba_type.ndim - len(indices))
    view = context.make_array(numba_type)(context, builder, array)
    get_pointer = partial(cgutils.get_item_pointer, context, builder, numba_type, view)
    last = builder.add(inner, inner.type(SIMD_WIDTH * vector_count - 1))
    get_pointer([*outer, last], boundscheck=context.enable_boundscheck)  # only for the check
    first = get_pointer([*outer, inner], boundscheck=context.enable_boundscheck)
    start = builder.bitcast(first, _VECTOR_TYPES.get(numba_type.dtype, _INT32_VECTOR).as_pointer())
    return [builder.gep(start, [cgutils.intp_t(i)]) for i in range(vector_count)]


def _load(_: Any, array: Any, index: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_vector_pointers(context, builder, signature, arguments, len(width))
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return _SimdType(len(width), array.dtype)(array, index, width), generate


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _get_vector_pointers(context, builder, signature, arguments, lanes.vector_count)
        for vector_index, pointer in enumerate(pointers):
            builder.store(builder.extract_value(arguments[2], vector_index), pointer, align=4)

    return array.dtype == lanes.dtype and (types.void(array, index, lanes), generate)


def _build_fill_intrinsic(dtype: Any) -> Any:
    def typer(_: Any, value: Any, width: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vectors = _unpack_vectors(context, builder, value, arguments[0], signature.return_type)
            return cgutils.pack_array(builder, vectors)

        return _SimdType(len(width), dtype)(value, width), generate

    return intrinsic(typer)


def _dot(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = _pair_vectors(context, builder, signature, arguments, left)
        products = [builder.fmul(*pair, flags=_FMA_FLAGS) for pair in pairs]
        total = reduce(lambda a, b: builder.fadd(a, b, flags=_FMA_FLAGS), products)
        zero = total.type.element(-0.0)
        return emit_call(
            builder, "vector.reduce.fadd", zero.type, zero, total, fastmath=("reassoc",)
        )

    return left.dtype(left, left), generate


def _reduce_min(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, flags = builder.extract_value(arguments[0], 0), ("nnan", "nsz")
        return emit_call(builder, "vector.reduce.fmin", vector.type.element, vector, fastmath=flags)

    return lanes.vector_count == 1 and (lanes.dtype(lanes), generate)


def _sqrt(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0], lanes.vector_count)
        roots = [emit_call(builder, "sqrt", vector.type, vector) for vector in vectors]
        return cgutils.pack_array(builder, roots)

    return lanes(lanes), generate


def _build_compare(comparison: str) -> Any:
    def typer(_: Any, lanes: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            mask = ir.IntType(64)(0)
            for i, pair in enumerate(_pair_vectors(context, builder, signature, arguments, lanes)):
                flags = builder.fcmp_ordered(comparison, *pair)
                bits = builder.zext(builder.bitcast(flags, ir.IntType(SIMD_WIDTH)), mask.type)
                mask = builder.or_(mask, builder.shl(bits, mask.type(SIMD_WIDTH * i)))
            return mask

        return types.uint64(lanes, other), generate

    return intrinsic(typer)


def _hash_to_uniform(_: Any, codes: Any, index: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (pointer,) = _get_vector_pointers(context, builder, signature, arguments, 1)
        bits = builder.load(pointer, align=4)
        halves = arguments[2], builder.lshr(arguments[2], arguments[2].type(32))
        words = (builder.trunc(half, cgutils.int32_t) for half in halves)
        salts = (emit_broadcast(builder, word, SIMD_WIDTH) for word in words)
        # The multipliers and shifts are those of Wellons's lowbias32.
        bits = builder.mul(bits, _INT32_VECTOR([0x9E3779B1] * SIMD_WIDTH))
        for salt, shift, multiplier in zip(salts, (16, 15), (0x7FEB352D, 0x846CA68B), strict=True):
            bits = builder.add(bits, salt)
            bits = builder.xor(bits, builder.lshr(bits, _INT32_VECTOR([shift] * SIMD_WIDTH)))
            bits = builder.mul(bits, _INT32_VECTOR([multiplier] * SIMD_WIDTH))
        high_bits = builder.lshr(bits, _INT32_VECTOR([1] * SIMD_WIDTH))
        integers = builder.sitofp(high_bits, _FLOAT32_VECTOR)
        unit_scale = _FLOAT32_VECTOR([2.0**-31 * (1 - 2.0**-24)] * SIMD_WIDTH)
        return cgutils.pack_array(builder, [builder.fmul(integers, unit_scale)])

    return codes.dtype == types.uint32 and (_SimdType(1)(codes, index, types.uint64), generate)


def _blend(_: Any, mask: Any, if_set: Any, if_clear: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.trunc(arguments[0], ir.IntType(SIMD_WIDTH))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), SIMD_WIDTH))
        operands = (builder.extract_value(operand, 0) for operand in arguments[1:])
        return cgutils.pack_array(builder, [builder.select(flags, *operands)])

    return if_set.vector_count == 1 and (if_set(types.uint64, if_set, if_set), generate)


def _popcount_lanes(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(builder.extract_value(arguments[0], 0), _INT32_VECTOR)
        counts = emit_call(builder, "ctpop", _INT32_VECTOR, words)
        return cgutils.pack_array(builder, [builder.sitofp(counts, _FLOAT32_VECTOR)])

    return _SimdType(1)(_SimdType(1)), generate


def _build_elementwise_intrinsic(instruction: str) -> Any:
    def emit_operation(builder: Any, pair: Any) -> Any:
        operation = getattr(builder, instruction)
        if instruction.startswith("f"):
            return operation(*pair, flags=_FMA_FLAGS)
        words = (builder.bitcast(operand, _INT32_VECTOR) for operand in pair)
        return builder.bitcast(operation(*words), _FLOAT32_VECTOR)

    def typer(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _SimdType) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = _pair_vectors(context, builder, signature, arguments, lanes)
            return cgutils.pack_array(builder, [emit_operation(builder, pair) for pair in pairs])

        return lanes(left, right), generate

    return intrinsic(typer)


def _register_operators(instruction: str, *operators: Any) -> None:
    apply = _build_elementwise_intrinsic(instruction)

    # Not annotated, because Numba compares this signature with the lambda's.
    def dispatch(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, _SimdType) or isinstance(right, _SimdType):
            return lambda left, right: apply(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True, "_nrt": False})(dispatch)


_register_operators("fadd", operator.add, operator.iadd)
_register_operators("fsub", operator.sub, operator.isub)
_register_operators("fmul", operator.mul, operator.imul)
_register_operators("fdiv", operator.truediv, operator.itruediv)
_register_operators("or_", operator.or_)
_register_operators("xor", operator.xor)

load: Callable[[Float32Array | Float64Array, Any, VectorCount], SimdVector] = intrinsic(_load)
"""Load a matrix row, or the consecutive floats that start at an index or tuple of indices."""

store: Callable[[Float32Array | Float64Array, Any, SimdVector], None] = intrinsic(_store)
"""Store a vector, with the same indexing as `load`."""

full: Callable[[Scalar, VectorCount], SimdVector] = _build_fill_intrinsic(types.float32)
"""Broadcast a scalar to every float32 lane."""

full_float64: Callable[[Scalar, VectorCount], SimdVector] = _build_fill_intrinsic(types.float64)
"""Broadcast a scalar to every float64 lane."""

reduce_min: Callable[[SimdVector], float] = intrinsic(_reduce_min)
"""Return the minimum of `SIMD_WIDTH` lanes, none of which may be NaN."""

dot: Callable[[SimdVector, SimdVector], np.float32] = intrinsic(_dot)
"""Sum the products of the lanes."""

sqrt: Callable[[SimdVector], SimdVector] = intrinsic(_sqrt)
"""Take each lane's square root."""

hash_to_uniform: Callable[[IndexArray, Any, np.uint64], SimdVector] = intrinsic(_hash_to_uniform)
"""Hash `SIMD_WIDTH` consecutive codes and a random key to uniform values in ``[0, 1)``."""

blend: Callable[[np.uint64, SimdVector, SimdVector], SimdVector] = intrinsic(_blend)
"""Select each of `SIMD_WIDTH` lanes: from the first vector if its mask bit is 1, else the other."""

popcount_lanes: Callable[[SimdVector], SimdVector] = intrinsic(_popcount_lanes)
"""Count the set bits in each of `SIMD_WIDTH` lanes."""

compare_greater_equal: Callable[[SimdVector, SimdVector | Scalar], np.uint64] = _build_compare(">=")
"""Return the bit mask of ``left >= right``, for up to 64 lanes."""

compare_less: Callable[[SimdVector, SimdVector | Scalar], np.uint64] = _build_compare("<")
"""Return the bit mask of ``left < right``, for up to 64 lanes."""


@inlined
def prefetch_row(matrix: NDArray[Any], row: Any, width: VectorCount) -> None:
    """Prefetch a padded matrix row into the cache."""
    for vector_index in range(len(width)):
        first = (np.int64(row) * len(width) + vector_index) * SIMD_WIDTH
        prefetch(matrix, first)
        if matrix.itemsize == 8:  # a float64 vector spans two cache lines
            prefetch(matrix, first + SIMD_WIDTH // 2)
