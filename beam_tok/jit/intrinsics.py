"""CPU operations that Python cannot express, written in portable LLVM IR for use in kernels.

None of them checks bounds. Loads are little-endian, and may run past the end of a text into its padding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Kernels use this to widen a value to int64, because Numba gives a float when signed and unsigned integers mix.
i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_I8, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 32, 64, 128))
_FOUR = ir.VectorType(_I64, 4)
Typed = tuple[Any, Callable[..., Any]]


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


@intrinsic
def load_eight(_: Any, data: Any, at: Any) -> Typed:
    """The eight bytes from `data[at]`, as one integer."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, data, args[0], args[1], _I64), align=1)

    return types.int64(data, types.int64), build


def _compare_bytes(comparison: str, data: Any) -> Typed:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 64)
        block = builder.load(address_of(context, builder, data, args[0], args[1], vector), align=1)
        first = builder.insert_element(vector(None), builder.trunc(args[2], _I8), _I32(0))
        bound = builder.shuffle_vector(first, first, ir.VectorType(_I32, 64)(None))
        return builder.bitcast(builder.icmp_unsigned(comparison, block, bound), _I64)

    return types.int64(data, types.int64, types.int64), build


@intrinsic
def bytes_at_least(_: Any, data: Any, at: Any, least: Any) -> Typed:
    """A bit for each of the 64 bytes from `data[at]`, set where the byte is `least` or more."""
    return _compare_bytes(">=", data)


@intrinsic
def bytes_equal(_: Any, data: Any, at: Any, value: Any) -> Typed:
    """A bit for each of the 64 bytes from `data[at]`, set where the byte is `value`."""
    return _compare_bytes("==", data)


@intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Typed:
    """Copy `size` bytes from `source[start]` to `target[to]`."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        destination = address_of(context, builder, target, args[0], args[1], _I8)
        origin = address_of(context, builder, source, args[2], args[3], _I8)
        cgutils.raw_memcpy(builder, destination, origin, args[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), build


@intrinsic
def copy_masked(_: Any, target: Any, to: Any, data: Any, at: Any, masks: Any, first: Any) -> Typed:
    """Copy 32 bytes from `data[at]` to `target[to]`, as `bytes & keep | add`.

    `keep` is the 32 bytes at `masks[first]`, and `add` is the 32 bytes after those.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        source = builder.load(address_of(context, builder, data, args[2], args[3], _FOUR), align=1)
        both = address_of(context, builder, masks, args[4], args[5], _FOUR)
        keep, add = (builder.load(builder.gep(both, [_I64(row)]), align=1) for row in (0, 1))
        destination = address_of(context, builder, target, args[0], args[1], _FOUR)
        builder.store(builder.or_(builder.and_(source, keep), add), destination, align=1)
        return context.get_dummy_value()

    return types.void(target, types.int64, data, types.int64, masks, types.int64), build


@intrinsic
def store_pointers(_: Any, room: Any, value: Any) -> Typed:
    """Store a tuple of arrays in the buffer `room`, in Numba's own layout, for `load_pointers` in a later call.

    Only pointers to the arrays' data are stored, so the arrays must outlive every use of `load_pointers`.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[1], address_of(context, builder, room, args[0], _I64(0), args[1].type))
        return context.get_dummy_value()

    return types.void(room, value), build


@intrinsic
def load_pointers(_: Any, room: Any, kind: Any) -> Typed:
    """Load the tuple that `store_pointers` stored in `room`. `kind` is the tuple's Numba type."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        stored = context.get_value_type(kind.instance_type)
        return builder.load(address_of(context, builder, room, args[0], _I64(0), stored))

    return kind.instance_type(room, kind), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Start bringing `array[index]` into the cache."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], _I8)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), build


@intrinsic
def rarely(_: Any, condition: Any) -> Typed:
    """Return the condition, and tell the compiler to save its registers for the case in which it is false."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bit = ir.IntType(1)
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(bit, [bit, bit]), "llvm.expect.i1")
        return builder.call(function, [args[0], bit(0)])

    return types.boolean(types.boolean), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Typed:
    """The position of the lowest set bit, or 64 if there is none."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def highest_bit(_: Any, bits: Any) -> Typed:
    """The position of the highest set bit. `bits` must not be zero."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.sub(_I64(63), builder.ctlz(args[0], ir.IntType(1)(1)))

    return types.int64(types.int64), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Typed:
    """The number of set bits."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), build


@intrinsic
def mix(_: Any, left: Any, right: Any) -> Typed:
    """One step of a hash: multiply to 128 bits, and xor the two halves of the product."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        high = builder.lshr(product, _I128(64))
        return builder.xor(builder.trunc(product, _I64), builder.trunc(high, _I64))

    return types.int64(types.int64, types.int64), build


@intrinsic
def ix(_: Any, index: Any) -> Typed:
    """Mark an index as not negative, so that `array[ix(i)]` skips Numba's check for negative indexes."""

    def build(_context: Any, _builder: Any, _signature: Any, args: Any) -> Any:
        return args[0]

    return types.uint64(types.int64), build
