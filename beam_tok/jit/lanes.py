"""Operations on 64 bytes at once, each in a *lane* of its own, for CPUs that have AVX-512's byte permutes.

A kernel must ask `has_lanes` first. The answer is fixed when the kernel is compiled, so the branch costs nothing.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from beam_tok.jit.intrinsics import Typed, address_of

TABLE_SIZE = 256  # A table for `look_up` has this many bytes.
MOST_POSITIONS = 32
_FEATURES = {"+avx512bw", "+avx512vbmi", "+avx512vbmi2"}
_I8, _I32, _I64 = (ir.IntType(bits) for bits in (8, 32, 64))
_BYTES, _FLAGS, _INDEXES = (ir.VectorType(kind, 64) for kind in (_I8, ir.IntType(1), _I32))
_POSITIONS = ir.VectorType(_I32, MOST_POSITIONS)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BYTES))


def _is_supported(context: Any) -> bool:
    _triple, _cpu, features = context.codegen().magic_tuple()  # Numba also keys its cache of kernels by this.
    return _FEATURES.issubset(features.split(","))


def _call(context: Any, builder: Any, name: str, *args: Any) -> Any:
    if not _is_supported(context):  # The call is never reached, but LLVM must not be asked to compile it.
        return _BYTES(None)
    shape = ir.FunctionType(_BYTES, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.x86.avx512.{name}"), args)


@intrinsic
def has_lanes(_: Any) -> Typed:
    return types.boolean(), lambda context, *_rest: ir.IntType(1)(_is_supported(context))


@intrinsic
def load_lanes(_: Any, data: Any, at: Any) -> Typed:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, data, args[0], args[1], _BYTES), align=1)

    return _LANES(data, types.int64), build


@intrinsic
def store_lanes(_: Any, target: Any, lanes: Any) -> Typed:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[1], address_of(context, builder, target, args[0], _I64(0), _BYTES), align=1)
        return context.get_dummy_value()

    return types.void(target, _LANES), build


@intrinsic
def look_up(_: Any, table: Any, lanes: Any) -> Typed:
    """Replace each lane's byte with its entry in the table."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def quarter(number: int) -> Any:
            return builder.load(address_of(context, builder, table, args[0], _I64(64 * number), _BYTES), align=1)

        low, high = (_call(context, builder, "vpermi2var.qi.512", quarter(n), args[1], quarter(n + 1)) for n in (0, 2))
        return builder.select(builder.icmp_signed("<", args[1], _BYTES(None)), high, low)

    return _LANES(table, _LANES), build


@intrinsic
def add_lanes(_: Any, left: Any, right: Any) -> Typed:
    return _LANES(_LANES, _LANES), lambda _context, builder, _signature, args: builder.add(*args)


@intrinsic
def differing_lanes(_: Any, left: Any, right: Any) -> Typed:
    """A bit for each lane, set where the two bytes differ."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned("!=", *args), _I64)

    return types.int64(_LANES, _LANES), build


@intrinsic
def push_front(_: Any, first: Any, lanes: Any) -> Typed:
    """Move each byte up one lane, and put `first` in lane 0."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        front = builder.insert_element(_BYTES(None), builder.trunc(args[0], _I8), _I32(0))
        return builder.shuffle_vector(args[1], front, _INDEXES([64, *range(63)]))

    return _LANES(types.int64, _LANES), build


@intrinsic
def lane_at(_: Any, lanes: Any, index: Any) -> Typed:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.extract_element(*args), _I64)

    return types.int64(_LANES, types.int64), build


@intrinsic
def store_bit_positions(_: Any, target: Any, to: Any, bits: Any, base: Any) -> Typed:
    """Store MOST_POSITIONS uint32s at `target[to]`: `base` plus the position of each set bit, and then junk."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        every, flags = _BYTES(list(range(64))), builder.bitcast(args[2], _FLAGS)
        packed = _call(context, builder, "mask.compress.v64i8", every, every, flags)
        positions = builder.zext(
            builder.shuffle_vector(packed, packed, _POSITIONS(list(range(MOST_POSITIONS)))), _POSITIONS
        )
        first = builder.insert_element(_POSITIONS(None), builder.trunc(args[3], _I32), _I32(0))
        positions = builder.add(positions, builder.shuffle_vector(first, first, _POSITIONS(None)))
        builder.store(positions, address_of(context, builder, target, args[0], args[1], _POSITIONS), align=1)
        return context.get_dummy_value()

    return types.void(target, types.int64, types.int64, types.int64), build
